//! A retrying sink before a receiver that writes what it can, on a simulated clock.

use std::collections::BTreeMap;
use std::sync::Mutex;

use async_trait::async_trait;

use super::*;
use crate::event::Event;
use crate::registry::load_encoding;
use crate::runtime::journal::SinkId;
use crate::runtime::journal::tests::{MemoryDisk, Random, batch_of};
use crate::runtime::journal::undeliverable::{self, Kept};
use crate::runtime::sink::OpenSink;
use crate::runtime::{Delivery, Request, Sink};
use crate::transform::Port;

#[derive(Clone)]
struct Receiver {
    written: Arc<Mutex<Vec<u64>>>,
    unwritable: Vec<u64>,
    down_until: Instant,
}

fn number(event: Event<'_>) -> u64 {
    std::str::from_utf8(event.bytes).unwrap().parse().unwrap()
}

#[async_trait]
impl Sink for Receiver {
    fn capacity(&self) -> usize {
        1 << 20
    }

    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        Ok(event.bytes.len())
    }

    async fn deliver(&mut self, events: &Request<'_>) -> Delivery {
        let numbers = events.events().map(number);
        let good: Vec<u64> =
            numbers.filter(|n| !self.unwritable.contains(n) && Instant::now() >= self.down_until).collect();
        self.written.lock().unwrap().extend(&good);
        if good.len() == events.len() { Delivery::Confirmed } else { Delivery::Unwritten("it failed".to_owned()) }
    }
}

/// Gives what was written, and what was kept.
async fn send(count: u64, unwritable: &[u64], outage: Duration) -> (Vec<u64>, Vec<u64>) {
    let receiver =
        Receiver { written: Arc::default(), unwritable: unwritable.to_vec(), down_until: Instant::now() + outage };
    let disk = MemoryDisk::default();
    let id = SinkId { port: Port::Main, name: String::new() };
    let open = OpenSink { id, kind: "test", sink: Box::new(receiver.clone()) };
    let mut sink = RetryingSink::new(open, Some(Arc::new(disk.clone())), Arc::default());
    if unwritable.len() as u64 == count {
        sink = sink.for_suspects();
    }
    let (events, mut done) = (batch_of((0..count).map(|n| n.to_string())), 0);
    let sending = async {
        while done < events.len() {
            // As the journal does, it has only so much at hand. Each event stands for 4 KiB.
            let mut at_hand = Request::default();
            at_hand.push(&events, done..events.len().min(done + (sink.capacity() >> 12)));
            done += sink.send(at_hand, std::future::pending()).await.unwrap();
        }
    };
    tokio::time::timeout(Duration::from_secs(36_000), sending).await.unwrap();
    let mut kept = Vec::new();
    for name in undeliverable::list(&disk).unwrap() {
        let mut file = Kept::open(&disk, &name).unwrap();
        while let Some(batch) = file.next_batch(load_encoding).unwrap() {
            kept.extend(batch.iter().map(number));
        }
    }
    (receiver.written.lock().unwrap().clone(), kept)
}

#[tokio::test(start_paused = true)]
async fn unwritable_events_are_kept_and_the_rest_is_repeated_a_bounded_number_of_times() {
    let mut random = Random(1);
    let drawn =
        (0..20).map(|_| std::collections::BTreeSet::from([0; 3].map(|_| random.below(999))).into_iter().collect());
    for unwritable in [vec![0], vec![998], vec![500, 501, 502]].into_iter().chain(drawn) {
        let (written, kept) = send(1000, &unwritable, Duration::ZERO).await;
        assert_eq!(kept, unwritable);
        let mut times = BTreeMap::<u64, usize>::new();
        written.iter().for_each(|n| *times.entry(*n).or_default() += 1);
        assert_eq!(times.len(), 1000 - unwritable.len());
        assert!(times.values().all(|times| *times <= 17 * unwritable.len()), "{unwritable:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn after_an_outage_of_ten_minutes_everything_arrives_once_and_in_order() {
    assert_eq!(send(1000, &[], Duration::from_secs(600)).await, ((0..1000).collect(), vec![]));
    assert_eq!(send(1000, &[7], Duration::from_secs(600)).await.1, [7]);
}

#[tokio::test(start_paused = true)]
async fn a_witness_is_found_beyond_a_long_run_of_unwritable_events() {
    let unwritable: Vec<u64> = (0..150).collect();
    assert_eq!(send(1000, &unwritable, Duration::ZERO).await.1, unwritable);
}

#[tokio::test(start_paused = true)]
async fn events_that_are_sent_again_and_still_fail_are_kept_again() {
    assert_eq!(send(2, &[0, 1], Duration::ZERO).await, (vec![], vec![0, 1]));
}
