//! The stateless half of an operator: all the parsing, done a batch at a time.

use std::iter::Peekable;
use std::ops::Range;
use std::vec;

use super::Outbox;
use super::hints::Watched;
use crate::error::Result;
use crate::event::{Batch, Event, Problem};
use crate::key::Column;
use crate::time::{Nanos, Years};

pub(crate) trait Extract: Send + Sync {
    /// `wall` is the machine's clock.
    fn extract(&self, batch: &Batch, wall: Nanos, years: &mut Years) -> Extracted;

    /// The paths to warn of if they look mistaken, in the order of [`Extracted::seen`].
    fn watched(&self) -> Vec<Watched>;

    /// The name of one event's sender, for a message. It is empty if senders are not told apart.
    fn sender_of(&self, _event: Event<'_>) -> Vec<u8> {
        Vec::new()
    }

    /// A key from an older snapshot, as it is written today. What follows the key stays as it is.
    fn renew_key(&self, stored: &[u8]) -> Vec<u8> {
        stored.to_vec()
    }

    /// Whether it fills [`Extracted::rewritten`], from which the next transform can then work ahead.
    fn rewrites(&self) -> bool {
        false
    }
}

/// Why an event is not for the operator to place.
#[derive(Debug)]
pub(crate) enum Skip {
    Bypass,
    /// The event is a tombstone. It has no fields to go by, and is passed on all the same, since it deletes its key.
    Tombstone,
    Bad(Problem),
}

#[derive(Debug)]
pub(crate) struct Unread {
    pub count: u64,
    /// The event of the first one, and what is wrong with it.
    pub index: usize,
    pub problem: Problem,
}

/// What was read from a batch. A column that is in use has an item for every event, skipped ones too.
#[derive(Debug, Default)]
pub(crate) struct Extracted {
    pub keys: Column,
    pub groups: Column,
    /// The values of `aggregate_by`.
    pub labels: Column,
    /// The name of each event's sender, where senders are told apart.
    pub senders: Column,
    /// The address and the length of the resource that the last of those was made of.
    pub last_resource: (usize, usize),
    pub times: Vec<Nanos>,
    pub ends: Vec<Nanos>,
    /// For each event, each aggregated value as an encoded number or time, or 0 for null.
    pub amounts: Vec<u128>,
    pub skips: Vec<(usize, Skip)>,
    /// The values that an aggregate could not read.
    pub unread: Option<Unread>,
    /// What has been seen at each watched path.
    pub seen: Vec<super::hints::Seen>,
    pub rewritten: Batch,
    /// How many events had been rewritten before each of `skips`.
    pub cuts: Vec<usize>,
}

/// A place in a batch. It deals with skipped events as it passes them, so that those keep their turn.
#[derive(Debug)]
pub(crate) struct BatchCursor {
    left: Range<usize>,
    skips: Peekable<vec::IntoIter<(usize, Skip)>>,
}

impl Default for BatchCursor {
    fn default() -> BatchCursor {
        BatchCursor::new(0, &mut Extracted::default())
    }
}

impl BatchCursor {
    pub fn new(len: usize, extracted: &mut Extracted) -> BatchCursor {
        BatchCursor { left: 0..len, skips: std::mem::take(&mut extracted.skips).into_iter().peekable() }
    }

    /// The next event's index, and why it is skipped, if it is.
    #[inline]
    pub fn next(&mut self) -> Option<(usize, Option<Skip>)> {
        let index = self.left.next()?;
        Some((index, self.skips.next_if(|(at, _)| *at == index).map(|(_, skip)| skip)))
    }

    /// The next event to place. `None` if there is no more, or if skipped events have filled the outbox.
    #[inline(always)]
    pub fn next_good(&mut self, batch: &Batch, out: &mut Outbox) -> Result<Option<usize>> {
        while !out.is_full() {
            match self.next() {
                Some((index, Some(skip))) => out.skip(batch.event(index), skip)?,
                other => return Ok(other.map(|(index, _)| index)),
            }
        }
        Ok(None)
    }

    /// The events up to the next that is skipped.
    #[inline]
    pub fn good_stretch(&mut self) -> Range<usize> {
        self.left.start..self.skips.peek().map_or(self.left.end, |(at, _)| *at)
    }

    /// Moves past the first events of [`BatchCursor::good_stretch`].
    #[inline]
    pub fn pass(&mut self, events: usize) {
        self.left.start += events;
    }

    pub fn is_done(&self) -> bool {
        self.left.is_empty()
    }
}
