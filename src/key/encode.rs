//! The byte-comparable encoding. Snapshots store it, so it cannot change without a migration.
//!
//! A value is a tag, which orders the kinds, and a body. No encoding is a prefix of another, so keys can be joined, and
//! inverting every byte reverses their order.

use std::cmp::Ordering;
use std::net::IpAddr;

use super::Value;
use crate::event::{LongInteger, Number};
use crate::time::Nanos;

/// Nulls are never inverted: their place in the output is absolute.
pub(crate) const NULL_FIRST: u8 = 0x00;
pub(crate) const NULL_LAST: u8 = 0xff;
pub(super) const FALSE: u8 = 0x10;
pub(super) const TRUE: u8 = 0x11;
pub(super) const NUMBER: u8 = 0x20;
const DURATION: u8 = 0x24;
const ADDRESS: u8 = 0x28;
pub(super) const TIME: u8 = 0x30;
pub(super) const TEXT: u8 = 0x40;

/// The tag, the nearest double, and how far an integer lies from that double.
pub(crate) const NUMBER_LEN: usize = 11;
/// The tag and 72 bits of nanoseconds.
pub(crate) const TIME_LEN: usize = 10;

/// In place of how far a [`LongInteger`] lies from its double, these say on which side. Its digits follow.
const BELOW: i16 = i16::MIN;
const ABOVE: i16 = i16::MAX;
/// An amount is exact below this, which leaves room for the sum of many.
const EXACT_AMOUNTS: f64 = (1u128 << 100) as f64;
const TIME_BIAS: Nanos = 1 << 71;
const SIGN: u64 = 1 << 63;

#[inline(always)]
pub(crate) fn write(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(NULL_FIRST),
        Value::Bool(false) => out.push(FALSE),
        Value::Bool(true) => out.push(TRUE),
        Value::Number(value) => out.extend_from_slice(&number(*value).to_be_bytes()[..NUMBER_LEN]),
        Value::Long(value) => write_long(value, out),
        Value::Duration(length) => out.extend([DURATION].iter().chain(&time(*length).to_be_bytes()[1..TIME_LEN])),
        Value::Address(IpAddr::V4(address)) => out.extend([ADDRESS, 4].into_iter().chain(address.octets())),
        Value::Address(IpAddr::V6(address)) => out.extend([ADDRESS, 6].into_iter().chain(address.octets())),
        Value::Time(value) => out.extend_from_slice(&time(*value).to_be_bytes()[..TIME_LEN]),
        Value::Text(text) => write_text(text, out),
    }
}

/// Zero ends the text, so the bytes 0 and 1 are written as 1 1 and 1 2.
#[inline]
pub(super) fn write_text(text: &[u8], out: &mut Vec<u8>) {
    out.push(TEXT);
    if text.iter().fold(u8::MAX, |least, byte| least.min(*byte)) > 1 {
        out.extend_from_slice(text);
    } else {
        for &byte in text {
            match byte {
                0 | 1 => out.extend_from_slice(&[1, byte + 1]),
                _ => out.push(byte),
            }
        }
    }
    out.push(0);
}

/// Reads the body of a text, and returns it with what follows.
pub(super) fn read_text(body: &[u8]) -> (Vec<u8>, &[u8]) {
    let mut bytes = body.iter();
    let mut text = Vec::new();
    while let Some(&byte @ 1..) = bytes.next() {
        text.push(if byte == 1 { bytes.next().map_or(0, |escaped| escaped.wrapping_sub(1)) } else { byte });
    }
    (text, bytes.as_slice())
}

#[cold]
fn write_long(long: &LongInteger, out: &mut Vec<u8>) {
    let nearest = format!("{:.0}", long.nearest.abs());
    let by_size = (long.digits.len(), &long.digits[..]).cmp(&(nearest.len(), nearest.as_bytes()));
    let by_size = if long.nearest.is_finite() { by_size } else { Ordering::Less };
    let side = match if long.is_negative { by_size.reverse() } else { by_size } {
        Ordering::Less => BELOW,
        Ordering::Equal => 0,
        Ordering::Greater => ABOVE,
    };
    out.extend_from_slice(&with_rest(long.nearest, side).to_be_bytes()[..NUMBER_LEN]);
    if side != 0 {
        let (length, flip) = ((long.digits.len() as u32).to_be_bytes(), if long.is_negative { 0xff } else { 0 });
        out.extend(length.iter().chain(&long.digits).map(|byte| byte ^ flip));
    }
}

/// Writes the number that `encoded` starts with as JSON, and returns what follows it.
pub(super) fn number_to_json<'a>(encoded: &'a [u8], out: &mut Vec<u8>) -> &'a [u8] {
    let ((nearest, rest), after) =
        (split_number(super::prefix(encoded)), encoded.get(NUMBER_LEN..).unwrap_or_default());
    if let (BELOW | ABOVE, Some((length, after))) = (rest, after.split_first_chunk()) {
        let (is_negative, flip) = (nearest < 0.0, if nearest < 0.0 { 0xff } else { 0 });
        let length = u32::from_be_bytes(length.map(|byte| byte ^ flip)) as usize;
        let (digits, after) = after.split_at(length.min(after.len()));
        LongInteger { is_negative, digits: digits.iter().map(|byte| byte ^ flip).collect(), nearest }.write_json(out);
        return after;
    }
    match read_number(super::prefix(encoded)) {
        // A long integer may happen to equal a double, and then has no digits of its own.
        Number::Float(whole) if (1e18..1e40).contains(&whole.abs()) => out.extend(format!("{whole:.0}").bytes()),
        number => number.write_json(out),
    }
    after
}

/// A value to total. It is a [`number`], whose spare bytes keep an integer of up to 30 digits exact.
pub(crate) fn long_amount(long: &LongInteger) -> u128 {
    let exact = str::from_utf8(&long.digits).ok().and_then(|digits| digits.parse::<i128>().ok());
    let rest =
        exact.filter(|_| long.nearest.abs() < EXACT_AMOUNTS).map_or(0, |exact| exact - long.nearest.abs() as i128);
    with_rest(long.nearest, 0).wrapping_add_signed(if long.is_negative { -rest } else { rest })
}

#[inline]
pub(crate) fn read_amount(encoded: u128) -> Number {
    let nearest = split_number(encoded).0;
    let is_long = encoded > number(Number::Int(1 << 64)) || encoded < number(Number::Int(-(1 << 63)));
    if is_long && nearest.abs() < EXACT_AMOUNTS {
        return Number::Int(nearest as i128 + encoded.wrapping_sub(with_rest(nearest, 0)) as i128);
    }
    read_number(encoded)
}

/// Writes an amount, or an encoded time, as JSON.
pub(crate) fn amount_to_json(encoded: u128, out: &mut Vec<u8>) {
    match (encoded >> 120) as u8 {
        TIME => crate::event::Field::Time(read_time(encoded)).write_json(out),
        _ => read_amount(encoded).write_json(out),
    }
}

/// The encoding, in the top bytes.
#[inline]
pub(crate) fn number(value: Number) -> u128 {
    // Adding zero turns -0 into 0.
    let double = value.as_f64() + 0.0;
    let rest = match value {
        Number::Int(exact) if !value.fits_double() => {
            (exact - double as i128).clamp((BELOW + 1).into(), (ABOVE - 1).into()) as i16
        }
        _ => 0,
    };
    with_rest(double, rest)
}

#[inline]
fn with_rest(double: f64, rest: i16) -> u128 {
    let bits = double.to_bits();
    let ordered = if bits & SIGN == 0 { bits | SIGN } else { !bits };
    u128::from(NUMBER) << 120 | u128::from(ordered) << 56 | u128::from(rest as u16 ^ 0x8000) << 40
}

#[inline]
fn split_number(encoded: u128) -> (f64, i16) {
    let ordered = (encoded >> 56) as u64;
    (
        f64::from_bits(if ordered & SIGN == 0 { !ordered } else { ordered ^ SIGN }),
        ((encoded >> 40) as u16 ^ 0x8000) as i16,
    )
}

/// A long integer is read as its double.
pub(crate) fn read_number(encoded: u128) -> Number {
    let (double, rest) = split_number(encoded);
    match Number::Float(double).normalized() {
        Number::Int(near) if !matches!(rest, BELOW | ABOVE) => Number::Int(near + i128::from(rest)),
        _ => Number::Float(double),
    }
}

/// The encoding, in the top bytes.
#[inline]
pub(crate) fn time(value: Nanos) -> u128 {
    u128::from(TIME) << 120 | ((value.clamp(-TIME_BIAS, TIME_BIAS - 1) + TIME_BIAS) as u128) << 48
}

#[inline]
pub(crate) fn read_time(encoded: u128) -> Nanos {
    (encoded << 8 >> 56) as Nanos - TIME_BIAS
}
