//! A disk in memory that can be cut off at any write, and filled.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Mutex, MutexGuard};

use super::Random;
use crate::runtime::journal::disk::{Disk, DiskFile};

#[derive(Clone, Copy, Debug)]
pub(crate) enum Crash {
    /// All that was not synced is gone.
    PowerCut,
    /// Any of the sectors that were not synced have reached the disk, and so may the names.
    Torn,
    /// Nothing is gone, and nothing more is synced.
    Kill,
}

#[derive(Default)]
struct Contents {
    cached: Vec<u8>,
    synced: Vec<u8>,
}

#[derive(Default)]
struct State {
    files: Vec<Contents>,
    names: BTreeMap<String, usize>,
    synced_names: BTreeMap<String, usize>,
    writes: u64,
    fails_from: Option<u64>,
    capacity: Option<u64>,
    hides_capacity: bool,
}

impl State {
    fn used(&self) -> u64 {
        self.names.values().map(|file| self.files[*file].cached.len() as u64).sum()
    }

    fn named(&self, name: &str) -> io::Result<usize> {
        self.names.get(name).copied().ok_or(io::ErrorKind::NotFound.into())
    }
}

#[derive(Clone, Default)]
pub(crate) struct MemoryDisk(Arc<Mutex<State>>);

impl MemoryDisk {
    fn state(&self) -> MutexGuard<'_, State> {
        self.0.lock().unwrap()
    }

    /// Every operation that changes anything passes here.
    fn writing(&self) -> io::Result<MutexGuard<'_, State>> {
        let mut state = self.state();
        if state.fails_from.is_some_and(|from| state.writes >= from) {
            return Err(io::Error::other("the disk is cut off"));
        }
        state.writes += 1;
        Ok(state)
    }

    pub fn writes(&self) -> u64 {
        self.state().writes
    }

    pub fn cut_after(&self, writes: u64) {
        let mut state = self.state();
        state.fails_from = Some(state.writes + writes);
    }

    pub fn reboot(&self, crash: Crash, random: &mut Random) {
        let state = &mut *self.state();
        state.fails_from = None;
        if let Crash::Kill = crash {
            return;
        }
        let is_torn = matches!(crash, Crash::Torn);
        if is_torn && random.below(2) == 0 {
            state.synced_names = state.names.clone();
        }
        state.names = state.synced_names.clone();
        for Contents { cached, synced } in &mut state.files {
            if is_torn && cached != synced {
                let (short, long) = (synced.len().min(cached.len()), synced.len().max(cached.len()));
                synced.resize(
                    [short, long, short + random.below((long - short + 1) as u64) as usize][random.below(3) as usize],
                    0,
                );
                for (old, new) in synced.chunks_mut(512).zip(cached.chunks(512)).filter(|_| random.below(4) > 0) {
                    old.iter_mut().zip(new).for_each(|(old, new)| *old = *new);
                }
            }
            cached.clone_from(synced);
        }
    }

    /// With `is_hidden`, it is like a quota: only a failed write shows it.
    pub fn set_capacity(&self, capacity: Option<u64>, is_hidden: bool) {
        let mut state = self.state();
        (state.capacity, state.hides_capacity) = (capacity, is_hidden);
    }

    pub fn used(&self) -> u64 {
        self.state().used()
    }

    pub fn contents(&self, name: &str) -> Vec<u8> {
        let state = self.state();
        state.files[state.names[name]].cached.clone()
    }

    pub fn replace(&self, name: &str, bytes: &[u8]) {
        self.create(name).unwrap().write(bytes, 0).unwrap();
    }

    pub fn copy(&self) -> MemoryDisk {
        let copy = MemoryDisk::default();
        self.list().unwrap().iter().for_each(|name| copy.replace(name, &self.contents(name)));
        copy
    }
}

impl Disk for MemoryDisk {
    fn place(&self, name: &str) -> String {
        format!("data/{name}")
    }

    fn list(&self) -> io::Result<Vec<String>> {
        Ok(self.state().names.keys().cloned().collect())
    }

    fn create(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.writing()?;
        let file = state.files.len();
        state.files.push(Contents::default());
        state.names.insert(name.to_owned(), file);
        Ok(Box::new(MemoryFile(self.clone(), file)))
    }

    fn open(&self, name: &str) -> io::Result<Box<dyn DiskFile>> {
        Ok(Box::new(MemoryFile(self.clone(), self.state().named(name)?)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let mut state = self.writing()?;
        let file = state.named(from)?;
        state.names.remove(from);
        state.names.insert(to.to_owned(), file);
        Ok(())
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.writing()?.names.remove(name).map(drop).ok_or(io::ErrorKind::NotFound.into())
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.writing()?;
        state.synced_names = state.names.clone();
        Ok(())
    }

    fn free_space(&self) -> io::Result<u64> {
        let state = self.state();
        Ok(state
            .capacity
            .filter(|_| !state.hides_capacity)
            .map_or(u64::MAX, |capacity| capacity.saturating_sub(state.used())))
    }
}

struct MemoryFile(MemoryDisk, usize);

impl DiskFile for MemoryFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.state().files[self.1].cached.len() as u64)
    }

    fn read(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let state = self.0.state();
        buffer.copy_from_slice(
            state.files[self.1]
                .cached
                .get(offset as usize..offset as usize + buffer.len())
                .ok_or(io::ErrorKind::UnexpectedEof)?,
        );
        Ok(())
    }

    fn write(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.0.writing()?;
        let free = state.capacity.map_or(u32::MAX.into(), |capacity| capacity.saturating_sub(state.used())) as usize;
        let (file, start) = (&mut state.files[self.1].cached, offset as usize);
        let fitting = bytes.len().min((file.len() + free).saturating_sub(start));
        if fitting > 0 {
            file.extend_from_slice(&vec![0; (start + fitting).saturating_sub(file.len())]);
            file[start..start + fitting].copy_from_slice(&bytes[..fitting]);
        }
        if fitting == bytes.len() { Ok(()) } else { Err(io::ErrorKind::StorageFull.into()) }
    }

    fn truncate(&self, size: u64) -> io::Result<()> {
        self.0.writing()?.files[self.1].cached.resize(size as usize, 0);
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        let Contents { cached, synced } = &mut self.0.writing()?.files[self.1];
        synced.clone_from(cached);
        Ok(())
    }
}
