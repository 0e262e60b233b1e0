//! The driver for sources whose events must survive a crash.
//!
//! A source feeds one or more independent partitions. Each has a journal, a chain of transforms and a thread to run them,
//! and a thread for each sink.

mod ages;
mod clock;
mod data_dir;
mod intake;
mod partition;
pub(crate) mod resend;
mod sender;
#[cfg(test)]
mod tests;
mod threads;

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, Span};

pub(crate) use data_dir::{DataDir, PartitionId};
pub(crate) use intake::{Intake, Presence, Retry, Stopped};

use super::Stop;
use super::delivery::{ConfirmingSink, Delivery, RetryingSink};
use super::journal::undeliverable::{self, DeadLetterWriter};
use super::journal::{Build, Disk, Journal, Plan, SinkId};
use super::metrics::Meters;
use crate::config::{Durability, OnShutdown};
use crate::error::Result;
use crate::event::Event;
use crate::operator::Port;
use intake::Gate;
use partition::{FULL_DISK_PAUSE, Partition};
use sender::LastCall;
use threads::{Failure, ThreadGroup};

/// Memory for input that is not yet journaled, and for output that is not yet confirmed. Partitions share them.
const QUEUE_MEMORY: usize = 32 << 20;
const PENDING_MEMORY: usize = 64 << 20;
const LEAST_PARTITION_MEMORY: usize = 4 << 20;
const LEAST_JOURNAL_SIZE: u64 = 16 << 20;
/// At a stop, how long the source may take to answer its last requests, and how long sinks are still given new ones.
const LAST_ANSWERS: Duration = Duration::from_secs(5);
const LAST_REQUESTS: Duration = Duration::from_millis(500);

#[async_trait]
pub(crate) trait DurableSource: Send {
    fn partitions(&self) -> Vec<PartitionId>;

    /// Feeds `intakes`, which are in the order of the partitions. At `stop`, it reads no more, answers the requests in flight, and returns.
    async fn run(self: Box<Self>, intakes: Vec<Intake>, stop: Stop) -> Result<()>;
}

pub(crate) struct Outlet {
    pub id: SinkId,
    /// Its `type`.
    pub kind: &'static str,
    pub sink: Box<dyn ConfirmingSink>,
}

/// What one partition has to itself.
pub(crate) struct PartitionParts {
    pub disk: Arc<dyn Disk>,
    pub outlets: Vec<Outlet>,
    pub meters: Arc<Meters>,
}

/// How a run ends, known once its source has.
#[derive(Clone, Copy, Default)]
struct Ending {
    drains: bool,
    has_answered: bool,
}

/// Runs until `stop`, or a failure. `transforms` is the text that `build` takes. If `reload` was requested before `stop`,
/// another run follows at once, so nothing is drained.
pub(crate) async fn run(
    source: Box<dyn DurableSource>,
    partitions: Vec<PartitionParts>,
    settings: &Durability,
    transforms: String,
    build: Build,
    stop: Stop,
    reload: Stop,
) -> Result<()> {
    let failure = Failure::new(stop.clone());
    let (threads, partitions_stop, ending) =
        (ThreadGroup::new(failure.clone()), Stop::default(), Arc::new(OnceLock::new()));
    let count = partitions.len().max(1);
    let max_backlog = (settings.max_journal / count as u64).max(1);
    let pending_memory = (PENDING_MEMORY / count).max(LEAST_PARTITION_MEMORY);
    let plan = Plan {
        version: env!("STREAMSORT_BUILD"),
        transforms,
        build,
        pending_memory,
        least_size: LEAST_JOURNAL_SIZE.min(max_backlog),
    };
    let mut opening = Vec::new();
    for parts in partitions {
        let (opened, intake) = oneshot::channel();
        let queue_size = (QUEUE_MEMORY / count).max(LEAST_PARTITION_MEMORY);
        let life = Life {
            plan: plan.clone(),
            max_backlog,
            queue_size,
            shutdown_timeout: settings.shutdown_timeout,
            failure: failure.clone(),
            stop: partitions_stop.clone(),
            ending: ending.clone(),
        };
        let span = parts
            .meters
            .partition
            .map_or(Span::none(), |number| tracing::info_span!("partition", "partition {number}"));
        threads.spawn("partition", life.live(parts, opened).instrument(span));
        opening.push(intake);
    }
    let mut serving = pin!(async {
        let mut intakes = Vec::new();
        for intake in opening {
            tokio::select! {
                biased;
                () = stop.requested() => return Ok(()),
                intake = intake => intakes.extend(intake.ok()),
            }
        }
        if intakes.len() == count { source.run(intakes, stop.clone()).await } else { Ok(()) }
    });
    let ended_first = tokio::select! {
        ended = &mut serving => Some(ended),
        () = stop.requested() => None,
    };
    let ended = match ended_first {
        None => timeout(LAST_ANSWERS.min(settings.shutdown_timeout / 4), serving).await.ok(),
        ended => ended,
    };
    let has_answered = ended.is_some();
    failure.note(ended.unwrap_or(Ok(())));
    // After a failure the process is likely to be started again, and a drain would cost the order.
    let outcome = failure.take();
    ending.get_or_init(|| Ending {
        drains: settings.on_shutdown == OnShutdown::Drain && outcome.is_ok() && !reload.is_requested(),
        has_answered,
    });
    partitions_stop.request();
    threads.finished().await;
    outcome.and(failure.take())
}

/// One partition, from its recovery to its last checkpoint.
struct Life {
    plan: Plan,
    max_backlog: u64,
    queue_size: usize,
    shutdown_timeout: Duration,
    failure: Failure,
    stop: Stop,
    ending: Arc<OnceLock<Ending>>,
}

impl Life {
    async fn live(
        self,
        PartitionParts { disk, outlets, meters }: PartitionParts,
        opened: oneshot::Sender<Intake>,
    ) -> Result<()> {
        let mut sinks: Vec<_> = outlets
            .into_iter()
            .map(|Outlet { id, kind, sink }| (meters.add_sink(&id.name, kind, id.port), id, sink))
            .collect();
        for port in Port::ALL {
            if sinks.iter().all(|(_, id, _)| id.port != port) {
                sinks.push((
                    Arc::default(),
                    SinkId { port, name: format!("the {} output", port.name()) },
                    Box::new(NoSink),
                ));
            }
        }
        let ids: Vec<SinkId> = sinks.iter().map(|(_, id, _)| id.clone()).collect();
        let (journal, feeds) = Journal::open(disk.clone(), self.plan, &ids)?;
        let gate = Arc::new(Gate::default());
        let mut partition = Partition::new(journal, self.max_backlog, gate.clone(), meters.clone());
        let mut has_started = partition.start().await?;
        meters.kept_before.add(undeliverable::count(&*disk));

        // These start even on a full disk, since what they deliver frees space.
        let (senders, last_call, abandon) = (ThreadGroup::new(self.failure), watch::Sender::new(None), Stop::default());
        for ((flow, id, sink), feed) in sinks.into_iter().zip(feeds) {
            let sink = RetryingSink::new(sink, id.name.clone(), Some(DeadLetterWriter::new(disk.clone(), id)), flow);
            senders.spawn("sink", sender::send(feed, sink, last_call.subscribe(), abandon.clone()).in_current_span());
        }
        let ran = async {
            while !has_started {
                tokio::select! {
                    () = self.stop.requested() => return Ok(()),
                    () = sleep(FULL_DISK_PAUSE) => has_started = partition.start().await?,
                }
            }
            let (intake, arrivals) =
                Intake::new(self.queue_size, gate, meters.source.clone(), partition.journal.position());
            meters.set_up(true);
            opened.send(intake).ok();
            partition.run(arrivals, &self.stop).await
        };
        let mut outcome = ran.await;
        meters.set_up(false);

        let ending = self.ending.get().copied().unwrap_or_default();
        if ending.drains && outcome.is_ok() {
            outcome = partition.drain().await;
        }
        let call = if ending.drains { LastCall::UntilEmpty } else { LastCall::Until(Instant::now() + LAST_REQUESTS) };
        last_call.send_replace(Some(call));
        tokio::select! {
            () = senders.finished() => {}
            () = meters.stalled(self.shutdown_timeout) => tracing::warn!(
                "{}: a sink has taken nothing for `shutdown_timeout`; if it has a request, that is sent again",
                partition.journal.place()
            ),
        }
        abandon.request();
        outcome?;
        partition.close(ending.has_answered, ending.drains)
    }
}

/// Stands at an output that no sink takes, for events that an earlier configuration routed there.
struct NoSink;

#[async_trait]
impl ConfirmingSink for NoSink {
    fn capacity(&self) -> usize {
        1 << 20
    }

    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        Ok(event.bytes.len())
    }

    async fn deliver(&mut self, _: &[Event<'_>]) -> Delivery {
        Delivery::Rejected("it has no sink any more".to_owned())
    }
}
