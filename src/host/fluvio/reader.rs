//! Reads one partition from its checkpoint, and accounts for every offset on the way.

use std::borrow::Cow;
use std::ops::Range;
use std::time::{Duration, Instant};

use fluvio::dataplane::link::ErrorCode;
use fluvio::dataplane::record::BATCH_PREAMBLE_SIZE;
use fluvio_spu_schema::Isolation;

use super::checkpoint::{Checkpoint, Mark};
use super::leader::{Leader, Stored};
use super::options::Topic;
use super::wire;
use crate::event::Batch;
use crate::event::record::Record;
use crate::runtime::Intake;

const FETCH_SIZE: i32 = 1 << 20;
/// Enough for a batch's header.
const PEEK_SIZE: i32 = 128;
/// The most that one compressed batch may expand to.
const MAX_BATCH_SIZE: usize = 512 << 20;
/// Events beyond this wait for the next fetch.
const ENOUGH: usize = 16 << 20;
/// After a longer pause the topic may have been made anew, and grown past the checkpoint.
const TRUSTED_FOR: Duration = Duration::from_secs(1);

pub(super) struct Reader {
    topic: Topic,
    partition: u32,
    intake: Intake,
    checkpoint: Checkpoint,
    link: Option<Link>,
}

/// A connection, and what has been learnt on it.
struct Link {
    leader: Leader,
    /// The end of what is committed, as last heard.
    end: i64,
    /// When the checkpoint was last known to fit the log.
    trusted: Option<Instant>,
}

impl Reader {
    pub fn new(topic: Topic, partition: u32, checkpoint: Checkpoint, intake: Intake) -> Reader {
        Reader { topic, partition, intake, checkpoint, link: None }
    }

    pub fn name(&self) -> String {
        format!("topic {}, partition {}", self.topic.name, self.partition)
    }

    pub fn position(&self) -> Vec<u8> {
        self.checkpoint.to_bytes()
    }

    /// The next records, if any have come. After an error, the next call connects anew.
    pub async fn read(&mut self) -> Result<Batch, String> {
        let mut link = match self.link.take() {
            Some(link) => link,
            None => Link { leader: Leader::connect(&self.topic, self.partition).await?, end: 0, trusted: None },
        };
        let next = self.find_place(&mut link).await?;
        let events = if next < link.end { self.fetch(&mut link, next).await? } else { Batch::new() };
        self.link = Some(link);
        Ok(events)
    }

    /// The offset to read next, checked against the log whenever there is a reason for doubt.
    async fn find_place(&mut self, link: &mut Link) -> Result<i64, String> {
        let trusted = link.trusted.is_some_and(|since| since.elapsed() < TRUSTED_FOR);
        link.trusted = Some(Instant::now());
        let known = self.checkpoint.next.filter(|_| trusted);
        if let Some(next) = known.filter(|next| *next < link.end) {
            return Ok(next);
        }
        let offsets = link.leader.offsets().await?;
        let has_shrunk = offsets.end < std::mem::replace(&mut link.end, offsets.end);
        match known {
            Some(next) if !has_shrunk && next >= offsets.start => Ok(next),
            _ => self.verify(&mut link.leader, offsets).await,
        }
    }

    async fn verify(&mut self, leader: &mut Leader, offsets: Range<i64>) -> Result<i64, String> {
        let reached = self.checkpoint.next;
        let mut checkpoint = self.checkpoint.clone();
        while let Some(mark) = checkpoint.last_mark().filter(|mark| mark.end > offsets.start) {
            if still_has(leader, mark, &offsets).await? {
                break;
            }
            checkpoint.retreat();
        }
        let next = checkpoint.last_mark().map_or(offsets.start, |mark| mark.end.max(offsets.start));
        if checkpoint.next != Some(next) {
            checkpoint.restart_at(next);
        }
        match reached {
            Some(reached) if reached < next => self.report_gone(reached..next),
            Some(reached) if reached > next => {
                self.intake.flow.errors.add(1);
                tracing::error!(
                    "{}: the records before offset {reached} are not the ones that were read; the topic was made anew, \
                     or the broker lost its last writes. Reading on from offset {next}, so some records may come twice",
                    self.name()
                );
            }
            _ => {}
        }
        self.checkpoint = checkpoint;
        Ok(next)
    }

    async fn fetch(&mut self, link: &mut Link, mut next: i64) -> Result<Batch, String> {
        let mut answer = link.leader.fetch(next, FETCH_SIZE, Isolation::ReadCommitted).await?;
        if let Some(cut) = answer.records.batches.first().filter(|first| !first.validate_decoding()) {
            let whole = cut.batch_len.saturating_add(BATCH_PREAMBLE_SIZE as i32);
            answer = link.leader.fetch(next, whole, Isolation::ReadCommitted).await?;
        }
        match answer.error_code {
            ErrorCode::None => link.end = answer.high_watermark,
            ErrorCode::OffsetEvicted { .. } => link.trusted = None,
            code => return Err(link.leader.refused(&code)),
        }
        let mut events = Batch::new();
        let mut last = None;
        // The batch that the fetch cut short is the first of the next one.
        for stored in answer.records.batches.iter().take_while(|stored| stored.validate_decoding()) {
            let end = stored.get_last_offset() + 1;
            if end <= next {
                continue;
            }
            if stored.base_offset > next {
                self.report_gone(next..stored.base_offset);
            }
            if let Err(cause) = unpack(stored, &mut events) {
                self.report_unreadable(stored.base_offset..end, &cause);
            }
            (next, last) = (end, Some(Mark { end, crc: stored.header.crc }));
            if events.data.len() >= ENOUGH {
                break;
            }
        }
        last.into_iter().for_each(|mark| self.checkpoint.advance(mark));
        Ok(events)
    }

    fn report_gone(&self, offsets: Range<i64>) {
        let advice = "the topic's retention removed them before they were read. Keep records for longer than this \
                      worker can be stopped or behind";
        self.report_lost(offsets, "are gone", advice);
    }

    fn report_unreadable(&self, offsets: Range<i64>, cause: &str) {
        self.report_lost(offsets, "are skipped", &format!("{cause}. They stay in the topic; check what produced them"));
    }

    fn report_lost(&self, offsets: Range<i64>, fate: &str, why: &str) {
        let count = offsets.end - offsets.start;
        self.intake.flow.errors.add(1);
        self.intake.flow.discarded.add(count as u64);
        tracing::error!(
            "{}: offsets {} to {} ({count} records) {fate}; {why}",
            self.name(),
            offsets.start,
            offsets.end - 1
        );
    }
}

async fn still_has(leader: &mut Leader, mark: Mark, committed: &Range<i64>) -> Result<bool, String> {
    // A broker that was killed can have more than it remembers having committed.
    let answer = leader.fetch(mark.end - 1, PEEK_SIZE, Isolation::ReadUncommitted).await?;
    match answer.error_code {
        ErrorCode::None => {
            let found = answer.records.batches.first();
            Ok(found.is_some_and(|found| Mark { end: found.get_last_offset() + 1, crc: found.header.crc } == mark))
        }
        // An offset past the end has no code of its own.
        ErrorCode::Other(_) if mark.end > committed.end => Ok(false),
        code => Err(leader.refused(&code)),
    }
}

fn unpack(stored: &Stored, events: &mut Batch) -> Result<(), String> {
    let packed = &stored.records().0[..];
    let unpacked = stored.get_compression().and_then(|compression| compression.uncompress(packed));
    let bytes = unpacked.map_err(|error| format!("their batch cannot be decompressed ({error})"))?;
    let bytes = bytes.map_or(Cow::Borrowed(packed), Cow::Owned);
    if bytes.len() > MAX_BATCH_SIZE {
        return Err(format!("their batch expands to more than {}M", MAX_BATCH_SIZE >> 20));
    }
    let entries = wire::entries(&bytes).ok_or("their batch is malformed")?;
    for (entry, offset) in entries.iter().zip(stored.base_offset..) {
        let time = entry.time(stored.header.first_timestamp);
        events.push_record(Record { time, offset: Some(offset), key: entry.key, value: entry.value });
    }
    Ok(())
}
