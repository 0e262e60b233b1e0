//! A metric, seen as the object that Vector's VRL makes of it.

use std::collections::BTreeMap;

use super::schema;
use super::value::{self, ITEMS, MAP, Value};
use crate::codec::wire::{self, Wire};
use crate::event::{Field, Segment, excerpt};
use crate::time::{Nanos, calendar};

const NAME: u32 = 1;
const TIMESTAMP: u32 = 2;
const OLD_TAGS: u32 = 3;
const KIND: u32 = 4;
const COUNTER: u32 = 5;
const GAUGE: u32 = 6;
const NAMESPACE: u32 = 11;
pub(super) const SKETCH: u32 = 15;
const INTERVAL: u32 = 18;
const TAGS: u32 = 20;

/// What every metric has, so that `select` cannot leave it out.
pub(super) const ESSENTIALS: [&str; 3] = ["name", "kind", "value"];

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Metric<'a> {
    message: &'a [u8],
    name: &'a [u8],
    namespace: &'a [u8],
    time: Option<Nanos>,
    is_absolute: bool,
    interval_ms: u32,
    /// The field's number, which tells the kind of value, and its message.
    pub value: Option<(u32, &'a [u8])>,
}

/// A tag may have several values, and `None` is one: the bare name.
type TagValues<'a> = Vec<Option<&'a [u8]>>;

/// The one value that a path reads: the last.
fn main_value<'a>(values: impl Iterator<Item = Option<&'a [u8]>>) -> Value<'a> {
    values.flatten().last().map_or(Value::Null, Value::Bytes)
}

fn tag_values(message: &[u8]) -> impl Iterator<Item = Option<&[u8]>> {
    wire::repeated(message, 1).map(|value| wire::single(value, 1))
}

impl<'a> Metric<'a> {
    pub fn read(message: &'a [u8]) -> Metric<'a> {
        let mut metric = Metric { message, ..Metric::default() };
        for field in wire::fields(message) {
            match field {
                (NAME, Wire::Bytes(name)) => metric.name = name,
                (NAMESPACE, Wire::Bytes(namespace)) => metric.namespace = namespace,
                (TIMESTAMP, Wire::Bytes(time)) => metric.time = Some(value::read_time(time)),
                (KIND, Wire::Varint(kind)) => metric.is_absolute = kind as i32 == 1,
                (INTERVAL, Wire::Varint(interval)) => metric.interval_ms = interval as u32,
                (number @ (5..=10 | 12..=17), Wire::Bytes(value)) => metric.value = Some((number, value)),
                _ => {}
            }
        }
        metric
    }

    /// Any part but the tags.
    pub fn part(&self, name: &str) -> Option<Value<'a>> {
        match name {
            "name" => Some(Value::Bytes(self.name)),
            "namespace" => (!self.namespace.is_empty()).then_some(Value::Bytes(self.namespace)),
            "timestamp" => self.time.map(Value::Time),
            "interval_ms" => (self.interval_ms > 0).then_some(Value::Int(self.interval_ms.into())),
            "kind" => Some(Value::Bytes(if self.is_absolute { b"absolute" } else { b"incremental" })),
            "type" => self.value.map(|(number, _)| match schema::METRIC[number as usize - 1].0 {
                "aggregated_histogram" => Value::Bytes(b"aggregated histogram"),
                "aggregated_summary" => Value::Bytes(b"aggregated summary"),
                "sketch" => Value::Bytes(b"agent dd sketch"),
                name => Value::Bytes(name.as_bytes()),
            }),
            "value" => match self.value {
                Some((COUNTER | GAUGE, value)) => Some(Value::Float(doubles(value, 1).last().unwrap_or(0.0))),
                _ => None,
            },
            _ => None,
        }
    }

    /// The old form of a tag has one value, which Vector takes as the last.
    fn tag(&self, name: &[u8]) -> Option<Value<'a>> {
        let named = |number| wire::repeated(self.message, number).map(wire::entry).filter(|tag| tag.0 == name).last();
        let old = named(OLD_TAGS).map(|(_, value)| Value::Bytes(value));
        old.or_else(|| named(TAGS).map(|(_, values)| main_value(tag_values(values))))
    }

    pub fn tags(&self) -> BTreeMap<&'a [u8], TagValues<'a>> {
        let tags = wire::repeated(self.message, TAGS).map(wire::entry);
        let mut tags: BTreeMap<_, TagValues<'a>> =
            tags.map(|(name, values)| (name, tag_values(values).collect())).collect();
        let old_tags: BTreeMap<_, _> = wire::repeated(self.message, OLD_TAGS).map(wire::entry).collect();
        for (name, value) in old_tags {
            let values = tags.entry(name).or_default();
            values.retain(|known| *known != Some(value));
            values.push(Some(value));
        }
        tags
    }

    pub fn field(&self, segments: &[Segment]) -> Field<'a> {
        let value = match segments {
            [Segment::Name(tags), Segment::Name(name)] if tags == "tags" => self.tag(name.as_bytes()),
            [Segment::Name(name)] if name != "tags" => self.part(name),
            [] | [Segment::Name(_)] => {
                let view = self.view();
                let Some(map) = Value::Map(&view).find(segments) else { return Field::Missing };
                return Field::Nested(wire::written(|out| map.write_json(out)).into());
            }
            _ => None,
        };
        value.map_or(Field::Missing, Value::to_field)
    }

    /// The entries of the map that paths read. Edits are made to that map, and [`Metric::write`] takes them back.
    pub fn view(&self) -> Vec<u8> {
        let mut out = Vec::new();
        for name in ["name", "namespace", "timestamp", "interval_ms", "kind", "type", "value"] {
            if let Some(part) = self.part(name) {
                wire::put_entry(ITEMS, name.as_bytes(), &mut out, |out| part.write(out));
            }
        }
        let tags = self.tags();
        if !tags.is_empty() {
            wire::put_entry(ITEMS, b"tags", &mut out, |out| {
                wire::put_message(MAP, out, |out| {
                    for (name, values) in tags {
                        wire::put_entry(ITEMS, name, out, |out| main_value(values.into_iter()).write(out));
                    }
                });
            });
        }
        out
    }

    /// Writes this metric with the parts that `view` has. An error says which of them a metric has no place for.
    pub fn write(&self, view: Value<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        if view.get(b"name").is_none_or(|name| name == Value::Null) {
            return Err("a metric must stay an object with a .name".to_owned());
        }
        let mut value = None;
        if self.is_absolute && view.get(b"kind").is_none() {
            wire::put_varint(KIND, 1, out);
        }
        for (name, part) in view.entries() {
            match (name, Value::read(part)) {
                (_, Value::Null) | (b"kind", Value::Bytes(b"incremental")) => {}
                (b"name", Value::Bytes(name)) => wire::put_text(NAME, name, out),
                (b"namespace", Value::Bytes(namespace)) => wire::put_text(NAMESPACE, namespace, out),
                (b"timestamp", Value::Time(time)) => value::put_time(TIMESTAMP, time, out),
                (b"interval_ms", Value::Int(ms @ 1..=0xffff_ffff)) => wire::put_varint(INTERVAL, ms as u64, out),
                (b"kind", Value::Bytes(b"absolute")) => wire::put_varint(KIND, 1, out),
                (b"type", same) if self.part("type") == Some(same) => {}
                (b"value", Value::Float(float)) if self.part("value").is_some() => value = Some(float),
                (b"value", Value::Int(int)) if self.part("value").is_some() => value = Some(int as f64),
                (b"tags", tags @ Value::Map(_)) => self.write_tags(tags, out)?,
                _ => return Err(no_place(name)),
            }
        }
        let value = self.value.map(|(number, _)| number).zip(value);
        if let Some((number, float)) = value {
            wire::put_message(number, out, |out| wire::put_double(1, float, out));
        }
        let replaced = |number| {
            matches!(number, NAME | TIMESTAMP | OLD_TAGS | KIND | NAMESPACE | INTERVAL | TAGS)
                || value.is_some_and(|(replaced, _)| replaced == number)
        };
        wire::copy_except(self.message, replaced, out);
        Ok(())
    }

    /// A tag that reads as it did keeps all its values.
    fn write_tags(&self, tags: Value<'_>, out: &mut Vec<u8>) -> Result<(), String> {
        let before = self.tags();
        for (name, message) in tags.entries() {
            let value = Value::read(message);
            let spelled = tag_text(name, value)?;
            let text = spelled.as_deref();
            let kept = before.get(name).filter(|values| main_value(values.iter().copied()) == value);
            if let Some(text) = text {
                wire::put_message(OLD_TAGS, out, |out| {
                    wire::put_text(1, name, out);
                    wire::put_text(2, text, out);
                });
            }
            wire::put_entry(TAGS, name, out, |out| {
                for value in kept.map_or(&[text][..], |values| values) {
                    wire::put_message(1, out, |out| value.iter().for_each(|text| wire::put_text(1, text, out)));
                }
            });
        }
        Ok(())
    }
}

fn no_place(name: &[u8]) -> String {
    let wanted = match name {
        b"name" | b"namespace" => "must be a string",
        b"timestamp" => "must be a timestamp",
        b"interval_ms" => "must be a whole number above 0",
        b"kind" => "must be \"incremental\" or \"absolute\"",
        b"type" => "cannot be changed",
        b"value" => "must be a number, and only a counter or a gauge has one",
        b"tags" => "must be an object",
        _ => "does not exist; put it under .tags, or in the metadata with %",
    };
    format!("a metric's .{} {wanted}", excerpt(name))
}

/// A tag's value as text. Null is the bare name.
fn tag_text(name: &[u8], value: Value<'_>) -> Result<Option<Vec<u8>>, String> {
    Ok(match value {
        Value::Null => None,
        Value::Bytes(text) => Some(text.to_vec()),
        Value::Time(time) => Some(calendar::rfc3339(time).into_bytes()),
        Value::Bool(_) | Value::Int(_) | Value::Float(_) => Some(wire::written(|out| value.write_json(out))),
        _ => return Err(format!("a metric's tag {} must be a string, not an array or an object", excerpt(name))),
    })
}

/// The numbers in a list, packed or not.
pub(super) fn varints(message: &[u8], number: u32) -> impl Iterator<Item = u64> {
    wire::fields(message).filter(move |field| field.0 == number).flat_map(|(_, wire)| {
        let (lone, mut packed) = match wire {
            Wire::Varint(lone) => (Some(lone), &[][..]),
            Wire::Bytes(packed) => (None, packed),
            _ => (None, &[][..]),
        };
        lone.into_iter().chain(std::iter::from_fn(move || wire::varint(&mut packed)))
    })
}

pub(super) fn doubles(message: &[u8], number: u32) -> impl Iterator<Item = f64> {
    wire::fields(message).filter(move |field| field.0 == number).flat_map(|(_, wire)| {
        let (lone, packed) = match wire {
            Wire::Double(lone) => (Some(lone), &[][..]),
            Wire::Bytes(packed) => (None, packed),
            _ => (None, &[][..]),
        };
        lone.into_iter().chain(packed.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)))
    })
}
