//! The name of a group: bytes that are equal exactly if the values are.

use super::{Value, encode, prefix};
use crate::event::{Field, Form, json};

const ARRAY: u8 = 0x50;
const OBJECT: u8 = 0x60;
const END: u8 = 0x01;

#[inline]
pub(crate) fn write(field: &Field<'_>, out: &mut Vec<u8>) {
    match field {
        Field::Text(text) => encode::write_text(text, out),
        Field::Nested(text) => write_nested(text, out),
        Field::Written(..) => write(&field.plain(), out),
        _ => encode::write(&Value::plain(field).unwrap_or(Value::Null), out),
    }
}

/// A cell names its group by its text, so `1.10` is not `1.1`. It is a number only if that is written with the same text.
#[inline]
pub(crate) fn write_cell(field: &Field<'_>, out: &mut Vec<u8>) {
    match *field {
        Field::Written(_, Form::Time(_)) => write(field, out),
        Field::Number(text) | Field::Written(text, _) => {
            let (start, mut rewritten) = (out.len(), Vec::new());
            write(&Field::Number(text), out);
            read_json(&out[start..], &mut rewritten);
            if rewritten != text || out[start] != encode::NUMBER {
                out.truncate(start);
                encode::write_text(text, out);
            }
        }
        _ => write(field, out),
    }
}

fn write_nested(text: &[u8], out: &mut Vec<u8>) {
    if text.starts_with(b"[") {
        out.push(ARRAY);
        json::elements(text).for_each(|element| write(&Field::from_json(element, true), out));
    } else {
        out.push(OBJECT);
        for member in json::distinct_members(text) {
            encode::write_text(&member.name, out);
            write(&Field::from_json(member.value, true), out);
        }
    }
    out.push(END);
}

/// Writes the first value of a name as JSON, and returns the rest of the name.
pub(crate) fn read_json<'a>(name: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    let Some((&tag, body)) = name.split_first() else { return name };
    let (field, rest) = match tag {
        ARRAY | OBJECT => return read_nested(tag == OBJECT, body, out),
        encode::NUMBER => return encode::number_to_json(name, out),
        encode::TIME => {
            (Field::Time(encode::read_time(prefix(name))), name.get(encode::TIME_LEN..).unwrap_or_default())
        }
        encode::TEXT => {
            let (text, rest) = encode::read_text(body);
            (Field::Text(text.into()), rest)
        }
        encode::FALSE | encode::TRUE => (Field::Bool(tag == encode::TRUE), body),
        _ => (Field::Null, body),
    };
    field.write_json(out);
    rest
}

/// The start of a name's values, for a message.
pub(crate) fn describe(mut name: &[u8]) -> String {
    let mut text = Vec::new();
    while !name.is_empty() {
        name = read_json(name, &mut text);
        text.extend_from_slice(if name.is_empty() { b"" } else { b", " });
    }
    crate::event::excerpt(&text)
}

/// Writes a name that is one text.
pub(crate) fn write_text(text: &[u8], out: &mut Vec<u8>) {
    encode::write_text(text, out);
}

/// The text of a name that is nothing else.
pub(crate) fn single_text(name: &[u8]) -> Option<Vec<u8>> {
    let (text, rest) = encode::read_text(name.strip_prefix(&[encode::TEXT])?);
    rest.is_empty().then_some(text)
}

/// Words that name a sender in a message, or none if it has no name.
pub(crate) fn from_sender(name: &[u8]) -> String {
    if name.is_empty() { String::new() } else { format!(" from {}", describe(name)) }
}

/// Words that name a group in a message, or none if there is no `group_by`.
pub(crate) fn of_group(name: &[u8]) -> String {
    if name.is_empty() { String::new() } else { format!(" of group {}", describe(name)) }
}

fn read_nested<'a>(is_object: bool, mut rest: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    out.push(if is_object { b'{' } else { b'[' });
    while rest.first().is_some_and(|tag| *tag != END) {
        if is_object {
            rest = read_json(rest, out);
            out.push(b':');
        }
        rest = read_json(rest, out);
        out.push(b',');
    }
    out.pop_if(|last| *last == b',');
    out.push(if is_object { b'}' } else { b']' });
    rest.get(1..).unwrap_or_default()
}
