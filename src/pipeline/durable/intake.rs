//! The way into a partition, for its source.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};

use crate::event::Batch;
use crate::pipeline::journal::{Fate, Fingerprint, Promise};
use crate::pipeline::metrics::Flow;

/// What the smallest batch counts for in the queue, which bounds their number.
const LEAST_WEIGHT: usize = 1 << 10;

/// Why a request was not taken. It may be sent again.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Retry {
    #[error("streamsort is waiting for a sink, and what waits has reached `max_journal`; try again later")]
    Backlog,
    #[error("the disk of streamsort's `data_dir` is full; try again later")]
    DiskFull,
    #[error("streamsort is stopping; try again later")]
    Stopping,
}

/// The partition takes no more.
#[derive(Debug)]
pub(crate) struct Stopped;

/// What a partition and its intake both know.
#[derive(Default)]
pub(super) struct Gate {
    obstacle: Mutex<Option<Retry>>,
    /// Whether input has been turned away since the last was taken.
    pub has_refused: AtomicBool,
    senders: AtomicUsize,
    /// Whether the last sender has left since the partition last looked.
    pub is_deserted: AtomicBool,
}

/// Counts a sender as connected for as long as it lives.
pub(crate) struct Presence(Arc<Gate>);

impl Drop for Presence {
    fn drop(&mut self) {
        if self.0.senders.fetch_sub(1, Ordering::Relaxed) == 1 {
            self.0.is_deserted.store(true, Ordering::Relaxed);
        }
    }
}

impl Gate {
    pub fn obstacle(&self) -> Option<Retry> {
        *self.obstacle.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, obstacle: Option<Retry>) {
        *self.obstacle.lock().unwrap_or_else(PoisonError::into_inner) = obstacle;
    }
}

pub(super) struct Arrival {
    pub batch: Batch,
    pub sender: Sender,
    /// The batch's share of the queue.
    pub room: OwnedSemaphorePermit,
}

pub(super) enum Sender {
    Waits { request: Fingerprint, fate: Fate, answer: oneshot::Sender<Result<(), Retry>> },
    IsAt(Vec<u8>),
}

#[derive(Clone)]
pub(crate) struct Intake {
    arrivals: mpsc::UnboundedSender<Arrival>,
    room: Arc<Semaphore>,
    queue_size: usize,
    gate: Arc<Gate>,
    flow: Arc<Flow>,
    position: Option<Arc<[u8]>>,
}

impl Intake {
    /// At most `queue_size` bytes, or one larger batch, wait to be journaled.
    pub(super) fn new(
        queue_size: usize,
        gate: Arc<Gate>,
        flow: Arc<Flow>,
        position: Option<&[u8]>,
    ) -> (Intake, mpsc::UnboundedReceiver<Arrival>) {
        let (arrivals, receiver) = mpsc::unbounded_channel();
        (
            Intake {
                arrivals,
                room: Arc::new(Semaphore::new(queue_size)),
                queue_size,
                gate,
                flow,
                position: position.map(Arc::from),
            },
            receiver,
        )
    }

    /// For a source that answers requests: completes once the batch is durable. If this future is dropped or the process dies,
    /// a batch with the same block of bytes is recognised when it comes again.
    pub async fn submit(&self, batch: Batch) -> Result<(), Retry> {
        let (promise, fate) = Promise::new();
        let (answer, answered) = oneshot::channel();
        let sender = Sender::Waits { request: Fingerprint::of(&batch), fate, answer };
        self.queue(batch, sender).await.map_err(|Stopped| Retry::Stopping)?;
        answered.await.unwrap_or(Err(Retry::Stopping))?;
        promise.keep();
        Ok(())
    }

    /// For a connection that sends events. While there is none left, the waiting clock stands.
    pub fn presence(&self) -> Presence {
        self.gate.senders.fetch_add(1, Ordering::Relaxed);
        self.gate.is_deserted.store(false, Ordering::Relaxed);
        Presence(self.gate.clone())
    }

    /// Refuses early, before a large request is read.
    pub fn ready(&self) -> Result<(), Retry> {
        let Some(obstacle) = self.gate.obstacle() else { return Ok(()) };
        self.gate.has_refused.store(true, Ordering::Relaxed);
        self.flow.refused_requests.add(1);
        Err(obstacle)
    }

    /// For a source that is read from: completes once the batch is queued, and waits while the journal is full.
    /// `position` becomes durable together with the batch. If this future is dropped, nothing was queued.
    #[cfg_attr(not(feature = "fluvio"), allow(dead_code))]
    pub async fn append(&self, batch: Batch, position: Vec<u8>) -> Result<(), Stopped> {
        self.queue(batch, Sender::IsAt(position)).await
    }

    async fn queue(&self, batch: Batch, sender: Sender) -> Result<(), Stopped> {
        let weight = batch.footprint().max(LEAST_WEIGHT).min(self.queue_size);
        let room = self.room.clone().acquire_many_owned(weight as u32).await.map_err(|_| Stopped)?;
        self.arrivals.send(Arrival { batch, sender, room }).map_err(|_| Stopped)
    }

    /// The last durable position when the partition was opened.
    #[cfg_attr(not(feature = "fluvio"), allow(dead_code))]
    pub fn position(&self) -> Option<&[u8]> {
        self.position.as_deref()
    }

    pub fn count_error(&self) {
        self.flow.errors.add(1);
    }

    #[cfg_attr(not(feature = "fluvio"), allow(dead_code))]
    pub fn count_discarded(&self, events: u64) {
        self.flow.discarded.add(events);
    }
}
