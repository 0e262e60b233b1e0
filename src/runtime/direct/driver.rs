//! The loop itself: it gives each batch to the chain, and wakes the chain at its deadlines.

use std::sync::Arc;

use tokio::sync::mpsc;

use super::Reading;
use super::outlets::Outlets;
use super::reload::Successor;
use super::side_by_side::{SideBySide, Turn};
use crate::error::Result;
use crate::event::Counts;
use crate::operator::merge::{MergeState, Merger};
use crate::runtime::Report;
use crate::runtime::metrics::Meters;
use crate::time::wall_clock;
use crate::transform::{Chain, Output, Port, Preparer, Transform};

/// The transforms work on the task that runs it.
pub(super) struct Driver {
    pub reading: Reading,
    /// Makes one stream of the partitions, if there are several.
    pub side_by_side: Option<SideBySide>,
    pub outlets: Outlets,
    pub meters: Arc<Meters>,
    pub is_live: bool,
}

/// What the readers work out ahead: the keys of the merge if there is one, and else what the chain wants.
pub(super) fn preparer(chain: &Chain, side_by_side: Option<&SideBySide>) -> Option<Preparer> {
    side_by_side.map_or_else(|| chain.preparer(), |own| Some(chain.preparer_for(own.interleaver.keys.clone())))
}

impl Driver {
    /// Runs until the source ends or something fails. If it `drains`, what is held leaves even then.
    pub async fn run(
        &mut self,
        chain: &mut Chain,
        mut successors: mpsc::UnboundedReceiver<Successor>,
        drains: bool,
    ) -> Result<()> {
        let ending = loop {
            self.meters.set_transforms(chain.counts());
            self.meters.set_sent(self.outlets.sent);
            let (reading, outlets) = (&mut self.reading, &mut self.outlets);
            let next = async {
                match &mut self.side_by_side {
                    Some(side_by_side) => side_by_side.next(reading).await,
                    None => Ok(reading.next(0).await?.map_or(Turn::Ended, |batch| Turn::Read(0, batch))),
                }
            };
            let stepped = tokio::select! {
                biased;
                Some(successor) = successors.recv() => {
                    let handed_over = successor.take_over(chain, outlets.clock.now(), outlets).await;
                    reading.prepare_with(preparer(chain, self.side_by_side.as_ref()));
                    handed_over
                }
                turn = next => match turn {
                    Ok(Turn::Read(input, batch)) => match &mut self.side_by_side {
                        Some(side_by_side) => side_by_side.fill(input, batch, chain, outlets.clock.now(), outlets).await,
                        None => chain.process(batch, outlets.clock.now(), outlets).await,
                    },
                    Ok(Turn::Merged(batch)) => chain.process_rest(batch, outlets.clock.now(), outlets).await,
                    Ok(Turn::Ended) => break Ok(()),
                    // A stream cannot be read again, so what is held must leave even though the run fails.
                    Err(error) if self.is_live => break Err(error),
                    Err(error) => return Err(error),
                },
                idled = outlets.idle(chain.deadline()) => idled,
            };
            let now = outlets.clock.now();
            let is_due = self.is_live && chain.deadline().is_some_and(|deadline| deadline <= now.waited());
            match if is_due && stepped.is_ok() { chain.wake(now, outlets).await } else { stepped } {
                Err(error) if drains => break Err(error),
                stepped => stepped?,
            }
        };
        let finished = chain.finish(self.outlets.clock.now(), &mut self.outlets).await;
        self.meters.set_transforms(chain.counts());
        ending.and(finished)
    }

    /// Runs `merge`, which takes from each partition at its own pace.
    pub async fn merge(&mut self, merger: &mut Merger) -> Result<()> {
        loop {
            match merger.poll()? {
                MergeState::Output(port, batch) => self.outlets.send(port, batch).await?,
                MergeState::Done => return Ok(()),
                MergeState::Need(input) => {
                    while let Some((port, batch)) = self.is_live.then(|| merger.flush()).flatten() {
                        self.outlets.send(port, batch).await?;
                    }
                    merger.supply(self.reading.next(input).await?, wall_clock());
                }
            }
        }
    }

    /// Waits for the sinks, and gives the totals.
    pub async fn close(&mut self, outcome: Result<()>, counts: Vec<Counts>, report: &mut Report) -> Result<()> {
        let closed = self.outlets.close(outcome.is_ok()).await;
        *report = Report::new(counts, self.outlets.sent[Port::Main as usize]);
        report.add_oversized(self.meters.source.discarded.get());
        outcome.and(closed)
    }
}
