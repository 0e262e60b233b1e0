//! Hands batches to the sinks, each of which writes on a thread of its own.

use std::sync::{Arc, OnceLock};
use std::time::Instant;

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::clock::Clock;
use super::{Room, Sink, Stop, spawn};
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::operator::Port;
use crate::transform::Output;

const QUEUE_BLOCKS: usize = 10;

struct Outlet {
    port: Port,
    queue: mpsc::UnboundedSender<(Arc<Batch>, Option<OwnedSemaphorePermit>)>,
    room: Room,
}

pub(super) struct Outlets {
    outlets: Vec<Outlet>,
    /// It ends when every sink's thread has.
    failures: mpsc::UnboundedReceiver<Error>,
    /// Set at the close.
    is_complete: Arc<OnceLock<bool>>,
    pub clock: Clock,
    /// Events sent to each output.
    pub sent: [u64; Port::ALL.len()],
    /// Once it is requested, no sink is waited for, and events are only counted.
    abandon: Stop,
}

impl Outlets {
    pub fn start(sinks: Vec<(Port, Box<dyn Sink>)>, clock: Clock, abandon: Stop) -> Result<Outlets> {
        let (failed, failures) = mpsc::unbounded_channel();
        let (mut outlets, is_complete) = (Vec::new(), Arc::new(OnceLock::new()));
        for (port, mut sink) in sinks {
            let (queue, mut batches) = mpsc::unbounded_channel();
            outlets.push(Outlet { port, queue, room: Room::new(QUEUE_BLOCKS) });
            let (failed, is_complete, runtime) = (failed.clone(), is_complete.clone(), Handle::current());
            spawn("write", move || {
                let outcome = runtime.block_on(async {
                    while let Some((batch, _room)) = batches.recv().await {
                        sink.write(batch).await?;
                    }
                    sink.close(is_complete.get() == Some(&true)).await
                });
                let _ = outcome.map_err(|error| failed.send(error));
            })?;
        }
        Ok(Outlets { outlets, failures, is_complete, clock, sent: Default::default(), abandon })
    }

    /// Waits until the clock reads `deadline`, or until a sink fails.
    pub async fn idle(&mut self, deadline: Option<std::time::Duration>) -> Result<()> {
        tokio::select! {
            Some(error) = self.failures.recv() => Err(error),
            () = self.clock.reach(deadline) => Ok(()),
        }
    }

    /// Waits until every sink has written all that it was given, or failed.
    pub async fn close(&mut self, is_complete: bool) -> Result<()> {
        self.is_complete.get_or_init(|| is_complete);
        self.outlets.clear();
        let mut first = None;
        while let Some(Some(error)) = self.abandon.unless(self.failures.recv()).await {
            first.get_or_insert(error);
        }
        first.map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Output for Outlets {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        self.sent[port as usize] += batch.len() as u64;
        let batch = Arc::new(batch);
        for outlet in self.outlets.iter().filter(|outlet| outlet.port == port) {
            let mut room = outlet.room.try_take(batch.data.len());
            if room.is_none() {
                let blocked = Instant::now();
                let Some(taken) = self.abandon.unless(outlet.room.take(batch.data.len())).await else { continue };
                room = taken;
                self.clock.discount(blocked.elapsed());
            }
            if outlet.queue.send((batch.clone(), room)).is_err() {
                return Err(self
                    .failures
                    .try_recv()
                    .unwrap_or_else(|_| Error::Failed("a sink's thread has stopped".to_owned())));
            }
        }
        Ok(())
    }
}
