//! A priority queue that sorts only when it must (after Chandramouli et al., "Impatience is a virtue", 2018).

use std::cmp::Ordering;
use std::mem::take;

use super::queue::HeldEvent;
use super::store::Store;

/// Entries pile up unsorted until one of them is the lowest. Then the pile is sorted at once, which is several times
/// faster than a heap, and becomes a run. Runs of like length are merged, so there are O(log n) of them.
#[derive(Debug)]
pub(super) struct Stragglers {
    pub lowest: HeldEvent,
    pub len: usize,
    pile: Vec<HeldEvent>,
    pile_lowest: HeldEvent,
    /// Each has its lowest entry last, and is not empty.
    runs: Vec<Vec<HeldEvent>>,
    /// The capacity of all the runs.
    run_room: usize,
}

fn descending(a: &HeldEvent, b: &HeldEvent, store: &Store) -> Ordering {
    if b.precedes(a, store) {
        Ordering::Less
    } else if a.handle() == b.handle() {
        Ordering::Equal
    } else {
        Ordering::Greater
    }
}

impl Stragglers {
    /// `first` must then be pushed.
    pub fn new(first: HeldEvent) -> Stragglers {
        Stragglers { lowest: first, len: 0, pile: Vec::new(), pile_lowest: first, runs: Vec::new(), run_room: 0 }
    }

    #[inline]
    pub fn push(&mut self, entry: HeldEvent, store: &Store) {
        if self.pile.is_empty() || entry.precedes(&self.pile_lowest, store) {
            self.pile_lowest = entry;
            if entry.precedes(&self.lowest, store) {
                self.lowest = entry;
            }
        }
        self.pile.push(entry);
        self.len += 1;
    }

    /// Removes `lowest`. False if that leaves nothing.
    pub fn pop(&mut self, store: &Store) -> bool {
        if !self.pile.is_empty() && self.pile_lowest.handle() == self.lowest.handle() {
            self.sort_pile(store);
        }
        let is_lowest = |run: &Vec<HeldEvent>| run.last().is_some_and(|last| last.handle() == self.lowest.handle());
        if let Some(at) = self.runs.iter().position(is_lowest) {
            let run = &mut self.runs[at];
            run.pop();
            if run.len() <= run.capacity() / 4 {
                run.shrink_to_fit();
                self.runs.retain(|run| !run.is_empty());
                self.run_room = self.runs.iter().map(Vec::capacity).sum();
            }
        }
        self.len -= 1;
        let heads =
            self.runs.iter().filter_map(|run| run.last()).chain((!self.pile.is_empty()).then_some(&self.pile_lowest));
        let lowest = heads.reduce(|a, b| std::hint::select_unpredictable(a.precedes(b, store), a, b));
        lowest.copied().inspect(|lowest| self.lowest = *lowest).is_some()
    }

    fn sort_pile(&mut self, store: &Store) {
        let mut run = take(&mut self.pile);
        run.sort_unstable_by(|a, b| descending(a, b, store));
        while let Some(mut earlier) = self.runs.pop_if(|earlier| earlier.len() <= run.len() + run.len() / 2) {
            // The standard sort finds the two runs, and merges them in linear time.
            earlier.reserve_exact(run.len());
            earlier.append(&mut run);
            earlier.sort_by(|a, b| descending(a, b, store));
            run = earlier;
        }
        self.runs.push(run);
        self.run_room = self.runs.iter().map(Vec::capacity).sum();
    }

    #[inline]
    pub fn footprint(&self) -> usize {
        size_of::<Stragglers>()
            + self.runs.capacity() * size_of::<Vec<HeldEvent>>()
            + (self.pile.capacity() + self.run_room) * size_of::<HeldEvent>()
    }
}
