//! The ranges that `inspect` tries: round values, about eight to each power of ten.

use crate::event::Number;
use crate::key::Axis;
use crate::time::{Nanos, SECOND};

#[derive(Clone, Debug)]
pub(crate) struct Rung {
    pub range: Number,
    /// As an option takes it.
    pub label: String,
    /// Whether it belongs in a short table.
    pub is_round: bool,
}

/// In tenths: each step, and whether it is round.
const DECADE: [(Nanos, bool); 8] =
    [(10, true), (15, false), (20, false), (25, true), (30, false), (40, false), (50, true), (75, false)];

/// A unit, its length, its steps, and those that are round.
const CLOCK: [(&str, Nanos, &[f64], &[f64]); 4] = [
    ("s", SECOND, &[1., 1.5, 2., 2.5, 3., 4., 5., 7.5, 10., 15., 20., 30., 45.], &[1., 2., 5., 10., 30.]),
    ("m", 60 * SECOND, &[1., 1.5, 2., 3., 4., 5., 7.5, 10., 15., 20., 30., 45.], &[1., 2., 5., 10., 30.]),
    ("h", 3600 * SECOND, &[1., 1.5, 2., 3., 4., 6., 8., 12., 18.], &[1., 3., 12.]),
    ("d", 86_400 * SECOND, &[1., 2., 3., 7., 14., 30., 90., 365., 3650., 36_500.], &[1., 7., 30., 365., 36_500.]),
];

/// Rising, from 0.
pub(super) struct Ladder {
    axis: Axis,
    pub rungs: Vec<Rung>,
}

impl Ladder {
    pub fn new(axis: Axis) -> Ladder {
        let zero = if axis.is_time { "0s" } else { "0" };
        let mut rungs = vec![Rung { range: Number::Int(0), label: zero.to_owned(), is_round: true }];
        rungs.extend(if axis.is_time { durations() } else { numbers() });
        Ladder { axis, rungs }
    }

    /// The position below which the range of `rung` has released everything. It is the very sum that `reorder` does.
    pub fn release_bound(&self, furthest: u128, rung: usize) -> u128 {
        self.rungs.get(rung).map_or(0, |rung| self.axis.behind(furthest, rung.range))
    }

    /// How many of the ranges, from the least, would have released `position` by now.
    pub fn releasing(&self, furthest: u128, position: u128) -> usize {
        self.rungs.partition_point(|rung| position < self.axis.behind(furthest, rung.range))
    }
}

fn durations() -> Vec<Rung> {
    let mut rungs = Vec::new();
    for (unit, length) in [("ns", 1), ("us", 1000), ("ms", 1_000_000)] {
        let steps = [1, 10, 100].into_iter().flat_map(|scale| DECADE.map(|(step, is_round)| (step * scale, is_round)));
        rungs.extend(steps.filter(|(tenths, _)| tenths * length % 10 == 0).map(|(tenths, is_round)| Rung {
            range: Number::Int(tenths * length / 10),
            label: format!("{}{unit}", tenths as f64 / 10.0),
            is_round,
        }));
    }
    for (unit, length, steps, round) in CLOCK {
        rungs.extend(steps.iter().map(|step| Rung {
            range: Number::Int((step * 2.0) as Nanos * length / 2),
            label: format!("{step}{unit}"),
            is_round: round.contains(step),
        }));
    }
    rungs
}

fn numbers() -> Vec<Rung> {
    let steps = (-10..18).flat_map(|power| DECADE.map(|(step, is_round)| (format!("{step}e{power}"), is_round)));
    let rung = |(text, is_round): (String, bool)| {
        let range = Number::parse(text.as_bytes())?.normalized();
        Some(Rung { range, label: range.to_string(), is_round })
    };
    steps.filter_map(rung).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rungs_rise_and_their_labels_read_back() {
        for is_time in [false, true] {
            let rungs = Ladder::new(Axis { is_time, descending: false }).rungs;
            assert!(rungs.is_sorted_by(|a, b| a.range.as_f64() < b.range.as_f64()));
            for Rung { range, label, .. } in rungs {
                let toml = format!("type = 'reorder'\nsort_paths = ['.t']\nrange = '{label}'");
                let unit = if is_time { SECOND as f64 } else { 1.0 };
                assert_eq!(crate::from_toml(&toml).unwrap().counts()[0].range, Some(range.as_f64() / unit), "{label}");
            }
        }
    }
}
