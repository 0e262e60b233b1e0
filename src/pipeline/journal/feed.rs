//! One sink's view of the outbox.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::watch;

use super::cursor::Cursor;
use super::outbox::{Outbox, Parcel};
use super::undeliverable::Keeper;
use crate::error::Result;
use crate::event::{Batch, Event};
use crate::operator::Port;

pub(crate) struct Feed {
    outbox: Arc<Outbox>,
    pub(super) port: Port,
    /// This sink's index among those of its output.
    index: usize,
    cursor: Cursor,
    loaded: VecDeque<Parcel>,
    bell: watch::Receiver<()>,
}

impl Feed {
    pub(super) fn new(outbox: Arc<Outbox>, port: Port, index: usize, cursor: Cursor) -> Feed {
        Feed { bell: outbox.listen(port), outbox, port, index, cursor, loaded: VecDeque::new() }
    }

    /// Brings about `bytes` of waiting events into memory, and says whether there are any.
    pub fn load(&mut self, bytes: usize) -> Result<bool> {
        self.bell.mark_unchanged();
        let loaded: u64 = self.loaded.iter().map(|parcel| parcel.bytes).sum();
        let from = self.loaded.back().map_or(self.cursor.count(), |last| last.end);
        self.loaded.extend(self.outbox.take(self.port, from, (bytes as u64).saturating_sub(loaded))?);
        Ok(!self.loaded.is_empty())
    }

    /// Completes when more may be waiting than at the last [`Feed::load`].
    pub async fn more(&mut self) {
        // The outbox, which holds the sender, lives as long as this feed.
        self.bell.changed().await.ok();
    }

    /// The loaded events that are not confirmed, in order.
    pub fn events(&self) -> impl Iterator<Item = Event<'_>> + Send {
        self.runs().flat_map(|(parcel, from)| {
            parcel
                .batch
                .iter()
                .flat_map(move |batch| ((from - parcel.first) as usize..batch.len()).map(|index| batch.event(index)))
        })
    }

    /// Each loaded parcel, with the number of its first event that is still to be sent.
    fn runs(&self) -> impl Iterator<Item = (&Parcel, u64)> + Send {
        self.loaded.iter().scan(self.cursor.count(), |from, parcel| {
            Some((parcel, std::mem::replace(from, parcel.end).max(parcel.first)))
        })
    }

    /// Durably notes that the sink has the first `count` of [`Feed::events`].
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
        self.outbox.confirm(self.port, self.index, until)
    }

    /// Keeps all that waits as undeliverable. Gives how many events that was.
    pub(super) fn set_aside(&mut self, keeper: &mut Keeper) -> Result<usize> {
        const AT_ONCE: usize = 4 << 20;
        let mut total = 0;
        while self.load(AT_ONCE)? {
            let events: Batch = self.events().collect();
            keeper.keep(&events)?;
            self.confirm(events.len())?;
            total += events.len();
        }
        Ok(total)
    }

    /// Takes this sink out of the outbox. It must be the last of its output.
    pub(super) fn retire(self) -> Result<()> {
        self.outbox.retire(self.port, self.index)
    }
}
