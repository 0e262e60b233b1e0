//! What the worker promises of order and of the records themselves.

use std::collections::HashSet;
use std::time::Duration;

use fluvio::consumer::Record;
use fluvio::metadata::topic::CompressionAlgorithm;

use crate::cluster::{Cluster, topic};
use crate::process::{Worker, in_to_out};
use crate::{FAR_AHEAD, REORDER, command_line, jittered, scatter, sorted, values};

const PARTITIONS: u32 = 4;
const EACH: usize = 250_000;

async fn with_topics(partitions: u32) -> Cluster {
    let cluster = Cluster::start().await;
    cluster.create("in", topic(partitions)).await;
    cluster.create("out", topic(partitions)).await;
    cluster
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn two_workers_share_a_backlog_of_a_million_and_leave_the_records_untouched() {
    let cluster = with_topics(PARTITIONS).await;
    for partition in 0..PARTITIONS {
        cluster.produce("in", partition, &jittered(partition, EACH)).await;
        cluster.produce("in", partition, &[FAR_AHEAD]).await;
    }
    let mut first = Worker::start(&cluster, "first", &in_to_out(&cluster, &format!("partitions = [0, 2]\n{REORDER}")));
    let second = Worker::start(&cluster, "second", &in_to_out(&cluster, &format!("partitions = [3, 1]\n{REORDER}")));
    first.writes(&cluster, PARTITIONS, EACH * PARTITIONS as usize).await;
    first.stop().await;
    second.stop().await;

    let parts = |record: &Record| (record.value().to_vec(), record.key().map(Vec::from), record.timestamp());
    for partition in 0..PARTITIONS {
        let mut expected: Vec<_> = cluster.consume("in", partition).await[..EACH].iter().map(parts).collect();
        expected.sort();
        assert!(cluster.consume("out", partition).await.iter().map(parts).eq(expected), "partition {partition}");
    }
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn twenty_kills_and_a_restart_of_the_cluster_lose_nothing_and_keep_the_order() {
    const KILLS: usize = 20;
    const SLICE: usize = EACH / KILLS;
    let mut cluster = with_topics(PARTITIONS).await;
    let config = in_to_out(&cluster, REORDER);
    let events: Vec<_> = (0..PARTITIONS).map(|partition| jittered(partition, EACH)).collect();
    for round in 0..KILLS {
        for (partition, events) in (0..).zip(&events) {
            cluster.produce("in", partition, &events[round * SLICE..][..SLICE]).await;
        }
        let before = cluster.count("out", PARTITIONS).await;
        let mut worker = Worker::start(&cluster, "worker", &config);
        // A third of the kills come during start-up and recovery, and the others while records are being written.
        if round % 3 != 0 {
            worker.writes(&cluster, PARTITIONS, before + 1).await;
        }
        if round == KILLS / 2 {
            cluster.kill();
            worker.says("trying again").await;
            cluster.revive().await;
            worker.says("reading again").await;
        }
        tokio::time::sleep(Duration::from_micros(scatter(round, 25_000) as u64)).await;
        drop(worker);
    }
    for partition in 0..PARTITIONS {
        cluster.produce("in", partition, &[FAR_AHEAD]).await;
    }
    let mut worker = Worker::start(&cluster, "worker", &config);
    worker.writes(&cluster, PARTITIONS, EACH * PARTITIONS as usize).await;

    for (partition, events) in (0..).zip(events) {
        let expected = sorted(events);
        let is_complete = async |_: &Worker| values(&cluster.consume("out", partition).await).last() == expected.last();
        worker.until("the last record", is_complete).await;
        let mut output = values(&cluster.consume("out", partition).await);
        let repeats = output.windows(2).filter(|pair| pair[1] <= pair[0]).count();
        let mut seen = HashSet::new();
        output.retain(|value| seen.insert(value.clone()));
        assert!(output == expected, "partition {partition}");
        assert!(repeats <= KILLS + 1, "partition {partition} went back {repeats} times");
        println!("partition {partition}: {repeats} requests came twice");
    }
    let log = worker.stop().await;
    assert!(!log.contains("may come twice") && !log.contains("are gone"), "{log}");
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn every_operator_gives_what_the_command_line_gives_across_a_restart() {
    let cluster = with_topics(1).await;
    let event = |index: usize| {
        let (place, wild) = (index ^ scatter(index / 8, 8), if index == 700 { 500_000 } else { 0 });
        let (t, host) = (1_700_000_000_000 + place * 100 + wild, scatter(index, 3));
        format!(r#"{{"t":{t},"n":{place},"host":"h{host}","size":{}}}"#, scatter(index + 1, 1000))
    };
    let events: Vec<_> = (0..2000).map(event).collect();
    // A topic's backlog is waited for, and a file's is not, so without `catch_up = 'off'` fewer events would be late here.
    let window =
        "window = { type = 'tumbling', size = '10s', time_path = '.t', allowed_lateness = '1s', catch_up = 'off' }";
    let reorder = "type = 'reorder'\nmax_hold = 'off'\ncatch_up = 'off'";
    for (index, transform) in [
        format!("type = 'sort'\nsort_paths = ['.size']\n{window}"),
        format!("type = 'top_k'\nk = 2\nsort_paths = ['.size']\ngroup_by = ['.host']\n{window}"),
        format!("type = 'top_k'\nk = 2\naggregate_by = ['.host']\naggregates = {{ hits = 'count' }}\nsort_paths = ['.hits']\n{window}"),
        format!("{reorder}\nsort_paths = ['.t']\nrange = 'auto'\nmax_jump = '1m'"),
        format!("{reorder}\nsort_paths = ['.t']\nrange = '100ms'\nwatermark_by = ['.host']\non_late = 'flag'"),
        format!("{reorder}\nsort_paths = ['.n']\nsequence = true\nmax_events = 3\non_late = 'clamp'"),
        "type = 'select'\npaths = ['.size', '.n']".to_owned(),
    ]
    .iter()
    .enumerate()
    {
        let (name, transforms) = (format!("case-{index}"), format!("[[transforms]]\n{transform}"));
        let output = format!("{name}-out");
        let address = format!("127.0.0.1:{}", crate::cluster::free_ports::<1>()[0]);
        let config = in_to_out(&cluster, &format!("{transforms}\n[metrics]\naddress = '{address}'"));
        let config = config.replace("'in'", &format!("'{name}'")).replace("'out'", &format!("'{output}'"));
        cluster.create(&name, topic(1)).await;
        cluster.create(&output, topic(1)).await;
        for (half, on_shutdown) in events.chunks(1000).zip(["keep", "drain"]) {
            cluster.produce(&name, 0, half).await;
            let mut worker = Worker::start(&cluster, &name, &format!("on_shutdown = '{on_shutdown}'\n{config}"));
            worker.until("all input", async |_| crate::metric(&address, "received_events_total", "source") >= 1000).await;
            worker.stop().await;
        }
        assert!(values(&cluster.consume(&output, 0).await) == command_line(&transforms, &events), "{transform}");
    }
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn compressed_topics_and_a_batch_larger_than_a_fetch_pass() {
    use CompressionAlgorithm::{Any, Gzip, Lz4, Snappy, Zstd};
    for (from, to) in [(Any, Zstd), (Gzip, Lz4), (Zstd, Snappy)] {
        let cluster = Cluster::start().await;
        for (name, compression) in [("in", from), ("out", to)] {
            let mut spec = topic(1);
            spec.set_compression_type(compression);
            cluster.create(name, spec).await;
        }
        let mut events = jittered(0, 3000);
        events[1500] = events[1500].replace(' ', &"x".repeat(50_000));
        cluster.produce("in", 0, &[&events[..], &[FAR_AHEAD.to_owned()]].concat()).await;
        Worker::start(&cluster, "worker", &in_to_out(&cluster, REORDER)).writes(&cluster, 1, events.len()).await;
        assert!(values(&cluster.consume("out", 0).await) == sorted(events));
    }
}

#[tokio::test]
#[ignore = "needs FLUVIO_RUN_BIN"]
async fn a_file_can_be_sorted_into_a_topic_of_the_users_profile() {
    let cluster = with_topics(1).await;
    let events = jittered(0, 20_000);
    std::fs::write(cluster.dir().join("events"), events.join("\n")).unwrap();
    let config = format!("[source]\npaths = ['events']\n{REORDER}\n[[sinks]]\ntype = 'fluvio'\ntopic = 'out'");
    let (status, log) = Worker::start(&cluster, "without", &config).exit().await;
    assert!(status == Some(1) && log.contains("cannot use your Fluvio profile"), "{log}");

    let profile = "version = '2.0'\ncurrent_profile = 'p'\n[profile.p]\ncluster = 'c'\n[cluster.c]\nendpoint";
    std::fs::write(cluster.dir().join("profile"), format!("{profile} = '{}'", cluster.endpoint())).unwrap();
    let (status, log) = Worker::start(&cluster, "with", &config).exit().await;
    assert_eq!(status, Some(0), "{log}");
    assert!(values(&cluster.consume("out", 0).await) == sorted(events));
}
