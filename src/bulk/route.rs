//! Chooses between the page cache and the disk, by timing the one in use and now and then trying the other.

use std::time::Duration;

/// Writes are timed in stretches. One ends after so many bytes or so much time, so a try of a slow route costs little.
/// The disk is tried only if the cache runs out of time. With pages at hand, it needs a quarter of it.
const STRETCH_BYTES: usize = 32 << 20;
const STRETCH_TIME: Duration = Duration::from_millis(48);
/// The stretches between two tries, which double while the tries fail.
const LEAST_PAUSE: u32 = 4;
const MOST_PAUSE: u32 = 64;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Route {
    #[default]
    Cache,
    Direct,
}

impl Route {
    fn other(self) -> Route {
        if self == Route::Cache { Route::Direct } else { Route::Cache }
    }
}

#[derive(Default)]
pub(super) struct Chooser {
    pub route: Route,
    /// Of the present stretch.
    bytes: usize,
    time: Duration,
    /// During a try, the other route's bytes a second.
    rate_to_beat: Option<f64>,
    pause: u32,
    pause_left: u32,
}

impl Chooser {
    pub fn record(&mut self, bytes: usize, time: Duration) {
        (self.bytes, self.time) = (self.bytes + bytes, self.time + time);
        if self.bytes >= STRETCH_BYTES || self.time >= STRETCH_TIME {
            self.end_stretch();
            (self.bytes, self.time) = (0, Duration::ZERO);
        }
    }

    fn end_stretch(&mut self) {
        let rate = self.bytes as f64 / self.time.as_secs_f64();
        match self.rate_to_beat.take() {
            Some(other) if rate < other => {
                self.route = self.route.other();
                self.pause = (2 * self.pause).clamp(LEAST_PAUSE, MOST_PAUSE);
                self.pause_left = self.pause;
            }
            // The cache may have had pages for only a moment, so it can be left again at once.
            Some(_) if self.route == Route::Cache => self.pause = 0,
            Some(_) => (self.pause, self.pause_left) = (LEAST_PAUSE, LEAST_PAUSE),
            None if self.pause_left > 0 => self.pause_left -= 1,
            None if self.route == Route::Cache && self.time < STRETCH_TIME => {}
            None => (self.route, self.rate_to_beat) = (self.route.other(), Some(rate)),
        }
    }
}
