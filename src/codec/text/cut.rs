//! Cuts a block of text into entries, and puts each one's time behind it.
//!
//! Blocks are read side by side. Only dates, repeated hours and warnings depend on the block before.

use std::mem::replace;
use std::sync::{Arc, mpsc};

use foldhash::HashMap;

use super::entry::{Trailer, first_line};
use super::gather::{EntryLines, gather};
use super::writers::{Writer, Writers};
use super::years::DateKeeper;
use super::{View, advice};
use crate::codec::Place;
use crate::codec::lines::each_line;
use crate::event::{BLOCK_SIZE, Batch, excerpt};
use crate::time::{Nanos, SECOND, Stamp, Years, Zone, spell};

/// A log that steps back further, and stays there, has had its clock set back.
const SET_BACK: Nanos = 60 * SECOND;

/// What one writer's entries so far tell of its next.
#[derive(Default)]
struct Past {
    dates: DateKeeper,
    hours: Years,
    last: Option<Stamp>,
}

/// What one block of a file tells the next. It travels in a box, since a channel keeps room for many.
#[derive(Default)]
pub(super) struct Memory {
    nameless: Past,
    named: HashMap<Writer, Past>,
    /// The time of the last entry, whoever wrote it.
    last: Option<Stamp>,
    has_doubted_lines: bool,
    has_doubted_zones: bool,
    has_doubted_clock: bool,
}

impl Memory {
    pub fn new(dates: DateKeeper) -> Memory {
        Memory { nameless: Past { dates, ..Past::default() }, ..Memory::default() }
    }

    #[inline]
    fn of(&mut self, writer: Writer) -> &mut Past {
        if writer.without_stream() == Writer::NAMELESS {
            return &mut self.nameless;
        }
        let new = || Past { dates: self.nameless.dates.beside(self.last), ..Past::default() };
        self.named.entry(writer.without_stream()).or_insert_with(new)
    }
}

/// Whole entries.
pub(super) struct Block {
    pub data: Vec<u8>,
    pub first_line: u64,
    pub is_resumed: bool,
    pub place: Place,
    pub writers: Arc<Writers>,
    pub view: Option<View>,
    pub before: mpsc::Receiver<Box<Memory>>,
    pub after: mpsc::Sender<Box<Memory>>,
}

impl Block {
    pub fn cut(self) -> Batch {
        let (mut entries, doubted) = gather(&self.data, self.first_line, &self.writers);
        let mut memory = self.before.recv().unwrap_or_default();
        if let Some((number, line)) = doubted.filter(|_| !replace(&mut memory.has_doubted_lines, true)) {
            tracing::warn!(
                "{}, line {number}: the line has no time where the entries have theirs; `{}` stays with the entry above, and if it is one too, {}",
                self.place.file.name,
                excerpt(line),
                advice::fix(line, &each_line(&self.data).map(|(_, line)| line).collect::<Vec<_>>())
            );
        }
        for at in 0..entries.len() {
            entries[at].opening.stamp = self.settle(&entries[at..], &mut memory);
        }
        if self.view.is_some() && self.writers.is_in_order && !memory.has_doubted_clock {
            memory.has_doubted_clock = self.warns_of_clock(&entries);
        }
        self.after.send(memory).ok();
        if self.view.is_some() && self.writers.is_newest_first {
            entries.chunk_by_mut(|one, next| one.opening.stamp == next.opening.stamp).for_each(<[EntryLines]>::reverse);
        }
        self.place_banners(&mut entries);
        let batch = pack(&self.data, entries, self.is_resumed, &self.place, self.view.as_ref());
        self.place.inputs.blocks.recycle(self.data);
        batch
    }

    /// The lines above a writer's first entry stay above it. Without writers or a timeline, they have no time, and so come first anyway.
    fn place_banners(&self, entries: &mut [EntryLines]) {
        let is_banner = |entry: &EntryLines| entry.opening.stamp.is_none() && entry.opening.written.is_empty();
        if (self.view.is_none() && !self.writers.are_woven) || !entries.iter().any(is_banner) {
            return;
        }
        let mut least = HashMap::<Writer, Stamp>::default();
        for (writer, stamp) in entries.iter().filter_map(|entry| Some((entry.writer, entry.opening.stamp?))) {
            for known in [writer, Writer::NAMELESS] {
                let known = least.entry(known).or_insert(stamp);
                *known = if stamp.rough() < known.rough() { stamp } else { *known };
            }
        }
        let has_banner =
            |(at, entry): &(usize, &mut EntryLines)| is_banner(entry) && (*at == 0 || self.writers.are_woven);
        for (_, entry) in entries.iter_mut().enumerate().filter(has_banner) {
            entry.opening.stamp = least.get(&entry.writer).or(least.get(&Writer::NAMELESS)).copied();
        }
    }

    /// Warns of the first entry that steps far back and is followed from there.
    fn warns_of_clock(&self, entries: &[EntryLines]) -> bool {
        let is_set_back = |three: &[EntryLines]| {
            let times = [0, 1, 2]
                .map(|at| three[at].opening.stamp.filter(|_| three[at].writer == three[0].writer).map(Stamp::rough));
            let [Some(before), Some(own), Some(next)] = times else { return None };
            let is_followed = (0..=((before - own) / 10).min(10 * SET_BACK)).contains(&(next - own));
            (is_followed && own < before - SET_BACK).then_some((three[1].line, (before - own) / SECOND * SECOND))
        };
        let Some((line, step)) = entries.windows(3).find_map(is_set_back) else { return false };
        tracing::warn!(
            "{}, line {line}: the time steps back by {} and goes on from there, so these entries come before those above them; \
             if a clock was set back, split the file at this line, and correct one part with --shift",
            self.place.file.name,
            spell(step)
        );
        true
    }

    /// Gives the time of the first of `entries` its date. In a timeline it gets its zone too, since each file may have its own.
    #[inline]
    fn settle(&self, entries: &[EntryLines], memory: &mut Memory) -> Option<Stamp> {
        let (entry, times) = (entries.first()?, &self.writers.whole.times);
        let Some(written) = entry.opening.stamp else {
            // The rest of an entry that began in the block before.
            let is_rest = self.writers.are_woven && entry.opening.written.is_empty();
            return if entry.writer == Writer::NAMELESS { memory.last } else { memory.of(entry.writer).last }
                .filter(|_| is_rest);
        };
        let coming =
            entries[1..].iter().filter(|next| next.writer == entry.writer).filter_map(|next| next.opening.stamp);
        let dates = &mut memory.of(entry.writer).dates;
        let mut stamp = match entry.opening.lacks_date {
            true => dates.give_day(written, &self.place),
            false => dates.give_year(written, coming, &self.place, entry.line)?,
        };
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
        let past = memory.of(entry.writer);
        past.last = match (&self.view, &times.zone, stamp.zone) {
            (Some(_), Some(_), Zone::Local | Zone::Shared(_)) => {
                times.place(stamp, past.hours.dating(0, 0)).map(Stamp::at)
            }
            _ => Some(stamp),
        };
        memory.last = past.last;
        memory.last
    }
}

/// Makes events of the entries that the view keeps. With `is_resumed`, the first line of `text` has left already.
pub(super) fn pack(
    text: &[u8],
    mut entries: Vec<EntryLines>,
    is_resumed: bool,
    place: &Place,
    view: Option<&View>,
) -> Batch {
    if let Some(view) = view {
        entries.retain_mut(|entry| view.place(&mut entry.opening.stamp));
    }
    let lines = |entry: &EntryLines| entry.text.len() + entry.more.iter().map(|more| 1 + more.len()).sum::<usize>();
    let size: usize = entries.iter().map(|entry| lines(entry) + Trailer::LEN).sum();
    let is_full = (BLOCK_SIZE / 8 * 7..=BLOCK_SIZE).contains(&size);
    let mut data = if is_full { place.inputs.blocks.take() } else { Vec::with_capacity(size) };
    let mut spans = Vec::with_capacity(entries.len());
    for EntryLines { text: first, more, line, opening, .. } in entries {
        let (start, is_resumed) = (data.len(), is_resumed && first.start == 0);
        data.extend_from_slice(&text[first]);
        // The line end before each is taken along.
        more.into_iter().for_each(|more| data.extend_from_slice(&text[more.start - 1..more.end]));
        if (!is_resumed || data[start..].contains(&b'\n'))
            && view.is_none_or(|view| view.timeline.keeps(&data[start..]))
        {
            Trailer::new(&opening, is_resumed).write(&mut data);
            spans.push(place.span(start..data.len(), line));
        } else {
            data.truncate(start);
        }
    }
    place.batch(data, spans)
}
