//! One partition of a topic as a sink.

use async_trait::async_trait;
use fluvio::Compression;
use fluvio::dataplane::link::ErrorCode;
use fluvio::dataplane::record::{BATCH_FILE_HEADER_SIZE, NO_TIMESTAMP, RawRecords};
use fluvio::metadata::partition::PartitionSpec;
use fluvio::metadata::topic::CompressionAlgorithm;

use super::cluster::{self, Unusable};
use super::leader::{Leader, Stored};
use super::options::Topic;
use super::wire::{COUNT_SIZE, MILLISECOND, WireRecord};
use crate::error::{Error, Result};
use crate::runtime::{Delivery, Request, Sink};
use crate::time::wall_clock;

const REQUEST_SIZE: usize = 1 << 20;
/// Well below the 1 MiB that a consumer fetches, and that a SmartModule may return, at a time.
const BATCH_SIZE: usize = 128 << 10;

pub(super) struct FluvioSink {
    topic: Topic,
    partition: u32,
    leader: Option<Leader>,
    /// The offset after a request that the leader has appended, but its followers not yet.
    uncommitted: Option<i64>,
}

impl FluvioSink {
    /// Refuses a topic or partition that the cluster does not have. A cluster that is down is waited for later.
    pub async fn open(topic: &Topic, partition: Option<u32>) -> Result<FluvioSink> {
        let partition = partition.unwrap_or(0);
        match cluster::partition_count(topic).await {
            Err(Unusable::Missing(message)) => Err(Error::Failed(message)),
            Ok(count) if partition >= count => Err(Error::Failed(format!(
                "topic `{name}` has too few partitions; each partition goes to the output partition of the same \
                 number, and it has {count}, so none numbered {partition}; add more with `fluvio topic add-partition {name}`",
                name = topic.name
            ))),
            Ok(_) | Err(Unusable::Unreachable(_)) => {
                Ok(FluvioSink { topic: topic.clone(), partition, leader: None, uncommitted: None })
            }
        }
    }

    async fn attempt(&mut self, events: &Request<'_>) -> Result<Delivery, String> {
        let mut leader = match self.leader.take() {
            Some(leader) => leader,
            None => Leader::connect(&self.topic, self.partition).await?,
        };
        let waiting = || {
            Delivery::retry("the leader has the events, but a follower has not; see which SPU is offline".to_owned())
        };
        // To send them again would append them again. A failure on the way forgets that, since a new leader may lack them.
        if let Some(end) = self.uncommitted.take() {
            self.uncommitted = (leader.offsets().await?.end < end).then_some(end);
            self.leader = Some(leader);
            return Ok(self.uncommitted.map_or(Delivery::Confirmed, |_| waiting()));
        }
        let batches = pack(events, &leader.spec, wall_clock())?;
        let (code, first) = leader.produce(batches).await?;
        let delivery = match code {
            ErrorCode::None => Delivery::Confirmed,
            ErrorCode::RequestTimedOut { .. } => {
                self.uncommitted = Some(first.saturating_add(events.len() as i64));
                waiting()
            }
            ErrorCode::MessageTooLarge => Delivery::TooLarge(format!(
                "it is too large for topic `{}`, which takes no record over its segment size, or over 32M",
                self.topic.name
            )),
            code => return Err(leader.refused(&code)),
        };
        self.leader = Some(leader);
        Ok(delivery)
    }
}

#[async_trait]
impl Sink for FluvioSink {
    fn capacity(&self) -> usize {
        REQUEST_SIZE
    }

    async fn deliver(&mut self, events: &Request<'_>) -> Delivery {
        self.attempt(events).await.unwrap_or_else(Delivery::retry)
    }
}

/// The events as batches that the partition takes. A record keeps its key and time; any other event is stamped `now`.
fn pack(events: &Request<'_>, partition: &PartitionSpec, now: i128) -> Result<Vec<Stored>, String> {
    let segment_size = partition.storage.as_ref().and_then(|storage| storage.segment_size);
    let limit = segment_size.map_or(BATCH_SIZE, |size| BATCH_SIZE.min(size as usize / 2));
    let compression = compression(&partition.compression_type);
    let mut batches = Vec::new();
    let mut open: Option<OpenBatch> = None;
    for event in events.events() {
        let value = &*event.text();
        let (key, time) = event.record().map_or((None, Some(now)), |record| (record.key, record.time));
        let time = time.and_then(|time| i64::try_from(time.div_euclid(MILLISECOND)).ok()).unwrap_or(NO_TIMESTAMP);
        let entry = WireRecord { time_delta: 0, key, value };
        if let Some(full) = open.take_if(|open| !open.takes(time, entry.size(), limit)) {
            batches.push(full.seal(compression)?);
        }
        open.get_or_insert_with(|| OpenBatch::new(time)).push(time, entry);
    }
    batches.extend(open.map(|last| last.seal(compression)).transpose()?);
    Ok(batches)
}

fn compression(required: &CompressionAlgorithm) -> Compression {
    match required {
        CompressionAlgorithm::Any | CompressionAlgorithm::None => Compression::None,
        CompressionAlgorithm::Gzip => Compression::Gzip,
        CompressionAlgorithm::Snappy => Compression::Snappy,
        CompressionAlgorithm::Lz4 => Compression::Lz4,
        CompressionAlgorithm::Zstd => Compression::Zstd,
    }
}

struct OpenBatch {
    bytes: Vec<u8>,
    count: u32,
    first_time: i64,
    max_time: i64,
}

impl OpenBatch {
    fn new(time: i64) -> OpenBatch {
        OpenBatch { bytes: vec![0; COUNT_SIZE], count: 0, first_time: time, max_time: time }
    }

    /// Times are stored as 32-bit distances from the first, and a batch has times for all its records or for none.
    fn takes(&self, time: i64, size: usize, limit: usize) -> bool {
        BATCH_FILE_HEADER_SIZE + self.bytes.len() + size <= limit
            && (time > 0) == (self.first_time > 0)
            && time.abs_diff(self.first_time) <= i32::MAX as u64
    }

    fn push(&mut self, time: i64, entry: WireRecord<'_>) {
        WireRecord { time_delta: time - self.first_time, ..entry }.write(self.count, &mut self.bytes);
        self.count += 1;
        self.max_time = self.max_time.max(time);
    }

    fn seal(mut self, compression: Compression) -> Result<Stored, String> {
        self.bytes[..COUNT_SIZE].copy_from_slice(&self.count.to_be_bytes());
        let mut stored = Stored::new();
        stored.header.set_compression(compression);
        stored.header.last_offset_delta = self.count as i32 - 1;
        stored.header.first_timestamp = self.first_time;
        stored.header.max_time_stamp = self.max_time;
        *stored.mut_records() = RawRecords(match compression {
            Compression::None => self.bytes.into(),
            _ => compression.compress(&self.bytes).map_err(|error| format!("cannot compress a batch: {error}"))?,
        });
        Ok(stored)
    }
}

#[cfg(test)]
mod tests {
    use fluvio::dataplane::record::{Batch as Decoded, MemoryRecords};
    use proptest::prelude::*;

    use super::super::wire;
    use super::*;
    use crate::event::Batch;
    use crate::event::record::Record;

    type Owned = (Option<i64>, Option<Vec<u8>>, Vec<u8>);

    fn record() -> impl Strategy<Value = Owned> {
        let time = prop_oneof![1_700_000_000_000..1_700_000_009_000i64, 1..i64::MAX / 2];
        let bytes = || prop::collection::vec(any::<u8>(), 0..300);
        (prop::option::weighted(0.9, time), prop::option::of(bytes()), bytes())
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: prop::test_runner::RngSeed::Fixed(5),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        /// Fluvio's own reader and writer are the model for ours.
        #[test]
        fn keys_values_and_times_pass_through_fluvios_format(records in prop::collection::vec(record(), 1..40)) {
            let mut events = Batch::new();
            for (time, key, value) in &records {
                let time = time.map(|time| i128::from(time) * MILLISECOND);
                events.push_record(Record { time, offset: None, key: key.as_deref(), value });
            }
            let mut read_back: Vec<Owned> = Vec::new();
            for stored in pack(&Request::of([&events], 0), &PartitionSpec::default(), 0).unwrap() {
                let theirs = Decoded::<MemoryRecords>::try_from(stored.clone()).unwrap();
                let rewritten = Stored::try_from(theirs.clone()).unwrap();
                prop_assert_eq!(&rewritten.records().0, &stored.records().0);
                let ours = wire::entries(&rewritten.records().0).unwrap();
                prop_assert_eq!(ours.len(), stored.records_len());
                for (entry, record) in ours.iter().zip(theirs.into_consumer_records_iter(0)) {
                    let time = Some(record.timestamp()).filter(|time| *time != NO_TIMESTAMP);
                    prop_assert_eq!(entry.time(stored.header.first_timestamp), time.map(|ms| i128::from(ms) * MILLISECOND));
                    prop_assert_eq!((entry.key, entry.value), (record.key(), record.value()));
                    read_back.push((time, record.key().map(Vec::from), record.value().to_vec()));
                }
                let bytes = &stored.records().0;
                prop_assert_eq!(wire::entries(&bytes[..bytes.len() - 1]), None);
            }
            prop_assert_eq!(read_back, records);
        }
    }
}
