//! The `text` codec: plain logs, whose entries are a line with a time and the lines below it.

mod cut;
pub(crate) mod entries;
mod entry;
mod format_checks;

use std::sync::{Arc, Mutex};

use regex::bytes::Regex;

use self::entries::Entries;
use self::entry::TextEncoding;
use super::{Decoder, FileFormat, Format, Framer, Opened, Pace};
use crate::error::Result;
use crate::options::{Node, Parsed, Setting, Shape, option, read};

const NUMBER: u8 = 3;

pub(crate) const FORMAT: Format = Format {
    name: "text",
    encoding: Some((NUMBER, TextEncoding::load)),
    files: Some(FileFormat {
        extensions: &[],
        options: OPTIONS,
        read: |table| TextDecoder::new(table.get("pattern", pattern)),
    }),
};

const OPTIONS: &[Setting] = &[option(
    "pattern",
    Shape::Text,
    "Text: a regular expression for the first line of an entry; its named groups become fields",
)];

fn pattern(node: &Node) -> Parsed<Regex> {
    Regex::new(&read::text(node)?).map_err(|error| {
        // The library draws the pattern over several lines, and ends with the cause.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("it is not a regular expression: {cause}; write it like '^(?<timestamp>\\S+ \\S+) (?<level>\\w+)'")
    })
}

pub(crate) struct TextDecoder {
    pattern: Option<Regex>,
    /// Where each log that has been begun starts. `None` once one has been found far from the others.
    starts: Mutex<Option<Vec<cut::Start>>>,
}

impl TextDecoder {
    pub fn new(pattern: Option<Regex>) -> Arc<dyn Decoder> {
        Arc::new(TextDecoder { pattern, starts: Mutex::new(Some(Vec::new())) })
    }
}

impl Decoder for TextDecoder {
    fn open(self: Arc<Self>, input: Opened) -> Result<Box<dyn Framer>> {
        let (is_prompt, (lines, place)) = (input.pace == Pace::Prompt, input.into_lines(false));
        let place = place.encoded_by(TextEncoding { pattern: self.pattern.clone() });
        Ok(Box::new(Entries::new(lines, is_prompt, place, self)))
    }
}
