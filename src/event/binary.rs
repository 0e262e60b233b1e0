//! The little-endian fields that snapshots and the journal are made of.

use std::io::{self, Read, Write};
use std::time::Duration;

use crate::time::{duration, nanos};

pub(crate) trait Put: Write {
    fn put_u64(&mut self, value: u64) -> io::Result<()> {
        self.write_all(&value.to_le_bytes())
    }

    fn put_len(&mut self, value: usize) -> io::Result<()> {
        self.put_u64(value as u64)
    }

    fn put_flag(&mut self, value: bool) -> io::Result<()> {
        self.write_all(&[value.into()])
    }

    fn put_i128(&mut self, value: i128) -> io::Result<()> {
        self.write_all(&value.to_le_bytes())
    }

    fn put_u128(&mut self, value: u128) -> io::Result<()> {
        self.put_i128(value as i128)
    }

    fn put_option(&mut self, value: Option<i128>) -> io::Result<()> {
        self.put_flag(value.is_some())?;
        value.map_or(Ok(()), |value| self.put_i128(value))
    }

    fn put_duration(&mut self, value: Duration) -> io::Result<()> {
        self.put_i128(nanos(value))
    }

    fn put_bytes(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.put_len(bytes.len())?;
        self.write_all(bytes)
    }

    fn put_optional_bytes(&mut self, bytes: Option<&[u8]>) -> io::Result<()> {
        self.put_flag(bytes.is_some())?;
        bytes.map_or(Ok(()), |bytes| self.put_bytes(bytes))
    }
}

impl<W: Write + ?Sized> Put for W {}

pub(crate) trait Get: Read {
    fn get_array<const N: usize>(&mut self) -> io::Result<[u8; N]> {
        let mut bytes = [0; N];
        self.read_exact(&mut bytes)?;
        Ok(bytes)
    }

    fn get_u64(&mut self) -> io::Result<u64> {
        self.get_array().map(u64::from_le_bytes)
    }

    fn get_flag(&mut self) -> io::Result<bool> {
        self.get_array().map(|[byte]| byte != 0)
    }

    fn get_i128(&mut self) -> io::Result<i128> {
        self.get_array().map(i128::from_le_bytes)
    }

    fn get_u128(&mut self) -> io::Result<u128> {
        self.get_array().map(u128::from_le_bytes)
    }

    /// An instant, far enough from the ends of its type that arithmetic on it is safe.
    fn get_time(&mut self) -> io::Result<i128> {
        Some(self.get_i128()?)
            .filter(|time| time.unsigned_abs() <= 1 << 125)
            .ok_or_else(|| damaged("a time is out of range"))
    }

    /// A number that must be under `limit`.
    fn get_index(&mut self, limit: usize) -> io::Result<usize> {
        usize::try_from(self.get_u64()?)
            .ok()
            .filter(|index| *index < limit)
            .ok_or_else(|| damaged("an index is out of range"))
    }

    fn get_option(&mut self) -> io::Result<Option<i128>> {
        self.get_flag()?.then(|| self.get_i128()).transpose()
    }

    fn get_duration(&mut self) -> io::Result<Duration> {
        self.get_i128().map(duration)
    }

    fn get_bytes(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.get_bytes_onto(&mut bytes)?;
        Ok(bytes)
    }

    fn get_bytes_onto(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let mut left = self.get_u64()?;
        while left > 0 {
            // A damaged length must not be trusted with an allocation.
            let (start, step) = (bytes.len(), left.min(1 << 20));
            bytes.resize(start + step as usize, 0);
            self.read_exact(&mut bytes[start..])?;
            left -= step;
        }
        Ok(())
    }

    fn get_optional_bytes(&mut self) -> io::Result<Option<Vec<u8>>> {
        self.get_flag()?.then(|| self.get_bytes()).transpose()
    }

    fn get_text(&mut self) -> io::Result<String> {
        String::from_utf8(self.get_bytes()?).map_err(|_| damaged("a text is not UTF-8"))
    }

    /// A count of events or bytes, small enough that sums of them cannot overflow.
    fn get_count(&mut self) -> io::Result<u64> {
        Some(self.get_u64()?).filter(|count| *count < 1 << 62).ok_or_else(|| damaged("a count is out of range"))
    }

    /// A count, then that many items. The count is not trusted with an allocation.
    fn get_list<T>(&mut self, mut item: impl FnMut(&mut Self) -> io::Result<T>) -> io::Result<Vec<T>> {
        (0..self.get_u64()?).map(|_| item(self)).collect()
    }
}

impl<R: Read + ?Sized> Get for R {}

pub(crate) fn damaged(what: &str) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, what)
}
