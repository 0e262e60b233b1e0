//! The files of the Collector's file exporter: a request in JSON on each line.

use std::borrow::Cow;
use std::sync::{Arc, Mutex, PoisonError};

use foldhash::HashMap;

use super::edit::as_log;
use super::json::{from_json, signals, write_json};
use super::request::{Refusal, read, write_request};
use super::schema::REQUESTS;
use super::{Block, NUMBER, Parts};
use crate::codec::json::JsonDecoder;
use crate::codec::{Decoder, Frame, Framer, Opened, Piece, Terms, wire};
use crate::error::Result;
use crate::event::{Batch, Context, Event, OrderedBy, Origin};
use crate::time::RateLimit;

/// So many blocks are remembered. Most lines repeat one, and its events then share it.
const MOST_SHARED: usize = 1024;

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
    /// The context of each block that a file has had lately.
    shared: Mutex<HashMap<(usize, Block), Context>>,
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
            match self.records(line) {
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

    fn records(&self, line: Event<'_>) -> Result<Batch, String> {
        let signal =
            crate::event::json::is_valid(line.bytes).then(|| signals(line.bytes.trim_ascii()).next()).flatten();
        let signal = signal.ok_or("it has no resourceLogs, resourceMetrics or resourceSpans")?;
        let share = |block: Block| {
            let mut shared = self.shared.lock().unwrap_or_else(PoisonError::into_inner);
            if shared.len() >= MOST_SHARED {
                shared.clear();
            }
            let context = shared.entry((line.file().map_or(0, |file| file.number), block));
            context
                .or_insert_with_key(|(_, block)| Context::new(line.file().cloned(), Some(Box::new(block.clone()))))
                .clone()
        };
        read(from_json(line.bytes, signal)?, signal, true, share)
            .map_err(|(Refusal::Malformed(cause) | Refusal::TooMany(cause))| cause)
    }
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
