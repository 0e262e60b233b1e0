//! Each operator, on Vector's events.

use serde_json::{Value as Json, json};

use crate::peer::{Client, Server};
use crate::process::{Stage, sink};
use crate::proto::{self, Log, Metadata, Metric, Value};

fn through(transform: &str, events: &[Vec<u8>]) -> Vec<Vec<u8>> {
    let server = Server::start();
    let mut stage = Stage::start(&format!("[[transforms]]\n{transform}\n{}", sink(server.address)));
    Client::new(stage.address).push(events).unwrap();
    stage.process.terminate();
    server.events()
}

fn bodies(events: Vec<Vec<u8>>) -> Vec<Json> {
    events.iter().map(|event| proto::json(event)).collect()
}

fn request(seconds: i64, path: &str, ms: i64) -> Vec<u8> {
    Log::new(json!({"path": path, "ms": ms})).with("timestamp", Value::time(seconds, 1)).event()
}

fn time(seconds: i64) -> Json {
    json!({"time": [seconds, 1]})
}

#[test]
fn remap_select_and_computed_keys() {
    let chain = "type = 'remap'\nsource = '.second = to_unix_timestamp(timestamp!(.timestamp))'\n\
        [[transforms]]\ntype = 'reorder'\nsort_paths = [{ vrl = '0 - int!(.ms)' }]\nmax_events = 9\nwhen = '.path != \"/skip\"'\n\
        [[transforms]]\ntype = 'select'\npaths = ['.second', '.timestamp']";
    let got = through(chain, &[request(1, "/", 5), request(2, "/", 7), request(3, "/skip", 0)]);
    assert_eq!(bodies(got), [3, 2, 1].map(|second| json!({"second": second, "timestamp": time(second)})));
}

#[test]
fn sort_orders_each_window() {
    let events = [request(1, "/", 9), request(61, "/", 1), request(2, "/", 3)];
    let got = through(&format!("type = 'sort'\nsort_paths = ['.ms']\n{MINUTES}"), &events);
    assert_eq!(got, [2, 0, 1].map(|at| events[at].clone()));
}

const MINUTES: &str = "window = { type = 'tumbling', size = '1m', time_path = '.timestamp', allowed_lateness = '5m' }";

fn first_minute(rank: u32) -> Json {
    json!({"rank": rank, "start": "1970-01-01T00:00:00Z", "end": "1970-01-01T00:01:00Z"})
}

#[test]
fn top_k_ranks_metrics_in_their_metadata() {
    let gauge = |host, value, metadata| {
        Metric { metadata: Metadata::with_secret(metadata), ..Metric::gauge("load", value, 5) }
            .tagged("host", &[Some(host)])
    };
    let events = [("a", 1.0), ("a", 3.0), ("a", 2.0)].map(|(host, value)| gauge(host, value, json!({})).event());
    let got =
        through(&format!("type = 'top_k'\nk = 2\nsort_paths = ['.value']\ngroup_by = ['.tags']\n{MINUTES}"), &events);
    let got: Vec<_> = got.iter().map(|event| proto::decode(event).metric.unwrap()).collect();
    assert_eq!(got, [(3.0, 1), (2.0, 2)].map(|(value, rank)| gauge("a", value, json!({"top_k": first_minute(rank)}))));
}

#[test]
fn a_row_of_totals_is_a_log_at_the_end_of_its_window() {
    let totals =
        "type = 'top_k'\nk = 1\naggregate_by = ['.path']\naggregates = { ms = { sum = '.ms' } }\nsort_paths = ['.ms']";
    let got =
        through(&format!("{totals}\n{MINUTES}"), &[request(1, "/a", 2), request(2, "/b", 3), request(3, "/a", 2)]);
    assert_eq!(bodies(got), [json!({"path": "/a", "ms": 4, "top_k": first_minute(1), "timestamp": {"time": [60, 0]}})]);
}

#[test]
fn a_late_log_is_flagged_or_clamped() {
    let events = [request(5, "/", 0), request(6, "/", 0), request(1, "/late", 0)];
    let late = |fate: &str| {
        let got = through(
            &format!("type = 'reorder'\nsort_paths = ['.timestamp']\nmax_events = 1\non_late = '{fate}'"),
            &events,
        );
        bodies(got).remove(1)
    };
    assert_eq!(late("flag"), json!({"path": "/late", "ms": 0, "timestamp": time(1), "late": true}));
    assert_eq!(late("clamp"), json!({"path": "/late", "ms": 0, "timestamp": time(5), "clamped_from": time(1)}));
}
