//! A file that runs have extents of. It has no name, so no exit, however sudden, leaves it behind.

use std::fs::File;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::{io, thread};

use crate::error::{Error, Result};

#[cfg(unix)]
use std::os::unix::fs::FileExt;

/// The kernel takes milliseconds to free a file of this size. Waiting for that slowed a merge of gigabytes by a sixth.
const SLOW_TO_CLOSE: u64 = 16 << 20;

pub(super) struct RunFile {
    /// `None` only while it is dropped.
    file: Option<File>,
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
        self.file.write(self.range.start, bytes)
    }

    /// Takes bytes from its front, as many as it has and `room` can hold. Returns how many.
    pub fn take(&mut self, room: &mut [u8]) -> Result<usize> {
        let len = self.len().min(room.len() as u64) as usize;
        self.file.read(self.range.start, &mut room[..len])?;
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
        Ok(RunFile { file: Some(file), dir: dir.to_owned() })
    }

    pub fn write(&self, offset: u64, bytes: &[u8]) -> Result<()> {
        self.with("write", |file| file.write_all_at(bytes, offset))
    }

    pub fn read(&self, offset: u64, room: &mut [u8]) -> Result<()> {
        self.with("read", |file| file.read_exact_at(room, offset))
    }

    fn with(&self, verb: &str, then: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        self.file.as_ref().map_or(Err(io::ErrorKind::NotFound.into()), then).map_err(failed(&self.dir, verb))
    }
}

/// Stands in for positioned reads and writes on systems that have none, such as WebAssembly.
#[cfg(not(unix))]
trait FileExt {
    fn write_all_at(&self, _: &[u8], _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }

    fn read_exact_at(&self, _: &mut [u8], _: u64) -> io::Result<()> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

#[cfg(not(unix))]
impl FileExt for File {}

impl Drop for RunFile {
    fn drop(&mut self) {
        if let Some(file) =
            self.file.take().filter(|file| file.metadata().is_ok_and(|file| file.len() >= SLOW_TO_CLOSE))
        {
            // If no thread can be had, the file is closed at once.
            let _ = thread::Builder::new().spawn(move || {
                let _closed_here = file;
            });
        }
    }
}
