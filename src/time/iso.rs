//! A short path for the commonest spelling, ISO 8601 with a numeric offset or none. It gives what the grammar would.

use std::cell::Cell;

use super::calendar::{self, DAY_SECONDS};
use super::{Stamp, Zone};

#[inline(always)]
fn two(tens: u8, ones: u8) -> Option<u32> {
    let (tens, ones) = (tens.wrapping_sub(b'0'), ones.wrapping_sub(b'0'));
    (tens < 10 && ones < 10).then(|| u32::from(tens) * 10 + u32::from(ones))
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
pub(super) fn date_and_time(text: &[u8], date: &LastDate) -> Option<Stamp> {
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

#[inline(always)]
fn finish(midnight: i64, hour: u32, minute: u32, second: u32, rest: &[u8]) -> Option<Stamp> {
    let (nanos, rest) = fraction(rest)?;
    // A leap second sorts after all of the second before it.
    let (second, nanos) = if second == 60 { (59, 999_999_999) } else { (second, nanos) };
    let is_valid = (hour < 24 && minute < 60 && second < 60) || (hour, minute, second, nanos) == (24, 0, 0, 0);
    let zone = match *rest {
        [b'Z' | b'z'] => Zone::Offset(0),
        [] => Zone::Local,
        [sign @ (b'+' | b'-'), h0, h1, b':', m0, m1] => {
            let minutes =
                two(h0, h1).filter(|hours| *hours < 24)? * 60 + two(m0, m1).filter(|minutes| *minutes < 60)?;
            Zone::Offset(minutes as i32 * if sign == b'-' { -60 } else { 60 })
        }
        _ => return None,
    };
    is_valid.then_some(Stamp {
        seconds: midnight + i64::from(hour * 3600 + minute * 60 + second),
        nanos,
        zone,
        has_year: true,
    })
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
