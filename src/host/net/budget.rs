//! Bounds the memory of the requests that are being read or journaled, however many senders there are.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;

use super::message::Flaw;

/// Room for the largest request of any host, with plenty beside it.
const LIMIT: usize = 200 << 20;

#[derive(Clone, Default)]
pub(crate) struct Budget(Arc<AtomicUsize>);

/// A part of the budget, which returns to it when dropped.
pub(crate) struct Share {
    budget: Budget,
    bytes: usize,
}

impl Budget {
    /// Reserves `bytes`. It refuses rather than waits, or half-read requests could wait for each other.
    pub fn take(&self, bytes: usize) -> Result<Share, Flaw> {
        let mut share = Share { budget: self.clone(), bytes: 0 };
        share.grow(bytes).map(|()| share)
    }
}

impl Share {
    pub fn grow(&mut self, bytes: usize) -> Result<(), Flaw> {
        let taken =
            self.budget.0.fetch_update(Relaxed, Relaxed, |used| Some(used + bytes).filter(|total| *total <= LIMIT));
        taken.map(|_| self.bytes += bytes).map_err(|_| Flaw::Busy)
    }

    /// One that would be more than the whole budget is refused for good.
    pub fn resize(&mut self, bytes: usize) -> Result<(), Flaw> {
        let spare = self.bytes.saturating_sub(bytes);
        self.budget.0.fetch_sub(spare, Relaxed);
        self.bytes -= spare;
        if bytes > LIMIT { Err(Flaw::TooLarge) } else { self.grow(bytes - self.bytes) }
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
        let (first, _second) = (budget.take(LIMIT / 2).unwrap(), budget.take(LIMIT / 2).unwrap());
        assert!(matches!(budget.take(1), Err(Flaw::Busy)));
        drop(first);
        assert!(budget.take(LIMIT / 2).is_ok());
    }
}
