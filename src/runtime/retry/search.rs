//! The search for an event that a receiver can never write.
//!
//! Such a receiver fails the whole request without saying why, and fails in the same way while its own sink is down. So the
//! request is first sent again after long pauses, and then halved until one event is left. That event is to blame only if
//! it fails while a later one, the *witness*, passes. In an outage no witness passes, and nothing is given up.

use std::time::Duration;

use tokio::time::Instant;

/// The pauses before a request that failed is sent again whole.
const PAUSES: [Duration; 3] = [Duration::from_secs(2), Duration::from_secs(4), Duration::from_secs(8)];
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often the event must fail with a witness passing straight after.
const PROOFS: u32 = 2;
/// For this long after one culprit, a failure is taken for the next, and halved without pauses.
const WARINESS: Duration = Duration::from_secs(600);

#[derive(Default)]
pub(super) struct Search {
    whole_failures: usize,
    /// How many of the first waiting events failed together. 0 if there is no search.
    suspects: usize,
    proofs: u32,
    failed_witnesses: u32,
    /// After a search, requests grow back, so that the next culprit takes few events with it.
    growing: Option<usize>,
    last_culprit: Option<Instant>,
}

/// What follows a request that failed.
pub(super) enum Next {
    Pause(Duration),
    /// Send the event this far on alone. The distance varies, since the next may be as bad.
    Witness(usize),
}

impl Search {
    /// The most events for the next request.
    pub fn limit(&self) -> usize {
        if self.suspects > 0 { self.suspects.div_ceil(2) } else { self.growing.unwrap_or(usize::MAX) }
    }

    /// How many times more events than usual should be at hand. Each witness that fails is sought further off.
    pub fn reach(&self) -> usize {
        1 << (2 * self.failed_witnesses.min(10))
    }

    /// The first `count` events are disposed of.
    pub fn passed(&mut self, count: usize) {
        self.growing = match self.suspects {
            0 => self.growing.and_then(|limit| limit.checked_mul(4)),
            _ => Some(4),
        };
        self.suspects = self.suspects.saturating_sub(count);
        (self.whole_failures, self.proofs, self.failed_witnesses) = (0, 0, 0);
    }

    pub fn failed(&mut self, count: usize) -> Next {
        let is_wary = self.last_culprit.is_some_and(|found| found.elapsed() < WARINESS);
        if let Some(pause) = PAUSES.get(self.whole_failures).filter(|_| self.suspects == 0 && !is_wary) {
            self.whole_failures += 1;
            return Next::Pause(*pause);
        }
        self.suspects = count;
        if count > 1 { Next::Pause(Duration::ZERO) } else { Next::Witness(1 << (2 * (self.failed_witnesses % 11))) }
    }

    /// Gives the pause before the suspect is sent again, or `None` if it is to blame.
    pub fn witnessed(&mut self, has_passed: bool) -> Option<Duration> {
        if !has_passed {
            (self.proofs, self.failed_witnesses) = (0, self.failed_witnesses.saturating_add(1));
            return Some(LONGEST_PAUSE.min(PAUSES[0] * self.failed_witnesses));
        }
        self.proofs += 1;
        if self.proofs < PROOFS {
            return Some(Duration::ZERO);
        }
        self.last_culprit = Some(Instant::now());
        None
    }
}
