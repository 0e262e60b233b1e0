//! Makes one stream of several partitions. Each way appends events until the batch is full or the time has come, and notes the index
//! of each one's partition in `order`.

use std::time::{Duration, Instant};

use super::partition::Partition;
use super::values::Schemas;
use crate::event::Batch;
use crate::runtime::Interleaver;
use crate::runtime::grouped::Attempt;

/// How long it sleeps before it looks at the partitions again, while one that it waits for is being fetched.
const NAP: Duration = Duration::from_millis(2);

/// Takes from the partition that is furthest behind, and so leaves those that are ahead in Kafka.
pub(super) fn by_key(
    interleaver: &mut Interleaver,
    partitions: &mut [Partition],
    schemas: &mut Schemas,
    until: Instant,
    (batch, order): (&mut Batch, &mut Vec<u32>),
) -> Attempt<()> {
    while !batch.is_full() && Instant::now() < until {
        let mut is_all_fetched = true;
        for (index, partition) in partitions.iter_mut().enumerate() {
            if !interleaver.is_empty(index) {
                continue;
            }
            let mut events = Batch::new();
            partition.read(Instant::now(), schemas, &mut events)?;
            if events.is_empty() {
                is_all_fetched &= partition.is_at_end || partition.has_ended();
                interleaver.set_supply(index, partition.supply());
            } else {
                interleaver.fill(index, events);
            }
        }
        if interleaver.is_ready() {
            interleaver.take(batch, |index| order.push(index as u32));
        } else {
            std::thread::sleep(if is_all_fetched { until.saturating_duration_since(Instant::now()) } else { NAP });
        }
    }
    Ok(())
}

/// Takes what each has at hand, for transforms that have no key to merge by. `turn` is the partition that comes next.
pub(super) fn in_turn(
    turn: &mut usize,
    partitions: &mut [Partition],
    schemas: &mut Schemas,
    until: Instant,
    (batch, order): (&mut Batch, &mut Vec<u32>),
) -> Attempt<()> {
    let count = partitions.len();
    while !batch.is_full() && Instant::now() < until {
        let known = batch.len();
        for _ in 0..count {
            let index = *turn % count;
            partitions[index].read(if count == 1 { until } else { Instant::now() }, schemas, batch)?;
            order.resize(batch.len(), index as u32);
            *turn += 1;
            if batch.is_full() {
                break;
            }
        }
        if batch.len() == known {
            std::thread::sleep(NAP.min(until.saturating_duration_since(Instant::now())));
        }
    }
    Ok(())
}
