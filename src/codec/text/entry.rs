//! Entries of a plain log: a line with a time, and the lines that belong to it.
//!
//! An event's bytes are the entry, without its last line end, and then a [`Trailer`].

use std::borrow::Cow;
use std::io;

use jiff::tz::TimeZone;
use regex::bytes::{Captures, Regex};

use super::layout::Opening;
use crate::codec::label_name;
use crate::event::binary::{Get, Put};
use crate::event::cell::{self, Decimal};
use crate::event::{Encoding, Event, Field, Form, Logged, Problem, Selector, json};
use crate::time::{Nanos, Stamp};

/// What was found out about an entry where its file was read.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Trailer {
    time: Logged,
    /// Where the time is written in the first line. Of one that starts very far in, only the time is kept.
    start: u16,
    len: u8,
    /// The first line has left in an earlier event, and is here only to lend its fields to the lines after it.
    is_resumed: bool,
}

impl Trailer {
    pub const LEN: usize = Logged::LEN + 4;

    #[inline]
    pub fn new(Opening { written, stamp, is_known, .. }: &Opening, is_resumed: bool) -> Trailer {
        let (start, len) = written.start.try_into().ok().zip(written.len().try_into().ok()).unwrap_or_default();
        let time = stamp.map(|stamp| Logged::new(stamp, *is_known || len == 0)).unwrap_or_default();
        Trailer { time, start, len, is_resumed }
    }

    /// For a time that is only a spelling until a key reads it, since a year or the order of its figures is not known here.
    pub fn of_spelling(written: &std::ops::Range<usize>) -> Trailer {
        let (start, len) = written.start.try_into().ok().zip(written.len().try_into().ok()).unwrap_or_default();
        Trailer { start, len, ..Trailer::default() }
    }

    #[inline]
    pub fn write(self, out: &mut Vec<u8>) {
        let [low, high] = self.start.to_le_bytes();
        out.extend_from_slice(&self.time.0);
        out.extend_from_slice(&[low, high, self.len, self.is_resumed.into()]);
    }

    #[inline]
    fn read([time @ .., low, high, len, is_resumed]: [u8; Trailer::LEN]) -> Trailer {
        Trailer { time: Logged(time), start: u16::from_le_bytes([low, high]), len, is_resumed: is_resumed == 1 }
    }
}

/// The time of an entry that [`TextDecoder`](super::TextDecoder) has read.
pub(crate) fn time_of(event: Event<'_>) -> Option<Nanos> {
    split(event.bytes).2.time.stamp().map(Stamp::rough)
}

/// Without its line end.
#[inline]
pub(crate) fn first_line(text: &[u8]) -> &[u8] {
    without_return(&text[..memchr::memchr(b'\n', text).unwrap_or(text.len())])
}

#[inline]
pub(super) fn without_return(line: &[u8]) -> &[u8] {
    line.strip_suffix(b"\r").unwrap_or(line)
}

/// The entry's text, and the part of it that is written out.
#[inline]
fn split(bytes: &[u8]) -> (&[u8], &[u8], Trailer) {
    let (all, trailer) =
        bytes.split_last_chunk().map_or((bytes, Trailer::default()), |(all, last)| (all, Trailer::read(*last)));
    let start = if trailer.is_resumed { memchr::memchr(b'\n', all).map_or(0, |at| at + 1) } else { 0 };
    (all, &all[start..], trailer)
}

pub(super) struct Entry<'a> {
    event: Event<'a>,
    all: &'a [u8],
    own: &'a [u8],
    trailer: Trailer,
    pattern: Option<&'a Regex>,
    /// Found when the first group is wanted.
    captures: Option<Option<Captures<'a>>>,
}

impl<'a> Entry<'a> {
    #[inline]
    fn new(event: Event<'a>, pattern: Option<&'a Regex>) -> Entry<'a> {
        let (all, own, trailer) = split(event.bytes);
        Entry { event, all, own, trailer, pattern, captures: None }
    }

    /// An entry that is all of `event`, which has no trailer of its own.
    pub fn whole(event: Event<'a>, trailer: Trailer, pattern: Option<&'a Regex>) -> Entry<'a> {
        Entry { event, all: event.bytes, own: event.bytes, trailer, pattern, captures: None }
    }

    pub fn pick(mut self, selector: &Selector, fields: &mut [Field<'a>]) {
        fields.fill_with(Field::default);
        for (name, node) in &selector.root.children {
            if let Some(slot) = node.slot {
                fields[slot] = self.field(name);
            }
        }
        if let Some(slot) = selector.root.slot {
            fields[slot] = Field::Nested(self.json().into());
        }
    }

    pub fn json(mut self) -> Vec<u8> {
        let label = self.event.label().map(|_| self.label_name());
        let groups = self.groups().filter(|name| !matches!(*name, "timestamp" | "message"));
        let mut out = vec![b'{'];
        for name in ["timestamp", "message"].into_iter().chain(groups).chain(label.as_deref()) {
            json::write_member(name.as_bytes(), &self.field(name.as_bytes()), &mut out);
        }
        json::close(b'}', &mut out);
        out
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
                let Trailer { time, start, len, .. } = self.trailer;
                let written =
                    self.all.get(usize::from(start)..usize::from(start) + usize::from(len)).unwrap_or_default();
                if written.is_empty() && time == Logged::default() {
                    Field::Missing
                } else {
                    Field::Written(written, Form::Time(time))
                }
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
    /// A timeline has no journal, so this is not saved.
    pub shown: Shown,
}

/// How a timeline writes its entries.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shown {
    /// The zone in which each entry's time is written, if it is.
    pub zone: Option<TimeZone>,
    pub as_json: bool,
}

impl TextEncoding {
    pub fn load(mut saved: &[u8]) -> io::Result<Box<dyn Encoding>> {
        let pattern = saved.get_flag()?.then(|| Regex::new(&saved.get_text()?).map_err(io::Error::other));
        Ok(Box::new(TextEncoding { pattern: pattern.transpose()?, shown: Shown::default() }))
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
        if !self.shown.as_json && (trailer.is_resumed || (event.label().is_none() && self.shown.zone.is_none())) {
            return own.into();
        }
        let time = self.shown.zone.as_ref().and_then(|zone| {
            let time = jiff::Timestamp::from_nanosecond(trailer.time.stamp()?.rough()).ok()?;
            let offset = zone.to_offset(time);
            Some(if offset.is_zero() {
                format!("{time:.6} ")
            } else {
                format!("{:.6} ", time.display_with_offset(offset))
            })
        });
        if self.shown.as_json {
            let fields = [
                ("timestamp", time.as_ref().map_or(Field::Null, |time| Field::Text(time.trim_end().as_bytes().into()))),
                ("file", event.file().map_or(Field::Null, |file| Field::Text(file.name.as_bytes().into()))),
                ("line", Field::Int(event.origin.line() as i64 + i64::from(trailer.is_resumed))),
                ("message", Field::Text(without_return(own).into())),
            ];
            let mut out = vec![b'{'];
            fields.iter().for_each(|(name, field)| json::write_member(name.as_bytes(), field, &mut out));
            json::close(b'}', &mut out);
            return out.into();
        }
        let label = event.label().map_or([&b""[..]; 2], |name| [name.as_bytes(), b": "]);
        [time.unwrap_or_default().as_bytes(), label[0], label[1], own].concat().into()
    }

    fn pick<'a>(&'a self, event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        Entry::new(event, self.pattern.as_ref()).pick(selector, fields);
        Ok(())
    }

    fn json(&self, event: Event<'_>) -> Vec<u8> {
        Entry::new(event, self.pattern.as_ref()).json()
    }
}
