//! The totals of a run, as `--report` writes them.

use serde::Serialize;

use crate::event::Counts;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Report {
    pub received: u64,
    pub emitted: u64,
    pub late: u64,
    pub errors: u64,
    /// Lines over `max_event_size` that a live source skipped. They are among `received` and `errors`.
    pub oversized: u64,
    /// Rows of CSV that were no events: titles, empty rows and repeated headers.
    pub rows_left_out: u64,
    /// Events that `unique` left out.
    pub duplicates: u64,
    /// Values that a `sequence` skipped.
    pub gaps: u64,
    pub spilled_runs: u64,
    pub merge_passes: u64,
    pub transforms: Vec<Counts>,
}

impl Report {
    pub fn new(transforms: Vec<Counts>, emitted: u64) -> Report {
        let total = |count: fn(&Counts) -> u64| transforms.iter().map(count).sum();
        Report {
            received: transforms.first().map_or(0, |first| first.received),
            emitted,
            late: total(|counts| counts.late),
            errors: total(|counts| counts.errors),
            duplicates: total(|counts| counts.duplicates),
            oversized: 0,
            rows_left_out: 0,
            gaps: transforms.iter().fold(0, |sum, counts| sum.saturating_add(counts.gaps)),
            spilled_runs: total(|counts| counts.spilled_runs),
            merge_passes: total(|counts| counts.merge_passes),
            transforms,
        }
    }

    /// The totals of independent chains. Their transforms are listed one chain after another.
    pub fn of_partitions(partitions: Vec<Vec<Counts>>) -> Report {
        let received = partitions.iter().filter_map(|partition| partition.first()).map(|first| first.received).sum();
        let emitted = partitions.iter().filter_map(|partition| partition.last()).map(|last| last.emitted).sum();
        Report { received, ..Report::new(partitions.concat(), emitted) }
    }

    pub fn add_oversized(&mut self, lines: u64) {
        self.oversized += lines;
        self.received += lines;
        self.errors += lines;
    }

    /// Says so, if no event could be used.
    pub fn total_failure(&self) -> Option<String> {
        if self.received > 0 && self.oversized == self.received {
            return Some(
                "every line was over max_event_size; raise it, or check that events end with a line break".to_owned(),
            );
        }
        let mut earlier_errors = 0;
        self.transforms.iter().find_map(|counts| {
            // A transform that saw only the errors passed on by earlier ones tells nothing new.
            let has_failed = counts.errors == counts.received && counts.errors > earlier_errors;
            earlier_errors += counts.errors;
            let first = counts.first_error.as_ref().filter(|_| has_failed)?;
            Some(format!("{}: every event was an error, {} in all; the first: {first}", counts.name, counts.errors))
        })
    }
}
