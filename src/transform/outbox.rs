//! Where a machine puts what leaves it. Every event that is not placed passes here, to be counted and warned of.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Arc;
use std::time::Duration;

use super::tombstones::Tombstones;
use super::{ErrorRecord, Extract, OnError, OnFalse, OnLate, Policy, Skip};
use crate::error::{Error, Result};
use crate::event::{Batch, BlockPool, Code, Counts, Event, Field, Path, Placement, Problem};
use crate::key::group;
use crate::progress::Senders;
use crate::time::{Nanos, RateLimit};

/// One of a transform's outputs.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Port {
    /// The next transform, or the pipeline's result.
    Main,
    /// Late events, unchanged, with `on_late = "route"`. A filter's `on_false = "route"` sends here too.
    Late,
    /// Error records, with `on_error = "route"`.
    Errors,
}

impl Port {
    pub(crate) const ALL: [Port; 3] = [Port::Main, Port::Late, Port::Errors];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Port::Main => "main",
            Port::Late => "late",
            Port::Errors => "errors",
        }
    }
}

/// Of each kind of warning, this many come at once, and then one for each interval.
const FIRST_WARNINGS: u64 = 3;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

/// The batches that a machine is filling for each output, and its counts.
pub(crate) struct Outbox {
    pub counts: Counts,
    pub policy: Policy,
    /// The machine's clock, which paces the warnings.
    pub wall: Nanos,
    /// The extractor that names the sender of a bad event.
    pub(super) extractor: Option<Arc<dyn Extract>>,
    pub(super) tombstones: Tombstones,
    filling: [Batch; 3],
    ready: VecDeque<(Port, Batch)>,
    warned: BTreeMap<&'static str, RateLimit>,
    /// The limits on lines that say who is no longer waited for, and who is.
    informed: [RateLimit; 2],
}

impl Outbox {
    pub fn new(name: &str, kind: &'static str, policy: Policy) -> Outbox {
        let counts = Counts { name: name.to_owned(), kind, ..Counts::default() };
        let pool = BlockPool::default();
        let filling = Port::ALL.map(|_| Batch::in_pool(Some(&pool)));
        let informed = [(); 2].map(|()| RateLimit::new(FIRST_WARNINGS, WARNING_INTERVAL));
        Outbox {
            counts,
            policy,
            wall: 0,
            extractor: None,
            tombstones: Tombstones::default(),
            filling,
            ready: VecDeque::new(),
            warned: BTreeMap::new(),
            informed,
        }
    }

    /// Counts a batch as received. What leaves next takes its blocks from the same pool.
    pub fn receive(&mut self, batch: &Batch) {
        self.counts.received += batch.len() as u64;
        if batch.pool.is_some() {
            self.filling.iter_mut().for_each(|filling| filling.pool.clone_from(&batch.pool));
        }
    }

    /// The counts, in which whatever was not set aside was placed.
    pub fn totals(&self) -> Counts {
        let Counts { received, bypassed, late, errors, .. } = self.counts;
        Counts { placed: received.saturating_sub(bypassed + late + errors), ..self.counts.clone() }
    }

    /// Whether the machine should stop for now.
    #[inline]
    pub fn is_full(&self) -> bool {
        !self.ready.is_empty()
    }

    #[inline(always)]
    pub fn emit(&mut self, event: Event<'_>) {
        if self.tombstones.is_empty() { self.push_main(event) } else { self.leave(event, true) }
    }

    #[inline(always)]
    fn push_main(&mut self, event: Event<'_>) {
        self.counts.emitted += 1;
        self.push(Port::Main, event);
    }

    /// Notes that an event will not be emitted, so that no tombstone waits for it.
    #[inline]
    fn forget(&mut self, event: Event<'_>) {
        if !self.tombstones.is_empty() {
            self.leave(event, false);
        }
    }

    #[inline(never)]
    fn leave(&mut self, event: Event<'_>, is_emitted: bool) {
        let (is_free, freed) = self.tombstones.leave(event, is_emitted);
        if is_emitted && is_free {
            self.push_main(event);
        }
        freed.iter().for_each(|tombstone| self.push_main(tombstone.as_event()));
    }

    /// Counts an event that `unique` leaves out.
    pub fn drop_repeat(&mut self, event: Event<'_>) {
        self.counts.duplicates += 1;
        self.forget(event);
    }

    /// Has the tombstones of a batch wait for the records of their keys. That may take `budget`.
    pub(super) fn watch_keys(&mut self, batch: &Batch, budget: usize) {
        for event in batch.iter() {
            if !self.tombstones.enter(event, budget) {
                self.warn("tombstone", || {
                    format!(
                        "{}: too many keys are held to keep this tombstone behind its own; raise memory_limit",
                        event.place()
                    )
                });
            }
        }
    }

    pub(super) fn release_tombstones(&mut self) {
        self.tombstones.drain().for_each(|tombstone| self.push_main(tombstone.as_event()));
    }

    /// The memory that it takes to keep tombstones in place.
    pub fn footprint(&self) -> usize {
        self.tombstones.footprint()
    }

    /// Emits a whole batch without copying it.
    pub fn emit_batch(&mut self, batch: Batch) {
        self.seal(Port::Main);
        self.counts.emitted += batch.len() as u64;
        self.ready.extend((!batch.is_empty()).then_some((Port::Main, batch)));
    }

    #[inline(always)]
    fn push(&mut self, port: Port, event: Event<'_>) {
        self.filling[port as usize].push(event);
        if self.filling[port as usize].is_full() {
            self.seal(port);
        }
    }

    #[inline(never)]
    fn seal(&mut self, port: Port) {
        let filling = &mut self.filling[port as usize];
        if !filling.is_empty() {
            let next = Batch::in_pool(filling.pool.as_ref());
            self.ready.push_back((port, std::mem::replace(filling, next)));
        }
    }

    /// Makes ready what has been begun.
    pub fn flush(&mut self) {
        Port::ALL.into_iter().for_each(|port| self.seal(port));
    }

    pub fn take(&mut self) -> Option<(Port, Batch)> {
        self.ready.pop_front()
    }

    pub fn skip(&mut self, event: Event<'_>, skip: Skip) -> Result<()> {
        match skip {
            Skip::Bad(problem) => return self.reject(event, &problem),
            Skip::Tombstone => self.emit(event),
            Skip::Bypass => match self.policy.on_false {
                OnFalse::Forward => self.emit(event),
                OnFalse::Route => {
                    self.push(Port::Late, event);
                    self.warn("false", || {
                        format!("{} fails the condition, and was sent to the late output", event.place())
                    });
                }
                OnFalse::Drop => {}
            },
        }
        self.counts.bypassed += 1;
        Ok(())
    }

    pub fn fate_of(&self, problem: &Problem) -> OnError {
        if problem.code == Code::AmbiguousDate { OnError::Fail } else { self.policy.on_error }
    }

    /// Applies `on_error`.
    #[cold]
    pub fn reject(&mut self, event: Event<'_>, problem: &Problem) -> Result<()> {
        let code = problem.code.name();
        let describe = || format!("{}: {} ({code})", event.place(), problem.message);
        self.counts.errors += 1;
        *self.counts.error_codes.entry(code).or_default() += 1;
        self.counts.first_error.get_or_insert_with(describe);
        let fate = match self.fate_of(problem) {
            OnError::Fail => return Err(Error::Failed(format!("{}: {}", self.counts.name, describe()))),
            OnError::Forward => {
                self.emit(event);
                "passed on at once"
            }
            OnError::Route => {
                let (category, message, path) = (problem.code.category(), &*problem.message, problem.path.as_deref());
                let error = ErrorRecord { category, code, message, transform: Some(&self.counts.name), path };
                self.push(Port::Errors, error.of(event, self.wall).as_event());
                self.forget(event);
                "sent to the errors output"
            }
            OnError::Drop => {
                self.counts.dropped += 1;
                self.forget(event);
                "dropped"
            }
        };
        let sender = self.naming(event);
        self.warn(code, || {
            format!("{}: {}; the event{} was {fate} ({code})", event.place(), problem.message, sender())
        });
        Ok(())
    }

    /// What gives the words that name an event's sender, such as ` from "web-1"`. That reads the event again.
    pub fn naming<'a>(&self, event: Event<'a>) -> impl FnOnce() -> String + use<'a> {
        let extractor = self.extractor.clone();
        move || extractor.map_or(String::new(), |extractor| group::from_sender(&extractor.sender_of(event)))
    }

    /// Counts and logs what has become of senders. `of_group` names a scope.
    pub fn tell_of(&mut self, senders: &mut Senders, holds_events: bool, of_group: impl Fn(u32) -> String) {
        self.counts.sources_forgotten += take(&mut senders.given_up);
        for notice in senders.notices.drain(..).filter(|notice| holds_events || !notice.is_wait) {
            let line = || format!("{}{} {}", notice.who, of_group(notice.scope), notice.what);
            if notice.is_warning {
                self.warn("source", line);
            } else {
                let limit = &mut self.informed[usize::from(notice.is_wait)];
                limit.inform_at(self.wall, || format!("{}: {}", self.counts.name, line()));
            }
        }
    }

    /// Counts values that an aggregate could not read. `event` had the first of them.
    #[cold]
    pub fn skip_values(&mut self, count: u64, event: Event<'_>, problem: &Problem) {
        self.counts.skipped_values += count;
        let others = if count > 1 { format!(", as were {} more", count - 1) } else { String::new() };
        self.warn("value", || format!("{}: {}; it was left out of its total{others}", event.place(), problem.message));
    }

    /// Applies `on_late`. `owner` names its group and source, and `cause` says why it is late and what would help.
    #[cold]
    pub fn late(
        &mut self,
        event: Event<'_>,
        by: Option<Duration>,
        owner: impl FnOnce() -> String,
        cause: impl FnOnce() -> String,
    ) {
        self.counts.late += 1;
        by.into_iter().for_each(|by| self.counts.lateness.record(by, 1));
        let fate = match self.policy.on_late {
            OnLate::Forward => {
                self.emit(event);
                "passed on at once, out of order"
            }
            OnLate::Flag => {
                self.emit(event.with_field(&Path::field("late"), &Field::Bool(true), Placement::Last, &mut Vec::new()));
                "flagged and passed on at once"
            }
            OnLate::Clamp => {
                self.emit(event);
                "given the last key released and passed on"
            }
            OnLate::Reopen => "kept for a further result of its window",
            OnLate::Route => {
                self.push(Port::Late, event);
                self.forget(event);
                "sent to the late output"
            }
            OnLate::Drop => {
                self.counts.dropped += 1;
                self.forget(event);
                "dropped"
            }
        };
        self.warn("late", || format!("{}: a late event{} was {fate}; {}", event.place(), owner(), cause()));
    }

    /// Warns at a limited rate for each `kind`.
    pub fn warn(&mut self, kind: &'static str, message: impl FnOnce() -> String) {
        let limit = self.warned.entry(kind).or_insert_with(|| RateLimit::new(FIRST_WARNINGS, WARNING_INTERVAL));
        limit.warn_at(self.wall, || format!("{}: {}", self.counts.name, message()));
    }

    /// At the end, gives the totals that the limit on warnings has hidden.
    pub fn summarize(&mut self) {
        if self.warned.values_mut().map(|limit| take(&mut limit.suppressed)).sum::<u64>() > 0 {
            let Counts { name, received, error_codes, .. } = &self.counts;
            let totals = [
                ("late", self.counts.late),
                ("released early", self.counts.forced_releases),
                ("out of turn", self.counts.out_of_turn),
                ("missing in gaps", self.counts.gaps),
                ("jumps", self.counts.jumps),
                ("values skipped in totals", self.counts.skipped_values),
            ];
            let totals = totals.into_iter().chain(error_codes.clone());
            let totals: Vec<String> =
                totals.filter(|(_, count)| *count > 0).map(|(kind, count)| format!("{count} {kind}")).collect();
            if !totals.is_empty() {
                tracing::warn!("{name}: of {received} events in all: {}", totals.join(", "));
            }
        }
    }
}
