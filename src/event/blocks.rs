//! Blocks of memory for batches, used again while they are still in the cache.
//!
//! An allocator would hand out a block that it has not touched for long, which also made the peak memory of `reorder`
//! half as large again.

use std::sync::Mutex;

/// The usual size of a batch, which stays in a core's cache from reading to parsing. It is a little under 256 KiB, so
/// that the allocator's header fits too; else each block takes a quarter more.
pub(crate) const BLOCK_SIZE: usize = 252 << 10;

const MOST_SPARE: usize = 32;

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// An empty block with room for [`BLOCK_SIZE`] bytes.
pub(crate) fn new_block() -> Vec<u8> {
    SPARE.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_else(|| Vec::with_capacity(BLOCK_SIZE))
}

pub(crate) fn recycle(mut block: Vec<u8>) {
    if block.capacity() == BLOCK_SIZE
        && let Ok(mut spare) = SPARE.lock()
        && spare.len() < MOST_SPARE
    {
        block.clear();
        spare.push(block);
    }
}
