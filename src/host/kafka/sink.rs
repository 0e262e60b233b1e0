//! A topic as the sink of one of the source's partitions.

use std::collections::{HashMap, HashSet};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use async_trait::async_trait;
use tempfile::NamedTempFile;
use xxhash_rust::xxh3::xxh3_128;

use super::cluster::{Cluster, Output};
use super::options::Producer;
use super::writer::{Destination, LARGEST_BATCH, Unwritten, Writer};
use crate::error::{Error, Result};
use crate::event::Event;
use crate::runtime::grouped::{Attempt, LogError};
use crate::runtime::{Delivery, Feed, Request, Sink, SourceTopic};

/// The most bytes in a request. That many fit the producer's queue, so a request is always handed over whole.
const REQUEST_SIZE: usize = 4 << 20;
/// How long a request may stand still before that is warned of.
const SLOW: Duration = Duration::from_secs(3);

/// No record is given up on, and none is written past one that has failed.
const SETTINGS: &[(&str, &str)] =
    &[("message.timeout.ms", "0"), ("enable.gapless.guarantee", "true"), ("max.in.flight", "1")];

pub(super) struct KafkaSink {
    settings: Producer,
    /// The highest of the source's partitions that it writes for, and whether it writes for all before that too.
    partition: (u32, bool),
    usual: UsualPartitioning,
    link: Link,
    /// The batch size of the last writer.
    batch_size: usize,
    /// The unconfirmed events that were written before a failure, as the count of each hash. The next requests leave them out.
    written: HashMap<u128, usize>,
}

enum Link {
    Broken,
    Ready(Writer, Destination),
    /// The writer has the request already. To hand it over again would write it twice.
    Underway(Writer, Destination),
}

/// The default of `partition_by`. It is settled once for a journal, since a key that moved to another partition would lose its order.
struct UsualPartitioning {
    /// The file that stores the choice, as `key` or `source`. Until the cluster has answered, it holds the number of the
    /// source's partitions. With no file, the choice is `source`.
    file: Option<PathBuf>,
    text: String,
}

impl UsualPartitioning {
    fn open(topic: &str, feed: &Feed) -> io::Result<UsualPartitioning> {
        let file =
            feed.data_dir.as_ref().map(|dir| dir.join(format!("partition_by-{}", topic.get(..200).unwrap_or(topic))));
        let mut usual = UsualPartitioning { file, text: String::new() };
        match (feed.source_topic, &usual.file) {
            (Some(SourceTopic { partitions, is_first_start: true }), _) => usual.set(partitions.to_string())?,
            (_, Some(file)) if file.exists() => usual.text = std::fs::read_to_string(file)?,
            _ => {}
        }
        Ok(usual)
    }

    fn is_by_key(&mut self, output: Output) -> io::Result<bool> {
        if let Ok(partitions) = self.text.parse::<u32>() {
            self.set((if partitions == output.partitions { "source" } else { "key" }).to_owned())?;
        }
        Ok(self.text == "key")
    }

    fn set(&mut self, text: String) -> io::Result<()> {
        if let Some((file, dir)) = self.file.as_ref().and_then(|file| Some((file, file.parent()?))) {
            let mut new = NamedTempFile::new_in(dir)?;
            new.write_all(text.as_bytes()).and_then(|()| new.as_file().sync_all())?;
            new.persist(file)?;
        }
        self.text = text;
        Ok(())
    }
}

impl KafkaSink {
    /// Refuses a topic that the cluster does not have. A cluster that is down is waited for later, and so is a partition that the
    /// source has gained before this topic has.
    pub async fn open(settings: &Producer, feed: &Feed) -> Result<KafkaSink> {
        let for_all = feed.source_topic.map(|topic| (topic.partitions.saturating_sub(1), true));
        let mut sink = KafkaSink {
            settings: settings.clone(),
            partition: feed.partition.map(|partition| (partition, false)).or(for_all).unwrap_or_default(),
            usual: UsualPartitioning::open(&settings.topic, feed)
                .map_err(Error::io("keep `partition_by` in `data_dir`"))?,
            link: Link::Broken,
            batch_size: LARGEST_BATCH,
            written: HashMap::new(),
        };
        let ask = || async {
            match Cluster::new(&settings.brokers)?.output(&settings.topic).await {
                Err(LogError::Fatal(error)) => Err(error),
                answer => Ok(answer.ok()),
            }
        };
        match settings.first_answer.get_or_try_init(ask).await?.map(|output| sink.writer(output)) {
            Some(Ok((writer, to))) => sink.link = Link::Ready(writer, to),
            Some(Err(LogError::HeldUp(_))) if feed.source_topic.is_some_and(|topic| !topic.is_first_start) => {}
            Some(Err(error)) => return Err(Error::Failed(error.to_string())),
            None => {}
        }
        Ok(sink)
    }

    async fn connect(&mut self) -> Attempt<(Writer, Destination)> {
        let output = Cluster::new(&self.settings.brokers)?.output(&self.settings.topic).await?;
        self.writer(output)
    }

    fn writer(&mut self, output: Output) -> Attempt<(Writer, Destination)> {
        let usual = self.usual.is_by_key(output).map_err(Error::io("keep `partition_by` in `data_dir`"))?;
        let (Producer { topic, brokers, is_by_key, .. }, (partition, is_for_all)) = (&self.settings, self.partition);
        let to = Destination { topic: topic.clone(), output, is_by_key: is_by_key.unwrap_or(usual) };
        to.check(partition).map_err(LogError::HeldUp)?;
        let writer = Writer::new(brokers, (!is_for_all).then_some(partition), 1, &[output.limit], SETTINGS)?;
        self.batch_size = writer.batch_size;
        Ok((writer, to))
    }
}

#[async_trait]
impl Sink for KafkaSink {
    fn capacity(&self) -> usize {
        REQUEST_SIZE
    }

    /// An event that the topic may refuse fills a request, so that its neighbours are not written twice.
    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        let weight = Writer::weigh(event);
        Ok(if weight > self.batch_size { REQUEST_SIZE } else { weight })
    }

    async fn deliver(&mut self, request: &Request<'_>) -> Delivery {
        let ((writer, to), is_underway) = match std::mem::replace(&mut self.link, Link::Broken) {
            Link::Ready(writer, to) => ((writer, to), false),
            Link::Underway(writer, to) => ((writer, to), true),
            Link::Broken => match self.connect().await {
                Ok(link) => (link, false),
                Err(error) => return Delivery::retry(error.to_string()),
            },
        };
        let mut beyond = self.written.clone();
        let is_new = |event: &Event<'_>| {
            let count = (!beyond.is_empty()).then(|| beyond.get_mut(&xxh3_128(event.bytes))).flatten();
            count.filter(|count| **count > 0).map(|count| *count -= 1).is_none()
        };
        let events: Vec<Event<'_>> = request.events().filter(is_new).collect();
        let mut handed_over = if is_underway { events.len() } else { 0 };
        let sent = (handed_over..events.len())
            .try_for_each(|at| writer.send(&to, events[at], at, SLOW).map(|()| handed_over += 1));
        match sent.map(|()| writer.flush(SLOW)) {
            Ok(Ok(())) => {
                beyond.retain(|_, count| *count > 0);
                (self.link, self.written) = (Link::Ready(writer, to), beyond);
                Delivery::Confirmed
            }
            Ok(Err(Unwritten::Waiting(cause))) => {
                self.link = Link::Underway(writer, to);
                Delivery::retry(cause)
            }
            Ok(Err(unwritten)) | Err(unwritten) => {
                if let (undelivered, true) = writer.undelivered() {
                    let failed: HashSet<usize> = undelivered.iter().map(|record| record.tag).collect();
                    for at in (0..handed_over).filter(|at| !failed.contains(at)) {
                        *self.written.entry(xxh3_128(events[at].bytes)).or_default() += 1;
                    }
                }
                match unwritten {
                    Unwritten::Waiting(cause) | Unwritten::Failed(cause) => Delivery::retry(cause),
                    // Halving the request finds the record.
                    Unwritten::Refused(cause) => Delivery::TooLarge(cause),
                }
            }
        }
    }
}
