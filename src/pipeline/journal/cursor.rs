//! How many events of its output a sink has confirmed.
//!
//! The file has two slots, written in turn and in place. So a torn write leaves the count before it, and a sink can go on
//! confirming, which frees space, while the disk is full.

use super::disk::{self, Disk};
use super::file::FrameFile;
use super::{PORTS, batch};
use crate::error::Result;
use crate::operator::Port;

pub(super) const PREFIX: &str = "sink-";
/// In pages of their own, so that writing one cannot harm the other or the header.
const SLOTS: [u64; 2] = [4096, 8192];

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
    /// The number of the last write, which tells the newer slot from the older.
    serial: u64,
    count: u64,
}

impl Cursor {
    /// The cursor of each of `sinks`. A new sink starts at what the slowest earlier sink of its output had not confirmed.
    pub fn open_all(disk: &dyn Disk, sinks: &[SinkId]) -> Result<Vec<Cursor>> {
        let names = disk::list(disk)?;
        let mut found = Vec::new();
        let mut slowest = [None::<u64>; PORTS.len()];
        for port in PORTS {
            for name in names.iter().filter(|name| name.starts_with(&format!("{PREFIX}{}-", port.name()))) {
                let cursor = Cursor::open(disk, name)?;
                slowest[port as usize] = Some(cursor.count.min(slowest[port as usize].unwrap_or(u64::MAX)));
                found.push((name, cursor));
            }
        }
        let mut cursors = Vec::new();
        for sink in sinks {
            let name = format!("{PREFIX}{}", sink.tag());
            cursors.push(match found.iter().position(|(found, _)| **found == name) {
                Some(index) => found.swap_remove(index).1,
                None => Cursor::create(disk, &name, slowest[sink.port as usize].unwrap_or(0))?,
            });
        }
        if !found.is_empty() {
            found.iter().try_for_each(|(name, _)| disk::remove(disk, name))?;
            disk::sync(disk)?;
        }
        Ok(cursors)
    }

    fn create(disk: &dyn Disk, name: &str, count: u64) -> Result<Cursor> {
        let file = FrameFile::create(disk, name, |file| (0..2).try_for_each(|serial| write_slot(file, serial, count)))?;
        Ok(Cursor { file, serial: 1, count })
    }

    fn open(disk: &dyn Disk, name: &str) -> Result<Cursor> {
        let file = FrameFile::open(disk, name)?;
        let mut newest = None;
        let mut payload = Vec::new();
        for slot in SLOTS {
            if file.read(slot, &mut payload)?.is_some() {
                let mut fields = &payload[..];
                newest = newest.max(batch::get_count(&mut fields).ok().zip(batch::get_count(&mut fields).ok()));
            }
        }
        let (serial, count) = newest.ok_or_else(|| file.damaged("both of its counts fail their checksums"))?;
        // A process that was killed may have left the count in the cache alone.
        file.sync()?;
        Ok(Cursor { file, serial, count })
    }

    pub fn count(&self) -> u64 {
        self.count
    }

    pub fn set(&mut self, count: u64) -> Result<()> {
        write_slot(&self.file, self.serial + 1, count)?;
        self.file.sync()?;
        (self.serial, self.count) = (self.serial + 1, count);
        Ok(())
    }
}

fn write_slot(file: &FrameFile, serial: u64, count: u64) -> Result<()> {
    file.write(SLOTS[serial as usize % 2], &[&serial.to_le_bytes(), &count.to_le_bytes()]).map(drop)
}
