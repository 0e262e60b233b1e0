//! The one consumer that fetches for all of a worker's partitions, and what it knows of them beside their records.
//!
//! Two threads keep that knowledge fresh. One surveys the topics, which can come, grow and be made anew. The other probes the ends of
//! their partitions, which shows whether silence means that nothing is being written.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use rdkafka::consumer::{BaseConsumer, Consumer as _};
use rdkafka::error::KafkaResult;
use rdkafka::{Offset, TopicPartitionList};
use tokio::runtime::Handle;

use super::client::{self, BROKER_TIMEOUT, QUERY_TIMEOUT, Reports, lock};
use super::cluster::{Cluster, Inputs, width};
use super::options::{Codec, Consumer};
use super::schema_registry::SchemaRegistry;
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

/// A pattern needs the metadata of the whole cluster, so it is looked up less often than names.
const SURVEY_NAMES_EVERY: Duration = Duration::from_secs(1);
const SURVEY_PATTERNS_EVERY: Duration = Duration::from_secs(5);

pub(super) struct Fetcher {
    pub consumer: Arc<BaseConsumer<Reports>>,
    pub cluster: Arc<Cluster>,
    pub settings: Consumer,
    pub registry: Option<SchemaRegistry>,
    /// The partitions that there are to read. They are replaced only when a topic or a partition has come or gone, or a topic
    /// has another id.
    inputs: Mutex<Arc<Inputs>>,
    contact: Mutex<Contact>,
    /// By topic and partition. One that has not been probed yet is missing.
    ends: Mutex<HashMap<String, HashMap<u32, End>>>,
}

struct Contact {
    answered: Instant,
    /// After an absence, when the producers can be taken to be back too.
    settled: Instant,
}

struct End {
    /// The offset before which all is committed or aborted.
    stable: i64,
    /// Until when records are taken to wait behind an open transaction, or in producers whose writes are refused.
    withheld_until: Instant,
}

impl Fetcher {
    /// The cluster was first asked for its `inputs` `since` then.
    pub fn start(settings: &Consumer, cluster: Arc<Cluster>, inputs: Inputs, since: Instant) -> Result<Arc<Fetcher>> {
        let read =
            inputs.values().map(|topic| settings.partitions.as_ref().map_or(topic.partitions as usize, Vec::len));
        let share = (FETCH_SIZE / read.sum::<usize>().max(1)).clamp(FETCH_SIZE / 32, FETCH_SIZE / 4);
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
            consumer: Arc::new(client::create(&settings.brokers, &[SETTINGS, &own].concat(), Reports::default())?),
            cluster,
            settings: settings.clone(),
            registry: if let Codec::Schemas(at) = &settings.codec { Some(SchemaRegistry::new(at)?) } else { None },
            inputs: Mutex::new(Arc::new(inputs)),
            contact: Mutex::new(Contact { answered: since, settled: since }),
            ends: Mutex::default(),
        });
        for (name, keep_fresh) in [("kafka-probe", keep_probing as fn(_, _)), ("kafka-survey", keep_surveying)] {
            let (weak, runtime) = (Arc::downgrade(&fetcher), Handle::current());
            let thread = std::thread::Builder::new().name(name.to_owned());
            thread.spawn(move || keep_fresh(weak, runtime)).map_err(Error::io("start a thread"))?;
        }
        Ok(fetcher)
    }

    pub fn inputs(&self) -> Arc<Inputs> {
        lock(&self.inputs).clone()
    }

    /// The most partitions that one of its topics has.
    pub fn width(&self) -> u32 {
        width(&self.inputs())
    }

    /// Whether a partition that has been read to its end has nothing more on its way.
    pub fn is_quiet(&self, topic: &str, partition: u32) -> bool {
        let (now, Contact { answered, settled }) = (Instant::now(), &*lock(&self.contact));
        let is_in_touch = now < *answered + SILENCE && now >= *settled;
        is_in_touch && self.end(topic, partition, |end| end.withheld_until <= now).unwrap_or(false)
    }

    /// The offset before which no transaction is open.
    pub fn stable_end(&self, topic: &str, partition: u32) -> Option<i64> {
        self.end(topic, partition, |end| end.stable)
    }

    fn end<T>(&self, topic: &str, partition: u32, read: impl FnOnce(&mut End) -> T) -> Option<T> {
        lock(&self.ends).get_mut(topic)?.get_mut(&partition).map(read)
    }

    /// Asks each leader for the ends of its partitions. It fails unless all have a leader that answers.
    fn probe(&self) -> KafkaResult<()> {
        let mut list = TopicPartitionList::new();
        for (topic, layout) in self.inputs().iter() {
            let is_read = |partition: &u32| self.settings.partitions.as_ref().is_none_or(|own| own.contains(partition));
            for partition in (0..layout.partitions).filter(is_read) {
                list.add_partition_offset(topic, partition as i32, Offset::End)?;
            }
        }
        // The stable ends are asked for second, so one lies before the written end only if a transaction was open.
        let written = self.cluster.scout.offsets_for_times(list.clone(), QUERY_TIMEOUT);
        let stable = self.consumer.offsets_for_times(list, QUERY_TIMEOUT);
        client::take_reports(&self.consumer);
        let (stable, written, now) = (stable?, written?, Instant::now());
        for (stable, written) in stable.elements().iter().zip(written.elements()) {
            stable.error().and(written.error())?;
            let (topic, partition) = (stable.topic().to_owned(), stable.partition() as u32);
            let [stable, written] = [stable, &written].map(|end| end.offset().to_raw().unwrap_or_default());
            let mut ends = lock(&self.ends);
            let end = ends.entry(topic).or_default().entry(partition).or_insert(End { stable, withheld_until: now });
            // Short transactions are always open somewhere, and hide nothing for long. The wait outlasts one that has just ended,
            // until its records have been fetched.
            if std::mem::replace(&mut end.stable, stable) == stable && stable < written {
                end.withheld_until = end.withheld_until.max(now + SILENCE);
            }
        }
        let mut contact = lock(&self.contact);
        let absence = now - std::mem::replace(&mut contact.answered, now);
        if absence >= SILENCE {
            contact.settled = contact.settled.max(now + absence.min(PRODUCERS_RETURN));
        }
        Ok(())
    }

    /// Gives a partition that refuses writes, if there is one.
    async fn survey(&self) -> Option<String> {
        let (mut found, known, mut refusing) =
            (self.cluster.inputs(&self.settings.topics).await.ok()?, self.inputs(), None);
        for (topic, layout) in &mut found {
            // A broker that is behind may still tell of fewer partitions.
            if let Some(before) = known.get(topic).filter(|before| layout.id.is_none() || layout.id == before.id) {
                (layout.id, layout.partitions) = (before.id, layout.partitions.max(before.partitions));
            }
            let settings = if layout.degraded.is_empty() { None } else { self.cluster.settings(topic, layout).await };
            let least = settings.and_then(|own| own.get("min.insync.replicas")?.parse().ok()).unwrap_or(0);
            for (partition, _) in layout.degraded.iter().filter(|(_, in_sync)| *in_sync < least) {
                self.end(topic, *partition, |end| end.withheld_until = Instant::now() + PRODUCERS_RETURN);
                refusing = Some(format!("partition {partition} of topic `{topic}`"));
            }
        }
        let shape =
            |inputs: &Inputs| Vec::from_iter(inputs.iter().map(|(name, own)| (name.clone(), own.partitions, own.id)));
        if shape(&found) != shape(&known) {
            // The consumer would learn of new partitions only after minutes.
            found.keys().for_each(|topic| drop(self.consumer.fetch_metadata(Some(topic), QUERY_TIMEOUT)));
            *lock(&self.inputs) = Arc::new(found);
        }
        refusing
    }
}

fn keep_probing(fetcher: Weak<Fetcher>, _: Handle) {
    let mut outage = RateLimit::new(1, BROKER_TIMEOUT);
    while let Some(fetcher) = fetcher.upgrade() {
        let name = fetcher.settings.topics.only().map_or("the topics".to_owned(), |topic| format!("topic `{topic}`"));
        match fetcher.probe() {
            Ok(()) => outage.end(|| format!("{name} can be read again")),
            Err(error) => {
                let cause = fetcher.consumer.context().explain(&error);
                outage.warn(|| format!("cannot read {name}: {cause}; trying again"));
            }
        }
        drop(fetcher);
        std::thread::sleep(PROBE_EVERY);
    }
}

fn keep_surveying(fetcher: Weak<Fetcher>, runtime: Handle) {
    let mut refusal = RateLimit::new(1, BROKER_TIMEOUT);
    while let Some(fetcher) = fetcher.upgrade() {
        if let Some(partition) = runtime.block_on(fetcher.survey()) {
            refusal.warn(|| {
                format!("{partition} has too few replicas in sync to take writes; its producers are waited for")
            });
        }
        let pause =
            if fetcher.settings.topics.patterns.is_empty() { SURVEY_NAMES_EVERY } else { SURVEY_PATTERNS_EVERY };
        drop(fetcher);
        std::thread::sleep(pause);
    }
}
