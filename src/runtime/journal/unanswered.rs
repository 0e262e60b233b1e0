//! Requests that are in the journal while their sender may not know it, and so may send them again.

use std::io::{self, Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use crate::event::Batch;
use crate::event::binary::{Get, Put};

/// Senders retry far sooner. Later than this, the same bytes are more likely to be new events.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
const MOST_REMEMBERED: usize = 1 << 16;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Fingerprint(u128);

impl Fingerprint {
    pub fn of(batch: &Batch) -> Fingerprint {
        Fingerprint(xxhash_rust::xxh3::xxh3_128(&batch.data))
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

/// When a request was answered, or `None` if it never will be. Unset while the sender waits.
#[derive(Clone, Default)]
pub(crate) struct Fate(Arc<OnceLock<Option<Instant>>>);

impl Promise {
    pub fn new() -> (Promise, Fate) {
        let fate = Fate::default();
        (Promise(fate.clone()), fate)
    }

    pub fn keep(self) {
        self.0.0.get_or_init(|| Some(Instant::now()));
    }
}

impl Drop for Promise {
    fn drop(&mut self) {
        self.0.0.get_or_init(|| None);
    }
}

#[derive(Clone, Default)]
pub(crate) struct Unanswered {
    awaited: Vec<(Fingerprint, Fate)>,
    /// Oldest first, each with the waiting clock at which it was given up.
    abandoned: Vec<(Fingerprint, Duration)>,
}

impl Unanswered {
    /// Notes a request, and says whether it is new. If not, it is the repeat of one that was never answered, and stands in for it.
    pub fn admit(&mut self, request: Fingerprint, fate: Fate) -> bool {
        let is_new = !take(&mut self.abandoned, |(known, _)| *known == request)
            && !take(&mut self.awaited, |(known, fate)| *known == request && fate.0.get() == Some(&None));
        self.awaited.push((request, fate));
        is_new
    }

    /// Takes back requests that were admitted as new but could not be journaled.
    pub fn retract(&mut self, requests: &[Fingerprint]) {
        for request in requests {
            if let Some(index) = self.awaited.iter().rposition(|(awaited, _)| awaited == request) {
                self.awaited.remove(index);
            }
        }
    }

    /// Takes out the requests that will not come again: those answered by `answered_by`, and those given up long ago.
    pub fn settle(&mut self, answered_by: Instant, waited: Duration) -> Vec<Fingerprint> {
        let mut settled = Vec::new();
        self.awaited.retain(|(request, fate)| {
            match fate.0.get() {
                Some(None) => self.abandoned.push((*request, waited)),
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
        self.abandoned.extend(requests.iter().map(|request| (*request, waited)));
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

/// Removes the first item that is `wanted`, and says whether there was one.
fn take<T>(items: &mut Vec<T>, wanted: impl FnMut(&T) -> bool) -> bool {
    items.iter().position(wanted).map(|index| items.remove(index)).is_some()
}
