//! Catching up: the part of a stream that is furthest behind, and still arriving, sets the pace.
//!
//! After a start or an outage, a shipper sends a backlog whose parts run at different speeds, so the greatest time seen
//! says nothing about what is still to come. `reorder` has one [`CatchUp`] for each group that is behind, and a window's
//! watermark has one. All its waits are on the waiting clock, so it replays exactly.

mod holds;

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::event::binary::{Get, Put};
use crate::time::{Nanos, nanos};

pub(crate) use self::holds::Holds;

/// How many parts are followed. Those furthest behind have the places, since they set the pace.
const MOST_PARTS: usize = 16;
/// A gain is at least the wait divided by this. Less is taken for jitter.
const GAIN_DIVISOR: Nanos = 20;
/// How long the backlog as a whole may fail to gain, though new parts keep turning up at its rear.
const LONGEST_STALL: Duration = Duration::from_secs(300);

/// How long to wait.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Patience {
    /// For the next event of a part.
    pub wait: Duration,
    /// For a part to gain on the clock.
    pub to_gain: Duration,
}

impl Patience {
    fn least_gain(self) -> Nanos {
        nanos(self.wait) / GAIN_DIVISOR
    }
}

/// How well something has kept up with the clock.
#[derive(Clone, Copy, Debug)]
struct Gain {
    /// Its best event time less the waiting clock. That rises only if it runs faster than the clock.
    lead: Nanos,
    /// When that last rose.
    at: Duration,
}

impl Gain {
    fn new(time: Nanos, now: Duration) -> Gain {
        Gain { lead: time - nanos(now), at: now }
    }

    /// Where it would be by now, had it only kept pace.
    fn expected(self, now: Duration) -> Nanos {
        self.lead + nanos(now)
    }

    fn note(&mut self, time: Nanos, now: Duration, patience: Patience) {
        if time > self.expected(now) + patience.least_gain() {
            *self = Gain::new(time, now);
        }
    }

    fn save(self, out: &mut dyn Write) -> io::Result<()> {
        out.put_i128(self.lead).and_then(|()| out.put_duration(self.at))
    }

    fn load(input: &mut dyn Read) -> io::Result<Gain> {
        Ok(Gain { lead: input.get_time()?, at: input.get_duration()? })
    }
}

/// Events whose times lie close together, such as those of one file. Nothing else tells where an event comes from.
#[derive(Debug)]
struct Part {
    reached: Nanos,
    heard: Duration,
    gain: Gain,
}

/// The earliest time that was waited for, round by round. It finds out a stream that loops, or runs backwards.
#[derive(Debug)]
struct Rear {
    round_began: Duration,
    round_earliest: Nanos,
    /// Of all the rounds before.
    earliest: Nanos,
    gain: Gain,
}

impl Rear {
    fn note(&mut self, time: Nanos, now: Duration, patience: Patience) {
        if now >= self.round_began + patience.wait {
            if self.round_earliest <= self.earliest {
                // A part that is further behind has joined, and gains are measured from there.
                self.earliest = self.round_earliest;
                self.gain.lead = Gain::new(self.earliest, now).lead;
            }
            self.gain.note(self.round_earliest, now, patience);
            (self.round_began, self.round_earliest) = (now, time);
        }
        self.round_earliest = self.round_earliest.min(time);
    }
}

/// Takes the times of events that are not late, and gives the [`Holds`] that they call for.
///
/// An event holds the stream for [`Patience::wait`], as long as its part gains on the clock. A part that stays behind, or
/// whose clock is frozen, is given up on, and is remembered while it keeps arriving so that it does not start afresh.
#[derive(Debug, Default)]
pub(crate) struct CatchUp {
    pub holds: Holds,
    parts: Vec<Part>,
    rear: Option<Rear>,
}

/// An event that is not late.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Arrival {
    pub time: Nanos,
    /// The time that the stream may not pass on its account.
    pub holds_at: Nanos,
    /// Until then it is waited for even if its part does not gain.
    pub grace: Duration,
}

impl CatchUp {
    pub fn note(&mut self, arrival: Arrival, now: Duration, patience: Patience) {
        let (wanted, gained) = (now + patience.wait, self.follow(arrival.time, now, patience));
        let mut earned = gained + patience.to_gain;
        if arrival.grace < wanted && earned > now {
            earned = earned.min(self.rear_gained(arrival.time, now, patience) + 2 * patience.wait + LONGEST_STALL);
        }
        let until = wanted.min(earned.max(arrival.grace));
        if until > now {
            self.holds.add(arrival.holds_at, until);
        }
    }

    /// Adds an event to its part, and says when that last gained on the clock.
    fn follow(&mut self, time: Nanos, now: Duration, patience: Patience) -> Duration {
        let reach = nanos(patience.wait);
        self.parts.retain(|part| part.heard + patience.wait > now);
        // A part takes an event that lies behind it before another advances to that, or jitter would pass for a gain.
        let near = self
            .parts
            .iter_mut()
            .filter(|part| (part.reached - reach..=part.gain.expected(now) + reach).contains(&time));
        let Some(part) = near.max_by_key(|part| part.reached) else {
            self.parts.push(Part { reached: time, heard: now, gain: Gain::new(time, now) });
            if self.parts.len() > MOST_PARTS {
                self.parts.sort_by_key(|part| part.reached);
                self.parts.pop();
            }
            return now;
        };
        (part.reached, part.heard) = (part.reached.max(time), now);
        if part.reached < part.gain.expected(now) - reach {
            // It has fallen further behind, and a recovery from there must count as a gain.
            part.gain.lead = Gain::new(part.reached, now).lead;
        }
        part.gain.note(time, now, patience);
        part.gain.at
    }

    fn rear_gained(&mut self, time: Nanos, now: Duration, patience: Patience) -> Duration {
        self.rear.take_if(|rear| rear.round_began + 2 * patience.wait <= now);
        let fresh = Rear { round_began: now, round_earliest: time, earliest: time, gain: Gain::new(time, now) };
        let rear = self.rear.get_or_insert(fresh);
        rear.note(time, now, patience);
        rear.gain.at
    }

    /// When it will have forgotten every part, if no more events come.
    pub fn quiet_at(&self, patience: Patience) -> Option<Duration> {
        self.parts.iter().map(|part| part.heard + patience.wait).max()
    }

    pub fn footprint(&self) -> usize {
        self.holds.footprint() + self.parts.capacity() * size_of::<Part>()
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        self.holds.save(out)?;
        out.put_len(self.parts.len())?;
        for part in &self.parts {
            out.put_i128(part.reached)?;
            out.put_duration(part.heard)?;
            part.gain.save(out)?;
        }
        out.put_flag(self.rear.is_some())?;
        let Some(rear) = &self.rear else { return Ok(()) };
        out.put_duration(rear.round_began)?;
        out.put_i128(rear.round_earliest)?;
        out.put_i128(rear.earliest)?;
        rear.gain.save(out)
    }

    pub fn load(input: &mut dyn Read) -> io::Result<CatchUp> {
        let mut loaded = CatchUp { holds: Holds::load(input)?, ..CatchUp::default() };
        for _ in 0..input.get_index(MOST_PARTS + 1)? {
            loaded.parts.push(Part {
                reached: input.get_time()?,
                heard: input.get_duration()?,
                gain: Gain::load(input)?,
            });
        }
        if input.get_flag()? {
            loaded.rear = Some(Rear {
                round_began: input.get_duration()?,
                round_earliest: input.get_time()?,
                earliest: input.get_time()?,
                gain: Gain::load(input)?,
            });
        }
        Ok(loaded)
    }
}
