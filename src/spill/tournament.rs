//! Finds the least of many sorted inputs, with one comparison for each level of a tree.

use std::hint::select_unpredictable;

/// An input, and the prefix of its next key.
#[derive(Clone, Copy)]
struct Head {
    prefix: u128,
    input: usize,
}

/// Each inner node keeps the loser of the match that was played there, and node 0 the winner of them all.
/// Input `i` is the leaf `len + i`.
///
/// An input that has ended has the greatest prefix. `precedes` decides between two inputs whose prefixes are equal, and
/// there one that has ended must precede none.
#[derive(Default)]
pub(crate) struct Tournament {
    nodes: Vec<Head>,
}

impl Tournament {
    pub fn new(prefixes: impl Iterator<Item = u128>, precedes: impl Fn(usize, usize) -> bool) -> Tournament {
        let mut nodes: Vec<Head> = prefixes.enumerate().map(|(input, prefix)| Head { prefix, input }).collect();
        let mut winners = nodes.repeat(2);
        for node in (1..nodes.len()).rev() {
            (winners[node], nodes[node]) = play(winners[2 * node], winners[2 * node + 1], &precedes);
        }
        if nodes.len() > 1 {
            nodes[0] = winners[1];
        }
        Tournament { nodes }
    }

    #[inline]
    pub fn winner(&self) -> Option<usize> {
        self.nodes.first().map(|head| head.input)
    }

    /// Plays again after the winner has moved on to a key with this prefix.
    #[inline]
    pub fn replay(&mut self, prefix: u128, precedes: impl Fn(usize, usize) -> bool) {
        let Some(input) = self.winner() else { return };
        let (mut winner, mut node) = (Head { prefix, input }, (self.nodes.len() + input) / 2);
        while node > 0 {
            (winner, self.nodes[node]) = play(self.nodes[node], winner, &precedes);
            node /= 2;
        }
        self.nodes[0] = winner;
    }
}

/// The winner and the loser. Who wins is a toss-up, so a branch on it would be most of a merge's cost.
#[inline(always)]
fn play(a: Head, b: Head, precedes: &impl Fn(usize, usize) -> bool) -> (Head, Head) {
    if a.prefix == b.prefix {
        return if precedes(a.input, b.input) { (a, b) } else { (b, a) };
    }
    let is_first = a.prefix < b.prefix;
    let (prefix, input) =
        (select_unpredictable(is_first, a.prefix, b.prefix), select_unpredictable(is_first, a.input, b.input));
    // The compiler would make a branch of a second selection.
    (Head { prefix, input }, Head { prefix: a.prefix ^ b.prefix ^ prefix, input: a.input ^ b.input ^ input })
}
