//! What one group holds, and how far it has got.

use std::time::Duration;

use super::extras::Extras;
use super::queue::{Entry, Queue};
use super::store::{Handle, Store};
use super::waits::Waits;

#[derive(Debug, Default)]
pub(super) struct Group {
    pub queue: Queue,
    /// Events that were ahead of the machine's clock when they came. They are kept apart so that one can leave
    /// without taking the others with it.
    pub ahead: Option<Box<Queue>>,
    /// The key of the last event released, as its prefix and the rest. An event below it is late.
    pub line: u128,
    pub line_rest: Vec<u8>,
    /// The position below which `range` releases events.
    pub floor: u128,
    /// The position of the furthest first key seen.
    pub furthest: u128,
    /// When it last became empty, and the number of the batch, which tells apart equal times.
    pub emptied: (Duration, u64),
    /// Whether it is in the list of groups to forget.
    pub is_listed: bool,
    pub extras: Option<Box<Extras>>,
}

impl Group {
    #[inline]
    pub fn len(&self) -> usize {
        self.queue.len() + self.ahead.as_ref().map_or(0, |ahead| ahead.len())
    }

    #[inline(always)]
    pub fn is_late(&self, entry: &Entry, store: &Store) -> bool {
        entry.prefix() < self.line || (entry.prefix() == self.line && entry.rest(store) < &self.line_rest[..])
    }

    #[inline(always)]
    pub fn hold(&mut self, entry: Entry, is_ahead: bool, store: &Store) {
        if is_ahead { self.ahead.get_or_insert_default().push(entry, store) } else { self.queue.push(entry, store) }
    }

    /// The lowest event, and whether it is one of those ahead.
    #[inline(always)]
    pub fn lowest(&self, store: &Store) -> Option<(&Entry, bool)> {
        let usual = self.queue.lowest(store);
        match self.ahead.as_ref().and_then(|ahead| ahead.lowest(store)) {
            Some(ahead) if usual.is_none_or(|usual| ahead.precedes(usual, store)) => Some((ahead, true)),
            _ => usual.map(|usual| (usual, false)),
        }
    }

    /// The event that [`Group::pop`] would give.
    pub fn first(&self, from_ahead: bool, store: &Store) -> Option<&Entry> {
        if from_ahead { self.ahead.as_ref()?.lowest(store) } else { self.queue.lowest(store) }
    }

    #[inline(always)]
    pub fn pop(&mut self, from_ahead: bool, store: &Store) -> Option<Entry> {
        if !from_ahead {
            return self.queue.pop_if(|_| true, store);
        }
        let entry = self.ahead.as_mut()?.pop_if(|_| true, store);
        self.ahead.take_if(|ahead| ahead.len() == 0);
        entry
    }

    #[inline(always)]
    pub fn draw_line(&mut self, entry: &Entry, store: &Store) {
        self.line = entry.prefix();
        self.line_rest.clear();
        if let rest @ [_, ..] = entry.rest(store) {
            self.line_rest.extend_from_slice(rest);
        }
    }

    pub fn aside(&self) -> Option<Handle> {
        self.extras.as_ref()?.aside
    }

    #[inline]
    pub fn waits(&self) -> Option<&Waits> {
        self.extras.as_ref()?.waits.as_deref()
    }

    /// Lets go of the waits, and of extras that held nothing else, so that the group can take the short path again.
    pub fn end_waits(&mut self, total: &mut usize) {
        self.edit_extras(total, |extras| extras.waits = None);
        *total -= self.extras.take_if(|extras| extras.is_unused()).map_or(0, |extras| extras.footprint());
    }

    /// Keeps `total` in step with the memory that the extras take.
    pub fn edit_extras<T>(&mut self, total: &mut usize, edit: impl FnOnce(&mut Extras) -> T) -> T {
        *total -= self.extras_footprint();
        let result = edit(self.extras.get_or_insert_default());
        *total += self.extras_footprint();
        result
    }

    pub fn extras_footprint(&self) -> usize {
        self.extras.as_ref().map_or(0, |extras| extras.footprint())
    }

    /// What it owns on the heap, but for the extras.
    #[inline]
    pub fn footprint(&self) -> usize {
        let ahead = self.ahead.as_ref().map_or(0, |ahead| size_of::<Queue>() + ahead.footprint());
        self.queue.footprint() + ahead + self.line_rest.capacity()
    }
}
