//! The machine of `inspect`. Where events name their sender, it also finds out what `watermark_by` would do.

use std::cmp::Reverse;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use super::{BySender, Disorder, Findings, GroupDisorder, Inspect, WORST_GROUPS};
use crate::error::{Error, Result};
use crate::event::{Batch, Counts, Path, SnapshotReader, SnapshotWriter};
use crate::key::{Axis, GroupTable, group};
use crate::time::Now;
use crate::transform::{BatchCursor, Extracted, Input, Machine, Outbox, Progress};

/// With more than this many, the field is taken to name no senders.
const MOST_SENDERS: usize = 10_000;

pub(super) struct Comparison {
    /// With the options as they were given.
    as_asked: Inspect,
    /// The paths that name senders, if any do, and how far each sender's events were behind the greatest of their group.
    paths: Vec<Path>,
    senders: GroupTable<Disorder>,
    /// With those paths as `watermark_by`, unless that was given.
    by_sender: Option<Inspect>,
    is_named: bool,
    feeding: (BatchCursor, Batch, Extracted),
    findings: Arc<OnceLock<Findings>>,
}

impl Comparison {
    /// `is_named` says that `paths` were given as `watermark_by`. `findings` is filled at the end of input.
    pub fn new(
        axis: Axis,
        budget: usize,
        paths: Vec<Path>,
        is_named: bool,
        findings: Arc<OnceLock<Findings>>,
    ) -> Comparison {
        let compares = !paths.is_empty() && !is_named;
        let inspect = || Inspect::new(axis, if compares { budget / 2 } else { budget });
        let (senders, feeding) = Default::default();
        Comparison {
            as_asked: inspect(),
            paths,
            senders,
            by_sender: compares.then(inspect),
            is_named,
            feeding,
            findings,
        }
    }

    fn note_sender(&mut self, group: &[u8], sender: &[u8], position: u128) {
        if self.paths.is_empty() || self.senders.len() > MOST_SENDERS {
            return self.by_sender = None;
        }
        let Inspect { groups, axis, .. } = &self.as_asked;
        let greatest = groups.find(group).map_or(0, |id| groups[id].greatest);
        let id = self.senders.find_or_insert(sender, Disorder::default);
        let disorder = &mut self.senders[id];
        disorder.events += 1;
        if position < greatest {
            disorder.out_of_order += 1;
            disorder.greatest = disorder.greatest.max(axis.distance(greatest, position).as_f64());
        }
    }

    fn conclude(&mut self) -> Findings {
        let mut worst: Vec<u32> = self.senders.ids().filter(|id| self.senders[*id].out_of_order > 0).collect();
        worst.sort_by_key(|id| Reverse((self.senders[*id].greatest.to_bits(), self.senders[*id].out_of_order)));
        let described =
            |id: u32| GroupDisorder { name: group::describe(self.senders.name(id)), disorder: self.senders[id] };
        let by_sender = (2..=MOST_SENDERS).contains(&self.senders.len()).then(|| BySender {
            paths: self.paths.clone(),
            senders: self.senders.len() as u64,
            worst: worst.into_iter().take(WORST_GROUPS).map(described).collect(),
            findings: self.by_sender.as_mut().map(|inspect| Box::new(inspect.conclude())),
        });
        Findings { by_sender, ..self.as_asked.conclude() }
    }
}

impl Machine for Comparison {
    fn begin(&mut self, input: Input, now: Now) {
        self.by_sender.iter_mut().chain([&mut self.as_asked]).for_each(|inspect| inspect.set_time(now));
        match input {
            Input::Events(batch, mut extracted) => {
                self.feeding = (BatchCursor::new(batch.len(), &mut extracted), batch, extracted);
            }
            Input::Wake => {}
            Input::End => _ = self.findings.clone().set(self.conclude()),
        }
    }

    /// Skipped events are dropped, so the outbox never fills.
    fn advance(&mut self, out: &mut Outbox) -> Result<Progress> {
        let (mut cursor, batch, Extracted { keys, groups, senders, .. }) = std::mem::take(&mut self.feeding);
        while let Some(index) = cursor.next_good(&batch, out)? {
            let (event, group, sender) = (batch.event(index), groups.get(index), senders.get(index));
            let position = self.as_asked.axis.position(keys.prefix(index, 0).0);
            self.note_sender(group, sender, position);
            self.as_asked.observe(event, group, if self.is_named { sender } else { &[] }, position);
            self.by_sender.iter_mut().for_each(|inspect| inspect.observe(event, group, sender, position));
        }
        Ok(Progress::Done)
    }

    fn deadline(&self) -> Option<Duration> {
        None
    }

    fn measure(&self, counts: &mut Counts) {
        counts.held_bytes = self.by_sender.iter().chain([&self.as_asked]).map(Inspect::footprint).sum::<usize>() as u64;
    }

    fn save(&mut self, _: &mut SnapshotWriter<'_>) -> Result<()> {
        Err(Error::Failed("inspect has no snapshots".to_owned()))
    }

    fn load(&mut self, _: &mut SnapshotReader<'_>, _: usize) -> Result<()> {
        Err(Error::Failed("inspect has no snapshots".to_owned()))
    }
}
