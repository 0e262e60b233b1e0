//! Each operator, on Vector's events.

use serde_json::{Value as Json, json};

use crate::peer::{Client, Server};
use crate::process::{Stage, sink};
use crate::proto::{self, Log, Value};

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
