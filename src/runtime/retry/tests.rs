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
    let json: serde_json::Value = serde_json::from_slice(&event.json()).unwrap();
    json.get("body").unwrap_or(&json).as_u64().unwrap()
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
    let (written, events) = (receiver.written.clone(), batch_of((0..count).map(|n| n.to_string())));
    // As the journal does, it has only so much at hand. Each event stands for 4 KiB.
    let kept = send_to(receiver, &events, 4 << 10, unwritable.len() as u64 == count).await;
    (written.lock().unwrap().clone(), kept)
}

/// Gives what was kept.
async fn send_to(receiver: impl Sink + 'static, events: &Batch, size: usize, are_suspects: bool) -> Vec<u64> {
    let disk = MemoryDisk::default();
    let id = SinkId { port: Port::Main, name: String::new() };
    let open = OpenSink { id, kind: "test", sink: Box::new(receiver) };
    let mut sink = RetryingSink::new(open, Some(Arc::new(disk.clone())), Arc::default());
    if are_suspects {
        sink = sink.for_suspects();
    }
    let mut done = 0;
    let sending = async {
        while done < events.len() {
            let mut at_hand = Request::default();
            at_hand.push(events, done..events.len().min(done + (sink.capacity() / size).max(1)));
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
    kept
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

/// A receiver that takes a request whole or not at all. `judge` is given the numbers of its events.
struct Store<J>(Arc<Mutex<Vec<u64>>>, J);

#[async_trait]
impl<J: FnMut(&[u64]) -> Delivery + Send> Sink for Store<J> {
    fn capacity(&self) -> usize {
        1 << 20
    }

    async fn deliver(&mut self, events: &Request<'_>) -> Delivery {
        let numbers: Vec<u64> = events.events().map(number).collect();
        sleep(Duration::from_millis(20)).await;
        let delivery = self.1(&numbers);
        self.0.lock().unwrap().extend(numbers.iter().filter(|_| matches!(delivery, Delivery::Confirmed)));
        delivery
    }
}

/// Gives what was stored, what was kept, and the size of each request.
async fn store(
    events: &Batch,
    mut judge: impl FnMut(&[u64]) -> Delivery + Send + 'static,
) -> (Vec<u64>, Vec<u64>, Vec<usize>) {
    let (stored, sizes) = (Arc::default(), Arc::<Mutex<Vec<usize>>>::default());
    let noted = sizes.clone();
    let noting = move |numbers: &[u64]| {
        noted.lock().unwrap().push(numbers.len());
        judge(numbers)
    };
    let kept = send_to(Store(Arc::clone(&stored), noting), events, 4, false).await;
    (stored.lock().unwrap().clone(), kept, sizes.lock().unwrap().clone())
}

/// Numbered logs, in stretches of these lengths, each of the resource that is named with it.
fn logs(stretches: impl IntoIterator<Item = (&'static str, u64)>) -> Batch {
    use crate::codec::otlp::{Signal, from_json, read_request};
    let mut numbers = 0u64..;
    let blocks = stretches.into_iter().map(|(name, len)| {
        let records = numbers.by_ref().take(len as usize).map(|n| serde_json::json!({"body": {"intValue": n}}));
        serde_json::json!({"schemaUrl": name, "scopeLogs": [{"logRecords": records.collect::<Vec<_>>()}]})
    });
    let request = serde_json::json!({"resourceLogs": blocks.collect::<Vec<_>>()}).to_string();
    read_request(from_json(request.as_bytes(), Signal::Logs).unwrap(), Signal::Logs).unwrap()
}

#[tokio::test(start_paused = true)]
async fn through_a_minute_of_each_trouble_every_good_event_arrives_once_and_in_order() {
    for seed in 0..20 {
        let mut random = fastrand::Rng::with_seed(seed);
        let events = batch_of((0..3000).map(|n| n.to_string()));
        // A receiver that does not say why it fails needs a good event behind a bad one.
        let bad: Vec<u64> = (0..2990).step_by(3).filter(|_| random.u8(..100) == 0).collect();
        let (mut troubles, start, blames) = ([0, 1, 2, 3, 4], Instant::now(), random.bool());
        random.shuffle(&mut troubles);
        let culprits = bad.clone();
        let (stored, kept, _) =
            store(&events, move |numbers| match troubles.get(start.elapsed().as_secs() as usize / 60) {
                Some(0) => Delivery::Denied(String::new()),
                Some(1) => Delivery::Unwritten(String::new()),
                Some(2) => Delivery::Unavailable(String::new(), Duration::from_secs(1)),
                Some(3) => Delivery::Throttled(String::new(), Duration::ZERO),
                Some(4) if numbers.len() > 2 => Delivery::Throttled(String::new(), Duration::from_secs(1)),
                _ if numbers.iter().all(|n| !culprits.contains(n)) => Delivery::Confirmed,
                _ if blames => Delivery::Invalid(String::new()),
                _ => Delivery::Unwritten(String::new()),
            })
            .await;
        assert_eq!(kept, bad, "seed {seed}");
        let good = (0..3000).filter(|n| !bad.contains(n));
        assert_eq!(stored.iter().zip(good).find(|(stored, good)| *stored != good), None, "seed {seed}");
        assert_eq!(stored.len() + bad.len(), 3000, "seed {seed}");
    }
}

fn blaming(is_bad: impl Fn(u64) -> bool) -> impl FnMut(&[u64]) -> Delivery {
    move |numbers| {
        if numbers.iter().any(|n| is_bad(*n)) { Delivery::Invalid(String::new()) } else { Delivery::Confirmed }
    }
}

#[tokio::test(start_paused = true)]
async fn a_request_is_split_between_resources_first_and_in_few_attempts() {
    let (stored, kept, sizes) = store(&logs([("a", 300), ("b", 1), ("c", 699)]), blaming(|n| n == 300)).await;
    assert_eq!((stored.len(), kept, &sizes[..4]), (999, vec![300], &[1000, 301, 300, 1][..]));
    for culprit in [0, 1, 499, 500, 998, 999] {
        let (_, kept, sizes) = store(&logs([("a", 1000)]), blaming(move |n| n == culprit)).await;
        assert!(kept == [culprit] && sizes.len() <= 20, "{sizes:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_resource_that_sends_only_culprits_costs_a_bounded_number_of_attempts_and_no_event_of_another() {
    let events = logs([("bad", 990), ("good", 10)].repeat(20));
    let (stored, kept, sizes) = store(&events, blaming(|n| n % 1000 < 990)).await;
    assert!(stored.into_iter().eq((0..20_000).filter(|n| n % 1000 >= 990)));
    assert!(kept.len() == 19_800 && sizes.len() < 1100, "{}", sizes.len());
}

#[tokio::test(start_paused = true)]
async fn an_event_over_the_burst_is_kept_and_requests_grow_back() {
    let events = batch_of((0..50_000).map(|n| format!("{n:width$}", width = if n == 5 { 1000 } else { 0 })));
    let throttling = |numbers: &[u64]| match numbers.contains(&5) {
        true => Delivery::Throttled(String::new(), Duration::ZERO),
        false => Delivery::Confirmed,
    };
    let (stored, kept, sizes) = store(&events, throttling).await;
    assert!(kept == [5] && stored.into_iter().eq((0..50_000).filter(|n| *n != 5)) && sizes.len() < 60, "{sizes:?}");
}
