//! The `csv` codec: tables, as spreadsheets save them.

pub(crate) mod cells;
mod columns;
mod header;
mod row;
mod rows;
pub(crate) mod scanner;
pub(crate) mod table;

use std::sync::{Arc, OnceLock};

use self::row::Header;
use self::rows::Rows;
use super::{Decoder, FileFormat, Format, Framer, Opened, Pace};
use crate::error::Result;
use crate::event::Context;
use crate::event::cell::Decimal;
use crate::options::{Node, Parsed, Setting, Shape, Table, option, read};

const NUMBER: u8 = 4;

pub(crate) const FORMAT: Format = Format {
    name: "csv",
    encoding: Some((NUMBER, Header::load)),
    files: Some(FileFormat { extensions: &["csv", "tsv"], options: OPTIONS, read: CsvDecoder::read, write: None }),
};

const OPTIONS: &[Setting] = &[
    option("delimiter", Shape::Text, "CSV: the sign between cells, or tab").unless_set("as the header shows"),
    option("header", Shape::Switch, "CSV: whether a row names the columns; if not, they are .column_1 and so on")
        .default("true"),
    option("decimal", Shape::Choice(&["point", "comma"]), "CSV: the decimal mark of numbers")
        .unless_set("as the first rows show"),
];

/// What is `None` is taken from each file's first rows.
#[derive(Default)]
pub(crate) struct CsvDecoder {
    delimiter: Option<u8>,
    decimal: Option<Decimal>,
    lacks_header: bool,
    /// The context of the first table. Every other header must agree with its header.
    first: OnceLock<Context>,
    /// Set once two tables have shown opposite orders of day and month.
    dates_differ: OnceLock<()>,
}

impl CsvDecoder {
    fn read(table: &Table<'_>) -> Arc<dyn Decoder> {
        Arc::new(CsvDecoder {
            delimiter: table.get("delimiter", delimiter),
            decimal: table.choice("decimal", &[("point", Decimal::Point), ("comma", Decimal::Comma)]),
            lacks_header: !table.value("header", read::switch),
            ..CsvDecoder::default()
        })
    }
}

impl Decoder for CsvDecoder {
    fn open(self: Arc<Self>, input: Opened) -> Result<Box<dyn Framer>> {
        let (is_prompt, (lines, place)) = (input.pace == Pace::Prompt, input.into_lines(true));
        Ok(Box::new(Rows::open(lines, is_prompt, &self, place)?))
    }

    fn stands_alone(&self) -> bool {
        true
    }
}

fn delimiter(node: &Node) -> Parsed<u8> {
    match read::text(node)?.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[byte] if !byte.is_ascii_alphanumeric() && !matches!(byte, b'"' | b'\r' | b'\n') => Ok(byte),
        _ => Err(format!("{node} cannot separate cells; give one ASCII sign, like \";\", or \"tab\"")),
    }
}
