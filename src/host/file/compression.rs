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
    Xz,
    Bzip2,
}

/// The bytes that each kind of archive starts with. A `?` is any.
const MAGIC: [(&[u8], Compression); 6] = [
    (b"\x1f\x8b", Compression::Gzip),
    (b"\x28\xb5\x2f\xfd", Compression::Zstd),
    (b"?\x2a\x4d\x18", Compression::Zstd),
    (b"\xfd7zXZ\0", Compression::Xz),
    (b"BZh?1AY", Compression::Bzip2),
    (b"BZh?\x17rE", Compression::Bzip2),
];
pub(super) const LONGEST_MAGIC: u64 = 7;
pub(super) const EXTENSIONS: [&str; 4] = ["gz", "zst", "xz", "bz2"];

impl Compression {
    /// Reads only as far as it must to tell, since a live input may have no more yet.
    pub fn of(input: &mut OpenFile) -> io::Result<Option<Compression>> {
        for len in 1.. {
            let start = input.peek(len)?;
            let fits = |(magic, _): &&(&[u8], Compression)| {
                start.len() == len
                    && start[0] != b'\n'
                    && magic.iter().zip(start).all(|(own, byte)| own == byte || *own == b'?')
            };
            match MAGIC.iter().find(fits) {
                Some((magic, compression)) if magic.len() == len => return Ok(Some(*compression)),
                Some(_) => {}
                None => break,
            }
        }
        Ok(None)
    }
}

pub(super) fn unpacked(mut input: OpenFile) -> io::Result<Bytes> {
    let Some(compression) = Compression::of(&mut input)? else { return Ok(Bytes::Plain(Box::new(input))) };
    let input = io::BufReader::with_capacity(BLOCK_SIZE / 4, input);
    Ok(Bytes::Decoded(match compression {
        Compression::Gzip => Box::new(Members(Some(GzDecoder::new(input)))),
        Compression::Zstd => Box::new(zstd::Decoder::with_buffer(input)?),
        Compression::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
        Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
    }))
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
