//! A value with a key, a time and an offset beside it: a record of a topic, or a row of totals with its window's end.

use super::{Code, Event, Field, JSON, Origin, Path, Problem, RECORD, Segment, Selector, excerpt, json};
use crate::time::Nanos;

/// An event as a message log holds it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Record<'a> {
    /// `%timestamp`, in nanoseconds since the Unix epoch.
    pub time: Option<Nanos>,
    /// `%offset`, which also names the record in messages.
    pub offset: Option<i64>,
    /// `%key`.
    pub key: Option<&'a [u8]>,
    /// What other paths read. It is JSON unless its source says otherwise, and is checked only by a transform that reads it.
    pub value: &'a [u8],
}

/// The names that `%` paths read in a record.
#[cfg(feature = "vrl")]
pub(super) const METADATA: [&str; 6] = ["key", "timestamp", "offset", "partition", "headers", "topic"];

const NO_TIME: Nanos = Nanos::MIN;
const NO_OFFSET: i64 = -1;
const ABSENT: u32 = u32::MAX;
/// In place of a key's length: [`Attributes`] come first.
const HAS_ATTRIBUTES: u32 = u32::MAX - 1;

impl<'a> Record<'a> {
    /// The most that is stored beside the key, the value and the headers.
    pub(crate) const FRAMING: usize = size_of::<Nanos>() + size_of::<i64>() + 4 * size_of::<u32>() + 1;

    /// The time, the offset, any attributes, and the key's length, little-endian; then the key and the value.
    pub(crate) fn write(&self, attributes: Option<Attributes<'_>>, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.unwrap_or(NO_TIME).to_le_bytes());
        out.extend_from_slice(&self.offset.unwrap_or(NO_OFFSET).to_le_bytes());
        if let Some(Attributes { partition, content, headers }) = attributes {
            out.extend_from_slice(&HAS_ATTRIBUTES.to_le_bytes());
            out.extend_from_slice(&partition.to_le_bytes());
            out.push(content as u8);
            put_optional(Some(headers), out);
        }
        put_optional(self.key, out);
        out.extend_from_slice(self.value);
    }

    /// Reads what [`Record::write`] wrote.
    pub(crate) fn read(bytes: &'a [u8]) -> (Record<'a>, Option<Attributes<'a>>) {
        let parts = || {
            let (time, rest) = bytes.split_first_chunk()?;
            let (offset, mut rest) = rest.split_first_chunk()?;
            let mut attributes = None;
            if let Some(after) = rest.strip_prefix(&HAS_ATTRIBUTES.to_le_bytes()) {
                let (&[partition @ .., content], after) = after.split_first_chunk::<5>()?;
                rest = after;
                let (partition, headers) = (u32::from_le_bytes(partition), take_optional(&mut rest)??);
                let content = *[Content::Plain, Content::Tombstone, Content::Encoded].get(usize::from(content))?;
                attributes = Some(Attributes { partition, content, headers });
            }
            let key = take_optional(&mut rest)?;
            let time = Some(Nanos::from_le_bytes(*time)).filter(|time| *time != NO_TIME);
            let offset = Some(i64::from_le_bytes(*offset)).filter(|offset| *offset != NO_OFFSET);
            Some((Record { time, offset, key, value: rest }, attributes))
        };
        parts().unwrap_or_default()
    }

    /// Whether it deletes its key. In a log whose records always have a value, an empty one says so.
    pub(crate) fn is_tombstone(&self, attributes: Option<Attributes<'_>>) -> bool {
        attributes.map_or(self.key.is_some() && self.value.is_empty(), |own| own.content == Content::Tombstone)
    }
}

impl<'a> Event<'a> {
    /// The event's parts, if it came as a record or is a row of totals.
    #[inline]
    pub fn record(&self) -> Option<Record<'a>> {
        self.record_parts().map(|(record, _)| record)
    }

    #[inline]
    pub(crate) fn record_parts(&self) -> Option<(Record<'a>, Option<Attributes<'a>>)> {
        (self.origin.encoding() == RECORD).then(|| Record::read(self.bytes))
    }

    pub(crate) fn is_tombstone(&self) -> bool {
        self.record_parts().is_some_and(|(record, attributes)| record.is_tombstone(attributes))
    }

    pub(crate) fn topic(&self) -> Option<&'a str> {
        self.context?.topic()
    }

    /// A record's value as an event of its own, in the encoding that it has. Any other event is its own value.
    #[inline]
    pub(crate) fn value(&self) -> Event<'a> {
        self.record_parts().map_or(*self, |(record, attributes)| self.value_of(record, attributes))
    }

    fn value_of(&self, record: Record<'a>, attributes: Option<Attributes<'a>>) -> Event<'a> {
        let context = self.context.filter(|_| attributes.is_some_and(|own| own.content == Content::Encoded));
        let number = context.and_then(|context| context.encoding()).map_or(JSON, |encoding| encoding.number());
        Event { bytes: record.value, origin: Origin::new(number, 0), context }
    }

    /// The part of a record that `%name` reads.
    pub(super) fn record_metadata(&self, name: &str) -> Field<'a> {
        let (record, attributes) = Record::read(self.bytes);
        match (name, attributes) {
            ("key", _) => text(record.key),
            ("timestamp", _) => record.time.map_or(Field::Null, Field::Time),
            ("offset", _) => record.offset.map_or(Field::Null, Field::Int),
            ("partition", Some(attributes)) => Field::Int(attributes.partition.into()),
            ("headers", Some(attributes)) => Field::Nested(attributes.headers_as_json().into()),
            ("topic", _) => self.topic().map_or(Field::Missing, |topic| Field::Text(topic.as_bytes().into())),
            _ => Field::Missing,
        }
    }

    /// [`Event::pick`] for a record. Its value is not looked at if all paths start with `%`, so it may then be anything.
    pub(super) fn pick_record(&self, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        let (record, attributes) = Record::read(self.bytes);
        let into_value = selector.paths.len() - selector.metadata_slots.len();
        let needs_value = selector.metadata_slots.is_empty() || into_value > selector.optional_paths;
        if needs_value || into_value > 0 {
            let value = self.value_of(record, attributes);
            let picked = match value.encoding() {
                _ if record.is_tombstone(attributes) => {
                    Err(Problem::new(Code::InvalidEvent, "it is a tombstone, so it has no fields".to_owned()))
                }
                Some(encoding) => encoding.pick(value, selector, fields),
                None => json::pick(value.bytes, selector, fields).map_err(|problem| not_json(value.bytes, problem)),
            };
            match picked {
                Err(problem) if needs_value => return Err(problem),
                Err(_) => fields.fill_with(Field::default),
                Ok(()) => {}
            }
        }
        for &slot in &selector.metadata_slots {
            let path = &selector.paths[slot];
            fields[slot] = match attributes.zip(header_name(path)) {
                Some((attributes, name)) => attributes.header(name),
                None => self.record_metadata(path.metadata_name().unwrap_or_default()),
            };
        }
        Ok(())
    }
}

/// The id at the start of a value that a schema registry's serializer has written, and what follows it.
pub(crate) fn split_schema_id(value: &[u8]) -> Option<(u32, &[u8])> {
    let (id, rest) = value.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), rest))
}

#[cold]
fn not_json(value: &[u8], problem: Problem) -> Problem {
    let message = match (value.trim_ascii_start(), split_schema_id(value)) {
        ([b'{' | b'[', ..], _) => return problem,
        (_, Some((id, _))) => {
            format!("its value is not JSON, and seems to have schema {id}; set schema_registry to one that has it")
        }
        (other, None) => format!("its value is not JSON, so it has no fields: {}", excerpt(other)),
    };
    Problem::new(problem.code, message)
}

/// What a record's value is. The number is stored.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Content {
    /// JSON, or bytes that no path reads.
    #[default]
    Plain,
    /// There is none, which deletes the key. The value is stored as `null`.
    Tombstone,
    /// The value is in the encoding of the record's context.
    Encoded,
}

/// What the records of some logs have beyond a [`Record`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Attributes<'a> {
    /// `%partition`.
    pub partition: u32,
    pub content: Content,
    /// `%headers`, as [`Attributes::put_header`] writes them.
    pub headers: &'a [u8],
}

impl<'a> Attributes<'a> {
    #[allow(dead_code, reason = "only a host behind a feature has headers")]
    pub fn put_header(name: &[u8], value: Option<&[u8]>, headers: &mut Vec<u8>) {
        put_optional(Some(name), headers);
        put_optional(value, headers);
    }

    /// Each name and value, in order. A name can come twice.
    pub fn each_header(mut self) -> impl Iterator<Item = (&'a [u8], Option<&'a [u8]>)> {
        std::iter::from_fn(move || Some((take_optional(&mut self.headers)??, take_optional(&mut self.headers)?)))
    }

    fn header(self, name: &str) -> Field<'a> {
        let last = self.each_header().filter(|(own, _)| *own == name.as_bytes()).last();
        last.map_or(Field::Missing, |(_, value)| text(value))
    }

    fn headers_as_json(self) -> Vec<u8> {
        let mut out = vec![b'{'];
        for (name, value) in self.each_header() {
            json::write_string(name, &mut out);
            out.push(b':');
            text(value).write_json(&mut out);
            out.push(b',');
        }
        json::close(b'}', &mut out);
        out
    }
}

/// The name, if the path is `%headers.name`.
fn header_name(path: &Path) -> Option<&str> {
    match &path.segments[..] {
        [Segment::Name(first), Segment::Name(name)] if first == "headers" => Some(name),
        _ => None,
    }
}

fn text(bytes: Option<&[u8]>) -> Field<'_> {
    bytes.map_or(Field::Null, |bytes| Field::Text(bytes.into()))
}

fn put_optional(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    out.extend_from_slice(&bytes.map_or(ABSENT, |bytes| bytes.len() as u32).to_le_bytes());
    out.extend_from_slice(bytes.unwrap_or_default());
}

/// The outer `None` is for bytes that are cut short.
fn take_optional<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    match u32::from_le_bytes(*bytes.split_off(..size_of::<u32>())?.first_chunk()?) {
        ABSENT => Some(None),
        len => bytes.split_off(..len as usize).map(Some),
    }
}
