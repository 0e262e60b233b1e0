//! Reads inputs side by side into an [`Interleaver`], and waits a while for one that has nothing.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Reading;
use crate::error::Result;
use crate::event::Batch;
use crate::runtime::Interleaver;
use crate::transform::{Extract, Preparer};

pub(super) struct Abreast {
    interleaver: Interleaver,
    inputs: Vec<Supply>,
    /// How long an input that has nothing is waited for. Regular files are waited for until their end.
    patience: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq)]
enum Supply {
    Flowing,
    EmptySince(Instant),
    Ended,
}

impl Abreast {
    pub fn new(keys: Arc<dyn Extract>, inputs: usize, patience: Option<Duration>) -> Abreast {
        Abreast { interleaver: Interleaver::new(keys, inputs), inputs: vec![Supply::Flowing; inputs], patience }
    }

    pub fn preparer(&self) -> Preparer {
        Preparer::of(self.interleaver.keys.clone())
    }

    /// `None` once all have ended. It may be cancelled without loss.
    pub async fn next(&mut self, reading: &mut Reading) -> Result<Option<Batch>> {
        loop {
            poll_fn(|context| Poll::Ready(self.refill(reading, context))).await?;
            let since = |input: &Supply| if let Supply::EmptySince(since) = input { Some(*since) } else { None };
            let (emptied, has_events) = (self.inputs.iter().filter_map(since).max(), self.interleaver.has_events());
            let given_up = emptied.zip(self.patience).map(|(since, patience)| since + patience);
            if emptied.is_none() || (has_events && given_up.is_some_and(|at| at <= Instant::now())) {
                let mut batch = Batch::new();
                self.interleaver.take(&mut batch);
                return Ok(has_events.then_some(batch));
            }
            let more = poll_fn(|context| match self.refill(reading, context) {
                Ok(false) => Poll::Pending,
                refilled => Poll::Ready(refilled),
            });
            match given_up.filter(|_| has_events) {
                Some(at) => tokio::select! { refilled = more => drop(refilled?), () = sleep_until(at) => {} },
                None => drop(more.await?),
            }
        }
    }

    /// Gives each empty input what has come for it. Says whether anything had.
    fn refill(&mut self, reading: &mut Reading, context: &mut std::task::Context<'_>) -> Result<bool> {
        let mut has_news = false;
        for (index, input) in self.inputs.iter_mut().enumerate() {
            while self.interleaver.is_empty(index) && *input != Supply::Ended {
                let Poll::Ready(batch) = pin!(reading.next(index)).poll(context)? else {
                    if *input == Supply::Flowing {
                        *input = Supply::EmptySince(Instant::now());
                    }
                    break;
                };
                has_news = true;
                *input = if batch.is_some() { Supply::Flowing } else { Supply::Ended };
                self.interleaver.fill(index, batch.unwrap_or_default());
            }
        }
        Ok(has_news)
    }
}
