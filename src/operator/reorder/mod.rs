//! `reorder`: holds events for each group, and releases the lowest while a bound is exceeded.

mod auto;
mod fast_path;
mod general_path;
mod group;
mod optional;
mod options;
mod queue;
mod repeats;
mod sequence;
mod settings;
mod snapshot;
mod store;
mod stragglers;
mod waits;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::mem::take;
use std::time::Duration;

use self::auto::Auto;
use self::general_path::Deferred;
use self::group::Group;
use self::queue::HeldEvent;
use self::store::{Handle, Store};
use self::waits::Waiting;
use crate::error::Result;
use crate::event::prefetch::prefetch;
use crate::event::{Counts, Number, SnapshotReader, SnapshotWriter, loading, saving};
use crate::key::GroupTable;
use crate::progress::{NOWHERE, Senders};
use crate::time::{Nanos, Now, SECOND, duration, nanos};
use crate::transform::{BatchCursor, Extracted, Input, Machine, Outbox, Progress};

pub(crate) use self::options::transform_type;
pub(crate) use self::sequence::Sequence;
pub(crate) use self::settings::{Range, Settings};

/// How many events are looked up, or copied out, together.
const STRIDE: usize = 64;
/// An automatic range can shrink below the usual time in transit, so an event must be this old too to count as behind.
const LEAST_AUTO_LAG: Nanos = 5 * SECOND;

/// Invariants, between inputs:
///
/// - Each event in the store is in the queues of exactly one group, or set aside by it, and no group exceeds a bound.
///   An automatic range that has shrunk reaches a group with its next event.
/// - Each empty group is in `idle`, unless it has set an event aside.
/// - The footprint is within the budget, unless nothing is left to release or forget.
///
/// The store is in order of arrival, so `max_hold`, the budget and the end of input all work from its oldest event,
/// and nothing ever scans the groups.
pub(crate) struct Reorder {
    settings: Settings,
    has_fast_path: bool,
    budget: usize,
    store: Store,
    groups: GroupTable<Group>,
    /// What the groups own on the heap.
    group_bytes: usize,
    empty_groups: usize,
    /// Groups by when they became empty. An item is checked when it comes up, since its group may have been used since.
    idle: BinaryHeap<Reverse<((Duration, u64), u32)>>,
    auto: Option<Auto>,
    /// `None` if they are not followed.
    senders: Option<Senders>,
    waiting: Waiting,
    /// The key of the last event released, in any group.
    last_key: u128,
    batches: u64,
    now: Now,
    /// The position of the machine's clock, and how far an event from ahead of it may move the last key released.
    clock: u128,
    horizon: u128,
    cursor: BatchCursor,
    feeding: (Handle, Extracted),
    /// The groups of the next events of the batch, from this index on, as far as they existed.
    found: (usize, Vec<Option<u32>>),
    /// The last event whose group [`Reorder::prefetch_oldest`] asked for.
    prefetched: Handle,
    /// Events that have been released but are still in the store, to be copied out together.
    released: Vec<Handle>,
    /// A group that may still be over a bound.
    unsettled: Option<u32>,
    deferred: Option<Deferred>,
    is_ending: bool,
}

impl Reorder {
    pub fn new(settings: Settings, budget: usize) -> Reorder {
        Reorder {
            has_fast_path: settings.has_fast_path(),
            auto: settings.range.zip(settings.late_target).map(|(most, target)| Auto::new(most.distance, target)),
            senders: settings.tracking.as_ref().map(|tracking| {
                Senders::new(tracking.rules, budget / if settings.has_named_senders() { 2 } else { 8 })
            }),
            settings,
            budget,
            store: Store::default(),
            groups: GroupTable::default(),
            group_bytes: 0,
            empty_groups: 0,
            idle: BinaryHeap::new(),
            waiting: Waiting::default(),
            last_key: 0,
            batches: 0,
            now: Now::default(),
            clock: u128::MAX,
            horizon: u128::MAX,
            cursor: BatchCursor::default(),
            feeding: Default::default(),
            found: Default::default(),
            prefetched: Handle::default(),
            released: Vec::new(),
            unsettled: None,
            deferred: None,
            is_ending: false,
        }
    }

    /// Whether the batch being fed has no `group_by`, and its group exists. That group's id is 0.
    #[inline(always)]
    fn has_one_group(&self) -> bool {
        self.feeding.1.groups.len() == 0 && self.groups.len() == 1
    }

    #[inline(always)]
    fn group_of(&mut self, index: usize) -> u32 {
        if self.has_one_group() {
            return 0;
        }
        let names = &self.feeding.1.groups;
        let (first, ids) = &mut self.found;
        if index >= *first + ids.len() {
            *first = index;
            self.groups.find_all((index..names.len().min(index + STRIDE)).map(|index| names.get(index)), ids);
            ids.iter().flatten().for_each(|id| self.groups[*id].queue.prefetch());
        }
        ids.get(index - *first).copied().flatten().unwrap_or_else(|| {
            self.groups.find_or_insert(names.get(index), || {
                self.empty_groups += 1;
                Group::default()
            })
        })
    }

    #[inline(always)]
    fn hold(&mut self, id: u32, entry: HeldEvent, is_ahead: bool) {
        let group = &mut self.groups[id];
        self.empty_groups -= usize::from(group.len() == 0);
        self.group_bytes -= group.footprint();
        group.hold(entry, is_ahead, &self.store);
        self.group_bytes += group.footprint();
        self.store.assign(entry.handle(), id);
    }

    /// Releases the lowest events of a group while it is over `max_events` or `range`, or until the outbox is full.
    #[inline(always)]
    fn settle(&mut self, id: u32, out: &mut Outbox) {
        if self.has_fast_path && self.groups[id].ahead.is_none() {
            return self.settle_fast(id, out);
        }
        while !out.is_full() {
            let group = &self.groups[id];
            let is_crowded = self.settings.max_events.is_some_and(|most| group.len() > most);
            match group.lowest(&self.store) {
                Some((lowest, is_ahead)) if is_crowded || lowest.prefix() < group.release_bound => {
                    self.release(id, is_ahead, out)
                }
                _ => return self.unsettled = None,
            }
        }
    }

    #[inline(always)]
    fn release(&mut self, id: u32, from_ahead: bool, out: &mut Outbox) {
        let sets_last_key = |entry: &HeldEvent, horizon: u128| !from_ahead || entry.prefix() <= horizon;
        if !self.has_fast_path
            && let Some(&entry) = self.groups[id].first(from_ahead, &self.store)
            && sets_last_key(&entry, self.horizon)
        {
            self.note_release(id, &entry, out);
        }
        let group = &mut self.groups[id];
        let footprint = group.footprint();
        if let Some(entry) = group.pop(from_ahead, &self.store) {
            if sets_last_key(&entry, self.horizon) {
                group.note_last_key(&entry, &self.store);
            } else if !self.is_ending {
                self.note_out_of_turn(id, entry.handle(), out);
            }
            match self.settings.unique {
                Some(_) => self.release_without_repeats(id, entry, out),
                None => self.released.push(entry.handle()),
            }
        }
        self.after_release(id, footprint, out);
    }

    /// `footprint` is what the group's was before.
    #[inline(always)]
    fn after_release(&mut self, id: u32, footprint: usize, out: &mut Outbox) {
        let group = &self.groups[id];
        self.group_bytes = self.group_bytes - footprint + group.footprint();
        self.last_key = group.last_key;
        if group.len() == 0 {
            self.empty_groups += 1;
            self.list_as_idle(id);
        }
        if self.released.len() >= STRIDE || !self.has_fast_path {
            self.emit_released(out);
        }
    }

    /// To be called before any other event leaves, and before the store is asked what it holds.
    fn emit_released(&mut self, out: &mut Outbox) {
        self.store.remove_all(&self.released, |event, arrived| {
            out.counts.held_times.record(self.now.waited.saturating_sub(arrived), 1);
            out.emit(event);
        });
        self.released.clear();
    }

    fn list_as_idle(&mut self, id: u32) {
        let group = &mut self.groups[id];
        group.emptied = (self.now.waited, self.batches);
        if !group.is_listed && !self.is_ending {
            group.is_listed = true;
            self.idle.push(Reverse((group.emptied, id)));
        }
    }

    /// Releases one event on the way to the one that has waited longest. False if nothing is held.
    fn release_towards_oldest(&mut self, out: &mut Outbox) -> bool {
        let Some((oldest, id)) = self.store.oldest() else { return false };
        if oldest > self.prefetched && self.groups.len() > STRIDE {
            self.prefetch_oldest();
        }
        self.release_towards(oldest, id, out)
    }

    /// Releases one event on the way to `oldest`, which has waited longest in its group.
    fn release_towards(&mut self, oldest: Handle, id: u32, out: &mut Outbox) -> bool {
        if !self.has_fast_path {
            if self.groups[id].aside() == Some(oldest) && self.groups[id].len() == 0 {
                self.start_afresh(id, out);
            }
            // In a sequence, those that waited for this one can follow it.
            self.unsettled = Some(id);
        }
        if self.is_ending {
            (self.groups[id].release_bound, self.unsettled) = (u128::MAX, Some(id));
        }
        let Some((lowest, is_ahead)) = self.groups[id].lowest(&self.store) else { return false };
        // An event from a fast clock goes out of turn, rather than push out events that others may yet precede.
        let jumps_queue = !self.is_ending
            && self.groups[id].ahead.is_some()
            && lowest.prefix() > self.horizon
            && self.came_ahead(oldest);
        self.release(id, is_ahead || jumps_queue, out);
        true
    }

    /// Deals with the next event that has reached `max_hold`.
    fn end_hold(&mut self, out: &mut Outbox) -> bool {
        let next = match self.waiting.overdue_before {
            Some(before) => self.store.first_from(before),
            None => self.store.oldest(),
        };
        let Some((handle, id)) = next else { return false };
        let group = &self.groups[id];
        let may_wait = self.settings.hold_yields() && group.aside() != Some(handle);
        let waits = may_wait && (group.waits().is_some() || self.is_held_for_a_sender(id, handle));
        match self.settings.range.filter(|_| waits) {
            Some(range) => {
                self.waiting.overdue_before = Some(handle.plus(1));
                self.mark_overdue(id, handle, range.axis);
                true
            }
            None if self.waiting.overdue_before.is_none() => self.release_towards_oldest(out),
            None => self.release_towards(handle, id, out),
        }
    }

    /// Moves `overdue_before` on to an event that is still here, so that no search for one starts far back.
    fn skip_overdue(&mut self) {
        let before = self
            .waiting
            .overdue_before
            .filter(|before| self.store.oldest().is_some_and(|(oldest, _)| oldest < *before));
        self.waiting.overdue_before =
            before.map(|before| self.store.first_from(before).map_or(self.store.end(), |(next, _)| next));
    }

    /// Asks for the groups of the next events in order of arrival, so that their cache misses overlap.
    fn prefetch_oldest(&mut self) {
        let next = self.store.oldest_few().take(STRIDE);
        next.clone().for_each(|(_, id)| prefetch(&self.groups[id]));
        for (handle, id) in next {
            self.groups[id].queue.prefetch();
            self.prefetched = handle;
        }
    }

    fn came_ahead(&self, handle: Handle) -> bool {
        let position = |range: Range| range.axis.position(self.store.prefix(handle).0);
        self.settings.range.is_some_and(|range| position(range) > self.store.clock_at_arrival(handle))
    }

    /// Forgets the group that has been empty longest, if its item is current. False if there are no items.
    fn forget_next(&mut self, is_for_room: bool, out: &mut Outbox) -> bool {
        let Some(Reverse((listed, id))) = self.idle.pop() else { return false };
        let group = &mut self.groups[id];
        if group.len() > 0 || group.aside().is_some() {
            group.is_listed = false;
        } else if group.emptied > listed {
            self.idle.push(Reverse((group.emptied, id)));
        } else {
            self.group_bytes -= group.footprint() + group.optional_footprint();
            if is_for_room {
                out.warn("forgotten", || {
                    let group = self.of_group(id);
                    format!("the memory budget is full, so the order{group} is forgotten and cannot tell what is late; raise memory_limit")
                });
            }
            self.stop_waiting(id);
            self.groups.remove(id);
            self.empty_groups -= 1;
            out.counts.groups_forgotten += 1;
        }
        true
    }

    /// Frees a little memory, in the way that does least harm. False if there is none to free.
    fn relieve(&mut self, out: &mut Outbox) -> bool {
        // A few empty groups cost little, and forgetting one forgets what is late in it.
        let empty_bytes = (self.groups.footprint() + self.group_bytes) / self.groups.len().max(1) * self.empty_groups;
        if self.store.compact_one()
            || (self.groups.len() > 1 && empty_bytes > self.budget / 4 && self.forget_next(true, out))
        {
            return true;
        }
        // A backlog fills any budget with events that have had their range, and only wait in case a sender has older ones.
        let has_had_range = self.store.oldest().is_some_and(|(_, id)| {
            let is_due = |(lowest, _): (&HeldEvent, bool)| lowest.prefix() < self.bound_by_range(id);
            self.paces(id).iter().flatten().any(|pace| pace.is_firm)
                && self.groups[id].lowest(&self.store).is_some_and(is_due)
        });
        if !self.release_towards_oldest(out) {
            return self.groups.len() > 1 && self.forget_next(true, out);
        }
        out.counts.forced_releases += u64::from(!(has_had_range && self.settings.is_merged));
        self.waiting.was_cut_short |= has_had_range;
        if !has_had_range {
            out.warn("budget", || {
                "the memory budget is full, so events are leaving early; raise memory_limit, or hold less".to_owned()
            });
        }
        true
    }

    fn hold_deadline(&self) -> Option<Duration> {
        let arrived = match self.waiting.overdue_before {
            Some(before) => self.store.arrival(self.store.first_from(before)?.0),
            None => self.store.first_arrival()?,
        };
        arrived.checked_add(self.settings.max_hold?)
    }

    fn alarm_deadline(&self) -> Option<Duration> {
        self.waiting.alarms.first().map(|(at, _)| *at)
    }

    fn idle_deadline(&self) -> Option<Duration> {
        let Reverse(((emptied, _), _)) = self.idle.peek()?;
        emptied.checked_add(self.settings.expire_after?)
    }

    /// Does one piece of the work that follows a batch. False if there is none.
    fn tidy(&mut self, out: &mut Outbox) -> bool {
        self.emit_released(out);
        self.skip_overdue();
        let now = self.now.waited;
        let is_due = |deadline: Option<Duration>| deadline.is_some_and(|deadline| deadline <= now);
        if self.is_ending {
            self.release_towards_oldest(out)
        } else if self.follow_senders(out) {
            true
        } else if is_due(self.hold_deadline()) {
            self.end_hold(out)
        } else if is_due(self.alarm_deadline()) {
            self.ring_alarm()
        } else if is_due(self.idle_deadline()) {
            self.forget_next(false, out)
        } else if self.footprint() + out.footprint() > self.budget {
            self.relieve(out)
        } else {
            self.store.is_wasteful() && self.store.compact_one()
        }
    }

    fn footprint(&self) -> usize {
        let idle = self.idle.capacity() * size_of::<((Duration, u64), u32)>();
        let options =
            self.senders.as_ref().map_or(0, Senders::footprint) + self.auto.as_ref().map_or(0, Auto::footprint);
        self.store.footprint() + self.groups.footprint() + self.group_bytes + idle + options + self.waiting.footprint()
    }

    fn set_time(&mut self, now: Now) {
        self.now = now;
        self.senders.iter_mut().for_each(|senders| senders.set_time(now));
        if let Some(Range { axis, distance }) = self.range_in_force().filter(|_| self.settings.follows_clock) {
            let range = match distance {
                Number::Int(range) => range,
                Number::Float(range) => range as Nanos,
            };
            let margin = self.settings.max_hold.map_or(range, |hold| range.min(nanos(hold) / 2));
            self.clock = axis.position_of(Number::Int(now.wall));
            self.horizon = axis.position_of(Number::Int(now.wall - margin));
            if let Some(senders) = self.senders.as_mut().filter(|_| self.auto.is_some()) {
                senders.rules.delay = duration(range.max(LEAST_AUTO_LAG));
            }
        }
    }
}

impl Machine for Reorder {
    fn begin(&mut self, input: Input, now: Now) {
        self.set_time(now);
        self.is_ending = matches!(input, Input::End);
        if let Input::Events(batch, mut extracted) = input {
            self.batches += 1;
            // `watermark_by` first gives every sender the time to show itself.
            if let Some(senders) =
                self.senders.as_mut().filter(|_| self.batches == 1 && self.settings.has_named_senders())
            {
                senders.hold_for_unmet(NOWHERE, now.waited + senders.rules.catch_up);
            }
            self.found = Default::default();
            self.cursor = BatchCursor::new(batch.len(), &mut extracted);
            self.feeding = (self.store.admit(batch, take(&mut extracted.keys), now.waited, self.clock), extracted);
        }
    }

    fn advance(&mut self, out: &mut Outbox) -> Result<Progress> {
        while !out.is_full() {
            if let Some(id) = self.unsettled {
                self.settle(id, out);
            } else if let Some(step) = self.deferred {
                self.deferred = None;
                self.resume(step, out)?;
            } else if self.hold_stretch() {
                self.unsettled = Some(0);
            } else if let Some((index, skip)) = self.cursor.next() {
                match skip {
                    None if self.has_fast_path && self.senders.is_none() => self.place(index, out),
                    None => self.place_generally(index, out)?,
                    Some(skip) => {
                        self.emit_released(out);
                        self.store.remove(self.feeding.0.plus(index), |event, _| out.skip(event, skip))?;
                    }
                }
            } else if !self.tidy(out) {
                self.feeding = Default::default();
                // Once the budget has room again, it is not what makes events late.
                self.waiting.was_cut_short &= self.footprint() > self.budget / 2;
                if self.is_ending {
                    *self = Reorder { auto: self.auto.take(), ..Reorder::new(self.settings.clone(), self.budget) };
                }
                return Ok(Progress::Done);
            }
        }
        Ok(Progress::More)
    }

    fn deadline(&self) -> Option<Duration> {
        let senders = self.senders.as_ref().and_then(Senders::deadline);
        [self.hold_deadline(), self.alarm_deadline(), senders, self.idle_deadline()].into_iter().flatten().min()
    }

    fn set_budget(&mut self, budget: usize) {
        self.budget = budget;
    }

    fn measure(&self, counts: &mut Counts) {
        counts.held_events = self.store.len() as u64;
        counts.held_bytes = self.footprint() as u64;
        counts.groups = self.groups.len() as u64;
        counts.senders = self.senders.as_ref().filter(|_| self.settings.is_live).map(|senders| senders.report().into());
        let time = self.settings.range.map(|range| range.axis).filter(|axis| axis.is_time && self.last_key != 0);
        counts.output_time = time.map(|axis| axis.value(axis.position(self.last_key)).as_f64() as Nanos);
        counts.range = self.range_in_force().map(|Range { axis, distance }| {
            if axis.is_time { distance.as_f64().round() / SECOND as f64 } else { distance.as_f64() }
        });
    }

    fn save(&mut self, out: &mut SnapshotWriter<'_>) -> Result<()> {
        saving(|| self.write_snapshot(out))
    }

    fn load(&mut self, input: &mut SnapshotReader<'_>, budget: usize) -> Result<()> {
        *self = Reorder { last_key: self.last_key, ..Reorder::new(self.settings.clone(), budget) };
        loading(|| self.read_snapshot(input))
    }
}
