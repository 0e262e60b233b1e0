//! `unique`: of the events that are surely repeats of each other, one stays.
//!
//! Equal keys are not enough for that, since `007` sorts with `7`, and one missing key with another. So events whose keys tie
//! are read again, for their [`Identity`]. Those that tie with none cost nothing more.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use super::{FieldReader, Fields};
use crate::event::{Event, OwnedEvent};
use crate::options::{Setting, Shape, Table, option};
use crate::time::Nanos;
use crate::transform::Outbox;

pub(super) const UNIQUE: Setting = option(
    "unique",
    Shape::Choice(&["first", "last"]),
    "Of the events of a group or window that repeat each other's keys, keep only this one",
);

#[derive(Clone)]
pub(crate) struct Unique {
    pub keeps_last: bool,
    keys: Arc<FieldReader>,
}

impl fmt::Debug for Unique {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if self.keeps_last { "last" } else { "first" })
    }
}

/// Two events with equal keys are repeats of each other if they have the same identity.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Identity {
    pub hash: u128,
    /// Whether the hash is of the whole event, so that it makes no difference which stays.
    is_whole: bool,
}

impl Unique {
    pub(super) fn read(table: &Table<'_>, fields: &Fields) -> Option<Unique> {
        let keeps_last = table.choice("unique", &[("first", false), ("last", true)])?;
        let keys = FieldReader::new(&Fields { keys: fields.keys.clone(), ..Fields::default() });
        Some(Unique { keeps_last, keys: Arc::new(keys) })
    }

    /// `None` for an event that is no repeat of any. `wall` is the machine's clock.
    pub(super) fn identity(&self, event: Event<'_>, wall: Nanos) -> Option<Identity> {
        let spelling = self.keys.spelling(event, wall)?;
        Some(match event.encoding().and_then(|encoding| encoding.delta_hash(event)) {
            Some(hash) => Identity { hash, is_whole: true },
            None => Identity { hash: xxhash_rust::xxh3::xxh3_128(&spelling), is_whole: false },
        })
    }
}

/// Takes events in the order of their keys, and passes on those that are no repeats.
#[derive(Default)]
pub(super) struct Deduplicator {
    key: Option<Vec<u8>>,
    /// The first event with that key, until another ties with it.
    alone: Option<OwnedEvent>,
    /// The identities of those with that key that have left.
    left: BTreeSet<u128>,
    /// Those that a later one may yet replace.
    latest: Vec<(u128, OwnedEvent)>,
}

impl Deduplicator {
    pub fn offer(&mut self, unique: &Unique, key: &[u8], event: Event<'_>, out: &mut Outbox) {
        if self.key.as_deref() != Some(key) {
            self.flush(out);
            (self.key, self.alone) = (Some(key.to_vec()), Some(event.to_owned()));
            return;
        }
        if let Some(first) = self.alone.take() {
            self.place(unique, first.as_event(), out);
        }
        self.place(unique, event, out);
    }

    fn place(&mut self, unique: &Unique, event: Event<'_>, out: &mut Outbox) {
        match unique.identity(event, out.wall) {
            Some(Identity { hash, is_whole: false }) if unique.keeps_last => {
                let replaced = self.latest.extract_if(.., |(known, _)| *known == hash);
                replaced.for_each(|(_, event)| out.drop_repeat(event.as_event()));
                self.latest.push((hash, event.to_owned()));
            }
            Some(Identity { hash, .. }) if !self.left.insert(hash) => out.drop_repeat(event),
            _ => out.emit(event),
        }
    }

    pub fn flush(&mut self, out: &mut Outbox) {
        let held = self.alone.take().into_iter().chain(self.latest.drain(..).map(|(_, event)| event));
        held.for_each(|event| out.emit(event.as_event()));
        self.key = None;
        self.left.clear();
    }
}
