//! A hash table from a group's name to its state, which can also be reached by a small id.

use std::hash::BuildHasher;
use std::ops::{Index, IndexMut};

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use crate::event::prefetch::prefetch;

/// Most names fit here, which saves an allocation and a cache miss.
const INLINE: usize = 22;

enum Name {
    Short(u8, [u8; INLINE]),
    Long(Box<[u8]>),
}

impl Name {
    fn new(name: &[u8]) -> Name {
        let mut bytes = [0; INLINE];
        match bytes.get_mut(..name.len()) {
            Some(room) => room.copy_from_slice(name),
            None => return Name::Long(name.into()),
        }
        Name::Short(name.len() as u8, bytes)
    }

    #[inline]
    fn bytes(&self) -> &[u8] {
        match self {
            Name::Short(len, bytes) => &bytes[..usize::from(*len)],
            Name::Long(bytes) => bytes,
        }
    }
}

struct Slot<T> {
    name: Name,
    state: T,
}

/// Ids depend only on the order of the calls, never on the hash, so results are repeatable. A removed id is reused.
pub(crate) struct GroupTable<T> {
    /// Boxed, so that forgetting a name gives its memory back.
    slots: Vec<Option<Box<Slot<T>>>>,
    free: Vec<u32>,
    /// Hashes and ids. With the hash at hand, growing need not visit the slots.
    table: HashTable<(u32, u32)>,
    hasher: RandomState,
    slot_bytes: usize,
}

impl<T> Default for GroupTable<T> {
    fn default() -> GroupTable<T> {
        GroupTable {
            slots: Vec::new(),
            free: Vec::new(),
            table: HashTable::new(),
            hasher: RandomState::default(),
            slot_bytes: 0,
        }
    }
}

/// The table takes its bucket from the low bits of a hash and its tag from the high ones.
#[inline]
fn widen(hash: u32) -> u64 {
    u64::from(hash) << 32 | u64::from(hash)
}

impl<T> GroupTable<T> {
    #[inline(always)]
    pub fn find(&self, name: &[u8]) -> Option<u32> {
        // With no `group_by` there is one name, and it is empty.
        if let ([], [Some(only)]) = (name, &self.slots[..]) {
            return only.name.bytes().is_empty().then_some(0);
        }
        let hash = self.hasher.hash_one(name) as u32;
        self.table.find(widen(hash), |(known, id)| *known == hash && self.name(*id) == name).map(|(_, id)| *id)
    }

    /// Finds many names, step by step for all of them, so that their cache misses overlap.
    pub fn find_all<'n>(&self, names: impl Iterator<Item = &'n [u8]> + Clone, ids: &mut Vec<Option<u32>>) {
        ids.clear();
        ids.extend(names.clone().map(|name| {
            let hash = self.hasher.hash_one(name) as u32;
            self.table.find(widen(hash), |(known, _)| *known == hash).map(|(_, id)| *id)
        }));
        ids.iter().flatten().for_each(|id| prefetch(self.slot(*id)));
        for (id, name) in ids.iter_mut().zip(names) {
            if id.is_some_and(|id| self.name(id) != name) {
                *id = self.find(name);
            }
        }
    }

    /// Adds a name that is not there yet.
    pub fn insert(&mut self, name: &[u8], state: T) -> u32 {
        let id = self.free.pop().unwrap_or_else(|| {
            self.slots.push(None);
            self.slots.len() as u32 - 1
        });
        self.slots[id as usize] = Some(Box::new(Slot { name: Name::new(name), state }));
        self.slot_bytes += Self::cost(name);
        let hash = self.hasher.hash_one(name) as u32;
        self.table.insert_unique(widen(hash), (hash, id), |(hash, _)| widen(*hash));
        id
    }

    #[inline]
    pub fn find_or_insert(&mut self, name: &[u8], new: impl FnOnce() -> T) -> u32 {
        self.find(name).unwrap_or_else(|| self.insert(name, new()))
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        let slot = self.slots.get_mut(id as usize)?.take()?;
        let hash = self.hasher.hash_one(slot.name.bytes()) as u32;
        self.table.find_entry(widen(hash), |(_, known)| *known == id).ok()?.remove();
        self.slot_bytes -= Self::cost(slot.name.bytes());
        self.free.push(id);
        Some(slot.state)
    }

    #[inline]
    pub fn name(&self, id: u32) -> &[u8] {
        self.slot(id).name.bytes()
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }

    /// The ids in use, lowest first.
    pub fn ids(&self) -> impl Iterator<Item = u32> {
        (0..).zip(&self.slots).filter_map(|(id, slot)| slot.as_ref().map(|_| id))
    }

    /// All but what the states own on the heap. The table's size follows the hash, so the most it can be is counted.
    pub fn footprint(&self) -> usize {
        const TABLE_BYTES_PER_ID: usize = 24;
        self.slot_bytes
            + self.slots.capacity() * (size_of::<usize>() + TABLE_BYTES_PER_ID)
            + self.free.capacity() * size_of::<u32>()
    }

    /// The part of that which removing every name would free.
    pub fn weight(&self) -> usize {
        self.slot_bytes
    }

    fn cost(name: &[u8]) -> usize {
        size_of::<Slot<T>>().next_multiple_of(32) + if name.len() > INLINE { name.len() + 16 } else { 0 }
    }

    #[inline]
    fn slot(&self, id: u32) -> &Slot<T> {
        self.slots[id as usize].as_ref().expect("an id is not used after its removal")
    }
}

impl<T> Index<u32> for GroupTable<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        &self.slot(id).state
    }
}

impl<T> IndexMut<u32> for GroupTable<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        &mut self.slots[id as usize].as_mut().expect("an id is not used after its removal").state
    }
}
