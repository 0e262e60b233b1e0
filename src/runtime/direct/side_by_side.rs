//! Makes one nearly ordered stream of inputs that are read side by side, by taking from the one that is furthest behind.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use tokio::time::{Instant, sleep_until};

use super::Reading;
use crate::error::Result;
use crate::event::Batch;
use crate::key::Column;
use crate::time::{Years, wall_clock};
use crate::transform::{Extract, Preparer, extracted};

pub(super) struct Interleaver {
    keys: Arc<dyn Extract>,
    years: Years,
    inputs: Vec<Waiting>,
    /// How long an input that has nothing is waited for. Regular files are waited for until their end.
    patience: Option<Duration>,
}

/// One input's events that have not been passed on.
#[derive(Default)]
struct Waiting {
    batch: Batch,
    keys: Column,
    next: usize,
    /// Since when it has had nothing.
    empty_since: Option<Instant>,
    has_ended: bool,
}

impl Interleaver {
    pub fn new(keys: Arc<dyn Extract>, inputs: usize, patience: Option<Duration>) -> Interleaver {
        Interleaver {
            keys,
            years: Years::default(),
            inputs: (0..inputs).map(|_| Waiting::default()).collect(),
            patience,
        }
    }

    pub fn preparer(&self) -> Preparer {
        Preparer::of(self.keys.clone())
    }

    /// `None` once all have ended. It may be cancelled without loss.
    pub async fn next(&mut self, reading: &mut Reading) -> Result<Option<Batch>> {
        loop {
            poll_fn(|context| Poll::Ready(self.refill(reading, context))).await?;
            let empty = || self.inputs.iter().filter_map(|input| input.empty_since);
            let has_events = self.inputs.iter().any(|input| input.next < input.batch.len());
            let given_up = empty().max().zip(self.patience).map(|(since, patience)| since + patience);
            if empty().next().is_none() || (has_events && given_up.is_some_and(|at| at <= Instant::now())) {
                return Ok(has_events.then(|| self.take()));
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
            while input.next == input.batch.len() && !input.has_ended {
                let Poll::Ready(batch) = pin!(reading.next(index)).poll(context)? else {
                    input.empty_since.get_or_insert_with(Instant::now);
                    break;
                };
                has_news = true;
                *input = batch.map_or(Waiting { has_ended: true, ..Waiting::default() }, |mut batch| Waiting {
                    keys: extracted(&self.keys, &mut batch, wall_clock(), &mut self.years).keys,
                    batch,
                    ..Waiting::default()
                });
            }
        }
        Ok(has_news)
    }

    /// Takes the least events until an input runs out. An event that has no key is least, so it keeps its place in its input.
    fn take(&mut self) -> Batch {
        let mut next: Vec<usize> = self.inputs.iter().map(|input| input.next).collect();
        let head = |index: usize, at: usize| {
            (at < self.inputs[index].batch.len()).then(|| Reverse((self.inputs[index].keys.get(at), index)))
        };
        let mut heads: BinaryHeap<_> = (0..next.len()).filter_map(|index| head(index, next[index])).collect();
        let mut out = Batch::in_pool(self.inputs.iter().find_map(|input| input.batch.pool.as_ref()));
        while let Some(Reverse((_, index))) = heads.pop().filter(|_| !out.is_full()) {
            out.push(self.inputs[index].batch.event(next[index]));
            next[index] += 1;
            let Some(head) = head(index, next[index]) else { break };
            heads.push(head);
        }
        self.inputs.iter_mut().zip(next).for_each(|(input, next)| input.next = next);
        out
    }
}
