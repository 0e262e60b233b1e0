//! Times that a stream may not pass yet, each until a deadline.

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::event::binary::{Get, Put};
use crate::time::Nanos;

/// Beyond this many, a hold is left to an earlier one that lasts nearly as long. That bounds the memory of a sender.
const MOST_HOLDS: usize = 64;

#[derive(Clone, Copy, Debug)]
struct Hold {
    time: Nanos,
    /// On the waiting clock.
    until: Duration,
}

/// A sliding minimum. Both times and deadlines rise, since a hold adds nothing if an earlier one lasts as long.
#[derive(Debug, Default)]
pub(crate) struct Holds(Vec<Hold>);

impl Holds {
    pub fn add(&mut self, time: Nanos, until: Duration) {
        let not_later = self.0.partition_point(|hold| hold.time <= time);
        if self.0[..not_later].last().is_some_and(|hold| hold.until >= until) {
            return;
        }
        let earlier = self.0[..not_later].partition_point(|hold| hold.time < time);
        let outlasted = self.0.partition_point(|hold| hold.until <= until);
        self.0.splice(earlier..outlasted, [Hold { time, until }]);
        if self.0.len() > MOST_HOLDS {
            let least_needed = (1..self.0.len()).min_by_key(|at| self.0[*at].until - self.0[at - 1].until);
            self.0.remove(least_needed.unwrap_or(0));
        }
    }

    pub fn expire(&mut self, now: Duration) {
        self.0.drain(..self.0.partition_point(|hold| hold.until <= now));
    }

    /// The earliest time that is held.
    #[inline]
    pub fn earliest(&self) -> Option<Nanos> {
        self.0.first().map(|hold| hold.time)
    }

    /// When the earliest hold ends.
    pub fn next_end(&self) -> Option<Duration> {
        self.0.first().map(|hold| hold.until)
    }

    /// When the last hold ends.
    pub fn last_end(&self) -> Option<Duration> {
        self.0.last().map(|hold| hold.until)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Nanos, Duration)> {
        self.0.iter().map(|hold| (hold.time, hold.until))
    }

    pub fn footprint(&self) -> usize {
        self.0.capacity() * size_of::<Hold>()
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        out.put_len(self.0.len())?;
        self.0.iter().try_for_each(|hold| out.put_i128(hold.time).and_then(|()| out.put_duration(hold.until)))
    }

    pub fn load(input: &mut dyn Read) -> io::Result<Holds> {
        let mut holds = Holds::default();
        for _ in 0..input.get_index(MOST_HOLDS + 1)? {
            holds.add(input.get_time()?, input.get_duration()?);
        }
        Ok(holds)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_earliest_of_all_that_have_not_ended() {
        let (mut rng, mut holds, mut all) = (fastrand::Rng::with_seed(1), Holds::default(), Vec::new());
        for now in (0..3000).map(Duration::from_secs) {
            for _ in 0..rng.usize(..3) {
                let (time, until) =
                    (now.as_secs() as Nanos + rng.i128(0..40), now + Duration::from_secs(rng.u64(1..30)));
                holds.add(time, until);
                all.push((time, until));
            }
            holds.expire(now);
            all.retain(|(_, until)| *until > now);
            assert_eq!(holds.earliest(), all.iter().map(|(time, _)| *time).min());
            assert_eq!(holds.last_end(), all.iter().map(|(_, until)| *until).max());
        }
    }
}
