//! `top_k` over tumbling or hopping windows, or over the whole input.

use std::io::{Read, Write};
use std::ops::Range;
use std::time::Duration;

use super::best::Best;
use super::panes::{Entry, Panes, Record, Summary};
use super::ranker::{Ranks, Stamp};
use super::rows::Rows;
use super::totals::Totals;
use super::{Settings, Windows};
use crate::error::Result;
use crate::event::{Batch, Event};
use crate::now::{Nanos, Now};
use crate::operator::window::{Grid, Watermark};
use crate::operator::{Counts, Extracted, Feed, Input, Machine, Outbox, Progress};
use crate::spill::Merge;
use crate::state::{self, Get, Put};

/// A merge of candidates that is being emitted, and the place in it.
struct Leaving {
    merge: Merge,
    ranking: Vec<u8>,
    previous_key: Vec<u8>,
    ranks: Ranks,
}

/// Events go straight into `best`. With aggregates they go into `totals`, and when its windows close, their rows go into
/// `best`, which is closed in turn. Each then has half the budget, since ties can make the winners as many as the rows.
///
/// With no window, every event has the time 0, and the watermark stands until the end of input.
pub(crate) struct TopK {
    settings: Settings,
    budget: usize,
    grid: Option<Grid>,
    best: Panes<Best>,
    totals: Option<(Panes<Totals>, Rows)>,
    watermark: Watermark,
    arrivals: u64,
    wall: Nanos,
    /// The pane of the last event, and the end of its last window.
    recent: (Range<Nanos>, Nanos),
    batch: Batch,
    extracted: Extracted,
    feed: Feed,
    totalling: Option<Merge>,
    leaving: Option<Leaving>,
    stamp: Stamp,
    name: Vec<u8>,
}

impl TopK {
    pub fn new(settings: Settings, budget: usize) -> TopK {
        let grid = if let Windows::Grid(grid) = settings.windows { Some(grid) } else { None };
        let panes_grid = grid.unwrap_or(Grid::INSTANTS);
        let totals = settings.totals.as_ref().map(|totalling| {
            let rows = Rows::new(totalling, grid.is_some());
            (Panes::new(rows.functions(), panes_grid, &settings.disk, budget / 2), rows)
        });
        let (best_grid, best_budget) =
            if totals.is_some() { (Grid::INSTANTS, budget / 2) } else { (panes_grid, budget) };
        TopK {
            best: Panes::new(settings.cut, best_grid, &settings.disk, best_budget),
            watermark: Watermark::new(settings.timing),
            stamp: Stamp::new(&settings),
            settings,
            budget,
            grid,
            totals,
            arrivals: 0,
            wall: 0,
            recent: (0..0, 0),
            batch: Batch::new(),
            extracted: Extracted::default(),
            feed: Feed::default(),
            totalling: None,
            leaving: None,
            name: Vec::new(),
        }
    }

    /// The end of the first window that events have gone into.
    #[inline]
    fn due(&self) -> Option<Nanos> {
        self.totals.as_ref().map_or(self.best.due, |(totals, _)| totals.due)
    }

    /// Takes in events, until a window closes, the outbox fills, or the batch ends.
    fn feed(&mut self, out: &mut Outbox) -> Result<()> {
        while self.due().is_none_or(|due| due > self.watermark.mark) {
            let Some(index) = self.feed.next_good(&self.batch, out)? else { break };
            let (mark, event) = (self.watermark.mark, self.batch.event(index));
            if let Some(grid) = self.grid {
                let time = self.watermark.time_of(&self.extracted.times, index);
                if !self.recent.0.contains(&time) {
                    self.recent = (grid.pane(time), grid.last_end(time));
                }
                if self.recent.1 <= mark {
                    out.late(event, || self.watermark.explain_late(time));
                    continue;
                }
                self.watermark.observe(time, self.recent.1);
            }
            self.arrivals += 1;
            let (pane, arrival, group) = (self.recent.0.start, self.arrivals, self.extracted.groups.get(index));
            if let Some((totals, _)) = &mut self.totals {
                group.clone_into(&mut self.name);
                self.name.extend_from_slice(self.extracted.labels.get(index));
                let amounts = &self.extracted.amounts[index * totals.rules.len()..];
                totals.pass(mark);
                totals.update(pane, &self.name, |totals, functions| totals.count(arrival, amounts, functions));
                totals.keep_within_budget(&mut out.counts)?;
            } else {
                let entry = Entry { key: self.extracted.keys.get(index), arrival, event };
                if self.best.get(pane, group).is_some_and(|best| best.refuses(entry, self.settings.cut)) {
                    continue;
                }
                self.best.pass(mark);
                self.best.update(pane, group, |best, cut| best.add(entry, cut));
                self.best.keep_within_budget(&mut out.counts)?;
            }
        }
        Ok(())
    }

    /// Emits winners until the outbox is full. Returns what has still to leave.
    fn emit(&mut self, mut leaving: Leaving, out: &mut Outbox) -> Result<Option<Leaving>> {
        while let Some(record) = Record::peek(&leaving.merge) {
            if record.ranking != leaving.ranking {
                if let Some(grid) = self.grid {
                    self.stamp.set_window(record.window() - grid.size, record.window());
                }
                record.ranking.clone_into(&mut leaving.ranking);
                leaving.ranks = Ranks::default();
            }
            if leaving.ranks.step(self.settings.cut, record.entry.key == leaving.previous_key) {
                let inputs = self.batch.inputs.as_ref().filter(|_| self.totals.is_none());
                self.stamp.emit(Event { inputs, ..record.entry.event }, leaving.ranks.rank, out);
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

    fn total_some(&mut self, mut merge: Merge, out: &mut Outbox) -> Result<Option<Merge>> {
        let Some((totals, rows)) = &mut self.totals else { return Ok(None) };
        if rows.rank_some(&mut merge, &mut self.best, self.wall, out)? {
            return Ok(Some(merge));
        }
        totals.finish(merge);
        Ok(None)
    }
}

impl Machine for TopK {
    fn begin(&mut self, input: Input, now: Now) {
        self.wall = now.wall;
        self.watermark.tick(now, matches!(input, Input::Events(..)));
        match input {
            Input::Events(batch, mut extracted) => {
                self.feed = Feed::new(batch.len(), &mut extracted);
                (self.batch, self.extracted) = (batch, extracted);
            }
            Input::Wake => {}
            Input::End => self.watermark.close_all(),
        }
    }

    fn advance(&mut self, out: &mut Outbox) -> Result<Progress> {
        while !out.is_full() {
            let mark = self.watermark.mark;
            if let Some(merge) = self.totalling.take() {
                self.totalling = self.total_some(merge, out)?;
            } else if let Some(leaving) = self.leaving.take() {
                self.leaving = self.emit(leaving, out)?;
            } else if self.best.due.is_some_and(|due| due <= mark) {
                let merge = self.best.close(mark, &mut out.counts)?;
                self.leaving =
                    Some(Leaving { merge, ranking: Vec::new(), previous_key: Vec::new(), ranks: Ranks::default() });
                if self.totals.is_some() {
                    // Rows have a window each, and none of them is ever late.
                    self.best.pass(crate::operator::window::DAWN);
                }
            } else if let Some((totals, _)) =
                self.totals.as_mut().filter(|(totals, _)| totals.due.is_some_and(|due| due <= mark))
            {
                self.totalling = Some(totals.close(mark, &mut out.counts)?);
            } else if !self.feed.is_done() {
                self.feed(out)?;
            } else {
                if mark == Nanos::MAX {
                    *self = TopK::new(self.settings.clone(), self.budget);
                }
                return Ok(Progress::Done);
            }
        }
        Ok(Progress::More)
    }

    fn deadline(&self) -> Option<Duration> {
        self.watermark.deadline(self.due())
    }

    fn measure(&self, counts: &mut Counts) {
        self.best.measure(counts);
        self.totals.iter().for_each(|(totals, _)| totals.measure(counts));
    }

    fn save(&mut self, out: &mut dyn Write) -> Result<()> {
        state::saving(|| self.watermark.save(out).and_then(|()| out.put_u64(self.arrivals)))?;
        self.totals.as_ref().map_or_else(|| Ok(()), |(totals, _)| totals.save(out))?;
        self.best.save(out)
    }

    fn load(&mut self, input: &mut dyn Read, budget: usize) -> Result<()> {
        *self = TopK::new(self.settings.clone(), budget);
        self.arrivals = state::loading(|| self.watermark.load(input).and_then(|()| input.get_u64()))?;
        self.totals.iter_mut().try_for_each(|(totals, _)| totals.load(&self.settings.disk, input))?;
        self.best.load(&self.settings.disk, input)
    }
}
