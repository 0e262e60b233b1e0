//! Held events, in the blocks that they came in.

use std::collections::VecDeque;
use std::ops::Range;
use std::time::Duration;

use super::queue::HeldEvent;
use crate::event::prefetch::{EVENTS_AHEAD, prefetch};
use crate::event::{Batch, ContextUse, Event, Span};
use crate::key::Column;

/// Names a held event by its block's serial number and its index in the batch. A later arrival has a greater handle.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Handle(pub u64);

impl Handle {
    const INDEX_BITS: u32 = 20;

    #[inline]
    pub fn plus(self, index: usize) -> Handle {
        Handle(self.0 + index as u64)
    }

    #[inline]
    fn serial(self) -> u64 {
        self.0 >> Self::INDEX_BITS
    }

    #[inline]
    fn index(self) -> usize {
        (self.0 % (1 << Self::INDEX_BITS)) as usize
    }
}

/// The owner of an event that has left.
const GONE: u32 = u32::MAX;

struct Block {
    batch: Batch,
    keys: Column,
    /// Each event's group.
    owners: Vec<u32>,
    /// After compaction, the index that each event came with. Else empty.
    indexes: Vec<u32>,
    arrived: Duration,
    /// The position of the machine's clock when it arrived.
    clock: u128,
    /// No event before this is still here.
    first: usize,
    events: usize,
    /// The weight of the events still here, and the weight under which the block is worth compacting.
    weight: usize,
    sparse_below: usize,
}

/// An event's bytes, and its place in the arrays of a block.
#[inline]
fn weight(span: Span) -> usize {
    span.len as usize + size_of::<Span>() + 2 * size_of::<u32>()
}

impl Block {
    fn new(
        mut batch: Batch,
        keys: Column,
        owners: Vec<u32>,
        indexes: Vec<u32>,
        arrived: Duration,
        clock: u128,
    ) -> Block {
        batch.tighten();
        let weight = batch.spans.iter().copied().map(weight).sum::<usize>();
        Block {
            events: batch.len(),
            batch,
            keys,
            owners,
            indexes,
            arrived,
            clock,
            first: 0,
            weight,
            sparse_below: weight / 2,
        }
    }

    #[inline(always)]
    fn position(&self, handle: Handle) -> usize {
        match self.indexes.is_empty() {
            true => handle.index(),
            false => self.indexes.partition_point(|index| (*index as usize) < handle.index()),
        }
    }

    fn index(&self, position: usize) -> usize {
        self.indexes.get(position).map_or(position, |index| *index as usize)
    }

    fn present(&self) -> impl Iterator<Item = usize> + Clone {
        (self.first..self.owners.len()).filter(|position| self.owners[*position] != GONE)
    }

    /// The events that are still here, and their groups.
    fn held(&self, serial: u64) -> impl Iterator<Item = (Handle, u32)> + Clone {
        self.present().map(move |position| self.held_at(position, serial))
    }

    fn held_at(&self, position: usize, serial: u64) -> (Handle, u32) {
        (Handle(serial << Handle::INDEX_BITS).plus(self.index(position)), self.owners[position])
    }

    fn compacted(&self) -> Block {
        let mut batch =
            Batch::with_capacity(self.events, self.present().map(|at| self.batch.spans[at].len as usize + 1).sum());
        let mut keys = Column::with_capacity(self.present().map(|at| self.keys.get(at).len()).sum());
        let (mut owners, mut indexes) = (Vec::with_capacity(self.events), Vec::with_capacity(self.events));
        for position in self.present() {
            batch.push(self.batch.event(position));
            keys.push(self.keys.get(position));
            owners.push(self.owners[position]);
            indexes.push(self.index(position) as u32);
        }
        Block::new(batch, keys, owners, indexes, self.arrived, self.clock)
    }

    fn footprint(&self) -> usize {
        size_of::<Block>()
            + self.batch.own_footprint()
            + self.keys.footprint()
            + (self.owners.capacity() + self.indexes.capacity()) * size_of::<u32>()
    }
}

/// Events stay where they arrived, so holding one copies nothing. A block is freed with its last event, and one that
/// is mostly gone can be compacted, which keeps every handle valid. Blocks are in order of arrival, so the first
/// event here has waited longest.
#[derive(Default)]
pub(super) struct Store {
    /// The first is never `None`.
    blocks: VecDeque<Option<Box<Block>>>,
    first_serial: u64,
    /// Serials of blocks that have fallen under half their weight.
    sparse: VecDeque<u64>,
    block_bytes: usize,
    contexts: ContextUse,
    weight: usize,
    events: usize,
}

impl Store {
    /// Takes in a batch that is not empty, and returns the handle of its first event.
    pub fn admit(&mut self, batch: Batch, keys: Column, arrived: Duration, clock: u128) -> Handle {
        let owners = vec![0; batch.len()];
        let block = Block::new(batch, keys, owners, Vec::new(), arrived, clock);
        self.block_bytes += block.footprint();
        self.contexts.add(&block.batch.contexts);
        self.weight += block.weight;
        self.events += block.events;
        let first = self.end();
        self.blocks.push_back(Some(Box::new(block)));
        first
    }

    #[inline(always)]
    fn block(&self, handle: Handle) -> &Block {
        self.blocks[(handle.serial() - self.first_serial) as usize].as_ref().expect("a held event keeps its block")
    }

    #[inline(always)]
    fn block_mut(&mut self, handle: Handle) -> &mut Block {
        self.blocks[(handle.serial() - self.first_serial) as usize].as_mut().expect("a held event keeps its block")
    }

    #[inline(always)]
    pub fn event(&self, handle: Handle) -> Event<'_> {
        let block = self.block(handle);
        block.batch.event(block.position(handle))
    }

    #[inline]
    pub fn key(&self, handle: Handle) -> &[u8] {
        let block = self.block(handle);
        block.keys.get(block.position(handle))
    }

    /// The first bytes of an event's key, and its length.
    #[inline(always)]
    pub fn prefix(&self, handle: Handle) -> (u128, usize) {
        let block = self.block(handle);
        block.keys.prefix(block.position(handle), 0)
    }

    /// Entries for events of the newest batch, which begins at `first`.
    #[inline(always)]
    pub fn entries(&self, first: Handle, indexes: Range<usize>) -> impl Iterator<Item = HeldEvent> {
        let keys = &self.block(first).keys;
        indexes.map(move |index| HeldEvent::with_prefix(first.plus(index), keys.prefix(index, 0)))
    }

    pub fn clock_at_arrival(&self, handle: Handle) -> u128 {
        self.block(handle).clock
    }

    #[inline(always)]
    pub fn assign(&mut self, handle: Handle, owner: u32) {
        let block = self.block_mut(handle);
        let position = block.position(handle);
        block.owners[position] = owner;
    }

    /// Replaces the number that an event's key starts with by that at `position`.
    pub fn set_first_number(&mut self, handle: Handle, position: u128) {
        let block = self.block_mut(handle);
        let key = block.keys.get_mut(block.position(handle));
        key.iter_mut()
            .zip(position.to_be_bytes())
            .take(crate::key::encode::NUMBER_LEN)
            .for_each(|(old, new)| *old = new);
    }

    /// Does [`Store::remove`] for each in turn, while the later ones are brought into the cache.
    #[inline(always)]
    pub fn remove_all(&mut self, handles: &[Handle], mut then: impl FnMut(Event<'_>, Duration)) {
        for handle in handles {
            let block = self.block(*handle);
            let position = block.position(*handle);
            prefetch(&block.batch.spans[position]);
            prefetch(&block.owners[position]);
        }
        handles.iter().take(EVENTS_AHEAD).for_each(|handle| prefetch(self.event(*handle).bytes));
        for (at, handle) in handles.iter().enumerate() {
            if let Some(later) = handles.get(at + EVENTS_AHEAD) {
                prefetch(self.event(*later).bytes);
            }
            self.remove(*handle, &mut then);
        }
    }

    /// Shows `then` the event and when it arrived, and lets go of it.
    #[inline(always)]
    pub fn remove<T>(&mut self, handle: Handle, then: impl FnOnce(Event<'_>, Duration) -> T) -> T {
        let block = self.block_mut(handle);
        let position = block.position(handle);
        let result = then(block.batch.event(position), block.arrived);
        let lost = weight(block.batch.spans[position]);
        block.owners[position] = GONE;
        block.events -= 1;
        block.weight -= lost;
        if block.events == 0 {
            self.free(handle.serial());
        } else if block.weight < block.sparse_below {
            block.sparse_below = 0;
            self.sparse.push_back(handle.serial());
        }
        self.weight -= lost;
        self.events -= 1;
        result
    }

    #[cold]
    fn free(&mut self, serial: u64) {
        if let Some(block) = self.blocks[(serial - self.first_serial) as usize].take() {
            self.block_bytes -= block.footprint();
            self.contexts.remove(&block.batch.contexts);
        }
        while self.blocks.pop_front_if(|block| block.is_none()).is_some() {
            self.first_serial += 1;
        }
        while self.sparse.pop_front_if(|serial| *serial < self.first_serial).is_some() {}
        if self.blocks.len() < self.blocks.capacity() / 4 {
            self.blocks.shrink_to(self.blocks.len().max(4) * 2);
            self.sparse.shrink_to(self.blocks.capacity());
        }
    }

    /// When the event that has waited longest arrived.
    pub fn first_arrival(&self) -> Option<Duration> {
        Some(self.blocks.front()?.as_ref()?.arrived)
    }

    /// The event that has waited longest, and its group.
    #[inline]
    pub fn oldest(&mut self) -> Option<(Handle, u32)> {
        let block = self.blocks.front_mut()?.as_mut()?;
        let first = block.present().next()?;
        block.first = first;
        Some(block.held_at(first, self.first_serial))
    }

    /// The first event from `from` on, and its group.
    pub fn first_from(&self, from: Handle) -> Option<(Handle, u32)> {
        let skipped = (from.serial().saturating_sub(self.first_serial) as usize).min(self.blocks.len());
        (self.first_serial + skipped as u64..).zip(self.blocks.range(skipped..)).find_map(|(serial, block)| {
            let block = block.as_ref()?;
            let start = if serial == from.serial() { block.position(from) } else { 0 };
            let position = (start..block.owners.len()).find(|position| block.owners[*position] != GONE)?;
            Some(block.held_at(position, serial))
        })
    }

    /// The handle that the next event to come will have.
    pub fn end(&self) -> Handle {
        Handle((self.first_serial + self.blocks.len() as u64) << Handle::INDEX_BITS)
    }

    pub fn arrival(&self, handle: Handle) -> Duration {
        self.block(handle).arrived
    }

    /// The events that are left of the first block, and their groups.
    #[inline]
    pub fn oldest_few(&self) -> impl Iterator<Item = (Handle, u32)> + Clone {
        self.blocks.front().into_iter().flatten().flat_map(|block| block.held(self.first_serial))
    }

    /// Compacts one block that is mostly gone. False if there is none.
    pub fn compact_one(&mut self) -> bool {
        let Some(serial) = self.sparse.pop_front() else { return false };
        if let Some(Some(block)) = serial.checked_sub(self.first_serial).and_then(|at| self.blocks.get_mut(at as usize))
        {
            self.block_bytes -= block.footprint();
            self.contexts.remove(&block.batch.contexts);
            **block = block.compacted();
            self.contexts.add(&block.batch.contexts);
            self.block_bytes += block.footprint();
        }
        true
    }

    /// Whether far more memory is kept alive than the held events need.
    pub fn is_wasteful(&self) -> bool {
        self.block_bytes > 2 * self.weight + (16 << 20)
    }

    /// Each block's arrival by both clocks, and the events still in it with their groups.
    pub fn contents(&self) -> impl Iterator<Item = (Duration, u128, Vec<(Handle, u32)>)> {
        (self.first_serial..).zip(&self.blocks).filter_map(|(serial, block)| {
            block.as_ref().map(|block| (block.arrived, block.clock, block.held(serial).collect()))
        })
    }

    pub fn len(&self) -> usize {
        self.events
    }

    pub fn footprint(&self) -> usize {
        self.block_bytes
            + self.contexts.footprint()
            + (self.blocks.capacity() + self.sparse.capacity()) * size_of::<u64>()
    }
}
