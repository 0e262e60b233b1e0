//! A journal's start: from the files on disk to the state that they stand for.

use std::sync::Arc;

use tracing::Instrument;

use super::checkpoint::Checkpoint;
use super::cursor::{self, Cursor};
use super::file::{self, FrameFile, UNFINISHED};
use super::pending::PendingOutput;
use super::quarantine::Quarantine;
use super::step::Then;
use super::undeliverable::DeadLetterWriter;
use super::{Disk, Emitter, JOURNAL, Journal, Plan, SinkId, SinkQueue, Step, Unanswered, disk};
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::runtime::replay::{REPLAY, ReplayableChain};
use crate::time::{Nanos, Now};
use crate::transform::{Port, Transform};

impl Journal {
    /// Opens or creates a journal, which is stale until [`Journal::recover`]. Gives a queue for each sink; every output needs one.
    pub fn open(disk: Arc<dyn Disk>, plan: Plan, sinks: &[SinkId]) -> Result<(Journal, Vec<SinkQueue>)> {
        let mut state = ReplayableChain::new(plan)?;
        let ReplayableChain { plan, chain, .. } = &mut state;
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
            empty.write(&*disk, chain)?;
        }
        let file = FrameFile::open(&*disk, JOURNAL)?;
        let (checkpoint, _) = Checkpoint::read(&file, plan.load_encoding)?;
        let quarantine = Quarantine::open(&*disk);
        let (cursors, orphans) = Cursor::open_all(&*disk, sinks)?;
        let tags: Vec<String> = orphans.iter().map(|orphan| orphan.tag.clone()).collect();
        let named = sinks.iter().zip(cursors).map(|(sink, cursor)| (sink.port, &sink.name[..], cursor));
        let mut cursors: Vec<(Port, &str, Cursor)> =
            named.chain(orphans.into_iter().map(|orphan| (orphan.port, "a removed sink", orphan.cursor))).collect();
        for (port, name, cursor) in &mut cursors {
            let trusted = checkpoint.outputs[*port as usize].next;
            if (checkpoint.version != plan.version || quarantine.has_culprits()) && cursor.count() > trusted {
                let (count, version) = (cursor.count() - trusted, &checkpoint.version);
                tracing::warn!("streamsort {version} did not stop cleanly, so {name} may get {count} events again");
                cursor.set(trusted)?;
            }
        }
        let confirmed: Vec<_> = cursors.iter().map(|(port, _, cursor)| (*port, cursor.count())).collect();
        let pending = Arc::new(PendingOutput::open(disk.clone(), plan, checkpoint.outputs, &confirmed)?);
        let queues = cursors.into_iter().enumerate().map(|(index, (port, _, cursor))| {
            SinkQueue::new(
                pending.clone(),
                port,
                confirmed[..index].iter().filter(|other| other.0 == port).count(),
                cursor,
            )
        });
        let mut queues: Vec<SinkQueue> = queues.collect();
        let orphans = tags.into_iter().zip(queues.split_off(sinks.len())).collect();
        let journal = Journal {
            disk,
            file,
            state,
            emitter: Emitter { pending, next: Default::default() },
            orphans,
            quarantine,
            position: None,
            unanswered: Unanswered::default(),
            settled: Vec::new(),
            has_recovered: false,
            is_stale: true,
            is_drained: false,
            checkpoint_size: 0,
            checkpoint_state_size: 0,
        };
        Ok((journal, queues))
    }

    /// Rebuilds the state from the disk. If the transforms have changed, the stored ones hand over to the new ones.
    pub async fn recover(&mut self, wall: Nanos) -> Result<()> {
        self.is_stale = true;
        let is_exact = self.replay().await?;
        let next = self.emitter.pending.catch_up();
        let lost_steps = std::mem::replace(&mut self.emitter.next, next) != next;
        if lost_steps {
            tracing::warn!(
                "{} ends before events that a sink has confirmed; was it cut, or restored from a copy?",
                self.file.place()
            );
        }
        if lost_steps || !is_exact || self.is_drained {
            self.checkpoint()?;
        }
        self.quarantine.end(&*self.disk);
        self.retire_orphans()?;
        if !self.state.is_as_planned() {
            let then = Then::HandOver(self.state.plan.transforms.clone());
            let mut step = Step { then, ..Step::at(Now { wall, waited: self.state.waited }) };
            self.commit(&mut step)?;
            self.apply(step).await?;
            self.checkpoint()?;
        }
        self.is_stale = false;
        Ok(())
    }

    fn retire_orphans(&mut self) -> Result<()> {
        while let Some((tag, queue)) = self.orphans.last_mut() {
            let port = queue.port;
            let count = queue.set_aside(&mut DeadLetterWriter::for_removed(self.disk.clone(), port, tag.clone()))?;
            if count > 0 {
                tracing::warn!(
                    "a sink of the {} output was removed while {count} events waited for it; they are kept in {}, for `streamsort resend` once it is back",
                    port.name(),
                    self.disk.place("")
                );
            }
            Cursor::remove(&*self.disk, tag)?;
            self.orphans.pop().map_or(Ok(()), |(_, queue)| queue.retire())?;
        }
        Ok(())
    }

    /// Says whether that gave the very outputs that the log gave when it was written.
    async fn replay(&mut self) -> Result<bool> {
        self.file = FrameFile::open(&*self.disk, JOURNAL)?;
        // Nothing may leave before its causes are synced, and a killed process may have written without syncing.
        self.file.sync()?;
        disk::sync(&*self.disk)?;
        let (checkpoint, snapshot) = Checkpoint::read(&self.file, self.state.plan.load_encoding)?;
        self.state.reset(checkpoint.transforms).map_err(|error| self.unbuildable(&error))?;
        self.restore(snapshot)?;
        self.emitter.next = checkpoint.outputs.map(|output| output.next);
        (self.state.waited, self.position) = (checkpoint.waited, checkpoint.position);
        self.is_drained = false;
        let mut unanswered = Unanswered::default();
        unanswered.replay(&checkpoint.unanswered, &[], self.state.waited);
        if !self.has_recovered && self.checkpoint_size < self.file.size() {
            self.look_for_culprits().await?;
        }
        let mut offset = self.checkpoint_size;
        while let Some((mut step, end)) = self.read_step(offset)? {
            unanswered.replay(&step.requests, &step.settled, step.now.waited);
            self.keep_culprits(&self.quarantine.sift(offset, &mut step))?;
            self.apply(step).instrument(tracing::error_span!(REPLAY)).await?;
            offset = end;
        }
        if offset < self.file.size() {
            let copy = self.file.copy_end(&*self.disk, offset)?;
            tracing::warn!(
                "{}: its last {} bytes are no sound entry; they were moved to {copy}. A crash in mid-write leaves that, \
                 and then nothing in them was acknowledged; if the disk changed them instead, their events are missing",
                self.file.place(),
                self.file.size() - offset
            );
            self.file.cut(offset)?;
        }
        // Later on, this process knows better than the log who is still waiting for an answer.
        if !std::mem::replace(&mut self.has_recovered, true) {
            self.unanswered = unanswered;
        }
        Ok(checkpoint.version == self.state.plan.version && !self.quarantine.has_culprits())
    }

    fn unbuildable(&self, cause: &Error) -> Error {
        Error::Failed(format!(
            "the transforms stored in {} cannot be built; drain them with the streamsort that wrote them: {cause}",
            self.file.place()
        ))
    }

    /// The step at `offset`, and its end.
    fn read_step(&self, offset: u64) -> Result<Option<(Step, u64)>> {
        let mut payload = Vec::new();
        let Some(end) = self.file.read_committed(offset, &mut payload)? else { return Ok(None) };
        let step = Step::get(&mut &payload[..], self.state.plan.load_encoding);
        Ok(Some((step.map_err(|error| self.file.damaged(format_args!("at byte {offset}, {error}")))?, end)))
    }

    async fn look_for_culprits(&mut self) -> Result<()> {
        if std::mem::take(&mut self.quarantine.is_wary) {
            tracing::warn!(
                "the last start ended while it replayed {}, so each event is tried first",
                self.file.place()
            );
            let (mut scratch, mut offset) = ((self.state.plan.build)(&self.state.transforms)?, self.checkpoint_size);
            while let Some((step, end)) = self.read_step(offset)? {
                self.quarantine.try_each(offset, &step, &mut scratch).instrument(tracing::error_span!(REPLAY)).await;
                offset = end;
            }
        }
        self.quarantine.begin(&*self.disk);
        Ok(())
    }

    fn keep_culprits(&self, events: &Batch) -> Result<()> {
        if !events.is_empty() {
            let mut dead_letters =
                DeadLetterWriter::new(self.disk.clone(), SinkId { port: Port::Errors, name: "a transform".to_owned() });
            let place = dead_letters.keep(events)?;
            tracing::warn!(
                "an event ends the process each time that it is transformed, most likely for want of memory; it is left out \
                 and kept in {place}, and `streamsort resend --print` shows it"
            );
        }
        Ok(())
    }
}
