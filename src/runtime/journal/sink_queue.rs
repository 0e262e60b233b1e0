//! One sink's view of the pending output.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::watch;

use super::cursor::Cursor;
use super::pending::{Parcel, PendingOutput};
use super::undeliverable::DeadLetterWriter;
use crate::error::Result;
use crate::event::Batch;
use crate::runtime::Request;
use crate::transform::Port;

/// A partition among very many may still load this much for a request.
const LEAST_REQUEST: usize = 512 << 10;

pub(crate) struct SinkQueue {
    pending: Arc<PendingOutput>,
    pub(super) port: Port,
    /// This sink's index among those of its output.
    index: usize,
    cursor: Cursor,
    loaded: VecDeque<Parcel>,
    bell: watch::Receiver<()>,
}

impl SinkQueue {
    pub(super) fn new(pending: Arc<PendingOutput>, port: Port, index: usize, cursor: Cursor) -> SinkQueue {
        SinkQueue { bell: pending.listen(port), pending, port, index, cursor, loaded: VecDeque::new() }
    }

    /// Brings about `bytes` of waiting events into memory, or as many as may wait there, and says whether there are any.
    pub fn load(&mut self, bytes: usize) -> Result<bool> {
        let bytes = bytes.clamp(1, self.pending.memory_limit.max(LEAST_REQUEST));
        self.bell.mark_unchanged();
        let loaded: u64 = self.loaded.iter().map(|parcel| parcel.bytes).sum();
        let from = self.loaded.back().map_or(self.cursor.count(), |last| last.end);
        self.loaded.extend(self.pending.take(self.port, from, (bytes as u64).saturating_sub(loaded))?);
        Ok(!self.loaded.is_empty())
    }

    /// How many events of its output the sink has confirmed, in all runs.
    pub fn confirmed(&self) -> u64 {
        self.cursor.count()
    }

    /// Completes when more may be waiting than at the last [`SinkQueue::load`].
    pub async fn more(&mut self) {
        // The pending output, which holds the sender, lives as long as this queue.
        self.bell.changed().await.ok();
    }

    /// The loaded events that are not confirmed, in order.
    pub fn waiting(&self) -> Request<'_> {
        let mut waiting = Request::default();
        for (parcel, from) in self.runs() {
            parcel.batch.iter().for_each(|batch| waiting.push(batch, (from - parcel.first) as usize..batch.len()));
        }
        waiting
    }

    /// Each loaded parcel, with the number of its first event that is still to be sent.
    fn runs(&self) -> impl Iterator<Item = (&Parcel, u64)> + Send {
        self.loaded.iter().scan(self.cursor.count(), |from, parcel| {
            Some((parcel, std::mem::replace(from, parcel.end).max(parcel.first)))
        })
    }

    /// Durably notes that the sink has the first `count` of [`SinkQueue::waiting`].
    pub fn confirm(&mut self, count: usize) -> Result<()> {
        let (mut left, mut until) = (count as u64, self.cursor.count());
        for (parcel, from) in self.runs() {
            if left == 0 {
                break;
            }
            until = parcel.end.min(from + left);
            left -= until - from;
        }
        self.cursor.set(until)?;
        while self.loaded.pop_front_if(|parcel| parcel.end <= until).is_some() {}
        self.pending.confirm(self.port, self.index, until)
    }

    /// Keeps all that waits as undeliverable. Gives how many events that was.
    pub(super) fn set_aside(&mut self, dead_letters: &mut DeadLetterWriter) -> Result<usize> {
        const AT_ONCE: usize = 4 << 20;
        let mut total = 0;
        while self.load(AT_ONCE)? {
            let events: Batch = self.waiting().events().collect();
            dead_letters.keep(&events)?;
            self.confirm(events.len())?;
            total += events.len();
        }
        Ok(total)
    }

    /// Takes this sink out of the pending output. It must be the last of its output.
    pub(super) fn retire(self) -> Result<()> {
        self.pending.retire(self.port, self.index)
    }
}
