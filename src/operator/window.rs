//! Where windows lie in time, and when they close. A window is named by its end.

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::event::calendar::rfc3339;
use crate::now::{Nanos, Now, duration};
use crate::state::{Get, Put};

/// Windows of `size` that start at each multiple of `hop`. Tumbling ones hop by their size.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Grid {
    pub size: Nanos,
    pub hop: Nanos,
}

impl Grid {
    /// Each instant has a window of its own.
    pub const INSTANTS: Grid = Grid { size: 1, hop: 1 };

    #[inline]
    fn floor(self, time: Nanos) -> Nanos {
        // Division in 128 bits is several times slower.
        match (i64::try_from(time), i64::try_from(self.hop)) {
            (Ok(short), Ok(hop)) => time - Nanos::from(short.rem_euclid(hop)),
            _ => time - time.rem_euclid(self.hop),
        }
    }

    /// The first end that is after `time`.
    pub fn first_end(self, time: Nanos) -> Nanos {
        self.floor(time - self.size) + self.hop + self.size
    }

    /// The end of the last window that holds `time`.
    #[inline]
    pub fn last_end(self, time: Nanos) -> Nanos {
        self.floor(time) + self.size
    }

    /// The stretch around `time` in which no window starts or ends.
    pub fn pane(self, time: Nanos) -> std::ops::Range<Nanos> {
        let (start, end) = (self.floor(time), self.first_end(time));
        start.max(end - self.hop)..end.min(start + self.hop)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Timing {
    /// Whether an event's time is that of its arrival.
    pub by_arrival: bool,
    /// `None` is without limit.
    pub lateness: Option<Nanos>,
    pub has_set_lateness: bool,
    pub idle_timeout: Option<Duration>,
    pub has_clock: bool,
}

impl Timing {
    /// A file is never quiet, and waits for all its events unless told otherwise. `None` if it needs arrival times.
    pub fn for_files(self) -> Option<Timing> {
        let lateness = self.lateness.filter(|_| self.has_set_lateness);
        (!self.by_arrival).then_some(Timing { lateness, idle_timeout: None, ..self })
    }
}

/// The time up to which windows are closed. It never goes back.
pub(crate) struct Watermark {
    timing: Timing,
    pub mark: Nanos,
    /// The end of the last window that was opened.
    last_end: Nanos,
    last_input: Duration,
    now: Now,
}

/// Before any time that an event can have, with room for arithmetic.
pub(crate) const DAWN: Nanos = Nanos::MIN / 4;

impl Watermark {
    pub fn new(timing: Timing) -> Watermark {
        Watermark { timing, mark: DAWN, last_end: DAWN, last_input: Duration::ZERO, now: Now::default() }
    }

    /// Notes the time, at the start of an input that has events or has none.
    pub fn tick(&mut self, now: Now, has_events: bool) {
        self.now = now;
        if has_events {
            self.last_input = now.waited;
        }
        if self.timing.by_arrival {
            self.mark = self.mark.max(now.wall);
        } else if !has_events && self.idle_at().is_some_and(|idle| idle <= now.waited) {
            self.mark = self.mark.max(self.last_end.min(now.wall));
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

    /// Notes an event that is not late, and the end of its last window.
    #[inline]
    pub fn observe(&mut self, time: Nanos, last_end: Nanos) {
        self.last_end = self.last_end.max(last_end);
        if let Some(lateness) = self.timing.lateness {
            let trusted = if self.timing.has_clock { time.min(self.now.wall) } else { time };
            self.mark = self.mark.max(trusted - lateness);
        }
    }

    fn idle_at(&self) -> Option<Duration> {
        self.last_input.checked_add(self.timing.idle_timeout?)
    }

    /// When the window that ends at `first_end` will close, if no more events come.
    pub fn deadline(&self, first_end: Option<Nanos>) -> Option<Duration> {
        let clock_passes = self.now.waited.checked_add(duration(first_end? - self.now.wall))?;
        if self.timing.by_arrival { Some(clock_passes) } else { Some(self.idle_at()?.max(clock_passes)) }
    }

    pub fn explain_late(&self, time: Nanos) -> String {
        format!(
            "its time is {}, and windows have closed up to {}; raise allowed_lateness",
            rfc3339(time),
            rfc3339(self.mark)
        )
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        [self.mark, self.last_end, self.now.wall].into_iter().try_for_each(|time| out.put_i128(time))?;
        out.put_duration(self.now.waited)?;
        out.put_duration(self.last_input)
    }

    pub fn load(&mut self, input: &mut dyn Read) -> io::Result<()> {
        (self.mark, self.last_end) = (input.get_time()?, input.get_time()?);
        self.now = Now { wall: input.get_time()?, waited: input.get_duration()? };
        self.last_input = input.get_duration()?;
        Ok(())
    }
}
