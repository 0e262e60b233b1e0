//! `inspect`: what `reorder` would do at every range, from one pass over the keys.

mod comparison;
mod findings;
mod ladder;
mod options;

pub(crate) use options::{INSPECT, Inspection};

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use self::ladder::Ladder;
use crate::event::{Event, Number};
use crate::key::GroupTable;
use crate::key::{Axis, group};
use crate::progress::{Rules, Senders};
use crate::time::{Now, SECOND};

pub(crate) use self::findings::{BySender, Disorder, Findings, GroupDisorder, Outcome};

const WORST_GROUPS: usize = 5;
/// A key in a tree whose nodes are half full, and its turn in `arrivals`.
const KEY_BYTES: usize = 52;
/// `reorder` lets no time move the range that is more than `range` ahead of the clock. One pass serves all ranges, so
/// this stands in for them.
const TRUSTED_AHEAD: Number = Number::Int(SECOND);

#[derive(Default)]
struct Group {
    greatest: u128,
    /// What `reorder` measures the range from: the slowest source, and no further than the machine's clock.
    furthest: u128,
    /// When a new source last set `furthest` back: where that had been, and the lowest key then.
    setback: Option<Box<Setback>>,
    /// The greatest key that has been forgotten, or 0.
    forgotten: u128,
    keys: usize,
    disorder: Disorder,
}

struct Setback {
    furthest: u128,
    lowest: u128,
}

/// A position has its low 32 bits clear, which leaves room to put a group's id above it.
fn filed(group: u32, position: u128) -> u128 {
    u128::from(group) << 96 | position >> 32
}

fn unfiled(key: u128) -> (u32, u128) {
    ((key >> 96) as u32, key << 32)
}

/// `reorder` with range r has released exactly the keys that are more than r behind the furthest. So an event is late at r
/// exactly if its *successor*, the least greater key before it, is that far behind. One look-up in the set of earlier keys
/// thus settles an event for all ranges. At the memory budget, each group's lowest keys are forgotten.
pub(crate) struct Inspect {
    axis: Axis,
    follows_clock: bool,
    budget: usize,
    ladder: Ladder,
    groups: GroupTable<Group>,
    senders: Senders,
    /// How many events have had each [`filed`] key.
    keys: BTreeMap<u128, u32>,
    /// The group of each of `keys`, in order of arrival.
    arrivals: VecDeque<u32>,
    total: Disorder,
    bytes: u64,
    are_keys_whole: bool,
    furthest_behind: Option<String>,
    /// How far the groups have moved in all, and the longest single step with its place.
    moved: f64,
    leap: (f64, String),
    /// Item n counts the events that are late at the first n ranges alone.
    late: Vec<u64>,
    doubtful: u64,
    /// Item n sums, over the events so far, those then held by range n but no lesser one.
    held: Vec<f64>,
    sampled_at: u64,
    /// For so many ranges, `held` has missed nothing.
    held_is_whole: usize,
    groups_forgotten: u64,
    worst_groups: Vec<GroupDisorder>,
    clock: u128,
}

impl Inspect {
    pub fn new(axis: Axis, budget: usize) -> Inspect {
        let ladder = Ladder::new(axis);
        let rungs = ladder.rungs.len();
        Inspect {
            axis,
            follows_clock: axis.is_time && !axis.descending,
            budget,
            ladder,
            groups: GroupTable::default(),
            senders: Senders::new(Rules::named(Duration::MAX), budget / 4),
            keys: BTreeMap::new(),
            arrivals: VecDeque::new(),
            total: Disorder::default(),
            bytes: 0,
            are_keys_whole: true,
            furthest_behind: None,
            moved: 0.0,
            leap: (0.0, String::new()),
            late: vec![0; rungs + 1],
            doubtful: 0,
            held: vec![0.0; rungs + 1],
            sampled_at: 0,
            held_is_whole: rungs,
            groups_forgotten: 0,
            worst_groups: Vec::new(),
            clock: u128::MAX,
        }
    }

    fn observe(&mut self, event: Event<'_>, name: &[u8], source: &[u8], position: u128) {
        let id = self.groups.find_or_insert(name, Group::default);
        self.total.events += 1;
        self.bytes += event.bytes.len() as u64;
        self.are_keys_whole &= matches!(self.axis.value(position), Number::Int(_));
        let group = &mut self.groups[id];
        group.disorder.events += 1;
        if group.greatest != 0 {
            let distance = self.axis.distance(group.greatest, position).as_f64();
            if position < group.greatest {
                if distance > self.total.greatest {
                    self.furthest_behind = Some(event.place());
                }
                for disorder in [&mut group.disorder, &mut self.total] {
                    (disorder.out_of_order, disorder.greatest) =
                        (disorder.out_of_order + 1, disorder.greatest.max(distance));
                }
                self.count_late(id, position);
            } else {
                self.moved += distance;
                if distance > self.leap.0 {
                    self.leap = (distance, event.place());
                }
            }
        }
        self.set_watermark(id, source, position);
        self.remember(id, position);
        // A sample visits every key, so they are spaced by the number of keys.
        let spacing = self.keys.len() / if self.keys.len() < 20_000 { 64 } else { 4 };
        if self.total.events - self.sampled_at > spacing as u64 {
            self.sample_held();
        }
    }

    fn count_late(&mut self, id: u32, position: u128) {
        let Group { furthest, forgotten, greatest, .. } = self.groups[id];
        let successor = self.keys.range(filed(id, position) + 1..).next().map_or(greatest, |(key, _)| unfiled(*key).1);
        let mut ranges = self.ladder.releasing(furthest, successor);
        if let Some(setback) = &self.groups[id].setback {
            ranges = ranges.max(self.ladder.releasing(setback.furthest, successor.max(setback.lowest)));
        }
        if position < forgotten {
            let at_least = ranges.max(self.ladder.releasing(furthest, forgotten));
            ranges = self.ladder.releasing(furthest, self.axis.just_past(position)).max(at_least);
            self.doubtful += u64::from(ranges > at_least);
        }
        self.late[ranges] += 1;
    }

    fn set_watermark(&mut self, id: u32, source: &[u8], position: u128) {
        let (group, reached) = (&mut self.groups[id], position.min(self.clock));
        if source.is_empty() {
            if position <= self.clock || self.axis.behind(position, TRUSTED_AHEAD) <= self.clock {
                group.furthest = group.furthest.max(reached);
            }
            return;
        }
        self.senders.note(id, source, self.axis.point(reached), false);
        self.senders.commit();
        self.senders.moved.clear();
        let slowest = self.senders.pace(id).map_or(reached, |pace| self.axis.position_at(pace.position));
        let before = std::mem::replace(&mut group.furthest, slowest);
        let lowest = self.keys.range(filed(id, 0)..).next().map_or(0, |(key, _)| unfiled(*key).1);
        if group.furthest < before && lowest < before {
            group.setback = Some(Box::new(Setback { furthest: before, lowest }));
        }
    }

    fn remember(&mut self, id: u32, position: u128) {
        let group = &mut self.groups[id];
        group.greatest = group.greatest.max(position);
        let events = self.keys.entry(filed(id, position)).or_insert_with(|| {
            group.keys += 1;
            self.arrivals.push_back(id);
            0
        });
        *events = events.saturating_add(1);
        while self.footprint() > self.budget && self.keys.len() > 1 {
            self.forget_a_key();
        }
    }

    /// A group keeps its greatest key, unless the groups themselves fill half of the budget.
    fn forget_a_key(&mut self) {
        let Some(id) = self.arrivals.pop_front() else { return };
        let are_groups_few = self.groups.footprint() + self.groups.len() * KEY_BYTES <= self.budget / 2;
        let group = &mut self.groups[id];
        if group.keys == 1 && are_groups_few {
            return self.arrivals.push_back(id);
        }
        if let Some((key, _)) = self.keys.extract_if(filed(id, 0).., |_, _| true).next() {
            group.forgotten = group.forgotten.max(unfiled(key).1);
        }
        group.keys -= 1;
        if group.keys == 0 {
            self.rank_group(id);
            self.groups.remove(id);
            self.senders.remove_scope(id);
            self.groups_forgotten += 1;
        }
    }

    fn footprint(&self) -> usize {
        self.keys.len() * KEY_BYTES + self.groups.footprint() + self.senders.footprint()
    }

    fn sample_held(&mut self) {
        let weight = (self.total.events - std::mem::replace(&mut self.sampled_at, self.total.events)) as f64;
        let (mut current, mut furthest, mut rung, mut release_bound) = (None, 0, 0, 0);
        for (key, events) in self.keys.iter().rev() {
            let (id, position) = unfiled(*key);
            if current.replace(id) != Some(id) {
                let group = &self.groups[id];
                (furthest, rung, release_bound) = (group.furthest, 0, group.furthest);
                if group.forgotten != 0 {
                    self.held_is_whole = self.held_is_whole.min(self.ladder.releasing(furthest, group.forgotten));
                }
            }
            if position < release_bound {
                rung = self.ladder.releasing(furthest, position);
                release_bound = self.ladder.release_bound(furthest, rung);
            }
            self.held[rung] += weight * f64::from(*events);
        }
    }

    fn rank_group(&mut self, id: u32) {
        let (name, disorder) = (self.groups.name(id), self.groups[id].disorder);
        let badness = |disorder: &Disorder| Reverse((disorder.out_of_order, disorder.greatest.to_bits()));
        let place = self.worst_groups.partition_point(|worse| badness(&worse.disorder) <= badness(&disorder));
        if place < WORST_GROUPS && disorder.out_of_order > 0 && !name.is_empty() {
            self.worst_groups.insert(place, GroupDisorder { name: group::describe(name), disorder });
            self.worst_groups.truncate(WORST_GROUPS);
        }
    }

    fn outcomes(&self) -> Vec<Outcome> {
        let (mut late, mut held, mut outcomes) = (self.late.iter().sum::<u64>(), 0.0, Vec::new());
        for (index, rung) in self.ladder.rungs.iter().enumerate() {
            late -= self.late[index];
            held += self.held[index] / self.total.events.max(1) as f64;
            if self.are_keys_whole && matches!(rung.range, Number::Float(_)) {
                continue;
            }
            // Of the first ranges, which do no better than none, the greatest is enough to show.
            if matches!(&outcomes[..], [Outcome { late: at_zero, .. }, _] if *at_zero == late) {
                outcomes.pop();
            }
            outcomes.push(Outcome { rung: rung.clone(), late, held, holds_more: index >= self.held_is_whole });
            if late == 0 {
                break;
            }
        }
        outcomes
    }

    fn conclude(&mut self) -> Findings {
        self.sample_held();
        self.groups.ids().collect::<Vec<_>>().into_iter().for_each(|id| self.rank_group(id));
        let (leap, place) = std::mem::take(&mut self.leap);
        let is_wild = self.total.events > 10 && leap > 10.0 * (self.moved - leap) && leap < 2.0 * self.total.greatest;
        Findings {
            axis: self.axis,
            disorder: self.total,
            furthest_behind: self.furthest_behind.take(),
            leap: is_wild.then_some((place, Number::Float(leap))),
            outcomes: self.outcomes(),
            doubtful: self.doubtful,
            groups: self.groups.len() as u64 + self.groups_forgotten,
            groups_forgotten: self.groups_forgotten,
            worst_groups: std::mem::take(&mut self.worst_groups),
            by_sender: None,
            mean_event_bytes: self.bytes as f64 / self.total.events.max(1) as f64,
        }
    }

    fn set_time(&mut self, now: Now) {
        if self.follows_clock {
            self.clock = self.axis.position_of(Number::Int(now.wall));
        }
    }
}
