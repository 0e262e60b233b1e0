//! Cuts a block of text into entries, and puts each one's time behind it.
//!
//! Blocks are read side by side. Only years and repeated hours depend on the block before.

use std::mem::replace;
use std::ops::Range;
use std::sync::{Arc, mpsc};

use super::entry::{Trailer, first_line, without_return};
use super::layout::{Layout, Opening};
use super::years::YearKeeper;
use super::{Timeline, advice};
use crate::codec::Place;
use crate::codec::lines::each_line;
use crate::event::{Batch, excerpt};
use crate::time::{Stamp, Years, Zone};

/// What one block of a file tells the next.
#[derive(Default)]
pub(super) struct Memory {
    years: YearKeeper,
    hours: Years,
    has_doubted_lines: bool,
    has_doubted_zones: bool,
}

impl Memory {
    pub fn new(years: YearKeeper) -> Memory {
        Memory { years, ..Memory::default() }
    }
}

/// Whole entries.
pub(super) struct Block {
    pub data: Vec<u8>,
    pub first_line: u64,
    pub is_resumed: bool,
    pub place: Place,
    pub layout: Arc<Layout>,
    pub timeline: Option<Arc<Timeline>>,
    pub before: mpsc::Receiver<Memory>,
    pub after: mpsc::Sender<Memory>,
}

struct Entry {
    text: Range<usize>,
    line: u64,
    /// Nothing is known of the lines above a file's first entry.
    opening: Opening,
}

impl Block {
    pub fn cut(self) -> Batch {
        let (mut entries, doubted) = self.entries();
        let mut memory = self.before.recv().unwrap_or_default();
        if let Some((number, line)) = doubted.filter(|_| !replace(&mut memory.has_doubted_lines, true)) {
            tracing::warn!(
                "{}, line {number}: the line has no time where the entries have theirs; `{}` stays with the entry above, and if it is one too, {}",
                self.place.file.name,
                excerpt(line),
                advice::fix(line)
            );
        }
        entries.iter_mut().for_each(|entry| entry.opening.stamp = self.settle(entry, &mut memory));
        self.after.send(memory).ok();
        if let Some(timeline) = &self.timeline {
            // A banner stays above its own file's entries.
            let least = entries.iter().filter_map(|entry| entry.opening.stamp).min_by_key(|stamp| stamp.rough());
            if let Some(Entry { opening, .. }) = entries.first_mut().filter(|first| first.opening.written.is_empty()) {
                opening.stamp = opening.stamp.or(least);
            }
            entries.retain(|entry| entry.opening.stamp.is_none_or(|stamp| timeline.span.contains(&stamp.rough())));
        }
        let size = entries.iter().map(|entry| entry.text.len() + Trailer::LEN).sum();
        let (mut data, mut spans) = (Vec::with_capacity(size), Vec::with_capacity(entries.len()));
        for Entry { text, line, opening } in entries {
            let is_resumed = self.is_resumed && text.start == 0;
            if !is_resumed || self.data[text.clone()].contains(&b'\n') {
                let start = data.len();
                data.extend_from_slice(&self.data[text]);
                Trailer::new(&opening, is_resumed).write(&mut data);
                spans.push(self.place.span(start..data.len(), line));
            }
        }
        self.place.inputs.blocks.recycle(self.data);
        self.place.batch(data, spans)
    }

    /// The entries, and the first line that looks like one and is not.
    fn entries(&self) -> (Vec<Entry>, Option<(u64, &[u8])>) {
        let (mut entries, mut doubted, mut is_continued) =
            (Vec::<Entry>::with_capacity(self.data.len() / 96), None, false);
        for (number, (start, written)) in (self.first_line..).zip(each_line(&self.data)) {
            let (line, end) = (without_return(written), start + written.len());
            let opening = self.layout.opening(line);
            let is_rest = replace(&mut is_continued, opening.as_ref().is_some_and(|opening| opening.is_partial));
            match (opening, entries.last_mut()) {
                (Some(_), Some(last)) if is_rest => last.text.end = end,
                (Some(opening), _) => entries.push(Entry { text: start..end, line: number, opening }),
                (None, None) if line.trim_ascii().is_empty() => {}
                (None, None) => entries.push(Entry { text: start..end, line: number, opening: Opening::default() }),
                (None, Some(last)) => {
                    last.text.end = end;
                    if doubted.is_none() && self.layout.doubts(line, last.opening.stamp) {
                        doubted = Some((number, line));
                    }
                }
            }
        }
        (entries, doubted)
    }

    /// Gives an entry's time its year. In a timeline it gets its zone too, since each file may have its own.
    #[inline]
    fn settle(&self, entry: &Entry, memory: &mut Memory) -> Option<Stamp> {
        let (mut stamp, times) =
            (memory.years.date(entry.opening.stamp?, &self.place, entry.line)?, &self.layout.times);
        if !times.knows_zone(stamp) {
            stamp.zone = Zone::Local;
            if !replace(&mut memory.has_doubted_zones, true) {
                tracing::warn!(
                    "{}, line {}: the time has a name that several zones share; `{}` is taken as {}; \
                     say which zone it is with timezone, as in --timezone America/Chicago",
                    self.place.file.name,
                    entry.line,
                    excerpt(first_line(&self.data[entry.text.clone()])),
                    times.zone.as_ref().map_or("UTC", |zone| zone.iana_name().unwrap_or("local")),
                );
            }
        }
        match (&self.timeline, &times.zone, stamp.zone) {
            (Some(_), Some(_), Zone::Local | Zone::Shared(_)) => {
                times.place(stamp, memory.hours.dating(0, 0)).map(Stamp::at)
            }
            _ => Some(stamp),
        }
    }
}
