//! `watermark_by`: how far each source of each group has got, and when it was last heard.

use std::collections::BTreeSet;
use std::time::Duration;

use crate::operator::GroupTable;

const NOBODY: u32 = u32::MAX;
/// An item of `ranking`, in a tree whose nodes are half full.
const RANK_BYTES: usize = 72;
/// A source's slot, and its share of the table of names.
const NAMED_BYTES: usize = 128;

struct SourceState {
    furthest: u128,
    heard: Duration,
    group: u32,
    /// Its neighbours in the order of when they were heard.
    quieter: u32,
    livelier: u32,
}

/// Every step is O(log sources), in one group or many.
pub(crate) struct Sources {
    /// GroupTable by the group's id and then the values of `watermark_by`.
    named: GroupTable<SourceState>,
    /// Group, furthest position and source.
    ranking: BTreeSet<(u32, u128, u32)>,
    quietest: u32,
    liveliest: u32,
    name_bytes: usize,
    scratch: Vec<u8>,
}

impl Default for Sources {
    fn default() -> Sources {
        Sources {
            named: GroupTable::default(),
            ranking: BTreeSet::new(),
            quietest: NOBODY,
            liveliest: NOBODY,
            name_bytes: 0,
            scratch: Vec::new(),
        }
    }
}

impl Sources {
    /// Notes an event at `position` from the source `label`. `now` never goes back.
    pub fn hear(&mut self, group: u32, label: &[u8], position: u128, now: Duration) {
        self.scratch.clear();
        self.scratch.extend_from_slice(&group.to_le_bytes());
        self.scratch.extend_from_slice(label);
        let id = match self.named.find(&self.scratch) {
            Some(id) => {
                self.unlink(id);
                id
            }
            None => {
                self.name_bytes += self.scratch.len();
                let source = SourceState { furthest: 0, heard: now, group, quieter: NOBODY, livelier: NOBODY };
                self.named.insert(&self.scratch, source)
            }
        };
        let source = &mut self.named[id];
        if position > source.furthest {
            self.ranking.remove(&(group, source.furthest, id));
            self.ranking.insert((group, position, id));
            source.furthest = position;
        }
        (source.heard, source.quieter, source.livelier) = (now, self.liveliest, NOBODY);
        match std::mem::replace(&mut self.liveliest, id) {
            NOBODY => self.quietest = id,
            before => self.named[before].livelier = id,
        }
    }

    fn unlink(&mut self, id: u32) {
        let SourceState { quieter, livelier, .. } = self.named[id];
        match quieter {
            NOBODY => self.quietest = livelier,
            _ => self.named[quieter].livelier = livelier,
        }
        match livelier {
            NOBODY => self.liveliest = quieter,
            _ => self.named[livelier].quieter = quieter,
        }
    }

    fn slowest(&self, group: u32) -> Option<(u128, u32)> {
        let &(own, furthest, id) = self.ranking.range((group, 0, 0)..).next()?;
        (own == group).then_some((furthest, id))
    }

    /// The furthest position of the group's slowest source.
    pub fn watermark(&self, group: u32) -> Option<u128> {
        self.slowest(group).map(|(furthest, _)| furthest)
    }

    /// When the source that has been quiet longest was heard, its group, and its label.
    pub fn quietest(&self) -> Option<(Duration, u32, &[u8])> {
        self.iter().next().map(|(group, label, _, heard)| (heard, group, label))
    }

    pub fn remove_quietest(&mut self) {
        self.remove(self.quietest);
    }

    pub fn remove_group(&mut self, group: u32) {
        while let Some((_, id)) = self.slowest(group) {
            self.remove(id);
        }
    }

    fn remove(&mut self, id: u32) {
        self.unlink(id);
        self.name_bytes -= self.named.name(id).len();
        if let Some(source) = self.named.remove(id) {
            self.ranking.remove(&(source.group, source.furthest, id));
        }
    }

    /// The arguments of the calls to [`Sources::hear`] that build the same again.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &[u8], u128, Duration)> {
        let present = |id: u32| (id != NOBODY).then_some(id);
        std::iter::successors(present(self.quietest), move |id| present(self.named[*id].livelier)).map(|id| {
            let source = &self.named[id];
            (source.group, &self.named.name(id)[size_of::<u32>()..], source.furthest, source.heard)
        })
    }

    pub fn len(&self) -> usize {
        self.named.len()
    }

    /// About what forgetting every source would free.
    pub fn weight(&self) -> usize {
        self.len() * (RANK_BYTES + NAMED_BYTES) + self.name_bytes
    }

    pub fn footprint(&self) -> usize {
        self.named.footprint() + self.len() * RANK_BYTES + self.scratch.capacity()
    }
}
