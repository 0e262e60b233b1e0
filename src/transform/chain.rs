//! Transforms, one after another.

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Environment, Extract, Lookahead, Output, Port, Preparer, Share, Stage, Transform};
use crate::error::Result;
use crate::event::{Batch, Counts};
use crate::time::Now;

/// A transform made of others. Each one's main output feeds the next; late events and errors go straight out.
#[derive(Default)]
pub struct Chain {
    transforms: Vec<Box<dyn Transform>>,
    /// For each transform, what its state depends on, if it has any.
    lineages: Vec<Option<String>>,
}

/// Takes the state of one transform to another, by way of a disk since it may not fit in memory.
pub(crate) type Transfer<'a> = &'a mut (dyn FnMut(&mut dyn Transform, &mut dyn Transform) -> Result<()> + Send);

impl Chain {
    /// A chain of these, in order.
    pub fn new(transforms: Vec<Box<dyn Transform>>) -> Chain {
        Chain { transforms, lineages: Vec::new() }
    }

    /// A new, empty chain.
    pub(crate) fn of(stages: &[Stage], environment: &Environment) -> Result<Chain> {
        let lineage = |stage: &Stage| Some(format!("{} {}", stage.kind, stage.blueprint.lineage.as_ref()?));
        Ok(Chain {
            transforms: stages
                .iter()
                .map(|stage| (stage.blueprint.build)(stage, environment))
                .collect::<Result<_>>()?,
            lineages: stages.iter().map(lineage).collect(),
        })
    }

    /// How many transforms at its start keep no state.
    fn front(&self) -> usize {
        self.lineages.iter().take_while(|lineage| lineage.is_none()).count()
    }

    /// Runs only those, for a caller that merges its inputs behind them.
    pub(crate) async fn process_front(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        let front = self.front();
        Downstream { transforms: &mut self.transforms[..front], now, output }.send(Port::Main, batch).await
    }

    /// Runs the others.
    pub(crate) async fn process_rest(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        let front = self.front();
        Downstream { transforms: &mut self.transforms[front..], now, output }.send(Port::Main, batch).await
    }

    /// What works ahead through the transforms at its start that keep no state, and then reads `keys`.
    pub(crate) fn preparer_for(&self, keys: Arc<dyn Extract>) -> Preparer {
        let front = self.transforms[..self.front()].iter().filter_map(|transform| transform.preparer());
        Preparer(front.chain([Preparer::of(keys)]).flat_map(|preparer| preparer.0).collect())
    }

    /// Gives way to `next`. Each transform hands its state to the next one there that has the same lineage. One that has no
    /// such heir lets go of all that it holds, with a message.
    pub(crate) async fn hand_over(
        &mut self,
        mut next: Chain,
        now: Now,
        output: &mut dyn Output,
        transfer: Transfer<'_>,
    ) -> Result<()> {
        let (mut left, mut lineages, mut taken) = (&mut self.transforms[..], self.lineages.iter(), 0);
        while let Some((first, transforms)) = left.split_first_mut() {
            let heir = lineages
                .next()
                .filter(|own| own.is_some())
                .and_then(|own| next.lineages[taken..].iter().position(|other| other == own));
            match heir {
                Some(skipped) => {
                    transfer(&mut **first, &mut *next.transforms[taken + skipped])?;
                    taken += skipped + 1;
                }
                None => {
                    let held: u64 = first.counts().iter().map(|counts| counts.held_events).sum();
                    if held > 0 {
                        tracing::info!(
                            "{}: the {held} events that it holds leave; it is gone, or its keys, groups, totals or window have changed",
                            first.name()
                        );
                    }
                    first.finish(now, &mut Downstream { transforms, now, output }).await?;
                }
            }
            left = transforms;
        }
        *self = next;
        Ok(())
    }
}

/// What follows one transform of a chain.
struct Downstream<'a> {
    transforms: &'a mut [Box<dyn Transform>],
    now: Now,
    output: &'a mut dyn Output,
}

#[async_trait]
impl Output for Downstream<'_> {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        match (port, self.transforms.split_first_mut()) {
            (Port::Main, Some((next, transforms))) => {
                next.process(batch, self.now, &mut Downstream { transforms, now: self.now, output: self.output }).await
            }
            _ => self.output.send(port, batch).await,
        }
    }
}

#[async_trait]
impl Transform for Chain {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        Downstream { transforms: &mut self.transforms, now, output }.send(Port::Main, batch).await
    }

    async fn wake(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let mut left = &mut self.transforms[..];
        while let Some((first, transforms)) = left.split_first_mut() {
            first.wake(now, &mut Downstream { transforms, now, output }).await?;
            left = transforms;
        }
        Ok(())
    }

    async fn finish(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let mut left = &mut self.transforms[..];
        while let Some((first, transforms)) = left.split_first_mut() {
            first.finish(now, &mut Downstream { transforms, now, output }).await?;
            left = transforms;
        }
        Ok(())
    }

    fn deadline(&self) -> Option<Duration> {
        self.transforms.iter().filter_map(|transform| transform.deadline()).min()
    }

    fn name(&self) -> &str {
        "chain"
    }

    fn counts(&self) -> Vec<Counts> {
        self.transforms.iter().flat_map(|transform| transform.counts()).collect()
    }

    /// Work can run ahead through transforms that keep no state, and into the first that does.
    fn preparer(&self) -> Option<Preparer> {
        let mut ahead: Vec<Lookahead> = Vec::new();
        for preparer in self.transforms.iter().map_while(|transform| transform.preparer()) {
            ahead.extend(preparer.0);
            if !ahead.iter().all(Lookahead::rewrites) {
                break;
            }
        }
        (!ahead.is_empty()).then_some(Preparer(ahead))
    }

    fn set_share(&mut self, share: Share) {
        self.transforms.iter_mut().for_each(|transform| transform.set_share(share));
    }

    fn can_snapshot(&self) -> bool {
        self.transforms.iter().all(|transform| transform.can_snapshot())
    }

    fn snapshot(&mut self, out: &mut dyn Write) -> Result<()> {
        self.transforms.iter_mut().try_for_each(|transform| transform.snapshot(out))
    }

    fn restore(&mut self, input: &mut dyn Read) -> Result<()> {
        self.transforms.iter_mut().try_for_each(|transform| transform.restore(input))
    }
}
