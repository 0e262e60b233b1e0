//! One partition of a topic as a sink.

use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use async_trait::async_trait;

use super::cluster::{Cluster, Output};
use super::options::Topic;
use super::writer::{LARGEST_BATCH, Unwritten, Writer};
use crate::error::Result;
use crate::event::Event;
use crate::runtime::grouped::{Attempt, Setback};
use crate::runtime::{Delivery, Request, Sink};

/// It fits the producer's queue, so that a request is always handed over whole.
const REQUEST_SIZE: usize = 4 << 20;
/// How long a request may stand still before that is warned of.
const SLOW: Duration = Duration::from_secs(3);

/// No record is given up on, and none is written past one that has failed.
const SETTINGS: &[(&str, &str)] =
    &[("message.timeout.ms", "0"), ("enable.gapless.guarantee", "true"), ("max.in.flight", "1")];

pub(super) struct KafkaSink {
    topic: Topic,
    partition: u32,
    link: Link,
    /// That of the last writer.
    batch_size: usize,
    /// How many of the unconfirmed events were written before a failure. The next requests start with them, and leave them out.
    written: usize,
    /// The writer's number for the first event of the request that it was given.
    first: usize,
}

enum Link {
    Broken,
    Ready(Writer),
    /// The writer has the request already. To hand it over again would write it twice.
    Underway(Writer),
}

impl KafkaSink {
    /// Refuses a topic or partition that the cluster does not have. A cluster that is down is waited for later.
    pub async fn open(topic: &Topic, partition: u32) -> Result<KafkaSink> {
        let mut sink = KafkaSink {
            topic: topic.clone(),
            partition,
            link: Link::Broken,
            batch_size: LARGEST_BATCH,
            written: 0,
            first: 0,
        };
        let ask = || async {
            match Cluster::new(topic)?.output(&topic.name).await {
                Err(Setback::Fatal(error)) => Err(error),
                answer => Ok(answer.ok()),
            }
        };
        if let Some(output) = topic.first_answer.get_or_try_init(ask).await? {
            sink.link = Link::Ready(sink.writer(*output)?);
        }
        Ok(sink)
    }

    async fn connect(&mut self) -> Attempt<Writer> {
        let output = Cluster::new(&self.topic)?.output(&self.topic.name).await?;
        Ok(self.writer(output)?)
    }

    fn writer(&mut self, output: Output) -> Result<Writer> {
        let limit = output.limit(&self.topic.name, self.partition)?;
        Writer::new(&self.topic, self.partition, &[limit], SETTINGS)
            .inspect(|writer| self.batch_size = writer.batch_size)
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
        let (writer, is_underway) = match std::mem::replace(&mut self.link, Link::Broken) {
            Link::Ready(writer) => (writer, false),
            Link::Underway(writer) => (writer, true),
            Link::Broken => match self.connect().await {
                Ok(writer) => (writer, false),
                Err(Setback::Passing(cause)) => return Delivery::retry(cause),
                Err(Setback::Fatal(error)) => return Delivery::retry(error.to_string()),
            },
        };
        let handed_over = match is_underway {
            true => Ok(()),
            false => {
                self.first = writer.taken.load(Relaxed);
                request.events().skip(self.written).try_for_each(|event| writer.send(&self.topic.name, event, SLOW))
            }
        };
        match handed_over.map(|()| writer.flush(SLOW)) {
            Ok(Ok(())) => {
                (self.link, self.written) = (Link::Ready(writer), self.written.saturating_sub(request.len()));
                Delivery::Confirmed
            }
            Ok(Err(Unwritten::Waiting(cause))) => {
                self.link = Link::Underway(writer);
                Delivery::retry(cause)
            }
            Ok(Err(unwritten)) | Err(unwritten) => {
                self.written += writer.written().map_or(0, |written| written.saturating_sub(self.first));
                match unwritten {
                    Unwritten::Waiting(cause) | Unwritten::Failed(cause) => Delivery::retry(cause),
                    // Halving the request finds the record.
                    Unwritten::Refused(cause) => Delivery::TooLarge(cause),
                }
            }
        }
    }
}
