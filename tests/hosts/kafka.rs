//! A topic, for the suite: on a real cluster, or else on librdkafka's mock.

use std::path::Path;
use std::time::Duration;

use rdkafka::Message;
use rdkafka::types::{RDKafkaApiKey, RDKafkaRespErr};
use serde_json::Value as Json;

use crate::files::number;
use crate::kafka_cluster::{Cluster, Reader};
use crate::peer::Trouble;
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
    const TROUBLES: &[Trouble] = &[Trouble::Unauthorized, Trouble::NotFound, Trouble::Failing, Trouble::Unavailable];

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

    fn set_trouble(&mut self, trouble: Option<Trouble>) {
        let error = trouble.map(|trouble| match trouble {
            Trouble::Unauthorized => RDKafkaRespErr::RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED,
            Trouble::NotFound => RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART,
            Trouble::Failing => RDKafkaRespErr::RD_KAFKA_RESP_ERR_UNKNOWN,
            _ => RDKafkaRespErr::RD_KAFKA_RESP_ERR_NOT_ENOUGH_REPLICAS,
        });
        self.cluster.with_mock(move |mock| match error {
            Some(error) => mock.request_errors(RDKafkaApiKey::Produce, &[error; 10_000]),
            None => mock.clear_request_errors(RDKafkaApiKey::Produce),
        });
    }

    fn refuse_some_events(&mut self) -> Option<String> {
        None
    }

    fn refuse_large_events(&mut self) {
        self.name = "small";
        self.cluster.create(self.name, 1, &[("max.message.bytes", "50000")]);
    }
}
