//! The few file operations that the journal needs, behind a trait so that tests can cut the power between any two.

use std::fs::{self, DirBuilder, File, OpenOptions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use crate::error::{Error, Result};

/// One flat directory. A change to its names survives a power cut only after [`Disk::sync`].
pub(crate) trait Disk: Send + Sync {
    /// A file's name for a message.
    fn place(&self, name: &str) -> String;
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes an empty file, in place of any of that name.
    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
    fn free_space(&self) -> io::Result<u64>;
}

/// What is written survives a power cut only after [`DiskFile::sync`].
pub(crate) trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()>;
    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()>;
    fn truncate(&self, size: u64) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// A real directory, private to the user.
pub(crate) struct Directory {
    path: PathBuf,
    handle: File,
}

impl Directory {
    /// Creates the directory if it is missing, and makes its own name durable.
    pub fn create(path: &Path) -> Result<Directory> {
        let create = || {
            let path = std::path::absolute(path)?;
            let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
            DirBuilder::new().recursive(true).mode(0o700).create(&path)?;
            path.ancestors().skip(1).take(missing).try_for_each(|parent| File::open(parent)?.sync_all())?;
            File::open(path)
        };
        let handle = create().map_err(Error::io(format!("create the directory {}", path.display())))?;
        Ok(Directory { path: path.to_owned(), handle })
    }
}

impl Disk for Directory {
    fn place(&self, name: &str) -> String {
        self.path.join(name).display().to_string()
    }

    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(
            OpenOptions::new()
                .read(true)
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(self.path.join(name))?,
        ))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(OpenOptions::new().read(true).write(true).open(self.path.join(name))?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync(&self) -> io::Result<()> {
        self.handle.sync_all()
    }

    fn free_space(&self) -> io::Result<u64> {
        let space = rustix::fs::fstatvfs(&self.handle)?;
        // A file system that reports no size at all has no limit that it knows of.
        Ok(if space.f_blocks == 0 { u64::MAX } else { space.f_bavail.saturating_mul(space.f_frsize) })
    }
}

impl DiskFile for File {
    fn size(&self) -> io::Result<u64> {
        Ok(self.metadata()?.len())
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        self.read_exact_at(buffer, offset)
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        self.write_all_at(bytes, offset)
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.set_len(size)
    }

    fn sync(&self) -> io::Result<()> {
        self.sync_data()
    }
}

/// Whether waiting for space may cure the error.
pub(crate) fn is_disk_full(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if matches!(source.kind(), io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded))
}

pub(crate) fn list(disk: &dyn Disk) -> Result<Vec<String>> {
    disk.list().map_err(Error::io(format!("list {}", disk.place(""))))
}

pub(crate) fn remove(disk: &dyn Disk, name: &str) -> Result<()> {
    disk.remove(name).map_err(Error::io(format!("remove {}", disk.place(name))))
}

pub(crate) fn sync(disk: &dyn Disk) -> Result<()> {
    disk.sync().map_err(Error::io(format!("sync {}", disk.place(""))))
}
