//! Values by name, on disk, for state that is looked up rather than read in order.

use std::hash::BuildHasher;
use std::path::{Path, PathBuf};

use foldhash::fast::RandomState;

use super::file::RunFile;
use crate::error::Result;

/// A record is the offset of the next in its bucket, the lengths of its name and its value, and then both.
const HEADER_LEN: usize = 16;
const NONE: u64 = u64::MAX;
/// The file is written anew when it is this much more than twice what it holds.
const LEAST_WASTE: u64 = 16 << 20;

struct Record {
    next: u64,
    name: Vec<u8>,
    value_at: u64,
    value_len: usize,
}

/// A hash table whose buckets are chains of records in one file. Only the start of each chain is in memory.
pub(crate) struct DiskTable {
    dir: PathBuf,
    file: RunFile,
    buckets: Vec<u64>,
    hasher: RandomState,
    end: u64,
    len: usize,
    bytes: u64,
}

impl DiskTable {
    /// Makes a table that takes `memory` bytes, however much it holds.
    pub fn new(dir: &Path, memory: usize) -> Result<DiskTable> {
        let buckets = vec![NONE; (memory / size_of::<u64>()).max(1)];
        let (dir, file) = (dir.to_owned(), RunFile::create(dir)?);
        Ok(DiskTable { dir, file, buckets, hasher: RandomState::default(), end: 0, len: 0, bytes: 0 })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// The size of its records.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    pub fn footprint(&self) -> usize {
        size_of_val(&self.buckets[..])
    }

    /// Adds a name that is not there yet.
    pub fn insert(&mut self, name: &[u8], value: &[u8]) -> Result<()> {
        if self.end > 2 * self.bytes + LEAST_WASTE {
            let mut fresh = DiskTable::new(&self.dir, self.footprint())?;
            self.for_each(|name, value| fresh.insert(name, value))?;
            *self = fresh;
        }
        let bucket = self.bucket(name);
        let header = u128::from(self.buckets[bucket]) | (name.len() as u128) << 64 | (value.len() as u128) << 96;
        let record = [&header.to_le_bytes()[..], name, value].concat();
        self.file.write(self.end, &record)?;
        self.buckets[bucket] = self.end;
        (self.end, self.bytes, self.len) =
            (self.end + record.len() as u64, self.bytes + record.len() as u64, self.len + 1);
        Ok(())
    }

    pub fn remove(&mut self, name: &[u8]) -> Result<Option<Vec<u8>>> {
        let bucket = self.bucket(name);
        let (mut previous, mut at) = (None, self.buckets[bucket]);
        while at != NONE {
            let record = self.record(at)?;
            if record.name == name {
                match previous {
                    Some(previous) => self.file.write(previous, &record.next.to_le_bytes())?,
                    None => self.buckets[bucket] = record.next,
                }
                self.bytes -= (HEADER_LEN + name.len() + record.value_len) as u64;
                self.len -= 1;
                return self.read(record.value_at, record.value_len).map(Some);
            }
            (previous, at) = (Some(at), record.next);
        }
        Ok(None)
    }

    /// Visits each name and its value, in no particular order.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &[u8]) -> Result<()>) -> Result<()> {
        for mut at in self.buckets.iter().copied() {
            while at != NONE {
                let record = self.record(at)?;
                visit(&record.name, &self.read(record.value_at, record.value_len)?)?;
                at = record.next;
            }
        }
        Ok(())
    }

    fn bucket(&self, name: &[u8]) -> usize {
        (self.hasher.hash_one(name) % self.buckets.len() as u64) as usize
    }

    fn record(&self, at: u64) -> Result<Record> {
        let header = self.read(at, HEADER_LEN)?.first_chunk().map_or(0, |header| u128::from_le_bytes(*header));
        let name = self.read(at + HEADER_LEN as u64, (header >> 64) as u32 as usize)?;
        Ok(Record {
            next: header as u64,
            value_at: at + (HEADER_LEN + name.len()) as u64,
            value_len: (header >> 96) as usize,
            name,
        })
    }

    fn read(&self, at: u64, len: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; len];
        self.file.read(at, &mut bytes).map(|()| bytes)
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn holds_what_a_map_does_and_gives_its_waste_back() {
        let (mut table, mut model) = (DiskTable::new(&std::env::temp_dir(), 64).unwrap(), BTreeMap::new());
        let mut rng = fastrand::Rng::with_seed(1);
        for _ in 0..3000 {
            let name = vec![rng.u8(..20); rng.usize(..4)];
            assert_eq!(table.remove(&name).unwrap(), model.remove(&name));
            if rng.bool() {
                let value = vec![rng.u8(..); rng.usize(..40_000)];
                table.insert(&name, &value).unwrap();
                model.insert(name, value);
            }
        }
        let mut found = BTreeMap::new();
        table.for_each(|name, value| Ok(_ = found.insert(name.to_vec(), value.to_vec()))).unwrap();
        assert!(found == model && table.len() == model.len() && table.end < 20 << 20);
    }
}
