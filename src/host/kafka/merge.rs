//! `merge_partitions`: takes from the partition that is furthest behind, and so leaves those that are ahead in Kafka.

use std::time::{Duration, Instant};

use super::lane::Lane;
use crate::event::Batch;
use crate::runtime::Interleaver;
use crate::runtime::grouped::Attempt;
use crate::transform::Merging;

/// How long it sleeps before it looks at the partitions again, while one that it waits for has nothing.
const NAP: Duration = Duration::from_millis(2);

pub(super) struct Merge {
    interleaver: Interleaver,
    merging: Merging,
    waits: Vec<Wait>,
    /// Whether all partitions were quiet. The first to come back then waits a little for the others.
    is_idle: bool,
}

/// What says how long an empty partition is still waited for.
#[derive(Clone, Copy)]
struct Wait {
    /// When it last had a record that was new, and not part of a backlog.
    heard: Instant,
    /// When it last had any, or was not known to be at its end.
    flowed: Instant,
}

impl Wait {
    fn is_over(self, merging: &Merging, now: Instant) -> bool {
        let is_over = |timeout| now - self.heard >= timeout && now - self.flowed >= merging.least_wait.min(timeout);
        merging.source_timeout.is_some_and(is_over)
    }
}

impl Merge {
    pub fn new(merging: Merging, lanes: usize) -> Merge {
        let (interleaver, now) = (Interleaver::new(merging.keys.clone(), lanes), Instant::now());
        Merge { interleaver, merging, waits: vec![Wait { heard: now, flowed: now }; lanes], is_idle: false }
    }

    pub fn has_events_of(&self, lane: usize) -> bool {
        !self.interleaver.is_empty(lane)
    }

    /// Appends events until the batch is full or the time has come. Only a partition that `is_in_touch` can count as quiet.
    pub fn read(&mut self, lanes: &mut [Lane], until: Instant, is_in_touch: bool, batch: &mut Batch) -> Attempt<()> {
        while !batch.is_full() {
            let now = Instant::now();
            if now >= until {
                break;
            }
            for (index, (lane, wait)) in lanes.iter_mut().zip(&mut self.waits).enumerate() {
                if self.interleaver.is_empty(index) {
                    let mut events = Batch::new();
                    lane.read(now, &mut events)?;
                    if !events.is_empty() && lane.has_news() {
                        wait.heard = now;
                    }
                    if !events.is_empty() {
                        self.interleaver.fill(index, events);
                    }
                }
                if !self.interleaver.is_empty(index) || !lane.is_at_end || !is_in_touch {
                    wait.flowed = now;
                }
            }
            let has_events = self.interleaver.has_events();
            if has_events && self.is_idle {
                self.waits.iter_mut().for_each(|wait| wait.flowed = now);
            }
            let is_awaited = |index: usize| {
                let is_behind = !lanes[index].is_at_end || !is_in_touch;
                self.interleaver.is_empty(index) && (is_behind || !self.waits[index].is_over(&self.merging, now))
            };
            let is_waiting = (0..lanes.len()).any(is_awaited);
            self.is_idle = !has_events && !is_waiting;
            if has_events && !is_waiting {
                self.interleaver.take(batch);
            } else {
                let is_all_fetched =
                    (0..lanes.len()).all(|index| lanes[index].is_at_end || !self.interleaver.is_empty(index));
                std::thread::sleep(if is_all_fetched { until - now } else { NAP });
            }
        }
        Ok(())
    }
}
