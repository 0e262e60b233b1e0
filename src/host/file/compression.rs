//! Compressed inputs and outputs.

use std::fs::File;
use std::io::{self, BufRead, Read, Write};

use flate2::bufread::GzDecoder;
use zstd::zstd_safe::zstd_sys::ZSTD_ErrorCode::ZSTD_error_frameParameter_windowTooLarge as WINDOW_TOO_LARGE;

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
    pub fn named(extension: &str) -> Option<Compression> {
        let all = [Compression::Gzip, Compression::Zstd, Compression::Xz, Compression::Bzip2];
        EXTENSIONS.into_iter().zip(all).find(|(own, _)| *own == extension).map(|(_, compression)| compression)
    }

    /// Reads only as far as it must to tell, since a live input may have no more yet.
    pub fn of(input: &mut OpenFile) -> io::Result<Option<Compression>> {
        for len in 1.. {
            let start = input.peek(len)?;
            match Compression::fitting(start).filter(|_| start.len() == len) {
                Some((magic, compression)) if magic.len() == len => return Ok(Some(compression)),
                Some(_) => {}
                None => break,
            }
        }
        Ok(None)
    }

    /// The compression of a file that starts with these bytes.
    pub fn of_start(start: &[u8]) -> Option<Compression> {
        Compression::fitting(start).filter(|(magic, _)| magic.len() <= start.len()).map(|(_, compression)| compression)
    }

    fn fitting(start: &[u8]) -> Option<(&'static [u8], Compression)> {
        let fits = |(magic, _): &(&[u8], _)| magic.iter().zip(start).all(|(own, byte)| own == byte || *own == b'?');
        MAGIC.into_iter().find(fits).filter(|_| start.first() != Some(&b'\n'))
    }

    pub fn decoder(self, input: impl Read + Send + 'static) -> io::Result<Box<dyn Read + Send>> {
        let input = io::BufReader::with_capacity(BLOCK_SIZE / 4, input);
        Ok(match self {
            Compression::Gzip => Box::new(Members(Some(GzDecoder::new(input)))),
            Compression::Zstd => Box::new(Frames(zstd::Decoder::with_buffer(input)?)),
            Compression::Xz => Box::new(liblzma::bufread::XzDecoder::new_multi_decoder(input)),
            Compression::Bzip2 => Box::new(bzip2::bufread::MultiBzDecoder::new(input)),
        })
    }
}

pub(super) fn unpacked(mut input: OpenFile) -> io::Result<Bytes> {
    match Compression::of(&mut input)? {
        Some(compression) => compression.decoder(input).map(Bytes::Decoded),
        None => Ok(Bytes::Plain(Box::new(input))),
    }
}

/// A file that is written, compressed or not.
pub(super) enum Encoder {
    Plain(File),
    Gzip(flate2::write::GzEncoder<File>),
    Zstd(zstd::Encoder<'static, File>),
    Xz(liblzma::write::XzEncoder<File>),
    Bzip2(bzip2::write::BzEncoder<File>),
}

impl Encoder {
    pub fn new(file: File, compression: Option<Compression>) -> io::Result<Encoder> {
        Ok(match compression {
            None => Encoder::Plain(file),
            Some(Compression::Gzip) => Encoder::Gzip(flate2::write::GzEncoder::new(file, Default::default())),
            Some(Compression::Zstd) => Encoder::Zstd(zstd::Encoder::new(file, 0)?),
            // Higher levels take a hundred megabytes.
            Some(Compression::Xz) => Encoder::Xz(liblzma::write::XzEncoder::new(file, 1)),
            Some(Compression::Bzip2) => Encoder::Bzip2(bzip2::write::BzEncoder::new(file, Default::default())),
        })
    }

    pub fn finish(self) -> io::Result<()> {
        match self {
            Encoder::Plain(_) => Ok(()),
            Encoder::Gzip(own) => own.finish().map(drop),
            Encoder::Zstd(own) => own.finish().map(drop),
            Encoder::Xz(own) => own.finish().map(drop),
            Encoder::Bzip2(own) => own.finish().map(drop),
        }
    }
}

impl Write for Encoder {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        match self {
            Encoder::Plain(own) => own.write(bytes),
            Encoder::Gzip(own) => own.write(bytes),
            Encoder::Zstd(own) => own.write(bytes),
            Encoder::Xz(own) => own.write(bytes),
            Encoder::Bzip2(own) => own.write(bytes),
        }
    }

    /// All is written by [`Encoder::finish`].
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// The frames of a zstd file. One whose window would take too much memory is `Unsupported`, since the file is not damaged.
struct Frames<R>(zstd::Decoder<'static, R>);

impl<R: BufRead> Read for Frames<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).map_err(|error| {
            match error.get_ref().and_then(|cause| cause.downcast_ref::<zstd::Error>()) {
                Some(cause) if cause.is(WINDOW_TOO_LARGE) => io::Error::new(
                    io::ErrorKind::Unsupported,
                    "it was compressed with a window of over 128 MiB; pipe it through `zstd -dc --long=31`",
                ),
                _ => error,
            }
        })
    }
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
