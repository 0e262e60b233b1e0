//! A priority queue for keys that come nearly in order.

use std::collections::VecDeque;

use super::store::{Handle, Store};
use super::stragglers::Stragglers;
use crate::event::prefetch::prefetch;
use crate::key::PREFIX_LEN;

/// A held event: the first bytes of its key, and its handle.
#[derive(Clone, Copy, Debug)]
pub(super) struct HeldEvent {
    /// Two words, since a `u128` would pad the entry by a third.
    prefix: [u64; 2],
    /// The handle, and in the lowest bit whether the key goes on past the prefix.
    tail: u64,
}

impl HeldEvent {
    #[inline(always)]
    pub fn new(handle: Handle, store: &Store) -> HeldEvent {
        HeldEvent::with_prefix(handle, store.prefix(handle))
    }

    #[inline(always)]
    pub fn with_prefix(handle: Handle, (prefix, len): (u128, usize)) -> HeldEvent {
        HeldEvent { prefix: [prefix as u64, (prefix >> 64) as u64], tail: handle.0 << 1 | u64::from(len > PREFIX_LEN) }
    }

    #[inline]
    pub fn prefix(&self) -> u128 {
        u128::from(self.prefix[1]) << 64 | u128::from(self.prefix[0])
    }

    #[inline]
    pub fn handle(&self) -> Handle {
        Handle(self.tail >> 1)
    }

    /// The key after its prefix.
    #[inline]
    pub fn rest<'s>(&self, store: &'s Store) -> &'s [u8] {
        if self.tail & 1 == 0 { &[] } else { &store.key(self.handle())[PREFIX_LEN..] }
    }

    /// By key, and then by arrival.
    #[inline(always)]
    pub fn precedes(&self, other: &HeldEvent, store: &Store) -> bool {
        if self.prefix() != other.prefix() { self.prefix() < other.prefix() } else { self.wins_tie(other, store) }
    }

    #[cold]
    fn wins_tie(&self, other: &HeldEvent, store: &Store) -> bool {
        (self.rest(store), self.tail) < (other.rest(store), other.tail)
    }
}

/// How far from the end of the run an entry is still slotted in.
const REACH: usize = 8;

/// Entries that come in order, or almost, join a sorted run in O(1). Stragglers are kept apart, so that any order is O(log n).
#[derive(Debug, Default)]
pub(super) struct Queue {
    run: VecDeque<HeldEvent>,
    /// Never empty.
    stragglers: Option<Box<Stragglers>>,
}

impl Queue {
    #[inline]
    pub fn len(&self) -> usize {
        self.run.len() + self.stragglers.as_ref().map_or(0, |stragglers| stragglers.len)
    }

    #[inline(always)]
    pub fn push(&mut self, entry: HeldEvent, store: &Store) {
        if self.run.back().is_none_or(|last| last.precedes(&entry, store)) {
            self.run.push_back(entry);
        } else {
            self.push_behind(entry, store);
        }
    }

    fn push_behind(&mut self, entry: HeldEvent, store: &Store) {
        let len = self.run.len();
        if len <= REACH || self.run[len - 1 - REACH].precedes(&entry, store) {
            let later = self.run.iter().rev().take_while(|held| entry.precedes(held, store)).count();
            self.run.insert(len - later, entry);
        } else if self.run.front().is_some_and(|first| entry.precedes(first, store)) {
            self.run.push_front(entry);
        } else {
            self.stragglers.get_or_insert_with(|| Box::new(Stragglers::new(entry))).push(entry, store);
        }
    }

    #[inline(always)]
    fn straggler_first(&self, store: &Store) -> Option<&HeldEvent> {
        let lowest = &self.stragglers.as_ref()?.lowest;
        self.run.front().is_none_or(|first| lowest.precedes(first, store)).then_some(lowest)
    }

    #[inline(always)]
    pub fn lowest(&self, store: &Store) -> Option<&HeldEvent> {
        self.straggler_first(store).or(self.run.front())
    }

    #[inline(always)]
    pub fn pop_if(&mut self, is_due: impl FnOnce(&HeldEvent) -> bool, store: &Store) -> Option<HeldEvent> {
        if let Some(&straggler) = self.straggler_first(store) {
            return is_due(&straggler).then(|| {
                self.stragglers.take_if(|stragglers| !stragglers.pop(store));
                straggler
            });
        }
        let first = self.run.pop_front_if(|first| is_due(first))?;
        if self.run.capacity() > 8 * self.run.len() + 24 {
            self.run.shrink_to(2 * self.run.len() + 2);
        }
        Some(first)
    }

    /// Asks for the entries that a push and a pop will touch.
    #[inline]
    pub fn prefetch(&self) {
        self.run.front().into_iter().chain(self.run.back()).for_each(prefetch);
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        self.run.capacity() * size_of::<HeldEvent>()
            + self.stragglers.as_ref().map_or(0, |stragglers| stragglers.footprint())
    }
}
