//! One partition of an input, as events. It accounts for every offset on the way.

use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::{Message, Offset};

use super::client::PATIENCE;
use super::fetcher::Fetcher;
use super::reader::{self, Fetched, Reader};
use crate::event::Batch;
use crate::runtime::grouped::{Attempt, Setback};
use crate::runtime::metrics::Flow;

/// How often a partition that gives nothing is asked whether a transaction is open in it.
const LOOK_EVERY: Duration = Duration::from_secs(1);

pub(super) struct Lane {
    reader: Reader,
    /// The offset after the last record that was fetched.
    pub next: i64,
    /// Whether all that is committed has been read.
    pub is_at_end: bool,
    /// When it was last known whether a transaction hides more, what the partition's end was then, and whether one did.
    looked: Instant,
    written_end: i64,
    has_open_transaction: bool,
    flow: Arc<Flow>,
    headers: Vec<u8>,
}

impl Lane {
    /// With no `next` offset, it starts at one end of the partition.
    pub fn open(fetcher: &Fetcher, partition: u32, next: Option<i64>, at_end: bool, flow: &Arc<Flow>) -> Attempt<Lane> {
        let offsets = reader::offsets(&fetcher.consumer, &fetcher.topic, partition)?;
        let next = next.unwrap_or(if at_end { offsets.end } else { offsets.start });
        let reader = Reader::open(&fetcher.consumer, &fetcher.topic, partition, Offset::Offset(next))?;
        Ok(Lane {
            reader,
            next,
            is_at_end: false,
            looked: Instant::now(),
            written_end: offsets.end,
            has_open_transaction: false,
            flow: flow.clone(),
            headers: Vec::new(),
        })
    }

    pub fn partition(&self) -> u32 {
        self.reader.partition
    }

    /// Appends records until the batch is full, or there are none and the time has come.
    pub fn read(&mut self, until: Instant, batch: &mut Batch) -> Attempt<()> {
        let mut wait = Duration::ZERO;
        while !batch.is_full() {
            match self.fetch(wait, batch)? {
                Fetched::Record => wait = Duration::ZERO,
                Fetched::End => {}
                Fetched::OutOfRange => self.find_place()?,
                Fetched::Nothing => {
                    // librdkafka counts in whole milliseconds.
                    wait = Duration::from_millis(until.saturating_duration_since(Instant::now()).as_millis() as u64);
                    if wait.is_zero() {
                        break;
                    }
                }
            }
        }
        Ok(())
    }

    /// After a read that gave nothing: whether the partition may have records that cannot be read yet. An open transaction hides all
    /// that follow its first record, and the partition reports its end there.
    pub fn has_more(&mut self, fetcher: &Fetcher) -> bool {
        if !self.is_at_end || !fetcher.is_in_touch() {
            return true;
        }
        if self.looked.elapsed() >= LOOK_EVERY {
            let end = fetcher.written_end(self.partition()).unwrap_or(self.written_end);
            // The committed end is asked for second, so it lies before the other only if a transaction was open.
            if std::mem::replace(&mut self.written_end, end) != end || self.has_open_transaction {
                self.has_open_transaction = self.reader.offsets().is_ok_and(|committed| committed.end < end);
            }
            self.looked = Instant::now();
        }
        self.has_open_transaction
    }

    /// False if the partition has no further record before `end`.
    pub fn read_one_before(&mut self, end: i64, batch: &mut Batch) -> Attempt<bool> {
        while self.next < end {
            match self.fetch(PATIENCE, batch)? {
                Fetched::Record => return Ok(self.next <= end),
                // A broker that has just started can report an end that is too early.
                Fetched::End if self.reader.offsets()?.end >= end => {}
                Fetched::End => break,
                // What is gone may have been only a transaction's marker. If it was more, the events will differ.
                Fetched::OutOfRange => match self.reader.offsets()? {
                    offsets if offsets.start > self.next && offsets.start < end => {
                        self.next = offsets.start;
                        self.reader.seek(Offset::Offset(self.next))?;
                    }
                    _ => break,
                },
                Fetched::Nothing => {
                    return Err(Setback::Passing(format!("topic `{}` gives no records", self.reader.topic)));
                }
            }
        }
        Ok(false)
    }

    fn fetch(&mut self, wait: Duration, batch: &mut Batch) -> Attempt<Fetched> {
        let fetched = self.reader.fetch(wait, |record| {
            self.next = record.offset() + 1;
            reader::push(record, &mut self.headers, batch);
        })?;
        if fetched != Fetched::Nothing {
            self.is_at_end = fetched == Fetched::End;
        }
        if fetched == Fetched::End {
            (self.looked, self.has_open_transaction) = (Instant::now(), false);
        }
        Ok(fetched)
    }

    /// Goes on from the first offset that the partition has, and says what that means.
    fn find_place(&mut self) -> Attempt<()> {
        let (offsets, next) = (self.reader.offsets()?, self.next);
        let name = format!("partition {} of topic `{}`", self.reader.partition, self.reader.topic);
        if next + 1 == offsets.start {
            tracing::warn!(
                "offset {next} of {name} is gone; retention removed a transaction's marker, or one unread record"
            );
        } else if next < offsets.start {
            self.flow.discarded.add((offsets.start - next) as u64);
            tracing::error!(
                "offsets {next} to {} of {name} are gone; retention removed them before they were read, so keep records for longer",
                offsets.start - 1
            );
        } else if next > offsets.end {
            tracing::error!(
                "{name} ends before offset {next}, so it was made anew or lost records; it is read again from its start"
            );
        }
        if !(offsets.start..=offsets.end).contains(&next) {
            self.flow.errors.add(1);
            self.next = offsets.start;
        }
        self.reader.seek(Offset::Offset(self.next))
    }
}
