//! A key's `format`: a strftime pattern, in the dialect of Python and of chrono.

use std::borrow::Cow;

use jiff::civil;
use jiff::fmt::strtime::BrokenDownTime;
use jiff::tz::TimeZone;

use super::{DAY, Nanos, Stamp, Zone, time_of_day, zone};

/// Directives that stand for others.
const SHORTHANDS: [(&str, &str); 6] = [
    ("%+", "%Y-%m-%dT%H:%M:%S%.f%z"),
    ("%c", "%a %b %e %H:%M:%S %Y"),
    ("%x", "%m/%d/%y"),
    ("%X", "%H:%M:%S"),
    ("%r", "%I:%M:%S %p"),
    ("%v", "%e-%b-%Y"),
];
const ZONES: [&str; 6] = ["%z", "%:z", "%::z", "%:::z", "%#z", "%Z"];

/// The time library reads all but the zones, which the grammar reads, so that any spelling of one is taken.
#[derive(Clone, Debug)]
pub(crate) struct TimeFormat {
    pub written: String,
    /// The pattern without its zones.
    pattern: String,
    /// Where they stood in that.
    zones: Vec<usize>,
}

impl TimeFormat {
    /// An error says why the pattern can never give a time, which shows by writing one with it and reading that back.
    pub fn new(written: &str) -> Result<TimeFormat, String> {
        let (mut pattern, mut zones, mut rest) = (String::new(), Vec::new(), written.to_owned());
        while !rest.is_empty() {
            if let Some((short, long)) = SHORTHANDS.iter().find(|(short, _)| rest.starts_with(short)) {
                rest.replace_range(..short.len(), long);
            } else if let Some(zone) = ZONES.iter().find(|zone| rest.starts_with(*zone)) {
                zones.push(pattern.len());
                rest.drain(..zone.len());
            } else {
                pattern.extend(rest.drain(..if rest.starts_with("%%") { 2 } else { rest.ceil_char_boundary(1) }));
            }
        }
        let sample = TimeZone::get("Etc/UTC")
            .and_then(|zone| zone.to_zoned_datetime(civil::date(2024, 11, 25).at(13, 14, 15, 123_000_000)));
        let text = sample
            .and_then(|sample| jiff::fmt::strtime::format(&pattern, &sample))
            .and_then(|text| BrokenDownTime::parse(&pattern, &text).map(|_| text))
            .map_err(|error| error.to_string())?;
        let format = TimeFormat { written: written.to_owned(), pattern, zones: Vec::new() };
        match format.read(text.as_bytes()) {
            Some(_) => Ok(TimeFormat { zones, ..format }),
            None => Err("it has no date and no hour".to_owned()),
        }
    }

    pub fn read(&self, text: &[u8]) -> Option<Stamp> {
        let (mut text, mut written_zone) = (Cow::Borrowed(text), None);
        for &at in &self.zones {
            let (_, start) = BrokenDownTime::parse_prefix(&self.pattern[..at], &*text).ok()?;
            let (_, rest) = zone::read(&text[start..], 0, false)?;
            // Of an offset and a name, the first counts.
            written_zone = written_zone.or(Some(text[start..text.len() - rest.len()].to_vec()));
            text = [&text[..start], rest].concat().into();
        }
        let stamp = self.read_without_zones(&text)?;
        let zone =
            written_zone.map_or(Some(stamp.zone), |written| Some(zone::read(&written, stamp.seconds, false)?.0))?;
        Some(Stamp { zone, ..stamp })
    }

    fn read_without_zones(&self, text: &[u8]) -> Option<Stamp> {
        let Ok(mut parts) = BrokenDownTime::parse(&self.pattern, text) else {
            // A timetable's hours go past 23, which strftime's do not.
            let is_clock = matches!(&*self.pattern, "%H:%M" | "%H:%M:%S" | "%H:%M:%S%.f" | "%T" | "%R");
            return time_of_day(text).filter(|time| is_clock && *time >= DAY).map(Stamp::at);
        };
        if let Some(whole) = parts.timestamp() {
            // The sign of `%s` is its fraction's too, and only the text shows that of `-0`.
            let is_negative =
                whole.as_second() < 0 || (whole.as_second() == 0 && text.windows(2).any(|pair| pair == b"-0"));
            let fraction = Nanos::from(parts.subsec_nanosecond().unwrap_or(0));
            return Some(Stamp::at(whole.as_nanosecond() + if is_negative { -fraction } else { fraction }));
        }
        let has_year = parts.year().is_some() || parts.iso_week_year().is_some();
        if !has_year && (parts.month(), parts.day(), parts.day_of_year()) == (None, None, None) {
            // A time of day alone is one of the first day, in no zone.
            let clock = parts.to_time().ok().filter(|_| parts.hour().is_some())?;
            return Some(Stamp::at(clock.duration_since(civil::Time::midnight()).as_nanos()));
        } else if !has_year {
            // The weekday was never meant to pick the year.
            parts.set_weekday(None);
            parts.set_year(Some(if parts.day_of_year().is_some_and(|day| day < 366) { 2001 } else { 2000 })).ok()?;
        }
        let local = parts.to_datetime().ok()?;
        // The library would take `24` for the year 24.
        let year = u32::try_from(local.year())
            .ok()
            .filter(|year| *year >= 1000 || memchr::memmem::find(text, format!("{year:04}").as_bytes()).is_some())?;
        let second = local.hour() as u32 * 3600 + local.minute() as u32 * 60 + local.second() as u32;
        let stamp = Stamp::on(
            has_year.then_some(year),
            local.month() as u32,
            local.day() as u32,
            second,
            local.subsec_nanosecond() as u32,
        )?;
        let zone = match (parts.offset(), parts.iana_time_zone()) {
            (Some(offset), _) => Zone::Offset(offset.seconds()),
            (None, Some(name)) => Zone::Offset(zone::offset_in(&TimeZone::get(name).ok()?, stamp.seconds)?),
            (None, None) => Zone::Local,
        };
        Some(Stamp { zone, ..stamp })
    }
}

/// The formats that read a time in figures, such as `03/04/24 12:00:00`: one for each order that its date can have.
pub(crate) fn formats_for(text: &[u8]) -> Vec<String> {
    let parts = || text.chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit());
    let half = text.len().checked_sub(2).filter(|at| matches!(text[*at..], [b'A' | b'P' | b'a' | b'p', b'M' | b'm']));
    let clock = [if half.is_some() { "%I" } else { "%H" }, "%M", "%S", "%f"];
    let dates: [&[&str]; 6] =
        [&["%d", "%m", "%y"], &["%m", "%d", "%y"], &["%y", "%m", "%d"], &["%m", "%d"], &["%d", "%m"], &[]];
    let format = |date: &&[&str]| {
        let (mut names, mut format) = (date.iter().chain(&clock).copied(), String::new());
        for part in parts() {
            match (part[0].is_ascii_digit(), part.len(), names.clone().next()) {
                (_, _, Some("%f") | None) if matches!(part, [b'+' | b'-' | b'Z'] | [b' ', b'+' | b'-' | b'Z']) => {
                    return Some(format + if part[0] == b' ' { " %z" } else { "%z" });
                }
                (false, ..) if half.is_some() && part.as_ptr_range().end == text.as_ptr_range().end => {
                    format += &(String::from_utf8_lossy(&part[..part.len() - 2]) + "%p");
                }
                // A clock has colons between its parts, and a date has none.
                (false, _, Some("%M" | "%S")) if part != b":" => return None,
                (false, _, Some("%d" | "%m" | "%y")) if part == b":" || part == b" " => return None,
                (false, ..) => format += &String::from_utf8_lossy(part),
                (true, 4, Some("%y")) => format += names.next().and(Some("%Y"))?,
                (true, 6, next) if next != Some("%f") => format.extend(names.by_ref().take(3)),
                (true, ..) => format += names.next()?,
            }
        }
        Some(format)
    };
    let formats = dates.iter().filter_map(format).map(|format| format.replace(":%S.%f", ":%S%.f"));
    let fits = |format: &String| (!format.contains("%H") || format.contains("%M")) && !format.contains(" %f");
    formats
        .filter(fits)
        .filter(|format| TimeFormat::new(format).is_ok_and(|format| format.read(text).is_some()))
        .collect()
}
