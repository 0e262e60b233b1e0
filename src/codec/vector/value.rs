//! Vector's `Value` message: read in place, and turned to and from fields and JSON.

use crate::codec::wire::{self, Repeated, Wire};
use crate::event::{Field, Segment, json};
use crate::time::{Nanos, SECOND};

pub(super) const BYTES: u32 = 1;
pub(super) const TIME: u32 = 2;
pub(super) const INT: u32 = 4;
pub(super) const FLOAT: u32 = 5;
pub(super) const BOOL: u32 = 6;
pub(super) const MAP: u32 = 7;
pub(super) const ARRAY: u32 = 8;
pub(super) const NULL: u32 = 9;

/// The field that holds the entries of a map, a log or a trace, and the items of an array.
pub(super) const ITEMS: u32 = 1;

/// Where Vector keeps a log's body that cannot be the log itself.
pub(super) const MESSAGE: &[u8] = b"message";

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Value<'a> {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    Bytes(&'a [u8]),
    Time(Nanos),
    /// A message that holds entries. It may be a whole log, secrets and all, so only the entries are ever copied.
    Map(&'a [u8]),
    Array(&'a [u8]),
    /// The message of a kind that a later Vector added. It reads as null.
    Unknown(&'a [u8]),
}

impl<'a> Value<'a> {
    pub const EMPTY_MAP: Value<'static> = Value::Map(&[]);

    #[inline]
    pub fn read(message: &'a [u8]) -> Value<'a> {
        let mut value = Value::Unknown(message);
        for field in wire::fields(message) {
            value = match field {
                (BYTES, Wire::Bytes(bytes)) => Value::Bytes(bytes),
                (TIME, Wire::Bytes(time)) => Value::Time(read_time(time)),
                (INT, Wire::Varint(int)) => Value::Int(int as i64),
                (FLOAT, Wire::Double(float)) => Value::Float(float),
                (BOOL, Wire::Varint(truth)) => Value::Bool(truth != 0),
                (MAP, Wire::Bytes(map)) => Value::Map(map),
                (ARRAY, Wire::Bytes(array)) => Value::Array(array),
                (NULL, Wire::Varint(_)) => Value::Null,
                _ => value,
            };
        }
        value
    }

    /// Writes what [`Value::read`] reads.
    pub fn write(self, out: &mut Vec<u8>) {
        match self {
            Value::Null => wire::put_varint(NULL, 0, out),
            Value::Bool(truth) => wire::put_varint(BOOL, truth.into(), out),
            Value::Int(int) => wire::put_varint(INT, int as u64, out),
            Value::Float(float) => wire::put_double(FLOAT, float, out),
            Value::Bytes(bytes) => wire::put_bytes(BYTES, bytes, out),
            Value::Time(time) => put_time(TIME, time, out),
            Value::Map(_) => wire::put_message(MAP, out, |out| self.copy_entries(out)),
            Value::Array(array) => wire::put_bytes(ARRAY, array, out),
            Value::Unknown(message) => out.extend_from_slice(message),
        }
    }

    pub fn is_map(self) -> bool {
        matches!(self, Value::Map(_))
    }

    /// The names in a map, each with the message of its value; none for any other value.
    #[inline]
    pub fn entries(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        wire::repeated(if let Value::Map(map) = self { map } else { &[] }, ITEMS).map(wire::entry)
    }

    pub fn copy_entries(self, out: &mut Vec<u8>) {
        if let Value::Map(map) = self {
            wire::copy_except(map, |number| number != ITEMS, out);
        }
    }

    /// The messages of an array's items; none for any other value.
    pub fn items(self) -> Repeated<'a> {
        wire::repeated(if let Value::Array(array) = self { array } else { &[] }, ITEMS)
    }

    pub fn get(self, name: &[u8]) -> Option<Value<'a>> {
        self.entries().filter(|(known, _)| *known == name).last().map(|(_, value)| Value::read(value))
    }

    pub fn find(self, segments: &[Segment]) -> Option<Value<'a>> {
        segments.iter().try_fold(self, |value, segment| match segment {
            Segment::Name(name) => value.get(name.as_bytes()),
            Segment::Index(index @ 0..) => value.items().nth(*index as usize).map(Value::read),
            Segment::Index(index) => value.items().nth(json::position(*index, value.items().count())?).map(Value::read),
        })
    }

    #[inline]
    pub fn to_field(self) -> Field<'a> {
        match self {
            Value::Null | Value::Unknown(_) => Field::Null,
            Value::Bool(truth) => Field::Bool(truth),
            Value::Int(int) => Field::Int(int),
            Value::Float(float) if float.is_nan() => Field::Null,
            Value::Float(float) => Field::Float(float),
            Value::Bytes(bytes) => Field::Text(bytes.into()),
            Value::Time(time) => Field::Time(time),
            Value::Map(_) | Value::Array(_) => Field::Nested(wire::written(|out| self.write_json(out)).into()),
        }
    }

    /// Keeps its own stack, because an event that nests too deep to be placed may still be forwarded to a file.
    pub fn write_json(self, out: &mut Vec<u8>) {
        let mut open: Vec<(Repeated<'a>, u8)> = Vec::new();
        let mut value = self;
        loop {
            match value {
                Value::Map(map) => {
                    out.push(b'{');
                    open.push((wire::repeated(map, ITEMS), b'}'));
                }
                Value::Array(array) => {
                    out.push(b'[');
                    open.push((wire::repeated(array, ITEMS), b']'));
                }
                scalar => {
                    scalar.to_field().write_json(out);
                    out.push(b',');
                }
            }
            value = loop {
                let Some((items, bracket)) = open.last_mut() else {
                    out.pop();
                    return;
                };
                match items.next() {
                    Some(item) if *bracket == b']' => break Value::read(item),
                    Some(entry) => {
                        let (name, message) = wire::entry(entry);
                        json::write_string(name, out);
                        out.push(b':');
                        break Value::read(message);
                    }
                    None => {
                        json::close(*bracket, out);
                        out.push(b',');
                        open.pop();
                    }
                }
            };
        }
    }
}

/// Writes a field as the message of a value. Like Vector, it takes an integer beyond 64 signed bits as a float.
pub(super) fn write_field(field: &Field<'_>, out: &mut Vec<u8>) {
    let scalar = match field {
        Field::Missing | Field::Null => Value::Null,
        Field::Bool(truth) => Value::Bool(*truth),
        Field::Int(int) => Value::Int(*int),
        // Vector refuses a NaN.
        Field::Float(float) if float.is_nan() => Value::Null,
        Field::Float(float) => Value::Float(*float),
        Field::Number(text) => return write_field(&Field::narrowed(text), out),
        Field::Text(text) => Value::Bytes(text),
        Field::Time(time) => Value::Time(*time),
        Field::Written(..) => return write_field(&field.plain(), out),
        Field::Nested(text) if text.starts_with(b"[") => {
            return wire::put_message(ARRAY, out, |out| {
                for item in json::elements(text) {
                    wire::put_message(ITEMS, out, |out| write_field(&Field::from_json(item, true), out));
                }
            });
        }
        Field::Nested(text) => return wire::put_message(MAP, out, |out| write_members(text, out)),
    };
    scalar.write(out);
}

/// Writes the members of a valid JSON object as entries.
pub(super) fn write_members(object: &[u8], out: &mut Vec<u8>) {
    for member in json::members(object) {
        wire::put_entry(ITEMS, &member.name, out, |out| write_field(&Field::from_json(member.value, true), out));
    }
}

/// The seconds and nanoseconds in a `Timestamp` message.
#[inline]
pub(super) fn time_parts(message: &[u8]) -> (i64, i32) {
    wire::fields(message).fold((0, 0), |(seconds, nanos), field| match field {
        (1, Wire::Varint(seconds)) => (seconds as i64, nanos),
        (2, Wire::Varint(nanos)) => (seconds, nanos as i32),
        _ => (seconds, nanos),
    })
}

#[inline]
pub(super) fn read_time(message: &[u8]) -> Nanos {
    let (seconds, nanos) = time_parts(message);
    Nanos::from(seconds) * SECOND + Nanos::from(nanos)
}

pub(super) fn put_time(number: u32, time: Nanos, out: &mut Vec<u8>) {
    wire::put_message(number, out, |out| {
        wire::put_varint(1, time.div_euclid(SECOND) as u64, out);
        wire::put_varint(2, time.rem_euclid(SECOND) as u64, out);
    });
}
