//! Tells the line ends that end a row from those inside a quoted cell.

use std::ops::Range;

use super::cells::{is_whole_row, opens_cell};
use crate::event::search::next_of;

pub(crate) struct Scanner {
    pub delimiter: u8,
    /// As for [`is_whole_row`].
    pub plain_width: usize,
    /// Where the open row starts.
    pub line: u64,
    /// How many bytes of the open row have been seen, and how many lines. It can only be open inside a quote.
    seen: usize,
    seen_lines: u64,
}

impl Scanner {
    pub fn new(delimiter: u8, line: u64) -> Scanner {
        Scanner { delimiter, plain_width: 0, line, seen: 0, seen_lines: 0 }
    }

    /// Forgets the open row.
    pub fn restart(&mut self, line: u64) {
        (self.line, self.seen, self.seen_lines) = (line, 0, 0);
    }

    /// Gives each whole row of `lines`, without its end, and returns where they stop. The next scan must start there.
    #[inline]
    pub fn scan(&mut self, lines: &[u8], mut found: impl FnMut(Range<usize>, u64)) -> usize {
        let (mut start, mut at, mut is_quoted) = (0, self.seen, self.seen > 0);
        let mut judged = None;
        loop {
            at = next_of(lines, at, [b'"', b'\n']);
            match lines.get(at) {
                None => break,
                Some(b'"') if !is_quoted => {
                    let end = (self.plain_width > 0 && judged != Some(start)).then(|| next_of(lines, at, [b'\n']));
                    judged = Some(start);
                    match end.filter(|end| is_whole_row(&lines[start..*end], self.plain_width)) {
                        Some(end) => at = end - 1,
                        None => is_quoted = opens_cell(&lines[start..at], self.delimiter),
                    }
                }
                Some(b'"') if lines.get(at + 1) == Some(&b'"') => at += 1,
                Some(b'"') => is_quoted = false,
                Some(_) if is_quoted => self.seen_lines += 1,
                Some(_) => {
                    found(start..at - usize::from(lines[start..at].ends_with(b"\r")), self.line);
                    self.line += 1 + std::mem::take(&mut self.seen_lines);
                    start = at + 1;
                }
            }
            at += 1;
        }
        self.seen = lines.len() - start;
        start
    }
}
