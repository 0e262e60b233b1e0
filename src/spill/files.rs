//! The files that runs are extents of. They have no names, so no exit, however sudden, leaves one behind.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use crate::error::{Error, Result};

/// A file's space comes back when its last run has gone, so writing moves on to a new file from time to time.
const MAX_OPEN: usize = 8;

pub(super) struct RunFile {
    file: Mutex<File>,
    dir: PathBuf,
}

fn failed(dir: &Path, verb: &str) -> impl FnOnce(io::Error) -> Error {
    move |source| Error::Io { doing: format!("{verb} sorted runs in spill_dir {}", dir.display()), source }
}

impl RunFile {
    fn create(dir: &Path) -> io::Result<RunFile> {
        let file = tempfile::tempfile_in(dir)?;
        #[cfg(unix)]
        file.set_permissions(std::os::unix::fs::PermissionsExt::from_mode(0o600))?;
        Ok(RunFile { file: Mutex::new(file), dir: dir.to_owned() })
    }

    /// Returns the offset at which the bytes were put.
    pub fn append(&self, bytes: &[u8]) -> Result<u64> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::End(0))
            .and_then(|start| file.write_all(bytes).map(|()| start))
            .map_err(failed(&self.dir, "write"))
    }

    pub fn read(&self, offset: u64, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(offset)).and_then(|_| file.read_exact(bytes)).map_err(failed(&self.dir, "read"))
    }
}

pub(super) struct RunFiles {
    dir: Option<PathBuf>,
    current: Option<Arc<RunFile>>,
    retired: Vec<Weak<RunFile>>,
}

impl RunFiles {
    pub fn new(dir: Option<PathBuf>) -> RunFiles {
        RunFiles { dir, current: None, retired: Vec::new() }
    }

    /// The file for the next run.
    pub fn current(&mut self) -> Result<Arc<RunFile>> {
        let file = match (&self.current, &self.dir) {
            (Some(file), _) => file.clone(),
            (None, Some(dir)) => Arc::new(RunFile::create(dir).map_err(failed(dir, "write"))?),
            (None, None) => {
                let message = "the open windows have outgrown memory_limit, and there is no disk here to spill to; raise it, or use smaller windows";
                return Err(Error::Failed(message.to_owned()));
            }
        };
        Ok(self.current.insert(file).clone())
    }

    /// Writes no more to the current file, unless too many are open.
    pub fn retire(&mut self) {
        self.retired.retain(|file| file.strong_count() > 0);
        if self.retired.len() + 1 < MAX_OPEN {
            self.retired.extend(self.current.take().as_ref().map(Arc::downgrade));
        }
    }
}
