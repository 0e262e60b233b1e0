//! Requests that were captured from Vector 0.57. `VECTOR_CAPTURES` names their folder.
//!
//! Each holds five events, which in order of time are those at 1, 4, 3, 2 and 0.

use std::path::PathBuf;

use serde_json::{Value as Json, json};

use crate::peer::{Client, PUSH_EVENTS, Server};
use crate::process::{Stage, reorder, sink};
use crate::proto;

const ORDER: [usize; 5] = [1, 4, 3, 2, 0];

/// What shows which of the five an event is.
type Mark = fn(usize) -> Json;

#[test]
#[ignore = "needs VECTOR_CAPTURES"]
fn captured_requests_leave_in_order_with_their_bytes_and_as_json() {
    let folder = PathBuf::from(std::env::var_os("VECTOR_CAPTURES").expect("set VECTOR_CAPTURES"));
    let cases: [(_, _, _, Mark); 3] = [
        ("logs.bin", ".timestamp", "/n", |n| json!(n)),
        ("metrics.bin", ".timestamp", "/tags/n", |n| json!(n.to_string())),
        ("namespaced.bin", "%event_time", "", |n| json!(format!("line {n}"))),
    ];
    for (file, key, pointer, wanted) in cases {
        let (request, server) = (std::fs::read(folder.join(file)).unwrap(), Server::start());
        let mut stage = Stage::start(&format!("{}{}[[sinks]]\ntype = 'stdout'", reorder(key), sink(server.address)));
        Client::new(stage.address).call(PUSH_EVENTS, request.clone()).unwrap();
        stage.process.terminate();
        let events = proto::events(&request);
        assert_eq!(server.events(), ORDER.map(|at| events[at].clone()), "{file}");
        let lines = stage.process.wait_for_lines(5);
        assert_eq!(
            lines.iter().map(|line| line.pointer(pointer).unwrap().clone()).collect::<Vec<_>>(),
            ORDER.map(wanted),
            "{file}"
        );
    }
}
