//! The `text` codec: plain logs, whose entries are a line with a time and the lines below it.

mod advice;
mod cut;
mod entries;
mod entry;
mod layout;
mod line;
mod years;

pub(crate) use entry::time_of;

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use jiff::tz::TimeZone;
use regex::bytes::Regex;

use self::entries::Entries;
use self::entry::TextEncoding;
use self::layout::Layout;
use self::years::Neighbours;
use super::{Decoder, FileFormat, Format, Framer, Opened, Pace};
use crate::error::Result;
use crate::options::{Node, Parsed, Setting, Shape, option, read};
use crate::time::{Nanos, TimeReader};

const NUMBER: u8 = 3;

pub(crate) const FORMAT: Format = Format {
    name: "text",
    encoding: Some((NUMBER, TextEncoding::load)),
    files: Some(FileFormat {
        extensions: &[],
        options: OPTIONS,
        write: None,
        read: |table| TextDecoder::new(table.get("pattern", pattern), None),
    }),
};

const OPTIONS: &[Setting] = &[option(
    "pattern",
    Shape::Text,
    "Text: a regular expression for the first line of an entry; its named groups become fields",
)];

pub(crate) fn pattern(node: &Node) -> Parsed<Regex> {
    Regex::new(&read::text(node)?).map_err(|error| {
        // The library draws the pattern over several lines, and ends with the cause.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("it is not a regular expression: {cause}; write it like '^(?<timestamp>\\S+ \\S+) (?<level>\\w+)'")
    })
}

/// What `streamsort timeline` adds to the reading of logs.
pub(crate) struct Timeline {
    /// The pattern of the file of this name, and how its times are written.
    pub options: Box<OptionsOfFile>,
    /// Entries outside it are left out.
    pub span: Range<Nanos>,
    /// The zone in which its time is written before each entry, if it is.
    pub shown_zone: Option<TimeZone>,
}

type OptionsOfFile = dyn Fn(&str) -> (Option<Regex>, TimeReader) + Send + Sync;

pub(crate) struct TextDecoder {
    pattern: Option<Regex>,
    timeline: Option<Arc<Timeline>>,
    neighbours: Neighbours,
    /// How many inputs have shown a layout.
    pub timed_inputs: AtomicUsize,
}

impl TextDecoder {
    pub fn new(pattern: Option<Regex>, timeline: Option<Timeline>) -> Arc<TextDecoder> {
        let (neighbours, timed_inputs) = Default::default();
        Arc::new(TextDecoder { pattern, timeline: timeline.map(Arc::new), neighbours, timed_inputs })
    }
}

impl Decoder for TextDecoder {
    fn open(self: Arc<Self>, input: Opened) -> Result<Box<dyn Framer>> {
        let (is_prompt, (lines, place)) = (input.pace == Pace::Prompt, input.into_lines(false));
        let ((pattern, times), shown_zone) = match &self.timeline {
            Some(timeline) => ((timeline.options)(&place.file.name), timeline.shown_zone.clone()),
            None => ((self.pattern.clone(), place.inputs.times.clone()), None),
        };
        let place = place.encoded_by(TextEncoding { pattern: pattern.clone(), shown_zone });
        Ok(Box::new(Entries::open(lines, is_prompt, place, Layout::new(pattern, times), self)?))
    }
}
