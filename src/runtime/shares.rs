//! Deals out what the partitions of a process draw on together: the transforms' memory budgets, and `max_journal`.
//!
//! A quarter of each is reserved, in equal parts, so a partition that is stuck with the rest cannot starve the others. The rest goes to
//! those that need it.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::event::{Batch, Counts};
use crate::transform::Share;

const RESERVED_PART: u64 = 4;
/// A partition first gets this many halves of what it needs. If there is room it gets more, since `top_k` spills at a quarter of its budget.
const ROUNDS: [u64; 2] = [3, 10];
/// About what holding an event costs beside its bytes, with a group of its own.
const PER_EVENT: usize = 300;

#[derive(Clone)]
pub(super) struct Shares(Arc<Pool>);

struct Pool {
    /// The share that each partition has whatever the others do.
    least: u64,
    /// What is left beside the least of all.
    spare: u64,
    /// Those that need or have more than the least, by their numbers.
    claims: Mutex<BTreeMap<u64, Claim>>,
    members: AtomicU64,
    least_backlog: u64,
    spare_backlog: u64,
    /// The backlogs' bytes beyond the least.
    borrowed_backlog: AtomicU64,
}

#[derive(Clone, Copy)]
struct Claim {
    need: u64,
    /// What it has beyond the least.
    borrowed: u64,
}

/// One partition's part. It goes back to the others when this is dropped.
pub(super) struct Member {
    pool: Arc<Pool>,
    number: u64,
    /// `None` until it is first asked for, since the transforms may have another from before a restart.
    share: Option<Share>,
    borrowed_backlog: u64,
}

impl Shares {
    pub fn new(partitions: usize, max_journal: u64) -> Shares {
        let split = |whole: u64| match partitions as u64 {
            0 | 1 => (whole, 0),
            count => (whole / RESERVED_PART / count, whole - whole / RESERVED_PART),
        };
        let ((least, spare), (least_backlog, spare_backlog)) = (split(Share::WHOLE.0), split(max_journal));
        let (claims, members, borrowed_backlog) = Default::default();
        Shares(Arc::new(Pool {
            least,
            spare,
            claims,
            members,
            least_backlog: least_backlog.max(1),
            spare_backlog,
            borrowed_backlog,
        }))
    }

    pub fn join(&self) -> Member {
        Member { pool: self.0.clone(), number: self.0.members.fetch_add(1, Relaxed), share: None, borrowed_backlog: 0 }
    }
}

impl Pool {
    fn claims(&self) -> MutexGuard<'_, BTreeMap<u64, Claim>> {
        self.claims.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// What a partition with this `need` is due beyond the least. In each round, all get the same, but none more than it asks for.
    fn due(&self, need: u64, claims: &BTreeMap<u64, Claim>) -> u64 {
        let (mut needs, mut left, mut due, mut granted) =
            (Vec::from_iter(claims.values().map(|own| own.need)), self.spare, 0, 0);
        needs.sort_unstable();
        for halves in ROUNDS {
            let beyond_least = |need: u64, halves: u64| (need * halves / 2).saturating_sub(self.least);
            let asked = |need: u64| beyond_least(need, halves) - beyond_least(need, granted);
            let mut level = 0;
            for (own, others) in needs.iter().zip((1..=needs.len() as u64).rev()) {
                level = asked(*own).min(left / others);
                left -= level;
            }
            (due, granted) = (due + asked(need).min(level), halves);
        }
        due
    }
}

impl Member {
    /// The share for a step that gives `batches` to transforms with these `counts`. If it `has_shrunk`, they must be woken to
    /// keep to it, whether or not anything has come.
    pub fn share<'b>(&mut self, counts: &[Counts], batches: impl Iterator<Item = &'b Batch>) -> (Share, bool) {
        let incoming = batches.map(|batch| batch.stored_size() + batch.len() * PER_EVENT).sum::<usize>() as u64;
        let largest = |bytes: &dyn Fn(&Counts) -> u64| {
            let limited = counts.iter().filter(|own| own.budget > 0);
            limited.map(|own| Share::taken_by(bytes(own), own.budget).min(Share::WHOLE).0).max().unwrap_or(0)
        };
        // Runs on disk count too, since their merge needs room.
        let (held, need) =
            (largest(&|own| own.held_bytes), largest(&|own| own.held_bytes + own.spilled_bytes + incoming));
        let (pool, mut claims) = (&self.pool, self.pool.claims());
        // What was loaded at a start is not given up while it is due.
        let had = claims.remove(&self.number).map_or(held.saturating_sub(pool.least), |own| own.borrowed);
        let mut borrowed = 0;
        if need * ROUNDS[1] / 2 > pool.least {
            let free = pool.spare.saturating_sub(claims.values().map(|own| own.borrowed).sum());
            claims.insert(self.number, Claim { need, borrowed });
            borrowed = pool.due(need, &claims).min(free.max(had));
            claims.insert(self.number, Claim { need, borrowed });
        }
        let share = Share(pool.least + borrowed);
        let has_shrunk =
            self.share.replace(share).is_none_or(|before| share < before) && held * 8 > share.0 * 7 && pool.spare > 0;
        (share, has_shrunk)
    }

    /// Notes the bytes that wait for its sinks, and says whether `max_journal` has room for more of them.
    pub fn admits_backlog(&mut self, bytes: u64) -> bool {
        let Pool { least_backlog, spare_backlog, borrowed_backlog: all, .. } = &*self.pool;
        let borrowed = bytes.saturating_sub(*least_backlog);
        all.fetch_add(borrowed.wrapping_sub(std::mem::replace(&mut self.borrowed_backlog, borrowed)), Relaxed);
        bytes < *least_backlog || all.load(Relaxed) < *spare_backlog
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        self.admits_backlog(0);
        self.pool.claims().remove(&self.number);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BUDGET: usize = 1 << 30;

    /// The MiB that a partition gets when it holds so many.
    fn ask(member: &mut Member, held: u64) -> u64 {
        let counts = Counts { held_bytes: held << 20, budget: BUDGET as u64, ..Counts::default() };
        member.share(&[counts], [].into_iter()).0.of(BUDGET) as u64 >> 20
    }

    #[test]
    fn a_busy_partition_gets_most_of_the_budget_and_yields_to_the_next() {
        let shares = Shares::new(128, 1);
        let [mut busy, mut idle, mut next] = [(); 3].map(|()| shares.join());
        assert_eq!([ask(&mut idle, 0), ask(&mut busy, 10), ask(&mut busy, 700)], [2, 50, 770]);
        // It has its least while the first is stuck, and its due once that has had a turn.
        assert_eq!([ask(&mut next, 2), ask(&mut busy, 700), ask(&mut next, 2)], [2, 769, 3]);
        assert_eq!([ask(&mut next, 900), ask(&mut busy, 700), ask(&mut next, 900)], [3, 386, 386]);
        drop(busy);
        assert_eq!(ask(&mut next, 386), 770);
    }

    #[test]
    fn shares_never_add_up_to_more_than_the_budget() {
        let (shares, mut random) = (Shares::new(8, 1), fastrand::Rng::with_seed(32));
        let mut members: Vec<_> = (0..8).map(|_| (shares.join(), 32)).collect();
        for _ in 0..5000 {
            let (member, share) = &mut members[random.usize(..8)];
            *share = ask(member, random.u64(..=*share) >> random.u8(..2));
            assert!(members.iter().map(|(_, share)| share).sum::<u64>() <= 1024);
        }
    }

    #[test]
    fn a_stuck_backlog_leaves_room_for_the_others() {
        let shares = Shares::new(3, 1200);
        let [mut stuck, mut other] = [(); 2].map(|()| shares.join());
        assert_eq!([999, 1000].map(|bytes| stuck.admits_backlog(bytes)), [true, false]);
        assert_eq!([99, 100].map(|bytes| other.admits_backlog(bytes)), [true, false]);
        assert!(stuck.admits_backlog(0) && other.admits_backlog(900));
        assert_eq!([1199, 1200].map(|bytes| Shares::new(1, 1200).join().admits_backlog(bytes)), [true, false]);
    }
}
