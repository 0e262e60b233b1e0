//! `unique` in `reorder`: repeats among the events that are held, and of those that have left.

use std::collections::{BTreeSet, VecDeque};
use std::io::{self, Read, Write};

use super::Reorder;
use super::queue::HeldEvent;
use super::store::Handle;
use crate::event::Event;
use crate::event::binary::{Get, Put};
use crate::transform::Outbox;

/// Of a sequence with more gaps than this, the oldest values are forgotten, and a repeat of one is then late.
const MOST_STRETCHES: usize = 1024;

/// What a group knows of the events that have left, beside its copy of the last one.
#[derive(Debug, Default)]
pub(super) struct Released {
    /// The identities of the others that had the last key.
    ties: BTreeSet<u128>,
    /// The first and the last [rank](super::Sequence::rank) of each stretch of a sequence that has no gap.
    stretches: VecDeque<(i128, i128)>,
}

impl Released {
    fn add_rank(&mut self, rank: i128) {
        match self.stretches.back_mut() {
            Some((_, last)) if rank <= *last + 1 => *last = rank.max(*last),
            _ => self.stretches.push_back((rank, rank)),
        }
        self.stretches.drain(..self.stretches.len().saturating_sub(MOST_STRETCHES));
    }

    fn has_rank(&self, rank: i128) -> bool {
        let index = self.stretches.partition_point(|(_, last)| *last < rank);
        self.stretches.get(index).is_some_and(|(first, _)| *first <= rank)
    }

    pub fn footprint(&self) -> usize {
        (self.ties.len() + self.stretches.capacity()) * size_of::<(i128, i128)>()
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        out.put_len(self.ties.len())?;
        self.ties.iter().try_for_each(|hash| out.put_u128(*hash))?;
        out.put_len(self.stretches.len())?;
        self.stretches.iter().try_for_each(|(first, last)| out.put_i128(*first).and_then(|()| out.put_i128(*last)))
    }

    pub fn load(input: &mut dyn Read) -> io::Result<Released> {
        Ok(Released {
            ties: input.get_list(|input| input.get_u128())?.into_iter().collect(),
            stretches: input.get_list(|input| Ok((input.get_time()?, input.get_time()?)))?.into(),
        })
    }
}

impl Reorder {
    fn identity(&self, event: Event<'_>) -> Option<u128> {
        Some(self.settings.unique.as_ref()?.identity(event, self.now.wall)?.hash)
    }

    /// The rank of an event in a sequence in which nothing else tells events apart.
    fn rank(&self, entry: &HeldEvent) -> Option<i128> {
        self.settings.sequence.filter(|_| self.settings.has_one_key)?.rank(entry.prefix())
    }

    fn last_identity(&self, id: u32) -> Option<u128> {
        let last = self.groups[id].optional.as_ref()?.last_released.as_event();
        self.identity(Some(last).filter(|last| !last.bytes.is_empty())?)
    }

    /// Whether an event that has just come repeats one that has left.
    pub(super) fn repeats_released(&self, id: u32, entry: &HeldEvent) -> bool {
        let group = &self.groups[id];
        let Some(optional) = group.optional.as_ref().filter(|_| self.settings.unique.is_some()) else { return false };
        let is_known = |own: u128| optional.released.ties.contains(&own) || self.last_identity(id) == Some(own);
        self.rank(entry).is_some_and(|rank| optional.released.has_rank(rank))
            || (group.has_last_key(entry, &self.store)
                && self.identity(self.store.event(entry.handle())).is_some_and(is_known))
    }

    /// To be called just before `entry` becomes the last event released.
    pub(super) fn remember_released(&mut self, id: u32, entry: &HeldEvent) {
        let tie = self.groups[id].has_last_key(entry, &self.store).then(|| self.last_identity(id));
        let rank = self.rank(entry);
        self.edit_optional(id, |optional| {
            match tie {
                Some(last) => optional.released.ties.extend(last),
                None => optional.released.ties.clear(),
            }
            rank.into_iter().for_each(|rank| optional.released.add_rank(rank));
        });
    }

    pub(super) fn drop_duplicate(&mut self, handle: Handle, out: &mut Outbox) {
        self.store.remove(handle, |event, _| out.drop_repeat(event));
    }

    /// Takes the events whose keys equal those of `first` out of its group, and releases those of them all that are no repeats.
    #[inline(never)]
    pub(super) fn release_without_repeats(&mut self, id: u32, first: HeldEvent, out: &mut Outbox) {
        let next_tie = |reorder: &Reorder| {
            let (group, store) = (&reorder.groups[id], &reorder.store);
            let is_equal = |next: &HeldEvent| next.prefix() == first.prefix() && next.rest(store) == first.rest(store);
            [false, true].into_iter().find(|is_ahead| group.first(*is_ahead, store).is_some_and(is_equal))
        };
        if next_tie(self).is_none() || self.identity(self.store.event(first.handle())).is_none() {
            return self.released.push(first.handle());
        }
        let mut ties = vec![first.handle()];
        while let Some(next) = next_tie(self).and_then(|is_ahead| self.groups[id].pop(is_ahead, &self.store)) {
            ties.push(next.handle());
        }
        let (is_last_key, mut seen) = (self.groups[id].has_last_key(&first, &self.store), BTreeSet::new());
        ties.sort_unstable();
        if self.settings.unique.as_ref().is_some_and(|unique| unique.keeps_last) {
            ties.reverse();
        }
        let is_repeat = |tie: &mut Handle| self.identity(self.store.event(*tie)).is_some_and(|own| !seen.insert(own));
        let repeats: Vec<Handle> = ties.extract_if(.., is_repeat).collect();
        repeats.into_iter().for_each(|repeat| self.drop_duplicate(repeat, out));
        ties.sort_unstable();
        self.released.extend(ties);
        if is_last_key {
            self.edit_optional(id, |optional| optional.released.ties.append(&mut seen));
        }
    }
}
