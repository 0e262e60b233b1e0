//! The limit on how often one kind of warning is logged.

use std::time::Duration;

use super::{Nanos, nanos, wall_clock};

/// Lets the first few warnings through at once, and then one for each interval, which says how many were left out.
#[derive(Debug)]
pub(crate) struct RateLimit {
    /// How many more may come at once.
    burst: u64,
    interval: Nanos,
    last: Nanos,
    /// How many have been left out since the last.
    pub suppressed: u64,
    /// Whether a trouble was told of, and its end not yet.
    is_open: bool,
}

impl Default for RateLimit {
    fn default() -> RateLimit {
        RateLimit::new(1, Duration::from_secs(10))
    }
}

impl RateLimit {
    pub fn new(burst: u64, interval: Duration) -> RateLimit {
        RateLimit { burst, interval: nanos(interval), last: 0, suppressed: 0, is_open: false }
    }

    /// Whether a message may be logged when the machine's clock shows `wall`. If so, how many were left out before it.
    pub fn admit(&mut self, wall: Nanos) -> Option<u64> {
        if self.burst == 0 && (wall - self.last).abs() < self.interval {
            self.suppressed += 1;
            return None;
        }
        (self.burst, self.last, self.is_open) = (self.burst.saturating_sub(1), wall, true);
        Some(std::mem::take(&mut self.suppressed))
    }

    pub fn warn_at(&mut self, wall: Nanos, message: impl FnOnce() -> String) {
        match self.admit(wall) {
            Some(0) => tracing::warn!("{}", message()),
            Some(others) => tracing::warn!("{} (and {others} more since the last such warning)", message()),
            None => {}
        }
    }

    /// For what is worth knowing, and no trouble.
    pub fn inform_at(&mut self, wall: Nanos, message: impl FnOnce() -> String) {
        if self.admit(wall).is_some() {
            tracing::info!("{}", message());
        }
    }

    pub fn warn(&mut self, message: impl FnOnce() -> String) {
        self.warn_at(wall_clock(), message);
    }

    /// Says that the trouble is over, if it was warned of.
    pub fn end(&mut self, message: impl FnOnce() -> String) {
        if std::mem::take(&mut self.is_open) {
            tracing::info!("{}", message());
        }
    }
}
