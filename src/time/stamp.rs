//! Finds the times in a line of text. It knows only spellings that leave no doubt which number is the day.

use std::ops::Range;

use jiff::tz::TimeZone;

use super::calendar::{self, DAY_SECONDS};
use super::{Nanos, SECOND};

/// A date and a time of day, as they were written.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub date: Date,
    pub clock: Clock,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Date {
    pub year: Option<u32>,
    pub month: u32,
    pub day: u32,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Clock {
    pub second_of_day: u32,
    pub nanos: u32,
    /// Seconds east of UTC.
    pub offset: Option<i32>,
}

const LEAP_YEAR: u32 = 2000;
const AREAS: [&[u8]; 8] =
    [b"Africa/", b"America/", b"Asia/", b"Atlantic/", b"Australia/", b"Europe/", b"Indian/", b"Pacific/"];
const MONTHS: [&[u8]; 12] = [
    b"january",
    b"february",
    b"march",
    b"april",
    b"may",
    b"june",
    b"july",
    b"august",
    b"september",
    b"october",
    b"november",
    b"december",
];

impl Stamp {
    /// Seconds since the epoch, as if the clock showed UTC. `year` counts only if the text had none.
    #[inline]
    pub fn local_seconds(&self, year: u32) -> Option<i64> {
        let days = calendar::days(self.date.year.unwrap_or(year), self.date.month, self.date.day)?;
        Some(days * DAY_SECONDS + i64::from(self.clock.second_of_day))
    }

    /// With UTC for a missing offset.
    pub fn instant(&self, year: u32) -> Option<Nanos> {
        let seconds = self.local_seconds(year)? - i64::from(self.clock.offset.unwrap_or(0));
        Some(Nanos::from(seconds) * SECOND + Nanos::from(self.clock.nanos))
    }

    /// A time that had no offset gets none, so that a later key's `timezone` still applies.
    pub fn iso(&self, year: u32) -> Option<String> {
        let mut text = calendar::rfc3339(self.instant(year)?);
        text.truncate(text.len() - usize::from(self.clock.offset.is_none()));
        Some(text)
    }
}

/// The first time in the line, and where it stands.
#[inline]
pub(crate) fn find(line: &[u8]) -> Option<(Range<usize>, Stamp)> {
    // Most lines start with an ISO time, and need no search.
    if line.get(13) == Some(&b':')
        && line[4] == b'-'
        && let Some(found @ (Range { start: 0, .. }, _)) = around_colon(line, 13)
    {
        return Some(found);
    }
    let extended = memchr::memchr_iter(b':', line).find_map(|colon| around_colon(line, colon));
    let before = &line[..extended.as_ref().map_or(line.len(), |(place, _)| place.start)];
    memchr::memchr_iter(b'T', before).find_map(|at| basic_iso(line, at)).or(extended)
}

/// The time that `text` is, but for brackets, a weekday or a zone's name around it.
#[inline]
pub(crate) fn whole(text: &[u8]) -> Option<Stamp> {
    let (place, stamp) = find(text)?;
    (!text[..place.start].iter().chain(&text[place.end..]).any(u8::is_ascii_digit)).then_some(stamp)
}

#[inline(always)]
fn number(digits: &[u8]) -> Option<u32> {
    digits.iter().try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + u32::from(byte - b'0')))
}

/// A number of exactly `width` digits at the start of `text`, and what follows.
#[inline(always)]
fn leading(text: &[u8], width: usize) -> Option<(u32, &[u8])> {
    let (digits, rest) = text.split_at_checked(width)?;
    number(digits).filter(|_| !rest.first().is_some_and(u8::is_ascii_digit)).map(|value| (value, rest))
}

/// What precedes a number of exactly `width` digits at the end of `text`, and the number.
#[inline(always)]
fn trailing(text: &[u8], width: usize) -> Option<(&[u8], u32)> {
    let (rest, digits) = text.split_at(text.len().checked_sub(width)?);
    number(digits).filter(|_| !rest.last().is_some_and(u8::is_ascii_digit)).map(|value| (rest, value))
}

#[inline(always)]
fn trailing_short(text: &[u8]) -> Option<(&[u8], u32)> {
    trailing(text, 2).or_else(|| trailing(text, 1))
}

fn trailing_month(text: &[u8]) -> Option<(&[u8], u32)> {
    let letters = text.iter().rev().take_while(|byte| byte.is_ascii_alphabetic()).count();
    let mut start = text.len() - letters;
    // A colour code ends with a letter too.
    start += usize::from(matches!(text[start..], [b'm', b'A'..=b'Z', ..]));
    Some((&text[..start], month(&text[start..])?))
}

/// From an English name, or three or more of its first letters.
pub(crate) fn month(word: &[u8]) -> Option<u32> {
    let is_it = |name: &&[u8]| name.get(..word.len().max(3)).is_some_and(|name| name.eq_ignore_ascii_case(word));
    Some(MONTHS.iter().position(is_it)? as u32 + 1)
}

/// `2024-05-01` or `2024/05/01`.
#[inline(always)]
fn numeric_date(text: &[u8]) -> Option<(&[u8], Date)> {
    let &[ref rest @ .., first @ (b'-' | b'/'), m0, m1, second, d0, d1] = text else { return None };
    let (rest, year) = trailing(rest, 4).filter(|_| first == second)?;
    Some((rest, Date { year: Some(year), month: number(&[m0, m1])?, day: number(&[d0, d1])? }))
}

/// `01/May/2024`, `01-May-2024` or `1 May 2024`.
fn day_first_date(text: &[u8]) -> Option<(&[u8], Date)> {
    let (rest, year) = trailing(text, 4)?;
    let (mark, rest) = rest.split_last().filter(|(mark, _)| matches!(mark, b'/' | b'-' | b' '))?;
    let (rest, month) = trailing_month(rest)?;
    let (rest, day) = trailing_short(rest.strip_suffix(&[*mark])?)?;
    Some((rest, Date { year: Some(year), month, day }))
}

/// `May  1`, `May 01 2024` or `May 1, 2024`.
fn month_first_date(text: &[u8]) -> Option<(&[u8], Date)> {
    let (rest, year) = match trailing(text, 4) {
        Some((rest, year)) => (rest.strip_suffix(b", ").or(rest.strip_suffix(b" "))?, Some(year)),
        None => (text, None),
    };
    let (rest, day) = trailing_short(rest)?;
    let (rest, month) = trailing_month(rest.strip_suffix(b"  ").or(rest.strip_suffix(b" "))?)?;
    // In `01 May 24`, either number could be the day.
    let may_be_day = |(before, _): (&[u8], u32)| before.last().is_none_or(|byte| b" [".contains(byte));
    let is_unclear = year.is_none() && rest.strip_suffix(b" ").and_then(trailing_short).is_some_and(may_be_day);
    (!is_unclear).then_some((rest, Date { year, month, day }))
}

/// The time whose hour ends at `colon`, if there is one.
#[inline(always)]
fn around_colon(line: &[u8], colon: usize) -> Option<(Range<usize>, Stamp)> {
    let (minute, after) = leading(&line[colon + 1..], 2)?;
    let (before, hour) = trailing_short(&line[..colon])?;
    let (second, after) = match after.strip_prefix(b":") {
        Some(after) if after.first().is_some_and(u8::is_ascii_digit) => {
            leading(after, 2).map(|(second, after)| (Some(second), after))?
        }
        _ => (None, after),
    };
    let (before, mut date) = match before.split_last()? {
        (b'T' | b't', before) => numeric_date(before)?,
        (b':', before) => second.and(day_first_date(before))?,
        (b' ', before) => {
            let before = before.strip_suffix(b" ").unwrap_or(before);
            match numeric_date(before) {
                Some(found) => found,
                None => second.and_then(|_| day_first_date(before).or_else(|| month_first_date(before)))?,
            }
        }
        _ => return None,
    };
    let (nanos, after) = if second.is_some() { fraction(after) } else { (0, after) };
    let (hour, mut after) = twelve_hour(hour, after).unwrap_or((hour, after));
    let mut offset = None;
    if date.year.is_some() {
        (offset, after) = zone(after).map_or((None, after), |(offset, rest)| (Some(offset), rest));
    } else if let Some((own_offset, year, rest)) = closing_year(after) {
        (offset, date.year, after) = (own_offset, Some(year), rest);
    } else if let [b' ', signed @ ..] = after
        && let [b'+' | b'-', ..] = signed
        && let Some((own_offset, rest)) = numeric_offset(signed, false)
    {
        (offset, after) = (Some(own_offset), rest);
    }
    let mut stamp = checked(date, [hour, minute, second.unwrap_or(0)], nanos, offset)?;
    if let (None, Some(year), [b' ', rest @ ..]) = (offset, date.year, after)
        && AREAS.iter().any(|area| rest.starts_with(area))
        && let Some((offset, rest)) = city_offset(rest, stamp.local_seconds(year)?)
    {
        (stamp.clock.offset, after) = (Some(offset), rest);
    }
    Some((before.len()..line.len() - after.len(), stamp))
}

/// The hour of the day, if AM or PM follows. Newer Javas put a narrow no-break space before it.
#[inline(always)]
fn twelve_hour(hour: u32, text: &[u8]) -> Option<(u32, &[u8])> {
    let ([b' ', text @ ..] | [0xc2, 0xa0, text @ ..] | [0xe2, 0x80, 0xaf, text @ ..] | text) = text;
    let ([half @ (b'A' | b'P'), b'M', rest @ ..] | [half @ (b'a' | b'p'), b'm', rest @ ..]) = text else { return None };
    let afternoon = if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 };
    ((1..=12).contains(&hour) && ends_word(rest)).then_some((hour % 12 + afternoon, rest))
}

/// The offset of a zone such as `Europe/Berlin` at the start of `text`, and what follows it.
#[cold]
fn city_offset(text: &[u8], local_seconds: i64) -> Option<(i32, &[u8])> {
    let (name, rest) =
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_alphabetic() || b"/_-".contains(byte)).count());
    Some((calendar::offset_in(&TimeZone::get(str::from_utf8(name).ok()?).ok()?, local_seconds)?, rest))
}

/// `20240501T120000`, whose `T` is at `at`.
fn basic_iso(line: &[u8], at: usize) -> Option<(Range<usize>, Stamp)> {
    let ((before, date), (time, after)) = (trailing(&line[..at], 8)?, leading(&line[at + 1..], 6)?);
    let (nanos, after) = fraction(after);
    let (offset, after) = zone(after).map_or((None, after), |(offset, rest)| (Some(offset), rest));
    let date = Date { year: Some(date / 10_000), month: date / 100 % 100, day: date % 100 };
    let stamp = checked(date, [time / 10_000, time / 100 % 100, time % 100], nanos, offset)?;
    Some((before.len()..line.len() - after.len(), stamp))
}

#[inline(always)]
fn checked(date: Date, [hour, minute, second]: [u32; 3], nanos: u32, offset: Option<i32>) -> Option<Stamp> {
    // A leap second sorts after all of the second before it.
    let (second, nanos) = if second == 60 { (59, 999_999_999) } else { (second, nanos) };
    let stamp = Stamp { date, clock: Clock { second_of_day: hour * 3600 + minute * 60 + second, nanos, offset } };
    (hour < 24 && minute < 60 && second < 60 && stamp.local_seconds(LEAP_YEAR).is_some()).then_some(stamp)
}

#[inline(always)]
fn ends_word(rest: &[u8]) -> bool {
    !rest.first().is_some_and(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}

#[inline(always)]
fn fraction(text: &[u8]) -> (u32, &[u8]) {
    let [mark @ (b'.' | b',' | b':'), digits @ ..] = text else { return (0, text) };
    let (digits, rest) = digits.split_at(digits.iter().take_while(|byte| byte.is_ascii_digit()).count());
    let is_fraction = match (mark, digits.len()) {
        (_, 0) => false,
        (b'.', _) | (_, 3 | 6 | 9) => true,
        // Otherwise it may be the next of several columns.
        _ => *mark == b',' && rest.first() != Some(mark),
    };
    let kept = &digits[..digits.len().min(9)];
    if is_fraction { (number(kept).unwrap_or(0) * 10u32.pow(9 - kept.len() as u32), rest) } else { (0, text) }
}

/// An offset, or the name of a zone, and what follows it.
#[inline(always)]
fn zone(text: &[u8]) -> Option<(i32, &[u8])> {
    match text {
        [b'Z' | b'z', rest @ ..] if !rest.first().is_some_and(u8::is_ascii_alphanumeric) => Some((0, rest)),
        [b'+' | b'-', ..] => numeric_offset(text, true),
        [b' ', rest @ ..] if matches!(rest, [b'+' | b'-', ..]) => {
            numeric_offset(rest, matches!(rest, [b'+', ..] | [_, b'0', ..] | [_, _, _, b' ', b'[', ..]))
        }
        [b' ', rest @ ..] | rest => named_offset(rest),
    }
}

/// What follows a time is often a process id or a count, so only offsets that exist are taken.
fn numeric_offset(text: &[u8], takes_hours_alone: bool) -> Option<(i32, &[u8])> {
    let (sign, text) = text.split_first()?;
    let (hours, minutes, rest) = match (leading(text, 4), leading(text, 2)) {
        (Some((both, rest)), _) => (both / 100, both % 100, rest),
        (_, Some((hours, rest))) => match rest.strip_prefix(b":").and_then(|rest| leading(rest, 2)) {
            Some((minutes, rest)) => (hours, minutes, rest),
            None if takes_hours_alone && ends_word(rest) => (hours, 0, rest),
            None => return None,
        },
        _ => return None,
    };
    let seconds = (hours * 3600 + minutes * 60) as i32;
    (hours <= 14 && minutes.is_multiple_of(15) && minutes < 60)
        .then_some((if *sign == b'-' { -seconds } else { seconds }, rest))
}

/// `+2` or `+5:30`, as they follow `GMT`.
fn short_offset(text: &[u8]) -> Option<(i32, &[u8])> {
    let (hours, rest) = leading(text.get(1..)?, 1)?;
    let (minutes, rest) = rest.strip_prefix(b":").and_then(|rest| leading(rest, 2)).unwrap_or((0, rest));
    let seconds = (hours * 3600 + minutes * 60) as i32;
    Some((if text[0] == b'-' { -seconds } else { seconds }, rest))
}

/// Names with several meanings, such as CST and IST, are left to the key's `timezone`.
#[inline(always)]
fn named_offset(text: &[u8]) -> Option<(i32, &[u8])> {
    let (name, rest) = text.split_at(text.iter().take(5).take_while(|byte| byte.is_ascii_uppercase()).count());
    let hours = match name {
        b"UTC" | b"GMT" if matches!(rest, [b'+' | b'-', ..]) => {
            return numeric_offset(rest, true).or_else(|| short_offset(rest));
        }
        b"UTC" | b"GMT" | b"WET" => 0,
        b"WEST" | b"CET" => 1,
        b"CEST" | b"EET" => 2,
        b"EEST" | b"MSK" => 3,
        b"AWST" | b"HKT" | b"SGT" => 8,
        b"JST" | b"KST" => 9,
        b"AEST" => 10,
        b"AEDT" => 11,
        b"NZST" => 12,
        b"NZDT" => 13,
        b"BRT" => -3,
        b"EDT" => -4,
        b"EST" => -5,
        b"MDT" => -6,
        b"MST" | b"PDT" => -7,
        b"PST" => -8,
        _ => return None,
    };
    ends_word(rest).then_some((hours * 3600, rest))
}

/// `ctime` ends with the year, and `date` puts a zone before it. Syslog has the host's name there.
fn closing_year(text: &[u8]) -> Option<(Option<i32>, u32, &[u8])> {
    let year = |text| leading(text, 4).filter(|(year, rest)| (1900..2200).contains(year) && ends_word(rest));
    if let Some((year, rest)) = year(text.strip_prefix(b" ")?) {
        return Some(zone(rest).map_or((None, year, rest), |(offset, rest)| (Some(offset), year, rest)));
    }
    let letters = text[1..].iter().take(5).take_while(|byte| byte.is_ascii_uppercase()).count();
    let (offset, rest) = zone(text).map_or((None, &text[1 + letters..]), |(offset, rest)| (Some(offset), rest));
    year(rest.strip_prefix(b" ")?).map(|(year, rest)| (offset, year, rest))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn first(line: &str) -> Option<String> {
        let (place, stamp) = find(line.as_bytes())?;
        assert_eq!(whole(&line.as_bytes()[place]), Some(stamp), "{line}");
        stamp.iso(1999)
    }

    #[test]
    fn reads_the_first_time_in_a_line() {
        for (line, wanted) in [
            ("2024-05-01T12:00:03.25+02:00 up since 2020-01-01T00:00Z", "2024-05-01T10:00:03.250Z"),
            ("2024-05-01T12:00 short", "2024-05-01T12:00:00"),
            ("2024-05-01 12:00:03,978 - INFO", "2024-05-01T12:00:03.978"),
            ("2024-05-01 12:00:03, Info", "2024-05-01T12:00:03"),
            ("2024-05-01 12:00:03,42,column", "2024-05-01T12:00:03"),
            ("2024-05-01 12:00:03,100-1234-INFO", "2024-05-01T12:00:03.100"),
            ("2024-05-01 12:00:03 -10 degrees", "2024-05-01T12:00:03"),
            ("2024-05-01 12:00:03.5 CEST [77] LOG:", "2024-05-01T10:00:03.500Z"),
            ("2024-05-01 12:00:03 ESTABLISHED", "2024-05-01T12:00:03"),
            ("2024-05-01  9:00:03 0 [Note]", "2024-05-01T09:00:03"),
            ("2024-05-01 01:00:03 PM done", "2024-05-01T13:00:03"),
            ("May 01, 2024 1:00:03\u{202f}PM main", "2024-05-01T13:00:03"),
            ("2024-05-01 1:00:03pm done", "2024-05-01T13:00:03"),
            ("2024-05-01 1:00:03 pmap done", "2024-05-01T01:00:03"),
            ("2024-05-01 10:00:00.000 -03 [77] LOG:", "2024-05-01T13:00:00Z"),
            ("[01-May-2024 13:00:00 Europe/Berlin] PHP", "2024-05-01T11:00:00Z"),
            ("2024-05-01 13:00:00 Asia/Nowhere", "2024-05-01T13:00:00"),
            ("2024-05-01 13:00:00 GMT+5:30 x", "2024-05-01T07:30:00Z"),
            ("2024-05-01 23:00:00 NZST x", "2024-05-01T11:00:00Z"),
            ("May  1 13:00:00 +0200 host", "1999-05-01T11:00:00Z"),
            ("2016-12-31T23:59:60Z", "2016-12-31T23:59:59.999999999Z"),
            ("api.log.2024-04-30_13:53:08 2024-05-01 00:00:00.008 25 INFO", "2024-05-01T00:00:00.008"),
            ("20240501T120003Z saw 2020-01-01T00:00Z", "2024-05-01T12:00:03Z"),
            ("2024/05/01 12:00:03 [error] 7#7", "2024-05-01T12:00:03"),
            ("2001:db8::12:30 - - [01/May/2024:12:00:03 -0700] \"GET", "2024-05-01T19:00:03Z"),
            ("01-May-2024 12:00:03.123 INFO", "2024-05-01T12:00:03.123"),
            ("7:M 01 May 2024 12:00:03.123 * Ready", "2024-05-01T12:00:03.123"),
            ("May 01, 2024 12:00:03 AM main", "2024-05-01T00:00:03"),
            ("[Wed May 01 12:00:03.123456 2024] [core:error]", "2024-05-01T12:00:03.123456"),
            ("Wed May  1 12:00:03 PDT 2024", "2024-05-01T19:00:03Z"),
            ("Wed May  1 12:00:03 IST 2024", "2024-05-01T12:00:03"),
            ("<13>May  1 12:00:03 EST sshd[1]: x", "1999-05-01T12:00:03"),
            ("node12 Nov 9 12:01:01 2024-host cron", "1999-11-09T12:01:01"),
            ("\x1b[32mJune 14 15:16:01", "1999-06-14T15:16:01"),
        ] {
            assert_eq!(first(line).as_deref(), Some(wanted), "{line}");
        }
    }

    #[test]
    fn takes_nothing_that_leaves_a_doubt() {
        for line in [
            "03/04/2024 12:00:00",
            "24/05/01 12:00:00",
            "05-01 12:00:00.123",
            "01 May 24 12:00:00",
            "2024-05-01",
            "2024-02-30 12:00:00",
            "2024-05-01 25:00:00",
            "2024-05-01 12:00:123",
            "12024-05-01 12:00:00",
            "grammar 1 12:00:00",
            "\tat com.example.Main.run(Main.java:12)",
            ":",
        ] {
            assert_eq!(first(line), None, "{line}");
        }
    }
}
