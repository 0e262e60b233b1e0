//! A JSON value with a key, a time and an offset beside it: a record of a topic, or a row of totals with its window's end.

use super::{Field, Problem, Selector, json};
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
const NO_KEY: u32 = u32::MAX;

impl<'a> Record<'a> {
    pub(crate) const HEADER_SIZE: usize = size_of::<Nanos>() + size_of::<i64>() + size_of::<u32>();

    /// The time, the offset and the key's length, little-endian, then the key and the value.
    pub(crate) fn write(&self, out: &mut Vec<u8>) {
        out.extend_from_slice(&self.time.unwrap_or(NO_TIME).to_le_bytes());
        out.extend_from_slice(&self.offset.unwrap_or(NO_OFFSET).to_le_bytes());
        out.extend_from_slice(&self.key.map_or(NO_KEY, |key| key.len() as u32).to_le_bytes());
        out.extend_from_slice(self.key.unwrap_or_default());
        out.extend_from_slice(self.value);
    }

    /// Reads what [`Record::write`] wrote.
    pub(crate) fn read(bytes: &'a [u8]) -> Record<'a> {
        let parts = || {
            let (time, rest) = bytes.split_first_chunk()?;
            let (offset, rest) = rest.split_first_chunk()?;
            let (key_len, rest) = rest.split_first_chunk()?;
            let (key, value) = match u32::from_le_bytes(*key_len) {
                NO_KEY => (None, rest),
                len => rest.split_at_checked(len as usize).map(|(key, value)| (Some(key), value))?,
            };
            let time = Some(Nanos::from_le_bytes(*time)).filter(|time| *time != NO_TIME);
            let offset = Some(i64::from_le_bytes(*offset)).filter(|offset| *offset != NO_OFFSET);
            Some(Record { time, offset, key, value })
        };
        parts().unwrap_or_default()
    }

    /// The part that `%name` reads.
    pub(crate) fn metadata(&self, name: &str) -> Field<'a> {
        match name {
            "key" => self.key.map_or(Field::Null, |key| Field::Text(key.into())),
            "timestamp" => self.time.map_or(Field::Null, Field::Time),
            "offset" => self.offset.map_or(Field::Null, Field::Int),
            _ => Field::Missing,
        }
    }

    pub(super) fn pick(&self, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        json::pick(self.value, selector, fields)?;
        for &slot in &selector.metadata_slots {
            fields[slot] = self.metadata(selector.paths[slot].metadata_name().unwrap_or_default());
        }
        Ok(())
    }
}
