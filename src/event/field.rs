//! One field of an event, in terms common to all encodings.

use std::borrow::Cow;

use super::{calendar, json};
use crate::now::Nanos;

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
}

impl<'a> Field<'a> {
    /// From one valid JSON value. `escaped` may be false only if a string is known to hold no backslash.
    #[inline]
    pub fn from_json(value: &'a [u8], escaped: bool) -> Field<'a> {
        match value {
            [b'"', inner @ .., _] if escaped => Field::Text(json::unescape(inner)),
            [b'"', inner @ .., _] => Field::Text(Cow::Borrowed(inner)),
            [b'{' | b'[', ..] => Field::Nested(Cow::Borrowed(value)),
            [b'n', ..] => Field::Null,
            [b't', ..] => Field::Bool(true),
            [b'f', ..] => Field::Bool(false),
            _ => Field::Number(value),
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
        }
    }

    /// The start of the value, for a message.
    pub fn describe(&self) -> String {
        let mut text = Vec::new();
        self.write_json(&mut text);
        super::excerpt(&text)
    }
}
