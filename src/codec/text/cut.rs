//! Cuts a block of text into entries, and gives a year to the times that have none.
//!
//! Blocks are cut side by side. Only the choice of years depends on the block before, and it takes one step for each change of date.

use std::ops::Range;
use std::sync::{Arc, mpsc};

use regex::bytes::Regex;

use super::TextDecoder;
use super::entries::opening_time;
use super::entry::Trailer;
use super::format_checks::LineCheck;
use crate::codec::framer::Place;
use crate::codec::lines::each_line;
use crate::event::{Batch, Span};
use crate::time::calendar::{self, DAY_SECONDS};
use crate::time::stamp::{self, Stamp};
use crate::time::{Nanos, SECOND, choose_year, wall_clock};

const DAY: Nanos = DAY_SECONDS as Nanos * SECOND;
/// The nearest year is half a year away at most, unless the date is 29 February.
const HALF_A_YEAR: Nanos = 185 * DAY;
/// A log that steps back by months has more likely been quiet for the rest of the year.
const STEPS: Range<Nanos> = -62 * DAY..HALF_A_YEAR;

/// What one block of a file tells the next.
#[derive(Default)]
pub(super) struct Memory {
    previous: Option<Nanos>,
    lead: i64,
    has_started: bool,
    has_doubted_lines: bool,
    has_doubted_years: bool,
}

/// A time from the beginning of a log.
#[derive(Clone)]
pub(super) struct Start {
    file: String,
    time: Nanos,
    /// Whether the log wrote the year.
    has_year: bool,
}

/// Whole entries.
pub(super) struct Block {
    pub data: Vec<u8>,
    pub first_line: u64,
    pub is_resumed: bool,
    pub place: Place,
    pub decoder: Arc<TextDecoder>,
    pub before: mpsc::Receiver<Memory>,
    pub after: mpsc::Sender<Memory>,
}

/// The entries from this one on have the same date, or all have a year of their own; then the stamp is the last one's.
struct Stretch {
    first: usize,
    stamp: Stamp,
}

#[inline]
fn note(stretches: &mut Vec<Stretch>, entry: usize, stamp: Stamp) {
    match stretches.last_mut() {
        Some(last) if last.stamp.date.year.is_some() && stamp.date.year.is_some() => last.stamp = stamp,
        Some(last) if last.stamp.date == stamp.date => {}
        _ => stretches.push(Stretch { first: entry, stamp }),
    }
}

/// The entry's time, as far as years care. Groups are slow to find, so that is left until a time with no year turns up.
fn stamp_under(pattern: &Regex, line: &[u8]) -> Option<Stamp> {
    let (place, first) = stamp::find(line)?;
    if first.date.year.is_some() && stamp::find(&line[place.end..]).is_none() {
        return Some(first);
    }
    pattern.captures(line)?.name("timestamp").map_or(Some(first), |group| stamp::whole(group.as_bytes()))
}

impl Block {
    pub fn cut(mut self) -> Batch {
        let (mut spans, mut stretches) = (Vec::<Span>::with_capacity(self.data.len() / 128), Vec::new());
        let mut check = LineCheck::default();
        for (number, (start, written)) in (self.first_line..).zip(each_line(&self.data)) {
            let line = written.strip_suffix(b"\r").unwrap_or(written);
            let opening = match &self.decoder.pattern {
                Some(pattern) => pattern.is_match(line).then(|| stamp_under(pattern, line)),
                None => {
                    let found = opening_time(line);
                    check.observe(number, line, found.as_ref().map(|(place, _)| place.start));
                    found.map(|(_, stamp)| Some(stamp))
                }
            };
            if let Some(Some(stamp)) = opening {
                note(&mut stretches, spans.len(), stamp);
            }
            match spans.last_mut() {
                Some(entry) if opening.is_none() => entry.len += written.len() as u32 + 1,
                None if opening.is_none() && line.trim_ascii().is_empty() => {}
                _ => spans.push(self.place.span(start..start + written.len() + 1, number)),
            }
        }
        let mut memory = self.before.recv().unwrap_or_default();
        let years: Vec<u32> = stretches.iter().map(|stretch| self.year(stretch, &spans, &mut memory)).collect();
        if let Some((stretch, year)) = stretches.first().zip(years.first()).filter(|_| !memory.has_started) {
            memory.has_started = true;
            self.compare_with_other_files(stretch.stamp, *year);
        }
        if let Some(doubt) = check.verdict(&mut memory.lead).filter(|_| !memory.has_doubted_lines) {
            memory.has_doubted_lines = true;
            tracing::warn!("{}, {doubt}", self.place.file.name);
        }
        let _ = self.after.send(memory);
        self.write_trailers(&mut spans, stretches.iter().map(|stretch| stretch.first).zip(years));
        self.place.batch(self.data, spans)
    }

    fn year(&self, stretch: &Stretch, spans: &[Span], memory: &mut Memory) -> u32 {
        let Stretch { first, stamp } = stretch;
        if let Some(year) = stamp.date.year {
            memory.previous = stamp.instant(year);
            return year;
        }
        let latest = self.place.file.modified.unwrap_or_else(wall_clock) + DAY;
        let Some(time) = choose_year(memory.previous, latest, |year| stamp.instant(year.try_into().ok()?)) else {
            return 0;
        };
        let year = calendar::date(time).0 as u32;
        let has_leapt = memory.previous.replace(time).is_some_and(|previous| !STEPS.contains(&(time - previous)));
        // Within one file only the steps matter, but files are placed against each other by their years.
        let is_ahead = time > latest && self.place.inputs.count > 1;
        if (has_leapt || is_ahead || !Trailer::YEARS.contains(&year)) && !memory.has_doubted_years {
            memory.has_doubted_years = true;
            tracing::warn!(
                "{}, line {}: the times have no year, and this one was put in {year}, which does not fit the time before \
                 or the file's last change, so the order may be wrong; set that date with `touch -d`, or give a pattern and a format with the year",
                self.place.file.name,
                spans[*first].origin.line(),
            );
        }
        year
    }

    /// A copy loses the date that its years were taken from, and the only sign is that it lies far from the other files.
    fn compare_with_other_files(&self, stamp: Stamp, year: u32) {
        let (Some(time), Ok(mut starts)) = (stamp.instant(year), self.decoder.starts.lock()) else { return };
        let start = Start { file: self.place.file.name.clone(), time, has_year: stamp.date.year.is_some() };
        let is_far = |other: &&Start| other.has_year != start.has_year && (other.time - start.time).abs() > HALF_A_YEAR;
        let far = starts.iter().flatten().find(is_far).cloned();
        starts.iter_mut().for_each(|starts| starts.push(start.clone()));
        if let Some(other) = far {
            *starts = None;
            let [guessed, dated] = if start.has_year { [other, start] } else { [start, other] };
            tracing::warn!(
                "{}: the times have no year, and by the file's last change they start in {}, far from those of {} in {}; \
                 if that is wrong, set the date with `touch -d`, or give a pattern and a format with the year",
                guessed.file,
                calendar::date(guessed.time).0,
                dated.file,
                calendar::date(dated.time).0,
            );
        }
    }

    /// `years` gives the first entry of each stretch, and its year.
    fn write_trailers(&mut self, spans: &mut Vec<Span>, years: impl Iterator<Item = (usize, u32)>) {
        let (mut years, mut year) = (years.peekable(), 0);
        let is_head_alone = spans.first().map(|span| span.len as usize - 1) == memchr::memchr(b'\n', &self.data);
        for (index, span) in spans.iter().enumerate() {
            year = years.next_if(|(first, _)| *first == index).map_or(year, |(_, year)| year);
            let trailer = Trailer { year, is_resumed: self.is_resumed && index == 0 };
            self.data[(span.start + span.len - 1) as usize] = trailer.byte();
        }
        if self.is_resumed && is_head_alone {
            spans.remove(0);
        }
    }
}
