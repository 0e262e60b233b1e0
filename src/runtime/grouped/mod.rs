//! The grouped loop, for workers that have no disk and take over from each other.
//!
//! The host's [`Group`] says which partitions a worker has. Each has a thread, a chain of transforms, and a [`Log`] that holds
//! its input, its output and its state. Nothing rests on the group being right: a claim on a log shuts out all earlier owners.

mod log;
mod owner;
mod state;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tokio::time::{sleep, timeout};
use tracing::Instrument;

use self::owner::Owner;
use super::clock::Clock;
use super::metrics::{Flow, Meters, Metrics};
use super::replay::Plan;
use super::shares::Shares;
use super::threads::{Failure, ThreadGroup};
use super::{Control, Listeners, Pipeline, Report, Stop};
use crate::error::{Error, Result};
use crate::time::{Now, RateLimit, wall_clock};
use crate::transform::{Chain, Environment, Port, Transform};

#[allow(unused_imports, reason = "only a host behind a feature has groups")]
pub(crate) use {
    log::{Attempt, Change, Entries, Group, GroupSettings, Log, LogError, Reading},
    state::stored_position,
};

/// How long output waits for its transaction to be committed. Shorter ones cost the broker more, and gain little.
const COMMIT_INTERVAL: Duration = Duration::from_millis(250);
/// The longest wait for input, or for news from the group.
const TICK: Duration = Duration::from_millis(50);
/// The most that one turn counts as waiting. In the rest, the worker was blocked or frozen, and no event could reach it.
const LONGEST_TURN: Duration = Duration::from_millis(250);
/// Time for a worker that was shut out to hear that from its group, before it would claim the partition back.
const CLAIM_PAUSE: Duration = Duration::from_secs(1);
/// How long a partition that is held up waits before it tries again. Each try costs a replay.
const HELD_UP_PAUSE: Duration = Duration::from_secs(5);
/// After so many refused transactions in a row, it pauses before each further try.
const MANY_REFUSALS: u32 = 20;
/// How long the group may take to hear that a worker has left.
const LEAVING: Duration = Duration::from_secs(3);
/// A replay shorter than this is not worth a checkpoint.
const LEAST_REPLAY: u64 = 16 << 20;

/// Runs until a stop or a failure, and fills in `report` either way. A reload leaves the group, and joins it again.
pub(crate) async fn run(
    pipeline: Pipeline,
    environment: Environment,
    control: Control,
    report: &mut Report,
) -> Result<()> {
    let (metrics, mut listeners) = (Arc::<Metrics>::default(), Listeners::default());
    let mut next = control.stop.unless(connect(pipeline)).await.transpose()?;
    while let Some((pipeline, group)) = next.take() {
        let _server = pipeline.serve_metrics(&metrics, &mut listeners).await?;
        listeners = listeners.settled().next();
        let environment = Environment { partitions: group.partitions(), ..environment.clone() };
        let chain = Chain::of(&pipeline.stages, &environment)?;
        if !chain.can_snapshot() {
            return Err(Error::Failed(
                "a transform cannot save its state, so it cannot move between workers".to_owned(),
            ));
        }
        metrics.clear();
        metrics.may_be_spare.store(true, Ordering::Relaxed);
        let (stop, plan) = (Stop::default(), Plan { least_size: LEAST_REPLAY, ..pipeline.plan(&environment) });
        let failure = Failure::new(stop.clone());
        let worker = Worker {
            pipeline: pipeline.clone(),
            plan,
            shares: Shares::new(group.partitions(), 0),
            group,
            metrics: metrics.clone(),
            failure,
            owned: BTreeMap::new(),
            turns: BTreeMap::new(),
        };
        let reopen = |next: Pipeline| {
            let is_needed = pipeline.needs_reload(&next);
            async move { if is_needed? { connect(next).await.map(Some) } else { Ok(None) } }
        };
        let stopping = async {
            next = control.stop_or_reload(reopen).await;
            stop.request();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = worker.run(&stop) => outcome,
            never = stopping => never,
        };
        *report = Report::of_partitions(metrics.counts());
        outcome?;
    }
    Ok(())
}

async fn connect(pipeline: Pipeline) -> Result<(Pipeline, Arc<dyn Group>)> {
    let settings = pipeline.group().ok_or_else(|| Error::usage("the source has no group"))?;
    let group = settings.connect(pipeline.needs(), &pipeline.sinks).await?;
    Ok((pipeline, group))
}

/// Starts and stops the threads of partitions, as the group says.
struct Worker {
    pipeline: Pipeline,
    plan: Plan,
    shares: Shares,
    group: Arc<dyn Group>,
    metrics: Arc<Metrics>,
    failure: Failure,
    owned: BTreeMap<u32, (Stop, ThreadGroup)>,
    /// A partition can come back while the thread that had it is still stuck. Two threads would take records from each other.
    turns: BTreeMap<u32, Arc<Mutex<()>>>,
}

impl Worker {
    async fn run(mut self, stop: &Stop) -> Result<()> {
        while !stop.is_requested() {
            let group = self.group.clone();
            let change = spawn_blocking(move || group.next_change(TICK)).await;
            match change.unwrap_or_else(|error| Err(Error::Failed(error.to_string()))) {
                Ok(Some(Change::Assigned(partitions))) => {
                    partitions.into_iter().for_each(|partition| self.take(partition))
                }
                Ok(Some(Change::Revoked(partitions))) => {
                    self.give_up(&partitions).await;
                    partitions.into_iter().for_each(|partition| self.metrics.remove_partition(Some(partition)));
                }
                other => self.failure.note(other.map(drop)),
            }
        }
        self.give_up(&self.owned.keys().copied().collect::<Vec<_>>()).await;
        let group = self.group.clone();
        timeout(LEAVING, spawn_blocking(move || group.leave())).await.ok();
        self.failure.take()
    }

    fn take(&mut self, partition: u32) {
        let meters = self.metrics.add_partition(Some(partition), self.pipeline.source.kind);
        let flows =
            self.pipeline.sinks.iter().map(|sink| (sink.input, meters.add_sink(&sink.name, sink.kind, sink.input)));
        let (stop, thread) = (Stop::default(), ThreadGroup::new(self.failure.clone()));
        let (group, plan, flows) = (self.group.clone(), self.plan.clone(), flows.collect());
        let run = PartitionRun {
            partition,
            shares: self.shares.clone(),
            group,
            plan,
            meters,
            flows,
            stop: stop.clone(),
            outage: RateLimit::default(),
            hold_up: RateLimit::new(1, 6 * HELD_UP_PAUSE),
            is_retrying: false,
            refusals: 0,
        };
        let turn = self.turns.entry(partition).or_default().clone();
        let in_turn = async move {
            let _turn = turn.lock().await;
            run.run().await
        };
        thread.spawn("partition", in_turn.instrument(tracing::error_span!("partition", "partition {partition}")));
        self.owned.insert(partition, (stop, thread));
    }

    /// Lets each write its last checkpoint. Without that, its next owner has more to replay, and nothing is lost.
    async fn give_up(&mut self, partitions: &[u32]) {
        let threads = partitions.iter().filter_map(|partition| self.owned.remove(partition)).map(|(stop, thread)| {
            stop.request();
            thread.finished()
        });
        let threads: Vec<_> = threads.collect();
        if timeout(self.pipeline.service.durability.shutdown_timeout, join_all(threads)).await.is_err() {
            tracing::warn!(
                "a checkpoint was not written within `shutdown_timeout`; the next owner replays from the one before"
            );
        }
    }
}

/// One partition, for as long as the group leaves it with this worker.
struct PartitionRun {
    partition: u32,
    group: Arc<dyn Group>,
    plan: Plan,
    shares: Shares,
    meters: Arc<Meters>,
    /// The counters of each sink.
    flows: Vec<(Port, Arc<Flow>)>,
    stop: Stop,
    outage: RateLimit,
    hold_up: RateLimit,
    /// Whether it takes over from itself because of a refusal, which is not worth a line in the log.
    is_retrying: bool,
    /// How many transactions in a row have been refused.
    refusals: u32,
}

impl PartitionRun {
    /// After any error of its log it drops all that it has in memory, and takes over from itself.
    async fn run(mut self) -> Result<()> {
        while !self.stop.is_requested() {
            let served = self.serve().await;
            // A restart would not help a partition that a record holds up, and would stop the others.
            self.meters.set_up(matches!(served, Err(LogError::Refused | LogError::HeldUp(_))));
            match served {
                Ok(()) => break,
                Err(LogError::Refused) => {
                    (self.is_retrying, self.refusals) = (true, self.refusals + 1);
                    if self.refusals > MANY_REFUSALS {
                        self.hold_up.warn(|| "an output keeps refusing records, and each costs a replay".to_owned());
                        self.stop.unless(sleep(CLAIM_PAUSE)).await;
                    }
                }
                Err(LogError::HeldUp(cause)) => {
                    self.meters.source.errors.add(1);
                    self.meters.is_held_up.store(true, Ordering::Relaxed);
                    self.hold_up.warn(|| format!("{cause}; this partition is held up until then, and nothing is lost"));
                    self.is_retrying = true;
                    self.stop.unless(sleep(HELD_UP_PAUSE)).await;
                }
                Err(LogError::Fatal(error)) => return Err(error),
                Err(LogError::Passing(cause)) => {
                    self.meters.source.errors.add(1);
                    self.outage
                        .warn(|| format!("{cause}; the partition goes on from its last commit, and nothing is lost"));
                    self.stop.unless(sleep(CLAIM_PAUSE)).await;
                }
            }
        }
        Ok(())
    }

    async fn serve(&mut self) -> Attempt<()> {
        let log = self.group.claim(self.partition, self.meters.source.clone())?;
        let mut owner = Owner::take_over(log, self.plan.clone(), wall_clock()).await?;
        let mut clock = Clock::after_stop(owner.waited(), Instant::now());
        self.outage = RateLimit::default();
        self.meters.set_up(true);
        if !std::mem::take(&mut self.is_retrying) {
            tracing::info!("serving, with {} events held", owner.held_events());
        }
        let (served_since, mut shares) = (Instant::now(), self.shares.join());
        let (mut turned, mut committed) = (Instant::now(), Instant::now());
        while !self.stop.is_requested() {
            let reading = owner.log().read(TICK)?;
            let at = Instant::now();
            clock.discount(at.duration_since(std::mem::replace(&mut turned, at)).saturating_sub(LONGEST_TURN));
            match &reading {
                Reading::OutOfTouch => clock.pause(at),
                _ => clock.resume(at),
            }
            if let Reading::Events { batch, .. } = &reading {
                self.meters.source.events.add(batch.len() as u64);
            }
            let now = Now::new(SystemTime::now(), clock.waited(at));
            owner.step(reading, now, &mut shares).await?;
            if committed.elapsed() >= COMMIT_INTERVAL {
                committed = Instant::now();
                self.commit(&mut owner)?;
                self.refusals = 0;
                // The record that held it up may come some commits after the start.
                if served_since.elapsed() >= HELD_UP_PAUSE && self.meters.is_held_up.swap(false, Ordering::Relaxed) {
                    self.hold_up.end(|| "it is no longer held up".to_owned());
                }
                if owner.wants_checkpoint(now.wall) {
                    owner.checkpoint()?;
                }
            }
        }
        self.commit(&mut owner)?;
        let held = owner.held_events();
        owner.close(clock.waited(Instant::now()))?;
        tracing::info!("handed on, with {held} events held");
        Ok(())
    }

    fn commit(&self, owner: &mut Owner) -> Attempt<()> {
        let sent = owner.commit()?;
        self.flows.iter().for_each(|(port, flow)| flow.events.add(sent[*port as usize]));
        self.meters.set_transforms(owner.counts().to_vec());
        Ok(())
    }
}
