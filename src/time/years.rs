//! What the times before it tell of a time: its year, if it has none, and which of a repeated hour it is in.

use super::{DAY, Nanos, SECOND, Stamp, calendar};

/// A log that steps back further has been quiet until the next year.
pub(crate) const STEP_BACK: Nanos = 31 * DAY;
/// A local time that steps back further has entered the second round of a repeated hour.
const JITTER: Nanos = 300 * SECOND;

/// The last time of each input that needed the one before. Events must be dated in their order, so this cannot run ahead on
/// other threads.
#[derive(Debug, Default)]
pub(crate) struct Years {
    pub previous: Vec<Option<Nanos>>,
}

impl Years {
    /// For a time in the input of this number, which was last written to at `modified`.
    #[inline]
    pub fn dating(&mut self, input: usize, modified: Nanos) -> Dating<'_> {
        Dating { years: self, input, modified }
    }

    pub fn was_used(&self) -> bool {
        !self.previous.is_empty()
    }
}

pub(crate) struct Dating<'a> {
    years: &'a mut Years,
    input: usize,
    modified: Nanos,
}

impl Dating<'_> {
    fn previous(&mut self) -> &mut Option<Nanos> {
        let all = &mut self.years.previous;
        all.resize(all.len().max(self.input + 1), None);
        &mut all[self.input]
    }

    pub(super) fn give_year(&mut self, stamp: Stamp) -> Option<Stamp> {
        let (latest, previous) = (self.modified + DAY, self.previous());
        let dated = choose_year(stamp, *previous, latest)?;
        // It is only raised, to a day short of the time, so that it never displaces the instant that a repeated hour goes by.
        *previous = (*previous).max(Some(dated.rough() - DAY));
        Some(dated)
    }

    /// Of the two instants of a local time, the first that does not go back from the time before.
    pub(super) fn choose_reading(&mut self, [first, second]: [Nanos; 2]) -> Nanos {
        let previous = self.previous();
        let goes_back = previous.is_some_and(|previous| (previous - DAY..previous - JITTER).contains(&first));
        *previous.insert(if goes_back { second } else { first })
    }
}

/// The first year that keeps `stamp` from stepping back too far from the time before. With none before, the last that keeps it
/// from being past `latest`.
pub(crate) fn choose_year(stamp: Stamp, previous: Option<Nanos>, latest: Nanos) -> Option<Stamp> {
    let year = calendar::date(previous.map_or(latest, |previous| previous - STEP_BACK)).0.clamp(0, 10_000) as i16;
    let in_year = |year: i16| stamp.in_year(year);
    // 29 February can be eight years away.
    match previous {
        Some(previous) => (year..=year + 8).filter_map(in_year).find(|dated| dated.rough() >= previous - STEP_BACK),
        None => (year - 8..=year + 1).rev().filter_map(in_year).find(|dated| dated.rough() <= latest),
    }
}
