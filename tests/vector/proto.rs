//! Vector's messages, through a Protocol Buffers library: a second opinion on our own reader and writer.
#![allow(dead_code, reason = "each test binary uses a part")]

use std::collections::BTreeMap;

use prost::{Message, Oneof};
use serde_json::Value as Json;

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(message, repeated, tag = "1")]
    pub events: Vec<Event>,
}

/// A request whose events are left as they were sent.
#[derive(Clone, PartialEq, Message)]
pub struct RawRequest {
    #[prost(bytes = "vec", repeated, tag = "1")]
    pub events: Vec<Vec<u8>>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Event {
    #[prost(message, optional, tag = "1")]
    pub log: Option<Log>,
    #[prost(message, optional, tag = "2")]
    pub metric: Option<Metric>,
    #[prost(message, optional, tag = "3")]
    pub trace: Option<Trace>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Log {
    #[prost(btree_map = "string, message", tag = "1")]
    pub fields: BTreeMap<String, Value>,
    #[prost(message, optional, tag = "2")]
    pub value: Option<Value>,
    #[prost(message, optional, tag = "3")]
    pub old_metadata: Option<Value>,
    #[prost(message, optional, tag = "4")]
    pub metadata: Option<Metadata>,
    /// Stands for a field that a later version adds.
    #[prost(string, tag = "99")]
    pub future: String,
}

#[derive(Clone, PartialEq, Message)]
pub struct Trace {
    #[prost(btree_map = "string, message", tag = "1")]
    pub fields: BTreeMap<String, Value>,
    #[prost(message, optional, tag = "3")]
    pub metadata: Option<Metadata>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Metadata {
    #[prost(message, optional, tag = "1")]
    pub value: Option<Value>,
    #[prost(message, optional, tag = "6")]
    pub secrets: Option<Secrets>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Secrets {
    #[prost(btree_map = "string, string", tag = "1")]
    pub entries: BTreeMap<String, String>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Metric {
    #[prost(string, tag = "1")]
    pub name: String,
    #[prost(message, optional, tag = "2")]
    pub timestamp: Option<Time>,
    #[prost(btree_map = "string, string", tag = "3")]
    pub old_tags: BTreeMap<String, String>,
    #[prost(int32, tag = "4")]
    pub kind: i32,
    #[prost(message, optional, tag = "6")]
    pub gauge: Option<Gauge>,
    #[prost(string, tag = "11")]
    pub namespace: String,
    #[prost(message, optional, tag = "15")]
    pub sketch: Option<Sketch>,
    #[prost(message, optional, tag = "16")]
    pub histogram: Option<Histogram>,
    #[prost(btree_map = "string, message", tag = "20")]
    pub tags: BTreeMap<String, TagValues>,
    #[prost(message, optional, tag = "21")]
    pub metadata: Option<Metadata>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Gauge {
    #[prost(double, tag = "1")]
    pub value: f64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Histogram {
    #[prost(message, repeated, tag = "1")]
    pub buckets: Vec<Bucket>,
    #[prost(uint64, tag = "2")]
    pub count: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Bucket {
    #[prost(double, tag = "1")]
    pub upper_limit: f64,
    #[prost(uint64, tag = "2")]
    pub count: u64,
}

#[derive(Clone, PartialEq, Message)]
pub struct Sketch {
    #[prost(message, optional, tag = "1")]
    pub bins: Option<Bins>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Bins {
    #[prost(sint32, repeated, tag = "6")]
    pub keys: Vec<i32>,
    #[prost(uint32, repeated, tag = "7")]
    pub counts: Vec<u32>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TagValues {
    #[prost(message, repeated, tag = "1")]
    pub values: Vec<TagValue>,
}

#[derive(Clone, PartialEq, Message)]
pub struct TagValue {
    #[prost(string, optional, tag = "1")]
    pub value: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Message)]
pub struct Time {
    #[prost(int64, tag = "1")]
    pub seconds: i64,
    #[prost(int32, tag = "2")]
    pub nanos: i32,
}

#[derive(Clone, PartialEq, Message)]
pub struct Value {
    #[prost(oneof = "Kind", tags = "1, 2, 4, 5, 6, 7, 8, 9, 99")]
    pub kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Kind {
    #[prost(bytes, tag = "1")]
    Bytes(Vec<u8>),
    #[prost(message, tag = "2")]
    Time(Time),
    #[prost(int64, tag = "4")]
    Int(i64),
    #[prost(double, tag = "5")]
    Float(f64),
    #[prost(bool, tag = "6")]
    Bool(bool),
    #[prost(message, tag = "7")]
    Map(Map),
    #[prost(message, tag = "8")]
    Array(Array),
    #[prost(int32, tag = "9")]
    Null(i32),
    /// Stands for a kind that a later version adds.
    #[prost(string, tag = "99")]
    Future(String),
}

#[derive(Clone, PartialEq, Message)]
pub struct Map {
    #[prost(btree_map = "string, message", tag = "1")]
    pub fields: BTreeMap<String, Value>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Array {
    #[prost(message, repeated, tag = "1")]
    pub items: Vec<Value>,
}

impl From<Kind> for Value {
    fn from(kind: Kind) -> Value {
        Value { kind: Some(kind) }
    }
}

impl From<Json> for Value {
    fn from(json: Json) -> Value {
        Value::from(match json {
            Json::Null => Kind::Null(0),
            Json::Bool(truth) => Kind::Bool(truth),
            Json::Number(number) => number.as_i64().map_or_else(|| Kind::Float(number.as_f64().unwrap()), Kind::Int),
            Json::String(text) => Kind::Bytes(text.into_bytes()),
            Json::Array(items) => Kind::Array(Array { items: items.into_iter().map(Value::from).collect() }),
            Json::Object(members) => {
                Kind::Map(Map { fields: members.into_iter().map(|(name, member)| (name, member.into())).collect() })
            }
        })
    }
}

impl Value {
    pub fn time(seconds: i64, nanos: i32) -> Value {
        Kind::Time(Time { seconds, nanos }).into()
    }

    /// A timestamp is `[seconds, nanos]` under the name `time`, so that it cannot pass for a string.
    pub fn json(&self) -> Json {
        match self.kind.as_ref().unwrap() {
            Kind::Null(_) | Kind::Future(_) => Json::Null,
            Kind::Bool(truth) => Json::from(*truth),
            Kind::Int(int) => Json::from(*int),
            Kind::Float(float) => Json::from(*float),
            Kind::Bytes(bytes) => Json::from(String::from_utf8_lossy(bytes)),
            Kind::Time(time) => serde_json::json!({"time": [time.seconds, time.nanos]}),
            Kind::Array(array) => array.items.iter().map(Value::json).collect(),
            Kind::Map(map) => map.fields.iter().map(|(name, member)| (name.clone(), member.json())).collect(),
        }
    }
}

pub const SECRET: &str = "s3cr3t-t0ken";

impl Metadata {
    /// Metadata in which `%` reads `value`, and that holds [`SECRET`].
    pub fn with_secret(value: impl Into<Value>) -> Option<Metadata> {
        let secrets = Secrets { entries: [("api_key".to_owned(), SECRET.to_owned())].into() };
        Some(Metadata { value: Some(value.into()), secrets: Some(secrets) })
    }

    pub fn json(&self) -> Json {
        self.value.as_ref().unwrap().json()
    }
}

impl Log {
    pub fn new(body: impl Into<Value>) -> Log {
        match body.into() {
            Value { kind: Some(Kind::Map(Map { fields })) } => Log { fields, ..Log::default() },
            other => Log { fields: [(".".to_owned(), Json::Null.into())].into(), value: Some(other), ..Log::default() },
        }
    }

    pub fn with(mut self, name: &str, value: impl Into<Value>) -> Log {
        self.fields.insert(name.to_owned(), value.into());
        self
    }

    pub fn json(&self) -> Json {
        self.value.clone().unwrap_or_else(|| Kind::Map(Map { fields: self.fields.clone() }).into()).json()
    }

    pub fn event(self) -> Vec<u8> {
        Event { log: Some(self), ..Event::default() }.encode_to_vec()
    }
}

impl Trace {
    pub fn event(self) -> Vec<u8> {
        Event { trace: Some(self), ..Event::default() }.encode_to_vec()
    }
}

impl Metric {
    pub fn gauge(name: &str, value: f64, seconds: i64) -> Metric {
        let timestamp = Some(Time { seconds, nanos: 0 });
        Metric { name: name.to_owned(), kind: 1, gauge: Some(Gauge { value }), timestamp, ..Metric::default() }
    }

    pub fn tagged(mut self, name: &str, values: &[Option<&str>]) -> Metric {
        self.old_tags.extend(values.iter().flatten().map(|value| (name.to_owned(), (*value).to_owned())));
        let values = values.iter().map(|value| TagValue { value: value.map(str::to_owned) }).collect();
        self.tags.insert(name.to_owned(), TagValues { values });
        self
    }

    pub fn event(self) -> Vec<u8> {
        Event { metric: Some(self), ..Event::default() }.encode_to_vec()
    }
}

/// A log with this body, as the bytes of an event.
pub fn log(body: Json) -> Vec<u8> {
    Log::new(body).event()
}

pub fn decode(event: &[u8]) -> Event {
    Event::decode(event).unwrap()
}

/// The body of a log.
pub fn json(event: &[u8]) -> Json {
    decode(event).log.unwrap().json()
}

pub fn request(events: &[Vec<u8>]) -> Vec<u8> {
    RawRequest { events: events.to_vec() }.encode_to_vec()
}

pub fn events(request: &[u8]) -> Vec<Vec<u8>> {
    RawRequest::decode(request).unwrap().events
}

/// `depth` objects, one inside the other, around `core`.
pub fn nested(depth: usize, core: Value) -> Value {
    (0..depth).fold(core, |inner, _| Kind::Map(Map { fields: [("a".to_owned(), inner)].into() }).into())
}
