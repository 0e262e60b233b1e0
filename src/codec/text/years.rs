//! Finds the year of a log whose times have none, and carries it from entry to entry.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Mutex, PoisonError};

use super::layout::{Layout, SAMPLE};
use crate::codec::lines::each_line;
use crate::codec::{Excerpts, Place};
use crate::time::calendar::{self, DAY_SECONDS};
use crate::time::{DAY, Nanos, STEP_BACK, Stamp, choose_year, wall_clock};

/// A log that is further than this from all the others is taken for a copy, whose last change says nothing.
const APART: Nanos = 183 * DAY;

/// The first or the last time that each of the run's inputs has with a year, found once.
#[derive(Default)]
pub(super) struct Neighbours {
    ends: Mutex<BTreeMap<(usize, bool), Option<Nanos>>>,
}

impl Neighbours {
    fn end(&self, excerpts: &dyn Excerpts, input: usize, is_last: bool, blank: &Layout) -> Option<Nanos> {
        let find = || {
            let (head, mut layout) = (excerpts.head(input)?, blank.clone());
            layout
                .learn(&each_line(&head).map(|(_, line)| line).take(SAMPLE).collect::<Vec<_>>(), Vec::new, Nanos::MAX)
                .ok()?;
            let text = if is_last { excerpts.tail(input)? } else { head };
            let stamps =
                each_line(&text).filter_map(|(_, line)| layout.opening(line)?.stamp).filter(|stamp| stamp.has_year);
            stamps.map(Stamp::rough).reduce(if is_last { Nanos::max } else { Nanos::min })
        };
        *self.ends.lock().unwrap_or_else(PoisonError::into_inner).entry((input, is_last)).or_insert_with(find)
    }

    /// The year of a file's `first` time, which its last change has put in one, if that is far from all inputs that have years.
    fn correct(&self, first: Stamp, place: &Place, blank: &Layout) -> Option<Stamp> {
        let excerpts = place.inputs.excerpts.as_deref()?;
        let others = (0..excerpts.count()).filter(|input| *input != place.file.number);
        let starts: Vec<(usize, Nanos)> =
            others.filter_map(|input| Some((input, self.end(excerpts, input, false, blank)?))).collect();
        let time = first.rough();
        // The ends of archives are dear, so they are sought only if the starts do not settle it.
        let span = |&(input, start): &(usize, Nanos)| start..self.end(excerpts, input, true, blank).unwrap_or(start);
        let distance = |time: Nanos, span: Range<Nanos>| (span.start - time).max(time - span.end).max(0);
        if starts.iter().any(|(_, start)| (time - start).abs() < APART)
            || starts.iter().any(|other| distance(time, span(other)) < APART)
        {
            return None;
        }
        let (name, year) = (&place.file.name, calendar::date(time).0 as i16);
        let from_all = |stamp: &Stamp| starts.iter().map(|other| distance(stamp.rough(), span(other))).min();
        let nearest = (year - 60..year).rev().filter_map(|year| first.in_year(year)).min_by_key(from_all)?;
        let fix = "if that is wrong, set its date with `touch -d`, or give a pattern and a format with the year";
        if from_all(&nearest)? < APART {
            let year = calendar::date(nearest.rough()).0;
            tracing::warn!(
                "{name}: the times have no year, and are put in {year} as the other logs are; the file's date differs, so {fix}"
            );
            return Some(nearest);
        }
        tracing::warn!(
            "{name}: the times have no year, and start in {year}, far from the other logs; that is by the file's date, so {fix}"
        );
        None
    }
}

/// What the entries so far tell of the next one's year.
#[derive(Default)]
pub(super) struct YearKeeper {
    previous: Option<Nanos>,
    /// The last day that was given a year, and how many seconds that moved it.
    day: Option<(i64, i64)>,
    has_warned: bool,
}

impl YearKeeper {
    /// `stamps` are those of a file's first entries. A year comes from a dated one among them, else from the file's last
    /// change, unless the `neighbours` show that to be wrong.
    pub fn new(
        mut stamps: impl Iterator<Item = Stamp>,
        place: &Place,
        neighbours: &Neighbours,
        blank: &Layout,
    ) -> YearKeeper {
        let first =
            stamps.next().filter(|first| !first.has_year).and_then(|first| match stamps.find(|stamp| stamp.has_year) {
                Some(dated) => choose_year(first, None, dated.rough() + STEP_BACK),
                None => choose_year(first, None, latest(place))
                    .map(|own| neighbours.correct(own, place, blank).unwrap_or(own)),
            });
        YearKeeper { previous: first.map(Stamp::rough), ..YearKeeper::default() }
    }

    #[inline]
    pub fn date(&mut self, stamp: Stamp, place: &Place, line: u64) -> Option<Stamp> {
        let day = stamp.seconds.div_euclid(DAY_SECONDS);
        let dated = match self.day {
            _ if stamp.has_year => stamp,
            Some((last, shift)) if last == day => {
                return Some(Stamp { seconds: stamp.seconds + shift, has_year: true, ..stamp });
            }
            _ => self.choose(stamp, place, line)?,
        };
        (self.previous, self.day) =
            (Some(dated.rough()), (!stamp.has_year).then_some((day, dated.seconds - stamp.seconds)));
        Some(dated)
    }

    fn choose(&mut self, stamp: Stamp, place: &Place, line: u64) -> Option<Stamp> {
        let dated = choose_year(stamp, self.previous, latest(place))?;
        let step = self.previous.map_or(0, |previous| dated.rough() - previous);
        // Within one file only the steps matter, but files are placed against each other by their years.
        let is_ahead =
            dated.rough() > latest(place) && place.file.modified.is_some() && (place.inputs.count > 1 || step > APART);
        if (is_ahead || step > 366 * DAY) && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "{}, line {line}: the times have no year, so the order may be wrong; this one was put in {}, which does not fit \
                 the time before or the file's last change; set that date with `touch -d`, or give a pattern and a format with the year",
                place.file.name,
                calendar::date(dated.rough()).0,
            );
        }
        Some(dated)
    }
}

/// No time in the file can be later.
pub(super) fn latest(place: &Place) -> Nanos {
    place.file.modified.unwrap_or_else(wall_clock) + DAY
}
