//! How far an input has got, as a journal or a group's state keeps it.

use std::collections::BTreeMap;
use std::io::{self, Write};

use super::cluster::Inputs;
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put};

/// Where a partition is read next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Place {
    /// The offset after the last record that was passed on.
    pub next: i64,
    /// The epoch of the leader that wrote that record. If one before `next` has a later epoch, the log has been cut.
    pub epoch: Option<i32>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct TopicPosition {
    pub id: Option<u128>,
    pub places: BTreeMap<u32, Place>,
}

/// What the very first start found. Each position has it, so that a partition that comes later agrees with the others.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct FirstStart {
    /// The number of each topic's partitions. Those that were added since hold only what is new, and are read from their start.
    pub partitions: BTreeMap<String, u32>,
    /// The outputs of a group whose `partition_by` is `key` by default.
    pub keyed_outputs: Vec<String>,
}

impl FirstStart {
    pub fn of(inputs: &Inputs) -> FirstStart {
        let partitions = inputs.iter().map(|(topic, layout)| (topic.clone(), layout.partitions)).collect();
        FirstStart { partitions, keyed_outputs: Vec::new() }
    }

    pub fn had(&self, topic: &str, partition: u32) -> bool {
        self.partitions.get(topic).is_some_and(|count| partition < *count)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Position {
    pub is_merged: bool,
    pub first_start: FirstStart,
    pub topics: BTreeMap<String, TopicPosition>,
}

impl Position {
    /// The first form began with its one topic's name, so an empty name marks this one.
    pub fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        out.put_bytes(&[])?;
        out.put_flag(self.is_merged)?;
        out.put_len(self.first_start.partitions.len())?;
        for (topic, count) in &self.first_start.partitions {
            out.put_bytes(topic.as_bytes()).and_then(|()| out.put_u64((*count).into()))?;
        }
        out.put_len(self.first_start.keyed_outputs.len())?;
        self.first_start.keyed_outputs.iter().try_for_each(|topic| out.put_bytes(topic.as_bytes()))?;
        out.put_len(self.topics.len())?;
        for (topic, TopicPosition { id, places }) in &self.topics {
            out.put_bytes(topic.as_bytes())?;
            out.put_u128(id.unwrap_or(0))?;
            out.put_len(places.len())?;
            for (partition, Place { next, epoch }) in places {
                let numbers = [(*partition).into(), *next as u64, epoch.unwrap_or(-1) as u64];
                numbers.into_iter().try_for_each(|number| out.put_u64(number))?;
            }
        }
        Ok(())
    }

    /// Leaves in `from` what follows it.
    pub fn get(from: &mut &[u8]) -> Result<Position> {
        Position::read(from).map_err(|_| refuse_state("is not that of a kafka source"))
    }

    fn read(from: &mut &[u8]) -> io::Result<Position> {
        let (only_topic, is_merged) = (from.get_text()?, from.get_flag()?);
        let places = |from: &mut &[u8], has_epochs: bool| {
            let places = from.get_list(|from| {
                let (partition, next) = (from.get_index(1 << 31)? as u32, from.get_count()? as i64);
                let epoch = has_epochs.then(|| from.get_u64()).transpose()?;
                Ok((partition, Place { next, epoch: epoch.and_then(|epoch| i32::try_from(epoch).ok()) }))
            });
            places.map(BTreeMap::from_iter)
        };
        if !only_topic.is_empty() {
            let topics = [(only_topic, TopicPosition { id: None, places: places(from, false)? })].into();
            return Ok(Position { is_merged, first_start: FirstStart::default(), topics });
        }
        let partitions = from.get_list(|from| Ok((from.get_text()?, from.get_index(1 << 31)? as u32)))?;
        let first_start =
            FirstStart { partitions: partitions.into_iter().collect(), keyed_outputs: from.get_list(Get::get_text)? };
        let topics = from.get_list(|from| {
            let (topic, id) = (from.get_text()?, Some(from.get_u128()?).filter(|id| *id != 0));
            Ok((topic, TopicPosition { id, places: places(from, true)? }))
        })?;
        Ok(Position { is_merged, first_start, topics: topics.into_iter().collect() })
    }

    /// The next offset of each partition, with its topic and its number.
    pub fn offsets(&self) -> impl Iterator<Item = ((String, u32), i64)> {
        let topics = self.topics.iter();
        topics.flat_map(|(topic, own)| {
            own.places.iter().map(|(partition, place)| ((topic.clone(), *partition), place.next))
        })
    }
}

pub(super) fn refuse_state(cause: &str) -> Error {
    Error::Failed(format!("the stored state {cause}; use another `data_dir` or `group_id`"))
}
