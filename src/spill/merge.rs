//! Reads several runs as one.

use std::mem::take;
use std::sync::Arc;

use super::{HEADER_LEN, Run, Tournament};
use crate::error::Result;
use crate::event::prefetch::prefetch;
use crate::event::{Contexts, Event, Origin};
use crate::key::{PREFIX_LEN, prefix};

/// A window may hold few records of a run, so reads start this small, and double.
const FIRST_READ: usize = 4 << 10;

struct Cursor {
    run: Run,
    buffer: Vec<u8>,
    /// The unread part of the buffer, which starts with the head record.
    at: usize,
    filled: usize,
    io_buffer: usize,
    key_len: usize,
    event_len: usize,
    origin: Origin,
    has_ended: bool,
}

impl Cursor {
    fn new(mut run: Run, bound: u128, io_buffer: usize) -> Result<Cursor> {
        let buffer = take(&mut run.memory);
        let (filled, origin) = (buffer.len(), Origin::default());
        let mut cursor =
            Cursor { run, buffer, at: 0, filled, io_buffer, key_len: 0, event_len: 0, origin, has_ended: false };
        cursor.read_head(bound).map(|()| cursor)
    }

    #[inline(always)]
    fn read_head(&mut self, bound: u128) -> Result<()> {
        self.has_ended = self.run.records == 0;
        if self.has_ended {
            self.run.extents.clear();
        } else {
            let header = self.need(HEADER_LEN)?.first_chunk().map_or(0, |header| u128::from_le_bytes(*header));
            (self.key_len, self.event_len) = (header as u32 as usize, (header >> 32) as u32 as usize);
            self.origin = Origin((header >> 64) as u64);
            let key_len = self.key_len;
            let body = &self.need(HEADER_LEN + key_len + self.event_len)?[HEADER_LEN..];
            self.run.first = match body.first_chunk() {
                Some(chunk) if key_len < PREFIX_LEN => u128::from_be_bytes(*chunk) & !(u128::MAX >> (8 * key_len)),
                Some(chunk) => u128::from_be_bytes(*chunk),
                None => prefix(&body[..key_len]),
            };
            self.has_ended = self.run.first > bound;
            // Many runs' buffers outgrow the cache. This asks for the record, and for the next one's header and key.
            let wanted = 2 * (HEADER_LEN + key_len) + self.event_len;
            prefetch(&self.buffer[self.at..self.filled.min(self.at + wanted)]);
        }
        Ok(())
    }

    #[inline]
    fn prefix(&self) -> u128 {
        if self.has_ended { u128::MAX } else { self.run.first }
    }

    /// The unread bytes, of which there are then at least `len`.
    #[inline]
    fn need(&mut self, len: usize) -> Result<&[u8]> {
        if self.filled - self.at < len {
            self.refill(len)?;
        }
        Ok(&self.buffer[self.at..self.filled])
    }

    #[cold]
    fn refill(&mut self, len: usize) -> Result<()> {
        self.buffer.copy_within(self.at..self.filled, 0);
        (self.at, self.filled) = (0, self.filled - self.at);
        let size = (2 * self.buffer.len()).max(FIRST_READ).min(self.io_buffer).max(len);
        self.buffer.reserve_exact(size.saturating_sub(self.buffer.len()));
        self.buffer.resize(size, 0);
        // No record spans two extents, so a spent one has left nothing in the buffer.
        self.run.extents.pop_front_if(|extent| extent.len() == 0);
        if let Some(extent) = self.run.extents.front_mut() {
            self.filled += extent.take(&mut self.buffer[self.filled..])?;
        }
        Ok(())
    }

    #[inline]
    fn key(&self) -> &[u8] {
        &self.buffer[self.at + HEADER_LEN..][..self.key_len]
    }
}

/// Ties go to the earlier run, which keeps a sort stable.
fn precedes(cursors: &[Cursor], a: usize, b: usize) -> bool {
    let (first, second) = (&cursors[a], &cursors[b]);
    !first.has_ended && (second.has_ended || (first.key(), a) < (second.key(), b))
}

pub(crate) struct Merge {
    cursors: Vec<Cursor>,
    contexts: Arc<Contexts>,
    tournament: Tournament,
    /// The merge ends before the first key whose prefix is above this.
    bound: u128,
}

impl Merge {
    pub(super) fn new(runs: Vec<Run>, contexts: Arc<Contexts>, bound: u128, io_buffer: usize) -> Result<Merge> {
        let cursors = runs.into_iter().map(|run| Cursor::new(run, bound, io_buffer)).collect::<Result<Vec<_>>>()?;
        let tournament = Tournament::new(cursors.iter().map(Cursor::prefix), |a, b| precedes(&cursors, a, b));
        Ok(Merge { cursors, contexts, tournament, bound })
    }

    /// The least record's key and event.
    #[inline]
    pub fn peek(&self) -> Option<(&[u8], Event<'_>)> {
        let cursor = Some(&self.cursors[self.tournament.winner()?]).filter(|cursor| !cursor.has_ended)?;
        let (key, rest) = cursor.buffer[cursor.at + HEADER_LEN..].split_at(cursor.key_len);
        Some((key, self.contexts.event(&rest[..cursor.event_len], cursor.origin)))
    }

    /// Moves past the record that [`Merge::peek`] gave.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some(cursor) = self.tournament.winner().map(|winner| &mut self.cursors[winner]) else { return Ok(()) };
        cursor.at += HEADER_LEN + cursor.key_len + cursor.event_len;
        cursor.run.records -= 1;
        cursor.read_head(self.bound)?;
        self.tournament.replay(cursor.prefix(), |a, b| precedes(&self.cursors, a, b));
        Ok(())
    }

    /// What is left of each run.
    pub(super) fn remainders(self) -> impl Iterator<Item = Run> {
        self.cursors.into_iter().map(|Cursor { mut run, buffer, at, filled, .. }| {
            match run.extents.front_mut() {
                Some(extent) => extent.range.start -= (filled - at) as u64,
                None => run.memory = buffer[at..filled].to_vec(),
            }
            run
        })
    }
}
