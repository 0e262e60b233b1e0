//! The `file` and `stdout` sinks of a journaled source. A file confirms once it is synced, anything else once it is written.

use std::fs::File;
use std::io::{self, BufReader, Seek, SeekFrom};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::{FileSink, Identity, is_closed_stdout};
use crate::codec::WriteLine;
use crate::error::{Error, Result};
use crate::event::OrderedBy;
use crate::runtime::{Delivery, Request, Sink};

const CAPACITY: usize = 4 << 20;

pub(crate) struct SyncedFile {
    sink: FileSink,
    /// `None` unless it is a regular file of its own.
    path: Option<PathBuf>,
    /// Whether the file's end is mended, and its name durable.
    is_prepared: bool,
}

impl SyncedFile {
    pub fn stdout(write: Option<WriteLine>, ordered_by: OrderedBy) -> Result<SyncedFile> {
        Ok(SyncedFile { sink: FileSink::stdout()?.writing(write, ordered_by), path: None, is_prepared: true })
    }

    pub fn open(path: &Path, write: Option<WriteLine>, ordered_by: OrderedBy) -> Result<SyncedFile> {
        let sink = FileSink::open(path, true)?.writing(write, ordered_by);
        let mut opened = SyncedFile { sink, path: path.is_file().then(|| path.to_owned()), is_prepared: false };
        opened.prepare().map_err(Error::io(format!("append to {}", path.display())))?;
        Ok(opened)
    }

    fn prepare(&mut self) -> io::Result<()> {
        self.is_prepared &= !self.sink.follow_rotation()?;
        if let Some(path) = self.path.as_ref().filter(|_| !self.is_prepared) {
            locked(&self.sink.file, || mend_last_line(path, &self.sink.file))?;
            File::open(path.canonicalize()?.parent().unwrap_or(path))?.sync_all()?;
            self.is_prepared = true;
        }
        Ok(())
    }

    /// A failure leaves nothing in a file, so the request can be tried again.
    fn append(&mut self, request: &Request<'_>) -> io::Result<()> {
        if self.path.is_none() {
            return self.sink.write_lines(request);
        }
        self.prepare()?;
        let file = self.sink.file.try_clone()?;
        locked(&file, || {
            let before = file.metadata()?.len();
            self.sink.write_lines(request).and_then(|()| file.sync_data()).inspect_err(|_| drop(file.set_len(before)))
        })?;
        if self.sink.is_deleted() { Err(io::Error::other("it was deleted meanwhile")) } else { Ok(()) }
    }
}

/// Each partition of a source opens the file for itself, and they take turns.
fn locked(file: &File, work: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    file.lock()?;
    work().and(file.unlock())
}

/// A crash can leave half an event, which was not confirmed and so will come again. Any other last line just gets its line end.
fn mend_last_line(path: &Path, appending: &File) -> io::Result<()> {
    let mut file = File::open(path)?;
    if Identity::of(&file.metadata()?) != Identity::of(&appending.metadata()?) {
        return Ok(());
    }
    let size = file.metadata()?.len();
    let (mut start, mut block) = (size, vec![0; 64 << 10]);
    while start > 0 {
        let from = start.saturating_sub(block.len() as u64);
        let block = &mut block[..(start - from) as usize];
        file.read_exact_at(block, from)?;
        let line_end = memchr::memrchr(b'\n', block);
        start = from + line_end.map_or(0, |at| at as u64 + 1);
        if line_end.is_some() {
            break;
        }
    }
    if start == size {
        return Ok(());
    }
    file.seek(SeekFrom::Start(start))?;
    if serde_json::from_reader::<_, serde::de::IgnoredAny>(BufReader::new(file)).is_err_and(|error| error.is_eof()) {
        tracing::warn!(
            "{}: removed half a line of {} bytes from its end, as a crash leaves; that event is written again",
            path.display(),
            size - start
        );
        appending.set_len(start)
    } else {
        io::Write::write_all(&mut &*appending, b"\n")
    }
}

#[async_trait]
impl Sink for SyncedFile {
    fn capacity(&self) -> usize {
        CAPACITY
    }

    fn takes_all(&self) -> bool {
        true
    }

    async fn deliver(&mut self, request: &Request<'_>) -> Delivery {
        let Err(source) = self.append(request) else { return Delivery::Confirmed };
        match (Error::Io { doing: format!("write {}", self.sink.name), source }) {
            error if is_closed_stdout(&error) => {
                Delivery::Failed(Error::Failed(format!("{error}; what it has not taken waits for the next start")))
            }
            error => Delivery::retry(error.to_string()),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::event::Batch;

    #[test]
    fn half_an_event_is_removed_but_no_other_text() {
        let long = format!("{{}}\n{{\"a\":\"{}", "x".repeat(200_000));
        let cases = [
            ("", ""),
            ("{}\n", "{}\n"),
            ("{}\n{\"a\":[1,", "{}\n"),
            ("{\"a", ""),
            (&long, "{}\n"),
            ("{}", "{}\n"),
            ("# mine", "# mine\n"),
        ];
        for (before, after) in cases {
            let file = tempfile::NamedTempFile::new().unwrap();
            std::fs::write(file.path(), before).unwrap();
            let mut batch = Batch::new();
            batch.push_json("{\"n\":1}");
            SyncedFile::open(file.path(), None, OrderedBy::default())
                .unwrap()
                .append(&Request::of([&batch], 0))
                .unwrap();
            assert_eq!(std::fs::read_to_string(file.path()).unwrap(), format!("{after}{{\"n\":1}}\n"));
        }
    }
}
