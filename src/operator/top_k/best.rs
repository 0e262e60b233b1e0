//! The events of one group that may still win.

use super::panes::{Summary, SummaryItem};
use super::ranker::{Cut, Ranks, Ties};
use crate::error::Result;
use crate::event::{Context, Event, Origin};
use crate::key::prefix;

/// An event with its key, in one allocation.
pub(super) struct Candidate {
    bytes: Box<[u8]>,
    key_len: usize,
    origin: Origin,
    context: Option<Context>,
    arrival: u64,
}

impl Candidate {
    pub fn new(entry: SummaryItem<'_>) -> Candidate {
        let bytes = [entry.key, entry.event.bytes].concat().into();
        Candidate {
            bytes,
            key_len: entry.key.len(),
            origin: entry.event.origin,
            context: entry.event.context.cloned(),
            arrival: entry.arrival,
        }
    }

    #[inline]
    pub fn order(&self) -> (&[u8], u64) {
        (&self.bytes[..self.key_len], self.arrival)
    }

    pub fn entry(&self) -> SummaryItem<'_> {
        let (key, bytes) = self.bytes.split_at(self.key_len);
        SummaryItem {
            key,
            arrival: self.arrival,
            event: Event { bytes, origin: self.origin, context: self.context.as_ref() },
        }
    }

    /// What it owns on the heap, with the allocator's rounding.
    pub fn footprint(&self) -> usize {
        (self.bytes.len() + self.bytes.len() / 8).next_multiple_of(16)
            + self.context.as_ref().map_or(0, Context::footprint)
    }
}

/// How many of the sorted candidates are within the cut, and whether they fill it.
fn winners<'c>(sorted: impl Iterator<Item = &'c Candidate>, cut: Cut) -> (usize, bool) {
    let (mut ranks, mut previous, mut count, mut last_rank) = (Ranks::default(), &[][..], 0, 0);
    for (key, _) in sorted.map(Candidate::order) {
        if !ranks.step(cut, key == previous) {
            break;
        }
        (previous, count, last_rank) = (key, count + 1, ranks.rank);
    }
    (count, if cut.ties == Ties::Dense { last_rank } else { count } >= cut.k)
}

/// Candidates pile up until there are twice as many as are needed, and are then sorted and cut. The last that
/// survives is the bar: most events fail against it, and are never copied.
#[derive(Default)]
pub(super) struct Best {
    candidates: Vec<Candidate>,
    /// How many survived the last pruning.
    kept: usize,
    has_bar: bool,
    bytes: usize,
}

impl Best {
    #[inline(always)]
    pub fn refuses(&self, entry: SummaryItem<'_>, cut: Cut) -> bool {
        self.has_bar && {
            let (bar, arrival) = self.candidates[self.kept - 1].order();
            (entry.key, entry.arrival) > (bar, if cut.ties == Ties::First { arrival } else { u64::MAX })
        }
    }

    /// The first bytes of the bar's key. An event whose own are greater has lost.
    pub fn bar(&self) -> Option<u128> {
        self.has_bar.then(|| prefix(self.candidates[self.kept - 1].order().0))
    }

    fn prune(&mut self, cut: Cut) {
        self.candidates.sort_unstable_by(|a, b| a.order().cmp(&b.order()));
        (self.kept, self.has_bar) = winners(self.candidates.iter(), cut);
        self.bytes -= self.candidates.drain(self.kept..).map(|loser| loser.footprint()).sum::<usize>();
        self.candidates.shrink_to(4 * self.kept.max(1));
    }
}

impl Summary for Best {
    type Rules = Cut;

    const HAS_KEYS: bool = true;

    #[inline]
    fn add(&mut self, entry: SummaryItem<'_>, cut: &Cut) {
        if self.refuses(entry, *cut) {
            return;
        }
        let candidate = Candidate::new(entry);
        self.bytes += candidate.footprint();
        self.candidates.push(candidate);
        if self.candidates.len() / 2 >= self.kept.max(cut.k) {
            self.prune(*cut);
        }
    }

    fn combine(parts: &[&Best], cut: &Cut, mut put: impl FnMut(SummaryItem<'_>) -> Result<()>) -> Result<()> {
        let keep_winners = |all: &mut Vec<&Candidate>| {
            all.sort_unstable_by_key(|candidate| candidate.order());
            let (kept, is_full) = winners(all.iter().copied(), *cut);
            all.truncate(kept);
            is_full
        };
        // A window may have thousands of panes, so a bar is kept here too.
        let (mut all, mut kept, mut bar) = (Vec::new(), 0, None::<&Candidate>);
        for part in parts {
            all.extend(
                part.candidates.iter().filter(|candidate| bar.is_none_or(|bar| candidate.order().0 <= bar.order().0)),
            );
            if all.len() / 2 >= kept.max(cut.k) {
                bar = keep_winners(&mut all).then(|| all[all.len() - 1]);
                kept = all.len();
            }
        }
        keep_winners(&mut all);
        all.iter().try_for_each(|winner| put(winner.entry()))
    }

    #[inline]
    fn len(&self) -> usize {
        self.candidates.len()
    }

    #[inline]
    fn footprint(&self) -> usize {
        self.bytes + self.candidates.capacity() * (size_of::<Candidate>() + size_of::<usize>())
    }
}
