//! What is known of the files that events come from.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use regex::bytes::Regex;

use super::BlockPool;
use super::csv::Header;
use crate::now::Nanos;

/// The inputs of a run. An event's origin holds an index into them.
#[derive(Debug, Default)]
pub(crate) struct Inputs {
    pub files: Vec<InputFile>,
    pub blocks: BlockPool,
    /// Where text entries start, and what their fields are.
    pub pattern: Option<Regex>,
    /// Whether each event shows its file's name.
    pub with_file: bool,
    /// Whether a key says what zone their times are in.
    pub has_timezone: bool,
    /// Rows of CSV that are no events: titles, empty rows and repeated headers.
    pub rows_left_out: AtomicU64,
    /// The first file whose header was read. Every other header must agree with it.
    pub header_file: OnceLock<usize>,
    /// Set by the warning that a log with no years lies far from the others.
    pub years_doubted: OnceLock<()>,
    /// Set once two tables have shown opposite orders of day and month.
    pub dates_differ: OnceLock<()>,
}

#[derive(Debug, Default)]
pub(crate) struct InputFile {
    pub name: String,
    /// The name as `with_file` writes it, which neither a terminal nor a spreadsheet obeys.
    pub label: String,
    /// The last change of a regular file, which dates times that have no year.
    pub modified: Option<Nanos>,
    /// Once reading has begun, if it has a line.
    pub style: OnceLock<Style>,
    /// Of a CSV file, once reading has begun.
    pub header: OnceLock<Header>,
    /// Of a plain log, once reading has begun.
    pub start: OnceLock<Start>,
}

/// How a file was saved.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    pub has_byte_order_mark: bool,
    pub line_end: &'static [u8],
}

/// A time from the beginning of a log.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Start {
    pub time: Nanos,
    /// Whether the log wrote the year.
    pub has_year: bool,
}

impl Inputs {
    pub fn header(&self) -> Option<&Header> {
        self.files.get(*self.header_file.get()?)?.header.get()
    }

    /// The field that `with_file` adds. It never displaces one that is `taken`.
    pub fn label_name<N: AsRef<[u8]>>(taken: impl Iterator<Item = N>) -> String {
        let underscores = |name: N| {
            let before = name.as_ref().strip_suffix(b"file")?;
            before.iter().all(|byte| *byte == b'_').then_some(before.len() + 1)
        };
        format!("{}file", "_".repeat(taken.filter_map(underscores).max().unwrap_or(0)))
    }
}
