//! The worker beside a plain topic-to-topic copy with Fluvio's consumer and producer, on a local cluster:
//! `FLUVIO_RUN_BIN=... cargo bench --features fluvio --bench fluvio -- EVENTS.jsonl`.
//!
//! The first million events are dealt to four partitions, and reordered by `.timestamp` within 5 s.

#![expect(dead_code, reason = "the tests use more of their support than this does")]

#[path = "../tests/fluvio/cluster.rs"]
mod cluster;
#[path = "../tests/fluvio/process.rs"]
mod process;

use std::io::{BufRead, BufReader};
use std::time::Instant;

use cluster::{Cluster, consumer, topic};
use fluvio::{Fluvio, RecordKey, TopicProducerConfigBuilder};
use futures_util::StreamExt;
use process::{Worker, in_to_out};
use tokio::task::JoinSet;

const PARTITIONS: u32 = 4;
const EVENTS: usize = 1_000_000;
const ROUNDS: usize = 3;
const REORDER: &str = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.timestamp']\nrange = '5s'\nmax_future = 'off'";
/// Pushes the last events out.
const FAR_AHEAD: &str = r#"{"timestamp":"2999-01-01T00:00:00Z"}"#;

#[tokio::main]
async fn main() {
    let path = std::env::args().nth(1).filter(|path| path != "--bench").expect("name a file of events");
    let lines = BufReader::new(std::fs::File::open(path).unwrap()).lines();
    let events: Vec<String> = lines.take(EVENTS).map(Result::unwrap).collect();
    let cluster = Cluster::start().await;
    for name in ["in", "out", "copy"] {
        cluster.create(name, topic(PARTITIONS)).await;
    }
    for partition in 0..PARTITIONS {
        let share = events.iter().skip(partition as usize).step_by(PARTITIONS as usize).map(String::as_str);
        cluster.produce("in", partition, &share.chain([FAR_AHEAD]).collect::<Vec<_>>()).await;
    }
    for round in 1..=ROUNDS {
        let (before, start) = (cluster.count("copy", PARTITIONS).await, Instant::now());
        let mut copies = JoinSet::new();
        for partition in 0..PARTITIONS {
            copies.spawn(copy(cluster.client().await, partition));
        }
        copies.join_all().await;
        let copied = cluster.count("copy", PARTITIONS).await - before;
        let copy_rate = copied as f64 / start.elapsed().as_secs_f64();

        let start = Instant::now();
        let mut worker = Worker::start(&cluster, &format!("round-{round}"), &in_to_out(&cluster, REORDER));
        worker.writes(&cluster, PARTITIONS, round * events.len()).await;
        let rate = events.len() as f64 / start.elapsed().as_secs_f64();
        println!(
            "copy {copy_rate:.0} records/s ({copied} arrived), worker {rate:.0} records/s: {:.0}%",
            100.0 * rate / copy_rate
        );
    }
}

/// With batches as large as the worker's, which is faster than the producer's default.
async fn copy(client: Fluvio, partition: u32) {
    let mut config = TopicProducerConfigBuilder::default();
    config.set_specific_partitioner(partition).batch_size(128 << 10);
    let producer = client.topic_producer_with_config("copy", config.build().unwrap()).await.unwrap();
    let config = consumer("in", partition).disable_continuous(true).build().unwrap();
    let mut records = client.consumer_with_config(config).await.unwrap();
    while let Some(record) = records.next().await {
        let record = record.unwrap().into_inner();
        producer.send(RecordKey::from_option(record.key), record.value).await.unwrap();
    }
    producer.flush().await.unwrap();
}
