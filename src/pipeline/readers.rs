//! Reads and parses on all cores, and hands the batches over in order.

use std::sync::{Arc, Mutex};
use std::time::{Duration, SystemTime};

use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::{BytePermits, Source, spawn};
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::now::Now;
use crate::transform::Preparer;

/// A batch's place in the order, taken when it was read.
struct Turn {
    batch: oneshot::Receiver<Result<Batch>>,
    _room: Option<OwnedSemaphorePermit>,
}

pub(super) struct Readers {
    turns: mpsc::UnboundedReceiver<Turn>,
    current: Option<Turn>,
}

impl Readers {
    pub fn start(source: Box<dyn Source>, preparer: Option<Preparer>, cores: usize) -> Result<Readers> {
        // Readers take turns at the input. With one to spare, a core has work while its reader waits for a turn.
        let threads = cores + usize::from(cores > 1);
        let (queue, turns) = mpsc::unbounded_channel();
        let source = Arc::new(Mutex::new(Some(source)));
        let room = BytePermits::new(cores + 14);
        for _ in 0..threads {
            let reader =
                Reader { source: source.clone(), queue: queue.clone(), room: room.clone(), runtime: Handle::current() };
            let preparer = preparer.clone();
            spawn("read", move || while reader.work(preparer.as_ref()).is_some() {})?;
        }
        Ok(Readers { turns, current: None })
    }

    /// `None` at the end of input. It may be cancelled without loss.
    pub async fn next(&mut self) -> Option<Result<Batch>> {
        if self.current.is_none() {
            self.current = self.turns.recv().await;
        }
        let batch = (&mut self.current.as_mut()?.batch).await;
        self.current = None;
        Some(batch.unwrap_or_else(|_| Err(Error::Failed("a thread stopped while it was parsing".to_owned()))))
    }
}

struct Reader {
    /// `None` once it has ended or failed.
    source: Arc<Mutex<Option<Box<dyn Source>>>>,
    queue: mpsc::UnboundedSender<Turn>,
    room: BytePermits,
    runtime: Handle,
}

impl Reader {
    /// Reads one piece, and parses it while it is still in this core's cache. `None` when there is no more to do.
    fn work(&self, preparer: Option<&Preparer>) -> Option<()> {
        let (done, batch) = oneshot::channel();
        let piece = {
            let mut source = self.source.lock().ok()?;
            let piece = source.as_mut()?.read().transpose();
            if !matches!(piece, Some(Ok(_))) {
                *source = None;
            }
            let bytes = piece.as_ref()?.as_ref().map_or(0, |piece| piece.bytes);
            let room = self.room.try_take(bytes).or_else(|| self.runtime.block_on(self.room.take(bytes)));
            self.queue.send(Turn { batch, _room: room }).ok()?;
            piece?
        };
        let batch = piece.map(|piece| {
            let mut batch = (piece.cut)();
            if let Some(preparer) = preparer {
                preparer.prepare(&mut batch, Now::new(SystemTime::now(), Duration::ZERO));
            }
            batch
        });
        done.send(batch).ok()
    }
}
