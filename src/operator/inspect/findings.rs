//! What `inspect` has found.

use super::ladder::Rung;
use crate::event::{Number, Path};
use crate::key::Axis;

/// What one range would do.
#[derive(Clone, Debug)]
pub(crate) struct Outcome {
    pub rung: Rung,
    pub late: u64,
    /// The mean number of events held, in all groups.
    pub held: f64,
    /// Whether this range reaches back past the keys that were remembered, so that `held` is too low.
    pub holds_more: bool,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Disorder {
    pub events: u64,
    pub out_of_order: u64,
    /// In nanoseconds, if the key is a time.
    pub greatest: f64,
}

#[derive(Clone, Debug)]
pub(crate) struct GroupDisorder {
    /// Its values, as JSON, cut short if they are long.
    pub name: String,
    pub disorder: Disorder,
}

/// What is known of the senders, if events name more than one.
#[derive(Clone, Debug)]
pub(crate) struct BySender {
    pub paths: Vec<Path>,
    pub senders: u64,
    /// Those that were furthest behind, worst first.
    pub worst: Vec<GroupDisorder>,
    /// With these paths as `watermark_by`, unless that was given.
    pub findings: Option<Box<Findings>>,
}

#[derive(Clone, Debug)]
pub(crate) struct Findings {
    pub axis: Axis,
    pub disorder: Disorder,
    /// The event that was furthest behind.
    pub furthest_behind: Option<String>,
    /// An event that leapt ahead by about as much as any was then behind, and far more than the stream moved otherwise.
    pub leap: Option<(String, Number)>,
    /// From 0 to the least range that leaves nothing late.
    pub outcomes: Vec<Outcome>,
    /// Events that were older than the remembered keys, and so may be counted late at a range that would save them.
    pub doubtful: u64,
    pub groups: u64,
    pub groups_forgotten: u64,
    /// Those with most events out of order, worst first.
    pub worst_groups: Vec<GroupDisorder>,
    pub by_sender: Option<BySender>,
    pub mean_event_bytes: f64,
}

impl Findings {
    pub fn share(&self, events: u64) -> f64 {
        events as f64 / self.disorder.events.max(1) as f64
    }

    /// The least range that leaves no more than `target` of the events late.
    pub fn enough_for(&self, target: f64) -> Option<&Outcome> {
        self.outcomes.iter().find(|outcome| self.share(outcome.late) <= target)
    }

    /// The paths for `watermark_by` and the range that is then enough, if that is at most half of what is enough without.
    pub fn shorter_by_sender(&self, target: f64) -> Option<(&[Path], &Outcome)> {
        let by_sender = self.by_sender.as_ref()?;
        let (shorter, range) =
            (by_sender.findings.as_ref()?.enough_for(target)?, |outcome: &Outcome| outcome.rung.range.as_f64());
        let is_shorter =
            self.enough_for(target).is_none_or(|usual| range(usual) > 0.0 && 2.0 * range(shorter) <= range(usual));
        is_shorter.then_some((&by_sender.paths[..], shorter))
    }

    pub fn is_exact(&self) -> bool {
        self.doubtful == 0 && self.groups_forgotten == 0
    }
}
