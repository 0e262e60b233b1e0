//! The memory budget of a transform of one's own.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::transform::Share;

/// How much memory a transform may use. Report what it uses in [`Counts::held_bytes`](crate::Counts::held_bytes).
///
/// Partitions draw on one budget as they need, so this changes between calls. When it has shrunk, the transform is woken.
#[derive(Clone, Debug)]
pub struct Budget {
    /// The budget of all partitions together.
    pub(super) whole: usize,
    own: Arc<AtomicUsize>,
}

impl Budget {
    pub(super) fn new(whole: usize) -> Budget {
        Budget { whole, own: Arc::new(whole.into()) }
    }

    /// The bytes that it may hold now. A replay gets the same answers.
    pub fn bytes(&self) -> usize {
        self.own.load(Relaxed)
    }

    pub(super) fn set_share(&self, share: Share) {
        self.own.store(share.of(self.whole), Relaxed);
    }
}
