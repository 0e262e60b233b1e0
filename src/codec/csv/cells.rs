//! Splits a row into its cells. It follows RFC 4180, except that a quote inside a cell is just a character.

use std::borrow::Cow;

use crate::event::search::next_of;

/// Whether a quote that follows `before`, the start of a row, opens a quoted cell.
#[inline(always)]
pub(crate) fn opens_cell(before: &[u8], delimiter: u8) -> bool {
    before.iter().rfind(|&&byte| byte != b' ' || byte == delimiter).is_none_or(|&byte| byte == delimiter)
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Cell<'a> {
    /// Without the quotes around it.
    pub written: &'a [u8],
    has_doubled_quotes: bool,
    pub is_quoted: bool,
    /// Its quote runs over a line end and stops in the middle of a cell, so it has probably swallowed rows.
    pub is_runaway: bool,
}

impl<'a> Cell<'a> {
    #[inline(always)]
    fn bare(written: &'a [u8]) -> Cell<'a> {
        Cell { written, has_doubled_quotes: false, is_quoted: false, is_runaway: false }
    }

    #[inline(always)]
    pub fn text(&self) -> Cow<'a, [u8]> {
        if !self.has_doubled_quotes {
            return self.written.into();
        }
        let mut is_second = true;
        let is_kept = |byte: &u8| {
            is_second ^= *byte == b'"';
            *byte != b'"' || is_second
        };
        self.written.iter().copied().filter(is_kept).collect()
    }

    pub fn is_blank(&self) -> bool {
        self.written.trim_ascii().is_empty()
    }
}

#[derive(Clone, Debug)]
pub(crate) struct Cells<'a> {
    row: &'a [u8],
    at: usize,
    delimiter: u8,
    /// As for [`is_whole_row`].
    plain_width: usize,
}

/// Whether a line of a TSV has exactly `plain_width` cells if its quotes are disregarded, so that it is a row whatever they are. That
/// width is 0 where quotes always count.
pub(crate) fn is_whole_row(line: &[u8], plain_width: usize) -> bool {
    plain_width > 1 && memchr::memchr_iter(b'\t', line).count() + 1 == plain_width && !line.contains(&b'\n')
}

impl<'a> Cells<'a> {
    #[inline(always)]
    pub fn new(row: &'a [u8], delimiter: u8) -> Cells<'a> {
        Cells { row, at: 0, delimiter, plain_width: 0 }
    }

    #[inline(always)]
    pub fn of_width(self, plain_width: usize) -> Cells<'a> {
        Cells { plain_width, ..self }
    }

    /// The cell that starts at `start` and has a quote at `open`, and where it ends.
    #[inline]
    fn quoted(&self, start: usize, open: usize) -> (Cell<'a>, usize) {
        let is_plain = is_whole_row(self.row, self.plain_width);
        let row = if is_plain { &self.row[..next_of(self.row, open, [self.delimiter])] } else { self.row };
        let (mut close, mut has_doubled_quotes) = (next_of(row, open + 1, [b'"']), false);
        while row.get(close + 1) == Some(&b'"') {
            (close, has_doubled_quotes) = (next_of(row, close + 2, [b'"']), true);
        }
        let (end, written) = (next_of(row, close, [self.delimiter]), &row[open + 1..close]);
        if row.get(close + 1..end).is_some_and(|after| after.trim_ascii().is_empty()) {
            (Cell { written, has_doubled_quotes, is_quoted: true, is_runaway: false }, end)
        } else {
            (Cell { is_runaway: written.contains(&b'\n'), ..Cell::bare(&row[start..end]) }, end)
        }
    }
}

impl<'a> Iterator for Cells<'a> {
    type Item = Cell<'a>;

    #[inline(always)]
    fn next(&mut self) -> Option<Cell<'a>> {
        let (row, start) = (self.row, self.at);
        if start > row.len() {
            return None;
        }
        let mut end = next_of(row, start, [self.delimiter, b'"']);
        let cell;
        if row.get(end) != Some(&b'"') {
            cell = Cell::bare(&row[start..end]);
        } else if opens_cell(&row[start..end], self.delimiter) {
            (cell, end) = self.quoted(start, end);
        } else {
            end = next_of(row, end, [self.delimiter]);
            cell = Cell::bare(&row[start..end]);
        }
        self.at = end + 1;
        Some(cell)
    }
}

pub(crate) fn write_cell(text: &[u8], delimiter: u8, out: &mut Vec<u8>) {
    if !text.iter().any(|&byte| byte == delimiter || matches!(byte, b'"' | b'\n' | b'\r')) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    out.extend(text.iter().flat_map(|&byte| std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
    out.push(b'"');
}
