//! Arithmetic on a first key that is a time or a number.

use super::encode;
use crate::event::Number;
use crate::time::calendar::rfc3339;
use crate::time::{Nanos, spell};

/// A *position* is the encoded first key alone, in the top bytes of a number. A greater one leaves later, in either
/// direction, and a key's prefix is below a position exactly if its first key is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Axis {
    /// Whether the key is a time. If so, values and distances are nanoseconds.
    pub is_time: bool,
    pub descending: bool,
}

impl Axis {
    #[inline]
    fn mask(self) -> u128 {
        if self.is_time { !(u128::MAX >> (8 * encode::TIME_LEN)) } else { !(u128::MAX >> (8 * encode::NUMBER_LEN)) }
    }

    #[inline]
    fn directed(self, encoded: u128) -> u128 {
        if self.descending { encoded ^ self.mask() } else { encoded }
    }

    /// The position of a key with this prefix.
    #[inline]
    pub fn position(self, prefix: u128) -> u128 {
        prefix & self.mask()
    }

    /// The least prefix above every key at this position.
    pub fn just_past(self, position: u128) -> u128 {
        (position | !self.mask()).saturating_add(1)
    }

    #[inline]
    pub fn position_of(self, value: Number) -> u128 {
        self.directed(match value {
            Number::Int(time) if self.is_time => encode::time(time),
            _ => encode::number(value),
        })
    }

    #[inline]
    pub fn value(self, position: u128) -> Number {
        let encoded = self.directed(position);
        if self.is_time { Number::Int(encode::read_time(encoded)) } else { encode::read_number(encoded) }
    }

    /// A position as a number that rises with it. For an ascending time, that is the time.
    #[inline]
    pub fn point(self, position: u128) -> Nanos {
        // The low bytes of a position are clear.
        if self.is_time && !self.descending { encode::read_time(position) } else { (position >> 32) as Nanos }
    }

    #[inline]
    pub fn position_at(self, point: Nanos) -> u128 {
        if self.is_time && !self.descending { encode::time(point) } else { (point as u128) << 32 }
    }

    /// The position that lies `distance` before another.
    #[inline]
    pub fn behind(self, position: u128, distance: Number) -> u128 {
        let value = self.value(position);
        let distance = match distance {
            // Only whole values exist here, so the fraction of a distance changes nothing.
            Number::Float(distance) if self.is_time || !value.fits_double() => Number::Int(distance.min(1e30) as i128),
            other => other,
        };
        self.position_of(match (value, distance) {
            (Number::Int(value), Number::Int(distance)) => {
                Number::Int(if self.descending { value + distance } else { value - distance })
            }
            // Long integers that share a double are told apart only after the position, so they wait for the next double.
            _ if value.as_f64().abs() >= i64::MAX as f64 => Number::Float(match self.descending {
                true => (value.as_f64() + distance.as_f64()).next_up(),
                false => (value.as_f64() - distance.as_f64()).next_down(),
            }),
            _ if self.descending => Number::Float(value.as_f64() + distance.as_f64()),
            _ => Number::Float(value.as_f64() - distance.as_f64()),
        })
    }

    /// How far apart two positions are.
    pub fn distance(self, a: u128, b: u128) -> Number {
        match (self.value(a), self.value(b)) {
            _ if a == b => Number::Int(0),
            (Number::Int(a), Number::Int(b)) => Number::Int((a - b).abs()),
            (a, b) => Number::Float((a.as_f64() - b.as_f64()).abs()),
        }
    }

    pub fn describe(self, position: u128) -> String {
        match self.value(position) {
            Number::Int(time) if self.is_time => rfc3339(time),
            number => number.to_string(),
        }
    }

    pub fn describe_distance(self, distance: Number) -> String {
        let to_the_milli = |length: Nanos| if length > 1_000_000 { length - length % 1_000_000 } else { length };
        match distance {
            Number::Int(length) if self.is_time => spell(to_the_milli(length)),
            Number::Float(length) if self.is_time => spell(to_the_milli(length as Nanos)),
            number => number.to_string(),
        }
    }
}
