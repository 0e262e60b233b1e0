//! The Gregorian calendar, for every instant of the years 1 to 9999. The time library stops a day short of that.

use std::ops::Range;

use super::{Nanos, SECOND};

pub(crate) const DAY_SECONDS: i64 = 86_400;

/// The instants that can be written in the years 1 to 9999, with any offset.
pub(crate) const INSTANTS: Range<Nanos> =
    (-62_135_596_800 - 2 * 86_400) * SECOND..(253_402_300_800 + 2 * 86_400) * SECOND;

/// Days from 1 March of the year 0 to the epoch. Years that start in March end with their leap day.
const EPOCH_DAY: i64 = 719_468;

/// Days since the epoch, or `None` if there is no such date.
#[inline(always)]
pub(crate) fn days(year: u32, month: u32, day: u32) -> Option<i64> {
    const BEFORE_MONTH: [u32; 12] = [306, 337, 0, 31, 61, 92, 122, 153, 184, 214, 245, 275];
    const LENGTH: [u32; 12] = [31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
    let index = month.checked_sub(1).filter(|index| *index < 12)? as usize;
    let is_leap_day =
        || (month, day) == (2, 29) && year.is_multiple_of(4) && (!year.is_multiple_of(100) || year.is_multiple_of(400));
    if !(1..=9999).contains(&year) || !((1..=LENGTH[index]).contains(&day) || is_leap_day()) {
        return None;
    }
    let year = year - u32::from(month <= 2);
    Some(i64::from(year * 365 + year / 4 - year / 100 + year / 400 + BEFORE_MONTH[index] + day - 1) - EPOCH_DAY)
}

/// The year, month and day, in UTC.
pub(crate) fn date(time: Nanos) -> (i64, i64, i64) {
    let day = time.div_euclid(SECOND * Nanos::from(DAY_SECONDS)) as i64 + EPOCH_DAY;
    let (cycle, day) = (day.div_euclid(146_097), day.rem_euclid(146_097));
    let century = (day / 36_524).min(3);
    let day = day - century * 36_524;
    let (olympiad, day) = (day / 1461, day % 1461);
    let year = (day / 365).min(3);
    let day = day - year * 365;
    let from_march = (5 * day + 2) / 153;
    let year = cycle * 400 + century * 100 + olympiad * 4 + year + i64::from(from_march >= 10);
    (year, (from_march + 2) % 12 + 1, day - (153 * from_march + 2) / 5 + 1)
}

/// In UTC, with as many groups of three decimals as it takes.
pub(crate) fn rfc3339(time: Nanos) -> String {
    let (year, month, day) = date(time);
    let second = time.div_euclid(SECOND).rem_euclid(DAY_SECONDS.into()) as u32;
    let fraction = match time.rem_euclid(SECOND) as u32 {
        0 => String::new(),
        nanos if nanos.is_multiple_of(1_000_000) => format!(".{:03}", nanos / 1_000_000),
        nanos if nanos.is_multiple_of(1000) => format!(".{:06}", nanos / 1000),
        nanos => format!(".{nanos:09}"),
    };
    format!("{year:04}-{month:02}-{day:02}T{:02}:{:02}:{:02}{fraction}Z", second / 3600, second / 60 % 60, second % 60)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_time_library() {
        let epoch = jiff::civil::date(1970, 1, 1);
        for year in (1..=9999).step_by(37).chain([1900, 2000, 2024, 9999]) {
            for (month, day) in (0..=13).flat_map(|month| [0, 1, 28, 29, 30, 31, 32].map(|day| (month, day))) {
                let wanted = jiff::civil::Date::new(year, month, day)
                    .ok()
                    .map(|date| date.duration_since(epoch).as_secs() / DAY_SECONDS);
                assert_eq!(days(year as u32, month as u32, day as u32), wanted, "{year}-{month}-{day}");
                if let Some(days) = wanted {
                    assert_eq!(
                        date(Nanos::from(days * DAY_SECONDS) * SECOND + 5),
                        (year.into(), month.into(), day.into())
                    );
                }
            }
        }
    }

    #[test]
    fn writes_times_before_the_epoch_and_fractions() {
        assert_eq!(rfc3339(-SECOND / 2), "1969-12-31T23:59:59.500Z");
        assert_eq!(rfc3339(1), "1970-01-01T00:00:00.000000001Z");
    }
}
