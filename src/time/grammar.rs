//! The one grammar of written times, for JSON, CSV and text:
//!
//! ```text
//! time = [weekday] date [clock [fraction] [AM | PM] [zone] [year [zone]]]
//! ```

use super::calendar::{self, DAY_SECONDS};
use super::{DAY, Nanos, SECOND, Stamp, zone};

/// Which part comes first in dates that are all figures, such as `03/04/24`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum DateOrder {
    DayFirst,
    MonthFirst,
    /// With a year of two digits.
    YearFirst,
    /// The year is last, and only a date with one reading is read.
    Unknown,
    /// The same, but a year of two digits may be first too.
    Any,
    /// The years have two digits, and seem to be what comes first. No date is read.
    Doubtful,
}

/// The family of a time's spelling. A log keeps to one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Spelling {
    /// `2024-05-01`, `2024/5/1`, `2024.05.01`, `2024-May-01`, `2024-122` or `20240501`.
    YearFirst,
    /// `01/May/2024`, `May 1, 2024` or `May  1`.
    MonthName,
    /// `01 May 24`. After a space, its first number may belong to something else.
    ShortYear,
    /// `01/05/2024`, `24-05-01` or `240501`, which need a [`DateOrder`].
    Figures,
    /// Android's `05-01`, glog's `I0501`, or `05/01`.
    MonthAndDay,
    Epoch,
    /// A time of day with no date. Its stamp is on the first day of the epoch.
    Clock,
}

/// A time at the start of some text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Found {
    pub stamp: Stamp,
    pub len: usize,
    pub spelling: Spelling,
}

/// A whole value that is a time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Moment {
    Dated(Stamp),
    /// Since midnight. A timetable's can be past 24 hours.
    TimeOfDay(Nanos),
    /// A date that has several readings.
    Ambiguous,
}

impl DateOrder {
    pub const READINGS: [DateOrder; 3] = [DateOrder::DayFirst, DateOrder::MonthFirst, DateOrder::YearFirst];
}

impl Moment {
    /// Reads a text that is a moment and nothing else, but for brackets around it.
    pub fn read(text: &[u8], order: DateOrder) -> Option<Moment> {
        let text = text.strip_prefix(b"[").and_then(|text| text.strip_suffix(b"]")).unwrap_or(text);
        let orders = match order {
            DateOrder::Unknown | DateOrder::Doubtful => &DateOrder::READINGS[..2],
            DateOrder::Any => &DateOrder::READINGS[..],
            DateOrder::DayFirst | DateOrder::MonthFirst | DateOrder::YearFirst => std::slice::from_ref(&order),
        };
        let mut readings =
            orders.iter().filter_map(|order| read(text, *order, false).filter(|found| is_comment(&text[found.len..])));
        let Some(Found { stamp, spelling, .. }) = readings.next() else {
            return time_of_day(text).map(Moment::TimeOfDay);
        };
        let is_unclear = spelling == Spelling::Figures
            && (order == DateOrder::Doubtful || readings.any(|other| other.stamp != stamp));
        Some(if is_unclear { Moment::Ambiguous } else { Moment::Dated(stamp) })
    }
}

/// A whole value that is a date with its month's name and a year. Most words are ruled out by their first three letters.
#[inline]
pub(crate) fn with_month_name(text: &[u8]) -> Option<Stamp> {
    let start = text.first_chunk::<3>()?.map(|byte| byte | 0x20);
    let is_likely = text[0].is_ascii_digit()
        || matches!(
            &start,
            b"jan" | b"feb" | b"mar" | b"apr" | b"may" | b"jun" | b"jul" | b"aug" | b"sep" | b"oct" | b"nov" | b"dec"
        )
        || matches!(&start, b"mon" | b"tue" | b"wed" | b"thu" | b"fri" | b"sat" | b"sun");
    if !is_likely {
        return None;
    }
    let found = read(text, DateOrder::DayFirst, false)
        .filter(|found| found.stamp.has_year && is_comment(&text[found.len..]))?;
    text.split(|byte| !byte.is_ascii_alphabetic()).any(|word| month(word).is_some()).then_some(found.stamp)
}

/// Whether the rest of a value is nothing, or only names the zone again, as Go, Java and mail do after an offset.
fn is_comment(rest: &[u8]) -> bool {
    matches!(rest, [] | [b'[', .., b']'] | [b' ', b'(', .., b')'])
}

/// The date and time of day that a part of a line starts with.
#[inline]
pub(crate) fn in_line(text: &[u8], order: DateOrder) -> Option<Found> {
    read(text, order, true)
}

#[inline(always)]
fn read(whole: &[u8], order: DateOrder, is_in_line: bool) -> Option<Found> {
    let text = &mut &whole[..];
    let Date { mut year, month, day, spelling, is_compact } = date(text, order)?;
    let Some(clock) = separator(text).and_then(|()| clock(text, is_compact, true)) else {
        let is_date_alone =
            !is_in_line && text.is_empty() && !is_compact && year.is_some() && whole.last()?.is_ascii_digit();
        return Some(Found {
            stamp: Stamp::on(year, month, day, 0, 0).filter(|_| is_date_alone)?,
            len: whole.len(),
            spelling,
        });
    };
    let is_sure = match spelling {
        Spelling::YearFirst | Spelling::Figures => true,
        Spelling::MonthAndDay => clock.has_fraction,
        Spelling::MonthName | Spelling::ShortYear | Spelling::Epoch | Spelling::Clock => {
            clock.has_seconds || !is_in_line
        }
    };
    let is_midnight = (clock.second, clock.nanos) == (DAY_SECONDS as u32, 0);
    let on = |year| Stamp::on(year, month, day, clock.second, clock.nanos);
    let mut stamp = on(year).filter(|_| is_sure && (clock.second < DAY_SECONDS as u32 || is_midnight))?;
    let mut zone = zone::read(text, stamp.seconds, is_in_line);
    if year.is_none() {
        // `ctime` ends with the year, and `date` puts a zone before it. Syslog has the host's name there.
        let after_zone = &mut zone.map_or(*text, |(_, rest)| rest);
        year = closing_year(after_zone);
        if year.is_some() {
            (stamp, *text) = (on(year)?, after_zone);
            zone = zone.map(|(zone, _)| (zone, *text)).or_else(|| zone::read(text, stamp.seconds, is_in_line));
        } else if is_in_line && matches!(text, [b' ', b'A'..=b'Z', ..]) {
            zone = zone.filter(|(_, rest)| matches!(rest, [] | [b':' | b']', ..]));
        }
    }
    if let Some((found, rest)) = zone {
        // Go writes the name after the offset, and the offset again for a zone that has no name.
        let again =
            Some(rest).filter(|rest| !is_in_line && rest.starts_with(b" ")).and_then(|rest| zone::read(rest, 0, false));
        let is_name = |rest: &[u8]| matches!(rest, [b' ', name @ ..] if (2..=5).contains(&name.len()) && name.iter().all(u8::is_ascii_uppercase));
        (stamp.zone, *text) =
            (found, if !is_in_line && is_name(rest) { &[] } else { again.map_or(rest, |(_, rest)| rest) });
    }
    Some(Found { stamp, len: whole.len() - text.len(), spelling })
}

struct Date {
    year: Option<u32>,
    month: u32,
    day: u32,
    spelling: Spelling,
    /// Whether it has no signs between its parts, so that the clock may have none either.
    is_compact: bool,
}

#[inline(always)]
fn date(text: &mut &[u8], order: DateOrder) -> Option<Date> {
    let date = |year, month, day, spelling| Some(Date { year, month, day, spelling, is_compact: false });
    let compact = |figures: &[u8]| {
        let (year, month, day) = (number(&figures[..4]), number(&figures[4..6]), number(&figures[6..8]));
        Some(Date { year: Some(year), month, day, spelling: Spelling::YearFirst, is_compact: true })
    };
    if text.first()?.is_ascii_alphabetic() {
        let word = letters(text);
        match (word, is_weekday(word)) {
            (b"I" | b"W" | b"E" | b"F", _) => {
                return match digits(text) {
                    figures @ [_, _, _, _] => {
                        date(None, number(&figures[..2]), number(&figures[2..]), Spelling::MonthAndDay)
                    }
                    figures if figures.len() == 8 => compact(figures),
                    _ => None,
                };
            }
            (_, true) => signs(text).filter(|signs| signs.ends_with(b" ")).map(drop)?,
            (_, false) => return month_first(month(word)?, text),
        }
        if text.first()?.is_ascii_alphabetic() {
            return month_first(month(letters(text))?, text);
        }
    }
    let (start, first) = (*text, digits(text));
    let figures = |parts: [&[u8]; 3]| {
        let [day, month, year] = match order {
            DateOrder::MonthFirst => [parts[1], parts[0], parts[2]],
            DateOrder::YearFirst => [parts[2], parts[1], parts[0]],
            DateOrder::DayFirst | DateOrder::Unknown | DateOrder::Any | DateOrder::Doubtful => parts,
        };
        date(Some(full_year(year)?), short(month)?, short(day)?, Spelling::Figures)
    };
    match first.len() {
        8 => return compact(first),
        // The clock follows at once.
        14 | 17 if matches!(first, [b'1', b'9', ..] | [b'2', b'0', ..]) => {
            *text = &start[8..];
            return compact(first);
        }
        6 => return Some(Date { is_compact: true, ..figures([&first[..2], &first[2..4], &first[4..]])? }),
        1 | 2 | 4 => {}
        _ => return None,
    }
    skip_ordinal(text);
    let sign = signs(text)?;
    if text.first()?.is_ascii_alphabetic() {
        let month = month(letters(text))?;
        return match (first.len(), year_after(text)) {
            (4, Some(day)) => date(Some(number(first)), month, short(day)?, Spelling::YearFirst),
            (_, Some(year @ [_, _])) if sign == b" " => {
                date(full_year(year), month, short(first)?, Spelling::ShortYear)
            }
            (_, Some(year)) => date(Some(full_year(year)?), month, short(first)?, Spelling::MonthName),
            (_, None) => date(None, month, short(first)?, Spelling::MonthName),
        };
    }
    let second = digits(text);
    match (sign, first.len(), second.len(), text.first()) {
        (b"-", 4, 3, Some(b'T')) => {
            let time = Stamp::on(Some(number(first)), 1, 1, 0, 0)?.rough() + (Nanos::from(number(second)) - 1) * DAY;
            let (year, month, day) = calendar::date(time);
            date(
                Some(number(first)).filter(|own| i64::from(*own) == year),
                month as u32,
                day as u32,
                Spelling::YearFirst,
            )
            .filter(|date| date.year.is_some())
        }
        (b"-", 2, 2, Some(b' ')) | (b"/", 2, 2, Some(b'-')) => {
            date(None, number(first), number(second), Spelling::MonthAndDay)
        }
        ([sign @ (b'-' | b'/' | b'.')], _, _, next) if next == Some(sign) => {
            *text = &text[1..];
            match (first.len(), digits(text)) {
                (4, day) => date(Some(number(first)), short(second)?, short(day)?, Spelling::YearFirst),
                // `1.2.30` is more often a version.
                (_, [_, _]) if *sign == b'.' && first.len() + second.len() < 4 => None,
                (_, third) => figures([first, second, third]),
            }
        }
        _ => None,
    }
}

/// What follows the month's name in `May  1`, `May 01 2024` or `May 1st, 2024`.
fn month_first(month: u32, text: &mut &[u8]) -> Option<Date> {
    signs(text)?;
    let day = short(digits(text))?;
    skip_ordinal(text);
    let year = year_after(text).map_or(Some(None), |year| full_year(year).map(Some))?;
    Some(Date { year, month, day, spelling: Spelling::MonthName, is_compact: false })
}

/// The last number of a date that has a month's name, unless that number is the hour.
fn year_after<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    let mut rest = *text;
    let (is_spaced, figures) = (signs(&mut rest)?.ends_with(b" "), digits(&mut rest));
    let is_hour = is_spaced && figures.len() <= 2 && matches!(rest, [b':' | b'.', ..]);
    (!figures.is_empty() && !is_hour).then(|| {
        *text = rest;
        figures
    })
}

fn closing_year(text: &mut &[u8]) -> Option<u32> {
    let mut rest = text.strip_prefix(b" ")?;
    let year = Some(digits(&mut rest))
        .filter(|year| year.len() == 4)
        .map(number)
        .filter(|year| (1900..2200).contains(year))?;
    // An address such as `2001:db8::1` goes on.
    (ends_word(rest) && !matches!(rest, [b':' | b'.', next, ..] if *next != b' ')).then(|| {
        *text = rest;
        year
    })
}

/// What stands between a date and its clock.
#[inline(always)]
fn separator(text: &mut &[u8]) -> Option<()> {
    *text = match *text {
        [b' ', b'a', b't', b' ', rest @ ..] | [b' ', b'-' | b'@', b' ', rest @ ..] | [b' ' | b',', b' ', rest @ ..] => {
            rest
        }
        [b'T' | b't' | b' ' | b'\t' | b'_' | b'-' | b':' | b'.' | b',', rest @ ..] => rest,
        rest @ [b'0'..=b'9', ..] => rest,
        _ => return None,
    };
    Some(())
}

struct Clock {
    second: u32,
    nanos: u32,
    has_seconds: bool,
    has_fraction: bool,
}

/// After a date, the minute and the second may have one digit.
#[inline(always)]
fn clock(text: &mut &[u8], is_compact: bool, is_dated: bool) -> Option<Clock> {
    let (start, first) = (*text, digits(text));
    let sixtieths = |text: &mut &[u8], sign: u8| {
        let [own, tens @ b'0'..=b'9', ones @ b'0'..=b'9', ref rest @ ..] = **text else { return None };
        (own == sign && !rest.first().is_some_and(u8::is_ascii_digit)).then(|| {
            *text = rest;
            number(&[tens, ones])
        })
    };
    let (hour, minute, second) = match (first.len(), text.first().copied()) {
        (6 | 9, _) if is_compact => (number(&first[..2]), number(&first[2..4]), Some(number(&first[4..6]))),
        (1 | 2, Some(b':')) if is_dated && let Some([minute, second]) = unpadded(text) => {
            (number(first), minute, Some(second))
        }
        (1..=3, Some(b':')) => (number(first), sixtieths(text, b':')?, sixtieths(text, b':')),
        (2, Some(sign @ (b'.' | b'-'))) => (number(first), sixtieths(text, sign)?, Some(sixtieths(text, sign)?)),
        _ => return None,
    };
    let nanos = match second {
        _ if first.len() == 9 => Some(number(&start[6..9]) * 1_000_000),
        Some(_) => fraction(text, is_dated),
        None if matches!(text, [b':' | b'.', b'0'..=b'9', ..]) => return None,
        None => None,
    };
    let hour = twelve_hour(hour, text).unwrap_or(hour);
    // A leap second sorts after all of the second before it.
    let (own, own_nanos) =
        if second == Some(60) { (59, 999_999_999) } else { (second.unwrap_or(0), nanos.unwrap_or(0)) };
    let clock = Clock {
        second: hour * 3600 + minute * 60 + own,
        nanos: own_nanos,
        has_seconds: second.is_some(),
        has_fraction: nanos.is_some(),
    };
    (minute < 60 && own < 60).then_some(clock)
}

/// The rest of a clock such as `9:5:3`, if its minute or its second has one digit.
#[inline(always)]
fn unpadded(text: &mut &[u8]) -> Option<[u32; 2]> {
    if matches!(text, [b':', _, b'0'..=b'9', b':', _, b'0'..=b'9', ..]) {
        return None;
    }
    let mut rest = *text;
    let mut part = || rest.split_off_first().filter(|sign| **sign == b':').and_then(|_| short(digits(&mut rest)));
    let parts = [part()?, part()?];
    *text = rest;
    Some(parts)
}

/// The time of day that a part of a line starts with, if it has seconds.
pub(crate) fn clock_in_line(whole: &[u8]) -> Option<Found> {
    let text = &mut &whole[..];
    let clock = clock(text, false, false).filter(|clock| clock.has_seconds && clock.second < DAY_SECONDS as u32)?;
    Some(Found {
        stamp: Stamp::on(Some(1970), 1, 1, clock.second, clock.nanos)?,
        len: whole.len() - text.len(),
        spelling: Spelling::Clock,
    })
}

#[inline(always)]
fn fraction(text: &mut &[u8], is_dated: bool) -> Option<u32> {
    let [mark @ (b'.' | b',' | b':'), ref rest @ ..] = **text else { return None };
    let mut rest = rest;
    let figures = digits(&mut rest);
    // After a colon they count milliseconds, padded or not. With no date, they are more likely the frame of a timecode.
    if is_dated
        && mark == b':'
        && matches!(figures.len(), 1 | 2)
        && !matches!(rest, [b':' | b'.', b'0'..=b'9', ..])
        && ends_word(rest)
    {
        *text = rest;
        return Some(number(figures) * 1_000_000);
    }
    let is_fraction = match (mark, figures.len()) {
        (_, 0) => false,
        (b'.', _) | (_, 3 | 6 | 9) => true,
        // Otherwise it may be the next of several columns.
        _ => mark == b',' && rest.first() != Some(&mark),
    };
    let kept = &figures[..figures.len().min(9)];
    is_fraction.then(|| {
        *text = rest;
        number(kept) * 10u32.pow(9 - kept.len() as u32)
    })
}

/// The hour of the day, if AM or PM follows. Newer Javas put a narrow no-break space before it.
#[inline(always)]
fn twelve_hour(hour: u32, text: &mut &[u8]) -> Option<u32> {
    let ([b' ', rest @ ..] | [0xc2, 0xa0, rest @ ..] | [0xe2, 0x80, 0xaf, rest @ ..] | rest) = *text;
    let ([half @ (b'A' | b'P'), b'M', rest @ ..] | [half @ (b'a' | b'p'), b'm', rest @ ..]) = rest else { return None };
    (hour <= 12 && ends_word(rest)).then(|| {
        *text = rest;
        hour % 12 + if half.eq_ignore_ascii_case(&b'p') { 12 } else { 0 }
    })
}

/// `6:30`, `25:10:00` or `6:30:00.5 PM`.
pub(crate) fn time_of_day(mut text: &[u8]) -> Option<Nanos> {
    let has_colon = text.iter().take(4).any(|byte| *byte == b':');
    let clock = clock(&mut text, false, false).filter(|_| has_colon && text.is_empty())?;
    Some(Nanos::from(clock.second) * SECOND + Nanos::from(clock.nanos))
}

/// From an English name, or three or more of its first letters.
pub(crate) fn month(word: &[u8]) -> Option<u32> {
    const MONTHS: [&str; 12] = [
        "january",
        "february",
        "march",
        "april",
        "may",
        "june",
        "july",
        "august",
        "september",
        "october",
        "november",
        "december",
    ];
    Some(MONTHS.iter().position(|name| abbreviates(word, name))? as u32 + 1)
}

fn is_weekday(word: &[u8]) -> bool {
    ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
        .iter()
        .any(|name| abbreviates(word, name))
}

#[inline]
fn abbreviates(word: &[u8], name: &str) -> bool {
    word.len() >= 3 && name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
}

/// As strftime has it, two digits are a year from 1969 to 2068.
fn full_year(figures: &[u8]) -> Option<u32> {
    match figures.len() {
        4 => Some(number(figures)),
        2 => Some(number(figures) + if number(figures) < 69 { 2000 } else { 1900 }),
        _ => None,
    }
}

fn skip_ordinal(text: &mut &[u8]) {
    if let [b's', b't', rest @ ..] | [b'n' | b'r', b'd', rest @ ..] | [b't', b'h', rest @ ..] = *text {
        *text = rest;
    }
}

/// The one or two signs between the parts of a date.
#[inline(always)]
fn signs<'a>(text: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = match text {
        [b' ' | b',' | b'.', b' ', ..] => 2,
        [b' ' | b'-' | b'/' | b'.', ..] => 1,
        _ => return None,
    };
    text.split_off(..len)
}

#[inline(always)]
fn short(figures: &[u8]) -> Option<u32> {
    matches!(figures.len(), 1 | 2).then(|| number(figures))
}

#[inline(always)]
pub(super) fn digits<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    text.split_off(..text.iter().take_while(|byte| byte.is_ascii_digit()).count()).unwrap_or_default()
}

fn letters<'a>(text: &mut &'a [u8]) -> &'a [u8] {
    text.split_off(..text.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()).unwrap_or_default()
}

/// Of at most nine digits.
#[inline(always)]
pub(super) fn number(digits: &[u8]) -> u32 {
    digits.iter().fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'))
}

#[inline(always)]
pub(super) fn ends_word(rest: &[u8]) -> bool {
    !rest.first().is_some_and(|byte| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_'))
}
