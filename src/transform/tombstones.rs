//! Keeps a tombstone behind the records of its key, so that a row that was deleted does not come back.
//!
//! The outbox shows it each record that enters a machine, and each that leaves. So it works for any machine, and knows no order but
//! that of the offsets. A key is that of one partition of one topic, since only there do its records have an order.

use std::collections::VecDeque;
use std::io;

use foldhash::HashMap;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use crate::event::binary::{Get, Put};
use crate::event::{Event, OwnedEvent, SnapshotReader, SnapshotWriter};

/// About what a key takes in its table, and what a tombstone takes beside its bytes.
const KEY_BYTES: usize = 56;
const TOMBSTONE_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Tombstones {
    held: HashMap<u64, Held>,
    /// For the few keys that have any: the tombstones that came behind held records, in the order of their offsets.
    waiting: HashMap<u64, VecDeque<Waiting>>,
    waiting_bytes: usize,
}

/// The records of a key that a machine has.
struct Held {
    /// The offset of the first that was counted.
    first: i64,
    /// How many came after the last waiting tombstone.
    count: u64,
}

struct Waiting {
    offset: i64,
    /// How many records are held between the tombstone before it and itself.
    before: u64,
    /// Whether the machine still has it, to place it by a `%` path or to pass it on in its turn.
    is_inside: bool,
    /// The tombstone, if the machine has passed it on.
    event: Option<OwnedEvent>,
}

/// A record's key as a hash, its offset, and whether it is a tombstone.
fn identify(event: Event<'_>) -> Option<(u64, i64, bool)> {
    let (record, attributes) = event.record_parts()?;
    let partition = attributes.map_or(0, |attributes| attributes.partition);
    let log = xxh3_64_with_seed(event.topic().unwrap_or_default().as_bytes(), partition.into());
    Some((xxh3_64_with_seed(record.key?, log), record.offset?, record.is_tombstone(attributes)))
}

impl Tombstones {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.held.is_empty()
    }

    /// The memory that the tombstones take. It goes by lengths and not by capacities, so that a replay gives the same.
    pub fn footprint(&self) -> usize {
        self.held.len() * KEY_BYTES + self.waiting_bytes
    }

    /// Notes an event that a machine is given. False if it is a tombstone that cannot be kept in place within `budget`.
    pub fn enter(&mut self, event: Event<'_>, budget: usize) -> bool {
        let Some((key, offset, is_tombstone)) = identify(event) else { return true };
        let has_room = self.footprint() < budget;
        match (self.held.get_mut(&key), is_tombstone) {
            (Some(held), false) => held.count += 1,
            (None, false) if has_room => _ = self.held.insert(key, Held { first: offset, count: 1 }),
            (Some(held), true) if has_room => {
                let waiting = Waiting { offset, before: std::mem::take(&mut held.count), is_inside: true, event: None };
                self.waiting.entry(key).or_default().push_back(waiting);
                self.waiting_bytes += TOMBSTONE_BYTES;
            }
            _ => {}
        }
        has_room || !is_tombstone
    }

    /// Notes that a machine has done with an event, which `is_passed_on` or not. Says whether that may be now, and gives the
    /// tombstones that follow it.
    pub fn leave(&mut self, event: Event<'_>, is_passed_on: bool) -> (bool, Vec<OwnedEvent>) {
        let (mut is_free, mut freed) = (true, Vec::new());
        let Some((key, offset, is_tombstone)) = identify(event) else { return (is_free, freed) };
        let Some(held) = self.held.get_mut(&key).filter(|held| offset >= held.first) else { return (is_free, freed) };
        let mut none = VecDeque::new();
        let waiting = self.waiting.get_mut(&key).unwrap_or(&mut none);
        let next = waiting.partition_point(|own| own.offset < offset);
        match (waiting.get_mut(next), is_tombstone) {
            (Some(next), false) => next.before = next.before.saturating_sub(1),
            (None, false) => held.count = held.count.saturating_sub(1),
            (Some(own), true) if own.offset == offset && own.is_inside => {
                (own.is_inside, own.event, is_free) = (false, is_passed_on.then(|| event.to_owned()), false);
                self.waiting_bytes += own.event.as_ref().map_or(0, |event| event.bytes.len());
            }
            (_, true) => {}
        }
        while let Some(first) = waiting.pop_front_if(|first| first.before == 0 && !first.is_inside) {
            self.waiting_bytes -= first.footprint();
            freed.extend(first.event);
        }
        if waiting.is_empty() {
            self.waiting.remove(&key);
            if held.count == 0 {
                self.held.remove(&key);
            }
        }
        (is_free, freed)
    }

    /// Gives up all that wait, for a machine that has ended.
    pub fn drain(&mut self) -> impl Iterator<Item = OwnedEvent> + use<> {
        let keyed = |(key, waiting): (u64, VecDeque<Waiting>)| waiting.into_iter().map(move |own| (key, own));
        let mut all: Vec<_> = std::mem::take(self).waiting.into_iter().flat_map(keyed).collect();
        all.sort_by_key(|(key, own)| (own.offset, *key));
        all.into_iter().filter_map(|(_, own)| own.event)
    }

    pub fn save(&self, out: &mut SnapshotWriter<'_>) -> io::Result<()> {
        let mut keys: Vec<_> = self.held.iter().collect();
        keys.sort_unstable_by_key(|(key, _)| **key);
        out.put_len(keys.len())?;
        for (key, held) in keys {
            [*key, held.first as u64, held.count].into_iter().try_for_each(|number| out.put_u64(number))?;
            out.put_len(self.waiting.get(key).map_or(0, VecDeque::len))?;
            for own in self.waiting.get(key).into_iter().flatten() {
                [own.offset as u64, own.before].into_iter().try_for_each(|number| out.put_u64(number))?;
                [own.is_inside, own.event.is_some()].into_iter().try_for_each(|flag| out.put_flag(flag))?;
                own.event.iter().try_for_each(|event| out.put_event(event.as_event()))?;
            }
        }
        Ok(())
    }

    pub fn load(input: &mut SnapshotReader<'_>) -> io::Result<Tombstones> {
        let mut tombstones = Tombstones::default();
        for _ in 0..input.get_u64()? {
            let (key, first, count) = (input.get_u64()?, input.get_u64()? as i64, input.get_count()?);
            tombstones.held.insert(key, Held { first, count });
            for _ in 0..input.get_u64()? {
                let (offset, before, is_inside) = (input.get_u64()? as i64, input.get_count()?, input.get_flag()?);
                let own = Waiting {
                    offset,
                    before,
                    is_inside,
                    event: input.get_flag()?.then(|| input.get_event()).transpose()?,
                };
                tombstones.waiting_bytes += own.footprint();
                tombstones.waiting.entry(key).or_default().push_back(own);
            }
        }
        Ok(tombstones)
    }
}

impl Waiting {
    fn footprint(&self) -> usize {
        TOMBSTONE_BYTES + self.event.as_ref().map_or(0, |event| event.bytes.len())
    }
}
