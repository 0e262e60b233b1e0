//! JSON that is not one event to a line: arrays, whose elements are the events, and pretty-printed values.

use std::mem::{replace, take};
use std::ops::Range;
use std::time::Duration;

use memchr::memchr_iter;
use serde::de::IgnoredAny;

use crate::codec::framer::{Frame, Framer, Pace, Place};
use crate::codec::stream::{BYTE_ORDER_MARK, Stream};
use crate::codec::{Opened, Terms};
use crate::error::{Error, Result};
use crate::event::search::next_of;
use crate::event::{BLOCK_SIZE, Batch, Span, json};

/// How many lines of a value show it to be one, and not a line that was cut short.
const TELLING_LINES: usize = 4;
/// A live input that stays open this long after a line such as `[1,2]` is a stream of such events.
const PAUSE: Duration = Duration::from_millis(100);

/// Whether an input holds documents. Of a live one, this reads onto `head` as much as it takes to tell.
pub(super) fn look(stream: &mut Stream, head: &mut Vec<u8>, pace: Pace) -> Result<bool> {
    while pace != Pace::Regular && head.len() < head.capacity() && is_undecided(head) {
        if pace == Pace::Prompt && head.ends_with(b"\n") && json::is_valid(head) && stream.stays_quiet(PAUSE) {
            return Ok(false);
        } else if stream.fill(head)? == 0 {
            break;
        }
    }
    Ok(begin(head))
}

/// Whether more bytes could change what [`begin`] says. An object that is whole never waits for them.
fn is_undecided(head: &[u8]) -> bool {
    let head = head.trim_ascii_start();
    match (head, serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>().next()) {
        (_, None) => true,
        _ if lists_objects(head) => false,
        ([b'{' | b'[', ..], Some(Err(error))) => {
            error.is_eof() && memchr_iter(b'\n', head).nth(TELLING_LINES).is_none()
        }
        // An array of plain values may be the whole input, or its first event.
        ([b'[', ..], Some(Ok(_))) => !head.trim_ascii_end().contains(&b'\n'),
        _ => false,
    }
}

fn lists_objects(text: &[u8]) -> bool {
    text.strip_prefix(b"[").is_some_and(|inside| matches!(inside.trim_ascii(), [b'{' | b']', ..]))
}

/// Whether a file that starts with `head` holds documents. JSON lines whose first line is broken, or an array, do not.
pub(crate) fn begin(head: &[u8]) -> bool {
    let head = head.trim_ascii();
    let (first, rest) = head.split_at(memchr::memchr(b'\n', head).unwrap_or(head.len()));
    let (first, rest) = (first.trim_ascii(), rest.trim_ascii());
    let lists_objects = lists_objects(first);
    let is_too_deep = first.iter().take_while(|byte| **byte == b'[').count() > json::MAX_DEPTH + 1;
    match first {
        b"{" | b"[" => return true,
        [b'{', ..] if !rest.is_empty() => {}
        [b'[', ..] if !is_too_deep => {}
        _ => return false,
    }
    match serde_json::from_slice::<IgnoredAny>(first) {
        // Pages of an export, one after another, are the only lines of arrays that are taken apart.
        Ok(_) => rest.is_empty() || (lists_objects && rest.starts_with(b"[")),
        Err(_) if lists_objects => !rest.starts_with(b"{") || first.ends_with(b","),
        Err(_) => {
            let mut values = serde_json::Deserializer::from_slice(head).into_iter::<IgnoredAny>();
            match values.next() {
                Some(Err(error)) => error.is_eof() || error.line() >= TELLING_LINES,
                // One that ends within its line only begins like JSON, as `[4711] starting` does.
                _ => values.byte_offset() > first.len(),
            }
        }
    }
}

pub(crate) struct Documents {
    stream: Stream,
    place: Place,
    max_event: usize,
    /// The bytes that are being cut into events. They start between two events.
    block: Vec<u8>,
    scanner: Scanner,
    has_ended: bool,
}

/// Finds the events among documents, by brackets and quotes alone.
pub(super) struct Scanner {
    pub line: u64,
    /// The line of the bracket, while inside an array at the top.
    array: Option<u64>,
    /// How much of the block is done with.
    pub done: usize,
}

impl Scanner {
    pub fn new() -> Scanner {
        Scanner { line: 1, array: None, done: 0 }
    }

    /// Where the next whole event lies, and its line. `has_ended` says that nothing follows the block.
    #[inline]
    pub fn next(&mut self, block: &[u8], has_ended: bool) -> Option<(Range<usize>, u64)> {
        loop {
            let rest = &block[self.done..];
            match (*rest.first()?, self.array) {
                (b'\n', _) => self.line += 1,
                (b' ' | b'\t' | b'\r' | b',', _) => {}
                (b'[', None) => self.array = Some(self.line),
                (b']', Some(_)) => self.array = None,
                _ if rest.starts_with(BYTE_ORDER_MARK) => self.done += BYTE_ORDER_MARK.len() - 1,
                (first, _) => {
                    let is_last = has_ended && !matches!(first, b'{' | b'[');
                    let len = value_len(rest).or(is_last.then_some(rest.len()))?;
                    let found = (self.done..self.done + len, self.line);
                    self.line += memchr_iter(b'\n', &rest[..len]).count() as u64;
                    self.done += len;
                    return Some(found);
                }
            }
            self.done += 1;
        }
    }
}

impl Documents {
    pub fn new(Opened { stream, head, place, .. }: Opened) -> Documents {
        let max_event = place.inputs.max_event_size;
        Documents { stream, place, max_event, block: head, scanner: Scanner::new(), has_ended: false }
    }

    /// The whole events in the block, and how many of its bytes are done with.
    fn scan(&mut self) -> (Vec<Span>, usize) {
        let events = std::iter::from_fn(|| self.scanner.next(&self.block, self.has_ended));
        (events.map(|(event, line)| self.place.span(event, line)).collect(), take(&mut self.scanner.done))
    }

    fn unclosed(&self, what: &str, line: u64) -> Error {
        let name = &self.place.file.name;
        Error::Failed(format!(
            "{name}, line {line}: the JSON {what} that starts here is never closed; the file is cut short, or lacks a bracket or a quote"
        ))
    }
}

impl Framer for Documents {
    fn read(&mut self) -> Result<Option<Frame>> {
        loop {
            let (spans, done) = self.scan();
            if !spans.is_empty() {
                let mut rest = self.place.inputs.blocks.take();
                rest.extend(self.block.drain(done..));
                let (block, place) = (replace(&mut self.block, rest), self.place.clone());
                return Ok(Some(Frame::events(done, move || cut(block, spans, place))));
            }
            self.block.drain(..done);
            let open = self.block.len();
            if self.has_ended {
                return match self.scanner.array {
                    _ if open > 0 => Err(self.unclosed("value", self.scanner.line)),
                    Some(line) => Err(self.unclosed("array", line)),
                    None => Ok(None),
                };
            } else if open > self.max_event {
                // Where the value ends is unknown, so not even a live input can go on after it.
                return Err(Error::Failed(format!(
                    "{}, line {}: the JSON value is over max_event_size ({} bytes); raise max_event_size, or check its brackets and quotes",
                    self.place.file.name, self.scanner.line, self.max_event
                )));
            }
            // An open value is scanned afresh after each read, which doubling keeps cheap.
            if open > self.block.capacity() / 2 {
                self.block.reserve_exact(open.min(self.max_event - open).max(BLOCK_SIZE));
            }
            self.has_ended = self.stream.fill(&mut self.block)? == 0;
        }
    }

    fn terms(&self) -> Terms {
        Terms { event: "JSON value", check: "check its brackets and quotes", trailer: 0 }
    }
}

/// The length of the value that `text` starts with, by its brackets and quotes alone. `None` if it may go on.
pub(super) fn value_len(text: &[u8]) -> Option<usize> {
    let (mut at, mut depth) = (0, 0usize);
    loop {
        match *text.get(at)? {
            b'"' => at = string_end(text, at + 1)?,
            b'{' | b'[' => depth += 1,
            b'}' | b']' if depth == 1 => return Some(at + 1),
            b'}' | b']' | b',' | b'\r' | b'\n' if depth == 0 => return Some(text[..at].trim_ascii_end().len().max(1)),
            b'}' | b']' => depth -= 1,
            _ => {}
        }
        at += 1;
    }
}

/// The offset of the closing quote. A string holds no line break, so one that is left open spoils only its own line.
#[inline]
fn string_end(text: &[u8], start: usize) -> Option<usize> {
    let mut at = start;
    loop {
        at = next_of(text, at, [b'"', b'\n']);
        if *text.get(at)? == b'\n' {
            return Some(at - 1);
        } else if text[start..at].iter().rev().take_while(|byte| **byte == b'\\').count().is_multiple_of(2) {
            return Some(at);
        }
        at += 1;
    }
}

fn cut(mut block: Vec<u8>, mut spans: Vec<Span>, place: Place) -> Batch {
    put_on_lines(&mut block, &mut spans);
    place.batch(block, spans)
}

/// Events leave as lines, so a value of several lines is put on one, in its place.
pub(super) fn put_on_lines(block: &mut [u8], spans: &mut [Span]) {
    let mut compact = Vec::new();
    for span in spans {
        let value = &mut block[span.start as usize..][..span.len as usize];
        if memchr::memchr(b'\n', value).is_none() {
            continue;
        } else if json::is_valid(value) {
            compact.clear();
            json::compact(value, &mut compact);
            value[..compact.len()].copy_from_slice(&compact);
            span.len = compact.len() as u32;
        } else {
            // A tab is as wrong inside a string as a line break, and as harmless outside.
            value.iter_mut().filter(|byte| matches!(byte, b'\r' | b'\n')).for_each(|byte| *byte = b'\t');
        }
    }
}
