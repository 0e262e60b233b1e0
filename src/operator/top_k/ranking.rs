//! The candidates and totals of the open windows, and their way out.

use super::Settings;
use super::best::Best;
use super::panes::{Panes, RunRecord, Summary, SummaryItem};
use super::ranker::{Ranks, ResultWriter};
use super::rows::Rows;
use super::totals::Totals;
use crate::error::Result;
use crate::event::{Batch, Counts, Event, SnapshotReader, SnapshotWriter};
use crate::operator::window::{DAWN, Grid};
use crate::spill::{Merge, SpillSettings};
use crate::time::Nanos;
use crate::transform::{Extracted, Outbox};

/// An event on its way into a [`Ranking`].
pub(super) struct Placed<'a> {
    pub event: Event<'a>,
    pub extracted: &'a Extracted,
    pub index: usize,
    /// Counts up, and so orders equal keys.
    pub arrival: u64,
    /// The start of its pane.
    pub pane: Nanos,
}

/// A merge of candidates that is being emitted, and the place in it.
struct Leaving {
    merge: Merge,
    ranking: Vec<u8>,
    previous_key: Vec<u8>,
    ranks: Ranks,
}

/// Events go straight into `best`. With aggregates they go into `totals`, and when its windows close, their rows go into
/// `best`, which is closed in turn. Each then has half the budget, since ties can make the winners as many as the rows.
pub(super) struct Ranking {
    grid: Option<Grid>,
    best: Panes<Best>,
    totals: Option<(Panes<Totals>, Rows)>,
    totalling: Option<Merge>,
    leaving: Option<Leaving>,
    results: ResultWriter,
    /// The end of the last window whose results have begun to leave.
    pub left: Nanos,
    /// Room for the name of a row.
    name: Vec<u8>,
}

impl Ranking {
    pub fn new(settings: &Settings, budget: usize, is_late: bool) -> Ranking {
        let grid = settings.grid();
        let panes_grid = grid.clone().unwrap_or(Grid::INSTANTS);
        let totals = settings.totals.as_ref().map(|totalling| {
            let rows = Rows::new(totalling, grid.is_some());
            (Panes::new(rows.functions(), panes_grid.clone(), &settings.disk), rows)
        });
        let best_grid = if totals.is_some() { Grid::INSTANTS } else { panes_grid };
        let mut ranking = Ranking {
            grid,
            best: Panes::new(settings.cut, best_grid, &settings.disk),
            totals,
            totalling: None,
            leaving: None,
            results: ResultWriter::new(settings, is_late),
            left: DAWN,
            name: Vec::new(),
        };
        ranking.set_budget(budget);
        ranking
    }

    pub fn set_budget(&mut self, budget: usize) {
        self.totals.iter_mut().for_each(|(totals, _)| totals.set_budget(budget / 2));
        self.best.set_budget(if self.totals.is_some() { budget / 2 } else { budget });
    }

    /// Spills if the budget has shrunk below what is held.
    pub fn keep_within_budget(&mut self, counts: &mut Counts) -> Result<()> {
        self.totals.iter_mut().try_for_each(|(totals, _)| totals.keep_within_budget(counts))?;
        self.best.keep_within_budget(counts)
    }

    /// The end of the first window that events have gone into.
    #[inline]
    pub fn due(&self) -> Option<Nanos> {
        self.totals.as_ref().map_or(self.best.due, |(totals, _)| totals.due)
    }

    /// Adds an event to those of its windows that end after `closed`.
    #[inline(always)]
    pub fn add(&mut self, placed: &Placed<'_>, closed: Nanos, counts: &mut Counts) -> Result<()> {
        let &Placed { event, extracted, index, arrival, pane } = placed;
        let group = extracted.groups.get(index);
        if let Some((totals, _)) = &mut self.totals {
            group.clone_into(&mut self.name);
            self.name.extend_from_slice(extracted.labels.get(index));
            let amounts = &extracted.amounts[index * totals.rules.len()..];
            totals.pass(closed);
            totals.update(pane, &self.name, |totals, functions| totals.count(arrival, amounts, functions));
            return totals.keep_within_budget(counts);
        }
        let entry = SummaryItem { key: extracted.keys.get(index), arrival, event };
        if self.best.get(pane, group).is_some_and(|best| best.refuses(entry, self.best.rules)) {
            return Ok(());
        }
        self.best.pass(closed);
        self.best.update(pane, group, |best, cut| best.add(entry, cut));
        self.best.keep_within_budget(counts)
    }

    /// What [`Best::bar`] gives for a pane, if its events are ranked themselves, and in one group.
    pub fn bar(&self, pane: Nanos) -> Option<u128> {
        self.best.get(pane, &[]).filter(|_| self.totals.is_none())?.bar()
    }

    /// Does one piece of the work of closing the windows that end by `mark`. False if there is none.
    pub fn close_some(&mut self, mark: Nanos, wall: Nanos, last_batch: &Batch, out: &mut Outbox) -> Result<bool> {
        let is_due = |due: Option<Nanos>| due.is_some_and(|due| due <= mark);
        if let Some(((totals, rows), mut merge)) = self.totals.as_mut().zip(self.totalling.take()) {
            match rows.rank_some(&mut merge, &mut self.best, last_batch, wall, out)? {
                true => self.totalling = Some(merge),
                false => totals.finish(merge),
            }
        } else if let Some(leaving) = self.leaving.take() {
            self.leaving = self.emit(leaving, out)?;
        } else if is_due(self.best.due) {
            let merge = self.best.close(mark, &mut out.counts)?;
            self.leaving =
                Some(Leaving { merge, ranking: Vec::new(), previous_key: Vec::new(), ranks: Ranks::default() });
            if self.totals.is_some() {
                // Rows have a window each, and none of them is ever late.
                self.best.pass(DAWN);
            }
        } else if let Some((totals, _)) = self.totals.as_mut().filter(|(totals, _)| is_due(totals.due)) {
            self.totalling = Some(totals.close(mark, &mut out.counts)?);
        } else {
            return Ok(false);
        }
        Ok(true)
    }

    /// Emits winners until the outbox is full. Returns what has still to leave.
    fn emit(&mut self, mut leaving: Leaving, out: &mut Outbox) -> Result<Option<Leaving>> {
        while let Some(record) = RunRecord::peek(&leaving.merge) {
            if record.ranking != leaving.ranking {
                if let Some(grid) = &self.grid {
                    self.left = record.window();
                    self.results.set_window(grid.start(self.left), self.left);
                }
                record.ranking.clone_into(&mut leaving.ranking);
                leaving.ranks = Ranks::default();
            }
            if leaving.ranks.step(self.best.rules, record.entry.key == leaving.previous_key) {
                self.results.emit(record.entry.event, leaving.ranks.rank, out);
                record.entry.key.clone_into(&mut leaving.previous_key);
            }
            leaving.merge.advance()?;
            if out.is_full() {
                return Ok(Some(leaving));
            }
        }
        self.best.finish(leaving.merge);
        Ok(None)
    }

    /// Adds what is here to the gauges.
    pub fn measure(&self, counts: &mut Counts) {
        self.best.measure(counts);
        self.totals.iter().for_each(|(totals, _)| totals.measure(counts));
    }

    pub fn save(&self, out: &mut SnapshotWriter<'_>) -> Result<()> {
        self.totals.iter().try_for_each(|(totals, _)| totals.save(out))?;
        self.best.save(out)
    }

    /// Fills a new ranking from what `save` wrote.
    pub fn load(&mut self, disk: &SpillSettings, input: &mut SnapshotReader<'_>) -> Result<()> {
        self.totals.iter_mut().try_for_each(|(totals, _)| totals.load(disk, input))?;
        self.best.load(disk, input)
    }
}
