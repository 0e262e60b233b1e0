//! The events that a sort has in memory, in the blocks that they came in, or as their positions in a file.

use std::collections::{BTreeMap, VecDeque};
use std::ops::Range;
use std::time::Duration;

use super::block::{Block, Events};
use super::order::{self, HANDLE_BITS, SortEntry};
use crate::error::Result;
use crate::event::prefetch::{EVENTS_AHEAD, PAGES_AT_ONCE, prefetch};
use crate::event::{Batch, BlockPool, ContextUse, Event};
use crate::key::Column;
use crate::time::Nanos;

const INDEX_BITS: u32 = 20;
/// The most entries that are added so that the next spill, if a little larger, fits too.
const SLACK: usize = 8192;
/// A window's place in the map, at the map's lowest fill.
const WINDOW_BYTES: usize = 2 * size_of::<(Nanos, Vec<Stretch>)>();

/// Events that follow one another in a block, and are of one window.
pub(super) struct Stretch {
    serial: u64,
    indexes: Range<u32>,
}

/// One window's events, sorted. It must be given back with [`SortBuffer::release`].
pub(super) struct Sorted {
    pub window: Nanos,
    pub entries: Vec<SortEntry>,
    stretches: Vec<Stretch>,
}

/// A handle is a block's place in the queue and an event's index in it. It holds until a block is released.
#[derive(Default)]
pub(super) struct SortBuffer {
    blocks: VecDeque<Block>,
    first_serial: u64,
    windows: BTreeMap<Nanos, Vec<Stretch>>,
    bytes: usize,
    contexts: ContextUse,
    /// The bytes that were left in files. Once read again they count as this process's memory, until the sort ends.
    in_files: usize,
    events: usize,
    /// The entries of the last spill, emptied. A new array for each would leave holes that the process keeps.
    pub spare_entries: Vec<SortEntry>,
    /// Emptied blocks wait in it, since a sort that spills is about to fill as many again.
    pool: Option<BlockPool>,
}

impl SortBuffer {
    /// Takes in a batch, whose events are then assigned to windows, and then [`SortBuffer::seal`] is called.
    pub fn admit(&mut self, mut batch: Batch, keys: Column, arrived: Duration) {
        batch.tighten();
        self.contexts.add(&batch.contexts);
        self.pool = self.pool.take().or_else(|| batch.pool.clone());
        let block = Block { events: Events::InMemory(batch), keys, arrived, uses: 1 };
        self.bytes += block.footprint();
        self.blocks.push_back(block);
    }

    /// Frees emptied blocks until they fit in `bytes`.
    pub fn shed_spare(&self, bytes: usize) {
        self.pool.iter().for_each(|pool| pool.shed(bytes));
    }

    /// The batch that is being fed.
    pub fn newest(&self) -> Option<&Batch> {
        let Events::InMemory(batch) = &self.blocks.back()?.events else { return None };
        Some(batch)
    }

    /// Puts events of the newest batch in a window.
    pub fn assign(&mut self, window: Nanos, indexes: Range<usize>) {
        let serial = (self.first_serial + self.blocks.len() as u64).wrapping_sub(1);
        let Some(block) = self.blocks.back_mut().filter(|_| !indexes.is_empty()) else { return };
        let stretches = self.windows.entry(window).or_default();
        self.bytes -= stretches.capacity() * size_of::<Stretch>();
        self.events += indexes.len();
        stretches.push(Stretch { serial, indexes: indexes.start as u32..indexes.end as u32 });
        self.bytes += stretches.capacity() * size_of::<Stretch>();
        block.uses += 1;
    }

    pub fn seal(&mut self) {
        if let Some(block) = self.blocks.back_mut() {
            self.bytes -= block.footprint();
            self.in_files += block.leave_in_file();
            self.bytes += block.footprint();
        }
        self.unuse(self.first_serial + self.blocks.len() as u64 - 1);
    }

    fn unuse(&mut self, serial: u64) {
        let block = &mut self.blocks[(serial - self.first_serial) as usize];
        block.uses -= 1;
        if block.uses == 0 {
            self.bytes -= block.footprint();
            if let Events::InMemory(mut batch) = std::mem::take(block).events {
                self.contexts.remove(&batch.contexts);
                self.pool.iter().for_each(|pool| pool.reserve(std::mem::take(&mut batch.data)));
            }
            while self.blocks.pop_front_if(|block| block.uses == 0).is_some() {
                self.first_serial += 1;
            }
            if self.blocks.is_empty() {
                self.blocks.shrink_to(8);
            }
        }
    }

    #[inline]
    pub fn first_window(&self) -> Option<Nanos> {
        self.windows.first_key_value().map(|(window, _)| *window)
    }

    /// Sorts the first window, if it ends by `through`.
    pub fn take_sorted(&mut self, through: Nanos, workers: usize) -> Option<Sorted> {
        let (window, stretches) = self.windows.first_entry().filter(|first| *first.key() <= through)?.remove_entry();
        let len: usize = stretches.iter().map(|stretch| stretch.indexes.len()).sum();
        let spare = Some(std::mem::take(&mut self.spare_entries)).filter(|spare| spare.capacity() >= len);
        let mut entries = spare.unwrap_or_else(|| Vec::with_capacity(len + (len / 32).min(SLACK)));
        stretches.iter().for_each(|stretch| entries.extend(self.handles(stretch).map(SortEntry::from)));
        order::sort(&mut entries, self, workers);
        Some(Sorted { window, entries, stretches })
    }

    fn handles(&self, stretch: &Stretch) -> Range<u64> {
        let block = (stretch.serial - self.first_serial) << INDEX_BITS;
        block + u64::from(stretch.indexes.start)..block + u64::from(stretch.indexes.end)
    }

    /// Shows `waited` each stretch's arrival and length, and frees what only this window kept alive.
    /// Returns the emptied entries.
    pub fn release(&mut self, mut sorted: Sorted, mut waited: impl FnMut(Duration, u64)) -> Vec<SortEntry> {
        self.bytes -= sorted.stretches.capacity() * size_of::<Stretch>();
        self.events -= sorted.entries.len();
        for stretch in sorted.stretches {
            waited(self.blocks[(stretch.serial - self.first_serial) as usize].arrived, stretch.indexes.len() as u64);
            self.unuse(stretch.serial);
        }
        sorted.entries.clear();
        sorted.entries
    }

    #[inline]
    fn locate(&self, handle: u64) -> (&Block, usize) {
        (&self.blocks[(handle >> INDEX_BITS) as usize], (handle % (1 << INDEX_BITS)) as usize)
    }

    #[inline]
    pub fn keys_of(&self, handle: u64) -> (&Column, usize) {
        let (block, index) = self.locate(handle);
        (&block.keys, index)
    }

    #[inline]
    pub fn key(&self, handle: u64) -> &[u8] {
        let (block, index) = self.locate(handle);
        block.keys.get(index)
    }

    /// An event that was left in its file is read into `room`.
    #[inline(always)]
    pub fn event<'a>(&'a self, handle: u64, room: &'a mut Vec<u8>) -> Result<Event<'a>> {
        let (block, index) = self.locate(handle);
        block.event(index, room)
    }

    /// Shows `each` the events of `entries` in turn, with their keys if `with_keys`, for as long as it asks for more.
    /// Returns how many it saw.
    ///
    /// They lie all over memory. So an event's position is asked for well ahead, then its page, and then its bytes. All
    /// arrive while earlier events are copied.
    #[inline(always)]
    pub fn gather(
        &self,
        entries: &[SortEntry],
        with_keys: bool,
        mut each: impl FnMut(&[u8], Event<'_>) -> Result<bool>,
    ) -> Result<usize> {
        let (locate, mut room) = (|entry: &SortEntry| self.locate(order::handle(*entry)), Vec::new());
        for (at, entry) in entries.iter().enumerate() {
            if let Some((block, index)) = entries.get(at + 3 * PAGES_AT_ONCE).map(locate) {
                block.prefetch_position(index);
            }
            if at % PAGES_AT_ONCE == 0 {
                let coming = entries.iter().skip(at + PAGES_AT_ONCE).take(PAGES_AT_ONCE);
                coming.map(locate).for_each(|(block, index)| block.prefetch_page(index));
            }
            if let Some((block, index)) = entries.get(at + EVENTS_AHEAD).map(locate) {
                block.prefetch_bytes(index);
                if with_keys {
                    prefetch(block.keys.get(index));
                }
            }
            let (block, index) = locate(entry);
            if !each(if with_keys { block.keys.get(index) } else { &[] }, block.event(index, &mut room)?)? {
                return Ok(at + 1);
            }
        }
        Ok(entries.len())
    }

    /// Each stretch's window, arrival and handles, in order of arrival within a window.
    pub fn contents(&self) -> impl Iterator<Item = (Nanos, Duration, Range<u64>)> {
        self.windows.iter().flat_map(move |(window, stretches)| {
            stretches.iter().map(move |stretch| {
                (*window, self.blocks[(stretch.serial - self.first_serial) as usize].arrived, self.handles(stretch))
            })
        })
    }

    pub fn len(&self) -> usize {
        self.events
    }

    /// With the entries that sorting will need.
    pub fn footprint(&self) -> usize {
        self.bytes
            + self.contexts.footprint()
            + self.in_files
            + self.events.max(self.spare_entries.capacity()) * size_of::<SortEntry>()
            + self.blocks.capacity() * size_of::<Block>()
            + self.windows.len() * WINDOW_BYTES
    }

    /// Whether a handle has no room for another block.
    pub fn is_full(&self) -> bool {
        self.blocks.len() + 1 >= 1 << (HANDLE_BITS - INDEX_BITS)
    }
}
