//! Vector's native events: logs, metrics and traces, as the Protocol Buffers messages that they arrive in.
//!
//! Paths mean what they mean in Vector's VRL. Metadata is read only where a path asks for it, and its secrets never are.

mod check;
mod edit;
mod metric;
mod metric_json;
mod request;
mod schema;
#[cfg(feature = "vrl")]
mod tree;
mod value;

pub(crate) use request::{MAX_EVENTS, MAX_REQUEST, append_to_request, read_request, set_connection, weigh};

use std::borrow::Cow;
use std::sync::LazyLock;

use self::metric::Metric;
use self::value::Value;
use super::Format;
use super::wire::{self, Wire};
use crate::event::selector::Node;
use crate::event::{Code, Context, Encoding, Event, Field, Origin, Path, Placement, Problem, Segment, Selector};

/// The field of a log that holds a body other than an object.
const LOG_VALUE: u32 = 2;
/// The field of the metadata that `%` reads.
const METADATA_VALUE: u32 = 1;

/// The numbers are those of the fields in an event's wrapper.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Kind {
    Log = 1,
    Metric = 2,
    Trace = 3,
}

impl Kind {
    #[inline]
    fn numbered(number: u32) -> Option<Kind> {
        [Kind::Log, Kind::Metric, Kind::Trace].into_iter().find(|kind| *kind as u32 == number)
    }

    fn schema(self) -> schema::Message {
        match self {
            Kind::Log => schema::LOG,
            Kind::Metric => schema::METRIC,
            Kind::Trace => schema::TRACE,
        }
    }

    /// The field of the metadata's old form, which is a bare value, and that of its full form.
    fn metadata_fields(self) -> (u32, u32) {
        match self {
            Kind::Log => (3, 4),
            Kind::Metric => (19, 21),
            Kind::Trace => (2, 3),
        }
    }
}

/// An event out of its wrapper.
#[derive(Clone, Copy)]
struct Parts<'a> {
    kind: Kind,
    message: &'a [u8],
}

impl<'a> Parts<'a> {
    fn read(event: &'a [u8]) -> Option<Parts<'a>> {
        let known = wire::fields(event).filter_map(|(number, wire)| match wire {
            Wire::Bytes(message) => Some(Parts { kind: Kind::numbered(number)?, message }),
            _ => None,
        });
        known.last()
    }

    /// What `.` reads in a log or a trace.
    fn fields(self) -> Value<'a> {
        let value = if self.kind == Kind::Log { wire::single(self.message, LOG_VALUE) } else { None };
        value.map_or(Value::Map(self.message), Value::read)
    }

    /// What `.` reads. For a metric, it is built in `view`.
    fn body<'v>(self, view: &'v mut Vec<u8>) -> Value<'v>
    where
        'a: 'v,
    {
        if self.kind != Kind::Metric {
            return self.fields();
        }
        *view = Metric::read(self.message).view();
        Value::Map(view)
    }

    /// What `%` reads.
    fn metadata(self) -> Value<'a> {
        let (old_form, full_form) = self.kind.metadata_fields();
        let value = match wire::single(self.message, full_form) {
            Some(full) => wire::single(full, METADATA_VALUE),
            None => wire::single(self.message, old_form),
        };
        value.map_or(Value::EMPTY_MAP, Value::read)
    }
}

/// The encoding. Its events share nothing.
#[derive(Debug)]
struct Native;

const NUMBER: u8 = 2;

pub(crate) const FORMAT: Format =
    Format { name: "vector", encoding: Some((NUMBER, |_| Ok(Box::new(Native)))), files: None };

static CONTEXT: LazyLock<Context> = LazyLock::new(|| Context::new(None, Some(Box::new(Native))));

/// The event whose `EventWrapper` message this is.
fn event(bytes: &[u8]) -> Event<'_> {
    Event { bytes, origin: Origin::new(NUMBER, 0), context: Some(&CONTEXT) }
}

impl Encoding for Native {
    fn number(&self) -> u8 {
        NUMBER
    }

    fn json(&self, event: Event<'_>) -> Vec<u8> {
        to_json(event.bytes)
    }

    fn pick<'a>(&self, event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        pick(event.bytes, selector, fields)
    }

    /// With `log_namespace`, each source keeps the host under its own name in the metadata.
    fn sender<'a>(&'a self, event: Event<'a>) -> Option<Cow<'a, [u8]>> {
        let text = |field: Field<'a>| {
            if let Field::Text(text) = field { Some(text).filter(|text| !text.is_empty()) } else { None }
        };
        let host_in = |map: Value<'a>| {
            [&b"host"[..], b"hostname", b"pod_node_name"].into_iter().find_map(|name| text(map.get(name)?.to_field()))
        };
        let parts = Parts::read(event.bytes)?;
        if parts.kind == Kind::Metric {
            static TAG: LazyLock<[Segment; 2]> =
                LazyLock::new(|| ["tags", "host"].map(|name| Segment::Name(name.into())));
            return text(Metric::read(parts.message).field(&*TAG));
        }
        let in_metadata = parts.metadata().entries().find_map(|(_, source)| host_in(Value::read(source)));
        in_metadata.or_else(|| host_in(parts.fields().get(b"kubernetes")?))
    }

    /// With `log_namespace`, Vector keeps the time at which it read an event in the metadata.
    fn has_own_time(&self, event: Event<'_>) -> bool {
        let path = ["vector", "ingest_timestamp"].map(|name| Segment::Name(name.into()));
        Parts::read(event.bytes).is_some_and(|parts| parts.metadata().find(&path).is_some())
    }

    fn delta_hash(&self, event: Event<'_>) -> Option<u128> {
        let metric = Metric::read(Parts::read(event.bytes).filter(|parts| parts.kind == Kind::Metric)?.message);
        let is_delta = metric.field(&[Segment::Name("kind".into())]) == Field::Text(b"incremental".into());
        is_delta.then(|| xxhash_rust::xxh3::xxh3_128(event.bytes))
    }

    fn set(&self, event: Event<'_>, path: &Path, value: &Field<'_>, placement: Placement, out: &mut Vec<u8>) -> bool {
        edit::set(event.bytes, path, value, placement, out);
        true
    }

    fn select(&self, event: Event<'_>, paths: &[Path], out: &mut Vec<u8>) -> bool {
        edit::select(event.bytes, paths, out);
        true
    }

    #[cfg(feature = "vrl")]
    fn trees(&self) -> Option<&dyn crate::event::tree::Trees> {
        Some(self)
    }
}

fn pick<'a>(event: &'a [u8], selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
    let parts = check::readable(event)
        .map_err(|flaw| Problem::new(Code::InvalidEvent, format!("the event cannot be read: {flaw}")))?;
    fields.fill_with(Field::default);
    if parts.kind == Kind::Metric {
        let metric = Metric::read(parts.message);
        for (field, path) in fields.iter_mut().zip(&selector.paths).filter(|(_, path)| !path.metadata) {
            *field = metric.field(&path.segments);
        }
    } else if selector.paths.len() > selector.metadata_slots.len() {
        visit(parts.fields(), &selector.root, fields);
    }
    if !selector.metadata_slots.is_empty() {
        let metadata = parts.metadata();
        for &slot in &selector.metadata_slots {
            fields[slot] = metadata.find(&selector.paths[slot].segments).map_or(Field::Missing, Value::to_field);
        }
    }
    Ok(())
}

fn visit<'a>(value: Value<'a>, node: &Node, fields: &mut [Field<'a>]) {
    if let Some(slot) = node.slot {
        fields[slot] = value.to_field();
    }
    for (slot, segments) in &node.indexed {
        fields[*slot] = value.find(segments).map_or(Field::Missing, Value::to_field);
    }
    if node.children.is_empty() {
        return;
    }
    for (name, inner) in value.entries() {
        if let Some(child) = node.child(name) {
            child.below.iter().for_each(|slot| fields[*slot] = Field::Missing);
            visit(Value::read(inner), child, fields);
        }
    }
}

/// The event's body, without its metadata. Any bytes give valid JSON.
fn to_json(event: &[u8]) -> Vec<u8> {
    let mut out = Vec::with_capacity(event.len());
    match Parts::read(event) {
        Some(Parts { kind: Kind::Metric, message }) => Metric::read(message).write_json(&mut out),
        Some(parts) => parts.fields().write_json(&mut out),
        None => Value::Null.write_json(&mut out),
    }
    out
}

#[cfg(test)]
mod tests;
