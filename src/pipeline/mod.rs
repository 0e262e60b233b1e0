//! The tokio driver: it gives a transform its input, its clock and its backpressure.

mod clock;
mod delivery;
pub(crate) mod durable;
mod journal;
mod merge;
pub(crate) mod metrics;
mod outlets;
mod paced;
mod plain;
mod readers;
mod relay;
mod reloadable;
mod report;
mod stop;

use std::sync::Arc;

use async_trait::async_trait;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

pub(crate) use delivery::{ConfirmingSink, Delivery};
#[allow(unused_imports)]
pub(crate) use durable::{DurableSource, Intake, Presence, Retry, Stopped};
#[cfg(any(test, streamsort_fuzzing))]
pub(crate) use journal::tests::check_journal;
pub(crate) use journal::{SinkId, undeliverable};
pub(crate) use merge::merge;
pub(crate) use outlets::Patience;
pub(crate) use paced::Paced;
pub(crate) use plain::{Pipeline, run};
pub(crate) use relay::Relay;
pub(crate) use reloadable::{Reloadable, Successor};
pub(crate) use report::Report;
pub(crate) use stop::Stop;

use crate::error::Result;
use crate::event::{BLOCK_SIZE, Batch};

/// A blocking source of events, such as files. Reads take turns; the rest of the work runs side by side.
pub(crate) trait Source: Send {
    /// Waits for more input. `None` at the end.
    fn read(&mut self) -> Result<Option<Piece>>;
}

/// Input that has been read, but not yet cut into events.
pub(crate) struct Piece {
    pub bytes: usize,
    pub cut: Box<dyn FnOnce() -> Batch + Send>,
}

/// Each sink has a thread of its own, so it may block.
#[async_trait]
pub(crate) trait Sink: Send {
    async fn write(&mut self, batch: Arc<Batch>) -> Result<()>;

    /// Returns once all that was written has arrived. The output is not complete if the run has failed.
    async fn close(&mut self, _is_complete: bool) -> Result<()> {
        Ok(())
    }
}

/// Bounds the memory of a queue. It is counted in blocks, and a large item may take all of them.
#[derive(Clone)]
struct BytePermits {
    free: Arc<Semaphore>,
    blocks: usize,
}

impl BytePermits {
    fn new(blocks: usize) -> BytePermits {
        BytePermits { free: Arc::new(Semaphore::new(blocks)), blocks }
    }

    fn weight(&self, bytes: usize) -> u32 {
        (bytes / BLOCK_SIZE).clamp(1, self.blocks) as u32
    }

    fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_many_owned(self.weight(bytes)).ok()
    }

    async fn take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.free.clone().acquire_many_owned(self.weight(bytes)).await.ok()
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<()> {
    std::thread::Builder::new().name(name.to_owned()).spawn(work).map(drop).map_err(crate::Error::io("start a thread"))
}
