//! One field of an event, in terms common to all encodings.

use std::borrow::Cow;

use super::cell::{self, Decimal};
use super::{Number, is_integer, json};
use crate::time::zone::SHARED_NAMES;
use crate::time::{DateOrder, Nanos, Stamp, Zone, calendar};

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Field<'a> {
    #[default]
    Missing,
    Null,
    Bool(bool),
    /// A number as JSON spells it, so that no digit is lost before its use is known.
    Number(&'a [u8]),
    Int(i64),
    Float(f64),
    /// A string, unescaped. It need not be UTF-8.
    Text(Cow<'a, [u8]>),
    Time(Nanos),
    /// An array or an object, as valid JSON.
    Nested(Cow<'a, [u8]>),
    /// A time or a number in text or CSV, whose spelling a key may need.
    Written(&'a [u8], Form),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Form {
    Time(Logged),
    Number(Decimal),
    /// A number, or a word for null, in a column of words. Only a key with a type reads it as that.
    Word(Decimal),
    /// Any other cell in a column of numbers or times: an amount, a date, or a word for null.
    Figure(Decimal, DateOrder),
}

/// The time of a log's entry, with its year, if it could be read. It is packed, so that a [`Field`] stays small.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Logged(pub [u8; Logged::LEN]);

impl Logged {
    pub const LEN: usize = 12;
    const OFFSET: u32 = 1 << 17;

    /// One that `is_respelled` becomes ISO in JSON. Any other stays as it was written.
    #[inline]
    pub fn new(stamp: Stamp, is_respelled: bool) -> Logged {
        // 0 is for no time.
        let zone = match stamp.zone {
            Zone::Local => 1,
            Zone::Shared(name) => 2 + u32::from(name),
            Zone::Offset(offset) => Logged::OFFSET.wrapping_add_signed(offset),
        };
        let bits = i128::from(stamp.seconds) << 49
            | i128::from(stamp.nanos) << 19
            | i128::from(zone) << 1
            | i128::from(is_respelled);
        Logged(std::array::from_fn(|at| bits.to_le_bytes()[at]))
    }

    #[inline]
    pub fn stamp(self) -> Option<Stamp> {
        let mut bytes = [0; 16];
        bytes[16 - Logged::LEN..].copy_from_slice(&self.0);
        let bits = i128::from_le_bytes(bytes) >> 32;
        let zone = match (bits >> 1) as u32 & (2 * Logged::OFFSET - 1) {
            0 => return None,
            1 => Zone::Local,
            name if (name as usize - 2) < SHARED_NAMES.len() => Zone::Shared(name as u8 - 2),
            offset => Zone::Offset(offset.wrapping_sub(Logged::OFFSET) as i32),
        };
        Some(Stamp { seconds: (bits >> 49) as i64, nanos: (bits >> 19) as u32 & ((1 << 30) - 1), zone, has_year: true })
    }

    fn is_respelled(self) -> bool {
        self.0[0] & 1 == 1
    }
}

impl<'a> Field<'a> {
    /// From one valid JSON value. `escaped` may be false only if a string is known to hold no backslash.
    #[inline(always)]
    pub fn from_json(value: &'a [u8], escaped: bool) -> Field<'a> {
        match value {
            [b'"', inner @ .., _] if escaped => Field::Text(json::unescape(inner)),
            [b'"', inner @ .., _] => Field::Text(Cow::Borrowed(inner)),
            [b'{' | b'[', ..] => Field::Nested(Cow::Borrowed(value)),
            [b'n', ..] => Field::Null,
            [b't', ..] => Field::Bool(true),
            [b'f', ..] => Field::Bool(false),
            [b'N', ..] => Field::Float(f64::NAN),
            [b'I', ..] => Field::Float(f64::INFINITY),
            [b'-', b'I', ..] => Field::Float(f64::NEG_INFINITY),
            _ => Field::Number(value),
        }
    }

    /// A number for VRL or a host whose integers are 64-bit and signed. A longer one is text, so that it keeps its digits.
    pub fn narrowed(number: &'a [u8]) -> Field<'a> {
        match Number::parse(number) {
            Some(Number::Int(int)) => i64::try_from(int).map_or(Field::Text(number.into()), Field::Int),
            Some(Number::Float(float)) if !is_integer(number) => Field::Float(float),
            _ => Field::Text(number.into()),
        }
    }

    /// The field, free of the text that it was read from.
    #[allow(dead_code, reason = "only a format behind a feature reads a copy of its events")]
    pub fn into_owned(self) -> Field<'static> {
        match self {
            Field::Missing => Field::Missing,
            Field::Null => Field::Null,
            Field::Bool(value) => Field::Bool(value),
            Field::Int(value) => Field::Int(value),
            Field::Float(value) => Field::Float(value),
            Field::Time(time) => Field::Time(time),
            Field::Text(text) => Field::Text(text.into_owned().into()),
            Field::Nested(text) => Field::Nested(text.into_owned().into()),
            Field::Number(text) => Field::narrowed(text).into_owned(),
            Field::Written(..) => self.plain().into_owned(),
        }
    }

    /// The field as it would be in JSON: never `Written`.
    pub fn plain(&self) -> Field<'a> {
        match *self {
            Field::Written(text, Form::Number(decimal)) => cell::plain_number(text, decimal),
            Field::Written(text, Form::Word(decimal)) => cell::read(text, decimal).plain(),
            Field::Written(text, Form::Figure(..)) => Field::Text(text.into()),
            Field::Written(_, Form::Time(logged))
                if let Some(stamp) = logged.stamp().filter(|_| logged.is_respelled()) =>
            {
                // A time that had no offset gets none, so that a later key's `timezone` still applies.
                let mut iso = calendar::rfc3339(stamp.rough());
                match stamp.zone {
                    Zone::Offset(_) => {}
                    Zone::Local => iso.truncate(iso.len() - 1),
                    Zone::Shared(name) => {
                        iso.replace_range(iso.len() - 1.., &format!(" {}", SHARED_NAMES[usize::from(name)]))
                    }
                }
                Field::Text(iso.into_bytes().into())
            }
            Field::Written(text, Form::Time(_)) => Field::Text(text.into()),
            _ => self.clone(),
        }
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        match self {
            Field::Missing | Field::Null => out.extend_from_slice(b"null"),
            Field::Bool(value) => json::write_plain(value, out),
            Field::Number(text) => out.extend_from_slice(text),
            Field::Int(value) => json::write_plain(value, out),
            Field::Float(value) => json::write_plain(value, out),
            Field::Text(text) => json::write_string(text, out),
            Field::Time(time) => json::write_string(calendar::rfc3339(*time).as_bytes(), out),
            Field::Nested(text) => json::compact(text, out),
            Field::Written(..) => self.plain().write_json(out),
        }
    }

    /// The start of the value, for a message.
    pub fn describe(&self) -> String {
        let mut text = Vec::new();
        self.write_json(&mut text);
        super::excerpt(&text)
    }
}
