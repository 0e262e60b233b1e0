//! What `sort` has in memory, as bytes: window after window, and in each the events in order of arrival.

use std::io;
use std::mem::take;
use std::ops::Range;
use std::time::Duration;

use super::Sort;
use crate::event::binary::{Get, Put};
use crate::event::{Batch, SnapshotReader, SnapshotWriter};
use crate::key::Column;
use crate::time::Nanos;

/// Events that have been read back, to become one block.
#[derive(Default)]
struct Refill {
    batch: Batch,
    keys: Column,
    windows: Vec<(Nanos, Range<usize>)>,
    arrived: Duration,
}

impl Sort {
    pub(super) fn write_snapshot(&self, out: &mut SnapshotWriter<'_>) -> io::Result<()> {
        self.watermark.save(out)?;
        out.put_len(self.counted)?;
        for (window, arrived, handles) in self.buffer.contents() {
            out.put_option(Some(window))?;
            out.put_duration(arrived)?;
            for handle in handles {
                out.put_flag(true)?;
                out.put_bytes(self.buffer.key(handle))?;
                out.put_event(self.buffer.event(handle, &mut Vec::new()).map_err(io::Error::other)?)?;
            }
            out.put_flag(false)?;
        }
        out.put_option(None)
    }

    pub(super) fn read_snapshot(&mut self, input: &mut SnapshotReader<'_>) -> io::Result<()> {
        self.watermark.load(input)?;
        self.counted = input.get_index(usize::MAX)?;
        let mut refill = Refill::default();
        while input.get_flag()? {
            let window = input.get_time()?;
            refill.arrived = input.get_duration()?;
            while input.get_flag()? {
                input.get_key_onto(&mut refill.keys.bytes)?;
                refill.keys.seal();
                refill.batch.push(input.get_event()?.as_event());
                match refill.windows.last_mut() {
                    Some((last, stretch)) if *last == window => stretch.end += 1,
                    _ => refill.windows.push((window, refill.batch.len() - 1..refill.batch.len())),
                }
                if refill.batch.is_full() {
                    self.refill(&mut refill);
                }
            }
        }
        self.refill(&mut refill);
        Ok(())
    }

    fn refill(&mut self, refill: &mut Refill) {
        refill.keys.tighten();
        self.buffer.admit(take(&mut refill.batch), take(&mut refill.keys), refill.arrived);
        refill.windows.drain(..).for_each(|(window, stretch)| self.buffer.assign(window, stretch));
        self.buffer.seal();
    }
}
