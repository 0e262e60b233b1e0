//! Reads tar and zip archives as folders.
//!
//! Their files are copied, one after another, into one file that has no name. A name in an archive is only ever shown, so it does not
//! matter where it points.

use std::cell::Cell;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::InputPath;
use super::compression::Compression;
use super::logs::order_rotations;
use crate::error::{Error, Result};
use crate::event::printable;
use crate::time::{Nanos, SECOND, Stamp};

/// How many archives may lie within each other.
const MOST_DEPTH: usize = 4;
/// An archive may hold this many times its own size, or else `LEAST_ROOM`.
const MOST_EXPANSION: u64 = 200;
const LEAST_ROOM: u64 = 1 << 30;
const MOST_FILES: usize = 100_000;
/// The most that a tar archive may have between two files. The library keeps that in memory.
const MOST_HEADERS: u64 = 1 << 20;

/// A stretch of a file, which reads as a file of its own.
#[derive(Clone, Debug)]
pub(super) struct Slice {
    file: Arc<File>,
    range: Range<u64>,
    at: u64,
}

impl Slice {
    pub fn len(&self) -> u64 {
        self.range.end - self.range.start
    }
}

impl Read for Slice {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let most = self.len().saturating_sub(self.at).min(buffer.len() as u64) as usize;
        self.file
            .read_at(&mut buffer[..most], self.range.start + self.at.min(self.len()))
            .inspect(|read| self.at += *read as u64)
    }
}

impl Seek for Slice {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let at = match to {
            SeekFrom::Start(at) => Some(at),
            SeekFrom::End(by) => self.len().checked_add_signed(by),
            SeekFrom::Current(by) => self.at.checked_add_signed(by),
        };
        at.inspect(|at| self.at = *at).ok_or(io::ErrorKind::InvalidInput.into())
    }
}

/// A file that was in an archive.
#[derive(Clone, Debug)]
pub(super) struct Member {
    pub bytes: Slice,
    pub modified: Option<Nanos>,
}

fn start_of(bytes: impl Read) -> Vec<u8> {
    let mut start = Vec::new();
    bytes.take(512).read_to_end(&mut start).ok();
    start
}

enum Kind {
    Tar(Box<dyn Read + Send>),
    Zip,
}

impl Kind {
    fn of(bytes: &Slice) -> Option<Kind> {
        let start = start_of(bytes.clone());
        let unpacked = || -> Option<Box<dyn Read + Send>> {
            Compression::of_start(&start).map_or(Some(Box::new(bytes.clone())), |own| own.decoder(bytes.clone()).ok())
        };
        if start.starts_with(b"PK\x03\x04") {
            return Some(Kind::Zip);
        }
        start_of(unpacked()?).get(257..262).filter(|magic| *magic == b"ustar").and_then(|_| unpacked().map(Kind::Tar))
    }
}

/// Why an archive is not read to its end.
enum Stop {
    Damage(String),
    Limit(String),
    Disk(io::Error),
}

fn damage(error: impl ToString) -> Stop {
    Stop::Damage(error.to_string())
}

/// Gives no more than it is allowed.
struct Allowed<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Allowed<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let read = self.0.read(buffer)?;
        self.1.set(self.1.get().checked_sub(read as u64).ok_or(io::Error::other("a header is too long"))?);
        Ok(read)
    }
}

struct Unpacker<'a> {
    store: Arc<File>,
    len: u64,
    is_excluded: &'a dyn Fn(&Path) -> bool,
    /// Of the outermost archive: how many bytes and files it may still have, and those found.
    room: u64,
    files_left: usize,
    found: Vec<(String, Member)>,
}

impl Unpacker<'_> {
    /// Copies what can be read of a file, or only counts it if it is not `wanted`.
    fn copy(&mut self, name: &str, mut bytes: impl Read, is_wanted: bool) -> Result<Slice, Stop> {
        let (start, mut buffer) = (self.len, vec![0; 64 << 10]);
        loop {
            let read = bytes.read(&mut buffer).unwrap_or_else(|error| warn_of_damage(name, &error.to_string()));
            if read == 0 {
                return Ok(Slice { file: self.store.clone(), range: start..self.len, at: 0 });
            }
            let too_large =
                || Stop::Limit(format!("it holds over 1 GiB, and over {MOST_EXPANSION} times its own size"));
            self.room = self.room.checked_sub(read as u64).ok_or_else(too_large)?;
            if is_wanted {
                self.store.write_all_at(&buffer[..read], self.len).map_err(Stop::Disk)?;
                self.len += read as u64;
            }
        }
    }

    fn count_file(&mut self) -> Result<(), Stop> {
        self.files_left =
            self.files_left.checked_sub(1).ok_or_else(|| Stop::Limit(format!("it holds over {MOST_FILES} files")))?;
        Ok(())
    }

    fn add(
        &mut self,
        archive: &str,
        own: &[u8],
        bytes: impl Read,
        modified: Option<Nanos>,
        depth: usize,
    ) -> Result<(), Stop> {
        let own = printable(String::from_utf8_lossy(own).trim_start_matches("./").trim_start_matches('/'));
        let name = format!("{archive}/{own}");
        // macOS adds a file of attributes for each.
        let is_wanted =
            !(self.is_excluded)(name.as_ref()) && !own.rsplit('/').next().is_some_and(|last| last.starts_with("._"));
        let mut bytes = self.copy(&name, bytes, is_wanted)?;
        if let Some(compression) = Compression::of_start(&start_of(bytes.clone())) {
            bytes = self.copy(&name, compression.decoder(bytes).map_err(damage)?, true)?;
        }
        let is_packed = Compression::of_start(&start_of(bytes.clone())).is_some();
        match Kind::of(&bytes) {
            Some(kind) if depth < MOST_DEPTH => return self.open(&name, bytes, kind, depth + 1),
            Some(_) => tracing::warn!(
                "left out: {name} lies within {MOST_DEPTH} other archives; unpack the outer ones, and name the folder"
            ),
            None if is_packed => tracing::warn!("left out: {name} is compressed twice; unpack it, and name the file"),
            None => self.found.extend(is_wanted.then_some((name, Member { bytes, modified }))),
        }
        Ok(())
    }

    fn open(&mut self, name: &str, bytes: Slice, kind: Kind, depth: usize) -> Result<(), Stop> {
        let read = match kind {
            Kind::Tar(unpacked) => self.open_tar(name, unpacked, depth),
            Kind::Zip => self.open_zip(name, bytes, depth),
        };
        match read {
            Err(Stop::Damage(cause)) => _ = warn_of_damage(name, &cause),
            other => return other,
        }
        Ok(())
    }

    fn open_tar(&mut self, name: &str, bytes: impl Read, depth: usize) -> Result<(), Stop> {
        let allowed = Cell::new(MOST_HEADERS);
        for entry in tar::Archive::new(Allowed(bytes, &allowed)).entries().map_err(damage)? {
            let entry = entry.map_err(damage)?;
            let (own, modified) = (entry.path_bytes().into_owned(), entry.header().mtime().ok());
            self.count_file()?;
            allowed.set(u64::MAX);
            if entry.header().entry_type().is_file() || entry.header().entry_type().is_gnu_sparse() {
                let modified = modified
                    .and_then(|seconds| u32::try_from(seconds).ok())
                    .map(|seconds| Nanos::from(seconds) * SECOND);
                self.add(name, &own, entry, modified, depth)?;
            }
            allowed.set(MOST_HEADERS);
        }
        Ok(())
    }

    fn open_zip(&mut self, name: &str, mut bytes: Slice, depth: usize) -> Result<(), Stop> {
        let mut archive = match zip::ZipArchive::new(bytes.clone()) {
            Ok(archive) => archive,
            // The list of files is at the end. Without it, they can still be read from the front.
            Err(error) => {
                while let Ok(Some(file)) = zip::read::read_zipfile_from_stream(&mut bytes) {
                    self.add_zipped(name, file, depth)?;
                }
                return Err(damage(error));
            }
        };
        for index in 0..archive.len() {
            match archive.by_index(index) {
                Ok(file) => self.add_zipped(name, file, depth)?,
                Err(error) => {
                    self.count_file()?;
                    tracing::warn!(
                        "left out: file {} of {name} cannot be unpacked: {error}; unpack it, and name the folder",
                        index + 1
                    );
                }
            }
        }
        Ok(())
    }

    fn add_zipped(&mut self, archive: &str, file: zip::read::ZipFile<'_, Slice>, depth: usize) -> Result<(), Stop> {
        self.count_file()?;
        let modified = file.last_modified().and_then(|time| {
            let second = u32::from(time.hour()) * 3600 + u32::from(time.minute()) * 60 + u32::from(time.second());
            Stamp::on(Some(time.year().into()), time.month().into(), time.day().into(), second, 0).map(Stamp::rough)
        });
        let own = file.name_raw().to_vec();
        if file.is_file() { self.add(archive, &own, file, modified, depth) } else { Ok(()) }
    }
}

/// Gives 0, as a read does at the end.
pub(super) fn warn_of_damage(name: &str, cause: &str) -> usize {
    tracing::warn!("{name} is cut short or damaged: {}; what comes before that is read", printable(cause));
    0
}

/// Puts the files of each archive among `inputs` in its place. They are copied to `dir`.
pub(crate) fn open_bundles(
    inputs: Vec<InputPath>,
    dir: &Path,
    is_excluded: &dyn Fn(&Path) -> bool,
) -> Result<Vec<InputPath>> {
    let (mut all, mut unpacker) = (Vec::new(), None);
    let failed = |name: &str| Error::io(format!("unpack {name} in {}", dir.display()));
    for input in inputs {
        let bytes = input.regular_file().map(|file| Slice { file: Arc::new(file), range: 0..input.len(), at: 0 });
        let Some((kind, bytes)) = bytes.as_ref().and_then(Kind::of).zip(bytes) else {
            all.push(input);
            continue;
        };
        let unpacker = match &mut unpacker {
            Some(unpacker) => unpacker,
            None => {
                let store = Arc::new(tempfile::tempfile_in(dir).map_err(failed(&input.name))?);
                unpacker.insert(Unpacker { store, len: 0, is_excluded, room: 0, files_left: 0, found: Vec::new() })
            }
        };
        let before = unpacker.len;
        (unpacker.room, unpacker.files_left) = (LEAST_ROOM.max(input.len().saturating_mul(MOST_EXPANSION)), MOST_FILES);
        let (read, mut found) = (unpacker.open(&input.name, bytes, kind, 1), std::mem::take(&mut unpacker.found));
        match read {
            Err(Stop::Disk(error)) => return Err(failed(&input.name)(error)),
            Err(Stop::Limit(cause) | Stop::Damage(cause)) => {
                tracing::warn!("left out: {}: {cause}; if you trust it, unpack it, and name the folder", input.name);
                unpacker.len = before;
                unpacker.store.set_len(before).map_err(failed(&input.name))?;
            }
            Ok(()) => {
                found.sort_by(|(one, _), (other, _)| Path::new(one).cmp(other.as_ref()));
                order_rotations(&mut found, |(name, _)| PathBuf::from(name));
                all.extend(found.into_iter().map(|(name, member)| input.holding(name, member)));
            }
        }
    }
    Ok(all)
}
