//! Writes records to one partition of any topic, in order and without repeats.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::client::{self, Reports, cause, lock};
use super::options::Topic;
use super::reader::MILLISECOND;
use crate::error::Result;
use crate::event::Event;

/// What a batch has beside its records, with some to spare.
const BATCH_FRAMING: usize = 128;
/// What a record or a header has beside its bytes, at most.
const FRAMING: usize = 36;
pub(super) const LARGEST_BATCH: usize = 1_000_000;
/// The bytes that may wait to be written, unless one record can be larger.
const QUEUE_SIZE: usize = 8 << 20;
/// How Kafka says that a record has no time.
const NO_TIME: i64 = -1;

pub(super) struct Writer {
    pub producer: BaseProducer<Reports>,
    partition: i32,
    /// A record that weighs more is a batch of its own.
    pub batch_size: usize,
    /// How many records the producer has taken.
    pub taken: AtomicUsize,
}

/// Why records were not written. Some of them may have been.
pub(super) enum Unwritten {
    /// The cluster made no progress in the time given. They are still on their way.
    Waiting(String),
    /// It will never take one of them: why not, and the fix.
    Refused(String),
    Failed(String),
}

impl Writer {
    /// `limits` are the most bytes that each of its topics takes at once.
    pub fn new(cluster: &Topic, partition: u32, limits: &[usize], more: &[(&str, &str)]) -> Result<Writer> {
        let batch_size =
            limits.iter().fold(LARGEST_BATCH, |size, limit| size.min(limit.saturating_sub(BATCH_FRAMING))).max(1);
        let queue_size = limits.iter().fold(QUEUE_SIZE, |size, limit| size.max(*limit));
        let (batch_text, queue_text) = (batch_size.to_string(), (queue_size / 1024 + 1).to_string());
        let settings = [
            ("enable.idempotence", "true"),
            ("delivery.report.only.error", "true"),
            ("batch.size", &batch_text),
            ("queue.buffering.max.kbytes", &queue_text),
            // The broker is the judge of what is too large.
            ("message.max.bytes", "1000000000"),
            ("retry.backoff.ms", "20"),
        ];
        let producer = client::create(cluster, &[&settings, more].concat(), Reports::default())?;
        Ok(Writer { producer, partition: partition as i32, batch_size, taken: AtomicUsize::new(0) })
    }

    /// At most what an event adds to a batch.
    pub fn weigh(event: Event<'_>) -> usize {
        match event.annexed() {
            Some((_, annex)) => {
                event.bytes.len() + FRAMING * (1 + annex.map_or(0, |annex| annex.each_header().count()))
            }
            None => event.text().len() + FRAMING,
        }
    }

    /// A record keeps its key, headers and time. Any other event is stamped with the present.
    pub fn send(&self, topic: &str, event: Event<'_>, patience: Duration) -> Result<(), Unwritten> {
        let Some((record, annex)) = event.annexed() else {
            return self.enqueue(BaseRecord::to(topic).payload(&event.text()[..]), patience);
        };
        let annex = annex.unwrap_or_default();
        let headers = (!annex.headers.is_empty()).then(|| {
            annex.each_header().fold(OwnedHeaders::new(), |headers, (name, value)| {
                headers.insert(Header { key: &String::from_utf8_lossy(name), value })
            })
        });
        let time = record.time.and_then(|time| i64::try_from(time.div_euclid(MILLISECOND)).ok());
        // A row of totals with no window was never a record, and is stamped.
        let timestamp = time.or(record.offset.map(|_| NO_TIME));
        let payload = Some(record.value).filter(|_| !annex.is_tombstone);
        self.enqueue(BaseRecord { key: record.key, payload, timestamp, headers, ..BaseRecord::to(topic) }, patience)
    }

    pub fn enqueue(&self, record: BaseRecord<'_, [u8], [u8]>, patience: Duration) -> Result<(), Unwritten> {
        let BaseRecord { topic, key, payload, timestamp, headers, .. } = record;
        let (partition, delivery_opaque) = (Some(self.partition), self.taken.load(Relaxed));
        let mut record = BaseRecord { topic, partition, key, payload, timestamp, headers, delivery_opaque };
        loop {
            match self.producer.send(record) {
                Ok(()) => {
                    self.taken.store(delivery_opaque + 1, Relaxed);
                    return Ok(());
                }
                Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) => {
                    let waiting = self.producer.in_flight_count();
                    if waiting == 0
                        && unsent.payload.unwrap_or_default().len() + unsent.key.unwrap_or_default().len() > QUEUE_SIZE
                    {
                        return Err(explain(Code::MessageSizeTooLarge, unsent.topic));
                    }
                    self.wait_until_fewer(waiting.max(1), patience)?;
                    record = unsent;
                }
                Err((error, _)) => return self.check(Err(error)),
            }
        }
    }

    /// Waits until all has been written.
    pub fn flush(&self, patience: Duration) -> Result<(), Unwritten> {
        while let waiting @ 1.. = self.producer.in_flight_count() {
            self.wait_until_fewer(waiting, patience)?;
        }
        self.check(Ok(()))
    }

    /// After a failure: how many of its first records are known to have been written.
    pub fn written(&self) -> Option<usize> {
        self.producer.flush(Duration::from_secs(1)).ok()?;
        Some(lock(&self.producer.context().first_undelivered).unwrap_or(self.taken.load(Relaxed)))
    }

    /// The producer's own `flush` looks only every 100 ms.
    fn wait_until_fewer(&self, waiting: i32, patience: Duration) -> Result<(), Unwritten> {
        let started = Instant::now();
        while self.producer.in_flight_count() >= waiting {
            self.producer.poll(Duration::ZERO);
            if started.elapsed() > patience {
                let cause = self.producer.context().explain(&KafkaError::Flush(Code::OperationTimedOut));
                return Err(Unwritten::Waiting(format!("Kafka takes no records: {cause}")));
            }
            std::thread::sleep((started.elapsed() / 8).clamp(Duration::from_millis(1), Duration::from_millis(100)));
        }
        self.check(Ok(()))
    }

    /// The outcome of a call to the producer. A record that was not written is the cause of all that fails after it.
    pub fn check(&self, outcome: KafkaResult<()>) -> Result<(), Unwritten> {
        if outcome.is_err() {
            self.producer.flush(Duration::from_millis(200)).ok();
        }
        let undelivered = lock(&self.producer.context().undelivered).clone();
        match (undelivered, outcome) {
            (Some((code, topic)), _) => Err(explain(code, &topic)),
            (None, Err(error)) => Err(Unwritten::Failed(cause(&error))),
            (None, Ok(())) => Ok(()),
        }
    }
}

fn explain(code: Code, topic: &str) -> Unwritten {
    let refused = |cause: &str| Unwritten::Refused(format!("topic `{topic}` refuses a record {cause}"));
    match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => refused("as too large; raise its max.message.bytes"),
        Code::InvalidRecord => refused("as invalid; if the topic is compacted, each record needs a key"),
        Code::InvalidTimestamp => refused("for its time; raise the topic's limit on timestamp differences"),
        _ => Unwritten::Failed(format!("cannot write topic `{topic}`: {code}")),
    }
}
