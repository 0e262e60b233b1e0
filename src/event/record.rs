//! A JSON value with a key, a time and an offset beside it: a record of a topic, or a row of totals with its window's end.

use super::{Code, Field, Path, Problem, Segment, Selector, excerpt, json};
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
    /// The JSON text that other paths read. The transform that reads it checks it.
    pub value: &'a [u8],
}

const NO_TIME: Nanos = Nanos::MIN;
const NO_OFFSET: i64 = -1;
const ABSENT: u32 = u32::MAX;
/// In place of a key's length: an [`Annex`] comes first.
const HAS_ANNEX: u32 = u32::MAX - 1;

impl<'a> Record<'a> {
    /// The most that is stored beside the key, the value and the headers.
    pub(crate) const FRAMING: usize = size_of::<Nanos>() + size_of::<i64>() + 4 * size_of::<u32>() + 1;

    /// The time, the offset, the annex if there is one, and the key's length, little-endian; then the key and the value.
    pub(crate) fn write(&self, annex: Option<Annex<'_>>, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.unwrap_or(NO_TIME).to_le_bytes());
        out.extend_from_slice(&self.offset.unwrap_or(NO_OFFSET).to_le_bytes());
        if let Some(Annex { partition, is_tombstone, headers }) = annex {
            out.extend_from_slice(&HAS_ANNEX.to_le_bytes());
            out.extend_from_slice(&partition.to_le_bytes());
            out.push(is_tombstone.into());
            put_optional(Some(headers), out);
        }
        put_optional(self.key, out);
        out.extend_from_slice(self.value);
    }

    /// Reads what [`Record::write`] wrote.
    pub(crate) fn read(bytes: &'a [u8]) -> (Record<'a>, Option<Annex<'a>>) {
        let parts = || {
            let (time, rest) = bytes.split_first_chunk()?;
            let (offset, mut rest) = rest.split_first_chunk()?;
            let mut annex = None;
            if let Some(after) = rest.strip_prefix(&HAS_ANNEX.to_le_bytes()) {
                let (&[partition @ .., is_tombstone], after) = after.split_first_chunk::<5>()?;
                rest = after;
                let (partition, headers) = (u32::from_le_bytes(partition), take_optional(&mut rest)??);
                annex = Some(Annex { partition, is_tombstone: is_tombstone != 0, headers });
            }
            let key = take_optional(&mut rest)?;
            let time = Some(Nanos::from_le_bytes(*time)).filter(|time| *time != NO_TIME);
            let offset = Some(i64::from_le_bytes(*offset)).filter(|offset| *offset != NO_OFFSET);
            Some((Record { time, offset, key, value: rest }, annex))
        };
        parts().unwrap_or_default()
    }

    /// The part that `%name` reads.
    pub(crate) fn metadata(&self, annex: Option<Annex<'a>>, name: &str) -> Field<'a> {
        match (name, annex) {
            ("key", _) => text(self.key),
            ("timestamp", _) => self.time.map_or(Field::Null, Field::Time),
            ("offset", _) => self.offset.map_or(Field::Null, Field::Int),
            ("partition", Some(annex)) => Field::Int(annex.partition.into()),
            ("headers", Some(annex)) => Field::Nested(annex.headers_as_json().into()),
            _ => Field::Missing,
        }
    }

    /// Sets each of `fields` to what the selector's path of the same index names in a stored record.
    pub(super) fn pick(bytes: &'a [u8], selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        let (record, annex) = Record::read(bytes);
        let reads_value = selector.paths.is_empty() || selector.paths.len() > selector.metadata_slots.len();
        if reads_value && annex.is_some_and(|annex| annex.is_tombstone) {
            let message = "it is a tombstone, so it has no fields; to keep it in order, sort by %timestamp";
            return Err(Problem::new(Code::InvalidEvent, message.to_owned()));
        }
        json::pick(record.value, selector, fields).map_err(|problem| match record.value.trim_ascii_start() {
            [b'{' | b'[', ..] => problem,
            other => {
                Problem::new(problem.code, format!("its value is not JSON, so it has no fields: {}", excerpt(other)))
            }
        })?;
        for &slot in &selector.metadata_slots {
            let path = &selector.paths[slot];
            fields[slot] = match annex.zip(header_name(path)) {
                Some((annex, name)) => annex.header(name),
                None => record.metadata(annex, path.metadata_name().unwrap_or_default()),
            };
        }
        Ok(())
    }
}

/// What the records of some logs have beyond a [`Record`].
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Annex<'a> {
    /// `%partition`.
    pub partition: u32,
    /// Whether the record has no value, which deletes its key. The value is then stored as `null`.
    pub is_tombstone: bool,
    /// `%headers`, as [`Annex::put_header`] writes them.
    pub headers: &'a [u8],
}

impl<'a> Annex<'a> {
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
