//! Blocks of memory for batches, used again while they are still in the cache.

use std::sync::{Arc, Mutex};

/// The usual size of a batch, which stays in a core's cache from reading to parsing. It is a little under 256 KiB, so
/// that an allocator's header fits too.
pub(crate) const BLOCK_SIZE: usize = 252 << 10;

const MOST_SPARE: usize = 32;

/// The spare blocks of one pipeline. An allocator would hand out a block that it has not touched for long, which is
/// slower, and makes the peak memory of `reorder` half as large again.
#[derive(Clone, Debug, Default)]
pub(crate) struct BlockPool(Arc<Mutex<Vec<Vec<u8>>>>);

impl BlockPool {
    /// An empty block with room for [`BLOCK_SIZE`] bytes.
    pub fn take(&self) -> Vec<u8> {
        self.0.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_else(|| Vec::with_capacity(BLOCK_SIZE))
    }

    pub fn recycle(&self, block: Vec<u8>) {
        self.keep(block, MOST_SPARE);
    }

    /// Moves the bytes of a block that is mostly empty to memory of their own size.
    pub fn shrink(&self, block: &mut Vec<u8>) {
        if block.len() < block.capacity() / 2 {
            let exact = block.clone();
            self.recycle(std::mem::replace(block, exact));
        }
    }

    /// Keeps a block however many are spare, for a sort that is about to fill its budget again. The caller must
    /// [`shed`](BlockPool::shed) them.
    pub fn reserve(&self, block: Vec<u8>) {
        self.keep(block, usize::MAX);
    }

    /// Frees spare blocks until they fit in `bytes`, or are no more than usual.
    pub fn shed(&self, bytes: usize) {
        if let Ok(mut spare) = self.0.lock() {
            spare.truncate(MOST_SPARE.max(bytes / BLOCK_SIZE));
        }
    }

    fn keep(&self, mut block: Vec<u8>, most: usize) {
        if block.capacity() == BLOCK_SIZE
            && let Ok(mut spare) = self.0.lock()
            && spare.len() < most
        {
            block.clear();
            spare.push(block);
        }
    }
}
