//! Makes one nearly ordered stream of several, by always taking from the one that is furthest behind.
//!
//! The result is no more out of order than the worst of them, as long as none is passed over while it is empty. Each input is a
//! sender, and [`Senders`] says how long an empty one is waited for. Meanwhile the others stay unread, where they cost no memory.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::metrics::Flow;
use crate::event::Batch;
use crate::key::{Column, encode, group};
use crate::progress::{ALL, NOWHERE, Rules, Senders};
use crate::time::{Now, RateLimit, Years, nanos};
use crate::transform::{Extract, extracted};

/// If nothing could be taken for this long, more may have piled up behind the events that wait.
const STALL: Duration = Duration::from_secs(1);
const REPORT_EVERY: Duration = Duration::from_millis(200);

pub(crate) struct Interleaver {
    pub keys: Arc<dyn Extract>,
    years: Years,
    inputs: Vec<Input>,
    senders: Senders,
    started: Instant,
    /// When it last was not held up, when it was last asked, and when it last showed its senders.
    flowed: Instant,
    asked: Instant,
    reported: Option<Instant>,
    notices: RateLimit,
    flow: Arc<Flow>,
}

/// What a source knows of an input that has nothing at hand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Supply {
    /// The input has more, which cannot be read yet.
    More,
    /// All that was written has been read.
    Dry,
    Ended,
}

/// One input's events that have not been passed on.
struct Input {
    name: Vec<u8>,
    batch: Batch,
    keys: Column,
    next: usize,
    supply: Supply,
    /// Whether what it gives may have lain unread. Old events then say nothing of whether its writer is still there.
    has_piled_up: bool,
    is_met: bool,
}

impl Input {
    fn is_empty(&self) -> bool {
        self.next == self.batch.len()
    }
}

impl Interleaver {
    /// Makes an interleaver that shows its senders in `flow`.
    pub fn new(
        keys: Arc<dyn Extract>,
        rules: Rules,
        names: impl Iterator<Item = String>,
        flow: Arc<Flow>,
    ) -> Interleaver {
        let input = |shown: String| {
            let (mut name, batch, keys) = (Vec::new(), Batch::new(), Column::default());
            group::write_text(shown.as_bytes(), &mut name);
            Input { name, batch, keys, next: 0, supply: Supply::Dry, has_piled_up: true, is_met: false }
        };
        let (inputs, now) = (names.map(input).collect::<Vec<_>>(), Instant::now());
        let mut senders = Senders::new(rules, usize::MAX);
        // With no time to go by, each is waited for from the start.
        senders.set_time(Now::new(SystemTime::now(), Duration::ZERO));
        inputs.iter().filter(|_| !rules.is_timed).for_each(|input| senders.note(ALL, &input.name, NOWHERE, false));
        senders.commit();
        let (years, notices) = (Years::default(), RateLimit::new(3, Duration::from_secs(10)));
        Interleaver {
            keys,
            years,
            inputs,
            senders,
            started: now,
            flowed: now,
            asked: now,
            reported: None,
            notices,
            flow,
        }
    }

    pub fn is_empty(&self, input: usize) -> bool {
        self.inputs[input].is_empty()
    }

    pub fn supply(&self, input: usize) -> Supply {
        self.inputs[input].supply
    }

    pub fn has_events(&self) -> bool {
        !self.inputs.iter().all(Input::is_empty)
    }

    /// Reads the clocks, and notes what has piled up while nothing was taken.
    fn tick(&mut self) -> Now {
        let at = Instant::now();
        let was_away = at.duration_since(std::mem::replace(&mut self.asked, at)) >= STALL;
        if was_away || at.duration_since(self.flowed) >= STALL {
            self.inputs.iter_mut().for_each(|input| input.has_piled_up |= !input.is_empty());
        }
        let now = Now::new(SystemTime::now(), at.duration_since(self.started));
        self.senders.set_time(now);
        now
    }

    /// Gives an empty input its next events.
    pub fn fill(&mut self, input: usize, mut batch: Batch) {
        let (now, rules) = (self.tick(), self.senders.rules);
        let keys = extracted(&self.keys, &mut batch, now.wall, &mut self.years).keys;
        let (input, mut keyed) =
            (&mut self.inputs[input], (0..keys.len()).map(|at| keys.prefix(at, 0)).filter(|(_, len)| *len > 0));
        // Within an input, the first key and the last are near enough to the earliest and the latest.
        if let Some(first) = keyed.next() {
            let ends = [first, keyed.next_back().unwrap_or(first)];
            let [first, last] = ends.map(|(key, _)| if rules.is_timed { encode::read_time(key) } else { NOWHERE });
            if !input.has_piled_up || !input.is_met || now.wall - last <= nanos(rules.delay) {
                [first, last].into_iter().for_each(|time| self.senders.note(ALL, &input.name, time, false));
                self.senders.commit();
                input.is_met = true;
            }
        }
        (input.batch, input.keys, input.next) = (batch, keys, 0);
    }

    /// Takes the source's word on an input that is empty.
    pub fn set_supply(&mut self, input: usize, supply: Supply) {
        let input = &mut self.inputs[input];
        input.has_piled_up &= supply == Supply::More;
        if (std::mem::replace(&mut input.supply, supply) == Supply::More) != (supply == Supply::More) {
            self.senders.set_has_more(&input.name, supply == Supply::More);
        }
        if supply == Supply::Ended {
            self.senders.forget(&input.name);
        }
    }

    /// Whether events can be taken now: there are some, and no empty input is waited for.
    pub fn is_ready(&mut self) -> bool {
        let now = self.tick();
        self.senders.expire();
        let is_awaited =
            |input: &Input| input.is_empty() && input.supply != Supply::Ended && self.senders.awaits(&input.name);
        let (is_held_up, has_events) = (self.inputs.iter().any(is_awaited), self.has_events());
        if !(is_held_up && has_events) {
            self.flowed = self.asked;
        }
        let is_stalled = self.asked.duration_since(self.flowed) >= STALL;
        for notice in self.senders.notices.drain(..).filter(|notice| is_stalled || !notice.is_wait) {
            self.notices.inform_at(now.wall, || format!("source: {} {}", notice.who, notice.what));
        }
        if self.reported.is_none_or(|at| self.asked.duration_since(at) >= REPORT_EVERY) {
            self.flow.set_senders(self.senders.report());
            self.reported = Some(self.asked);
        }
        has_events && !is_held_up
    }

    /// When to ask again, if nothing comes.
    pub fn deadline(&self) -> Option<Instant> {
        self.started.checked_add(self.senders.deadline()?)
    }

    /// Moves the least events to `out`, until that is full or an input runs out. An event that has no key is least, so it keeps
    /// its place in its input. `note` is told the input of each.
    pub fn take(&mut self, out: &mut Batch, mut note: impl FnMut(usize)) {
        let mut next: Vec<usize> = self.inputs.iter().map(|input| input.next).collect();
        let head = |index: usize, at: usize| {
            (at < self.inputs[index].batch.len()).then(|| Reverse((self.inputs[index].keys.get(at), index)))
        };
        let mut heads: BinaryHeap<_> = (0..next.len()).filter_map(|index| head(index, next[index])).collect();
        out.pool = self.inputs.iter().find_map(|input| input.batch.pool.clone());
        while let Some(Reverse((_, index))) = heads.pop().filter(|_| !out.is_full()) {
            out.push(self.inputs[index].batch.event(next[index]));
            note(index);
            next[index] += 1;
            let Some(head) = head(index, next[index]) else { break };
            heads.push(head);
        }
        self.inputs.iter_mut().zip(next).for_each(|(input, next)| input.next = next);
    }
}
