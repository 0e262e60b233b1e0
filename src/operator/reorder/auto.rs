//! `range = "auto"`: a range that follows the disorder of recent events.

use std::io::{self, Read, Write};

use crate::event::Number;
use crate::event::binary::{Get, Put};

/// Disorder is counted in levels, 16 to each halving of `max_range`. The level is read from a double's top bits,
/// so no logarithm can make two machines disagree.
const LEVEL_SHIFT: u32 = 48;
const LEVELS: usize = 512;
/// How many rounds are remembered.
const ROUNDS: usize = 8;
/// A multiple of a round's share of late events. That many are unlikely to be chance, so the range grows at once.
const ALARM: f64 = 3.0;
/// The multiple that counts as a burst, after which the rounds may be lengthened.
const BURST: f64 = 8.0;
/// For so many rounds at most after a burst, the range does not sink.
const WARY_ROUNDS: u64 = 64;
const LONGEST_ROUND: u64 = 1 << 31;

/// Events are counted in *rounds* of `1 / late_target`, in each of which one may be late. Nothing depends on the
/// stream's rate or its unit of time.
///
/// - The *goal* is the least range that all but `late_target` of the events in the remembered rounds fit in.
/// - The range rises to the goal at the end of a round, and during an alarm to twice any event's disorder: when a
///   delay rises, the events that show it first are those that it slowed least.
/// - Otherwise it sinks towards the goal, by about two thirds of the way in a round. But it stays up after a burst of late events,
///   until those are nearly made up for: in a long tail, the next burst tends to be worse than any that is remembered.
/// - Bursts further apart than the memory would each come as a surprise. So if one comes before the late events of the
///   last have been made up for, the rounds grow until the memory spans two such intervals, and stay so until they have.
pub(super) struct Auto {
    limit: f64,
    target: f64,
    range: f64,
    goal: f64,
    /// For each round, how many events had each level of disorder. Events in order are only in `sizes`.
    levels: Box<[[u32; LEVELS]; ROUNDS]>,
    sizes: [u64; ROUNDS],
    /// Rounds finished.
    rounds: u64,
    round_len: u64,
    /// Late events of this round that some range would have saved.
    late: u64,
    /// Late events beyond the target's share, not yet made up for.
    debt: f64,
    /// Rounds and events since the last burst, while there is debt.
    since_burst: Option<(u64, u64)>,
}

impl Auto {
    pub fn new(limit: Number, target: f64) -> Auto {
        let limit = limit.as_f64();
        Auto {
            limit,
            target,
            range: limit,
            goal: limit,
            levels: Box::new([[0; LEVELS]; ROUNDS]),
            sizes: [0; ROUNDS],
            rounds: 0,
            round_len: usual_round(target),
            late: 0,
            debt: 0.0,
            since_burst: None,
        }
    }

    pub fn range(&self) -> f64 {
        self.range
    }

    /// `disorder` is how far an event was behind the point that the range is measured from.
    pub fn observe(&mut self, disorder: f64, is_late: bool) {
        let round = self.rounds as usize % ROUNDS;
        if disorder > 0.0 {
            self.levels[round][self.level_of(disorder)] += 1;
        }
        self.sizes[round] += 1;
        self.late += u64::from(is_late && disorder <= self.limit);
        if self.late as f64 > ALARM * self.share() {
            self.range = self.range.max((2.0 * disorder).min(self.limit));
        } else if !self.is_wary() {
            self.range -= (self.range - self.goal) / self.round_len as f64;
        }
        if self.sizes[round] >= self.round_len {
            self.end_round();
        }
    }

    pub fn is_at_limit(&self) -> bool {
        self.range >= self.limit
    }

    /// Whether a burst has been lately, and is far from made up for.
    fn is_wary(&self) -> bool {
        self.debt > BURST * self.share() && self.since_burst.is_some_and(|(rounds, _)| rounds < WARY_ROUNDS)
    }

    /// How many events may be late in a round.
    fn share(&self) -> f64 {
        self.target * self.round_len as f64
    }

    fn end_round(&mut self) {
        self.goal = self.quantile();
        self.range = self.range.max(self.goal);
        let (late, share) = (std::mem::take(&mut self.late) as f64, self.share());
        self.debt = (self.debt + late - share).max(0.0);
        self.since_burst = self.since_burst.map(|(rounds, events)| (rounds + 1, events + self.round_len));
        if self.debt == 0.0 {
            (self.since_burst, self.round_len) = (None, usual_round(self.target));
        } else if late > BURST * share {
            if let Some((_, events)) = self.since_burst.filter(|(rounds, _)| *rounds > ROUNDS as u64) {
                self.round_len = (2 * events / ROUNDS as u64).clamp(self.round_len, LONGEST_ROUND);
            }
            self.since_burst = Some((0, 0));
        }
        self.rounds += 1;
        let oldest = self.rounds as usize % ROUNDS;
        (self.levels[oldest], self.sizes[oldest]) = ([0; LEVELS], 0);
    }

    fn quantile(&self) -> f64 {
        let allowed = (self.target * self.sizes.iter().sum::<u64>() as f64).round() as u64;
        let mut beyond = 0;
        let level = (0..LEVELS).find(|level| {
            beyond += self.levels.iter().map(|round| u64::from(round[*level])).sum::<u64>();
            beyond >= allowed
        });
        level.map_or(0.0, |level| self.top_of(level))
    }

    /// Level 0 is the highest.
    fn level_of(&self, disorder: f64) -> usize {
        let below = self.limit.to_bits().saturating_sub(disorder.to_bits());
        ((below >> LEVEL_SHIFT) as usize).min(LEVELS - 1)
    }

    fn top_of(&self, level: usize) -> f64 {
        f64::from_bits(self.limit.to_bits().saturating_sub((level as u64) << LEVEL_SHIFT))
    }

    pub fn footprint(&self) -> usize {
        size_of_val(&*self.levels)
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        let (burst_rounds, burst_events) = self.since_burst.unwrap_or_default();
        out.put_flag(self.since_burst.is_some())?;
        let doubles = [self.range, self.goal, self.debt].map(f64::to_bits);
        let counts = [burst_rounds, burst_events, self.rounds, self.round_len, self.late];
        counts.into_iter().chain(doubles).chain(self.sizes).try_for_each(|word| out.put_u64(word))?;
        self.levels.as_flattened().iter().try_for_each(|count| out.write_all(&count.to_le_bytes()))
    }

    pub fn load(&mut self, input: &mut dyn Read) -> io::Result<()> {
        let has_burst = input.get_flag()?;
        self.since_burst = has_burst.then_some((input.get_u64()?, input.get_u64()?));
        for count in [&mut self.rounds, &mut self.round_len, &mut self.late] {
            *count = input.get_u64()?;
        }
        for double in [&mut self.range, &mut self.goal, &mut self.debt] {
            *double = f64::from_bits(input.get_u64()?);
        }
        [self.range, self.goal] = [self.range, self.goal].map(|range| range.max(0.0).min(self.limit));
        for size in &mut self.sizes {
            *size = input.get_u64()?;
        }
        for count in self.levels.as_flattened_mut() {
            *count = u32::from_le_bytes(input.get_array()?);
        }
        Ok(())
    }
}

fn usual_round(target: f64) -> u64 {
    ((1.0 / target).round() as u64).min(LONGEST_ROUND)
}
