//! Reads files or pipes side by side into an [`Interleaver`].

use std::future::poll_fn;
use std::pin::pin;
use std::task::{Context, Poll};
use std::time::{Duration, Instant};

use async_trait::async_trait;

use super::Reading;
use crate::error::Result;
use crate::event::Batch;
use crate::runtime::{Interleaver, Supply};
use crate::time::Now;
use crate::transform::{Chain, Output, Port};

pub(super) struct SideBySide {
    pub interleaver: Interleaver,
    /// For each input. A regular file has more until it has ended.
    pub is_live: Vec<bool>,
}

/// What is to be done next.
pub(super) enum Turn {
    /// This input has given a batch, for [`SideBySide::fill`].
    Read(usize, Batch),
    Merged(Batch),
    Ended,
}

impl SideBySide {
    /// Waits for the next turn. The wait may be cancelled without loss.
    pub async fn next(&mut self, reading: &mut Reading) -> Result<Turn> {
        loop {
            if let Poll::Ready(turn) = poll_fn(|context| Poll::Ready(self.poll(reading, context))).await {
                return turn;
            }
            let wait =
                self.interleaver.deadline().map_or(Duration::MAX, |at| at.saturating_duration_since(Instant::now()));
            if let Ok(turn) = tokio::time::timeout(wait, poll_fn(|context| self.poll(reading, context))).await {
                return turn;
            }
        }
    }

    fn poll(&mut self, reading: &mut Reading, context: &mut Context<'_>) -> Poll<Result<Turn>> {
        let interleaver = &mut self.interleaver;
        for (input, is_live) in self.is_live.iter().enumerate() {
            if interleaver.is_empty(input) && interleaver.supply(input) != Supply::Ended {
                match pin!(reading.next(input)).poll(context)? {
                    Poll::Ready(Some(batch)) => return Poll::Ready(Ok(Turn::Read(input, batch))),
                    Poll::Ready(None) => interleaver.set_supply(input, Supply::Ended),
                    Poll::Pending => interleaver.set_supply(input, if *is_live { Supply::Dry } else { Supply::More }),
                }
            }
        }
        if interleaver.is_ready() {
            let mut batch = Batch::new();
            interleaver.take(&mut batch, drop);
            return Poll::Ready(Ok(Turn::Merged(batch)));
        }
        let has_ended = (0..self.is_live.len()).all(|input| interleaver.supply(input) == Supply::Ended);
        if has_ended { Poll::Ready(Ok(Turn::Ended)) } else { Poll::Pending }
    }

    /// Runs a batch through the transforms that come before the merge, since they may make its keys.
    pub async fn fill(
        &mut self,
        input: usize,
        batch: Batch,
        chain: &mut Chain,
        now: Now,
        output: &mut dyn Output,
    ) -> Result<()> {
        let mut gathering = Gathering { main: Batch::new(), others: output };
        let processed = chain.process_front(batch, now, &mut gathering).await;
        self.interleaver.fill(input, gathering.main);
        processed
    }
}

/// Keeps what is sent to the main output, and passes on the rest.
struct Gathering<'a> {
    main: Batch,
    others: &'a mut dyn Output,
}

#[async_trait]
impl Output for Gathering<'_> {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        match port {
            Port::Main if self.main.is_empty() => self.main = batch,
            Port::Main => batch.iter().for_each(|event| self.main.push(event)),
            _ => return self.others.send(port, batch).await,
        }
        Ok(())
    }
}
