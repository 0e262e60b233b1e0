//! What `streamsort timeline` adds to the reading of logs: options for each file, a choice of entries, and the Collector's files.

use std::io::Cursor;
use std::ops::Range;
use std::sync::Arc;

use regex::bytes::Regex;

use super::cut::pack;
use super::entry::Shown;
use super::gather::EntryLines;
use super::layout::Layout;
use super::writers::Writer;
use super::{Level, TextDecoder, time_of};
use crate::codec::{Bytes, Decoder, Frame, Framer, Inputs, Opened, Pace, Piece, Place, Terms};
use crate::error::Result;
use crate::event::{Batch, InputFile};
use crate::time::{Nanos, Stamp, TimeReader};

#[derive(Clone)]
pub(crate) struct Timeline {
    /// Those of the file of this name.
    pub options: Arc<dyn Fn(&str) -> FileOptions + Send + Sync>,
    /// Entries outside it are left out.
    pub span: Range<Nanos>,
    /// If there are any, an entry must match one.
    pub searches: Vec<Regex>,
    pub least_level: Option<Level>,
    pub shown: Shown,
}

pub(crate) struct FileOptions {
    pub pattern: Option<Regex>,
    pub times: TimeReader,
    /// What is added to its times.
    pub shift: Nanos,
}

impl Timeline {
    #[inline]
    pub(super) fn keeps(&self, entry: &[u8]) -> bool {
        (self.searches.is_empty() || self.searches.iter().any(|search| search.is_match(entry)))
            && self.least_level.is_none_or(|least| Level::of(entry) >= Some(least))
    }

    pub(super) fn check_levels(&self, lines: &[&[u8]], file: &str) {
        if self.least_level.is_some() && lines.iter().all(|line| Level::in_line(line).is_none()) {
            tracing::warn!(
                "{file}: its first lines have no level, and --level leaves out entries that have none; search it with --grep"
            );
        }
    }

    /// The latest time of a file whose first and last lines are `ends`. It is found as the run will find it, but in silence.
    pub fn last_time(&self, file: InputFile, ends: Vec<u8>) -> Option<Nanos> {
        let all = Timeline { span: Nanos::MIN..Nanos::MAX, searches: Vec::new(), least_level: None, ..self.clone() };
        let place = Place::new(Arc::new(Inputs { max_event_size: ends.len(), ..Inputs::default() }), file);
        tracing::subscriber::with_default(tracing::subscriber::NoSubscriber::new(), || {
            let opened = Opened::new(Bytes::Decoded(Box::new(Cursor::new(ends))), Pace::Regular, place).ok()?;
            let (mut framer, mut last) = (TextDecoder::new(None, Some(all)).open(opened).ok()?, None);
            while let Ok(Some(Frame::Events(piece))) = framer.read() {
                last = last.max((piece.cut)().iter().filter_map(time_of).max());
            }
            last
        })
    }
}

/// A timeline, as one file sees it.
#[derive(Clone)]
pub(super) struct View {
    pub timeline: Arc<Timeline>,
    pub shift: Nanos,
}

impl View {
    /// Corrects an entry's time, and says whether it lies in the timeline.
    #[inline]
    pub fn place(&self, stamp: &mut Option<Stamp>) -> bool {
        if self.shift != 0 {
            *stamp = stamp.map(|stamp| Stamp::at(stamp.rough() + self.shift));
        }
        stamp.is_none_or(|stamp| self.timeline.span.contains(&stamp.rough()))
    }
}

/// Whether a file starts as those of the OpenTelemetry Collector do.
pub(super) fn is_collected(head: &[u8]) -> bool {
    let first_name = head.trim_ascii_start().strip_prefix(b"{").unwrap_or_default().trim_ascii_start();
    ["\"resourceLogs\"", "\"resourceSpans\"", "\"resourceMetrics\""]
        .iter()
        .any(|name| first_name.starts_with(name.as_bytes()))
}

/// Makes an entry of each record in such a file. Its text is the record as a line of JSON.
pub(super) struct Collected {
    pub records: Box<dyn Framer>,
    pub place: Place,
    pub view: View,
}

fn as_entries(records: &Batch, place: &Place, view: &View) -> Batch {
    let (mut text, layout) = (Vec::new(), Layout::default());
    let entries = records.iter().map(|record| {
        let (start, json) = (text.len(), record.json());
        text.extend_from_slice(&json);
        let (line, opening) = (record.origin.line(), layout.opening(&json).unwrap_or_default());
        EntryLines { text: start..text.len(), more: Vec::new(), line, writer: Writer::NAMELESS, opening }
    });
    let entries = entries.collect();
    pack(&text, entries, false, place, Some(view))
}

impl Framer for Collected {
    fn read(&mut self) -> Result<Option<Frame>> {
        let (place, view) = (self.place.clone(), self.view.clone());
        Ok(self.records.read()?.map(|frame| match frame {
            Frame::Events(Piece { bytes, cut }) => Frame::events(bytes, move || as_entries(&cut(), &place, &view)),
            oversized @ Frame::Oversized(_) => oversized,
        }))
    }

    fn terms(&self) -> Terms {
        self.records.terms()
    }
}
