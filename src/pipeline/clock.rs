//! The clock of holds and deadlines.

use std::time::{Duration, Instant, SystemTime};

use crate::now::Now;

/// It stands still for regular files, and time spent behind a blocked sink is taken off it.
pub(super) struct Clock {
    /// The instant at which it would have read zero, had it never paused.
    zero: Option<Instant>,
}

impl Clock {
    pub fn new(is_running: bool) -> Clock {
        Clock { zero: is_running.then(Instant::now) }
    }

    pub fn now(&self) -> Now {
        Now::new(SystemTime::now(), self.zero.map_or(Duration::ZERO, |zero| zero.elapsed()))
    }

    pub fn discount(&mut self, pause: Duration) {
        self.zero = self.zero.map(|zero| zero + pause);
    }

    /// Waits until it reads `deadline`, which may be never.
    pub async fn reach(&self, deadline: Option<Duration>) {
        match self.zero.zip(deadline).and_then(|(zero, deadline)| zero.checked_add(deadline)) {
            Some(instant) => tokio::time::sleep_until(instant.into()).await,
            None => std::future::pending().await,
        }
    }
}
