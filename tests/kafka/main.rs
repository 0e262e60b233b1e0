//! Kafka as users meet it. What librdkafka's mock can show runs on it; the rest is ignored, and needs `KAFKA_BOOTSTRAP`.

#![allow(dead_code, reason = "other tests use more of the shared support")]

mod changes;
mod chaos;
mod cluster;
mod group;
mod merge;
#[path = "../vector/peer.rs"]
mod peer;
#[path = "../vector/process.rs"]
mod process;
#[path = "../vector/proto.rs"]
mod proto;
mod records;
mod refusals;
mod topics;
mod trouble;
mod upgrade;

use rdkafka::Message;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use self::cluster::Cluster;
use self::process::Process;

/// Makes of each function a test on the mock, and an ignored one on a real cluster.
macro_rules! on_both {
    ($($test:ident),*) => {
        mod mock {
            $(#[test] fn $test() { super::$test(crate::Cluster::mock()) })*
        }
        mod real {
            $(#[test] #[ignore = "needs KAFKA_BOOTSTRAP"] fn $test() { super::$test(crate::Cluster::real()) })*
        }
    };
}
use on_both;

/// Where a worker keeps its state.
#[derive(Clone, Copy, PartialEq)]
enum Form {
    Journal,
    Group,
}

/// A cluster with the topics `in` and `out`, and a directory for workers.
struct Site {
    cluster: Cluster,
    dir: TempDir,
    partitions: i32,
}

impl Site {
    fn new(cluster: Cluster, partitions: i32) -> Site {
        cluster.create("in", partitions, &[]);
        cluster.create("out", partitions, &[]);
        // The mock cannot create a topic at a client's request.
        if cluster.is_mock() {
            cluster.create("state", partitions, &[])
        } else {
            cluster.adopt("state")
        }
        Site { cluster, dir: TempDir::new().unwrap(), partitions }
    }

    /// `rest` follows the source's options.
    fn config(&self, form: Form, rest: &str) -> String {
        let (source, sink) = (self.cluster.options("in"), self.cluster.options("out"));
        let (group, state) = (self.cluster.name("group"), self.cluster.name("state"));
        let top = if form == Form::Journal { "data_dir = 'data'" } else { "" };
        // The mock takes a whole session to hand out partitions again.
        let session = if self.cluster.is_mock() { "librdkafka_options.'session.timeout.ms' = 3000" } else { "" };
        format!(
            "{top}\n[[sinks]]\n{sink}[source]\n{source}group_id = '{group}'\nstate_topic = '{state}'\n{session}\n{rest}"
        )
    }

    /// A worker whose configuration has the `changes` made to it.
    fn start_with(&self, name: &str, form: Form, rest: &str, changes: &[(&str, &str)]) -> Process {
        let config = changes.iter().fold(self.config(form, rest), |config, (old, new)| {
            assert!(config.contains(old), "{old}");
            config.replace(old, new)
        });
        Process::streamsort(self.dir.path(), name, &config)
    }

    fn start(&self, name: &str, form: Form, rest: &str) -> Process {
        Process::streamsort(self.dir.path(), name, &self.config(form, rest))
    }
}

/// Holds the last ten events until more come.
const HOLD_TEN: &str = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n']\nmax_events = 10\nmax_hold = 'off'\n";

/// Each ten of them in reverse.
fn shuffled(numbers: std::ops::Range<u64>) -> impl Iterator<Item = Json> {
    numbers.map(|n| json!({"n": n / 10 * 10 + 9 - n % 10}))
}

/// Text that no compression shortens by much.
fn noise(length: usize) -> String {
    let mut random = fastrand::Rng::with_seed(length as u64);
    (0..length).map(|_| random.alphanumeric()).collect()
}

fn value(record: &impl Message) -> Json {
    serde_json::from_slice(record.payload().unwrap()).unwrap()
}

fn numbers(records: &[impl Message]) -> Vec<u64> {
    records.iter().map(|record| value(record)["n"].as_u64().unwrap()).collect()
}

/// The message of a worker that fails.
#[track_caller]
fn failure(mut worker: Process) -> String {
    assert!(!worker.wait().success());
    worker.log()
}
