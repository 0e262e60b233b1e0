//! Rows of CSV. An event's bytes are the row; the names of its cells are in the header of its file.

use std::borrow::Cow;
use std::io;

use super::cells::{Cell, Cells, write_cell};
use crate::codec::label_name;
use crate::event::binary::{Get, Put};
use crate::event::cell::{self, Content, Decimal};
use crate::event::{Code, Encoding, Event, Field, Path, Problem, Selector, json};
use crate::time::DateOrder;

#[derive(Debug)]
pub(crate) struct Column {
    pub name: String,
    pub decimal: Decimal,
    pub content: Content,
}

/// The encoding of one table's rows.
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
    /// As for [`is_whole_row`](super::cells::is_whole_row). Rows have no journal, so neither this nor the next is saved.
    pub plain_width: usize,
    /// Whether a row's JSON is only on its way back into a table, so that each cell keeps its bytes.
    pub is_verbatim: bool,
}

impl Header {
    fn label_name(&self) -> String {
        label_name(self.columns.iter().map(|column| column.name.as_bytes()))
    }

    /// The label comes first, where a short row cannot shift it.
    fn labelled(&self, label: &str, row: &[u8]) -> Vec<u8> {
        let mut out = Vec::with_capacity(label.len() + 1 + row.len());
        write_cell(label.as_bytes(), self.delimiter, &mut out);
        out.push(self.delimiter);
        out.extend_from_slice(row);
        out
    }

    /// The name and the decimal mark of each column that is written out.
    pub fn names_and_marks(&self, with_file: bool) -> Vec<(String, Decimal)> {
        let label = with_file.then(|| (self.label_name(), Decimal::Point));
        label.into_iter().chain(self.columns.iter().map(|column| (column.name.clone(), column.decimal))).collect()
    }

    /// The line that goes above the rows, if one does.
    pub fn line(&self, with_file: bool) -> Option<Vec<u8>> {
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
        for (index, cell) in Cells::new(row, self.delimiter).of_width(self.plain_width).enumerate() {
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

/// A member whose value is a string, in which bytes that are no UTF-8 stay as they are.
fn write_verbatim(name: &str, text: &[u8], out: &mut Vec<u8>) {
    json::write_string(name.as_bytes(), out);
    out.extend_from_slice(b":\"");
    for &byte in text {
        match byte {
            ..b' ' | b'"' | b'\\' => out.extend(format!("\\u{byte:04x}").bytes()),
            _ => out.push(byte),
        }
    }
    out.extend_from_slice(b"\",");
}

#[cold]
fn runaway(index: usize) -> Problem {
    let message = format!(
        "the quote that opens cell {} runs into the lines below; close it, and double any quote inside",
        index + 1
    );
    Problem::new(Code::InvalidCsv, message)
}

/// Each value of an enum, at the index that stands for it on disk.
const DECIMALS: [Decimal; 2] = [Decimal::Point, Decimal::Comma];
const CONTENTS: [Content; 5] = [
    Content::Words,
    Content::Figures(DateOrder::DayFirst),
    Content::Figures(DateOrder::MonthFirst),
    Content::Figures(DateOrder::Unknown),
    Content::Figures(DateOrder::Doubtful),
];

impl Header {
    /// Reads back a saved header, which has only what is needed to read rows.
    pub fn load(mut saved: &[u8]) -> io::Result<Box<dyn Encoding>> {
        let ([delimiter], is_padded) = (saved.get_array()?, saved.get_flag()?);
        let columns = saved.get_list(|saved| {
            let (name, decimal) = (saved.get_text()?, DECIMALS[saved.get_index(DECIMALS.len())?]);
            Ok(Column { name, decimal, content: CONTENTS[saved.get_index(CONTENTS.len())?] })
        })?;
        Ok(Box::new(Header {
            row: None,
            preamble: Vec::new(),
            width: 0,
            delimiter,
            columns,
            is_padded,
            plain_width: 0,
            is_verbatim: false,
        }))
    }
}

impl Encoding for Header {
    fn number(&self) -> u8 {
        super::NUMBER
    }

    fn save(&self, out: &mut Vec<u8>) -> io::Result<()> {
        out.extend([self.delimiter, self.is_padded.into()]);
        out.put_len(self.columns.len())?;
        self.columns.iter().try_for_each(|column| {
            out.put_bytes(column.name.as_bytes())?;
            out.put_len(DECIMALS.iter().take_while(|decimal| **decimal != column.decimal).count())?;
            out.put_len(CONTENTS.iter().take_while(|content| **content != column.content).count())
        })
    }

    fn has_cells(&self) -> bool {
        true
    }

    fn has_header(&self) -> bool {
        true
    }

    fn column(&self, path: &Path) -> Option<(Decimal, Content)> {
        let column = self.columns.iter().find(|column| Path::field(&column.name) == *path)?;
        Some((column.decimal, column.content))
    }

    fn text<'a>(&self, event: Event<'a>) -> Cow<'a, [u8]> {
        event.label().map_or(event.bytes.into(), |label| self.labelled(label, event.bytes).into())
    }

    fn pick<'a>(&self, event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        fields.fill_with(Field::default);
        let slot_of = |name: &str| selector.root.child(name.as_bytes())?.slot;
        self.walk(event.bytes, |column, cell| {
            if let Some(slot) = slot_of(&column.name) {
                fields[slot] = self.field(column, cell);
            }
        })?;
        if let Some(label) = event.label()
            && let Some(slot) = slot_of(&self.label_name())
        {
            fields[slot] = Field::Text(label.as_bytes().into());
        }
        if let Some(slot) = selector.root.slot {
            fields[slot] = Field::Nested(self.json(event).into());
        }
        Ok(())
    }

    /// An object, or the row as a string if it is not valid.
    fn json(&self, event: Event<'_>) -> Vec<u8> {
        let mut out = vec![b'{'];
        if let Some(label) = event.label() {
            json::write_member(self.label_name().as_bytes(), &Field::Text(label.as_bytes().into()), &mut out);
        }
        let write = |column: &Column, cell: Cell<'_>| match self.is_verbatim {
            true if self.is_padded && !cell.is_quoted => {
                write_verbatim(&column.name, cell.text().trim_ascii(), &mut out)
            }
            true => write_verbatim(&column.name, &cell.text(), &mut out),
            false => json::write_member(column.name.as_bytes(), &self.field(column, cell), &mut out),
        };
        if self.walk(event.bytes, write).is_ok() {
            json::close(b'}', &mut out);
        } else {
            out.clear();
            json::write_string(event.bytes, &mut out);
        }
        out
    }
}
