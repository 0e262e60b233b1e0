//! The retrying that all sinks share.

mod search;
#[cfg(test)]
mod tests;

use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::search::{Next, Search};
use super::journal::undeliverable::DeadLetterWriter;
use super::journal::{Disk, is_disk_full};
use super::metrics::Flow;
use super::sink::OpenSink;
use super::{Delivery, Request, Sink};
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::time::RateLimit;

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// A receiver that asks for more is taken to be mistaken.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
/// Requests start at this weight, and each full one that is confirmed lets the next grow. So the time of the next answer can
/// be foreseen, and a stop can tell a slow sink from a dead one.
const FIRST_CAPACITY: usize = 256 << 10;
const GROWTH: u32 = 4;

/// Takes events to one sink, a request at a time, until each is confirmed or kept as undeliverable.
pub(crate) struct RetryingSink {
    sink: Box<dyn Sink>,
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
    outage: RateLimit,
    refusals: RateLimit,
}

/// Events that the sink will not have, and why not the first.
#[derive(Default)]
struct Refused {
    events: Batch,
    cause: Option<String>,
}

/// Why an attempt has to be followed by another.
enum Setback {
    /// With the least pause.
    Passing(String, Duration),
    Unwritten(String),
    TooLarge,
}

impl RetryingSink {
    /// Undeliverable events are kept on `disk`. Without one, they fail the run.
    pub fn new(OpenSink { id, sink, .. }: OpenSink, disk: Option<Arc<dyn Disk>>, flow: Arc<Flow>) -> RetryingSink {
        RetryingSink {
            capacity: FIRST_CAPACITY.min(sink.capacity()),
            ceiling: sink.capacity(),
            expected_wait: Duration::ZERO,
            search: Search::default(),
            needs_witness: true,
            sink,
            name: id.name.clone(),
            dead_letters: disk.map(|disk| DeadLetterWriter::new(disk, id)),
            flow,
            outage: RateLimit::default(),
            refusals: RateLimit::default(),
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

    /// Disposes of as many of `waiting` as fit in one request, and says how many that was. It is none if the request
    /// has to be cut another way, or if `give_up` completed between two attempts.
    pub async fn send(&mut self, mut waiting: Request<'_>, give_up: impl Future<Output = ()>) -> Result<usize> {
        let (mut request, mut refused, mut weight) = (Request::default(), Refused::default(), 0);
        self.sink.begin_request();
        let (takes_all, mut is_full) = (self.sink.takes_all(), false);
        while let Some((batch, events)) =
            waiting.first().filter(|_| request.len() + refused.events.len() < self.search.limit())
        {
            let (event, count) = (batch.event(events.start), if takes_all { events.len() } else { 1 });
            let weighed = if takes_all { Ok(batch.data.len()) } else { self.sink.weigh(event) };
            let more = *weighed.as_ref().unwrap_or(&event.bytes.len());
            is_full = weight > 0 && weight + more > self.capacity;
            if is_full {
                break;
            }
            weight += more.max(1);
            match weighed {
                Ok(_) => request.push(batch, events.start..events.start + count),
                Err(cause) => {
                    refused.events.push(event);
                    refused.cause.get_or_insert(cause);
                }
            }
            waiting.advance(count);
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
                Setback::Passing(cause, asked) => {
                    self.note_outage(&cause);
                    let doubled = LONGEST_PAUSE.min(pause * 2);
                    (std::mem::replace(&mut pause, doubled).max(asked.min(LONGEST_ASKED_PAUSE)), false)
                }
                Setback::Unwritten(cause) => {
                    self.note_outage(&cause);
                    let Some(wait) = self.investigate(count, &waiting).await else {
                        take(&mut request).events().for_each(|event| refused.events.push(event));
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

    pub async fn close(mut self, is_complete: bool) -> Result<()> {
        self.sink.close(is_complete).await
    }

    fn note_outage(&mut self, cause: &str) {
        self.flow.errors.add(1);
        self.outage.warn(|| format!("{}: {cause}; the events wait, and are tried until they are taken", self.name));
    }

    /// After a request of `count` events was not written: the pause before the next, or `None` if its one event is to blame.
    async fn investigate(&mut self, count: usize, later: &Request<'_>) -> Option<Duration> {
        let distance = match self.search.failed(count) {
            Next::Pause(pause) => return Some(pause),
            Next::Witness(_) if !self.needs_witness => return None,
            Next::Witness(distance) => distance,
        };
        let witness = later.events().filter(|event| self.sink.weigh(*event).is_ok()).take(distance).last();
        let has_passed = match witness {
            Some(witness) => {
                matches!(self.sink.deliver(&Request::of([&Batch::from_iter([witness])], 0)).await, Delivery::Confirmed)
            }
            None => false,
        };
        self.search.witnessed(has_passed)
    }

    /// Sends what is left of `request`, then keeps what is `refused`.
    async fn attempt(&mut self, request: &mut Request<'_>, refused: &mut Refused) -> Result<Option<Setback>> {
        if !request.is_empty() {
            match self.sink.deliver(request).await {
                Delivery::Confirmed => self.flow.events.add(request.len() as u64),
                Delivery::Partial(rejected, cause) => {
                    let rejected = rejected.min(request.len());
                    self.flow.events.add((request.len() - rejected) as u64);
                    self.flow.rejected.add(rejected as u64);
                    self.flow.errors.add(u64::from(rejected > 0));
                    self.refusals.warn(|| {
                        format!("{}: the receiver left out {rejected} of {} events: {cause}", self.name, request.len())
                    });
                }
                Delivery::RetryAfter(pause, cause) => return Ok(Some(Setback::Passing(cause, pause))),
                Delivery::Retry(cause) => return Ok(Some(Setback::Passing(cause, Duration::ZERO))),
                Delivery::Unwritten(cause) => return Ok(Some(Setback::Unwritten(cause))),
                Delivery::TooLarge(_) if request.len() > 1 => return Ok(Some(Setback::TooLarge)),
                Delivery::TooLarge(cause) | Delivery::Rejected(cause) => {
                    self.flow.errors.add(1);
                    request.events().for_each(|event| refused.events.push(event));
                    refused.cause = Some(cause);
                    // The halving was for this one event, and must not slow all that follow.
                    self.ceiling = self.sink.capacity();
                    self.capacity = self.capacity.max(FIRST_CAPACITY).min(self.ceiling);
                }
                Delivery::Failed(error) => return Err(error),
            }
            *request = Request::default();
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
            Err(error) if is_disk_full(&error) => return Ok(Some(Setback::Passing(error.to_string(), Duration::ZERO))),
            Err(error) => return Err(error),
        }
        self.flow.discarded.add(count as u64);
        Ok(None)
    }
}
