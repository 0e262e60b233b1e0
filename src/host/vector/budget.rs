//! Bounds the memory of the requests that are being read or journaled, however many senders there are.

use std::pin::Pin;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::task::{Context, Poll, ready};

use bytes::Bytes;
use http_body::Frame;
use tonic::Status;
use tonic::body::Body;

use crate::event::vector::MAX_REQUEST;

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

    /// A body that takes its share as it arrives, so that a stalled sender holds only what it has sent.
    pub fn meter(&self, body: Body) -> Metered {
        Metered { body, share: Share { budget: self.clone(), bytes: 0 } }
    }
}

impl Share {
    fn grow(&mut self, bytes: usize) -> Result<(), Status> {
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

pub(super) struct Metered {
    body: Body,
    share: Share,
}

impl http_body::Body for Metered {
    type Data = Bytes;
    type Error = Status;

    fn poll_frame(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        let frame = ready!(Pin::new(&mut self.body).poll_frame(context));
        Poll::Ready(frame.map(|frame| {
            let frame = frame?;
            self.share.grow(frame.data_ref().map_or(0, Bytes::len)).map(|()| frame)
        }))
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
