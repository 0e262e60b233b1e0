//! Reads times, exactly to the nanosecond.

use jiff::civil;
use jiff::fmt::rfc2822;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

use super::calendar::{self, DAY_SECONDS, Reading, offset_in};
use super::{Dating, LastDate, Nanos, SECOND, Unit, Years, epoch, iso, stamp, time_of_day};

/// How one key's times are written.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeReader {
    pub unit: Option<Unit>,
    /// A strftime pattern.
    pub format: Option<String>,
    /// `None` is UTC.
    pub zone: Option<TimeZone>,
}

const COMMON_LOG_FORMATS: [&str; 2] = ["%d/%b/%Y:%H:%M:%S%.f %z", "%d/%b/%Y:%H:%M:%S%.f"];

impl TimeReader {
    /// An ISO date with a time of day: what an `auto` key takes for an instant.
    #[inline]
    pub fn iso_instant(&self, text: &[u8]) -> Option<Nanos> {
        self.next_iso_instant(text, &LastDate::default())
    }

    /// The same, and faster for one of a series that has the date of the one before.
    #[inline(always)]
    pub fn next_iso_instant(&self, text: &[u8], date: &LastDate) -> Option<Nanos> {
        self.place(iso::date_and_time(text, date)?)
    }

    /// Any spelling that a `timestamp` key takes.
    #[inline]
    pub fn text(&self, text: &[u8], dating: Dating<'_>) -> Option<Nanos> {
        match &self.format {
            Some(format) => self.formatted(format, text.trim_ascii(), dating),
            None => self.iso_instant(text).or_else(|| self.other_spelling(text.trim_ascii(), dating)),
        }
    }

    /// The time of a text entry. One in a known spelling needs no format, so logs of both kinds can be mixed.
    #[inline]
    pub fn logged(&self, text: &[u8], year: u32, dating: Dating<'_>) -> Option<Nanos> {
        let known = || {
            let stamp = stamp::whole(text)?;
            self.place(Reading {
                seconds: stamp.local_seconds(year)?,
                nanos: stamp.clock.nanos,
                offset: stamp.clock.offset,
            })
        };
        if self.format.is_some() {
            self.text(text, dating).or_else(known)
        } else {
            known().or_else(|| self.text(text, dating))
        }
    }

    /// A number as JSON spells it.
    #[inline]
    pub fn number(&self, text: &[u8], dating: Dating<'_>) -> Option<Nanos> {
        match &self.format {
            Some(format) => self.formatted(format, text, dating),
            None => epoch::parse(text, self.unit),
        }
    }

    fn other_spelling(&self, text: &[u8], dating: Dating<'_>) -> Option<Nanos> {
        if let Some(time) = epoch::parse(text, self.unit) {
            return Some(time);
        }
        if let Some(reading) = iso::any(text) {
            return self.place(reading);
        }
        let bare = text.strip_prefix(b"[").and_then(|text| text.strip_suffix(b"]")).unwrap_or(text);
        match COMMON_LOG_FORMATS.iter().find_map(|format| BrokenDownTime::parse(format, bare).ok()) {
            Some(parts) => self.assemble(parts, dating),
            None => rfc2822::DateTimeParser::new()
                .relaxed_weekday(true)
                .parse_timestamp(text)
                .ok()
                .map(|time| time.as_nanosecond()),
        }
    }

    fn formatted(&self, format: &str, text: &[u8], dating: Dating<'_>) -> Option<Nanos> {
        let Ok(parts) = BrokenDownTime::parse(format, text) else {
            // A timetable's hours go past 23, which strftime's do not.
            let is_clock = matches!(format, "%H:%M" | "%H:%M:%S" | "%H:%M:%S%.f" | "%T" | "%R");
            return time_of_day(text).filter(|time| is_clock && *time >= Nanos::from(DAY_SECONDS) * SECOND);
        };
        let Some(whole) = parts.timestamp() else { return self.assemble(parts, dating) };
        // The sign of `%s` is its fraction's too, and only the text shows that of `-0`.
        let is_negative =
            whole.as_second() < 0 || (whole.as_second() == 0 && text.windows(2).any(|pair| pair == b"-0"));
        let fraction = Nanos::from(parts.subsec_nanosecond().unwrap_or(0));
        Some(whole.as_nanosecond() + if is_negative { -fraction } else { fraction })
    }

    fn assemble(&self, mut parts: BrokenDownTime, dating: Dating<'_>) -> Option<Nanos> {
        if parts.year().is_some() || parts.iso_week_year().is_some() {
            return self.dated(&parts);
        }
        if (parts.month(), parts.day(), parts.day_of_year()) == (None, None, None) {
            // A time of day alone is one of the first day, in no zone.
            let since_midnight =
                parts.to_time().ok().filter(|_| parts.hour().is_some())?.duration_since(civil::Time::midnight());
            return Some(
                since_midnight.as_nanos() - Nanos::from(parts.offset().map_or(0, |offset| offset.seconds())) * SECOND,
            );
        }
        // The weekday would rule out all years but one in seven, though it was never meant to pick the year.
        parts.set_weekday(None);
        dating.choose(|year| {
            parts.set_year(Some(year)).ok()?;
            self.dated(&parts)
        })
    }

    fn dated(&self, parts: &BrokenDownTime) -> Option<Nanos> {
        let local = parts.to_datetime().ok()?;
        let days = calendar::days(local.year().try_into().ok()?, local.month() as u32, local.day() as u32)?;
        let seconds = days * DAY_SECONDS
            + i64::from(local.hour()) * 3600
            + i64::from(local.minute()) * 60
            + i64::from(local.second());
        let offset = match (parts.offset(), parts.iana_time_zone()) {
            (Some(offset), _) => Some(offset.seconds()),
            (None, Some(name)) => Some(offset_in(&TimeZone::get(name).ok()?, seconds)?),
            (None, None) => None,
        };
        self.place(Reading { seconds, nanos: local.subsec_nanosecond() as u32, offset })
    }

    #[inline(always)]
    pub fn place(&self, reading: Reading) -> Option<Nanos> {
        let offset = match (reading.offset, &self.zone) {
            (Some(offset), _) => offset,
            (None, Some(zone)) => offset_in(zone, reading.seconds)?,
            (None, None) => 0,
        };
        Some(Nanos::from(reading.seconds - i64::from(offset)) * SECOND + Nanos::from(reading.nanos))
    }
}

/// Says why a strftime pattern can never give an instant, by writing a time with it and reading that back.
pub(crate) fn check_format(format: &str) -> Result<(), String> {
    let sample = TimeZone::get("Etc/UTC")
        .and_then(|zone| zone.to_zoned_datetime(civil::date(2024, 11, 25).at(13, 14, 15, 123_000_000)));
    let text = sample
        .and_then(|sample| jiff::fmt::strtime::format(format, &sample))
        .and_then(|text| BrokenDownTime::parse(format, &text).map(|_| text))
        .map_err(|error| error.to_string())?;
    let mut years = Years::default();
    match TimeReader::default().formatted(format, text.as_bytes(), years.dating(0, 1_750_000_000 * SECOND)) {
        Some(_) => Ok(()),
        None => Err("it gives neither a date nor a time of day, or gives part of a time without the hour".to_owned()),
    }
}
