//! The input of one chain of transforms: the partitions of one number in all its topics, or of several numbers that are merged.

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use xxhash_rust::xxh3::xxh3_64;

use super::cluster::Inputs;
use super::fetcher::Fetcher;
use super::merge;
use super::options::{Codec, Start};
use super::partition::Partition;
use super::position::{FirstStart, Position, refuse_state};
use super::values::Schemas;
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put};
use crate::event::{BLOCK_SIZE, Batch};
use crate::runtime::grouped::Attempt;
use crate::runtime::metrics::Flow;
use crate::runtime::{Interleaver, Supply};
use crate::transform::Merging;

/// What an input reads.
#[derive(Clone)]
pub(super) struct Assignment {
    pub fetcher: Arc<Fetcher>,
    /// The numbers of its partitions. `None` for all that there are, or come to be.
    pub numbers: Option<Vec<u32>>,
    pub merging: Option<Merging>,
    pub first_start: FirstStart,
}

pub(super) struct Input {
    assignment: Assignment,
    flow: Arc<Flow>,
    /// The topics as they were when the partitions were opened.
    topics: Arc<Inputs>,
    /// In the order of their topics and numbers.
    partitions: Vec<Partition>,
    interleaver: Option<Interleaver>,
    turn: usize,
    schemas: Schemas,
    /// For each event of the last batch, the index of its partition.
    order: Vec<u32>,
    pub position: Position,
}

impl Input {
    /// `stored` is what [`Input::to_bytes`] gave for an earlier input.
    pub fn open(assignment: &Assignment, stored: Option<&[u8]>, flow: &Arc<Flow>) -> Attempt<Input> {
        let (settings, mut schemas) = (&assignment.fetcher.settings, Schemas::default());
        let mut position =
            Position { is_merged: settings.merges, first_start: assignment.first_start.clone(), ..Position::default() };
        if let Some(mut stored) = stored {
            position = Position::get(&mut stored)?;
            if !stored.is_empty() {
                schemas.add(&mut stored).map_err(Error::io("read the stored schemas"))?;
            }
            if let Some(other) =
                position.topics.keys().next().filter(|_| !position.topics.keys().any(|own| settings.topics.has(own)))
            {
                return Err(refuse_state(&format!("is that of topic `{other}`")).into());
            } else if position.is_merged != settings.merges {
                return Err(refuse_state("was made with another `merge_partitions`").into());
            }
        }
        let mut input = Input {
            assignment: assignment.clone(),
            flow: flow.clone(),
            topics: assignment.fetcher.inputs(),
            partitions: Vec::new(),
            interleaver: None,
            turn: 0,
            schemas,
            order: Vec::new(),
            position,
        };
        input.open_partitions().map(|()| input)
    }

    /// Those of its partitions that `topics` have, each with its topic's id.
    fn wanted<'t>(&self, topics: &'t Inputs) -> Vec<(&'t str, u32, Option<u128>)> {
        let all = topics.iter().flat_map(|(topic, own)| (0..own.partitions).map(|number| (&topic[..], number, own.id)));
        all.filter(|(_, number, _)| self.assignment.numbers.as_ref().is_none_or(|own| own.contains(number))).collect()
    }

    /// Opens them at the position. What a merge had fetched beyond that is fetched again.
    fn open_partitions(&mut self) -> Attempt<()> {
        // A partition can have only one reader.
        self.partitions.clear();
        let (topics, fetcher) = (self.topics.clone(), &self.assignment.fetcher);
        for (topic, layout) in topics.iter() {
            let known = self.position.topics.entry(topic.clone()).or_default();
            if known.id.zip(layout.id).is_some_and(|(known, id)| known != id) {
                tracing::error!(
                    "topic `{topic}` has been made anew, so it is read from its start; what the old one had unread is gone"
                );
                self.flow.errors.add(1);
                self.position.first_start.partitions.remove(topic);
                known.places.clear();
            }
            known.id = layout.id.or(known.id);
        }
        for (topic, number, _) in self.wanted(&topics) {
            let start =
                if self.position.first_start.had(topic, number) { fetcher.settings.start } else { Start::Earliest };
            let places = &mut self.position.topics.entry(topic.to_owned()).or_default().places;
            let partition = Partition::open(fetcher, (topic, number), places.get(&number).copied(), start, &self.flow)?;
            places.insert(number, partition.place());
            self.partitions.push(partition);
        }
        let names =
            self.partitions.iter().map(Partition::id).map(|(topic, number)| match fetcher.settings.topics.only() {
                Some(_) => format!("partition {number}"),
                None => format!("partition {number} of {topic}"),
            });
        let merging = self.assignment.merging.clone();
        self.interleaver =
            merging.and_then(|own| Some(Interleaver::new(own.keys, own.rules?, names, self.flow.clone())));
        Ok(())
    }

    /// The position. A group's checkpoint also `has_schemas`; a journal keeps those with its events.
    pub fn to_bytes(&self, has_schemas: bool) -> Vec<u8> {
        let mut out = Vec::new();
        // Writing to memory cannot fail.
        self.position
            .put(&mut out)
            .and_then(|()| if has_schemas { self.schemas.put_all(&mut out) } else { Ok(()) })
            .ok();
        out
    }

    /// What comes within `wait`, or a full batch.
    pub fn read(&mut self, wait: Duration) -> Attempt<Batch> {
        let topics = self.assignment.fetcher.inputs();
        if !Arc::ptr_eq(&topics, &self.topics) {
            let before = std::mem::replace(&mut self.topics, topics);
            if self.wanted(&before) != self.wanted(&self.topics) {
                self.open_partitions()?;
                tracing::info!("the topics have changed, and {} partitions are read here now", self.partitions.len());
            }
        }
        let (mut batch, until) = (Batch::new(), Instant::now() + wait);
        self.order.clear();
        self.schemas.is_replaying = false;
        let (partitions, schemas, out) = (&mut self.partitions[..], &mut self.schemas, (&mut batch, &mut self.order));
        match &mut self.interleaver {
            Some(interleaver) => merge::by_key(interleaver, partitions, schemas, until, out)?,
            None => merge::in_turn(&mut self.turn, partitions, schemas, until, out)?,
        }
        self.pass(&batch);
        Ok(batch)
    }

    /// After a read that gave nothing: whether that is because nothing is being written.
    pub fn is_quiet(&self) -> bool {
        let has_events = |index| self.interleaver.as_ref().is_some_and(|interleaver| !interleaver.is_empty(index));
        self.partitions.iter().enumerate().all(|(index, own)| has_events(index) || own.supply() != Supply::More)
    }

    /// Whether all before `until` has been passed on.
    pub fn has_ended(&self) -> bool {
        let has_end = self.assignment.fetcher.settings.until.is_some();
        has_end
            && self.partitions.iter().all(Partition::has_ended)
            && !self.interleaver.as_ref().is_some_and(Interleaver::has_events)
    }

    /// For each partition, the offset of its last record in the batch that was just read.
    fn last_offsets(&self, batch: &Batch) -> Vec<Option<i64>> {
        let mut last = vec![None; self.partitions.len()];
        for (at, index) in self.order.iter().enumerate().rev() {
            if last[*index as usize].is_none() {
                last[*index as usize] = batch.event(at).record().and_then(|record| record.offset);
            }
        }
        last
    }

    fn pass(&mut self, batch: &Batch) {
        for (partition, last) in self.partitions.iter().zip(self.last_offsets(batch)) {
            let (topic, number) = partition.id();
            if let Some((position, last)) = self.position.topics.get_mut(topic).zip(last) {
                position.places.insert(number, partition.place_after(last));
            }
        }
    }

    /// The same records are other events under another pattern.
    fn pattern_hash(&self) -> u64 {
        if let Codec::Text(pattern) = &self.assignment.fetcher.settings.codec { xxh3_64(pattern.as_bytes()) } else { 0 }
    }

    /// What [`Input::read_again`] needs of the batch that was just read: new schemas, where it ends in each partition, and the
    /// partition of each record.
    pub fn receipt(&mut self, batch: &Batch) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        out.put_u64(self.pattern_hash())?;
        self.schemas.put_fresh(&mut out)?;
        let ends = self.partitions.iter().zip(self.last_offsets(batch)).enumerate();
        let ends: Vec<_> =
            ends.filter_map(|(index, (partition, last))| Some((index, partition.id(), last? + 1))).collect();
        out.put_len(ends.len())?;
        for (index, (topic, number), end) in ends {
            out.put_bytes(topic.as_bytes())?;
            [index as u64, number.into(), end as u64].into_iter().try_for_each(|number| out.put_u64(number))?;
        }
        let order: Vec<u8> = self.order.iter().flat_map(|index| index.to_le_bytes()).collect();
        out.put_bytes(&zstd::bulk::compress(&order, 1)?).map(|()| out)
    }

    /// Reads the records of a receipt a second time, or gives `None` if some are missing. It must come before any
    /// [`Input::read`].
    pub fn read_again(&mut self, mut receipt: &[u8]) -> Attempt<Option<Batch>> {
        let mut parse = || {
            let pattern_hash = receipt.get_u64()?;
            self.schemas.add(&mut receipt)?;
            let ends = receipt.get_list(|from| {
                let (topic, index) = (from.get_text()?, from.get_u64()? as u32);
                Ok((index, topic, from.get_u64()? as u32, from.get_count()? as i64))
            })?;
            io::Result::Ok((pattern_hash, ends, zstd::bulk::decompress(&receipt.get_bytes()?, BLOCK_SIZE)?))
        };
        let parsed: Result<_> = parse().map_err(Error::io("read a step of the stored state"));
        let ((pattern_hash, ends, order), mut batch) = (parsed?, Batch::new());
        self.order.clear();
        self.schemas.is_replaying = true;
        // Partitions may have been added since, so each has another index now.
        for stored in order.as_chunks().0.iter().map(|index| u32::from_le_bytes(*index)) {
            let end = ends.binary_search_by_key(&stored, |(index, ..)| *index).ok().map(|at| &ends[at]);
            let find = |(_, topic, number, end): &(u32, String, u32, i64)| {
                Some((self.partitions.binary_search_by(|own| own.id().cmp(&(topic, *number))).ok()?, *end))
            };
            let Some((index, end)) = end.and_then(find) else { return Ok(None) };
            if !self.partitions[index].read_one_before(end, &mut self.schemas, &mut batch)? {
                return Ok(None);
            }
            self.order.push(index as u32);
        }
        self.pass(&batch);
        Ok((pattern_hash == self.pattern_hash()).then_some(batch))
    }
}
