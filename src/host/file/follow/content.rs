//! What a file holds, once it is unpacked, and how that compares with what was read of a log.

use std::fs::{File, Metadata};
use std::io::{self, BufRead, BufReader, Read, Seek};
use std::os::unix::fs::FileExt;
use std::path::Path;

use memchr::memrchr;
use rustix::fs::{Mode, OFlags};

use crate::host::file::compression::{Compression, LONGEST_MAGIC, unpacked};
use crate::host::file::input::OpenFile;

/// How much is kept of a log's beginning, and of what was read last.
const HEAD: usize = 1 << 10;
const TAIL: usize = 4 << 10;

/// What a log is known by: how it begins, how far it has been read, and what was read last.
#[derive(Clone, Default)]
pub(super) struct Trail {
    head: Vec<u8>,
    pub offset: u64,
    /// The bytes that were read last. They end at `offset`.
    tail: Vec<u8>,
}

impl Trail {
    /// For the log that a file holds, to be read from `offset`.
    pub fn new(content: &Content, offset: u64) -> Trail {
        Trail { head: content.head.clone(), offset, tail: Vec::new() }
    }

    pub fn advance(&mut self, read: &[u8]) {
        let known = usize::try_from(self.offset).ok().and_then(|offset| self.head.len().checked_sub(offset));
        let new = known.and_then(|known| read.get(known..)).unwrap_or_default();
        self.head.extend(new.iter().take(HEAD - self.head.len()));
        let kept = &read[read.len().saturating_sub(TAIL)..];
        self.tail.drain(..(self.tail.len() + kept.len()).saturating_sub(TAIL));
        self.tail.extend_from_slice(kept);
        self.offset += read.len() as u64;
    }

    pub fn ends_line(&self) -> bool {
        self.tail.last().is_none_or(|last| *last == b'\n')
    }

    fn tail_start(&self) -> u64 {
        self.offset - self.tail.len() as u64
    }

    /// Whether a file begins as the log does, as far as both go.
    pub fn begins_like(&self, content: &Content) -> bool {
        agreeing(&self.head, &content.head) == self.head.len().min(content.head.len())
    }

    /// Whether a file that begins like the log also has what was read last, as far as it goes.
    pub fn goes_on_like(&self, content: &Content) -> io::Result<bool> {
        let found = content.read(self.tail_start(), self.tail.len())?;
        Ok(self.tail.starts_with(&found))
    }

    /// Whether a plain file still has all that is known of the log.
    pub fn is_whole_in(&self, content: &Content) -> io::Result<bool> {
        let has = |at, known: &[u8]| content.read(at, known.len()).map(|found| found == known);
        Ok(has(0, &self.head)? && has(self.tail_start(), &self.tail)?)
    }

    /// Where the lines end that a plain file shares with the log, if the two part within what was read last.
    pub fn parting_from(&self, content: &Content) -> io::Result<Option<u64>> {
        let before_tail = self.tail_start().min(self.head.len() as u64);
        let shared = agreeing(&self.tail, &content.read(self.tail_start(), self.tail.len())?);
        let end = memrchr(b'\n', &self.tail[..shared]).map(|at| self.tail_start() + at as u64 + 1);
        Ok(end.filter(|_| agreeing(&self.head, &content.head) as u64 >= before_tail))
    }
}

/// How many bytes two texts have in common at their start.
fn agreeing(one: &[u8], other: &[u8]) -> usize {
    one.iter().zip(other).take_while(|(one, other)| one == other).count()
}

/// An open file. Offsets count from its first byte that is not zero: a writer that does not append leaves a hole before that,
/// when the file is truncated under it.
pub(super) struct Content {
    pub file: File,
    /// As it was when the file was opened.
    pub metadata: Metadata,
    pub compression: Option<Compression>,
    hole: u64,
    /// Its first bytes.
    pub head: Vec<u8>,
}

impl Content {
    /// The head of an archive that is cut short has what can be read.
    pub fn open(path: &Path) -> io::Result<Content> {
        // A named pipe may have taken the name since it was listed.
        let file =
            File::from(rustix::fs::open(path, OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC, Mode::empty())?);
        let (metadata, compression) = (file.metadata()?, Compression::of(&mut OpenFile::regular(file.try_clone()?))?);
        let mut content = Content { file, metadata, compression, hole: 0, head: Vec::new() };
        let mut bytes = BufReader::new(content.stream(0)?);
        while let Ok(zeros @ 1..) = bytes.fill_buf().map(|next| next.iter().take_while(|byte| **byte == 0).count()) {
            bytes.consume(zeros);
            content.hole += zeros as u64;
        }
        let read = bytes.take(HEAD as u64).read_to_end(&mut content.head);
        content.head.shrink_to_fit();
        if content.compression.is_some() { Ok(content) } else { read.map(|_| content) }
    }

    /// Whether it has no line yet, and may still turn out to be an archive.
    pub fn is_too_short_to_tell(&self) -> bool {
        let may_be_magic = self.metadata.len() < LONGEST_MAGIC && !self.head.contains(&b'\n');
        self.compression.is_none() && (self.head.is_empty() || may_be_magic)
    }

    /// The bytes from `offset` on. It moves the file's own offset, so only the latest stream may be read.
    pub fn stream(&self, offset: u64) -> io::Result<Box<dyn Read + Send>> {
        let mut file = self.file.try_clone()?;
        file.rewind()?;
        let mut bytes = unpacked(OpenFile::regular(file))?.into_reader();
        io::copy(&mut bytes.by_ref().take(self.hole + offset), &mut io::sink())?;
        Ok(bytes)
    }

    /// For a plain file.
    pub fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        self.file.read_at(buffer, self.hole + offset)
    }

    /// Up to `len` bytes.
    fn read(&self, offset: u64, len: usize) -> io::Result<Vec<u8>> {
        let mut found = Vec::new();
        if self.compression.is_some() {
            self.stream(offset)?.take(len as u64).read_to_end(&mut found)?;
        } else {
            found.resize(len, 0);
            let read = self.read_at(&mut found, offset)?;
            found.truncate(read);
        }
        Ok(found)
    }

    /// Whether it goes on past `offset`. For an archive, it fails unless that is complete.
    pub fn goes_past(&self, offset: u64) -> io::Result<bool> {
        let mut size = [0; 4];
        match self.compression {
            None => Ok(self.file.metadata()?.len() > self.hole + offset),
            // gzip ends with the size of its content, which saves unpacking a log that has been read whole.
            Some(Compression::Gzip)
                if self.file.read_exact_at(&mut size, self.metadata.len().saturating_sub(4)).is_ok()
                    && offset > 0
                    && u32::from_le_bytes(size) == (self.hole + offset) as u32 =>
            {
                Ok(false)
            }
            Some(_) => Ok(io::copy(&mut self.stream(offset)?, &mut io::sink())? > 0),
        }
    }
}
