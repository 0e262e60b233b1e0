//! Why a group may hold events longer than `range` and the default `max_hold` say.
//!
//! A part of it is catching up, `watermark_by` has yet to meet its sources, or an event from a fast clock waits for its
//! turn. Only such a group has [`Waits`], so a current stream pays nothing for them.

use std::io::{self, Read, Write};
use std::time::Duration;

use super::store::Handle;
use super::{Range, Reorder};
use crate::event::Number;
use crate::event::binary::{Get, Put};
use crate::key::Axis;
use crate::operator::catch_up::{Arrival, CatchUp, Holds, Patience};
use crate::time::Nanos;

#[derive(Debug, Default)]
pub(super) struct Waits {
    catch_up: CatchUp,
    /// Recent arrivals, which an event from a fast clock lets go first.
    earlier: Holds,
    /// Release bounds that let out the events that have reached the default `max_hold`: the usual ones, and those from fast clocks.
    overdue: u128,
    overdue_ahead: u128,
    /// Its item in [`Reorder::alarms`].
    pub alarm: Option<Duration>,
}

impl Waits {
    pub fn footprint(&self) -> usize {
        size_of::<Waits>() + self.catch_up.footprint() + self.earlier.footprint()
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        self.catch_up.save(out)?;
        self.earlier.save(out)?;
        out.put_u128(self.overdue)?;
        out.put_u128(self.overdue_ahead)?;
        out.put_duration(self.alarm.unwrap_or_default())
    }

    pub fn load(input: &mut dyn Read) -> io::Result<Waits> {
        Ok(Waits {
            catch_up: CatchUp::load(input)?,
            earlier: Holds::load(input)?,
            overdue: input.get_u128()?,
            overdue_ahead: input.get_u128()?,
            alarm: Some(input.get_duration()?),
        })
    }
}

/// Holds are only made along an ascending time.
const TIME: Axis = Axis { is_time: true, descending: false };

fn time_at(position: u128) -> Nanos {
    match TIME.value(position) {
        Number::Int(time) => time,
        Number::Float(time) => time as Nanos,
    }
}

/// The release bound that `holds` allow.
fn ceiling(holds: &Holds) -> u128 {
    holds.earliest().map_or(u128::MAX, |time| TIME.position_of(Number::Int(time)))
}

impl Reorder {
    /// Notes an event that is about to be held.
    #[inline]
    pub(super) fn note_arrival(&mut self, id: u32, handle: Handle, position: u128) {
        let is_early = self.settings.hold_yields && self.came_far_ahead(handle);
        if position < self.behind || is_early || self.opening().is_some() || self.groups[id].waits().is_some() {
            self.wait_for(id, position, is_early);
        }
    }

    #[inline(never)]
    fn wait_for(&mut self, id: u32, position: u128, is_early: bool) {
        self.clear_overdue(id);
        let (now, time) = (self.now.waited, time_at(position));
        let patience = self.patience().filter(|_| position < self.behind);
        let has_early = self.settings.hold_yields && (is_early || self.groups[id].ahead.is_some());
        let turn = self.settings.max_hold.filter(|_| has_early);
        self.edit_waits(id, |waits| {
            if let Some(patience) = patience {
                waits.catch_up.note(Arrival { time, holds_at: time, grace: Duration::ZERO }, now, patience);
            }
            if let Some(max_hold) = turn {
                waits.earlier.add(time + 1, now + max_hold);
            }
        });
        self.set_alarm(id);
    }

    fn patience(&self) -> Option<Patience> {
        self.settings.catch_up.map(|wait| Patience { wait, to_gain: wait })
    }

    /// Until when `watermark_by` waits for sources that it has not met, if it still does.
    fn opening(&self) -> Option<Duration> {
        let end = self.first_input? + self.settings.catch_up.filter(|_| self.settings.has_sources)?;
        (self.now.waited < end).then_some(end)
    }

    /// Whether an event's time was more than `range` ahead of the machine's clock.
    #[inline]
    pub(super) fn came_far_ahead(&self, handle: Handle) -> bool {
        let is_far = |Range { axis, distance }: Range| {
            axis.behind(axis.position(self.store.prefix(handle).0), distance) > self.store.clock_at_arrival(handle)
        };
        self.came_ahead(handle) && self.range_in_force().is_some_and(is_far)
    }

    /// What becomes of the release bound that `range` gives.
    #[inline]
    pub(super) fn bound_with_waits(&self, id: u32, release_bound: u128) -> u128 {
        let Some(waits) = self.groups[id].waits() else { return release_bound };
        let overdue = waits.overdue.max(waits.overdue_ahead.min(ceiling(&waits.earlier)));
        // The range is measured from the part that is furthest behind, which has its own disorder.
        let paced = match (waits.catch_up.holds.earliest(), self.range_in_force()) {
            (Some(_), Some(Range { axis, distance })) => axis.behind(ceiling(&waits.catch_up.holds), distance),
            _ => u128::MAX,
        };
        if self.opening().is_some() { 0 } else { release_bound.max(overdue).min(paced) }
    }

    /// Lets an event that has reached the default `max_hold` leave as soon as its group waits no more.
    pub(super) fn mark_overdue(&mut self, id: u32, handle: Handle, axis: Axis) {
        let (release_bound, is_early) =
            (axis.just_past(axis.position(self.store.prefix(handle).0)), self.came_far_ahead(handle));
        self.edit_waits(id, |waits| {
            let overdue = if is_early { &mut waits.overdue_ahead } else { &mut waits.overdue };
            *overdue = release_bound.max(*overdue);
        });
        self.set_release_bound(id, 0);
    }

    /// Forgets the release bounds whose events have left, so that later ones get their own wait.
    fn clear_overdue(&mut self, id: u32) {
        let group = &self.groups[id];
        let lowest = group.lowest(&self.store).map_or(u128::MAX, |(entry, _)| entry.prefix());
        let lowest_ahead = group.first(true, &self.store).map_or(u128::MAX, |entry| entry.prefix());
        self.edit_waits(id, |waits| {
            for (overdue, lowest) in [(&mut waits.overdue, lowest), (&mut waits.overdue_ahead, lowest_ahead)] {
                *overdue = if lowest < *overdue { *overdue } else { 0 };
            }
        });
    }

    /// When a group's waits next change. `None` if they have all ended.
    fn next_change(&self, waits: &Waits) -> Option<Duration> {
        let quiet = self.patience().and_then(|patience| waits.catch_up.quiet_at(patience));
        let changes = [waits.catch_up.holds.next_end(), waits.earlier.next_end(), self.opening()];
        changes.into_iter().flatten().chain(quiet.filter(|quiet| *quiet > self.now.waited)).min()
    }

    /// An alarm that is too early is left to ring, which is cheaper than moving it with each event.
    fn set_alarm(&mut self, id: u32) {
        let Some(waits) = self.groups[id].waits() else { return };
        let (set, wanted) = (waits.alarm, self.next_change(waits).unwrap_or(self.now.waited));
        if set.is_none_or(|set| wanted < set) {
            self.cancel_alarm(id);
            self.alarms.insert((wanted, id));
            self.edit_waits(id, |waits| waits.alarm = Some(wanted));
        }
    }

    pub(super) fn cancel_alarm(&mut self, id: u32) {
        if let Some(alarm) = self.groups[id].waits().and_then(|waits| waits.alarm) {
            self.alarms.remove(&(alarm, id));
        }
    }

    /// Ends the waits that are over in the group whose alarm is first.
    pub(super) fn ring_alarm(&mut self) -> bool {
        let Some((_, id)) = self.alarms.pop_first() else { return false };
        let now = self.now.waited;
        self.clear_overdue(id);
        self.edit_waits(id, |waits| {
            waits.alarm = None;
            waits.catch_up.holds.expire(now);
            waits.earlier.expire(now);
        });
        let is_over = |waits: &Waits| self.next_change(waits).is_none() && waits.overdue.max(waits.overdue_ahead) == 0;
        if self.groups[id].waits().is_some_and(is_over) {
            self.groups[id].end_waits(&mut self.group_bytes);
        }
        self.set_alarm(id);
        self.set_release_bound(id, 0);
        true
    }

    fn edit_waits(&mut self, id: u32, edit: impl FnOnce(&mut Waits)) {
        self.edit_optional(id, |optional| edit(optional.waits.get_or_insert_default()));
    }
}
