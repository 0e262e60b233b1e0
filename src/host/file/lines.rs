//! Cuts bytes into blocks of whole lines, and blocks into events.

use std::io;
use std::mem::take;
use std::sync::Arc;

use memchr::{memchr, memchr_iter, memrchr};

use super::input::Input;
use crate::event::{BLOCK_SIZE, Batch, Encoding, Inputs, Origin, Span};

pub(super) enum Chunk {
    Lines(Lines),
    /// The number of a line that is over the limit. The next read starts after it.
    Oversized(u64),
}

/// Whole lines. Only the last of an input may lack its end.
pub(super) struct Lines {
    pub data: Vec<u8>,
    first: u64,
    count: usize,
}

pub(super) struct LineReader {
    input: Input,
    max_line: usize,
    /// What was read past the last chunk.
    carried: Vec<u8>,
    next_line: u64,
    is_skipping: bool,
    has_ended: bool,
}

impl LineReader {
    pub fn new(input: Input, max_line: usize) -> LineReader {
        LineReader { input, max_line, carried: Vec::new(), next_line: 1, is_skipping: false, has_ended: false }
    }

    /// Returns as soon as there is a whole line. `None` at the end.
    pub fn read(&mut self) -> io::Result<Option<Chunk>> {
        let mut block = Vec::with_capacity(BLOCK_SIZE);
        block.extend_from_slice(&take(&mut self.carried));
        let mut searched = 0;
        loop {
            let first_end = memchr(b'\n', &block[searched..]).map(|at| searched + at);
            if self.is_skipping {
                block.drain(..first_end.map_or(block.len(), |end| end + 1));
                self.is_skipping = first_end.is_none();
                if !self.is_skipping {
                    continue;
                }
            } else if self.is_too_long(&block[..first_end.unwrap_or(block.len())]) {
                self.carried = block[first_end.unwrap_or(block.len())..].to_vec();
                self.is_skipping = true;
                self.next_line += 1;
                return Ok(Some(Chunk::Oversized(self.next_line - 1)));
            } else if first_end.is_some() || (self.has_ended && !block.is_empty()) {
                return Ok(Some(Chunk::Lines(self.whole_lines(block))));
            }
            if self.has_ended {
                return Ok(None);
            }
            searched = block.len();
            if block.len() == block.capacity() {
                block.reserve_exact(block.len().min(self.max_line + 2 - block.len()).max(BLOCK_SIZE));
            }
            self.has_ended = self.input.fill(&mut block)? == 0;
        }
    }

    fn is_too_long(&self, line: &[u8]) -> bool {
        line.strip_suffix(b"\r").unwrap_or(line).len() > self.max_line
    }

    /// Takes the whole lines up to the first that is too long, and carries the rest.
    fn whole_lines(&mut self, mut data: Vec<u8>) -> Lines {
        let mut end = memrchr(b'\n', &data).map_or(data.len(), |at| at + 1);
        if end > self.max_line {
            let mut start = 0;
            for at in memchr_iter(b'\n', &data[..end]) {
                if self.is_too_long(&data[start..at]) {
                    end = start;
                    break;
                }
                start = at + 1;
            }
        }
        self.carried = data[end..].to_vec();
        data.truncate(end);
        let (first, count) = (self.next_line, memchr_iter(b'\n', &data).count());
        self.next_line += count as u64;
        Lines { data, first, count }
    }
}

impl Lines {
    /// One event for each line that is not blank.
    pub fn into_json(self, file: usize, inputs: Arc<Inputs>) -> Batch {
        let mut spans = Vec::with_capacity(self.count + 1);
        let mut start = 0;
        for (line, end) in (self.first..).zip(memchr_iter(b'\n', &self.data).chain([self.data.len()])) {
            let mut text = &self.data[start..end];
            // Files that were joined with `cat` have a byte order mark in the middle too.
            text = text.strip_prefix("\u{feff}".as_bytes()).unwrap_or(text);
            let skipped = end - start - text.len();
            text = text.strip_suffix(b"\r").unwrap_or(text);
            if !text.trim_ascii_start().is_empty() {
                spans.push(Span {
                    start: (start + skipped) as u32,
                    len: text.len() as u32,
                    origin: Origin::new(Encoding::Json, file, line),
                });
            }
            start = end + 1;
        }
        Batch::from_spans(self.data, spans, Some(inputs))
    }
}
