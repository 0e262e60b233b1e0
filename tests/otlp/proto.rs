//! The part of OTLP's logs that the tests use, through a Protocol Buffers library.
#![allow(dead_code, reason = "each test binary uses a part")]

use prost::{Message, Oneof};
use serde_json::Value as Json;

pub const EXPORT: &str = "/opentelemetry.proto.collector.logs.v1.LogsService/Export";

#[derive(Clone, PartialEq, Message)]
pub struct Request {
    #[prost(message, repeated, tag = "1")]
    pub resources: Vec<ResourceLogs>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ResourceLogs {
    #[prost(message, optional, tag = "1")]
    pub resource: Option<Map>,
    #[prost(message, repeated, tag = "2")]
    pub scopes: Vec<ScopeLogs>,
}

#[derive(Clone, PartialEq, Message)]
pub struct ScopeLogs {
    /// Each is a [`Log`], left as it was sent.
    #[prost(bytes = "bytes", repeated, tag = "2")]
    pub logs: Vec<bytes::Bytes>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Log {
    #[prost(fixed64, tag = "1")]
    pub time: u64,
    #[prost(message, optional, tag = "5")]
    pub body: Option<Value>,
    #[prost(message, repeated, tag = "6")]
    pub attributes: Vec<Attribute>,
}

/// A resource, or a value that is a map.
#[derive(Clone, PartialEq, Message)]
pub struct Map {
    #[prost(message, repeated, tag = "1")]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(message, optional, tag = "2")]
    pub value: Option<Value>,
}

#[derive(Clone, PartialEq, Message)]
pub struct Value {
    #[prost(oneof = "Kind", tags = "1, 3, 6")]
    pub kind: Option<Kind>,
}

#[derive(Clone, PartialEq, Oneof)]
pub enum Kind {
    #[prost(string, tag = "1")]
    Text(String),
    #[prost(int64, tag = "3")]
    Integer(i64),
    #[prost(message, tag = "6")]
    Map(Map),
}

pub fn value(json: &Json) -> Value {
    let kind = match json {
        Json::Object(_) => Kind::Map(Map { attributes: attributes(json) }),
        Json::String(text) => Kind::Text(text.clone()),
        other => Kind::Integer(other.as_i64().unwrap()),
    };
    Value { kind: Some(kind) }
}

pub fn attributes(object: &Json) -> Vec<Attribute> {
    object
        .as_object()
        .unwrap()
        .iter()
        .map(|(key, json)| Attribute { key: key.clone(), value: Some(value(json)) })
        .collect()
}

pub fn request(resource: &Json, logs: impl IntoIterator<Item = Log>) -> Vec<u8> {
    let scopes = vec![ScopeLogs { logs: logs.into_iter().map(|log| log.encode_to_vec().into()).collect() }];
    Request { resources: vec![ResourceLogs { resource: Some(Map { attributes: attributes(resource) }), scopes }] }
        .encode_to_vec()
}

/// The logs in one resource's block.
pub fn logs(block: &[u8]) -> Vec<Log> {
    let scopes = ResourceLogs::decode(block).unwrap().scopes;
    scopes.into_iter().flat_map(|scope| scope.logs).map(|log| Log::decode(log).unwrap()).collect()
}
