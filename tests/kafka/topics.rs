//! Several topics, other numbers of partitions, and stretches of time.

use std::collections::BTreeMap;
use std::thread::sleep;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::message::OwnedMessage;
use rdkafka::producer::BaseRecord;
use serde_json::json;

use crate::peer::eventually;
use crate::process::Process;
use crate::{Cluster, Form, HOLD_TEN, Site, failure, numbers, on_both, shuffled, value};

on_both!(topics_merge_or_go_partition_by_partition, keys_are_placed_as_java_places_them);

const START: u64 = 1_700_000_000_000;
const BY_TIME: &str = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.ts']\nrange = '1s'\nsource_timeout = '2s'\n";

/// Event `n` is ten milliseconds after the one before. Each ten of a topic come in reverse.
fn fill(site: &Site, topics: &[&str], count: u64) {
    let names: Vec<String> = topics.iter().map(|topic| site.cluster.name(topic)).collect();
    for n in (0..count).map(|n| n / 10 * 10 + 9 - n % 10) {
        let (key, value) = (format!("key-{}", n % 101), json!({"n": n, "ts": START + n * 10}).to_string());
        let record = BaseRecord::to(&names[n as usize % names.len()]).timestamp((START + n * 10) as i64);
        site.cluster.send(record.key(key.as_bytes()).payload(value.as_bytes()));
    }
    site.cluster.flush();
}

/// The change that makes a source read `topics`.
fn reading(site: &Site, topics: &str) -> (String, String) {
    (
        format!("topic = '{}'", site.cluster.name("in")),
        format!("topics = {}", topics.replace('@', &site.cluster.name(""))),
    )
}

/// Each number comes once, and they rise within each `stream`.
#[track_caller]
fn assert_ordered<K: Ord>(records: &[OwnedMessage], stream: impl Fn(&OwnedMessage) -> K) {
    let (mut all, mut last) = (numbers(records), BTreeMap::new());
    records.iter().zip(&all).for_each(|(record, n)| assert!(last.insert(stream(record), *n) < Some(*n), "{n}"));
    all.sort_unstable();
    assert!(all.into_iter().eq(0..records.len() as u64));
}

fn topics_merge_or_go_partition_by_partition(cluster: Cluster) {
    let site = Site::new(cluster, 3);
    [("in-a", 3), ("in-b", 2)].into_iter().for_each(|(topic, partitions)| site.cluster.create(topic, partitions, &[]));
    fill(&site, &["in-a", "in-b"], 3000);
    let reader = site.cluster.reader("out", 0..3);
    let (old, new) = reading(&site, "'^@in-.*'");
    let rest = format!("merge_partitions = true\n{BY_TIME}[[transforms]]\ntype = 'remap'\nsource = '.topic = %topic'");
    let mut merged = site.start_with("merged", Form::Journal, &rest, &[(&old, &new)]);
    let records = reader.take(3000);
    assert_ordered(&records, |_| ());
    assert_eq!(value(&records[1])["topic"], site.cluster.name("in-b"));
    merged.terminate();
    let (old, new) = reading(&site, "['@in-b', '@in-a']");
    let _apart = site.start_with("apart", Form::Group, BY_TIME, &[(&old, &new)]);
    let records = reader.take(3000);
    assert_ordered(&records, Message::partition);
    assert!(records.iter().any(|record| record.partition() == 2));
}

fn keys_are_placed_as_java_places_them(cluster: Cluster) {
    let site = Site::new(cluster, 2);
    site.cluster.create("wide", 7, &[]);
    // Java's client gives these keys these hashes.
    let hashes = [
        ("21", -973_932_308),
        ("foobar", -790_332_482),
        ("a-little-bit-long-string", -985_981_536),
        ("abc", 479_470_107),
    ];
    let topic = site.cluster.name("in");
    hashes
        .iter()
        .for_each(|(key, _)| site.cluster.send(BaseRecord::to(&topic).partition(0).key(key.as_bytes()).payload(b"{}")));
    site.cluster.produce("in", 1, ["{}"]);
    let reader = site.cluster.reader("wide", 0..7);
    for form in [Form::Journal, Form::Group] {
        let _worker =
            site.start_with("worker", form, "[[transforms]]\ntype = 'select'\npaths = ['.']", &[("-out'", "-wide'")]);
        for record in reader.take(5) {
            let hash = hashes.iter().find(|(key, _)| record.key() == Some(key.as_bytes()));
            assert_eq!(record.partition(), hash.map_or(1, |(_, hash)| (hash & i32::MAX) % 7));
        }
    }
}

/// Keeps three workers running while it kills six.
fn with_kills(start: impl Fn(&str) -> Process) -> Vec<Process> {
    let (mut workers, mut random) = (Vec::from_iter(["a", "b", "c"].map(&start)), fastrand::Rng::with_seed(5));
    for kill in 0..6 {
        let serving = || workers.iter().position(|worker| worker.log().contains("serving"));
        let victim = eventually("a worker to serve", serving);
        sleep(Duration::from_millis(random.u64(200..900)));
        workers[victim] = start(&kill.to_string());
    }
    workers
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn three_topics_of_twelve_partitions_become_one_order_through_kills() {
    let (site, count) = (Site::new(Cluster::real(), 1), crate::chaos::records());
    ["in-a", "in-b", "in-c"].into_iter().for_each(|topic| site.cluster.create(topic, 12, &[]));
    fill(&site, &["in-a", "in-b", "in-c"], count);
    let ((old, new), rest) = (reading(&site, "'^@in-'"), format!("merge_partitions = true\n{BY_TIME}"));
    let _workers = with_kills(|name| site.start_with(name, Form::Group, &rest, &[(&old, &new)]));
    let reader = site.cluster.reader("out", [0]);
    assert_ordered(&reader.take(count as usize), |_| ());
    reader.assert_ended();
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn four_partitions_go_to_eight_and_to_one_through_kills() {
    let (site, count) = (Site::new(Cluster::real(), 4), crate::chaos::records());
    [("eight", 8), ("one", 1)].into_iter().for_each(|(topic, partitions)| site.cluster.create(topic, partitions, &[]));
    fill(&site, &["in"], count);
    let rest = format!("{BY_TIME}[[sinks]]\n{}", site.cluster.options("one"));
    let _workers = with_kills(|name| site.start_with(name, Form::Group, &rest, &[("-out'", "-eight'")]));
    for reader in [site.cluster.reader("eight", 0..8), site.cluster.reader("one", [0])] {
        let records = reader.take(count as usize);
        assert_ordered(&records, |record| record.key().map(Vec::from));
        let places = BTreeMap::from_iter(records.iter().map(|record| ((record.key(), record.partition()), ())));
        assert_eq!(places.len(), 101);
        reader.assert_ended();
    }
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn an_input_that_grows_before_its_output_waits_for_it_also_through_a_restart() {
    for form in [Form::Group, Form::Journal] {
        let site = Site::new(Cluster::real(), 1);
        let (mut first, reader) = (site.start("first", form, HOLD_TEN), site.cluster.reader("out", [0]));
        site.cluster.produce("in", 0, shuffled(0..30));
        reader.take(20);
        site.cluster.widen("in", 2);
        eventually("the partition", || site.cluster.has_partition("in", 1).then_some(()));
        site.cluster.produce("in", 1, shuffled(0..30));
        first.wait_for_log(if form == Form::Group { "has too few partitions" } else { "restart to read all" });
        first.terminate();
        let second = site.start("second", form, HOLD_TEN);
        second.wait_for_log("has too few partitions");
        site.cluster.produce("in", 0, shuffled(30..40));
        assert!(numbers(&reader.take(10)).into_iter().eq(20..30));
        site.cluster.widen("out", 2);
        eventually("the partition", || site.cluster.has_partition("out", 1).then_some(()));
        assert!(numbers(&site.cluster.reader("out", [1]).take(20)).into_iter().eq(0..20));
    }
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn a_topic_that_comes_later_is_read_and_a_group_does_not_start_over_unasked() {
    let site = Site::new(Cluster::real(), 1);
    let ((old, new), named) = (reading(&site, "'^@in'"), format!("state_topic = '{}'", site.cluster.name("state")));
    let usual = format!("streamsort-{}-{}", site.cluster.name("group"), site.cluster.name("in"));
    let mut single = site.start_with("single", Form::Group, HOLD_TEN, &[(&named, "")]);
    site.cluster.produce("in", 0, shuffled(0..30));
    let reader = site.cluster.reader("out", [0]);
    reader.take(20);
    single.terminate();
    let told = failure(site.start_with("several", Form::Group, HOLD_TEN, &[(&old, &new), (&named, "")]));
    assert!(told.contains(&format!("set state_topic = \"{usual}\"")), "{told}");
    let rest = format!("{HOLD_TEN}source_timeout = '1s'");
    let several =
        site.start_with("several", Form::Group, &rest, &[(&old, &new), (&named, &format!("state_topic = '{usual}'"))]);
    several.wait_for_log("serving, with 10 events held");
    site.cluster.widen("out", 2);
    site.cluster.create("in-2", 2, &[]);
    site.cluster.produce("in-2", 0, shuffled(30..50));
    site.cluster.produce("in-2", 1, shuffled(0..20));
    assert!(numbers(&reader.take(20)).into_iter().eq(20..40));
    assert!(numbers(&site.cluster.reader("out", [1]).take(10)).into_iter().eq(0..10));
}

fn print(site: &Site, options: &str, transform: &str) -> Vec<u64> {
    let config = format!("[source]\n{}{options}\n[[transforms]]\n{transform}", site.cluster.options("in"));
    let mut process = Process::streamsort(site.dir.path(), "print", &config);
    assert!(process.wait().success() && !process.log().contains("warning"), "{}", process.log());
    let printed = std::fs::read_to_string(site.dir.path().join("print.out")).unwrap();
    printed
        .lines()
        .map(|line| serde_json::from_str::<serde_json::Value>(line).unwrap()["n"].as_u64().unwrap())
        .collect()
}

const SORT: &str = "type = 'sort'\nsort_paths = ['%timestamp']";

#[test]
fn the_mock_is_printed_until_a_time() {
    let site = Site::new(Cluster::mock(), 3);
    fill(&site, &["in"], 3000);
    assert!(print(&site, "until = 2023-11-14T22:13:40.05Z", SORT).into_iter().eq(0..2005));
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn ten_minutes_are_printed_in_order_and_a_worker_starts_from_a_time() {
    let site = Site::new(Cluster::real(), 5);
    fill(&site, &["in"], 100_000);
    let stretch = "since = '2023-11-14 22:15:00.05'\nuntil = '2023-11-14T23:25:00.05+01:00'";
    for transform in [SORT, "type = 'reorder'\nsort_paths = ['.ts']\nrange = '1s'"] {
        assert!(print(&site, stretch, transform).into_iter().eq(10_005..70_005));
    }
    assert!(print(&site, "since = '1h'\nuntil = '1s'", SORT).is_empty());
    let _worker = site.start("worker", Form::Group, &format!("since = 1700000990\n{BY_TIME}"));
    let mut got = numbers(&site.cluster.reader("out", 0..5).take(1000));
    got.sort_unstable();
    assert!(got.into_iter().eq(99_000..100_000));
}
