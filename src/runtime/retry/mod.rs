//! The retrying that all sinks share. It has one rule: a refusal costs only the event that caused it.
//!
//! A sink says which kind of answer it got, as a [`Delivery`], and [`RetryingSink::respond`] says what follows from each.

mod search;
mod size;
#[cfg(test)]
mod tests;

use std::mem::take;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use tokio::time::{Instant, sleep};

use self::search::{MOST_IN_A_ROW, Search};
use self::size::Size;
use super::journal::undeliverable::DeadLetterWriter;
use super::journal::{Disk, is_disk_full};
use super::metrics::Flow;
use super::sink::OpenSink;
use super::{Delivery, Request, Sink};
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::time::RateLimit;

/// The first pause and the longest. Each is twice the one before.
type Pauses = (Duration, Duration);
const SHORT_PAUSES: Pauses = (Duration::from_millis(50), Duration::from_secs(2));
/// For answers that a person has to mend. Quick tries would only fill the receiver's log, or lock an account.
const LONG_PAUSES: Pauses = (Duration::from_secs(2), Duration::from_secs(15));
/// A receiver that asks for more is taken to be mistaken.
const LONGEST_ASKED_PAUSE: Duration = Duration::from_secs(3600);
/// A request that is throttled this often in a row may be larger than the receiver ever allows at once.
const THROTTLES_TO_SHRINK: u32 = 3;
/// The same goes for a single event that is throttled for this long.
const THROTTLED_ALONE: Duration = Duration::from_secs(30);

/// Takes events to one sink, a request at a time, until each is confirmed or kept as undeliverable.
pub(crate) struct RetryingSink {
    sink: Box<dyn Sink>,
    /// For messages.
    name: String,
    /// `None` without a `data_dir`.
    dead_letters: Option<DeadLetterWriter>,
    flow: Arc<Flow>,
    size: Size,
    /// How long the answer to a full request may take, going by the last one. Nothing is expected after a failure.
    expected_wait: Duration,
    failures: Failures,
    search: Search,
    needs_witness: bool,
    outage: RateLimit,
    refusals: RateLimit,
}

/// What has gone wrong since events were last disposed of.
#[derive(Default)]
struct Failures {
    last_pause: Duration,
    throttles: u32,
    throttled_alone_since: Option<Instant>,
}

/// The first events that wait, sorted into those to send and those to keep as undeliverable.
#[derive(Default)]
struct Attempt<'a> {
    request: Request<'a>,
    weight: usize,
    refused: Batch,
    /// Why the first of those is refused.
    cause: Option<String>,
    /// How many of the waiting events it stands for. Witnesses that were delivered before are among them.
    count: usize,
    /// Whether the next event would not fit.
    is_full: bool,
}

impl Attempt<'_> {
    fn refuse_request(&mut self, cause: String) {
        take(&mut self.request).events().for_each(|event| self.refused.push(event));
        self.cause = Some(cause);
    }
}

/// What follows an answer.
enum Next {
    /// Each event is confirmed or refused.
    Done,
    /// The same request, after this pause.
    Repeat(Duration),
    /// A request that is cut anew, after this pause.
    Recut(Duration),
}

impl RetryingSink {
    /// Undeliverable events are kept on `disk`. Without one, they fail the run.
    pub fn new(OpenSink { id, sink, .. }: OpenSink, disk: Option<Arc<dyn Disk>>, flow: Arc<Flow>) -> RetryingSink {
        RetryingSink {
            size: Size::new(sink.capacity()),
            expected_wait: Duration::ZERO,
            failures: Failures::default(),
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
        let Size { current, most, .. } = self.size;
        match self.search.reach() {
            1 if !self.search.is_underway() => current.saturating_mul(2).min(most),
            reach => current.max(size::FIRST).saturating_mul(reach).min(2 * most),
        }
    }

    /// Disposes of as many of `waiting` as fit in one request, and says how many that was. It is none if the request
    /// has to be cut another way, or if `give_up` completed between two attempts.
    pub async fn send(&mut self, mut waiting: Request<'_>, give_up: impl Future<Output = ()>) -> Result<usize> {
        let mut attempt = self.cut(&mut waiting);
        let (mut give_up, mut started) = (pin!(give_up), Instant::now());
        if !self.expected_wait.is_zero() {
            let share = attempt.weight as f64 / self.size.current.max(1) as f64;
            self.flow.note_progress(self.expected_wait.mul_f64(share.min(1.0)));
        }
        loop {
            let mut next = Next::Done;
            if !attempt.request.is_empty() {
                let delivery = self.sink.deliver(&attempt.request).await;
                next = self.respond(delivery, &mut attempt, &waiting).await?;
            }
            if let Next::Done = next {
                next = self.keep(&attempt)?;
            }
            let (Next::Repeat(pause) | Next::Recut(pause)) = next else { break };
            self.expected_wait = Duration::ZERO;
            if !pause.is_zero() {
                tokio::select! {
                    () = sleep(pause) => started = Instant::now(),
                    () = &mut give_up => return Ok(0),
                }
            }
            if let Next::Recut(_) = next {
                return Ok(0);
            }
        }
        if attempt.is_full {
            self.expected_wait = started.elapsed().mul_f64(self.size.grow(attempt.weight));
        }
        self.search.advance(attempt.count);
        self.failures = Failures::default();
        self.flow.note_progress(Duration::ZERO);
        self.outage.end(|| format!("{}: events are taken again", self.name));
        Ok(attempt.count)
    }

    pub async fn close(mut self, is_complete: bool) -> Result<()> {
        self.sink.close(is_complete).await
    }

    /// Takes the events of the next request off the front of `waiting`.
    fn cut<'a>(&mut self, waiting: &mut Request<'a>) -> Attempt<'a> {
        let (mut attempt, limit) = (Attempt::default(), self.search.limit(waiting));
        let (takes_all, is_searching) = (self.sink.takes_all(), self.search.is_underway());
        self.sink.begin_request();
        while let Some((batch, events)) = waiting.first().filter(|_| attempt.count < limit) {
            let (event, count) = (batch.event(events.start), if takes_all { events.len() } else { 1 });
            if !(is_searching && self.search.has_delivered(attempt.count)) {
                let weighed = match takes_all {
                    true => Ok(batch.data.len()),
                    false if is_searching && self.search.condemns(attempt.count, event) => {
                        Err(format!("the {MOST_IN_A_ROW} before, of the same resource, were each refused"))
                    }
                    false => self.sink.weigh(event),
                };
                let more = *weighed.as_ref().unwrap_or(&event.bytes.len());
                attempt.is_full = attempt.weight > 0 && attempt.weight + more > self.size.current;
                if attempt.is_full {
                    break;
                }
                attempt.weight += more.max(1);
                match weighed {
                    Ok(_) => attempt.request.push(batch, events.start..events.start + count),
                    Err(cause) => {
                        attempt.refused.push(event);
                        attempt.cause.get_or_insert(cause);
                    }
                }
            }
            attempt.count += count;
            waiting.advance(count);
        }
        attempt
    }

    /// What follows from each kind of answer. `later` are the events that wait behind the attempt's.
    async fn respond(&mut self, delivery: Delivery, attempt: &mut Attempt<'_>, later: &Request<'_>) -> Result<Next> {
        let is_alone = attempt.request.len() == 1;
        let cause = match delivery {
            Delivery::Confirmed => return Ok(self.confirm(attempt, 0)),
            Delivery::Partial(rejected, cause) => {
                let (rejected, all) = (rejected.min(attempt.request.len()), attempt.request.len());
                self.refusals
                    .warn(|| format!("{}: the receiver left out {rejected} of {all} events: {cause}", self.name));
                return Ok(self.confirm(attempt, rejected));
            }
            Delivery::Unavailable(cause, asked) => return Ok(Next::Repeat(self.back_off(&cause, SHORT_PAUSES, asked))),
            Delivery::Denied(cause) => return Ok(Next::Repeat(self.back_off(&cause, LONG_PAUSES, Duration::ZERO))),
            Delivery::Throttled(cause, asked) => {
                let pause = self.back_off(&cause, SHORT_PAUSES, asked);
                self.failures.throttles += 1;
                if self.failures.throttles < THROTTLES_TO_SHRINK {
                    return Ok(Next::Repeat(pause));
                } else if !is_alone {
                    self.size.throttle(attempt.weight);
                    return Ok(Next::Recut(pause));
                } else if self.failures.throttled_alone_since.get_or_insert_with(Instant::now).elapsed()
                    < THROTTLED_ALONE
                {
                    return Ok(Next::Repeat(pause));
                } else if let Some(wait) = self.call_witness(attempt.count, later, attempt.weight / 2).await {
                    return Ok(Next::Recut(wait.max(pause)));
                }
                self.size.restore();
                format!("it takes only smaller events: {cause}")
            }
            Delivery::Unwritten(cause) => {
                self.note_outage(&cause);
                let pause = match self.search.pause_or_suspect(attempt.count) {
                    None if is_alone => self.call_witness(attempt.count, later, usize::MAX).await,
                    pause => Some(pause.unwrap_or_default()),
                };
                if let Some(pause) = pause {
                    return Ok(Next::Recut(pause));
                }
                format!("it fails on this very event: {cause}")
            }
            Delivery::Invalid(cause) => {
                self.flow.errors.add(1);
                let fitting = later.events().scan(attempt.weight, |weight, event| {
                    *weight += event.bytes.len();
                    (*weight <= self.size.most).then_some(())
                });
                self.search.blame(attempt.count, || attempt.count + fitting.count());
                if !is_alone {
                    return Ok(Next::Recut(Duration::ZERO));
                }
                cause
            }
            Delivery::TooLarge(_) if !is_alone => {
                self.size.cap(attempt.weight);
                return Ok(Next::Recut(Duration::ZERO));
            }
            Delivery::TooLarge(cause) | Delivery::Rejected(cause) => {
                self.flow.errors.add(1);
                self.size.restore();
                attempt.refuse_request(cause);
                return Ok(Next::Done);
            }
            Delivery::Failed(error) => return Err(error),
        };
        attempt.request.events().for_each(|culprit| self.search.convict(culprit));
        attempt.refuse_request(cause);
        Ok(Next::Done)
    }

    fn confirm(&mut self, attempt: &mut Attempt<'_>, rejected: usize) -> Next {
        let request = take(&mut attempt.request);
        self.flow.events.add((request.len() - rejected) as u64);
        self.flow.rejected.add(rejected as u64);
        self.flow.errors.add(u64::from(rejected > 0));
        self.search.acquit(&request);
        Next::Done
    }

    fn note_outage(&mut self, cause: &str) {
        self.flow.errors.add(1);
        self.outage.warn(|| format!("{}: {cause}; the events wait, and are tried until they are taken", self.name));
    }

    /// Warns, and gives the next pause. It is at least what the receiver has `asked` for.
    fn back_off(&mut self, cause: &str, (first, longest): Pauses, asked: Duration) -> Duration {
        self.note_outage(cause);
        self.failures.last_pause = (2 * self.failures.last_pause).clamp(first, longest);
        self.failures.last_pause.max(asked.min(LONGEST_ASKED_PAUSE))
    }

    /// After one event has failed alone, sends a later one of up to `most` bytes. `first` is the place of the first of `later`.
    /// Gives the pause before the suspect is sent again, or `None` if it is to blame.
    async fn call_witness(&mut self, first: usize, later: &Request<'_>, most: usize) -> Option<Duration> {
        if !self.needs_witness {
            return None;
        }
        let fit = (first..).zip(later.events()).filter(|(_, event)| {
            self.sink.begin_request();
            self.sink.weigh(*event).is_ok_and(|weight| weight <= most)
        });
        for (place, witness) in self.search.choose(fit) {
            if let Delivery::Confirmed = self.sink.deliver(&Request::of([&Batch::from_iter([witness])], 0)).await {
                self.flow.events.add(u64::from(!self.search.has_delivered(place)));
                return self.search.witnessed(Some(place));
            }
        }
        self.search.witnessed(None)
    }

    /// Keeps the events that were refused.
    fn keep(&mut self, Attempt { refused, cause, .. }: &Attempt<'_>) -> Result<Next> {
        let Some(cause) = cause else { return Ok(Next::Done) };
        let (name, count) = (&self.name, refused.len());
        let what = format!("{name} cannot take {count} event{}: {cause}", if count == 1 { "" } else { "s" });
        let Some(dead_letters) = &mut self.dead_letters else {
            return Err(Error::Failed(format!(
                "{what}; set `data_dir`, and such events are kept there while the rest go on"
            )));
        };
        match dead_letters.keep(refused) {
            Ok(place) => self.refusals.warn(|| format!("{what}; kept in {place}, for `streamsort resend`")),
            Err(error) if is_disk_full(&error) => {
                return Ok(Next::Repeat(self.back_off(&error.to_string(), SHORT_PAUSES, Duration::ZERO)));
            }
            Err(error) => return Err(error),
        }
        self.flow.discarded.add(count as u64);
        Ok(Next::Done)
    }
}
