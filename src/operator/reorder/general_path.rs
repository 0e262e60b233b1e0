//! The general path of an event, for senders, `range = "auto"`, `sequence`, `max_jump`, `unique` and `on_late = "clamp"`.

use std::mem::take;

use super::optional::OptionalState;
use super::queue::HeldEvent;
use super::sequence::Gap;
use super::store::Handle;
use super::{Range, Reorder, Settings};
use crate::error::Result;
use crate::event::{Code, Number, Problem};
use crate::key::group;
use crate::progress::{NOWHERE, Senders};
use crate::time::{Nanos, duration};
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
        if let Some(sequence) = self.settings.sequence.filter(|sequence| sequence.wrap.is_some()) {
            let furthest = self.groups[id].optional.as_ref().map_or(0, |optional| optional.jump.furthest);
            if let Some(position) = sequence.unwrapped(self.store.prefix(handle).0, furthest) {
                self.store.set_first_number(handle, position);
            }
        }
        if let Some(jump) = self.settings.max_jump {
            let position = jump.axis.position(self.store.prefix(handle).0);
            let (furthest, aside) = self.edit_optional(id, |optional| (optional.jump.furthest, optional.jump.aside));
            match (furthest != 0 && jump.is_exceeded_between(position, furthest), aside) {
                (false, None) => {}
                (false, Some(aside)) => self.reject_outlier(id, aside, jump, out)?,
                (true, None) => {
                    let sender = self.feeding.1.senders.get(index).to_vec();
                    self.edit_optional(id, |optional| {
                        (optional.jump.aside, optional.jump.aside_sender) = (Some(handle), sender)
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
        let names = take(&mut self.feeding.1.senders);
        self.take_in(id, handle, names.get(index), out);
        self.feeding.1.senders = names;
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

    /// Holds an event that is not set aside, or finds it late. Either way it tells of its sender and of the disorder.
    #[inline(never)]
    pub(super) fn take_in(&mut self, id: u32, handle: Handle, sender: &[u8], out: &mut Outbox) {
        let entry = HeldEvent::new(handle, &self.store);
        let is_late = self.groups[id].is_late(&entry, &self.store);
        let wrapping = self.settings.sequence.filter(|sequence| sequence.wrap.is_some());
        if let Some(axis) = self.settings.max_jump.map(|jump| jump.axis).or(wrapping.map(|sequence| sequence.axis)) {
            self.edit_optional(id, |optional| {
                optional.jump.furthest = optional.jump.furthest.max(axis.position(entry.prefix()))
            });
        }
        if let Some(Range { axis, .. }) = self.settings.range {
            let reached = axis.position(entry.prefix()).min(self.store.clock_at_arrival(handle));
            self.note_sender(id, sender, (axis, axis.position(entry.prefix())), handle, is_late);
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
            self.send_late(id, entry, out);
        } else {
            self.hold(id, entry, self.came_ahead(handle));
        }
        if let Some(senders) = self.senders.as_mut().filter(|_| self.settings.has_named_senders()) {
            senders.commit();
            senders.moved.retain(|moved| *moved != id);
        }
        self.set_release_bound(id, entry.prefix());
    }

    /// The watermark: the position that a group's range is measured from.
    fn watermark(&self, id: u32) -> u128 {
        let slowest =
            self.paces(id).into_iter().flatten().map(|pace| pace.position).filter(|position| *position > NOWHERE).min();
        let slowest =
            slowest.zip(self.settings.range).map_or(u128::MAX, |(point, range)| range.axis.position_at(point));
        slowest.min(self.groups[id].furthest)
    }

    /// The position below which `range` would let a group's events leave, if no sender were waited for.
    pub(super) fn bound_by_range(&self, id: u32) -> u128 {
        match (self.range_in_force(), self.groups[id].furthest) {
            (Some(Range { axis, distance }), furthest @ 1..) => axis.behind(furthest, distance),
            _ => 0,
        }
    }

    /// Works out anew the position below which a group's events leave, which a slow sender or a wait can also lower.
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

    /// Why an event is late, and what would help.
    fn explain_late(&self, key: u128, last_key: u128) -> String {
        let Settings { range, sequence, .. } = self.settings;
        let of_sender = range
            .zip(self.senders.as_ref())
            .and_then(|(Range { axis, .. }, senders)| senders.explain_late(axis.point(axis.position(key)), "range"));
        let advice = match &self.auto {
            _ if self.waiting.was_cut_short => "the memory budget has ended a wait for a sender; raise memory_limit",
            _ if let Some(advice) = &of_sender => advice,
            Some(auto) if auto.is_at_limit() => "the range stands at max_range; raise that",
            Some(_) => "for fewer late events, lower late_target",
            None if range.is_some() && self.senders.is_some() => {
                "its sender's own events are that far out of order; raise range"
            }
            None if range.is_some() => "`streamsort inspect` shows what range is enough",
            None => "hold more, or longer",
        };
        let Some(axis) = range.map(|range| range.axis).or(sequence.map(|sequence| sequence.axis)) else {
            return format!("it sorts before an event that has left; {advice}");
        };
        let (key, last_key) = (axis.position(key), axis.position(last_key));
        let counter = sequence.and_then(|sequence| Some(sequence.wrapped(sequence.value(key)?).to_string()));
        let (own, distance) =
            (counter.unwrap_or_else(|| axis.describe(key)), axis.describe_distance(axis.distance(key, last_key)));
        format!("its key, {own}, is {distance} behind the last one released; {advice}")
    }

    pub(super) fn send_late(&mut self, id: u32, entry: HeldEvent, out: &mut Outbox) {
        self.emit_released(out);
        let (settings, group, name) = (&self.settings, &self.groups[id], self.groups.name(id));
        let cause = || self.explain_late(entry.prefix(), group.last_key);
        let time = settings.range.map(|range| range.axis).filter(|axis| axis.is_time);
        let by = time.map(|axis| {
            duration(axis.distance(axis.position(entry.prefix()), axis.position(group.last_key)).as_f64() as Nanos)
        });
        // A group from before `clamp` was set has no copy of its last event.
        let optional = group.optional.as_ref().filter(|optional| !optional.last_released.bytes.is_empty());
        let owner = || group::of_group(name) + &self.senders.as_ref().map_or(String::new(), Senders::of_last);
        let event = self.store.event(entry.handle());
        match settings.clamp.as_ref().zip(optional) {
            Some((key, optional)) => optional.clamp(event, key, |clamped| out.late(clamped, by, owner, cause)),
            None => out.late(event, by, owner, cause),
        }
        self.store.remove(entry.handle(), |_, _| {});
    }

    /// Counts an event from a fast clock that leaves before the clock has come near its time.
    #[cold]
    pub(super) fn note_out_of_turn(&self, id: u32, handle: Handle, out: &mut Outbox) {
        let Some(Range { axis, .. }) = self.settings.range.filter(|_| self.came_far_ahead(handle)) else { return };
        out.counts.out_of_turn += 1;
        let sender = out.naming(self.store.event(handle));
        out.warn("ahead", || {
            let (place, time) = (self.store.event(handle).place(), axis.position(self.store.prefix(handle).0));
            let ahead = axis.describe_distance(axis.distance(time, self.store.clock_at_arrival(handle)));
            format!(
                "{place}: an event{}{} left out of turn; it came {ahead} ahead of this machine's clock, so check both clocks, and the key's timezone",
                self.of_group(id),
                sender()
            )
        });
    }

    /// To be called just before `entry` becomes the last key released.
    #[inline(never)]
    pub(super) fn note_release(&mut self, id: u32, entry: &HeldEvent, out: &mut Outbox) {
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
            let [first, last] =
                [gap.first, gap.last].map(|value| self.settings.sequence.map_or(value, |own| own.wrapped(value)));
            let missing = match gap.len() {
                1 => format!("{first} is"),
                _ => format!("{first} to {last} are"),
            };
            let (place, key) = (self.store.event(next).place(), &self.settings.key_label);
            format!("{place}: a gap in {key}{}: {missing} missing before this event", self.of_group(id))
        });
    }

    fn reject_outlier(&mut self, id: u32, aside: Handle, jump: Range, out: &mut Outbox) -> Result<()> {
        let (leap, key) = (self.describe_jump(id, aside, jump), &self.settings.key_label);
        let problem = Problem::at(Code::Outlier, key, format!("{leap}, and the next event did not follow"));
        self.edit_optional(id, |optional| (optional.jump.aside, optional.jump.aside_sender) = (None, Vec::new()));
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
        self.stop_waiting(id);
        let sender = self.edit_optional(id, take).jump.aside_sender;
        let group = &mut self.groups[id];
        group.last_key_rest.clear();
        (group.last_key, group.release_bound, group.furthest) = (0, 0, 0);
        self.take_in(id, aside, &sender, out);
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
}
