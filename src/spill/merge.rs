//! Reads several runs as one.

use std::mem::take;

use super::{HEADER_LEN, Run, Tournament};
use crate::error::Result;
use crate::event::{Event, Origin};
use crate::key::{PREFIX_LEN, prefix};
use crate::prefetch::prefetch;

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
    /// The prefix of the head's key, and the greatest there is once the cursor has ended.
    prefix: u128,
    has_ended: bool,
}

impl Cursor {
    fn new(mut run: Run, bound: u128, io_buffer: usize) -> Result<Cursor> {
        let buffer = take(&mut run.memory);
        let (filled, origin) = (buffer.len(), Origin::default());
        let mut cursor = Cursor {
            run,
            buffer,
            at: 0,
            filled,
            io_buffer,
            key_len: 0,
            event_len: 0,
            origin,
            prefix: 0,
            has_ended: false,
        };
        cursor.read_head(bound).map(|()| cursor)
    }

    #[inline]
    fn read_head(&mut self, bound: u128) -> Result<()> {
        self.has_ended = self.run.records == 0;
        if !self.has_ended {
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
        self.prefix = if self.has_ended { u128::MAX } else { self.run.first };
        Ok(())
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
        let extent = &mut self.run.extent;
        let more = (extent.end - extent.start).min((size - self.filled) as u64) as usize;
        if let Some(file) = &self.run.file {
            file.read(extent.start, &mut self.buffer[self.filled..][..more])?;
        }
        extent.start += more as u64;
        self.filled += more;
        Ok(())
    }

    #[inline]
    fn key(&self) -> &[u8] {
        &self.buffer[self.at + HEADER_LEN..][..self.key_len]
    }
}

/// Ties go to the earlier run, which keeps a sort stable.
#[inline(always)]
fn precedes(cursors: &[Cursor], a: usize, b: usize) -> bool {
    let (first, second) = (&cursors[a], &cursors[b]);
    if first.prefix != second.prefix {
        return first.prefix < second.prefix;
    }
    !first.has_ended && (second.has_ended || (first.key(), a) < (second.key(), b))
}

pub(crate) struct Merge {
    cursors: Vec<Cursor>,
    tournament: Tournament,
    /// It ends before the first key whose prefix is above this.
    bound: u128,
}

impl Merge {
    pub(super) fn new(runs: Vec<Run>, bound: u128, io_buffer: usize) -> Result<Merge> {
        let cursors = runs.into_iter().map(|run| Cursor::new(run, bound, io_buffer)).collect::<Result<Vec<_>>>()?;
        Ok(Merge { tournament: Tournament::new(cursors.len(), |a, b| precedes(&cursors, a, b)), cursors, bound })
    }

    /// The least record's key and event.
    #[inline]
    pub fn peek(&self) -> Option<(&[u8], Event<'_>)> {
        let cursor = Some(&self.cursors[self.tournament.winner()?]).filter(|cursor| !cursor.has_ended)?;
        let (key, rest) = cursor.buffer[cursor.at + HEADER_LEN..].split_at(cursor.key_len);
        Some((key, Event { bytes: &rest[..cursor.event_len], origin: cursor.origin, inputs: None }))
    }

    /// Moves past the record that [`Merge::peek`] gave.
    #[inline]
    pub fn advance(&mut self) -> Result<()> {
        let Some(cursor) = self.tournament.winner().map(|winner| &mut self.cursors[winner]) else { return Ok(()) };
        cursor.at += HEADER_LEN + cursor.key_len + cursor.event_len;
        cursor.run.records -= 1;
        cursor.read_head(self.bound)?;
        self.tournament.replay(|a, b| precedes(&self.cursors, a, b));
        Ok(())
    }

    /// What is left of each run.
    pub(super) fn remainders(self) -> impl Iterator<Item = Run> {
        self.cursors.into_iter().map(|Cursor { mut run, buffer, at, filled, .. }| {
            match run.file {
                Some(_) => run.extent.start -= (filled - at) as u64,
                None => run.memory = buffer[at..filled].to_vec(),
            }
            run
        })
    }
}
