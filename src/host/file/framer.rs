//! What the codecs have in common: each finds where whole events end, and leaves the rest of the work to any thread.

use std::ops::Range;
use std::sync::Arc;

use super::documents::{self, Documents};
use super::entries::Entries;
use super::lines::{JsonLines, LineReader};
use super::rows::Rows;
use super::stream::{Bytes, Stream};
use crate::config::{Codec, FileSource};
use crate::error::Result;
use crate::event::{Batch, Encoding, InputFile, Inputs, Origin, Span, Style};
use crate::pipeline::Piece;

pub(super) enum Frame {
    Events(Piece),
    /// The line of an event that was given up, because it outgrew `max_event_size`.
    Oversized(u64),
}

impl Frame {
    pub fn events(bytes: usize, cut: impl FnOnce() -> Batch + Send + 'static) -> Frame {
        Frame::Events(Piece { bytes, cut: Box::new(cut) })
    }
}

pub(super) trait Framer: Send {
    /// Waits for more input. `None` at the end.
    fn read(&mut self) -> Result<Option<Frame>>;

    /// What an event is called, and what to check if one is too large.
    fn oversized(&self) -> (&'static str, &'static str);
}

/// One of a run's inputs.
#[derive(Clone)]
pub(super) struct Place {
    pub inputs: Arc<Inputs>,
    pub index: usize,
}

impl Place {
    pub fn file(&self) -> &InputFile {
        &self.inputs.files[self.index]
    }

    #[inline]
    pub fn span(&self, bytes: Range<usize>, encoding: Encoding, line: u64) -> Span {
        Span { start: bytes.start as u32, len: bytes.len() as u32, origin: Origin::new(encoding, self.index, line) }
    }

    pub fn batch(self, data: Vec<u8>, spans: Vec<Span>) -> Batch {
        let mut batch = Batch::from_spans(data, spans, Some(self.inputs.clone()));
        batch.pool = Some(self.inputs.blocks.clone());
        batch
    }
}

/// How an input arrives, and whether anything waits for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pace {
    Regular,
    /// Live, but nothing leaves before its end.
    Piped,
    /// Live, and each event is wanted at once.
    Prompt,
}

pub(super) fn open(
    bytes: Bytes,
    pace: Pace,
    codec: Codec,
    settings: &FileSource,
    place: Place,
) -> Result<Box<dyn Framer>> {
    let (mut stream, mut head) = Stream::open(bytes, &place.file().name, pace != Pace::Regular)?;
    let holds_documents = codec == Codec::Json && documents::look(&mut stream, &mut head, pace)?;
    let first_end = memchr::memchr2(b'\r', b'\n', &head).map_or(&[][..], |at| &head[at..]);
    let ends_with_return = matches!(first_end, [b'\r', next, ..] if !matches!(next, b'\r' | b'\n'));
    // In a log, a lone return is more often a progress bar.
    let ends_with_return =
        ends_with_return && (codec == Codec::Csv || (pace == Pace::Regular && !head.contains(&b'\n')));
    let line_end: &[u8] = match first_end {
        _ if ends_with_return => b"\r",
        [b'\r', b'\n', ..] => b"\r\n",
        _ => b"\n",
    };
    if !head.is_empty() {
        place.file().style.get_or_init(|| Style { has_byte_order_mark: stream.has_byte_order_mark, line_end });
    }
    if ends_with_return {
        stream.end_lines_with_return(&mut head);
    }
    if holds_documents {
        return Ok(Box::new(Documents::new(stream, head, settings.max_event_size, place)));
    }
    let lines = LineReader::new(stream, head, settings.max_event_size, place.inputs.blocks.clone());
    Ok(match codec {
        Codec::Json => Box::new(JsonLines { lines, place }),
        Codec::Text => Box::new(Entries::new(lines, pace == Pace::Prompt, place)),
        Codec::Csv => Box::new(Rows::open(lines, pace == Pace::Prompt, &settings.decoding, place)?),
    })
}
