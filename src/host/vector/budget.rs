//! Bounds the memory of the requests that are being read or journaled, however many senders there are.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use tonic::Status;

use crate::codec::vector::MAX_REQUEST;

/// Room for a request of the largest size, with plenty beside it.
const LIMIT: usize = 2 * MAX_REQUEST;

#[derive(Clone, Default)]
pub(super) struct Budget(Arc<AtomicUsize>);

/// A part of the budget, which returns to it when dropped.
pub(super) struct Share {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    /// It refuses rather than waits, or half-read requests could wait for each other.
    pub fn take(&self, bytes: usize) -> Result<Share, Status> {
        let mut share = Share { budget: self.clone(), bytes: 0 };
        share.grow(bytes).map(|()| share)
    }
}

impl Share {
    pub fn grow(&mut self, bytes: usize) -> Result<(), Status> {
        let taken =
            self.budget.0.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|total| *total <= LIMIT));
        taken.map(|_| self.bytes += bytes).map_err(|_| {
            Status::unavailable("200 MiB of requests are being read already; if this lasts, lower batch.max_bytes or request.concurrency in the senders")
        })
    }
}

impl Drop for Share {
    fn drop(&mut self) {
        self.budget.0.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn refuses_beyond_the_limit_until_a_share_returns() {
        let budget = Budget::default();
        let (first, _second) = (budget.take(MAX_REQUEST).unwrap(), budget.take(MAX_REQUEST).unwrap());
        assert_eq!(budget.take(1).err().map(|status| status.code()), Some(tonic::Code::Unavailable));
        drop(first);
        assert!(budget.take(MAX_REQUEST).is_ok());
    }
}
