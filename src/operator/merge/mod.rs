//! `merge`: gathers inputs that are each sorted already.

mod options;

use std::sync::Arc;

use crate::error::{Error, Result};
use crate::event::{Batch, Counts, Event};
use crate::key::Column;
use crate::spill::Tournament;
use crate::time::{Nanos, Years};
use crate::transform::hints::Hints;
use crate::transform::{BatchCursor, Extract, Extracted, Outbox, Policy, Port, Preparer, extracted};

pub(crate) use self::options::{OPTIONS, transform_type};

fn out_of_order(event: Event<'_>) -> Error {
    Error::Failed(format!(
        "merge: {}: the event is out of order, and each input must be sorted by the same keys; use `streamsort sort`",
        event.place()
    ))
}

/// Checks that each input is sorted, where they are too many to read side by side and come one after another.
#[derive(Default)]
pub(super) struct OrderCheck {
    file: usize,
    last_key: Vec<u8>,
}

impl OrderCheck {
    pub fn check(&mut self, batch: &Batch, extracted: &Extracted) -> Result<()> {
        // A skipped event has no key.
        for (event, key) in batch
            .iter()
            .zip(0..)
            .map(|(event, index)| (event, extracted.keys.get(index)))
            .filter(|(_, key)| !key.is_empty())
        {
            let file = event.file().map_or(0, |file| file.number);
            if std::mem::replace(&mut self.file, file) == file && key < &self.last_key[..] {
                return Err(out_of_order(event));
            }
            key.clone_into(&mut self.last_key);
        }
        Ok(())
    }
}

#[derive(Default)]
struct MergeInput {
    batch: Batch,
    keys: Column,
    cursor: BatchCursor,
    /// The index of the event that is next to leave, and its key's prefix.
    head: Option<(usize, u128)>,
    has_ended: bool,
}

impl MergeInput {
    fn prefix(&self) -> u128 {
        self.head.map_or(u128::MAX, |(_, prefix)| prefix)
    }
}

/// Ties go to the earlier input.
fn precedes(inputs: &[MergeInput], a: usize, b: usize) -> bool {
    match (inputs[a].head, inputs[b].head) {
        (Some((first, _)), Some((second, _))) => (inputs[a].keys.get(first), a) < (inputs[b].keys.get(second), b),
        (first, _) => first.is_some(),
    }
}

pub(crate) enum MergeState {
    Output(Port, Batch),
    /// Nothing more can leave until this input has been supplied.
    Need(usize),
    Done,
}

/// Merges inputs that are read side by side. Call [`Merger::poll`], and give it what that asks for.
pub(crate) struct Merger {
    reader: Arc<dyn Extract>,
    years: Years,
    inputs: Vec<MergeInput>,
    /// `None` until every input has its first head.
    tournament: Option<Tournament>,
    /// The input that is looking for its head.
    stepping: usize,
    /// The key of the last event that left. It came from the input that is stepping.
    last_key: Vec<u8>,
    outbox: Outbox,
    hints: Hints,
}

impl Merger {
    pub fn new(reader: Arc<dyn Extract>, policy: Policy, inputs: usize) -> Merger {
        let (outbox, hints) = (Outbox::new("merge", "merge", policy), Hints::new(reader.watched()));
        Merger {
            reader,
            years: Years::default(),
            inputs: (0..inputs).map(|_| MergeInput::default()).collect(),
            tournament: None,
            stepping: 0,
            last_key: Vec::new(),
            outbox,
            hints,
        }
    }

    pub fn preparer(&self) -> Preparer {
        Preparer::of(self.reader.clone())
    }

    /// Gives the input that was needed its next batch, or `None` at its end.
    pub fn supply(&mut self, batch: Option<Batch>, wall: Nanos) {
        self.outbox.wall = wall;
        self.inputs[self.stepping] = match batch {
            None => MergeInput { has_ended: true, ..MergeInput::default() },
            Some(mut batch) => {
                let mut extracted = extracted(&self.reader, &mut batch, wall, &mut self.years);
                self.outbox.receive(&batch);
                self.hints.observe(&batch, &extracted.seen, Default::default());
                MergeInput {
                    cursor: BatchCursor::new(batch.len(), &mut extracted),
                    batch,
                    keys: extracted.keys,
                    head: None,
                    has_ended: false,
                }
            }
        };
    }

    pub fn poll(&mut self) -> Result<MergeState> {
        loop {
            if let Some((port, batch)) = self.outbox.take() {
                return Ok(MergeState::Output(port, batch));
            }
            let Some(input) = self.inputs.get_mut(self.stepping) else {
                self.hints.warn("merge", Default::default(), true);
                self.outbox.summarize();
                return Ok(MergeState::Done);
            };
            input.head = input
                .cursor
                .next_good(&input.batch, &mut self.outbox)?
                .map(|index| (index, input.keys.prefix(index, 0).0));
            match input.head {
                Some((index, _)) if input.keys.get(index) < &self.last_key[..] => {
                    self.hints.warn("merge", Default::default(), true);
                    return Err(out_of_order(input.batch.event(index)));
                }
                None if self.outbox.is_full() => {}
                None if !input.has_ended => return Ok(MergeState::Need(self.stepping)),
                _ => self.emit_least(),
            }
        }
    }

    /// Makes ready what has left so far, before a wait for input.
    pub fn flush(&mut self) -> Option<(Port, Batch)> {
        self.outbox.flush();
        self.outbox.take()
    }

    /// Goes on once the stepping input has its head, or has ended.
    fn emit_least(&mut self) {
        let compare = |a, b| precedes(&self.inputs, a, b);
        match &mut self.tournament {
            Some(tournament) => tournament.replay(self.inputs[self.stepping].prefix(), compare),
            None if self.stepping + 1 < self.inputs.len() => return self.stepping += 1,
            None => self.tournament = Some(Tournament::new(self.inputs.iter().map(MergeInput::prefix), compare)),
        }
        self.stepping = self.tournament.as_ref().and_then(Tournament::winner).unwrap_or(0);
        let input = &self.inputs[self.stepping];
        let Some((index, _)) = input.head else {
            self.stepping = self.inputs.len();
            return self.outbox.flush();
        };
        self.outbox.emit(input.batch.event(index));
        self.last_key.clear();
        self.last_key.extend_from_slice(input.keys.get(index));
    }

    pub fn counts(&self) -> Counts {
        self.outbox.totals()
    }
}
