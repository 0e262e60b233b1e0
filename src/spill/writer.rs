//! Writes one run.

use std::mem::{replace, take};
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::thread::{self, JoinHandle};

use super::files::{RunFile, RunFiles};
use super::{Disk, HEADER_LEN, Run};
use crate::error::{Error, Result};
use crate::event::{BLOCK_SIZE, Event, new_block, recycle};
use crate::key::prefix;

pub(crate) struct RunWriter<'a> {
    files: &'a mut RunFiles,
    disk: &'a Disk,
    run: Run,
    buffer: Vec<u8>,
    /// The buffer is written out rather than grow past this.
    limit: usize,
    behind: Option<Behind>,
}

/// A thread that writes one buffer while the next is filled.
type Behind = (SyncSender<Vec<u8>>, JoinHandle<Result<()>>);

pub(super) fn write(
    files: &mut RunFiles,
    disk: &Disk,
    in_memory: usize,
    fill: impl FnOnce(&mut RunWriter<'_>) -> Result<()>,
) -> Result<Run> {
    let limit = in_memory.max(disk.io_buffer.min(BLOCK_SIZE));
    let mut writer = RunWriter { files, disk, run: Run::default(), buffer: Vec::new(), limit, behind: None };
    fill(&mut writer)?;
    if writer.run.file.is_none() && in_memory > 0 {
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
        let key_len = key.iter().map(|part| part.len()).sum::<usize>();
        let size = HEADER_LEN + key_len + event.bytes.len();
        if self.buffer.len() + size > self.limit && !self.buffer.is_empty() {
            self.flush()?;
        }
        let header = key_len as u128 | (event.bytes.len() as u128) << 32 | u128::from(event.origin.0) << 64;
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
        let is_long = self.run.extent.end - self.run.extent.start >= 4 * BLOCK_SIZE as u64;
        self.limit = if is_long { BLOCK_SIZE } else { self.disk.io_buffer.min(BLOCK_SIZE) };
        let next = if self.limit == BLOCK_SIZE { new_block() } else { Vec::with_capacity(self.limit) };
        let full = replace(&mut self.buffer, next);
        let Some(file) = self.run.file.clone() else {
            let file = self.files.current()?;
            let start = file.append(&full)?;
            (self.run.file, self.run.extent) = (Some(file), start..start + full.len() as u64);
            return Ok(());
        };
        self.run.extent.end += full.len() as u64;
        if self.behind.is_none() && self.disk.writes_behind && is_long {
            self.start_thread(file.clone())?;
        }
        match &self.behind {
            Some((queue, _)) if full.len() <= BLOCK_SIZE => queue.send(full).or_else(|_| self.join()),
            _ => self.join().and_then(|()| file.append(&full).map(drop)),
        }
    }

    fn start_thread(&mut self, file: Arc<RunFile>) -> Result<()> {
        let (queue, buffers) = sync_channel::<Vec<u8>>(4);
        let thread = thread::Builder::new()
            .spawn(move || buffers.iter().try_for_each(|buffer| file.append(&buffer).map(|_| recycle(buffer))));
        self.behind = Some((queue, thread.map_err(Error::io("start a thread"))?));
        Ok(())
    }

    fn join(&mut self) -> Result<()> {
        let Some((queue, thread)) = self.behind.take() else { return Ok(()) };
        drop(queue);
        thread
            .join()
            .unwrap_or_else(|_| Err(Error::Failed("the thread that writes sorted runs has stopped".to_owned())))
    }
}
