//! One input, as bytes: a regular file, or a stream that a signal can end.

use std::fs::{File, Metadata};
use std::io::{self, PipeReader, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

use super::compression::Compression;
use crate::codec::Input;
use crate::error::{Error, Result};
use crate::event::{InputFile, printable};
use crate::runtime::metrics::Flow;
use crate::time::since_epoch;

/// Tells whether two names are of one regular file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Identity(u64, u64);

impl Identity {
    pub fn of(metadata: &Metadata) -> Option<Identity> {
        metadata.is_file().then(|| Identity(metadata.dev(), metadata.ino()))
    }

    pub fn at(path: &Path) -> Option<Identity> {
        Identity::of(&path.metadata().ok()?)
    }
}

/// An input that is known to exist. It is opened when its turn comes, so any number can be named.
#[derive(Clone, Debug)]
pub(crate) struct InputPath {
    /// `None` is standard input.
    path: Option<PathBuf>,
    pub name: String,
    pub metadata: Metadata,
}

fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

impl InputPath {
    /// No paths at all mean standard input, as `-` does.
    pub fn find_all(paths: &[PathBuf]) -> Result<Vec<InputPath>> {
        match paths {
            [] => Ok(vec![InputPath::find(Path::new("-"))?]),
            _ => paths.iter().map(|path| InputPath::find(path)).collect(),
        }
    }

    fn find(path: &Path) -> Result<InputPath> {
        let path = (path != "-").then(|| path.to_owned());
        let name = path.as_ref().map_or("standard input".to_owned(), |path| path.display().to_string());
        let metadata =
            path.as_ref().map_or_else(|| stdin()?.metadata(), std::fs::metadata).and_then(|metadata| match &path {
                _ if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
                Some(path) if metadata.is_file() => File::open(path).map(|_| metadata),
                _ => Ok(metadata),
            });
        Ok(InputPath { metadata: metadata.map_err(Error::io(format!("read {name}")))?, path, name })
    }

    pub fn is_live(&self) -> bool {
        !self.metadata.is_file()
    }

    /// The name's extensions in lower case, last first.
    fn extensions(&self) -> impl Iterator<Item = String> {
        self.name.rsplit('.').take(self.name.matches('.').count()).map(str::to_lowercase)
    }

    pub(super) fn compression(&self) -> Option<Compression> {
        match self.extensions().next()?.as_str() {
            "gz" => Some(Compression::Gzip),
            "zst" => Some(Compression::Zstd),
            _ => None,
        }
    }

    /// The ending of its name, before that of any compression.
    pub(super) fn extension(&self) -> Option<String> {
        self.extensions().nth(self.compression().is_some().into())
    }

    pub(super) fn describe(&self, number: usize, with_file: bool) -> InputFile {
        // A spreadsheet takes a cell that starts with one of these for a formula.
        let folder = if self.name.starts_with(['=', '+', '-', '@']) { "./" } else { "" };
        InputFile {
            number,
            label: with_file.then(|| format!("{folder}{}", printable(&self.name))),
            name: self.name.clone(),
            modified: self.metadata.modified().ok().filter(|_| !self.is_live()).map(since_epoch),
        }
    }

    /// The input ends early once `stop` can be read.
    pub(super) fn open(&self, stop: Option<Arc<PipeReader>>, flow: Arc<Flow>) -> io::Result<OpenFile> {
        let file = match &self.path {
            // Opening a named pipe would otherwise wait for its writer, deaf to signals.
            Some(path) => {
                rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?.into()
            }
            None => stdin()?,
        };
        if self.is_live() {
            super::sink::widen_pipe(&file);
        }
        Ok(OpenFile { file, is_live: self.is_live(), stop, left_at_stop: None, flow })
    }
}

pub(super) struct OpenFile {
    file: File,
    is_live: bool,
    stop: Option<Arc<PipeReader>>,
    /// What a writer had already put in the pipe when the stop came. It is still read, so that it is not lost.
    left_at_stop: Option<u64>,
    flow: Arc<Flow>,
}

impl Input for OpenFile {
    fn fill(&mut self, block: &mut Vec<u8>) -> io::Result<usize> {
        self.read_with(|file| rustix::io::read(file, rustix::buffer::spare_capacity(block)))
    }

    fn stays_quiet(&self, wait: Duration) -> bool {
        let timeout = wait.try_into().unwrap_or_default();
        self.left_at_stop.is_none() && poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&timeout)) == Ok(0)
    }
}

impl OpenFile {
    fn read_with(&mut self, mut read: impl FnMut(&File) -> rustix::io::Result<usize>) -> io::Result<usize> {
        loop {
            self.wait()?;
            if self.left_at_stop == Some(0) {
                return Ok(0);
            }
            match read(&self.file) {
                Err(Errno::INTR | Errno::AGAIN) => {}
                Err(error) => return Err(error.into()),
                Ok(read) => {
                    self.left_at_stop = self.left_at_stop.map(|left| left.saturating_sub(read as u64));
                    self.flow.bytes.add(read as u64);
                    return Ok(read);
                }
            }
        }
    }

    fn wait(&mut self) -> io::Result<()> {
        if self.left_at_stop.is_none() && (self.is_live || self.stop.is_some()) {
            let mut watched = vec![PollFd::new(&self.file, PollFlags::IN)];
            watched.extend(self.stop.as_ref().map(|stop| PollFd::new(stop, PollFlags::IN)));
            retry_on_intr(|| poll(&mut watched, None))?;
            if watched.get(1).is_some_and(|stop| !stop.revents().is_empty()) {
                self.left_at_stop =
                    Some(if self.is_live { rustix::io::ioctl_fionread(&self.file).unwrap_or(0) } else { 0 });
            }
        }
        Ok(())
    }
}

impl Read for OpenFile {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.read_with(|file| rustix::io::read(file, &mut *buffer))
    }
}
