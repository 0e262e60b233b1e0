//! How whoever started a run can stop it, or have its configuration read again.

use std::sync::Arc;

use tokio::sync::Notify;

use super::{Pipeline, Stop};
use crate::error::{LINE_BREAK, Result};

#[derive(Clone, Default)]
pub(crate) struct Control {
    /// Ends the input, and lets what is on its way arrive.
    pub stop: Stop,
    /// Ends the wait for sinks, too.
    pub abandon: Stop,
    pub reloads: Option<Reloads>,
}

impl Control {
    /// Waits for a stop, which gives `None`, or for a reload as [`Reloads::next`] does.
    pub(super) async fn stop_or_reload<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        open: impl Fn(Pipeline) -> F + Sync,
    ) -> Option<T> {
        let Some(reloads) = &self.reloads else {
            self.stop.requested().await;
            return None;
        };
        self.stop.unless(reloads.next(open)).await
    }
}

/// Requests to read a configuration again.
#[derive(Clone)]
pub(crate) struct Reloads {
    /// The configuration's name, for messages.
    pub file: String,
    pub requested: Arc<Notify>,
    pub load: Arc<dyn Fn() -> Result<Pipeline> + Send + Sync>,
}

impl Reloads {
    /// Waits for a request that changes something. `open` tries the new pipeline, and gives `None` if it is the same.
    pub(super) async fn next<T, F: Future<Output = Result<Option<T>>>>(
        &self,
        open: impl Fn(Pipeline) -> F + Sync,
    ) -> T {
        let file = &self.file;
        loop {
            self.requested.notified().await;
            match async { open((self.load)()?).await }.await {
                Ok(Some(next)) => {
                    tracing::info!("{file} was reloaded");
                    return next;
                }
                Ok(None) => tracing::info!("{file} has not changed"),
                Err(error) => {
                    tracing::error!(
                        "{file} was not reloaded, so the run goes on as it was:{LINE_BREAK}  {}",
                        error.for_log()
                    )
                }
            }
        }
    }
}
