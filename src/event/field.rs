//! One field of an event, in terms common to all encodings.

use std::borrow::Cow;

use super::cell::{self, Decimal};
use super::{Number, is_integer, json};
use crate::time::{DateOrder, Nanos, calendar, stamp};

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
    /// `year` is for a time that has none.
    Time {
        year: u32,
    },
    Number(Decimal),
    /// A number, or a word for null, in a column of words. Only a key with a type reads it as that.
    Word(Decimal),
    /// Any other cell in a column of numbers or times: an amount, a date, or a word for null.
    Figure(Decimal, DateOrder),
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

    /// The field as it would be in JSON: never `Written`.
    pub fn plain(&self) -> Field<'a> {
        match *self {
            Field::Written(text, Form::Number(decimal)) => cell::plain_number(text, decimal),
            Field::Written(text, Form::Word(decimal)) => cell::read(text, decimal).plain(),
            Field::Written(text, Form::Figure(..)) => Field::Text(text.into()),
            Field::Written(text, Form::Time { year }) => match stamp::whole(text).and_then(|stamp| stamp.iso(year)) {
                Some(iso) => Field::Text(iso.into_bytes().into()),
                None => Field::Text(text.into()),
            },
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
