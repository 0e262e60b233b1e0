//! Since when the events of a backlog have waited. The journal keeps no such times, so they count from this start at most.

use std::collections::VecDeque;
use std::time::Duration;

use tokio::time::Instant;

use crate::runtime::journal::Backlog;
use crate::transform::Port;

/// Events that come this close together share one time.
const GRAIN: Duration = Duration::from_secs(1);

/// For each output, in order: the number at which some events end, and when the first of them was seen waiting.
#[derive(Default)]
pub(super) struct Ages {
    marks: [VecDeque<(u64, Instant)>; Port::ALL.len()],
}

impl Ages {
    pub fn oldest(&mut self, backlog: &Backlog, now: Instant) -> Option<Instant> {
        let oldest = self.marks.iter_mut().zip(backlog.spans).filter_map(|(marks, (first, end))| {
            match marks.back_mut() {
                Some((last, since)) if *last == end || now < *since + GRAIN => *last = end,
                _ => marks.push_back((end, now)),
            }
            while marks.pop_front_if(|(end, _)| *end <= first).is_some() {}
            marks.front().map(|(_, since)| *since)
        });
        oldest.min()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_age_is_that_of_the_first_event_not_confirmed() {
        let (mut ages, start) = (Ages::default(), Instant::now());
        let mut at = |second: u64, first: u64, end: u64| {
            let backlog = Backlog { spans: [(first, end), (0, 0), (0, 0)], ..Backlog::default() };
            ages.oldest(&backlog, start + Duration::from_secs(second)).map(|since| (since - start).as_secs())
        };
        let seen = [at(0, 0, 0), at(1, 0, 5), at(3, 0, 9), at(4, 4, 9), at(5, 5, 9), at(6, 9, 9)];
        assert_eq!(seen, [None, Some(1), Some(1), Some(1), Some(3), None]);
    }
}
