//! `-o FILE`: the file is replaced only when the run has succeeded.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::FileSink;
use crate::error::{Error, Result};

/// The new contents, beside the target. Dropping it removes them.
pub(crate) struct Replacement {
    draft: NamedTempFile,
    target: PathBuf,
}

impl Replacement {
    /// There is no replacement for a device or a pipe, which is written directly.
    pub fn begin(path: &Path) -> Result<(FileSink, Option<Replacement>)> {
        let old = fs::metadata(path).ok();
        if old.as_ref().is_some_and(|old| !old.is_file()) {
            return Ok((FileSink::open(path, true)?, None));
        }
        let name = path.display().to_string();
        let begin = || -> io::Result<_> {
            // A symbolic link stays one.
            let target = if old.is_some() { fs::canonicalize(path) } else { std::path::absolute(path) }?;
            let permissions = old.as_ref().map_or(Permissions::from_mode(0o666), |old| old.permissions());
            let folder = target.parent().unwrap_or(&target);
            let create =
                |path: &Path| fs::File::options().write(true).create_new(true).mode(permissions.mode()).open(path);
            let draft = tempfile::Builder::new().prefix(".streamsort-").make_in(folder, create)?;
            if old.is_some() {
                draft.as_file().set_permissions(permissions)?;
            }
            Ok((FileSink::new(draft.as_file().try_clone()?, &name), Some(Replacement { draft, target })))
        };
        begin().map_err(Error::io(format!("write {name}")))
    }

    /// For removal by whoever ends the process without unwinding.
    pub fn draft_path(&self) -> PathBuf {
        self.draft.path().to_owned()
    }

    pub fn commit(self) -> Result<()> {
        // The old contents may be the only copy of the input, so the new must be safe first.
        let synced = if self.target.exists() { self.draft.as_file().sync_data() } else { Ok(()) };
        let renamed = synced.and_then(|()| self.draft.persist(&self.target).map(drop).map_err(|failure| failure.error));
        renamed.map_err(Error::io(format!("write {}", self.target.display())))
    }
}
