//! Warnings of a trouble that lasts, at a rate that a person can read.

use std::time::{Duration, Instant};

const INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(crate) struct Paced {
    last: Option<Instant>,
    /// Whether the trouble was told of, and its end not yet.
    is_open: bool,
}

impl Paced {
    pub fn warn(&mut self, message: impl FnOnce() -> String) {
        if self.last.is_none_or(|last| last.elapsed() >= INTERVAL) {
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
