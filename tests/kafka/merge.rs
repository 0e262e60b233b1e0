//! `merge_partitions`.

use std::time::Duration;

use rdkafka::Message;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use serde_json::json;

use crate::cluster::client;
use crate::peer::eventually;
use crate::{Cluster, Form, Site, failure, numbers, on_both, value};

on_both!(partitions_that_are_hours_apart_come_in_one_order, a_quiet_partition_is_given_up_on_and_windows_merge_too);

const START: u64 = 1_700_000_000_000;

fn merging(limit: &str) -> String {
    format!(
        "merge_partitions = true\n[[transforms]]\ntype = 'reorder'\nsort_paths = ['.ts']\nrange = '5s'\nsource_timeout = '2s'\n\
         max_hold = '5s'\nmemory_limit = '{limit}'\n"
    )
}

/// Partition `p` starts `p` hours in, and covers two hours, a little out of order.
fn fill(site: &Site, each: u64, padding: usize) {
    let (topic, pad, mut random) = (site.cluster.name("in"), "x".repeat(padding), fastrand::Rng::with_seed(3));
    for partition in 0..site.partitions {
        for n in 0..each {
            let ts = START + partition as u64 * 3_600_000 + n * 7_200_000 / each + random.u64(..4000);
            let value = format!(r#"{{"ts":{ts},"pad":"{pad}"}}"#);
            site.cluster.send(BaseRecord::to(&topic).partition(partition).payload(value.as_bytes()));
        }
    }
    site.cluster.flush();
}

fn assert_in_order(reader: &crate::cluster::Reader, count: u64) {
    let mut last = 0;
    for record in (0..count / 1000).flat_map(|_| reader.take(1000)) {
        let ts = value(&record)["ts"].as_u64().unwrap();
        assert!(std::mem::replace(&mut last, ts) <= ts && record.partition() == 0);
    }
    reader.assert_ended();
}

fn partitions_that_are_hours_apart_come_in_one_order(cluster: Cluster) {
    let site = Site::new(cluster, 3);
    fill(&site, 5000, 50);
    let reader = site.cluster.reader("out", 0..3);
    for form in [Form::Journal, Form::Group] {
        let mut worker = site.start("worker", form, &merging("100M"));
        assert_in_order(&reader, 15_000);
        worker.terminate();
        assert!(!worker.log().contains("warning"), "{}", worker.log());
    }
}

fn a_quiet_partition_is_given_up_on_and_windows_merge_too(cluster: Cluster) {
    let site = Site::new(cluster, 3);
    for partition in [1, 2] {
        let event = |second: u64| json!({"n": second, "ts": START + second * 1000});
        site.cluster.produce("in", partition, (0..300).map(|n| event(2 * n + partition as u64 - 1)));
    }
    let rest = "merge_partitions = true\n[[transforms]]\ntype = 'sort'\nsort_paths = ['.n']\n\
                window = { type = 'tumbling', size = '10s', time_path = '.ts', allowed_lateness = '0s', idle_timeout = '2s' }";
    let mut worker = site.start("worker", Form::Journal, rest);
    assert!(numbers(&site.cluster.reader("out", [0]).take(600)).into_iter().eq(0..600));
    worker.terminate();
    let unmerged = failure(site.start("worker", Form::Journal, crate::HOLD_TEN));
    assert!(unmerged.contains("was made with another `merge_partitions`"), "{unmerged}");
}

/// `KAFKA_RECORDS` sets its size, at 400 bytes a record.
#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn a_backlog_merges_within_the_budget_and_through_a_kill() {
    let (site, each) = (Site::new(Cluster::real(), 12), crate::chaos::records() / 12_000 * 1000);
    fill(&site, each, 370);
    let first = site.start("first", Form::Group, &merging("100M"));
    eventually("some progress", || (site.cluster.progress("in", 12) > 0).then_some(()));
    let spare = site.start("spare", Form::Group, &merging("100M"));
    drop(first);
    assert_in_order(&site.cluster.reader("out", 0..12), 12 * each);
    println!("{} records, and a peak of {} MiB", 12 * each, spare.peak());
    assert!(!spare.log().contains("warning") && spare.peak() < 200, "{} MiB: {}", spare.peak(), spare.log());
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn an_open_transaction_is_waited_for_past_the_timeout() {
    let (site, wait) = (Site::new(Cluster::real(), 2), Duration::from_secs(30));
    let event = |n: u64| json!({"n": n, "ts": START + n * 1000});
    let writer: BaseProducer = client(&site.cluster.servers, &[("transactional.id", &site.cluster.name("writer"))]);
    writer.init_transactions(wait).and_then(|()| writer.begin_transaction()).unwrap();
    for value in (0..50).map(|n| event(2 * n).to_string()) {
        writer.send(BaseRecord::<(), _>::to(&site.cluster.name("in")).partition(0).payload(&value)).unwrap();
    }
    writer.flush(wait).unwrap();
    site.cluster.produce("in", 1, (0..50).map(|n| event(2 * n + 1)));
    let worker = site.start("worker", Form::Journal, &merging("100M"));
    worker.wait_for_log("has more to be read");
    writer.commit_transaction(wait).unwrap();
    assert!(numbers(&site.cluster.reader("out", [0]).take(100)).into_iter().eq(0..100));
}

#[test]
fn the_end_of_a_burst_on_the_mock_is_waited_for_once() {
    let site = Site::new(Cluster::mock(), 2);
    let rest = "merge_partitions = true\n[[transforms]]\ntype = 'reorder'\nsort_paths = ['.ts']\nrange = '1s'\nsource_timeout = '20s'";
    let (worker, reader) = (site.start("worker", Form::Journal, rest), site.cluster.reader("out", [0]));
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    for n in 0..40 {
        site.cluster.produce("in", n % 2, [json!({"n": n, "ts": now()})]);
        std::thread::sleep(Duration::from_millis(100));
    }
    let ended = now();
    assert!(numbers(&reader.take(40)).into_iter().eq(0..40));
    assert!(now() - ended < 39_000, "it took two timeouts: {}", worker.log());
}
