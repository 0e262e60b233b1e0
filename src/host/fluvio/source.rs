//! A topic as a source.

use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::checkpoint::Checkpoint;
use super::cluster;
use super::options::{Consumer, Topic};
use super::reader::Reader;
use crate::error::{Error, Result};
use crate::host::partitions;
use crate::runtime::{Intake, Source, Stop};
use crate::time::RateLimit;

/// A broker answers a fetch at once, so a quiet partition is asked ever less often.
const SHORTEST_PAUSE: Duration = Duration::from_millis(2);
const LONGEST_PAUSE: Duration = Duration::from_millis(200);
const RETRY_AFTER: Duration = Duration::from_millis(500);
const WARN_EVERY: Duration = Duration::from_secs(30);

pub(super) struct FluvioSource {
    topic: Topic,
    partitions: Vec<u32>,
    takes_all: bool,
}

impl FluvioSource {
    pub async fn connect(settings: &Consumer) -> Result<FluvioSource> {
        let topic = settings.topic.clone();
        let count = cluster::partition_count(&topic).await.map_err(|error| Error::Failed(error.to_string()))?;
        let partitions = partitions::choose(settings.partitions.as_deref(), count, &topic.name)?;
        Ok(FluvioSource { topic, partitions, takes_all: settings.partitions.is_none() })
    }

    /// Each partition has a journal, opened at the start, so a partition that is added later can only be pointed out.
    async fn watch_for_new_partitions(&self) -> ! {
        loop {
            sleep(WARN_EVERY).await;
            if self.takes_all
                && let Ok(count) = cluster::partition_count(&self.topic).await
                && count as usize > self.partitions.len()
            {
                tracing::warn!(
                    "topic {} now has {count} partitions, and only the first {} are read; restart to read them all",
                    self.topic.name,
                    self.partitions.len()
                );
            }
        }
    }
}

#[async_trait]
impl Source for FluvioSource {
    fn partitions(&self) -> Vec<Option<u32>> {
        self.partitions.iter().copied().map(Some).collect()
    }

    async fn run(self: Box<Self>, intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        let mut readers = JoinSet::new();
        for (&partition, intake) in self.partitions.iter().zip(intakes) {
            let Some(checkpoint) = intake.position().map_or(Some(Checkpoint::default()), Checkpoint::from_bytes) else {
                return Err(Error::Failed(format!(
                    "the journal of partition {partition} has a position that is not Fluvio's; use another `data_dir`"
                )));
            };
            readers.spawn(follow(Reader::new(self.topic.clone(), partition, checkpoint, intake.clone()), intake));
        }
        let outcome = tokio::select! {
            () = stop.requested() => Ok(()),
            // A reader ends when its partition has stopped, and the partition reports why.
            Some(ended) = readers.join_next() => ended.map_err(|error| Error::Failed(error.to_string())),
            never = self.watch_for_new_partitions() => never,
        };
        readers.shutdown().await;
        outcome
    }
}

async fn follow(mut reader: Reader, intake: Intake) {
    let mut journaled = reader.position();
    let mut pause = SHORTEST_PAUSE;
    let mut outage = RateLimit::new(1, WARN_EVERY);
    loop {
        let events = match reader.read().await {
            Ok(events) => events,
            Err(cause) => {
                intake.flow.errors.add(1);
                outage.warn(|| format!("{}: {cause}; trying again", reader.name()));
                sleep(RETRY_AFTER).await;
                continue;
            }
        };
        outage.end(|| format!("{}: reading again", reader.name()));
        let position = reader.position();
        if position == journaled {
            sleep(pause).await;
            pause = LONGEST_PAUSE.min(pause * 2);
        } else if intake.append(events, position.clone()).await.is_ok() {
            (journaled, pause) = (position, SHORTEST_PAUSE);
        } else {
            return;
        }
    }
}
