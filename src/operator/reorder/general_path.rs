//! The general path of an event, for `range = "auto"`, `watermark_by`, `sequence`, `max_jump`, `unique` and `on_late = "clamp"`.

use std::mem::take;
use std::time::Duration;

use super::optional::OptionalState;
use super::queue::Entry;
use super::sequence::Gap;
use super::store::Handle;
use super::{Range, Reorder, lateness};
use crate::error::Result;
use crate::event::{Code, Number, Problem};
use crate::key::group;
use crate::time::{Nanos, duration, nanos, spell};
use crate::transform::Outbox;

/// What is left to do for an event that has shown that its group really moved. Each waits for the group to settle.
#[derive(Clone, Copy)]
pub(super) enum Deferred {
    StartAfresh { group: u32, index: usize },
    Place { index: usize },
}

impl Range {
    fn is_exceeded_between(self, a: u128, b: u128) -> bool {
        a.min(b) < self.axis.behind(a.max(b), self.distance)
    }
}

impl Reorder {
    #[inline(never)]
    pub(super) fn place_generally(&mut self, index: usize, out: &mut Outbox) -> Result<()> {
        let (handle, id) = (self.feeding.0.plus(index), self.group_of(index));
        if let Some(jump) = self.settings.max_jump {
            let position = jump.axis.position(self.store.prefix(handle).0);
            let (furthest, aside) = self.edit_optional(id, |optional| (optional.jump.furthest, optional.jump.aside));
            match (furthest != 0 && jump.is_exceeded_between(position, furthest), aside) {
                (false, None) => {}
                (false, Some(aside)) => self.reject_outlier(id, aside, jump, out)?,
                (true, None) => {
                    let label = self.feeding.1.labels.get(index).to_vec();
                    self.edit_optional(id, |optional| {
                        (optional.jump.aside, optional.jump.aside_label) = (Some(handle), label)
                    });
                    self.store.assign(handle, id);
                    return Ok(());
                }
                (true, Some(_)) => {
                    self.groups[id].release_bound = u128::MAX;
                    (self.unsettled, self.deferred) = (Some(id), Some(Deferred::StartAfresh { group: id, index }));
                    return Ok(());
                }
            }
        }
        let labels = take(&mut self.feeding.1.labels);
        self.take_in(id, handle, labels.get(index), out);
        self.feeding.1.labels = labels;
        Ok(())
    }

    #[cold]
    pub(super) fn resume(&mut self, step: Deferred, out: &mut Outbox) -> Result<()> {
        match step {
            Deferred::StartAfresh { group, index } => {
                self.start_afresh(group, out);
                self.deferred = Some(Deferred::Place { index });
                Ok(())
            }
            Deferred::Place { index } => self.place_generally(index, out),
        }
    }

    /// Holds an event that is not set aside, or finds it late. Either way it tells of its source and of the disorder.
    #[inline(never)]
    pub(super) fn take_in(&mut self, id: u32, handle: Handle, label: &[u8], out: &mut Outbox) {
        let entry = Entry::new(handle, &self.store);
        let is_late = self.groups[id].is_late(&entry, &self.store);
        if let Some(jump) = self.settings.max_jump {
            self.edit_optional(id, |optional| {
                optional.jump.furthest = optional.jump.furthest.max(jump.axis.position(entry.prefix()))
            });
        }
        if let Some(Range { axis, .. }) = self.settings.range {
            let reached = axis.position(entry.prefix()).min(self.store.clock_at_arrival(handle));
            if self.settings.has_sources {
                self.sources.hear(id, label, reached, self.now.waited);
            }
            if !is_late {
                self.note_arrival(id, handle, axis.position(entry.prefix()));
                if !self.came_far_ahead(handle) {
                    self.groups[id].furthest = self.groups[id].furthest.max(reached);
                }
            }
            let watermark = self.auto.as_ref().map(|_| self.watermark(id).max(reached));
            if let Some((auto, watermark)) = self.auto.as_mut().zip(watermark) {
                auto.observe(axis.distance(watermark, reached).as_f64(), is_late);
            }
        }
        if self.repeats_released(id, &entry) {
            self.drop_duplicate(handle, out);
        } else if is_late {
            self.send_late(id, entry, label, out);
        } else {
            self.hold(id, entry, self.came_ahead(handle));
        }
        self.set_release_bound(id, entry.prefix());
    }

    /// The watermark: the position that a group's range is measured from.
    fn watermark(&self, id: u32) -> u128 {
        let furthest = self.groups[id].furthest;
        self.sources.watermark(id).map_or(furthest, |slowest| slowest.min(furthest))
    }

    /// The position below which `range` alone would let a group's events leave.
    pub(super) fn bound_by_range(&self, id: u32) -> u128 {
        match (self.range_in_force(), self.watermark(id)) {
            (Some(Range { axis, distance }), watermark @ 1..) => axis.behind(watermark, distance),
            _ => 0,
        }
    }

    /// Works out anew the position below which a group's events leave, which a slow source or a wait can also lower.
    /// `arrived` is the key that has just come, or 0.
    pub(super) fn set_release_bound(&mut self, id: u32, arrived: u128) {
        let by_range = self.bound_with_waits(id, self.bound_by_range(id));
        let group = &mut self.groups[id];
        group.release_bound =
            by_range.max(self.settings.sequence.map_or(0, |sequence| sequence.release_bound(group.last_key, arrived)));
        self.unsettled = Some(id);
    }

    pub(super) fn range_in_force(&self) -> Option<Range> {
        let range = self.settings.range?;
        Some(self.auto.as_ref().map_or(range, |auto| Range { distance: Number::Float(auto.range()), ..range }))
    }

    /// `label` names its source.
    pub(super) fn send_late(&mut self, id: u32, entry: Entry, label: &[u8], out: &mut Outbox) {
        self.emit_released(out);
        let (settings, group, name) = (&self.settings, &self.groups[id], self.groups.name(id));
        let cause = || lateness(settings, entry.prefix(), group.last_key);
        let time = settings.range.map(|range| range.axis).filter(|axis| axis.is_time);
        let by = time.map(|axis| {
            duration(axis.distance(axis.position(entry.prefix()), axis.position(group.last_key)).as_f64() as Nanos)
        });
        // A group from before `clamp` was set has no copy of its last event.
        let optional = group.optional.as_ref().filter(|optional| !optional.last_released.bytes.is_empty());
        let owner = || match label {
            [] => group::of_group(name),
            _ => format!("{} from {}", group::of_group(name), group::describe(label)),
        };
        self.store.remove(entry.handle(), |event, _| match settings.clamp.as_ref().zip(optional) {
            Some((key, optional)) => optional.clamp(event, key, |clamped| out.late(clamped, by, owner, cause)),
            None => out.late(event, by, owner, cause),
        });
    }

    /// Counts an event from a fast clock that leaves before the clock has come near its time.
    #[cold]
    pub(super) fn note_out_of_turn(&self, id: u32, handle: Handle, out: &mut Outbox) {
        let Some(Range { axis, .. }) = self.settings.range.filter(|_| self.came_far_ahead(handle)) else { return };
        out.counts.out_of_turn += 1;
        out.warn("ahead", || {
            let (place, time) = (self.store.event(handle).place(), axis.position(self.store.prefix(handle).0));
            let ahead = axis.describe_distance(axis.distance(time, self.store.clock_at_arrival(handle)));
            format!(
                "{place}: an event{} left out of turn; it came {ahead} ahead of this machine's clock, so check both clocks, and the key's timezone",
                self.of_group(id)
            )
        });
    }

    /// To be called just before `entry` becomes the last key released.
    #[inline(never)]
    pub(super) fn note_release(&mut self, id: u32, entry: &Entry, out: &mut Outbox) {
        if let Some(sequence) = self.settings.sequence {
            if let Some(gap) = sequence.gap(self.groups[id].last_key, entry.prefix()) {
                self.report_gap(id, &gap, entry.handle(), out);
            }
            let group = &mut self.groups[id];
            group.release_bound = group.release_bound.max(sequence.bound_after(entry.prefix()));
        }
        if self.settings.unique.is_some() {
            self.remember_released(id, entry);
        }
        if self.settings.clamp.is_some() || self.settings.unique.is_some() {
            let event = self.store.event(entry.handle());
            self.groups[id].edit_optional(&mut self.group_bytes, |optional| optional.remember(event));
        }
    }

    fn report_gap(&self, id: u32, gap: &Gap, next: Handle, out: &mut Outbox) {
        // A group that begins further than `max_jump` from `sequence_start` has not come from there.
        let is_a_jump = |jump: Range| gap.len() as f64 > jump.distance.as_f64();
        if self.groups[id].last_key == 0 && self.settings.max_jump.is_some_and(is_a_jump) {
            return;
        }
        out.counts.gaps = out.counts.gaps.saturating_add(gap.len());
        out.warn("gap", || {
            let missing = match gap.len() {
                1 => format!("{} is", gap.first),
                _ => format!("{} to {} are", gap.first, gap.last),
            };
            let (place, key) = (self.store.event(next).place(), &self.settings.key_label);
            format!("{place}: a gap in {key}{}: {missing} missing before this event", self.of_group(id))
        });
    }

    fn reject_outlier(&mut self, id: u32, aside: Handle, jump: Range, out: &mut Outbox) -> Result<()> {
        let (leap, key) = (self.describe_jump(id, aside, jump), &self.settings.key_label);
        let problem = Problem::at(Code::Outlier, key, format!("{leap}, and the next event did not follow"));
        self.edit_optional(id, |optional| (optional.jump.aside, optional.jump.aside_label) = (None, Vec::new()));
        if self.groups[id].len() == 0 {
            self.list_as_idle(id);
        }
        self.store.remove(aside, |event, _| out.reject(event, &problem))
    }

    /// Begins a group that holds nothing else anew, from the event that was set aside.
    #[cold]
    pub(super) fn start_afresh(&mut self, id: u32, out: &mut Outbox) {
        let Some((aside, jump)) = self.groups[id].aside().zip(self.settings.max_jump) else { return };
        out.counts.jumps += 1;
        out.warn("jump", || {
            let (place, leap) = (self.store.event(aside).place(), self.describe_jump(id, aside, jump));
            format!("{place}: {leap}, and no event came back, so the order starts afresh here")
        });
        self.cancel_alarm(id);
        let label = self.edit_optional(id, take).jump.aside_label;
        self.sources.remove_group(id);
        let group = &mut self.groups[id];
        group.last_key_rest.clear();
        (group.last_key, group.release_bound, group.furthest) = (0, 0, 0);
        self.take_in(id, aside, &label, out);
    }

    fn describe_jump(&self, id: u32, aside: Handle, Range { axis, distance }: Range) -> String {
        let furthest = self.groups[id].optional.as_ref().map_or(0, |optional| optional.jump.furthest);
        format!(
            "{} jumped by more than max_jump ({}){}; it went from {} to {}",
            self.settings.key_label,
            axis.describe_distance(distance),
            self.of_group(id),
            axis.describe(furthest),
            axis.describe(axis.position(self.store.prefix(aside).0)),
        )
    }

    pub(super) fn of_group(&self, id: u32) -> String {
        group::of_group(self.groups.name(id))
    }

    pub(super) fn edit_optional<T>(&mut self, id: u32, edit: impl FnOnce(&mut OptionalState) -> T) -> T {
        self.groups[id].edit_optional(&mut self.group_bytes, edit)
    }

    pub(super) fn source_deadline(&self) -> Option<Duration> {
        self.sources.quietest()?.0.checked_add(self.settings.source_timeout?)
    }

    /// Stops waiting for the source that has been quiet longest: at its timeout, or else at the memory budget.
    #[cold]
    pub(super) fn forget_source(&mut self, timeout: Option<Duration>, out: &mut Outbox) -> bool {
        let Some((_, id, label)) = self.sources.quietest() else { return false };
        out.counts.sources_forgotten += 1;
        out.warn("source", || {
            let cause = match timeout {
                Some(timeout) => format!("it has been quiet for source_timeout ({})", spell(nanos(timeout))),
                None => "the memory budget is full; raise memory_limit, or check watermark_by".to_owned(),
            };
            format!("the source {}{} is no longer waited for: {cause}", group::describe(label), self.of_group(id))
        });
        self.sources.remove_quietest();
        self.set_release_bound(id, 0);
        true
    }
}
