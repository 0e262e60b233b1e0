//! `merge_partitions`: takes from the partition that is furthest behind, and so leaves those that are ahead in Kafka.

use std::time::{Duration, Instant};

use super::fetcher::Fetcher;
use super::lane::Lane;
use crate::event::Batch;
use crate::runtime::grouped::Attempt;
use crate::runtime::{Interleaver, Supply};

/// How long it sleeps before it looks at the partitions again, while one that it waits for is being fetched.
const NAP: Duration = Duration::from_millis(2);

/// Appends events until the batch is full or the time has come.
pub(super) fn read(
    interleaver: &mut Interleaver,
    lanes: &mut [Lane],
    fetcher: &Fetcher,
    until: Instant,
    batch: &mut Batch,
) -> Attempt<()> {
    while !batch.is_full() && Instant::now() < until {
        let mut is_all_fetched = true;
        for (index, lane) in lanes.iter_mut().enumerate() {
            if !interleaver.is_empty(index) {
                continue;
            }
            let mut events = Batch::new();
            lane.read(Instant::now(), &mut events)?;
            if events.is_empty() {
                is_all_fetched &= lane.is_at_end;
                interleaver.set_supply(index, if lane.has_more(fetcher) { Supply::More } else { Supply::Dry });
            } else {
                interleaver.fill(index, events);
            }
        }
        if interleaver.is_ready() {
            interleaver.take(batch);
        } else {
            std::thread::sleep(if is_all_fetched { until.saturating_duration_since(Instant::now()) } else { NAP });
        }
    }
    Ok(())
}
