//! What the errors output gets in place of an event: the cause, the place, and the event itself.

use base64::prelude::{BASE64_STANDARD, Engine};
use memchr::memmem;
use serde::Serialize;

use crate::event::record::{Attributes, Content, Record};
use crate::event::{Event, OwnedEvent, json};
use crate::time::Nanos;

/// What went wrong with an event.
#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct ErrorRecord<'a> {
    pub category: &'a str,
    pub code: &'a str,
    pub message: &'a str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub transform: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub path: Option<&'a str>,
}

#[derive(Serialize)]
struct Placed<'a> {
    #[serde(flatten)]
    error: ErrorRecord<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    file: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    line: Option<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    topic: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    partition: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    offset: Option<i64>,
}

impl ErrorRecord<'_> {
    /// The error record of `event`. `wall` is the machine's clock.
    pub fn of(self, event: Event<'_>, wall: Nanos) -> OwnedEvent {
        let text = event.json();
        self.with(event, wall, |out| {
            out.extend_from_slice(b",\"event\":");
            if json::is_valid(&text) {
                json::compact(&text, out)
            } else {
                json::write_string(&text, out)
            }
            if let Some(bytes) = unreadable_bytes(event, &text) {
                write_base64(&bytes, out);
            }
        })
    }

    /// The same in numbered parts, each with up to `size` bytes of the event, for an output that takes nothing larger.
    #[allow(dead_code, reason = "only a host behind a feature has such an output")]
    pub fn in_parts(self, event: Event<'_>, wall: Nanos, size: usize) -> Vec<OwnedEvent> {
        let pieces = event.value().bytes.chunks(size.max(1));
        let count = pieces.len();
        let part = |(piece, number): (&[u8], usize)| {
            self.with(event, wall, |out| {
                out.extend_from_slice(format!(",\"part\":{number},\"parts\":{count}").as_bytes());
                write_base64(piece, out);
            })
        };
        pieces.zip(1..).map(part).collect()
    }

    /// Builds the error record. One for a topic's record keeps its key and headers. It has the present time, since retention
    /// may be past the record's own.
    fn with(self, event: Event<'_>, wall: Nanos, write_rest: impl FnOnce(&mut Vec<u8>)) -> OwnedEvent {
        let parts = event.record_parts().filter(|(record, _)| record.offset.is_some());
        let placed = Placed {
            error: self,
            file: event.file().map(|file| file.name.as_str()),
            line: Some(event.origin.line()).filter(|line| *line > 0),
            topic: event.topic(),
            partition: parts.and_then(|(_, attributes)| Some(attributes?.partition)),
            offset: parts.and_then(|(record, _)| record.offset),
        };
        let mut made = OwnedEvent::default();
        if let Some((record, attributes)) = parts {
            let attributes = attributes.map(|own| Attributes { content: Content::Plain, ..own });
            Record { time: Some(wall), value: &[], ..record }.write(attributes, &mut made.bytes);
            (made.origin, made.context) = (event.origin, event.context.cloned());
        }
        made.bytes.extend_from_slice(b"{\"error\":");
        json::write_plain(&placed, &mut made.bytes);
        write_rest(&mut made.bytes);
        made.bytes.push(b'}');
        made
    }
}

/// The event's own bytes, if its JSON has lost some that are not UTF-8.
fn unreadable_bytes(event: Event<'_>, json: &[u8]) -> Option<Vec<u8>> {
    let own = if event.record().is_some() { event.value().bytes.into() } else { event.text() };
    if str::from_utf8(&own).is_err() {
        return Some(own.into_owned());
    }
    // The text of a binary format is made for the occasion, and has the replacement character where such bytes were.
    let has_replacement = |text: &[u8]| memmem::find(text, "\u{fffd}".as_bytes()).is_some();
    (event.encoding().is_some() && has_replacement(json) && !has_replacement(event.bytes)).then(|| event.bytes.to_vec())
}

fn write_base64(bytes: &[u8], out: &mut Vec<u8>) {
    out.extend_from_slice(format!(",\"event_base64\":\"{}\"", BASE64_STANDARD.encode(bytes)).as_bytes());
}
