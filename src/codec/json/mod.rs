//! The `json` codec: an event on each line, or else arrays and pretty-printed values.

pub(crate) mod body;
pub(crate) mod documents;

use std::ops::Range;
use std::sync::Arc;

use self::documents::Documents;
use super::{
    BYTE_ORDER_MARK, Decoder, FileFormat, Format, Frame, Framer, LineRead, LineReader, Opened, Place, Terms, label_name,
};
use crate::error::Result;
use crate::event::{Batch, Field, Path, Placement, Positions, Span, json};

pub(crate) const FORMAT: Format = Format {
    name: "json",
    encoding: None,
    files: Some(FileFormat {
        extensions: &[],
        options: &[],
        read: |_| Arc::new(JsonDecoder),
        write: Some(|event, _| event.json()),
    }),
};

pub(super) struct JsonDecoder;

impl Decoder for JsonDecoder {
    fn open(self: Arc<Self>, mut input: Opened) -> Result<Box<dyn Framer>> {
        if documents::look(&mut input.stream, &mut input.head, input.pace)? {
            input.learn_line_ends(false);
            return Ok(Box::new(Documents::new(input)));
        }
        let (lines, place) = input.into_lines(false);
        Ok(Box::new(JsonLines { lines, place }))
    }
}

struct JsonLines {
    lines: LineReader,
    place: Place,
}

impl Framer for JsonLines {
    fn read(&mut self) -> Result<Option<Frame>> {
        let (mut block, first) = (Vec::new(), self.lines.next_line);
        Ok(match self.lines.read_onto(&mut block)? {
            LineRead::Lines(ends) => {
                let (place, offset) = (self.place.clone(), self.lines.offset_of(&block));
                Some(Frame::events(block.len(), move || {
                    let mut batch = cut(block, &ends, first, place);
                    batch.positions = offset.and_then(|offset| Positions::of(&batch, offset)).map(Box::new);
                    batch
                }))
            }
            LineRead::Oversized(line) => Some(Frame::Oversized(line)),
            LineRead::End => None,
        })
    }

    fn terms(&self) -> Terms {
        Terms { event: "line", check: "check that each event ends with a line break", trailer: 0 }
    }
}

/// One event for each line that is not blank.
fn cut(block: Vec<u8>, ends: &[u32], first: u64, place: Place) -> Batch {
    let mut next = 0;
    let lines = ends.iter().zip(first..).map(|(end, number)| {
        let line = std::mem::replace(&mut next, *end as usize + 1)..*end as usize;
        let event = if let [b'{', .., b'}'] = block[line.clone()] { line } else { trimmed(&block, line) };
        place.span(event, number)
    });
    let mut spans: Vec<Span> = lines.collect();
    spans.retain(|span| span.len > 0);
    place.batch(block, spans)
}

/// Where the event of a line lies. It is empty if the line is blank.
fn trimmed(block: &[u8], line: Range<usize>) -> Range<usize> {
    let text = &block[line.clone()];
    // Files that were joined with `cat` have a byte order mark in the middle too.
    let text = text.strip_prefix(BYTE_ORDER_MARK).unwrap_or(text);
    let start = line.end - text.len();
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    start..start + if text.trim_ascii_start().is_empty() { 0 } else { text.len() }
}

/// Gives each JSON event its file's name as a last field. Text and CSV get theirs as they are read or written.
pub(crate) fn labelled(batch: Batch) -> Batch {
    if batch.iter().any(|event| event.encoding().is_some()) {
        return batch;
    }
    let (mut out, mut scratch) = (Batch::new(), Vec::new());
    for event in batch.iter() {
        out.push(match event.label().filter(|_| json::is_valid(event.bytes)) {
            Some(label) => {
                let name = label_name(json::members(event.bytes).map(|member| member.name));
                event.with_field(
                    &Path::field(&name),
                    &Field::Text(label.as_bytes().into()),
                    Placement::Last,
                    &mut scratch,
                )
            }
            None => event,
        });
    }
    out
}
