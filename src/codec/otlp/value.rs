//! The parts of a message, read in place, as the plain values that users see: attributes are an object, and a body is what it holds.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;

use super::schema::{ANY, ARRAY, ATTRIBUTE, MAP, Member, Message, Type};
use crate::codec::wire::{self, Wire};
use crate::event::{Field, Segment, json};

/// Protobuf's readers refuse a message that nests deeper.
pub(super) const MAX_DEPTH: usize = 100;

impl Type {
    /// The low bits of the tag of a single value.
    pub(super) fn wire_type(self) -> u8 {
        match self {
            Type::Bool | Type::Small | Type::Zigzag | Type::Signed | Type::Unsigned => 0,
            Type::Fixed64 | Type::SignedFixed64 | Type::Double => 1,
            Type::Text | Type::Bytes | Type::Id | Type::Message(_) => 2,
            Type::Fixed32 => 5,
        }
    }

    /// Takes one number off a packed list.
    fn unpack<'a>(self, rest: &mut &'a [u8]) -> Option<Wire<'a>> {
        match self.wire_type() {
            0 => wire::varint(rest).map(Wire::Varint),
            _ => Some(Wire::Double(f64::from_le_bytes(rest.split_off(..8)?.try_into().ok()?))),
        }
    }
}

/// Says what is wrong, unless `bytes` is a whole message of this kind that nests at most `depth` deep.
pub(super) fn check(mut bytes: &[u8], message: &Message, depth: usize) -> Result<(), String> {
    let depth = depth.checked_sub(1).ok_or_else(|| format!("its values nest more than {MAX_DEPTH} deep"))?;
    while !bytes.is_empty() {
        let (number, value) = wire::field(&mut bytes).ok_or("it is cut short, or is not protobuf")?;
        let Some(member) = message.numbered(number) else { continue };
        match (member.kind, member.kind.wire_type(), value) {
            (Type::Message(inner), _, Wire::Bytes(bytes)) => check(bytes, inner, depth)?,
            (_, 0, Wire::Varint(_)) | (_, 1, Wire::Double(_)) | (_, 2, Wire::Bytes(_)) | (_, 5, Wire::Fixed32(_)) => {}
            (kind, _, Wire::Bytes(mut packed)) if member.is_repeated => {
                while !packed.is_empty() {
                    kind.unpack(&mut packed).ok_or_else(|| format!("its {} are cut short", member.name))?;
                }
            }
            _ => {
                return Err(format!(
                    "its {} has the wrong type; check that it was sent to the path of its signal",
                    member.name
                ));
            }
        }
    }
    Ok(())
}

/// Each value that a message has for `member`, with packed lists taken apart.
pub(super) fn values<'a>(bytes: &'a [u8], member: &'static Member) -> impl Iterator<Item = Wire<'a>> {
    let (mut fields, mut packed) = (wire::fields(bytes), &[][..]);
    std::iter::from_fn(move || {
        while packed.is_empty() {
            match fields.find(|(number, _)| *number == member.number)?.1 {
                Wire::Bytes(list) if member.kind.wire_type() != 2 => packed = list,
                value => return Some(value),
            }
        }
        member.kind.unpack(&mut packed)
    })
}

/// The whole number that a value of this type holds.
pub(super) fn integer(kind: Type, value: Wire<'_>) -> Option<i128> {
    Some(match (kind, value) {
        (Type::Small, Wire::Varint(bits)) if (bits as i64) < 0 => (bits as i32).into(),
        (Type::Small | Type::Unsigned, Wire::Varint(bits)) => bits.into(),
        (Type::Zigzag, Wire::Varint(bits)) => ((bits as u32 >> 1) as i32 ^ -(bits as i32 & 1)).into(),
        (Type::Signed, Wire::Varint(bits)) => (bits as i64).into(),
        (Type::Fixed32, Wire::Fixed32(bits)) => bits.into(),
        (Type::Fixed64, Wire::Double(bits)) => bits.to_bits().into(),
        (Type::SignedFixed64, Wire::Double(bits)) => (bits.to_bits() as i64).into(),
        _ => return None,
    })
}

/// A value that is no message.
pub(super) fn scalar(kind: Type, value: Wire<'_>) -> Field<'_> {
    match (kind, value) {
        (Type::Text, Wire::Bytes(text)) => Field::Text(text.into()),
        (Type::Bytes, Wire::Bytes(bytes)) => Field::Text(BASE64_STANDARD.encode(bytes).into_bytes().into()),
        (Type::Id, Wire::Bytes(bytes)) => Field::Text(
            bytes
                .iter()
                .flat_map(|byte| [byte >> 4, byte & 15])
                .map(|digit| b"0123456789abcdef"[usize::from(digit)])
                .collect(),
        ),
        (Type::Bool, Wire::Varint(bits)) => Field::Bool(bits != 0),
        (Type::Double, Wire::Double(value)) => Field::Float(value),
        _ => integer(kind, value).map_or(Field::Null, |whole| {
            whole.try_into().map_or(Field::Text(whole.to_string().into_bytes().into()), Field::Int)
        }),
    }
}

#[derive(Clone, Debug)]
pub(super) enum Value<'a> {
    Scalar(Field<'a>),
    Object(&'static Message, &'a [u8]),
    /// All the values of a repeated member of this message.
    List(&'static Member, &'a [u8]),
}

impl<'a> Value<'a> {
    fn of(kind: Type, value: Wire<'a>) -> Value<'a> {
        match (kind, value) {
            (_, Wire::Bytes(bytes)) if kind.is(&ANY) => Value::any(bytes),
            (_, Wire::Bytes(bytes)) if kind.is(&ARRAY) => Value::List(&ARRAY.0[0], bytes),
            (_, Wire::Bytes(bytes)) if kind.is(&MAP) => Value::List(&MAP.0[0], bytes),
            (Type::Message(message), Wire::Bytes(bytes)) => Value::Object(message, bytes),
            _ => Value::Scalar(scalar(kind, value)),
        }
    }

    pub fn any(bytes: &'a [u8]) -> Value<'a> {
        let known = wire::fields(bytes).filter_map(|(number, value)| Some((ANY.numbered(number)?.kind, value)));
        known.last().map_or(Value::Scalar(Field::Null), |(kind, value)| Value::of(kind, value))
    }

    /// What a message has for `member`.
    #[inline]
    pub fn member(bytes: &'a [u8], member: &'static Member) -> Option<Value<'a>> {
        match member.is_repeated {
            true => values(bytes, member).next().map(|_| Value::List(member, bytes)),
            false => values(bytes, member).last().map(|value| Value::of(member.kind, value)),
        }
    }

    pub fn find(self, segments: &[Segment]) -> Option<Value<'a>> {
        segments.iter().try_fold(self, |value, segment| match (value, segment) {
            (Value::Object(message, bytes), Segment::Name(name)) => {
                Value::member(bytes, message.named(name.as_bytes())?)
            }
            (Value::List(member, bytes), Segment::Name(name)) if member.kind.is(&ATTRIBUTE) => {
                let entries = wire::repeated(bytes, member.number).map(wire::entry);
                entries.filter(|(key, _)| *key == name.as_bytes()).last().map(|(_, value)| Value::any(value))
            }
            (Value::List(member, bytes), Segment::Index(index)) if !member.kind.is(&ATTRIBUTE) => {
                let at = json::position(*index, values(bytes, member).count())?;
                values(bytes, member).nth(at).map(|value| Value::of(member.kind, value))
            }
            _ => None,
        })
    }

    pub fn into_field(self) -> Field<'a> {
        match self {
            Value::Scalar(field) => field,
            nested => Field::Nested(wire::written(|out| nested.write_json(out)).into()),
        }
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        match *self {
            Value::Scalar(ref field) => field.write_json(out),
            Value::Object(message, bytes) => write_object(
                message.0.iter().filter_map(|member| Some((member.name.as_bytes(), Value::member(bytes, member)?))),
                out,
            ),
            Value::List(member, bytes) if member.kind.is(&ATTRIBUTE) => {
                write_object(
                    wire::repeated(bytes, member.number).map(wire::entry).map(|(key, value)| (key, Value::any(value))),
                    out,
                );
            }
            Value::List(member, bytes) => {
                out.push(b'[');
                for value in values(bytes, member) {
                    Value::of(member.kind, value).write_json(out);
                    out.push(b',');
                }
                json::close(b']', out);
            }
        }
    }
}

pub(super) fn write_object<'a>(members: impl Iterator<Item = (&'a [u8], Value<'a>)>, out: &mut Vec<u8>) {
    out.push(b'{');
    for (name, value) in members {
        json::write_string(name, out);
        out.push(b':');
        value.write_json(out);
        out.push(b',');
    }
    json::close(b'}', out);
}
