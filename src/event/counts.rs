//! What a transform has done, and what it holds.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde::Serialize;

use super::SenderReport;
use crate::time::Nanos;

/// One transform's counters and gauges. Always, `received = placed + bypassed + late + errors`.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Counts {
    /// The transform's `name`, or else its type.
    pub name: String,
    /// The transform's type.
    #[serde(rename = "type")]
    pub kind: &'static str,
    /// Events that came in.
    pub received: u64,
    /// Events that were ordered, ranked or rewritten.
    pub placed: u64,
    /// Events that failed a condition, or that `remap` aborted.
    pub bypassed: u64,
    /// Events that came too late for their place.
    pub late: u64,
    /// Events that could not be read.
    pub errors: u64,
    /// `errors`, by code.
    pub error_codes: BTreeMap<&'static str, u64>,
    /// Events sent on to the next transform or the main output.
    pub emitted: u64,
    /// Late and bad events that `drop` discarded.
    pub dropped: u64,
    /// Events that `unique` left out. They count as placed.
    pub duplicates: u64,
    /// Events released early to stay within the memory budget.
    pub forced_releases: u64,
    /// Events from a fast clock that left before their turn.
    pub out_of_turn: u64,
    /// Values that an aggregate could not read, and skipped.
    pub skipped_values: u64,
    /// Empty groups forgotten after `expire_after` or at the memory budget.
    pub groups_forgotten: u64,
    /// Senders that were given up on, after `source_timeout` or at the memory budget.
    pub sources_forgotten: u64,
    /// Values that a `sequence` skipped.
    pub gaps: u64,
    /// Times that a group moved by more than `max_jump`, and started afresh.
    pub jumps: u64,
    /// Sorted runs written to disk.
    pub spilled_runs: u64,
    /// Passes that merged runs.
    pub merge_passes: u64,
    /// Events held now, in memory or on disk.
    pub held_events: u64,
    /// Memory in use now, as the budget counts it.
    pub held_bytes: u64,
    /// Bytes of runs on disk now.
    pub spilled_bytes: u64,
    /// Groups known now.
    pub groups: u64,
    /// The `range` in force now, in seconds if the key is a time. It changes if it is `"auto"`.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub range: Option<f64>,
    /// Figures of the transform's own, by name. They are in the report, and in the metric `streamsort_custom`.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub custom: BTreeMap<&'static str, u64>,
    /// The memory budget of all its partitions together, or 0 if it has none.
    #[serde(skip)]
    pub(crate) budget: u64,
    /// How long released events had waited.
    #[serde(skip)]
    pub(crate) held_times: Histogram,
    /// By how much late events were late, where that is a time.
    #[serde(skip)]
    pub(crate) lateness: Histogram,
    /// The time that the output has reached: that of the last event released, or the end of the last window.
    #[serde(skip)]
    pub(crate) output_time: Option<Nanos>,
    /// Its senders, if it follows any.
    #[serde(skip)]
    pub(crate) senders: Option<Arc<SenderReport>>,
    /// Where and why the first error arose.
    #[serde(skip)]
    pub(crate) first_error: Option<String>,
}

impl Counts {
    /// Adds a figure to [`custom`](Counts::custom).
    pub fn with(mut self, name: &'static str, figure: u64) -> Counts {
        self.custom.insert(name, figure);
        self
    }
}

/// Lengths of time, counted by size.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Histogram {
    /// Bucket `i` counts waits under 4^i ms that fit no earlier one. The last has no bound.
    pub buckets: [u64; 13],
    pub total_millis: u64,
}

impl Histogram {
    #[inline]
    pub fn record(&mut self, waited: Duration, events: u64) {
        let millis = waited.as_secs() * 1000 + u64::from(waited.subsec_millis());
        let bucket = (u64::BITS - millis.leading_zeros()).div_ceil(2) as usize;
        self.buckets[bucket.min(self.buckets.len() - 1)] += events;
        self.total_millis = self.total_millis.saturating_add(millis.saturating_mul(events));
    }
}
