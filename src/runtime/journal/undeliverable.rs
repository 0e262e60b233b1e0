//! Events that a sink can never take, kept so that they can be sent again.
//!
//! A file's first frame names the sink, and each later one holds a batch.

use std::sync::Arc;

use super::PORTS;
use super::cursor::SinkId;
use super::disk::{self, Disk};
use super::file::{FIRST_FRAME, FrameFile, UNFINISHED};
use crate::error::{Error, Result};
use crate::event::{Batch, LoadEncoding};
use crate::transform::Port;

const PREFIX: &str = "undeliverable-";
/// A file is sent again as a whole, so this bounds what an interrupted `resend` repeats.
const FILE_SIZE: u64 = 16 << 20;

/// Keeps the undeliverable events of one sink. It never adds to a file of an earlier process.
pub(crate) struct DeadLetterWriter {
    disk: Arc<dyn Disk>,
    sink: SinkId,
    /// The sink's tag, which ends the names of its files.
    tag: String,
    file: Option<FrameFile>,
}

impl DeadLetterWriter {
    pub fn new(disk: Arc<dyn Disk>, sink: SinkId) -> DeadLetterWriter {
        DeadLetterWriter { disk, tag: sink.tag(), sink, file: None }
    }

    /// For a sink of which only the tag is known.
    pub(super) fn for_removed(disk: Arc<dyn Disk>, port: Port, tag: String) -> DeadLetterWriter {
        DeadLetterWriter { disk, sink: SinkId { port, name: "a sink that was removed".to_owned() }, tag, file: None }
    }

    /// Stores the events durably, and gives the name of their file.
    pub fn keep(&mut self, events: &Batch) -> Result<&str> {
        let file = match self.file.take().filter(|file| file.size() < FILE_SIZE) {
            Some(file) => file,
            None => {
                let number = list(&*self.disk)?
                    .iter()
                    .filter_map(|name| number(name))
                    .max()
                    .map_or(0, |last| last.saturating_add(1));
                let name = format!("{PREFIX}{number:08}-{}", self.tag);
                FrameFile::create(&*self.disk, &name, |file| {
                    file.append(&[&[self.sink.port as u8], self.sink.name.as_bytes()])
                })?
            }
        };
        let file = self.file.insert(file);
        file.commit(&[&events.index().map_err(Error::io("encode events"))?, &events.data])?;
        Ok(file.place())
    }
}

fn number(name: &str) -> Option<u64> {
    name.strip_prefix(PREFIX)?.split_once('-')?.0.parse().ok()
}

/// The files of undeliverable events, oldest first.
pub(crate) fn list(disk: &dyn Disk) -> Result<Vec<String>> {
    let mut names = disk::list(disk)?;
    names.retain(|name| number(name).is_some() && !name.ends_with(UNFINISHED));
    names.sort_by_key(|name| number(name));
    Ok(names)
}

/// Whether the file of this name holds what `sink` did not get.
pub(crate) fn is_of(name: &str, sink: &SinkId) -> bool {
    name.ends_with(&sink.tag())
}

/// How many events are kept. Damage is left for `resend` to report.
pub(crate) fn count(disk: &dyn Disk, load: LoadEncoding) -> u64 {
    let files = list(disk).unwrap_or_default().into_iter().filter_map(|name| Kept::open(disk, &name).ok());
    files
        .flat_map(|mut kept| std::iter::from_fn(move || kept.next_batch(load).ok()?))
        .map(|batch| batch.len() as u64)
        .sum()
}

/// A file of undeliverable events, being read.
pub(crate) struct Kept {
    file: FrameFile,
    offset: u64,
    pub sink: SinkId,
}

impl Kept {
    pub fn open(disk: &dyn Disk, name: &str) -> Result<Kept> {
        let file = FrameFile::open(disk, name)?;
        let mut head = Vec::new();
        let offset = file.read_sound(FIRST_FRAME, &mut head)?;
        let sink = head.split_first().and_then(|(port, name)| {
            Some(SinkId { port: *PORTS.get(usize::from(*port))?, name: String::from_utf8_lossy(name).into_owned() })
        });
        Ok(Kept { sink: sink.ok_or_else(|| file.damaged("it names no sink"))?, file, offset })
    }

    pub fn next_batch(&mut self, load: LoadEncoding) -> Result<Option<Batch>> {
        let mut payload = Vec::new();
        let Some(end) = self.file.read_committed(self.offset, &mut payload)? else { return Ok(None) };
        self.offset = end;
        Batch::get(&mut &payload[..], load).map(Some).map_err(|error| self.file.damaged(error))
    }
}
