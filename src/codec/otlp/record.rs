//! One record with all that it belongs to, and the paths that read it.

use super::schema::{LOG, METRIC, Member, Message, NUMBER_POINT, OWNER, POINTS, RESOURCE, SCOPE, SPAN, Type};
use super::value::{Value, write_object};
use super::{Block, Signal};
use crate::codec::wire::{self, Wire};
use crate::event::{Event, Field, Path, Segment, json};
use crate::time::Nanos;

/// Each part but the record is a message without what is inside it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Parts<'a> {
    pub signal: Signal,
    /// The block of the resource, and that of the scope.
    pub(super) resource: &'a [u8],
    pub(super) scope: &'a [u8],
    pub(super) metric: &'a [u8],
    pub(super) record: &'a [u8],
}

/// The names of what a point takes from its metric.
pub(super) const OF_METRIC: [&str; 4] = ["name", "description", "unit", "metadata"];
/// The names that are worked out, or are not the record's own, beside those.
const OTHERS: [&str; 7] =
    ["duration_ms", "value", "type", "aggregation_temporality", "is_monotonic", "resource", "scope"];

impl<'a> Parts<'a> {
    /// `None` unless the event is OTLP's.
    pub fn of(event: Event<'a>) -> Option<Parts<'a>> {
        event.encoding()?;
        Some(event.context?.encoded_by::<Block>()?.parts(event.bytes))
    }

    /// A metric's kind, such as `sum`, the schema of that, and its fields.
    pub(super) fn data(self) -> Option<(&'static Member, &'static Message, &'a [u8])> {
        let kinds = wire::fields(self.metric).filter_map(|(number, value)| match (METRIC.numbered(number)?, value) {
            (member @ Member { kind: Type::Message(data), is_repeated: false, .. }, Wire::Bytes(bytes)) => {
                Some((member, *data, bytes))
            }
            _ => None,
        });
        kinds.last()
    }

    #[inline]
    pub(super) fn schema(self) -> &'static Message {
        match (self.signal, self.data().and_then(|(_, data, _)| data.numbered(POINTS)).map(|points| points.kind)) {
            (Signal::Logs, _) => &LOG,
            (Signal::Traces, _) => &SPAN,
            (Signal::Metrics, Some(Type::Message(point))) => point,
            (Signal::Metrics, _) => &NUMBER_POINT,
        }
    }

    /// The number of the field that has the record's time.
    #[inline]
    pub(super) fn time_field(self) -> u32 {
        match self.signal {
            Signal::Logs => 1,
            Signal::Metrics => 3,
            Signal::Traces => 7,
        }
    }

    /// A time of 0 is none.
    #[inline]
    fn time(self, number: u32) -> Option<Nanos> {
        let times = wire::fields(self.record).filter_map(|field| match field {
            (own, Wire::Double(bits)) if own == number => Some(bits.to_bits().into()),
            _ => None,
        });
        times.last().filter(|time| *time != 0)
    }

    #[inline]
    pub(super) fn timestamp(self) -> Option<Nanos> {
        const OBSERVED: u32 = 11;
        self.time(self.time_field()).or_else(|| self.time(OBSERVED).filter(|_| self.signal == Signal::Logs))
    }

    /// What `.name` reads.
    #[inline]
    pub(super) fn get(self, name: &str) -> Option<Value<'a>> {
        const END: u32 = 8;
        let owner = |message, block| Some(Value::Object(message, wire::single(block, OWNER).unwrap_or_default()));
        let own = |name: &str| Value::member(self.record, self.schema().named(name.as_bytes())?);
        match (name, self.signal) {
            ("timestamp", _) => Some(Value::Scalar(Field::Time(self.timestamp()?))),
            ("resource", _) => owner(&RESOURCE, self.resource),
            ("scope", _) => owner(&SCOPE, self.scope),
            ("duration_ms", Signal::Traces) => {
                Some(Value::Scalar(Field::Float((self.time(END)? - self.timestamp()?) as f64 / 1e6)))
            }
            ("value", Signal::Metrics) => own("as_double").or_else(|| own("as_int")),
            ("type", Signal::Metrics) => Some(Value::Scalar(Field::Text(self.data()?.0.name.as_bytes().into()))),
            ("aggregation_temporality" | "is_monotonic", Signal::Metrics) => {
                self.data().and_then(|(_, data, bytes)| Value::member(bytes, data.named(name.as_bytes())?))
            }
            (_, Signal::Metrics) if OF_METRIC.contains(&name) => {
                Value::member(self.metric, METRIC.named(name.as_bytes())?)
            }
            _ => own(name),
        }
    }

    /// Whether the view has a place for `name`, other than among the attributes.
    pub(super) fn knows(self, name: &[u8]) -> bool {
        let is_other = |others: &[&str]| others.iter().any(|known| known.as_bytes() == name);
        let by_signal = match self.signal {
            Signal::Logs => false,
            Signal::Metrics => is_other(&OF_METRIC) || is_other(&OTHERS[1..]),
            Signal::Traces => is_other(&["duration_ms"]),
        };
        by_signal || is_other(&["timestamp", "resource", "scope"]) || self.schema().named(name).is_some()
    }

    /// What `select` keeps in any case, since a receiver would refuse the record without it.
    pub(super) fn essentials(self) -> impl Iterator<Item = &'static str> {
        let is_essential = move |name: &&str| match self.signal {
            Signal::Logs => name.ends_with("_unix_nano"),
            Signal::Metrics => !matches!(*name, "attributes" | "exemplars" | "description" | "metadata"),
            Signal::Traces => name.ends_with("_unix_nano") || name.ends_with("_id") || *name == "name",
        };
        self.schema().0.iter().map(|member| member.name).chain(OF_METRIC).filter(is_essential)
    }

    /// All its fields, as one JSON object.
    pub(super) fn view(self) -> Vec<u8> {
        let of_metric = OF_METRIC.into_iter().filter(|_| self.signal == Signal::Metrics);
        let names = ["timestamp"]
            .into_iter()
            .chain(of_metric)
            .chain(self.schema().0.iter().map(|member| member.name))
            .chain(OTHERS);
        wire::written(|out| write_object(names.filter_map(|name| Some((name.as_bytes(), self.get(name)?))), out))
    }

    #[inline]
    pub(super) fn field(self, path: &Path) -> Field<'a> {
        match (path.metadata, &path.segments[..]) {
            (true, _) => path.metadata_name().map_or(Field::Missing, |name| self.metadata(name)),
            (false, [Segment::Name(name), rest @ ..]) => {
                self.get(name).and_then(|value| value.find(rest)).map_or(Field::Missing, Value::into_field)
            }
            (false, []) => Field::Nested(self.view().into()),
            (false, [Segment::Index(_), ..]) => Field::Missing,
        }
    }

    /// What `%name` reads.
    pub(super) fn metadata(self, name: &str) -> Field<'a> {
        match (name, self.signal) {
            ("signal", _) => Field::Text(self.signal.name().as_bytes().into()),
            ("series", Signal::Metrics) => Field::Text(self.series().into()),
            ("target", _) => Field::Text(self.target().into()),
            _ => Field::Missing,
        }
    }

    /// An attribute of the resource, as text.
    fn of_resource(self, name: &str) -> Option<Vec<u8>> {
        match self.get("resource")?.find(&["attributes", name].map(|name| Segment::Name(name.into())))?.into_field() {
            Field::Text(text) => Some(text.into_owned()),
            other => Some(wire::written(|out| other.write_json(out))),
        }
    }

    /// The `job` and the `instance` that Prometheus makes of the resource. It stores no other part of that with a point.
    fn target(self) -> Vec<u8> {
        let job = self.of_resource("service.name").map(|name| match self.of_resource("service.namespace") {
            Some(namespace) => [namespace, name].join(&b'/'),
            None => name,
        });
        [job, self.of_resource("service.instance.id")].map(Option::unwrap_or_default).join(&b' ')
    }

    /// The resource's service and its place, and a hash of all its attributes in any order.
    pub(super) fn sender(self) -> Vec<u8> {
        const ATTRIBUTES: u32 = 1;
        let attributes = wire::repeated(wire::single(self.resource, OWNER).unwrap_or_default(), ATTRIBUTES);
        let hash = attributes.map(xxhash_rust::xxh3::xxh3_64).fold(0, u64::wrapping_add) >> 24;
        let place =
            ["k8s.pod.name", "host.name", "service.instance.id"].into_iter().find_map(|name| self.of_resource(name));
        let words = self.of_resource("service.name").into_iter().chain(place).chain([format!("#{hash:010x}").into()]);
        words.collect::<Vec<_>>().join(&b' ')
    }

    pub(super) fn delta_hash(self) -> Option<u128> {
        const DELTA: i64 = 1;
        let all = || {
            let parts = (1..).zip([self.resource, self.scope, self.metric, self.record]);
            wire::written(|out| parts.for_each(|(number, part)| wire::put_bytes(number, part, out)))
        };
        let is_delta = self.get("aggregation_temporality")?.into_field() == Field::Int(DELTA);
        is_delta.then(|| xxhash_rust::xxh3::xxh3_128(&all()))
    }

    /// The metric's name, and a hash of all that tells its series apart. The order of attributes makes no difference.
    fn series(self) -> Vec<u8> {
        let mut identity = Vec::new();
        for name in ["resource", "scope", "type", "unit", "aggregation_temporality", "is_monotonic", "attributes"] {
            let is_default = |json: &[u8]| matches!(json, b"\"\"" | b"0" | b"false");
            let json =
                self.get(name).map(|value| wire::written(|out| value.write_json(out))).filter(|json| !is_default(json));
            json.inspect(|json| json::alphabetical(json, &mut identity));
            identity.push(b'\n');
        }
        let name = wire::single(self.metric, 1).unwrap_or_default();
        [name, format!("{{{:032x}}}", xxhash_rust::xxh3::xxh3_128(&identity)).as_bytes()].concat()
    }
}
