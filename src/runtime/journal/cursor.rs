//! How many events of its output a sink has confirmed.
//!
//! The count is overwritten in place, so a sink can go on confirming, which frees space, while the disk is full.
//! The whole file lies in one sector, which a disk writes whole or not at all.

use super::PORTS;
use super::disk::{self, Disk};
use super::file::{FIRST_FRAME, FrameFile};
use crate::error::Result;
use crate::event::binary::Get;
use crate::transform::Port;

pub(super) const PREFIX: &str = "sink-";

/// What a sink is known by from one start to the next.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct SinkId {
    pub port: Port,
    pub name: String,
}

impl SinkId {
    /// Fit for a file's name.
    pub(super) fn tag(&self) -> String {
        format!("{}-{:016x}", self.port.name(), xxhash_rust::xxh3::xxh3_64(self.name.as_bytes()))
    }
}

pub(super) struct Cursor {
    file: FrameFile,
    count: u64,
}

/// The cursor of a sink that is configured no more, and that no new sink has replaced.
pub(super) struct Orphan {
    pub port: Port,
    /// The [`SinkId::tag`] of that sink.
    pub tag: String,
    pub cursor: Cursor,
}

impl Cursor {
    /// The cursor of each of `sinks`, and those that are left over. A new sink starts at what the slowest earlier sink of its
    /// output had not confirmed, and so replaces any that are gone.
    pub fn open_all(disk: &dyn Disk, sinks: &[SinkId]) -> Result<(Vec<Cursor>, Vec<Orphan>)> {
        let names = disk::list(disk)?;
        let mut found = Vec::new();
        let mut slowest = [None::<u64>; PORTS.len()];
        for port in PORTS {
            for name in names.iter().filter(|name| name.starts_with(&format!("{PREFIX}{}-", port.name()))) {
                let cursor = Cursor::open(disk, name)?;
                slowest[port as usize] = Some(cursor.count.min(slowest[port as usize].unwrap_or(u64::MAX)));
                found.push(Orphan { port, tag: name[PREFIX.len()..].to_owned(), cursor });
            }
        }
        let (mut cursors, mut has_new_sink) = (Vec::new(), [false; PORTS.len()]);
        for sink in sinks {
            let (tag, port) = (sink.tag(), sink.port as usize);
            cursors.push(match found.iter().position(|found| found.tag == tag) {
                Some(index) => found.swap_remove(index).cursor,
                None => {
                    has_new_sink[port] = true;
                    Cursor::create(disk, &format!("{PREFIX}{tag}"), slowest[port].unwrap_or(0))?
                }
            });
        }
        for replaced in found.extract_if(.., |found| has_new_sink[found.port as usize]) {
            Cursor::remove(disk, &replaced.tag)?;
        }
        Ok((cursors, found))
    }

    pub fn remove(disk: &dyn Disk, tag: &str) -> Result<()> {
        disk::remove(disk, &format!("{PREFIX}{tag}"))?;
        disk::sync(disk)
    }

    fn create(disk: &dyn Disk, name: &str, count: u64) -> Result<Cursor> {
        Ok(Cursor { file: FrameFile::create(disk, name, |file| file.append(&[&count.to_le_bytes()]))?, count })
    }

    fn open(disk: &dyn Disk, name: &str) -> Result<Cursor> {
        let (file, mut payload) = (FrameFile::open(disk, name)?, Vec::new());
        file.read_sound(FIRST_FRAME, &mut payload)?;
        let count = (&payload[..]).get_count().map_err(|error| file.damaged(error))?;
        // A process that was killed may have left the count in the cache alone.
        file.sync()?;
        Ok(Cursor { file, count })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn set(&mut self, count: u64) -> Result<()> {
        self.file.write(FIRST_FRAME, &[&count.to_le_bytes()])?;
        self.file.sync()?;
        self.count = count;
        Ok(())
    }
}
