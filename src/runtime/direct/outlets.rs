//! Hands batches to the sinks, each of which writes on a thread of its own.

use std::collections::VecDeque;
use std::ops::RangeInclusive;
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::error::{Error, Result};
use crate::event::{BLOCK_SIZE, Batch};
use crate::runtime::clock::Clock;
use crate::runtime::journal::Disk;
use crate::runtime::metrics::Meters;
use crate::runtime::permits::{BytePermits, Permit};
use crate::runtime::retry::RetryingSink;
use crate::runtime::sink::OpenSink;
use crate::runtime::{Request, Stop};
use crate::transform::{Output, Port};

/// A sink's queue has room for two requests, within these bounds. A slow round trip is made up for by large requests.
const QUEUE_SIZE: RangeInclusive<usize> = 10 * BLOCK_SIZE..=128 * BLOCK_SIZE;

type Queued = (Arc<Batch>, Permit);

/// The near end of one sink's queue.
struct Outlet {
    port: Port,
    queue: mpsc::UnboundedSender<Queued>,
    room: BytePermits,
}

/// How long sinks are waited for. By default, for ever.
#[derive(Default)]
pub(super) struct Patience {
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

/// Told the size of each batch for the main output, before any sink gets it.
pub(crate) type Watcher = Box<dyn FnMut(usize) + Send>;

pub(super) struct Outlets {
    outlets: Vec<Outlet>,
    /// The sinks' failures. The channel closes when every sink's thread has ended.
    failures: mpsc::UnboundedReceiver<Error>,
    /// Set at the close.
    is_complete: Arc<OnceLock<bool>>,
    pub clock: Clock,
    /// Events sent to each output.
    pub sent: [u64; Port::ALL.len()],
    pub patience: Patience,
    pub watcher: Option<Watcher>,
    /// Once one failure has been reported, the other sinks get what is left.
    has_failed: bool,
}

impl Outlets {
    /// Undeliverable events are kept on `disk`.
    pub fn start(sinks: Vec<OpenSink>, disk: Option<Arc<dyn Disk>>, meters: &Meters, clock: Clock) -> Result<Outlets> {
        let (failed, failures) = mpsc::unbounded_channel();
        let (mut outlets, is_complete) = (Vec::new(), Arc::new(OnceLock::new()));
        for open in sinks {
            let (queue, batches) = mpsc::unbounded_channel();
            let size = (2 * open.sink.capacity()).clamp(*QUEUE_SIZE.start(), *QUEUE_SIZE.end());
            outlets.push(Outlet { port: open.id.port, queue, room: BytePermits::new(BLOCK_SIZE, size) });
            let flow = meters.add_sink(&open.id.name, open.kind, open.id.port);
            let sink = RetryingSink::new(open, disk.clone(), flow);
            let (failed, is_complete, runtime) = (failed.clone(), is_complete.clone(), Handle::current());
            let work = move || {
                let mut batches = batches;
                runtime.block_on(write(&mut batches, sink, &is_complete)).map_err(|error| failed.send(error)).ok();
            };
            std::thread::Builder::new().name("write".to_owned()).spawn(work).map_err(Error::io("start a thread"))?;
        }
        let (sent, patience) = Default::default();
        Ok(Outlets { outlets, failures, is_complete, clock, sent, patience, watcher: None, has_failed: false })
    }

    /// Waits until the clock reads `deadline`, or until a sink fails.
    pub async fn idle(&mut self, deadline: Option<Duration>) -> Result<()> {
        let left = deadline.map_or(Duration::MAX, |deadline| self.clock.until(deadline, Instant::now()));
        tokio::select! {
            Some(error) = self.failures.recv() => {
                self.has_failed = true;
                Err(error)
            }
            () = tokio::time::sleep(left) => Ok(()),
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

/// Takes a queue's batches to its sink, until the queue is closed.
async fn write(
    batches: &mut mpsc::UnboundedReceiver<Queued>,
    mut sink: RetryingSink,
    is_complete: &OnceLock<bool>,
) -> Result<()> {
    // `done` counts the events of `waiting` that the sink has.
    let (mut waiting, mut done) = (VecDeque::<Queued>::new(), 0);
    loop {
        if waiting.is_empty() {
            let Some(first) = batches.recv().await else { return sink.close(is_complete.get() == Some(&true)).await };
            waiting.push_back(first);
        }
        waiting.extend(std::iter::from_fn(|| batches.try_recv().ok()));
        done += sink.send(Request::of(waiting.iter().map(|(batch, _)| &**batch), done), std::future::pending()).await?;
        while let Some((batch, _)) = waiting.pop_front_if(|(batch, _)| batch.len() <= done) {
            done -= batch.len();
        }
    }
}

#[async_trait]
impl Output for Outlets {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        self.sent[port as usize] += batch.len() as u64;
        if self.outlets.iter().all(|outlet| outlet.port != port) {
            let name = port.name();
            return Err(Error::Failed(format!(
                "a transform sent events to the {name} output, but nothing takes it; add a [[sinks]] table with input = \"{name}\""
            )));
        }
        self.watcher.iter_mut().filter(|_| port == Port::Main).for_each(|watcher| watcher(batch.data.len()));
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
