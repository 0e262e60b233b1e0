//! Text that people compare by its value, though it is no plain number: durations, sizes, addresses and hexadecimal numbers.

use std::net::IpAddr;

use super::Number;
use crate::time::Nanos;

/// Longer text is none of them. A hash of 512 bits fits.
const LONGEST: usize = 130;

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Measure {
    Duration(Nanos),
    /// A size in bytes, or a hexadecimal number.
    Number(Number),
    /// The decimal digits of a hexadecimal number of over 64 bits.
    Digits(Vec<u8>),
    Address(IpAddr),
}

impl Measure {
    /// Reads all of `text`. Most words are ruled out by their first byte.
    #[inline]
    pub fn read(text: &[u8]) -> Option<Measure> {
        match text.first()? {
            b'0'..=b'9' | b'-' | b':' => Measure::read_likely(text),
            b'a'..=b'f' | b'A'..=b'F' if text.get(4) == Some(&b':') => Measure::read_likely(text),
            _ => None,
        }
    }

    fn read_likely(text: &[u8]) -> Option<Measure> {
        match text {
            _ if text.len() > LONGEST => None,
            [b'0', b'x' | b'X', digits @ ..] => hexadecimal(digits),
            // These are more often the start of a hash.
            [digits @ .., b'd' | b'B'] if digits.len() > 4 && digits.iter().all(u8::is_ascii_digit) => None,
            _ => size(text).or_else(|| duration(text)).or_else(|| address(text)),
        }
    }
}

fn address(text: &[u8]) -> Option<Measure> {
    text.iter().take(5).find(|byte| matches!(byte, b'.' | b':'))?;
    str::from_utf8(text).ok()?.parse().ok().map(Measure::Address)
}

fn hexadecimal(digits: &[u8]) -> Option<Measure> {
    let text =
        str::from_utf8(digits).ok().filter(|_| !digits.is_empty() && digits.iter().all(u8::is_ascii_hexdigit))?;
    if let Ok(value) = u64::from_str_radix(text, 16) {
        return Some(Measure::Number(Number::Int(value.into())));
    }
    // Eighteen decimal digits in each, the lowest first.
    const BASE: u64 = 10u64.pow(18);
    let mut limbs = vec![0u64];
    for digit in text.chars() {
        let mut carry = u64::from(digit.to_digit(16)?);
        for limb in &mut limbs {
            (carry, *limb) = ((*limb * 16 + carry) / BASE, (*limb * 16 + carry) % BASE);
        }
        limbs.extend((carry > 0).then_some(carry));
    }
    let decimal: String = limbs.iter().rev().map(|limb| format!("{limb:018}")).collect();
    Some(Measure::Digits(decimal.trim_start_matches('0').into()))
}

/// Takes a number and its unit off the front. A comma is a decimal mark, unless three digits follow it.
fn amount<'a>(text: &mut &'a [u8]) -> Option<(f64, &'a [u8])> {
    let figures = text.split_off(..text.iter().take_while(|byte| matches!(byte, b'0'..=b'9' | b'.' | b',')).count())?;
    *text = text.strip_prefix(b" ").unwrap_or(text);
    let unit =
        text.split_off(..text.iter().take_while(|byte| byte.is_ascii_alphabetic() || !byte.is_ascii()).count())?;
    let number = match figures {
        _ if unit.is_empty() => None,
        _ if figures.contains(&b',') => super::cell::Decimal::Point.read_any(figures),
        _ => Number::parse(figures),
    };
    Some((number?.as_f64(), unit))
}

/// Each unit is 1,024 of the one before, as in the options. That also keeps the order of sizes that were rounded by thousands.
fn size(mut text: &[u8]) -> Option<Measure> {
    let (number, unit) = amount(&mut text).filter(|_| text.is_empty())?;
    let power = match unit {
        b"B" | b"byte" | b"bytes" => 0,
        // A small `m` alone is minutes.
        b"m" => return None,
        [prefix] | [prefix, b'B' | b'b' | b'i'] | [prefix, b'i', b'B' | b'b'] => {
            b"KMGTP".iter().position(|known| known.eq_ignore_ascii_case(prefix))? + 1
        }
        _ => return None,
    };
    Some(Measure::Number(Number::Float(number * 1024f64.powi(power as i32)).normalized()))
}

fn duration(text: &[u8]) -> Option<Measure> {
    let (sign, mut text) = text.strip_prefix(b"-").map_or((1, text), |rest| (-1, rest));
    let mut length: Nanos = 0;
    loop {
        let (number, unit) = amount(&mut text)?;
        let nanos = match str::from_utf8(unit).ok()? {
            "ns" => 1.0,
            "us" | "\u{b5}s" | "\u{3bc}s" => 1e3,
            "ms" => 1e6,
            "s" | "sec" | "secs" | "second" | "seconds" => 1e9,
            "m" | "min" | "mins" | "minute" | "minutes" => 60e9,
            "h" | "hr" | "hour" | "hours" => 3600e9,
            "d" | "day" | "days" => 86_400e9,
            _ => return None,
        };
        length = length.saturating_add((number * nanos).round() as Nanos);
        match text {
            [] => return Some(Measure::Duration(sign * length)),
            // Days come once, and `1d2d3d` is a hash.
            _ if unit == b"d" && text.ends_with(b"d") => return None,
            [b' ', rest @ ..] | rest => text = rest,
        }
    }
}
