//! What a running pipeline shows of itself.

mod exposition;
mod server;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::journal::Backlog;
use crate::event::Counts;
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
}

impl Flow {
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
    source_kind: &'static str,
    pub source: Arc<Flow>,
    /// The undeliverable events that were there before the sinks started.
    pub kept_before: Counter,
    sinks: Mutex<Vec<SinkMeter>>,
    transforms: Mutex<Vec<Counts>>,
    journal: Mutex<Option<JournalGauges>>,
    is_up: AtomicBool,
}

impl Meters {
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
            let taken = sinks
                .iter()
                .filter(|sink| sink.input == port)
                .map(|sink| sink.flow.events.get() + sink.flow.discarded.get() + sink.flow.rejected.get());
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
            source_kind,
            source: Arc::default(),
            kept_before: Counter::default(),
            sinks: Mutex::default(),
            transforms: Mutex::default(),
            journal: Mutex::default(),
            is_up: AtomicBool::new(false),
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
