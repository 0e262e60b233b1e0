//! Writes records to any topic, in order and without repeats.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, Producer};

use super::brokers::Brokers;
use super::client::{self, Reports, Undelivered, cause, lock};
use super::cluster::Output;
use super::reader::MILLISECOND;
use crate::error::Result;
use crate::event::Event;
use crate::event::record::Content;

/// What a batch has beside its records, with some to spare.
pub(super) const BATCH_FRAMING: usize = 128;
/// What a record or a header has beside its bytes, at most.
const FRAMING: usize = 36;
pub(super) const LARGEST_BATCH: usize = 1_000_000;
/// The bytes that may wait to be written, unless one record can be larger.
const QUEUE_SIZE: usize = 8 << 20;
/// What the queues of a process hold together, and what each may hold however many there are.
const ALL_QUEUES: usize = 64 << 20;
const LEAST_QUEUE: usize = 512 << 10;
/// About what librdkafka keeps beside each record.
const RECORD_COST: usize = 200;
/// How Kafka says that a record has no time.
const NO_TIME: i64 = -1;

/// What an input took in any compression, an output with the same limit then nearly always takes too. With lz4 it often would not.
const COMPRESSION: [(&str, &str); 2] = [("compression.codec", "zstd"), ("compression.level", "1")];

/// A topic that is written, and how its partitions are chosen.
#[derive(Clone)]
pub(super) struct Destination {
    pub topic: String,
    pub output: Output,
    /// Whether `partition_by` is `key`.
    pub is_by_key: bool,
}

impl Destination {
    /// Checks that it has a place for the events of the source's `partition`.
    pub fn check(&self, partition: u32) -> Result<(), String> {
        if self.is_by_key || partition < self.output.partitions {
            return Ok(());
        }
        let fix = "give it as many as the source has, or set partition_by = \"key\"";
        Err(format!("topic `{}` has too few partitions, with none numbered {partition}; {fix}", self.topic))
    }
}

pub(super) struct Writer {
    pub producer: BaseProducer<Reports>,
    /// The source's partition that it writes for. `None` if it writes for all, so that each record has its own.
    partition: Option<u32>,
    /// A record that weighs more is a batch of its own.
    pub batch_size: usize,
    /// How many bytes may be on their way, and how many may be now.
    allowance: usize,
    unflushed: AtomicUsize,
}

/// A record on its way. Its last part is what its sender knows it by.
pub(super) type Outgoing<'a> = BaseRecord<'a, [u8], [u8], usize>;

/// Why records were not written. Some of them may have been.
pub(super) enum Unwritten {
    /// The cluster made no progress in the time given. They are still on their way.
    Waiting(String),
    /// The broker will never take one of the records. The text has the cause and the fix.
    Refused(String),
    Failed(String),
}

impl Writer {
    /// `limits` are the most bytes that each of its topics takes at once. The process may have so many `writers`.
    pub fn new(
        brokers: &Brokers,
        partition: Option<u32>,
        writers: u32,
        limits: &[usize],
        more: &[(&str, &str)],
    ) -> Result<Writer> {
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
            // It is the hash of Java's client.
            ("partitioner", "murmur2"),
        ];
        let has_own_codec =
            ["compression.codec", "compression.type"].iter().any(|name| brokers.client_options.contains_key(*name));
        let compression = if has_own_codec { &[][..] } else { &COMPRESSION };
        let producer = client::create(brokers, &[&settings, compression, more].concat(), Reports::default())?;
        let allowance = Some(ALL_QUEUES / writers.max(1) as usize).filter(|share| *share < QUEUE_SIZE);
        let allowance = allowance.map_or(usize::MAX, |share| share.max(LEAST_QUEUE));
        Ok(Writer { producer, partition, batch_size, allowance, unflushed: AtomicUsize::new(0) })
    }

    /// At most what an event adds to a batch.
    pub fn weigh(event: Event<'_>) -> usize {
        match event.record_parts() {
            Some((_, attributes)) => {
                event.bytes.len() + FRAMING * (1 + attributes.map_or(0, |attributes| attributes.each_header().count()))
            }
            None => event.text().len() + FRAMING,
        }
    }

    /// A record keeps its key, headers and time. Any other event is stamped with the present. A failure is reported with `tag`.
    pub fn send(&self, to: &Destination, event: Event<'_>, tag: usize, patience: Duration) -> Result<(), Unwritten> {
        let parts = event.record_parts();
        let attributes = parts.and_then(|(_, attributes)| attributes).unwrap_or_default();
        let own = self.partition.unwrap_or(attributes.partition);
        // With no key to go by, the events of a partition stay together, and so in order.
        let own = (if to.is_by_key { own % to.output.partitions.max(1) } else { own }) as i32;
        let start = Outgoing::with_opaque_to(&to.topic, tag);
        let Some((record, _)) = parts else {
            return self.enqueue(start.partition(own).payload(&event.text()[..]), patience);
        };
        let headers = (!attributes.headers.is_empty()).then(|| {
            attributes.each_header().fold(OwnedHeaders::new(), |headers, (name, value)| {
                headers.insert(Header { key: &String::from_utf8_lossy(name), value })
            })
        });
        let time = record.time.and_then(|time| i64::try_from(time.div_euclid(MILLISECOND)).ok());
        // A row of totals with no window was never a record, and is stamped.
        let timestamp = time.or(record.offset.map(|_| NO_TIME));
        let payload = Some(record.value).filter(|_| attributes.content != Content::Tombstone);
        let partition = (!to.is_by_key || record.key.is_none()).then_some(own);
        self.enqueue(BaseRecord { key: record.key, payload, timestamp, headers, partition, ..start }, patience)
    }

    pub fn enqueue(&self, mut record: Outgoing<'_>, patience: Duration) -> Result<(), Unwritten> {
        // The producer's own limit must leave room for the largest record, so a smaller one is kept here.
        if self.unflushed.load(Relaxed) > self.allowance {
            self.flush(patience)?;
        }
        self.unflushed
            .store(self.unflushed.load(Relaxed) + RECORD_COST + record.payload.map_or(0, <[u8]>::len), Relaxed);
        loop {
            match self.producer.send(record) {
                Ok(()) => return Ok(()),
                Err((KafkaError::MessageProduction(Code::QueueFull), unsent)) => {
                    let (waiting, size) = (self.producer.in_flight_count(), unsent.payload.map_or(0, <[u8]>::len));
                    if waiting == 0 && size > QUEUE_SIZE {
                        let (tag, topic, has_key) =
                            (unsent.delivery_opaque, unsent.topic.to_owned(), unsent.key.is_some());
                        let code = Code::MessageSizeTooLarge;
                        lock(&self.producer.context().undelivered).push(Undelivered {
                            tag,
                            code,
                            topic,
                            size,
                            has_key,
                            time: None,
                        });
                        return self.check(Ok(()));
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
        self.unflushed.store(0, Relaxed);
        self.check(Ok(()))
    }

    /// After a failure: the records that were not written, and whether all others are known to have been.
    pub fn undelivered(&self) -> (Vec<Undelivered>, bool) {
        let is_complete = self.producer.flush(Duration::from_secs(1)).is_ok();
        (lock(&self.producer.context().undelivered).clone(), is_complete)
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
        if outcome.is_err() || !lock(&self.producer.context().undelivered).is_empty() {
            self.producer.flush(Duration::from_millis(200)).ok();
        }
        let undelivered = lock(&self.producer.context().undelivered);
        // These follow from another record's failure, and can be reported before it.
        let follows = |own: &&Undelivered| {
            matches!(own.code, Code::PurgeQueue | Code::PurgeInflight | Code::InvalidDifferentRecord)
        };
        match (undelivered.iter().find_map(refusal), undelivered.iter().min_by_key(follows), outcome) {
            (Some(cause), ..) => Err(Unwritten::Refused(cause)),
            (None, Some(Undelivered { topic, code, .. }), _) => {
                Err(Unwritten::Failed(format!("cannot write topic `{topic}`: {code}")))
            }
            (None, None, outcome) => outcome.map_err(|error| Unwritten::Failed(cause(&error))),
        }
    }
}

/// The cause and the fix, if a record will never be taken as its topic is now.
pub(super) fn refusal(Undelivered { code, topic, .. }: &Undelivered) -> Option<String> {
    let cause = match code {
        Code::MessageSizeTooLarge | Code::MessageBatchTooLarge => "as too large; raise its max.message.bytes",
        Code::InvalidRecord => "as invalid; if the topic is compacted, each record needs a key",
        Code::InvalidTimestamp => "for its time; raise the topic's limit on timestamp differences",
        _ => return None,
    };
    Some(format!("topic `{topic}` refuses a record {cause}"))
}
