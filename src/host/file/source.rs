//! The `file` source: inputs read one after another, or side by side.

use std::io::{PipeReader, Read};
use std::ops::Range;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use tokio::task::JoinSet;

use super::bundle::warn_of_damage;
use super::compression::unpacked;
use super::input::OpenFile;
use super::{FileSettings, InputPath};
use crate::codec::json::labelled;
use crate::codec::{Bytes, Frame, Framer, Inputs, Opened, Pace, Piece, Place, Terms};
use crate::error::{Error, Result};
use crate::event::Span;
use crate::host::descriptors;
use crate::runtime::metrics::Flow;
use crate::runtime::{Intake, Needs, PartitionId, Source, Stop};
use crate::time::RateLimit;

/// A smaller file is soon copied. This also keeps the mappings few, beside the kernel's limit on them.
const LEAST_MAPPED: u64 = 4 << 20;

pub(super) struct Files {
    paths: Arc<[InputPath]>,
    inputs: Arc<Inputs>,
    settings: FileSettings,
    is_side_by_side: bool,
    /// Whether events are wanted without delay, and a stop ends the input.
    is_prompt: bool,
    /// Whether the first transform takes its events from the files a second time.
    are_read_again: bool,
}

impl Files {
    pub fn new(settings: &FileSettings, needs: Needs) -> Result<Files> {
        let paths = settings.found.clone().map_or_else(|| InputPath::find_all(&settings.paths).map(Arc::from), Ok)?;
        if let Some(alone) = paths.iter().find(|path| settings.codec(path).decoder.stands_alone())
            && let codec = settings.codec(alone).name
            && let Some(other) = paths.iter().find(|path| settings.codec(path).name != codec)
        {
            let (alone, other, format) = (&alone.name, &other.name, codec.to_uppercase());
            return Err(Error::usage(format!(
                "{alone} is {format} by its name and {other} is not; if both are, set codec to {codec}"
            )));
        }
        let inputs = Inputs {
            count: paths.len(),
            size: paths.iter().map(|path| (!path.is_live()).then_some(path.len())).sum(),
            max_event_size: settings.max_event_size,
            times: needs.times,
            excerpts: Some(Box::new(paths.clone())),
            keeps_style: settings.keeps_style,
            keeps_cells: settings.keeps_cells,
            ..Inputs::default()
        };
        let is_live = inputs.size.is_none();
        let are_few = |most: usize| paths.len() <= most.min(descriptors::for_inputs());
        Ok(Files {
            is_side_by_side: needs.side_by_side.is_some_and(|most| is_live || are_few(most)),
            are_read_again: !settings.with_file && inputs.size.is_some_and(|size| size <= needs.positions_up_to),
            is_prompt: is_live && !needs.is_blocking,
            paths,
            inputs: Arc::new(inputs),
            settings: settings.clone(),
        })
    }
}

#[async_trait]
impl Source for Files {
    fn partitions(&self) -> Vec<PartitionId> {
        if self.is_side_by_side { (0..self.paths.len() as u32).map(Some).collect() } else { vec![None] }
    }

    fn input_names(&self) -> Vec<(String, bool)> {
        self.paths.iter().map(|path| (path.name.clone(), path.is_live())).collect()
    }

    fn inputs(&self) -> Arc<Inputs> {
        self.inputs.clone()
    }

    async fn run(self: Box<Self>, intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        // A read that waits is ended through a pipe, which it polls beside its input.
        let (stopped, stopper) = std::io::pipe().map_err(Error::io("make a pipe"))?;
        let (stopped, files) = (self.is_prompt.then(|| Arc::new(stopped)), Arc::<Files>::from(self));
        let mut readers = JoinSet::new();
        for (index, intake) in intakes.into_iter().enumerate() {
            let pieces = Pieces {
                left: if files.is_side_by_side { index..index + 1 } else { 0..files.paths.len() },
                files: files.clone(),
                framer: None,
                stopped: stopped.clone(),
                flow: intake.flow.clone(),
                oversized: RateLimit::new(3, Duration::from_secs(10)),
            };
            readers.spawn(intake.read(pieces));
        }
        let mut all_read = pin!(readers.join_all());
        if stop.unless(&mut all_read).await.is_none() {
            drop(stopper);
            all_read.await;
        }
        Ok(())
    }
}

/// A compressed file of this name, which ends with a warning where it is damaged.
struct Salvage(Option<Box<dyn Read + Send>>, String);

impl Read for Salvage {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let Some(reader) = &mut self.0 else { return Ok(0) };
        Ok(reader.read(buffer).unwrap_or_else(|error| {
            self.0 = None;
            warn_of_damage(&self.1, &error.to_string())
        }))
    }
}

/// Some of the inputs, as pieces.
struct Pieces {
    files: Arc<Files>,
    /// The first is being read.
    left: Range<usize>,
    framer: Option<Box<dyn Framer>>,
    stopped: Option<Arc<PipeReader>>,
    flow: Arc<Flow>,
    oversized: RateLimit,
}

impl Pieces {
    fn open(&self, index: usize) -> Result<Box<dyn Framer>> {
        let (Files { settings, inputs, is_prompt, are_read_again, .. }, path) =
            (&*self.files, &self.files.paths[index]);
        if path.is_stump() {
            return Err(Error::Failed(format!("cannot unpack {}: the archive is cut short; copy it again", path.name)));
        }
        let map =
            |file: OpenFile| if *are_read_again && path.len() >= LEAST_MAPPED { file.mapped(path.len()) } else { file };
        let bytes = match &path.member {
            Some(member) => {
                self.flow.bytes.add(path.len());
                Ok(Bytes::Decoded(Box::new(member.bytes.clone())))
            }
            None => path.open(self.stopped.clone(), self.flow.clone()).map(map).and_then(unpacked),
        };
        let bytes = bytes.map(|bytes| match bytes {
            Bytes::Decoded(reader) if settings.skips_unreadable => {
                Bytes::Decoded(Box::new(Salvage(Some(reader), path.name.clone())))
            }
            bytes => bytes,
        });
        let pace = match (path.is_live(), is_prompt) {
            (false, _) => Pace::Regular,
            (true, false) => Pace::Piped,
            (true, true) => Pace::Prompt,
        };
        let place = Place::new(inputs.clone(), path.describe(index, settings.with_file));
        let opened = Opened::new(bytes.map_err(Error::io(format!("read {}", path.name)))?, pace, place)?;
        settings.codec(path).decoder.clone().open(opened)
    }

    /// An event over `max_event_size` fails a regular file, which can be read again, and is skipped in a stream.
    fn refuse(&mut self, line: u64, Terms { event, check, .. }: Terms) -> Result<()> {
        let (path, limit) = (&self.files.paths[self.left.start], self.files.inputs.max_event_size);
        let cause = format!("{}, line {line}: the {event} is over max_event_size ({limit} bytes)", path.name);
        let fix = format!("raise max_event_size, or {check}");
        if !path.is_live() {
            return Err(Error::Failed(format!("{cause}; {fix}")));
        }
        self.flow.discarded.add(1);
        self.oversized.warn(|| format!("{cause}, and was skipped ({} so far); {fix}", self.flow.discarded.get()));
        Ok(())
    }

    /// Only a piece that is over the limit can hold an event that is. That is rare, so it is cut here and now.
    fn check_sizes(&mut self, piece: Piece, terms: Terms) -> Result<Piece> {
        let limit = self.files.inputs.max_event_size;
        if piece.bytes <= limit {
            return Ok(piece);
        }
        let mut batch = (piece.cut)();
        let is_over = |span: &mut Span| span.len as usize > limit + terms.trailer;
        batch.spans.extract_if(.., is_over).try_for_each(|span| self.refuse(span.origin.line(), terms))?;
        Ok(batch.into())
    }

    fn read(&mut self) -> Result<Option<Piece>> {
        while let Some(index) = self.left.clone().next() {
            let framer = match &mut self.framer {
                Some(framer) => framer,
                None => match self.open(index) {
                    Err(error) if self.files.settings.skips_unreadable => {
                        tracing::warn!("left out: {error}");
                        self.left.start += 1;
                        continue;
                    }
                    opened => self.framer.insert(opened?),
                },
            };
            match (framer.read()?, framer.terms()) {
                (Some(Frame::Events(piece)), terms) => {
                    let Piece { bytes, cut } = self.check_sizes(piece, terms)?;
                    let cut = if self.files.settings.with_file { Box::new(|| labelled(cut())) } else { cut };
                    return Ok(Some(Piece { bytes, cut }));
                }
                (Some(Frame::Oversized(line)), terms) => self.refuse(line, terms)?,
                (None, _) => (self.framer, self.left.start) = (None, index + 1),
            }
        }
        Ok(None)
    }
}

impl Iterator for Pieces {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        self.read().transpose()
    }
}
