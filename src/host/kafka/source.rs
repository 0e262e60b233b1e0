//! Topics as a source for a journal, or with `until` for a run that ends.

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;
use futures_util::future::try_join_all;
use rdkafka::consumer::{CommitMode, Consumer as _};
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::sleep;

use super::client::BROKER_TIMEOUT;
use super::cluster::{Cluster, patiently, width};
use super::fetcher::Fetcher;
use super::input::{Assignment, Input};
use super::membership::{SHOW_PROGRESS_EVERY, offset_list};
use super::options::Consumer;
use super::partition::STRAGGLERS;
use super::position::{FirstStart, Position};
use crate::error::{Error, Result};
use crate::host::partitions;
use crate::runtime::grouped::{Attempt, LogError};
use crate::runtime::{Intake, Needs, PartitionId, Source, SourceSettings, Stop};
use crate::time::{RateLimit, wall_clock};

const TICK: Duration = Duration::from_millis(50);

pub(super) struct KafkaSource {
    /// What all partitions together are.
    whole: Assignment,
    /// The number of each chain of transforms, and of the partitions that it reads.
    chains: Vec<(u32, Option<Vec<u32>>)>,
    /// The most partitions that a topic had at the start.
    width: u32,
}

impl KafkaSource {
    pub async fn connect(settings: &Consumer, needs: Needs) -> Result<KafkaSource> {
        let (since, cluster) = (Instant::now(), Arc::new(Cluster::new(&settings.brokers)?));
        let inputs = patiently(|| cluster.inputs(&settings.topics)).await?;
        let (width, first_start) = (width(&inputs), FirstStart::of(&inputs));
        let widest = inputs.iter().find(|(_, layout)| layout.partitions == width).map_or("", |(topic, _)| topic);
        let numbers = partitions::choose(settings.partitions.as_deref(), width, widest)?;
        // Merged partitions go by the lowest number among them.
        let chains = match settings.merges || settings.until.is_some() {
            true => vec![(numbers.first().copied().unwrap_or(0), settings.partitions.clone())],
            false => numbers.into_iter().map(|number| (number, Some(vec![number]))).collect(),
        };
        let (fetcher, merging) = (Fetcher::start(settings, cluster, inputs, since)?, needs.merging);
        let merging = merging.filter(|_| settings.merges_partitions());
        Ok(KafkaSource { whole: Assignment { fetcher, numbers: None, merging, first_start }, chains, width })
    }

    /// A partition of a new number needs a journal of its own, and those are opened at a start.
    async fn warn_of_new_partitions(&self) -> Result<()> {
        let (fetcher, mut growth) = (&self.whole.fetcher, RateLimit::new(1, BROKER_TIMEOUT));
        let Consumer { partitions, merges, until, .. } = &fetcher.settings;
        loop {
            sleep(Duration::from_secs(1)).await;
            if fetcher.width() > self.width && partitions.is_none() && until.is_none() && !merges {
                let (count, known) = (fetcher.width(), self.width);
                growth.warn(|| {
                    format!("the input now has {count} partitions, and {known} are read; restart to read all")
                });
            }
        }
    }
}

#[async_trait]
impl Source for KafkaSource {
    fn partitions(&self) -> Vec<PartitionId> {
        self.chains.iter().map(|(number, _)| Some(*number)).collect()
    }

    fn topic_partitions(&self) -> Option<u32> {
        (!self.whole.fetcher.settings.merges).then_some(self.width)
    }

    fn is_live(&self) -> bool {
        self.whole.fetcher.settings.until.is_none_or(|until| until + STRAGGLERS > wall_clock())
    }

    async fn run(mut self: Box<Self>, intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        if let Some(mut stored) = intakes.iter().find_map(Intake::position) {
            self.whole.first_start = Position::get(&mut stored)?.first_start;
        }
        let mut threads = Vec::new();
        for ((_, numbers), intake) in self.chains.iter().zip(intakes) {
            let ((done, outcome), runtime) = (oneshot::channel(), Handle::current());
            let (assignment, position) =
                (Assignment { numbers: numbers.clone(), ..self.whole.clone() }, intake.position().map(Vec::from));
            let follower = Follower { assignment, intake, position, stop: stop.clone() };
            let thread = std::thread::Builder::new().name("reader".to_owned());
            thread.spawn(move || done.send(runtime.block_on(follower.run()))).map_err(Error::io("start a thread"))?;
            threads.push(async {
                outcome.await.unwrap_or_else(|_| Err(Error::Failed("a reader stopped, which is a bug".to_owned())))
            });
        }
        tokio::select! {
            ended = stop.unless(try_join_all(threads)) => ended.transpose().map(drop),
            never = self.warn_of_new_partitions() => never,
        }
    }
}

/// Feeds one journal.
struct Follower {
    assignment: Assignment,
    intake: Intake,
    /// The last that the journal was given.
    position: Option<Vec<u8>>,
    stop: Stop,
}

impl Follower {
    async fn run(mut self) -> Result<()> {
        let mut outage = RateLimit::new(1, BROKER_TIMEOUT);
        loop {
            match self.follow().await {
                Ok(()) => return Ok(()),
                Err(LogError::Fatal(error)) => return Err(error),
                Err(cause) => outage.warn(|| format!("{cause}; trying again")),
            }
            self.intake.flow.errors.add(1);
            if self.stop.unless(sleep(10 * TICK)).await.is_none() {
                return Ok(());
            }
        }
    }

    async fn follow(&mut self) -> Attempt<()> {
        let mut input = Input::open(&self.assignment, self.position.as_deref(), &self.intake.flow)?;
        let (mut was_cut_off, mut shown) = (true, (Instant::now(), None));
        let fetcher = &self.assignment.fetcher;
        while !self.stop.is_requested() && !input.has_ended() {
            let batch = input.read(TICK)?;
            if batch.is_empty() && !input.is_quiet() {
                was_cut_off = true;
                self.intake.set_cut_off();
            } else if std::mem::take(&mut was_cut_off) || !batch.is_empty() {
                // An empty batch sets the clock going again.
                let position = input.to_bytes(false);
                let appended = self.stop.unless(self.intake.append(batch, position.clone())).await;
                let Some(Ok(())) = appended else { break };
                self.position = Some(position);
            }
            if fetcher.settings.group_id.is_some()
                && shown.0.elapsed() >= SHOW_PROGRESS_EVERY
                && shown.1 != self.position
            {
                shown = (Instant::now(), self.position.clone());
                fetcher.consumer.commit(&offset_list(input.position.offsets()), CommitMode::Async).ok();
            }
        }
        Ok(())
    }
}
