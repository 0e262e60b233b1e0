//! Keeps a chain of transforms, and what it has yet to deliver, through a crash. It knows no host, and reads no clock but to time answers.

mod batch;
mod checkpoint;
mod cursor;
mod disk;
mod feed;
mod file;
mod outbox;
mod section;
mod step;
#[cfg(any(test, streamsort_fuzzing))]
#[cfg_attr(streamsort_fuzzing, allow(dead_code, unused_imports))]
pub(super) mod tests;
mod unanswered;
pub(crate) mod undeliverable;

use std::sync::Arc;
use std::time::{Duration, Instant};

use async_trait::async_trait;

pub(crate) use cursor::SinkId;
pub(crate) use disk::{Directory, Disk, is_disk_full, remove};
pub(crate) use feed::Feed;
pub(crate) use outbox::Backlog;
pub(crate) use step::Step;
pub(crate) use unanswered::{Fate, Fingerprint, Promise, Unanswered};

use crate::error::{Error, Result};
use crate::event::Batch;
use crate::now::{Nanos, Now};
use crate::operator::{Counts, Port};
use crate::transform::{Output, Transform};
use checkpoint::Checkpoint;
use cursor::Cursor;
use file::{FrameFile, UNFINISHED};
use outbox::Outbox;

const JOURNAL: &str = "journal";
const PORTS: [Port; 3] = Port::ALL;
/// Free space that input never takes, so that wake-ups can still be logged.
const SPARE_ROOM: u64 = 256 << 10;

/// Builds empty transforms from their configuration, which may be that of an earlier start.
pub(crate) type Build = Arc<dyn Fn(&str) -> Result<Box<dyn Transform>> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Plan {
    pub version: &'static str,
    pub transforms: String,
    pub build: Build,
    /// The most memory for events that wait for a sink.
    pub outbox_memory: usize,
    /// A journal smaller than this is not worth a checkpoint.
    pub least_size: u64,
}

/// The file `journal` is a checkpoint, then a log of the [`Step`]s since. Each sink's cursor counts the outputs that it has confirmed.
///
/// Recovery loads the checkpoint, replays the steps, and sends what lies beyond the cursors. That is right only if the replay
/// gives the very same outputs, so:
///
/// - A step is synced before it is applied, and holds all that the transforms see, the time included.
/// - After a checkpoint, the transforms go on from what was written, not from what they had in memory.
/// - After any failure but that of a commit, the state in memory is *stale*, and nothing happens until it has been recovered.
///   That is also how a full disk is waited out.
/// - A log that another release wrote is not trusted: all that it gives is sent.
pub(crate) struct Journal {
    disk: Arc<dyn Disk>,
    plan: Plan,
    file: FrameFile,
    chain: Box<dyn Transform>,
    /// The configuration of `chain`.
    transforms: String,
    emitter: Emitter,
    waited: Duration,
    position: Option<Vec<u8>>,
    pub unanswered: Unanswered,
    /// Taken out of `unanswered`, but not yet on disk.
    settled: Vec<Fingerprint>,
    has_recovered: bool,
    is_stale: bool,
    is_drained: bool,
    counts: Vec<Counts>,
    checkpoint_size: u64,
    /// What [`Journal::state_size`] was at the checkpoint.
    checkpoint_state_size: u64,
}

impl Journal {
    /// Opens or creates a journal, which is stale until [`Journal::recover`]. Gives a feed for each sink; every output needs one.
    pub fn open(disk: Arc<dyn Disk>, plan: Plan, sinks: &[SinkId]) -> Result<(Journal, Vec<Feed>)> {
        let mut chain = (plan.build)(&plan.transforms)?;
        if !chain.can_snapshot() {
            return Err(Error::Failed(format!(
                "{} cannot save its state, so it cannot run with a journal",
                chain.name()
            )));
        }
        let (drafts, names): (Vec<_>, Vec<_>) =
            disk::list(&*disk)?.into_iter().partition(|name| name.ends_with(UNFINISHED));
        drafts.iter().try_for_each(|name| disk::remove(&*disk, name))?;
        // A process that was killed may have left new names in the cache alone.
        disk::sync(&*disk)?;
        if !names.iter().any(|name| name == JOURNAL) {
            if names.iter().any(|name| name.starts_with(cursor::PREFIX)) {
                return Err(file::damaged(&disk.place(JOURNAL), "it is missing"));
            }
            let empty = Checkpoint {
                version: plan.version.to_owned(),
                transforms: plan.transforms.clone(),
                ..Checkpoint::default()
            };
            empty.write(&*disk, &mut *chain)?;
        }
        let file = FrameFile::open(&*disk, JOURNAL)?;
        let (checkpoint, _) = Checkpoint::read(&file)?;
        let mut cursors = Cursor::open_all(&*disk, sinks)?;
        for (sink, cursor) in sinks.iter().zip(&mut cursors) {
            let trusted = checkpoint.outputs[sink.port as usize].next;
            if checkpoint.version != plan.version && cursor.count() > trusted {
                let (name, count, version) = (&sink.name, cursor.count() - trusted, &checkpoint.version);
                tracing::warn!("streamsort {version} did not stop cleanly, so {name} may get {count} events again");
                cursor.set(trusted)?;
            }
        }
        let confirmed: Vec<_> = sinks.iter().zip(&cursors).map(|(sink, cursor)| (sink.port, cursor.count())).collect();
        let outbox = Arc::new(Outbox::open(disk.clone(), plan.outbox_memory, checkpoint.outputs, &confirmed)?);
        let feeds = sinks.iter().zip(cursors).enumerate().map(|(index, (sink, cursor))| {
            Feed::new(
                outbox.clone(),
                sink.port,
                sinks[..index].iter().filter(|other| other.port == sink.port).count(),
                cursor,
            )
        });
        let feeds = feeds.collect();
        let journal = Journal {
            disk,
            plan,
            file,
            chain,
            transforms: checkpoint.transforms,
            emitter: Emitter { outbox, next: Default::default() },
            waited: Duration::ZERO,
            position: None,
            unanswered: Unanswered::default(),
            settled: Vec::new(),
            has_recovered: false,
            is_stale: true,
            is_drained: false,
            counts: Vec::new(),
            checkpoint_size: 0,
            checkpoint_state_size: 0,
        };
        Ok((journal, feeds))
    }

    /// Rebuilds the state from the disk. If the transforms have changed, drains the stored ones and starts the new ones.
    pub async fn recover(&mut self, wall: Nanos) -> Result<()> {
        self.is_stale = true;
        let is_own_version = self.replay().await?;
        let next = self.emitter.outbox.catch_up();
        let lost_steps = std::mem::replace(&mut self.emitter.next, next) != next;
        if lost_steps {
            tracing::warn!(
                "{} ends before events that a sink has confirmed; was it cut, or restored from a copy?",
                self.file.place()
            );
        }
        if lost_steps || !is_own_version || self.is_drained {
            self.checkpoint()?;
        }
        if self.transforms != self.plan.transforms {
            let held: u64 = self.counts.iter().map(|counts| counts.held_events).sum();
            tracing::info!(
                "the transforms have changed: the old ones release what they hold ({held} events), and the new ones start empty"
            );
            self.drain(Now { wall, waited: self.waited }).await?;
            self.checkpoint()?;
        }
        self.is_stale = false;
        Ok(())
    }

    /// Says whether this release wrote the log.
    async fn replay(&mut self) -> Result<bool> {
        self.file = FrameFile::open(&*self.disk, JOURNAL)?;
        // Nothing may leave before its causes are synced, and a killed process may have written without syncing.
        self.file.sync()?;
        disk::sync(&*self.disk)?;
        let (checkpoint, snapshot) = Checkpoint::read(&self.file)?;
        self.chain = (self.plan.build)(&checkpoint.transforms).map_err(|error| {
            Error::Failed(format!(
                "the transforms stored in {} cannot be built; drain them with the streamsort that wrote them: {error}",
                self.file.place()
            ))
        })?;
        self.restore(snapshot)?;
        self.emitter.next = checkpoint.outputs.map(|output| output.next);
        (self.transforms, self.waited, self.position) = (checkpoint.transforms, checkpoint.waited, checkpoint.position);
        self.is_drained = false;
        let mut unanswered = Unanswered::default();
        unanswered.replay(&checkpoint.unanswered, &[], self.waited);
        let (mut offset, mut payload) = (self.checkpoint_size, Vec::new());
        while let Some(end) = self.file.read_committed(offset, &mut payload)? {
            let step = Step::get(&mut &payload[..])
                .map_err(|error| self.file.damaged(format_args!("at byte {offset}, {error}")))?;
            unanswered.replay(&step.requests, &step.settled, step.now.waited);
            self.apply(step).await?;
            offset = end;
        }
        if offset < self.file.size() {
            tracing::warn!(
                "{}: cut off a torn end of {} bytes, which a crash left before they were acknowledged",
                self.file.place(),
                self.file.size() - offset
            );
            self.file.cut(offset)?;
        }
        // Later on, this process knows better than the log who is still waiting for an answer.
        if !std::mem::replace(&mut self.has_recovered, true) {
            self.unanswered = unanswered;
        }
        Ok(checkpoint.version == self.plan.version)
    }

    fn restore(&mut self, snapshot: u64) -> Result<()> {
        ((), self.checkpoint_size) = section::read(&self.file, snapshot, |from| self.chain.restore(from))?;
        self.counts = self.chain.counts();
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
        self.waited = step.now.waited;
        self.position = step.position.or(self.position.take());
        for batch in step.batches.into_iter().filter(|batch| !batch.is_empty()) {
            self.chain.process(batch::as_stored(batch), step.now, &mut self.emitter).await?;
        }
        if step.wakes {
            self.chain.wake(step.now, &mut self.emitter).await?;
        }
        if step.drains {
            self.chain.finish(step.now, &mut self.emitter).await?;
            self.is_drained = true;
        }
        self.counts = self.chain.counts();
        self.emitter.outbox.ring();
        self.is_stale = was_stale;
        Ok(())
    }

    /// Lets all that is held leave. No step may follow before a checkpoint.
    pub async fn drain(&mut self, now: Now) -> Result<()> {
        let mut step = Step { drains: true, ..Step::at(now) };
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
        self.waited = waited;
        if self.is_stale || is_current { Ok(()) } else { self.write_checkpoint().map(drop) }
    }

    /// Gives the offset of the snapshot.
    fn write_checkpoint(&mut self) -> Result<u64> {
        if std::mem::take(&mut self.is_drained) {
            self.chain = (self.plan.build)(&self.plan.transforms)?;
            self.transforms.clone_from(&self.plan.transforms);
        }
        let checkpoint = Checkpoint {
            version: self.plan.version.to_owned(),
            transforms: self.transforms.clone(),
            waited: self.waited,
            position: self.position.clone(),
            unanswered: self.unanswered.all(),
            outputs: self.emitter.outbox.stored(),
        };
        let snapshot;
        (self.file, snapshot) = checkpoint.write(&*self.disk, &mut *self.chain)?;
        self.settled.clear();
        Ok(snapshot)
    }

    /// About how large a checkpoint would be now.
    pub fn state_size(&self) -> u64 {
        let held: u64 = self.counts.iter().map(|counts| counts.held_bytes + counts.spilled_bytes).sum();
        held + self.backlog().memory
    }

    /// Whether the log has grown to `1/share` of the checkpoint, or the state has halved. Either pays for a new checkpoint.
    fn is_outdated(&self, state_size: u64, share: u64) -> bool {
        self.file.size() - self.checkpoint_size > self.checkpoint_size / share
            || state_size < self.checkpoint_state_size / 2
    }

    /// Checkpoints come in proportion to the state, so that each byte of input causes a bounded amount of copying.
    pub fn wants_checkpoint(&self) -> bool {
        let state_size = self.state_size();
        self.file.size() >= self.plan.least_size + 3 * state_size && self.is_outdated(state_size, 1)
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
        self.chain.deadline()
    }

    /// The waiting clock at the last step.
    pub fn waited(&self) -> Duration {
        self.waited
    }

    pub fn position(&self) -> Option<&[u8]> {
        self.position.as_deref()
    }

    pub fn counts(&self) -> &[Counts] {
        &self.counts
    }

    pub fn backlog(&self) -> Backlog {
        self.emitter.outbox.backlog()
    }

    /// The bytes on disk, but for undeliverable events and the transforms' spills.
    pub fn size(&self) -> u64 {
        self.file.size() + self.backlog().filed_bytes
    }

    pub fn place(&self) -> &str {
        self.file.place()
    }
}

/// Numbers what the transforms give, and puts it in the outbox.
struct Emitter {
    outbox: Arc<Outbox>,
    next: [u64; PORTS.len()],
}

#[async_trait]
impl Output for Emitter {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        let first = self.next[port as usize];
        self.next[port as usize] += batch.len() as u64;
        self.outbox.push(port, first, batch)
    }
}
