//! Finds where rows end.

use std::mem::{replace, take};
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::CsvDecoder;
use super::cells::Cells;
use super::header::Sample;
use super::row::Header;
use super::scanner::Scanner;
use crate::codec::framer::{Frame, Framer, Place};
use crate::codec::lines::{LineRead, LineReader};
use crate::codec::stream::BYTE_ORDER_MARK;
use crate::codec::{Heading, Terms};
use crate::error::{Error, Result};
use crate::event::cell::Content;
use crate::event::{BLOCK_SIZE, Batch, Context, Span};
use crate::time::DateOrder;

/// The header is chosen from this much, or from what comes before a pause, if events are wanted at once.
const SAMPLE_SIZE: usize = 64 << 10;
const PAUSE: Duration = Duration::from_millis(100);

pub(super) struct Rows {
    lines: LineReader,
    place: Place,
    /// The bytes that have not been given out yet. They start with a row.
    held: Vec<u8>,
    scanner: Scanner,
    /// What ended the sample, which is told after the rows in it.
    pending: Option<LineRead>,
}

impl Rows {
    /// Reads as far as the header.
    pub fn open(mut lines: LineReader, is_prompt: bool, decoder: &CsvDecoder, mut place: Place) -> Result<Rows> {
        let (mut held, mut pending) = (Vec::new(), None);
        while held.len() < SAMPLE_SIZE && pending.is_none() {
            match lines.read_onto(&mut held)? {
                LineRead::Lines(_)
                    if is_prompt && lines.stays_quiet(PAUSE) && Sample::new(&held, decoder).is_enough() =>
                {
                    break;
                }
                LineRead::Lines(_) if held.trim_ascii().is_empty() && held.len() >= SAMPLE_SIZE => held.clear(),
                LineRead::Lines(_) => {}
                last => pending = Some(last),
            }
        }
        let name = &place.file.name.clone();
        let mut scanner = Scanner::new(b',', 1);
        if let Some((mut header, end)) = Sample::new(&held, decoder).into_header(name, place.inputs.keeps_style)? {
            held.drain(..end);
            (scanner.delimiter, scanner.plain_width) = (header.delimiter, header.plain_width);
            header.is_verbatim = place.inputs.keeps_cells;
            if !place.inputs.keeps_style || decoder.first.get().is_some() {
                let titles = memchr::memchr_iter(b'\n', &header.preamble).count();
                place.inputs.rows_left_out.fetch_add(titles as u64, Relaxed);
            }
            place = share(header, place, decoder)?;
        } else if let Some(LineRead::Oversized(line)) = pending {
            return Err(Error::Failed(format!(
                "{name}, line {line}: the header is over max_event_size; raise it, or check that rows end with a line break"
            )));
        } else if held.contains(&b'"') {
            return Err(Error::Failed(format!(
                "{name}: a quote in the header is never closed; close it, or remove it"
            )));
        } else if pending.is_none() {
            return Err(Error::Failed(format!(
                "{name}: it starts with {SAMPLE_SIZE} bytes of empty rows; remove them"
            )));
        }
        let skipped = u64::from(matches!(pending, Some(LineRead::Oversized(_))));
        scanner.line = lines.next_line - skipped - memchr::memchr_iter(b'\n', &held).count() as u64;
        Ok(Rows { lines, place, held, scanner, pending })
    }

    /// A quote that is not closed costs only the line that it is in: those that it swallowed are scanned again.
    fn abandon_first_line(&mut self) -> Frame {
        let line = self.scanner.line;
        self.held.drain(..memchr::memchr(b'\n', &self.held).map_or(0, |end| end + 1));
        self.scanner.restart(line + 1);
        Frame::Oversized(line)
    }

    /// Gives up the open row, and goes on from the next line to be read.
    fn abandon(&mut self, line: u64) -> Frame {
        let line = if take(&mut self.held).is_empty() { line } else { self.scanner.line };
        self.scanner.restart(self.lines.next_line);
        Frame::Oversized(line)
    }
}

impl Framer for Rows {
    fn read(&mut self) -> Result<Option<Frame>> {
        loop {
            let mut spans = Vec::with_capacity(self.held.len().min(BLOCK_SIZE) / 64);
            let done = self.scanner.scan(&self.held, |row, line| spans.push(self.place.span(row, line)));
            if done > 0 {
                let mut rest = self.place.inputs.blocks.take();
                rest.extend(self.held.drain(done..));
                let (block, place) = (replace(&mut self.held, rest), self.place.clone());
                return Ok(Some(Frame::events(done, move || cut(block, spans, place))));
            } else if self.held.len() > self.lines.max_line {
                return Ok(Some(self.abandon_first_line()));
            }
            match self.pending.take().map_or_else(|| self.lines.read_onto(&mut self.held), Ok)? {
                LineRead::Lines(_) => {}
                LineRead::Oversized(line) => return Ok(Some(self.abandon(line))),
                LineRead::End if self.held.is_empty() => return Ok(None),
                LineRead::End => {
                    return Err(Error::Failed(format!(
                        "{}, line {}: a quote in this row is never closed; close it, and double any quote inside the cell",
                        self.place.file.name, self.scanner.line
                    )));
                }
            }
        }
    }

    fn terms(&self) -> Terms {
        Terms { event: "row", check: "check it for a quote that is not closed", trailer: 0 }
    }
}

/// A column holds words in all files or in none, as the first shows. Dates that a file leaves open are read as the first
/// file's are, unless another has shown the opposite order.
fn conform(header: &mut Header, place: &Place, decoder: &CsvDecoder) {
    let Some(first) = decoder.first.get().and_then(Context::encoded_by::<Header>) else { return };
    for (own, first) in header.columns.iter_mut().zip(&first.columns) {
        match (own.content, first.content) {
            (Content::Figures(DateOrder::Unknown), Content::Figures(_)) if decoder.dates_differ.get().is_some() => {}
            (Content::Figures(DateOrder::Unknown) | Content::Words, _) | (_, Content::Words) => {
                own.content = first.content
            }
            (Content::Figures(one @ (DateOrder::DayFirst | DateOrder::MonthFirst)), Content::Figures(other))
                if one != other && other != DateOrder::Unknown && decoder.dates_differ.set(()).is_ok() =>
            {
                tracing::warn!(
                    "{}: the dates of the column {:?} have day and month in another order than those of the first file",
                    place.file.name,
                    own.name
                );
            }
            _ => {}
        }
    }
}

/// Rows leave as they came, so files can be mixed only if one header fits them all.
fn share(mut header: Header, place: Place, decoder: &CsvDecoder) -> Result<Place> {
    conform(&mut header, &place, decoder);
    let heading = || Heading {
        preamble: header.preamble.clone(),
        header: header.line(place.file.label.is_some()),
        delimiter: header.delimiter,
        columns: header.names_and_marks(place.file.label.is_some()),
    };
    place.inputs.heading.get_or_init(heading);
    let place = place.encoded_by(header);
    let first = decoder.first.get_or_init(|| place.context().clone());
    let (Some(own), Some(shared)) = (place.context().encoded_by::<Header>(), first.encoded_by::<Header>()) else {
        return Ok(place);
    };
    let name_at =
        |header: &Header, at: usize| header.columns[..header.width].get(at).map(|column| format!("{:?}", column.name));
    let width = own.columns.len().max(shared.columns.len());
    let difference = match (0..width).find(|at| name_at(own, *at) != name_at(shared, *at)) {
        Some(at) => {
            let [own, shared] = [own, shared].map(|header| name_at(header, at).unwrap_or("missing".to_owned()));
            format!("column {} is {own} here and {shared} there", at + 1)
        }
        None if own.delimiter != shared.delimiter && width > 1 => {
            format!(
                "the delimiter is {:?} here and {:?} there",
                char::from(own.delimiter),
                char::from(shared.delimiter)
            )
        }
        None => return Ok(place),
    };
    Err(Error::Failed(format!(
        "{}: its header differs from that of {}: {difference}; give the files the same header, or read them apart",
        place.file.name,
        first.file().map_or("", |file| &file.name)
    )))
}

/// Leaves out empty rows, and the header where `cat` has repeated it. In a lone column, that is as likely a value.
fn cut(block: Vec<u8>, mut spans: Vec<Span>, place: Place) -> Batch {
    let (header, rows) = (place.context().encoded_by::<Header>(), spans.len());
    spans.retain(|span| {
        let row = &block[span.start as usize..][..span.len as usize];
        header.is_some_and(|header| {
            let unmarked = row.strip_prefix(BYTE_ORDER_MARK);
            let is_repeat =
                header.row.as_deref() == Some(unmarked.unwrap_or(row)) && (header.width > 1 || unmarked.is_some());
            !is_repeat && !Cells::new(row, header.delimiter).all(|cell| cell.is_blank())
        })
    });
    place.inputs.rows_left_out.fetch_add((rows - spans.len()) as u64, Relaxed);
    place.batch(block, spans)
}
