//! The harness that joins an extractor and a machine into a [`Transform`].

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::hints::Hints;
use super::tombstones::Tombstones;
use super::{
    Extract, Extracted, Input, MAX_BATCH_EVENTS, Machine, OnError, Outbox, Output, Port, Preparer, Progress, Share,
    Skip, Transform,
};
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put, damaged};
use crate::event::{
    Batch, Contexts, Counts, LoadEncoding, Problem, SNAPSHOT_FORMAT, SnapshotReader, SnapshotWriter, loading, saving,
};
use crate::time::{Nanos, Now, Years};

/// An operator's extractor, for other threads to run on batches that are still on their way.
#[derive(Clone)]
pub(crate) struct Lookahead {
    pub extractor: Arc<dyn Extract>,
    pub budget: usize,
}

struct Prepared {
    by: Arc<dyn Extract>,
    extracted: Extracted,
}

impl Lookahead {
    pub fn rewrites(&self) -> bool {
        self.extractor.rewrites()
    }

    /// Runs each of `chain` on what the one before made.
    pub fn prepare(chain: &[Lookahead], batch: &mut Batch, wall: Nanos) {
        let Some((first, rest)) = chain.split_first().filter(|(first, _)| fits(batch, first.budget)) else { return };
        let mut years = Years::default();
        let mut extracted = first.extractor.extract(batch, wall, &mut years);
        if !years.was_used() {
            Lookahead::prepare(rest, &mut extracted.rewritten, wall);
            batch.prepared = Some(Box::new(Prepared { by: first.extractor.clone(), extracted }));
        }
    }
}

/// What `extractor` reads from `batch`. It is run now, unless it has been on another thread.
pub(crate) fn extracted(extractor: &Arc<dyn Extract>, batch: &mut Batch, wall: Nanos, years: &mut Years) -> Extracted {
    match batch.prepared.take().and_then(|prepared| prepared.downcast::<Prepared>().ok()) {
        Some(prepared) if Arc::ptr_eq(&prepared.by, extractor) => prepared.extracted,
        _ => extractor.extract(batch, wall, years),
    }
}

/// Budgets are enforced between batches, so a batch must be small beside the budget. Its keys, its groups and what is made of it
/// may each have a copy of what its events share, so that counts too.
fn fits(batch: &Batch, budget: usize) -> bool {
    let room = (budget / 4).min(LARGEST_BATCH).checked_sub(batch.len() * PER_EVENT);
    batch.len() == 1
        || (batch.len() < MAX_BATCH_EVENTS
            && room.is_some_and(|room| batch.data.len() <= room && batch.is_within(room)))
}

const LARGEST_BATCH: usize = 8 << 20;

/// Roughly what holding an event costs beside its bytes. It only sizes batches.
const PER_EVENT: usize = 64;

/// Copies the events from `first` on that make a small batch. A large one is taken a piece at a time, so it is never in
/// memory twice.
fn piece(batch: &Batch, first: usize, budget: usize) -> Batch {
    let mut size = 0;
    let fitting = (first..batch.len()).map(|index| batch.event(index)).take_while(|event| {
        let is_first = size == 0;
        size += event.full_size() + PER_EVENT;
        is_first || size <= (budget / 8).min(1 << 20)
    });
    let mut piece = Batch::in_pool(batch.pool.as_ref());
    fitting.for_each(|event| piece.push(event));
    piece
}

enum Job {
    Events(Batch),
    /// The events of a large batch, from this one on.
    Rest(Batch, usize),
    /// An event that ends the run, once those before it have been taken in.
    Fail(Batch, Problem),
    Wake,
    End,
}

/// What an operator does with a tombstone whose fields it cannot read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum OnTombstone {
    /// Pass the tombstone on in its turn. The operator holds nothing that it could overtake.
    Pass,
    /// Pass the tombstone on behind the held records of its key. That also goes for a tombstone that the operator can place.
    Follow,
    /// Take the tombstone for a bad event, since the operator gives a ranking and not the records that came in.
    Reject,
}

/// A built-in transform. It cuts batches to fit the budget, runs the extractor unless another thread has, and steps the
/// machine, sending each block of output as soon as it is full.
pub(crate) struct Operator {
    extractor: Arc<dyn Extract>,
    machine: Box<dyn Machine>,
    outbox: Outbox,
    hints: Hints,
    years: Years,
    /// A snapshot's budget stays in force until the next snapshot, so that a replay is exact on any machine.
    whole_budget: usize,
    configured_budget: usize,
    share: Share,
    /// Its share of the whole.
    budget: usize,
    now: Now,
    jobs: VecDeque<Job>,
    is_advancing: bool,
    has_ended: bool,
    /// Whether it fails at the end if no event had any of the keys.
    needs_keys: bool,
    on_tombstone: OnTombstone,
    /// Reported once what left before it has been taken.
    failure: Option<Error>,
    load_encoding: LoadEncoding,
}

impl Operator {
    pub fn new(
        extractor: impl Extract + 'static,
        machine: impl Machine + 'static,
        mut outbox: Outbox,
        budget: usize,
        load_encoding: LoadEncoding,
    ) -> Operator {
        let extractor: Arc<dyn Extract> = Arc::new(extractor);
        outbox.extractor = Some(extractor.clone());
        Operator {
            hints: Hints::new(extractor.watched()),
            extractor,
            machine: Box::new(machine),
            outbox,
            years: Years::default(),
            budget,
            whole_budget: budget,
            configured_budget: budget,
            share: Share::WHOLE,
            now: Now::default(),
            jobs: VecDeque::new(),
            is_advancing: false,
            has_ended: false,
            needs_keys: false,
            on_tombstone: OnTombstone::Pass,
            failure: None,
            load_encoding,
        }
    }

    /// For an operator that gives nothing before its end: there, a mistyped key would pass for a sorted result.
    pub fn needing_keys(self, needs_keys: bool) -> Operator {
        Operator { needs_keys, ..self }
    }

    pub fn on_tombstone(self, on_tombstone: OnTombstone) -> Operator {
        Operator { on_tombstone, ..self }
    }

    async fn run(&mut self, job: Job, now: Now, output: &mut dyn Output) -> Result<()> {
        self.now = Now { wall: now.wall, waited: now.waited.max(self.now.waited) };
        self.outbox.wall = now.wall;
        self.jobs.push_back(job);
        while let Some((port, batch)) = self.poll()? {
            output.send(port, batch).await?;
        }
        Ok(())
    }

    /// The next piece of output, which is about one block at most.
    fn poll(&mut self) -> Result<Option<(Port, Batch)>> {
        while !self.outbox.is_full() {
            if self.is_advancing {
                let progress = self.machine.advance(&mut self.outbox);
                self.is_advancing = matches!(progress, Ok(Progress::More));
                if let Err(error) = progress {
                    self.jobs.clear();
                    self.failure = Some(error);
                }
            } else if !self.jobs.is_empty() && self.machine.is_overtaken(self.now) {
                self.machine.begin(Input::End, self.now);
                self.is_advancing = true;
            } else if let Some(job) = self.jobs.pop_front() {
                self.begin(job);
            } else {
                if self.has_ended {
                    self.outbox.release_tombstones();
                }
                self.outbox.flush();
                break;
            }
        }
        if let Some(piece) = self.outbox.take() {
            return Ok(Some(piece));
        }
        if self.has_ended {
            self.outbox.summarize();
        }
        self.failure.take().map_or(Ok(None), Err)
    }

    fn begin(&mut self, job: Job) {
        self.has_ended = matches!(job, Job::End);
        let input = match job {
            Job::Rest(batch, first) => {
                let piece = piece(&batch, first, self.budget);
                if first + piece.len() < batch.len() {
                    self.jobs.push_front(Job::Rest(batch, first + piece.len()));
                }
                return self.jobs.push_front(Job::Events(piece));
            }
            Job::Fail(batch, problem) => {
                self.outbox.counts.received += 1;
                self.failure = self.outbox.reject(batch.event(0), &problem).err();
                // What is held may still be asked for, and another bad event must not stop that.
                self.outbox.policy.on_error = OnError::Drop;
                return self.jobs.clear();
            }
            Job::Events(batch) if batch.is_empty() => Input::Wake,
            Job::Events(mut batch) => {
                let mut extracted = extracted(&self.extractor, &mut batch, self.now.wall, &mut self.years);
                for (index, skip) in extracted.skips.iter_mut().filter(|_| self.on_tombstone != OnTombstone::Reject) {
                    if matches!(skip, Skip::Bad(_)) && batch.event(*index).is_tombstone() {
                        *skip = Skip::Tombstone;
                    }
                }
                let is_fatal =
                    |skip: &Skip| matches!(skip, Skip::Bad(problem) if self.outbox.fate_of(problem) == OnError::Fail);
                if let Some((index, Skip::Bad(problem))) =
                    extracted.skips.extract_if(.., |(_, skip)| is_fatal(skip)).next()
                {
                    self.jobs.push_front(Job::Fail([batch.event(index)].into_iter().collect(), problem));
                    return self.jobs.push_front(Job::Events(batch.iter().take(index).collect()));
                }
                self.outbox.receive(&batch);
                if self.on_tombstone == OnTombstone::Follow && batch.has_records() {
                    self.outbox.watch_keys(&batch, self.budget / 2);
                }
                self.hints.observe(&batch, &extracted.seen, self.now.waited);
                if let Some(unread) = &extracted.unread {
                    self.outbox.skip_values(unread.count, batch.event(unread.index), &unread.problem);
                }
                Input::Events(batch, extracted)
            }
            Job::Wake => Input::Wake,
            Job::End => Input::End,
        };
        if let Some(lack) = (self.has_ended && self.needs_keys).then(|| self.hints.lack_of_keys()).flatten() {
            let allow = "to take such events as they come, set lenient_paths = true";
            return self.failure = Some(Error::Failed(format!("{}: {lack} ({allow})", self.name())));
        }
        self.hints.warn(&self.outbox.counts.name, self.now.waited, self.has_ended);
        self.machine.begin(input, self.now);
        self.is_advancing = true;
    }
}

#[async_trait]
impl Transform for Operator {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        let job = if fits(&batch, self.budget) { Job::Events(batch) } else { Job::Rest(batch, 0) };
        self.run(job, now, output).await
    }

    async fn wake(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        self.run(Job::Wake, now, output).await
    }

    async fn finish(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        self.run(Job::End, now, output).await
    }

    fn deadline(&self) -> Option<Duration> {
        self.machine.deadline().into_iter().chain(self.hints.deadline()).min()
    }

    fn name(&self) -> &str {
        &self.outbox.counts.name
    }

    fn counts(&self) -> Vec<Counts> {
        let mut counts = self.outbox.totals();
        self.machine.measure(&mut counts);
        counts.held_bytes += self.outbox.footprint() as u64;
        counts.budget = if self.machine.has_budget() { self.whole_budget as u64 } else { 0 };
        vec![counts]
    }

    fn preparer(&self) -> Option<Preparer> {
        Some(Preparer(vec![Lookahead { extractor: self.extractor.clone(), budget: self.configured_budget }]))
    }

    fn set_share(&mut self, share: Share) {
        if self.machine.has_budget() {
            (self.share, self.budget) = (share, share.of(self.whole_budget));
            self.machine.set_budget(self.budget);
        }
    }

    fn can_snapshot(&self) -> bool {
        true
    }

    fn snapshot(&mut self, out: &mut dyn Write) -> Result<()> {
        saving(|| {
            out.put_u64(SNAPSHOT_FORMAT)?;
            out.put_len(self.configured_budget)?;
            out.put_duration(self.now.waited)?;
            out.put_len(self.years.previous.len())?;
            self.years.previous.iter().try_for_each(|time| out.put_option(*time))?;
            out.put_u64(self.share.0)?;
            self.outbox.tombstones.save(&mut SnapshotWriter { out, contexts: &mut Contexts::default() })
        })?;
        self.machine.save(&mut SnapshotWriter { out, contexts: &mut Contexts::default() })
    }

    fn restore(&mut self, input: &mut dyn Read) -> Result<()> {
        let format = loading(|| {
            let format = input.get_u64()?;
            if !(1..=SNAPSHOT_FORMAT).contains(&format) {
                return Err(damaged(
                    "it is in a format that this version does not know; use the version that wrote it",
                ));
            }
            self.whole_budget = input.get_u64()?.try_into().unwrap_or(usize::MAX);
            self.now.waited = input.get_duration()?;
            self.years.previous = input.get_list(Get::get_option)?;
            self.share = if format >= 3 { Share(input.get_u64()?) } else { Share::WHOLE };
            let (contexts, load_encoding) = (&mut Contexts::default(), self.load_encoding);
            let own = &mut SnapshotReader { input, contexts, load_encoding, format, renew_key: None };
            self.outbox.tombstones = if format >= 3 { Tombstones::load(own)? } else { Tombstones::default() };
            Ok(format)
        })?;
        let (contexts, load_encoding) = (&mut Contexts::default(), self.load_encoding);
        let renew = |key: &[u8]| self.extractor.renew_key(key);
        let renew_key = (format < 3).then_some(&renew as &dyn Fn(&[u8]) -> Vec<u8>);
        self.machine
            .load(&mut SnapshotReader { input, contexts, load_encoding, format, renew_key }, self.whole_budget)?;
        self.budget = self.whole_budget;
        self.set_share(self.share);
        Ok(())
    }
}
