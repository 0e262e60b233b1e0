//! Writes events that were rows, and have become JSON, as a table again. Fields that were added become its last columns.

use std::borrow::Cow;
use std::io;

use foldhash::HashMap;

use super::cells::write_cell;
use crate::codec::Heading;
use crate::event::cell::Decimal;
use crate::event::{Field, json};

/// More is no table any more, and each row would be that long.
const MOST_ADDED: usize = 10_000;
/// An object that lies deeper is one cell.
const MOST_DEPTH: usize = 8;

struct Column {
    name: Vec<u8>,
    decimal: Decimal,
    is_added: bool,
    is_used: bool,
}

/// Every event is first shown to [`Table::learn`], since the last may bring a column.
pub(crate) struct Table {
    delimiter: u8,
    columns: Vec<Column>,
    /// The columns of each name. A header may repeat one.
    places: HashMap<Vec<u8>, Vec<usize>>,
    most: usize,
}

/// Gives each value of an object that is no object, with the names that lead to it joined by dots.
fn leaves<'a>(object: &'a [u8], above: &[u8], depth: usize, found: &mut Vec<(Vec<u8>, &'a [u8])>) {
    for member in json::members(object) {
        let name = [above, &member.name].concat();
        match member.value.starts_with(b"{") && depth < MOST_DEPTH {
            true => leaves(member.value, &[&name[..], b"."].concat(), depth + 1, found),
            false => found.push((name, member.value)),
        }
    }
}

/// A spreadsheet would take text that starts with one of these for a formula.
fn as_text(text: Cow<'_, [u8]>) -> Cow<'_, [u8]> {
    if matches!(*text, [b'=' | b'+' | b'-' | b'@', ..]) { [b"'", &*text].concat().into() } else { text }
}

impl Table {
    pub fn new(heading: &Heading, delimiter: u8) -> Table {
        let mut table = Table {
            delimiter,
            columns: Vec::new(),
            places: HashMap::default(),
            most: heading.columns.len() + MOST_ADDED,
        };
        heading.columns.iter().for_each(|(name, decimal)| _ = table.add(name.as_bytes(), *decimal, false));
        table
    }

    fn add(&mut self, name: &[u8], decimal: Decimal, is_added: bool) -> usize {
        self.places.entry(name.to_vec()).or_default().push(self.columns.len());
        self.columns.push(Column { name: name.to_vec(), decimal, is_added, is_used: false });
        self.columns.len() - 1
    }

    /// Each column's value. A field that has no column gets one.
    fn place<'a>(&mut self, event: &'a [u8]) -> Vec<Option<&'a [u8]>> {
        let (mut found, mut values) = (Vec::new(), vec![None; self.columns.len()]);
        leaves(event, b"", 0, &mut found);
        for (name, value) in found {
            let free =
                self.places.get(&name).and_then(|places| places.iter().copied().find(|at| values[*at].is_none()));
            // Spreadsheets turn to semicolons where the comma is the decimal mark.
            let usual = if self.delimiter == b';' { Decimal::Comma } else { Decimal::Point };
            let at = free.unwrap_or_else(|| self.add(&name, usual, true));
            values.resize(self.columns.len(), None);
            (values[at], self.columns[at].is_used) = (Some(value), true);
        }
        values
    }

    pub fn learn(&mut self, event: &[u8]) -> io::Result<()> {
        self.place(event);
        match self.columns.len() > self.most {
            true => Err(io::Error::other(format!(
                "the events have over {MOST_ADDED} new fields; give the output a name that ends with .jsonl"
            ))),
            false => Ok(()),
        }
    }

    /// Of the columns that any event has, or of all if there was none.
    pub fn write_header(&self, out: &mut Vec<u8>) {
        let has_rows = self.columns.iter().any(|column| column.is_used);
        let shown = self.columns.iter().filter(|column| column.is_used || !has_rows);
        self.join(
            shown.map(|column| if column.is_added { as_text(column.name[..].into()) } else { column.name[..].into() }),
            out,
        );
    }

    /// An event that is no object is a row that could not be read, and leaves as it came.
    pub fn write_row(&mut self, event: &[u8], out: &mut Vec<u8>) {
        if let Field::Text(row) = Field::from_json(event, true) {
            return out.extend_from_slice(&row);
        }
        let values = self.place(event);
        let cells = self.columns.iter().zip(values).filter(|(column, _)| column.is_used).map(|(column, value)| {
            let value = value.unwrap_or(b"null");
            match Field::from_json(value, true) {
                Field::Null => Cow::default(),
                Field::Text(text) if column.is_added => as_text(text),
                Field::Text(text) => text,
                Field::Number(text) if column.decimal == Decimal::Comma => {
                    text.iter().map(|byte| if *byte == b'.' { b',' } else { *byte }).collect()
                }
                _ => value.into(),
            }
        });
        self.join(cells, out);
    }

    fn join<'a>(&self, cells: impl Iterator<Item = Cow<'a, [u8]>>, out: &mut Vec<u8>) {
        for (index, cell) in cells.enumerate() {
            out.extend((index > 0).then_some(self.delimiter));
            write_cell(&cell, self.delimiter, out);
        }
    }
}
