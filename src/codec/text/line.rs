//! Finds the times in one line of a log, and says where each stands.

use std::borrow::Cow;

use crate::time::grammar::{self, Found};
use crate::time::{DateOrder, Spelling, epoch_in_line};

/// A time further in is not that of the line, unless it is in a field.
const REACH: usize = 256;

/// The names of a time field, the most telling first: those of Elastic, journald, Docker, zap, pino, logrus and others.
const TIME_FIELDS: [&[u8]; 14] = [
    b"@timestamp",
    b"__REALTIME_TIMESTAMP",
    b"timestamp",
    b"time",
    b"ts",
    b"@t",
    b"t",
    b"datetime",
    b"asctime",
    b"timeMillis",
    b"eventTime",
    b"Timestamp",
    b"Time",
    b"date",
];

/// Where a time stands inside a line.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Slot {
    pub spelling: Spelling,
    /// The last sign before it, and whether spaces follow that.
    lead: (u8, bool),
    /// How many words come first, or how many cells if it follows a delimiter. A bracket marks the place well enough, so after one they
    /// are not counted.
    pub words: usize,
}

impl Slot {
    pub fn of(before: &[u8], spelling: Spelling) -> Slot {
        let trimmed = before.trim_ascii_end();
        let sign = trimmed.last().copied().filter(u8::is_ascii_punctuation).unwrap_or(0);
        let words = match before.last() {
            _ if sign == b'[' => 0,
            Some(&delimiter @ (b'|' | b';' | b',' | b'\t' | b'>')) => memchr::memchr_iter(delimiter, before).count(),
            _ => before.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty()).count(),
        };
        Slot { spelling, lead: (sign, trimmed.len() < before.len()), words }
    }

    pub fn is_bracketed(self) -> bool {
        self.lead.0 == b'['
    }

    /// Whether a sign stands straight before it, as in `#1714564803`.
    pub fn follows_sign(self) -> bool {
        matches!(self.lead, (1.., false))
    }

    /// Whether both are among the first words, with no sign before them, and one word apart.
    pub fn is_next_to(self, other: Slot) -> bool {
        self.is_like(other)
            && self.lead.0 == 0
            && self.words.abs_diff(other.words) == 1
            && self.words.max(other.words) <= 2
    }

    /// Whether it differs from `other` only in the number of words before it.
    pub fn is_like(self, other: Slot) -> bool {
        (self.spelling, self.lead) == (other.spelling, other.lead)
    }
}

/// A time, and where in its line it starts.
pub(super) type Hit = (usize, Found);

/// The line as it reads: without the colour codes near its start, or the zeros that a truncation leaves before it.
#[inline]
pub(super) fn visible(line: &[u8]) -> Cow<'_, [u8]> {
    let line = &line[line.iter().take_while(|byte| **byte == 0).count()..];
    if memchr::memchr(0x1b, &line[..line.len().min(64)]).is_none() {
        return line.into();
    }
    let mut parts = line[..line.len().min(2 * REACH)].split(|byte| *byte == 0x1b);
    let first = parts.next().unwrap_or_default();
    let after_code =
        |part: &'_ [u8]| part.iter().skip(1).position(u8::is_ascii_alphabetic).map_or(part.len(), |at| at + 2);
    first.iter().chain(parts.flat_map(|part| &part[after_code(part)..])).copied().collect()
}

/// Where a time at the line's very start would begin: after a bracket, a quote, or syslog's priority.
#[inline]
pub(super) fn start(line: &[u8]) -> usize {
    match line {
        [b'[' | b'"' | b'(' | b'*', ..] => 1,
        [b'<', b'0'..=b'9', ..] => {
            let end = line.iter().take(5).position(|byte| *byte == b'>').map_or(0, |at| at + 1);
            end + if line[end..].starts_with(b"1 ") { 2 } else { 0 }
        }
        _ => 0,
    }
}

/// The places near the line's start at which a word or a number begins.
fn beginnings(line: &[u8]) -> impl Iterator<Item = usize> {
    (0..line.len().min(REACH)).filter(|&at| {
        line[at].is_ascii_alphanumeric()
            && !matches!(line[..at], [.., last] if last.is_ascii_alphanumeric() || b"._/".contains(&last))
            && !matches!(line[..at], [.., b'0'..=b'9', b'-'])
    })
}

/// The first date with a time of day, in any of `orders`.
pub(super) fn first_time(line: &[u8], orders: &[DateOrder]) -> Option<Hit> {
    // All but compact times have a colon or a dot between digits, which spares most lines the search.
    let has_clock =
        |four: &[u8]| matches!(four, [b'0'..=b'9', b':' | b'.' | b'T' | b' ' | b'-' | b'_', b'0'..=b'9', b'0'..=b'9']);
    let clock = line[..line.len().min(REACH)].windows(4).position(has_clock)?;
    // A weekday and a date with its month's name are no longer than this.
    beginnings(line).skip_while(|at| at + 32 < clock).find_map(|at| {
        let found = read_at(&line[at..], orders)?;
        (found.spelling != Spelling::ShortYear || !line[..at].ends_with(b" ")).then_some((at, found))
    })
}

#[inline]
pub(super) fn read_at(text: &[u8], orders: &[DateOrder]) -> Option<Found> {
    match orders {
        [] => grammar::in_line(text, DateOrder::DayFirst).filter(|found| found.spelling != Spelling::Figures),
        _ => orders.iter().find_map(|order| grammar::in_line(text, *order)),
    }
}

/// The first epoch number among the first words, or in a cell of its own.
pub(super) fn first_epoch(line: &[u8]) -> Option<Hit> {
    let is_near = |at: &usize| *at < 96 || matches!(line[at - 1], b'|' | b';' | b',' | b'\t' | b'>');
    beginnings(line).filter(is_near).find_map(|at| Some((at, epoch_in_line(&line[at..])?)))
}

/// A time of day among the first words.
pub(super) fn first_clock(line: &[u8]) -> Option<Hit> {
    let hour_end = clock(&line[..line.len().min(64)])?;
    let at = hour_end - line[..hour_end].iter().rev().take_while(|byte| byte.is_ascii_digit()).count();
    Some((at, grammar::clock_in_line(&line[at..])?))
}

/// Whether the line is JSON or logfmt.
#[inline]
pub(super) fn has_fields(line: &[u8]) -> bool {
    let name = line.iter().take(32).take_while(|byte| is_name(**byte)).count();
    line.starts_with(b"{") || (name > 0 && line.get(name) == Some(&b'='))
}

fn is_name(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || matches!(byte, b'_' | b'.' | b'@' | b'-')
}

/// The fields of a JSON or logfmt line that lie no deeper than `most_depth`, whose names are `wanted`, and that hold a time.
pub(super) fn time_fields<'a>(
    line: &'a [u8],
    most_depth: i32,
    orders: &[DateOrder],
    wanted: impl Fn(&[u8]) -> bool,
) -> impl Iterator<Item = (&'a [u8], Hit)> {
    let (mut at, mut depth) = (0, 0i32);
    let names = std::iter::from_fn(move || {
        loop {
            let (start, byte) = (at, *line.get(at)?);
            at += 1;
            match byte {
                b'{' => depth += 1,
                b'}' => depth -= 1,
                b'=' => {
                    return Some((
                        depth,
                        &line[start - line[..start].iter().rev().take(64).take_while(|byte| is_name(**byte)).count()
                            ..start],
                        at,
                    ));
                }
                b'"' => {
                    at += memchr::memchr2(b'"', b'\\', &line[at..])? + 1;
                    while line[at - 1] == b'\\' {
                        at += memchr::memchr2(b'"', b'\\', line.get(at + 1..)?)? + 2;
                    }
                    if let Some(value) = line[at..].trim_ascii_start().strip_prefix(b":") {
                        return Some((depth, &line[start + 1..at - 1], line.len() - value.len()));
                    }
                }
                _ => {}
            }
        }
    });
    names.filter(move |(depth, name, _)| *depth <= most_depth && wanted(name)).filter_map(|(_, name, at)| {
        let value = line[at..].trim_ascii_start();
        // MongoDB wraps its times.
        let value = value.strip_prefix(b"{\"$date\":").unwrap_or(value);
        let value = value.strip_prefix(b"\"").unwrap_or(value);
        Some((name, (line.len() - value.len(), read_at(value, orders).or_else(|| epoch_with_nanos(value))?)))
    })
}

/// An epoch number. Java and Protobuf put the nanoseconds of its second in the next field.
fn epoch_with_nanos(value: &[u8]) -> Option<Found> {
    let mut found = epoch_in_line(value)?;
    let mut parts = value[found.len..].splitn(2, |byte| *byte == b':');
    let name = parts.next()?.strip_prefix(b",").unwrap_or_default().trim_ascii();
    if let Some(nanos) =
        parts.next().filter(|_| found.len == 10 && name.starts_with(b"\"nano")).map(<[u8]>::trim_ascii_start)
    {
        let digits = nanos.iter().take_while(|byte| byte.is_ascii_digit()).take(9);
        found.stamp.nanos = digits.fold(0, |sum, digit| sum * 10 + u32::from(digit - b'0'));
    }
    Some(found)
}

/// The fields whose names only suggest a time: the outer ones, or else those at any depth.
pub(super) fn likely_fields<'a>(line: &'a [u8], orders: &[DateOrder]) -> Vec<&'a [u8]> {
    let suggests = |name: &[u8]| {
        let name = String::from_utf8_lossy(name).to_lowercase();
        name.contains("time") || name.starts_with("epoch") || name == "seconds"
    };
    let within = |depth| time_fields(line, depth, orders, suggests).map(|(name, _)| name).collect::<Vec<_>>();
    [1, i32::MAX].into_iter().map(within).find(|names| !names.is_empty()).unwrap_or_default()
}

pub(super) fn is_usual_field(name: &[u8]) -> bool {
    TIME_FIELDS.iter().any(|known| known.eq_ignore_ascii_case(name))
}

/// The time field with the most telling of the usual names.
pub(super) fn usual_field<'a>(line: &'a [u8], orders: &[DateOrder]) -> Option<(&'a [u8], Hit)> {
    let rank = |name: &[u8]| TIME_FIELDS.iter().position(|known| *known == name);
    time_fields(line, 1, orders, |name| rank(name).is_some()).min_by_key(|(name, _)| rank(name))
}

/// For a line as a container runtime writes it, `TIME stdout P text`: the number of its stream, and whether the stream's next line is
/// more of it. The number is 0 for any other line.
#[inline]
pub(super) fn container_stream(after_time: &[u8]) -> (u8, bool) {
    match after_time.split_first_chunk() {
        Some((b" stdout ", [tag @ (b'P' | b'F')] | [tag @ (b'P' | b'F'), b' ', ..])) => (1, *tag == b'P'),
        Some((b" stderr ", [tag @ (b'P' | b'F')] | [tag @ (b'P' | b'F'), b' ', ..])) => (2, *tag == b'P'),
        _ => (0, false),
    }
}

/// Whether the line is a W3C directive such as `#Date: ...`, which describes the rows below it.
#[inline]
pub(super) fn is_directive(line: &[u8]) -> bool {
    matches!(line, [b'#', b'A'..=b'Z' | b'a'..=b'z', ..])
}

/// Where the line has something that looks like a time of day.
pub(super) fn clock(line: &[u8]) -> Option<usize> {
    let is_clock =
        |text: &[u8]| matches!(text, [b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9', b':', b'0'..=b'5', b'0'..=b'9']);
    // A hardware or IPv6 address goes on.
    let is_address = |at: usize| {
        matches!(line[..at], [.., b'0'..=b'9' | b'a'..=b'f', b':', _])
            && !matches!(line[..at], [.., b'0'..=b'9', b'0'..=b'9', b'0'..=b'9', b':', _])
    };
    line.windows(7)
        .enumerate()
        .position(|(at, text)| is_clock(text) && !is_address(at) && !matches!(line[at + 7..], [b':', _, _, b':', ..]))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::{TimeReader, Zone, calendar::rfc3339};

    fn first(line: &str) -> Option<String> {
        let line = visible(line.as_bytes());
        let (at, Found { stamp, len, .. }) = first_time(&line, &[])?;
        assert_eq!(
            TimeReader::default().stamp(&line[at..at + len], DateOrder::Any),
            Some(stamp),
            "a time reads otherwise alone"
        );
        let iso = rfc3339(if stamp.has_year { stamp } else { stamp.in_year(1999)? }.rough());
        Some(if matches!(stamp.zone, Zone::Offset(_)) { iso } else { iso.replace('Z', "") })
    }

    #[test]
    fn reads_the_first_time_in_a_line() {
        for (line, wanted) in [
            ("2024-05-01T12:00:03.25+02:00 up since 2020-01-01T00:00Z", "2024-05-01T10:00:03.250Z"),
            ("2024-05-01T12:00 short", "2024-05-01T12:00:00"),
            ("2024-05-01 12:00:03,978 - INFO", "2024-05-01T12:00:03.978"),
            ("20240501-9:5:3:95|sync", "2024-05-01T09:05:03.095"),
            ("311:X 01 May 12:00:03.120 # +sdown", "1999-05-01T12:00:03.120"),
            ("05/01-12:00:03.250 [**]", "1999-05-01T12:00:03.250"),
            ("2024-05-01 08:00:03 US/Eastern x", "2024-05-01T12:00:03Z"),
            ("2024-05-01 07:00:03 Etc/GMT+5 x", "2024-05-01T12:00:03Z"),
            ("2024-05-01 12:00:03 Japan won", "2024-05-01T12:00:03"),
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
            ("May  1 12:00:02 2001:db8::1 sshd", "1999-05-01T12:00:02"),
            ("May  1 12:00:02 PDT: up", "1999-05-01T19:00:02Z"),
            ("E0501 12:00:03.250000    1 a.go:10]", "1999-05-01T12:00:03.250"),
            ("05-01 12:00:03.250  1702  2395 D Tag:", "1999-05-01T12:00:03.250"),
            ("20240501.120003,250:DEBUG", "2024-05-01T12:00:03.250"),
            ("2024.05.01-12.00.03.25 x", "2024-05-01T12:00:03.250"),
            ("2024-May-01 12:00:03 x", "2024-05-01T12:00:03"),
            ("2024-122T12:00:03 x", "2024-05-01T12:00:03"),
            ("01 May 24 12:00:03 x", "2024-05-01T12:00:03"),
            ("\x1b[32mMay 1 \x1b[0m\x1b[1;33m12:00:03\x1b[0m x", "1999-05-01T12:00:03"),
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
            "05-01 12:00:00",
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
