//! The living events of every group of snapshot windows. Beyond the budget, whole groups wait on disk for their next edge.

use std::path::PathBuf;

use super::alive::Alive;
use super::ranker::Cut;
use crate::error::Result;
use crate::event::binary::{Get, Put, damaged};
use crate::event::{Contexts, Counts, SNAPSHOT_FORMAT, SnapshotReader, SnapshotWriter, loading, saving};
use crate::key::GroupTable;
use crate::spill::DiskTable;
use crate::time::Nanos;

pub(super) struct Living {
    cut: Cut,
    pub budget: usize,
    /// `None` where there is no disk.
    dir: Option<PathBuf>,
    groups: GroupTable<Alive>,
    /// What the groups own on the heap.
    bytes: usize,
    on_disk: Option<DiskTable>,
    /// Those of the events on disk.
    contexts: Contexts,
    /// In memory and on disk.
    events: usize,
}

impl Living {
    pub fn new(cut: Cut, dir: Option<PathBuf>, budget: usize) -> Living {
        Living {
            cut,
            budget,
            dir,
            groups: GroupTable::default(),
            bytes: 0,
            on_disk: None,
            contexts: Contexts::default(),
            events: 0,
        }
    }

    /// Changes the group `name`, whose first window begins at `since` if it is new.
    pub fn update(&mut self, name: &[u8], since: Nanos, change: impl FnOnce(&mut Alive)) -> Result<()> {
        let id = match self.groups.find(name) {
            Some(id) => id,
            None => {
                let stored = self.on_disk.as_mut().map(|table| table.remove(name)).transpose()?.flatten();
                let alive = match stored {
                    Some(stored) => {
                        let (len, alive) = read_back(&stored, &mut self.contexts, self.cut)?;
                        self.events -= len;
                        alive
                    }
                    None => Alive::new(since),
                };
                self.insert(name, alive)
            }
        };
        let alive = &mut self.groups[id];
        (self.bytes, self.events) = (self.bytes - alive.footprint(), self.events - alive.len());
        change(alive);
        match alive.len() {
            0 => drop(self.groups.remove(id)),
            events => (self.bytes, self.events) = (self.bytes + alive.footprint(), self.events + events),
        }
        self.keep_within_budget()
    }

    fn insert(&mut self, name: &[u8], alive: Alive) -> u32 {
        (self.bytes, self.events) = (self.bytes + alive.footprint(), self.events + alive.len());
        self.groups.insert(name, alive)
    }

    fn keep_within_budget(&mut self) -> Result<()> {
        let Some(dir) = self.dir.as_ref().filter(|_| self.is_over_budget() && self.groups.len() > 1) else {
            return Ok(());
        };
        if self.on_disk.as_ref().is_none_or(|table| table.len() == 0) {
            self.contexts = Contexts::default();
        }
        let table = match &mut self.on_disk {
            Some(table) => table,
            None => self.on_disk.insert(DiskTable::new(dir, self.budget / 4)?),
        };
        // The largest stays, since it would cost most to read again.
        let largest = self.groups.ids().max_by_key(|id| self.groups[*id].footprint());
        let (mut groups, mut stored) = (std::mem::take(&mut self.groups), Vec::new());
        for id in groups.ids().filter(|id| Some(*id) != largest) {
            stored.clear();
            groups[id].entries().for_each(|(_, entry)| _ = self.contexts.admit(entry.event));
            let out = &mut SnapshotWriter { out: &mut stored, contexts: &mut self.contexts };
            saving(|| out.put_len(groups[id].len()).and_then(|()| groups[id].save(out)))?;
            table.insert(groups.name(id), &stored)?;
            self.bytes -= groups[id].footprint();
        }
        if let Some((name, alive)) = largest.and_then(|id| Some((groups.name(id).to_vec(), groups.remove(id)?))) {
            self.groups.insert(&name, alive);
        }
        Ok(())
    }

    fn footprint(&self) -> usize {
        self.bytes
            + self.groups.footprint()
            + self.contexts.footprint()
            + self.on_disk.as_ref().map_or(0, DiskTable::footprint)
    }

    /// After a change, that is only so if one group alone is, or if there is no disk.
    pub fn is_over_budget(&self) -> bool {
        self.footprint() > self.budget
    }

    fn len(&self) -> usize {
        self.groups.len() + self.on_disk.as_ref().map_or(0, DiskTable::len)
    }

    /// Adds what is here to the gauges.
    pub fn measure(&self, counts: &mut Counts) {
        counts.held_events += self.events as u64;
        counts.held_bytes += self.footprint() as u64;
        counts.spilled_bytes += self.on_disk.as_ref().map_or(0, DiskTable::bytes);
        counts.groups = self.len() as u64;
    }

    pub fn save(&self, out: &mut SnapshotWriter<'_>) -> Result<()> {
        saving(|| {
            out.put_len(self.len())?;
            self.groups
                .ids()
                .try_for_each(|id| out.put_bytes(self.groups.name(id)).and_then(|()| self.groups[id].save(out)))
        })?;
        let mut contexts = self.contexts.clone();
        let mut copy = |name: &[u8], stored: &[u8]| {
            let (_, alive) = read_back(stored, &mut contexts, self.cut)?;
            saving(|| out.put_bytes(name).and_then(|()| alive.save(out)))
        };
        self.on_disk.iter().try_for_each(|table| table.for_each(&mut copy))
    }

    /// Fills a new one from what `save` wrote.
    pub fn load(&mut self, input: &mut SnapshotReader<'_>) -> Result<()> {
        for _ in 0..loading(|| input.get_u64())? {
            let (name, alive) = loading(|| Ok((input.get_bytes()?, Alive::load(input, self.cut)?)))?;
            self.insert(&name, alive);
            self.keep_within_budget()?;
        }
        Ok(())
    }
}

/// A group from the disk, and how many events it had when it went there.
fn read_back(mut stored: &[u8], contexts: &mut Contexts, cut: Cut) -> Result<(usize, Alive)> {
    let load_encoding = |_, _: &[u8]| Err(damaged("an event lacks its context"));
    let input =
        &mut SnapshotReader { input: &mut stored, contexts, load_encoding, format: SNAPSHOT_FORMAT, renew_key: None };
    loading(|| Ok((input.get_index(usize::MAX)?, Alive::load(input, cut)?)))
}
