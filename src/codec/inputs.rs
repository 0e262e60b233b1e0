//! What the inputs of one run have in common.

use std::sync::OnceLock;
use std::sync::atomic::AtomicU64;

use crate::event::BlockPool;
use crate::event::cell::Decimal;
use crate::time::TimeReader;

#[derive(Default)]
pub(crate) struct Inputs {
    pub count: usize,
    /// Their bytes, if all are regular files. If not, the input is live.
    pub size: Option<u64>,
    pub max_event_size: usize,
    /// How the keys say that times are written.
    pub times: TimeReader,
    /// A look at each input, apart from its reading.
    pub excerpts: Option<Box<dyn Excerpts>>,
    /// Whether the main output is saved in their [`Style`], with all of their [`Heading`].
    pub keeps_style: bool,
    /// Whether rows become JSON only to get further fields, and are then written as a table again.
    pub keeps_cells: bool,
    pub blocks: BlockPool,
    /// Rows of a table that are no events: titles, empty rows and repeated headers.
    pub rows_left_out: AtomicU64,
    /// The style of the first input that has a line.
    pub style: OnceLock<Style>,
    /// The heading of the first table.
    pub heading: OnceLock<Heading>,
}

/// The first and the last lines of the inputs, by their numbers. There are none of a live input.
pub(crate) trait Excerpts: Send + Sync {
    fn count(&self) -> usize;

    fn head(&self, input: usize) -> Option<Vec<u8>>;

    /// An archive is unpacked to its end for this.
    fn tail(&self, input: usize) -> Option<Vec<u8>>;
}

/// How a file was saved.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Style {
    pub has_byte_order_mark: bool,
    pub line_end: &'static [u8],
}

/// What stands above the rows of a table.
#[derive(Debug)]
pub(crate) struct Heading {
    /// Titles, with their line ends.
    pub preamble: Vec<u8>,
    /// The line that names the columns, if one does.
    pub header: Option<Vec<u8>>,
    pub delimiter: u8,
    /// The name and the decimal mark of each column.
    pub columns: Vec<(String, Decimal)>,
}

/// The name of the field that `with_file` adds. It never displaces one that is `taken`.
pub(crate) fn label_name<N: AsRef<[u8]>>(taken: impl Iterator<Item = N>) -> String {
    let underscores = |name: N| {
        let before = name.as_ref().strip_suffix(b"file")?;
        before.iter().all(|byte| *byte == b'_').then_some(before.len() + 1)
    };
    format!("{}file", "_".repeat(taken.filter_map(underscores).max().unwrap_or(0)))
}
