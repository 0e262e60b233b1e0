//! Finds the year or the date of a log whose times have none, and carries it from entry to entry.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{LazyLock, Mutex, PoisonError};

use regex::bytes::Regex;

use super::layout::{Layout, Opening, SAMPLE};
use super::line;
use super::writers::Writers;
use crate::codec::lines::each_line;
use crate::codec::{Excerpts, Place};
use crate::time::calendar::{self, DAY_SECONDS};
use crate::time::{DAY, DateOrder, Nanos, SECOND, STEP_BACK, Stamp, TimeReader, choose_year, wall_clock, zone};

/// A log that is further than this from all the others is taken for a copy, whose last change says nothing.
const APART: Nanos = 183 * DAY;

/// A time of day that steps back further is on the next day. The end of summer time is less.
const HOURS_BACK: Nanos = 2 * 3600 * SECOND;
/// No zone is further ahead of UTC.
const HOURS_AHEAD: Nanos = 14 * 3600 * SECOND;
/// A line that leaps away is a stray if one of so many after it is back.
const RETURNS_WITHIN: usize = 8;

/// The first or the last time that each of the run's inputs has with a year, found once.
#[derive(Default)]
pub(super) struct Neighbours {
    ends: Mutex<BTreeMap<(usize, bool), Option<Nanos>>>,
}

impl Neighbours {
    fn end(&self, excerpts: &dyn Excerpts, input: usize, is_last: bool, blank: &Layout) -> Option<Nanos> {
        let find = || {
            let (head, mut layout) =
                (excerpts.head(input)?, Writers::new(Layout::new(blank.pattern.clone(), blank.times.clone())));
            layout
                .learn(&each_line(&head).map(|(_, line)| line).take(SAMPLE).collect::<Vec<_>>(), Vec::new, Nanos::MAX)
                .ok()?;
            let text = if is_last { excerpts.tail(input)? } else { head };
            let dated =
                each_line(&text).filter_map(|(_, line)| layout.opening(line)).filter(|opening| !opening.lacks_date);
            let stamps = dated.filter_map(|opening| opening.stamp).filter(|stamp| stamp.has_year);
            stamps.map(Stamp::rough).reduce(if is_last { Nanos::max } else { Nanos::min })
        };
        *self.ends.lock().unwrap_or_else(PoisonError::into_inner).entry((input, is_last)).or_insert_with(find)
    }

    /// Whether the other inputs have dates, and `time` is over a day from all of them.
    fn are_far_from(&self, time: Nanos, place: &Place, blank: &Layout) -> bool {
        let Some(excerpts) = place.inputs.excerpts.as_deref() else { return false };
        let others = (0..excerpts.count()).filter(|input| *input != place.file.number);
        let span =
            |input| Some(self.end(excerpts, input, false, blank)? - DAY..self.end(excerpts, input, true, blank)? + DAY);
        let mut spans = others.filter_map(span).peekable();
        spans.peek().is_some() && !spans.any(|span| span.contains(&time))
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

/// The time or the date that a line above a log's first entry gives, unless it tells when the program was made.
fn banner_time(line: &[u8]) -> Option<Stamp> {
    static PATTERNS: LazyLock<Option<[Regex; 2]>> = LazyLock::new(|| {
        let date = r"(?-u)\b(\d{4}[-/.]\d\d[-/.]\d\d|\d\d?[- ][A-Za-z]{3,9}[- ]\d{4}|[A-Za-z]{3,9} \d\d?, \d{4})\b";
        Some([Regex::new(r"(?i-u)buil[dt]|compile|release|version|copyright").ok()?, Regex::new(date).ok()?])
    });
    let [_, date] = PATTERNS.as_ref().filter(|[making, _]| !making.is_match(line))?;
    let timed = line::first_time(line, &[]).map(|(_, found)| found.stamp).filter(|stamp| stamp.has_year);
    timed.or_else(|| TimeReader::default().stamp(date.find(line)?.as_bytes(), DateOrder::Any))
}

/// The first time with this time of day that does not step back too far from `previous`.
fn next_with_clock(clock: Stamp, previous: Nanos) -> Nanos {
    let least = previous - HOURS_BACK;
    least + (clock.rough() - least).rem_euclid(DAY)
}

/// What a writer's entries so far tell of the year or the date of its next.
#[derive(Default)]
pub(super) struct DateKeeper {
    previous: Option<Nanos>,
    /// Whether that is another writer's time, which the first of its own may lie on either side of.
    is_borrowed: bool,
    is_newest_first: bool,
    /// The last day that was given a year, and how many seconds that moved it.
    day: Option<(i64, i64)>,
    has_warned: bool,
}

impl DateKeeper {
    /// `lines` are a file's first. What its first time lacks comes from the lines above that, else from a dated entry, and else from
    /// the file's last change, unless the `neighbours` show that to be wrong.
    pub fn new(
        lines: &[&[u8]],
        last_lines: impl FnOnce() -> Vec<u8>,
        writers: &Writers,
        place: &Place,
        neighbours: &Neighbours,
    ) -> DateKeeper {
        let timed = |line: &&[u8]| {
            writers.opening(line).and_then(|Opening { stamp, lacks_date, .. }| Some((stamp?, lacks_date)))
        };
        let banner = || lines.iter().take_while(|line| timed(line).is_none()).find_map(|line| banner_time(line));
        let dated = || {
            lines
                .iter()
                .filter_map(timed)
                .find(|(stamp, lacks_date)| stamp.has_year && !lacks_date)
                .map(|(stamp, _)| stamp)
        };
        let previous = match lines.iter().find_map(timed) {
            Some((first, true)) => banner()
                .map(|banner| banner.with_offset(0))
                .map(|time| time.max(time - time.rem_euclid(DAY) + HOURS_BACK))
                .or_else(|| {
                    if let Some(dated) = dated() {
                        return Some(next_with_clock(first, dated.rough() - DAY / 2 + HOURS_BACK));
                    }
                    let tail = if lines.len() < SAMPLE { Vec::new() } else { last_lines() };
                    let last = each_line(&tail).filter_map(|(_, line)| timed(&line)).last();
                    let end = lines
                        .iter()
                        .filter_map(timed)
                        .chain(last)
                        .fold(first.rough(), |time, (next, _)| next_with_clock(next, time));
                    let end = if writers.is_newest_first { first.rough() } else { end };
                    Some(first.rough() + days_to_last_change(end, place, writers, neighbours))
                }),
            Some((first, false)) if !first.has_year => {
                let by_file = || {
                    choose_year(first, None, latest(place))
                        .map(|own| neighbours.correct(own, place, &writers.whole).unwrap_or(own))
                };
                let by_banner = banner().and_then(|banner| choose_year(first, Some(banner.rough()), Nanos::MAX));
                by_banner
                    .or_else(|| choose_year(first, None, dated()?.rough() + STEP_BACK))
                    .or_else(by_file)
                    .map(Stamp::rough)
            }
            _ => None,
        };
        DateKeeper { previous, is_newest_first: writers.is_newest_first, ..DateKeeper::default() }
    }

    /// For another writer of the same file, whose first entry follows one at the time `above`.
    pub fn beside(&self, above: Option<Stamp>) -> DateKeeper {
        DateKeeper {
            previous: above.map(Stamp::rough).or(self.previous),
            is_borrowed: above.is_some(),
            ..DateKeeper::default()
        }
    }

    /// For a time of day.
    pub fn give_day(&mut self, clock: Stamp, place: &Place) -> Stamp {
        let leeway = match std::mem::take(&mut self.is_borrowed) {
            true => DAY / 2 - HOURS_BACK,
            false if self.is_newest_first => DAY - 2 * HOURS_BACK,
            false => 0,
        };
        let time = next_with_clock(clock, self.previous.unwrap_or_else(|| latest(place) - DAY) - leeway);
        self.previous = Some(time);
        Stamp { zone: clock.zone, ..Stamp::at(time) }
    }

    /// `coming` are the times of the writer's next entries, as they are written.
    #[inline]
    pub fn give_year(
        &mut self,
        stamp: Stamp,
        coming: impl Iterator<Item = Stamp>,
        place: &Place,
        line: u64,
    ) -> Option<Stamp> {
        let day = stamp.seconds.div_euclid(DAY_SECONDS);
        let dated = match self.day {
            _ if stamp.has_year => stamp,
            Some((last, shift)) if last == day => {
                return Some(Stamp { seconds: stamp.seconds + shift, has_year: true, ..stamp });
            }
            _ if self.is_borrowed => choose_year(stamp, None, self.previous? + APART)?,
            _ if self.is_newest_first
                && let Some(previous) = self.previous =>
            {
                choose_year(stamp, None, previous + STEP_BACK)?
            }
            _ if let Some(stray) = self.stray(stamp, coming, place) => {
                self.doubt_stray(stray, place, line);
                return Some(stray);
            }
            _ => self.choose(stamp, place, line)?,
        };
        (self.previous, self.is_borrowed) = (Some(dated.rough()), false);
        self.day = (!stamp.has_year).then_some((day, dated.seconds - stamp.seconds));
        Some(dated)
    }

    /// The time of an old line among current ones, which starts no new year. The lines after it show that it is one. With none after
    /// it, it is one if it steps back, and would otherwise leap half a year ahead, past the file's last change.
    fn stray(&self, stamp: Stamp, coming: impl Iterator<Item = Stamp>, place: &Place) -> Option<Stamp> {
        let previous = self.previous?;
        let step = |stamp: Stamp| {
            let dated = if stamp.has_year { Some(stamp) } else { choose_year(stamp, Some(previous), Nanos::MAX) };
            dated.map_or(Nanos::MAX, |dated| dated.rough() - previous)
        };
        let leap = Some(step(stamp)).filter(|leap| *leap > STEP_BACK)?;
        let mut coming = coming.take(RETURNS_WITHIN).peekable();
        let is_stray = match coming.peek() {
            Some(_) => coming.any(|next| step(next) <= STEP_BACK / 4),
            None => {
                stamp.in_year(calendar::date(previous).0 as i16)?.rough() < previous
                    && leap > APART
                    && previous.saturating_add(leap) > latest(place)
            }
        };
        choose_year(stamp, None, previous).filter(|_| is_stray)
    }

    /// Warns if the file's last change leaves room for a stray to be a year later.
    fn doubt_stray(&mut self, stray: Stamp, place: &Place, line: u64) {
        if stray.rough() + 365 * DAY <= latest(place) && !std::mem::replace(&mut self.has_warned, true) {
            tracing::warn!(
                "{}, line {line}: the time has no year, and is far from those around it; it is taken to be older than they are, and put in {}",
                place.file.name,
                calendar::date(stray.rough()).0,
            );
        }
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

/// The whole days that take the `end` of a log without dates to the day of its file's last change, or to the day before.
fn days_to_last_change(end: Nanos, place: &Place, writers: &Writers, neighbours: &Neighbours) -> Nanos {
    let changed = latest(place) - DAY;
    let offset = writers.whole.times.zone.as_ref().and_then(|zone| zone::offset_in(zone, (changed / SECOND) as i64));
    let local = changed + Nanos::from(offset.unwrap_or(0)) * SECOND;
    let days = (local.div_euclid(DAY) - end.div_euclid(DAY)) * DAY;
    let days = if end + days > local + HOURS_AHEAD { days - DAY } else { days };
    if neighbours.are_far_from(end + days, place, &writers.whole) {
        tracing::warn!(
            "{}: the times have no date, and end on {:.10}, far from the other logs; that is by the file's date, so if it is wrong, set it with `touch -d`",
            place.file.name,
            calendar::rfc3339(end + days)
        );
    }
    days
}

/// No time in the file can be later.
pub(super) fn latest(place: &Place) -> Nanos {
    place.file.modified.unwrap_or_else(wall_clock) + DAY
}
