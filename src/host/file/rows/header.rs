//! Reads from the first rows of a file how it was saved: its delimiter, any title above the header, and its decimal mark.

use std::collections::BTreeMap;

use super::scanner::Scanner;
use crate::config::Decoding;
use crate::error::{Error, Result};
use crate::event::cell::Decimal;
use crate::event::csv::{Cell, Cells, Column, Header};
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
    /// Where the next row starts.
    end: usize,
    /// Its cells, and those up to the last that is not empty.
    width: usize,
    used: usize,
}

pub(super) struct Sample<'a> {
    rows: Vec<Row<'a>>,
    delimiter: u8,
    decimal: Option<Decimal>,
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
    pub fn new(lines: &'a [u8], decoding: &Decoding) -> Sample<'a> {
        // Excel reads a first line like this as the delimiter.
        let declared = match lines.strip_prefix(b"\"").unwrap_or(lines) {
            [b's', b'e', b'p', b'=', delimiter @ (b'\t' | b' '..), b'\r' | b'\n' | b'"', ..] if *delimiter != b'"' => {
                Some(*delimiter)
            }
            _ => None,
        };
        let split = |delimiter| Sample::split(lines, delimiter, declared.is_some(), decoding.decimal);
        match decoding.delimiter.or(declared) {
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

    fn split(lines: &'a [u8], delimiter: u8, skips_first: bool, decimal: Option<Decimal>) -> Sample<'a> {
        let mut rows = Vec::new();
        Scanner::new(delimiter, 1).scan(lines, |place, line| {
            let end = place.end + if lines[place.end] == b'\r' { 2 } else { 1 };
            let mut row = Row { text: &lines[place], line, end, width: 0, used: 0 };
            for cell in Cells::new(row.text, delimiter) {
                row.width += 1;
                row.used = if cell.is_blank() { row.used } else { row.width };
            }
            rows.extend((row.used > 0 && !(skips_first && line == 1)).then_some(row));
        });
        Sample { rows, delimiter, decimal }
    }

    fn cells(&self, row: &Row<'a>) -> Cells<'a> {
        Cells::new(row.text, self.delimiter)
    }

    /// How well the delimiter explains the rows. `None` if the header does not show it.
    fn fit(&self) -> Option<(usize, usize)> {
        let (at, header) = (self.header_index(), self.rows.get(self.header_index())?);
        let agreeing = self.rows[at..].iter().filter(|row| row.width == header.width).count();
        (header.width > 1).then_some((agreeing, header.width))
    }

    /// Titles are narrower than the table, or comments. A row of figures is data, so what is above that is the header.
    fn header_index(&self) -> usize {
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
        let Some(first) = self.rows.get(self.header_index() + 1) else { return false };
        self.fit().is_some() || self.cells(first).any(is_figure) || self.rows.len() >= LONE_COLUMN_ROWS
    }

    /// The header, and where the rows start. It warns of each guess, under the file's `name`.
    pub fn into_header(self, name: &str) -> Result<Option<(Header, usize)>> {
        let at = self.header_index();
        let Some(row) = self.rows.get(at) else { return Ok(None) };
        if row.width > MAX_COLUMNS {
            let Row { line, width, .. } = row;
            return Err(Error::Failed(format!(
                "{name}, line {line}: the header has {width} columns, and the limit is {MAX_COLUMNS}; check that rows end with a line break"
            )));
        }
        if at > 0 {
            let title = excerpt(self.rows[0].text);
            tracing::warn!(
                "{name}: the header is taken to be line {}, and the title above it is left out: `{title}`",
                row.line
            );
        }
        let names = (1..).zip(self.cells(row)).map(|(position, cell)| column_name(position, cell));
        let mut columns: Vec<Column> =
            names.map(|name| Column { name, decimal: self.decimal.unwrap_or(Decimal::Point) }).collect();
        if self.decimal.is_none() {
            self.choose_decimals(&self.rows[at + 1..], &mut columns, name);
        }
        let is_padded = self.cells(row).any(|cell| !cell.is_quoted && cell.written.trim_ascii() != cell.written);
        Ok(Some((Header { row: row.text.to_vec(), delimiter: self.delimiter, columns, is_padded }, row.end)))
    }

    /// A column's own numbers decide, then those of the other columns, then the delimiter.
    fn choose_decimals(&self, rows: &[Row<'a>], columns: &mut [Column], file: &str) {
        let mut evidence = vec![Evidence::default(); columns.len()];
        for row in rows {
            evidence.iter_mut().zip(self.cells(row)).for_each(|(seen, cell)| seen.observe(cell.written.trim_ascii()));
        }
        let all = Evidence {
            point: evidence.iter().any(|seen| seen.point),
            comma: evidence.iter().any(|seen| seen.comma) && self.delimiter != b',',
            unclear: None,
        };
        let mut has_warned = false;
        for (column, seen) in columns.iter_mut().zip(evidence) {
            let known = seen.decimal().or(all.decimal());
            // Spreadsheets turn to semicolons where the comma is the decimal mark.
            let usual = if self.delimiter == b';' { Decimal::Comma } else { Decimal::Point };
            let has_point = seen.unclear.is_some_and(|text| text.contains(&b'.'));
            column.decimal = known.unwrap_or(if has_point { Decimal::Point } else { usual });
            let is_guess = known.is_none() && (!has_point || usual == Decimal::Comma);
            if let Some(text) = seen.unclear.filter(|_| is_guess && !has_warned)
                && let Some(number) = column.decimal.read(text)
            {
                has_warned = true;
                tracing::warn!(
                    "{file}: {} in the column {:?} is read as {number}; if that is wrong, set decimal to {}",
                    excerpt(text),
                    column.name,
                    if column.decimal == Decimal::Point { "comma" } else { "point" }
                );
            }
        }
    }
}

fn column_name(position: usize, cell: Cell<'_>) -> String {
    let text = cell.text();
    match str::from_utf8(&text).map(str::trim) {
        Ok("") => format!("column_{position}"),
        Ok(name) => name.to_owned(),
        // What Excel means by plain "CSV" in the West.
        Err(_) => encoding_rs::WINDOWS_1252.decode(text.trim_ascii()).0.into_owned(),
    }
}

/// Which decimal marks a column's numbers have shown.
#[derive(Clone, Copy, Default)]
struct Evidence<'a> {
    point: bool,
    comma: bool,
    /// A number such as `1,234`.
    unclear: Option<&'a [u8]>,
}

impl<'a> Evidence<'a> {
    fn observe(&mut self, text: &'a [u8]) {
        match (Decimal::Point.read(text), Decimal::Comma.read(text)) {
            (Some(_), None) => self.point = true,
            (None, Some(_)) => self.comma |= text.contains(&b','),
            (one, other) if one != other => self.unclear = self.unclear.or(Some(text)),
            _ => {}
        }
    }

    fn decimal(&self) -> Option<Decimal> {
        (self.point != self.comma).then_some(if self.point { Decimal::Point } else { Decimal::Comma })
    }
}
