//! Gives a year to times that are written without one, as syslog's are.

use super::calendar::{self, DAY_SECONDS};
use super::{Nanos, SECOND};

const DAY: Nanos = DAY_SECONDS as Nanos * SECOND;

/// The time last dated in each input. Events must be dated in their order, so this cannot run ahead on other threads.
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
    pub fn choose(self, in_year: impl FnMut(i16) -> Option<Nanos>) -> Option<Nanos> {
        let (all, file) = (&mut self.years.previous, self.input);
        all.resize(all.len().max(file + 1), None);
        all[file] = Some(choose_year(all[file], self.modified + DAY, in_year)?);
        all[file]
    }
}

/// Picks among the instants that `in_year` gives: the nearest to the event before, else the latest that can have happened.
pub(crate) fn choose_year(
    previous: Option<Nanos>,
    latest: Nanos,
    mut in_year: impl FnMut(i16) -> Option<Nanos>,
) -> Option<Nanos> {
    let year = calendar::date(previous.unwrap_or(latest)).0.clamp(0, 10_000) as i16;
    match previous {
        Some(previous) => {
            let distance = |time: &Nanos| (time - previous).abs();
            let is_surely_nearest = |time: &Nanos| distance(time) < 180 * DAY;
            in_year(year)
                .filter(is_surely_nearest)
                .or_else(|| (year - 4..=year + 4).filter_map(in_year).min_by_key(distance))
        }
        // 29 February can be eight years away.
        None => (year - 8..=year + 1).rev().filter_map(in_year).find(|time| *time <= latest),
    }
}
