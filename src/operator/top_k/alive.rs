//! The events of one group that are alive at the present point of a sweep through time.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};
use std::io;

use super::best::Candidate;
use super::panes::{SummaryItem, get_entries, put_entry};
use super::ranker::{Cut, Ranks, Ties};
use crate::event::binary::{Get, Put};
use crate::event::{SnapshotReader, SnapshotWriter};
use crate::time::Nanos;

/// A key and an arrival.
type Order = (Box<[u8]>, u64);

pub(super) struct Alive {
    /// The start of the group's open window.
    pub since: Nanos,
    /// Each event with its end, best first.
    events: BTreeMap<Order, (Nanos, Candidate)>,
    /// How many survived the last pruning.
    kept: usize,
    bytes: usize,
}

/// An event's memory, with its place in the map at the map's lowest fill.
fn cost(candidate: &Candidate) -> usize {
    candidate.footprint() + candidate.order().0.len() + 2 * size_of::<(Order, Nanos, Candidate)>()
}

impl Alive {
    pub fn new(since: Nanos) -> Alive {
        Alive { since, events: BTreeMap::new(), kept: 0, bytes: 0 }
    }

    pub fn insert(&mut self, entry: SummaryItem<'_>, end: Nanos, cut: Cut) {
        let candidate = Candidate::new(entry);
        self.bytes += cost(&candidate);
        self.events.insert((entry.key.into(), entry.arrival), (end, candidate));
        if self.events.len() / 2 >= self.kept.max(cut.k).max(8) {
            self.prune(cut);
        }
    }

    /// Removes an entry, which may have been pruned already.
    pub fn remove(&mut self, entry: SummaryItem<'_>) {
        self.bytes -=
            self.events.remove(&(entry.key.into(), entry.arrival)).map_or(0, |(_, candidate)| cost(&candidate));
        self.kept = self.kept.min(self.events.len());
    }

    /// Drops each event that `k` better ones outlive, since it can never win.
    fn prune(&mut self, cut: Cut) {
        // The k latest ends among better events, and the ends of those that tie with the present one.
        let (mut latest, mut tied, mut tied_key) = (BinaryHeap::new(), Vec::new(), Vec::new());
        self.events.retain(|(key, _), (end, candidate)| {
            if cut.ties == Ties::First || **key != *tied_key {
                match cut.ties {
                    Ties::Dense => latest.extend(tied.drain(..).max().map(Reverse)),
                    _ => latest.extend(tied.drain(..).map(Reverse)),
                }
                while latest.len() > cut.k {
                    latest.pop();
                }
                key[..].clone_into(&mut tied_key);
            }
            tied.push(*end);
            let can_win = latest.len() < cut.k || latest.peek().is_some_and(|Reverse(outlived)| outlived < end);
            self.bytes -= if can_win { 0 } else { cost(candidate) };
            can_win
        });
        self.kept = self.events.len();
    }

    /// The winners, with their ranks.
    pub fn winners(&self, cut: Cut) -> impl Iterator<Item = (SummaryItem<'_>, usize)> {
        let (mut ranks, mut previous) = (Ranks::default(), &[][..]);
        self.entries().map_while(move |(_, entry)| {
            let is_tie = std::mem::replace(&mut previous, entry.key) == entry.key;
            ranks.step(cut, is_tie).then_some((entry, ranks.rank))
        })
    }

    /// With their ends.
    pub fn entries(&self) -> impl Iterator<Item = (Nanos, SummaryItem<'_>)> {
        self.events.values().map(|(end, candidate)| (*end, candidate.entry()))
    }

    pub fn save(&self, out: &mut SnapshotWriter<'_>) -> io::Result<()> {
        out.put_i128(self.since)?;
        self.entries().try_for_each(|(end, entry)| put_entry(end, &[], entry, out))?;
        out.put_option(None)
    }

    pub fn load(input: &mut SnapshotReader<'_>, cut: Cut) -> io::Result<Alive> {
        let mut alive = Alive::new(input.get_time()?);
        get_entries(input, |_| Some(0), |end, _, entry| alive.insert(entry, end, cut)).map(|()| alive)
    }

    pub fn len(&self) -> usize {
        self.events.len()
    }

    /// Even a map of one has a whole node, which has room for eleven.
    pub fn footprint(&self) -> usize {
        self.bytes + 11 * size_of::<(Order, Nanos, Candidate)>()
    }
}
