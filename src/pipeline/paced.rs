//! Warnings of a trouble that lasts, at a rate that a person can read.

use std::time::{Duration, Instant};

pub(crate) struct Paced {
    interval: Duration,
    last: Option<Instant>,
    /// Whether the trouble was told of, and its end not yet.
    is_open: bool,
}

impl Default for Paced {
    fn default() -> Paced {
        Paced::every(Duration::from_secs(10))
    }
}

impl Paced {
    pub fn every(interval: Duration) -> Paced {
        Paced { interval, last: None, is_open: false }
    }

    pub fn warn(&mut self, message: impl FnOnce() -> String) {
        if self.last.is_none_or(|last| last.elapsed() >= self.interval) {
            (self.last, self.is_open) = (Some(Instant::now()), true);
            tracing::warn!("{}", message());
        }
    }

    pub fn end(&mut self, message: impl FnOnce() -> String) {
        if std::mem::take(&mut self.is_open) {
            tracing::info!("{}", message());
        }
    }
}
