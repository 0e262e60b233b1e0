//! A regular file that is read as it grows, until it is truncated or deleted.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use rustix::io::Errno;

use crate::codec::Input;

/// How much is kept of a file's beginning, and of what was read last, to tell it from what replaces it.
const HEAD: usize = 1024;
/// How long a deleted file is still read, since its writer may not have noticed.
const LINGER: Duration = Duration::from_secs(5);

/// How far a file has been read, and how it began.
#[derive(Clone, Default)]
pub(super) struct Progress {
    pub offset: u64,
    head: Vec<u8>,
    tail: Vec<u8>,
    /// When more was last found.
    grown: Option<Instant>,
    /// Set when the follower stops, so that the file ends where it is.
    is_stopped: bool,
}

impl Progress {
    pub fn at(offset: u64) -> Progress {
        Progress { offset, ..Progress::default() }
    }

    pub fn stop(&mut self) {
        self.is_stopped = true;
    }

    /// Whether `file` has what was read, as far as it goes.
    pub fn is_found_in(&self, file: &File) -> bool {
        [(&self.head, 0), (&self.tail, self.offset - self.tail.len() as u64)].into_iter().all(|(known, at)| {
            let mut found = [0; HEAD];
            let len = file.read_at(&mut found[..known.len()], at).unwrap_or(0);
            found[..len] == known[..len]
        })
    }

    /// Whether `file` is a copy of the one that was read, whole or so far.
    pub fn is_copied_in(&self, file: &File) -> bool {
        !self.head.is_empty() && self.is_found_in(file)
    }

    pub fn is_fresh(&self, wait: Duration) -> bool {
        self.grown.is_some_and(|grown| grown.elapsed() < wait)
    }
}

/// Never waits: at the end of what there is, a read fails with `WouldBlock`.
pub(super) struct Growing {
    pub file: File,
    pub progress: Arc<Mutex<Progress>>,
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let progress = &mut *self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        let metadata = self.file.metadata()?;
        let read = self.file.read_at(buffer, progress.offset)?;
        // What was read before is looked for last, so that nothing is taken from a file that was written anew meanwhile.
        if progress.is_stopped || metadata.len() < progress.offset || !progress.is_found_in(&self.file) {
            return Ok(0);
        } else if read == 0 {
            let has_ended = metadata.nlink() == 0 && !progress.is_fresh(LINGER);
            return if has_ended { Ok(0) } else { Err(Errno::AGAIN.into()) };
        }
        if progress.offset == progress.head.len() as u64 {
            progress.head.extend_from_slice(&buffer[..read.min(HEAD - progress.head.len())]);
        }
        buffer[read.saturating_sub(HEAD)..read].clone_into(&mut progress.tail);
        (progress.offset, progress.grown) = (progress.offset + read as u64, Some(Instant::now()));
        Ok(read)
    }
}

impl Input for Growing {
    /// It takes little at a time, since many files hold what they have read until it is their turn.
    fn fill(&mut self, block: &mut Vec<u8>) -> io::Result<usize> {
        let buffer = &mut [0; 32 << 10][..(block.capacity() - block.len()).min(32 << 10)];
        self.read(buffer).inspect(|read| block.extend_from_slice(&buffer[..*read]))
    }

    fn stays_quiet(&self, wait: Duration) -> bool {
        let progress = self.progress.lock().unwrap_or_else(PoisonError::into_inner);
        !progress.is_fresh(wait) && self.file.metadata().is_ok_and(|metadata| metadata.len() == progress.offset)
    }
}
