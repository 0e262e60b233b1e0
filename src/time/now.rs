//! The time, as an argument: nothing in the core reads a clock.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

/// Nanoseconds: since the Unix epoch for an instant, else a length of time.
pub(crate) type Nanos = i128;

pub(crate) const SECOND: Nanos = 1_000_000_000;
pub(crate) const DAY: Nanos = 86_400 * SECOND;

/// The two clocks that a transform may depend on.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Now {
    pub(crate) wall: Nanos,
    pub(crate) waited: Duration,
}

impl Now {
    /// A moment at which the machine's clock shows `wall`, and the stream has been waited on for `waited` in all.
    pub fn new(wall: SystemTime, waited: Duration) -> Now {
        Now { wall: since_epoch(wall), waited }
    }

    /// The machine's clock.
    pub fn wall(&self) -> SystemTime {
        let distance =
            Duration::new((self.wall / SECOND).unsigned_abs() as u64, (self.wall % SECOND).unsigned_abs() as u32);
        let time = if self.wall < 0 { UNIX_EPOCH.checked_sub(distance) } else { UNIX_EPOCH.checked_add(distance) };
        time.unwrap_or(UNIX_EPOCH)
    }

    /// The clock of holds and deadlines. It never goes back, and stands still for regular files and while a sink blocks.
    pub fn waited(&self) -> Duration {
        self.waited
    }
}

/// Reads the machine's clock. No transform does: each is given a [`Now`].
pub(crate) fn wall_clock() -> Nanos {
    since_epoch(SystemTime::now())
}

pub(crate) fn since_epoch(time: SystemTime) -> Nanos {
    match time.duration_since(SystemTime::UNIX_EPOCH) {
        Ok(after) => nanos(after),
        Err(before) => -nanos(before.duration()),
    }
}

pub(crate) fn nanos(duration: Duration) -> Nanos {
    duration.as_nanos() as Nanos
}

/// Saturates at zero and at 584 years.
pub(crate) fn duration(nanos: Nanos) -> Duration {
    Duration::from_nanos(nanos.clamp(0, u64::MAX.into()) as u64)
}

/// A length of time as people write it: `1m 30s`.
pub(crate) fn spell(length: Nanos) -> String {
    let length = jiff::SignedDuration::new((length / SECOND) as i64, (length % SECOND) as i32);
    format!("{length:#}")
}
