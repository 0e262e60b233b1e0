//! Keeps a chain of transforms, and what it has yet to deliver, through a crash. It knows no host, and reads no clock but to time answers.

mod checkpoint;
mod cursor;
mod disk;
mod file;
mod pending;
mod quarantine;
mod recovery;
mod section;
mod sink_queue;
mod step;
#[cfg(any(test, streamsort_fuzzing))]
#[cfg_attr(streamsort_fuzzing, allow(dead_code, unused_imports))]
pub(super) mod tests;
mod unanswered;
pub(crate) mod undeliverable;

use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

use self::checkpoint::Checkpoint;
use self::file::FrameFile;
use self::pending::PendingOutput;
use self::quarantine::Quarantine;
use self::step::Then;
use super::replay::{Plan, ReplayableChain, StepInput};
use crate::error::{Error, Result};
use crate::event::{Batch, Counts};
use crate::time::Now;
use crate::transform::{Output, Port, Transform};

pub(crate) use cursor::SinkId;
pub(crate) use disk::{Directory, Disk, is_disk_full, remove};
pub(crate) use pending::Backlog;
pub(crate) use sink_queue::SinkQueue;
pub(crate) use step::Step;
pub(crate) use unanswered::{Admission, Fate, Fingerprint, Promise, Unanswered};

const JOURNAL: &str = "journal";
const PORTS: [Port; 3] = Port::ALL;
/// Free space that input never takes, so that wake-ups can still be logged.
const SPARE_ROOM: u64 = 256 << 10;

/// The file `journal` is a checkpoint, then a log of the [`Step`]s since. Each sink's cursor counts the outputs that it has confirmed.
///
/// Recovery loads the checkpoint, replays the steps, and sends what lies beyond the cursors. Beside the rules of a
/// [`ReplayableChain`], that needs three more:
///
/// - A step is synced before it is applied.
/// - After any failure but that of a commit, the state in memory is *stale*, and nothing happens until it has been recovered.
///   That is also how a full disk is waited out.
/// - All that another build's log gives is sent, whatever the cursors say.
pub(crate) struct Journal {
    disk: Arc<dyn Disk>,
    file: FrameFile,
    state: ReplayableChain,
    emitter: Emitter,
    /// The tags and queues of sinks that were removed, until what waited for them is kept as undeliverable.
    orphans: Vec<(String, SinkQueue)>,
    quarantine: Quarantine,
    position: Option<Vec<u8>>,
    pub unanswered: Unanswered,
    /// Taken out of `unanswered`, but not yet on disk.
    settled: Vec<Fingerprint>,
    has_recovered: bool,
    is_stale: bool,
    is_drained: bool,
    checkpoint_size: u64,
    /// What [`Journal::state_size`] was at the checkpoint.
    checkpoint_state_size: u64,
}

impl Journal {
    fn restore(&mut self, snapshot: u64) -> Result<()> {
        ((), self.checkpoint_size) = section::read(&self.file, snapshot, |from| self.state.restore(from))?;
        self.checkpoint_state_size = self.state_size();
        Ok(())
    }

    /// Lets go of the requests that were answered by `answered_by`. Says whether the next commit has any to record.
    pub fn settle(&mut self, answered_by: Instant, waited: Duration) -> bool {
        self.settled.extend(self.unanswered.settle(answered_by, waited));
        !self.settled.is_empty()
    }

    /// Makes a step durable; it must then be applied. After a failure, nothing has changed.
    pub fn commit(&mut self, step: &mut Step) -> Result<()> {
        step.settled.clone_from(&self.settled);
        step.commit(&mut self.file)?;
        self.settled.clear();
        Ok(())
    }

    pub async fn apply(&mut self, step: Step) -> Result<()> {
        let was_stale = std::mem::replace(&mut self.is_stale, true);
        let Step { now, batches, position, wakes, share, then, .. } = step;
        self.position = position.or(self.position.take());
        let batches = batches.into_iter().filter(|batch| !batch.is_empty()).map(Batch::into_stored);
        let batches = batches.collect::<io::Result<_>>().map_err(Error::io("take in a batch"))?;
        self.state.apply(StepInput { now, share, batches, wakes }, &mut self.emitter).await?;
        match then {
            Then::GoOn => {}
            Then::Drain => {
                self.state.drain(now, &mut self.emitter).await?;
                self.is_drained = true;
            }
            Then::HandOver(transforms) => {
                let disk = &*self.disk;
                self.state
                    .hand_over(transforms, now, &mut self.emitter, &mut |from, to| transfer(disk, from, to))
                    .await?;
            }
        }
        self.emitter.pending.ring();
        self.is_stale = was_stale;
        Ok(())
    }

    /// Lets all that is held leave. No step may follow before a checkpoint.
    pub async fn drain(&mut self, now: Now) -> Result<()> {
        let mut step = Step { then: Then::Drain, ..Step::at(now) };
        self.commit(&mut step)?;
        self.apply(step).await
    }

    /// Replaces the log with a checkpoint, and goes on from it.
    pub fn checkpoint(&mut self) -> Result<()> {
        let was_stale = std::mem::replace(&mut self.is_stale, true);
        let snapshot = self.write_checkpoint()?;
        self.restore(snapshot)?;
        self.is_stale = was_stale;
        Ok(())
    }

    /// Leaves no log behind, so that the next start is quick, and exact also for another release.
    pub fn close(mut self, waited: Duration) -> Result<()> {
        let is_current = self.file.size() == self.checkpoint_size
            && self.settled.is_empty()
            && self.state_size() == self.checkpoint_state_size;
        self.state.waited = waited;
        if self.is_stale || is_current { Ok(()) } else { self.write_checkpoint().map(drop) }
    }

    /// Gives the offset of the snapshot.
    fn write_checkpoint(&mut self) -> Result<u64> {
        if std::mem::take(&mut self.is_drained) {
            self.state.reset(self.state.plan.transforms.clone())?;
        }
        let checkpoint = Checkpoint {
            version: self.state.plan.version.clone(),
            transforms: self.state.transforms.clone(),
            waited: self.state.waited,
            position: self.position.clone(),
            unanswered: self.unanswered.all(),
            outputs: self.emitter.pending.stored(),
        };
        let snapshot;
        (self.file, snapshot) = checkpoint.write(&*self.disk, &mut self.state.chain)?;
        self.settled.clear();
        Ok(snapshot)
    }

    /// About how large a checkpoint would be now.
    pub fn state_size(&self) -> u64 {
        self.state.state_size() + self.backlog().memory
    }

    /// Whether the log has grown to `1/share` of the checkpoint, or the state has halved. Either pays for a new checkpoint.
    fn is_outdated(&self, state_size: u64, share: u64) -> bool {
        self.file.size() - self.checkpoint_size > self.checkpoint_size / share
            || state_size < self.checkpoint_state_size / 2
    }

    pub fn wants_checkpoint(&self) -> bool {
        let state_size = self.state_size();
        self.state.plan.is_worth_a_checkpoint(self.file.size(), state_size) && self.is_outdated(state_size, 1)
    }

    /// Whether an early checkpoint would fit on the disk, and give some of it back.
    pub fn can_shrink(&self) -> Result<bool> {
        let state_size = self.state_size();
        Ok(self.is_outdated(state_size, 8) && self.free_space()? >= state_size)
    }

    /// Whether the disk can take `bytes` of input and still have room for the checkpoint that will free it again.
    pub fn has_room(&self, bytes: u64) -> Result<bool> {
        Ok(self.free_space()? >= self.state_size() + 2 * bytes + SPARE_ROOM)
    }

    fn free_space(&self) -> Result<u64> {
        self.disk.free_space().map_err(|error| Error::io(format!("find the free space for {}", self.place()))(error))
    }

    pub fn is_stale(&self) -> bool {
        self.is_stale
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.state.chain.deadline()
    }

    /// The waiting clock at the last step.
    pub fn waited(&self) -> Duration {
        self.state.waited
    }

    pub fn position(&self) -> Option<&[u8]> {
        self.position.as_deref()
    }

    pub fn counts(&self) -> &[Counts] {
        self.state.counts()
    }

    pub fn backlog(&self) -> Backlog {
        self.emitter.pending.backlog()
    }

    /// The bytes on disk, but for undeliverable events and the transforms' spills.
    pub fn size(&self) -> u64 {
        self.file.size() + self.backlog().filed_bytes
    }

    pub fn place(&self) -> &str {
        self.file.place()
    }
}

/// Takes a transform's state to its heir, through a file that the next start would remove.
fn transfer(disk: &dyn Disk, from: &mut dyn Transform, to: &mut dyn Transform) -> Result<()> {
    let name = format!("state{}", file::UNFINISHED);
    let file = FrameFile::create(disk, &name, |file| section::write(file, |out| from.snapshot(out)))?;
    let restored = section::read(&file, file::FIRST_FRAME, |state| to.restore(state));
    restored.and(disk::remove(disk, &name))
}

/// Numbers what the transforms give, and puts it in the pending output.
struct Emitter {
    pending: Arc<PendingOutput>,
    next: [u64; PORTS.len()],
}

#[async_trait]
impl Output for Emitter {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        let first = self.next[port as usize];
        self.next[port as usize] += batch.len() as u64;
        self.pending.push(port, first, batch)
    }
}
