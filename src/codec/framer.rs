//! Framing: finding where whole events end. It is done in the order of the input, and leaves the rest to any thread.

use std::ops::Range;
use std::sync::Arc;

use super::{Bytes, Inputs, LineReader, Stream, Style};
use crate::error::Result;
use crate::event::{Batch, Context, Contexts, Encoding, InputFile, JSON, Origin, Span};

/// Input that has been read, but not yet cut into events.
pub(crate) struct Piece {
    pub bytes: usize,
    pub cut: Box<dyn FnOnce() -> Batch + Send>,
}

impl From<Batch> for Piece {
    fn from(batch: Batch) -> Piece {
        Piece { bytes: batch.data.len(), cut: Box::new(|| batch) }
    }
}

pub(crate) enum Frame {
    Events(Piece),
    /// The line of an event that was given up, because it outgrew `max_event_size`.
    Oversized(u64),
}

impl Frame {
    pub fn events(bytes: usize, cut: impl FnOnce() -> Batch + Send + 'static) -> Frame {
        Frame::Events(Piece { bytes, cut: Box::new(cut) })
    }
}

pub(crate) trait Framer: Send {
    /// Waits for more input. `None` at the end.
    fn read(&mut self) -> Result<Option<Frame>>;

    fn terms(&self) -> Terms;

    /// Gives back the room for reading, for a source that has thousands of inputs open at once.
    fn shrink(&mut self) {}
}

/// What is needed to refuse an event that is too large.
#[derive(Clone, Copy)]
pub(crate) struct Terms {
    /// What an event is called.
    pub event: &'static str,
    /// What the user should check.
    pub check: &'static str,
    /// The bytes that an event has beside its text.
    pub trailer: usize,
}

/// One of a run's inputs, and the context of its events.
#[derive(Clone)]
pub(crate) struct Place {
    pub inputs: Arc<Inputs>,
    pub file: Arc<InputFile>,
    context: Context,
    origin: Origin,
}

impl Place {
    /// Its events are JSON.
    pub fn new(inputs: Arc<Inputs>, file: InputFile) -> Place {
        let context = Context::new(Some(file.clone()), None);
        Place { inputs, file: Arc::new(file), context, origin: Origin::new(JSON, 0).in_slot(1) }
    }

    pub fn encoded_by(self, encoding: impl Encoding) -> Place {
        let origin = Origin::new(encoding.number(), 0).in_slot(1);
        Place { context: Context::new(self.context.file().cloned(), Some(Box::new(encoding))), origin, ..self }
    }

    pub fn context(&self) -> &Context {
        &self.context
    }

    #[inline]
    pub fn span(&self, bytes: Range<usize>, line: u64) -> Span {
        Span { start: bytes.start as u32, len: bytes.len() as u32, origin: Origin(self.origin.0 | line) }
    }

    pub fn batch(&self, data: Vec<u8>, spans: Vec<Span>) -> Batch {
        let mut batch = Batch::from_spans(data, spans, Contexts::of(&self.context));
        batch.pool = Some(self.inputs.blocks.clone());
        batch
    }
}

/// How an input arrives, and whether anything waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Pace {
    Regular,
    /// Live, but nothing leaves before its end.
    Piped,
    /// Live, and each event is wanted at once.
    Prompt,
}

/// An input whose first bytes have been read.
pub(crate) struct Opened {
    pub stream: Stream,
    pub head: Vec<u8>,
    pub pace: Pace,
    pub place: Place,
}

impl Opened {
    pub fn new(bytes: Bytes, pace: Pace, place: Place) -> Result<Opened> {
        let (stream, head) = Stream::open(bytes, &place.file.name, pace != Pace::Regular)?;
        Ok(Opened { stream, head, pace, place })
    }

    /// Learns how lines end. Outside a table, a lone return is more often a progress bar than a line end.
    pub fn learn_line_ends(&mut self, is_table: bool) {
        let head = &mut self.head;
        let first_end = memchr::memchr2(b'\r', b'\n', head).map_or(&[][..], |at| &head[at..]);
        let takes_returns = is_table || (self.pace == Pace::Regular && !head.contains(&b'\n'));
        let line_end: &[u8] = match first_end {
            [b'\r', b'\n', ..] => b"\r\n",
            [b'\r', next, ..] if takes_returns && *next != b'\r' => b"\r",
            _ => b"\n",
        };
        if !head.is_empty() {
            let style = Style { has_byte_order_mark: self.stream.has_byte_order_mark, line_end };
            self.place.inputs.style.get_or_init(|| style);
        }
        if line_end == b"\r" {
            self.stream.end_lines_with_return(head);
        }
    }

    pub fn into_lines(mut self, is_table: bool) -> (LineReader, Place) {
        self.learn_line_ends(is_table);
        (LineReader::new(self.stream, self.head, &self.place.inputs), self.place)
    }
}
