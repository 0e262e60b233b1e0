//! Values as the libraries write them, and damaged ones.

use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use serde_json::{Value as Json, json};

use super::*;
use crate::event::record::{Attributes, Content, Record};
use crate::event::{Batch, Context, Path};

fn batch(kind: &str, text: &str, references: &[(&str, &str)], body: &[u8]) -> Batch {
    let references = references.iter().map(|(name, text)| (name.to_string(), text.to_string())).collect();
    let saved = serde_json::to_vec(&Schema { kind: kind.into(), text: text.into(), references }).unwrap();
    let (context, mut batch) = (Context::in_topic("t", (NUMBER, &saved), load).unwrap(), Batch::new());
    let record = Record { offset: Some(0), value: &[&[0, 0, 0, 0, 9], body].concat(), ..Record::default() };
    batch.push_with_attributes(
        record,
        Some(Attributes { content: Content::Encoded, ..Default::default() }),
        Some(&context),
    );
    batch
}

fn fields(batch: &Batch) -> Json {
    serde_json::from_slice(&batch.event(0).json()).unwrap()
}

fn read(batch: &Batch, path: &str) -> Result<Json, String> {
    let (path, mut text): (Path, _) = (path.parse().unwrap(), Vec::new());
    batch.event(0).field(&path).map_err(|problem| problem.message.clone())?.write_json(&mut text);
    Ok(serde_json::from_slice(&text).unwrap())
}

const ORDER: &str = r#"{"type": "record", "name": "Order", "namespace": "shop", "fields": [
    {"name": "tags", "type": {"type": "map", "values": {"type": "array", "items": "float"}}},
    {"name": "state", "type": {"type": "enum", "name": "State", "symbols": ["NEW", "PAID"]}},
    {"name": "price", "type": {"type": "bytes", "logicalType": "decimal", "precision": 9, "scale": 2}},
    {"name": "day", "type": {"type": "int", "logicalType": "date"}},
    {"name": "hour", "type": {"type": "int", "logicalType": "time-millis"}},
    {"name": "local", "type": {"type": "long", "logicalType": "local-timestamp-millis"}},
    {"name": "raw", "type": {"type": "fixed", "name": "Two", "size": 2}},
    {"name": "meta", "type": ["null", {"type": "record", "name": "Meta", "fields": [
        {"name": "at", "type": {"type": "long", "logicalType": "timestamp-micros"}}, {"name": "by", "type": "string"}]}]},
    {"name": "next", "type": ["null", "Order"]}]}"#;

fn order() -> Vec<u8> {
    let record =
        |fields: Vec<(&str, Avro)>| Avro::Record(fields.into_iter().map(|(name, own)| (name.into(), own)).collect());
    let meta = record(vec![("at", Avro::TimestampMicros(1_700_000_000_000_001)), ("by", Avro::String("é\"".into()))]);
    let order = record(vec![
        ("tags", Avro::Map([("a".into(), Avro::Array(vec![Avro::Float(0.1), Avro::Float(2.0)]))].into())),
        ("state", Avro::Enum(1, "PAID".into())),
        ("price", Avro::Decimal(apache_avro::Decimal::new((-5_i16).to_be_bytes()).unwrap())),
        ("day", Avro::Date(19_844)),
        ("hour", Avro::TimeMillis(3_600_500)),
        ("local", Avro::LocalTimestampMillis(1_700_000_000_000)),
        ("raw", Avro::Fixed(2, vec![0xff, 0])),
        ("meta", Avro::Union(1, meta.into())),
        ("next", Avro::Union(0, Avro::Null.into())),
    ]);
    let schema = apache_avro::Schema::parse_str(ORDER).unwrap();
    GenericDatumWriter::builder(&schema).build().unwrap().write_value_to_vec(order).unwrap()
}

#[test]
fn avro_has_its_logical_types_and_each_path_reads_what_its_json_shows() {
    let batch = batch("AVRO", ORDER, &[], &order());
    let expected = json!({
        "tags": {"a": [0.1, 2.0]}, "state": "PAID", "price": -0.05, "day": "2024-05-01", "hour": "01:00:00.500",
        "local": "2023-11-14T22:13:20", "raw": "/wA=", "meta": {"at": "2023-11-14T22:13:20.000001Z", "by": "é\""}, "next": null
    });
    assert_eq!(fields(&batch), expected);
    for path in
        ["tags/a/1", "state", "price", "day", "hour", "local", "raw", "meta", "meta/at", "meta/by", "next/day", "no"]
    {
        let written = format!(".{}", path.replace("/1", "[1]").replace('/', "."));
        assert_eq!(
            &read(&batch, &written).unwrap(),
            expected.pointer(&format!("/{path}")).unwrap_or(&Json::Null),
            "{path}"
        );
    }
}

#[test]
fn avro_takes_references_and_defaults_that_do_not_fit() {
    let inner =
        r#"{"type": "record", "name": "a.Inner", "fields": [{"name": "n", "type": "long", "default": "none"}]}"#;
    let outer = r#"{"type": "record", "name": "a.Outer", "fields": [{"name": "in", "type": "Inner"}]}"#;
    let references = [("a.Outer", outer), ("a.Inner", inner)];
    assert_eq!(read(&batch("AVRO", r#"["null", "a.Outer"]"#, &references, &[2, 14]), ".in.n"), Ok(json!(7)));
    assert!(
        read(&batch("AVRO", outer, &[], &[14]), ".in.n")
            .unwrap_err()
            .contains("schema, 9: that schema cannot be parsed")
    );
}

#[test]
fn avro_that_is_endless_or_too_deep_is_refused() {
    let nulls = r#"{"type": "array", "items": "null"}"#;
    let endless = batch("AVRO", nulls, &[], &[0xfe, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0x7f, 0]);
    assert!(read(&endless, ".a").unwrap_err().contains("far more values"));
    let list = r#"{"type": "record", "name": "L", "fields": [{"name": "next", "type": ["null", "L"]}]}"#;
    assert!(read(&batch("AVRO", list, &[], &[2; 100_000]), ".a").unwrap_err().contains("too deeply"));
}

const PROTO: &str = r#"syntax = "proto3"; package shop;
    import "google/protobuf/timestamp.proto"; import "google/protobuf/any.proto"; import "confluent/meta.proto";
    import "confluent/type/decimal.proto"; import "common/id.proto";
    message First { int32 n = 1; }
    message Outer { message Order {
        enum State { NEW = 0; PAID = 1; }
        google.protobuf.Timestamp placed_at = 1 [(confluent.field_meta) = { doc: "when" }];
        common.Id id = 2; State state = 3; map<int32, string> notes = 4; confluent.type.Decimal price = 5;
        google.protobuf.Any extra = 6; optional int32 absent = 7; int32 zero = 8;
    } }"#;
const ID: (&str, &str) = ("common/id.proto", r#"syntax = "proto3"; package common; message Id { int64 n = 1; }"#);
const PROTO_ORDER: &[u8] =
    b"\x04\x02\x00\x0a\x02\x08\x3c\x12\x02\x08\x07\x18\x01\x22\x05\x08\x03\x12\x01x\x2a\x06\x0a\x02\x04\xd2\x18\x02\x32\x05\x0a\x03a/b";

#[test]
fn protobuf_has_its_own_names_imports_and_nested_messages() {
    let expected = json!({
        "placed_at": "1970-01-01T00:01:00Z", "id": {"n": 7}, "state": "PAID", "notes": {"3": "x"}, "price": 12.34,
        "extra": {"type_url": "a/b", "value": ""}, "zero": 0
    });
    assert_eq!(fields(&batch("PROTOBUF", PROTO, &[ID], PROTO_ORDER)), expected);
    assert_eq!(read(&batch("PROTOBUF", PROTO, &[ID], b"\0\x08\x05"), ".n"), Ok(json!(5)));
    assert!(read(&batch("PROTOBUF", PROTO, &[], b"\0"), ".n").unwrap_err().contains("common/id.proto"));
}

#[test]
fn a_damaged_value_gives_valid_json_and_no_panic() {
    let mut random = fastrand::Rng::with_seed(31);
    for (kind, text, whole) in
        [("AVRO", ORDER, order()), ("PROTOBUF", PROTO, PROTO_ORDER.to_vec()), ("JSON", "{}", b"[1]".to_vec())]
    {
        let references = &[ID][..usize::from(kind == "PROTOBUF")];
        let _parsed_once = batch(kind, text, references, &whole);
        for _ in 0..2000 {
            let mut body = whole[..random.usize(1..=whole.len() * 2).min(whole.len())].to_vec();
            let at = random.usize(..body.len());
            body[at] = random.u8(..);
            let batch = batch(kind, text, references, &body);
            assert_eq!(read(&batch, ".").is_err(), fields(&batch).get("event_base64").is_some(), "{body:?}");
            read(&batch, ".meta.at").ok();
        }
    }
}
