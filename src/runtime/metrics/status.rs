//! What `/status` and the status page say: what is held, who is waited for, and what each sink has yet to take. Of an event, they
//! show only the name of its sender.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{Meters, Metrics, lock};
use crate::event::{Counts, SenderReport, SenderState, printable};
use crate::time::{Nanos, SECOND};

const MOST_SENDERS: usize = 100;

#[derive(Default, Serialize)]
pub(super) struct Status {
    pub ok: bool,
    pub waiting_for: Vec<Wait>,
    pub transforms: Vec<TransformStatus>,
    pub sinks: Vec<SinkStatus>,
    pub senders_by_state: BTreeMap<&'static str, u64>,
    /// The worst first.
    pub senders: Vec<SenderRow>,
}

/// A transform or the source, in one partition.
#[derive(Clone, Serialize)]
pub(super) struct Place {
    pub component: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub partition: Option<u32>,
    #[serde(skip)]
    pub partition_name: Option<String>,
}

#[derive(Serialize)]
pub(super) struct Wait {
    #[serde(flatten)]
    pub place: Place,
    pub sender: String,
    pub reason: &'static str,
    /// `None` if it is waited for as long as it goes on as it does.
    pub at_most_seconds: Option<f64>,
}

#[derive(Serialize)]
pub(super) struct TransformStatus {
    #[serde(flatten)]
    pub place: Place,
    pub held_events: u64,
    pub held_bytes: u64,
    pub output_lag_seconds: Option<f64>,
    pub late_events: u64,
}

#[derive(Serialize)]
pub(super) struct SinkStatus {
    #[serde(flatten)]
    pub place: Place,
    pub input: &'static str,
    pub backlog_events: u64,
    pub undeliverable_events: u64,
}

#[derive(Serialize)]
pub(super) struct SenderRow {
    pub name: String,
    #[serde(flatten)]
    pub place: Place,
    pub state: &'static str,
    #[serde(skip)]
    pub standing: SenderState,
    pub lag_seconds: Option<f64>,
    pub last_heard_seconds: f64,
    pub late_events: u64,
}

/// To the millisecond.
fn seconds(length: Nanos) -> f64 {
    (length / (SECOND / 1000)) as f64 / 1e3
}

impl Status {
    /// `wall` is the machine's clock.
    pub fn of(metrics: &Metrics, wall: Nanos) -> Status {
        let senders_by_state = SenderState::ALL.map(|state| (state.name(), 0)).into();
        let mut status = Status { ok: metrics.is_up(), senders_by_state, ..Status::default() };
        lock(&metrics.partitions).iter().for_each(|meters| status.add_partition(meters, wall));
        // Trouble first, then late events, then the lag.
        let is_fine =
            |row: &SenderRow| matches!(row.standing, SenderState::Steady | SenderState::Sporadic | SenderState::Gone);
        let rank = |row: &SenderRow| (is_fine(row), row.late_events == 0, row.standing);
        status.senders.sort_by(|a, b| {
            rank(a).cmp(&rank(b)).then(b.lag_seconds.unwrap_or(0.0).total_cmp(&a.lag_seconds.unwrap_or(0.0)))
        });
        status.senders.truncate(MOST_SENDERS);
        status
    }

    fn add_partition(&mut self, meters: &Meters, wall: Nanos) {
        let place = |component: &str| Place {
            component: component.to_owned(),
            partition: meters.partition,
            partition_name: meters.name(),
        };
        lock(&meters.source.senders).iter().for_each(|report| self.add_senders(report, &place("source"), true, wall));
        for Counts { name, held_events, held_bytes, output_time, late, senders, .. } in lock(&meters.transforms).iter()
        {
            senders.iter().for_each(|report| self.add_senders(report, &place(name), *held_events > 0, wall));
            self.transforms.push(TransformStatus {
                place: place(name),
                held_events: *held_events,
                held_bytes: *held_bytes,
                output_lag_seconds: output_time.map(|time| seconds(wall.saturating_sub(time))),
                late_events: *late,
            });
        }
        let sent = *lock(&meters.sent);
        self.sinks.extend(lock(&meters.sinks).iter().map(|sink| SinkStatus {
            place: place(&sink.name),
            input: sink.input.name(),
            backlog_events: sent[sink.input as usize].saturating_sub(sink.flow.done()),
            undeliverable_events: sink.flow.discarded.get(),
        }));
    }

    fn add_senders(&mut self, report: &SenderReport, place: &Place, holds_events: bool, wall: Nanos) {
        for (state, count) in SenderState::ALL.into_iter().zip(report.by_state) {
            *self.senders_by_state.entry(state.name()).or_default() += count;
        }
        self.waiting_for.extend(report.holder.iter().filter(|_| holds_events).map(|holder| Wait {
            place: place.clone(),
            sender: printable(&holder.name),
            reason: holder.reason,
            at_most_seconds: holder.until.map(|until| seconds((until - wall).max(0))),
        }));
        self.senders.extend(report.worst.iter().map(|sender| SenderRow {
            name: printable(&sender.name),
            place: place.clone(),
            state: sender.state.name(),
            standing: sender.state,
            lag_seconds: sender.position.map(|position| seconds(wall - position)),
            last_heard_seconds: seconds((wall - sender.heard).max(0)),
            late_events: sender.late,
        }));
    }

    pub fn to_json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default() + "\n"
    }
}
