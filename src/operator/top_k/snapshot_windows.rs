//! `top_k` over snapshot windows, which run from each start or end of an event to the next.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::time::Duration;

use super::Settings;
use super::living::Living;
use super::panes::{RunRecord, SummaryItem, get_entries, put_entry};
use super::ranker::ResultWriter;
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put};
use crate::event::{Batch, Counts, Event, OwnedEvent, SnapshotReader, SnapshotWriter, loading, saving};
use crate::key::encode::TIME_LEN;
use crate::key::group;
use crate::operator::window::Watermark;
use crate::spill::{Merge, Runs, window_key, window_of};
use crate::time::{Nanos, Now};
use crate::transform::{BatchCursor, Extracted, Input, Machine, Outbox, Progress};

/// A start or an end, as a record: its key, and for a start the event followed by its end.
struct Edge {
    /// No two are equal, so it alone orders them.
    key: Box<[u8]>,
    event: OwnedEvent,
}

impl Ord for Edge {
    fn cmp(&self, other: &Edge) -> std::cmp::Ordering {
        self.key.cmp(&other.key)
    }
}

impl PartialOrd for Edge {
    fn partial_cmp(&self, other: &Edge) -> Option<std::cmp::Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Edge {
    fn eq(&self, other: &Edge) -> bool {
        self.key == other.key
    }
}

impl Eq for Edge {}

impl Edge {
    fn footprint(&self) -> usize {
        2 * size_of::<Edge>() + (self.key.len() + self.event.bytes.len()) * 9 / 8 + 16
    }
}

/// Each event gives two edges, which wait in order of time, and spill, until the watermark passes them. A sweep over
/// the edges keeps each group's living events. At each new time of a group, its window ends and is ranked.
pub(crate) struct SnapshotTopK {
    settings: Settings,
    lifetime: Option<Nanos>,
    budget: usize,
    edges: BinaryHeap<Reverse<Edge>>,
    edge_bytes: usize,
    runs: Runs,
    living: Living,
    watermark: Watermark,
    arrivals: u64,
    batch: Batch,
    extracted: Extracted,
    cursor: BatchCursor,
    sweep: Option<Merge>,
    results: ResultWriter,
}

impl SnapshotTopK {
    pub fn new(settings: Settings, lifetime: Option<Nanos>, budget: usize) -> SnapshotTopK {
        SnapshotTopK {
            runs: Runs::new(&settings.disk),
            watermark: Watermark::new(settings.timing.clone(), None, budget),
            results: ResultWriter::new(&settings, false),
            living: Living::new(settings.cut, settings.disk.dir.clone(), budget / 2),
            settings,
            lifetime,
            budget,
            edges: BinaryHeap::new(),
            edge_bytes: 0,
            arrivals: 0,
            batch: Batch::new(),
            extracted: Extracted::default(),
            cursor: BatchCursor::default(),
            sweep: None,
        }
    }

    fn due(&self) -> Option<Nanos> {
        self.edges.peek().map(|Reverse(edge)| window_of(&edge.key)).into_iter().chain(self.runs.first_window()).min()
    }

    fn queue(&mut self, edge: Edge) {
        self.edge_bytes += edge.footprint();
        self.edges.push(Reverse(edge));
    }

    fn place(&mut self, index: usize, out: &mut Outbox) -> Result<()> {
        let (start, event) = (self.watermark.time_of(&self.extracted.times, index), self.batch.event(index));
        if start < self.watermark.closed() {
            self.watermark.observe_late(index, start);
            let owner = || group::of_group(self.extracted.groups.get(index)) + &self.watermark.of_sender();
            out.late(event, self.watermark.lateness(start), owner, || self.watermark.explain_late(start));
            return Ok(());
        }
        let end = self.extracted.ends.get(index).copied().unwrap_or(start + self.lifetime.unwrap_or(1));
        self.watermark.observe(index, start, start, end);
        self.arrivals += 1;
        let entry = SummaryItem { key: self.extracted.keys.get(index), arrival: self.arrivals, event };
        let edges = [(start, [event.bytes, &window_key(end)].concat()), (end, Vec::new())].map(|(time, body)| Edge {
            key: RunRecord::key_parts(time, self.extracted.groups.get(index), entry, |parts| parts.concat().into()),
            event: OwnedEvent { bytes: body, origin: event.origin, context: event.context.cloned() },
        });
        edges.into_iter().for_each(|edge| self.queue(edge));
        if self.edge_bytes > self.budget / 4 { self.write_run(Nanos::MAX, 0, &mut out.counts) } else { Ok(()) }
    }

    fn write_run(&mut self, through: Nanos, in_memory: usize, counts: &mut Counts) -> Result<()> {
        self.runs.add(in_memory, counts, |writer| {
            while self.edges.peek().is_some_and(|Reverse(edge)| window_of(&edge.key) <= through) {
                let Some(Reverse(edge)) = self.edges.pop() else { break };
                self.edge_bytes -= edge.footprint();
                writer.push(&[&edge.key], edge.event.as_event())?;
            }
            Ok(())
        })
    }

    /// Ends the group's window at the edge, and lets the edge's event in or out.
    fn cross(&mut self, record: &RunRecord<'_>, out: &mut Outbox) -> Result<()> {
        let (time, entry, cut) = (record.window(), record.entry, self.settings.cut);
        self.watermark.note_left(time);
        self.living.update(record.name(), time, |alive| {
            if alive.since < time {
                self.results.set_window(std::mem::replace(&mut alive.since, time), time);
                for (winner, rank) in alive.winners(cut) {
                    self.results.emit(winner.event, rank, out);
                }
            }
            match entry.event.bytes.split_last_chunk::<TIME_LEN>() {
                Some((bytes, end)) => {
                    alive.insert(SummaryItem { event: Event { bytes, ..entry.event }, ..entry }, window_of(end), cut)
                }
                None => alive.remove(entry),
            }
        })
    }

    /// Sweeps until the outbox is full. Returns what is left of the sweep.
    fn sweep(&mut self, mut merge: Merge, out: &mut Outbox) -> Result<Option<Merge>> {
        while let Some(record) = RunRecord::peek(&merge) {
            self.cross(&record, out)?;
            merge.advance()?;
            if self.living.is_over_budget() {
                self.complain(out)?;
            }
            if out.is_full() {
                return Ok(Some(merge));
            }
        }
        self.runs.finish(merge);
        Ok(None)
    }

    /// One group's living events cannot spill. A file can be run again with more memory, but a stream would lose what is held.
    fn complain(&self, out: &mut Outbox) -> Result<()> {
        const MESSAGE: &str = "the living events of a group that may yet win do not fit in half of memory_limit; raise it, or use a lower k or shorter lifetimes";
        if !self.settings.is_live {
            return Err(Error::Failed(format!("{}: {MESSAGE}", out.counts.name)));
        }
        out.warn("budget", || MESSAGE.to_owned());
        Ok(())
    }
}

impl Machine for SnapshotTopK {
    fn begin(&mut self, mut input: Input, now: Now) {
        self.watermark.tick(now, &mut input);
        match input {
            Input::Events(batch, mut extracted) => {
                self.cursor = BatchCursor::new(batch.len(), &mut extracted);
                (self.batch, self.extracted) = (batch, extracted);
            }
            Input::Wake => {}
            Input::End => self.watermark.close_all(),
        }
    }

    fn advance(&mut self, out: &mut Outbox) -> Result<Progress> {
        while !out.is_full() {
            let mark = self.watermark.mark;
            if let Some(merge) = self.sweep.take() {
                self.sweep = self.sweep(merge, out)?;
            } else if self.due().is_some_and(|due| due <= mark) {
                self.write_run(mark, self.budget / 16, &mut out.counts)?;
                self.sweep = Some(self.runs.merge(mark, self.budget / 8, &mut out.counts)?);
            } else if let Some(index) = self.cursor.next_good(&self.batch, out)? {
                self.place(index, out)?;
            } else if self.cursor.is_done() && !self.watermark.settle(self.due().is_some(), out) {
                if mark == Nanos::MAX {
                    *self = SnapshotTopK::new(self.settings.clone(), self.lifetime, self.budget);
                }
                return Ok(Progress::Done);
            }
        }
        Ok(Progress::More)
    }

    fn is_overtaken(&self, now: Now) -> bool {
        self.watermark.is_overtaken(now)
    }

    fn deadline(&self) -> Option<Duration> {
        self.watermark.deadline(self.due())
    }

    fn set_budget(&mut self, budget: usize) {
        (self.budget, self.living.budget) = (budget, budget / 2);
    }

    fn measure(&self, counts: &mut Counts) {
        (counts.held_events, counts.held_bytes) = (self.edges.len() as u64, self.edge_bytes as u64);
        self.runs.measure(counts);
        self.living.measure(counts);
        self.watermark.measure(counts);
    }

    fn save(&mut self, out: &mut SnapshotWriter<'_>) -> Result<()> {
        saving(|| {
            self.watermark.save(out)?;
            out.put_u64(self.arrivals)?;
            for Reverse(edge) in &self.edges {
                put_entry(0, &[], SummaryItem { key: &edge.key, arrival: 0, event: edge.event.as_event() }, out)?;
            }
            out.put_option(None)
        })?;
        self.living.save(out)?;
        self.runs.save(out)
    }

    fn load(&mut self, input: &mut SnapshotReader<'_>, budget: usize) -> Result<()> {
        *self = SnapshotTopK::new(self.settings.clone(), self.lifetime, budget);
        loading(|| {
            self.watermark.load(input)?;
            self.arrivals = input.get_u64()?;
            get_entries(input, RunRecord::key_start, |_, _, SummaryItem { key, event, .. }| {
                self.queue(Edge { key: key.into(), event: event.to_owned() });
            })
        })?;
        self.living.load(input)?;
        self.runs = Runs::load(&self.settings.disk, input, RunRecord::key_start)?;
        Ok(())
    }
}
