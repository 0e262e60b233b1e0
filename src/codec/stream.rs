//! An input as plain bytes: in UTF-8 if it was in UTF-16, and with line feeds.

use std::io::{self, Cursor, Read};
use std::time::Duration;

use encoding_rs_io::DecodeReaderBytesBuilder;

use crate::error::{Error, Result};
use crate::event::{BLOCK_SIZE, FileOffset};

pub(crate) const BYTE_ORDER_MARK: &[u8] = "\u{feff}".as_bytes();

const LIVE_READ: usize = 32 << 10;

/// A file or a pipe.
pub(crate) trait Input: Read + Send {
    /// Appends what there is, as far as `block` has room. It waits only if there is nothing. 0 is the end.
    fn fill(&mut self, block: &mut Vec<u8>) -> io::Result<usize>;

    /// Whether nothing comes for this long.
    fn stays_quiet(&self, wait: Duration) -> bool;

    /// Where the next byte lies, if all before it can be read again.
    fn offset(&self) -> Option<FileOffset> {
        None
    }
}

pub(crate) enum Bytes {
    Plain(Box<dyn Input>),
    Decoded(Box<dyn Read + Send>),
}

impl Bytes {
    pub fn into_reader(self) -> Box<dyn Read + Send> {
        match self {
            Bytes::Plain(input) => input,
            Bytes::Decoded(reader) => reader,
        }
    }
}

pub(crate) struct Stream {
    bytes: Bytes,
    name: String,
    pub is_live: bool,
    pub has_byte_order_mark: bool,
    has_ended: bool,
    ends_lines_with_return: bool,
}

impl Stream {
    /// Also gives the first bytes, without a byte order mark: a block of a regular file, or what a live input has.
    pub fn open(bytes: Bytes, name: &str, is_live: bool) -> Result<(Stream, Vec<u8>)> {
        let mut stream = Stream {
            bytes,
            name: name.to_owned(),
            is_live,
            has_byte_order_mark: false,
            has_ended: false,
            ends_lines_with_return: false,
        };
        let mut head = stream.read_head()?;
        if matches!(head[..], [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) {
            let all = Cursor::new(head).chain(stream.bytes.into_reader());
            stream.bytes = Bytes::Decoded(Box::new(DecodeReaderBytesBuilder::new().build(all)));
            (stream.has_byte_order_mark, head) = (true, stream.read_head()?);
        }
        if is_binary(&head) {
            return Err(Error::Failed(format!("{name} is not text; unpack it, or save it as UTF-8 text or CSV")));
        } else if head.starts_with(BYTE_ORDER_MARK) {
            stream.has_byte_order_mark = true;
            head.drain(..BYTE_ORDER_MARK.len());
        }
        Ok((stream, head))
    }

    fn read_head(&mut self) -> Result<Vec<u8>> {
        let mut head = Vec::with_capacity(BLOCK_SIZE);
        while self.fill(&mut head)? > 0 && matches!(head[..], [0xef | 0xfe | 0xff] | [0xef, 0xbb]) {}
        Ok(head)
    }

    /// From here on a carriage return is a line end, as in CSV that Excel saves for old Macs.
    pub fn end_lines_with_return(&mut self, head: &mut [u8]) {
        self.ends_lines_with_return = true;
        returns_to_line_feeds(head);
    }

    /// Appends what there is, as far as `block` has room. It waits only if there is nothing. 0 is the end.
    pub fn fill(&mut self, block: &mut Vec<u8>) -> Result<usize> {
        let (start, room) = (block.len(), block.capacity() - block.len());
        let read = match &mut self.bytes {
            _ if self.has_ended => Ok(0),
            Bytes::Plain(input) => input.fill(block),
            Bytes::Decoded(reader) if self.is_live => {
                let buffer = &mut [0; LIVE_READ][..room.min(LIVE_READ)];
                reader.read(buffer).inspect(|read| block.extend_from_slice(&buffer[..*read]))
            }
            Bytes::Decoded(reader) => reader.take(room as u64).read_to_end(block),
        };
        let read = read.map_err(|source| match source.raw_os_error() {
            Some(_) => Error::Io { doing: format!("read {}", self.name), source },
            None if source.kind() == io::ErrorKind::Unsupported => {
                Error::Failed(format!("cannot unpack {}: {source}", self.name))
            }
            None => {
                Error::Failed(format!("cannot unpack {}: {source}; the archive is cut short or damaged", self.name))
            }
        })?;
        self.has_ended = read == 0;
        if self.ends_lines_with_return {
            returns_to_line_feeds(&mut block[start..]);
        }
        Ok(read)
    }

    /// Where the last `len` bytes that it gave begin in their file, if they can be read again as they were given.
    pub fn offset_of_last(&self, len: usize) -> Option<FileOffset> {
        let Bytes::Plain(input) = &self.bytes else { return None };
        // At the end, a last line may have been given a line feed that the file lacks.
        let next = input.offset().filter(|_| !self.has_ended && !self.ends_lines_with_return)?;
        Some(FileOffset { offset: next.offset.checked_sub(len)?, ..next })
    }

    /// Whether a live input gives nothing for this long. A decoder may hold more than it shows, so it is never quiet.
    pub fn stays_quiet(&self, wait: Duration) -> bool {
        matches!(&self.bytes, Bytes::Plain(input) if self.is_live && !self.has_ended && input.stays_quiet(wait))
    }
}

fn returns_to_line_feeds(text: &mut [u8]) {
    text.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// Whether the first line has zeros in it. Those before it are a hole, as a log has that was truncated under its writer.
fn is_binary(head: &[u8]) -> bool {
    let line = head.iter().skip_while(|byte| **byte == 0).take(64).take_while(|byte| **byte != b'\n');
    line.filter(|byte| **byte == 0).count() > 1
}
