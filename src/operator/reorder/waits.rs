//! Why a group may hold events longer than `range` and the default `max_hold` say: a sender is waited for, or an event from a fast
//! clock waits for its turn.
//!
//! Positions are turned into the numbers that [`Senders`] takes, and its answers into release bounds. Nothing here scans the groups.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::time::Duration;

use super::store::Handle;
use super::{Range, Reorder};
use crate::event::Number;
use crate::event::binary::{Get, Put};
use crate::key::Axis;
use crate::progress::{ALL, Holds, NOWHERE, Pace, Senders};
use crate::transform::Outbox;

/// An item of a tree whose nodes are half full.
const ITEM_BYTES: usize = 64;

/// What one group has whose events have reached the default `max_hold`, or that has an event from a fast clock.
#[derive(Debug, Default)]
pub(super) struct Waits {
    /// Recent arrivals, which an event from a fast clock lets go first.
    earlier: Holds,
    /// Release bounds that let out the events that have reached the default `max_hold`: the usual ones, and those from fast clocks.
    overdue: u128,
    overdue_ahead: u128,
    /// Its item in [`Waiting::alarms`].
    pub alarm: Option<Duration>,
}

impl Waits {
    pub fn footprint(&self) -> usize {
        size_of::<Waits>() + self.earlier.footprint()
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        self.earlier.save(out)?;
        out.put_u128(self.overdue)?;
        out.put_u128(self.overdue_ahead)?;
        out.put_duration(self.alarm.unwrap_or_default())
    }

    pub fn load(input: &mut dyn Read) -> io::Result<Waits> {
        let (earlier, overdue, overdue_ahead) = (Holds::load(input)?, input.get_u128()?, input.get_u128()?);
        let alarm = Some(input.get_duration()?).filter(|_| earlier.earliest().is_some());
        Ok(Waits { earlier, overdue, overdue_ahead, alarm })
    }
}

/// The groups that are to be looked at again, by when.
#[derive(Default)]
pub(super) struct Waiting {
    /// At once, since they have had events.
    pub touched: Vec<u32>,
    /// When the senders that hold all groups have passed this key, which is the group's lowest.
    blocked: BTreeSet<(u128, u32)>,
    /// By group, its key in `blocked`.
    blocked_at: Vec<u128>,
    /// At this time.
    pub alarms: BTreeSet<(Duration, u32)>,
    /// The events before this have reached `max_hold`, but their groups wait. `None` if there are no such events.
    pub overdue_before: Option<Handle>,
    /// Whether the budget has ended a wait for a sender, and is still more than half full.
    pub was_cut_short: bool,
}

impl Waiting {
    fn block(&mut self, id: u32, lowest: Option<u128>) {
        if let Some(old) = self.blocked_at.get(id as usize).filter(|_| !self.blocked.is_empty()) {
            self.blocked.remove(&(*old, id));
        }
        if let Some(lowest) = lowest {
            self.blocked_at.resize(self.blocked_at.len().max(id as usize + 1), 0);
            self.blocked_at[id as usize] = lowest;
            self.blocked.insert((lowest, id));
        }
    }

    pub fn footprint(&self) -> usize {
        (self.blocked.len() + self.alarms.len()) * ITEM_BYTES + self.blocked_at.capacity() * size_of::<u128>()
    }
}

/// Holds are only made along an ascending time.
const TIME: Axis = Axis { is_time: true, descending: false };

impl Reorder {
    /// The scope of a group's senders.
    fn scope_of(&self, id: u32) -> u32 {
        if self.settings.tracking.as_ref().is_some_and(|tracking| tracking.is_per_group) { id } else { ALL }
    }

    /// Notes an event's sender. A named one counts at once, and any other when its whole request is in.
    #[inline]
    pub(super) fn note_sender(
        &mut self,
        id: u32,
        name: &[u8],
        (axis, position): (Axis, u128),
        handle: Handle,
        is_late: bool,
    ) {
        let (scope, is_named) = (self.scope_of(id), self.settings.has_named_senders());
        let Some(senders) = &mut self.senders else { return };
        let position = if is_named { position.min(self.store.clock_at_arrival(handle)) } else { position };
        senders.note(scope, name, axis.point(position), is_late);
    }

    /// The slowest sender of a group's own, and the slowest of those that hold all groups.
    pub(super) fn paces(&self, id: u32) -> [Option<Pace>; 2] {
        let own = Some(self.scope_of(id)).filter(|scope| *scope != ALL);
        self.senders
            .as_ref()
            .map_or([None; 2], |senders| [own.and_then(|scope| senders.pace(scope)), senders.pace(ALL)])
    }

    /// The release bound that a sender allows.
    fn ceiling(&self, pace: Option<Pace>) -> u128 {
        match pace.zip(self.range_in_force()) {
            None => u128::MAX,
            Some((Pace { position: ..=NOWHERE, .. }, _)) => 0,
            Some((pace, Range { axis, distance })) => axis.behind(axis.position_at(pace.position), distance),
        }
    }

    /// Whether an event that has reached the default `max_hold` must stay for a sender.
    pub(super) fn is_held_for_a_sender(&self, id: u32, handle: Handle) -> bool {
        let holds = |pace: Option<Pace>| self.store.prefix(handle).0 >= self.ceiling(pace.filter(|pace| pace.is_firm));
        self.senders.is_some() && self.paces(id).into_iter().any(holds)
    }

    /// What becomes of the release bound that `range` gives from a group's furthest key.
    #[inline]
    pub(super) fn bound_with_waits(&mut self, id: u32, by_range: u128) -> u128 {
        if self.senders.is_none() && self.groups[id].waits().is_none() {
            return by_range;
        } else if self.senders.as_ref().is_some_and(Senders::has_open_requests) {
            // The rest of the request may be older.
            let touched = &mut self.waiting.touched;
            touched.extend(Some(id).filter(|id| touched.last() != Some(id)));
            return 0;
        }
        self.end_waits(id);
        let (group, [own, shared]) = (&self.groups[id], self.paces(id));
        let (overdue, ahead) = group.waits().map_or((0, 0), |waits| {
            let turn = waits.earlier.earliest().map_or(u128::MAX, |time| TIME.position_of(Number::Int(time)));
            (waits.overdue, waits.overdue_ahead.min(turn))
        });
        let overdue = overdue.max(ahead).min(self.ceiling(own.filter(|pace| pace.is_firm)));
        let (wanted, ceiling) = (by_range.min(self.ceiling(own)).max(overdue), self.ceiling(shared));
        let lowest = group.lowest(&self.store).map(|(lowest, _)| lowest.prefix());
        // Alone, events from a fast clock make nothing late by leaving, so no sender holds them.
        let bound = wanted.min(ceiling).max(if group.queue.len() == 0 { ahead } else { 0 });
        self.waiting.block(id, lowest.filter(|lowest| ceiling < wanted && *lowest < wanted));
        bound
    }

    /// Does one piece of the work that follows from what senders have sent, or from their silence. False if there is none.
    pub(super) fn follow_senders(&mut self, out: &mut Outbox) -> bool {
        let (Some(senders), touched) = (&mut self.senders, &mut self.waiting.touched) else { return false };
        if senders.has_open_requests() || senders.deadline().is_some_and(|deadline| deadline <= self.now.waited) {
            senders.commit();
            senders.expire();
        }
        if !senders.moved.is_empty() {
            touched.append(&mut senders.moved);
            touched.sort_unstable();
            touched.dedup();
        }
        let of_group =
            |scope| if scope == ALL { String::new() } else { crate::key::group::of_group(self.groups.name(scope)) };
        out.tell_of(senders, self.store.len() > 0, of_group);
        let shared = senders.pace(ALL);
        let unblocked =
            self.waiting.blocked.first().filter(|(lowest, _)| *lowest < self.ceiling(shared)).map(|(_, id)| *id);
        self.waiting.touched.pop().or(unblocked).map(|id| self.set_release_bound(id, 0)).is_some()
    }

    /// Notes an event that is about to be held.
    #[inline]
    pub(super) fn note_arrival(&mut self, id: u32, handle: Handle, position: u128) {
        let is_early = self.settings.hold_yields() && self.came_far_ahead(handle);
        if is_early || self.groups[id].waits().is_some() {
            self.wait_for_turn(id, position, is_early);
        }
    }

    #[inline(never)]
    fn wait_for_turn(&mut self, id: u32, position: u128, is_early: bool) {
        self.end_waits(id);
        let has_early = self.settings.hold_yields() && (is_early || self.groups[id].ahead.is_some());
        if let Some(until) = self.settings.max_hold.filter(|_| has_early).map(|max_hold| self.now.waited + max_hold) {
            self.edit_waits(id, |waits| waits.earlier.add(TIME.point(position) + 1, until));
            self.set_alarm(id);
        }
    }

    /// Whether an event's time was more than `range` ahead of the machine's clock.
    #[inline]
    pub(super) fn came_far_ahead(&self, handle: Handle) -> bool {
        let is_far = |Range { axis, distance }: Range| {
            axis.behind(axis.position(self.store.prefix(handle).0), distance) > self.store.clock_at_arrival(handle)
        };
        self.came_ahead(handle) && self.range_in_force().is_some_and(is_far)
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

    /// Forgets the release bounds whose events have left, so that later ones get their own wait, and then waits that are empty.
    fn end_waits(&mut self, id: u32) {
        let group = &self.groups[id];
        let Some(waits) = group.waits() else { return };
        let left = |overdue: u128, lowest: Option<u128>| {
            if lowest.is_some_and(|lowest| lowest < overdue) { overdue } else { 0 }
        };
        let overdue = left(waits.overdue, group.lowest(&self.store).map(|(entry, _)| entry.prefix()));
        let ahead = left(waits.overdue_ahead, group.first(true, &self.store).map(|entry| entry.prefix()));
        if overdue.max(ahead) == 0 && waits.alarm.is_none() {
            self.groups[id].end_waits(&mut self.group_bytes);
        } else {
            self.edit_waits(id, |waits| (waits.overdue, waits.overdue_ahead) = (overdue, ahead));
        }
    }

    /// An alarm that is too early is left to ring, which is cheaper than moving it with each event.
    fn set_alarm(&mut self, id: u32) {
        let waits = self.groups[id].waits().filter(|waits| waits.alarm.is_none());
        if let Some(at) = waits.and_then(|waits| waits.earlier.next_end()) {
            self.waiting.alarms.insert((at, id));
            self.edit_waits(id, |waits| waits.alarm = Some(at));
        }
    }

    /// Takes a group that is forgotten, or that starts afresh, out of all that waits.
    pub(super) fn stop_waiting(&mut self, id: u32) {
        if let Some(alarm) = self.groups[id].waits().and_then(|waits| waits.alarm) {
            self.waiting.alarms.remove(&(alarm, id));
        }
        self.waiting.block(id, None);
        self.senders.iter_mut().for_each(|senders| senders.remove_scope(id));
    }

    /// Ends the turns that are over in the group whose alarm is first.
    pub(super) fn ring_alarm(&mut self) -> bool {
        let Some((_, id)) = self.waiting.alarms.pop_first() else { return false };
        let now = self.now.waited;
        self.edit_waits(id, |waits| {
            waits.alarm = None;
            waits.earlier.expire(now);
        });
        self.set_alarm(id);
        self.set_release_bound(id, 0);
        true
    }

    fn edit_waits(&mut self, id: u32, edit: impl FnOnce(&mut Waits)) {
        self.edit_optional(id, |optional| edit(optional.waits.get_or_insert_default()));
    }
}
