//! A topic as a source for a journal.

use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use rdkafka::consumer::{CommitMode, Consumer as _};
use tokio::runtime::Handle;
use tokio::sync::oneshot;

use super::client::PATIENCE;
use super::cluster::{Cluster, patiently};
use super::fetcher::Fetcher;
use super::input::{Assignment, Input};
use super::membership::{SHOW_PROGRESS_EVERY, offset_list};
use super::options::Consumer;
use crate::error::{Error, Result};
use crate::host::partitions;
use crate::runtime::grouped::{Attempt, Setback};
use crate::runtime::{Intake, Needs, PartitionId, Source, Stop};
use crate::time::RateLimit;

const TICK: Duration = Duration::from_millis(50);

pub(super) struct KafkaSource {
    /// One for each journal.
    assignments: Vec<Assignment>,
    has_group: bool,
}

impl KafkaSource {
    pub async fn connect(settings: &Consumer, needs: Needs) -> Result<KafkaSource> {
        let (since, cluster, name) = (Instant::now(), Cluster::new(&settings.topic)?, &settings.topic.name);
        let count = patiently(|| cluster.layout(name)).await?.partitions;
        let partitions = partitions::choose(settings.partitions.as_deref(), count, name)?;
        let fetcher = Fetcher::start(settings, count, since, settings.partitions.is_none())?;
        let merging = needs.merging.filter(|_| settings.merges);
        let assignments =
            partitions.chunks(if settings.merges { partitions.len() } else { 1 }).map(|partitions| Assignment {
                fetcher: fetcher.clone(),
                partitions: partitions.to_vec(),
                merging: merging.clone(),
                starts_at_end: settings.starts_at_end,
            });
        Ok(KafkaSource { assignments: assignments.collect(), has_group: settings.group_id.is_some() })
    }
}

#[async_trait]
impl Source for KafkaSource {
    /// Merged partitions go by the lowest number among them.
    fn partitions(&self) -> Vec<PartitionId> {
        self.assignments.iter().map(|assignment| assignment.partitions.first().copied()).collect()
    }

    async fn run(self: Box<Self>, intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        let mut threads = Vec::new();
        // A partition that was added since the first start holds only what is new.
        let is_first_start = intakes.iter().all(|intake| intake.position().is_none());
        for (mut assignment, intake) in self.assignments.into_iter().zip(intakes) {
            assignment.starts_at_end &= is_first_start;
            let ((done, outcome), runtime) = (oneshot::channel(), Handle::current());
            let position = intake.position().map(Vec::from);
            let follower = Follower { assignment, intake, position, has_group: self.has_group, stop: stop.clone() };
            let thread = std::thread::Builder::new().name("reader".to_owned());
            thread.spawn(move || done.send(runtime.block_on(follower.run()))).map_err(Error::io("start a thread"))?;
            threads.push(async {
                outcome.await.unwrap_or_else(|_| Err(Error::Failed("a reader stopped, which is a bug".to_owned())))
            });
        }
        stop.unless(try_join_all(threads)).await.transpose().map(drop)
    }
}

/// Feeds one journal.
struct Follower {
    assignment: Assignment,
    intake: Intake,
    /// The last that the journal was given.
    position: Option<Vec<u8>>,
    has_group: bool,
    stop: Stop,
}

impl Follower {
    async fn run(mut self) -> Result<()> {
        let mut outage = RateLimit::new(1, PATIENCE);
        loop {
            match self.follow().await {
                Ok(()) => return Ok(()),
                Err(Setback::Fatal(error)) => return Err(error),
                Err(Setback::Passing(cause)) => outage.warn(|| format!("{cause}; trying again")),
            }
            self.intake.flow.errors.add(1);
            if self.stop.unless(tokio::time::sleep(10 * TICK)).await.is_none() {
                return Ok(());
            }
        }
    }

    async fn follow(&mut self) -> Attempt<()> {
        let mut input = Input::open(&self.assignment, self.position.as_deref(), &self.intake.flow)?;
        let (mut was_cut_off, mut shown) = (true, (Instant::now(), None));
        while !self.stop.is_requested() {
            let batch = input.read(TICK)?;
            if batch.is_empty() && !input.is_quiet() {
                was_cut_off = true;
                self.intake.set_cut_off();
            } else if std::mem::take(&mut was_cut_off) || !batch.is_empty() {
                // An empty batch sets the clock going again.
                let position = input.position.to_bytes();
                let appended = self.stop.unless(self.intake.append(batch, position.clone())).await;
                let Some(Ok(())) = appended else { break };
                self.position = Some(position);
            }
            if self.has_group && shown.0.elapsed() >= SHOW_PROGRESS_EVERY && shown.1 != self.position {
                shown = (Instant::now(), self.position.clone());
                let offsets = offset_list(&input.fetcher.topic, &input.position.next);
                input.fetcher.consumer.commit(&offsets, CommitMode::Async).ok();
            }
        }
        Ok(())
    }
}
