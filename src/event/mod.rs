//! An event is the bytes it came with. This module reads fields from them, and edits them when asked, for each encoding.

mod batch;
mod blocks;
pub(crate) mod calendar;
pub(crate) mod cell;
pub(crate) mod csv;
mod field;
mod inputs;
pub(crate) mod json;
mod number;
mod path;
mod picker;
mod problem;
pub(crate) mod record;
pub(crate) mod search;
mod selector;
pub(crate) mod text;
#[cfg(feature = "vrl")]
pub(crate) mod value;
pub(crate) mod vector;

use std::borrow::Cow;
use std::sync::Arc;

pub use batch::Batch;
pub(crate) use batch::Span;
pub(crate) use blocks::{BLOCK_SIZE, BlockPool};
pub(crate) use field::{Field, Form};
pub(crate) use inputs::{InputFile, Inputs, Start, Style};
pub(crate) use json::Placement;
pub(crate) use number::{LongInteger, Number, is_integer};
pub(crate) use path::{Path, Segment};
pub(crate) use picker::Picker;
pub(crate) use problem::{Code, Problem, excerpt, is_control, printable};
pub(crate) use selector::Selector;

use record::Record;

/// How an event's bytes are to be read. The numbers are stored in snapshots.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Encoding {
    Json = 0,
    /// A JSON value with a key, a time and an offset beside it.
    Record = 1,
    /// A log, metric or trace in Vector's native encoding.
    Vector = 2,
    /// An entry of a plain log.
    Text = 3,
    Csv = 4,
}

/// An event's encoding, file and line, in one word that travels with it, also to disk.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Origin(pub u64);

impl Origin {
    pub const MAX_FILES: usize = 1 << 20;
    const LINE: u64 = (1 << 40) - 1;

    /// Lines count from 1; 0 is an event that has none.
    pub fn new(encoding: Encoding, file: usize, line: u64) -> Origin {
        Origin((encoding as u64) << 60 | ((file % Self::MAX_FILES) as u64) << 40 | line & Self::LINE)
    }

    pub fn encoding(self) -> Encoding {
        match self.0 >> 60 {
            1 => Encoding::Record,
            2 => Encoding::Vector,
            3 => Encoding::Text,
            4 => Encoding::Csv,
            _ => Encoding::Json,
        }
    }

    pub fn file(self) -> usize {
        (self.0 >> 40) as usize % Self::MAX_FILES
    }

    pub fn line(self) -> u64 {
        self.0 & Self::LINE
    }

    pub fn encoded_as(self, encoding: Encoding) -> Origin {
        Origin::new(encoding, self.file(), self.line())
    }
}

/// One event, borrowed from a [`Batch`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) origin: Origin,
    pub(crate) inputs: Option<&'a Arc<Inputs>>,
}

impl<'a> Event<'a> {
    /// The event as a file sink writes it, without the line end. JSON, text and CSV keep the bytes they came with.
    pub fn text(&self) -> Cow<'a, [u8]> {
        match self.origin.encoding() {
            Encoding::Json | Encoding::Record | Encoding::Vector => self.json(),
            Encoding::Text => text::text(*self),
            Encoding::Csv => csv::text(*self),
        }
    }

    /// The event's fields as JSON text. For a line that came in as JSON this is that line, whether it is valid or not.
    pub fn json(&self) -> Cow<'a, [u8]> {
        match self.origin.encoding() {
            Encoding::Json => Cow::Borrowed(self.bytes),
            Encoding::Record => Cow::Borrowed(Record::read(self.bytes).value),
            Encoding::Vector => Cow::Owned(vector::to_json(self.bytes)),
            Encoding::Text => Cow::Owned(text::to_json(*self)),
            Encoding::Csv => Cow::Owned(csv::to_json(*self)),
        }
    }

    /// The event's parts, if it came as a record or is a row of totals.
    #[inline]
    pub fn record(&self) -> Option<Record<'a>> {
        (self.origin.encoding() == Encoding::Record).then(|| Record::read(self.bytes))
    }

    /// Whether its fields are cells: text with no type of its own.
    #[inline]
    pub(crate) fn has_cells(&self) -> bool {
        matches!(self.origin.encoding(), Encoding::Text | Encoding::Csv)
    }

    pub(crate) fn file(&self) -> Option<&'a InputFile> {
        self.inputs?.files.get(self.origin.file())
    }

    /// The name of its file, if `with_file` asks for it.
    #[inline]
    pub(crate) fn label(&self) -> Option<&'a str> {
        self.inputs.filter(|inputs| inputs.with_file).and_then(|_| Some(self.file()?.label.as_str()))
    }

    /// Where the event came from, for a message: `app.log, line 12`.
    pub(crate) fn place(&self) -> String {
        if let Some(offset) = self.record().and_then(|record| record.offset) {
            return format!("offset {offset}");
        }
        match (self.file(), self.origin.line()) {
            (Some(file), 0) => file.name.clone(),
            (Some(file), line) => format!("{}, line {line}", file.name),
            (None, 0) => "an event".to_owned(),
            (None, line) => format!("event {line}"),
        }
    }

    /// Checks the whole event, and sets each of `fields` to what the selector's path of the same index names.
    #[inline]
    pub(crate) fn pick(&self, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        match self.origin.encoding() {
            Encoding::Json => json::pick(self.bytes, selector, fields)?,
            Encoding::Record => Record::read(self.bytes).pick(selector, fields)?,
            Encoding::Vector => vector::pick(self.bytes, selector, fields)?,
            Encoding::Text => text::pick(*self, selector, fields),
            Encoding::Csv => csv::pick(*self, selector, fields)?,
        }
        if let (Some(slot), Some(file)) = (selector.file_slot, self.file()) {
            fields[slot] = Field::Text(file.name.as_bytes().into());
        }
        Ok(())
    }

    /// What one path names. For many events or paths, use [`Event::pick`].
    pub(crate) fn field(&self, path: &Path) -> Result<Field<'a>, Problem> {
        let mut fields = [Field::Missing];
        self.pick(&Selector::new([path.clone()]), &mut fields)?;
        let [field] = fields;
        Ok(field)
    }

    /// Replaces `out` with this event, which must have been checked, with `path` set to `value`.
    pub(crate) fn with_field<'o>(
        &self,
        path: &Path,
        value: &Field<'_>,
        placement: Placement,
        out: &'o mut Vec<u8>,
    ) -> Event<'o>
    where
        'a: 'o,
    {
        if self.origin.encoding() == Encoding::Vector {
            out.clear();
            vector::set(self.bytes, path, value, placement, out);
            return Event { bytes: out, ..*self };
        }
        if let (Encoding::Record, Some("timestamp"), Field::Time(time)) =
            (self.origin.encoding(), path.metadata_name(), value)
        {
            out.clear();
            Record { time: Some(*time), ..Record::read(self.bytes) }.write(out);
            return Event { bytes: out, ..*self };
        }
        let mut text = Vec::new();
        value.write_json(&mut text);
        self.with_json(out, |out| json::set(&self.json(), &path.segments, &text, placement, out))
    }

    /// Replaces `out` with the parts of this event, which must have been checked, that `paths` name.
    pub(crate) fn selected<'o>(&self, paths: &[Path], out: &'o mut Vec<u8>) -> Event<'o>
    where
        'a: 'o,
    {
        if self.origin.encoding() == Encoding::Vector {
            out.clear();
            vector::select(self.bytes, paths, out);
            return Event { bytes: out, ..*self };
        }
        self.with_json(out, |out| json::select(&self.json(), paths, out))
    }

    /// Replaces `out` with this event, with the JSON that `write` gives in place of its own. A record keeps its key and time.
    pub(crate) fn with_json<'o>(&self, out: &'o mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> Event<'o>
    where
        'a: 'o,
    {
        out.clear();
        let encoding = match self.origin.encoding() {
            Encoding::Record => {
                Record { value: &[], ..Record::read(self.bytes) }.write(out);
                Encoding::Record
            }
            _ => Encoding::Json,
        };
        write(out);
        Event { bytes: out, origin: self.origin.encoded_as(encoding), inputs: self.inputs }
    }
}
