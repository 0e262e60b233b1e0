//! One input, as bytes: a regular file, or a stream that a signal can end.

use std::fs::{File, Metadata};
use std::io::{self, PipeReader, Read, Seek, SeekFrom};
use std::os::fd::AsFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::{Errno, retry_on_intr};

use super::bundle::Member;
use super::compression::{Compression, EXTENSIONS, unpacked};
use super::mapping::Mapping;
use crate::codec::{Excerpts, Input};
use crate::error::{Error, Result};
use crate::event::{FileOffset, InputFile, printable};
use crate::runtime::metrics::Flow;
use crate::time::since_epoch;

/// Tells whether two names are of one regular file.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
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
    /// The file's metadata, or that of its archive if it is a member of one.
    pub metadata: Metadata,
    pub(super) member: Option<Member>,
}

fn stdin() -> io::Result<File> {
    io::stdin().as_fd().try_clone_to_owned().map(File::from)
}

/// The paths that match a glob, in order. A path that exists, or that nothing matches, is only itself.
pub(super) fn expand(path: &Path) -> Vec<PathBuf> {
    let matches = path.to_str().filter(|_| !path.exists()).and_then(|pattern| glob::glob(pattern).ok());
    let found: Vec<PathBuf> = matches.into_iter().flatten().flatten().collect();
    if found.is_empty() { vec![path.to_owned()] } else { found }
}

impl InputPath {
    /// No paths at all mean standard input, as `-` does.
    pub fn find_all(paths: &[PathBuf]) -> Result<Vec<InputPath>> {
        match paths {
            [] => Ok(vec![InputPath::find(Path::new("-"))?]),
            _ => paths.iter().flat_map(|path| expand(path)).map(|path| InputPath::find(&path)).collect(),
        }
    }

    pub(super) fn find(path: &Path) -> Result<InputPath> {
        let path = (path != "-").then(|| path.to_owned());
        let name = path.as_ref().map_or("standard input".to_owned(), |path| path.display().to_string());
        let metadata =
            path.as_ref().map_or_else(|| stdin()?.metadata(), std::fs::metadata).and_then(|metadata| match &path {
                _ if metadata.is_dir() => Err(io::ErrorKind::IsADirectory.into()),
                Some(path) if metadata.is_file() => File::open(path).map(|_| metadata),
                _ => Ok(metadata),
            });
        Ok(InputPath { metadata: metadata.map_err(Error::io(format!("read {name}")))?, path, name, member: None })
    }

    /// For a regular file that is open already.
    pub(super) fn found(path: &Path, metadata: Metadata) -> InputPath {
        InputPath { path: Some(path.to_owned()), name: path.display().to_string(), metadata, member: None }
    }

    /// A file of this archive.
    pub(super) fn holding(&self, name: String, member: Member) -> InputPath {
        InputPath { path: None, name, metadata: self.metadata.clone(), member: Some(member) }
    }

    pub(super) fn len(&self) -> u64 {
        self.member.as_ref().map_or(self.metadata.len(), |member| member.bytes.len())
    }

    pub fn is_live(&self) -> bool {
        !self.metadata.is_file()
    }

    /// The name's extensions in lower case, last first.
    fn extensions(&self) -> impl Iterator<Item = String> {
        self.name.rsplit('.').take(self.name.matches('.').count()).map(str::to_lowercase)
    }

    /// Whether its name is that of an archive, and it is too short to show what kind.
    pub(super) fn is_stump(&self) -> bool {
        !self.is_live()
            && self.member.is_none()
            && self.metadata.len() < 8
            && self.extensions().next().is_some_and(|last| EXTENSIONS.contains(&&*last))
    }

    /// The ending of its name, before that of any compression.
    pub(super) fn extension(&self) -> Option<String> {
        self.extensions().find(|extension| !EXTENSIONS.contains(&&**extension))
    }

    pub fn describe(&self, number: usize, with_file: bool) -> InputFile {
        // A spreadsheet takes a cell that starts with one of these for a formula.
        let folder = if self.name.starts_with(['=', '+', '-', '@']) { "./" } else { "" };
        let own_change = self.metadata.modified().ok().filter(|_| !self.is_live()).map(since_epoch);
        InputFile {
            number,
            label: with_file.then(|| format!("{folder}{}", printable(&self.name))),
            name: self.name.clone(),
            modified: self.member.as_ref().and_then(|member| member.modified).or(own_change),
        }
    }

    /// Opens a regular file a second time.
    pub(super) fn regular_file(&self) -> Option<File> {
        self.path
            .as_ref()
            .filter(|_| !self.is_live())
            .and_then(|_| self.open(None, Arc::default()).ok())
            .map(|open| open.file)
    }

    /// Its bytes a second time, unless it is live. As far as it is cheap, all but the `last` are skipped.
    fn bytes_apart(&self, last: u64) -> Option<Box<dyn Read + Send>> {
        let start = SeekFrom::Start(self.len().saturating_sub(last));
        if let Some(mut bytes) = self.member.as_ref().map(|member| member.bytes.clone()) {
            return bytes.seek(start).ok().map(|_| Box::new(bytes) as _);
        }
        let mut file = OpenFile::regular(self.regular_file()?);
        if Compression::of(&mut file).ok()?.is_none() {
            return file.file.seek(start).ok().map(|_| Box::new(file.file) as _);
        }
        Some(unpacked(file).ok()?.into_reader())
    }

    /// Its first bytes.
    fn head(&self) -> Option<Vec<u8>> {
        let mut head = Vec::new();
        self.bytes_apart(u64::MAX)?.take(EXCERPT).read_to_end(&mut head).ok();
        Some(head)
    }

    /// Its last lines.
    fn tail(&self) -> Option<Vec<u8>> {
        let (mut reader, mut tail) = (self.bytes_apart(EXCERPT)?, Vec::new());
        while reader.by_ref().take(EXCERPT).read_to_end(&mut tail).is_ok_and(|read| read > 0) {
            tail.drain(..tail.len().saturating_sub(EXCERPT as usize));
        }
        // The first line may be cut.
        Some(tail.split_off(
            memchr::memchr(b'\n', &tail).filter(|_| tail.len() >= EXCERPT as usize).map_or(0, |end| end + 1),
        ))
    }

    /// Its first lines and its last.
    pub fn ends(&self) -> Option<Vec<u8>> {
        let mut ends = self.head()?;
        if ends.len() == EXCERPT as usize {
            ends.truncate(memchr::memrchr(b'\n', &ends).map_or(0, |end| end + 1));
            ends.extend(self.tail()?);
        }
        Some(ends)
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
        Ok(OpenFile { is_live: self.is_live(), stop, flow, ..OpenFile::regular(file) })
    }
}

/// How much of a file an excerpt has.
const EXCERPT: u64 = 64 << 10;

impl Excerpts for Arc<[InputPath]> {
    fn count(&self) -> usize {
        self.len()
    }

    fn head(&self, input: usize) -> Option<Vec<u8>> {
        self.get(input)?.head()
    }

    fn tail(&self, input: usize) -> Option<Vec<u8>> {
        self.get(input)?.tail()
    }
}

pub(super) struct OpenFile {
    file: File,
    is_live: bool,
    stop: Option<Arc<PipeReader>>,
    /// What a writer had already put in the pipe when the stop came. It is still read, so that it is not lost.
    left_at_stop: Option<u64>,
    flow: Arc<Flow>,
    /// The first bytes, which are given again.
    peeked: Vec<u8>,
    mapping: Option<Arc<Mapping>>,
}

impl Input for OpenFile {
    fn fill(&mut self, block: &mut Vec<u8>) -> io::Result<usize> {
        let peeked = self.peeked.len();
        block.append(&mut self.peeked);
        if peeked > 0 && self.is_live && self.stays_quiet(Duration::ZERO) {
            return Ok(peeked);
        }
        Ok(peeked + self.read_with(|file| rustix::io::read(file, rustix::buffer::spare_capacity(block)))?)
    }

    fn stays_quiet(&self, wait: Duration) -> bool {
        let timeout = wait.try_into().unwrap_or_default();
        self.left_at_stop.is_none() && poll(&mut [PollFd::new(&self.file, PollFlags::IN)], Some(&timeout)) == Ok(0)
    }

    /// What has been appended since the file was mapped cannot be read again.
    fn offset(&self) -> Option<FileOffset> {
        let mapping = self.mapping.as_ref()?;
        let read = usize::try_from((&self.file).stream_position().ok()?).ok().filter(|read| *read <= mapping.len)?;
        Some(FileOffset { file: mapping.clone(), offset: read.checked_sub(self.peeked.len())? })
    }
}

impl OpenFile {
    pub fn regular(file: File) -> OpenFile {
        OpenFile {
            file,
            is_live: false,
            stop: None,
            left_at_stop: None,
            flow: Arc::default(),
            peeked: Vec::new(),
            mapping: None,
        }
    }

    /// Lets the first `len` bytes be read again, if the file system can map them.
    pub fn mapped(self, len: u64) -> OpenFile {
        let mapping = usize::try_from(len).ok().and_then(|len| Mapping::of(&self.file, len));
        OpenFile { mapping: mapping.map(Arc::new), ..self }
    }

    /// The first `len` bytes, or fewer at the end.
    pub fn peek(&mut self, len: usize) -> io::Result<&[u8]> {
        let mut byte = [0];
        while self.peeked.len() < len && self.read_with(|file| rustix::io::read(file, &mut byte))? > 0 {
            self.peeked.push(byte[0]);
        }
        Ok(&self.peeked[..len.min(self.peeked.len())])
    }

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
        if let peeked @ 1.. = (&self.peeked[..]).read(buffer)? {
            self.peeked.drain(..peeked);
            return Ok(peeked);
        }
        self.read_with(|file| rustix::io::read(file, &mut *buffer))
    }
}
