//! Blocks of memory for batches, used again while they are still in the cache.
//!
//! An allocator would hand out a block that it has not touched for long, which also made the peak memory of `reorder`
//! half as large again.

use std::sync::Mutex;

/// The usual size of a batch, which stays in a core's cache from reading to parsing. It is a little under 256 KiB, so
/// that the allocator's header fits too; else each block takes a quarter more.
pub(crate) const BLOCK_SIZE: usize = 252 << 10;

const MOST_SPARE: usize = 32;
const PAGE_SIZE: usize = 4 << 10;

static SPARE: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

/// An empty block with room for [`BLOCK_SIZE`] bytes.
pub(crate) fn new_block() -> Vec<u8> {
    SPARE.lock().ok().and_then(|mut spare| spare.pop()).unwrap_or_else(|| Vec::with_capacity(BLOCK_SIZE))
}

/// Makes one more block spare if fewer than `wanted` are, and has the kernel find its pages now. Readers take turns at
/// the input, and would else all wait while one of them gets fresh memory.
pub(crate) fn stock_block(wanted: usize) {
    if SPARE.lock().is_ok_and(|spare| spare.len() < wanted.min(MOST_SPARE)) {
        let mut block = Vec::with_capacity(BLOCK_SIZE);
        block.spare_capacity_mut().iter_mut().step_by(PAGE_SIZE).for_each(|byte| _ = byte.write(0));
        recycle(block);
    }
}

pub(crate) fn recycle(block: Vec<u8>) {
    keep(block, MOST_SPARE);
}

/// Keeps a block however many are spare, for a sort that is about to fill its budget again. The allocator would give it
/// back only to the thread that it came from, and the others would take fresh memory. The caller must [`shed_spare`].
pub(crate) fn reserve(block: Vec<u8>) {
    keep(block, usize::MAX);
}

/// Frees spare blocks until they fit in `bytes`, or are no more than usual.
pub(crate) fn shed_spare(bytes: usize) {
    if let Ok(mut spare) = SPARE.lock() {
        spare.truncate(MOST_SPARE.max(bytes / BLOCK_SIZE));
    }
}

fn keep(mut block: Vec<u8>, most: usize) {
    if block.capacity() == BLOCK_SIZE
        && let Ok(mut spare) = SPARE.lock()
        && spare.len() < most
    {
        block.clear();
        spare.push(block);
    }
}
