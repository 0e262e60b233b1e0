//! The journal on a simulated disk and clock.

#[cfg(test)]
mod cuts;
mod damage;
#[cfg(test)]
mod fixtures;
mod memory_disk;
#[cfg(test)]
mod restarts;

use std::pin::pin;
use std::task::{Context, Poll, Waker};

use super::*;
use crate::registry::{Registry, load_encoding};

pub(crate) use damage::check_journal;
pub(crate) use memory_disk::{Crash, MemoryDisk};

/// SplitMix64.
pub(crate) struct Random(pub u64);

impl Random {
    pub fn below(&mut self, bound: u64) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        (mixed ^ (mixed >> 31)) % bound
    }
}

/// Our transforms never suspend.
fn ready<T>(future: impl Future<Output = T>) -> T {
    let Poll::Ready(value) = pin!(future).poll(&mut Context::from_waker(Waker::noop())) else {
        panic!("a transform suspended")
    };
    value
}

fn plan(transforms: &str) -> Plan {
    Plan {
        version: "1.0.0".to_owned(),
        transforms: transforms.to_owned(),
        build: Arc::new(|text| Registry::new().chain(text, &Default::default())),
        load_encoding,
        cores: 2,
        pending_memory: 8 << 10,
        least_size: 4 << 10,
    }
}

fn sink(port: Port, name: &str) -> SinkId {
    SinkId { port, name: name.to_owned() }
}

fn sinks() -> Vec<SinkId> {
    vec![sink(Port::Main, "quick"), sink(Port::Main, "slow"), sink(Port::Late, "late"), sink(Port::Errors, "errors")]
}

fn start(disk: &MemoryDisk, plan: &Plan, sinks: &[SinkId]) -> Result<(Journal, Vec<SinkQueue>)> {
    let (mut journal, queues) = Journal::open(Arc::new(disk.clone()), plan.clone(), sinks)?;
    ready(journal.recover(0))?;
    Ok((journal, queues))
}

pub(crate) fn batch_of(lines: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Batch {
    let mut batch = Batch::new();
    lines.into_iter().for_each(|line| batch.push_json(line));
    batch
}

/// At most `count` of the events that wait for a sink.
fn waiting(queue: &mut SinkQueue, count: usize) -> Result<Vec<String>> {
    queue.load(1 << 30)?;
    Ok(queue.waiting().events().take(count).map(|event| String::from_utf8_lossy(&event.text()).into_owned()).collect())
}
