//! The `file` source: inputs read one after another.

use std::io::PipeReader;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::InputPath;
use super::framer::{self, Frame, Framer, Pace, Place};
use super::stream::Bytes;
use crate::config::{Codec, ConfigError, FileSource};
use crate::error::{Error, Result};
use crate::event::{Batch, Encoding, Field, Inputs, Path, Placement, Span, json};
use crate::pipeline::{Piece, Source, Stop};

/// What the source has done so far, for other threads to see.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    /// As stored: before decompression.
    pub bytes: AtomicU64,
    pub oversized: AtomicU64,
}

pub(crate) struct Files {
    paths: Arc<[InputPath]>,
    pub inputs: Arc<Inputs>,
    settings: FileSource,
    /// The first is being read.
    left: Range<usize>,
    framer: Option<Box<dyn Framer>>,
    stop: Option<Arc<PipeReader>>,
    pub tally: Arc<Tally>,
}

impl Files {
    pub fn new(paths: Vec<InputPath>, settings: &FileSource) -> Result<Files> {
        let is_csv = |path: &&InputPath| path.codec(settings) == Codec::Csv;
        if let (Some(csv), Some(other)) = (paths.iter().find(is_csv), paths.iter().find(|path| !is_csv(path))) {
            let (csv, other) = (&csv.name, &other.name);
            let message = format!("{csv} is CSV by its name and {other} is not; if both are, set codec to csv");
            return Err(ConfigError::new(message).into());
        }
        let inputs = Inputs {
            files: paths.iter().map(InputPath::describe).collect(),
            pattern: settings.decoding.pattern.clone(),
            with_file: settings.decoding.with_file,
            has_timezone: settings.decoding.has_timezone,
            ..Inputs::default()
        };
        Ok(Files {
            inputs: Arc::new(inputs),
            left: 0..paths.len(),
            paths: paths.into(),
            settings: settings.clone(),
            framer: None,
            stop: None,
            tally: Arc::default(),
        })
    }

    /// One source for each input.
    pub fn split(self) -> Vec<Files> {
        let single = |index| Files {
            paths: self.paths.clone(),
            inputs: self.inputs.clone(),
            settings: self.settings.clone(),
            left: index..index + 1,
            framer: None,
            stop: self.stop.clone(),
            tally: self.tally.clone(),
        };
        self.left.clone().map(single).collect()
    }

    /// Makes `stop` end the input, even in the middle of a wait. It also says that events are wanted without delay.
    pub fn end_on(&mut self, stop: Stop) -> Result<()> {
        let (reader, writer) = std::io::pipe().map_err(Error::io("make a pipe"))?;
        self.stop = Some(Arc::new(reader));
        tokio::spawn(async move {
            stop.requested().await;
            drop(writer);
        });
        Ok(())
    }

    fn open(&self, index: usize) -> Result<Box<dyn Framer>> {
        let path = &self.paths[index];
        let input = path.open(self.stop.clone(), self.tally.clone());
        let bytes = input.and_then(|input| Bytes::unpacked(input, path.compression()));
        let pace = match (path.is_live(), &self.stop) {
            (false, _) => Pace::Regular,
            (true, None) => Pace::Piped,
            (true, Some(_)) => Pace::Prompt,
        };
        let (bytes, place) =
            (bytes.map_err(Error::io(format!("read {}", path.name)))?, Place { inputs: self.inputs.clone(), index });
        framer::open(bytes, pace, path.codec(&self.settings), &self.settings, place)
    }

    fn refuse(&self, line: u64, (event, check): (&str, &str)) -> Result<()> {
        let (path, limit) = (&self.paths[self.left.start], self.settings.max_event_size);
        let cause = format!("{}, line {line}: the {event} is over max_event_size ({limit} bytes)", path.name);
        let fix = format!("raise max_event_size, or {check}");
        if !path.is_live() {
            return Err(Error::Failed(format!("{cause}; {fix}")));
        }
        let skipped = self.tally.oversized.fetch_add(1, Relaxed) + 1;
        if skipped.is_power_of_two() {
            tracing::warn!("{cause}, and was skipped ({skipped} so far); {fix}");
        }
        Ok(())
    }

    /// Only a piece that is over the limit can hold an event that is. That is rare, so it is cut here and now.
    fn check_sizes(&self, piece: Piece, words: (&str, &str)) -> Result<Piece> {
        let limit = self.settings.max_event_size;
        if piece.bytes <= limit {
            return Ok(piece);
        }
        let mut batch = (piece.cut)();
        let is_over =
            |span: &mut Span| span.len as usize > limit + usize::from(span.origin.encoding() == Encoding::Text);
        batch.spans.extract_if(.., is_over).try_for_each(|span| self.refuse(span.origin.line(), words))?;
        Ok(Piece { bytes: piece.bytes, cut: Box::new(|| batch) })
    }
}

impl Source for Files {
    fn read(&mut self) -> Result<Option<Piece>> {
        while let Some(index) = self.left.clone().next() {
            let framer = match &mut self.framer {
                Some(framer) => framer,
                None => self.framer.insert(self.open(index)?),
            };
            match (framer.read()?, framer.oversized()) {
                (Some(Frame::Events(piece)), words) => {
                    let Piece { bytes, cut } = self.check_sizes(piece, words)?;
                    let needs_label = self.inputs.with_file && self.paths[index].codec(&self.settings) == Codec::Json;
                    return Ok(Some(Piece {
                        bytes,
                        cut: if needs_label { Box::new(|| labelled(&cut())) } else { cut },
                    }));
                }
                (Some(Frame::Oversized(line)), words) => self.refuse(line, words)?,
                (None, _) => (self.framer, self.left.start) = (None, index + 1),
            }
        }
        Ok(None)
    }
}

/// Gives each JSON event its file's name as a last field. Text and CSV get theirs as they are read or written.
fn labelled(batch: &Batch) -> Batch {
    let (mut out, mut scratch) = (Batch::new(), Vec::new());
    for event in batch.iter() {
        out.push(match event.label().filter(|_| json::is_valid(event.bytes)) {
            Some(label) => {
                let name = Inputs::label_name(json::members(event.bytes).map(|member| member.name));
                event.with_field(
                    &Path::field(&name),
                    &Field::Text(label.as_bytes().into()),
                    Placement::Last,
                    &mut scratch,
                )
            }
            None => event,
        });
    }
    out
}
