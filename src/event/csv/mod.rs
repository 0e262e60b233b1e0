//! Rows of CSV. An event's bytes are the row; the names of its cells are in the header of its file.

mod cells;

use std::borrow::Cow;

pub(crate) use cells::{Cell, Cells, opens_cell, write_cell};

use super::cell::{self, Content, Decimal};
use super::{Code, Event, Field, Inputs, Problem, Selector, json};

#[derive(Debug)]
pub(crate) struct Column {
    pub name: String,
    pub decimal: Decimal,
    pub content: Content,
}

#[derive(Debug)]
pub(crate) struct Header {
    /// As it was written, without its line end. `None` with `header = false`.
    pub row: Option<Vec<u8>>,
    /// All that stood above it.
    pub preamble: Vec<u8>,
    /// How many of the columns it has a cell for.
    pub width: usize,
    pub delimiter: u8,
    pub columns: Vec<Column>,
    /// The header has spaces around its names, so those around cells are padding too.
    pub is_padded: bool,
}

impl Header {
    fn label_name(&self) -> String {
        Inputs::label_name(self.columns.iter().map(|column| column.name.as_bytes()))
    }

    /// The label comes first, where a short row cannot shift it.
    fn labelled(&self, label: &str, row: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(label.len() + 1 + row.len());
        write_cell(label.as_bytes(), self.delimiter, &mut out);
        out.push(self.delimiter);
        out.extend_from_slice(row);
        out
    }

    /// The line that goes above the rows, if one does.
    pub fn text(&self, with_file: bool) -> Option<Vec<u8>> {
        let row = self.row.as_ref()?;
        Some(if with_file { self.labelled(&self.label_name(), row) } else { row.clone() })
    }

    #[inline]
    fn field<'a>(&self, column: &Column, cell: Cell<'a>) -> Field<'a> {
        match cell.text() {
            Cow::Borrowed(text) => {
                let text = if self.is_padded && !cell.is_quoted { text.trim_ascii() } else { text };
                cell::read_among(text, column.decimal, column.content)
            }
            unescaped => Field::Text(unescaped),
        }
    }

    /// Checks the row, and hands each cell to `visit`. A short row just lacks its last fields.
    #[inline(always)]
    fn walk<'a>(&self, row: &'a [u8], mut visit: impl FnMut(&Column, Cell<'a>)) -> Result<(), Problem> {
        for (index, cell) in Cells::new(row, self.delimiter).enumerate() {
            match self.columns.get(index) {
                _ if cell.is_runaway => return Err(runaway(index)),
                Some(column) => visit(column, cell),
                None if cell.is_blank() => {}
                None => return Err(self.too_wide(row)),
            }
        }
        Ok(())
    }

    #[cold]
    fn too_wide(&self, row: &[u8]) -> Problem {
        let (found, delimiter) = (Cells::new(row, self.delimiter).count(), char::from(self.delimiter));
        let message = format!(
            "the row has {found} cells and the table has {} columns; put quotes around a cell that holds {delimiter:?}, or set delimiter",
            self.columns.len()
        );
        Problem::new(Code::InvalidCsv, message)
    }
}

#[cold]
fn runaway(index: usize) -> Problem {
    let message = format!(
        "the quote that opens cell {} runs into the lines below; close it, and double any quote inside",
        index + 1
    );
    Problem::new(Code::InvalidCsv, message)
}

fn header<'a>(event: &Event<'a>) -> Option<&'a Header> {
    event.file()?.header.get()
}

#[inline]
pub(super) fn text(event: Event<'_>) -> Cow<'_, [u8]> {
    let labelled = event.label().and_then(|label| Some(header(&event)?.labelled(label, event.bytes)));
    labelled.map_or(event.bytes.into(), Cow::Owned)
}

#[inline]
pub(super) fn pick<'a>(event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
    fields.fill_with(Field::default);
    let Some(header) = header(&event) else { return Ok(()) };
    let slot_of = |name: &str| selector.root.child(name.as_bytes())?.slot;
    header.walk(event.bytes, |column, cell| {
        if let Some(slot) = slot_of(&column.name) {
            fields[slot] = header.field(column, cell);
        }
    })?;
    if let Some(label) = event.label()
        && let Some(slot) = slot_of(&header.label_name())
    {
        fields[slot] = Field::Text(label.as_bytes().into());
    }
    if let Some(slot) = selector.root.slot {
        fields[slot] = Field::Nested(to_json(event).into());
    }
    Ok(())
}

/// An object, or the row as a string if it is not valid.
pub(super) fn to_json(event: Event<'_>) -> Vec<u8> {
    let mut out = vec![b'{'];
    let written = header(&event).is_some_and(|header| {
        if let Some(label) = event.label() {
            json::write_member(header.label_name().as_bytes(), &Field::Text(label.as_bytes().into()), &mut out);
        }
        let write =
            |column: &Column, cell| json::write_member(column.name.as_bytes(), &header.field(column, cell), &mut out);
        header.walk(event.bytes, write).is_ok()
    });
    if written {
        json::close(b'}', &mut out);
    } else {
        out.clear();
        json::write_string(event.bytes, &mut out);
    }
    out
}
