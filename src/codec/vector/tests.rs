use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use prost::Message;
use serde_json::{Value as Json, json};

use self::proto::{Log, Metadata, Metric, SECRET};
use super::check::Flaw;
use super::{append_to_request, event, read_request, weigh};
use crate::event::record::Record;
use crate::event::{Code, Event, Field, Origin, Path, Placement, RECORD, Selector};
use crate::time::SECOND;

#[path = "../../../tests/vector/proto.rs"]
mod proto;

fn path(text: &str) -> Path {
    Path::parse(text).unwrap()
}

fn parsed(text: &[u8]) -> Json {
    serde_json::from_slice(text).unwrap()
}

/// What a path reads, as JSON, or `None` if it is missing.
fn plain(field: &Field<'_>) -> Option<Json> {
    (*field != Field::Missing).then(|| parsed(&super::wire::written(|out| field.write_json(out))))
}

fn read(bytes: &[u8], text: &str) -> Option<Json> {
    plain(&event(bytes).field(&path(text)).unwrap())
}

fn set(bytes: &[u8], text: &str, value: Field<'_>, placement: Placement) -> proto::Event {
    proto::decode(event(bytes).with_field(&path(text), &value, placement, &mut Vec::new()).bytes)
}

fn sent(event: Event<'_>) -> Vec<u8> {
    let mut request = Vec::new();
    append_to_request(event, &mut request);
    assert_eq!(weigh(event), Ok(request.len()));
    proto::events(&request).remove(0)
}

fn latency() -> Metric {
    let metric = Metric {
        namespace: "app".into(),
        metadata: Metadata::with_secret(json!({"m": 1})),
        ..Metric::gauge("latency", 1.5, 60)
    };
    metric.tagged("host", &[Some("a")]).tagged("role", &[Some("web"), Some("db"), None]).tagged("bare", &[None])
}

fn any_json() -> impl Strategy<Value = Json> {
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        any::<i64>().prop_map(Json::from),
        any::<i16>().prop_map(|eighths| Json::from(f64::from(eighths) / 8.0)),
        "[a\"\\\\\né]{0,4}|x{120,140}".prop_map(Json::from),
    ];
    leaf.prop_recursive(4, 24, 4, |inner| {
        prop_oneof![prop::collection::vec(inner.clone(), 0..4).prop_map(Json::from), any_object(inner)]
    })
}

fn any_object(member: impl Strategy<Value = Json>) -> impl Strategy<Value = Json> {
    prop::collection::btree_map("[abc]|é", member, 0..4).prop_map(|members| members.into_iter().collect())
}

fn any_path() -> impl Strategy<Value = Path> {
    r"\.[abc](\.[abc]|\[-?[012]\]){0,2}".prop_map(|text| path(&text))
}

proptest! {
    #![proptest_config(Config { rng_seed: RngSeed::Fixed(4), failure_persistence: None, ..Config::default() })]

    #[test]
    fn a_log_behaves_as_the_same_json_does(
        body in any_object(any_json()), paths in prop::collection::vec(any_path(), 1..4), value in any_json(), last: bool,
    ) {
        let log = Log { metadata: Metadata::with_secret(json!({})), future: "kept".into(), ..Log::new(body.clone()) };
        let (bytes, text) = (log.clone().event(), body.to_string());
        let (ours, model) = (event(&bytes), Event::from_json(text.as_bytes()));
        prop_assert_eq!(parsed(&ours.json()), body.clone());
        prop_assert_eq!(proto::json(&sent(model)), body);
        prop_assert_eq!(&sent(ours), &bytes);

        let selector = Selector::new(paths.clone());
        let [got, wanted] = [ours, model].map(|event| {
            let mut fields = vec![Field::Missing; selector.paths.len()];
            event.pick(&selector, &mut fields).unwrap();
            fields.iter().map(plain).collect::<Vec<_>>()
        });
        prop_assert_eq!(got, wanted);

        let value = value.to_string();
        let (value, placement) = (Field::from_json(value.as_bytes(), true), if last { Placement::Last } else { Placement::InPlace });
        let (mut a, mut b, mut c, mut d) = Default::default();
        for (got, wanted) in [
            (ours.with_field(&paths[0], &value, placement, &mut a), model.with_field(&paths[0], &value, placement, &mut b)),
            (ours.selected(&paths, &mut c), model.selected(&paths, &mut d)),
        ] {
            let fields = Log::new(parsed(wanted.bytes)).fields;
            prop_assert_eq!(proto::decode(got.bytes).log.unwrap(), Log { fields, ..log.clone() });
        }
    }

    #[test]
    fn damage_never_panics_and_what_passes_decodes(
        body in any_json(), is_metric: bool, hits in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
    ) {
        let mut bytes = if is_metric { latency().event() } else { Log::new(body).with("t", proto::Value::time(1, 2)).event() };
        for (at, byte) in hits {
            *at.get_mut(&mut bytes) = byte;
        }
        let damaged = event(&bytes);
        prop_assert!(crate::event::json::is_valid(&damaged.json()));
        if weigh(damaged).is_ok() {
            prop_assert!(proto::Request::decode(&proto::request(&[bytes.clone()])[..]).is_ok());
        }
        if damaged.field(&path(".")).is_ok() {
            let mut out = Vec::new();
            prop_assert!(damaged.with_field(&path(".a[1]"), &Field::Null, Placement::Last, &mut out).field(&path("%")).is_ok());
            prop_assert!(damaged.selected(&[path(".a"), path(".tags")], &mut out).field(&path(".")).is_ok());
        }
    }
}

#[test]
fn paths_read_times_metadata_and_other_bodies() {
    let log = Log { metadata: Metadata::with_secret(json!({"at": {"n": 7}})), ..Log::new(json!({})) };
    let log = log.with("timestamp", proto::Value::time(-1, 5)).with("nan", proto::Kind::Float(f64::NAN)).event();
    assert_eq!(event(&log).field(&path(".timestamp")).unwrap(), Field::Time(5 - SECOND));
    assert_eq!(
        [".nan", "%at.n", "%secrets", ".at"].map(|text| read(&log, text)),
        [Some(Json::Null), Some(json!(7)), None, None]
    );

    let line = Log { old_metadata: Some(json!({"n": 1}).into()), ..Log::new(json!("line")) }.event();
    assert_eq!([".", "%n", ".\".\""].map(|text| read(&line, text)), [Some(json!("line")), Some(json!(1)), None]);

    let trace = proto::Trace {
        fields: Log::new(json!({"spans": [{"id": 3}]})).fields,
        metadata: Metadata::with_secret(json!({"n": 2})),
    }
    .event();
    assert_eq!([".spans[0].id", "%n"].map(|text| read(&trace, text)), [Some(json!(3)), Some(json!(2))]);
}

#[test]
fn paths_read_a_metric_as_vrl_does() {
    let bytes = latency().event();
    let whole = json!({
        "name": "latency", "namespace": "app", "timestamp": "1970-01-01T00:01:00Z", "kind": "absolute", "type": "gauge",
        "value": 1.5, "tags": {"host": "a", "role": "db", "bare": null},
    });
    for text in [
        ".name",
        ".namespace",
        ".timestamp",
        ".kind",
        ".type",
        ".value",
        ".tags",
        ".tags.host",
        ".tags.role",
        ".tags.bare",
        ".tags.x",
        ".x",
    ] {
        assert_eq!(read(&bytes, text).as_ref(), whole.pointer(&text.replace('.', "/")), "{text}");
    }
    assert_eq!([".", "%m"].map(|text| read(&bytes, text)), [Some(whole), Some(json!(1))]);
}

#[test]
fn a_metric_as_json_has_every_value_and_no_metadata() {
    let text = |metric: Metric| String::from_utf8(event(&metric.event()).json().into_owned()).unwrap();
    assert_eq!(
        text(latency()),
        r#"{"name":"latency","namespace":"app","tags":{"bare":null,"host":"a","role":["web",null,"db"]},"timestamp":"1970-01-01T00:01:00Z","kind":"absolute","gauge":{"value":1.5}}"#
    );
    let histogram =
        proto::Histogram { buckets: vec![proto::Bucket { upper_limit: f64::INFINITY, count: 2 }], count: 2 };
    assert_eq!(
        text(Metric { name: "h".into(), histogram: Some(histogram), ..Metric::default() }),
        r#"{"name":"h","kind":"incremental","aggregated_histogram":{"buckets":[{"upper_limit":"inf","count":2}],"count":2,"sum":0.0}}"#
    );
    assert!(text(sketch(vec![-3, 4], vec![1, 2])).contains(r#""bins":{"k":[-3,4],"n":[1,2]},"count":0"#));
}

fn sketch(keys: Vec<i32>, counts: Vec<u32>) -> Metric {
    Metric { sketch: Some(proto::Sketch { bins: Some(proto::Bins { keys, counts }) }), ..Metric::default() }
}

#[test]
fn an_added_field_goes_into_the_metadata_where_the_body_has_no_place() {
    let metric = set(&latency().event(), ".late", Field::Bool(true), Placement::Last).metric.unwrap();
    assert_eq!(metric, Metric { metadata: Metadata::with_secret(json!({"m": 1, "late": true})), ..latency() });

    let line = Log { metadata: Metadata::with_secret(json!({})), ..Log::new(json!("line")) };
    let flagged = set(&line.clone().event(), ".late", Field::Bool(true), Placement::Last).log.unwrap();
    let late = json!({"late": true});
    assert_eq!(flagged, Log { metadata: Metadata::with_secret(late.clone()), old_metadata: Some(late.into()), ..line });
}

#[test]
fn a_key_is_replaced_where_it_is() {
    let metric =
        set(&latency().event(), ".timestamp", Field::Time(61 * SECOND + 1), Placement::InPlace).metric.unwrap();
    assert_eq!(
        (metric.timestamp, metric.gauge, metric.old_tags),
        (Some(proto::Time { seconds: 61, nanos: 1 }), latency().gauge, latency().old_tags)
    );
    assert_eq!(metric.tags["role"].values.len(), 3);

    let log = set(&proto::log(json!("line")), "%at", Field::Time(5), Placement::InPlace).log.unwrap();
    assert_eq!((log.json(), log.metadata.unwrap().json()), (json!("line"), json!({"at": {"time": [0, 5]}})));
}

#[test]
fn select_leaves_a_metric_a_metric() {
    let metric =
        proto::decode(event(&latency().event()).selected(&[path(".tags.host")], &mut Vec::new()).bytes).metric.unwrap();
    let wanted = Metric { timestamp: None, metadata: latency().metadata, ..Metric::gauge("latency", 1.5, 0) };
    assert_eq!(metric, wanted.tagged("host", &[Some("a")]));
}

#[test]
fn a_body_moved_below_a_name_takes_no_secrets_along() {
    let bytes = Log { metadata: Metadata::with_secret(json!({})), ..Log::new(json!({"a": 1})) }.event();
    let mut out = Vec::new();
    event(&bytes).selected(&[path(".")], &mut out);
    assert_eq!(String::from_utf8_lossy(&out).matches(SECRET).count(), 1);
    assert_eq!(["%", "."].map(|text| read(&bytes, text)), [Some(json!({})), Some(json!({"a": 1}))]);
}

#[test]
fn other_encodings_become_logs() {
    let log = |text: &[u8]| proto::json(&sent(Event::from_json(text)));
    assert_eq!(log(b" [1] "), json!({"message": [1]}));
    assert_eq!(log(b"not json"), json!({"message": "not json"}));
    assert_eq!(log(b"{\"\xff\":18446744073709551615}"), json!({"\u{fffd}": "18446744073709551615"}));

    let mut row = Vec::new();
    Record { time: Some(60 * SECOND), value: br#"{"hits":2}"#, ..Record::default() }.write(None, &mut row);
    assert_eq!(
        proto::json(&sent(Event { bytes: &row, origin: Origin::new(RECORD, 0), context: None })),
        json!({"hits": 2, "timestamp": {"time": [60, 0]}})
    );
}

#[test]
fn knows_what_vector_can_never_take() {
    let flaw = |bytes: Vec<u8>| weigh(event(&bytes)).err();
    let holding = |value: proto::Value| Log::default().with("a", value).event();
    assert_eq!(flaw(Vec::new()), Some(Flaw::Empty));
    assert_eq!(flaw(holding(proto::Kind::Float(f64::NAN).into())), Some(Flaw::NotANumber));
    assert_eq!(
        flaw(Log { metadata: Metadata::with_secret(proto::Kind::Float(f64::NAN)), ..Log::default() }.event()),
        Some(Flaw::NotANumber)
    );
    for (seconds, nanos) in [(0, -1), (0, 1_000_000_000), (i64::MAX, 0)] {
        assert_eq!(flaw(holding(proto::Value::time(seconds, nanos))), Some(Flaw::BadTime));
    }
    assert_eq!(flaw(Metric::default().event()), Some(Flaw::NoMetricValue));
    assert_eq!(flaw(sketch(vec![1], vec![]).event()), Some(Flaw::NoMetricValue));
    assert_eq!(flaw(b"\x0a\x05\x0a\x03\x0a\x01\xff".to_vec()), Some(Flaw::NotUtf8));
    for fine in [
        Log::default().event(),
        holding(proto::Value::time(59, 1_500_000_000)),
        Metric::gauge("g", f64::NAN, 0).event(),
        sketch(vec![1], vec![2]).event(),
    ] {
        assert_eq!(flaw(fine), None);
    }
}

#[test]
fn the_depth_limit_is_that_of_the_decoder() {
    let in_arrays =
        |depth, core| (0..depth).fold(core, |inner, _| proto::Kind::Array(proto::Array { items: vec![inner] }).into());
    for (objects, arrays) in (28..36).flat_map(|objects| (0..4).map(move |arrays| (objects, arrays))) {
        for core in [json!(1).into(), json!({}).into(), proto::Value::time(1, 1)] {
            let value = proto::nested(objects, in_arrays(arrays, core));
            for log in [Log::new(value.clone()), Log { metadata: Metadata::with_secret(value), ..Log::default() }] {
                let bytes = log.event();
                let decodes = proto::Request::decode(&proto::request(std::slice::from_ref(&bytes))[..]).is_ok();
                assert_eq!(
                    weigh(event(&bytes)).err(),
                    (!decodes).then_some(Flaw::TooDeep),
                    "{objects} objects, {arrays} arrays"
                );
            }
        }
    }
}

#[test]
fn an_event_too_deep_to_place_is_still_whole_as_json() {
    let deep = |depth| Log::new(proto::nested(depth, json!(1).into())).event();
    assert!(crate::event::json::is_valid(&event(&deep(128)).json()) && read(&deep(128), ".b").is_none());
    assert_eq!(event(&deep(129)).field(&path(".b")).unwrap_err().code, Code::InvalidEvent);
    assert_eq!(event(&deep(200)).json(), format!("{}1{}", "{\"a\":".repeat(200), "}".repeat(200)).as_bytes());
}

#[test]
fn a_request_is_read_in_place_or_not_at_all() {
    let events = [proto::log(json!({"long": "x".repeat(20_000)})), Vec::new(), latency().event()];
    let request = proto::request(&events);
    assert!(
        read_request(request.clone()).unwrap().iter().map(|event| event.bytes).eq(events.iter().map(Vec::as_slice))
    );
    assert!(read_request(request[..request.len() - 1].to_vec()).is_none());
}

#[cfg(feature = "vrl")]
mod remap {
    use super::*;
    use crate::event::Batch;
    use crate::key::Program;

    fn remap(source: &str, bytes: &[u8]) -> Result<Vec<proto::Event>, String> {
        let mut out = Batch::new();
        Program::compile(source, true, usize::MAX)
            .unwrap()
            .remap(event(bytes), 0, &mut out)
            .map_err(|problem| problem.message.clone())?;
        Ok(out.iter().map(|event| proto::decode(event.bytes)).collect())
    }

    #[test]
    fn keeps_types_secrets_and_what_it_does_not_know() {
        let log = Log {
            metadata: Metadata::with_secret(json!({"m": 1})),
            future: "kept".into(),
            ..Log::new(json!({"f": 1.0, "i": 1}))
        };
        let log = log
            .with("raw", proto::Kind::Bytes(vec![0xff]))
            .with("new", proto::nested(1, proto::Kind::Future("x".into()).into()));
        let log = log.with("at", proto::nested(1, proto::Value::time(7, 1)));
        let made = remap(".copy = .at.a; %n = %m", &log.clone().event()).unwrap().remove(0).log.unwrap();
        let metadata = json!({"m": 1, "n": 1});
        let wanted =
            Log { metadata: Metadata::with_secret(metadata.clone()), old_metadata: Some(metadata.into()), ..log };
        assert_eq!(made, wanted.with("copy", proto::Value::time(7, 1)));
    }

    #[test]
    fn a_body_that_is_not_an_object_survives_without_log_namespace() {
        let bodies = |metadata| {
            let log = Log { metadata: Metadata::with_secret(metadata), ..Log::new(json!({"all": [{"a": 1}, 2]})) };
            remap(". = .all", &log.event())
                .unwrap()
                .into_iter()
                .map(|event| event.log.unwrap().json())
                .collect::<Vec<_>>()
        };
        assert_eq!(bodies(json!({})), [json!({"a": 1}), json!({"message": 2})]);
        assert_eq!(bodies(json!({"vector": {}})), [json!({"a": 1}), json!(2)]);
    }

    #[test]
    fn changes_a_metric_or_says_why_not() {
        let source = ".name = \"ms\"; .value = 3; .tags.n = 5; del(.tags.role); del(.namespace)";
        let made = remap(source, &latency().event()).unwrap().remove(0).metric.unwrap();
        let wanted = Metric { metadata: latency().metadata, ..Metric::gauge("ms", 3.0, 60) };
        assert_eq!(made, wanted.tagged("host", &[Some("a")]).tagged("bare", &[None]).tagged("n", &[Some("5")]));
        assert!(remap(".region = 1", &latency().event()).unwrap_err().contains("put it under .tags"));
    }
}
