//! What a running pipeline shows of itself.

mod exposition;
mod page;
mod server;
mod status;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::journal::Backlog;
use crate::event::{Counts, SenderReport};
use crate::transform::Port;

pub(crate) use server::serve;

#[derive(Default)]
pub(crate) struct Counter(AtomicU64);

impl Counter {
    pub fn add(&self, count: u64) {
        self.0.fetch_add(count, Ordering::Relaxed);
    }

    pub fn get(&self) -> u64 {
        self.0.load(Ordering::Relaxed)
    }
}

/// The counters of a source or a sink.
#[derive(Default)]
pub(crate) struct Flow {
    /// Events that a source took, or that a sink confirmed.
    pub events: Counter,
    /// Bytes that a source has read from files, as they are stored.
    pub bytes: Counter,
    pub errors: Counter,
    /// Events that a source could not take, or that a sink would not.
    pub discarded: Counter,
    /// Events that a receiver left out of a request that it took. They are not kept.
    pub rejected: Counter,
    pub refused_requests: Counter,
    /// Requests that came again because their answer never arrived, and were not added.
    pub repeated_requests: Counter,
    /// Until when a sink counts as making progress.
    progress: Mutex<Option<Instant>>,
    /// How many events of its output a sink had disposed of before this run.
    pub done_before: Counter,
    /// The inputs of a source that merges them.
    senders: Mutex<Option<Arc<SenderReport>>>,
}

impl Flow {
    pub fn set_senders(&self, report: SenderReport) {
        *lock(&self.senders) = Some(report.into());
    }

    /// How many events of its output a sink has disposed of.
    fn done(&self) -> u64 {
        [&self.done_before, &self.events, &self.discarded, &self.rejected].map(Counter::get).iter().sum()
    }

    /// A sink has taken events, or has been sent some whose answer is `expected` to take a while.
    pub fn note_progress(&self, expected: Duration) {
        *lock(&self.progress) = Instant::now().checked_add(expected);
    }
}

#[derive(Clone, Copy, Default)]
pub(crate) struct JournalGauges {
    pub bytes: u64,
    pub backlog: Backlog,
    pub is_accepting: bool,
    /// When the oldest event of the backlog left the transforms.
    pub waiting_since: Option<Instant>,
}

struct SinkMeter {
    name: String,
    kind: &'static str,
    input: Port,
    flow: Arc<Flow>,
}

/// The figures of one partition.
pub(crate) struct Meters {
    pub partition: Option<u32>,
    /// What people call it, if it is one of a source's signals.
    pub signal: OnceLock<&'static str>,
    source_kind: &'static str,
    pub source: Arc<Flow>,
    /// The undeliverable events that were there before the sinks started.
    pub kept_before: Counter,
    sinks: Mutex<Vec<SinkMeter>>,
    transforms: Mutex<Vec<Counts>>,
    journal: Mutex<Option<JournalGauges>>,
    /// How many events each output has had.
    sent: Mutex<[u64; Port::ALL.len()]>,
    is_up: AtomicBool,
    /// Whether a record that its output refuses, or an output that lacks it, keeps the partition from going on.
    pub is_held_up: AtomicBool,
}

impl Meters {
    /// What messages call the partition, unless it is the only one.
    pub fn name(&self) -> Option<String> {
        let by_number = || self.partition.map(|number| format!("partition {number}"));
        self.signal.get().map(|signal| (*signal).to_owned()).or_else(by_number)
    }

    pub fn add_sink(&self, name: &str, kind: &'static str, input: Port) -> Arc<Flow> {
        let flow = Arc::<Flow>::default();
        lock(&self.sinks).push(SinkMeter { name: name.to_owned(), kind, input, flow: flow.clone() });
        flow
    }

    pub fn set_transforms(&self, counts: Vec<Counts>) {
        *lock(&self.transforms) = counts;
    }

    pub fn set_journal(&self, gauges: JournalGauges) {
        *lock(&self.journal) = Some(gauges);
        self.set_sent(gauges.backlog.spans.map(|(_, end)| end));
    }

    pub fn set_sent(&self, sent: [u64; Port::ALL.len()]) {
        *lock(&self.sent) = sent;
    }

    /// Completes once no sink has made progress for `patience`, counted from now at the earliest.
    pub async fn stalled(&self, patience: Duration) {
        let begun = Instant::now();
        loop {
            let last = lock(&self.sinks).iter().filter_map(|sink| *lock(&sink.flow.progress)).fold(begun, Instant::max);
            match last.checked_add(patience) {
                Some(until) if until <= Instant::now() => return,
                // An expected answer may come early, and bring the end nearer.
                Some(until) => sleep_until(until.min(Instant::now() + patience)).await,
                None => std::future::pending().await,
            }
        }
    }

    /// Of the events that were `sent` to each output, how many its slowest sink has not taken.
    pub fn undelivered(&self, sent: [u64; Port::ALL.len()]) -> u64 {
        let sinks = lock(&self.sinks);
        let left = |port: Port| {
            let taken = sinks.iter().filter(|sink| sink.input == port).map(|sink| sink.flow.done());
            taken.min().map_or(0, |taken| sent[port as usize].saturating_sub(taken))
        };
        Port::ALL.into_iter().map(left).sum()
    }

    /// Whether the partition has recovered and is not stopping.
    pub fn set_up(&self, is_up: bool) {
        self.is_up.store(is_up, Ordering::Relaxed);
    }
}

/// The figures of a process.
#[derive(Default)]
pub(crate) struct Metrics {
    partitions: Mutex<Vec<Arc<Meters>>>,
    /// Whether it is healthy with no partition, as a spare worker of a group is.
    pub may_be_spare: AtomicBool,
}

impl Metrics {
    pub fn add_partition(&self, partition: Option<u32>, source_kind: &'static str) -> Arc<Meters> {
        let meters = Arc::new(Meters {
            partition,
            signal: OnceLock::new(),
            source_kind,
            source: Arc::default(),
            kept_before: Counter::default(),
            sinks: Mutex::default(),
            transforms: Mutex::default(),
            journal: Mutex::default(),
            sent: Mutex::default(),
            is_up: AtomicBool::new(false),
            is_held_up: AtomicBool::new(false),
        });
        lock(&self.partitions).push(meters.clone());
        meters
    }

    /// Makes way for the partitions of another configuration.
    pub fn clear(&self) {
        lock(&self.partitions).clear();
    }

    pub fn remove_partition(&self, partition: Option<u32>) {
        lock(&self.partitions).retain(|meters| meters.partition != partition);
    }

    /// The counts of each partition's transforms.
    pub fn counts(&self) -> Vec<Vec<Counts>> {
        lock(&self.partitions).iter().map(|partition| lock(&partition.transforms).clone()).collect()
    }

    fn is_up(&self) -> bool {
        let partitions = lock(&self.partitions);
        (!partitions.is_empty() || self.may_be_spare.load(Ordering::Relaxed))
            && partitions.iter().all(|partition| partition.is_up.load(Ordering::Relaxed))
    }
}

fn lock<T>(figures: &Mutex<T>) -> MutexGuard<'_, T> {
    figures.lock().unwrap_or_else(PoisonError::into_inner)
}
