//! Three workers share twelve partitions, through twenty kills, a freeze past the session, and a restart of the broker.
//!
//! `KAFKA_RECORDS` sets the number of records. The broker is restarted if `KAFKA_RESTART` names a command that does so.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread::{scope, sleep};
use std::time::Duration;

use rdkafka::Message;
use rdkafka::message::{BorrowedMessage, Header, Headers, OwnedHeaders};
use rdkafka::producer::BaseRecord;
use rustix::process::Signal;
use serde::Deserialize;

use crate::{Cluster, Form, Site};

const PARTITIONS: u64 = 12;
const KILLS: u64 = 20;
const GROUPS: u64 = 7;
const START: u64 = 1_700_000_000_000;
const WINDOW_SIZE: u64 = 10_000;
const WINDOW: &str =
    "window = { type = 'tumbling', size = '10s', time_path = '.ts', allowed_lateness = '5s', idle_timeout = '30s' }";

pub fn records() -> u64 {
    std::env::var("KAFKA_RECORDS").map_or(600_000, |count| count.parse().unwrap())
}

#[derive(Debug, Deserialize, PartialEq)]
struct Event {
    n: u64,
    ts: u64,
    g: u64,
    v: u64,
}

impl Event {
    /// A millisecond after the one before, give or take three seconds.
    fn numbered(n: u64) -> Event {
        let mut random = fastrand::Rng::with_seed(n);
        Event { n, ts: START + n + random.u64(..3000), g: random.u64(..GROUPS), v: random.u64(..1000) }
    }

    fn send(&self, site: &Site, topic: &str) {
        let Event { n, ts, g, v } = self;
        let (key, value) = (format!("key-{g}"), format!(r#"{{"n":{n},"ts":{ts},"g":{g},"v":{v}}}"#));
        let headers = OwnedHeaders::new().insert(Header { key: "n", value: Some(&n.to_be_bytes()) });
        let record = BaseRecord::to(topic).partition((n % PARTITIONS) as i32).timestamp(*ts as i64).headers(headers);
        site.cluster.send(record.key(key.as_bytes()).payload(value.as_bytes()));
    }

    /// Checks that the record is just as it was sent.
    fn of(record: &BorrowedMessage<'_>) -> Event {
        let event: Event = serde_json::from_slice(record.payload().unwrap()).unwrap();
        assert_eq!(event, Event::numbered(event.n));
        assert_eq!(record.key(), Some(format!("key-{}", event.g).as_bytes()));
        assert_eq!(record.headers().unwrap().get(0), Header { key: "n", value: Some(&event.n.to_be_bytes()[..]) });
        assert_eq!(
            (record.timestamp().to_millis(), record.partition() as u64),
            (Some(event.ts as i64), event.n % PARTITIONS)
        );
        event
    }
}

/// Produces while the workers suffer, and then gives `check` this many records of the output.
fn run(transform: &str, outputs: u64, mut check: impl FnMut(&BorrowedMessage<'_>)) {
    let (site, rest) = (Site::new(Cluster::real(), PARTITIONS as i32), format!("[[transforms]]\n{transform}"));
    let start = |number: u64| site.start(&format!("worker-{number}"), Form::Group, &rest);
    let (mut workers, kills) = (Vec::from_iter((0..3).map(|index| start(100 + index))), AtomicU64::new(0));
    scope(|scope| {
        scope.spawn(|| {
            let topic = site.cluster.name("in");
            for n in 0..records() {
                // It slows down rather than run ahead of the kills, and never stops.
                if n % 100 == 0 && n * (KILLS + 1) / records() > kills.load(Ordering::Relaxed) {
                    sleep(Duration::from_millis(50));
                }
                Event::numbered(n).send(&site, &topic);
            }
            site.cluster.flush();
        });
        let mut random = fastrand::Rng::with_seed(1);
        for kill in 0..KILLS {
            // Some kills fall into a rebalance, and some after the last victim's session has ended.
            sleep(Duration::from_millis(if kill % 3 == 0 { 13_000 } else { random.u64(500..4000) }));
            kills.fetch_add(1, Ordering::Relaxed);
            let victim = random.usize(..3);
            if kill == 6 {
                workers[victim].signal(Signal::STOP);
                sleep(Duration::from_secs(16));
                workers[victim].signal(Signal::CONT);
                sleep(Duration::from_secs(5));
            } else if let (12, Ok(command)) = (kill, std::env::var("KAFKA_RESTART")) {
                assert!(std::process::Command::new("sh").args(["-c", &command]).status().unwrap().success());
                sleep(Duration::from_secs(15));
            }
            sleep(Duration::from_millis(random.u64(..700)));
            workers.iter_mut().for_each(|worker| worker.assert_running());
            let log = workers[victim].log();
            assert!(!log.contains("late") && !log.contains("twice"), "{log}");
            workers[victim] = start(kill);
        }
    });
    let reader = site.cluster.reader("out", 0..PARTITIONS as i32);
    for count in 0..outputs {
        check(&reader.next(Duration::from_secs(120)).unwrap_or_else(|| panic!("only {count} of {outputs} came")));
    }
    reader.assert_ended();
    workers.iter_mut().for_each(|worker| worker.terminate());
}

/// Each record comes once, and `rank` never falls within a partition's `lane`.
fn run_in_order(transform: &str, lane: fn(&Event) -> u64, rank: fn(&Event) -> [u64; 3]) {
    let (mut seen, mut last) = (vec![false; records() as usize], BTreeMap::new());
    run(transform, records(), |record| {
        let event = Event::of(record);
        assert!(!std::mem::replace(&mut seen[event.n as usize], true), "{event:?} came twice");
        let before = last.insert((record.partition(), lane(&event)), rank(&event));
        assert!(before < Some(rank(&event)), "{event:?} came after {before:?}");
    });
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn reorder_with_groups() {
    let transform = "type = 'reorder'\nsort_paths = ['.ts']\nrange = '5s'\ngroup_by = ['%key']";
    run_in_order(transform, |event| event.g, |event| [event.ts, event.n, 0]);
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn sort_in_windows() {
    run_in_order(
        &format!("type = 'sort'\nsort_paths = ['.v']\n{WINDOW}"),
        |_| 0,
        |event| [event.ts / WINDOW_SIZE, event.v, event.n],
    );
}

#[test]
#[ignore = "needs KAFKA_BOOTSTRAP"]
fn totals_in_top_k() {
    let mut totals = BTreeMap::new();
    for event in (0..records()).map(Event::numbered) {
        let end = (event.ts / WINDOW_SIZE + 1) * WINDOW_SIZE;
        let (hits, sum) = totals.entry((event.n % PARTITIONS, end, event.g)).or_insert((0, 0));
        (*hits, *sum) = (*hits + 1, *sum + event.v);
    }
    let transform = format!(
        "type = 'top_k'\nk = {GROUPS}\nsort_paths = ['.sum']\naggregate_by = ['.g']\naggregates = {{ hits = 'count', sum = {{ sum = '.v' }} }}\n{WINDOW}"
    );
    let mut last = BTreeMap::new();
    run(&transform, totals.len() as u64, |record| {
        let (row, end) = (crate::value(record), record.timestamp().to_millis().unwrap() as u64);
        let [g, hits, sum] = ["g", "hits", "sum"].map(|name| row[name].as_u64().unwrap());
        assert_eq!(totals.remove(&(record.partition() as u64, end, g)), Some((hits, sum)), "{row}");
        assert!(last.insert(record.partition(), (end, !sum)) <= Some((end, !sum)));
    });
}
