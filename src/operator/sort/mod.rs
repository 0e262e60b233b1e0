//! `sort`: a stable sort of the whole input, or of each window, that spills past its budget.

mod block;
mod buffer;
mod options;
mod order;
mod snapshot;

use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use self::buffer::{SortBuffer, Sorted};
use super::merge::OrderCheck;
use super::unique::{Deduplicator, Unique};
use super::window::{Grid, Timing, Watermark};
use crate::error::{Error, Result};
use crate::event::{Counts, SnapshotReader, SnapshotWriter, loading, saving};
use crate::spill::{Merge, Runs, SpillSettings, window_key, window_of};
use crate::time::{Nanos, Now};
use crate::transform::{BatchCursor, Input, Machine, Outbox, Progress};

pub(crate) use self::options::{OPTIONS, blueprint, read, transform_type};

/// The most that is left beside the buffer for the blocks of a spill and the batches on their way.
const WORKING_MEMORY: usize = 24 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Windows {
    None,
    Count(usize),
    Tumbling(Grid),
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    pub windows: Windows,
    pub timing: Timing,
    pub disk: SpillSettings,
    pub workers: usize,
    pub unique: Option<Unique>,
    /// Whether it stands in for `merge`, and so fails if an input is not sorted already.
    pub checks_order: bool,
}

/// Windows that have closed, on their way out.
enum Leaving {
    /// With how many entries have left.
    Memory(Sorted, usize),
    Disk(Merge),
}

/// Events gather in the buffer. At the budget, every open window is sorted and written as one run, which empties the
/// buffer. A window that closes with nothing on disk leaves straight from memory; otherwise its rest is written as a last
/// run, and the runs are merged. Runs are in order of arrival and ties go to the earlier, so the sort is stable.
///
/// Count windows are numbered, and the watermark is then the number of windows that are full.
pub(crate) struct Sort {
    settings: Settings,
    budget: usize,
    buffer: SortBuffer,
    runs: Runs,
    watermark: Watermark,
    /// Events placed in the open count window.
    counted: usize,
    now: Now,
    /// The batch that is being fed, which is the buffer's newest, and its times.
    feeding: Option<(BatchCursor, Vec<Nanos>)>,
    leaving: Option<Leaving>,
    deduplicator: Deduplicator,
    order: OrderCheck,
    failure: Option<Error>,
}

impl Sort {
    pub fn new(settings: Settings, budget: usize) -> Sort {
        let watermark = match &settings.windows {
            Windows::Tumbling(grid) => Watermark::new(settings.timing.clone(), Some(grid.clone()), budget),
            Windows::None | Windows::Count(_) => Watermark::counting(),
        };
        Sort {
            runs: Runs::new(&settings.disk),
            settings,
            budget,
            buffer: SortBuffer::default(),
            watermark,
            counted: 0,
            now: Now::default(),
            feeding: None,
            leaving: None,
            deduplicator: Deduplicator::default(),
            order: OrderCheck::default(),
            failure: None,
        }
    }

    fn is_windowed(&self) -> bool {
        !matches!(self.settings.windows, Windows::None)
    }

    fn is_timed(&self) -> bool {
        matches!(self.settings.windows, Windows::Tumbling(_))
    }

    fn first_window(&self) -> Option<Nanos> {
        let on_disk = self.runs.first_window().map(|window| if self.is_windowed() { window } else { 1 });
        self.buffer.first_window().into_iter().chain(on_disk).min()
    }

    /// Assigns events to windows, until one closes, the outbox fills, or the batch ends.
    fn feed(&mut self, out: &mut Outbox) -> Result<()> {
        let mut due = self.first_window().unwrap_or(Nanos::MAX);
        let Some((cursor, times)) = &mut self.feeding else { return Ok(()) };
        let (mut window, mut stretch): (Nanos, Range<usize>) = (0, 0..0);
        while let Some(batch) = self.buffer.newest().filter(|_| self.watermark.mark < due) {
            let Some(index) = cursor.next_good(batch, out)? else { break };
            let end = match self.settings.windows {
                Windows::None => 1,
                Windows::Count(size) => {
                    let end = self.watermark.mark + 1;
                    self.counted = (self.counted + 1) % size;
                    self.watermark.mark += Nanos::from(self.counted == 0);
                    end
                }
                Windows::Tumbling(_) => {
                    let time = self.watermark.time_of(times, index);
                    if !self.watermark.admit(index, time) {
                        out.late(
                            batch.event(index),
                            self.watermark.lateness(time),
                            || self.watermark.of_sender(),
                            || self.watermark.explain_late(time),
                        );
                        continue;
                    }
                    self.watermark.slot.last_end
                }
            };
            if (end, index) != (window, stretch.end) {
                self.buffer.assign(window, stretch);
                (window, stretch) = (end, index..index);
            }
            stretch.end += 1;
            due = due.min(end);
        }
        self.buffer.assign(window, stretch);
        if cursor.is_done() {
            self.feeding = None;
            self.buffer.seal();
        }
        Ok(())
    }

    /// Writes the windows that end by `through` as one run.
    fn spill(&mut self, through: Nanos, counts: &mut Counts) -> Result<()> {
        let is_windowed = self.is_windowed();
        self.runs.add(0, counts, |writer| {
            while let Some(sorted) = self.buffer.take_sorted(through, self.settings.workers) {
                let window = window_key(sorted.window);
                self.buffer.gather(&sorted.entries, true, |key, event| {
                    let pushed =
                        if is_windowed { writer.push(&[&window, key], event) } else { writer.push(&[key], event) };
                    pushed.map(|()| true)
                })?;
                self.buffer.spare_entries = self.buffer.release(sorted, |_, _| {});
            }
            Ok(())
        })
    }

    fn close(&mut self, counts: &mut Counts) -> Result<()> {
        let mark = self.watermark.mark;
        if self.runs.is_empty() || (self.is_windowed() && self.runs.first_window() > Some(mark)) {
            self.leaving =
                self.buffer.take_sorted(mark, self.settings.workers).map(|sorted| Leaving::Memory(sorted, 0));
            return Ok(());
        }
        // The merge needs room for its buffers.
        self.spill(mark, counts)?;
        if self.buffer.footprint() > self.budget / 2 {
            self.spill(Nanos::MAX, counts)?;
        }
        self.buffer.spare_entries = Vec::new();
        self.buffer.shed_spare(0);
        let room = self.budget - if self.buffer.len() == 0 { 0 } else { self.buffer.footprint().min(self.budget) };
        self.leaving = Some(Leaving::Disk(self.runs.merge(mark, room, counts)?));
        Ok(())
    }

    /// Emits until the outbox is full. Returns what has still to leave.
    fn emit(&mut self, leaving: Leaving, out: &mut Outbox) -> Result<Option<Leaving>> {
        match leaving {
            Leaving::Memory(sorted, mut sent) => {
                sent += self.buffer.gather(&sorted.entries[sent..], self.settings.unique.is_some(), |key, event| {
                    match &self.settings.unique {
                        Some(unique) => self.deduplicator.offer(unique, key, event, out),
                        None => out.emit(event),
                    }
                    Ok(!out.is_full())
                })?;
                if sent < sorted.entries.len() {
                    return Ok(Some(Leaving::Memory(sorted, sent)));
                }
                if self.is_timed() {
                    self.watermark.note_left(sorted.window);
                }
                self.buffer.release(sorted, |arrived, events| {
                    out.counts.held_times.record(self.now.waited.saturating_sub(arrived), events)
                });
            }
            Leaving::Disk(mut merge) => {
                let is_timed = self.is_timed();
                while let Some((key, event)) = merge.peek() {
                    if is_timed {
                        self.watermark.note_left(window_of(key));
                    }
                    match &self.settings.unique {
                        Some(unique) => self.deduplicator.offer(unique, key, event, out),
                        None => out.emit(event),
                    }
                    merge.advance()?;
                    if out.is_full() {
                        return Ok(Some(Leaving::Disk(merge)));
                    }
                }
                self.runs.finish(merge);
            }
        }
        self.deduplicator.flush(out);
        Ok(None)
    }
}

impl Machine for Sort {
    fn begin(&mut self, mut input: Input, now: Now) {
        self.now = now;
        self.watermark.tick(now, &mut input);
        match input {
            Input::Events(mut batch, mut extracted) => {
                // What was left in a file counts until the end, so more of it would make each run shorter than the last.
                batch.positions.take_if(|_| !self.runs.is_empty());
                if self.settings.checks_order {
                    self.failure = self.order.check(&batch, &extracted).err();
                }
                self.feeding = Some((BatchCursor::new(batch.len(), &mut extracted), take(&mut extracted.times)));
                self.buffer.admit(batch, extracted.keys, now.waited);
            }
            Input::Wake => {}
            Input::End => self.watermark.close_all(),
        }
    }

    fn advance(&mut self, out: &mut Outbox) -> Result<Progress> {
        self.failure.take().map_or(Ok(()), Err)?;
        while !out.is_full() {
            if let Some(leaving) = self.leaving.take() {
                self.leaving = self.emit(leaving, out)?;
            } else if self.first_window().is_some_and(|end| end <= self.watermark.mark) {
                self.close(&mut out.counts)?;
            } else if self.feeding.is_some() {
                self.feed(out)?;
            } else if !self.watermark.settle(self.first_window().is_some(), out) {
                let margin = WORKING_MEMORY.min(self.budget / 4);
                let room =
                    self.budget - margin - (self.runs.footprint() + self.watermark.footprint()).min(self.budget / 2);
                if self.buffer.footprint() > room || self.buffer.is_full() {
                    self.spill(Nanos::MAX, &mut out.counts)?;
                }
                let will_refill = !self.runs.is_empty();
                self.buffer.shed_spare(if will_refill { room.saturating_sub(self.buffer.footprint()) } else { 0 });
                if self.watermark.mark == Nanos::MAX {
                    *self = Sort::new(self.settings.clone(), self.budget);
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
        self.watermark.deadline(self.first_window())
    }

    fn set_budget(&mut self, budget: usize) {
        self.budget = budget;
    }

    fn measure(&self, counts: &mut Counts) {
        counts.held_events = self.buffer.len() as u64;
        counts.held_bytes = (self.buffer.footprint() + self.runs.footprint()) as u64;
        self.runs.measure(counts);
        self.watermark.measure(counts);
    }

    fn save(&mut self, out: &mut SnapshotWriter<'_>) -> Result<()> {
        saving(|| self.write_snapshot(out))?;
        self.runs.save(out)
    }

    fn load(&mut self, input: &mut SnapshotReader<'_>, budget: usize) -> Result<()> {
        *self = Sort::new(self.settings.clone(), budget);
        loading(|| self.read_snapshot(input))?;
        let key_start = if self.is_windowed() { crate::key::encode::TIME_LEN } else { 0 };
        self.runs = Runs::load(&self.settings.disk, input, |_| Some(key_start))?;
        Ok(())
    }
}
