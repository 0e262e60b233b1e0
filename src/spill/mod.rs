//! Sorted runs on disk, and their merge. This is the operators' only way to the disk.
//!
//! A record is the lengths of its key and its event (4 bytes each), the event's origin (8), the key and the event.
//! Where there are windows, a key starts with the end of its window, so that windows can leave one at a time.

mod bands;
mod file;
mod merge;
mod table;
#[cfg(test)]
mod tests;
mod tournament;
mod writer;

use std::collections::VecDeque;
use std::path::PathBuf;
use std::sync::Arc;

use self::bands::Bands;
use self::file::{Extent, RunFile};
use crate::error::Result;
use crate::event::binary::{Get, Put};
use crate::event::{BlockPool, Contexts, Counts, SnapshotReader, SnapshotWriter, loading, saving};
use crate::key::{encode, prefix};
use crate::time::Nanos;

pub(crate) use merge::Merge;
pub(crate) use table::DiskTable;
pub(crate) use tournament::Tournament;
pub(crate) use writer::RunWriter;

const HEADER_LEN: usize = 16;
/// A smaller file frees too little to be worth opening.
pub(crate) const LEAST_BAND: usize = 4 << 20;

/// How a key starts, in a window that ends at `end`.
pub(crate) fn window_key(end: Nanos) -> [u8; encode::TIME_LEN] {
    std::array::from_fn(|at| encode::time(end).to_be_bytes()[at])
}

pub(crate) fn window_of(key: &[u8]) -> Nanos {
    encode::read_time(prefix(key))
}

/// Where to spill unless told otherwise. Many systems keep `/tmp` in memory, where a spill would free none.
pub(crate) fn usual_dir() -> PathBuf {
    let on_disk =
        Some(PathBuf::from("/var/tmp")).filter(|_| std::env::var_os("TMPDIR").is_none_or(|dir| dir.is_empty()));
    on_disk.filter(|dir| RunFile::create(dir).is_ok()).unwrap_or_else(std::env::temp_dir)
}

#[derive(Clone, Debug)]
pub(crate) struct SpillSettings {
    /// `None` where there is no disk.
    pub dir: Option<PathBuf>,
    pub io_buffer: usize,
    /// The most runs in one merge.
    pub max_merge: usize,
    /// Whether a second thread may do the writing.
    pub writes_behind: bool,
    /// A band of keys has at least this many bytes before the next gets a file of its own.
    pub least_band: usize,
}

impl SpillSettings {
    /// Fits the settings to a run. A folder that the user chose is tried now, rather than after hours of input.
    pub fn prepared(&self, other_dir: Option<&PathBuf>, is_chosen: bool, budget: usize) -> Result<SpillSettings> {
        let dir = self.dir.as_ref().map(|own| other_dir.unwrap_or(own).clone());
        if let Some(dir) = dir.as_ref().filter(|_| is_chosen) {
            RunFile::create(dir)?;
        }
        let least_band = self.least_band.max(budget / 14);
        Ok(SpillSettings { dir, io_buffer: self.io_buffer.min(budget / 2), least_band, ..*self })
    }
}

/// Records in order of their keys.
#[derive(Clone, Default)]
struct Run {
    /// Of equal keys, those of a run with a lower number come first.
    number: u64,
    /// The records are `memory`, and then `extents`.
    memory: Vec<u8>,
    extents: VecDeque<Extent>,
    /// The prefix of the first key.
    first: u128,
    records: u64,
    largest: usize,
}

impl Run {
    fn is_on_disk(&self) -> bool {
        !self.extents.is_empty()
    }

    fn bytes_on_disk(&self) -> u64 {
        self.extents.iter().map(Extent::len).sum()
    }
}

pub(crate) struct Runs {
    disk: SpillSettings,
    bands: Bands,
    /// The buffers of the run that is being written.
    blocks: BlockPool,
    /// In order of their numbers. None is empty.
    runs: Vec<Run>,
    /// Those of the records of all runs. They stay in memory, so beyond a limit events take along what they share.
    contexts: Arc<Contexts>,
    next_number: u64,
    /// The least `first`.
    first: Option<u128>,
    /// How many extents the runs have room for.
    extents: usize,
}

impl Runs {
    pub fn new(disk: &SpillSettings) -> Runs {
        Runs {
            disk: disk.clone(),
            bands: Bands::new(disk.dir.clone(), disk.least_band as u64),
            blocks: BlockPool::default(),
            runs: Vec::new(),
            contexts: Arc::default(),
            next_number: 0,
            first: None,
            extents: 0,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.runs.is_empty()
    }

    /// The end of the first window that has a record here.
    #[inline]
    pub fn first_window(&self) -> Option<Nanos> {
        self.first.map(encode::read_time)
    }

    /// Adds a run of the records that `fill` gives, in order. One of up to `in_memory` bytes stays off the disk, and
    /// must be merged next.
    pub fn add(
        &mut self,
        in_memory: usize,
        counts: &mut Counts,
        fill: impl FnOnce(&mut RunWriter<'_>) -> Result<()>,
    ) -> Result<()> {
        let in_memory = if self.disk.dir.is_none() && in_memory > 0 { usize::MAX } else { in_memory };
        let run = writer::write(&mut self.bands, &self.blocks, &self.disk, &mut self.contexts, in_memory, fill)?;
        counts.spilled_runs += u64::from(run.is_on_disk());
        self.next_number += 1;
        self.keep([Run { number: self.next_number, ..run }]);
        Ok(())
    }

    fn keep(&mut self, runs: impl IntoIterator<Item = Run>) {
        for run in runs.into_iter().filter(|run| run.records > 0) {
            self.first = Some(self.first.map_or(run.first, |first| first.min(run.first)));
            self.extents += run.extents.capacity();
            self.runs.push(run);
        }
    }

    /// Starts to merge the records of the windows that end by `through`, with buffers of `room` bytes in all.
    /// [`Nanos::MAX`] takes every record. If there are too many runs, this first merges them into fewer.
    pub fn merge(&mut self, through: Nanos, room: usize, counts: &mut Counts) -> Result<Merge> {
        let bound =
            if through == Nanos::MAX { u128::MAX } else { encode::time(through) | u128::MAX >> (8 * encode::TIME_LEN) };
        let mut due: Vec<Run> = self.runs.extract_if(.., |run| run.first <= bound).collect();
        self.first = self.runs.iter().map(|run| run.first).min();
        self.extents -= due.iter().map(|run| run.extents.capacity()).sum::<usize>();
        if due.iter().any(Run::is_on_disk) {
            self.bands.retire();
            counts.merge_passes += 1;
        }
        while self.fan_in(&due, room) < due.len() {
            let mut left = std::mem::take(&mut due).into_iter();
            while left.len() > 0 {
                let group = self.fan_in(left.as_slice(), room);
                let group: Vec<Run> = left.by_ref().take(group).collect();
                due.extend(if group.len() > 1 { vec![self.combine(group, bound)?] } else { group });
            }
            self.bands.retire();
            counts.merge_passes += 1;
        }
        Merge::new(due, self.contexts.clone(), bound, self.disk.io_buffer)
    }

    /// How many of the first runs can be merged at once. Each needs room for its largest record.
    fn fan_in(&self, runs: &[Run], room: usize) -> usize {
        let mut used = 0;
        let fitting = runs.iter().take(self.disk.max_merge).take_while(|run| {
            used += if run.is_on_disk() { run.largest.max(self.disk.io_buffer) } else { 0 };
            used <= room
        });
        fitting.count().max(2)
    }

    fn combine(&mut self, group: Vec<Run>, bound: u128) -> Result<Run> {
        let number = group.first().map_or(0, |run| run.number);
        let mut merge = Merge::new(group, self.contexts.clone(), bound, self.disk.io_buffer)?;
        let run = writer::write(&mut self.bands, &self.blocks, &self.disk, &mut self.contexts, 0, |writer| {
            while let Some((key, event)) = merge.peek() {
                writer.push(&[key], event)?;
                merge.advance()?;
            }
            Ok(())
        })?;
        self.keep(merge.remainders());
        Ok(Run { number, ..run })
    }

    /// Takes back what a finished merge left for later windows.
    pub fn finish(&mut self, merge: Merge) {
        self.keep(merge.remainders());
        self.runs.sort_by_key(|run| run.number);
        if self.runs.is_empty() {
            self.contexts = Arc::default();
            self.bands.retire();
        }
    }

    pub fn footprint(&self) -> usize {
        self.runs.capacity() * size_of::<Run>() + self.extents * size_of::<Extent>() + self.contexts.footprint()
    }

    /// Adds what is here to the gauges.
    pub fn measure(&self, counts: &mut Counts) {
        counts.held_events += self.runs.iter().map(|run| run.records).sum::<u64>();
        counts.spilled_bytes += self.runs.iter().map(Run::bytes_on_disk).sum::<u64>();
    }

    pub fn save(&self, out: &mut SnapshotWriter<'_>) -> Result<()> {
        saving(|| out.put_len(self.runs.len()))?;
        for run in &self.runs {
            saving(|| out.put_u64(run.records))?;
            let mut merge = Merge::new(vec![run.clone()], self.contexts.clone(), u128::MAX, self.disk.io_buffer)?;
            while let Some((key, event)) = merge.peek() {
                saving(|| out.put_bytes(key).and_then(|()| out.put_event(event)))?;
                merge.advance()?;
            }
        }
        Ok(())
    }

    /// `key_start` finds an event's key in a record's, if it has one. Keys that are renewed may change their order, so such a run
    /// is sorted again, a part at a time.
    pub fn load(
        disk: &SpillSettings,
        input: &mut SnapshotReader<'_>,
        key_start: impl Fn(&[u8]) -> Option<usize>,
    ) -> Result<Runs> {
        const PART_BYTES: usize = 4 << 20;
        let mut runs = Runs::new(disk);
        let next = |input: &mut SnapshotReader<'_>| loading(|| Ok((input.get_bytes()?, input.get_event()?)));
        for _ in 0..loading(|| input.get_u64())? {
            let mut left = 0..loading(|| input.get_u64())?;
            while !left.is_empty() {
                runs.add(0, &mut Counts::default(), |writer| {
                    let (mut part, mut bytes) = (Vec::new(), 0);
                    while bytes < PART_BYTES && left.next().is_some() {
                        let (mut key, event) = next(input)?;
                        let Some(start) = key_start(&key).filter(|_| input.renew_key.is_some()) else {
                            writer.push(&[&key], event.as_event())?;
                            continue;
                        };
                        input.renew(&mut key, start);
                        bytes += key.len() + event.bytes.len() + size_of_val(&event);
                        part.push((key, event));
                    }
                    part.sort_by(|(one, _), (other, _)| one.cmp(other));
                    part.iter().try_for_each(|(key, event)| writer.push(&[key], event.as_event()))
                })?;
            }
        }
        Ok(runs)
    }
}
