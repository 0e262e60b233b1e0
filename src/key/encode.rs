//! The byte-comparable encoding. Snapshots store it, so it cannot change without a migration.
//!
//! A value is a tag, which orders the kinds, and a body. No encoding is a prefix of another, so keys can be joined, and
//! inverting every byte reverses their order.

use super::Value;
use crate::event::Number;
use crate::now::Nanos;

/// Nulls are never inverted: their place in the output is absolute.
pub(crate) const NULL_FIRST: u8 = 0x00;
pub(crate) const NULL_LAST: u8 = 0xff;
pub(super) const FALSE: u8 = 0x10;
pub(super) const TRUE: u8 = 0x11;
pub(super) const NUMBER: u8 = 0x20;
pub(super) const TIME: u8 = 0x30;
pub(super) const TEXT: u8 = 0x40;

/// The tag, the nearest double, and how far an integer lies from that double.
pub(super) const NUMBER_LEN: usize = 11;
/// The tag and 72 bits of nanoseconds.
pub(crate) const TIME_LEN: usize = 10;

const TIME_BIAS: Nanos = 1 << 71;
const SIGN: u64 = 1 << 63;

#[inline(always)]
pub(crate) fn write(value: &Value<'_>, out: &mut Vec<u8>) {
    match value {
        Value::Null => out.push(NULL_FIRST),
        Value::Bool(false) => out.push(FALSE),
        Value::Bool(true) => out.push(TRUE),
        Value::Number(value) => out.extend_from_slice(&number(*value).to_be_bytes()[..NUMBER_LEN]),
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

/// The encoding, in the top bytes.
#[inline]
pub(crate) fn number(value: Number) -> u128 {
    // Adding zero turns -0 into 0.
    let double = value.as_f64() + 0.0;
    let bits = double.to_bits();
    let ordered = if bits & SIGN == 0 { bits | SIGN } else { !bits };
    let rest = match value {
        Number::Int(exact) if !value.fits_double() => {
            (exact - double as i128).clamp(i16::MIN.into(), i16::MAX.into()) as i16
        }
        _ => 0,
    };
    u128::from(NUMBER) << 120 | u128::from(ordered) << 56 | u128::from(rest as u16 ^ 0x8000) << 40
}

pub(crate) fn read_number(encoded: u128) -> Number {
    let ordered = (encoded >> 56) as u64;
    let double = f64::from_bits(if ordered & SIGN == 0 { !ordered } else { ordered ^ SIGN });
    match Number::Float(double).normalized() {
        Number::Int(near) => Number::Int(near + i128::from(((encoded >> 40) as u16 ^ 0x8000) as i16)),
        float => float,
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
