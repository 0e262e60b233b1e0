//! Compressed inputs.

use std::io::{self, BufRead, Read};

use flate2::bufread::GzDecoder;

use super::input::OpenFile;
use crate::codec::Bytes;
use crate::event::BLOCK_SIZE;

#[derive(Clone, Copy, Debug)]
pub(super) enum Compression {
    Gzip,
    Zstd,
}

pub(super) fn unpacked(input: OpenFile, compression: Option<Compression>) -> io::Result<Bytes> {
    let buffered = |input| io::BufReader::with_capacity(BLOCK_SIZE / 4, input);
    Ok(match compression {
        None => Bytes::Plain(Box::new(input)),
        Some(Compression::Gzip) => Bytes::Decoded(Box::new(Members(Some(GzDecoder::new(buffered(input)))))),
        Some(Compression::Zstd) => Bytes::Decoded(Box::new(zstd::Decoder::with_buffer(buffered(input))?)),
    })
}

/// The members of a gzip file, one after another. Zeros after one are padding, as tapes and `dd` leave, and `gzip` skips.
struct Members<R>(Option<GzDecoder<R>>);

impl<R: BufRead> Read for Members<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while let Some(member) = &mut self.0 {
            let read = member.read(buffer)?;
            if read > 0 || buffer.is_empty() {
                return Ok(read);
            }
            let rest = member.get_mut();
            while let zeros @ 1.. = rest.fill_buf()?.iter().take_while(|byte| **byte == 0).count() {
                rest.consume(zeros);
            }
            let has_more = !rest.fill_buf()?.is_empty();
            self.0 = self.0.take().filter(|_| has_more).map(|member| GzDecoder::new(member.into_inner()));
        }
        Ok(0)
    }
}
