//! Reads one partition, in order, from an offset.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{BROKER_TIMEOUT, Reports, cause};
use crate::error::Error;
use crate::runtime::grouped::{Attempt, LogError};
use crate::time::{Nanos, SECOND};

pub(super) const MILLISECOND: Nanos = SECOND / 1000;

type Client = Arc<BaseConsumer<Reports>>;

pub(super) struct Reader {
    consumer: Client,
    queue: PartitionQueue<Reports>,
    pub topic: String,
    pub partition: u32,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Fetched {
    Record,
    Nothing,
    /// All that is committed has been read.
    End,
    /// The partition does not have the offset. Nothing more comes before a [`Reader::seek`].
    OutOfRange,
}

/// The offsets that a partition has, up to the first that is not committed.
pub(super) fn offsets(consumer: &BaseConsumer<Reports>, topic: &str, partition: u32) -> Attempt<Range<i64>> {
    let marks = consumer.fetch_watermarks(topic, partition as i32, BROKER_TIMEOUT / 6);
    marks.map(|(low, high)| low..high).map_err(|error| log_error(topic, &error))
}

/// The first offset whose record is not before `time`, if there is one.
pub(super) fn offset_at(consumer: &Client, topic: &str, partition: u32, time: Nanos) -> Attempt<Option<i64>> {
    let (mut list, millis) = (TopicPartitionList::new(), (time / MILLISECOND).clamp(0, i64::MAX.into()) as i64);
    let find = || {
        list.add_partition_offset(topic, partition as i32, Offset::Offset(millis))?;
        let found = consumer.offsets_for_times(list, BROKER_TIMEOUT)?;
        found.elements().first().map(|element| element.error().map(|()| element.offset())).transpose()
    };
    let found = find().map_err(|error| log_error(topic, &error))?;
    Ok(if let Some(Offset::Offset(offset)) = found { Some(offset) } else { None })
}

fn log_error(topic: &str, error: &KafkaError) -> LogError {
    let told = format!("cannot read topic `{topic}`: {}", cause(error));
    match error.rdkafka_error_code() {
        Some(Code::TopicAuthorizationFailed) => Error::Failed(format!("{told}; allow it in the cluster's ACLs")).into(),
        _ => LogError::Passing(told),
    }
}

impl Reader {
    pub fn open(consumer: &Client, topic: &str, partition: u32, from: Offset) -> Attempt<Reader> {
        // This comes before the assignment, so that no record goes to the consumer's common queue.
        let queue = consumer.split_partition_queue(topic, partition as i32);
        let queue = queue.ok_or_else(|| LogError::Passing(format!("topic `{topic}` has no partition {partition}")))?;
        let reader = Reader { consumer: consumer.clone(), queue, topic: topic.to_owned(), partition };
        reader.seek(from).map(|()| reader)
    }

    pub fn seek(&self, to: Offset) -> Attempt<()> {
        self.unassign();
        self.consumer.incremental_assign(&self.at(to)).map_err(|error| log_error(&self.topic, &error))
    }

    pub fn offsets(&self) -> Attempt<Range<i64>> {
        offsets(&self.consumer, &self.topic, self.partition)
    }

    /// A record is handed to `take`.
    pub fn fetch(&self, wait: Duration, take: impl FnOnce(&BorrowedMessage<'_>)) -> Attempt<Fetched> {
        match self.queue.poll(wait) {
            Some(Ok(record)) => {
                take(&record);
                Ok(Fetched::Record)
            }
            None => Ok(Fetched::Nothing),
            Some(Err(KafkaError::PartitionEOF(_))) => Ok(Fetched::End),
            Some(Err(KafkaError::MessageConsumption(Code::AutoOffsetReset))) => Ok(Fetched::OutOfRange),
            Some(Err(error)) => Err(log_error(&self.topic, &error)),
        }
    }

    fn at(&self, offset: Offset) -> TopicPartitionList {
        let mut list = TopicPartitionList::new();
        list.add_partition_offset(&self.topic, self.partition as i32, offset).ok();
        list
    }

    fn unassign(&self) {
        // It fails only if there is nothing to undo.
        self.consumer.incremental_unassign(&self.at(Offset::Invalid)).ok();
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.unassign();
        while self.queue.poll(Duration::ZERO).is_some() {}
    }
}
