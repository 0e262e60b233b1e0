//! Hands batches to the sinks, each of which writes on a thread of its own.

use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc};

use super::clock::Clock;
use super::metrics::Meters;
use super::{BytePermits, Sink, Stop, spawn};
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::operator::Port;
use crate::transform::Output;

const QUEUE_BLOCKS: usize = 10;

struct Outlet {
    port: Port,
    queue: mpsc::UnboundedSender<(Arc<Batch>, Option<OwnedSemaphorePermit>)>,
    room: BytePermits,
}

/// How long sinks are waited for. By default, for ever.
#[derive(Default)]
pub(crate) struct Patience {
    /// After this stop, the sinks of these meters may make no progress for this long.
    pub limit: Option<(Stop, Arc<Meters>, Duration)>,
    /// Once it is requested, here or elsewhere, no sink is waited for, and events are only counted.
    pub abandon: Stop,
}

impl Patience {
    /// Only the time of this wait counts: a sink that has nothing to write is not stalled.
    async fn wait<T>(&self, for_sinks: impl Future<Output = T>) -> Option<T> {
        let Some((stop, meters, timeout)) = &self.limit else { return Some(for_sinks.await) };
        tokio::select! {
            biased;
            done = self.abandon.unless(for_sinks) => done,
            () = async { stop.requested().await; meters.stalled(*timeout).await } => {
                self.abandon.request();
                None
            }
        }
    }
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
    patience: Patience,
    /// Once one failure has been reported, the other sinks get what is left.
    has_failed: bool,
}

impl Outlets {
    pub fn start(sinks: Vec<(Port, Box<dyn Sink>)>, clock: Clock, patience: Patience) -> Result<Outlets> {
        let (failed, failures) = mpsc::unbounded_channel();
        let (mut outlets, is_complete) = (Vec::new(), Arc::new(OnceLock::new()));
        for (port, mut sink) in sinks {
            let (queue, mut batches) = mpsc::unbounded_channel();
            outlets.push(Outlet { port, queue, room: BytePermits::new(QUEUE_BLOCKS) });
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
        Ok(Outlets { outlets, failures, is_complete, clock, sent: Default::default(), patience, has_failed: false })
    }

    /// Waits until the clock reads `deadline`, or until a sink fails.
    pub async fn idle(&mut self, deadline: Option<Duration>) -> Result<()> {
        tokio::select! {
            Some(error) = self.failures.recv() => {
                self.has_failed = true;
                Err(error)
            }
            () = self.clock.reach(deadline) => Ok(()),
        }
    }

    /// Waits until every sink has written all that it was given, or failed.
    pub async fn close(&mut self, is_complete: bool) -> Result<()> {
        self.is_complete.get_or_init(|| is_complete);
        self.outlets.clear();
        let mut first = None;
        while let Some(Some(error)) = self.patience.wait(self.failures.recv()).await {
            first.get_or_insert(error);
        }
        first.map_or(Ok(()), Err)
    }
}

#[async_trait]
impl Output for Outlets {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        self.sent[port as usize] += batch.len() as u64;
        let (batch, mut has_failed) = (Arc::new(batch), false);
        for outlet in self.outlets.iter().filter(|outlet| outlet.port == port) {
            let mut room = outlet.room.try_take(batch.data.len());
            if room.is_none() {
                let blocked = Instant::now();
                let Some(taken) = self.patience.wait(outlet.room.take(batch.data.len())).await else { continue };
                room = taken;
                self.clock.discount(blocked.elapsed());
            }
            has_failed |= outlet.queue.send((batch.clone(), room)).is_err();
        }
        if !has_failed || std::mem::replace(&mut self.has_failed, true) {
            return Ok(());
        }
        Err(self.failures.try_recv().unwrap_or_else(|_| Error::Failed("a sink's thread has stopped".to_owned())))
    }
}
