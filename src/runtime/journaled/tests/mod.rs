//! The whole driver, between a source and a sink that the tests control.

mod probe;

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Mutex;

use tokio::task::JoinHandle;

use super::*;
use crate::error::Error;
use crate::event::{Batch, Event};
use crate::registry::{Registry, load_encoding};
use crate::runtime::Connection;
use crate::runtime::journal::tests::{MemoryDisk, batch_of};
use crate::runtime::metrics::{Flow, Metrics};
use crate::runtime::replay::Build;
use crate::runtime::service::{Durability, OnShutdown};
use crate::runtime::sink::OpenSink;
use crate::runtime::{Intake, Request, Retry, Source, resend};

const HOLD_TEN: &str = "type = 'reorder'\nsort_paths = ['.n']\nmax_events = 10";

fn batch(numbers: Range<u64>) -> Batch {
    batch_of(numbers.map(|number| format!(r#"{{"n":{number},"id":"a","pad":"{:91}"}}"#, "")))
}

fn number(event: &Event<'_>) -> u64 {
    serde_json::from_slice::<serde_json::Value>(&event.json()).unwrap()["n"].as_u64().unwrap()
}

#[derive(Default)]
struct PeerState {
    received: Vec<u64>,
    is_down: bool,
    answers: VecDeque<Delivery>,
    never_takes: Option<u64>,
    most_events: Option<usize>,
}

#[derive(Clone, Default)]
struct Peer(Arc<Mutex<PeerState>>);

impl Peer {
    fn state(&self) -> std::sync::MutexGuard<'_, PeerState> {
        self.0.lock().unwrap()
    }

    fn sinks(&self) -> Vec<OpenSink> {
        vec![OpenSink {
            id: SinkId { port: Port::Main, name: "peer".to_owned() },
            kind: "test",
            sink: Box::new(self.clone()),
        }]
    }

    async fn gets(&self, expected: impl IntoIterator<Item = u64>) {
        let expected: Vec<u64> = expected.into_iter().collect();
        eventually(|| self.state().received.len() >= expected.len()).await;
        assert_eq!(self.state().received, expected);
    }
}

#[async_trait]
impl Sink for Peer {
    fn capacity(&self) -> usize {
        1 << 20
    }

    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        if self.state().never_takes == Some(number(&event)) {
            Err("it is odd".to_owned())
        } else {
            Ok(event.bytes.len())
        }
    }

    async fn deliver(&mut self, events: &Request<'_>) -> Delivery {
        let mut state = self.state();
        if state.is_down {
            return Delivery::retry("it is down".to_owned());
        } else if state.most_events.is_some_and(|most| events.len() > most) {
            return Delivery::TooLarge("it is too large".to_owned());
        }
        state.answers.pop_front().unwrap_or_else(|| {
            state.received.extend(events.events().map(|event| number(&event)));
            Delivery::Confirmed
        })
    }
}

async fn eventually(mut holds: impl FnMut() -> bool) {
    for _ in 0..12_000 {
        if holds() {
            return;
        }
        sleep(Duration::from_millis(5)).await;
    }
    panic!("it never happened");
}

struct HandOver(oneshot::Sender<Vec<Intake>>);

#[async_trait]
impl Source for HandOver {
    async fn run(self: Box<Self>, intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        self.0.send(intakes).ok();
        stop.requested().await;
        Ok(())
    }
}

struct Running {
    intakes: Vec<Intake>,
    stop: Stop,
    ended: JoinHandle<Result<()>>,
}

fn settings(max_journal: u64, on_shutdown: OnShutdown) -> Durability {
    Durability { max_journal, on_shutdown, shutdown_timeout: Duration::from_secs(60) }
}

fn plan(transforms: String, build: Build) -> Plan {
    Plan { version: String::new(), transforms, build, load_encoding, cores: 2, pending_memory: 0, least_size: 0 }
}

impl Running {
    async fn partitions(partitions: &[(&MemoryDisk, &Peer)], transforms: &str, settings: Durability) -> Running {
        Running::built(
            partitions,
            transforms,
            Arc::new(|text| Registry::new().chain(text, &Default::default())),
            settings,
        )
        .await
    }

    async fn built(
        partitions: &[(&MemoryDisk, &Peer)],
        transforms: &str,
        build: Build,
        settings: Durability,
    ) -> Running {
        let part = |(disk, peer): &(&MemoryDisk, &Peer)| PartitionParts {
            disk: Arc::new((*disk).clone()),
            sinks: peer.sinks(),
            meters: Metrics::default().add_partition(None, "test"),
        };
        let (parts, transforms) = (partitions.iter().map(part).collect(), transforms.to_owned());
        let ((source, intakes), stop) = (oneshot::channel(), Stop::default());
        let its_stop = stop.clone();
        let ended = tokio::spawn(async move {
            run_partitions(
                Box::new(HandOver(source)),
                parts,
                &settings,
                plan(transforms, build),
                its_stop,
                Stop::default(),
            )
            .await
        });
        Running { intakes: intakes.await.unwrap(), stop, ended }
    }

    async fn start(disk: &MemoryDisk, peer: &Peer, on_shutdown: OnShutdown) -> Running {
        Running::partitions(&[(disk, peer)], HOLD_TEN, settings(1 << 30, on_shutdown)).await
    }

    async fn submit(&self, numbers: Range<u64>) -> Result<(), Retry> {
        self.intakes[0].submit(batch(numbers), Connection::default()).await
    }

    /// Submits hundreds from `next` on until one is refused. Gives its first number, and the reason.
    async fn fill(&self, mut next: u64) -> (u64, Retry) {
        loop {
            if let Err(retry) = self.submit(next..next + 100).await {
                return (next, retry);
            }
            next += 100;
            assert!(next < 100_000, "nothing is ever refused");
        }
    }

    async fn insist(&self, numbers: Range<u64>) {
        let insisting = async {
            while self.submit(numbers.clone()).await.is_err() {
                sleep(Duration::from_millis(20)).await;
            }
        };
        timeout(Duration::from_secs(60), insisting).await.unwrap();
    }

    async fn stop(self) {
        self.stop.request();
        self.ended.await.unwrap().unwrap();
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stop_keeps_what_is_held_and_a_drain_sends_it() {
    let (disk, peer) = (MemoryDisk::default(), Peer::default());
    let running = Running::start(&disk, &peer, OnShutdown::Keep).await;
    running.submit(25..30).await.unwrap();
    running.submit(0..20).await.unwrap();
    peer.gets(0..15).await;
    running.stop().await;
    peer.gets(0..15).await;
    let running = Running::start(&disk, &peer, OnShutdown::Drain).await;
    running.submit(20..25).await.unwrap();
    running.stop().await;
    Running::start(&disk, &peer, OnShutdown::Drain).await.stop().await;
    peer.gets(0..30).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_request_whose_sender_left_is_recognised_but_an_answered_one_is_not() {
    let (disk, peer) = (MemoryDisk::default(), Peer::default());
    let running =
        Running::partitions(&[(&disk, &peer)], "type = 'select'\npaths = ['.n']", settings(1 << 30, OnShutdown::Keep))
            .await;
    let mut left = Box::pin(running.submit(0..2));
    let is_answered =
        std::future::poll_fn(|context| std::task::Poll::Ready(left.as_mut().poll(context).is_ready())).await;
    peer.gets(0..2).await;
    drop(left);
    running.submit(0..2).await.unwrap();
    running.submit(0..2).await.unwrap();
    running.submit(2..3).await.unwrap();
    peer.gets([0, 1].repeat(2 + usize::from(is_answered)).into_iter().chain([2])).await;
    running.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn max_journal_limits_what_waits_for_a_sink_but_not_what_is_held() {
    let (disk, peer) = (MemoryDisk::default(), Peer::default());
    peer.state().is_down = true;
    let running =
        Running::partitions(&[(&disk, &peer)], &HOLD_TEN.replace("10", "2000"), settings(50_000, OnShutdown::Drain))
            .await;
    let (next, retry) = running.fill(0).await;
    assert_eq!((next, retry, running.intakes[0].ready()), (2400, Retry::Backlog, Err(Retry::Backlog)));
    peer.state().is_down = false;
    running.insist(next..next + 100).await;
    running.stop().await;
    peer.gets(0..next + 100).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_full_disk_is_waited_out_and_freed_by_the_sink() {
    for is_hidden in [false, true] {
        let (disk, peer) = (MemoryDisk::default(), Peer::default());
        peer.state().is_down = true;
        disk.set_capacity(Some(1 << 20), is_hidden);
        let running = Running::start(&disk, &peer, OnShutdown::Drain).await;
        let (next, retry) = running.fill(0).await;
        assert_eq!(retry, Retry::DiskFull);
        peer.state().is_down = false;
        peer.gets(0..next - 10).await;
        if is_hidden {
            disk.set_capacity(Some(2 << 20), true);
        }
        running.insist(next..next + 100).await;
        running.stop().await;
        peer.gets(0..next + 100).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_stream_larger_than_the_disk_flows_through_it() {
    let (disk, peer) = (MemoryDisk::default(), Peer::default());
    disk.set_capacity(Some(600 << 10), false);
    let running = Running::start(&disk, &peer, OnShutdown::Drain).await;
    for round in 0..100 {
        running.insist(round * 100..round * 100 + 100).await;
    }
    running.stop().await;
    peer.gets(0..10_000).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn partitions_are_independent_and_resume_at_their_positions() {
    let (disks, peers) = ([(); 2].map(|()| MemoryDisk::default()), [(); 2].map(|()| Peer::default()));
    let partitions = [(&disks[0], &peers[0]), (&disks[1], &peers[1])];
    peers[0].state().is_down = true;
    let running = Running::partitions(&partitions, HOLD_TEN, settings(2000, OnShutdown::Keep)).await;
    running.intakes[0].append(batch(0..100), vec![1]).await.unwrap();
    eventually(|| running.intakes[0].ready().is_err()).await;
    running.intakes[0].append(batch(100..200), vec![2]).await.unwrap();
    for round in 0..5 {
        running.intakes[1].append(batch(round * 100..round * 100 + 100), vec![round as u8]).await.unwrap();
    }
    peers[1].gets(0..490).await;
    running.stop().await;
    let running = Running::partitions(&partitions, HOLD_TEN, settings(2000, OnShutdown::Keep)).await;
    assert_eq!(running.intakes.iter().map(Intake::position).collect::<Vec<_>>(), [Some(&[1][..]), Some(&[4][..])]);
    peers[0].state().is_down = false;
    peers[0].gets(0..90).await;
    running.stop().await;
}

#[tokio::test(flavor = "multi_thread")]
async fn undeliverable_events_are_kept_and_can_be_sent_again() {
    let (disk, peer) = (MemoryDisk::default(), Peer::default());
    *peer.state() = PeerState {
        answers: [Delivery::Rejected("no".to_owned())].into(),
        never_takes: Some(20),
        ..PeerState::default()
    };
    let running = Running::start(&disk, &peer, OnShutdown::Drain).await;
    running.submit(0..15).await.unwrap();
    eventually(|| peer.state().answers.is_empty()).await;
    peer.state().most_events = Some(4);
    running.submit(15..40).await.unwrap();
    running.stop().await;
    peer.gets((5..20).chain(21..40)).await;

    let disk: Arc<dyn Disk> = Arc::new(disk);
    for (expected, refused) in [(0..5, 1), (20..21, 0), (0..0, 0)] {
        let flow = Arc::<Flow>::default();
        peer.state().received.clear();
        resend::send_partition(&disk, peer.sinks(), &flow, load_encoding).await.unwrap();
        peer.gets(expected).await;
        assert_eq!(flow.discarded.get(), refused);
        peer.state().never_takes = None;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_sink_that_fails_stops_the_run_and_loses_nothing() {
    let (disk, peer) = (MemoryDisk::default(), Peer::default());
    peer.state().answers.push_back(Delivery::Failed(Error::Failed("it is closed".to_owned())));
    let running = Running::start(&disk, &peer, OnShutdown::Drain).await;
    running.submit(0..20).await.unwrap();
    assert_eq!(running.ended.await.unwrap().unwrap_err().to_string(), "it is closed");
    assert_eq!(running.intakes[0].submit(batch(20..30), Connection::default()).await, Err(Retry::Stopping));
    Running::start(&disk, &peer, OnShutdown::Drain).await.stop().await;
    peer.gets(0..20).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_drain_that_times_out_keeps_the_rest() {
    let (disk, peer) = (MemoryDisk::default(), Peer::default());
    peer.state().is_down = true;
    let hasty = Durability { shutdown_timeout: Duration::from_millis(50), ..settings(1 << 30, OnShutdown::Drain) };
    let running = Running::partitions(&[(&disk, &peer)], HOLD_TEN, hasty).await;
    running.submit(0..20).await.unwrap();
    running.stop.request();
    assert!(running.ended.await.unwrap().unwrap_err().to_string().starts_with("the drain left 20 events"));
    let peer = Peer::default();
    let running = Running::start(&disk, &peer, OnShutdown::Keep).await;
    peer.gets(0..20).await;
    running.stop().await;
}
