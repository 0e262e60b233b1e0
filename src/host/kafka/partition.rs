//! One partition of an input, as events. It accounts for every offset on the way.

use std::ops::Range;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::{Message, Offset};

use super::client::BROKER_TIMEOUT;
use super::fetcher::Fetcher;
use super::native::leader_epoch;
use super::options::Start;
use super::position::Place;
use super::reader::{self, Fetched, MILLISECOND, Reader};
use super::schema_registry::RETRY_PAUSE;
use super::values::{Schemas, Values};
use crate::error::Error;
use crate::event::Batch;
use crate::runtime::Supply;
use crate::runtime::grouped::{Attempt, LogError};
use crate::runtime::metrics::Flow;
use crate::time::{Nanos, SECOND, wall_clock};

/// How long after `until` records from before it are still expected.
pub(super) const STRAGGLERS: Nanos = 5 * SECOND;
/// A stretch is searched for to the partition's end, unless so many records in a row are this far past `until`.
const FAR_PAST: (u32, Nanos) = (100_000, 3600 * SECOND);

pub(super) struct Partition {
    fetcher: Arc<Fetcher>,
    reader: Reader,
    values: Values,
    /// The offset after the last record that was fetched.
    next: i64,
    /// The leader's epoch in that record, the offset at which it began, and the one before it.
    epoch: Option<i32>,
    earlier_epoch: (i64, Option<i32>),
    /// Whether the first record is still to come. That is the last one that an earlier run read, to see that the log still has it.
    is_unverified: bool,
    /// Whether all that is committed has been read.
    pub is_at_end: bool,
    /// Until when its next record waits for the schema registry.
    paused_until: Option<Instant>,
    stretch: Option<Stretch>,
    flow: Arc<Flow>,
}

/// What is read of a partition if there is an `until`.
struct Stretch {
    times: Range<Nanos>,
    /// The partition's end when `until` had passed.
    end: Option<i64>,
    /// Whether no transaction was open before that end when the reader last started, so that its next end is the true one.
    is_stable: bool,
    /// How many of the last records were far past it.
    far_past: u32,
    has_ended: bool,
}

impl Partition {
    /// With no stored place, it begins at `start`.
    pub fn open(
        fetcher: &Arc<Fetcher>,
        (topic, number): (&str, u32),
        stored: Option<Place>,
        start: Start,
        flow: &Arc<Flow>,
    ) -> Attempt<Partition> {
        let (consumer, settings) = (&fetcher.consumer, &fetcher.settings);
        let offsets = reader::offsets(consumer, topic, number)?;
        let next = match (stored, start) {
            (Some(place), _) => place.next,
            (None, Start::Earliest) => offsets.start,
            (None, Start::Latest) => offsets.end,
            (None, Start::Since(time)) => reader::offset_at(consumer, topic, number, time)?.unwrap_or(offsets.end),
        };
        let epoch = stored.and_then(|place| place.epoch);
        let is_unverified = epoch.is_some() && offsets.contains(&(next - 1));
        let since = if let Start::Since(time) = settings.start { time } else { Nanos::MIN };
        let stretch =
            |until| Stretch { times: since..until, end: None, is_stable: false, far_past: 0, has_ended: false };
        Ok(Partition {
            reader: Reader::open(consumer, topic, number, Offset::Offset(next - i64::from(is_unverified)))?,
            values: Values::new(topic, &settings.codec).map_err(Error::io("read the pattern"))?,
            next,
            epoch,
            earlier_epoch: (0, None),
            is_unverified,
            is_at_end: false,
            paused_until: None,
            stretch: settings.until.map(stretch),
            fetcher: fetcher.clone(),
            flow: flow.clone(),
        })
    }

    pub fn id(&self) -> (&str, u32) {
        (&self.reader.topic, self.reader.partition)
    }

    fn name(&self) -> String {
        format!("partition {} of topic `{}`", self.reader.partition, self.reader.topic)
    }

    /// Where it would go on.
    pub fn place(&self) -> Place {
        Place { next: self.next, epoch: self.epoch }
    }

    /// Where it would go on after a record that was fetched lately.
    pub fn place_after(&self, offset: i64) -> Place {
        let (changed_at, earlier) = self.earlier_epoch;
        Place { next: offset + 1, epoch: if offset < changed_at { earlier } else { self.epoch } }
    }

    /// Appends records until the batch is full, or there are none and the time has come.
    pub fn read(&mut self, until: Instant, schemas: &mut Schemas, batch: &mut Batch) -> Attempt<()> {
        self.look_for_end()?;
        self.paused_until.take_if(|paused_until| *paused_until <= Instant::now());
        let (mut wait, mut turns) = (Duration::ZERO, 0..100_000);
        // Records outside a stretch fill no batch, so the turns are bounded too.
        while !batch.is_full() && !self.has_ended() && turns.next().is_some() {
            let left = || until.saturating_duration_since(Instant::now());
            if self.paused_until.is_some() {
                std::thread::sleep(left());
                break;
            }
            match self.fetch(wait, schemas, batch)? {
                Fetched::Record => wait = Duration::ZERO,
                Fetched::End => {}
                Fetched::OutOfRange => self.find_place()?,
                // librdkafka counts in whole milliseconds.
                Fetched::Nothing if left().as_millis() == 0 => break,
                Fetched::Nothing => wait = Duration::from_millis(left().as_millis() as u64),
            }
        }
        Ok(())
    }

    /// What it has to come, after a read that gave nothing.
    pub fn supply(&self) -> Supply {
        match self.is_at_end && self.fetcher.is_quiet(&self.reader.topic, self.reader.partition) {
            _ if self.has_ended() => Supply::Ended,
            true => Supply::Dry,
            false => Supply::More,
        }
    }

    pub fn has_ended(&self) -> bool {
        self.stretch.as_ref().is_some_and(|own| own.has_ended || own.end.is_some_and(|end| self.next >= end))
    }

    /// A stretch ends where its partition did at `until`. The last offsets before that may be no records, but a transaction's.
    fn look_for_end(&mut self) -> Attempt<()> {
        let (topic, number) = (&self.reader.topic, self.reader.partition);
        let Some(stretch) = self.stretch.as_mut().filter(|own| wall_clock() >= own.times.end + STRAGGLERS) else {
            return Ok(());
        };
        let end = match stretch.end {
            Some(end) => end,
            None => *stretch.end.insert(reader::offsets(&self.fetcher.cluster.scout, topic, number)?.end),
        };
        stretch.has_ended |= self.is_at_end && stretch.is_stable;
        if self.is_at_end && !stretch.has_ended && self.fetcher.stable_end(topic, number) >= Some(end) {
            stretch.is_stable = true;
            self.go_to(self.next)?;
        }
        Ok(())
    }

    /// False if the partition has no further record before `end`.
    pub fn read_one_before(&mut self, end: i64, schemas: &mut Schemas, batch: &mut Batch) -> Attempt<bool> {
        let known = batch.len();
        while self.next < end && batch.len() == known {
            match self.fetch(BROKER_TIMEOUT, schemas, batch)? {
                Fetched::Record => {}
                // A broker that has just started can report an end that is too early.
                Fetched::End if self.reader.offsets()?.end >= end => {}
                Fetched::End => break,
                // What is gone may have been only a transaction's marker. If it was more, the events will differ.
                Fetched::OutOfRange => match self.reader.offsets()? {
                    offsets if offsets.start >= self.next && offsets.start < end => self.go_to(offsets.start)?,
                    _ => break,
                },
                Fetched::Nothing => return Err(LogError::Passing(format!("{} gives no records", self.name()))),
            }
        }
        Ok(batch.len() > known && self.next <= end)
    }

    /// A record that is fetched is appended, unless it was read before, lies outside the stretch, or must wait.
    fn fetch(&mut self, wait: Duration, schemas: &mut Schemas, batch: &mut Batch) -> Attempt<Fetched> {
        let (mut is_suspect, mut must_wait) = (false, false);
        let fetched = self.reader.fetch(wait, |record| {
            let epoch = Some(leader_epoch(record)).filter(|epoch| *epoch >= 0);
            if std::mem::take(&mut self.is_unverified) {
                is_suspect = epoch > self.epoch;
                if is_suspect || record.offset() < self.next {
                    return;
                }
            }
            let time = || record.timestamp().to_millis().map(|time| Nanos::from(time) * MILLISECOND);
            if self.stretch.as_mut().is_none_or(|stretch| stretch.takes(time())) {
                must_wait = self.values.push(record, schemas, &self.fetcher, batch).is_err();
            }
            if !must_wait {
                if epoch != self.epoch {
                    self.earlier_epoch = (record.offset(), std::mem::replace(&mut self.epoch, epoch));
                }
                self.next = record.offset() + 1;
            }
        })?;
        if fetched != Fetched::Nothing {
            self.is_at_end = fetched == Fetched::End;
        }
        if is_suspect {
            self.find_place()?;
        } else if must_wait {
            self.paused_until = Some(Instant::now() + RETRY_PAUSE);
            self.go_to(self.next)?;
        } else if self.stretch.as_ref().is_some_and(|stretch| stretch.far_past == FAR_PAST.0) {
            tracing::info!("{} is read up to offset {}, where it is an hour past `until`", self.name(), self.next);
            self.stretch.iter_mut().for_each(|stretch| stretch.has_ended = true);
        }
        Ok(fetched)
    }

    fn go_to(&mut self, offset: i64) -> Attempt<()> {
        (self.next, self.is_unverified, self.is_at_end) = (offset, false, false);
        self.reader.seek(Offset::Offset(offset))
    }

    /// Goes on from the first record that has not been read, when the log is not as it was, and says what has become of it.
    fn find_place(&mut self) -> Attempt<()> {
        let (offsets, next, name) = (self.reader.offsets()?, self.next, self.name());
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
        }
        let place = if next < offsets.start { offsets.start } else { self.find_cut(offsets)?.unwrap_or(next) };
        if place < next {
            tracing::error!(
                "{name} has lost records before offset {next}, as in an unclean election; it is read again from offset {place}"
            );
            self.epoch = None;
        }
        self.flow.errors.add(u64::from(place != next));
        self.go_to(place)
    }

    /// Where the log was cut, if that was before `next`. What has been written since has a later epoch, and epochs only rise.
    fn find_cut(&self, offsets: Range<i64>) -> Attempt<Option<i64>> {
        let is_shorter = offsets.end < self.next;
        // With no id, a topic that was made anew looks like one that was cut, and has epochs of its own.
        let has_id = self.fetcher.inputs().get(&self.reader.topic).is_some_and(|layout| layout.id.is_some());
        let Some(own) = self.epoch.filter(|_| has_id || !is_shorter) else {
            return Ok(is_shorter.then_some(offsets.start));
        };
        let (mut low, mut high, mut has_newer) = (offsets.start, offsets.end.min(self.next), false);
        while low < high {
            let middle = low + (high - low) / 2;
            match self.first_from(middle)? {
                Some((offset, epoch)) if epoch <= own => low = offset + 1,
                found => (high, has_newer) = (middle, has_newer || found.is_some_and(|(offset, _)| offset < self.next)),
            }
        }
        Ok((is_shorter || has_newer).then_some(high))
    }

    /// The offset and the epoch of the first record from `offset` on.
    fn first_from(&self, offset: i64) -> Attempt<Option<(i64, i32)>> {
        let mut found = None;
        self.reader.seek(Offset::Offset(offset))?;
        match self.reader.fetch(BROKER_TIMEOUT, |record| found = Some((record.offset(), leader_epoch(record))))? {
            Fetched::Record | Fetched::End => Ok(found),
            Fetched::Nothing | Fetched::OutOfRange => {
                Err(LogError::Passing(format!("{} gives no records", self.name())))
            }
        }
    }
}

impl Stretch {
    /// Whether the next record, which has this time, is part of it. One that has no time may be.
    fn takes(&mut self, time: Option<Nanos>) -> bool {
        self.far_past = if time >= Some(self.times.end + FAR_PAST.1) { self.far_past + 1 } else { 0 };
        time.is_none_or(|time| self.times.contains(&time))
    }
}
