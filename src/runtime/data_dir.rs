//! `data_dir`: a lock, and a directory for each partition.

use std::fs::{File, OpenOptions, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::journal::{Directory, Disk};
use crate::error::{Error, Result};

/// A partition's number, or `None` for a source that has no partitions.
pub(crate) type PartitionId = Option<u32>;

pub(crate) struct DataDir {
    path: PathBuf,
    /// The system lets go of it when the process ends, however it ends.
    _lock: Option<File>,
}

impl DataDir {
    /// Creates the directory if it is missing, and takes it for this process alone.
    pub fn lock(path: &Path) -> Result<DataDir> {
        Directory::create(path)?;
        let name = path.join("lock");
        let failed = || Error::io(format!("lock {}", name.display()));
        let lock =
            OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(&name).map_err(failed())?;
        match lock.try_lock() {
            Ok(()) => Ok(DataDir { path: path.to_owned(), _lock: Some(lock) }),
            Err(TryLockError::Error(error)) => Err(failed()(error)),
            Err(TryLockError::WouldBlock) => Err(Error::Failed(format!(
                "data_dir {} is in use by another streamsort; that holds its lock, so stop it first, or give each its own `data_dir`",
                path.display()
            ))),
        }
    }

    /// For reading undeliverable events alone, which is safe beside a running process.
    pub fn unlocked(path: &Path) -> DataDir {
        DataDir { path: path.to_owned(), _lock: None }
    }

    pub fn partition(&self, partition: PartitionId) -> Result<Arc<dyn Disk>> {
        Ok(Arc::new(Directory::create(&self.partition_path(partition))?))
    }

    pub fn partition_path(&self, partition: PartitionId) -> PathBuf {
        self.path.join(partition.map_or("main".to_owned(), |partition| format!("partition-{partition}")))
    }

    /// Whether no run has had a journal here.
    pub fn is_unused(&self) -> Result<bool> {
        self.partitions().map(|partitions| partitions.is_empty())
    }

    /// The partitions that have a directory.
    pub fn partitions(&self) -> Result<Vec<PartitionId>> {
        let entries = std::fs::read_dir(&self.path).and_then(Iterator::collect::<Result<Vec<_>, _>>);
        let entries = entries.map_err(Error::io(format!("list {}", self.path.display())))?;
        let parse = |name: &str| {
            if name == "main" { Some(None) } else { name.strip_prefix("partition-")?.parse().ok().map(Some) }
        };
        let mut partitions: Vec<PartitionId> =
            entries.iter().filter_map(|entry| parse(entry.file_name().to_str()?)).collect();
        partitions.sort_unstable();
        Ok(partitions)
    }
}
