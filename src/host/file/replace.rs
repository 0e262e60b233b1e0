//! `-o FILE`: the file gets its new contents only when the run has succeeded, and stays the same file in all else.
//!
//! The contents go to a draft with no name, of which a killed process leaves nothing. The draft then takes the file's place
//! in one step, unless that would change more than the contents. In that case it is copied into the file.

use std::collections::BTreeMap;
use std::fs::{self, File, Permissions};
use std::io::{self, Seek};
use std::os::unix::fs::{MetadataExt, PermissionsExt, fchown};
use std::path::{Path, PathBuf};

use rustix::fs::{fgetxattr, flistxattr};
use rustix::io::Errno;
use tempfile::TempPath;

use super::FileSink;
use crate::error::{Error, Result};
use crate::spill::usual_dir;

/// As many as the system follows.
const MOST_LINKS: usize = 40;

#[derive(Debug)]
pub(crate) struct Replacement {
    draft: File,
    /// Where any symbolic links lead, whether or not a file is there.
    target: PathBuf,
}

impl Replacement {
    /// There is no replacement for a device, a pipe or an open descriptor, which is written directly.
    pub fn begin(path: &Path) -> Result<(FileSink, Option<Replacement>)> {
        let name = path.display().to_string();
        let failed = || Error::io(format!("write {name}"));
        let target = follow_links(path).map_err(failed())?;
        let Some(target) = target.filter(|target| target.is_file() || !(target.exists() || name.ends_with('/'))) else {
            return Ok((FileSink::open(path, true)?, None));
        };
        let begin = || -> io::Result<_> {
            let draft = match File::options().write(true).open(&target) {
                // The file may be writable where its folder is not.
                Ok(_) => draft_in(folder(&target)).or_else(|_| tempfile::tempfile_in(usual_dir())),
                Err(error) if error.kind() == io::ErrorKind::NotFound => draft_in(folder(&target)),
                Err(error) => Err(error),
            }?;
            Ok((FileSink::new(draft.try_clone()?, &name), Some(Replacement { draft, target })))
        };
        begin().map_err(failed())
    }

    pub fn commit(mut self) -> Result<()> {
        let doing = format!("write {}", self.target.display());
        let old = File::options().write(true).open(&self.target).ok();
        let named = self.name_draft(old.is_some());
        let can_replace = old.as_ref().is_none_or(|old| self.resemble(old).unwrap_or(false));
        // The old contents may be the only copy of the input, so the new must be safe first.
        self.draft.sync_all().map_err(Error::io(&doing))?;
        let named = match named {
            // A file that is a mount point cannot be renamed over.
            Ok(named) if can_replace => match named.persist(&self.target) {
                Ok(()) => return sync_folder(&self.target).map_err(Error::io(doing)),
                Err(failure) => Some(failure.path),
            },
            named => named.ok(),
        };
        self.copy_in().map_err(|source| match named.and_then(|named| named.keep().ok()) {
            Some(kept) => {
                Error::Io { doing: format!("{doing}, whose whole contents are in {}", kept.display()), source }
            }
            None => Error::Io { doing, source },
        })
    }

    /// Gives the draft the owner and rights of the `old` file. Says whether nothing else tells them apart.
    fn resemble(&self, old: &File) -> io::Result<bool> {
        let metadata = old.metadata()?;
        if metadata.nlink() > 1 || attributes(old)? != attributes(&self.draft)? {
            return Ok(false);
        }
        fchown(&self.draft, Some(metadata.uid()), Some(metadata.gid()))?;
        self.draft.set_permissions(metadata.permissions())?;
        Ok(attributes(old)? == attributes(&self.draft)?)
    }

    /// Puts the draft beside the target. If that exists, the draft must show nobody more than it does.
    fn name_draft(&mut self, is_private: bool) -> io::Result<TempPath> {
        let (mut builder, folder) = (tempfile::Builder::new(), folder(&self.target));
        let permissions = Permissions::from_mode(if is_private { 0o600 } else { 0o666 });
        if is_private {
            self.draft.set_permissions(permissions.clone())?;
        }
        builder.prefix(".streamsort-");
        #[cfg(target_os = "linux")]
        {
            use rustix::fs::{AtFlags, CWD, linkat};
            use std::os::fd::AsRawFd;
            let unnamed = format!("/proc/self/fd/{}", self.draft.as_raw_fd());
            let link = |name: &Path| Ok(linkat(CWD, &unnamed, CWD, name, AtFlags::SYMLINK_FOLLOW)?);
            if let Ok(linked) = builder.make_in(folder, link) {
                return Ok(linked.into_temp_path());
            }
        }
        let (mut copy, name) = builder.permissions(permissions).tempfile_in(folder)?.into_parts();
        self.draft.rewind().and_then(|()| io::copy(&mut self.draft, &mut copy))?;
        self.draft = copy;
        Ok(name)
    }

    fn copy_in(&self) -> io::Result<()> {
        let mut file = File::options().write(true).create(true).truncate(false).open(&self.target)?;
        // A full disk should show before the old contents are touched. Not every file system can reserve space.
        #[cfg(target_os = "linux")]
        if let Err(full @ (Errno::NOSPC | Errno::DQUOT)) =
            rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::KEEP_SIZE, 0, self.draft.metadata()?.len())
        {
            return Err(full.into());
        }
        (&self.draft).rewind()?;
        let size = io::copy(&mut &self.draft, &mut file)?;
        file.set_len(size).and_then(|()| file.sync_all()).and_then(|()| sync_folder(&self.target))
    }
}

/// A file's extended attributes, among which are its access control list and its security label.
fn attributes(file: &File) -> io::Result<BTreeMap<Vec<u8>, Vec<u8>>> {
    const MOST: usize = 64 << 10;
    let mut names = vec![0; MOST];
    let size =
        flistxattr(file, &mut names[..]).or_else(|error| if error == Errno::NOTSUP { Ok(0) } else { Err(error) })?;
    let read = |name: &[u8]| {
        let mut value = vec![0; MOST];
        let size = fgetxattr(file, name, &mut value[..])?;
        Ok((name.to_vec(), value[..size].to_vec()))
    };
    names[..size].split(|byte| *byte == 0).filter(|name| !name.is_empty()).map(read).collect()
}

/// `None` if the path stands for a descriptor, as `/dev/fd/3` does.
fn follow_links(path: &Path) -> io::Result<Option<PathBuf>> {
    let mut path = std::path::absolute(path)?;
    for _ in 0..MOST_LINKS {
        if path.starts_with("/dev/fd") || (path.starts_with("/proc") && folder(&path).ends_with("fd")) {
            return Ok(None);
        }
        let Ok(next) = fs::read_link(&path) else { break };
        path = folder(&path).join(next);
    }
    Ok(Some(path))
}

fn folder(file: &Path) -> &Path {
    file.parent().unwrap_or(file)
}

/// A folder that may be written but not read cannot be synced.
fn sync_folder(file: &Path) -> io::Result<()> {
    File::open(folder(file)).map_or(Ok(()), |folder| folder.sync_all())
}

/// A file with no name. On Linux it can be given one, and has the rights of any new file there.
fn draft_in(folder: &Path) -> io::Result<File> {
    #[cfg(target_os = "linux")]
    {
        use rustix::fs::{Mode, OFlags, open};
        if let Ok(file) = open(folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, Mode::from(0o666)) {
            return Ok(file.into());
        }
    }
    tempfile::tempfile_in(folder)
}
