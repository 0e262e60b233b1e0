//! What must hold of the codecs for any bytes. The first byte of an input picks the size of the reads, and the settings.

use std::io::{self, Cursor, Read};
use std::sync::{Arc, LazyLock};

use regex::bytes::Regex;
use serde_json::Value;

use crate::codec::csv::cells::{Cells, write_cell};
use crate::codec::csv::scanner::Scanner;
use crate::codec::json::documents::{self, Documents};
use crate::codec::{BYTE_ORDER_MARK, Bytes, Format, Frame, Framer, Inputs, Opened, Pace, Place, csv, text};
use crate::event::{Batch, Event, Field, InputFile, Path, json};
use crate::options::{Faults, Node, Table};
use crate::registry::load_encoding;
use crate::time::SECOND;

const WHOLE: usize = usize::MAX;
const NO_LIMIT: usize = 1 << 20;

static PATTERN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"^\[(?<timestamp>[^\]]*)\]( (?<a>\S+))?(?<message>.*)").unwrap());

struct Trickle(Cursor<Vec<u8>>, usize);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = buffer.len().min(self.1);
        self.0.read(&mut buffer[..len])
    }
}

fn open(input: &[u8], step: usize, max_event_size: usize) -> Option<Opened> {
    let file = InputFile { modified: Some(1_800_000_000 * SECOND), ..InputFile::default() };
    let place = Place::new(Arc::new(Inputs { max_event_size, ..Inputs::default() }), file);
    Opened::new(Bytes::Decoded(Box::new(Trickle(Cursor::new(input.to_vec()), step))), Pace::Piped, place).ok()
}

/// A format, and its options as an inline table.
type Codec<'a> = (&'a Format, &'a str);

#[derive(Debug, PartialEq)]
struct Seen {
    line: u64,
    text: Vec<u8>,
    json: Vec<u8>,
}

fn stored(event: Event<'_>) -> Batch {
    let mut bytes = Vec::new();
    Batch::from_iter([event]).put(&mut bytes).unwrap();
    Batch::get(&mut &bytes[..], load_encoding).unwrap()
}

/// `None` if the input is refused.
fn events(mut framer: Box<dyn Framer>) -> Option<Vec<Seen>> {
    let mut seen = Vec::new();
    while let Some(frame) = framer.read().ok()? {
        let Frame::Events(piece) = frame else { continue };
        for event in (piece.cut)().iter() {
            let json = event.json().into_owned();
            assert_eq!(stored(event).event(0).json(), json, "it reads otherwise once it has been stored");
            assert!(
                !matches!(event.field(&Path::field("a")), Ok(field) if field != Field::Missing)
                    || json::is_valid(&json)
            );
            seen.push(Seen { line: event.origin.line(), text: event.text().into_owned(), json });
        }
    }
    Some(seen)
}

fn read(input: &[u8], (format, options): Codec<'_>, step: usize, max_event_size: usize) -> Option<Vec<Seen>> {
    let (files, node, faults) = (format.files.as_ref()?, Node::parse_inline(options).unwrap(), Faults::default());
    let decoder = (files.read)(&Table::new(&node, "", files.options.to_vec(), &faults));
    let seen = events(decoder.open(open(input, step, max_event_size)?).ok()?)?;
    assert!(
        seen.is_sorted_by(|a, b| a.line < b.line) && seen.iter().all(|event| json::is_valid(&event.json)),
        "{seen:?}"
    );
    Some(seen)
}

/// The events, which must not depend on how the bytes arrive. `None` if the first bytes say how the rest is read.
fn read_both_ways(input: &[u8], codec: Codec<'_>, choice: u8) -> Option<Vec<Seen>> {
    let step = usize::from(choice % 32) + 1 + input.len() / 32;
    if choice >= 0x80 {
        read(input, codec, step, 24);
    }
    let (whole, slow) = (read(input, codec, WHOLE, NO_LIMIT)?, read(input, codec, step, NO_LIMIT)?);
    let has_lone_return = codec.0.name == "csv" && input.windows(2).any(|pair| pair[0] == b'\r' && pair[1] != b'\n');
    let is_plain = !has_lone_return && !matches!(input, [0xfe | 0xff, ..]);
    assert!(whole == slow || !is_plain, "{whole:?} {slow:?}");
    is_plain.then_some(whole)
}

pub(crate) fn check_text(input: &[u8]) {
    let Some((&choice, input)) = input.split_first() else { return };
    let pattern = (choice & 0x40 != 0).then_some(&*PATTERN);
    let options = pattern.map_or("{}".to_owned(), |pattern| format!("{{ pattern = '{pattern}' }}"));
    let Some(seen) = read_both_ways(input, (&text::FORMAT, &options), choice) else { return };
    // Each entry is the lines from its own on, and together they are all but the blank ones at the top.
    let lines: Vec<&[u8]> =
        input.strip_prefix(BYTE_ORDER_MARK).unwrap_or(input).split_inclusive(|byte| *byte == b'\n').collect();
    let mut next = lines.iter().take_while(|line| line.trim_ascii().is_empty()).count();
    for Seen { line, text, .. } in seen {
        let own = lines[next..][..text.split(|byte| *byte == b'\n').count()].concat();
        assert_eq!((line, &text[..]), (next as u64 + 1, own.strip_suffix(b"\n").unwrap_or(&own)));
        next += text.split(|byte| *byte == b'\n').count();
    }
    assert_eq!(next, lines.len());
}

/// A short input is all in the sample that the header is chosen from, so the scanner is also fed directly.
fn scan_rows<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Vec<(u64, Vec<u8>)> {
    let (mut scanner, mut held, mut rows) = (Scanner::new(b',', 1), Vec::new(), Vec::new());
    for lines in reads {
        held.extend_from_slice(lines);
        let done = scanner.scan(&held, |row, line| rows.push((line, held[row].to_vec())));
        held.drain(..done);
    }
    rows
}

pub(crate) fn check_csv(input: &[u8]) {
    let Some((&choice, input)) = input.split_first() else { return };
    read_both_ways(input, (&csv::FORMAT, "{}"), choice);
    let lines = [input, b"\n"].concat();
    assert_eq!(scan_rows([&lines[..]]), scan_rows(lines.split_inclusive(|byte| *byte == b'\n')));

    // The same bytes, taken as cells and saved properly, must come back.
    let cells: Vec<&[u8]> = input.split(|byte| *byte == b';').collect();
    let rows: Vec<[&[u8]; 2]> = cells.into_iter().map(|cell| [cell, b"1"]).collect();
    let mut saved = b"a,b\n".to_vec();
    for [cell, _] in &rows {
        write_cell(cell, b',', &mut saved);
        saved.extend(b",1\r\n");
    }
    let seen = read(&saved, (&csv::FORMAT, "{ delimiter = ',' }"), WHOLE, NO_LIMIT).unwrap();
    let cells_of =
        |event: &Seen| Cells::new(&event.text, b',').map(|cell| cell.text().into_owned()).collect::<Vec<_>>();
    assert_eq!(seen.iter().map(cells_of).collect::<Vec<_>>(), rows);
}

/// `tree` is what a full parser makes of the input.
pub(crate) fn check_documents(input: &[u8], tree: Option<&Value>) {
    let is_document = documents::begin(input);
    let Some(opened) = open(input, 7 + input.len() / 8, NO_LIMIT) else { return };
    let seen = events(Box::new(Documents::new(opened)));
    assert!(seen.iter().flatten().all(|event| !event.text.contains(&b'\n')));
    if let Some(tree) = tree {
        let wanted = tree.as_array().map_or(std::slice::from_ref(tree), Vec::as_slice);
        let values: Vec<Value> =
            seen.unwrap().iter().map(|event| serde_json::from_slice(&event.text).unwrap()).collect();
        assert_eq!(values, wanted);
        assert!(is_document || !tree.is_array());
    }
}
