//! A stream of bytes of any length, stored as frames up to an empty one.

use std::io::{self, BufWriter, Read, Write};

use super::disk::is_disk_full;
use super::file::FrameFile;
use crate::error::{Error, Result};

const FRAME_SIZE: usize = 256 << 10;

/// Appends all that `fill` writes.
pub(super) fn write(file: &mut FrameFile, fill: impl FnOnce(&mut dyn Write) -> Result<()>) -> Result<()> {
    let mut buffer = BufWriter::with_capacity(FRAME_SIZE, Writer { file, failure: None });
    let filled = fill(&mut buffer).and_then(|()| buffer.flush().map_err(Error::io("write a checkpoint")));
    let (writer, _) = buffer.into_parts();
    writer.failure.map_or(filled, Err)?;
    writer.file.append(&[])
}

/// Gives `take` the section at `offset`, all of which it must read, and gives its end too.
pub(super) fn read<T>(
    file: &FrameFile,
    offset: u64,
    take: impl FnOnce(&mut dyn Read) -> Result<T>,
) -> Result<(T, u64)> {
    let mut reader = Reader { file, offset, frame: Vec::new(), taken: 0, ended: false, failure: None };
    let taken = take(&mut reader);
    let has_more = taken.is_ok() && reader.read(&mut [0]).is_ok_and(|read| read > 0);
    match (reader.failure, taken) {
        (Some(failure), _) => Err(failure),
        (None, Err(error)) if is_disk_full(&error) => Err(error),
        (None, Err(error)) => Err(Error::Failed(format!("cannot load {}: {error}", file.place()))),
        (None, Ok(_)) if has_more => Err(file.damaged("it holds more than this streamsort expects")),
        (None, Ok(value)) => Ok((value, reader.offset)),
    }
}

/// The real error is set aside in `failure`, since `io::Error` would lose the file's name on its way through a transform.
struct Writer<'a> {
    file: &'a mut FrameFile,
    failure: Option<Error>,
}

impl Write for Writer<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let frame = &bytes[..bytes.len().min(FRAME_SIZE)];
        if !frame.is_empty() {
            self.file.append(&[frame]).map_err(|error| set_aside(&mut self.failure, error))?;
        }
        Ok(frame.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

struct Reader<'a> {
    file: &'a FrameFile,
    offset: u64,
    frame: Vec<u8>,
    taken: usize,
    ended: bool,
    failure: Option<Error>,
}

impl Read for Reader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.taken == self.frame.len() && !self.ended {
            let read = self.file.read_sound(self.offset, &mut self.frame);
            self.taken = if read.is_ok() { 0 } else { self.frame.len() };
            self.offset = read.map_err(|error| set_aside(&mut self.failure, error))?;
            self.ended = self.frame.is_empty();
        }
        let read = (&self.frame[self.taken..]).read(buffer)?;
        self.taken += read;
        Ok(read)
    }
}

fn set_aside(failure: &mut Option<Error>, error: Error) -> io::Error {
    io::Error::other(failure.get_or_insert(error).to_string())
}
