//! One partition of a group: its input, and a transactional producer for its outputs and its state.
//!
//! The producer's `transactional.id` belongs to the partition and not to the worker. So a claim shuts out the last owner and
//! aborts its transaction at once, whatever that owner or the group believes.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::{BaseRecord, Producer};
use rdkafka::{Message, Offset};

use super::client::{PATIENCE, cause, lock};
use super::cluster::Cluster;
use super::input::{Assignment, Input};
use super::options::Topic;
use super::reader::{self, Fetched, Reader};
use super::writer::{Unwritten, Writer};
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::runtime::grouped::{Attempt, Entries, Log, Reading, Setback};
use crate::runtime::metrics::Flow;
use crate::transform::Port;

/// A checkpoint, or all that one step gives, must be written in this time. A broker allows 15 minutes by default.
const TRANSACTION_TIMEOUT_MS: &str = "600000";

/// What all partitions of a worker share.
pub(super) struct Topics {
    pub cluster: Cluster,
    /// The brokers and options of the producers.
    pub producer: Topic,
    pub input: String,
    pub outputs: Vec<(Port, String)>,
    pub state: String,
    /// The input's offsets that are committed here, but not yet shown to the group.
    pub progress: Mutex<BTreeMap<u32, i64>>,
}

pub(super) struct KafkaLog {
    topics: Arc<Topics>,
    assignment: Assignment,
    partition: u32,
    flow: Arc<Flow>,
    input: Option<Input>,
    writer: Writer,
    is_in_transaction: bool,
    /// The size and the place of the largest event in the transaction, if that is larger than a batch.
    largest: Option<(usize, String)>,
}

impl KafkaLog {
    pub fn claim(
        topics: Arc<Topics>,
        assignment: Assignment,
        partition: u32,
        limits: &[usize],
        flow: Arc<Flow>,
    ) -> Attempt<KafkaLog> {
        let id = format!("{}-{partition}", topics.state);
        let settings = [("transactional.id", &id[..]), ("transaction.timeout.ms", TRANSACTION_TIMEOUT_MS)];
        let writer = Writer::new(&topics.producer, partition, limits, &settings)?;
        let log = KafkaLog {
            topics,
            assignment,
            partition,
            flow,
            input: None,
            writer,
            is_in_transaction: false,
            largest: None,
        };
        // A producer that meets a topic for the first time in a transaction looks it up only at its next timer.
        for topic in log.topics.outputs.iter().map(|(_, topic)| topic).chain([&log.topics.state]) {
            log.check(log.writer.producer.client().fetch_metadata(Some(topic), PATIENCE / 6).map(drop))?;
        }
        log.check(log.writer.producer.init_transactions(PATIENCE / 3)).map(|()| log)
    }

    fn begin(&mut self) -> Attempt<()> {
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            self.check(self.writer.producer.begin_transaction())?;
        }
        Ok(())
    }

    fn check(&self, outcome: KafkaResult<()>) -> Attempt<()> {
        let Err(KafkaError::Transaction(error)) = &outcome else { return self.written(self.writer.check(outcome)) };
        let fix = match error.code() {
            Code::TransactionalIdAuthorizationFailed
            | Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed => "allow it in the cluster's ACLs",
            Code::InvalidTransactionTimeout => "lower transaction.timeout.ms in `librdkafka_options`",
            _ => return self.written(self.writer.check(outcome)),
        };
        Err(Error::Failed(format!("Kafka refuses a transaction: {}; {fix}", error.string())).into())
    }

    fn written(&self, outcome: Result<(), Unwritten>) -> Attempt<()> {
        outcome.map_err(|unwritten| match unwritten {
            Unwritten::Waiting(cause) | Unwritten::Failed(cause) => Setback::Passing(cause),
            Unwritten::Refused(cause) => {
                let largest =
                    self.largest.as_ref().map(|(size, place)| format!(" (the largest is {place}, with {size} bytes)"));
                Error::Failed(format!("{cause}{}, and start again; nothing is lost", largest.unwrap_or_default()))
                    .into()
            }
        })
    }

    fn input(&mut self) -> Attempt<&mut Input> {
        Ok(self
            .input
            .as_mut()
            .ok_or_else(|| Error::Failed("the input was read before it was opened, which is a bug".to_owned()))?)
    }
}

impl Log for KafkaLog {
    fn place(&self) -> String {
        format!("the state in partition {} of topic `{}`", self.partition, self.topics.state)
    }

    fn seek(&mut self, position: Option<&[u8]>) -> Attempt<()> {
        // A partition can have only one reader.
        self.input = None;
        self.input = Some(Input::open(&self.assignment, position, &self.flow)?);
        Ok(())
    }

    fn position(&self) -> Vec<u8> {
        self.input.as_ref().map_or(Vec::new(), |input| input.position.to_bytes())
    }

    fn read(&mut self, wait: Duration) -> Attempt<Reading> {
        let input = self.input()?;
        let batch = input.read(wait)?;
        Ok(match batch.is_empty() {
            false => Reading::Events { receipt: input.receipt(&batch).map_err(Error::io("encode a step"))?, batch },
            true if input.is_quiet() => Reading::Quiet,
            true => Reading::OutOfTouch,
        })
    }

    fn read_again(&mut self, receipt: &[u8]) -> Attempt<Option<Batch>> {
        self.input()?.read_again(receipt)
    }

    fn send(&mut self, port: Port, batch: &Batch) -> Attempt<()> {
        self.begin()?;
        for event in batch.iter() {
            if event.bytes.len() > self.largest.as_ref().map_or(self.writer.batch_size, |(size, _)| *size) {
                self.largest = Some((event.bytes.len(), event.place()));
            }
            for (_, topic) in self.topics.outputs.iter().filter(|(own, _)| *own == port) {
                self.written(self.writer.send(topic, event, PATIENCE))?;
            }
        }
        Ok(())
    }

    fn put(&mut self, key: &str, entry: &[u8]) -> Attempt<()> {
        self.begin()?;
        let record = BaseRecord::to(&self.topics.state).key(key.as_bytes()).payload(entry);
        self.written(self.writer.enqueue(record, PATIENCE))
    }

    fn commit(&mut self) -> Attempt<()> {
        self.written(self.writer.flush(PATIENCE))?;
        self.check(self.writer.producer.commit_transaction(PATIENCE))?;
        (self.is_in_transaction, self.largest) = (false, None);
        lock(&self.topics.progress).extend(self.input.iter().flat_map(|input| &input.position.next));
        Ok(())
    }

    fn state_end(&mut self) -> Attempt<u64> {
        Ok(reader::offsets(&self.assignment.fetcher.consumer, &self.topics.state, self.partition)?.end as u64)
    }

    fn entries(&mut self, from: Option<u64>) -> Attempt<Entries> {
        let from = from.map_or(Offset::Beginning, |offset| Offset::Offset(offset as i64));
        let (reader, place) =
            (Reader::open(&self.assignment.fetcher.consumer, &self.topics.state, self.partition, from)?, self.place());
        let next = move || loop {
            let mut entry = (0, Vec::new());
            match reader.fetch(PATIENCE, |record| {
                entry = (record.offset() as u64, record.payload().unwrap_or_default().to_vec())
            })? {
                Fetched::Record => return Ok(entry),
                Fetched::End => {}
                Fetched::Nothing => return Err(Setback::Passing(format!("{place} gives no entries"))),
                Fetched::OutOfRange => return Err(Setback::Passing(format!("{place} was trimmed while it was read"))),
            }
        };
        Ok(Box::new(std::iter::repeat_with(next)))
    }

    fn trim(&mut self, before: u64) {
        let (topics, partition) = (self.topics.clone(), self.partition);
        tokio::spawn(async move {
            if let Err(error) = topics.cluster.trim(&topics.state, partition, before as i64).await {
                tracing::debug!("topic `{}` is left to compaction: {}", topics.state, cause(&error));
            }
        });
    }
}
