//! Numbers by value: 64-bit integers exactly, the rest as doubles. A longer integer keeps its digits as a [`LongInteger`].

use std::fmt;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Number {
    Int(i128),
    /// Never NaN.
    Float(f64),
}

/// Below this, a double holds every integer.
const EXACT_IN_DOUBLE: u64 = 1 << 53;

impl Number {
    /// Reads a decimal number, which may have a sign, a fraction and an exponent.
    #[inline(always)]
    pub fn parse(text: &[u8]) -> Option<Number> {
        let (negative, digits) = match text {
            [b'-', digits @ ..] => (true, digits),
            _ => (false, text),
        };
        if !(1..=19).contains(&digits.len()) {
            return Number::parse_rare(text);
        }
        let (mut mantissa, mut point) = (0u64, None);
        for (at, &byte) in digits.iter().enumerate() {
            match byte {
                b'0'..=b'9' => mantissa = mantissa * 10 + u64::from(byte - b'0'),
                b'.' if point.is_none() && at > 0 => point = Some(at),
                _ => return Number::parse_rare(text),
            }
        }
        match point {
            None if !negative => Some(Number::Int(mantissa.into())),
            None if mantissa <= 1 << 63 => Some(Number::Int(-i128::from(mantissa))),
            // Both sides are exact, so the quotient is correctly rounded.
            Some(point) if mantissa < EXACT_IN_DOUBLE => {
                const POWERS: [f64; 18] =
                    [1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17];
                let value = mantissa as i64 as f64 / POWERS[digits.len() - point - 1];
                Some(Number::Float(if negative { -value } else { value }))
            }
            _ => Number::parse_rare(text),
        }
    }

    fn parse_rare(text: &[u8]) -> Option<Number> {
        // Rust would also read words such as "inf".
        if !text.iter().all(|byte| matches!(byte, b'0'..=b'9' | b'+' | b'-' | b'.' | b'e' | b'E')) {
            return None;
        }
        let text = str::from_utf8(text).ok()?;
        match text.parse::<i128>() {
            Ok(value) if (i64::MIN.into()..=u64::MAX.into()).contains(&value) => Some(Number::Int(value)),
            _ => text.parse().ok().map(Number::Float),
        }
    }

    #[inline]
    pub fn as_f64(self) -> f64 {
        match self {
            Number::Int(value) => i64::try_from(value).map_or_else(|_| wide_to_f64(value), |small| small as f64),
            Number::Float(value) => value,
        }
    }

    /// An integer if the value is one that fits 64 bits, however it was written.
    pub fn normalized(self) -> Number {
        match self {
            Number::Float(value) if value.fract() == 0.0 && (i64::MIN as f64..=u64::MAX as f64).contains(&value) => {
                Number::Int(value as i128)
            }
            other => other,
        }
    }

    /// Whether `as_f64` loses nothing.
    #[inline]
    pub fn fits_double(self) -> bool {
        !matches!(self, Number::Int(value) if value.unsigned_abs() > EXACT_IN_DOUBLE.into())
    }

    pub fn write_json(self, out: &mut Vec<u8>) {
        match self {
            Number::Int(value) => super::json::write_plain(&value, out),
            Number::Float(value) => super::json::write_plain(&value, out),
        }
    }
}

/// An integer that does not fit 64 bits, such as a SIM card's number.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct LongInteger {
    pub is_negative: bool,
    /// With no leading zero.
    pub digits: Box<[u8]>,
    pub nearest: f64,
}

impl LongInteger {
    pub const LEAST_LEN: usize = 20;

    #[inline]
    pub fn parse(text: &[u8]) -> Option<Box<LongInteger>> {
        if text.len() < LongInteger::LEAST_LEN { None } else { LongInteger::parse_digits(text) }
    }

    #[cold]
    fn parse_digits(text: &[u8]) -> Option<Box<LongInteger>> {
        let digits = text.strip_prefix(b"-").or(text.strip_prefix(b"+")).unwrap_or(text);
        let Number::Float(nearest) = Number::parse(text).filter(|_| is_integer(digits))? else { return None };
        let digits = digits.iter().copied().skip_while(|digit| *digit == b'0').collect();
        Some(Box::new(LongInteger { is_negative: nearest < 0.0, digits, nearest }))
    }

    pub fn write_json(&self, out: &mut Vec<u8>) {
        out.extend(self.is_negative.then_some(b'-'));
        out.extend_from_slice(&self.digits);
    }
}

/// Whether a number is written as a whole one.
pub(crate) fn is_integer(text: &[u8]) -> bool {
    text.strip_prefix(b"-").unwrap_or(text).iter().all(u8::is_ascii_digit)
}

/// Out of line, or the compiler makes the slow conversion for every number.
#[cold]
#[inline(never)]
fn wide_to_f64(value: i128) -> f64 {
    value as f64
}

impl fmt::Display for Number {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Number::Int(value) => value.fmt(f),
            Number::Float(value) => value.fmt(f),
        }
    }
}
