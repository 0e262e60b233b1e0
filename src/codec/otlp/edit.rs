//! Turns the plain JSON that users see back into protobuf. What reads as it did keeps its bytes, and so its type.

use std::borrow::Cow;

use foldhash::HashMap;

use super::json::put_scalar;
use super::record::OF_METRIC;
use super::schema::{ANY, ATTRIBUTE, LOG, METRIC, Member, Message, OWNER, RESOURCE, SCOPE, Type};
use super::value::{MAX_DEPTH, Value, check};
use super::{Parts, Signal};
use crate::codec::wire;
use crate::event::{Event, Field, Number, OrderedBy, excerpt, is_integer, json};
use crate::time::{Nanos, TimeReader, Years};

/// [`Parts`] that have been written anew.
#[derive(Default)]
pub(super) struct Rewritten {
    pub resource: Vec<u8>,
    pub scope: Vec<u8>,
    pub metric: Vec<u8>,
    pub record: Vec<u8>,
}

/// The members of a JSON object, each as its name and its value.
type Members<'a> = Vec<(Cow<'a, [u8]>, &'a [u8])>;

/// How deep a record lies in a request, at most.
const RECORD_DEPTH: usize = 5;

fn members<'a>(object: &'a [u8], what: &str) -> Result<Members<'a>, String> {
    if !object.starts_with(b"{") {
        return Err(format!("{what} must be an object, not {}", excerpt(object)));
    }
    Ok(json::distinct_members(object).into_iter().map(|member| (member.name, member.value)).collect())
}

fn get<'a>(members: &Members<'a>, name: &str) -> Option<&'a [u8]> {
    members.iter().find(|(own, _)| **own == *name.as_bytes()).map(|(_, value)| *value)
}

fn is_same(old: Option<Value<'_>>, new: Option<&[u8]>) -> bool {
    let sorted = |json: &[u8]| wire::written(|out| json::alphabetical(json, out));
    old.map(|old| sorted(&wire::written(|out| old.write_json(out)))) == new.map(sorted)
}

/// The record whose view is `view`. A field that OTLP has no place for becomes an attribute.
pub(super) fn rewrite(old: Parts<'_>, view: &[u8]) -> Result<Rewritten, String> {
    let (mut new, others): (Members<'_>, Members<'_>) =
        members(view, "an OTLP record")?.into_iter().partition(|(name, _)| old.knows(name));
    let attributes;
    if !others.is_empty() {
        let own = members(get(&new, "attributes").unwrap_or(b"{}"), "attributes")?;
        attributes = object(own.iter().chain(&others));
        new.retain(|(name, _)| **name != *b"attributes");
        new.push((b"attributes".into(), &attributes));
    }
    let schema = old.schema();
    let mut record = merge(schema, old.record, &new, |_| true)?;
    let mut replace = |numbers: &[u32], member: Option<&Member>, value: &[u8]| {
        record = wire::written(|out| wire::copy_except(&record, |number| numbers.contains(&number), out));
        member.map_or(Ok(()), |member| put_scalar(member, value, &mut record))
    };
    let changed = |name: &str| get(&new, name).filter(|value| !is_same(old.get(name), Some(value)));
    let time = get(&new, "timestamp")
        .map(|time| read_time(time).ok_or_else(|| format!("timestamp is {}, which is no time", excerpt(time))))
        .transpose()?;
    if let Some(time) = time.filter(|time| Some(*time) != old.timestamp()) {
        replace(&[old.time_field()], schema.numbered(old.time_field()), time.to_string().as_bytes())?;
    }
    match (old.signal, changed("value"), changed("duration_ms").and_then(Number::parse).zip(time)) {
        (Signal::Metrics, Some(value), _)
            if let [Some(double), Some(int)] = [&b"as_double"[..], b"as_int"].map(|name| schema.named(name)) =>
        {
            replace(&[double.number, int.number], Some(if is_integer(value) { int } else { double }), value)?;
        }
        (Signal::Metrics, Some(_), _) => return Err("only a gauge or a sum has a value".to_owned()),
        (Signal::Traces, _, Some((millis, start))) if let Some(end) = schema.named(b"end_time_unix_nano") => {
            replace(
                &[end.number],
                Some(end),
                start.saturating_add((millis.as_f64() * 1e6) as Nanos).to_string().as_bytes(),
            )?;
        }
        _ => {}
    }
    if ["type", "aggregation_temporality", "is_monotonic"].into_iter().any(|name| changed(name).is_some()) {
        return Err("the type of a metric cannot be changed".to_owned());
    }
    check(&record, schema, MAX_DEPTH - RECORD_DEPTH)?;
    let owner = |name: &str, message: &'static Message, block: &[u8]| {
        if is_same(old.get(name), get(&new, name)) {
            return Ok(block.to_vec());
        }
        let owner = merge_object(
            message,
            wire::single(block, OWNER).unwrap_or_default(),
            get(&new, name).unwrap_or(b"{}"),
            name,
        )?;
        check(&owner, message, MAX_DEPTH - RECORD_DEPTH)?;
        Ok::<_, String>(wire::written(|out| {
            wire::put_bytes(OWNER, &owner, out);
            wire::copy_except(block, |number| number == OWNER, out);
        }))
    };
    let metric =
        merge(&METRIC, old.metric, &new, |member| old.signal == Signal::Metrics && OF_METRIC.contains(&member.name))?;
    Ok(Rewritten {
        resource: owner("resource", &RESOURCE, old.resource)?,
        scope: owner("scope", &SCOPE, old.scope)?,
        metric,
        record,
    })
}

fn object<'a>(members: impl Iterator<Item = &'a (Cow<'a, [u8]>, &'a [u8])>) -> Vec<u8> {
    let mut out = vec![b'{'];
    members.for_each(|(name, value)| json::write_member(name, &Field::Nested((*value).into()), &mut out));
    json::close(b'}', &mut out);
    out
}

fn read_time(json: &[u8]) -> Option<Nanos> {
    let (reader, years) = (TimeReader::default(), &mut Years::default());
    match Field::from_json(json, true) {
        Field::Text(text) => reader.text(&text, years.dating(0, 0)).filter(|_| !years.was_used()),
        Field::Number(text) => reader.number(text, years.dating(0, 0)),
        _ => None,
    }
}

/// The message `old`, with each of its members that `is_open` set to what `new` has for it.
fn merge(
    message: &Message,
    old: &[u8],
    new: &Members<'_>,
    is_open: impl Fn(&Member) -> bool,
) -> Result<Vec<u8>, String> {
    let is_changed =
        |member: &&'static Member| is_open(member) && !is_same(Value::member(old, member), get(new, member.name));
    let changed: Vec<&Member> = message.0.iter().filter(is_changed).collect();
    let mut out =
        wire::written(|out| wire::copy_except(old, |number| changed.iter().any(|member| member.number == number), out));
    for (member, value) in changed
        .into_iter()
        .filter_map(|member| Some((member, get(new, member.name).filter(|value| *value != b"null")?)))
    {
        let mut before = wire::repeated(old, member.number);
        match member.is_repeated {
            true if member.kind.is(&ATTRIBUTE) => {
                put_attributes(member.number, old, &members(value, member.name)?, &mut out)
            }
            true if value.starts_with(b"[") => json::elements(value)
                .try_for_each(|item| put(member, before.next().unwrap_or_default(), item, &mut out))?,
            true => return Err(format!("{} must be an array, not {}", member.name, excerpt(value))),
            false => put(member, before.last().unwrap_or_default(), value, &mut out)?,
        }
    }
    Ok(out)
}

fn merge_object(message: &Message, old: &[u8], new: &[u8], what: &str) -> Result<Vec<u8>, String> {
    let new = members(new, what)?;
    match new.iter().find(|(name, _)| message.named(name).is_none()) {
        Some((name, _)) => Err(format!("{what} has no field {}; put it among the attributes", excerpt(name))),
        None => merge(message, old, &new, |_| true),
    }
}

/// Writes one value of `member`, in place of the message `old`.
fn put(member: &Member, old: &[u8], new: &[u8], out: &mut Vec<u8>) -> Result<(), String> {
    match member.kind {
        kind if kind.is(&ANY) => wire::put_message(member.number, out, |out| put_any(old, new, out)),
        Type::Message(message) => wire::put_bytes(member.number, &merge_object(message, old, new, member.name)?, out),
        _ => put_scalar(member, new, out)?,
    }
    Ok(())
}

/// Those that `old` has keep their order, and new ones follow.
fn put_attributes(number: u32, old: &[u8], new: &Members<'_>, out: &mut Vec<u8>) {
    let entries = wire::repeated(old, number).map(wire::entry).enumerate();
    let before: HashMap<&[u8], (usize, &[u8])> = entries.map(|(place, (key, value))| (key, (place, value))).collect();
    let mut all: Vec<_> =
        new.iter().map(|(key, value)| (before.get(&**key).copied().unwrap_or((usize::MAX, &[])), key, value)).collect();
    all.sort_by_key(|((place, _), ..)| *place);
    all.into_iter()
        .for_each(|((_, old), key, value)| wire::put_entry(number, key, out, |out| put_any(old, value, out)));
}

/// Writes the inside of a value of any type.
fn put_any(old: &[u8], new: &[u8], out: &mut Vec<u8>) {
    if is_same(Some(Value::any(old)), Some(new)) {
        return out.extend_from_slice(old);
    }
    let field = match Field::from_json(new, true) {
        Field::Number(text) => Field::narrowed(text),
        other => other,
    };
    match field {
        Field::Text(text) => wire::put_text(1, &text, out),
        Field::Bool(value) => wire::put_varint(2, value.into(), out),
        Field::Int(value) => wire::put_varint(3, value as u64, out),
        Field::Float(value) => wire::put_double(4, value, out),
        Field::Nested(_) => match members(new, "") {
            Ok(members) => wire::put_message(6, out, |out| {
                put_attributes(1, wire::single(old, 6).unwrap_or_default(), &members, out)
            }),
            Err(_) => wire::put_message(5, out, |out| {
                let mut before = wire::repeated(wire::single(old, 5).unwrap_or_default(), 1);
                json::elements(new).for_each(|item| {
                    wire::put_message(1, out, |out| put_any(before.next().unwrap_or_default(), item, out))
                });
            }),
        },
        _ => {}
    }
}

/// The log record that stands for an event of another kind. Its `message` is the body, and its other fields are attributes. An
/// event that is no object is all body. Its time is the one that it was ordered by, or else its `timestamp`.
pub(super) fn as_log(event: Event<'_>, ordered_by: &OrderedBy) -> Result<Vec<u8>, String> {
    let (text, mut record) = (event.json(), Vec::new());
    let text = if json::is_valid(&text) {
        text.trim_ascii().to_vec()
    } else {
        wire::written(|out| json::write_string(&text, out))
    };
    let mut fields = members(&text, "").unwrap_or_else(|_| vec![(b"message".into(), &text)]);
    let own_time = get(&fields, "timestamp").and_then(read_time).filter(|time| u64::try_from(*time).is_ok());
    let time = ordered_by.time_of(event).filter(|time| u64::try_from(*time).is_ok()).or(own_time);
    if let Some(time) = time.or_else(|| event.record()?.time).and_then(|time| u64::try_from(time).ok()) {
        wire::put_double(1, f64::from_bits(time), &mut record);
    }
    get(&fields, "message").inspect(|body| wire::put_message(5, &mut record, |out| put_any(&[], body, out)));
    fields.retain(|(name, _)| {
        **name != *b"message" && (**name != *b"timestamp" || own_time.is_none() || own_time != time)
    });
    put_attributes(6, &[], &fields, &mut record);
    check(&record, &LOG, MAX_DEPTH - RECORD_DEPTH).map(|()| record)
}
