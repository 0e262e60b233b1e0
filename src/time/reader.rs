//! Reads times as one key's options say, exactly to the nanosecond.

use jiff::tz::TimeZone;

use super::zone::{self, LocalOffset};
use super::{DateOrder, Dating, LastDate, Moment, Nanos, Stamp, TimeFormat, Unit, Zone, epoch, iso};

/// How one key's times are written.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeReader {
    pub unit: Option<Unit>,
    pub format: Option<TimeFormat>,
    /// `None` is UTC.
    pub zone: Option<TimeZone>,
}

/// No change of the clocks is longer.
const HOUR: i64 = 3600;

impl TimeReader {
    /// A short path for one of a series of ISO times. `None` leaves it to [`TimeReader::text`].
    #[inline(always)]
    pub fn next_iso_instant(&self, text: &[u8], date: &LastDate) -> Option<Nanos> {
        self.certain(iso::date_and_time(text, date)?)
    }

    /// An ISO date with a time of day: what an `auto` key takes for a time.
    #[inline]
    pub fn iso_stamp(text: &[u8]) -> Option<Stamp> {
        let [b'0'..=b'9', _, _, _, b'-', _, _, b'-', _, _, b'T' | b't' | b' ', _, _, b':', ..] = text else {
            return None;
        };
        let Moment::Dated(stamp) = Moment::read(text, DateOrder::Any)? else { return None };
        Some(stamp)
    }

    /// Any spelling that a `timestamp` key takes.
    #[inline]
    pub fn text(&self, text: &[u8], dating: Dating<'_>) -> Option<Nanos> {
        self.place(self.stamp(text.trim_ascii(), DateOrder::Any)?, dating)
    }

    /// What a whole value says.
    #[inline]
    pub fn stamp(&self, text: &[u8], order: DateOrder) -> Option<Stamp> {
        if let Some(format) = &self.format {
            return format.read(text);
        }
        let number = || {
            self.unit
                .is_none()
                .then(|| epoch::compact_date(text))
                .flatten()
                .or_else(|| epoch::parse(text, self.unit).map(Stamp::at))
        };
        number().or_else(|| match Moment::read(text, order)? {
            Moment::Dated(stamp) => Some(stamp),
            Moment::TimeOfDay(time) => Some(Stamp::at(time)),
            Moment::Ambiguous => None,
        })
    }

    /// A number as JSON spells it.
    #[inline]
    pub fn number(&self, text: &[u8], dating: Dating<'_>) -> Option<Nanos> {
        match (&self.format, text.len()) {
            (None, 8 | 14) | (Some(_), _) => self.text(text, dating),
            (None, _) => epoch::parse(text, self.unit),
        }
    }

    /// The instant, unless it depends on the times before it or on the name of a zone.
    #[inline(always)]
    fn certain(&self, stamp: Stamp) -> Option<Nanos> {
        let offset = |zone: &TimeZone| match (
            LocalOffset::of(zone, stamp.seconds)?,
            LocalOffset::of(zone, stamp.seconds - HOUR),
        ) {
            // The hour after a repeated one tells how a straggler from that reads.
            (LocalOffset::Repeated { .. }, _) | (_, Some(LocalOffset::Repeated { .. })) => None,
            (LocalOffset::Certain(offset), _) => Some(offset),
        };
        Some(stamp.with_offset(match (stamp.zone, &self.zone) {
            (Zone::Offset(offset), _) => offset,
            (Zone::Local, None) => 0,
            (Zone::Local, Some(zone)) => offset(zone)?,
            (Zone::Shared(_), _) => return None,
        }))
    }

    /// Gives a stamp the year and the zone that it lacks. `None` if it names a zone that the key's `timezone` does not settle.
    #[inline]
    pub fn place(&self, mut stamp: Stamp, mut dating: Dating<'_>) -> Option<Nanos> {
        if !stamp.has_year {
            stamp = dating.give_year(stamp)?;
        }
        self.certain(stamp).or_else(|| match (stamp.zone, self.zone.as_ref()?) {
            (Zone::Shared(name), zone) => Some(stamp.with_offset(zone::named_in(zone, name, stamp.seconds)?)),
            (Zone::Local | Zone::Offset(_), zone) => Some(match LocalOffset::of(zone, stamp.seconds)? {
                LocalOffset::Certain(offset) => dating.choose_reading([stamp.with_offset(offset); 2]),
                LocalOffset::Repeated { first, second } => {
                    dating.choose_reading([first, second].map(|offset| stamp.with_offset(offset)))
                }
            }),
        })
    }

    /// Whether it can tell what zone the stamp names, if that names any.
    pub fn knows_zone(&self, stamp: Stamp) -> bool {
        let Zone::Shared(name) = stamp.zone else { return true };
        self.zone.as_ref().is_some_and(|zone| zone::named_in(zone, name, stamp.seconds).is_some())
    }
}
