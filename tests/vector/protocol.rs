//! What each end says and does on the wire.

use std::fs;
use std::process::Command;

use serde_json::json;
use tempfile::TempDir;
use tonic::Code;
use tonic::codec::CompressionEncoding;

use crate::peer::{Client, PUSH_EVENTS, Server, free_address};
use crate::process::{PASS, Process, STREAMSORT, Stage, reorder, sink};
use crate::proto::{self, Log, Metadata, Metric, SECRET, Trace, Value};

fn numbered(n: i64) -> Vec<u8> {
    proto::log(json!({"n": n}))
}

fn relay() -> (Stage, Client, Server) {
    let server = Server::start();
    let stage = Stage::start(&format!("{PASS}{}", sink(server.address)));
    let client = Client::new(stage.address);
    (stage, client, server)
}

#[test]
fn events_are_acknowledged_while_held_and_leave_in_order_with_their_bytes() {
    let server = Server::start();
    let mut stage = Stage::start(&format!("{}{}", reorder(".timestamp"), sink(server.address)));
    let log = |nanos| {
        Log { metadata: Metadata::with_secret(json!({})), future: "kept".into(), ..Log::default() }
            .with("timestamp", Value::time(5, nanos))
    };
    let trace = Trace { fields: log(3).fields, metadata: None };
    let ordered = [Metric::gauge("load", 0.5, 5).event(), log(1).event(), log(2).event(), trace.event()];
    let client = Client::new(stage.address);
    for at in [3, 2, 0, 1] {
        client.push(&ordered[at..=at]).unwrap();
    }
    assert!(server.events().is_empty());
    stage.process.terminate();
    assert_eq!(server.events(), ordered);
}

#[test]
fn is_healthy_and_takes_events_while_its_sink_is_down() {
    let address = free_address();
    let stage = Stage::start(&format!("{PASS}{}", sink(address)));
    let client = Client::new(stage.address);
    assert_eq!(client.health().unwrap(), b"");
    client.push(&[]).unwrap();
    let events: Vec<_> = (0..20).map(numbered).collect();
    events.chunks(1).for_each(|request| client.push(request).unwrap());
    stage.process.wait_for_log("check that a `vector` source listens there");
    let server = Server::start_at(address);
    assert_eq!(server.wait_for(20), events);
    assert!(server.requests().len() <= 2, "what waits goes in one request");
}

#[test]
fn takes_each_compression_and_more_than_the_usual_limit_of_grpc() {
    let (_stage, mut client, server) = relay();
    let events: Vec<_> = (0..3).map(|n| proto::log(json!({"n": n, "text": "x".repeat(5 << 20)}))).collect();
    for (event, compression) in
        events.chunks(1).zip([None, Some(CompressionEncoding::Gzip), Some(CompressionEncoding::Zstd)])
    {
        client.compression = compression;
        client.push(event).unwrap();
    }
    assert!(server.wait_for(3) == events);
}

#[test]
fn a_request_that_is_not_taken_gets_a_status_on_which_vector_retries() {
    let (stage, mut client, server) = relay();
    let request = proto::request(&[numbered(1), numbered(2)]);
    let framed = |flag: u8, len: usize, body: &[u8]| [&[flag], &(len as u32).to_be_bytes()[..], body].concat();
    let cut = &request[..request.len() - 1];
    for (coding, body, code, cause) in [
        ("identity", framed(0, request.len(), cut), Code::Aborted, "cut short"),
        ("identity", framed(0, cut.len(), cut), Code::Aborted, "not a list of events"),
        ("identity", Vec::new(), Code::Aborted, "one whole message"),
        ("gzip", framed(1, request.len(), &request), Code::Aborted, "damaged"),
        ("snappy", framed(1, request.len(), &request), Code::FailedPrecondition, "use gzip, zstd or none"),
        ("identity", framed(0, (100 << 20) + 1, &request), Code::ResourceExhausted, "lower batch.max_bytes"),
    ] {
        let status = client.post(coding, body).unwrap();
        assert!(status.code() == code && status.message().contains(cause), "{status}");
    }
    client.compression = Some(CompressionEncoding::Zstd);
    assert_eq!(client.call(PUSH_EVENTS, vec![0; 101 << 20]).unwrap_err().code(), Code::ResourceExhausted);

    client.push(&[numbered(3)]).unwrap();
    assert_eq!(server.wait_for(1), [numbered(3)]);
    assert_eq!(stage.process.log().matches("a request was not taken").count().min(3), 3);
}

#[test]
fn an_outage_is_retried_and_a_rejected_request_is_kept_for_resend() {
    let (mut stage, client, server) = relay();
    [Code::Unavailable, Code::Internal, Code::Unimplemented].into_iter().for_each(|code| server.answer_next(code));
    client.push(&[numbered(1)]).unwrap();
    server.wait_for(1);

    server.answer_next(Code::DataLoss);
    client.push(&[numbered(2), numbered(3)]).unwrap();
    stage.process.wait_for_log("DataLoss");
    client.push(&[numbered(4)]).unwrap();
    stage.process.terminate();
    assert_eq!(server.events(), [1, 4].map(numbered));

    let mut resend =
        Process::spawn(Command::new(STREAMSORT).args(["resend", "-c", "streamsort.toml"]), stage.dir.path(), "resend");
    assert!(resend.wait().success());
    assert_eq!(server.events(), [1, 4, 2, 3].map(numbered));
}

#[test]
fn a_source_with_a_lower_limit_gets_smaller_requests() {
    let (_stage, client, server) = relay();
    server.limit(100);
    let events: Vec<_> = (0..50).map(numbered).collect();
    client.push(&events).unwrap();
    assert_eq!(server.wait_for(50), events);
}

/// Each with a word of the warning that it gets.
pub fn never_deliverable() -> Vec<(Vec<u8>, &'static str)> {
    let holding =
        |value: Value| Log { metadata: Metadata::with_secret(json!({})), ..Log::default() }.with("a", value).event();
    vec![
        (holding(proto::nested(33, json!(1).into())), "nests deeper"),
        (holding(proto::Kind::Float(f64::NAN).into()), "NaN"),
        (holding(Value::time(1, -1)), "negative nanoseconds"),
        (Vec::new(), "neither a log"),
        (Metric::default().event(), "metric with no value"),
    ]
}

#[test]
fn an_event_that_vector_can_never_take_is_kept_and_the_rest_go_on() {
    for (event, cause) in never_deliverable() {
        let (mut stage, client, server) = relay();
        client.push(&[numbered(1), event, numbered(2)]).unwrap();
        stage.process.terminate();
        assert_eq!(server.events(), [1, 2].map(numbered));
        let log = stage.process.log();
        assert!(log.contains(cause) && log.contains("undeliverable") && !log.contains(SECRET), "{log}");
    }
}

#[test]
fn secrets_reach_no_log_error_record_or_json() {
    let outputs = ["main", "late", "errors"]
        .map(|name| format!("[[sinks]]\ntype = 'file'\npath = '{name}.jsonl'\ninput = '{name}'\n"));
    let transforms = "[[transforms]]\ntype = 'remap'\nsource = '.all = %; assert!(.n != 9, encode_json([., %]))'\non_error = 'route'\n\
        [[transforms]]\ntype = 'reorder'\nsort_paths = ['.n', '%no']\nrange = 0\non_late = 'route'\non_error = 'route'\n";
    let mut stage = Stage::start(&format!("{transforms}{}", outputs.concat()));
    let log = |n| Log { metadata: Metadata::with_secret(json!({})), ..Log::new(json!({"n": n})) }.event();
    let metric = Metric { metadata: Metadata::with_secret(json!({})), ..Metric::gauge("load", 1.0, 1) }.event();
    let mut damaged = log(json!(7));
    damaged.push(0xff);
    let events = [log(json!(2)), log(json!(3)), log(json!(1)), log(json!("x")), log(json!(9)), metric, damaged];
    Client::new(stage.address).push(&events).unwrap();
    stage.process.terminate();
    let written = ["main", "late", "errors"]
        .map(|name| fs::read_to_string(stage.dir.path().join(format!("{name}.jsonl"))).unwrap());
    assert_eq!(written.each_ref().map(|text| text.lines().count()), [2, 1, 4]);
    assert!(!written.concat().contains(SECRET) && !stage.process.log().contains(SECRET));
}

#[test]
fn a_file_of_json_feeds_a_vector_sink() {
    let (dir, server) = (TempDir::new().unwrap(), Server::start());
    fs::write(dir.path().join("in.jsonl"), "{\"n\":2,\"f\":1.0}\nnot json\n{\"n\":1,\"o\":{\"a\":[null]}}\n").unwrap();
    server.answer_next(Code::Unavailable);
    let config = format!("[source]\npaths = ['in.jsonl']\n{}{}", reorder(".n"), sink(server.address));
    assert!(Process::streamsort(dir.path(), "streamsort", &config).wait().success());
    let logs: Vec<_> = server.events().iter().map(|event| proto::json(event)).collect();
    assert_eq!(logs, [json!({"message": "not json"}), json!({"n": 1, "o": {"a": [null]}}), json!({"n": 2, "f": 1.0})]);
}

#[test]
fn a_port_that_is_taken_stops_the_start() {
    let (dir, server) = (TempDir::new().unwrap(), Server::start());
    let config = format!("data_dir = 'data'\n[source]\ntype = 'vector'\naddress = '{}'\n{PASS}", server.address);
    let mut process = Process::streamsort(dir.path(), "streamsort", &config);
    assert_eq!(process.wait().code(), Some(1));
    assert!(process.log().contains(&format!("cannot listen on {}", server.address)));
}

#[test]
fn the_example_configurations_are_valid() {
    for file in ["streamsort.toml", "metrics.toml", "scale-out/a.toml", "scale-out/b.toml"] {
        let file = format!("{}/integration/vector/{file}", env!("CARGO_MANIFEST_DIR"));
        let output = Command::new(STREAMSORT).args(["validate", "-c", &file]).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    }
}
