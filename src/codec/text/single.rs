//! A log entry that comes by itself, as a record's value does. No file shows its layout, so each is searched for its time.

use std::borrow::Cow;
use std::io;

use regex::bytes::Regex;

use super::entry::{Entry, Trailer, first_line};
use super::layout::{Layout, Opening};
use super::line;
use crate::codec::{BYTE_ORDER_MARK, Format, all_lines};
use crate::event::{Context, Encoding, Event, Field, Origin, Problem, Selector, Span};
use crate::time::{DateOrder, Spelling, TimeReader};

pub(crate) const NUMBER: u8 = 6;

pub(crate) const FORMAT: Format = Format { name: "line", encoding: Some((NUMBER, load)), files: None };

#[derive(Debug)]
struct SingleEntry(Layout);

/// `saved` is the text of the pattern. It is empty if there is none.
pub(crate) fn load(saved: &[u8]) -> io::Result<Box<dyn Encoding>> {
    let pattern = (!saved.is_empty()).then(|| Regex::new(&String::from_utf8_lossy(saved))).transpose();
    Ok(Box::new(SingleEntry(Layout::new(pattern.map_err(io::Error::other)?, TimeReader::default()))))
}

/// Where the entries of a text that comes whole lie, up to `most` of them. `context` has this encoding.
///
/// A line that is indented or has no time belongs to the entry above it, if that has a time, so a stack trace stays whole.
pub(crate) fn cut(text: &[u8], context: &Context, most: usize) -> Vec<Span> {
    let (mut spans, mut is_open, encoding) = (Vec::<Span>::new(), false, context.encoded_by::<SingleEntry>());
    let start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
    for ((at, line), number) in all_lines(&text[start..]).zip(1..) {
        let (at, line) = (start + at, line.strip_suffix(b"\r").unwrap_or(line));
        let is_indented = matches!(line, [b' ' | b'\t', ..]);
        let opens = !(is_open && is_indented) && encoding.is_some_and(|encoding| encoding.opening(line).is_some());
        let end = at + line.len();
        if line.trim_ascii().is_empty() {
            continue;
        } else if let Some(entry) = spans.last_mut().filter(|_| is_open && !opens) {
            entry.len = end as u32 - entry.start;
        } else if spans.len() == most {
            break;
        } else {
            spans.push(Span::new(at..end, Origin::new(NUMBER, number)));
            is_open = opens;
        }
    }
    spans
}

impl SingleEntry {
    /// The time at the line's start, in its time field, or else the first in it.
    fn opening(&self, line: &[u8]) -> Option<Opening> {
        if self.0.pattern.is_some() {
            return self.0.opening(line);
        }
        let (visible, orders) = (line::visible(line), &DateOrder::READINGS);
        let start = line::start(&visible);
        let (at, found) = (line::read_at(&visible[start..], orders).map(|found| (start, found)))
            .or_else(|| line::has_fields(&visible).then(|| Some(line::usual_field(&visible, orders)?.1))?)
            .or_else(|| line::first_time(&visible, orders))?;
        let text = &visible[at..at + found.len];
        let at = if visible.len() == line.len() { Some(at) } else { memchr::memmem::find(line, text) };
        let is_certain = !matches!(found.spelling, Spelling::Figures | Spelling::Clock);
        let written = at.map_or(0..0, |at| at..at + found.len);
        Some(Opening { written, stamp: is_certain.then_some(found.stamp), is_known: true, ..Opening::default() })
    }

    fn entry<'a>(&'a self, event: Event<'a>) -> Entry<'a> {
        let trailer = match self.opening(first_line(event.bytes)) {
            Some(opening) if opening.stamp.is_some_and(|stamp| stamp.has_year) => Trailer::new(&opening, false),
            Some(opening) => Trailer::of_spelling(&opening.written),
            None => Trailer::default(),
        };
        Entry::whole(event, trailer, self.0.pattern.as_ref())
    }
}

impl Encoding for SingleEntry {
    fn number(&self) -> u8 {
        NUMBER
    }

    fn save(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.extend(self.0.pattern.iter().flat_map(|pattern| pattern.as_str().bytes()));
        Ok(())
    }

    fn has_cells(&self) -> bool {
        true
    }

    fn text<'a>(&self, event: Event<'a>) -> Cow<'a, [u8]> {
        event.bytes.strip_suffix(b"\n").unwrap_or(event.bytes).into()
    }

    fn pick<'a>(&'a self, event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        self.entry(event).pick(selector, fields);
        Ok(())
    }

    fn json(&self, event: Event<'_>) -> Vec<u8> {
        self.entry(event).json()
    }
}
