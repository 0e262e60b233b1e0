//! ISO 8601, with the liberties that logs take: a space for the `T`, a space before the offset, `UTC` for `Z`.

use std::cell::Cell;

use super::calendar::{self, DAY_SECONDS, Reading};

#[inline(always)]
fn two(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens) * 10 + u32::from(ones))
}

#[inline(always)]
fn midnight([y0, y1, y2, y3, m0, m1, d0, d1]: [u8; 8]) -> Option<i64> {
    Some(calendar::days(two(y0, y1)? * 100 + two(y2, y3)?, two(m0, m1)?, two(d0, d1)?)? * DAY_SECONDS)
}

/// Checks eight bytes against a pattern in which `0` is any digit and `?` is anything. Byte `i` of the result is then
/// the number that the digits at `i` and `i + 1` make.
#[inline(always)]
fn pairs(text: [u8; 8], pattern: &[u8; 8]) -> Option<[u8; 8]> {
    let each = |value: fn(u8) -> u8| u64::from_le_bytes(pattern.map(value));
    let digits =
        (u64::from_le_bytes(text) ^ u64::from_le_bytes(*pattern)) & each(|byte| if byte == b'?' { 0 } else { 0xff });
    // A byte that is too large sets its top bit.
    let excess = digits | digits.wrapping_add(each(|byte| if byte == b'0' { 0x7f - 9 } else { 0x7f }));
    (excess & each(|_| 0x80) == 0).then(|| (digits * 10 + (digits >> 8)).to_le_bytes())
}

/// A year and month as they were written, and a day.
type WrittenDate = ([u8; 8], u32);

/// The date that was read last, and its midnight.
#[derive(Default)]
pub(crate) struct LastDate(Cell<Option<(WrittenDate, i64)>>);

impl LastDate {
    #[inline(always)]
    fn midnight(&self, date @ (year_and_month, day): WrittenDate) -> Option<i64> {
        if self.0.get().is_none_or(|(last, _)| last != date) {
            let [century, _, year, _, _, month, ..] = pairs(year_and_month, b"0000-00-")?.map(u32::from);
            self.0.set(Some((date, calendar::days(century * 100 + year, month, day)? * DAY_SECONDS)));
        }
        self.0.get().map(|(_, midnight)| midnight)
    }
}

/// `2024-05-01T12:00`, and what may follow it.
#[inline(always)]
pub(super) fn date_and_time(text: &[u8], date: &LastDate) -> Option<Reading> {
    let (first, rest) = text.split_first_chunk()?;
    let (second @ [_, _, b'T' | b't' | b' ', ..], rest) = rest.split_first_chunk::<8>()? else { return None };
    let [day, _, _, hour, _, _, minute, _] = pairs(*second, b"00?00:00")?.map(u32::from);
    let (second, rest) = match *rest {
        [b':', s0, s1, ref rest @ ..] => (two(s0, s1)?, rest),
        [b'.' | b',', ..] => return None,
        _ => (0, rest),
    };
    finish(date.midnight((*first, day))?, hour, minute, second, rest)
}

/// Also a date alone, and the basic form `20240501T120000`.
pub(super) fn any(text: &[u8]) -> Option<Reading> {
    match *text {
        [y0, y1, y2, y3, b'-', m0, m1, b'-', d0, d1] => {
            finish(midnight([y0, y1, y2, y3, m0, m1, d0, d1])?, 0, 0, 0, &[])
        }
        [y0, y1, y2, y3, m0, m1, d0, d1, b'T' | b't', h0, h1, n0, n1, s0, s1, ref rest @ ..] => {
            finish(midnight([y0, y1, y2, y3, m0, m1, d0, d1])?, two(h0, h1)?, two(n0, n1)?, two(s0, s1)?, rest)
        }
        _ => date_and_time(text, &LastDate::default()),
    }
}

#[inline(always)]
fn finish(midnight: i64, hour: u32, minute: u32, second: u32, rest: &[u8]) -> Option<Reading> {
    let (nanos, rest) = fraction(rest)?;
    // A leap second sorts after all of the second before it.
    let (second, nanos) = if second == 60 { (59, 999_999_999) } else { (second, nanos) };
    let is_valid = (hour < 24 && minute < 60 && second < 60) || (hour, minute, second, nanos) == (24, 0, 0, 0);
    let offset = match rest {
        [b'Z' | b'z'] => Some(0),
        [] => None,
        _ => Some(offset(rest)?),
    };
    is_valid.then_some(Reading { seconds: midnight + i64::from(hour * 3600 + minute * 60 + second), nanos, offset })
}

#[inline(always)]
fn fraction(text: &[u8]) -> Option<(u32, &[u8])> {
    const SCALE: [u32; 10] = [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1000, 100, 10, 1];
    if let Some(micros) = text.first_chunk()
        && let Some([_, high, _, middle, _, low, ..]) = pairs(*micros, b".000000?")
        && !micros[7].is_ascii_digit()
    {
        return Some(((u32::from(high) * 10_000 + u32::from(middle) * 100 + u32::from(low)) * 1000, &text[7..]));
    }
    let [b'.' | b',', digits @ ..] = text else { return Some((0, text)) };
    let (mut value, mut count) = (0, 0);
    for digit in digits.iter().take(9).map(|byte| byte.wrapping_sub(b'0')).take_while(|digit| *digit < 10) {
        (value, count) = (value * 10 + u32::from(digit), count + 1);
    }
    let finer = if count == 9 { digits[9..].iter().take_while(|byte| byte.is_ascii_digit()).count() } else { 0 };
    (count > 0).then(|| (value * SCALE[count], &digits[count + finer..]))
}

fn offset(text: &[u8]) -> Option<i32> {
    let text = text.strip_prefix(b" ").unwrap_or(text);
    // Go ends a time with its offset and then the zone's name, and Java with the name in brackets.
    let end = text.iter().position(|byte| matches!(byte, b' ' | b'[')).unwrap_or(text.len());
    let is_name = match &text[end..] {
        [] => true,
        [b' ', name @ ..] => (2..=5).contains(&name.len()) && name.iter().all(u8::is_ascii_uppercase),
        [_, name @ .., b']'] => !name.contains(&b' '),
        _ => false,
    };
    let (sign, hours, minutes) = match text[..end] {
        [b'Z' | b'z'] | [b'U', b'T', b'C'] | [b'G', b'M', b'T'] => (b'+', 0, 0),
        [sign @ (b'+' | b'-'), h0, h1] => (sign, two(h0, h1)?, 0),
        [sign @ (b'+' | b'-'), h0, h1, m0, m1] | [sign @ (b'+' | b'-'), h0, h1, b':', m0, m1] => {
            (sign, two(h0, h1)?, two(m0, m1)?)
        }
        _ => return None,
    };
    let seconds = (hours * 3600 + minutes * 60) as i32;
    (is_name && hours < 24 && minutes < 60).then_some(if sign == b'-' { -seconds } else { seconds })
}
