//! OTLP's own JSON, to and from protobuf: names in camel case, ids in hex, and 64-bit integers as strings.

use std::ops::RangeInclusive;

use base64::Engine;
use base64::prelude::{BASE64_STANDARD_NO_PAD, BASE64_URL_SAFE_NO_PAD};

use super::Signal;
use super::schema::{Member, Message, REQUESTS, Type};
use super::value::{integer, scalar, values};
use crate::codec::wire::{self, Wire};
use crate::event::{Field, Number, excerpt, json};

fn camel_case(name: &str) -> impl Iterator<Item = u8> {
    let mut is_upper = false;
    name.bytes().filter_map(move |byte| {
        let letter = if std::mem::replace(&mut is_upper, byte == b'_') { byte.to_ascii_uppercase() } else { byte };
        (byte != b'_').then_some(letter)
    })
}

/// Whether `written` is `name`, in camel case or as it is.
fn is_named(written: &[u8], name: &str) -> bool {
    camel_case(name).eq(written.iter().copied()) || written == name.as_bytes()
}

/// The names that fields had before OTLP 0.19, and those that they have now. Their messages are otherwise the same.
const EARLIER_NAMES: [(&str, &str); 5] = [
    ("instrumentation_library_logs", "scope_logs"),
    ("instrumentation_library_metrics", "scope_metrics"),
    ("instrumentation_library_spans", "scope_spans"),
    ("instrumentation_library", "scope"),
    ("logs", "log_records"),
];

/// The member that a name in `object` stands for. A sender may write both names, and then the present one counts.
fn member_named(written: &[u8], object: &[u8], message: &Message) -> Option<&'static Member> {
    message.0.iter().find(|member| is_named(written, member.name)).or_else(|| {
        let (_, name) = EARLIER_NAMES.iter().find(|(earlier, _)| is_named(written, earlier))?;
        let has_present = json::members(object).any(|own| is_named(&own.name, name) && has_content(own.value));
        message.named(name.as_bytes()).filter(|_| !has_present)
    })
}

fn has_content(value: &[u8]) -> bool {
    matches!(value, [b'[' | b'{', inside @ .., _] if !inside.trim_ascii().is_empty())
}

/// The signals whose requests have a field in the JSON object.
pub(super) fn signals(object: &[u8]) -> impl Iterator<Item = Signal> {
    json::members(object).filter_map(|member| {
        Signal::ALL.into_iter().find(|signal| is_named(&member.name, REQUESTS[*signal as usize].0[0].name))
    })
}

/// A request in JSON as protobuf, or what is wrong with it. Names that are not known are skipped, unless the records
/// may be under one.
pub(crate) fn from_json(text: &[u8], signal: Signal) -> Result<Vec<u8>, String> {
    if !json::is_valid(text) {
        return Err(format!("it is cut short, is not JSON, or nests more than {} deep", json::MAX_DEPTH));
    }
    // To answer that all is well would lose its records.
    if let Some(other) = signals(text.trim_ascii()).find(|other| *other != signal) {
        return Err(format!("it holds {}; send those to their own path", other.name()));
    }
    if text.trim_ascii().starts_with(b"{")
        && signals(text.trim_ascii()).next().is_none()
        && let Some(first) = json::members(text.trim_ascii()).next()
    {
        return Err(unknown(&first.name, "the request", &REQUESTS[signal as usize].0[0]));
    }
    let mut out = Vec::with_capacity(text.len() / 2);
    put_members(text.trim_ascii(), &REQUESTS[signal as usize], "the request", &mut out).map(|()| out)
}

fn put_members(object: &[u8], message: &Message, what: &str, out: &mut Vec<u8>) -> Result<(), String> {
    if !object.starts_with(b"{") {
        return Err(format!("{what} must be an object, not {}", excerpt(object)));
    }
    let (mut skipped, mut has_records) = (None, false);
    for written in json::members(object).filter(|written| written.value != b"null") {
        let Some(member) = member_named(&written.name, object, message) else {
            skipped = skipped.or(has_content(written.value).then_some(written.name));
            continue;
        };
        has_records |= member.leads_to_records();
        let mut put = |value: &[u8]| {
            let Type::Message(inner) = member.kind else { return put_scalar(member, value, out) };
            let mut outcome = Ok(());
            wire::put_message(member.number, out, |out| outcome = put_members(value, inner, member.name, out));
            outcome
        };
        match (member.is_repeated, written.value.starts_with(b"[")) {
            (false, _) => put(written.value)?,
            (true, true) => json::elements(written.value).try_for_each(put)?,
            (true, false) => return Err(format!("{} must be an array, not {}", member.name, excerpt(written.value))),
        }
    }
    match (skipped, message.0.iter().find(|member| !has_records && member.leads_to_records())) {
        (Some(name), Some(expected)) => Err(unknown(&name, what, expected)),
        _ => Ok(()),
    }
}

fn unknown(name: &[u8], what: &str, expected: &Member) -> String {
    let expected: Vec<u8> = camel_case(expected.name).collect();
    format!("{what} has {:?}, which OTLP does not know, and no name such as {}", excerpt(name), excerpt(&expected))
}

/// Writes one JSON value as a field that is no message. A number may stand in quotes.
pub(super) fn put_scalar(member: &Member, value: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    let field = Field::from_json(value, true);
    let (text, number) = (if let Field::Text(text) = &field { Some(&**text) } else { None }, member.number);
    let float = || str::from_utf8(text.unwrap_or(value)).ok()?.parse::<f64>().ok();
    let whole = |range: RangeInclusive<i128>| match Number::parse(text.unwrap_or(value))?.normalized() {
        Number::Int(whole) => Some(whole).filter(|whole| range.contains(whole)),
        Number::Float(_) => None,
    };
    let (signed, unsigned) = (i64::MIN.into()..=i64::MAX.into(), 0..=u64::MAX.into());
    let hex = |text: &[u8]| {
        let pairs =
            Some(text.chunks(2)).filter(|_| text.len().is_multiple_of(2) && text.iter().all(u8::is_ascii_hexdigit))?;
        pairs.map(|pair| u8::from_str_radix(str::from_utf8(pair).ok()?, 16).ok()).collect::<Option<Vec<u8>>>()
    };
    let base64 = |text: &[u8]| {
        let text = &text[..text.iter().rposition(|byte| *byte != b'=').map_or(0, |last| last + 1)];
        BASE64_STANDARD_NO_PAD.decode(text).or_else(|_| BASE64_URL_SAFE_NO_PAD.decode(text)).ok()
    };
    let (written, wanted) = match member.kind {
        Type::Text => (text.map(|text| wire::put_text(number, text, out)), "a string"),
        Type::Bytes => (text.and_then(base64).map(|bytes| wire::put_bytes(number, &bytes, out)), "base64"),
        Type::Id => (text.and_then(hex).map(|bytes| wire::put_bytes(number, &bytes, out)), "hex digits"),
        Type::Bool => (
            matches!(field, Field::Bool(_)).then(|| wire::put_varint(number, (value == b"true").into(), out)),
            "true or false",
        ),
        Type::Double => (float().map(|value| wire::put_double(number, value, out)), "a number"),
        Type::Small => (
            whole(i32::MIN.into()..=u32::MAX.into()).map(|whole| wire::put_varint(number, whole as u64, out)),
            "a whole number",
        ),
        Type::Zigzag => (
            whole(i32::MIN.into()..=i32::MAX.into())
                .map(|whole| wire::put_varint(number, (whole << 1 ^ whole >> 127) as u64, out)),
            "a whole number",
        ),
        Type::Signed => (whole(signed).map(|whole| wire::put_varint(number, whole as u64, out)), "a whole number"),
        Type::Unsigned => {
            (whole(unsigned).map(|whole| wire::put_varint(number, whole as u64, out)), "a whole number of 0 or more")
        }
        Type::Fixed32 => (
            whole(0..=u32::MAX.into()).map(|whole| wire::put_fixed32(number, whole as u32, out)),
            "a whole number of 0 or more",
        ),
        Type::Fixed64 => (
            whole(unsigned).map(|whole| wire::put_double(number, f64::from_bits(whole as u64), out)),
            "a whole number of 0 or more",
        ),
        Type::SignedFixed64 => {
            (whole(signed).map(|whole| wire::put_double(number, f64::from_bits(whole as u64), out)), "a whole number")
        }
        Type::Message(_) => (None, "an object"),
    };
    written.ok_or_else(|| format!("{} must be {wanted}, not {}", member.name, excerpt(value)))
}

/// Writes a message that has been checked. Fields that are not known have no name in JSON, and are left out.
pub(super) fn write_json(bytes: &[u8], message: &Message, out: &mut Vec<u8>) {
    out.push(b'{');
    for member in message.0.iter().filter(|member| values(bytes, member).next().is_some()) {
        out.push(b'"');
        out.extend(camel_case(member.name));
        out.extend_from_slice(if member.is_repeated { b"\":[" } else { b"\":" });
        for value in values(bytes, member).skip(if member.is_repeated { 0 } else { values(bytes, member).count() - 1 })
        {
            match (member.kind, value, integer(member.kind, value)) {
                (Type::Message(inner), Wire::Bytes(bytes), _) => write_json(bytes, inner, out),
                (Type::Signed | Type::Unsigned | Type::Fixed64 | Type::SignedFixed64, _, Some(whole)) => {
                    json::write_plain(&whole.to_string(), out)
                }
                (Type::Double, Wire::Double(value), _) if !value.is_finite() => {
                    json::write_plain(&value.to_string().replace("inf", "Infinity"), out)
                }
                (kind, ..) => scalar(kind, value).write_json(out),
            }
            out.push(b',');
        }
        if member.is_repeated {
            json::close(b']', out);
            out.push(b',');
        }
    }
    json::close(b'}', out);
}
