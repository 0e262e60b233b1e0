//! `top_k` over tumbling or hopping windows, or over the whole input.

use std::time::Duration;

use super::Settings;
use super::ranking::{Placed, Ranking};
use crate::error::Result;
use crate::event::binary::{Get, Put};
use crate::event::{Batch, Counts, SnapshotReader, SnapshotWriter, loading, saving};
use crate::key::group;
use crate::operator::window::{DAWN, Slot, Watermark};
use crate::time::{Nanos, Now};
use crate::transform::{BatchCursor, Extracted, Input, Machine, Outbox, Progress};

/// The most of the budget that is set aside for late events. Beyond it they spill.
const LATE_BUDGET: usize = 16 << 20;
/// The results of late events leave once none has come for this long, or else this long after the first.
const LATE_PAUSE: Duration = Duration::from_secs(30);
const LONGEST_LATE_WAIT: Duration = Duration::from_secs(300);

/// The late events of `on_late = "reopen"`. Their results all leave together, so they hold back no other window.
struct Reopened {
    ranking: Ranking,
    /// When the first and the last of them came.
    first: Duration,
    last: Duration,
    is_closing: bool,
}

/// Gives each event to the windows that are open, and closes those that the watermark has passed.
///
/// With no window, every event has the time 0, and the watermark stands until the end of input.
pub(crate) struct TopK {
    settings: Settings,
    budget: usize,
    ranking: Ranking,
    reopened: Option<Box<Reopened>>,
    watermark: Watermark,
    arrivals: u64,
    now: Now,
    batch: Batch,
    extracted: Extracted,
    cursor: BatchCursor,
}

fn late_budget(settings: &Settings, budget: usize) -> usize {
    if settings.reopens && settings.timing.lateness.is_some() { (budget / 8).min(LATE_BUDGET) } else { 0 }
}

fn ranking_budget(settings: &Settings, budget: usize) -> usize {
    budget - late_budget(settings, budget) - settings.timing.budget_of_senders(budget)
}

impl Reopened {
    fn new(settings: &Settings, budget: usize, first: Duration) -> Box<Reopened> {
        let ranking = Ranking::new(settings, late_budget(settings, budget), true);
        Box::new(Reopened { ranking, first, last: first, is_closing: false })
    }

    /// When the late events leave: once no more have come for a while. A steady trickle does not keep them for ever.
    fn deadline(&self, settings: &Settings) -> Duration {
        let quiet = settings.timing.idle_timeout.map_or(LATE_PAUSE, |idle| idle.min(LATE_PAUSE));
        (self.last + quiet).min(self.first + LONGEST_LATE_WAIT)
    }
}

impl TopK {
    pub fn new(settings: Settings, budget: usize) -> TopK {
        TopK {
            ranking: Ranking::new(&settings, ranking_budget(&settings, budget), false),
            reopened: None,
            watermark: Watermark::new(settings.timing.clone(), settings.grid(), budget),
            settings,
            budget,
            arrivals: 0,
            now: Now::default(),
            batch: Batch::new(),
            extracted: Extracted::default(),
            cursor: BatchCursor::default(),
        }
    }

    #[inline]
    fn is_due(&self) -> bool {
        self.ranking.due().is_some_and(|due| due <= self.watermark.mark)
    }

    /// Takes in events, until a window closes, the outbox fills, or the batch ends.
    fn feed(&mut self, out: &mut Outbox) -> Result<()> {
        while !self.is_due() {
            let Some(index) = self.cursor.next_good(&self.batch, out)? else { break };
            let (closed, time) = (self.watermark.closed(), self.watermark.time_of(&self.extracted.times, index));
            let is_in_time = self.watermark.admit(index, time);
            self.arrivals += 1;
            let (event, pane) = (self.batch.event(index), self.watermark.slot.pane.start);
            let placed = Placed { event, extracted: &self.extracted, index, arrival: self.arrivals, pane };
            if is_in_time {
                self.ranking.add(&placed, closed, &mut out.counts)?;
                if self.extracted.groups.len() == 0 {
                    self.pass_losers();
                }
                continue;
            }
            let owner = || group::of_group(self.extracted.groups.get(index)) + &self.watermark.of_sender();
            out.late(event, self.watermark.lateness(time), owner, || self.watermark.explain_late(time));
            if self.settings.reopens {
                let reopened =
                    self.reopened.get_or_insert_with(|| Reopened::new(&self.settings, self.budget, self.now.waited));
                reopened.last = self.now.waited;
                reopened.ranking.add(&placed, DAWN, &mut out.counts)?;
            }
        }
        Ok(())
    }

    /// With no `group_by`, passes the next events for as long as they fail against the bar of the last event's pane, as nearly
    /// all do. While no window is due, none of them is late.
    #[inline(never)]
    fn pass_losers(&mut self) {
        let (Extracted { keys, times, .. }, watermark) = (&self.extracted, &mut self.watermark);
        let Slot { pane, first_end, last_end } = watermark.slot.clone();
        let Some((bar, due)) = self.ranking.bar(pane.start).zip(self.ranking.due()) else { return };
        let mut losers = 0;
        for index in self.cursor.good_stretch() {
            let time = times.get(index);
            if watermark.mark >= due || keys.prefix(index, 0).0 <= bar || time.is_some_and(|time| !pane.contains(time))
            {
                break;
            }
            time.inspect(|time| watermark.observe(index, **time, first_end, last_end));
            losers += 1;
        }
        self.arrivals += losers as u64;
        self.cursor.pass(losers);
    }

    /// Does one piece of the work of giving the late events' results. False if they are not due.
    fn close_reopened(&mut self, out: &mut Outbox) -> Result<bool> {
        // With no clock, the next window that leaves is the only sign that time has passed.
        let is_overdue = self.watermark.mark == Nanos::MAX || (!self.settings.timing.has_clock && self.is_due());
        let Some(reopened) = &mut self.reopened else { return Ok(false) };
        reopened.is_closing |= is_overdue || reopened.deadline(&self.settings) <= self.now.waited;
        if !reopened.is_closing {
            return Ok(false);
        }
        if !reopened.ranking.close_some(Nanos::MAX, self.now.wall, &self.batch, out)? {
            self.reopened = None;
        }
        Ok(true)
    }
}

impl Machine for TopK {
    fn begin(&mut self, mut input: Input, now: Now) {
        self.now = now;
        self.watermark.tick(now, &mut input);
        match input {
            Input::Events(batch, mut extracted) => {
                self.cursor = BatchCursor::new(batch.len(), &mut extracted);
                (self.batch, self.extracted) = (batch, extracted);
            }
            Input::Wake => {}
            Input::End => self.watermark.close_all(),
        }
    }

    fn advance(&mut self, out: &mut Outbox) -> Result<Progress> {
        while !out.is_full() {
            let mark = self.watermark.mark;
            if self.close_reopened(out)? || self.ranking.close_some(mark, self.now.wall, &self.batch, out)? {
                self.watermark.note_left(self.ranking.left);
            } else if !self.cursor.is_done() {
                self.feed(out)?;
            } else if !self.watermark.settle(self.ranking.due().is_some(), out) {
                self.ranking.keep_within_budget(&mut out.counts)?;
                if mark == Nanos::MAX {
                    *self = TopK::new(self.settings.clone(), self.budget);
                }
                return Ok(Progress::Done);
            }
        }
        Ok(Progress::More)
    }

    fn is_overtaken(&self, now: Now) -> bool {
        self.watermark.is_overtaken(now)
    }

    fn deadline(&self) -> Option<Duration> {
        let reopened = self.reopened.as_ref().filter(|_| self.settings.timing.has_clock);
        let reopened = reopened.map(|reopened| reopened.deadline(&self.settings));
        self.watermark.deadline(self.ranking.due()).into_iter().chain(reopened).min()
    }

    fn set_budget(&mut self, budget: usize) {
        self.budget = budget;
        self.ranking.set_budget(ranking_budget(&self.settings, budget));
        self.reopened.iter_mut().for_each(|reopened| reopened.ranking.set_budget(late_budget(&self.settings, budget)));
    }

    fn measure(&self, counts: &mut Counts) {
        self.ranking.measure(counts);
        self.watermark.measure(counts);
        self.reopened.iter().for_each(|reopened| reopened.ranking.measure(counts));
    }

    fn save(&mut self, out: &mut SnapshotWriter<'_>) -> Result<()> {
        saving(|| self.watermark.save(out).and_then(|()| out.put_u64(self.arrivals)))?;
        self.ranking.save(out)?;
        saving(|| out.put_flag(self.reopened.is_some()))?;
        let Some(reopened) = &self.reopened else { return Ok(()) };
        saving(|| out.put_duration(reopened.first).and_then(|()| out.put_duration(reopened.last)))?;
        reopened.ranking.save(out)
    }

    fn load(&mut self, input: &mut SnapshotReader<'_>, budget: usize) -> Result<()> {
        *self = TopK::new(self.settings.clone(), budget);
        self.arrivals = loading(|| self.watermark.load(input).and_then(|()| input.get_u64()))?;
        self.ranking.load(&self.settings.disk, input)?;
        if loading(|| input.get_newer_flag())? {
            let (first, last) = loading(|| Ok((input.get_duration()?, input.get_duration()?)))?;
            let reopened = self.reopened.insert(Reopened::new(&self.settings, self.budget, first));
            reopened.last = last;
            reopened.ranking.load(&self.settings.disk, input)?;
        }
        Ok(())
    }
}
