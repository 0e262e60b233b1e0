//! What a running pipeline shows of itself.

mod exposition;
mod metered;
mod server;

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

pub(crate) use metered::{MeteredSink, MeteredTransform};
pub(crate) use server::serve;

use super::journal::Backlog;
use crate::operator::{Counts, Port};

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
    pub errors: Counter,
    /// Events that a source could not take, or that a sink would not.
    pub discarded: Counter,
    pub refused_requests: Counter,
}

#[derive(Clone, Copy)]
pub(crate) struct JournalGauges {
    pub bytes: u64,
    pub backlog: Backlog,
    pub is_accepting: bool,
}

struct SinkMeter {
    name: String,
    kind: &'static str,
    input: Port,
    flow: Arc<Flow>,
}

/// The figures of one lane.
pub(crate) struct Meters {
    pub partition: Option<u32>,
    source_kind: &'static str,
    pub source: Arc<Flow>,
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

    /// Whether the lane has recovered and is not stopping.
    pub fn set_up(&self, is_up: bool) {
        self.is_up.store(is_up, Ordering::Relaxed);
    }
}

/// The figures of a process.
#[derive(Default)]
pub(crate) struct Metrics {
    lanes: Mutex<Vec<Arc<Meters>>>,
}

impl Metrics {
    pub fn add_lane(&self, partition: Option<u32>, source_kind: &'static str) -> Arc<Meters> {
        let meters = Arc::new(Meters {
            partition,
            source_kind,
            source: Arc::default(),
            sinks: Mutex::default(),
            transforms: Mutex::default(),
            journal: Mutex::default(),
            is_up: AtomicBool::new(false),
        });
        lock(&self.lanes).push(meters.clone());
        meters
    }

    /// The counts of each lane's transforms.
    pub fn counts(&self) -> Vec<Vec<Counts>> {
        lock(&self.lanes).iter().map(|lane| lock(&lane.transforms).clone()).collect()
    }

    fn is_up(&self) -> bool {
        let lanes = lock(&self.lanes);
        !lanes.is_empty() && lanes.iter().all(|lane| lane.is_up.load(Ordering::Relaxed))
    }
}

fn lock<T>(figures: &Mutex<T>) -> MutexGuard<'_, T> {
    figures.lock().unwrap_or_else(PoisonError::into_inner)
}
