//! The way into a loop, for its source. A source that answers requests submits them, one that has positions appends, and
//! one that reads bytes hands over pieces, which are cut into events on all cores.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::sync::{mpsc, oneshot};

use super::journal::{Fate, Fingerprint, Promise};
use super::metrics::Flow;
use super::permits::{BytePermits, Permit};
use super::readers::Readers;
use crate::error::Result;
use crate::event::Batch;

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
    /// Whether the source has been cut off from its input since the partition last looked.
    pub is_cut_off: AtomicBool,
}

/// The connection that a request came on.
#[derive(Clone, Default)]
pub(crate) struct Connection {
    /// The address and the port of its other end.
    pub peer: Arc<str>,
    is_broken: Arc<AtomicBool>,
}

impl Connection {
    pub fn to(peer: std::net::SocketAddr) -> Connection {
        Connection { peer: peer.to_string().into(), is_broken: Arc::default() }
    }

    /// Says that it has failed, and not just ended, so that its last answers may not have been read.
    pub fn set_broken(&self) {
        self.is_broken.store(true, Ordering::Relaxed);
    }

    pub(super) fn is_broken(&self) -> bool {
        self.is_broken.load(Ordering::Relaxed)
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

/// A batch on its way in.
pub(super) struct Arrival {
    pub batch: Batch,
    pub sender: Sender,
    /// The batch's share of the queue.
    pub room: Permit,
}

pub(super) type Arrivals = mpsc::UnboundedReceiver<Result<Arrival>>;

/// Where a batch came from.
pub(super) enum Sender {
    /// A request, which is answered once the batch is safe.
    Waits { request: Fingerprint, fate: Fate, answer: oneshot::Sender<Result<(), Retry>> },
    /// A stream that is read, with the position after the batch if it has any.
    IsAt(Option<Vec<u8>>),
}

/// Takes one partition's events from its source, in order, and makes the source wait while the loop is behind.
#[derive(Clone)]
pub(crate) struct Intake {
    pub(super) arrivals: mpsc::UnboundedSender<Result<Arrival>>,
    pub(super) room: BytePermits,
    pub(super) readers: Arc<Readers>,
    pub(super) gate: Arc<Gate>,
    pub(super) position: Option<Arc<[u8]>>,
    /// The source counts its own errors here, and what it could not take.
    pub flow: Arc<Flow>,
}

impl Intake {
    pub(super) fn new(room: BytePermits, readers: Arc<Readers>, flow: Arc<Flow>) -> (Intake, Arrivals) {
        let (arrivals, receiver) = mpsc::unbounded_channel();
        (Intake { arrivals, room, readers, gate: Arc::default(), position: None, flow }, receiver)
    }

    /// For a source that answers requests: completes once the batch is durable. If this future is dropped or the process dies,
    /// a batch with the same block of bytes is recognised when it comes again.
    pub async fn submit(&self, batch: Batch, connection: Connection) -> Result<(), Retry> {
        let (promise, fate) = Promise::new(connection);
        let (answer, answered) = oneshot::channel();
        let sender = Sender::Waits { request: Fingerprint::of(&batch), fate, answer };
        self.queue(batch, sender).await.map_err(|Stopped| Retry::Stopping)?;
        answered.await.unwrap_or(Err(Retry::Stopping))?;
        promise.keep();
        Ok(())
    }

    /// Says that events may be waiting where the source cannot get at them. The waiting clock then stands until the next batch.
    #[allow(dead_code, reason = "only a host behind a feature can tell")]
    pub fn set_cut_off(&self) {
        self.gate.is_cut_off.store(true, Ordering::Relaxed);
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
    #[allow(dead_code, reason = "only hosts behind a feature have positions")]
    pub async fn append(&self, batch: Batch, position: Vec<u8>) -> Result<(), Stopped> {
        self.queue(batch, Sender::IsAt(Some(position))).await
    }

    async fn queue(&self, batch: Batch, sender: Sender) -> Result<(), Stopped> {
        let room = self.room.take(batch.footprint()).await;
        self.arrivals.send(Ok(Arrival { batch, sender, room })).map_err(|_| Stopped)
    }

    /// The last durable position when the partition was opened.
    #[allow(dead_code, reason = "only hosts behind a feature have positions")]
    pub fn position(&self) -> Option<&[u8]> {
        self.position.as_deref()
    }
}
