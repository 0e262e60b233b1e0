//! Reads from the first rows of a file how it was saved: its delimiter, its header, and any title above that.

use std::collections::BTreeMap;

use super::cells::{Cell, Cells, is_whole_row};
use super::row::Header;
use super::scanner::Scanner;
use super::{CsvDecoder, columns};
use crate::codec::lines::each_line;
use crate::error::{Error, Result};
use crate::event::excerpt;

/// Of two that fit equally well, the later wins: it is less likely to be there by chance.
const DELIMITERS: [u8; 4] = [b'|', b',', b';', b'\t'];
const MAX_COLUMNS: usize = 100_000;
const MAX_TITLE_ROWS: usize = 30;
/// How many rows of one column of words a live input must give before the first is taken for the header and not a title.
const LONE_COLUMN_ROWS: usize = 3;

/// A row that is not empty.
struct Row<'a> {
    text: &'a [u8],
    line: u64,
    /// Where it starts, and where the next row does.
    start: usize,
    end: usize,
    /// Its cells, and those up to the last that is not empty.
    width: usize,
    used: usize,
}

pub(super) struct Sample<'a> {
    lines: &'a [u8],
    rows: Vec<Row<'a>>,
    /// Where the last whole row ends.
    end: usize,
    delimiter: u8,
    /// As for [`is_whole_row`].
    plain_width: usize,
    /// Whether the first line declares the delimiter, and is no row.
    is_declared: bool,
    decoder: &'a CsvDecoder,
}

/// The most frequent value, the greater of two, and how often it comes.
fn commonest(values: impl Iterator<Item = usize>) -> (usize, usize) {
    let mut counts = BTreeMap::new();
    values.for_each(|value| *counts.entry(value).or_insert(0) += 1);
    counts.into_iter().max_by_key(|(_, count)| *count).unwrap_or((0, 0))
}

fn is_figure(cell: Cell<'_>) -> bool {
    matches!(cell.written.trim_ascii(), [b'0'..=b'9', ..] | [b'-' | b'+', b'0'..=b'9', ..])
}

impl<'a> Sample<'a> {
    pub fn new(lines: &'a [u8], decoder: &'a CsvDecoder) -> Sample<'a> {
        // Excel reads a first line like this as the delimiter.
        let declared = match lines.strip_prefix(b"\"").unwrap_or(lines) {
            [b's', b'e', b'p', b'=', delimiter @ (b'\t' | b' '..), b'\r' | b'\n' | b'"', ..] if *delimiter != b'"' => {
                Some(*delimiter)
            }
            _ => None,
        };
        let split = |delimiter| Sample::split(lines, delimiter, declared.is_some(), decoder);
        match decoder.delimiter.or(declared) {
            Some(delimiter) => split(delimiter),
            None => {
                let fitting = DELIMITERS.into_iter().map(split).filter_map(|sample| Some((sample.fit()?, sample)));
                fitting.max_by_key(|(fit, _)| *fit).map_or_else(|| Sample::lone_column(split), |(_, sample)| sample)
            }
        }
    }

    /// With one column, any delimiter will do that is not in it.
    fn lone_column(split: impl Fn(u8) -> Sample<'a>) -> Sample<'a> {
        let is_whole = |sample: &Sample<'_>| sample.rows.iter().all(|row| row.width == 1);
        [b',', b';', b'\t'].into_iter().map(&split).find(is_whole).unwrap_or_else(|| split(b','))
    }

    /// Many programs write TSV with no thought for quotes. That shows in every line having the header's number of tabs.
    fn split(lines: &'a [u8], delimiter: u8, is_declared: bool, decoder: &'a CsvDecoder) -> Sample<'a> {
        let split = |plain_width| Sample::split_at_width(lines, delimiter, plain_width, is_declared, decoder);
        let widths =
            each_line(lines).map(|(_, line)| memchr::memchr_iter(b'\t', line).count() + 1).filter(|width| *width > 1);
        let plain = (delimiter == b'\t').then(|| split(commonest(widths).0));
        let is_plain = |plain: &Sample<'_>| {
            let table = &plain.rows[plain.header_index()..];
            plain.end == lines.len() && table.iter().all(|row| is_whole_row(row.text, plain.plain_width))
        };
        plain.filter(is_plain).unwrap_or_else(|| split(0))
    }

    fn split_at_width(
        lines: &'a [u8],
        delimiter: u8,
        plain_width: usize,
        is_declared: bool,
        decoder: &'a CsvDecoder,
    ) -> Sample<'a> {
        let (mut rows, mut scanner) = (Vec::new(), Scanner::new(delimiter, 1));
        scanner.plain_width = plain_width;
        let end = scanner.scan(lines, |place, line| {
            let end = place.end + if lines[place.end] == b'\r' { 2 } else { 1 };
            let mut row = Row { start: place.start, text: &lines[place], line, end, width: 0, used: 0 };
            for cell in Cells::new(row.text, delimiter).of_width(plain_width) {
                row.width += 1;
                row.used = if cell.is_blank() { row.used } else { row.width };
            }
            rows.extend((row.used > 0 && !(is_declared && line == 1)).then_some(row));
        });
        Sample { lines, rows, end, delimiter, plain_width, is_declared, decoder }
    }

    fn cells(&self, row: &Row<'a>) -> Cells<'a> {
        Cells::new(row.text, self.delimiter).of_width(self.plain_width)
    }

    /// How well the delimiter explains the rows. `None` if the header does not show it.
    fn fit(&self) -> Option<(usize, usize)> {
        let (at, header) = (self.header_index(), self.rows.get(self.header_index())?);
        let agreeing = self.rows[at..].iter().filter(|row| row.width == header.width).count();
        (header.width > 1).then_some((agreeing, header.width))
    }

    /// Titles are narrower than the table, or comments. A row of figures is data, so what is above that is the header.
    fn header_index(&self) -> usize {
        if self.decoder.lacks_header {
            return 0;
        }
        let is_comment = |row: &Row<'_>| row.text.starts_with(b"#");
        let table = || self.rows.iter().filter(|row| !is_comment(row));
        let (usual, _) = commonest(table().map(|row| row.used).filter(|used| *used > 1));
        // A header may leave its last columns unnamed.
        let names_most = |row: &Row<'a>| row.width >= usual && row.used * 2 > usual && !self.cells(row).any(is_figure);
        let is_title = |row: &&Row<'a>| is_comment(row) || (row.used < usual && !names_most(row));
        let titles = self.rows.iter().take(MAX_TITLE_ROWS).take_while(is_title).count();
        let Some(candidate) = self.rows.get(titles).filter(|_| titles > 0) else { return 0 };
        let figures = self.cells(candidate).filter(|cell| is_figure(*cell)).count();
        let above = &self.rows[titles - 1];
        // Years are fair names for columns, below a plain title.
        let is_plain_title = above.used == 1 && figures < candidate.used;
        let is_table = self.rows[titles..].iter().filter(|row| row.width > 1).count() * 2 > self.rows.len() - titles;
        match () {
            _ if usual > 0 && !is_table => 0,
            _ if figures == 0 || is_plain_title => titles,
            _ => titles - 1,
        }
    }

    /// Whether a live input has shown its header.
    pub fn is_enough(&self) -> bool {
        let Some(first) = self.rows.get(self.header_index() + usize::from(!self.decoder.lacks_header)) else {
            return false;
        };
        self.fit().is_some() || self.cells(first).any(is_figure) || self.rows.len() >= LONE_COLUMN_ROWS
    }

    /// The header, and where the rows start. It warns of each guess, under the file's `name`.
    pub fn into_header(self, name: &str, keeps_title: bool) -> Result<Option<(Header, usize)>> {
        let at = self.header_index();
        let Some(row) = self.rows.get(at) else { return Ok(None) };
        if row.width > MAX_COLUMNS {
            let Row { line, width, .. } = row;
            return Err(Error::Failed(format!(
                "{name}, line {line}: the header has {width} columns, and the limit is {MAX_COLUMNS}; check that rows end with a line break"
            )));
        }
        if at > 0 && !keeps_title {
            let title = excerpt(self.rows[0].text);
            tracing::warn!(
                "{name}: the header is taken to be line {}, and the title above it is left out; that is `{title}`",
                row.line
            );
        }
        let named = Some(row).filter(|_| !self.decoder.lacks_header);
        let rows = &self.rows[at + usize::from(named.is_some())..];
        // Cells beyond the header are columns if every row has them. In a few rows they are more likely a stray delimiter.
        let widths = rows.iter().map(|row| row.width);
        let width = if named.is_some() { widths.min() } else { widths.max() }.unwrap_or(0).min(MAX_COLUMNS);
        let mut names: Vec<String> = named.into_iter().flat_map(|row| self.cells(row)).map(column_name).collect();
        names.resize(names.len().max(width), String::new());
        (1..)
            .zip(&mut names)
            .filter(|(_, name)| name.is_empty())
            .for_each(|(position, name)| *name = format!("column_{position}"));
        let header = Header {
            row: named.map(|row| row.text.to_vec()),
            preamble: self.lines[..if named.is_some() || self.is_declared { row.start } else { 0 }].to_vec(),
            width: named.map_or(0, |row| row.width),
            delimiter: self.delimiter,
            plain_width: self.plain_width,
            is_verbatim: false,
            columns: columns::describe(
                names,
                rows.iter().map(|row| self.cells(row)),
                self.delimiter,
                self.decoder.decimal,
                name,
            ),
            is_padded: self.cells(row).any(|cell| !cell.is_quoted && cell.written.trim_ascii() != cell.written),
        };
        let end = named.map_or(header.preamble.len(), |row| row.end);
        Ok(Some((header, end)))
    }
}

fn column_name(cell: Cell<'_>) -> String {
    let text = cell.text();
    match str::from_utf8(&text) {
        Ok(name) => name.trim().to_owned(),
        // What Excel means by plain "CSV" in the West.
        Err(_) => encoding_rs::WINDOWS_1252.decode(text.trim_ascii()).0.into_owned(),
    }
}
