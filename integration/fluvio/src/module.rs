//! Feeds the engine's batches to the transforms, each once and with none missing.

use std::mem;
use std::pin::pin;
use std::task::{Context, Poll, Waker};

use streamsort::{Batch, Environment, Error, Now, Record, Result, Transform};

use crate::outbox::Outbox;
use crate::params::Params;
use crate::protocol::{Failure, Input};
use crate::wire::{self, WireRecord};

/// The value of the record that releases everything. Spaces in it do not matter.
const FLUSH: &[u8] = br#"{"streamsort":"flush"}"#;

pub struct Module {
    params: Params,
    chain: Box<dyn Transform>,
    outbox: Outbox,
    place: Place,
    last_answer: Vec<u8>,
    /// Once set, it is the answer to every call.
    failure: Option<Failure>,
}

/// What is known of the batches so far.
///
/// When a fetch is full, the broker drops the last answer and feeds that batch again, at the same offset. A source
/// connector, though, feeds every record at offset 0.
enum Place {
    Start,
    /// One batch has come, at offset 0, and then `copies` of it: repeats, or a connector's equal records.
    AtZero {
        time: i64,
        records: Vec<u8>,
        end: i64,
        copies: usize,
    },
    InLog {
        base_offset: i64,
        end: i64,
    },
    InConnector,
}

impl Module {
    pub fn new(params: Params) -> Result<Module, String> {
        let chain = chain(&params).map_err(|error| error.to_string())?;
        let outbox = Outbox::new(params.max_bytes);
        Ok(Module { params, chain, outbox, place: Place::Start, last_answer: Vec::new(), failure: None })
    }

    pub fn answer(&mut self, input: Input<'_>) -> &[u8] {
        if !self.note_repeat(input) {
            let flushed = self.failure.is_none() && self.accept(input).unwrap_or_else(|error| self.fail(input, &error));
            let mut answer = self.outbox.take(mem::take(&mut self.last_answer));
            if let Some(filler) = self.params.filler.as_ref().filter(|_| answer.is_empty()) {
                answer.push(WireRecord { time_delta: 0, key: None, value: filler.as_bytes() });
            }
            if let (true, more @ 1..) = (flushed, self.outbox.answers_waiting()) {
                tracing::warn!(
                    "the flush is larger than `max_bytes`; {more} more, each in a batch of its own, will end it"
                );
            }
            self.last_answer = answer.seal(self.failure.as_ref());
        }
        &self.last_answer
    }

    fn note_repeat(&mut self, input: Input<'_>) -> bool {
        match &mut self.place {
            Place::InLog { base_offset, .. } => input.base_offset == *base_offset,
            Place::AtZero { time, records, copies, .. }
                if input == (Input { base_offset: 0, time: *time, records }) =>
            {
                // A connector's copy is passed on by the repeated answer, unless that is empty and the record was held.
                let was_held = wire::entries(&self.last_answer).is_some_and(|answer| {
                    answer.iter().all(|entry| Some(entry.value) == self.params.filler.as_deref().map(str::as_bytes))
                });
                *copies += usize::from(was_held);
                true
            }
            _ => false,
        }
    }

    /// Takes in a batch that is not a repeat, and says whether it asked for a flush.
    fn accept(&mut self, input: Input<'_>) -> Result<bool> {
        let entries = entries(input)?;
        let Input { base_offset, time, .. } = input;
        let end = base_offset.saturating_add(entries.len() as i64);
        self.place = match (mem::replace(&mut self.place, Place::InConnector), base_offset) {
            (Place::Start, 0) => Place::AtZero { time, records: input.records.to_vec(), end, copies: 0 },
            (Place::AtZero { time, records, copies, .. }, 0) => {
                let first = Input { base_offset, time, records: &records };
                for _ in 0..copies {
                    self.feed(first, &self::entries(first)?)?;
                }
                Place::InConnector
            }
            (Place::InConnector, _) => Place::InConnector,
            (Place::AtZero { end: expected, .. } | Place::InLog { end: expected, .. }, _)
                if base_offset > expected && self.params.check_offsets =>
            {
                return Err(skipped(expected, base_offset));
            }
            _ => Place::InLog { base_offset, end },
        };
        self.feed(input, &entries)
    }

    fn feed(&mut self, input: Input<'_>, entries: &[WireRecord<'_>]) -> Result<bool> {
        let mut events = Batch::new();
        let mut flushed = false;
        for (index, entry) in entries.iter().enumerate() {
            if is_flush(entry.value) {
                self.process(mem::take(&mut events))?;
                at_once(self.chain.finish(Now::default(), &mut self.outbox))?;
                self.chain = chain(&self.params)?;
                flushed = true;
            } else {
                let offset = input.base_offset.checked_add(index as i64);
                events.push_record(Record { time: entry.time(input.time), offset, key: entry.key, value: entry.value });
            }
        }
        self.process(events)?;
        Ok(flushed)
    }

    fn process(&mut self, events: Batch) -> Result<()> {
        at_once(self.chain.process(events, Now::default(), &mut self.outbox))
    }

    fn fail(&mut self, input: Input<'_>, error: &Error) -> bool {
        // Fluvio's consumer hides errors unless its retries are off, so the broker's log gets it too.
        tracing::error!("stopped at offset {}: {error}", input.base_offset);
        self.failure = Some(Failure { reason: error.to_string(), offset: input.base_offset });
        false
    }
}

fn chain(params: &Params) -> Result<Box<dyn Transform>> {
    let mut environment = Environment::default();
    environment.has_clock = false;
    environment.has_disk = false;
    environment.can_route = false;
    streamsort::from_toml_in(&params.config, &environment)
}

fn entries(input: Input<'_>) -> Result<Vec<WireRecord<'_>>> {
    wire::entries(input.records)
        .ok_or_else(|| Error::Failed("the batch is malformed; check what produced it".to_owned()))
}

fn is_flush(value: &[u8]) -> bool {
    value.len() <= 2 * FLUSH.len() && value.iter().filter(|byte| !byte.is_ascii_whitespace()).eq(FLUSH)
}

fn skipped(from: i64, to: i64) -> Error {
    Error::Failed(format!(
        "offsets {from} to {} never came. The broker skips its backlog when a module returns nothing for the end of a \
         segment: set `filler`. If a filter earlier in the chain removed them, set `check_offsets` to false",
        to - 1
    ))
}

/// The transforms only ever wait for their output, and the outbox is always ready.
fn at_once(work: impl Future<Output = Result<()>>) -> Result<()> {
    match pin!(work).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(outcome) => outcome,
        Poll::Pending => Err(Error::Failed("a transform tried to wait, which a module cannot".to_owned())),
    }
}
