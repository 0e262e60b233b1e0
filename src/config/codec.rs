//! How a file source turns bytes into events.

use regex::bytes::Regex;

use super::node::Node;
use super::read::{self, Read};
use super::table::Table;
use crate::event::cell::Decimal;

const CSV_OPTIONS: [&str; 3] = ["delimiter", "decimal", "header"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Codec {
    Json,
    Text,
    Csv,
}

/// What is `None` is taken from each file's name or contents.
#[derive(Clone, Debug, Default)]
pub(crate) struct Decoding {
    pub codec: Option<Codec>,
    pub pattern: Option<Regex>,
    pub delimiter: Option<u8>,
    pub decimal: Option<Decimal>,
    pub lacks_header: bool,
    pub with_file: bool,
    /// Whether `-o` writes the events as their file was saved.
    pub keeps_style: bool,
    /// Whether a key has a `timezone`, which settles what a zone's name in a log leaves open.
    pub has_timezone: bool,
}

impl Decoding {
    pub(super) fn read(table: &Table<'_>) -> Decoding {
        let codec = match table.word("codec") {
            Some("json") => Some(Codec::Json),
            Some("text") => Some(Codec::Text),
            Some(_) => Some(Codec::Csv),
            None if table.has("pattern") => Some(Codec::Text),
            None if CSV_OPTIONS.iter().any(|option| table.has(option)) => Some(Codec::Csv),
            None => None,
        };
        if codec != Some(Codec::Text) {
            table.forbid(&["pattern"], "it is for the codec text; remove it, or change the codec");
        }
        if codec != Some(Codec::Csv) {
            table.forbid(&CSV_OPTIONS, "it is for the codec csv; remove it, or change the codec");
        }
        Decoding {
            codec,
            pattern: table.get("pattern", pattern),
            delimiter: table.get("delimiter", delimiter),
            decimal: table.word("decimal").map(|mark| if mark == "comma" { Decimal::Comma } else { Decimal::Point }),
            lacks_header: table.get("header", read::switch) == Some(false),
            keeps_style: false,
            with_file: table.get("with_file", read::switch).unwrap_or(false),
            has_timezone: false,
        }
    }
}

fn pattern(node: &Node) -> Read<Regex> {
    Regex::new(&read::text(node)?).map_err(|error| {
        // The library draws the pattern over several lines, and ends with the cause.
        let error = error.to_string();
        let cause = error.lines().last().unwrap_or_default().trim_start_matches("error: ");
        format!("it is not a regular expression: {cause}; write it like '^(?<timestamp>\\S+ \\S+) (?<level>\\w+)'")
    })
}

fn delimiter(node: &Node) -> Read<u8> {
    match read::text(node)?.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !matches!(byte, b'"' | b'\r' | b'\n') => Ok(byte),
        _ => Err(format!("{node} cannot separate cells; give one ASCII sign, like \";\", or \"tab\"")),
    }
}
