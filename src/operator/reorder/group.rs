//! What one group holds, and how far it has got.

use std::time::Duration;

use super::optional::OptionalState;
use super::queue::{HeldEvent, Queue};
use super::store::{Handle, Store};
use super::waits::Waits;

#[derive(Debug, Default)]
pub(super) struct Group {
    pub queue: Queue,
    /// Events that were ahead of the machine's clock when they came. They are kept apart so that one can leave
    /// without taking the others with it.
    pub ahead: Option<Box<Queue>>,
    /// The key of the last event released, as its prefix and the rest. An event below it is late.
    pub last_key: u128,
    pub last_key_rest: Vec<u8>,
    /// The position below which `range` releases events.
    pub release_bound: u128,
    /// The position of the furthest first key seen.
    pub furthest: u128,
    /// When it last became empty, and the number of the batch, which tells apart equal times.
    pub emptied: (Duration, u64),
    /// Whether it is in the list of groups to forget.
    pub is_listed: bool,
    pub optional: Option<Box<OptionalState>>,
}

impl Group {
    #[inline]
    pub fn len(&self) -> usize {
        self.queue.len() + self.ahead.as_ref().map_or(0, |ahead| ahead.len())
    }

    #[inline(always)]
    pub fn is_late(&self, entry: &HeldEvent, store: &Store) -> bool {
        entry.prefix() < self.last_key
            || (entry.prefix() == self.last_key && entry.rest(store) < &self.last_key_rest[..])
    }

    pub fn has_last_key(&self, entry: &HeldEvent, store: &Store) -> bool {
        entry.prefix() == self.last_key && entry.rest(store) == self.last_key_rest
    }

    #[inline(always)]
    pub fn hold(&mut self, entry: HeldEvent, is_ahead: bool, store: &Store) {
        if is_ahead { self.ahead.get_or_insert_default().push(entry, store) } else { self.queue.push(entry, store) }
    }

    /// The lowest event, and whether it is one of those ahead.
    #[inline(always)]
    pub fn lowest(&self, store: &Store) -> Option<(&HeldEvent, bool)> {
        let usual = self.queue.lowest(store);
        match self.ahead.as_ref().and_then(|ahead| ahead.lowest(store)) {
            Some(ahead) if usual.is_none_or(|usual| ahead.precedes(usual, store)) => Some((ahead, true)),
            _ => usual.map(|usual| (usual, false)),
        }
    }

    /// The event that [`Group::pop`] would give.
    pub fn first(&self, from_ahead: bool, store: &Store) -> Option<&HeldEvent> {
        if from_ahead { self.ahead.as_ref()?.lowest(store) } else { self.queue.lowest(store) }
    }

    #[inline(always)]
    pub fn pop(&mut self, from_ahead: bool, store: &Store) -> Option<HeldEvent> {
        if !from_ahead {
            return self.queue.pop_if(|_| true, store);
        }
        let entry = self.ahead.as_mut()?.pop_if(|_| true, store);
        self.ahead.take_if(|ahead| ahead.len() == 0);
        entry
    }

    #[inline(always)]
    pub fn note_last_key(&mut self, entry: &HeldEvent, store: &Store) {
        self.last_key = entry.prefix();
        self.last_key_rest.clear();
        if let rest @ [_, ..] = entry.rest(store) {
            self.last_key_rest.extend_from_slice(rest);
        }
    }

    pub fn aside(&self) -> Option<Handle> {
        self.optional.as_ref()?.jump.aside
    }

    #[inline]
    pub fn waits(&self) -> Option<&Waits> {
        self.optional.as_ref()?.waits.as_deref()
    }

    /// Lets go of the waits, and of optional state that held nothing else, so that the group can take the fast path again.
    pub fn end_waits(&mut self, total: &mut usize) {
        self.edit_optional(total, |optional| optional.waits = None);
        *total -= self.optional.take_if(|optional| optional.is_unused()).map_or(0, |optional| optional.footprint());
    }

    /// Keeps `total` in step with the memory that the optional state takes.
    pub fn edit_optional<T>(&mut self, total: &mut usize, edit: impl FnOnce(&mut OptionalState) -> T) -> T {
        *total -= self.optional_footprint();
        let result = edit(self.optional.get_or_insert_default());
        *total += self.optional_footprint();
        result
    }

    pub fn optional_footprint(&self) -> usize {
        self.optional.as_ref().map_or(0, |optional| optional.footprint())
    }

    /// What it owns on the heap, but for the optional state.
    #[inline]
    pub fn footprint(&self) -> usize {
        let ahead = self.ahead.as_ref().map_or(0, |ahead| size_of::<Queue>() + ahead.footprint());
        self.queue.footprint() + ahead + self.last_key_rest.capacity()
    }
}
