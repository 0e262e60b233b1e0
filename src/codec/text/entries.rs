//! Finds where the entries of a plain log start.

use std::mem::{replace, take};
use std::ops::Range;
use std::sync::{Arc, mpsc};
use std::time::Duration;

use memchr::memrchr_iter;
use regex::bytes::Regex;

use super::TextDecoder;
use super::cut::{Block, Memory};
use super::entry::first_line;
use super::format_checks::SampleCheck;
use crate::codec::Terms;
use crate::codec::framer::{Frame, Framer, Place};
use crate::codec::lines::{LineRead, LineReader, each_line};
use crate::error::Result;
use crate::time::stamp::{self, Stamp};

/// How long the last entry of a live stream waits for more of its lines.
const PATIENCE: Duration = Duration::from_millis(100);

pub(super) fn is_indented(line: &[u8]) -> bool {
    matches!(line, [b' ' | b'\t', ..])
}

/// A line such as `java.io.IOException: expired at …`, whose time is part of its message.
pub(super) fn is_exception(line: &[u8]) -> bool {
    let name = line.split(|byte| matches!(byte, b' ' | b':')).next().unwrap_or_default();
    let is_class = (name.ends_with(b"Exception") || name.ends_with(b"Error")) && name.contains(&b'.');
    line.starts_with(b"Caused by: ") || (is_class && line[name.len()..].starts_with(b": "))
}

/// The time that makes a line start an entry, where no pattern says otherwise.
#[inline]
pub(super) fn opening_time(line: &[u8]) -> Option<(Range<usize>, Stamp)> {
    // Log4j pads short levels on their left.
    if is_indented(line) && !line.starts_with(b" INFO ") && !line.starts_with(b" WARN ") {
        return None;
    }
    stamp::find(line).filter(|(place, _)| place.start == 0 || !is_exception(line))
}

/// Whether the first line of `text` starts an entry.
pub(crate) fn starts_entry(text: &[u8], pattern: Option<&Regex>) -> bool {
    match pattern {
        Some(pattern) => pattern.is_match(first_line(text)),
        None => opening_time(first_line(text)).is_some(),
    }
}

pub(super) struct Entries {
    lines: LineReader,
    place: Place,
    decoder: Arc<TextDecoder>,
    is_prompt: bool,
    /// The last entry, which may go on.
    held: Vec<u8>,
    first_line: u64,
    /// How much of `held` has left already: its first line, if the stream went quiet after it.
    resumed: usize,
    /// Lines are dropped until an entry starts, after one that was too large.
    is_skipping: bool,
    sample_check: SampleCheck,
    /// What the last block will hand to the next, once it has been cut.
    memory: mpsc::Receiver<Memory>,
}

impl Entries {
    pub fn new(lines: LineReader, is_prompt: bool, place: Place, decoder: Arc<TextDecoder>) -> Entries {
        Entries {
            lines,
            place,
            decoder,
            is_prompt,
            held: Vec::new(),
            first_line: 1,
            resumed: 0,
            is_skipping: false,
            sample_check: SampleCheck::default(),
            memory: mpsc::channel().1,
        }
    }

    /// Sends what is held, and holds `rest` instead, which ends with the last line that was read.
    fn release(&mut self, rest: Vec<u8>) -> Frame {
        let rest_line = self.lines.next_line - each_line(&rest).count() as u64;
        let (after, next) = mpsc::channel();
        let block = Block {
            data: replace(&mut self.held, rest),
            first_line: replace(&mut self.first_line, rest_line),
            is_resumed: take(&mut self.resumed) > 0,
            place: self.place.clone(),
            decoder: self.decoder.clone(),
            before: replace(&mut self.memory, next),
            after,
        };
        Frame::events(block.data.len(), move || block.cut())
    }

    /// Lines that come after all will be an event of their own, with the time and fields of this entry.
    fn release_early(&mut self) -> Frame {
        let has_head = starts_entry(&self.held, self.decoder.pattern.as_ref());
        let head_len = each_line(&self.held).next().filter(|_| has_head).map_or(0, |(_, line)| line.len() + 1);
        let frame = self.release(self.held[..head_len].to_vec());
        self.resumed = head_len;
        frame
    }

    /// Where the last entry starts, among the lines from `new` on.
    fn last_start(&self, new: usize) -> Option<usize> {
        let ends = memrchr_iter(b'\n', &self.held[new..]).skip(1);
        let mut starts = ends.map(|end| new + end + 1).chain([new]);
        starts.find(|start| starts_entry(&self.held[*start..], self.decoder.pattern.as_ref()))
    }

    fn skip_to_next_entry(&mut self) {
        let pattern = self.decoder.pattern.as_ref();
        let start = each_line(&self.held).find(|(_, line)| starts_entry(line, pattern)).map(|(start, _)| start);
        self.held.drain(..start.unwrap_or(self.held.len()));
        self.first_line = self.lines.next_line - each_line(&self.held).count() as u64;
        self.is_skipping = start.is_none();
    }
}

impl Framer for Entries {
    fn read(&mut self) -> Result<Option<Frame>> {
        loop {
            let has_news = self.held.len() > self.resumed;
            if self.held.len() - self.resumed > self.lines.max_line + 2 {
                self.sample_check.conclude(&self.place, self.decoder.pattern.as_ref())?;
                (self.held, self.resumed, self.is_skipping) = (Vec::new(), 0, true);
                return Ok(Some(Frame::Oversized(self.first_line)));
            } else if self.is_skipping && !self.held.is_empty() {
                return Ok(Some(self.release(Vec::new())));
            } else if has_news && self.is_prompt && self.lines.stays_quiet(PATIENCE) {
                return Ok(Some(self.release_early()));
            }
            let new = self.held.len();
            match self.lines.read_onto(&mut self.held)? {
                LineRead::Lines(_) => {
                    self.sample_check.observe(&self.held[new..], &self.place, self.decoder.pattern.as_ref())?
                }
                LineRead::Oversized(line) => {
                    self.is_skipping = true;
                    return Ok(Some(Frame::Oversized(line)));
                }
                LineRead::End => {
                    self.sample_check.conclude(&self.place, self.decoder.pattern.as_ref())?;
                    return Ok(has_news.then(|| self.release(Vec::new())));
                }
            }
            if self.is_skipping {
                self.skip_to_next_entry();
            }
            if let Some(start @ 1..) = self.last_start(new) {
                let mut rest = self.place.inputs.blocks.take();
                rest.extend(self.held.drain(start..));
                return Ok(Some(self.release(rest)));
            }
        }
    }

    fn terms(&self) -> Terms {
        Terms { event: "entry", check: "check that pattern, if any, matches the first line of each entry", trailer: 1 }
    }
}
