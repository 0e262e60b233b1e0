//! The input of one chain of transforms: a partition, or several that are merged.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::fetcher::Fetcher;
use super::lane::Lane;
use super::merge;
use crate::error::Error;
use crate::event::binary::{Get, Put};
use crate::event::{BLOCK_SIZE, Batch};
use crate::runtime::Interleaver;
use crate::runtime::grouped::Attempt;
use crate::runtime::metrics::Flow;
use crate::transform::Merging;

/// What an input reads.
#[derive(Clone)]
pub(super) struct Assignment {
    pub fetcher: Arc<Fetcher>,
    /// One, unless they are merged.
    pub partitions: Vec<u32>,
    pub merging: Option<Merging>,
    pub starts_at_end: bool,
}

/// How far an input has got.
#[derive(Clone, Debug, PartialEq)]
pub(super) struct Position {
    topic: String,
    is_merged: bool,
    /// The offset after the last record that was passed on, by partition.
    pub next: BTreeMap<u32, i64>,
}

impl Position {
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut out = Vec::new();
        let mut put = || {
            out.put_bytes(self.topic.as_bytes())?;
            out.put_flag(self.is_merged)?;
            out.put_len(self.next.len())?;
            self.next
                .iter()
                .try_for_each(|(partition, next)| out.put_u64((*partition).into()).and(out.put_u64(*next as u64)))
        };
        // Writing to memory cannot fail.
        put().ok();
        out
    }

    fn get(from: &mut &[u8]) -> io::Result<Position> {
        let (topic, is_merged) = (from.get_text()?, from.get_flag()?);
        let next = from.get_list(|from| Ok((from.get_index(1 << 31)? as u32, from.get_count()? as i64)))?;
        Ok(Position { topic, is_merged, next: next.into_iter().collect() })
    }
}

pub(super) struct Input {
    pub fetcher: Arc<Fetcher>,
    lanes: Vec<Lane>,
    merge: Option<Interleaver>,
    pub position: Position,
}

impl Input {
    /// `stored` is a position that an earlier input gave.
    pub fn open(assignment: &Assignment, stored: Option<&[u8]>, flow: &Arc<Flow>) -> Attempt<Input> {
        let Assignment { fetcher, partitions, merging, starts_at_end } = assignment;
        let mut position =
            Position { topic: fetcher.topic.clone(), is_merged: merging.is_some(), next: BTreeMap::new() };
        if let Some(mut stored) = stored {
            let refuse =
                |cause: &str| Error::Failed(format!("the stored state {cause}; use another `data_dir` or `group_id`"));
            position = match Position::get(&mut stored).map_err(|_| refuse("is not that of a kafka source"))? {
                stored if stored.topic != position.topic => {
                    Err(refuse(&format!("is that of topic `{}`", stored.topic)))
                }
                stored if stored.is_merged != position.is_merged => {
                    Err(refuse("was made with another `merge_partitions`"))
                }
                stored => Ok(stored),
            }?;
        }
        let mut lanes = Vec::new();
        for &partition in partitions {
            let lane = Lane::open(
                fetcher,
                partition,
                position.next.get(&partition).copied(),
                *starts_at_end && stored.is_none(),
                flow,
            )?;
            position.next.insert(partition, lane.next);
            lanes.push(lane);
        }
        let names = partitions.iter().map(|partition| format!("partition {partition}"));
        let merge = merging
            .clone()
            .and_then(|merging| Some(Interleaver::new(merging.keys, merging.rules?, names, flow.clone())));
        Ok(Input { fetcher: fetcher.clone(), lanes, merge, position })
    }

    /// What comes within `wait`, or a full batch.
    pub fn read(&mut self, wait: Duration) -> Attempt<Batch> {
        let (mut batch, until) = (Batch::new(), Instant::now() + wait);
        match (&mut self.merge, &mut self.lanes[..]) {
            (Some(merge), lanes) => merge::read(merge, lanes, &self.fetcher, until, &mut batch)?,
            (None, lanes) => lanes.iter_mut().try_for_each(|lane| lane.read(until, &mut batch))?,
        }
        self.pass(&batch);
        Ok(batch)
    }

    /// After a read that gave nothing: whether that is because nothing is being written.
    pub fn is_quiet(&mut self) -> bool {
        let has_events = |index| self.merge.as_ref().is_some_and(|merge| !merge.is_empty(index));
        self.fetcher.is_in_touch()
            && self.lanes.iter_mut().enumerate().all(|(index, lane)| has_events(index) || !lane.has_more(&self.fetcher))
    }

    fn pass(&mut self, batch: &Batch) {
        let unmerged = if self.merge.is_some() { 0 } else { batch.len().saturating_sub(1) };
        for (partition, offset) in places(batch, unmerged) {
            self.position.next.insert(partition, offset + 1);
        }
    }

    /// What [`Input::read_again`] needs of the batch that was just read: the position after it, and each record's partition.
    pub fn receipt(&self, batch: &Batch) -> io::Result<Vec<u8>> {
        let partitions: Vec<u8> = places(batch, 0).flat_map(|(partition, _)| partition.to_le_bytes()).collect();
        Ok([self.position.to_bytes(), zstd::bulk::compress(&partitions, 1)?].concat())
    }

    /// It must come before any [`Input::read`]. `None` if records are missing.
    pub fn read_again(&mut self, mut receipt: &[u8]) -> Attempt<Option<Batch>> {
        let parts = Position::get(&mut receipt).and_then(|end| Ok((end, zstd::bulk::decompress(receipt, BLOCK_SIZE)?)));
        let (end, partitions) = parts.map_err(Error::io("read a step of the stored state"))?;
        let mut batch = Batch::new();
        for partition in partitions.as_chunks().0.iter().map(|partition| u32::from_le_bytes(*partition)) {
            let found = self.lanes.binary_search_by_key(&partition, Lane::partition);
            let Some((lane, end)) = found.ok().map(|index| &mut self.lanes[index]).zip(end.next.get(&partition)) else {
                return Ok(None);
            };
            if !lane.read_one_before(*end, &mut batch)? {
                return Ok(None);
            }
        }
        self.pass(&batch);
        Ok(Some(batch))
    }
}

/// The partition and offset of each record, from the one at `first` on.
fn places(batch: &Batch, first: usize) -> impl Iterator<Item = (u32, i64)> {
    (first..batch.len()).filter_map(|index| {
        let (record, annex) = batch.event(index).annexed()?;
        Some((annex?.partition, record.offset?))
    })
}
