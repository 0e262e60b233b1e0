//! The files of the Collector's file exporter: a request in JSON on each line.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use super::edit::as_log;
use super::json::{from_json, signals, write_json};
use super::request::{Refusal, read, write_request};
use super::schema::REQUESTS;
use super::{NUMBER, Parts};
use crate::codec::json::JsonDecoder;
use crate::codec::{Decoder, Frame, Framer, Opened, Piece, Terms, wire};
use crate::error::Result;
use crate::event::{Batch, Event, OrderedBy, Origin};
use crate::time::RateLimit;

/// An event as a request of its own. One that cannot be a log record stays as it is.
pub(super) fn line<'a>(event: Event<'a>, ordered_by: &OrderedBy) -> Cow<'a, [u8]> {
    if Parts::of(event).is_none() && as_log(event, ordered_by).is_err() {
        return event.text();
    }
    let (signal, request) = write_request([event].into_iter(), ordered_by);
    wire::written(|out| write_json(&request, &REQUESTS[signal as usize], out)).into()
}

#[derive(Default)]
pub(crate) struct OtlpDecoder {
    bad_lines: Mutex<RateLimit>,
}

impl Decoder for OtlpDecoder {
    fn open(self: Arc<Self>, input: Opened) -> Result<Box<dyn Framer>> {
        Ok(Box::new(Requests { lines: Arc::new(JsonDecoder).open(input)?, decoder: self }))
    }
}

impl OtlpDecoder {
    /// A line that is no request stays an event of JSON, so that it is not lost.
    fn unpack(&self, lines: &Batch) -> Batch {
        let mut events = Batch::in_pool(lines.pool.as_ref());
        for line in lines.iter() {
            match records(line) {
                Ok(records) => {
                    records.iter().for_each(|record| {
                        events.push(Event { origin: Origin::new(NUMBER, line.origin.line()), ..record })
                    });
                }
                Err(cause) => {
                    let mut bad_lines = self.bad_lines.lock().unwrap_or_else(PoisonError::into_inner);
                    bad_lines.warn(|| {
                        format!("{}: the line is no OTLP request, and is read as plain JSON: {cause}", line.place())
                    });
                    events.push(line);
                }
            }
        }
        events
    }
}

fn records(line: Event<'_>) -> Result<Batch, String> {
    let signal = crate::event::json::is_valid(line.bytes).then(|| signals(line.bytes.trim_ascii()).next()).flatten();
    let signal = signal.ok_or("it has no resourceLogs, resourceMetrics or resourceSpans")?;
    read(from_json(line.bytes, signal)?, signal, Some(line))
        .map_err(|(Refusal::Malformed(cause) | Refusal::TooMany(cause))| cause)
}

struct Requests {
    lines: Box<dyn Framer>,
    decoder: Arc<OtlpDecoder>,
}

impl Framer for Requests {
    fn read(&mut self) -> Result<Option<Frame>> {
        let decoder = self.decoder.clone();
        Ok(self.lines.read()?.map(|frame| match frame {
            Frame::Events(Piece { bytes, cut }) => Frame::events(bytes, move || decoder.unpack(&cut())),
            oversized @ Frame::Oversized(_) => oversized,
        }))
    }

    fn terms(&self) -> Terms {
        self.lines.terms()
    }
}
