//! The search for the events that make a receiver fail a whole request.
//!
//! The events of a request that failed are *suspects*. They are sent again in two parts, and so on, until one fails alone. Parts
//! are cut from the front, between two resources where there are several, so the order holds throughout.
//!
//! If the receiver blamed the content, that event is the culprit. But a receiver that only says that it failed says the same in an
//! outage. Then the event is to blame only if it fails while a later one, the *witness*, passes. In an outage no witness passes,
//! and nothing is given up.

use std::collections::BTreeSet;
use std::time::Duration;

use foldhash::HashMap;
use tokio::time::Instant;
use xxhash_rust::xxh3::xxh3_64;

use crate::event::Event;
use crate::runtime::Request;

/// The pauses before a request that may have met an outage is sent again whole.
const PAUSES: [Duration; 3] = [Duration::from_secs(2), Duration::from_secs(4), Duration::from_secs(8)];
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// How often the event must fail with a witness passing straight after.
const PROOFS: u32 = 2;
/// For this long after one culprit, a failure is taken for the next, and halved without pauses.
const WARINESS: Duration = Duration::from_secs(600);
/// Once so many events of one resource in a row were culprits, its others in that request are not tried. Each culprit costs an
/// attempt, so a sender that sends nothing else would otherwise hold up all the rest.
pub(super) const MOST_IN_A_ROW: usize = 1000;

/// Places count from the first event that waits.
#[derive(Default)]
pub(super) struct Search {
    whole_failures: usize,
    /// How many of the first events failed together. 0 if none is suspected.
    suspects: usize,
    /// After a culprit, requests grow back from one event, since culprits often come in a row.
    growing: Option<usize>,
    proofs: u32,
    failed_rounds: u32,
    /// The places of the witnesses that passed, which need not be sent again.
    witnesses: BTreeSet<usize>,
    last_culprit: Option<Instant>,
    /// Where the request that was first blamed ends, had it been of the full size.
    blamed_until: usize,
    /// By the hash of a resource, how many of its events in that request were culprits since one passed.
    streaks: HashMap<u64, usize>,
}

impl Search {
    /// The most events for the next request.
    pub fn limit(&self, waiting: &Request<'_>) -> usize {
        if self.suspects == 0 {
            return self.growing.unwrap_or(usize::MAX);
        }
        let (half, suspects) = (self.suspects.div_ceil(2), || waiting.events().take(self.suspects));
        let neighbours = (1usize..).zip(suspects().zip(suspects().skip(1)));
        let borders = neighbours.filter(|(_, (one, next))| one.resource() != next.resource()).map(|(place, _)| place);
        borders.min_by_key(|place| place.abs_diff(half)).unwrap_or(half)
    }

    /// Whether events must be looked at one by one, as [`Search::has_delivered`] and [`Search::condemns`] do.
    pub fn is_underway(&self) -> bool {
        self.blamed_until > 0 || !self.witnesses.is_empty()
    }

    pub fn has_delivered(&self, place: usize) -> bool {
        self.witnesses.contains(&place)
    }

    /// Whether an event is given up without a try, for the culprits that its resource has had.
    pub fn condemns(&self, place: usize, event: Event<'_>) -> bool {
        place < self.blamed_until && self.streaks.get(&xxh3_64(event.resource())).is_some_and(|n| *n >= MOST_IN_A_ROW)
    }

    /// How many times more events than usual should be at hand. Each witness that fails is sought further off.
    pub fn reach(&self) -> usize {
        1 << (2 * self.failed_rounds.min(10))
    }

    /// The receiver has taken these events.
    pub fn acquit(&mut self, request: &Request<'_>) {
        if !self.streaks.is_empty() {
            request.events().for_each(|event| _ = self.streaks.remove(&xxh3_64(event.resource())));
        }
        self.growing = if self.suspects > 0 { Some(4) } else { self.growing.and_then(|limit| limit.checked_mul(4)) };
    }

    pub fn convict(&mut self, culprit: Event<'_>) {
        *self.streaks.entry(xxh3_64(culprit.resource())).or_default() += 1;
        (self.suspects, self.growing, self.last_culprit) = (0, Some(1), Some(Instant::now()));
    }

    /// The first `count` events are disposed of.
    pub fn advance(&mut self, count: usize) {
        self.suspects = self.suspects.saturating_sub(count);
        self.witnesses = self.witnesses.iter().filter_map(|place| place.checked_sub(count)).collect();
        (self.whole_failures, self.proofs, self.failed_rounds) = (0, 0, 0);
        self.blamed_until = self.blamed_until.saturating_sub(count);
        if self.blamed_until == 0 {
            self.streaks.clear();
        }
    }

    /// The receiver has blamed the first `count` events. `whole` counts those that a request of the full size would have had.
    pub fn blame(&mut self, count: usize, whole: impl FnOnce() -> usize) {
        self.suspects = count;
        if self.blamed_until == 0 {
            self.blamed_until = whole();
        }
    }

    /// The receiver has failed on the first `count` events. Gives the pause before they are sent again, unless they are suspects now.
    pub fn pause_or_suspect(&mut self, count: usize) -> Option<Duration> {
        let is_wary = self.last_culprit.is_some_and(|found| found.elapsed() < WARINESS);
        let pause = PAUSES.get(self.whole_failures).copied().filter(|_| self.suspects == 0 && !is_wary);
        match pause {
            Some(_) => self.whole_failures += 1,
            None => self.suspects = count,
        }
        pause
    }

    /// Which of the events that may be witnesses to try, in turn. The nearest comes first, since that keeps the order. It may be
    /// as bad as the suspect, so one that has passed already follows, or else one further off.
    pub fn choose<'a>(&self, fit: impl Iterator<Item = (usize, Event<'a>)>) -> Vec<(usize, Event<'a>)> {
        let distance = 1 << (2 * (self.failed_rounds % 11));
        let (mut nearest, mut passed, mut far) = (None, None, None);
        for (index, witness) in fit.enumerate() {
            match self.has_delivered(witness.0) {
                true => passed = Some(witness),
                false if nearest.is_none() => nearest = Some(witness),
                false => far = Some(witness),
            }
            if nearest.is_some() && index + 1 >= distance {
                break;
            }
        }
        nearest.into_iter().chain(passed.or(far)).collect()
    }

    /// `passed` is the place of the witness that did. Gives the pause before the suspect is sent again, or `None` if it is to blame.
    pub fn witnessed(&mut self, passed: Option<usize>) -> Option<Duration> {
        let Some(place) = passed else {
            (self.proofs, self.failed_rounds) = (0, self.failed_rounds.saturating_add(1));
            return Some(LONGEST_PAUSE.min(PAUSES[0] * self.failed_rounds));
        };
        self.witnesses.insert(place);
        self.proofs += 1;
        (self.proofs < PROOFS).then_some(Duration::ZERO)
    }
}
