//! A partition's chain of transforms, kept in its [`Log`] so that another worker can go on from it. It reads no clock.

use std::io::{Seek, Write};
use std::mem::take;
use std::time::Duration;

use async_trait::async_trait;
use tempfile::SpooledTempFile;
use tracing::Instrument;
use xxhash_rust::xxh3::Xxh3;

use super::log::{Attempt, Log, LogError, Reading};
use super::state::{Generation, Head, Step};
use crate::error::{Error, Result};
use crate::event::{Batch, Counts};
use crate::runtime::replay::{Plan, REPLAY, ReplayableChain, StepInput};
use crate::runtime::shares::Member;
use crate::time::{Nanos, Now, SECOND};
use crate::transform::{Output, Port, Transform};

/// Steps are replaced by a checkpoint once they are this old, and a second more for each megabyte of state. Until then the
/// input must keep their events.
const LONGEST_REPLAY: Nanos = 60 * SECOND;
/// A checkpoint is written again at this age even if nothing has come, in case its log has a retention that we cannot see.
const LONGEST_REST: Nanos = 3600 * SECOND;

/// The state is a checkpoint and the steps since, as in a journal. A step is committed together with all its output, so the
/// next owner loads the checkpoint, replays the steps, and sends none of what they give. Beside the rules of a
/// [`ReplayableChain`], that needs two more:
///
/// - After any error of its log the owner is dropped.
/// - If another build wrote the steps, or their events have changed, the input is read again from the checkpoint, and all that
///   it gives is sent.
pub(super) struct Owner {
    state: ReplayableChain,
    sender: Sender,
    generation: Generation,
    /// The machine's clock at the first step since the checkpoint, and the bytes of input since then.
    replay: Option<(Nanos, u64)>,
    has_uncommitted: bool,
    /// The machine's clock when it last had steps to replay.
    last_busy: Nanos,
}

impl Owner {
    /// If the transforms have changed, the stored ones hand over to the new ones.
    pub async fn take_over(mut log: Box<dyn Log>, plan: Plan, wall: Nanos) -> Attempt<Owner> {
        let found = Generation::find(&mut *log)?;
        let mut owner = Owner {
            state: ReplayableChain::new(plan)?,
            sender: Sender { log, is_muted: true, sent: Default::default(), log_error: None },
            generation: Generation::default(),
            replay: None,
            has_uncommitted: false,
            last_busy: wall,
        };
        let Some((generation, steps)) = found else {
            owner.sender.is_muted = false;
            owner.log().seek(None)?;
            return owner.checkpoint().map(|()| owner);
        };
        owner.generation = generation;
        let head = owner.rewind()?;
        let is_own_build = head.version == owner.state.plan.version;
        let doubt = match steps.is_empty() {
            false if !is_own_build => Some(format!("streamsort {} did not stop cleanly", head.version)),
            false if !owner.replay(steps).await? => {
                owner.rewind()?;
                Some("the input has lost or changed records since the last checkpoint".to_owned())
            }
            _ => None,
        };
        if let Some(doubt) = &doubt {
            tracing::warn!("{doubt}, so the output since the last checkpoint may come twice");
        }
        owner.sender.is_muted = false;
        let has_changed = !owner.state.is_as_planned();
        if has_changed {
            let (next, now) = (owner.state.plan.transforms.clone(), Now { wall, waited: owner.state.waited });
            let handed = owner.state.hand_over(next, now, &mut owner.sender, &mut transfer).await;
            owner.sender.outcome(handed)?;
        }
        if has_changed || !is_own_build || doubt.is_some() {
            owner.checkpoint()?;
        }
        Ok(owner)
    }

    /// Goes back to the checkpoint, with the transforms that wrote it.
    fn rewind(&mut self) -> Attempt<Head> {
        let head = self.generation.load(&mut *self.sender.log, |head, snapshot| {
            self.state.reset(head.transforms.clone())?;
            self.state.restore(snapshot)
        })?;
        (self.state.waited, self.replay) = (head.waited, None);
        self.log().seek(Some(&head.position))?;
        Ok(head)
    }

    /// Says whether the input still had the events of each step.
    async fn replay(&mut self, steps: Vec<Step>) -> Attempt<bool> {
        for step in steps {
            let mut batch = None;
            if let Some(receipt) = &step.receipt {
                batch = self.log().read_again(receipt)?.filter(|batch| digest(batch) == step.digest);
                if batch.is_none() {
                    return Ok(false);
                }
            }
            self.apply(&step, batch).instrument(tracing::error_span!(REPLAY)).await?;
        }
        Ok(true)
    }

    /// Gives the transforms what was read, and wakes them if that is due.
    pub async fn step(&mut self, reading: Reading, now: Now, shares: &mut Member) -> Attempt<()> {
        let now = Now { waited: now.waited.max(self.state.waited), ..now };
        let incoming = if let Reading::Events { batch, .. } = &reading { Some(batch) } else { None };
        let (share, has_shrunk) = shares.share(self.counts(), incoming.into_iter());
        let wakes = has_shrunk || self.state.chain.deadline().is_some_and(|deadline| deadline <= now.waited);
        let (batch, receipt) = match reading {
            Reading::Events { batch, receipt } => (Some(batch), Some(receipt)),
            Reading::Quiet if wakes => (None, None),
            _ if has_shrunk => (None, None),
            _ => return Ok(()),
        };
        let step = Step { now, wakes, receipt, share, digest: batch.as_ref().map_or(0, digest) };
        self.has_uncommitted = true;
        self.generation.add(&step, &mut *self.sender.log)?;
        self.apply(&step, batch).await
    }

    async fn apply(&mut self, step: &Step, batch: Option<Batch>) -> Attempt<()> {
        self.replay.get_or_insert((step.now.wall, 0)).1 += batch.as_ref().map_or(0, |batch| batch.data.len() as u64);
        let batches = batch.as_ref().map(exact_copy).into_iter().collect();
        let input = StepInput { now: step.now, share: Some(step.share), batches, wakes: step.wakes };
        let applied = self.state.apply(input, &mut self.sender).await;
        self.sender.outcome(applied)
    }

    /// Gives the number of events that each output has had since the last call.
    pub fn commit(&mut self) -> Attempt<[u64; Port::ALL.len()]> {
        if take(&mut self.has_uncommitted) {
            self.log().commit()?;
        }
        Ok(take(&mut self.sender.sent))
    }

    pub fn wants_checkpoint(&mut self, wall: Nanos) -> bool {
        let has_rested = self.replay.is_none() && (wall - self.last_busy).abs() >= LONGEST_REST;
        if has_rested || self.replay.is_some() {
            self.last_busy = wall;
        }
        let state_size = self.state.state_size();
        has_rested
            || self.replay.is_some_and(|(since, bytes)| {
                self.state.plan.is_worth_a_checkpoint(bytes, state_size)
                    || (wall - since).abs() >= LONGEST_REPLAY + Nanos::from(state_size >> 20) * SECOND
            })
    }

    /// Replaces the steps with a checkpoint, and goes on from it.
    pub fn checkpoint(&mut self) -> Attempt<()> {
        self.write_checkpoint()?;
        self.generation.load(&mut *self.sender.log, |_, snapshot| self.state.restore(snapshot))?;
        Ok(())
    }

    /// Leaves no steps behind, so that the next owner starts quickly, and exactly also if it is another release.
    pub fn close(mut self, waited: Duration) -> Attempt<()> {
        self.state.waited = self.state.waited.max(waited);
        if self.replay.is_some() { self.write_checkpoint() } else { Ok(()) }
    }

    fn write_checkpoint(&mut self) -> Attempt<()> {
        let Plan { version, transforms, .. } = self.state.plan.clone();
        let head = Head { version, transforms, waited: self.state.waited, position: self.log().position() };
        self.generation = self.generation.next(&head, &mut *self.sender.log, |out| self.state.chain.snapshot(out))?;
        (self.replay, self.has_uncommitted) = (None, false);
        Ok(())
    }

    pub fn log(&mut self) -> &mut dyn Log {
        &mut *self.sender.log
    }

    /// The waiting clock at the last step.
    pub fn waited(&self) -> Duration {
        self.state.waited
    }

    pub fn counts(&self) -> &[Counts] {
        self.state.counts()
    }

    pub fn held_events(&self) -> u64 {
        self.counts().iter().map(|counts| counts.held_events).sum()
    }
}

/// A copy with no spare room, from which a transform could tell a batch that is read from one that is read again.
fn exact_copy(batch: &Batch) -> Batch {
    let mut exact = Batch::with_capacity(batch.len(), batch.iter().map(|event| event.bytes.len() + 1).sum());
    batch.iter().for_each(|event| exact.push(event));
    exact
}

fn digest(batch: &Batch) -> u64 {
    let mut hasher = Xxh3::new();
    batch.iter().for_each(|event| hasher.update(event.bytes));
    hasher.digest()
}

/// Takes a transform's state to its heir. A large one goes by way of the directory for temporary files.
fn transfer(from: &mut dyn Transform, to: &mut dyn Transform) -> Result<()> {
    let mut out = std::io::BufWriter::new(SpooledTempFile::new(64 << 20));
    from.snapshot(&mut out)?;
    out.flush().and_then(|()| out.rewind()).map_err(Error::io("write a temporary file"))?;
    to.restore(&mut std::io::BufReader::new(out.get_mut()))
}

/// Puts what the transforms give into the log's transaction.
struct Sender {
    log: Box<dyn Log>,
    /// Whether steps are being replayed, whose output was committed with them.
    is_muted: bool,
    sent: [u64; Port::ALL.len()],
    /// Set aside, since a transform passes on only an [`Error`].
    log_error: Option<LogError>,
}

impl Sender {
    fn outcome(&mut self, of_transform: Result<()>) -> Attempt<()> {
        self.log_error.take().map_or(of_transform.map_err(LogError::Fatal), Err)
    }
}

#[async_trait]
impl Output for Sender {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        if !self.is_muted && self.log_error.is_none() {
            match self.log.send(port, &batch) {
                Ok(refused) => {
                    self.sent[port as usize] += (batch.len() as u64).saturating_sub(refused);
                    self.sent[Port::Errors as usize] += refused;
                }
                Err(error) => self.log_error = Some(error),
            }
        }
        if self.log_error.is_some() { Err(Error::Failed("the output has failed".to_owned())) } else { Ok(()) }
    }
}
