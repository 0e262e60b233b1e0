//! The loop that journals a partition's input and runs its transforms. It has a thread of its own, and blocks on the disk.

use std::mem::take;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::{Duration, Instant};

use tokio::sync::oneshot;

use super::ages::Ages;
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::runtime::Stop;
use crate::runtime::clock::Clock;
use crate::runtime::intake::{Arrival, Arrivals, Gate, Retry, Sender};
use crate::runtime::journal::{Admission, Fingerprint, Journal, Step, Unanswered, is_disk_full};
use crate::runtime::metrics::{JournalGauges, Meters};
use crate::runtime::permits::Permit;
use crate::runtime::shares::Member;
use crate::time::RateLimit;

/// An answer is taken to have reached its sender this long after it was given.
const ANSWER_TRAVEL: Duration = Duration::from_millis(400);
/// If two turns are this far apart, the process may have been frozen, and senders may have stopped waiting unseen. The same holds
/// for the requests of as long after that, which have lain in their sockets.
const STALL: Duration = Duration::from_secs(2);
/// How often a partition with no input looks at its answers, its backlog and its disk.
const TICK: Duration = Duration::from_millis(100);
/// Each wake-up costs a sync, so deadlines this close share one.
const LEAST_SLEEP: Duration = Duration::from_millis(5);
pub(super) const FULL_DISK_PAUSE: Duration = Duration::from_secs(1);
/// After a checkpoint that did not fit, the log gets this long to make progress on its own.
const CHECKPOINT_PAUSE: Duration = Duration::from_secs(10);

pub(super) struct Partition {
    pub journal: Journal,
    clock: Clock,
    shares: Member,
    gate: Arc<Gate>,
    meters: Arc<Meters>,
    /// Not yet journaled. Requests are answered in each turn; what was read from a source waits here until there is room.
    arrived: Vec<(Batch, Sender)>,
    /// Its share of the intake's queue.
    room: Vec<Permit>,
    /// After a write that found the disk full: when to try again.
    full_until: Option<Instant>,
    no_checkpoint_before: Instant,
    is_blocked: bool,
    blockage: RateLimit,
    ages: Ages,
    last_turn: Instant,
    /// Until when answers are not taken to arrive, after a stall.
    doubts_until: Instant,
}

/// A request, and how to answer it.
type Waiting = (Fingerprint, Admission, oneshot::Sender<Result<(), Retry>>);

impl Partition {
    pub fn new(journal: Journal, shares: Member, gate: Arc<Gate>, meters: Arc<Meters>) -> Partition {
        let now = Instant::now();
        let clock = Clock::after_stop(Duration::ZERO, now);
        let mut partition = Partition {
            journal,
            clock,
            shares,
            gate,
            meters,
            arrived: Vec::new(),
            room: Vec::new(),
            full_until: None,
            no_checkpoint_before: now,
            is_blocked: false,
            blockage: RateLimit::default(),
            ages: Ages::default(),
            last_turn: now,
            doubts_until: now,
        };
        // The series exist while a long log is replayed.
        partition.publish();
        partition
    }

    /// The first recovery. Says whether it succeeded; if not, the disk is full and it can be tried again after a pause.
    pub async fn start(&mut self) -> Result<bool> {
        let recovered = self.journal.recover(self.clock.now().wall).await;
        self.clock = Clock::after_stop(self.journal.waited(), Instant::now());
        self.full_until = None;
        self.publish();
        self.bear_full_disk(recovered)
    }

    pub async fn run(&mut self, mut arrivals: Arrivals, stop: &Stop) -> Result<()> {
        let mut is_stopping = false;
        while !is_stopping {
            let sleep = self
                .deadline()
                .map_or(TICK, |deadline| self.clock.until(deadline, Instant::now()).clamp(LEAST_SLEEP, TICK));
            let mut first = None;
            tokio::select! {
                biased;
                () = stop.requested() => is_stopping = true,
                Some(arrival) = arrivals.recv() => first = Some(arrival),
                () = tokio::time::sleep(sleep) => {}
            }
            for arrival in first.into_iter().chain(std::iter::from_fn(|| arrivals.try_recv().ok())) {
                let Arrival { batch, sender, room } = arrival?;
                self.arrived.push((batch, sender));
                self.room.push(room);
            }
            self.turn().await?;
            if self.gate.is_cut_off.swap(false, Ordering::Relaxed) {
                self.clock.pause(Instant::now());
            }
            self.publish();
        }
        Ok(())
    }

    /// Journals what has arrived as one step, answers for it, and applies it.
    async fn turn(&mut self) -> Result<()> {
        let obstacle = self.obstacle().await?;
        self.gate.set(obstacle);
        let at = Instant::now();
        let gap = at.duration_since(std::mem::replace(&mut self.last_turn, at));
        if gap >= STALL {
            // No sender could be heard meanwhile, so none has been silent.
            self.clock.discount(gap - TICK);
            self.doubts_until = at + STALL;
        }
        let (mut step, mut waiting) = self.gather(at < self.doubts_until);
        if let Some(obstacle) = obstacle {
            self.refuse(&mut step, &mut waiting, obstacle);
        }
        let has_settled = self.journal.settle(at.checked_sub(ANSWER_TRAVEL).unwrap_or(at), step.now.waited);
        let (share, has_shrunk) = self.shares.share(self.journal.counts(), step.batches.iter());
        step.share = Some(share);
        step.wakes = has_shrunk || self.deadline().is_some_and(|deadline| deadline <= step.now.waited);
        let mut is_committed = false;
        if (!step.batches.is_empty() || step.wakes || has_settled) && self.can_write() {
            let committed = self.journal.commit(&mut step);
            is_committed = self.bear_full_disk(committed)?;
        }
        if !is_committed && !step.batches.is_empty() {
            self.refuse(&mut step, &mut waiting, Retry::DiskFull);
        }
        if !step.batches.is_empty() {
            self.note_input(&step.batches);
        }
        for (_, admission, answer) in waiting {
            self.meters.source.repeated_requests.add(u64::from(admission == Admission::Repeat));
            answer.send(Ok(())).ok();
        }
        if self.arrived.is_empty() {
            self.room.clear();
        }
        if is_committed {
            let applied = self.journal.apply(step).await;
            self.bear_full_disk(applied)?;
        }
        Ok(())
    }

    /// Recovers or checkpoints if that is due, and says what keeps input out.
    async fn obstacle(&mut self) -> Result<Option<Retry>> {
        let started = Instant::now();
        let was_full = self.full_until.take_if(|until| *until <= started).is_some();
        if self.full_until.is_none() && self.journal.is_stale() {
            let recovered = self.journal.recover(self.clock.now().wall).await;
            self.bear_full_disk(recovered)?;
        }
        if !self.can_write() {
            return Ok(Some(Retry::DiskFull));
        }
        let incoming = self.arrived.iter().map(|(batch, _)| batch.data.len() as u64).sum();
        let mut has_room = self.journal.has_room(incoming)?;
        if started >= self.no_checkpoint_before
            && (self.journal.wants_checkpoint() || ((was_full || !has_room) && self.journal.can_shrink()?))
        {
            let written = self.journal.checkpoint();
            if !self.bear_full_disk(written)? {
                self.no_checkpoint_before = Instant::now() + CHECKPOINT_PAUSE + 10 * started.elapsed();
                return Ok(Some(Retry::DiskFull));
            }
            has_room = self.journal.has_room(incoming)?;
        }
        Ok((!self.shares.admits_backlog(self.journal.backlog().bytes))
            .then_some(Retry::Backlog)
            .or((!has_room).then_some(Retry::DiskFull)))
    }

    /// Makes a step of what has arrived, less the requests that are in the journal already.
    fn gather(&mut self, doubts_answers: bool) -> (Step, Vec<Waiting>) {
        let (mut step, mut waiting, mut read) = (Step::at(self.clock.now()), Vec::new(), Vec::new());
        let (unanswered, waited) = (&mut self.journal.unanswered, step.now.waited);
        let doubt = |unanswered: &mut Unanswered| doubts_answers.then(|| unanswered.abandon_all(waited));
        doubt(unanswered);
        for (batch, sender) in self.arrived.drain(..) {
            match sender {
                Sender::Waits { request, fate, answer } => {
                    let admission =
                        unanswered.admit(request, fate, || batch.iter().any(|event| event.has_time_or_id()));
                    doubt(unanswered);
                    step.requests.extend((admission == Admission::First).then_some(request));
                    step.batches.extend((admission != Admission::Repeat).then_some(batch));
                    waiting.push((request, admission, answer));
                }
                Sender::IsAt(position) => {
                    read.push(batch);
                    step.position = position;
                }
            }
        }
        step.batches.append(&mut read);
        (step, waiting)
    }

    /// Takes the input out of a step again. Requests are told to retry; what was read from a source waits for the next turn.
    fn refuse(&mut self, step: &mut Step, waiting: &mut Vec<Waiting>, obstacle: Retry) {
        if !step.batches.is_empty() {
            self.gate.has_refused.store(true, Ordering::Relaxed);
        }
        if self.gate.has_refused.load(Ordering::Relaxed) {
            self.note_refusal(obstacle);
        }
        let requests = take(&mut step.requests);
        self.journal.unanswered.retract(&requests);
        let added = waiting.iter().filter(|(_, admission, _)| *admission != Admission::Repeat).count();
        let is_refused =
            |(request, admission, _): &mut Waiting| *admission != Admission::Repeat || requests.contains(request);
        for (.., answer) in waiting.extract_if(.., is_refused) {
            self.meters.source.refused_requests.add(1);
            answer.send(Err(obstacle)).ok();
        }
        let position = step.position.take();
        self.arrived.extend(step.batches.drain(..).skip(added).map(|batch| (batch, Sender::IsAt(position.clone()))));
    }

    fn note_refusal(&mut self, obstacle: Retry) {
        // Held events may be what fills the disk, so for that the clock stands only once, and then lets them go.
        if !std::mem::replace(&mut self.is_blocked, true) || obstacle == Retry::Backlog {
            self.clock.pause(Instant::now());
        }
        let journal = &self.journal;
        self.blockage.warn(|| {
            let cause = match obstacle {
                Retry::Backlog => {
                    format!("{} events wait for a sink, which reaches `max_journal`", journal.backlog().events)
                }
                _ => format!("the disk is full, counting {}M for a checkpoint", journal.state_size().div_ceil(1 << 20)),
            };
            format!("{}: {cause}; input waits until there is room, and nothing acknowledged is lost", journal.place())
        });
    }

    fn note_input(&mut self, batches: &[Batch]) {
        self.clock.resume(Instant::now());
        self.gate.has_refused.store(false, Ordering::Relaxed);
        self.is_blocked = false;
        self.blockage.end(|| format!("{}: input is taken again", self.journal.place()));
        self.meters.source.events.add(batches.iter().map(|batch| batch.len() as u64).sum());
    }

    /// Says whether the journal did as it was asked. A full disk is no error: writing pauses, and is tried again.
    fn bear_full_disk(&mut self, result: Result<()>) -> Result<bool> {
        match result {
            Err(error) if is_disk_full(&error) => {
                self.blockage.warn(|| format!("{error}; input waits until then, and nothing acknowledged is lost"));
                self.full_until = Some(Instant::now() + FULL_DISK_PAUSE);
                Ok(false)
            }
            other => other.map(|()| true),
        }
    }

    fn can_write(&self) -> bool {
        self.full_until.is_none() && !self.journal.is_stale()
    }

    fn deadline(&self) -> Option<Duration> {
        self.journal.deadline().filter(|_| self.can_write())
    }

    fn publish(&mut self) {
        let backlog = self.journal.backlog();
        self.meters.set_transforms(self.journal.counts().to_vec());
        self.meters.set_journal(JournalGauges {
            bytes: self.journal.size(),
            backlog,
            is_accepting: self.gate.obstacle().is_none(),
            waiting_since: self.ages.oldest(&backlog, tokio::time::Instant::now()),
        });
    }

    /// Lets all that is held leave, if the disk allows.
    pub async fn drain(&mut self) -> Result<()> {
        if !self.journal.is_stale() {
            let drained = self.journal.drain(self.clock.now()).await;
            self.bear_full_disk(drained)?;
            self.publish();
        }
        Ok(())
    }

    /// If the source `has_answered` all that it was going to, no request is remembered that got its answer.
    pub fn close(mut self, has_answered: bool, was_to_drain: bool) -> Result<()> {
        let left =
            self.journal.backlog().events + self.journal.counts().iter().map(|counts| counts.held_events).sum::<u64>();
        let mut outcome = Ok(());
        if left > 0 && was_to_drain {
            outcome = Err(Error::Failed(format!(
                "the drain left {left} events; they are in {}, for a next start on this disk",
                self.journal.place()
            )));
        } else if left > 0 {
            tracing::info!("{left} events are kept in {}, to carry on from there", self.journal.place());
        }
        let now = Instant::now();
        let waited = self.clock.waited(now);
        if has_answered {
            self.journal.settle(now, waited);
        }
        match self.journal.close(waited) {
            // The log holds it all.
            Err(error) if is_disk_full(&error) => outcome,
            closed => closed.and(outcome),
        }
    }
}
