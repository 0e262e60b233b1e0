//! Events and fields as VRL values, and back.

use std::hash::Hash;

use chrono::DateTime;
use foldhash::HashMap;
use vrl::value::{ObjectMap, Value};

use super::{Event, Field, json, record};
use crate::time::{Nanos, SECOND};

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
        Field::Nested(text) => from_object(text, &Reach::All),
    }
}

fn from_object(text: &[u8], reach: &Reach) -> Value {
    let members = json::members(text).map(|member| {
        let value = if reach.has(&member.name) { from_json(member.value) } else { Value::Null };
        (String::from_utf8_lossy(&member.name).as_ref().into(), value)
    });
    Value::Object(members.collect())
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

/// An encoding's own way to and from VRL.
pub(crate) trait Trees {
    /// The event must have been checked.
    fn to_tree(&self, event: Event<'_>) -> Tree;

    /// Writes what a program made of `event`. An error says what the event has no place for.
    fn with_tree(&self, event: Event<'_>, value: &Value, metadata: &Value, out: &mut Vec<u8>) -> Result<(), String>;
}

/// The fields at the top of an event that a program can reach. The others need not become VRL values, which take up to a
/// hundred times the memory of their text.
#[derive(Clone, Debug)]
pub(crate) enum Reach {
    All,
    Fields(Vec<String>),
}

impl Reach {
    fn has(&self, name: &[u8]) -> bool {
        match self {
            Reach::All => true,
            Reach::Fields(names) => names.iter().any(|own| own.as_bytes() == name),
        }
    }
}

/// About what VRL takes for an object's first node, for a member and for an element, with room for a program to copy each.
const OBJECT_BYTES: usize = 2000;
const MEMBER_BYTES: usize = 330;
const ELEMENT_BYTES: usize = 160;

fn tree_size(json: &[u8], reach: &Reach) -> usize {
    let member = |member: json::Member<'_>| {
        MEMBER_BYTES + if reach.has(&member.name) { tree_size(member.value, &Reach::All) } else { 0 }
    };
    match json.first() {
        Some(b'{') => OBJECT_BYTES + json::members(json).map(member).sum::<usize>(),
        Some(b'[') => json::elements(json).map(|element| ELEMENT_BYTES + tree_size(element, &Reach::All)).sum(),
        _ => 2 * json.len(),
    }
}

impl<'a> Event<'a> {
    fn trees(&self) -> Option<&'a dyn Trees> {
        self.encoding()?.trees()
    }

    /// About how much memory [`Event::to_tree`] needs, if that may be more than `small`.
    pub(crate) fn tree_size(&self, reach: &Reach, small: usize) -> Option<usize> {
        let reach = if self.trees().is_some() { &Reach::All } else { reach };
        (self.bytes.len() > small / OBJECT_BYTES)
            .then(|| tree_size(self.checked_json().unwrap_or_default().trim_ascii(), reach))
            .filter(|size| *size > small)
    }

    /// The event, which must have been checked. Fields that are out of `reach` may be null.
    pub(crate) fn to_tree(self, reach: &Reach) -> Tree {
        if let Some(trees) = self.trees() {
            return trees.to_tree(self);
        }
        let mut metadata = ObjectMap::new();
        if let Some(file) = self.file() {
            metadata.insert("file".into(), file.name.as_str().into());
        }
        metadata.extend(self.request_path().map(|path| ("path".into(), path.into())));
        if self.record().is_some() {
            let parts = record::METADATA.map(|name| (name, self.record_metadata(name)));
            let present = parts.iter().filter(|(_, part)| *part != Field::Missing);
            metadata.extend(present.map(|(name, part)| ((*name).into(), from_field(part))));
        }
        let json = self.checked_json().unwrap_or(b"null"[..].into());
        let value =
            if json.trim_ascii_start().starts_with(b"{") { from_object(&json, reach) } else { from_json(&json) };
        Tree { value, metadata: Value::Object(metadata) }
    }

    /// What [`Event::with_tree`] needs to know of this event. It serves all the events that a program makes of it.
    pub(crate) fn spellings(&self, reach: &Reach) -> Spellings {
        if self.trees().is_some() { Spellings::None } else { Spellings::of(self.json().trim_ascii(), reach) }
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
        if let Some(trees) = self.trees() {
            out.clear();
            trees.with_tree(*self, value, metadata, out)?;
            return Ok(Event { bytes: out, ..*self });
        }
        Ok(self.with_json(out, |out| spellings.write(value, out)))
    }
}

/// What VRL does not hold of an event, by its place: the fields out of reach, and the digits of numbers. A number that a
/// program leaves in its place is written as it was.
pub(crate) enum Spellings {
    None,
    Unreached(Vec<u8>),
    Number(Value, Box<[u8]>),
    Object(HashMap<Box<[u8]>, Spellings>),
    Array(HashMap<usize, Spellings>),
}

impl Spellings {
    fn of(json: &[u8], reach: &Reach) -> Spellings {
        fn any<K: Hash + Eq>(all: impl Iterator<Item = (K, Spellings)>) -> Option<HashMap<K, Spellings>> {
            let found: HashMap<_, _> = all.filter(|(_, found)| !matches!(found, Spellings::None)).collect();
            Some(found).filter(|found| !found.is_empty())
        }
        let member = |member: json::Member<'_>| {
            let name = String::from_utf8_lossy(&member.name).as_bytes().into();
            if reach.has(&member.name) {
                return (name, Spellings::of(member.value, &Reach::All));
            }
            let mut text = Vec::new();
            json::alphabetical(member.value, &mut text);
            (name, Spellings::Unreached(text))
        };
        let found = match Field::from_json(json, false) {
            Field::Nested(_) if json.starts_with(b"[") => {
                any(json::elements(json).map(|element| Spellings::of(element, &Reach::All)).enumerate())
                    .map(Spellings::Array)
            }
            Field::Nested(_) => any(json::members(json).map(member)).map(Spellings::Object),
            Field::Number(text) if matches!(Field::narrowed(text), Field::Int(_)) => None,
            number @ (Field::Number(_) | Field::Float(_)) => Some(Spellings::Number(from_field(&number), json.into())),
            _ => None,
        };
        found.unwrap_or(Spellings::None)
    }

    fn write(&self, value: &Value, out: &mut Vec<u8>) {
        match (self, value) {
            (Spellings::Unreached(text), _) => out.extend_from_slice(text),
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
