//! A priority queue for keys that come nearly in order.

use std::collections::VecDeque;

use super::store::{Handle, Store};
use crate::key::PREFIX_LEN;

/// A held event: the first bytes of its key, and its handle.
#[derive(Clone, Copy, Debug)]
pub(super) struct Entry {
    /// Two words, since a `u128` would pad the entry by a third.
    prefix: [u64; 2],
    /// The handle, and in the lowest bit whether the key goes on past the prefix.
    tail: u64,
}

impl Entry {
    #[inline]
    pub fn new(handle: Handle, store: &Store) -> Entry {
        let (prefix, len) = store.prefix(handle);
        Entry { prefix: [prefix as u64, (prefix >> 64) as u64], tail: handle.0 << 1 | u64::from(len > PREFIX_LEN) }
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
    #[inline]
    pub fn precedes(&self, other: &Entry, store: &Store) -> bool {
        if self.prefix() != other.prefix() { self.prefix() < other.prefix() } else { self.wins_tie(other, store) }
    }

    fn wins_tie(&self, other: &Entry, store: &Store) -> bool {
        (self.rest(store), self.tail) < (other.rest(store), other.tail)
    }
}

/// How far from the end of the run an entry is still slotted in.
const REACH: usize = 8;

/// Entries that come in order, or almost, join a sorted run in O(1). Stragglers go to a heap, so that any order is O(log n).
#[derive(Debug, Default)]
pub(super) struct Queue {
    run: VecDeque<Entry>,
    heap: Vec<Entry>,
}

impl Queue {
    #[inline]
    pub fn len(&self) -> usize {
        self.run.len() + self.heap.len()
    }

    #[inline]
    pub fn push(&mut self, entry: Entry, store: &Store) {
        let len = self.run.len();
        if self.run.back().is_none_or(|last| last.precedes(&entry, store)) {
            self.run.push_back(entry);
        } else if len <= REACH || self.run[len - 1 - REACH].precedes(&entry, store) {
            let later = self.run.iter().rev().take_while(|held| entry.precedes(held, store)).count();
            self.run.insert(len - later, entry);
        } else if self.run.front().is_some_and(|first| entry.precedes(first, store)) {
            self.run.push_front(entry);
        } else {
            self.heap.push(entry);
            self.sift_up(self.heap.len() - 1, entry, store);
        }
    }

    #[inline]
    fn heap_is_lowest(&self, store: &Store) -> bool {
        self.heap.first().is_some_and(|top| self.run.front().is_none_or(|first| top.precedes(first, store)))
    }

    #[inline]
    pub fn lowest(&self, store: &Store) -> Option<&Entry> {
        if self.heap_is_lowest(store) { self.heap.first() } else { self.run.front() }
    }

    #[inline]
    pub fn pop(&mut self, store: &Store) -> Option<Entry> {
        let entry = if self.heap_is_lowest(store) { self.pop_heap(store) } else { self.run.pop_front() };
        if self.run.capacity() + self.heap.capacity() > 8 * self.len() + 16 {
            self.shrink();
        }
        entry
    }

    #[cold]
    fn shrink(&mut self) {
        self.run.shrink_to(2 * self.run.len());
        self.heap.shrink_to(2 * self.heap.len());
    }

    /// Moves the hole to the bottom first, which halves the comparisons.
    fn pop_heap(&mut self, store: &Store) -> Option<Entry> {
        let last = self.heap.pop()?;
        let Some(&top) = self.heap.first() else { return Some(last) };
        let mut hole = 0;
        while let Some([left, right]) = self.heap.get(2 * hole + 1..2 * hole + 3) {
            let child = 2 * hole + 1 + usize::from(right.precedes(left, store));
            self.heap[hole] = self.heap[child];
            hole = child;
        }
        if let Some(&only) = self.heap.get(2 * hole + 1) {
            self.heap[hole] = only;
            hole = 2 * hole + 1;
        }
        self.sift_up(hole, last, store);
        Some(top)
    }

    fn sift_up(&mut self, mut hole: usize, entry: Entry, store: &Store) {
        while hole > 0 && entry.precedes(&self.heap[(hole - 1) / 2], store) {
            self.heap[hole] = self.heap[(hole - 1) / 2];
            hole = (hole - 1) / 2;
        }
        self.heap[hole] = entry;
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        (self.run.capacity() + self.heap.capacity()) * size_of::<Entry>()
    }
}
