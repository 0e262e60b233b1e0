//! When windows close, and which events are late.

use std::io;
use std::time::Duration;

use super::grid::{Grid, Slot};
use crate::event::binary::{Get, Put};
use crate::event::{SnapshotReader, SnapshotWriter};
use crate::operator::catch_up::{Arrival, CatchUp, Patience};
use crate::time::calendar::rfc3339;
use crate::time::{Nanos, Now, SECOND, duration, nanos};

/// Before any time that an event can have, with room for arithmetic.
pub(crate) const DAWN: Nanos = Nanos::MIN / 4;

/// How long a window waits for a part of the stream that is behind.
pub(crate) const PATIENCE: Patience = Patience { wait: Duration::from_secs(30), to_gain: Duration::from_secs(300) };

/// A clock that steps back by less is waited for, since time services do that and a window would get two results.
const CLOCK_SLEW: Nanos = SECOND;

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    /// Whether an event's time is that of its arrival.
    pub by_arrival: bool,
    /// `None` is without limit.
    pub lateness: Option<Nanos>,
    pub has_set_lateness: bool,
    pub has_set_max_future: bool,
    pub idle_timeout: Option<Duration>,
    pub has_clock: bool,
}

impl Timing {
    /// A file is never quiet, and waits for all its events unless told otherwise. `None` if it needs arrival times.
    pub fn for_files(self) -> Option<Timing> {
        let lateness = self.lateness.filter(|_| self.has_set_lateness);
        (!self.by_arrival).then_some(Timing { lateness, idle_timeout: None, ..self })
    }

    /// Whether the watermark alone says what is late, also for a window that had no events.
    fn is_strict(self) -> bool {
        self.has_set_lateness || self.by_arrival
    }
}

/// Takes the times of events and of the clock, and gives the time up to which windows may leave.
pub(crate) struct Watermark {
    timing: Timing,
    grid: Option<Grid>,
    /// Windows that end by this leave. It is `front`, or earlier while a part of the stream is catching up.
    pub mark: Nanos,
    /// The greatest time seen less the lateness, and when that last moved.
    front: Nanos,
    front_moved: Duration,
    catch_up: CatchUp,
    /// The last event that `catch_up` was told of in this batch. It needs no telling of those close by.
    noted: Option<Arrival>,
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
    pub fn new(timing: Timing, grid: Option<Grid>) -> Watermark {
        Watermark {
            timing,
            grid,
            mark: DAWN,
            front: DAWN,
            front_moved: Duration::ZERO,
            catch_up: CatchUp::default(),
            noted: None,
            left: DAWN,
            last_end: DAWN,
            slot: Slot::default(),
            last_input: Duration::ZERO,
            now: Now::default(),
        }
    }

    /// For windows that are numbered from 1 and not timed. Their operator moves `mark` itself.
    pub fn counting() -> Watermark {
        Watermark { mark: 0, ..Watermark::new(Timing::default(), None) }
    }

    /// Whether windows go by arrival, and the clock has been put back out of those that are open.
    pub fn is_overtaken(&self, now: Now) -> bool {
        let is_same_pane = |grid: &Grid| grid.slot(now.wall).pane.contains(&self.mark);
        self.timing.by_arrival && now.wall < self.mark - CLOCK_SLEW && !self.grid.as_ref().is_some_and(is_same_pane)
    }

    /// Notes the time, at the start of an input that has events or has none.
    pub fn tick(&mut self, now: Now, has_events: bool) {
        (self.now, self.noted) = (now, None);
        if has_events {
            self.last_input = now.waited;
        }
        if self.timing.by_arrival {
            self.mark = if now.wall < self.mark - CLOCK_SLEW { now.wall } else { self.mark.max(now.wall) };
        } else if self.timing.lateness.is_some() {
            if !has_events && self.idle_at().is_some_and(|idle| idle <= now.waited) {
                self.catch_up = CatchUp::default();
                self.advance(self.last_end.min(now.wall));
            }
            self.catch_up.holds.expire(now.waited);
            self.set_mark();
        }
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

    /// The end of the last window that has left, if one has.
    pub fn last_left(&self) -> Option<Nanos> {
        Some(self.left).filter(|left| *left > DAWN)
    }

    /// How far a late event's time lies before the windows that are open.
    pub fn lateness(&self, time: Nanos) -> Option<Duration> {
        Some(duration(self.closed() - time))
    }

    /// Finds an event's `slot` on the grid, and observes it. False if it is late.
    #[inline]
    pub fn admit(&mut self, time: Nanos) -> bool {
        let Some(grid) = &self.grid else { return true };
        if !self.slot.pane.contains(&time) {
            self.slot = grid.slot(time);
        }
        let is_in_time = self.slot.last_end > self.closed();
        if is_in_time {
            self.observe(time, self.slot.first_end, self.slot.last_end);
        }
        is_in_time
    }

    /// Notes an event that is not late, and the ends of its first window and its last.
    #[inline]
    pub fn observe(&mut self, time: Nanos, first_end: Nanos, last_end: Nanos) {
        self.last_end = self.last_end.max(last_end);
        let Some(lateness) = self.timing.lateness else { return };
        self.advance(if self.timing.has_clock { time.min(self.now.wall) } else { time } - lateness);
        let is_noted = |noted: Arrival| noted.holds_at < first_end && (noted.time - time).abs() < SECOND;
        if self.timing.has_clock && !self.timing.is_strict() && !self.noted.is_some_and(is_noted) {
            self.hold_for(time, first_end);
        }
        self.set_mark();
    }

    #[inline(never)]
    fn hold_for(&mut self, time: Nanos, first_end: Nanos) {
        // A part that only keeps pace is waited for until the window is overdue by all our patience.
        let grace = duration(nanos(self.front_moved + PATIENCE.to_gain) + first_end - self.front);
        let arrival = Arrival { time, holds_at: first_end - 1, grace };
        self.catch_up.note(arrival, self.now.waited, PATIENCE);
        self.noted = Some(arrival);
    }

    #[inline]
    fn advance(&mut self, front: Nanos) {
        if front > self.front {
            (self.front, self.front_moved) = (front, self.now.waited);
        }
    }

    #[inline]
    fn set_mark(&mut self) {
        self.mark = self.catch_up.holds.earliest().map_or(self.front, |held| held.min(self.front));
    }

    fn idle_at(&self) -> Option<Duration> {
        self.last_input.checked_add(self.timing.idle_timeout?)
    }

    /// When the window that ends at `first_end` will close, if no more events come.
    pub fn deadline(&self, first_end: Option<Nanos>) -> Option<Duration> {
        let first_end = first_end?;
        let clock_passes = self.now.waited.checked_add(duration(first_end - self.now.wall))?;
        if self.timing.by_arrival {
            return Some(clock_passes);
        }
        let caught_up = self.catch_up.holds.end_before(first_end).filter(|_| first_end <= self.front);
        caught_up.into_iter().chain(self.idle_at().map(|idle| idle.max(clock_passes))).min()
    }

    pub fn explain_late(&self, time: Nanos) -> String {
        let advice = if self.timing.has_set_lateness { "raise" } else { "to wait longer, set" };
        let (time, closed) = (rfc3339(time), rfc3339(self.closed()));
        format!("its time is {time}, and windows have closed up to {closed}; {advice} allowed_lateness")
    }

    pub fn save(&self, out: &mut SnapshotWriter<'_>) -> io::Result<()> {
        [self.mark, self.last_end, self.now.wall].into_iter().try_for_each(|time| out.put_i128(time))?;
        [self.now.waited, self.last_input, self.front_moved].into_iter().try_for_each(|at| out.put_duration(at))?;
        out.put_i128(self.front)?;
        out.put_i128(self.left)?;
        self.catch_up.save(out)
    }

    pub fn load(&mut self, input: &mut SnapshotReader<'_>) -> io::Result<()> {
        (self.mark, self.last_end) = (input.get_time()?, input.get_time()?);
        self.now = Now { wall: input.get_time()?, waited: input.get_duration()? };
        self.last_input = input.get_duration()?;
        if input.format == 1 {
            (self.front_moved, self.front, self.left) = (self.last_input, self.mark, self.mark);
        } else {
            (self.front_moved, self.front, self.left) = (input.get_duration()?, input.get_time()?, input.get_time()?);
            self.catch_up = CatchUp::load(input)?;
        }
        Ok(())
    }
}
