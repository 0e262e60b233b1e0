//! Finds the least of many sorted inputs, with one comparison for each level of a tree.

/// Each inner node keeps the loser of the match that was played there, and node 0 the winner of them all.
/// Input `i` is the leaf `len + i`.
#[derive(Default)]
pub(crate) struct Tournament {
    nodes: Vec<usize>,
}

impl Tournament {
    /// `precedes` compares the heads of two inputs. One that has ended must precede none.
    pub fn new(inputs: usize, precedes: impl Fn(usize, usize) -> bool) -> Tournament {
        let mut winners: Vec<usize> = (0..inputs).chain(0..inputs).collect();
        let mut nodes = vec![0; inputs];
        for node in (1..inputs).rev() {
            let (a, b) = (winners[2 * node], winners[2 * node + 1]);
            (winners[node], nodes[node]) = if precedes(a, b) { (a, b) } else { (b, a) };
        }
        if inputs > 1 {
            nodes[0] = winners[1];
        }
        Tournament { nodes }
    }

    #[inline]
    pub fn winner(&self) -> Option<usize> {
        self.nodes.first().copied()
    }

    /// Plays again after the winner's head has changed.
    #[inline]
    pub fn replay(&mut self, precedes: impl Fn(usize, usize) -> bool) {
        let Some(mut winner) = self.winner() else { return };
        let mut node = (self.nodes.len() + winner) / 2;
        while node > 0 {
            let other = self.nodes[node];
            (winner, self.nodes[node]) =
                std::hint::select_unpredictable(precedes(other, winner), (other, winner), (winner, other));
            node /= 2;
        }
        self.nodes[0] = winner;
    }
}
