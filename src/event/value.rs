//! Events and fields as VRL values, and back.

use std::hash::Hash;

use chrono::DateTime;
use foldhash::HashMap;
use vrl::value::{ObjectMap, Value};

use super::record::Record;
use super::{Encoding, Event, Field, json, vector};

use crate::now::{Nanos, SECOND};

pub(crate) fn from_field(field: &Field<'_>) -> Value {
    match field {
        Field::Missing | Field::Null => Value::Null,
        Field::Bool(value) => Value::Boolean(*value),
        Field::Int(value) => Value::Integer(*value),
        Field::Float(value) => from_float(*value),
        Field::Number(text) => from_field(&Field::narrowed(text)),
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

    /// What [`Event::with_tree`] needs to know of this event. It serves all the events that a program makes of it.
    pub(crate) fn spellings(&self) -> Spellings {
        match self.origin.encoding() {
            Encoding::Vector => Spellings::None,
            _ => Spellings::of(self.json().trim_ascii()),
        }
    }

    /// Replaces `out` with the event that a program made of this one. JSON has no place for metadata.
    /// An error says what the event's kind does not allow.
    pub(crate) fn with_tree<'o>(
        &self,
        value: &Value,
        metadata: &Value,
        spellings: &Spellings,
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
        Ok(self.with_json(out, |out| spellings.write(value, out)))
    }
}

/// The numbers of an event that VRL cannot hold as they were written, by their places. One that a program leaves in its
/// place is written as it was.
pub(crate) enum Spellings {
    None,
    Number(Value, Box<[u8]>),
    Object(HashMap<Box<[u8]>, Spellings>),
    Array(HashMap<usize, Spellings>),
}

impl Spellings {
    fn of(json: &[u8]) -> Spellings {
        fn inside<'j, K: Hash + Eq>(values: impl Iterator<Item = (K, &'j [u8])>) -> Option<HashMap<K, Spellings>> {
            let all = values.map(|(place, value)| (place, Spellings::of(value)));
            let found: HashMap<_, _> = all.filter(|(_, found)| !matches!(found, Spellings::None)).collect();
            Some(found).filter(|found| !found.is_empty())
        }
        let found = match Field::from_json(json, false) {
            Field::Nested(_) if json.starts_with(b"[") => {
                inside(json::elements(json).enumerate()).map(Spellings::Array)
            }
            Field::Nested(_) => {
                inside(json::members(json).map(|member| (member.name.into(), member.value))).map(Spellings::Object)
            }
            Field::Number(text) if matches!(Field::narrowed(text), Field::Int(_)) => None,
            number @ (Field::Number(_) | Field::Float(_)) => Some(Spellings::Number(from_field(&number), json.into())),
            _ => None,
        };
        found.unwrap_or(Spellings::None)
    }

    fn write(&self, value: &Value, out: &mut Vec<u8>) {
        match (self, value) {
            (Spellings::Number(read, text), _) if read == value => out.extend_from_slice(text),
            (Spellings::Object(inside), Value::Object(members)) => {
                out.push(b'{');
                for (name, member) in members.iter() {
                    json::write_string(name.as_bytes(), out);
                    out.push(b':');
                    inside.get(name.as_bytes()).unwrap_or(&Spellings::None).write(member, out);
                    out.push(b',');
                }
                json::close(b'}', out);
            }
            (Spellings::Array(inside), Value::Array(items)) => {
                out.push(b'[');
                for (index, item) in items.iter().enumerate() {
                    inside.get(&index).unwrap_or(&Spellings::None).write(item, out);
                    out.push(b',');
                }
                json::close(b']', out);
            }
            _ => json::write_plain(value, out),
        }
    }
}
