//! Writes much data to regular files: through the page cache, or straight to the disk while that is faster.
//!
//! The cache is the faster as long as it gets pages cheaply. In a virtual machine whose host has taken its free pages
//! back, a large job would spend most of its time waiting for them.

mod route;
mod system;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::fs::File;
use std::io;
use std::sync::Arc;
use std::time::Instant;

use self::route::{Chooser, Route};
pub(crate) use self::system::read_at;
use self::system::{ALIGN, open_direct, write_at};

/// A disk gives about half its speed to writes of one block, and all of it to writes of this size.
const STAGE_LEN: usize = 2 << 20;

/// What is written may wait in memory until [`BulkWriter::finish`].
#[derive(Default)]
pub(crate) struct BulkWriter {
    chooser: Chooser,
    target: Option<Target>,
    stage: Stage,
}

struct Target {
    file: Arc<File>,
    /// Kept open, because closing it tells those who watch the file that it is complete.
    direct: OnceCell<Option<File>>,
}

impl BulkWriter {
    pub fn write(&mut self, file: &Arc<File>, offset: u64, bytes: &[u8]) -> io::Result<()> {
        let (start, route) = (Instant::now(), self.chooser.route);
        let target = self.target.take_if(|target| !Arc::ptr_eq(&target.file, file));
        target.map_or(Ok(()), |earlier| self.stage.flush(&earlier))?;
        let target = self.target.get_or_insert_with(|| Target { file: file.clone(), direct: OnceCell::new() });
        if route == Route::Direct && target.direct.get_or_init(|| open_direct(file)).is_some() {
            self.stage.push(target, offset, bytes)?;
        } else {
            self.stage.flush(target)?;
            write_at(file, offset, bytes)?;
        }
        self.chooser.record(bytes.len(), start.elapsed());
        Ok(())
    }

    /// Writes what waits, and lets go of the file and the memory.
    pub fn finish(&mut self) -> io::Result<()> {
        let mut stage = std::mem::take(&mut self.stage);
        self.target.take().map_or(Ok(()), |target| stage.flush(&target))
    }
}

/// Gathers bytes that follow one another in a file, at addresses that are aligned as their offsets are.
#[derive(Default)]
struct Stage {
    memory: Vec<u8>,
    /// Where in `memory` the bytes start, and where in the file.
    start: usize,
    offset: u64,
}

impl Stage {
    fn push(&mut self, target: &Target, mut offset: u64, mut bytes: &[u8]) -> io::Result<()> {
        if offset != self.offset + self.bytes().len() as u64 {
            self.flush(target)?;
        }
        while !bytes.is_empty() {
            if self.bytes().is_empty() {
                self.begin(offset);
            }
            let part;
            (part, bytes) = bytes.split_at(bytes.len().min(self.room()));
            self.memory.extend_from_slice(part);
            offset += part.len() as u64;
            if self.room() == 0 {
                self.flush(target)?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, offset: u64) {
        self.memory.clear();
        self.memory.reserve_exact(ALIGN + STAGE_LEN);
        let aligned = self.memory.as_ptr().addr().wrapping_neg() % ALIGN;
        (self.start, self.offset) = (aligned + (offset % ALIGN as u64) as usize, offset);
        self.memory.resize(self.start, 0);
    }

    fn bytes(&self) -> &[u8] {
        &self.memory[self.start..]
    }

    /// A full stage ends at an aligned offset.
    fn room(&self) -> usize {
        STAGE_LEN - (self.offset % ALIGN as u64) as usize - self.bytes().len()
    }

    /// The ends that fill no aligned stretch go through the cache.
    fn flush(&mut self, target: &Target) -> io::Result<()> {
        let bytes = self.bytes();
        let (head, rest) = bytes.split_at(bytes.len().min((self.offset.wrapping_neg() % ALIGN as u64) as usize));
        let (middle, tail) = rest.split_at(rest.len() / ALIGN * ALIGN);
        let at = self.offset + head.len() as u64;
        write_at(&target.file, self.offset, head)?;
        match write_at(target.direct.get().and_then(Option::as_ref).unwrap_or(&target.file), at, middle) {
            // A limit on the file's size cuts the write to a length that is not aligned. The cache names the true cause.
            Err(error) if error.kind() == io::ErrorKind::InvalidInput => write_at(&target.file, at, middle)?,
            written => written?,
        }
        write_at(&target.file, at + middle.len() as u64, tail)?;
        self.memory.truncate(self.start);
        Ok(())
    }
}
