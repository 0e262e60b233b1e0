//! A time as it was written, before a year or a zone is given to it.

use super::calendar::{self, DAY_SECONDS};
use super::{Nanos, SECOND, Zone};

/// The year that a stamp with none is kept in, since it has every day.
const LEAP_YEAR: u32 = 2000;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    /// Since the epoch, as if the clock showed UTC.
    pub seconds: i64,
    pub nanos: u32,
    pub zone: Zone,
    pub has_year: bool,
}

impl Stamp {
    /// `None` if there is no such day.
    #[inline]
    pub fn on(year: Option<u32>, month: u32, day: u32, second_of_day: u32, nanos: u32) -> Option<Stamp> {
        let seconds = calendar::days(year.unwrap_or(LEAP_YEAR), month, day)? * DAY_SECONDS + i64::from(second_of_day);
        Some(Stamp { seconds, nanos, zone: Zone::Local, has_year: year.is_some() })
    }

    pub fn at(time: Nanos) -> Stamp {
        Stamp {
            seconds: time.div_euclid(SECOND) as i64,
            nanos: time.rem_euclid(SECOND) as u32,
            zone: Zone::Offset(0),
            has_year: true,
        }
    }

    /// The same day and time in another year.
    pub fn in_year(self, year: i16) -> Option<Stamp> {
        let (_, month, day) = calendar::date(self.with_offset(0));
        let days = calendar::days(year.try_into().ok()?, month as u32, day as u32)?;
        Some(Stamp { seconds: days * DAY_SECONDS + self.seconds.rem_euclid(DAY_SECONDS), has_year: true, ..self })
    }

    #[inline(always)]
    pub fn with_offset(self, offset: i32) -> Nanos {
        Nanos::from(self.seconds - i64::from(offset)) * SECOND + Nanos::from(self.nanos)
    }

    /// The instant, with UTC for a zone that is not known.
    #[inline(always)]
    pub fn rough(self) -> Nanos {
        self.with_offset(if let Zone::Offset(offset) = self.zone { offset } else { 0 })
    }
}
