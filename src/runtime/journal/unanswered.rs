//! Requests that are in the journal while their sender may not know it, and so may send them again.
//!
//! Such a request is known by its bytes. But a sender may also mean to send the same bytes twice, and a repeat is better than a
//! loss. So bytes that have come twice already, or that hold no time or id, are always added.

use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use foldhash::HashSet;

use crate::event::Batch;
use crate::event::binary::{Get, Put};
use crate::runtime::Connection;

/// Senders retry far sooner. Later than this, the same bytes are more likely to be new events.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const MOST_REMEMBERED: usize = 1 << 16;
const MOST_SEEN: usize = 1 << 12;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Fingerprint(u128);

impl Fingerprint {
    pub fn of(batch: &Batch) -> Fingerprint {
        // The same body to another path is another request.
        let path = batch.iter().next().and_then(|event| event.request_path());
        let seed = path.map_or(0, |path| xxhash_rust::xxh3::xxh3_64(path.as_bytes()));
        Fingerprint(xxhash_rust::xxh3::xxh3_128_with_seed(&batch.data, seed))
    }

    pub(super) fn put_all(out: &mut dyn Write, all: &[Fingerprint]) -> io::Result<()> {
        out.put_len(all.len())?;
        all.iter().try_for_each(|fingerprint| out.write_all(&fingerprint.0.to_le_bytes()))
    }

    pub(super) fn get_all(from: &mut dyn Read) -> io::Result<Vec<Fingerprint>> {
        from.get_list(|from| from.get_array().map(u128::from_le_bytes).map(Fingerprint))
    }
}

/// Held by whoever is to answer a request. Dropping it unused says that the sender is gone.
pub(crate) struct Promise(Fate);

/// What becomes of the answer to a request.
#[derive(Clone, Default)]
pub(crate) struct Fate {
    /// When it was given, or `None` if it never will be. Unset while the sender waits.
    answered: Arc<OnceLock<Option<Instant>>>,
    connection: Connection,
}

impl Fate {
    fn is_lost(&self) -> bool {
        self.answered.get() == Some(&None) || self.connection.is_broken()
    }
}

impl Promise {
    pub fn new(connection: Connection) -> (Promise, Fate) {
        let fate = Fate { answered: Arc::default(), connection };
        (Promise(fate.clone()), fate)
    }

    pub fn keep(self) {
        self.0.answered.get_or_init(|| Some(Instant::now()));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.0.answered.get_or_init(|| None);
    }
}

/// What a request is, going by its bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Admission {
    /// The request is new. It is added, and noted in its step, to be known if it comes again.
    First,
    /// Its events are in the journal already.
    Repeat,
    /// These bytes have come before, and are added all the same.
    Again,
}

#[derive(Clone, Default)]
pub(crate) struct Unanswered {
    awaited: Vec<(Fingerprint, Fate)>,
    /// Oldest first, each with the waiting clock at which it was given up.
    abandoned: Vec<(Fingerprint, Duration)>,
    /// Those that have left the two lists since the last [`Unanswered::settle`].
    settled: Vec<Fingerprint>,
    /// The requests that have come lately, and those before them. When the first set is full, it takes the place of the second.
    seen: [HashSet<Fingerprint>; 2],
}

impl Unanswered {
    /// Notes a request. `has_time_or_id` is asked only of one that may be a repeat.
    pub fn admit(&mut self, request: Fingerprint, fate: Fate, has_time_or_id: impl FnOnce() -> bool) -> Admission {
        let has_come = self.see(request);
        let was_lost = match take(&mut self.awaited, |(known, _)| *known == request) {
            Some((_, fate)) => fate.is_lost(),
            None if take(&mut self.abandoned, |(known, _)| *known == request).is_some() => true,
            None if has_come => return Admission::Again,
            None => {
                self.awaited.push((request, fate));
                return Admission::First;
            }
        };
        self.settled.push(request);
        if was_lost && has_time_or_id() { Admission::Repeat } else { Admission::Again }
    }

    /// Says whether these bytes have come lately.
    fn see(&mut self, request: Fingerprint) -> bool {
        let [recent, older] = &mut self.seen;
        if recent.len() >= MOST_SEEN {
            *older = std::mem::take(recent);
        }
        !recent.insert(request) || older.contains(&request)
    }

    /// Takes back requests that were admitted as the first of their kind but could not be journaled.
    pub fn retract(&mut self, requests: &[Fingerprint]) {
        self.awaited.retain(|(request, _)| !requests.contains(request));
        self.abandoned.retain(|(request, _)| !requests.contains(request));
        self.seen.iter_mut().for_each(|seen| requests.iter().for_each(|request| _ = seen.remove(request)));
    }

    /// Gives up on all answers that are on their way, since their senders may have stopped waiting.
    pub fn abandon_all(&mut self, waited: Duration) {
        self.abandoned.extend(self.awaited.drain(..).map(|(request, _)| (request, waited)));
    }

    /// Takes out the requests that will not come again: those answered by `answered_by`, and those given up long ago.
    pub fn settle(&mut self, answered_by: Instant, waited: Duration) -> Vec<Fingerprint> {
        let mut settled = std::mem::take(&mut self.settled);
        self.awaited.retain(|(request, fate)| {
            match fate.answered.get() {
                _ if fate.is_lost() => self.abandoned.push((*request, waited)),
                Some(Some(answered)) if *answered <= answered_by => settled.push(*request),
                _ => return true,
            }
            false
        });
        let expired = self.abandoned.partition_point(|(_, since)| waited.saturating_sub(*since) >= REMEMBERED_FOR);
        let forgotten = expired.max(self.abandoned.len().saturating_sub(MOST_REMEMBERED));
        settled.extend(self.abandoned.drain(..forgotten).map(|(request, _)| request));
        settled
    }

    /// Follows a step of an earlier process, whose senders are all gone.
    pub(super) fn replay(&mut self, requests: &[Fingerprint], settled: &[Fingerprint], waited: Duration) {
        for request in requests {
            self.see(*request);
            self.abandoned.push((*request, waited));
        }
        for request in settled {
            take(&mut self.abandoned, |(known, _)| known == request);
        }
    }

    pub(super) fn all(&self) -> Vec<Fingerprint> {
        self.abandoned
            .iter()
            .map(|(request, _)| *request)
            .chain(self.awaited.iter().map(|(request, _)| *request))
            .collect()
    }
}

/// Removes the first item that is `wanted`.
fn take<T>(items: &mut Vec<T>, wanted: impl FnMut(&T) -> bool) -> Option<T> {
    items.iter().position(wanted).map(|index| items.remove(index))
}
