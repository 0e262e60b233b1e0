//! The journaled loop, for sources whose events must survive a crash.
//!
//! A source feeds one or more independent partitions. Each has a journal, a chain of transforms and a thread to run them,
//! and a thread for each sink.

mod ages;
mod assembly;
mod partition;
mod sender;
#[cfg(test)]
mod tests;

use std::pin::pin;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::{oneshot, watch};
use tokio::time::{Instant, sleep, timeout};
use tracing::{Instrument, Span};

use self::partition::{FULL_DISK_PAUSE, Partition};
use self::sender::LastCall;
use super::intake::Gate;
use super::journal::{Disk, Journal, SinkId, undeliverable};
use super::metrics::Meters;
use super::permits::BytePermits;
use super::readers::Readers;
use super::replay::Plan;
use super::retry::RetryingSink;
use super::service::{Durability, OnShutdown};
use super::shares::{Member, Shares};
use super::sink::OpenSink;
use super::threads::{Failure, ThreadGroup};
use super::{Delivery, Intake, Request, Sink, Source, Stop};
use crate::error::Result;
use crate::transform::{Environment, Port};

pub(crate) use assembly::run;

/// Memory for input that is not yet journaled, and for output that is not yet confirmed. Partitions share them.
const QUEUE_MEMORY: usize = 32 << 20;
const PENDING_MEMORY: usize = 64 << 20;
const LEAST_PARTITION_MEMORY: usize = 512 << 10;
/// What the smallest batch counts for in the queue, which bounds their number.
const LEAST_WEIGHT: usize = 1 << 10;
const LEAST_JOURNAL_SIZE: u64 = 16 << 20;
/// At a stop, how long the source may take to answer its last requests, and how long sinks are still given new ones.
const LAST_ANSWERS: Duration = Duration::from_secs(5);
const LAST_REQUESTS: Duration = Duration::from_millis(500);

/// What one partition has to itself.
struct PartitionParts {
    pub disk: Arc<dyn Disk>,
    pub sinks: Vec<OpenSink>,
    pub meters: Arc<Meters>,
}

/// How a run ends, known once its source has.
#[derive(Clone, Copy, Default)]
struct Ending {
    drains: bool,
    has_answered: bool,
}

/// Runs one configuration until `stop`, or a failure. If `reload` was requested before `stop`, another run follows at once, so
/// nothing is drained.
async fn run_partitions(
    source: Box<dyn Source>,
    partitions: Vec<PartitionParts>,
    settings: &Durability,
    plan: Plan,
    stop: Stop,
    reload: Stop,
) -> Result<()> {
    let failure = Failure::new(stop.clone());
    let (threads, partitions_stop, ending) =
        (ThreadGroup::new(failure.clone()), Stop::default(), Arc::new(OnceLock::new()));
    let count = partitions.len().max(1);
    let shares = Shares::new(count, settings.max_journal);
    let pending_memory = (PENDING_MEMORY / count).max(LEAST_PARTITION_MEMORY);
    let plan =
        Plan { pending_memory, least_size: LEAST_JOURNAL_SIZE.min(settings.max_journal / count as u64).max(1), ..plan };
    let mut opening = Vec::new();
    for parts in partitions {
        let (opened, intake) = oneshot::channel();
        let queue_size = (QUEUE_MEMORY / count).max(LEAST_PARTITION_MEMORY);
        let run = PartitionRun {
            plan: plan.clone(),
            shares: shares.join(),
            queue_size,
            shutdown_timeout: settings.shutdown_timeout,
            failure: failure.clone(),
            stop: partitions_stop.clone(),
            ending: ending.clone(),
        };
        let name = parts.meters.name();
        let span = name.map_or(Span::none(), |name| tracing::error_span!("partition", "{name}"));
        threads.spawn("partition", run.run(parts, opened).instrument(span));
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
struct PartitionRun {
    plan: Plan,
    shares: Member,
    queue_size: usize,
    shutdown_timeout: Duration,
    failure: Failure,
    stop: Stop,
    ending: Arc<OnceLock<Ending>>,
}

impl PartitionRun {
    async fn run(
        self,
        PartitionParts { disk, mut sinks, meters }: PartitionParts,
        opened: oneshot::Sender<Intake>,
    ) -> Result<()> {
        let mut flows: Vec<_> =
            sinks.iter().map(|sink| meters.add_sink(&sink.id.name, sink.kind, sink.id.port)).collect();
        for port in Port::ALL {
            if sinks.iter().all(|sink| sink.id.port != port) {
                let id = SinkId { port, name: format!("the {} output", port.name()) };
                sinks.push(OpenSink { id, kind: "none", sink: Box::new(NoSink) });
                flows.push(Arc::default());
            }
        }
        let (ids, load_encoding) =
            (sinks.iter().map(|sink| sink.id.clone()).collect::<Vec<_>>(), self.plan.load_encoding);
        let (journal, queues) = Journal::open(disk.clone(), self.plan, &ids)?;
        let gate = Arc::new(Gate::default());
        let mut partition = Partition::new(journal, self.shares, gate.clone(), meters.clone());
        let mut has_started = partition.start().await?;
        meters.kept_before.add(undeliverable::count(&*disk, load_encoding));

        // These start even on a full disk, since what they deliver frees space.
        let (senders, last_call, abandon) = (ThreadGroup::new(self.failure), watch::Sender::new(None), Stop::default());
        for ((sink, flow), queue) in sinks.into_iter().zip(flows).zip(queues) {
            flow.done_before.add(queue.confirmed());
            let sink = RetryingSink::new(sink, Some(disk.clone()), flow);
            senders.spawn("sink", sender::send(queue, sink, last_call.subscribe(), abandon.clone()).in_current_span());
        }
        let ran = async {
            while !has_started {
                tokio::select! {
                    () = self.stop.requested() => return Ok(()),
                    () = sleep(FULL_DISK_PAUSE) => has_started = partition.start().await?,
                }
            }
            let (room, readers) =
                (BytePermits::new(LEAST_WEIGHT, self.queue_size), Readers::new(1, &Environment::default()));
            let (intake, arrivals) = Intake::new(room, readers, meters.source.clone());
            let intake = Intake { gate, position: partition.journal.position().map(Arc::from), ..intake };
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
impl Sink for NoSink {
    fn capacity(&self) -> usize {
        1 << 20
    }

    async fn deliver(&mut self, _: &Request<'_>) -> Delivery {
        Delivery::Rejected("it has no sink any more".to_owned())
    }
}
