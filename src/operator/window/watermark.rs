//! When windows close, and which events are late.

use std::io;
use std::time::Duration;

use super::grid::{Grid, Slot};
use crate::event::binary::{Get, Put};
use crate::event::{Counts, SnapshotReader, SnapshotWriter};
use crate::key::Column;
use crate::operator::senders::{SenderOptions, Tracking};
use crate::progress::{ALL, Kind, NOWHERE, Senders};
use crate::time::calendar::rfc3339;
use crate::time::{Nanos, Now, SECOND, duration};
use crate::transform::{Input, Outbox};

/// Before any time that an event can have, with room for arithmetic.
pub(crate) const DAWN: Nanos = NOWHERE;

/// A clock that steps back by less is waited for, since time services do that and a window would get two results.
const CLOCK_SLEW: Nanos = SECOND;

#[derive(Clone, Debug, Default)]
pub(crate) struct Timing {
    /// Whether an event's time is that of its arrival.
    pub by_arrival: bool,
    /// `None` is without limit.
    pub lateness: Option<Nanos>,
    pub has_set_lateness: bool,
    pub has_set_max_future: bool,
    pub idle_timeout: Option<Duration>,
    pub has_clock: bool,
    pub senders: SenderOptions,
    /// What follows from those for the input. `None` if senders are not followed.
    pub tracking: Option<Tracking>,
}

impl Timing {
    /// A file is never quiet, and waits for all its events unless told otherwise. `None` if it needs arrival times.
    pub fn for_files(self) -> Option<Timing> {
        let lateness = self.lateness.filter(|_| self.has_set_lateness);
        (!self.by_arrival).then_some(Timing { lateness, idle_timeout: None, ..self })
    }

    /// Whether the watermark alone says what is late, also for a window that had no events. Where senders show themselves one by
    /// one, it must be able to go back for a slower one.
    fn is_strict(&self) -> bool {
        let finds_senders = self.tracking.as_ref().is_some_and(|tracking| tracking.rules.kind != Kind::Named);
        (self.has_set_lateness && !finds_senders) || self.by_arrival
    }

    /// The part of a transform's budget that is set aside for its senders.
    pub fn budget_of_senders(&self, budget: usize) -> usize {
        if self.tracking.is_some() { budget / 16 } else { 0 }
    }
}

/// Takes the times of events and of the clock, and gives the time up to which windows may leave.
pub(crate) struct Watermark {
    timing: Timing,
    grid: Option<Grid>,
    /// Windows that end by this leave. It is `front`, or earlier while a sender is waited for.
    pub mark: Nanos,
    /// The greatest time seen less the lateness.
    front: Nanos,
    senders: Option<Senders>,
    /// The sender of each event of the batch.
    names: Column,
    /// Whether the input has been quiet for `idle_timeout`, so that no sender is waited for.
    is_idle: bool,
    /// The end of the last window that has left.
    left: Nanos,
    /// The end of the last window that was opened.
    last_end: Nanos,
    /// Where the last event lay.
    pub slot: Slot,
    last_input: Duration,
    now: Now,
}

impl Watermark {
    pub fn new(timing: Timing, grid: Option<Grid>, budget: usize) -> Watermark {
        Watermark {
            senders: timing
                .tracking
                .as_ref()
                .map(|tracking| Senders::new(tracking.rules, timing.budget_of_senders(budget))),
            timing,
            grid,
            mark: DAWN,
            front: DAWN,
            names: Column::default(),
            is_idle: false,
            left: DAWN,
            last_end: DAWN,
            slot: Slot::default(),
            last_input: Duration::ZERO,
            now: Now::default(),
        }
    }

    /// For windows that are numbered from 1 and not timed. Their operator moves `mark` itself.
    pub fn counting() -> Watermark {
        Watermark { mark: 0, ..Watermark::new(Timing::default(), None, 0) }
    }

    /// Whether windows go by arrival, and the clock has been put back out of those that are open.
    pub fn is_overtaken(&self, now: Now) -> bool {
        let is_same_pane = |grid: &Grid| grid.slot(now.wall).pane.contains(&self.mark);
        self.timing.by_arrival && now.wall < self.mark - CLOCK_SLEW && !self.grid.as_ref().is_some_and(is_same_pane)
    }

    /// Notes the time, at the start of an input. It takes the senders of its events.
    pub fn tick(&mut self, now: Now, input: &mut Input) {
        self.now = now;
        let has_events = matches!(input, Input::Events(..));
        if let Input::Events(_, extracted) = input {
            (self.names, self.last_input) = (std::mem::take(&mut extracted.senders), now.waited);
        }
        self.is_idle = !has_events && self.idle_at().is_some_and(|idle| idle <= now.waited);
        if self.timing.by_arrival {
            self.mark = if now.wall < self.mark - CLOCK_SLEW { now.wall } else { self.mark.max(now.wall) };
        } else if self.is_idle {
            self.front = self.front.max(self.last_end.min(now.wall));
        }
        let Some(senders) = &mut self.senders else { return };
        senders.set_time(now);
        // `watermark_by` first gives every sender the time to show itself.
        if has_events && self.last_end == DAWN && senders.rules.kind == Kind::Named {
            senders.hold_for_unmet(NOWHERE, now.waited + senders.rules.catch_up);
        }
    }

    /// At the end of an input, takes in what senders have sent, or their silence. Says whether more windows may leave now.
    pub fn settle(&mut self, holds_events: bool, out: &mut Outbox) -> bool {
        let before = self.mark;
        if let Some(senders) = &mut self.senders {
            senders.commit();
            senders.expire();
            out.tell_of(senders, holds_events, |_| String::new());
        }
        if self.timing.lateness.is_some() && self.mark < Nanos::MAX {
            self.set_mark();
        }
        self.mark > before
    }

    pub fn close_all(&mut self) {
        self.mark = Nanos::MAX;
    }

    /// The time of event `index`, given the times that were extracted.
    #[inline]
    pub fn time_of(&self, times: &[Nanos], index: usize) -> Nanos {
        times.get(index).copied().unwrap_or(self.mark)
    }

    /// Windows that end by this take no more events.
    #[inline]
    pub fn closed(&self) -> Nanos {
        if self.timing.is_strict() { self.mark.max(self.left) } else { self.left }
    }

    #[inline]
    pub fn note_left(&mut self, end: Nanos) {
        self.left = self.left.max(end);
    }

    /// How far a late event's time lies before the windows that are open.
    pub fn lateness(&self, time: Nanos) -> Option<Duration> {
        Some(duration(self.closed() - time))
    }

    /// Finds the `slot` of event `index` on the grid, and observes it. False if it is late.
    #[inline]
    pub fn admit(&mut self, index: usize, time: Nanos) -> bool {
        let Some(grid) = &self.grid else { return true };
        if !self.slot.pane.contains(&time) {
            self.slot = grid.slot(time);
        }
        let is_in_time = self.slot.last_end > self.closed();
        match is_in_time {
            true => self.observe(index, time, self.slot.first_end, self.slot.last_end),
            false => self.observe_late(index, time),
        }
        is_in_time
    }

    /// Notes an event that is not late, and the ends of its first window and its last.
    #[inline]
    pub fn observe(&mut self, index: usize, time: Nanos, first_end: Nanos, last_end: Nanos) {
        self.last_end = self.last_end.max(last_end);
        let Some(lateness) = self.timing.lateness else { return };
        let believed = if self.timing.has_clock { time.min(self.now.wall) } else { time };
        self.front = self.front.max(believed - lateness);
        match &mut self.senders {
            None => self.mark = self.front,
            Some(senders) if senders.rules.kind == Kind::Named => {
                senders.note(ALL, self.names.get(index), believed, false);
                senders.commit();
                self.set_mark();
            }
            // Any other sender counts when its whole request is in. Until then, a window that it has opened stays open.
            Some(senders) => {
                senders.note(ALL, self.names.get(index), time, false);
                self.mark = self.mark.min(first_end - 1);
            }
        }
    }

    pub fn observe_late(&mut self, index: usize, time: Nanos) {
        self.senders.iter_mut().for_each(|senders| senders.note(ALL, self.names.get(index), time, true));
    }

    fn set_mark(&mut self) {
        let pace = self.senders.as_ref().and_then(|senders| senders.pace(ALL)).filter(|_| !self.is_idle);
        let mark = pace.map_or(self.front, |pace| self.front.min(pace.position - self.timing.lateness.unwrap_or(0)));
        self.mark = mark.max(if self.timing.is_strict() { self.mark } else { DAWN });
    }

    fn idle_at(&self) -> Option<Duration> {
        self.last_input.checked_add(self.timing.idle_timeout?)
    }

    /// When the window that ends at `first_end` will close, if no more events come.
    pub fn deadline(&self, first_end: Option<Nanos>) -> Option<Duration> {
        let by_clock = first_end.and_then(|first_end| {
            let clock_passes = self.now.waited.checked_add(duration(first_end - self.now.wall))?;
            if self.timing.by_arrival { Some(clock_passes) } else { self.idle_at().map(|idle| idle.max(clock_passes)) }
        });
        by_clock.into_iter().chain(self.senders.as_ref().and_then(Senders::deadline)).min()
    }

    /// The words that name the sender of the last event.
    pub fn of_sender(&self) -> String {
        self.senders.as_ref().map_or(String::new(), Senders::of_last)
    }

    /// For the last event.
    pub fn explain_late(&self, time: Nanos) -> String {
        let usual = || {
            format!("{} allowed_lateness", if self.timing.has_set_lateness { "raise" } else { "to wait longer, set" })
        };
        let advice = self.senders.as_ref().and_then(|senders| senders.explain_late(time, "allowed_lateness"));
        let (time, closed) = (rfc3339(time), rfc3339(self.closed()));
        format!("its time is {time}, and windows have closed up to {closed}; {}", advice.unwrap_or_else(usual))
    }

    pub fn footprint(&self) -> usize {
        self.senders.as_ref().map_or(0, Senders::footprint)
    }

    /// Adds to the bytes that are held.
    pub fn measure(&self, counts: &mut Counts) {
        counts.output_time = Some(self.left).filter(|left| *left > DAWN);
        counts.held_bytes += self.footprint() as u64;
        counts.senders = self.senders.as_ref().map(|senders| senders.report().into());
    }

    pub fn save(&self, out: &mut SnapshotWriter<'_>) -> io::Result<()> {
        [self.mark, self.last_end, self.now.wall].into_iter().try_for_each(|time| out.put_i128(time))?;
        [self.now.waited, self.last_input].into_iter().try_for_each(|at| out.put_duration(at))?;
        out.put_i128(self.front)?;
        out.put_i128(self.left)?;
        out.put_bytes(Tracking::lineage(self.timing.tracking.as_ref()).as_bytes())?;
        out.put_flag(self.senders.is_some())?;
        self.senders.iter().try_for_each(|senders| senders.save(|_| 0, out))
    }

    pub fn load(&mut self, input: &mut SnapshotReader<'_>) -> io::Result<()> {
        (self.mark, self.last_end) = (input.get_time()?, input.get_time()?);
        self.now = Now { wall: input.get_time()?, waited: input.get_duration()? };
        self.last_input = input.get_duration()?;
        self.senders.iter_mut().for_each(|senders| senders.set_time(self.now));
        match input.format {
            1 => (self.front, self.left) = (self.mark, self.mark),
            2 => {
                (_, self.front, self.left) = (input.get_duration()?, input.get_time()?, input.get_time()?);
                Senders::load_backlog(self.senders.as_mut(), input)?;
            }
            _ => {
                (self.front, self.left) = (input.get_time()?, input.get_time()?);
                let keeps_senders = input.get_bytes()? == Tracking::lineage(self.timing.tracking.as_ref()).as_bytes();
                if input.get_flag()? {
                    Senders::load(self.senders.as_mut().filter(|_| keeps_senders), 0, input)?;
                }
            }
        }
        Ok(())
    }
}
