//! The bound on the memory of a queue.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A sender takes permits for the bytes of an item, and they come back when the item is dropped.
#[derive(Clone)]
pub(super) struct BytePermits {
    free: Arc<Semaphore>,
    /// What the smallest item counts for, which bounds their number.
    least: usize,
    /// An item that is larger takes all of it.
    limit: usize,
}

pub(super) type Permit = Option<OwnedSemaphorePermit>;

impl BytePermits {
    pub fn new(least: usize, limit: usize) -> BytePermits {
        BytePermits { free: Arc::new(Semaphore::new(limit)), least, limit }
    }

    fn weight(&self, bytes: usize) -> u32 {
        bytes.max(self.least).min(self.limit) as u32
    }

    pub fn has_room(&self) -> bool {
        self.free.available_permits() >= self.least
    }

    pub fn try_take(&self, bytes: usize) -> Permit {
        self.free.clone().try_acquire_many_owned(self.weight(bytes)).ok()
    }

    pub async fn take(&self, bytes: usize) -> Permit {
        self.free.clone().acquire_many_owned(self.weight(bytes)).await.ok()
    }
}
