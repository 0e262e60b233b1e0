//! `sequence = true`: the first key is a counter, so the next event can be told on sight.

use crate::event::Number;
use crate::key::Axis;

/// A group's `last_key` says all that there is to know: it is the key of the last event released, or 0 if there is none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sequence {
    pub axis: Axis,
    pub start: Option<i128>,
    /// How many values the counter has, if it starts again. Keys are then made to count on, so that the rest need not know.
    pub wrap: Option<i128>,
}

/// Values that were given up on, in the direction of the counter.
pub(super) struct Gap {
    pub first: i128,
    pub last: i128,
}

impl Gap {
    pub fn len(&self) -> u64 {
        u64::try_from(self.first.abs_diff(self.last) + 1).unwrap_or(u64::MAX)
    }
}

impl Sequence {
    fn step(self) -> i128 {
        if self.axis.descending { -1 } else { 1 }
    }

    /// `None` beyond 64 bits, where numbers are doubles and cannot count.
    pub(super) fn value(self, prefix: u128) -> Option<i128> {
        match self.axis.value(self.axis.position(prefix)) {
            Number::Int(value) => Some(value),
            Number::Float(_) => None,
        }
    }

    /// The position of a counter that wraps, in the round that is nearest to the position `furthest`, or to the start if that is 0.
    pub(super) fn unwrapped(self, prefix: u128, furthest: u128) -> Option<u128> {
        let (wrap, value) = (self.wrap?, self.value(prefix)?);
        let near = if furthest == 0 { self.start? } else { self.value(furthest)? };
        let ahead = (value - near + wrap / 2).rem_euclid(wrap) - wrap / 2;
        Some(self.axis.position_of(Number::Int(near + ahead)))
    }

    /// A value as events write it.
    pub(super) fn wrapped(self, value: i128) -> i128 {
        self.wrap.map_or(value, |wrap| value.rem_euclid(wrap))
    }

    /// A key's value, with the sign that makes it rise along the sequence.
    pub(super) fn rank(self, prefix: u128) -> Option<i128> {
        Some(self.value(prefix)? * self.step())
    }

    /// A release bound that lets through every key whose first part is up to `value`.
    fn bound_through(self, value: i128) -> u128 {
        self.axis.just_past(self.axis.position_of(Number::Int(value)))
    }

    /// The release bound once `last_key` has been released.
    pub(super) fn bound_after(self, last_key: u128) -> u128 {
        match (last_key, self.value(last_key)) {
            (0, _) => 0,
            (_, Some(last)) => self.bound_through(last + self.step()),
            (_, None) => self.axis.just_past(self.axis.position(last_key)),
        }
    }

    /// The release bound on the arrival of `key`.
    pub(super) fn release_bound(self, last_key: u128, key: u128) -> u128 {
        match self.start {
            Some(start) if last_key == 0 && self.value(key) == Some(start) => self.bound_through(start),
            _ => self.bound_after(last_key),
        }
    }

    /// What is skipped if `key` leaves next. Nothing before `sequence_start` is ever awaited.
    pub(super) fn gap(self, last_key: u128, key: u128) -> Option<Gap> {
        let step = self.step();
        let after_last = if last_key == 0 { None } else { Some(self.value(last_key)? + step) };
        let first = after_last.into_iter().chain(self.start).max_by_key(|value| value * step)?;
        let last = self.value(key)? - step;
        (first * step <= last * step).then_some(Gap { first, last })
    }
}
