//! Cuts bytes into blocks of whole lines.

use std::time::Duration;

use memchr::{memchr, memchr_iter, memrchr};

use super::Inputs;
use super::line_ends::line_ends;
use super::stream::Stream;
use crate::error::Result;
use crate::event::{BLOCK_SIZE, BlockPool, FileOffset};

pub(crate) enum LineRead {
    /// Whole lines were added, which end at these offsets of the block. Each has its line feed, the last of the input too.
    Lines(Vec<u32>),
    /// The number of a line that is over the limit. The next read starts after it.
    Oversized(u64),
    End,
}

pub(crate) struct LineReader {
    stream: Stream,
    blocks: BlockPool,
    pub max_line: usize,
    /// What was read past the last whole line.
    carried: Vec<u8>,
    pub next_line: u64,
    is_skipping: bool,
}

impl LineReader {
    pub fn new(stream: Stream, head: Vec<u8>, inputs: &Inputs) -> LineReader {
        let (blocks, max_line) = (inputs.blocks.clone(), inputs.max_event_size);
        LineReader { stream, blocks, max_line, carried: head, next_line: 1, is_skipping: false }
    }

    /// Returns as soon as there is a whole line. It bounds memory only: lines within a block may still be over the limit.
    pub fn read_onto(&mut self, block: &mut Vec<u8>) -> Result<LineRead> {
        let start = block.len();
        if block.capacity() < BLOCK_SIZE {
            let small = std::mem::replace(block, self.blocks.take());
            block.extend(small);
        }
        block.reserve(BLOCK_SIZE.saturating_sub(start));
        block.append(&mut self.carried);
        let mut searched = start;
        loop {
            if self.is_skipping {
                let end = memchr(b'\n', &block[start..]).map(|at| start + at + 1);
                block.drain(start..end.unwrap_or(block.len()));
                self.is_skipping = end.is_none();
            }
            if let Some(at) = memrchr(b'\n', &block[searched..]) {
                self.carried.extend(block.drain(searched + at + 1..));
                let ends = line_ends(block, searched);
                self.next_line += ends.len() as u64;
                return Ok(LineRead::Lines(ends));
            }
            let open = block.len() - start;
            // One byte more may be the carriage return of its end.
            if open > self.max_line + 1 {
                block.truncate(start);
                (self.is_skipping, self.next_line) = (true, self.next_line + 1);
                return Ok(LineRead::Oversized(self.next_line - 1));
            }
            searched = block.len();
            if block.len() == block.capacity() {
                block.reserve_exact(block.len().min(self.max_line.saturating_sub(block.len())).max(BLOCK_SIZE));
            }
            // What was read is kept for the next call, since a followed file fails only for now.
            match self.stream.fill(block).inspect_err(|_| self.carried.extend(block.drain(start..)))? {
                0 if open == 0 => return Ok(LineRead::End),
                0 => block.push(b'\n'),
                _ => {}
            }
        }
    }

    pub fn shrink(&mut self) {
        self.blocks.shrink(&mut self.carried);
    }

    /// Where the lines that have just been read lie in their file, if they can be read again.
    pub fn offset_of(&self, lines: &[u8]) -> Option<FileOffset> {
        self.stream.offset_of_last(lines.len() + self.carried.len())
    }

    /// Whether a live input gives nothing for this long.
    pub fn stays_quiet(&self, wait: Duration) -> bool {
        !self.carried.contains(&b'\n') && self.stream.stays_quiet(wait)
    }
}

/// Each line of a block, without its line feed, and where it starts.
pub(crate) fn each_line(block: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let mut next = 0;
    memchr_iter(b'\n', block).map(move |end| {
        let start = std::mem::replace(&mut next, end + 1);
        (start, &block[start..end])
    })
}

/// The same for a text that has ended, whose last line may have no line feed.
pub(crate) fn all_lines(text: &[u8]) -> impl Iterator<Item = (usize, &[u8])> {
    let last = memchr::memrchr(b'\n', text).map_or(0, |end| end + 1);
    each_line(text).chain([(last, &text[last..])])
}
