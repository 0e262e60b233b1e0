//! `unique`: of the events whose keys are all equal, one stays.

use crate::event::{Event, OwnedEvent};
use crate::options::{Setting, Shape, Table, option};
use crate::transform::Outbox;

pub(super) const UNIQUE: Setting = option(
    "unique",
    Shape::Choice(&["first", "last"]),
    "Of the events of a group or window whose keys are all equal, keep only this one",
);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Unique {
    First,
    Last,
}

impl Unique {
    pub(super) fn read(table: &Table<'_>) -> Option<Unique> {
        table.choice("unique", &[("first", Unique::First), ("last", Unique::Last)])
    }
}

/// Takes events in the order of their keys, and passes on one for each key. It holds that one until the key changes.
#[derive(Default)]
pub(super) struct Deduplicator {
    key: Vec<u8>,
    kept: Option<OwnedEvent>,
}

impl Deduplicator {
    pub fn offer(&mut self, unique: Unique, key: &[u8], event: Event<'_>, out: &mut Outbox) {
        if self.kept.is_some() && self.key == key {
            out.counts.duplicates += 1;
            if unique == Unique::First {
                return;
            }
        } else {
            self.flush(out);
            key.clone_into(&mut self.key);
        }
        self.kept = Some(event.to_owned());
    }

    pub fn flush(&mut self, out: &mut Outbox) {
        self.kept.take().inspect(|kept| out.emit(kept.as_event()));
    }
}
