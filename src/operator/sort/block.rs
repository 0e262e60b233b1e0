//! The events that one batch brought to a sort, with their keys.

use std::time::Duration;

use crate::error::Result;
use crate::event::prefetch::{prefetch, prefetch_line};
use crate::event::{Batch, Event, Positions};
use crate::key::Column;

pub(super) enum Events {
    InMemory(Batch),
    InFile(Positions),
}

impl Default for Events {
    fn default() -> Events {
        Events::InMemory(Batch::new())
    }
}

#[derive(Default)]
pub(super) struct Block {
    pub events: Events,
    pub keys: Column,
    pub arrived: Duration,
    /// How many stretches lie in it, and one more while it is being fed.
    pub uses: usize,
}

impl Block {
    pub fn footprint(&self) -> usize {
        self.keys.footprint()
            + match &self.events {
                Events::InMemory(batch) => batch.own_footprint(),
                Events::InFile(positions) => positions.footprint(),
            }
    }

    /// Gives up the events' bytes if their file has them too, and returns how many those are.
    pub fn leave_in_file(&mut self) -> usize {
        let Events::InMemory(batch) = &mut self.events else { return 0 };
        let (Some(positions), len) = (batch.positions.take(), batch.data.len()) else { return 0 };
        self.events = Events::InFile(*positions);
        len
    }

    #[inline(always)]
    pub fn prefetch_position(&self, index: usize) {
        match &self.events {
            Events::InMemory(batch) => prefetch(&batch.spans[index]),
            Events::InFile(positions) => positions.prefetch_position(index),
        }
    }

    #[inline(always)]
    pub fn prefetch_page(&self, index: usize) {
        match &self.events {
            Events::InMemory(batch) => {
                prefetch_line(batch.data.as_ptr().wrapping_add(batch.spans[index].start as usize))
            }
            Events::InFile(positions) => positions.prefetch_page(index),
        }
    }

    #[inline(always)]
    pub fn prefetch_bytes(&self, index: usize) {
        match &self.events {
            Events::InMemory(batch) => prefetch(batch.event(index).bytes),
            Events::InFile(positions) => positions.prefetch_bytes(index),
        }
    }

    /// An event that was left in its file is read into `room`.
    #[inline(always)]
    pub fn event<'a>(&'a self, index: usize, room: &'a mut Vec<u8>) -> Result<Event<'a>> {
        match &self.events {
            Events::InMemory(batch) => Ok(batch.event(index)),
            Events::InFile(positions) => positions.fetch(index, room),
        }
    }
}
