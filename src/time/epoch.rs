//! Epoch numbers, read as decimals so that no digit passes through a float.

use super::calendar::INSTANTS;
use super::grammar::{Found, number};
use super::{Nanos, Spelling, Stamp};

/// The discriminant is the power of ten that gives nanoseconds.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unit {
    Seconds = 9,
    Millis = 6,
    Micros = 3,
    Nanos = 0,
}

impl Unit {
    /// From the number of digits before the point.
    fn by_size(digits: i64) -> Unit {
        match digits {
            ..=11 => Unit::Seconds,
            12..=14 => Unit::Millis,
            15..=17 => Unit::Micros,
            _ => Unit::Nanos,
        }
    }
}

/// The digits of the latest instant, in nanoseconds.
const MAX_DIGITS: i64 = 21;

/// Eight or fourteen digits that spell a date from 1970 to 2100. As epoch numbers they would be in 1970, or past 2590.
#[inline]
pub(super) fn compact_date(text: &[u8]) -> Option<Stamp> {
    let is_digits = matches!(text.len(), 8 | 14) && text.iter().all(u8::is_ascii_digit);
    let year = is_digits.then(|| number(&text[..4])).filter(|year| (1970..=2100).contains(year))?;
    let part = |at: usize| text.get(at..at + 2).map_or(0, number);
    let (hour, minute, second) = (part(8), part(10), part(12));
    Stamp::on(Some(year), part(4), part(6), hour * 3600 + minute * 60 + second, 0)
        .filter(|_| hour < 24 && minute < 60 && second < 60)
}

/// The epoch number that a part of a line starts with. So many numbers could be one that it must be from 2001 to 2065.
pub(crate) fn epoch_in_line(text: &[u8]) -> Option<Found> {
    let (whole, rest) = split_digits(text);
    let len = whole.len()
        + rest
            .strip_prefix(b".")
            .map(|rest| split_digits(rest).0.len())
            .filter(|len| *len > 0)
            .map_or(0, |len| len + 1);
    let is_number = matches!(whole.len(), 10 | 13 | 16 | 19)
        && matches!(whole[0], b'1' | b'2')
        && !text.get(len).is_some_and(u8::is_ascii_alphanumeric);
    Some(Found { stamp: Stamp::at(is_number.then(|| parse(&text[..len], None))??), len, spelling: Spelling::Epoch })
}

#[inline]
pub(super) fn parse(text: &[u8], unit: Option<Unit>) -> Option<Nanos> {
    whole(text, unit).or_else(|| decimal(text, unit)).filter(|time| INSTANTS.contains(time))
}

#[inline]
fn whole(text: &[u8], unit: Option<Unit>) -> Option<Nanos> {
    if text.len() > 19 || !matches!(text.first()?, b'1'..=b'9') {
        return None;
    }
    let value =
        text.iter().try_fold(0u64, |value, byte| byte.is_ascii_digit().then(|| value * 10 + u64::from(byte - b'0')))?;
    Some(Nanos::from(value) * Nanos::from(10u32.pow(unit.unwrap_or(Unit::by_size(text.len() as i64)) as u32)))
}

fn split_digits(text: &[u8]) -> (&[u8], &[u8]) {
    text.split_at(text.iter().take_while(|byte| byte.is_ascii_digit()).count())
}

fn decimal(text: &[u8], unit: Option<Unit>) -> Option<Nanos> {
    let (sign, text) = match text {
        [b'-', rest @ ..] => (-1, rest),
        [b'+', rest @ ..] => (1, rest),
        _ => (1, text),
    };
    let (whole, rest) = split_digits(text);
    let (fraction, rest) = rest.strip_prefix(b".").map_or((&[][..], rest), split_digits);
    let exponent: i32 = match rest {
        _ if whole.is_empty() => return None,
        [] => 0,
        [b'e' | b'E', exponent @ ..] => str::from_utf8(exponent).ok()?.parse().ok()?,
        _ => return None,
    };
    let digits = whole.iter().chain(fraction).map(|byte| Nanos::from(byte - b'0'));
    let Some(zeros) = digits.clone().position(|digit| digit != 0) else { return Some(0) };
    let before_point = whole.len() as i64 - zeros as i64 + i64::from(exponent);
    let wanted = before_point + unit.unwrap_or(Unit::by_size(before_point)) as i64;
    let digits = digits.skip(zeros).chain(std::iter::repeat(0)).take(wanted.max(0) as usize);
    (wanted <= MAX_DIGITS).then(|| sign * digits.fold(0, |time, digit| time * 10 + digit))
}
