//! Gives ranks, and writes them into the results.

use std::io::Write;

use super::Settings;
use crate::event::{Event, Field, Path, Placement};
use crate::time::Nanos;
use crate::time::calendar::rfc3339;
use crate::transform::Outbox;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ties {
    Rank,
    Dense,
    First,
}

/// Where a ranking ends.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cut {
    pub k: usize,
    pub ties: Ties,
}

/// Walks down one ranking, best first.
#[derive(Default)]
pub(super) struct Ranks {
    seen: usize,
    pub rank: usize,
}

impl Ranks {
    /// Moves to the next event. False if it is beyond the cut, as all after it are.
    #[inline]
    pub fn step(&mut self, cut: Cut, ties_with_previous: bool) -> bool {
        self.seen += 1;
        self.rank = match cut.ties {
            Ties::Rank | Ties::Dense if ties_with_previous && self.seen > 1 => self.rank,
            Ties::Dense => self.rank + 1,
            Ties::Rank | Ties::First => self.seen,
        };
        self.rank <= cut.k
    }
}

/// Adds the result field to winners, and emits them.
pub(super) struct ResultWriter {
    path: Path,
    aligns_to_end: bool,
    is_late: bool,
    /// The window's start and end, as members of a JSON object.
    span: String,
    field: Vec<u8>,
    result: Vec<u8>,
}

impl ResultWriter {
    pub fn new(settings: &Settings, is_late: bool) -> ResultWriter {
        let (path, aligns_to_end) = (settings.result_field.clone(), settings.aligns_to_end);
        ResultWriter { path, aligns_to_end, is_late, span: String::new(), field: Vec::new(), result: Vec::new() }
    }

    pub fn set_window(&mut self, start: Nanos, end: Nanos) {
        let start = if self.aligns_to_end { end } else { start };
        self.span = format!(r#","start":"{}","end":"{}""#, rfc3339(start), rfc3339(end));
        self.span += if self.is_late { r#","late":true"# } else { "" };
    }

    pub fn emit(&mut self, event: Event<'_>, rank: usize, out: &mut Outbox) {
        self.field.clear();
        let _ = write!(self.field, r#"{{"rank":{rank}{}}}"#, self.span);
        out.emit(event.with_field(
            &self.path,
            &Field::Nested(self.field[..].into()),
            Placement::Last,
            &mut self.result,
        ));
    }
}
