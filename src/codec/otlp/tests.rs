use serde_json::{Value as Json, json};

use super::request::MAX_RECORDS;
use super::*;
use crate::event::{Batch, Event};

fn attribute(key: &str, value: Json) -> Json {
    json!({"key": key, "value": value})
}

fn request(signal: Signal, resource: &str, items: Json) -> Json {
    let (resources, scopes, list) = [
        ("resourceLogs", "scopeLogs", "logRecords"),
        ("resourceMetrics", "scopeMetrics", "metrics"),
        ("resourceSpans", "scopeSpans", "spans"),
    ][signal as usize];
    let resource = json!({"attributes": [attribute("service.name", json!({"stringValue": resource}))]});
    json!({resources: [{"resource": resource, scopes: [{"scope": {"name": "lib"}, list: items, "schemaUrl": "s"}]}]})
}

fn events(signal: Signal, request: &Json) -> Batch {
    read_request(from_json(request.to_string().as_bytes(), signal).unwrap(), signal).unwrap()
}

fn line(event: Event<'_>) -> Json {
    serde_json::from_slice(&file::line(event, &Default::default())).unwrap()
}

fn read(event: Event<'_>, path: &str) -> String {
    event.get(&path.parse().unwrap()).unwrap().map_or("missing".to_owned(), |value| value.to_string())
}

fn log() -> Json {
    let attributes = [
        attribute("z", json!({"bytesValue": "/wA="})),
        attribute("a", json!({"doubleValue": 1.0})),
        attribute(
            "list",
            json!({"arrayValue": {"values": [{"intValue": "-7"}, {"kvlistValue": {"values": [attribute("k", json!({"doubleValue": "NaN"}))]}}]}}),
        ),
    ];
    json!({"observedTimeUnixNano": "1714564801000000002", "severityNumber": 9, "body": {"stringValue": "up"}, "attributes": attributes, "flags": 1, "traceId": "0aff"})
}

fn gauge(attributes: [&str; 2], value: Json) -> Json {
    let mut point =
        json!({"timeUnixNano": "5", "attributes": attributes.map(|key| attribute(key, json!({"boolValue": true})))});
    point.as_object_mut().unwrap().extend(value.as_object().unwrap().clone());
    json!({"name": "load", "unit": "1", "gauge": {"dataPoints": [point]}})
}

#[test]
fn paths_read_each_signal_in_place() {
    let logs = events(Signal::Logs, &request(Signal::Logs, "cart", json!([log()])));
    let spans =
        json!([{"name": "GET", "startTimeUnixNano": 1000000, "endTimeUnixNano": "3500000", "status": {"code": 2}}]);
    let spans = events(Signal::Traces, &request(Signal::Traces, "cart", spans));
    let points = [
        gauge(["a", "b"], json!({"asInt": "-3"})),
        gauge(["b", "a"], json!({"asDouble": 0.5})),
        gauge(["a", "c"], json!({})),
    ];
    let points = events(Signal::Metrics, &request(Signal::Metrics, "cart", json!(points)));
    for (event, path, wanted) in [
        (logs.event(0), ".timestamp", r#""2024-05-01T12:00:01.000000002Z""#),
        (logs.event(0), ".body", r#""up""#),
        (logs.event(0), ".attributes.list[0]", "-7"),
        (logs.event(0), ".trace_id", r#""0aff""#),
        (logs.event(0), ".resource", r#"{"attributes":{"service.name":"cart"}}"#),
        (logs.event(0), ".scope.name", r#""lib""#),
        (logs.event(0), "%series", "missing"),
        (spans.event(0), ".duration_ms", "2.5"),
        (spans.event(0), ".status.code", "2"),
        (spans.event(0), "%signal", r#""traces""#),
        (points.event(0), ".value", "-3"),
        (points.event(1), ".value", "0.5"),
        (points.event(1), ".name", r#""load""#),
    ] {
        assert_eq!(read(event, path), wanted, "{path}");
    }
    let series: Vec<String> = points.iter().map(|point| read(point, "%series")).collect();
    assert!(series[0].starts_with("\"load{") && series[0] == series[1] && series[0] != series[2], "{series:?}");
}

#[test]
fn an_edit_changes_only_what_it_names() {
    let mut wanted = request(Signal::Logs, "cart", json!([log()]));
    let mut event = events(Signal::Logs, &wanted).event(0).to_owned();
    event.bytes.extend([0xf8, 0x07, 0x2a]);
    assert_eq!(line(event.as_event()), wanted);
    event.set(&".attributes.new".parse().unwrap(), 5).unwrap();
    event.set(&r#".resource.attributes."service.name""#.parse().unwrap(), "pay").unwrap();
    event.set(&".timestamp".parse().unwrap(), "1970-01-01T00:00:01Z").unwrap();
    let mut record = log();
    record["timeUnixNano"] = "1000000000".into();
    record["attributes"].as_array_mut().unwrap().push(attribute("new", json!({"intValue": "5"})));
    wanted = request(Signal::Logs, "pay", json!([record]));
    assert_eq!(line(event.as_event()), wanted);
    assert!(
        Parts::of(event.as_event()).unwrap().record.windows(3).any(|field| field == [0xf8, 0x07, 0x2a]),
        "a field that is not known was lost"
    );

    let (points, scratch) = (
        events(Signal::Metrics, &request(Signal::Metrics, "cart", json!([gauge(["a", "b"], json!({"asInt": "3"}))]))),
        &mut Vec::new(),
    );
    let selected = points.event(0).selected(&[".attributes.b".parse().unwrap()], scratch);
    assert_eq!(
        [".attributes", ".value", ".name", ".resource"].map(|path| read(selected, path)),
        [r#"{"b":true}"#, "3", r#""load""#, "{}"]
    );
}

#[cfg(feature = "vrl")]
#[test]
fn vrl_reads_and_writes_records() {
    let run = |source: &str, event: Event<'_>| {
        let mut out = Batch::new();
        crate::key::Program::compile(source, true, 1 << 20)
            .unwrap()
            .remap(event, 0, &mut out)
            .map(|_| line(out.event(0)))
    };
    let logs = request(Signal::Logs, "cart", json!([log()]));
    assert_eq!(
        run(".body = .body; .timestamp = timestamp!(.timestamp)", events(Signal::Logs, &logs).event(0)).unwrap(),
        logs
    );
    assert!(
        run(".severity_number = \"high\"", events(Signal::Logs, &logs).event(0))
            .unwrap_err()
            .message
            .contains("whole number")
    );
    let points =
        events(Signal::Metrics, &request(Signal::Metrics, "cart", json!([gauge(["a", "b"], json!({"asInt": "3"}))])));
    let mut wanted = gauge(["a", "metrics"], json!({"asDouble": 1.5}));
    wanted["name"] = "half".into();
    let source =
        r#".value = int!(.value) / 2; .name = "half"; .metrics = del(.attributes.b) && %signal == "metrics" ?? false"#;
    assert_eq!(run(source, points.event(0)).unwrap(), request(Signal::Metrics, "cart", json!([wanted])));
}

#[test]
fn neighbours_share_a_block_and_a_request_weighs_no_more_than_its_events() {
    let [cart, pay] =
        ["cart", "pay"].map(|name| events(Signal::Logs, &request(Signal::Logs, name, json!([log(), log()]))));
    let (again, mut other) = (events(Signal::Logs, &request(Signal::Logs, "cart", json!([log()]))), Batch::new());
    other.push_json(r#"{"timestamp":"1970-01-01T00:00:01Z","message":"hello","n":1}"#);
    let all = [cart.event(0), again.event(0), pay.event(0), cart.event(1), other.event(0)];
    let ((_, body), mut scales) = (write_request(all.into_iter(), &Default::default()), Scales::default());
    assert!(
        body.len() <= all.iter().map(|event| scales.weigh(*event, &Default::default(), 1000).unwrap().unwrap()).sum()
    );
    assert_eq!(wire::repeated(&body, schema::RESOURCES).count(), 4);
    let back = read_request(body, Signal::Logs).unwrap();
    assert!(back.iter().take(4).map(line).eq(all.into_iter().take(4).map(line)));
    assert_eq!(
        [".body", ".attributes", ".time_unix_nano"].map(|path| read(back.event(4), path)),
        [r#""hello""#, r#"{"n":1}"#, "1000000000"]
    );
}

#[test]
fn a_large_resource_is_held_and_stored_once() {
    let record = json!({"timeUnixNano": "1714564801000000002", "body": {"stringValue": "a short line"}});
    let metric = |index: usize| json!({"name": format!("metric.number.{index}"), "gauge": {"dataPoints": vec![json!({"timeUnixNano": "1", "startTimeUnixNano": "1", "asInt": "1"}); 8]}});
    for (signal, items) in
        [(Signal::Logs, json!(vec![record; 8192])), (Signal::Metrics, (0..1024).map(metric).collect())]
    {
        let body = from_json(request(signal, &"x".repeat(2048), items).to_string().as_bytes(), signal).unwrap();
        let (size, mut stored) = (body.len(), Vec::new());
        let batch = read_request(body, signal).unwrap();
        batch.put(&mut stored).unwrap();
        let batch = batch.into_stored().unwrap();
        assert!(
            batch.len() == 8192 && batch.footprint().max(stored.len()) <= 2 * size,
            "{size}: {}, {}",
            batch.footprint(),
            stored.len()
        );
    }
}

#[test]
fn what_is_cut_deep_or_countless_is_refused() {
    let body = from_json(request(Signal::Logs, "cart", json!([log()])).to_string().as_bytes(), Signal::Logs).unwrap();
    assert!((1..body.len()).all(|len| read_request(body[..len].to_vec(), Signal::Logs).is_err()));
    let wrap = |inner: Vec<u8>, number: &u32| wire::written(|out| wire::put_bytes(*number, &inner, out));
    let deep = [1, 5].repeat(5000).iter().chain(&[5, 2, 2, 1]).fold(Vec::new(), wrap);
    assert!(matches!(read_request(deep, Signal::Logs), Err(Refusal::Malformed(cause)) if cause.contains("nest")));
    let countless = [2, 1].iter().fold([0x12, 0].repeat(MAX_RECORDS + 1), wrap);
    assert!(matches!(read_request(countless, Signal::Logs), Err(Refusal::TooMany(_))));
    for (text, cause) in [
        (r#"{"resourceSpans":[]}"#, "holds traces"),
        (r#"{"resourceLogs":{}}"#, "must be an array"),
        ("{", "cut short"),
        ("[]", "an object"),
    ] {
        assert!(from_json(text.as_bytes(), Signal::Logs).unwrap_err().contains(cause), "{text}");
    }
}
