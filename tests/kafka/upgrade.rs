//! The state that the first release left in its topic, which every later one must carry on from.
//!
//! Its worker held ten events. It read 30 and was stopped, and then read 20 more and was stopped again, or killed. Each line of a
//! fixture is a committed record of the state topic: its key, and its value in base64.

use base64::prelude::{BASE64_STANDARD, Engine};
use rdkafka::producer::BaseRecord;

use crate::{Cluster, Form, HOLD_TEN, Site, numbers, shuffled};

/// Gives what the worker has said.
fn carries_on(fixture: &str, first: u64) -> String {
    let site = Site::new(Cluster::mock().with_prefix("stored"), 1);
    // A new state would place its keys by hash in this.
    site.cluster.create("wide", 3, &[]);
    let state = site.cluster.name("state");
    for (key, value) in fixture.lines().map(|line| line.split_once(' ').unwrap()) {
        site.cluster.send(
            BaseRecord::to(&state).partition(0).key(key.as_bytes()).payload(&BASE64_STANDARD.decode(value).unwrap()),
        );
    }
    site.cluster.produce("in", 0, shuffled(0..50));
    let input = site.cluster.name("in");
    for event in shuffled(50..100).map(|event| event.to_string()) {
        site.cluster.send(BaseRecord::to(&input).partition(0).key(event.as_bytes()).payload(event.as_bytes()));
    }
    site.cluster.flush();
    let (worker, reader) =
        (site.start_with("worker", Form::Group, HOLD_TEN, &[("-out'", "-wide'")]), site.cluster.reader("wide", [0]));
    assert!(numbers(&reader.take(90 - first as usize)).into_iter().eq(first..90));
    reader.assert_ended();
    worker.log()
}

#[test]
fn after_a_clean_stop_the_mock_gets_each_record_once() {
    assert!(!carries_on(include_str!("../fixtures/kafka-state-format-1/stopped.txt"), 40).contains("warning"));
}

#[test]
fn after_a_crash_the_mock_gets_again_what_followed_the_checkpoint() {
    assert!(carries_on(include_str!("../fixtures/kafka-state-format-1/killed.txt"), 20).contains("may come twice"));
}
