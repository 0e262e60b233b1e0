//! `sequence = true`: the first key is a counter, so the next event can be told on sight.

use crate::event::Number;
use crate::key::Axis;

/// A group's `line` says all that there is to know: it is the key of the last event released, or 0 if there is none.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Sequence {
    pub axis: Axis,
    pub start: Option<i128>,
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
    fn value(self, prefix: u128) -> Option<i128> {
        match self.axis.value(self.axis.position(prefix)) {
            Number::Int(value) => Some(value),
            Number::Float(_) => None,
        }
    }

    /// A floor that lets through every key whose first part is up to `value`.
    fn floor_through(self, value: i128) -> u128 {
        self.axis.just_past(self.axis.position_of(Number::Int(value)))
    }

    /// The floor once `line` has been released.
    pub(super) fn floor_after(self, line: u128) -> u128 {
        match (line, self.value(line)) {
            (0, _) => 0,
            (_, Some(last)) => self.floor_through(last + self.step()),
            (_, None) => self.axis.just_past(self.axis.position(line)),
        }
    }

    /// The floor on the arrival of `key`.
    pub(super) fn floor(self, line: u128, key: u128) -> u128 {
        match self.start {
            Some(start) if line == 0 && self.value(key) == Some(start) => self.floor_through(start),
            _ => self.floor_after(line),
        }
    }

    /// What is skipped if `key` leaves next. Nothing before `sequence_start` is ever awaited.
    pub(super) fn gap(self, line: u128, key: u128) -> Option<Gap> {
        let step = self.step();
        let after_line = if line == 0 { None } else { Some(self.value(line)? + step) };
        let first = after_line.into_iter().chain(self.start).max_by_key(|value| value * step)?;
        let last = self.value(key)? - step;
        (first * step <= last * step).then_some(Gap { first, last })
    }
}
