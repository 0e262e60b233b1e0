//! Where the events of a batch lie in their file. With these, `sort` need not keep a second copy of what the page cache has.

use std::fmt::Debug;
use std::hash::{BuildHasher, Hasher};
use std::ptr::without_provenance;
use std::sync::Arc;

use foldhash::quality::FixedState;

use super::prefetch::{prefetch, prefetch_line, prefetch_range};
use super::{Batch, Context, Event, Origin};
use crate::error::{Error, Result};

/// A regular file, of which any part can be read again without a system call. Others may change it at any time.
pub(crate) trait Backing: Debug + Send + Sync {
    /// Where its first byte is in memory. That is for prefetching, and never to be read.
    fn address(&self) -> usize;

    /// Fills `out` with what is at `offset` now. If the file has lost those bytes, `out` may hold anything.
    fn copy(&self, offset: usize, out: &mut [u8]);
}

/// An offset in a [`Backing`].
#[derive(Debug)]
pub(crate) struct FileOffset {
    pub file: Arc<dyn Backing>,
    pub offset: usize,
}

/// One event. It is as small as a span, so that one cache miss brings all of it.
#[derive(Clone, Copy, Debug)]
struct Position {
    start: u32,
    len: u32,
    lines_after_first: u32,
    checksum: u32,
}

#[derive(Debug)]
pub(crate) struct Positions {
    /// Where the batch's block begins.
    block: FileOffset,
    /// The same in memory, for prefetching.
    address: usize,
    first: Origin,
    context: Context,
    events: Box<[Position]>,
}

#[inline(always)]
fn checksum(bytes: &[u8]) -> u32 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write(bytes);
    hasher.finish() as u32
}

impl Positions {
    /// For a batch whose block is a copy of what its file has at `block`.
    pub fn of(batch: &Batch, block: FileOffset) -> Option<Positions> {
        let Event { origin: first, context, .. } = batch.iter().next()?;
        let positions = batch.spans.iter().zip(batch.iter()).map(|(span, event)| Position {
            start: span.start,
            len: span.len,
            lines_after_first: (span.origin.0 - first.0) as u32,
            checksum: checksum(event.bytes),
        });
        let address = block.file.address() + block.offset;
        Some(Positions { block, address, first, context: context?.clone(), events: positions.collect() })
    }

    #[inline(always)]
    pub fn prefetch_position(&self, index: usize) {
        prefetch(&self.events[index]);
    }

    #[inline(always)]
    pub fn prefetch_page(&self, index: usize) {
        prefetch_line(without_provenance(self.address + self.events[index].start as usize));
    }

    #[inline(always)]
    pub fn prefetch_bytes(&self, index: usize) {
        let Position { start, len, .. } = self.events[index];
        prefetch_range(without_provenance(self.address + start as usize), len as usize);
    }

    /// Reads an event into `room`. The copy is what is checked, so no change of the file can slip in after the check.
    #[inline(always)]
    pub fn fetch<'a>(&'a self, index: usize, room: &'a mut Vec<u8>) -> Result<Event<'a>> {
        let position = self.events[index];
        if room.len() < position.len as usize {
            room.resize(position.len as usize, 0);
        }
        let bytes = &mut room[..position.len as usize];
        self.block.file.copy(self.block.offset + position.start as usize, bytes);
        let origin = Origin(self.first.0 + u64::from(position.lines_after_first));
        let event = Event { bytes, origin, context: Some(&self.context) };
        if checksum(event.bytes) == position.checksum { Ok(event) } else { Err(changed(event)) }
    }

    /// The memory that it takes, without the file's.
    pub fn footprint(&self) -> usize {
        size_of_val(&*self.events)
    }
}

#[cold]
fn changed(event: Event<'_>) -> Error {
    let cause = "the file was changed or cut during the sort, or can no longer be read";
    Error::Failed(format!("{}: {cause}; sort a copy of it, or pipe it in", event.place()))
}
