//! How far a stream has got: as far as the slowest sender that is waited for.
//!
//! [`Senders`] is told of each event's sender and position, and of the time. It answers how far the stream has got, who holds it
//! there, why, and until when. `reorder`, the windows and the merges all ask it. It reads no clock and does no I/O, so it replays exactly.
//!
//! A *position* is a time, or any other key as a number that rises with it. A *scope* is what a sender holds back: [`ALL`] of the
//! stream, or one group.

mod holds;
mod rules;
mod sender;
mod stored;
mod words;

use std::collections::BTreeSet;
use std::time::Duration;

use self::sender::{Absence, Request, Sender, Standing, WORTH_TELLING};
use crate::event::SenderState;
use crate::key::GroupTable;
use crate::time::{Nanos, Now};

pub(crate) use self::holds::Holds;
pub(crate) use self::rules::{Kind, Rules};
pub(crate) use self::words::Notice;

/// The scope of the senders that hold back every group.
pub(crate) const ALL: u32 = u32::MAX;
/// Before any position, with room for arithmetic.
pub(crate) const NOWHERE: Nanos = Nanos::MIN / 4;
/// The name of the sender that stands for all that nobody has met. No encoded name starts with this byte.
const UNMET: &[u8] = b"\xfe";
/// Once so many steady senders in a row have not come back, the fleet is taken to be one whose hosts come and go.
const LEAVERS: u64 = 3;
/// How long a sender that has gone is remembered. That tells a return from a new sender, and keeps a sporadic one sporadic.
const REMEMBERED_FOR: Duration = Duration::from_secs(3600);
/// A sender's items in the three trees, whose nodes are half full.
const INDEX_BYTES: usize = 200;

/// A sender, and where it is filed.
struct Filed {
    sender: Sender,
    scope: u32,
    standing: Standing,
    /// Its keys in the trees of [`Senders`], unless it is new.
    keys: Option<Keys>,
    /// What it has sent since the last [`Senders::commit`].
    request: Option<Request>,
}

#[derive(Clone, Copy, PartialEq)]
struct Keys {
    /// Its position, or `Nanos::MAX` while it is not waited for.
    position: Nanos,
    alarm: Duration,
    badness: (u8, Nanos),
    heap_bytes: usize,
}

/// The slowest sender of a scope.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Pace {
    pub position: Nanos,
    /// Whether a default `max_hold` yields to it. A named sender is waited for without limit, so it gets that only for a backlog.
    pub is_firm: bool,
}

/// Each step takes time in the logarithm of the number of senders, and nothing scans them for a request.
pub(crate) struct Senders {
    pub rules: Rules,
    budget: usize,
    now: Now,
    /// By scope and then name.
    table: GroupTable<Filed>,
    by_position: BTreeSet<(u32, Nanos, u32)>,
    by_alarm: BTreeSet<(Duration, u32)>,
    /// The worst first, and last the one that is least worth remembering.
    by_badness: BTreeSet<((u8, Nanos), u32)>,
    by_state: [u64; SenderState::ALL.len()],
    heap_bytes: usize,
    /// Those that have a request open.
    speaking: Vec<u32>,
    /// The sender of the last event.
    last: Option<u32>,
    /// Steady senders in a row that have not come back.
    leavers: u64,
    /// The groups whose own senders have moved, for the caller to take.
    pub moved: Vec<u32>,
    /// What is worth a line in the log, and how many senders were given up on, for the caller to take.
    pub notices: Vec<Notice>,
    pub given_up: u64,
    key: Vec<u8>,
}

impl Senders {
    /// Beyond `budget` bytes, senders are forgotten, those that are not waited for first.
    pub fn new(rules: Rules, budget: usize) -> Senders {
        Senders {
            rules,
            budget,
            now: Now::default(),
            table: GroupTable::default(),
            by_position: BTreeSet::new(),
            by_alarm: BTreeSet::new(),
            by_badness: BTreeSet::new(),
            by_state: Default::default(),
            heap_bytes: 0,
            speaking: Vec::new(),
            last: None,
            leavers: 0,
            moved: Vec::new(),
            notices: Vec::new(),
            given_up: 0,
            key: Vec::new(),
        }
    }

    pub fn set_time(&mut self, now: Now) {
        self.now = now;
    }

    /// Notes an event. It takes effect at the next [`Senders::commit`], so that a request counts as a whole.
    #[inline]
    pub fn note(&mut self, scope: u32, name: &[u8], position: Nanos, is_late: bool) {
        let is_last = |id: &u32| self.table[*id].scope == scope && self.name(*id) == name;
        let id = self.last.filter(is_last).unwrap_or_else(|| self.find_or_add(scope, name));
        self.last = Some(id);
        if self.table[id].request.is_none() {
            self.open_request(id);
        }
        let is_ahead = self.rules.is_timed && position > self.now.wall;
        self.table[id].request.get_or_insert(Request::EMPTY).add(position, is_late, is_ahead);
    }

    fn open_request(&mut self, id: u32) {
        let (hosts_leave, sender) = (self.hosts_leave(), &mut self.table[id].sender);
        if let Some(gap) = sender.silence_before(self.now, &self.rules) {
            let was_awaited = self.rules.kind == Kind::Named || (sender.is_steady(&self.rules) && !hosts_leave);
            sender.absence = Absence::Away { gap, was_awaited };
        }
        self.speaking.push(id);
    }

    pub fn has_open_requests(&self) -> bool {
        !self.speaking.is_empty()
    }

    /// Ends the requests that are open.
    pub fn commit(&mut self) {
        while let Some(id) = self.speaking.pop() {
            let Filed { sender, scope, standing, request, .. } = &mut self.table[id];
            let Some(request) = request.take() else { continue };
            let is_unknown = sender.requests == 0 || standing.state == SenderState::Gone;
            let has_returned = sender.hear(request, self.now, &self.rules);
            let is_starting = is_unknown && sender.is_catching_up() && *scope == ALL && self.rules.kind != Kind::Named;
            if let Some(request) = request.in_time().filter(|_| is_starting) {
                self.table[id].sender.is_given_up = self.expect_others(request);
            }
            self.file(id);
            if has_returned {
                self.set_leavers(0);
            }
        }
        while self.weight() > self.budget
            && let Some(&(_, id)) = self.by_badness.last()
        {
            if self.table[id].standing.state.is_awaited() {
                self.tell(id, words::Cause::Budget);
            }
            self.remove(id);
        }
    }

    /// A sender has started behind, so others may. Says whether that has gone on so long that such senders are given up on.
    fn expect_others(&mut self, request: Request) -> bool {
        let (id, rules) = (self.find_or_add(ALL, UNMET), self.rules.for_unmet());
        self.table[id].sender.hear(request, self.now, &rules);
        self.file(id);
        self.table[id].sender.is_given_up
    }

    /// Holds the whole stream at `position` for senders that nobody has met.
    pub fn hold_for_unmet(&mut self, position: Nanos, until: Duration) {
        let id = self.find_or_add(ALL, UNMET);
        let sender = &mut self.table[id].sender;
        sender.furthest = sender.furthest.max(position);
        sender.holds.add(position, until);
        self.file(id);
    }

    /// Takes the word of a source that knows whether a sender has more. Such a sender is always waited for.
    #[allow(dead_code, reason = "only the program merges")]
    pub fn set_has_more(&mut self, name: &[u8], has_more: bool) {
        let id = self.find_or_add(ALL, name);
        self.table[id].sender.has_more = has_more;
        self.file(id);
    }

    /// Whether a sender of the whole stream is waited for, on its own account or as one that nobody has met.
    #[allow(dead_code, reason = "only the program merges")]
    pub fn awaits(&mut self, name: &[u8]) -> bool {
        let [own, unmet] = [name, UNMET].map(|name| self.find(ALL, name));
        let is_awaited = |id: Option<u32>| id.is_some_and(|id| self.table[id].standing.state.is_awaited());
        let is_met = |id: u32| self.table[id].sender.requests > 0 && self.table[id].standing.state != SenderState::Gone;
        is_awaited(own) || (is_awaited(unmet) && !own.is_some_and(is_met))
    }

    /// Ends the waits that are over. No request may be open.
    pub fn expire(&mut self) {
        while let Some(&(at, id)) = self.by_alarm.first().filter(|(at, _)| *at <= self.now.waited) {
            let Filed { sender, scope, standing, .. } = &self.table[id];
            if standing.state == SenderState::Gone {
                self.remove(id);
                continue;
            }
            let is_due = sender.tell_at.is_some_and(|tell_at| tell_at <= at) && standing.state.is_awaited();
            let scope = *scope;
            if is_due {
                self.table[id].sender.tell_at = Some(self.now.waited + WORTH_TELLING);
            }
            self.file(id);
            if is_due && self.slowest_id(scope) == Some(id) {
                self.table[id].sender.tell_at = None;
                self.tell(id, words::Cause::Holding);
                self.file(id);
            }
        }
    }

    /// When [`Senders::expire`] next has something to do.
    pub fn deadline(&self) -> Option<Duration> {
        self.by_alarm.first().map(|(at, _)| *at).filter(|at| *at < Duration::MAX)
    }

    /// How far a scope has got. `None` if no sender of its own is waited for.
    #[inline]
    pub fn pace(&self, scope: u32) -> Option<Pace> {
        let Filed { sender, standing, .. } = &self.table[self.slowest_id(scope)?];
        Some(Pace { position: standing.position, is_firm: self.rules.kind != Kind::Named || sender.is_catching_up() })
    }

    fn slowest_id(&self, scope: u32) -> Option<u32> {
        let &(own, position, id) = self.by_position.range((scope, Nanos::MIN, 0)..).next()?;
        (own == scope && position < Nanos::MAX).then_some(id)
    }

    /// Forgets a sender of the whole stream that has ended.
    #[allow(dead_code, reason = "only the program merges")]
    pub fn forget(&mut self, name: &[u8]) {
        self.find(ALL, name).into_iter().for_each(|id| self.remove(id));
    }

    /// Forgets the senders of a group.
    pub fn remove_scope(&mut self, scope: u32) {
        self.commit();
        while let Some(&(_, _, id)) = self.by_position.range((scope, Nanos::MIN, 0)..(scope + 1, Nanos::MIN, 0)).next()
        {
            self.remove(id);
        }
        self.moved.retain(|moved| *moved != scope);
    }

    pub fn footprint(&self) -> usize {
        self.table.footprint() + self.table.len() * INDEX_BYTES + self.heap_bytes
    }

    /// About what forgetting every sender would free.
    fn weight(&self) -> usize {
        self.table.weight() + self.table.len() * INDEX_BYTES + self.heap_bytes
    }

    fn name(&self, id: u32) -> &[u8] {
        &self.table.name(id)[size_of::<u32>()..]
    }

    fn find(&mut self, scope: u32, name: &[u8]) -> Option<u32> {
        self.key.clear();
        self.key.extend_from_slice(&scope.to_le_bytes());
        self.key.extend_from_slice(name);
        self.table.find(&self.key)
    }

    fn find_or_add(&mut self, scope: u32, name: &[u8]) -> u32 {
        self.find(scope, name).unwrap_or_else(|| {
            let (sender, standing) = (Sender::new(self.now), Standing::default());
            self.table.insert(&self.key, Filed { sender, scope, standing, keys: None, request: None })
        })
    }

    fn hosts_leave(&self) -> bool {
        self.leavers >= LEAVERS
    }

    /// The one step that visits every sender. It takes three timeouts to come again.
    fn set_leavers(&mut self, leavers: u64) {
        let did_leave = self.hosts_leave();
        self.leavers = leavers;
        if self.hosts_leave() && !did_leave {
            let awaited = self.table.ids().filter(|id| self.table[*id].standing.state.is_awaited());
            awaited.collect::<Vec<_>>().into_iter().for_each(|id| self.file(id));
        }
    }

    fn rules_of(&self, id: u32) -> Rules {
        if self.name(id) == UNMET { self.rules.for_unmet() } else { self.rules }
    }

    /// Works out how a sender stands now, and files it under that.
    fn file(&mut self, id: u32) {
        let (rules, hosts_leave, is_unmet) = (self.rules_of(id), self.hosts_leave(), self.name(id) == UNMET);
        let filed = &mut self.table[id];
        let (sender, before) = (&mut filed.sender, filed.keys.map(|_| filed.standing.state));
        let standing @ Standing { state, position, .. } = sender.stand(self.now.waited, &rules, hosts_leave);
        let alarm = match state {
            SenderState::Gone if is_unmet || rules.kind == Kind::Named => self.now.waited,
            SenderState::Gone => sender.heard.waited.saturating_add(rules.timeout).saturating_add(REMEMBERED_FOR),
            _ => standing.changes_at.min(sender.tell_at.filter(|_| state.is_awaited()).unwrap_or(Duration::MAX)),
        };
        let keys = Keys {
            position: if state.is_awaited() { position } else { Nanos::MAX },
            alarm,
            badness: words::badness(sender, standing),
            heap_bytes: sender.holds.footprint(),
        };
        let is_leaver = sender.is_steady(&rules) && rules.kind == Kind::Shippers && state == SenderState::Gone;
        let (scope, old) = (filed.scope, filed.keys.replace(keys));
        filed.standing = standing;
        self.refile(id, scope, old.zip(before), Some((keys, state)), is_unmet);
        if before.is_some_and(SenderState::is_awaited) && !is_unmet {
            match state {
                SenderState::Gone => self.tell(id, words::Cause::Timeout),
                SenderState::GivenUp => self.tell(id, words::Cause::Stuck),
                _ => {}
            }
            if is_leaver {
                self.set_leavers(self.leavers + 1);
            }
        }
    }

    fn remove(&mut self, id: u32) {
        let (Filed { scope, standing, keys, .. }, is_unmet) = (&self.table[id], self.name(id) == UNMET);
        self.refile(id, *scope, keys.map(|keys| (keys, standing.state)), None, is_unmet);
        self.table.remove(id);
        self.last = None;
    }

    /// Moves a sender in the trees and in the counts. The one that stands for the unmet is not counted, shown or forgotten.
    fn refile(
        &mut self,
        id: u32,
        scope: u32,
        old: Option<(Keys, SenderState)>,
        new: Option<(Keys, SenderState)>,
        is_unmet: bool,
    ) {
        fn replace<K: Ord>(tree: &mut BTreeSet<K>, old: Option<K>, new: Option<K>) -> bool {
            let differs = old != new;
            if differs {
                old.inspect(|old| _ = tree.remove(old));
                tree.extend(new);
            }
            differs
        }
        let [old_place, new_place] = [old, new].map(|filed| filed.map(|(keys, _)| (scope, keys.position, id)));
        if replace(&mut self.by_position, old_place, new_place) && scope != ALL {
            self.moved.push(scope);
        }
        let [old_alarm, new_alarm] = [old, new].map(|filed| filed.map(|(keys, _)| (keys.alarm, id)));
        replace(&mut self.by_alarm, old_alarm, new_alarm);
        let [old_bytes, new_bytes] = [old, new].map(|filed| filed.map_or(0, |(keys, _)| keys.heap_bytes));
        self.heap_bytes = self.heap_bytes - old_bytes + new_bytes;
        if !is_unmet {
            let [old_rank, new_rank] = [old, new].map(|filed| filed.map(|(keys, _)| (keys.badness, id)));
            replace(&mut self.by_badness, old_rank, new_rank);
            old.inspect(|(_, state)| self.by_state[*state as usize] -= 1);
            new.inspect(|(_, state)| self.by_state[*state as usize] += 1);
        }
    }
}
