//! Offsets and the names of zones, as they follow a time.

use jiff::tz::{AmbiguousOffset, Offset, TimeZone};
use jiff::{SignedDuration, Timestamp, civil};

use super::grammar::{digits, ends_word, number};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Zone {
    /// None was written.
    Local,
    /// Seconds east of UTC.
    Offset(i32),
    /// The index of a name in [`SHARED_NAMES`].
    Shared(u8),
}

/// Names with one meaning, and their offsets in minutes.
#[rustfmt::skip]
const NAMES: [(&str, i32); 44] = [
    ("UTC", 0), ("GMT", 0), ("UT", 0), ("WET", 0), ("WEST", 60), ("CET", 60), ("CEST", 120), ("MET", 60), ("MEST", 120),
    ("MEZ", 60), ("MESZ", 120), ("EET", 120), ("EEST", 180), ("MSK", 180), ("SAST", 120), ("EAT", 180), ("WAT", 60),
    ("PKT", 300), ("NPT", 345), ("WIB", 420), ("ICT", 420), ("AWST", 480), ("HKT", 480), ("SGT", 480), ("JST", 540),
    ("KST", 540), ("ACST", 570), ("ACDT", 630), ("AEST", 600), ("AEDT", 660), ("NZST", 720), ("NZDT", 780), ("BRT", -180),
    ("NST", -210), ("NDT", -150), ("EDT", -240), ("EST", -300), ("MDT", -360), ("MST", -420), ("PDT", -420), ("PST", -480),
    ("AKDT", -480), ("AKST", -540), ("HST", -600),
];

/// Names that several zones share, or whose meaning has changed. They are listed, since `GET` and `INIT` follow a time as often.
pub(crate) const SHARED_NAMES: [&str; 18] = [
    "CST", "CDT", "IST", "IDT", "BST", "AST", "ADT", "GST", "SST", "CAT", "WIT", "WITA", "ART", "CLT", "COT", "MYT",
    "PHT", "TRT",
];

/// The offset that a zone has at a local time.
pub(crate) enum LocalOffset {
    Certain(i32),
    /// The clocks were put back, so this time came twice.
    Repeated {
        first: i32,
        second: i32,
    },
}

impl LocalOffset {
    /// A time that the clocks skipped takes the offset from before the change.
    pub fn of(zone: &TimeZone, local_seconds: i64) -> Option<LocalOffset> {
        let local =
            civil::date(1970, 1, 1).at(0, 0, 0, 0).checked_add(SignedDuration::from_secs(local_seconds)).ok()?;
        Some(match zone.to_ambiguous_timestamp(local).offset() {
            AmbiguousOffset::Unambiguous { offset } | AmbiguousOffset::Gap { before: offset, .. } => {
                LocalOffset::Certain(offset.seconds())
            }
            AmbiguousOffset::Fold { before, after } => {
                LocalOffset::Repeated { first: before.seconds(), second: after.seconds() }
            }
        })
    }
}

/// A repeated or skipped local hour takes the offset in force before the change.
pub(crate) fn offset_in(zone: &TimeZone, local_seconds: i64) -> Option<i32> {
    LocalOffset::of(zone, local_seconds)
        .map(|(LocalOffset::Certain(offset) | LocalOffset::Repeated { first: offset, .. })| offset)
}

/// The offset that `zone` calls by a shared name, at about this time or in another season.
pub(crate) fn named_in(zone: &TimeZone, name: u8, local_seconds: i64) -> Option<i32> {
    [0, -90, 90, 180].into_iter().find_map(|days| {
        let info = zone.to_offset_info(Timestamp::from_second(local_seconds + days * 86_400).ok()?);
        (info.abbreviation() == SHARED_NAMES[usize::from(name)]).then(|| info.offset().seconds())
    })
}

/// The zone at the start of `text`, and what follows it. Inside a line, a process id or a count often follows a time, so
/// there only offsets that exist are taken.
#[inline(always)]
pub(super) fn read(text: &[u8], local_seconds: i64, is_in_line: bool) -> Option<(Zone, &[u8])> {
    match text {
        [b'Z' | b'z', rest @ ..] | [b' ', b'Z', rest @ ..]
            if !rest.first().is_some_and(u8::is_ascii_alphanumeric) && (text[0] != b' ' || !is_in_line) =>
        {
            Some((Zone::Offset(0), rest))
        }
        [b'+' | b'-', ..] => offset(text, true, is_in_line),
        [b' ', rest @ ..] if matches!(rest, [b'+' | b'-', ..]) => offset(
            rest,
            !is_in_line || matches!(rest, [b'+', ..] | [_, b'0', ..] | [_, _, _, b' ', b'[', ..]),
            is_in_line,
        ),
        [b' ', rest @ ..] | rest if rest.first()?.is_ascii_uppercase() => name(rest, local_seconds, is_in_line),
        _ => None,
    }
}

fn offset(mut text: &[u8], takes_hours_alone: bool, is_in_line: bool) -> Option<(Zone, &[u8])> {
    let sign = if *text.split_off_first()? == b'-' { -1 } else { 1 };
    let (hours, minutes) = match (digits(&mut text), text) {
        (both @ [_, _, _, _], _) => (number(&both[..2]), number(&both[2..])),
        (hours @ [_, _], [b':', b'0'..=b'9', ..]) => {
            text = &text[1..];
            (number(hours), number(Some(digits(&mut text)).filter(|minutes| minutes.len() == 2)?))
        }
        (hours @ [_, _], rest) if takes_hours_alone && ends_word(rest) => (number(hours), 0),
        _ => return None,
    };
    let exists = if is_in_line { hours <= 14 && minutes.is_multiple_of(15) } else { hours < 24 };
    (exists && minutes < 60).then_some((Zone::Offset(sign * (hours * 3600 + minutes * 60) as i32), text))
}

/// The offset that all of a text such as `UTC+2` or `GMT-5:30` gives.
pub(crate) fn from_utc(text: &str) -> Option<Offset> {
    let is_shifted =
        matches!(text.as_bytes(), [b'U', b'T', b'C', b'+' | b'-', ..] | [b'G', b'M', b'T', b'+' | b'-', ..]);
    let (Zone::Offset(seconds), []) = name(text.as_bytes(), 0, true).filter(|_| is_shifted)? else { return None };
    Offset::from_seconds(seconds).ok()
}

/// The offset of the zone whose name in the time zone database `text` starts with.
fn in_database(text: &[u8], local_seconds: i64) -> Option<(Zone, &[u8])> {
    let (name, rest) =
        text.split_at(text.iter().take_while(|byte| byte.is_ascii_alphanumeric() || b"/_-+".contains(byte)).count());
    Some((Zone::Offset(offset_in(&TimeZone::get(str::from_utf8(name).ok()?).ok()?, local_seconds)?), rest))
}

/// `CEST`, `GMT+5:30` or `Europe/Berlin`. Inside a line, a name such as `Japan` is more likely the message.
fn name(text: &[u8], local_seconds: i64, is_in_line: bool) -> Option<(Zone, &[u8])> {
    const AREAS: [&str; 16] = [
        "Africa/",
        "America/",
        "Antarctica/",
        "Arctic/",
        "Asia/",
        "Atlantic/",
        "Australia/",
        "Brazil/",
        "Canada/",
        "Chile/",
        "Etc/",
        "Europe/",
        "Indian/",
        "Mexico/",
        "Pacific/",
        "US/",
    ];
    let (name, rest) = text.split_at(text.iter().take(5).take_while(|byte| byte.is_ascii_uppercase()).count());
    let known = match (name, rest) {
        (b"UTC" | b"GMT", [sign @ (b'+' | b'-'), after @ ..]) => offset(rest, true, false).or_else(|| {
            // The hour has one digit.
            let padded: Vec<u8> = [*sign, b'0'].iter().chain(after.iter().take(5)).copied().collect();
            offset(&padded, true, false).map(|(zone, left)| (zone, &rest[padded.len() - left.len() - 1..]))
        }),
        ([_] | b"US", _) if AREAS.iter().any(|area| text.starts_with(area.as_bytes())) => {
            in_database(text, local_seconds)
        }
        ([.., b'T' | b'C' | b'K' | b'Z' | b'A' | b'B'], _) if ends_word(rest) => {
            let certain =
                NAMES.iter().find(|(known, _)| known.as_bytes() == name).map(|(_, minutes)| Zone::Offset(minutes * 60));
            let shared = || Some(Zone::Shared(SHARED_NAMES.iter().position(|known| known.as_bytes() == name)? as u8));
            certain.or_else(shared).map(|zone| (zone, rest))
        }
        _ => None,
    };
    known.or_else(|| (!is_in_line).then(|| in_database(text, local_seconds))?)
}
