//! Feeds a sink that confirms from a source that has no journal.

use std::collections::VecDeque;
use std::sync::Arc;

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::delivery::RetryingSink;
use super::durable::Outlet;
use super::journal::Disk;
use super::journal::undeliverable::DeadLetterWriter;
use super::metrics::Flow;
use super::{BytePermits, Sink, spawn};
use crate::error::{Error, Result};
use crate::event::Batch;

/// A slow round trip is made up for by large requests.
const QUEUE_BLOCKS: usize = 128;

type Queued = (Arc<Batch>, Option<OwnedSemaphorePermit>);

pub(crate) struct Relay {
    queue: Option<mpsc::UnboundedSender<Queued>>,
    room: BytePermits,
    outcome: Option<oneshot::Receiver<Result<()>>>,
}

impl Relay {
    /// Undeliverable events are kept on `disk`. Without one, they fail the run.
    pub fn start(Outlet { id, sink, .. }: Outlet, disk: Option<Arc<dyn Disk>>, flow: Arc<Flow>) -> Result<Relay> {
        let sink = RetryingSink::new(sink, id.name.clone(), disk.map(|disk| DeadLetterWriter::new(disk, id)), flow);
        let ((queue, batches), (ended, outcome), runtime) =
            (mpsc::unbounded_channel(), oneshot::channel(), Handle::current());
        spawn("relay", move || drop(ended.send(runtime.block_on(relay(batches, sink)))))?;
        Ok(Relay { queue: Some(queue), room: BytePermits::new(QUEUE_BLOCKS), outcome: Some(outcome) })
    }
}

async fn relay(mut batches: mpsc::UnboundedReceiver<Queued>, mut sink: RetryingSink) -> Result<()> {
    // `done` counts the events of `waiting` that the sink has.
    let (mut waiting, mut done) = (VecDeque::<Queued>::new(), 0);
    loop {
        if waiting.is_empty() {
            let Some(first) = batches.recv().await else { return Ok(()) };
            waiting.push_back(first);
        }
        waiting.extend(std::iter::from_fn(|| batches.try_recv().ok()));
        done +=
            sink.send(waiting.iter().flat_map(|(batch, _)| batch.iter()).skip(done), std::future::pending()).await?;
        while let Some((batch, _)) = waiting.pop_front_if(|(batch, _)| batch.len() <= done) {
            done -= batch.len();
        }
    }
}

#[async_trait]
impl Sink for Relay {
    async fn write(&mut self, batch: Arc<Batch>) -> Result<()> {
        let room = self.room.take(batch.data.len()).await;
        match &self.queue {
            Some(queue) if queue.send((batch, room)).is_ok() => Ok(()),
            _ => self.close(false).await,
        }
    }

    async fn close(&mut self, _: bool) -> Result<()> {
        self.queue = None;
        let stopped = || Err(Error::Failed("a sink's thread has stopped".to_owned()));
        let Some(outcome) = self.outcome.take() else { return stopped() };
        outcome.await.unwrap_or_else(|_| stopped())
    }
}
