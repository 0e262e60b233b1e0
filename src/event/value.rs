//! Events and fields as VRL values, and back.

use chrono::DateTime;
use foldhash::HashMap;
use vrl::value::{ObjectMap, Value};

use super::record::Record;
use super::{Encoding, Event, Field, Number, json, vector};

use crate::now::{Nanos, SECOND};

pub(crate) fn from_field(field: &Field<'_>) -> Value {
    match field {
        Field::Missing | Field::Null => Value::Null,
        Field::Bool(value) => Value::Boolean(*value),
        Field::Int(value) => Value::Integer(*value),
        Field::Float(value) => from_float(*value),
        Field::Number(text) => match Number::parse(text) {
            Some(Number::Int(value)) => i64::try_from(value).map_or_else(|_| from_float(value as f64), Value::Integer),
            Some(Number::Float(value)) => from_float(value),
            None => Value::Null,
        },
        Field::Text(text) => Value::from(&text[..]),
        Field::Time(time) => DateTime::from_timestamp(time.div_euclid(SECOND) as i64, time.rem_euclid(SECOND) as u32)
            .map_or(Value::Null, Value::Timestamp),
        Field::Written(..) => from_field(&field.plain()),
        Field::Nested(text) if text.starts_with(b"[") => Value::Array(json::elements(text).map(from_json).collect()),
        Field::Nested(text) => {
            let members = json::members(text)
                .map(|member| (String::from_utf8_lossy(&member.name).as_ref().into(), from_json(member.value)));
            Value::Object(members.collect())
        }
    }
}

fn from_float(value: f64) -> Value {
    vrl::prelude::NotNan::new(value).map_or(Value::Null, Value::Float)
}

fn from_json(text: &[u8]) -> Value {
    from_field(&Field::from_json(text.trim_ascii(), true))
}

pub(crate) fn to_field(value: &Value) -> Field<'_> {
    match value {
        Value::Null => Field::Null,
        Value::Boolean(value) => Field::Bool(*value),
        Value::Integer(value) => Field::Int(*value),
        Value::Float(value) => Field::Float(value.into_inner()),
        Value::Bytes(bytes) => Field::Text(bytes[..].into()),
        Value::String(text) => Field::Text(text.as_bytes()[..].into()),
        Value::Regex(regex) => Field::Text(regex.as_str().as_bytes().into()),
        Value::Timestamp(time) => {
            Field::Time(Nanos::from(time.timestamp()) * SECOND + Nanos::from(time.timestamp_subsec_nanos()))
        }
        Value::Object(_) | Value::Array(_) => {
            let mut text = Vec::new();
            json::write_plain(value, &mut text);
            Field::Nested(text.into())
        }
    }
}

/// An event as a VRL program sees it.
#[derive(Debug)]
pub(crate) struct Tree {
    /// `.`
    pub value: Value,
    /// `%`
    pub metadata: Value,
}

impl<'a> Event<'a> {
    /// The whole event, which must have been checked.
    pub(crate) fn to_tree(self) -> Tree {
        if self.origin.encoding() == Encoding::Vector {
            return vector::tree::to_tree(self.bytes);
        }
        let mut metadata = ObjectMap::new();
        if let Some(file) = self.file() {
            metadata.insert("file".into(), file.name.as_str().into());
        }
        if self.origin.encoding() == Encoding::Record {
            let record = Record::read(self.bytes);
            metadata
                .extend(["key", "timestamp", "offset"].map(|name| (name.into(), from_field(&record.metadata(name)))));
        }
        Tree { value: from_json(&self.json()), metadata: Value::Object(metadata) }
    }

    /// Replaces `out` with the event that a program made of this one. JSON has no place for metadata.
    /// An error says what the event's kind does not allow.
    pub(crate) fn with_tree<'o>(
        &self,
        value: &Value,
        metadata: &Value,
        out: &'o mut Vec<u8>,
    ) -> Result<Event<'o>, String>
    where
        'a: 'o,
    {
        if self.origin.encoding() == Encoding::Vector {
            out.clear();
            vector::tree::with_tree(self.bytes, value, metadata, out)?;
            return Ok(Event { bytes: out, ..*self });
        }
        Ok(self.rewritten(out, |before, out| write_changed(value, before.trim_ascii(), out)))
    }
}

/// Writes `value`, which a program made of the JSON `before`. VRL holds a long number as the nearest double, so one that
/// is still in its place keeps its own digits.
fn write_changed(value: &Value, before: &[u8], out: &mut Vec<u8>) {
    match (value, before.first()) {
        (Value::Float(_), Some(b'-' | b'0'..=b'9')) if from_json(before) == *value => out.extend_from_slice(before),
        (Value::Object(members), Some(b'{')) if !members.is_empty() => {
            let known: HashMap<_, _> = json::members(before).map(|member| (member.name, member.value)).collect();
            for (index, (name, member)) in members.iter().enumerate() {
                out.push(if index == 0 { b'{' } else { b',' });
                json::write_string(name.as_bytes(), out);
                out.push(b':');
                write_changed(member, known.get(name.as_bytes()).map_or(&[], |text| text.trim_ascii()), out);
            }
            out.push(b'}');
        }
        (Value::Array(items), Some(b'[')) if !items.is_empty() => {
            let mut known = json::elements(before).fuse();
            for (index, item) in items.iter().enumerate() {
                out.push(if index == 0 { b'[' } else { b',' });
                write_changed(item, known.next().unwrap_or_default().trim_ascii(), out);
            }
            out.push(b']');
        }
        _ => json::write_plain(value, out),
    }
}
