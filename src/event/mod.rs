//! Events: the bytes that they came with, and how to read and change their fields.
//!
//! JSON is the form that every event can take, so it lives here. Each other format is an [`Encoding`] in `codec`.

mod batch;
pub(crate) mod binary;
mod blocks;
pub(crate) mod cell;
mod context;
mod counts;
mod encoding;
mod field;
pub(crate) mod json;
mod measure;
mod number;
mod path;
mod picker;
mod positions;
pub(crate) mod prefetch;
mod problem;
pub(crate) mod record;
pub(crate) mod search;
pub(crate) mod selector;
mod senders;
mod snapshot;
mod stored;
#[cfg(feature = "vrl")]
pub(crate) mod tree;
mod value;

use std::borrow::Cow;

use self::record::{Attributes, Content, Record};
use crate::time::{Dating, Nanos, TimeReader, Years};

pub use batch::Batch;
pub(crate) use batch::Span;
pub(crate) use blocks::{BLOCK_SIZE, BlockPool};
pub(crate) use context::{Context, ContextUse, Contexts, InputFile, Origin};
pub use counts::Counts;
pub(crate) use counts::Histogram;
pub(crate) use encoding::{Encoding, JSON, LoadEncoding, OrderedBy, RECORD};
pub(crate) use field::{Field, Form, Logged};
pub(crate) use json::Placement;
pub(crate) use measure::Measure;
pub(crate) use number::{LongInteger, Number, is_integer};
pub use path::Path;
pub(crate) use path::Segment;
pub(crate) use picker::Picker;
pub(crate) use positions::{Backing, FileOffset, Positions};
pub use problem::BadEvent;
pub(crate) use problem::{Code, Problem, excerpt, is_control, printable};
pub(crate) use selector::Selector;
pub(crate) use senders::{Holder, SenderReport, SenderState, SenderStatus};
pub(crate) use snapshot::{SNAPSHOT_FORMAT, SnapshotReader, SnapshotWriter, loading, saving};
pub use value::{Paths, Value};

/// One event, borrowed from a [`Batch`].
#[derive(Clone, Copy, Debug, Default)]
pub struct Event<'a> {
    pub(crate) bytes: &'a [u8],
    pub(crate) origin: Origin,
    pub(crate) context: Option<&'a Context>,
}

impl<'a> Event<'a> {
    /// An event that is a line of JSON, and comes from no file.
    pub(crate) fn from_json(bytes: &'a [u8]) -> Event<'a> {
        Event { bytes, ..Event::default() }
    }

    /// How its bytes are read, unless they are JSON or a [`Record`].
    #[inline]
    pub(crate) fn encoding(&self) -> Option<&'a dyn Encoding> {
        self.context.filter(|_| self.origin.encoding() > RECORD)?.encoding()
    }

    /// The event as a file sink writes it, without the line end. JSON, text and CSV keep the bytes they came with.
    pub fn text(&self) -> Cow<'a, [u8]> {
        let value = self.value();
        value.encoding().map_or(Cow::Borrowed(value.bytes), |encoding| encoding.text(value))
    }

    /// The event's fields as JSON text. For a line that came in as JSON this is that line, whether it is valid or not.
    pub fn json(&self) -> Cow<'a, [u8]> {
        let value = self.value();
        value.encoding().map_or(Cow::Borrowed(value.bytes), |encoding| Cow::Owned(encoding.json(value)))
    }

    /// The valid JSON of an event that has been picked. `None` for a record whose value is something else, since no path has read it.
    fn checked_json(&self) -> Option<Cow<'a, [u8]>> {
        Some(self.json()).filter(|text| self.origin.encoding() != RECORD || json::is_valid(text))
    }

    /// A copy that outlives the batch.
    pub fn to_owned(self) -> OwnedEvent {
        OwnedEvent { bytes: self.bytes.to_vec(), origin: self.origin, context: self.context.cloned() }
    }

    /// What made it, as bytes that are equal for the same maker. They are empty if its format does not say.
    #[inline]
    pub(crate) fn resource(&self) -> &'a [u8] {
        self.encoding().map_or(&[], |encoding| encoding.resource(*self))
    }

    /// Its size with all that it shares with other events, as a copy of any of its fields could have it.
    pub(crate) fn full_size(&self) -> usize {
        let shared = self.encoding().map_or(0, |encoding| encoding.shared_size(*self));
        self.bytes.len() + shared + self.request_path().map_or(0, str::len)
    }

    /// Replaces `out` with this event in a form that holds what it shares with others, and needs only a small context. `None` if
    /// its encoding has no such form.
    pub(crate) fn standalone<'o>(&self, out: &'o mut Vec<u8>) -> Option<Event<'o>>
    where
        'a: 'o,
    {
        let (encoding, bare) = (self.encoding()?, self.context?.bare()?);
        out.clear();
        encoding.write_standalone(*self, out);
        Some(Event { bytes: out, origin: self.origin, context: Some(bare) })
    }

    /// A name for its sender, for an event that has no `.host`: that which its format has, or else its connection.
    pub(crate) fn sender(&self) -> Option<Cow<'a, [u8]>> {
        let own = self.encoding().and_then(|encoding| encoding.sender(*self));
        own.or_else(|| Some(self.context?.connection()?.as_bytes().into()))
    }

    /// Whether it has a time or an id, without which two events can have the same bytes by chance.
    pub(crate) fn has_time_or_id(&self) -> bool {
        const NAMES: [&str; 11] =
            ["timestamp", "time", "ts", "date", "id", "uuid", "eventid", "spanid", "seq", "sequence", "offset"];
        let tells = |name: &[u8], value: Field<'_>| {
            let name: Vec<u8> =
                name.iter().filter(|byte| byte.is_ascii_alphabetic()).map(u8::to_ascii_lowercase).collect();
            let is_named = NAMES.iter().any(|known| known.as_bytes() == name);
            match value {
                Field::Text(text) => (is_named && !text.is_empty()) || TimeReader::iso_stamp(&text).is_some(),
                Field::Number(number) => is_named && number != b"0",
                _ => false,
            }
        };
        let object = self.json();
        let object = Some(object.trim_ascii()).filter(|object| object.starts_with(b"{") && json::is_valid(object));
        object
            .is_some_and(|object| json::members(object).any(|own| tells(&own.name, Field::from_json(own.value, true))))
            || self.encoding().is_some_and(|encoding| encoding.has_own_time(*self))
    }

    /// Whether its fields are cells: text with no type of its own.
    #[inline]
    pub(crate) fn has_cells(&self) -> bool {
        self.value().encoding().is_some_and(Encoding::has_cells)
    }

    #[inline]
    pub(crate) fn file(&self) -> Option<&'a InputFile> {
        self.context?.file()
    }

    /// The path that it was posted to.
    #[inline]
    pub(crate) fn request_path(&self) -> Option<&'a str> {
        self.context?.request_path()
    }

    /// The name of its file, if `with_file` asks for it.
    #[inline]
    pub(crate) fn label(&self) -> Option<&'a str> {
        self.file()?.label.as_deref()
    }

    /// What gives a year to a time of this event that has none. `wall` is the machine's clock.
    #[inline]
    pub(crate) fn dating<'y>(&self, years: &'y mut Years, wall: Nanos) -> Dating<'y> {
        let file = self.file();
        years.dating(file.map_or(0, |file| file.number), file.and_then(|file| file.modified).unwrap_or(wall))
    }

    /// Where the event came from, for a message: `app.log, line 12`.
    pub(crate) fn place(&self) -> String {
        if let Some((Record { offset: Some(offset), .. }, attributes)) = self.record_parts() {
            let partition =
                attributes.map_or(String::new(), |attributes| format!(" of partition {}", attributes.partition));
            let topic = self.topic().map_or(String::new(), |topic| format!(" of topic `{topic}`"));
            return format!("offset {offset}{partition}{topic}");
        }
        match (self.file(), self.origin.line()) {
            (Some(file), 0) => file.name.clone(),
            (Some(file), line) => format!("{}, line {line}", file.name),
            (None, line) if let Some(path) = self.request_path() => {
                format!("line {line} of a request to {:?}", excerpt(path.as_bytes()))
            }
            (None, 0) => "an event".to_owned(),
            (None, line) => format!("event {line}"),
        }
    }

    /// Checks the whole event, and sets each of `fields` to what the selector's path of the same index names.
    #[inline]
    pub(crate) fn pick(&self, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        match self.encoding() {
            Some(encoding) => encoding.pick(*self, selector, fields)?,
            None if self.origin.encoding() == RECORD => self.pick_record(selector, fields)?,
            None => json::pick(self.bytes, selector, fields)?,
        }
        if let (Some(slot), Some(file)) = (selector.file_slot, self.file()) {
            fields[slot] = Field::Text(file.name.as_bytes().into());
        }
        if let Some((slot, path)) = selector.path_slot.and_then(|slot| Some((slot, self.request_path()?))) {
            fields[slot] = Field::Text(path.as_bytes().into());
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
        out.clear();
        if self.encoding().is_some_and(|encoding| encoding.set(*self, path, value, placement, out)) {
            return Event { bytes: out, ..*self };
        } else if let (Some((record, attributes)), Some("timestamp"), Field::Time(time)) =
            (self.record_parts(), path.metadata_name(), value)
        {
            Record { time: Some(*time), ..record }.write(attributes, out);
            return Event { bytes: out, ..*self };
        }
        let (Some(json), mut text) = (self.checked_json(), Vec::new()) else { return self.copied(out) };
        value.write_json(&mut text);
        self.with_json(out, |out| json::set(&json, &path.segments, &text, placement, out))
    }

    /// Replaces `out` with the parts of this event, which must have been checked, that `paths` name.
    pub(crate) fn selected<'o>(&self, paths: &[Path], out: &'o mut Vec<u8>) -> Event<'o>
    where
        'a: 'o,
    {
        out.clear();
        if self.encoding().is_some_and(|encoding| encoding.select(*self, paths, out)) {
            return Event { bytes: out, ..*self };
        }
        let Some(json) = self.checked_json() else { return self.copied(out) };
        self.with_json(out, |out| json::select(&json, paths, out))
    }

    fn copied<'o>(&self, out: &'o mut Vec<u8>) -> Event<'o>
    where
        'a: 'o,
    {
        self.bytes.clone_into(out);
        Event { bytes: out, ..*self }
    }

    /// Replaces `out` with this event, with the JSON that `write` gives in place of its own. A record keeps its other parts.
    pub(crate) fn with_json<'o>(&self, out: &'o mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>)) -> Event<'o>
    where
        'a: 'o,
    {
        out.clear();
        let record = self.record_parts();
        if let Some((record, attributes)) = record {
            // A tombstone that got a value would no longer delete its key.
            if record.is_tombstone(attributes) {
                return self.copied(out);
            }
            let attributes = attributes.map(|own| Attributes { content: Content::Plain, ..own });
            Record { value: &[], ..record }.write(attributes, out);
        }
        write(out);
        let origin = Origin::new(if record.is_some() { RECORD } else { JSON }, self.origin.line());
        Event { bytes: out, origin, context: self.context }
    }
}

/// An event that owns its bytes.
#[derive(Clone, Debug, Default)]
pub struct OwnedEvent {
    pub(crate) bytes: Vec<u8>,
    pub(crate) origin: Origin,
    pub(crate) context: Option<Context>,
}

impl OwnedEvent {
    /// The event, to read it or to push it onto a [`Batch`].
    pub fn as_event(&self) -> Event<'_> {
        Event { bytes: &self.bytes, origin: self.origin, context: self.context.as_ref() }
    }
}
