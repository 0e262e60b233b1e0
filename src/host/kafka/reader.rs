//! Reads one partition, in order, from an offset.

use std::ffi::CStr;
use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use rdkafka::consumer::base_consumer::PartitionQueue;
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::message::BorrowedMessage;
use rdkafka::{Message, Offset, TopicPartitionList, bindings};

use super::client::{PATIENCE, Reports, cause};
use crate::error::Error;
use crate::event::Batch;
use crate::event::record::{Annex, Record};
use crate::runtime::grouped::{Attempt, Setback};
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
pub(super) fn offsets(consumer: &Client, topic: &str, partition: u32) -> Attempt<Range<i64>> {
    let marks = consumer.fetch_watermarks(topic, partition as i32, PATIENCE / 6);
    marks.map(|(low, high)| low..high).map_err(|error| setback(topic, &error))
}

fn setback(topic: &str, error: &KafkaError) -> Setback {
    let told = format!("cannot read topic `{topic}`: {}", cause(error));
    match error.rdkafka_error_code() {
        Some(Code::TopicAuthorizationFailed) => Error::Failed(format!("{told}; allow it in the cluster's ACLs")).into(),
        _ => Setback::Passing(told),
    }
}

impl Reader {
    pub fn open(consumer: &Client, topic: &str, partition: u32, from: Offset) -> Attempt<Reader> {
        // This comes before the assignment, so that no record goes to the consumer's common queue.
        let queue = consumer.split_partition_queue(topic, partition as i32);
        let queue = queue.ok_or_else(|| Setback::Passing(format!("topic `{topic}` has no partition {partition}")))?;
        let reader = Reader { consumer: consumer.clone(), queue, topic: topic.to_owned(), partition };
        reader.seek(from).map(|()| reader)
    }

    pub fn seek(&self, to: Offset) -> Attempt<()> {
        self.unassign();
        self.consumer.incremental_assign(&self.at(to)).map_err(|error| setback(&self.topic, &error))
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
            Some(Err(error)) => Err(setback(&self.topic, &error)),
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

/// Appends a record as an event. `headers` is room to work in.
pub(super) fn push(message: &BorrowedMessage<'_>, headers: &mut Vec<u8>, batch: &mut Batch) {
    headers.clear();
    put_headers(message, headers);
    let time = message.timestamp().to_millis().map(|time| Nanos::from(time) * MILLISECOND);
    let value = message.payload();
    let record = Record { time, offset: Some(message.offset()), key: message.key(), value: value.unwrap_or(b"null") };
    batch.push_annexed(
        record,
        Some(Annex { partition: message.partition() as u32, is_tombstone: value.is_none(), headers }),
    );
}

/// This goes to librdkafka itself, since `rdkafka` panics on a name that is not UTF-8, and any producer can write one.
fn put_headers(message: &BorrowedMessage<'_>, out: &mut Vec<u8>) {
    let mut headers = std::ptr::null_mut();
    let (mut name, mut value, mut size) = (std::ptr::null(), std::ptr::null(), 0);
    // SAFETY: the message outlives this call, and owns all that is pointed to. A pointer is used only after the call that set it
    // has succeeded: a name then ends with a zero, and a value that is not null has `size` bytes.
    unsafe {
        if Code::from(bindings::rd_kafka_message_headers(message.ptr(), &mut headers)) != Code::NoError {
            return;
        }
        for index in 0.. {
            if Code::from(bindings::rd_kafka_header_get_all(headers, index, &mut name, &mut value, &mut size))
                != Code::NoError
            {
                return;
            }
            let value = (!value.is_null()).then(|| std::slice::from_raw_parts(value.cast::<u8>(), size));
            Annex::put_header(CStr::from_ptr(name).to_bytes(), value, out);
        }
    }
}
