//! The body of a `PushEvents` request: a list of events.

use std::borrow::Cow;

use super::Kind;
use super::check::{self, Flaw};
use super::value::{self, ITEMS, MESSAGE, Value};
use crate::codec::wire::{self, Wire};
use crate::event::{Batch, Context, Contexts, Event, Field, Span, json};

/// The largest request that Vector takes, and that we do.
pub(crate) const MAX_REQUEST: usize = 100 << 20;

/// An event can be two bytes, and takes more than that to hold, so their number is limited too.
pub(crate) const MAX_EVENTS: usize = 2_000_000;

const EVENTS: u32 = 1;

/// The events of a request, where they lie. `None` if the list is cut short or is not one. It stops at one over [`MAX_EVENTS`].
pub(crate) fn read_request(body: Vec<u8>) -> Option<Batch> {
    let mut contexts = Contexts::default();
    let origin = contexts.admit(super::event(&[]));
    let mut spans = Vec::new();
    let mut rest = &body[..];
    while !rest.is_empty() && spans.len() <= MAX_EVENTS {
        match wire::field(&mut rest)? {
            (EVENTS, Wire::Bytes(event)) => {
                let end = u32::try_from(body.len() - rest.len()).ok()?;
                spans.push(Span { start: end - event.len() as u32, len: event.len() as u32, origin });
            }
            (EVENTS, _) => return None,
            _ => {}
        }
    }
    Some(Batch::from_spans(body, spans, contexts))
}

/// Notes which connection the events of a request came on.
#[allow(dead_code, reason = "only the program has connections")]
pub(crate) fn set_connection(request: &mut Batch, connection: &str) {
    request.contexts = Contexts::of(&Context::on_connection(connection, Some(Box::new(super::Native))));
}

/// The bytes that an event adds to a request, or why Vector can never take it.
pub(crate) fn weigh(event: Event<'_>) -> Result<usize, Flaw> {
    let wrapper = wrapper(event);
    let weight = 1 + wire::varint_len(wrapper.len()) + wrapper.len();
    if weight > MAX_REQUEST { Err(Flaw::TooLarge) } else { check::deliverable(&wrapper).map(|()| weight) }
}

/// Adds an event of any encoding to a request.
pub(crate) fn append_to_request(event: Event<'_>, request: &mut Vec<u8>) {
    wire::put_bytes(EVENTS, &wrapper(event), request);
}

fn wrapper(event: Event<'_>) -> Cow<'_, [u8]> {
    if event.origin.encoding() == super::NUMBER {
        return Cow::Borrowed(event.bytes);
    }
    let mut wrapper = Vec::with_capacity(event.bytes.len() * 3 / 2);
    wire::put_message(Kind::Log as u32, &mut wrapper, |out| write_log(event, out));
    Cow::Owned(wrapper)
}

/// An object gives the log its fields. Anything else, a line that is not JSON too, becomes `.message`.
fn write_log(event: Event<'_>, out: &mut Vec<u8>) {
    let text = event.json();
    let body =
        if json::is_valid(&text) { Field::from_json(text.trim_ascii(), true) } else { Field::Text(text[..].into()) };
    let start = out.len();
    match &body {
        Field::Nested(object) if object.starts_with(b"{") => value::write_members(object, out),
        _ => wire::put_entry(ITEMS, MESSAGE, out, |out| value::write_field(&body, out)),
    }
    if let Some(time) = event.record().and_then(|record| record.time)
        && Value::Map(&out[start..]).get(b"timestamp").is_none()
    {
        wire::put_entry(ITEMS, b"timestamp", out, |out| Value::Time(time).write(out));
    }
}

impl Batch {
    /// Appends an event of Vector's, given as the bytes of its `EventWrapper` message. The transform that reads it checks it.
    pub fn push_vector(&mut self, wrapper: &[u8]) {
        self.push(super::event(wrapper));
    }
}

impl<'a> Event<'a> {
    /// The event as Vector's `EventWrapper` message. One that came from Vector has its own bytes; any other becomes a log.
    pub fn to_vector(&self) -> Cow<'a, [u8]> {
        wrapper(*self)
    }
}
