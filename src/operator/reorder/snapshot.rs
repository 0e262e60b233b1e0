//! What `reorder` holds, as bytes: the groups and their sources, then the events in order of arrival. The queues are built anew.

use std::cmp::Reverse;
use std::io;

use super::Reorder;
use super::auto::Auto;
use super::group::Group;
use super::optional::{JumpState, OptionalState};
use super::queue::Entry;
use super::repeats::Released;
use super::waits::Waits;
use crate::event::binary::{Get, Put};
use crate::event::{Batch, Number, Origin, SnapshotReader, SnapshotWriter};
use crate::key::Column;
use crate::transform::MAX_BATCH_EVENTS;

impl Reorder {
    pub(super) fn write_snapshot(&self, out: &mut SnapshotWriter<'_>) -> io::Result<()> {
        let ids: Vec<u32> = self.groups.ids().collect();
        let renumbered = |id: u32| ids.partition_point(|known| *known < id);
        out.put_u64(self.batches)?;
        out.put_flag(self.first_input.is_some())?;
        self.first_input.iter().try_for_each(|first| out.put_duration(*first))?;
        out.put_bytes(self.settings.source_paths.as_bytes())?;
        out.put_flag(self.auto.is_some())?;
        self.auto.iter().try_for_each(|auto| auto.save(out))?;
        out.put_len(ids.len())?;
        for &id in &ids {
            out.put_bytes(self.groups.name(id))?;
            write_group(&self.groups[id], out)?;
        }
        out.put_len(self.sources.len())?;
        for (id, label, furthest, heard) in self.sources.iter() {
            out.put_len(renumbered(id))?;
            out.put_bytes(label)?;
            out.put_u128(furthest)?;
            out.put_duration(heard)?;
        }
        for (arrived, clock, events) in self.store.contents() {
            out.put_len(events.len())?;
            out.put_duration(arrived)?;
            out.put_u128(clock)?;
            for (handle, id) in events {
                out.put_len(renumbered(id))?;
                out.put_flag(self.groups[id].aside() == Some(handle))?;
                out.put_bytes(self.store.key(handle))?;
                out.put_event(self.store.event(handle))?;
            }
        }
        out.put_len(0)
    }

    pub(super) fn read_snapshot(&mut self, input: &mut SnapshotReader<'_>) -> io::Result<()> {
        self.batches = input.get_u64()?;
        self.first_input = input.get_newer_flag()?.then(|| input.get_duration()).transpose()?;
        // The settings may have changed since, except in format 1.
        let keeps_sources = input.format == 1 || input.get_bytes()? == self.settings.source_paths.as_bytes();
        if input.get_newer_flag()? || (input.format == 1 && self.auto.is_some()) {
            self.auto.as_mut().unwrap_or(&mut Auto::new(Number::Int(1), 1.0)).load(input)?;
        }
        for _ in 0..input.get_u64()? {
            let (name, group) = (input.get_bytes()?, read_group(input)?);
            self.group_bytes += group.footprint() + group.optional_footprint();
            self.empty_groups += 1;
            let alarm = group.waits().and_then(|waits| waits.alarm);
            let id = self.groups.insert(&name, group);
            self.alarms.extend(alarm.map(|at| (at, id)));
        }
        for _ in 0..input.get_u64()? {
            let (id, label) = (input.get_index(self.groups.len())? as u32, input.get_bytes()?);
            let (position, heard) = (input.get_u128()?, input.get_duration()?);
            if keeps_sources {
                self.sources.hear(id, &label, position, heard);
            }
        }
        while let events @ 1.. = input.get_index(MAX_BATCH_EVENTS)? {
            let (arrived, clock) = (input.get_duration()?, input.get_u128()?);
            let (mut batch, mut keys, mut owners) = (Batch::new(), Column::default(), Vec::new());
            for _ in 0..events {
                owners.push((input.get_index(self.groups.len())? as u32, input.get_flag()?));
                input.get_bytes_onto(&mut keys.bytes)?;
                keys.seal();
                batch.push(input.get_event()?.as_event());
            }
            keys.tighten();
            let first = self.store.admit(batch, keys, arrived, clock);
            for (index, (id, is_aside)) in owners.into_iter().enumerate() {
                let handle = first.plus(index);
                if is_aside && self.settings.max_jump.is_some() {
                    self.groups[id].edit_optional(&mut self.group_bytes, |optional| optional.jump.aside = Some(handle));
                    self.store.assign(handle, id);
                } else {
                    self.hold(id, Entry::new(handle, &self.store), self.came_ahead(handle));
                }
            }
        }
        for id in 0..self.groups.len() as u32 {
            if self.has_fast_path {
                self.set_release_bound(id, 0);
                self.unsettled = None;
            }
            let group = &mut self.groups[id];
            group.is_listed = group.len() == 0;
            self.idle.extend(group.is_listed.then_some(Reverse((group.emptied, id))));
        }
        Ok(())
    }
}

fn write_group(group: &Group, out: &mut SnapshotWriter<'_>) -> io::Result<()> {
    [group.last_key, group.release_bound, group.furthest]
        .into_iter()
        .try_for_each(|position| out.put_u128(position))?;
    out.put_bytes(&group.last_key_rest)?;
    out.put_duration(group.emptied.0)?;
    out.put_u64(group.emptied.1)?;
    out.put_flag(group.optional.is_some())?;
    let Some(optional) = &group.optional else { return Ok(()) };
    out.put_u128(optional.jump.furthest)?;
    out.put_bytes(&optional.jump.aside_label)?;
    out.put_event(optional.last_released.as_event())?;
    optional.released.save(out)?;
    out.put_flag(optional.waits.is_some())?;
    optional.waits.iter().try_for_each(|waits| waits.save(out))
}

fn read_group(input: &mut SnapshotReader<'_>) -> io::Result<Group> {
    Ok(Group {
        last_key: input.get_u128()?,
        release_bound: input.get_u128()?,
        furthest: input.get_u128()?,
        last_key_rest: input.get_bytes()?,
        emptied: (input.get_duration()?, input.get_u64()?),
        optional: input.get_flag()?.then(|| read_optional(input)).transpose()?,
        ..Group::default()
    })
}

fn read_optional(input: &mut SnapshotReader<'_>) -> io::Result<Box<OptionalState>> {
    Ok(Box::new(OptionalState {
        jump: JumpState { furthest: input.get_u128()?, aside: None, aside_label: input.get_bytes()? },
        last_released: match input.format {
            1 => {
                let (bytes, origin) = (input.get_bytes()?, Origin(input.get_u64()?));
                input.with_context(bytes, origin)?
            }
            _ => input.get_event()?,
        },
        released: if input.format >= 3 { Released::load(input)? } else { Released::default() },
        waits: input.get_newer_flag()?.then(|| Waits::load(input).map(Box::new)).transpose()?,
    }))
}
