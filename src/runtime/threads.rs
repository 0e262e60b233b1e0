//! Threads that may block on the disk and also await, and the first failure among them.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Mutex, PoisonError};

use tokio::runtime::Handle;
use tokio::sync::mpsc;

use crate::error::{Error, Result};
use crate::runtime::Stop;

/// Keeps the first error of a run, and stops the run.
#[derive(Clone)]
pub(super) struct Failure {
    first: Arc<Mutex<Option<Error>>>,
    stop: Stop,
}

impl Failure {
    pub fn new(stop: Stop) -> Failure {
        Failure { first: Arc::default(), stop }
    }

    pub fn note(&self, result: Result<()>) {
        if let Err(error) = result {
            self.first.lock().unwrap_or_else(PoisonError::into_inner).get_or_insert(error);
            self.stop.request();
        }
    }

    pub fn take(&self) -> Result<()> {
        self.first.lock().unwrap_or_else(PoisonError::into_inner).take().map_or(Ok(()), Err)
    }
}

/// A run's threads. They are not joined, so one that is stuck in a write to a pipe cannot keep the process alive.
pub(super) struct ThreadGroup {
    failure: Failure,
    running: mpsc::Sender<()>,
    all_ended: mpsc::Receiver<()>,
}

impl ThreadGroup {
    pub fn new(failure: Failure) -> ThreadGroup {
        let (running, all_ended) = mpsc::channel(1);
        ThreadGroup { failure, running, all_ended }
    }

    pub fn spawn(&self, name: &'static str, work: impl Future<Output = Result<()>> + Send + 'static) {
        let (runtime, failure, running) = (Handle::current(), self.failure.clone(), self.running.clone());
        let spawned = std::thread::Builder::new().name(name.to_owned()).stack_size(8 << 20).spawn(move || {
            let ended = catch_unwind(AssertUnwindSafe(|| runtime.block_on(work)));
            failure.note(ended.unwrap_or_else(|_| {
                Err(Error::Failed(format!("the {name} thread failed, which is a bug; nothing that was stored is lost")))
            }));
            drop(running);
        });
        self.failure.note(spawned.map(drop).map_err(Error::io("start a thread")));
    }

    pub async fn finished(mut self) {
        drop(self.running);
        self.all_ended.recv().await;
    }
}
