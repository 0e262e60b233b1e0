//! Where tumbling and hopping windows lie in time.

use std::ops::Range;

use jiff::tz::TimeZone;

use crate::time::calendar::DAY_SECONDS;
use crate::time::zone::offset_in;
use crate::time::{Nanos, SECOND};

const DAY: Nanos = DAY_SECONDS as Nanos * SECOND;

/// Windows of `size` that start at each multiple of `hop`. Tumbling ones hop by their size.
#[derive(Clone, Debug)]
pub(crate) struct Grid {
    pub size: Nanos,
    pub hop: Nanos,
    /// Set for windows of whole days that start at a zone's midnight. Such a day may have 23 or 25 hours.
    zone: Option<TimeZone>,
}

/// Where a time lies among the windows.
#[derive(Clone, Debug, Default)]
pub(crate) struct Slot {
    /// The stretch around it in which no window starts or ends.
    pub pane: Range<Nanos>,
    /// The ends of the first and the last window that hold it.
    pub first_end: Nanos,
    pub last_end: Nanos,
}

impl Grid {
    /// Each instant has a window of its own.
    pub const INSTANTS: Grid = Grid { size: 1, hop: 1, zone: None };

    pub fn new(size: Nanos, hop: Nanos, zone: Option<&TimeZone>) -> Grid {
        Grid { size, hop, zone: zone.filter(|_| size % DAY == 0 && hop % DAY == 0).cloned() }
    }

    /// The instant at which the zone's clock shows a midnight.
    #[inline]
    fn instant(&self, local: Nanos) -> Nanos {
        let offset = self.zone.as_ref().and_then(|zone| offset_in(zone, (local / SECOND).try_into().ok()?));
        local - Nanos::from(offset.unwrap_or(0)) * SECOND
    }

    /// The midnight that began the day of `time`, as the zone's clock showed it. With no zone, `time` itself.
    #[inline]
    fn local(&self, time: Nanos) -> Nanos {
        if self.zone.is_none() {
            return time;
        }
        let today = time - time.rem_euclid(DAY);
        [today + DAY, today].into_iter().find(|midnight| self.instant(*midnight) <= time).unwrap_or(today - DAY)
    }

    #[inline]
    fn floor(&self, local: Nanos) -> Nanos {
        // Division in 128 bits is several times slower.
        match (i64::try_from(local), i64::try_from(self.hop)) {
            (Ok(short), Ok(hop)) => local - Nanos::from(short.rem_euclid(hop)),
            _ => local - local.rem_euclid(self.hop),
        }
    }

    pub fn slot(&self, time: Nanos) -> Slot {
        let local = self.local(time);
        let (start, end) = (self.floor(local), self.floor(local - self.size) + self.hop + self.size);
        Slot {
            pane: self.instant(start.max(end - self.hop))..self.instant(end.min(start + self.hop)),
            first_end: self.instant(end),
            last_end: self.instant(start + self.size),
        }
    }

    /// The start of the window that ends at `end`.
    pub fn start(&self, end: Nanos) -> Nanos {
        self.instant(self.floor(self.local(end) - self.size))
    }
}
