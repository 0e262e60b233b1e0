//! Entries of a plain log: a line with a time, and the lines that belong to it.
//!
//! An event's bytes are the entry and then one [`Trailer`] byte, which stands where its line end stood, so that a block
//! of input becomes events without a copy.

use std::borrow::Cow;
use std::io;

use regex::bytes::{Captures, Regex};

use crate::codec::label_name;
use crate::event::binary::{Get, Put};
use crate::event::cell::{self, Decimal};
use crate::event::{Encoding, Event, Field, Form, Problem, Selector, json};
use crate::time::stamp;

/// What an entry's own text does not tell.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Trailer {
    /// For a time that is written without one.
    pub year: u32,
    /// The first line has left in an earlier event, and is here only to lend its fields to the lines after it.
    pub is_resumed: bool,
}

impl Trailer {
    pub const YEARS: std::ops::RangeInclusive<u32> = 1970..=2097;

    pub fn byte(self) -> u8 {
        let (first, last) = Trailer::YEARS.into_inner();
        (self.year.clamp(first, last) - first) as u8 | u8::from(self.is_resumed) << 7
    }

    fn read(byte: u8) -> Trailer {
        Trailer { year: Trailer::YEARS.start() + u32::from(byte & 0x7f), is_resumed: byte >> 7 == 1 }
    }
}

/// Without its line end.
#[inline]
pub(crate) fn first_line(text: &[u8]) -> &[u8] {
    without_return(&text[..memchr::memchr(b'\n', text).unwrap_or(text.len())])
}

#[inline]
fn without_return(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The entry's text, and the part of it that is written out.
#[inline]
fn split(bytes: &[u8]) -> (&[u8], &[u8], Trailer) {
    let (trailer, all) =
        bytes.split_last().map_or((Trailer::read(0), bytes), |(last, all)| (Trailer::read(*last), all));
    let start = if trailer.is_resumed { memchr::memchr(b'\n', all).map_or(0, |at| at + 1) } else { 0 };
    (all, &all[start..], trailer)
}

struct Entry<'a> {
    event: Event<'a>,
    all: &'a [u8],
    own: &'a [u8],
    year: u32,
    pattern: Option<&'a Regex>,
    /// Found when the first group is wanted.
    captures: Option<Option<Captures<'a>>>,
}

impl<'a> Entry<'a> {
    #[inline]
    fn new(event: Event<'a>, pattern: Option<&'a Regex>) -> Entry<'a> {
        let (all, own, Trailer { year, .. }) = split(event.bytes);
        Entry { event, all, own, year, pattern, captures: None }
    }

    fn groups(&self) -> impl Iterator<Item = &'a str> + Clone + use<'a> {
        self.pattern.map_or(Vec::new(), |pattern| pattern.capture_names().flatten().collect()).into_iter()
    }

    fn label_name(&self) -> String {
        label_name(self.groups().map(str::as_bytes))
    }

    /// `None` if the pattern has no such group, or the group took no part in the match.
    fn group(&mut self, name: &str) -> Option<regex::bytes::Match<'a>> {
        let pattern = self.pattern.filter(|pattern| pattern.capture_names().any(|known| known == Some(name)))?;
        self.captures.get_or_insert_with(|| pattern.captures(first_line(self.all))).as_ref()?.name(name)
    }

    #[inline]
    fn field(&mut self, name: &[u8]) -> Field<'a> {
        match name {
            b"timestamp" => {
                let written = self.group("timestamp").map(|group| group.as_bytes()).or_else(|| {
                    let line = first_line(self.all);
                    stamp::find(line).map(|(place, _)| &line[place])
                });
                written.map_or(Field::Missing, |text| Field::Written(text, Form::Time { year: self.year }))
            }
            b"message" => Field::Text(self.message().into()),
            _ => self.other_field(str::from_utf8(name).unwrap_or_default()),
        }
    }

    /// A group `message` that runs to the end of its line keeps the lines below, so that no stack trace is lost.
    fn message(&mut self) -> &'a [u8] {
        match self.group("message").filter(|_| self.own.len() == self.all.len()) {
            Some(group) if group.end() == first_line(self.all).len() => without_return(&self.all[group.start()..]),
            Some(group) => group.as_bytes(),
            None => without_return(self.own),
        }
    }

    fn other_field(&mut self, name: &str) -> Field<'a> {
        match (self.group(name), self.event.label()) {
            (Some(group), _) => cell::read(group.as_bytes(), Decimal::Point),
            _ if self.groups().any(|known| known == name) => Field::Null,
            (_, Some(label)) if name == self.label_name() => Field::Text(label.as_bytes().into()),
            _ => Field::Missing,
        }
    }
}

/// The encoding of one log's entries.
#[derive(Debug)]
pub(super) struct TextEncoding {
    /// Its named groups are fields.
    pub pattern: Option<Regex>,
}

impl TextEncoding {
    pub fn load(mut saved: &[u8]) -> io::Result<Box<dyn Encoding>> {
        let pattern = saved.get_flag()?.then(|| Regex::new(&saved.get_text()?).map_err(io::Error::other));
        Ok(Box::new(TextEncoding { pattern: pattern.transpose()? }))
    }
}

impl Encoding for TextEncoding {
    fn number(&self) -> u8 {
        super::NUMBER
    }

    fn save(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.put_optional_bytes(self.pattern.as_ref().map(|pattern| pattern.as_str().as_bytes()))
    }

    fn has_cells(&self) -> bool {
        true
    }

    fn text<'a>(&self, event: Event<'a>) -> Cow<'a, [u8]> {
        let (_, own, trailer) = split(event.bytes);
        match event.label() {
            Some(name) if !trailer.is_resumed => [name.as_bytes(), b": ", own].concat().into(),
            _ => own.into(),
        }
    }

    fn pick<'a>(&'a self, event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        fields.fill_with(Field::default);
        let mut entry = Entry::new(event, self.pattern.as_ref());
        for (name, node) in &selector.root.children {
            if let Some(slot) = node.slot {
                fields[slot] = entry.field(name);
            }
        }
        if let Some(slot) = selector.root.slot {
            fields[slot] = Field::Nested(self.json(event).into());
        }
        Ok(())
    }

    fn json(&self, event: Event<'_>) -> Vec<u8> {
        let mut entry = Entry::new(event, self.pattern.as_ref());
        let label = event.label().map(|_| entry.label_name());
        let groups = entry.groups().filter(|name| !matches!(*name, "timestamp" | "message"));
        let mut out = vec![b'{'];
        for name in ["timestamp", "message"].into_iter().chain(groups).chain(label.as_deref()) {
            json::write_member(name.as_bytes(), &entry.field(name.as_bytes()), &mut out);
        }
        json::close(b'}', &mut out);
        out
    }
}
