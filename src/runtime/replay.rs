//! Transforms whose state is stored as a checkpoint and the steps since. The journal and a group's log both keep them so.

use std::io::Read;
use std::sync::Arc;
use std::time::Duration;

use crate::error::Result;
use crate::event::{BLOCK_SIZE, Batch, Counts, LoadEncoding};
use crate::time::Now;
use crate::transform::{Chain, Output, Preparer, Share, Transfer, Transform};

/// The name of the span in which steps are replayed. What the transforms say in it, they have said before.
pub(crate) const REPLAY: &str = "replay";

/// Builds empty transforms from their configuration, which may be that of an earlier start.
pub(crate) type Build = Arc<dyn Fn(&str) -> Result<Chain> + Send + Sync>;

/// The transforms that are to run, and their limits.
#[derive(Clone)]
pub(crate) struct Plan {
    /// Tells builds apart.
    pub version: String,
    pub transforms: String,
    pub build: Build,
    pub load_encoding: LoadEncoding,
    /// How many batches are parsed at once.
    pub cores: usize,
    /// The most memory for events that wait for a sink.
    pub pending_memory: usize,
    /// A log of steps that is smaller than this is not worth a checkpoint.
    pub least_size: u64,
}

/// All that the transforms are given in one step.
pub(super) struct StepInput {
    pub now: Now,
    /// The partition's share of the memory budgets, if the step sets one.
    pub share: Option<Share>,
    /// The batches, which must be the same in a replay down to their spare capacity, since budgets count that.
    pub batches: Vec<Batch>,
    /// Whether the transforms are woken after the batches.
    pub wakes: bool,
}

/// A chain of transforms that changes only in steps, so that a checkpoint and a replay of the later steps can rebuild it.
///
/// That is right only if the replay gives the very same outputs, so whoever stores the steps keeps to three rules:
///
/// - A step holds all that the transforms see, the time included.
/// - After a checkpoint, the transforms go on from what was written, not from what they had in memory.
/// - Steps that another build wrote are not trusted to give what they gave before.
pub(super) struct ReplayableChain {
    pub plan: Plan,
    pub chain: Chain,
    /// The configuration of `chain`. It differs from the plan's until a stored chain has handed over.
    pub transforms: String,
    /// The waiting clock at the last step.
    pub waited: Duration,
    /// The counts of `chain`, which are asked for far more often than they change.
    counts: Vec<Counts>,
}

impl ReplayableChain {
    /// The plan's transforms, with nothing in them.
    pub fn new(plan: Plan) -> Result<ReplayableChain> {
        let (chain, transforms) = ((plan.build)(&plan.transforms)?, plan.transforms.clone());
        Ok(ReplayableChain { plan, counts: chain.counts(), chain, transforms, waited: Duration::ZERO })
    }

    /// Starts again with empty transforms of this configuration.
    pub fn reset(&mut self, transforms: String) -> Result<()> {
        (self.chain, self.transforms) = ((self.plan.build)(&transforms)?, transforms);
        Ok(())
    }

    /// Goes on from the snapshot of a checkpoint.
    pub fn restore(&mut self, snapshot: &mut dyn Read) -> Result<()> {
        self.chain.restore(snapshot)?;
        self.counts = self.chain.counts();
        Ok(())
    }

    pub async fn apply(&mut self, step: StepInput, output: &mut dyn Output) -> Result<()> {
        let StepInput { now, share, mut batches, wakes } = step;
        self.waited = now.waited;
        share.into_iter().for_each(|share| self.chain.set_share(share));
        for together in batches.chunks_mut(self.plan.cores.max(1)) {
            self.chain.preparer().inspect(|preparer| prepare_together(preparer, together, now));
            for batch in together {
                self.chain.process(std::mem::take(batch), now, output).await?;
            }
        }
        if wakes {
            self.chain.wake(now, output).await?;
        }
        self.counts = self.chain.counts();
        Ok(())
    }

    /// Lets all that is held leave.
    pub async fn drain(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        self.chain.finish(now, output).await?;
        self.counts = self.chain.counts();
        Ok(())
    }

    /// Gives way to the transforms with this configuration, which take over what state they can.
    pub async fn hand_over(
        &mut self,
        transforms: String,
        now: Now,
        output: &mut dyn Output,
        transfer: Transfer<'_>,
    ) -> Result<()> {
        self.chain.hand_over((self.plan.build)(&transforms)?, now, output, transfer).await?;
        (self.transforms, self.counts) = (transforms, self.chain.counts());
        Ok(())
    }

    /// Whether the transforms are those of the plan, and not those of an earlier start.
    pub fn is_as_planned(&self) -> bool {
        self.transforms == self.plan.transforms
    }

    pub fn counts(&self) -> &[Counts] {
        &self.counts
    }

    /// About how large a snapshot would be now.
    pub fn state_size(&self) -> u64 {
        self.counts.iter().map(|counts| counts.held_bytes + counts.spilled_bytes).sum()
    }
}

impl Plan {
    /// Whether a log of `log_size` bytes is worth replacing with a checkpoint of `state_size`. Checkpoints come in proportion to
    /// the state, so that each byte of input causes a bounded amount of copying.
    pub(super) fn is_worth_a_checkpoint(&self, log_size: u64, state_size: u64) -> bool {
        log_size >= self.least_size + 3 * state_size
    }
}

/// Parses batches side by side, if more than one is worth a thread.
fn prepare_together(preparer: &Preparer, batches: &mut [Batch], now: Now) {
    let mut large = batches.iter_mut().filter(|batch| batch.data.len() >= BLOCK_SIZE / 4).peekable();
    let Some(first) = large.next().filter(|_| large.peek().is_some()) else { return };
    let span = tracing::Span::current();
    std::thread::scope(|scope| {
        for batch in large {
            // A batch that gets no thread is parsed in its turn.
            std::thread::Builder::new().spawn_scoped(scope, || span.in_scope(|| preparer.prepare(batch, now))).ok();
        }
        preparer.prepare(first, now);
    });
}
