//! A file that runs have extents of. It has no name, so no exit, however sudden, leaves it behind.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;

use crate::error::{Error, Result};

/// The kernel takes milliseconds to free a file of this size. Waiting for that slowed a merge of gigabytes by a sixth.
const SLOW_TO_CLOSE: u64 = 16 << 20;

pub(super) struct RunFile {
    /// `None` only while it is dropped.
    file: Mutex<Option<File>>,
    dir: PathBuf,
}

/// Whole records. A file's space comes back when its last extent has gone.
#[derive(Clone)]
pub(super) struct Extent {
    pub file: Arc<RunFile>,
    pub range: Range<u64>,
}

impl Extent {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    pub fn write(&self, bytes: &[u8]) -> Result<()> {
        self.file.at(self.range.start, |file| file.write_all(bytes)).map_err(failed(&self.file.dir, "write"))
    }

    /// Takes bytes from its front, as many as it has and `room` can hold. Returns how many.
    pub fn take(&mut self, room: &mut [u8]) -> Result<usize> {
        let len = self.len().min(room.len() as u64) as usize;
        self.file
            .at(self.range.start, |file| file.read_exact(&mut room[..len]))
            .map_err(failed(&self.file.dir, "read"))?;
        self.range.start += len as u64;
        Ok(len)
    }
}

fn failed(dir: &Path, verb: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { doing: format!("{verb} sorted runs in spill_dir {}", dir.display()), source }
}

impl RunFile {
    pub fn create(dir: &Path) -> Result<RunFile> {
        let file = tempfile::tempfile_in(dir).map_err(failed(dir, "write"))?;
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600)).map_err(failed(dir, "write"))?;
        Ok(RunFile { file: Mutex::new(Some(file)), dir: dir.to_owned() })
    }

    fn at(&self, offset: u64, then: impl FnOnce(&mut File) -> io::Result<()>) -> io::Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        let file = file.as_mut().ok_or(io::ErrorKind::NotFound)?;
        file.seek(SeekFrom::Start(offset)).and_then(|_| then(file))
    }
}

impl Drop for RunFile {
    fn drop(&mut self) {
        let file = self.file.get_mut().ok().and_then(Option::take);
        if let Some(file) = file.filter(|file| file.metadata().is_ok_and(|file| file.len() >= SLOW_TO_CLOSE)) {
            // If no thread can be had, the file is closed at once.
            let _ = thread::Builder::new().spawn(move || {
                let _closed_here = file;
            });
        }
    }
}
