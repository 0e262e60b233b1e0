//! The `text` codec: plain logs, whose entries are a line with a time and the lines below it.

mod advice;
mod cut;
mod entries;
mod entry;
mod gather;
mod layout;
mod level;
mod line;
pub(crate) mod single;
mod timeline;
mod writers;
mod years;

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use regex::bytes::Regex;

use self::entries::Entries;
use self::entry::TextEncoding;
use self::layout::Layout;
use self::timeline::{Collected, View, is_collected};
use self::years::Neighbours;
use super::otlp::OtlpDecoder;
use super::{Decoder, FileFormat, Format, Framer, Opened, Pace};
use crate::error::Result;
use crate::options::{Node, Parsed, Setting, Shape, option, read};

pub(crate) use self::entry::{Shown, time_of};
pub(crate) use self::level::Level;
pub(crate) use self::timeline::{FileOptions, Timeline};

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
        format!("{}; write it like '^(?<timestamp>\\S+ \\S+) (?<level>\\w+)'", describe_regex_error(&error))
    })
}

/// Why a pattern is refused, in one line. The library draws the pattern over several, and ends with the cause.
pub(crate) fn describe_regex_error(error: &regex::Error) -> String {
    let drawn = error.to_string();
    let cause = drawn.lines().last().unwrap_or_default().trim_start_matches("error: ");
    format!("it is not a regular expression: {cause}")
}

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
        let FileOptions { pattern, times, shift } = match &self.timeline {
            Some(timeline) => (timeline.options)(&input.place.file.name),
            None => FileOptions { pattern: self.pattern.clone(), times: input.place.inputs.times.clone(), shift: 0 },
        };
        let (is_prompt, view) =
            (input.pace == Pace::Prompt, self.timeline.clone().map(|timeline| View { timeline, shift }));
        let shown = self.timeline.as_ref().map(|timeline| timeline.shown.clone()).unwrap_or_default();
        let place = input.place.clone().encoded_by(TextEncoding { pattern: pattern.clone(), shown });
        if let Some(view) = view.clone().filter(|_| pattern.is_none() && !is_prompt && is_collected(&input.head)) {
            self.timed_inputs.fetch_add(1, Ordering::Relaxed);
            return Ok(Box::new(Collected { records: Arc::new(OtlpDecoder::default()).open(input)?, place, view }));
        }
        let (lines, _) = input.into_lines(false);
        Ok(Box::new(Entries::open(lines, is_prompt, place, Layout::new(pattern, times), view, self)?))
    }
}
