//! Sinks that confirm what they are sent, and the retrying that they all share.

use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::journal::is_disk_full;
use super::journal::undeliverable::Keeper;
use super::metrics::Flow;
use super::paced::Paced;
use crate::error::{Error, Result};
use crate::event::{Batch, Encoding, Event};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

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
    /// None of it was taken, but a smaller request may be.
    TooLarge(String),
    /// For good. The events are kept as undeliverable.
    Rejected(String),
    /// The run cannot go on.
    Failed(Error),
}

/// Takes events to one sink, a request at a time, until each is confirmed or kept as undeliverable.
pub(crate) struct Courier {
    sink: Box<dyn ConfirmingSink>,
    /// For messages.
    name: String,
    /// `None` without a `data_dir`.
    keeper: Option<Keeper>,
    flow: Arc<Flow>,
    capacity: usize,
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

impl Courier {
    pub fn new(sink: Box<dyn ConfirmingSink>, name: String, keeper: Option<Keeper>, flow: Arc<Flow>) -> Courier {
        Courier {
            capacity: sink.capacity(),
            sink,
            name,
            keeper,
            flow,
            outage: Paced::default(),
            refusals: Paced::default(),
        }
    }

    pub fn capacity(&self) -> usize {
        self.capacity
    }

    /// Disposes of as many of `events` as fit in one request, and says how many that was. It is none if the request
    /// proved too large, or if `give_up` completed between two attempts.
    pub async fn carry<'a>(
        &mut self,
        events: impl Iterator<Item = Event<'a>>,
        give_up: impl Future<Output = ()>,
    ) -> Result<usize> {
        let (mut request, mut refused, mut weight) = (Vec::new(), Refused::default(), 0);
        for event in events {
            let weighed = self.sink.weigh(event);
            let more = *weighed.as_ref().unwrap_or(&event.bytes.len());
            if weight > 0 && weight + more > self.capacity {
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
        }
        let count = request.len() + refused.events.len();
        let (mut give_up, mut pause) = (pin!(give_up), FIRST_PAUSE);
        while let Some(cause) = self.attempt(&mut request, &mut refused).await? {
            let Setback::Passing(cause) = cause else {
                self.capacity = weight / 2;
                return Ok(0);
            };
            self.flow.errors.add(1);
            self.outage.warn(|| format!("{}: {cause}; the events wait, and are tried until they are taken", self.name));
            tokio::select! {
                () = tokio::time::sleep(pause) => pause = LONGEST_PAUSE.min(pause * 2),
                () = &mut give_up => return Ok(0),
            }
        }
        self.outage.end(|| format!("{}: events are taken again", self.name));
        Ok(count)
    }

    /// Sends what is left of `request`, then keeps what is `refused`.
    async fn attempt<'a>(&mut self, request: &mut Vec<Event<'a>>, refused: &mut Refused) -> Result<Option<Setback>> {
        if !request.is_empty() {
            match self.sink.deliver(request).await {
                Delivery::Confirmed => self.flow.events.add(request.len() as u64),
                Delivery::Retry(cause) => return Ok(Some(Setback::Passing(cause))),
                Delivery::TooLarge(_) if request.len() > 1 => return Ok(Some(Setback::TooLarge)),
                Delivery::TooLarge(cause) | Delivery::Rejected(cause) => {
                    self.flow.errors.add(1);
                    request.iter().for_each(|event| refused.add(*event));
                    refused.cause = Some(cause);
                    // The halving was for this one event, and must not slow all that follow.
                    self.capacity = self.sink.capacity();
                }
                Delivery::Failed(error) => return Err(error),
            }
            request.clear();
        }
        let Some(cause) = &refused.cause else { return Ok(None) };
        let (name, count) = (&self.name, refused.events.len());
        let what = format!("{name} cannot take {count} event{}: {cause}", if count == 1 { "" } else { "s" });
        let Some(keeper) = &mut self.keeper else {
            return Err(Error::Failed(format!(
                "{what}; set `data_dir`, and such events are kept there while the rest go on"
            )));
        };
        match keeper.keep(&refused.events) {
            Ok(place) => self.refusals.warn(|| format!("{what}; kept in {place}, for `streamsort resend`")),
            Err(error) if is_disk_full(&error) => return Ok(Some(Setback::Passing(error.to_string()))),
            Err(error) => return Err(error),
        }
        self.flow.discarded.add(count as u64);
        Ok(None)
    }
}

enum Setback {
    Passing(String),
    TooLarge,
}
