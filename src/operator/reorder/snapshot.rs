//! What `reorder` holds, as bytes: the groups and their senders, then the events in order of arrival. The queues are built anew.

use std::cmp::Reverse;
use std::io;
use std::time::Duration;

use super::auto::Auto;
use super::group::Group;
use super::optional::{JumpState, OptionalState};
use super::queue::HeldEvent;
use super::repeats::Released;
use super::waits::Waits;
use super::{Range, Reorder};
use crate::event::binary::{Get, Put};
use crate::event::{Batch, Number, Origin, SnapshotReader, SnapshotWriter};
use crate::key::{Column, PREFIX_LEN, prefix};
use crate::operator::senders::Tracking;
use crate::progress::{NOWHERE, Senders};
use crate::transform::MAX_BATCH_EVENTS;

impl Reorder {
    pub(super) fn write_snapshot(&self, out: &mut SnapshotWriter<'_>) -> io::Result<()> {
        let ids: Vec<u32> = self.groups.ids().collect();
        let renumbered = |id: u32| ids.partition_point(|known| *known < id);
        out.put_u64(self.batches)?;
        out.put_bytes(Tracking::lineage(self.settings.tracking.as_ref()).as_bytes())?;
        out.put_flag(self.auto.is_some())?;
        self.auto.iter().try_for_each(|auto| auto.save(out))?;
        out.put_len(ids.len())?;
        for &id in &ids {
            out.put_bytes(self.groups.name(id))?;
            write_group(&self.groups[id], out)?;
        }
        out.put_flag(self.senders.is_some())?;
        self.senders.iter().try_for_each(|senders| senders.save(renumbered, out))?;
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
        let first_input = (input.format == 2 && input.get_flag()?).then(|| input.get_duration()).transpose()?;
        // The settings may have changed since, except in format 1.
        let lineage = Tracking::lineage(self.settings.tracking.as_ref());
        let keeps_senders = input.format == 1 || input.get_bytes()? == lineage.as_bytes();
        if input.get_newer_flag()? || (input.format == 1 && self.auto.is_some()) {
            self.auto.as_mut().unwrap_or(&mut Auto::new(Number::Int(1), 1.0)).load(input)?;
        }
        for _ in 0..input.get_u64()? {
            let (name, group) = (input.get_bytes()?, read_group(input, self.senders.as_mut())?);
            self.group_bytes += group.footprint() + group.optional_footprint();
            self.empty_groups += 1;
            let alarm = group.waits().and_then(|waits| waits.alarm);
            let id = self.groups.insert(&name, group);
            self.waiting.alarms.extend(alarm.map(|at| (at, id)));
        }
        let (senders, groups) = (self.senders.as_mut().filter(|_| keeps_senders), self.groups.len());
        if input.format < 3 {
            let named = senders.zip(self.settings.range).filter(|_| self.settings.has_named_senders());
            read_sources(input, named, groups, first_input)?;
        } else if input.get_flag()? {
            Senders::load(senders, groups, input)?;
        }
        while let events @ 1.. = input.get_index(MAX_BATCH_EVENTS)? {
            let (arrived, clock) = (input.get_duration()?, input.get_u128()?);
            let (mut batch, mut keys, mut owners) = (Batch::new(), Column::default(), Vec::new());
            for _ in 0..events {
                owners.push((input.get_index(self.groups.len())? as u32, input.get_flag()?));
                input.get_key_onto(&mut keys.bytes)?;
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
                    self.hold(id, HeldEvent::new(handle, &self.store), self.came_ahead(handle));
                }
            }
        }
        for id in 0..self.groups.len() as u32 {
            if self.senders.is_some() {
                self.waiting.touched.push(id);
            } else if self.has_fast_path {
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

/// Reads the sources of `watermark_by`, as formats 1 and 2 have them.
fn read_sources(
    input: &mut SnapshotReader<'_>,
    mut named: Option<(&mut Senders, Range)>,
    groups: usize,
    first_input: Option<Duration>,
) -> io::Result<()> {
    for _ in 0..input.get_u64()? {
        let (id, name) = (input.get_index(groups)? as u32, input.get_bytes()?);
        let (position, heard) = (input.get_u128()?, input.get_duration()?);
        named.iter_mut().for_each(|(senders, range)| senders.load_source(id, &name, range.axis.point(position), heard));
    }
    if let Some(((senders, _), first_input)) = named.zip(first_input) {
        senders.hold_for_unmet(NOWHERE, first_input + senders.rules.catch_up);
    }
    Ok(())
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
    out.put_bytes(&optional.jump.aside_sender)?;
    out.put_event(optional.last_released.as_event())?;
    optional.released.save(out)?;
    out.put_flag(optional.waits.is_some())?;
    optional.waits.iter().try_for_each(|waits| waits.save(out))
}

fn read_group(input: &mut SnapshotReader<'_>, senders: Option<&mut Senders>) -> io::Result<Group> {
    let mut group = Group {
        last_key: input.get_u128()?,
        release_bound: input.get_u128()?,
        furthest: input.get_u128()?,
        last_key_rest: input.get_bytes()?,
        emptied: (input.get_duration()?, input.get_u64()?),
        optional: input.get_flag()?.then(|| read_optional(input, senders)).transpose()?,
        ..Group::default()
    };
    if input.renew_key.is_some() && group.last_key != 0 {
        let mut key = [&group.last_key.to_be_bytes()[..], &group.last_key_rest].concat();
        input.renew(&mut key, 0);
        // The zeros that padded the old prefix must not lengthen the key.
        let padded = key.iter().rev().take_while(|byte| **byte == 0 && group.last_key_rest.is_empty()).count();
        key.resize((key.len() - padded).max(PREFIX_LEN), 0);
        (group.last_key, group.last_key_rest) = (prefix(&key), key.split_off(PREFIX_LEN));
    }
    Ok(group)
}

fn read_optional(input: &mut SnapshotReader<'_>, senders: Option<&mut Senders>) -> io::Result<Box<OptionalState>> {
    Ok(Box::new(OptionalState {
        jump: JumpState { furthest: input.get_u128()?, aside: None, aside_sender: input.get_bytes()? },
        last_released: match input.format {
            1 => {
                let (bytes, origin) = (input.get_bytes()?, Origin(input.get_u64()?));
                input.with_context(bytes, origin)?
            }
            _ => input.get_event()?,
        },
        released: if input.format >= 3 { Released::load(input)? } else { Released::default() },
        waits: input.get_newer_flag()?.then(|| read_waits(input, senders)).transpose()?,
    }))
}

fn read_waits(input: &mut SnapshotReader<'_>, senders: Option<&mut Senders>) -> io::Result<Box<Waits>> {
    if input.format == 2 {
        Senders::load_backlog(senders, input)?;
    }
    Waits::load(input).map(Box::new)
}
