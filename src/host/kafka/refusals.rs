//! What the outputs of a group's partition have refused.
//!
//! A refusal aborts the transaction, and with it the records around the culprit. So the culprit is noted here, the partition goes on
//! from its last commit, and the record is known when it comes again.

use std::time::{Duration, Instant};

use foldhash::HashMap;
use rdkafka::error::RDKafkaErrorCode as Code;
use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::client::Undelivered;
use super::writer::{LARGEST_BATCH, refusal};
use crate::event::Event;

/// After this, the output is tried again, since its settings may have changed.
const REMEMBERED_FOR: Duration = Duration::from_secs(60);
const LEAST_BATCH: usize = 256;

pub(super) struct Refusals {
    known: HashMap<usize, Refusal>,
    /// The most that a batch may hold, if a topic that does not tell its limit has refused larger ones.
    pub batch_size: usize,
}

#[derive(Clone)]
pub(super) struct Refusal {
    pub cause: String,
    pub is_too_large: bool,
    since: Instant,
}

impl Default for Refusals {
    fn default() -> Refusals {
        Refusals { known: HashMap::default(), batch_size: LARGEST_BATCH }
    }
}

/// What tells an event from others on its way to `topic`. A record goes by its place, since a program may give it other bytes the next
/// time. Its rough size tells apart the events that a program has made of one.
pub(super) fn tag(topic: &str, event: Event<'_>) -> usize {
    let seed = xxh3_64(topic.as_bytes());
    let Some((Some(offset), partition)) =
        event.record_parts().map(|(record, own)| (record.offset, own.map_or(0, |own| own.partition)))
    else {
        return xxh3_64_with_seed(event.bytes, seed) as usize;
    };
    let place =
        u128::from(offset as u64) << 64 | u128::from(partition) << 32 | u128::from(event.bytes.len().leading_zeros());
    xxh3_64_with_seed(&place.to_le_bytes(), xxh3_64_with_seed(event.topic().unwrap_or_default().as_bytes(), seed))
        as usize
}

/// The tag that stands for all records with no key. A compacted topic refuses each, and to find them one by one would take long.
fn keyless(topic: &str) -> usize {
    xxh3_64(topic.as_bytes()) as usize
}

impl Refusals {
    /// Notes the culprits among the records that a writer with this `batch_size` could not deliver.
    pub fn learn(&mut self, undelivered: &[Undelivered], batch_size: usize) {
        let is_too_large =
            |own: &Undelivered| matches!(own.code, Code::MessageSizeTooLarge | Code::MessageBatchTooLarge);
        // The broker names an invalid record. For its size it blames a whole batch, so only one that was alone is surely at fault.
        let is_alone = undelivered.iter().filter(|own| is_too_large(own)).count() == 1 || batch_size <= LEAST_BATCH;
        let culprits = undelivered.iter().filter(|own| !is_too_large(own) || is_alone || own.size > batch_size);
        let mut has_culprit = false;
        for (own, cause) in culprits.filter_map(|own| Some((own, refusal(own)?))) {
            let tag = if own.code == Code::InvalidRecord && !own.has_key { keyless(&own.topic) } else { own.tag };
            self.known.insert(tag, Refusal { cause, is_too_large: is_too_large(own), since: Instant::now() });
            has_culprit = true;
        }
        if !has_culprit {
            self.batch_size = (batch_size / 2).max(LEAST_BATCH);
        }
    }

    /// Why `topic` has refused the event with this tag, if it has.
    #[inline]
    pub fn of(&self, topic: &str, tag: usize, event: Event<'_>) -> Option<&Refusal> {
        if self.known.is_empty() {
            return None;
        }
        let has_key = event.record().is_some_and(|record| record.key.is_some());
        self.known.get(&tag).or_else(|| self.known.get(&keyless(topic)).filter(|_| !has_key))
    }

    /// To be called at a commit, when the records that were noted have been dealt with.
    pub fn forget_old(&mut self) {
        self.known.retain(|_, refusal| refusal.since.elapsed() < REMEMBERED_FOR);
    }
}
