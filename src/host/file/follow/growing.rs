//! A log as a stream of bytes, read from whichever file holds it at present.

use std::io::{self, Read};
use std::os::unix::fs::MetadataExt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant, SystemTime};

use rustix::io::Errno;

use super::content::{Content, Trail};
use crate::codec::Input;
use crate::host::file::Identity;

/// How long a deleted file is still read, since its writer may not have noticed.
const LINGER: Duration = Duration::from_secs(5);
/// How much is read at a time. It is small, since many files hold what they have read until it is their turn.
const READ_SIZE: usize = 32 << 10;

/// Never waits: at the end of what there is, a read fails with `WouldBlock`. Its clones are the same stream.
#[derive(Clone)]
pub(super) struct Growing(Arc<Mutex<Reading>>);

pub(super) struct Reading {
    pub trail: Trail,
    /// The file that is read, which is kept open so that no other can get its inode. `None` once it holds the log no more.
    file: Option<Content>,
    /// The rest of that file, if it is an archive.
    archive: Option<Box<dyn Read + Send>>,
    /// When more was last found, unless that had been written long before.
    grown: Option<Instant>,
    /// The file's last change, as of the last read.
    modified: Option<SystemTime>,
    pub has_ended: bool,
}

impl Growing {
    pub fn new(trail: Trail, file: Content) -> io::Result<Growing> {
        let mut reading = Reading { trail, file: None, archive: None, grown: None, modified: None, has_ended: false };
        reading.move_to(file).map(|()| Growing(Arc::new(Mutex::new(reading))))
    }

    pub fn lock(&self) -> MutexGuard<'_, Reading> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Reading {
    /// Goes on in another file that holds the log.
    pub fn move_to(&mut self, file: Content) -> io::Result<()> {
        self.archive = file.compression.map(|_| file.stream(self.trail.offset)).transpose()?;
        self.file = Some(file);
        Ok(())
    }

    /// Lets go of its file, which the next scan then looks at as it does at any other.
    pub fn release(&mut self) {
        (self.file, self.archive, self.has_ended) = (None, None, true);
    }

    /// The inode of its file, if that still holds the log.
    pub fn check(&mut self) -> Option<Identity> {
        self.file.take_if(|file| self.archive.is_none() && !self.trail.is_whole_in(file).unwrap_or(true));
        Identity::of(&self.file.as_ref()?.metadata)
    }

    pub fn has_file(&self) -> bool {
        self.file.is_some()
    }

    /// Whether it has a file that has not been deleted.
    pub fn is_linked(&self) -> bool {
        self.file.as_ref().is_some_and(|own| own.file.metadata().is_ok_and(|metadata| metadata.nlink() > 0))
    }

    /// Whether its file has more than has been read.
    pub fn has_more(&self) -> bool {
        self.archive.is_some()
            || self.file.as_ref().is_some_and(|file| file.goes_past(self.trail.offset).unwrap_or(false))
    }

    /// Whether a read would find nothing, and change nothing.
    pub fn is_unchanged(&self) -> bool {
        let metadata = self.file.as_ref().filter(|_| !self.has_ended).and_then(|own| own.file.metadata().ok());
        metadata.is_some_and(|now| now.nlink() > 0 && now.modified().ok() == self.modified) && !self.has_more()
    }

    pub fn is_fresh(&self, wait: Duration) -> bool {
        self.grown.is_some_and(|grown| grown.elapsed() < wait)
    }

    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.has_ended {
            return Ok(0);
        } else if let Some(archive) = &mut self.archive {
            let read = archive.read(buffer)?;
            self.trail.advance(&buffer[..read]);
            if read == 0 {
                self.release();
            }
            return Ok(read);
        }
        let file = self.file.as_ref().ok_or(Errno::AGAIN)?;
        self.modified = file.file.metadata()?.modified().ok();
        let read = file.read_at(buffer, self.trail.offset)?;
        // What was read before is looked for last, so that nothing is taken from a file that was written anew meanwhile.
        if self.check().is_none() || read == 0 {
            let is_over = !self.is_linked() && !self.has_more() && !self.is_fresh(LINGER);
            self.file.take_if(|_| is_over);
            return Err(Errno::AGAIN.into());
        }
        self.trail.advance(&buffer[..read]);
        let is_old = self.modified.and_then(|modified| modified.elapsed().ok()).is_some_and(|age| age > LINGER);
        self.grown = (!is_old).then(Instant::now);
        Ok(read)
    }
}

impl Read for Growing {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.lock().read(buffer)
    }
}

impl Input for Growing {
    fn fill(&mut self, block: &mut Vec<u8>) -> io::Result<usize> {
        let buffer = &mut [0; READ_SIZE][..(block.capacity() - block.len()).min(READ_SIZE)];
        self.read(buffer).inspect(|read| block.extend_from_slice(&buffer[..*read]))
    }

    fn stays_quiet(&self, wait: Duration) -> bool {
        let reading = self.lock();
        !reading.is_fresh(wait) && !reading.has_more()
    }
}
