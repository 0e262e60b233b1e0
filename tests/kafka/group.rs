//! Partitions that move between workers.

use std::time::Duration;

use rdkafka::Message;
use serde_json::json;

use crate::peer::eventually;
use crate::{Cluster, Form, HOLD_TEN, Site, numbers, on_both, shuffled};

on_both!(held_events_move_with_their_partition, a_reload_keeps_what_is_held);

fn held_events_move_with_their_partition(cluster: Cluster) {
    let site = Site::new(cluster, 2);
    let readers = [0, 1].map(|partition| site.cluster.reader("out", [partition]));
    let round = |sent: std::ops::Range<u64>| {
        (0..2).for_each(|partition| site.cluster.produce("in", partition, shuffled(sent.clone())));
        let expected = sent.start.saturating_sub(10)..sent.end - 10;
        readers.iter().for_each(|reader| {
            assert!(numbers(&reader.take(expected.clone().count())).into_iter().eq(expected.clone()))
        });
    };
    let mut first = site.start("first", Form::Group, HOLD_TEN);
    round(0..50);
    let second = site.start("second", Form::Group, HOLD_TEN);
    second.wait_for_log("serving, with 10 events held");
    round(50..100);
    first.terminate();
    round(100..150);
    // The mock shows what was not committed, so the kill waits for the commit.
    eventually("the lag to be shown", || (site.cluster.progress("in", 2) == 300).then_some(()));
    drop(second);
    let _third = site.start("third", Form::Group, HOLD_TEN);
    round(150..200);
    readers[0].assert_ended();
}

fn a_reload_keeps_what_is_held(cluster: Cluster) {
    let site = Site::new(cluster, 1);
    let (worker, reader) = (site.start("worker", Form::Group, HOLD_TEN), site.cluster.reader("out", [0]));
    site.cluster.produce("in", 0, shuffled(0..30));
    assert!(numbers(&reader.take(20)).into_iter().eq(0..20));
    worker.reload(&site.config(Form::Group, &HOLD_TEN.replace("10", "3")), "was reloaded");
    eventually("the partition", || (worker.log().matches("serving").count() == 2).then_some(()));
    site.cluster.produce("in", 0, [json!({"n": 30})]);
    assert!(numbers(&reader.take(8)).into_iter().eq(20..28));
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn a_partition_that_is_added_is_served() {
    let site = Site::new(Cluster::real(), 1);
    let worker = site.start("worker", Form::Group, HOLD_TEN);
    worker.wait_for_log("serving");
    site.cluster.widen("out", 2);
    site.cluster.widen("in", 2);
    worker.wait_for_log("partition 1: serving");
    assert!(site.cluster.has_partition("in", 1));
    site.cluster.produce("in", 1, shuffled(0..30));
    assert!(numbers(&site.cluster.reader("out", [1]).take(20)).into_iter().eq(0..20));
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn the_state_topic_does_not_grow_with_the_input() {
    let site = Site::new(Cluster::real(), 1);
    let _worker = site.start("worker", Form::Group, &HOLD_TEN.replace("10", "1000"));
    let (reader, pad) = (site.cluster.reader("out", [0]), "x".repeat(2000));
    site.cluster.produce("in", 0, (0..100_000).map(|n| format!(r#"{{"n":{n},"pad":"{pad}"}}"#)));
    (0..99).for_each(|_| drop(reader.take(1000)));
    eventually("two checkpoints at most, of 2 MB each", || {
        let state = site.cluster.reader("state", [0]);
        let sizes = std::iter::from_fn(|| Some(state.next(Duration::from_secs(1))?.payload()?.len()));
        (2_000_000..5_000_000).contains(&sizes.sum::<usize>()).then_some(())
    });
    assert!(site.cluster.offsets("state", 0).0 > 400);
}
