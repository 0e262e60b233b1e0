//! A topic of a real cluster, for the suite.

use std::path::Path;

use serde_json::Value as Json;
use tokio::runtime::Runtime;

use crate::cluster::{Cluster, topic, topic_with_segments};
use crate::files::number;
use crate::{Receiver, Sender};

pub struct Topic {
    cluster: Cluster,
    name: &'static str,
    runtime: Runtime,
}

impl Topic {
    fn new() -> Topic {
        let runtime = Runtime::new().unwrap();
        let cluster = runtime.block_on(Cluster::start());
        runtime.block_on(cluster.create("events", topic(1)));
        Topic { cluster, name: "events", runtime }
    }

    fn options(&self) -> String {
        format!("type = 'fluvio'\nendpoint = '{}'\ntopic = '{}'", self.cluster.endpoint(), self.name)
    }
}

impl Sender for Topic {
    fn start() -> Topic {
        Topic::new()
    }

    fn config(&self) -> String {
        format!("[source]\n{}", self.options())
    }

    fn send(&mut self, events: &[Json]) -> bool {
        self.runtime.block_on(self.cluster.produce(
            self.name,
            0,
            &events.iter().map(Json::to_string).collect::<Vec<_>>(),
        ));
        true
    }

    fn send_garbage(&mut self) {
        self.runtime.block_on(self.cluster.produce(self.name, 0, &["{"]));
    }
}

impl Receiver for Topic {
    fn start(_: &Path) -> Topic {
        Topic::new()
    }

    fn config(&self) -> String {
        format!("[[sinks]]\n{}", self.options())
    }

    fn received(&mut self) -> Vec<u64> {
        let before = self.runtime.block_on(self.cluster.offsets(self.name, 0));
        std::thread::sleep(std::time::Duration::from_secs(1));
        // The consumer checks that it has read up to the end, so the end must stand.
        if before.is_empty() || before != self.runtime.block_on(self.cluster.offsets(self.name, 0)) {
            return Vec::new();
        }
        self.runtime
            .block_on(self.cluster.consume(self.name, 0))
            .iter()
            .filter_map(|record| number(record.value()))
            .collect()
    }

    fn set_down(&mut self, is_down: bool) {
        if is_down { self.cluster.kill() } else { self.runtime.block_on(self.cluster.revive()) }
    }

    fn refuse_large_events(&mut self) {
        self.name = "small";
        self.runtime.block_on(self.cluster.create(self.name, topic_with_segments(50_000, None)));
    }
}
