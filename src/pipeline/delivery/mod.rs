//! Sinks that confirm what they are sent, and the retrying that they all share.

mod search;
#[cfg(test)]
mod tests;

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::time::{Instant, sleep};

use super::journal::is_disk_full;
use super::journal::undeliverable::DeadLetterWriter;
use super::metrics::Flow;
use super::paced::Paced;
use crate::error::{Error, Result};
use crate::event::{Batch, Encoding, Event};
use search::{Next, Search};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// Requests start at this weight, and each full one that is confirmed lets the next grow. So the time of the next answer can
/// be foreseen, and a stop can tell a slow sink from a dead one.
const FIRST_CAPACITY: usize = 256 << 10;
const GROWTH: u32 = 4;

/// A sink that says what became of each request. It does no retrying, logging or counting of its own.
#[async_trait]
pub(crate) trait ConfirmingSink: Send {
    /// The most that one request may weigh. A request has at least one event, whatever that weighs.
    fn capacity(&self) -> usize;

    /// At most what the event adds to a request, or why this sink can never take it.
    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String>;

    /// One attempt at one request, which is never empty.
    async fn deliver(&mut self, events: &[Event<'_>]) -> Delivery;
}

pub(crate) enum Delivery {
    Confirmed,
    /// The same request is sent again after a pause.
    Retry(String),
    /// The receiver could not write some of it, or any. It may never be able to.
    Unwritten(String),
    /// None of it was taken, but a smaller request may be.
    TooLarge(String),
    /// For good. The events are kept as undeliverable.
    Rejected(String),
    /// The run cannot go on.
    Failed(Error),
}

/// Takes events to one sink, a request at a time, until each is confirmed or kept as undeliverable.
pub(crate) struct RetryingSink {
    sink: Box<dyn ConfirmingSink>,
    /// For messages.
    name: String,
    /// `None` without a `data_dir`.
    dead_letters: Option<DeadLetterWriter>,
    flow: Arc<Flow>,
    capacity: usize,
    /// What `capacity` may grow to.
    ceiling: usize,
    /// How long the answer to a full request may take, going by the last one. Nothing is expected after a failure.
    expected_wait: Duration,
    search: Search,
    needs_witness: bool,
    outage: Paced,
    refusals: Paced,
}

/// Events that the sink will not have, and why not the first.
#[derive(Default)]
struct Refused {
    events: Batch,
    cause: Option<String>,
}

impl Refused {
    fn add(&mut self, event: Event<'_>) {
        match event.origin.encoding() {
            // Their fields depend on a pattern or a header, which is not kept with them.
            Encoding::Text | Encoding::Csv => self.events.push_json(event.json()),
            _ => self.events.push(event),
        }
    }
}

/// Why an attempt has to be followed by another.
enum Setback {
    Passing(String),
    Unwritten(String),
    TooLarge,
}

impl RetryingSink {
    pub fn new(
        sink: Box<dyn ConfirmingSink>,
        name: String,
        dead_letters: Option<DeadLetterWriter>,
        flow: Arc<Flow>,
    ) -> RetryingSink {
        RetryingSink {
            capacity: FIRST_CAPACITY.min(sink.capacity()),
            ceiling: sink.capacity(),
            expected_wait: Duration::ZERO,
            search: Search::default(),
            needs_witness: true,
            sink,
            name,
            dead_letters,
            flow,
            outage: Paced::default(),
            refusals: Paced::default(),
        }
    }

    /// For events that were undeliverable before. There may be no good one among them to be a witness.
    pub fn for_suspects(self) -> RetryingSink {
        RetryingSink { needs_witness: false, ..self }
    }

    /// How many bytes of events are worth having at hand.
    pub fn capacity(&self) -> usize {
        match self.search.reach() {
            1 => self.capacity.saturating_mul(2).min(self.sink.capacity()),
            reach => self.capacity.max(FIRST_CAPACITY).saturating_mul(reach).min(2 * self.sink.capacity()),
        }
    }

    /// Disposes of as many of `events` as fit in one request, and says how many that was. It is none if the request
    /// has to be cut another way, or if `give_up` completed between two attempts.
    pub async fn send<'a>(
        &mut self,
        events: impl Iterator<Item = Event<'a>>,
        give_up: impl Future<Output = ()>,
    ) -> Result<usize> {
        let (mut request, mut refused, mut weight) = (Vec::new(), Refused::default(), 0);
        let (mut events, mut is_full) = (events.peekable(), false);
        while let Some(&event) = events.peek().filter(|_| request.len() + refused.events.len() < self.search.limit()) {
            let weighed = self.sink.weigh(event);
            let more = *weighed.as_ref().unwrap_or(&event.bytes.len());
            is_full = weight > 0 && weight + more > self.capacity;
            if is_full {
                break;
            }
            weight += more.max(1);
            match weighed {
                Ok(_) => request.push(event),
                Err(cause) => {
                    refused.add(event);
                    refused.cause.get_or_insert(cause);
                }
            }
            events.next();
        }
        let count = request.len() + refused.events.len();
        let (mut give_up, mut pause, mut started) = (pin!(give_up), FIRST_PAUSE, Instant::now());
        if !self.expected_wait.is_zero() {
            self.flow.note_progress(self.expected_wait.mul_f64((weight as f64 / self.capacity.max(1) as f64).min(1.0)));
        }
        while let Some(setback) = self.attempt(&mut request, &mut refused).await? {
            self.expected_wait = Duration::ZERO;
            let (wait, is_cut_anew) = match setback {
                Setback::TooLarge => {
                    (self.capacity, self.ceiling) = (weight / 2, weight / 2);
                    return Ok(0);
                }
                Setback::Passing(cause) => {
                    self.note_outage(&cause);
                    let doubled = LONGEST_PAUSE.min(pause * 2);
                    (std::mem::replace(&mut pause, doubled), false)
                }
                Setback::Unwritten(cause) => {
                    self.note_outage(&cause);
                    let Some(wait) = self.investigate(count, &mut events).await else {
                        request.drain(..).for_each(|event| refused.add(event));
                        refused.cause = Some(format!("it fails on this very event: {cause}"));
                        continue;
                    };
                    (wait, true)
                }
            };
            tokio::select! {
                () = sleep(wait) => started = Instant::now(),
                () = &mut give_up => return Ok(0),
            }
            if is_cut_anew {
                return Ok(0);
            }
        }
        if is_full {
            let grown = self.capacity.saturating_mul(GROWTH as usize).min(self.ceiling);
            self.expected_wait = started.elapsed() * if grown > self.capacity { GROWTH } else { 1 };
            self.capacity = grown;
        }
        self.search.passed(count);
        self.flow.note_progress(Duration::ZERO);
        self.outage.end(|| format!("{}: events are taken again", self.name));
        Ok(count)
    }

    fn note_outage(&mut self, cause: &str) {
        self.flow.errors.add(1);
        self.outage.warn(|| format!("{}: {cause}; the events wait, and are tried until they are taken", self.name));
    }

    /// After a request of `count` events was not written: the pause before the next, or `None` if its one event is to blame.
    async fn investigate<'a>(&mut self, count: usize, later: impl Iterator<Item = Event<'a>>) -> Option<Duration> {
        let distance = match self.search.failed(count) {
            Next::Pause(pause) => return Some(pause),
            Next::Witness(_) if !self.needs_witness => return None,
            Next::Witness(distance) => distance,
        };
        let witness = later.filter(|event| self.sink.weigh(*event).is_ok()).take(distance).last();
        let has_passed = match witness {
            Some(witness) => matches!(self.sink.deliver(&[witness]).await, Delivery::Confirmed),
            None => false,
        };
        self.search.witnessed(has_passed)
    }

    /// Sends what is left of `request`, then keeps what is `refused`.
    async fn attempt<'a>(&mut self, request: &mut Vec<Event<'a>>, refused: &mut Refused) -> Result<Option<Setback>> {
        if !request.is_empty() {
            match self.sink.deliver(request).await {
                Delivery::Confirmed => self.flow.events.add(request.len() as u64),
                Delivery::Retry(cause) => return Ok(Some(Setback::Passing(cause))),
                Delivery::Unwritten(cause) => return Ok(Some(Setback::Unwritten(cause))),
                Delivery::TooLarge(_) if request.len() > 1 => return Ok(Some(Setback::TooLarge)),
                Delivery::TooLarge(cause) | Delivery::Rejected(cause) => {
                    self.flow.errors.add(1);
                    request.iter().for_each(|event| refused.add(*event));
                    refused.cause = Some(cause);
                    // The halving was for this one event, and must not slow all that follow.
                    self.ceiling = self.sink.capacity();
                    self.capacity = self.capacity.max(FIRST_CAPACITY).min(self.ceiling);
                }
                Delivery::Failed(error) => return Err(error),
            }
            request.clear();
        }
        let Some(cause) = &refused.cause else { return Ok(None) };
        let (name, count) = (&self.name, refused.events.len());
        let what = format!("{name} cannot take {count} event{}: {cause}", if count == 1 { "" } else { "s" });
        let Some(dead_letters) = &mut self.dead_letters else {
            return Err(Error::Failed(format!(
                "{what}; set `data_dir`, and such events are kept there while the rest go on"
            )));
        };
        match dead_letters.keep(&refused.events) {
            Ok(place) => self.refusals.warn(|| format!("{what}; kept in {place}, for `streamsort resend`")),
            Err(error) if is_disk_full(&error) => return Ok(Some(Setback::Passing(error.to_string()))),
            Err(error) => return Err(error),
        }
        self.flow.discarded.add(count as u64);
        Ok(None)
    }
}
