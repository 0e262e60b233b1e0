//! A worker of a group beside a plain transactional copy with the same client, and beside Quix Streams; then how long a takeover
//! and a record take: `KAFKA_BOOTSTRAP=... cargo bench --features kafka --bench kafka -- EVENTS.jsonl [rates|avro|takeover|delay]`.
//!
//! The events are dealt to four partitions, and reordered by `.timestamp` within 5 s. `PYTHON` names an interpreter that has
//! `quixstreams`; without it that peer is left out. The copy compresses its output as a worker does.

#![expect(dead_code, reason = "the tests use more of their support than this does")]

#[path = "../tests/kafka/cluster.rs"]
mod cluster;
#[path = "../tests/vector/peer.rs"]
mod peer;
#[path = "../tests/vector/process.rs"]
mod process;
#[path = "../tests/vector/proto.rs"]
mod proto;

use std::io::{BufRead, BufReader, Write};
use std::net::{SocketAddr, TcpListener};
use std::process::Command;
use std::thread::{scope, sleep};
use std::time::{Duration, Instant};

use apache_avro::Schema;
use apache_avro::types::Value as Avro;
use apache_avro::writer::datum::GenericDatumWriter;
use cluster::{Cluster, client};
use process::Process;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::message::BorrowedHeaders;
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use rdkafka::{Message, Offset, TopicPartitionList};
use serde_json::{Map, Value as Json, json};
use tempfile::TempDir;

const PARTITIONS: i32 = 4;
const ROUNDS: usize = 5;
/// Quix Streams gets fewer events, since it would take minutes.
const QUIX_SHARE: usize = 4;
const WAIT: Duration = Duration::from_secs(60);
const REORDER: &str = "type = 'reorder'\nsort_paths = ['.timestamp']\nrange = '5s'";

fn main() {
    let mut words = std::env::args().skip(1).filter(|word| word != "--bench");
    let (path, part) = (words.next().expect("name a file of events"), words.next());
    let text = std::fs::read_to_string(path).unwrap();
    let events: Vec<&str> = text.lines().collect();
    for (name, run) in [("rates", rates as fn(&[&str])), ("avro", avro), ("takeover", takeover), ("delay", |_| delay())]
    {
        if part.as_ref().is_none_or(|part| part == name) {
            run(&events);
        }
    }
}

fn worker(cluster: &Cluster, dir: &TempDir, name: &str, run: &str, transform: &str) -> Process {
    worker_with(cluster, dir, name, run, "", transform)
}

/// `options` are further ones of the source.
fn worker_with(cluster: &Cluster, dir: &TempDir, name: &str, run: &str, options: &str, transform: &str) -> Process {
    let (source, sink, state) = (cluster.options("in"), cluster.options(run), cluster.name(&format!("{run}-state")));
    cluster.adopt(&format!("{run}-state"));
    let config = format!(
        "[source]\n{source}group_id = '{state}'\nstate_topic = '{state}'\n{options}\n[[sinks]]\n{sink}[[transforms]]\n{transform}"
    );
    Process::streamsort(dir.path(), name, &config)
}

fn fill(events: &[&str], partitions: i32) -> Cluster {
    let cluster = Cluster::real();
    cluster.create("in", partitions, &[]);
    let topic = cluster.name("in");
    for (event, partition) in events.iter().zip((0..partitions).cycle()) {
        cluster.send(BaseRecord::to(&topic).partition(partition).key(&b"key"[..]).payload(event.as_bytes()));
    }
    cluster.flush();
    cluster
}

/// Records a second, from the first record that is written until eight in ten are committed. So joining a group counts for none.
fn rate(cluster: &Cluster, topic: &str, count: usize) -> f64 {
    let watcher = |isolation| client::<BaseConsumer>(&cluster.servers, &[("isolation.level", isolation)]);
    let begun = Instant::now();
    let reach = |watcher: BaseConsumer, least: i64| loop {
        let end = |partition| watcher.fetch_watermarks(&cluster.name(topic), partition, WAIT).unwrap().1;
        match (0..PARTITIONS).map(end).sum::<i64>() {
            written if written >= least => return (written, Instant::now()),
            written if begun.elapsed() > 3 * WAIT => panic!("{topic} has only {written} records"),
            _ => sleep(Duration::from_millis(20)),
        }
    };
    let (written, committed) = (watcher("read_uncommitted"), watcher("read_committed"));
    let ((first, started), (last, ended)) = (reach(written, 1), reach(committed, count as i64 / 10 * 8));
    (last - first) as f64 / (ended - started).as_secs_f64()
}

fn rates(events: &[&str]) {
    let (cluster, dir) = (fill(events, PARTITIONS), TempDir::new().unwrap());
    for round in 1..=ROUNDS {
        let [copy_topic, worker_topic] = ["copy", "worker"].map(|name| format!("{name}-{round}"));
        [&copy_topic, &worker_topic].into_iter().for_each(|topic| cluster.create(topic, PARTITIONS, &[]));
        let copied = scope(|scope| {
            scope.spawn(|| copy(&cluster, &copy_topic, events.len()));
            rate(&cluster, &copy_topic, events.len())
        });
        let mut process = worker(&cluster, &dir, "worker", &worker_topic, REORDER);
        let ours = rate(&cluster, &worker_topic, events.len());
        print!("copy {copied:.0} records/s, worker {ours:.0} in {} MiB: {:.0}%", process.peak(), 100.0 * ours / copied);
        process.terminate();
        if let Ok(python) = std::env::var("PYTHON") {
            let few = fill(&events[..events.len() / QUIX_SHARE], PARTITIONS);
            few.create("out", PARTITIONS, &[]);
            let script = concat!(env!("CARGO_MANIFEST_DIR"), "/benches/quix.py");
            let arguments = [script, &few.servers, &few.name("in"), &few.name("out")];
            let _process = Process::spawn(Command::new(python).args(arguments), dir.path(), "quix");
            let theirs = rate(&few, "out", events.len() / QUIX_SHARE);
            print!("; Quix Streams {theirs:.0}: {:.1} times", ours / theirs);
        }
        println!();
        [&copy_topic, &worker_topic].into_iter().for_each(|topic| cluster.delete(topic));
    }
}

/// The events as Avro, with their time in a nested record, ordered by that field and by `%timestamp`.
fn avro(events: &[&str]) {
    let first: Map<String, Json> = serde_json::from_str(events[0]).unwrap();
    let names: Vec<&String> = first.keys().filter(|name| *name != "timestamp").collect();
    let at = json!({"name": "at", "type": {"type": "long", "logicalType": "timestamp-millis"}});
    let meta = json!({"name": "meta", "type": {"type": "record", "name": "Meta", "fields": [at]}});
    let fields =
        names.iter().map(|name| json!({"name": name, "type": if first[*name].is_i64() { "long" } else { "string" }}));
    let schema = json!({"type": "record", "name": "Log", "fields": Vec::from_iter(fields.chain([meta]))});
    let (parsed, cluster, dir) =
        (Schema::parse(schema.clone()).unwrap(), fill(&[], PARTITIONS), TempDir::new().unwrap());
    let (writer, topic) = (GenericDatumWriter::builder(&parsed).build().unwrap(), cluster.name("in"));
    for (event, partition) in events.iter().zip((0..PARTITIONS).cycle()) {
        let event: Json = serde_json::from_str(event).unwrap();
        let time = event["timestamp"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_millisecond();
        let field = |name: &&String| match &event[*name] {
            own if first[*name].is_i64() => ((*name).clone(), Avro::Long(own.as_i64().unwrap_or_default())),
            own => ((*name).clone(), Avro::String(own.as_str().map_or_else(|| own.to_string(), str::to_owned))),
        };
        let meta = ("meta".to_owned(), Avro::Record(vec![("at".to_owned(), Avro::TimestampMillis(time))]));
        let body = writer.write_value_to_vec(Avro::Record(names.iter().map(field).chain([meta]).collect())).unwrap();
        let value = [&[0, 0, 0, 0, 1], &body[..]].concat();
        cluster.send(BaseRecord::to(&topic).partition(partition).timestamp(time).key(&b"key"[..]).payload(&value[..]));
    }
    cluster.flush();
    let registry = format!("schema_registry = 'http://{}'", serve(json!({"schema": schema.to_string()}).to_string()));
    for round in 1..=ROUNDS {
        let topics = ["copy", "field", "time"].map(|name| format!("{name}-{round}"));
        topics.iter().for_each(|topic| cluster.create(topic, PARTITIONS, &[]));
        let copied = scope(|scope| {
            scope.spawn(|| copy(&cluster, &topics[0], events.len()));
            rate(&cluster, &topics[0], events.len())
        });
        let [by_field, by_time] =
            [(&topics[1], &registry[..], ".meta.at"), (&topics[2], "", "%timestamp")].map(|(topic, options, key)| {
                let _worker =
                    worker_with(&cluster, &dir, "worker", topic, options, &REORDER.replace(".timestamp", key));
                100.0 * rate(&cluster, topic, events.len()) / copied
            });
        println!("copy {copied:.0} records/s; by an Avro field {by_field:.0}%, by %timestamp {by_time:.0}%");
        topics.iter().for_each(|topic| cluster.delete(topic));
    }
}

/// Answers any request in HTTP with `body`.
fn serve(body: String) -> SocketAddr {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    std::thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            write!(socket, "HTTP/1.0 200 OK\r\n\r\n{body}").unwrap();
        }
    });
    address
}

/// It commits as often as a worker, and avoids librdkafka's slow defaults as a worker does.
fn copy(cluster: &Cluster, output: &str, mut left: usize) {
    let (output, id) = (cluster.name(output), cluster.name(output));
    let settings = [("group.id", &id[..]), ("enable.auto.commit", "false"), ("fetch.queue.backoff.ms", "5")];
    let consumer: BaseConsumer = client(&cluster.servers, &settings);
    let producer: BaseProducer = client(
        &cluster.servers,
        &[
            ("transactional.id", &id),
            ("delivery.report.only.error", "true"),
            ("compression.codec", "zstd"),
            ("compression.level", "1"),
        ],
    );
    producer.client().fetch_metadata(Some(&output), WAIT).unwrap();
    producer.init_transactions(WAIT).unwrap();
    let mut partitions = TopicPartitionList::new();
    partitions.add_partition_range(&cluster.name("in"), 0, PARTITIONS - 1);
    partitions.set_all_offsets(Offset::Beginning).unwrap();
    consumer.assign(&partitions).unwrap();
    while left > 0 {
        let begun = Instant::now();
        producer.begin_transaction().unwrap();
        while left > 0 && begun.elapsed() < Duration::from_millis(250) {
            let message = consumer.poll(WAIT).unwrap().unwrap();
            let (key, payload, timestamp) = (message.key(), message.payload(), message.timestamp().to_millis());
            let (headers, place) = (
                message.headers().map(BorrowedHeaders::detach),
                BaseRecord::to(&output).partition(message.partition()),
            );
            let mut record = BaseRecord { key, payload, timestamp, headers, ..place };
            while let Err((_, unsent)) = producer.send(record) {
                sleep(Duration::from_millis(1));
                record = unsent;
            }
            left -= 1;
        }
        producer
            .send_offsets_to_transaction(&consumer.position().unwrap(), &consumer.group_metadata().unwrap(), WAIT)
            .unwrap();
        while producer.in_flight_count() > 0 {
            producer.poll(Duration::ZERO);
            sleep(Duration::from_millis(1));
        }
        producer.commit_transaction(WAIT).unwrap();
    }
}

/// From SIGTERM for the owner, until a record that was sent just then has pushed one out of the next owner.
fn takeover(events: &[&str]) {
    let mut bytes = 0;
    let held = events
        .iter()
        .take_while(|event| {
            bytes += event.len();
            bytes < 50_000_000
        })
        .count();
    let (cluster, dir) = (fill(&events[..=held], 1), TempDir::new().unwrap());
    cluster.create("out", 1, &[]);
    let transform = format!("type = 'reorder'\nsort_paths = ['.timestamp']\nmax_events = {held}\nmax_hold = 'off'");
    let (reader, mut owner) = (cluster.reader("out", [0]), worker(&cluster, &dir, "0", "out", &transform));
    reader.take(1);
    for round in 1..=ROUNDS {
        let mut next = worker(&cluster, &dir, &round.to_string(), "out", &transform);
        sleep(Duration::from_secs(5));
        if next.log().contains("serving") {
            std::mem::swap(&mut owner, &mut next);
        }
        cluster.produce("in", 0, [events[held + 2 * round]]);
        reader.take(1);
        let stopped = Instant::now();
        owner.terminate();
        cluster.produce("in", 0, [events[held + 2 * round + 1]]);
        reader.take(1);
        println!("takeover with {held} events, 50 MB, held: {:.2} s", stopped.elapsed().as_secs_f64());
        owner = next;
    }
}

/// At 10,000 records a second, of which 50 MB are held: from the record that releases another, until that is read as committed.
fn delay() {
    const HELD: usize = 100_000;
    const COUNT: usize = 900_000;
    let (cluster, dir) = (fill(&[], 1), TempDir::new().unwrap());
    cluster.create("out", 1, &[]);
    let transform = format!("type = 'reorder'\nsort_paths = ['.n']\nmax_events = {HELD}\nmax_hold = 'off'");
    let process = worker(&cluster, &dir, "worker", "out", &transform);
    process.wait_for_log("serving");
    let (sent, read) = scope(|scope| {
        let sending = scope.spawn(|| {
            let (topic, pad, start) = (cluster.name("in"), "x".repeat(480), Instant::now());
            let send = |n: usize| {
                sleep((start + Duration::from_micros(100) * n as u32).saturating_duration_since(Instant::now()));
                cluster.send(
                    BaseRecord::to(&topic).partition(0).payload(format!(r#"{{"n":{n},"pad":"{pad}"}}"#).as_bytes()),
                );
                Instant::now()
            };
            (0..COUNT).map(send).collect::<Vec<_>>()
        });
        let reader = cluster.reader("out", [0]);
        let read: Vec<_> = (HELD..COUNT).map(|_| reader.next(WAIT).map(|_| Instant::now()).unwrap()).collect();
        (sending.join().unwrap(), read)
    });
    let mut delays: Vec<Duration> = read.iter().zip(&sent[HELD..]).map(|(read, sent)| *read - *sent).collect();
    delays.sort();
    let [median, p99, greatest] = [50, 99, 100].map(|share| delays[(delays.len() - 1) * share / 100].as_millis());
    let state = cluster.reader("out-state", [0]);
    let size: usize = std::iter::from_fn(|| Some(state.next(Duration::from_secs(2))?.payload()?.len())).sum();
    println!(
        "delay beyond release: median {median} ms, p99 {p99} ms, greatest {greatest} ms; the state topic has {} MB",
        size / 1_000_000
    );
}
