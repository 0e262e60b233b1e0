//! The streams that a transform's state is saved to and loaded from.
//!
//! An event is its origin and its bytes. The first to have a context is followed by that.

use std::io::{self, Read, Write};

use super::binary::{Get, Put};
use super::{Context, Contexts, Event, LoadEncoding, Origin, OwnedEvent};
use crate::error::{Error, Result};

/// The version of a snapshot's layout. Older ones are still read.
pub(crate) const SNAPSHOT_FORMAT: u64 = 3;

pub(crate) fn saving(write: impl FnOnce() -> io::Result<()>) -> Result<()> {
    write().map_err(Error::io("write a snapshot"))
}

pub(crate) fn loading<T>(read: impl FnOnce() -> io::Result<T>) -> Result<T> {
    read().map_err(Error::io("read a snapshot"))
}

pub(crate) struct SnapshotWriter<'a> {
    pub out: &'a mut dyn Write,
    /// Those that the reader will know.
    pub contexts: &'a mut Contexts,
}

impl SnapshotWriter<'_> {
    pub fn put_event(&mut self, event: Event<'_>) -> io::Result<()> {
        if self.contexts.is_full() {
            *self.contexts = Contexts::default();
        }
        let (known, origin) = (self.contexts.all().len(), self.contexts.admit(event));
        self.out.put_u64(origin.0)?;
        self.out.put_bytes(event.bytes)?;
        event.context.filter(|_| origin.slot() > known).map_or(Ok(()), |context| context.save(self.out))
    }
}

impl Write for SnapshotWriter<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.out.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.out.flush()
    }
}

pub(crate) struct SnapshotReader<'a> {
    pub input: &'a mut dyn Read,
    pub contexts: &'a mut Contexts,
    pub load_encoding: LoadEncoding,
    pub format: u64,
    /// Writes a stored key as it is written today, if that may differ. What follows the key stays as it is.
    pub renew_key: Option<RenewKey<'a>>,
}

pub(crate) type RenewKey<'a> = &'a dyn Fn(&[u8]) -> Vec<u8>;

impl SnapshotReader<'_> {
    /// Renews the key that starts at `start` of `bytes`.
    pub fn renew(&self, bytes: &mut Vec<u8>, start: usize) {
        if let Some(renewed) = self.renew_key.zip(bytes.get(start..)).map(|(renew, key)| renew(key)) {
            bytes.splice(start.., renewed);
        }
    }

    pub fn get_key_onto(&mut self, bytes: &mut Vec<u8>) -> io::Result<()> {
        let start = bytes.len();
        self.get_bytes_onto(bytes)?;
        self.renew(bytes, start);
        Ok(())
    }

    pub fn get_event(&mut self) -> io::Result<OwnedEvent> {
        let (origin, bytes) = (Origin(self.get_u64()?), self.get_bytes()?);
        if self.contexts.is_full() {
            *self.contexts = Contexts::default();
        }
        if origin.slot() == self.contexts.all().len() + 1 {
            self.contexts.push(Context::load(self.input, self.load_encoding)?);
        }
        self.with_context(bytes, origin)
    }

    pub fn with_context(&mut self, bytes: Vec<u8>, origin: Origin) -> io::Result<OwnedEvent> {
        let origin = self.contexts.check(origin, self.load_encoding)?;
        Ok(OwnedEvent { bytes, origin, context: self.contexts.event(&[], origin).context.cloned() })
    }

    /// A flag that snapshots have had since format 2.
    pub fn get_newer_flag(&mut self) -> io::Result<bool> {
        Ok(self.format >= 2 && self.get_flag()?)
    }
}

impl Read for SnapshotReader<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.input.read(buffer)
    }
}
