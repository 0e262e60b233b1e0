//! Summaries of each group in the open windows, in memory and spilled.

use std::collections::BTreeMap;
use std::ops::Range;

use super::blocks::{self, Stretch};
use crate::error::Result;
use crate::event::binary::{Get, Put};
use crate::event::{Counts, Event, SnapshotReader, SnapshotWriter, loading, saving};
use crate::key::GroupTable;
use crate::key::encode::TIME_LEN;
use crate::key::prefix;
use crate::operator::window::{DAWN, Grid};
use crate::spill::{Merge, Runs, SpillSettings, window_key, window_of};
use crate::time::Nanos;

/// What goes into a summary, and comes out of one.
#[derive(Clone, Copy)]
pub(super) struct SummaryItem<'a> {
    pub key: &'a [u8],
    /// Counts up, and so orders equal keys.
    pub arrival: u64,
    pub event: Event<'a>,
}

/// An entry in a run. Its key there is the window, the name, the entry's key, its arrival, and the name's length.
pub(super) struct RunRecord<'a> {
    /// The window and the name, which tell one ranking from the next.
    pub ranking: &'a [u8],
    pub entry: SummaryItem<'a>,
}

impl<'a> RunRecord<'a> {
    pub fn key_parts<T>(window: Nanos, name: &[u8], entry: SummaryItem<'_>, then: impl FnOnce(&[&[u8]]) -> T) -> T {
        then(&[&window_key(window), name, entry.key, &entry.arrival.to_be_bytes(), &(name.len() as u32).to_be_bytes()])
    }

    pub fn peek(merge: &'a Merge) -> Option<RunRecord<'a>> {
        let (key, event) = merge.peek()?;
        let (key, name_len) = key.split_last_chunk()?;
        let (key, arrival) = key.split_last_chunk()?;
        let (ranking, key) = key.split_at_checked(TIME_LEN + u32::from_be_bytes(*name_len) as usize)?;
        Some(RunRecord { ranking, entry: SummaryItem { key, arrival: u64::from_be_bytes(*arrival), event } })
    }

    /// Where the entry's key starts in a record's.
    pub fn key_start(key: &[u8]) -> Option<usize> {
        Some(TIME_LEN + u32::from_be_bytes(*key.last_chunk()?) as usize)
    }

    pub fn window(&self) -> Nanos {
        window_of(self.ranking)
    }

    pub fn name(&self) -> &'a [u8] {
        &self.ranking[TIME_LEN..]
    }
}

/// What is kept of one name's events. Summaries of parts combine into that of the whole.
pub(super) trait Summary: Default {
    type Rules;

    /// Whether the key of an entry is that of an event.
    const HAS_KEYS: bool;

    /// Takes in an entry, also one that [`Summary::combine`] gave.
    fn add(&mut self, entry: SummaryItem<'_>, rules: &Self::Rules);

    /// Gives `put` the entries of the whole, in order.
    fn combine(parts: &[&Self], rules: &Self::Rules, put: impl FnMut(SummaryItem<'_>) -> Result<()>) -> Result<()>;

    fn len(&self) -> usize;

    /// What it owns on the heap.
    fn footprint(&self) -> usize;
}

struct Pane<S> {
    summaries: GroupTable<S>,
    /// What the summaries own on the heap.
    bytes: usize,
    entries: usize,
}

/// A summary in the list that is sorted to write a window: its name's prefix, its name, and itself.
type Listed<'a, S> = (u128, &'a [u8], &'a S);

impl<S: Summary> Pane<S> {
    fn new() -> Pane<S> {
        Pane { summaries: GroupTable::default(), bytes: 0, entries: 0 }
    }

    #[inline]
    fn update(&mut self, name: &[u8], change: impl FnOnce(&mut S)) {
        let id = self.summaries.find_or_insert(name, S::default);
        let summary = &mut self.summaries[id];
        let (bytes, entries) = (summary.footprint(), summary.len());
        change(summary);
        (self.bytes, self.entries) = (self.bytes - bytes + summary.footprint(), self.entries - entries + summary.len());
    }

    #[inline]
    fn footprint(&self) -> usize {
        2 * size_of::<Self>()
            + self.bytes
            + self.summaries.footprint()
            + self.summaries.len() * size_of::<Listed<'_, S>>()
    }
}

/// A pane is a stretch of time in which no window starts or ends, so an event is added once, however many windows it
/// is in. A window's result combines its panes. It is always written as a run, which stays in memory if it can, and
/// merged with what was spilled, so there is one way out.
pub(super) struct Panes<S: Summary> {
    pub rules: S::Rules,
    grid: Grid,
    budget: usize,
    /// By their starts.
    panes: BTreeMap<Nanos, Pane<S>>,
    /// The [`blocks`] of the last window that was written, each a pane that combines those in its stretch of time.
    blocks: Vec<(Range<Nanos>, Pane<S>)>,
    runs: Runs,
    /// Windows that end by this are closed.
    closed: Nanos,
    /// The end of the first open window that has anything in it.
    pub due: Option<Nanos>,
    bytes: usize,
}

impl<S: Summary> Panes<S> {
    /// Makes empty panes, which have no room until [`Panes::set_budget`].
    pub fn new(rules: S::Rules, grid: Grid, disk: &SpillSettings) -> Panes<S> {
        let (panes, blocks, runs) = (BTreeMap::new(), Vec::new(), Runs::new(disk));
        Panes { rules, grid, budget: 0, panes, blocks, runs, closed: DAWN, due: None, bytes: 0 }
    }

    pub fn set_budget(&mut self, budget: usize) {
        // The blocks can take as much as the panes that they combine.
        self.budget = if blocks::are_used(self.grid.size, self.grid.hop) { budget / 2 } else { budget };
    }

    /// Notes the time by which windows are closed, which has not reached `due`.
    #[inline]
    pub fn pass(&mut self, closed: Nanos) {
        self.closed = closed;
    }

    #[inline(always)]
    pub fn get(&self, start: Nanos, name: &[u8]) -> Option<&S> {
        let summaries = &self.panes.get(&start)?.summaries;
        Some(&summaries[summaries.find(name)?])
    }

    /// Changes the summary of `name` in the pane that starts at `start`, which must be in an open window.
    #[inline]
    pub fn update(&mut self, start: Nanos, name: &[u8], change: impl Fn(&mut S, &S::Rules)) {
        if let Some((_, block)) = self
            .blocks
            .iter_mut()
            .rev()
            .take_while(|(block, _)| start < block.end)
            .find(|(block, _)| block.start <= start)
        {
            block.update(name, |summary| change(summary, &self.rules));
        }
        let pane = self.panes.entry(start).or_insert_with(|| {
            let end = self.grid.slot(start.max(self.closed)).first_end;
            self.due = Some(self.due.map_or(end, |due| due.min(end)));
            let pane = Pane::new();
            self.bytes += pane.footprint();
            pane
        });
        self.bytes -= pane.footprint();
        pane.update(name, |summary| change(summary, &self.rules));
        self.bytes += pane.footprint();
    }

    #[inline]
    pub fn keep_within_budget(&mut self, counts: &mut Counts) -> Result<()> {
        if self.bytes > self.budget { self.write_run(Nanos::MAX, 0, counts) } else { Ok(()) }
    }

    /// Writes the open windows that end by `through` as a run, and lets go of the panes that are in no later window.
    #[cold]
    fn write_run(&mut self, through: Nanos, in_memory: usize, counts: &mut Counts) -> Result<()> {
        let mut after = self.closed;
        self.runs.add(in_memory, counts, |writer| {
            while let Some(first) = self.panes.first_entry() {
                let end = self.grid.slot(after.max(*first.key())).first_end;
                if self.grid.slot(*first.key()).last_end <= after {
                    self.blocks.retain(|(block, _)| block.start > *first.key());
                    self.bytes -= first.remove().footprint();
                } else if end <= through {
                    let stretches = blocks::split(self.grid.start(end)..end, self.grid.hop);
                    self.blocks = renew_blocks(std::mem::take(&mut self.blocks), &stretches, &self.panes, &self.rules)?;
                    let loose = stretches.iter().filter_map(|stretch| match stretch {
                        Stretch::Panes(starts) => Some(self.panes.range(starts.clone()).map(|(_, pane)| pane)),
                        Stretch::Block(_) => None,
                    });
                    let parts = loose.flatten().chain(self.blocks.iter().map(|(_, block)| block));
                    combine(parts, &self.rules, |name, entry| {
                        RunRecord::key_parts(end, name, entry, |key| writer.push(key, entry.event))
                    })?;
                    after = end;
                } else {
                    break;
                }
            }
            Ok(())
        })
    }

    /// Closes the first window, or more that end by `mark`. The merge must be read to its end, and given to `finish`.
    pub fn close(&mut self, mark: Nanos, counts: &mut Counts) -> Result<Merge> {
        let through = self.due.filter(|_| self.runs.is_empty()).unwrap_or(mark);
        if self.bytes > self.budget / 2 && !self.runs.is_empty() {
            self.write_run(Nanos::MAX, 0, counts)?;
        }
        let room = self.budget.saturating_sub(self.bytes);
        self.write_run(through, (room / 4).max(1), counts)?;
        self.closed = through;
        self.runs.merge(through, room / 2, counts)
    }

    pub fn finish(&mut self, merge: Merge) {
        self.runs.finish(merge);
        self.find_due();
    }

    fn find_due(&mut self) {
        let in_memory =
            self.panes.first_key_value().map(|(start, _)| self.grid.slot(self.closed.max(*start)).first_end);
        self.due = in_memory.into_iter().chain(self.runs.first_window()).min();
    }

    /// Adds what is here to the gauges.
    pub fn measure(&self, counts: &mut Counts) {
        counts.held_bytes += (self.bytes + self.runs.footprint()) as u64;
        counts.held_bytes += self.blocks.iter().map(|(_, block)| block.footprint() as u64).sum::<u64>();
        for pane in self.panes.values() {
            counts.held_events += pane.entries as u64;
            counts.groups = counts.groups.max(pane.summaries.len() as u64);
        }
        self.runs.measure(counts);
    }

    pub fn save(&self, out: &mut SnapshotWriter<'_>) -> Result<()> {
        saving(|| out.put_i128(self.closed))?;
        for (start, pane) in &self.panes {
            for id in pane.summaries.ids() {
                let name = pane.summaries.name(id);
                S::combine(&[&pane.summaries[id]], &self.rules, |entry| {
                    saving(|| put_entry(*start, name, entry, out))
                })?;
            }
        }
        saving(|| out.put_option(None))?;
        self.runs.save(out)
    }

    /// Fills empty panes from what `save` wrote.
    pub fn load(&mut self, disk: &SpillSettings, input: &mut SnapshotReader<'_>) -> Result<()> {
        loading(|| {
            self.closed = input.get_time()?;
            get_entries(
                input,
                |_| S::HAS_KEYS.then_some(0),
                |start, name, entry| self.update(start, name, |summary, rules| summary.add(entry, rules)),
            )
        })?;
        self.runs = Runs::load(disk, input, |key| RunRecord::key_start(key).filter(|_| S::HAS_KEYS))?;
        self.find_due();
        Ok(())
    }
}

/// The blocks among `stretches`. Those that are `known` are not combined again.
fn renew_blocks<S: Summary>(
    mut known: Vec<(Range<Nanos>, Pane<S>)>,
    stretches: &[Stretch],
    panes: &BTreeMap<Nanos, Pane<S>>,
    rules: &S::Rules,
) -> Result<Vec<(Range<Nanos>, Pane<S>)>> {
    let wanted =
        stretches.iter().filter_map(|stretch| if let Stretch::Block(starts) = stretch { Some(starts) } else { None });
    known.retain(|(starts, _)| wanted.clone().any(|wanted| wanted == starts));
    let mut known = known.into_iter().peekable();
    let block = |starts: &Range<Nanos>| {
        if let Some(block) = known.next_if(|(known, _)| known == starts) {
            return Ok(block);
        }
        let mut block = Pane::new();
        combine(panes.range(starts.clone()).map(|(_, pane)| pane), rules, |name, entry| {
            block.update(name, |summary: &mut S| summary.add(entry, rules));
            Ok(())
        })?;
        Ok((starts.clone(), block))
    };
    wanted.map(block).collect()
}

/// Gives `put` the entries of what the panes make together, in order of their names.
fn combine<'p, S: Summary + 'p>(
    panes: impl Iterator<Item = &'p Pane<S>> + Clone,
    rules: &S::Rules,
    mut put: impl FnMut(&[u8], SummaryItem<'_>) -> Result<()>,
) -> Result<()> {
    let mut listed: Vec<Listed<'_, S>> = Vec::with_capacity(panes.clone().map(|pane| pane.summaries.len()).sum());
    for Pane { summaries, .. } in panes {
        listed.extend(summaries.ids().map(|id| (prefix(summaries.name(id)), summaries.name(id), &summaries[id])));
    }
    listed.sort_unstable_by_key(|(prefix, name, _)| (*prefix, *name));
    let mut parts = Vec::new();
    listed.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)).try_for_each(|same_name| {
        parts.clear();
        parts.extend(same_name.iter().map(|(_, _, summary)| *summary));
        S::combine(&parts, rules, |entry| put(same_name[0].1, entry))
    })
}

/// Writes one of a list of entries, each with a time and a name. `put_option(None)` ends the list.
pub(super) fn put_entry(
    time: Nanos,
    name: &[u8],
    entry: SummaryItem<'_>,
    out: &mut SnapshotWriter<'_>,
) -> std::io::Result<()> {
    out.put_option(Some(time))?;
    out.put_bytes(name)?;
    out.put_bytes(entry.key)?;
    out.put_u64(entry.arrival)?;
    out.put_event(entry.event)
}

/// `key_start` finds an event's key in an entry's, if it has one.
pub(super) fn get_entries(
    input: &mut SnapshotReader<'_>,
    key_start: impl Fn(&[u8]) -> Option<usize>,
    mut each: impl FnMut(Nanos, &[u8], SummaryItem<'_>),
) -> std::io::Result<()> {
    while input.get_flag()? {
        let (time, name, mut key, arrival) =
            (input.get_time()?, input.get_bytes()?, input.get_bytes()?, input.get_u64()?);
        key_start(&key).into_iter().for_each(|start| input.renew(&mut key, start));
        each(time, &name, SummaryItem { key: &key, arrival, event: input.get_event()?.as_event() });
    }
    Ok(())
}
