//! Reads a stream of pieces, cuts and parses them on all cores, and hands the batches over in order.

use std::collections::BTreeMap;
use std::iter::Enumerate;
use std::sync::{Arc, Mutex, RwLock};
use std::time::{Duration, SystemTime};

use futures_util::future::join_all;
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::Intake;
use super::intake::{Arrival, Sender};
use crate::codec::Piece;
use crate::error::{Error, Result};
use crate::time::Now;
use crate::transform::{Environment, Preparer};

/// The threads that read for one or more intakes.
pub(super) struct Readers {
    /// Parses a batch while it is still in the cache of the core that cut it.
    pub preparer: RwLock<Option<Preparer>>,
    /// How many may work for one intake.
    each: usize,
    /// Each thread takes memory of its own, so this limits them in all.
    turns: Semaphore,
}

impl Readers {
    pub fn new(partitions: usize, environment: &Environment) -> Arc<Readers> {
        // They take turns at the input. With one to spare, a core has work while its reader waits for a turn.
        let threads = environment.cores + usize::from(environment.cores > 1);
        let (each, turns) = match partitions {
            0 | 1 => (threads, threads),
            // A quiet pipe keeps its turn, so each needs one.
            _ => (1, if environment.live { partitions } else { environment.cores }),
        };
        Arc::new(Readers { preparer: RwLock::default(), each: each.max(1), turns: Semaphore::new(turns.max(1)) })
    }
}

/// One stream, as its readers share it.
struct Shared<P> {
    intake: Intake,
    /// The pieces, numbered. `None` once they have ended or failed.
    pieces: Mutex<Option<Enumerate<P>>>,
    order: Mutex<Order>,
}

/// Batches that were finished before an earlier one.
#[derive(Default)]
struct Order {
    next: usize,
    early: BTreeMap<usize, Result<Arrival>>,
}

impl Intake {
    /// For a source that reads bytes: completes once `pieces`, which may block, has ended. A failure is passed on in its turn.
    pub async fn read(self, pieces: impl Iterator<Item = Result<Piece>> + Send + 'static) {
        let shared = Shared { intake: self, pieces: Mutex::new(Some(pieces.enumerate())), order: Mutex::default() };
        let shared = Arc::new(shared);
        join_all((0..shared.intake.readers.each).map(|_| shared.work())).await;
    }
}

impl<P: Iterator<Item = Result<Piece>> + Send + 'static> Shared<P> {
    /// A reader has a thread only while there is room in the queue, so that many streams need few threads.
    async fn work(self: &Arc<Self>) {
        let Intake { room, readers, arrivals, .. } = &self.intake;
        loop {
            drop(room.take(0).await);
            let (_turn, shared) = (readers.turns.acquire().await, self.clone());
            let read = move || {
                shared.read_one()?;
                while shared.intake.room.has_room() || shared.intake.readers.each > 1 {
                    shared.read_one()?;
                }
                Some(())
            };
            match spawn_blocking(read).await {
                Ok(Some(())) => {}
                Ok(None) => return,
                Err(_) => {
                    return drop(arrivals.send(Err(Error::Failed("a thread stopped while it was parsing".to_owned()))));
                }
            }
        }
    }

    /// `None` when there is no more to do.
    fn read_one(&self) -> Option<()> {
        let Intake { room, readers, arrivals, .. } = &self.intake;
        let (number, piece, room) = {
            let mut pieces = self.pieces.lock().ok()?;
            let next = pieces.as_mut()?.next();
            pieces.take_if(|_| !matches!(next, Some((_, Ok(_)))));
            let (number, piece) = next?;
            let bytes = piece.as_ref().map_or(0, |piece| piece.bytes);
            (number, piece, room.try_take(bytes).or_else(|| Handle::current().block_on(room.take(bytes))))
        };
        let preparer = readers.preparer.read().ok()?.clone();
        let arrival = piece.map(|piece| {
            let mut batch = (piece.cut)();
            preparer.inspect(|preparer| preparer.prepare(&mut batch, Now::new(SystemTime::now(), Duration::ZERO)));
            Arrival { batch, sender: Sender::IsAt(None), room }
        });
        let Order { next, early } = &mut *self.order.lock().ok()?;
        early.insert(number, arrival);
        while let Some(arrival) = early.remove(next) {
            *next += 1;
            arrivals.send(arrival).ok()?;
        }
        Some(())
    }
}
