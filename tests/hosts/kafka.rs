//! A topic, for the suite: on a real cluster, or else on librdkafka's mock.

use std::path::Path;
use std::time::Duration;

use rdkafka::Message;
use serde_json::Value as Json;

use crate::files::number;
use crate::kafka_cluster::{Cluster, Reader};
use crate::{Receiver, Sender};

pub struct Topic<const IS_REAL: bool> {
    reader: Option<Reader>,
    received: Vec<u64>,
    cluster: Cluster,
    name: &'static str,
}

impl<const IS_REAL: bool> Topic<IS_REAL> {
    fn new() -> Self {
        let cluster = if IS_REAL { Cluster::real() } else { Cluster::mock() };
        cluster.create("events", 1, &[]);
        Topic { cluster, name: "events", reader: None, received: Vec::new() }
    }
}

impl<const IS_REAL: bool> Sender for Topic<IS_REAL> {
    fn start() -> Self {
        Topic::new()
    }

    fn config(&self) -> String {
        format!("[source]\n{}", self.cluster.options(self.name))
    }

    fn send(&mut self, events: &[Json]) -> bool {
        self.cluster.produce(self.name, 0, events);
        true
    }

    fn send_garbage(&mut self) {
        self.cluster.produce(self.name, 0, ["{"]);
    }
}

impl<const IS_REAL: bool> Receiver for Topic<IS_REAL> {
    fn start(_: &Path) -> Self {
        Topic::new()
    }

    fn config(&self) -> String {
        format!("[[sinks]]\n{}", self.cluster.options(self.name))
    }

    fn received(&mut self) -> Vec<u64> {
        let reader = self.reader.get_or_insert_with(|| self.cluster.reader(self.name, [0]));
        while let Some(record) = reader.next(Duration::from_millis(200)) {
            self.received.extend(record.payload().and_then(number));
        }
        self.received.clone()
    }

    fn refuse_large_events(&mut self) {
        self.name = "small";
        self.cluster.create(self.name, 1, &[("max.message.bytes", "50000")]);
    }
}
