//! `-o FILE`: how the file's name says that it is written.

use std::fs::File;
use std::io::{self, BufRead, BufReader, BufWriter, Seek, Write};
use std::path::Path;

use super::InputPath;
use super::compression::{Compression, Encoder};
use crate::codec::csv::table::Table;
use crate::codec::{BYTE_ORDER_MARK, Inputs, csv, text};
use crate::error::{Error, Result};

/// Endings that promise what streamsort does not write.
const FOREIGN: [&str; 25] = [
    "7z", "arrow", "avro", "br", "db", "duckdb", "feather", "htm", "html", "lz4", "ods", "orc", "parquet", "pdf",
    "rar", "sqlite", "tar", "tgz", "toml", "xls", "xlsx", "xml", "yaml", "yml", "zip",
];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Shape {
    #[default]
    AsItCame,
    /// Rows become JSON, and so do entries that are none.
    Json,
    /// Rows become JSON on their way, and a table again at the end, with this delimiter or else their own.
    Table(Option<u8>),
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Spelling {
    pub shape: Shape,
    pub(super) compression: Option<Compression>,
}

impl Spelling {
    /// `first` is the first input, and `codec` the name of its format. `adds_fields` says whether rows become JSON anyway.
    pub fn of(path: &Path, first: Option<&InputPath>, codec: &str, adds_fields: bool) -> Result<Spelling> {
        let table = first.filter(|_| codec == csv::FORMAT.name);
        let ending = |path: &Path| path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let compression = Compression::named(&ending(path));
        let own = if compression.is_some() { ending(&path.with_extension("")) } else { ending(path) };
        let refuse = |cause: String| Err(Error::usage(format!("-o {}: {cause}", path.display())));
        let shape = match (&*own, table.map(|input| input.extension().unwrap_or_default()).as_deref()) {
            _ if FOREIGN.contains(&&*own) => {
                return refuse(format!(
                    "streamsort cannot write .{own}; end the name with .jsonl, .log or .csv, and perhaps .gz or .zst"
                ));
            }
            ("csv" | "tsv", None) => {
                return refuse(format!(
                    "only a table is written as .{own}, and the input is none; end the name with .jsonl or .log"
                ));
            }
            ("tsv", Some("csv")) => Shape::Table(Some(b'\t')),
            ("csv", Some("tsv")) => Shape::Table(Some(b',')),
            ("csv" | "tsv", _) if adds_fields => Shape::Table(None),
            ("json" | "jsonl" | "ndjson", _) if table.is_some() || codec == text::FORMAT.name => Shape::Json,
            _ => Shape::AsItCame,
        };
        Ok(Spelling { shape, compression })
    }
}

/// What lies between a sink's lines and a file that does not take them as they are.
pub(super) struct Converter {
    out: Encoder,
    /// The lines so far and the delimiter, if they are to be a table.
    table: Option<(BufWriter<File>, Option<u8>)>,
}

impl Converter {
    pub fn new(file: &File, Spelling { shape, compression }: Spelling) -> io::Result<Option<Converter>> {
        let table = match shape {
            Shape::Table(delimiter) => {
                Some((BufWriter::new(tempfile::tempfile_in(crate::spill::usual_dir())?), delimiter))
            }
            _ if compression.is_none() => return Ok(None),
            _ => None,
        };
        Ok(Some(Converter { out: Encoder::new(file.try_clone()?, compression)?, table }))
    }

    pub fn write(&mut self, lines: &[u8]) -> io::Result<()> {
        match &mut self.table {
            Some((spool, _)) => spool.write_all(lines),
            None => self.out.write_all(lines),
        }
    }

    pub fn finish(mut self, inputs: &Inputs) -> io::Result<()> {
        let Some(((spool, delimiter), heading)) = self.table.zip(inputs.heading.get()) else {
            return self.out.finish();
        };
        let mut spool = spool.into_inner().map_err(io::IntoInnerError::into_error)?;
        let mut table = Table::new(heading, delimiter.unwrap_or(heading.delimiter));
        spool.rewind()?;
        BufReader::new(&spool).split(b'\n').try_for_each(|event| table.learn(&event?))?;
        let (style, mut out, mut line) = (inputs.style.get(), BufWriter::new(&mut self.out), Vec::new());
        let line_end = style.map_or(&b"\n"[..], |style| style.line_end);
        line.extend(if style.is_some_and(|style| style.has_byte_order_mark) { BYTE_ORDER_MARK } else { b"" });
        if heading.header.is_some() {
            table.write_header(&mut line);
            line.extend_from_slice(line_end);
        }
        spool.rewind()?;
        for event in BufReader::new(&spool).split(b'\n') {
            out.write_all(&std::mem::take(&mut line))?;
            table.write_row(&event?, &mut line);
            line.extend_from_slice(line_end);
        }
        out.write_all(&line).and_then(|()| out.flush())?;
        drop(out);
        self.out.finish()
    }
}
