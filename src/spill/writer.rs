//! Writes one run.

use std::mem::{replace, take};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use super::bands::Bands;
use super::file::Extent;
use super::{HEADER_LEN, Run, SpillSettings};
use crate::error::{Error, Result};
use crate::event::{BLOCK_SIZE, BlockPool, Contexts, Event};
use crate::key::prefix;

/// The memory that the contexts of a transform's runs may take, if their events can stand alone.
const MOST_SHARED: usize = 4 << 20;

pub(crate) struct RunWriter<'a> {
    bands: &'a mut Bands,
    disk: &'a SpillSettings,
    contexts: &'a mut Contexts,
    run: Run,
    buffer: Vec<u8>,
    first_key_len: usize,
    /// The buffer is written out rather than grow past this.
    limit: usize,
    blocks: &'a BlockPool,
    behind: Option<Behind>,
}

/// A thread that writes one buffer while the next is filled.
type Behind = (SyncSender<(Extent, Vec<u8>)>, JoinHandle<Result<()>>);

pub(super) fn write(
    bands: &mut Bands,
    blocks: &BlockPool,
    disk: &SpillSettings,
    contexts: &mut Arc<Contexts>,
    in_memory: usize,
    fill: impl FnOnce(&mut RunWriter<'_>) -> Result<()>,
) -> Result<Run> {
    let limit = in_memory.max(disk.io_buffer.min(BLOCK_SIZE));
    let mut writer = RunWriter {
        bands,
        blocks,
        disk,
        contexts: Arc::make_mut(contexts),
        run: Run::default(),
        buffer: Vec::new(),
        first_key_len: 0,
        limit,
        behind: None,
    };
    fill(&mut writer)?;
    if !writer.run.is_on_disk() && in_memory > 0 {
        writer.run.memory = take(&mut writer.buffer);
    } else if !writer.buffer.is_empty() {
        writer.flush()?;
    }
    writer.join()?;
    Ok(writer.run)
}

impl RunWriter<'_> {
    /// Adds a record whose key is the parts of `key`, joined.
    #[inline]
    pub fn push(&mut self, key: &[&[u8]], event: Event<'_>) -> Result<()> {
        if self.contexts.shared_footprint() > MOST_SHARED
            && event.context.is_some_and(|context| self.contexts.find(context).is_none())
            && let Some(standalone) = event.standalone(&mut Vec::new())
        {
            return self.push_as_it_is(key, standalone);
        }
        self.push_as_it_is(key, event)
    }

    #[inline(always)]
    fn push_as_it_is(&mut self, key: &[&[u8]], event: Event<'_>) -> Result<()> {
        let key_len = key.iter().map(|part| part.len()).sum::<usize>();
        let size = HEADER_LEN + key_len + event.bytes.len();
        if self.buffer.len() + size > self.limit && !self.buffer.is_empty() {
            self.flush()?;
        }
        if self.buffer.is_empty() {
            self.first_key_len = key_len;
        }
        if self.contexts.is_full() {
            return Err(Error::Failed(format!(
                "the events of one window come from over {} files or connections; use smaller windows",
                Contexts::MOST
            )));
        }
        let origin = self.contexts.admit(event);
        let header = key_len as u128 | (event.bytes.len() as u128) << 32 | u128::from(origin.0) << 64;
        self.buffer.extend_from_slice(&header.to_le_bytes());
        key.iter().for_each(|part| self.buffer.extend_from_slice(part));
        if self.run.records == 0 {
            self.run.first = prefix(&self.buffer[HEADER_LEN..]);
        }
        self.buffer.extend_from_slice(event.bytes);
        self.run.records += 1;
        self.run.largest = self.run.largest.max(size);
        Ok(())
    }

    #[cold]
    fn flush(&mut self) -> Result<()> {
        // A long run earns larger writes, and a thread.
        let is_long = self.run.bytes_on_disk() >= 4 * BLOCK_SIZE as u64;
        self.limit = if is_long { BLOCK_SIZE } else { self.disk.io_buffer.min(BLOCK_SIZE) };
        let next = if self.limit == BLOCK_SIZE { self.blocks.take() } else { Vec::with_capacity(self.limit) };
        let full = replace(&mut self.buffer, next);
        let extent = self.bands.place(&full[HEADER_LEN..][..self.first_key_len], full.len())?;
        match self.run.extents.back_mut() {
            Some(last) if Arc::ptr_eq(&last.file, &extent.file) => last.range.end = extent.range.end,
            _ => self.run.extents.push_back(extent.clone()),
        }
        if self.behind.is_none() && self.disk.writes_behind && is_long {
            self.start_thread()?;
        }
        match &self.behind {
            Some((queue, _)) if full.len() <= BLOCK_SIZE => queue.send((extent, full)).or_else(|_| self.join()),
            _ => self.join().and_then(|()| extent.write(&full)),
        }
    }

    fn start_thread(&mut self) -> Result<()> {
        let (queue, pieces) = sync_channel::<(Extent, Vec<u8>)>(4);
        let blocks = self.blocks.clone();
        let write = move |(extent, buffer): (Extent, Vec<u8>)| extent.write(&buffer).map(|()| blocks.recycle(buffer));
        let thread = thread::Builder::new().spawn(move || pieces.iter().try_for_each(write));
        self.behind = Some((queue, thread.map_err(Error::io("start a thread"))?));
        Ok(())
    }

    fn join(&mut self) -> Result<()> {
        let Some((queue, thread)) = self.behind.take() else { return Ok(()) };
        drop(queue);
        let stopped = |_| Error::Failed("the thread that writes sorted runs has stopped".to_owned());
        thread.join().map_err(stopped)?
    }
}
