//! The `file` source: inputs read one after another.

use std::io::PipeReader;
use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

use super::InputPath;
use super::lines::{Chunk, LineReader};
use crate::config::FileSource;
use crate::error::{Error, Result};
use crate::event::Inputs;
use crate::pipeline::{Piece, Source, Stop};

/// What the source has done so far, for other threads to see.
#[derive(Debug, Default)]
pub(crate) struct Tally {
    pub bytes: AtomicU64,
    pub oversized: AtomicU64,
}

pub(crate) struct Files {
    paths: Arc<[InputPath]>,
    inputs: Arc<Inputs>,
    settings: FileSource,
    /// The first is being read.
    left: Range<usize>,
    reader: Option<LineReader>,
    stop: Option<Arc<PipeReader>>,
    pub tally: Arc<Tally>,
}

impl Files {
    pub fn new(paths: Vec<InputPath>, settings: &FileSource) -> Files {
        Files {
            inputs: Arc::new(Inputs { files: paths.iter().map(InputPath::describe).collect() }),
            left: 0..paths.len(),
            paths: paths.into(),
            settings: settings.clone(),
            reader: None,
            stop: None,
            tally: Arc::default(),
        }
    }

    /// Makes `stop` end the input, even in the middle of a wait.
    pub fn end_on(&mut self, stop: Stop) -> Result<()> {
        let (reader, writer) = std::io::pipe().map_err(Error::io("make a pipe"))?;
        self.stop = Some(Arc::new(reader));
        tokio::spawn(async move {
            stop.requested().await;
            drop(writer);
        });
        Ok(())
    }

    fn refuse_line(&self, path: &InputPath, line: u64) -> Result<()> {
        let (name, limit) = (&path.name, self.settings.max_event_size);
        let cause = format!("{name}, line {line}: the line is over max_event_size ({limit} bytes)");
        let fix = "raise max_event_size, or check that each event ends with a line break";
        if !path.is_live() {
            return Err(Error::Failed(format!("{cause}; {fix}")));
        }
        let skipped = self.tally.oversized.fetch_add(1, Relaxed) + 1;
        if skipped.is_power_of_two() {
            tracing::warn!("{cause}, and was skipped ({skipped} so far); {fix}");
        }
        Ok(())
    }
}

impl Source for Files {
    fn read(&mut self) -> Result<Option<Piece>> {
        while let Some(file) = self.left.clone().next() {
            let path = &self.paths[file];
            let failed = |source| Error::Io { doing: format!("read {}", path.name), source };
            let reader = match &mut self.reader {
                Some(reader) => reader,
                None => self.reader.insert(LineReader::new(
                    path.open(self.stop.clone()).map_err(failed)?,
                    self.settings.max_event_size,
                )),
            };
            match reader.read().map_err(failed)? {
                Some(Chunk::Lines(lines)) => {
                    let (bytes, inputs) = (lines.data.len(), self.inputs.clone());
                    self.tally.bytes.fetch_add(bytes as u64, Relaxed);
                    return Ok(Some(Piece { bytes, cut: Box::new(move || lines.into_json(file, inputs)) }));
                }
                Some(Chunk::Oversized(line)) => self.refuse_line(path, line)?,
                None => {
                    self.reader = None;
                    self.left.start += 1;
                }
            }
        }
        Ok(None)
    }
}
