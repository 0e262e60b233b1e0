//! Dates and times of day as spreadsheets save them.

use super::calendar::{self, DAY_SECONDS, Reading};
use super::{Nanos, SECOND, stamp};

/// Which comes first in a column's dates that are all figures, such as `03/04/2024`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
    Unknown,
    /// The years have two digits, and may as well be what comes first.
    Doubtful,
}

impl DateOrder {
    /// The strftime pattern that reads a date like this one in this order, for a message.
    pub fn format(self, date: &[u8]) -> String {
        let Some(([first, _, year], clock)) = split_date(date) else { return String::new() };
        let (day_and_month, sign) =
            (if self == DateOrder::DayFirst { ["%d", "%m"] } else { ["%m", "%d"] }, date[first.len()]);
        let has_half = clock.last().is_some_and(|last| last.eq_ignore_ascii_case(&b'm'));
        let clock = match clock.iter().filter(|byte| **byte == b':').count() {
            0 => String::new(),
            colons => {
                let (hour, half) = if has_half { ("%I", " %p") } else { ("%H", "") };
                format!(" {hour}:%M{}{half}", if colons > 1 { ":%S%.f" } else { "" })
            }
        };
        let year = if year.len() == 2 { "%y" } else { "%Y" };
        [day_and_month[0], day_and_month[1], year].join(&char::from(sign).to_string()) + &clock
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Dated(Reading),
    /// Since midnight. A timetable's can be past 24 hours.
    TimeOfDay(Nanos),
    /// A date that is one day if the day comes first, and another if the month does.
    Ambiguous,
}

impl Moment {
    pub fn read(text: &[u8], order: DateOrder) -> Option<Moment> {
        let logged = || {
            let stamp = stamp::whole(text)?;
            let seconds = stamp.local_seconds(stamp.date.year?)?;
            Some(Moment::Dated(Reading { seconds, nanos: stamp.clock.nanos, offset: stamp.clock.offset }))
        };
        // A sentence with a time in it is no time.
        let is_short = text.len() <= 40;
        time_of_day(text)
            .map(Moment::TimeOfDay)
            .or_else(|| dated(without_weekday(text), order))
            .or_else(|| logged().filter(|_| is_short))
    }
}

/// The first and the last part of a date such as `24-01-15`, which is also one with its year first.
pub(crate) fn outer_parts(text: &[u8]) -> Option<[u32; 2]> {
    let [year, month, day] = split_date(text)?.0.map(|part| number(part, 2..=2));
    calendar::days(2000 + year?, month?, day?).and(Some([year?, day?]))
}

/// Takes `Monday, ` or `Mon ` off the start.
fn without_weekday(text: &[u8]) -> &[u8] {
    const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
    let (word, rest) = text.split_at(text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count());
    let is_day = |day: &&str| [&day[..3], day].iter().any(|name| name.as_bytes().eq_ignore_ascii_case(word));
    if DAYS.iter().any(is_day) { rest.strip_prefix(b",").unwrap_or(rest).trim_ascii_start() } else { text }
}

fn number(digits: &[u8], widths: std::ops::RangeInclusive<usize>) -> Option<u32> {
    let digit = |byte: &u8| char::from(*byte).to_digit(10);
    widths.contains(&digits.len()).then(|| digits.iter().try_fold(0, |sum, byte| Some(sum * 10 + digit(byte)?)))?
}

/// `6:30`, `25:10:00`, `6:30:00.5 PM`.
pub(crate) fn time_of_day(text: &[u8]) -> Option<Nanos> {
    let figures = text.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b':' | b'.' | b',')).count();
    let (clock, half) = text.split_at(figures);
    let mut halves = clock.splitn(2, |byte| matches!(byte, b'.' | b','));
    let (mut parts, fraction) = (halves.next()?.split(|byte| *byte == b':'), halves.next());
    let sixtieth = |digits| number(digits, 2..=2).filter(|value| *value < 60);
    let (hour, minute) = (number(parts.next()?, 1..=3)?, sixtieth(parts.next()?)?);
    let second = parts.next().map_or(Some(0), sixtieth).filter(|_| parts.next().is_none())?;
    let nanos = fraction.map_or(Some(0), |digits| Some(number(digits, 1..=9)? * 10u32.pow(9 - digits.len() as u32)))?;
    let hour = match half.strip_prefix("\u{202f}".as_bytes()).unwrap_or(half).trim_ascii() {
        [] => hour,
        [b'A' | b'a', b'M' | b'm'] if hour <= 12 => hour % 12,
        [b'P' | b'p', b'M' | b'm'] if hour <= 12 => hour % 12 + 12,
        _ => return None,
    };
    Some(Nanos::from(hour * 3600 + minute * 60 + second) * SECOND + Nanos::from(nanos))
}

/// The three parts of a date, and what follows them.
fn split_date(mut text: &[u8]) -> Option<([&[u8]; 3], &[u8])> {
    let mut part = || {
        let is_word = text.first()?.is_ascii_alphabetic();
        let is_inside = |byte: &&u8| if is_word { byte.is_ascii_alphabetic() } else { byte.is_ascii_digit() };
        let (part, rest) = text.split_at(text.iter().take_while(is_inside).count());
        text = &rest[rest.iter().take(2).take_while(|byte| b"/.-, ".contains(byte)).count()..];
        Some(part).filter(|part| !part.is_empty())
    };
    Some(([part()?, part()?, part()?], text))
}

fn dated(text: &[u8], order: DateOrder) -> Option<Moment> {
    let ([first, second, third], clock) = split_date(text)?;
    let clock = if clock.is_empty() { 0 } else { time_of_day(clock.strip_prefix(b"T").unwrap_or(clock))? };
    let on = |year: u32, month: Option<u32>, day: &[u8]| {
        let seconds = calendar::days(year, month?, number(day, 1..=2)?)? * DAY_SECONDS + (clock / SECOND) as i64;
        Some(Moment::Dated(Reading { seconds, nanos: (clock % SECOND) as u32, offset: None }))
    };
    let (sign, figure) = (text[first.len()], |part| number(part, 1..=2));
    let has_signs = b"/.-".contains(&sign) && text.get(first.len() + 1 + second.len()) == Some(&sign);
    if let Some(year) = number(first, 4..=4) {
        return on(year, figure(second).filter(|_| has_signs).or(stamp::month(second)), third);
    }
    // As strftime has it, two digits are a year from 1969 to 2068.
    let year =
        number(third, 4..=4).or_else(|| number(third, 2..=2).map(|year| year + if year < 69 { 2000 } else { 1900 }))?;
    let is_version = sign == b'.' && third.len() == 2 && first.len() + second.len() < 4;
    if !has_signs || is_version || figure(first).and(figure(second)).is_none() {
        return on(year, stamp::month(second), first).or_else(|| on(year, stamp::month(first), second));
    }
    match (order, on(year, figure(second), first), on(year, figure(first), second)) {
        (DateOrder::DayFirst, day_first, _) => day_first,
        (DateOrder::MonthFirst, _, month_first) => month_first,
        (DateOrder::Doubtful, day_first, month_first) => day_first.or(month_first).and(Some(Moment::Ambiguous)),
        (DateOrder::Unknown, Some(one), Some(other)) if one != other => Some(Moment::Ambiguous),
        (DateOrder::Unknown, day_first, month_first) => day_first.or(month_first),
    }
}

#[cfg(test)]
mod tests {
    use super::DateOrder::{DayFirst, MonthFirst, Unknown};
    use super::*;

    #[test]
    fn dates_read_as_spreadsheets_write_them() {
        for (text, order, wanted) in [
            ("31/01/2024", Unknown, "2024-01-31T00:00:00Z"),
            ("1/31/24 9:05", Unknown, "2024-01-31T09:05:00Z"),
            ("3/4/2024 12:30:15 AM", MonthFirst, "2024-03-04T00:30:15Z"),
            ("03.04.99, 12:30:15,5 pm", DayFirst, "1999-04-03T12:30:15.500Z"),
            ("31-Jan-24", MonthFirst, "2024-01-31T00:00:00Z"),
            ("January 5, 2024", DayFirst, "2024-01-05T00:00:00Z"),
            ("2024/9/1T10:00", Unknown, "2024-09-01T10:00:00Z"),
            ("4/4/2024", Unknown, "2024-04-04T00:00:00Z"),
        ] {
            let Some(Moment::Dated(reading)) = Moment::read(text.as_bytes(), order) else { panic!("{text}") };
            assert_eq!(calendar::rfc3339(Nanos::from(reading.seconds) * SECOND + Nanos::from(reading.nanos)), wanted);
        }
        assert_eq!(Moment::read(b"03/04/2024", Unknown), Some(Moment::Ambiguous));
        assert_eq!(Moment::read(b"25:10:00", Unknown), Some(Moment::TimeOfDay(90_600 * SECOND)));
        for text in
            ["1.2.30", "10.1.20.30", "1 2 2024", "31/02/2024", "1/2-2024", "1:5", "12:30:45:10", "May", "1Jan", ""]
        {
            assert_eq!(Moment::read(text.as_bytes(), Unknown), None, "{text}");
        }
    }
}
