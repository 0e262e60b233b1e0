//! The waiting clock: that of holds and deadlines. It does not count time in which events could not arrive.

use std::time::{Duration, Instant, SystemTime};

use crate::time::Now;

/// How long a sender is given to come back after it could not send. Senders usually back off for 30 s at most.
const GRACE: Duration = Duration::from_secs(60);

pub(super) struct Clock {
    waited: Duration,
    /// The moment from which time is added to `waited`. It lies ahead while the clock stands, and is `None` if it never runs.
    runs_from: Option<Instant>,
}

impl Clock {
    /// Runs from now. For regular files it stands, since their events do not come in time.
    pub fn start(is_live: bool) -> Clock {
        Clock { waited: Duration::ZERO, runs_from: is_live.then(Instant::now) }
    }

    /// Goes on from `waited`, and stands at first, since nothing could arrive while the process was down.
    pub fn after_stop(waited: Duration, at: Instant) -> Clock {
        Clock { waited, runs_from: Some(at + GRACE) }
    }

    pub fn waited(&self, at: Instant) -> Duration {
        self.waited + self.runs_from.map_or(Duration::ZERO, |from| at.saturating_duration_since(from))
    }

    pub fn now(&self) -> Now {
        Now::new(SystemTime::now(), self.waited(Instant::now()))
    }

    /// Stands until input resumes or the grace has passed.
    pub fn pause(&mut self, at: Instant) {
        *self = Clock::after_stop(self.waited(at), at);
    }

    pub fn resume(&mut self, at: Instant) {
        self.runs_from = self.runs_from.map(|from| from.min(at));
    }

    /// Takes off time that has just been spent blocked or frozen, as far as the clock ran in it.
    pub fn discount(&mut self, pause: Duration) {
        self.runs_from = self.runs_from.map(|from| from + pause.min(from.elapsed()));
    }

    /// The time from `at` until the clock shows `deadline`.
    pub fn until(&self, deadline: Duration, at: Instant) -> Duration {
        match (deadline.saturating_sub(self.waited(at)), self.runs_from) {
            (_, None) => Duration::MAX,
            (Duration::ZERO, _) => Duration::ZERO,
            (left, Some(from)) => left.saturating_add(from.saturating_duration_since(at)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    #[test]
    fn stands_after_a_stop_until_a_minute_has_passed() {
        let start = Instant::now();
        let clock = Clock::after_stop(5 * SECOND, start);
        assert_eq!(clock.waited(start + 59 * SECOND), 5 * SECOND);
        assert_eq!(clock.waited(start + 62 * SECOND), 7 * SECOND);
        assert_eq!(clock.until(7 * SECOND, start + 10 * SECOND), 52 * SECOND);
        assert_eq!(clock.until(5 * SECOND, start), Duration::ZERO);
    }

    #[test]
    fn runs_once_input_resumes_and_stands_while_it_is_refused() {
        let start = Instant::now();
        let mut clock = Clock::after_stop(5 * SECOND, start);
        clock.resume(start + 10 * SECOND);
        clock.resume(start + 11 * SECOND);
        assert_eq!(clock.waited(start + 12 * SECOND), 7 * SECOND);
        (12..600).for_each(|second| clock.pause(start + second * SECOND));
        clock.resume(start + 620 * SECOND);
        assert_eq!(clock.waited(start + 621 * SECOND), 8 * SECOND);
    }
}
