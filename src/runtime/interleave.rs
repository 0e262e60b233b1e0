//! Makes one nearly ordered stream of several, by always taking from the one that is furthest behind.
//!
//! The result is no more out of order than the worst of them, as long as none is passed over while it is empty.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::Arc;

use crate::event::Batch;
use crate::key::Column;
use crate::time::{Years, wall_clock};
use crate::transform::{Extract, extracted};

pub(crate) struct Interleaver {
    pub keys: Arc<dyn Extract>,
    years: Years,
    inputs: Vec<Waiting>,
}

/// One input's events that have not been passed on.
#[derive(Default)]
struct Waiting {
    batch: Batch,
    keys: Column,
    next: usize,
}

impl Interleaver {
    pub fn new(keys: Arc<dyn Extract>, inputs: usize) -> Interleaver {
        Interleaver { keys, years: Years::default(), inputs: (0..inputs).map(|_| Waiting::default()).collect() }
    }

    pub fn is_empty(&self, input: usize) -> bool {
        self.inputs[input].next == self.inputs[input].batch.len()
    }

    pub fn has_events(&self) -> bool {
        (0..self.inputs.len()).any(|input| !self.is_empty(input))
    }

    /// Gives an empty input its next events.
    pub fn fill(&mut self, input: usize, mut batch: Batch) {
        let keys = extracted(&self.keys, &mut batch, wall_clock(), &mut self.years).keys;
        self.inputs[input] = Waiting { batch, keys, next: 0 };
    }

    /// Moves the least events to `out`, until that is full or an input runs out. An event that has no key is least, so it keeps
    /// its place in its input.
    pub fn take(&mut self, out: &mut Batch) {
        let mut next: Vec<usize> = self.inputs.iter().map(|input| input.next).collect();
        let head = |index: usize, at: usize| {
            (at < self.inputs[index].batch.len()).then(|| Reverse((self.inputs[index].keys.get(at), index)))
        };
        let mut heads: BinaryHeap<_> = (0..next.len()).filter_map(|index| head(index, next[index])).collect();
        out.pool = self.inputs.iter().find_map(|input| input.batch.pool.clone());
        while let Some(Reverse((_, index))) = heads.pop().filter(|_| !out.is_full()) {
            out.push(self.inputs[index].batch.event(next[index]));
            next[index] += 1;
            let Some(head) = head(index, next[index]) else { break };
            heads.push(head);
        }
        self.inputs.iter_mut().zip(next).for_each(|(input, next)| input.next = next);
    }
}
