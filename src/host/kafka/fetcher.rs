//! The one consumer that fetches for all of a worker's partitions, and whether it is in touch with the cluster.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::KafkaError;
use rdkafka::{Offset, TopicPartitionList};

use super::client::{self, ASKING, PATIENCE, Reports, lock};
use super::options::Consumer;
use crate::error::{Error, Result};
use crate::time::RateLimit;

const SETTINGS: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    ("enable.partition.eof", "true"),
    ("isolation.level", "read_committed"),
    // An offset that is gone must be told of, and not skipped.
    ("auto.offset.reset", "error"),
    // Each partition has a queue of its own. A full one pauses it, and keeps what was fetched.
    ("fetch.queue.backoff.ms", "5"),
    // A fetch that waits for a quiet partition keeps the others waiting too.
    ("fetch.wait.max.ms", "50"),
];

/// The most that one fetch brings, which the partitions share. An answer stays in memory while any of its records does.
const FETCH_SIZE: usize = 4 << 20;
/// About what librdkafka keeps beside each record in a queue.
const RECORD_COST: usize = 256;

const PROBE_EVERY: Duration = Duration::from_millis(250);
/// With no answer for this long, the cluster counts as away.
const SILENCE: Duration = Duration::from_secs(1);
/// The longest that producers take to find a cluster again, by their clients' defaults.
const PRODUCERS_RETURN: Duration = Duration::from_secs(10);

pub(super) struct Fetcher {
    pub consumer: Arc<BaseConsumer<Reports>>,
    /// It reads nothing. Unlike `consumer`, it is told the end of what open transactions have written.
    uncommitted: BaseConsumer<Reports>,
    pub topic: String,
    contact: Mutex<Contact>,
}

struct Contact {
    answered: Instant,
    /// After an absence, when the producers can be taken to be back too.
    settled: Instant,
}

impl Fetcher {
    /// The offset after a partition's last record, committed or not.
    pub fn written_end(&self, partition: u32) -> Option<i64> {
        // Nothing else serves its queue of errors.
        while self.uncommitted.poll(Duration::ZERO).is_some() {}
        self.uncommitted.fetch_watermarks(&self.topic, partition as i32, SILENCE).ok().map(|(_, end)| end)
    }

    /// The topic has `partitions`, and was first asked for `since` then. If it `is_fixed`, more partitions are warned of.
    pub fn start(settings: &Consumer, partitions: u32, since: Instant, is_fixed: bool) -> Result<Arc<Fetcher>> {
        let read = settings.partitions.as_ref().map_or(partitions as usize, Vec::len);
        let share = (FETCH_SIZE / read.max(1)).clamp(FETCH_SIZE / 32, FETCH_SIZE / 4);
        let [whole, bytes, kilobytes, records] =
            [FETCH_SIZE, share, share >> 10, share / RECORD_COST].map(|size| size.to_string());
        let own = [
            // It never joins this group, but librdkafka needs one.
            ("group.id", settings.group_id.as_deref().unwrap_or("streamsort")),
            ("fetch.max.bytes", &whole),
            ("max.partition.fetch.bytes", &bytes),
            ("queued.max.messages.kbytes", &kilobytes),
            ("queued.min.messages", &records),
        ];
        let fetcher = Arc::new(Fetcher {
            consumer: Arc::new(client::create(&settings.topic, &[SETTINGS, &own].concat(), Reports::default())?),
            uncommitted: client::create(
                &settings.topic,
                &[("isolation.level", "read_uncommitted")],
                Reports::default(),
            )?,
            topic: settings.topic.name.clone(),
            contact: Mutex::new(Contact { answered: since, settled: since }),
        });
        let weak = Arc::downgrade(&fetcher);
        let watching = std::thread::Builder::new()
            .name("kafka".to_owned())
            .spawn(move || watch(&weak, is_fixed.then_some(partitions)));
        watching.map(|_| fetcher).map_err(Error::io("start a thread"))
    }

    /// Whether silence means that nothing is being written.
    pub fn is_in_touch(&self) -> bool {
        let (contact, now) = (lock(&self.contact), Instant::now());
        now < contact.answered + SILENCE && now >= contact.settled
    }

    /// Gives the number of the topic's partitions, if each has a leader that answers.
    fn probe(&self) -> Result<u32, KafkaError> {
        let metadata = client::metadata(&self.consumer, &self.topic)?;
        let partitions = metadata.topics().iter().flat_map(|topic| topic.partitions());
        let errors = metadata.topics().iter().map(|topic| topic.error());
        let leaderless =
            partitions.clone().filter(|partition| partition.leader() < 0).map(|partition| partition.error());
        if let Some(code) = errors.chain(leaderless).flatten().next() {
            return Err(KafkaError::MetadataFetch(code.into()));
        }
        // A leader that has died is still listed for some seconds.
        let leaders: BTreeMap<i32, i32> =
            partitions.clone().map(|partition| (partition.leader(), partition.id())).collect();
        let mut ends = TopicPartitionList::new();
        leaders.values().try_for_each(|partition| ends.add_partition_offset(&self.topic, *partition, Offset::End))?;
        self.consumer.offsets_for_times(ends, ASKING)?;
        let (mut contact, now) = (lock(&self.contact), Instant::now());
        let absence = now - std::mem::replace(&mut contact.answered, now);
        if absence >= SILENCE {
            contact.settled = contact.settled.max(now + absence.min(PRODUCERS_RETURN));
        }
        Ok(partitions.count() as u32)
    }
}

fn watch(fetcher: &Weak<Fetcher>, known_partitions: Option<u32>) {
    let (mut outage, mut growth) = (RateLimit::new(1, PATIENCE), RateLimit::new(1, PATIENCE));
    while let Some(fetcher) = fetcher.upgrade() {
        let topic = &fetcher.topic;
        match fetcher.probe() {
            Ok(count) => {
                outage.end(|| format!("topic `{topic}` can be read again"));
                if let Some(known) = known_partitions.filter(|known| count > *known) {
                    growth.warn(|| {
                        format!("topic `{topic}` now has {count} partitions, and {known} are read; restart to read all")
                    });
                }
            }
            Err(error) => {
                let cause = fetcher.consumer.context().explain(&error);
                outage.warn(|| format!("cannot read topic `{topic}`: {cause}; trying again"));
            }
        }
        drop(fetcher);
        std::thread::sleep(PROBE_EVERY);
    }
}
