//! What a transform sees of the driver.

use std::io::{self, Read, Write};

use super::*;
use crate::runtime::Retry;
use crate::runtime::replay::Build;
use crate::runtime::service::OnShutdown;
use crate::time::Now;
use crate::transform::{Chain, Output, Transform};

#[derive(Default)]
struct Seen {
    waited: Vec<Duration>,
    /// How many calls are yet to find the disk full, halfway through their output.
    failures: u32,
}

/// Passes events on, one at a time.
#[derive(Clone, Default)]
struct Probe(Arc<Mutex<Seen>>);

impl Probe {
    fn seen(&self) -> std::sync::MutexGuard<'_, Seen> {
        self.0.lock().unwrap()
    }

    async fn start(&self, peer: &Peer, max_journal: u64) -> Running {
        let probe = self.clone();
        let build: Build = Arc::new(move |_| Ok(Chain::new(vec![Box::new(probe.clone())])));
        Running::built(&[(&MemoryDisk::default(), peer)], "", build, settings(max_journal, OnShutdown::Drain)).await
    }
}

#[async_trait]
impl Transform for Probe {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        self.seen().waited.push(now.waited());
        for index in 0..batch.len() {
            if index == 5 && self.seen().failures > 0 {
                self.seen().failures -= 1;
                return Err(Error::io("spill")(io::ErrorKind::StorageFull.into()));
            }
            output.send(Port::Main, [batch.event(index)].into_iter().collect()).await?;
        }
        Ok(())
    }

    fn can_snapshot(&self) -> bool {
        true
    }

    fn snapshot(&mut self, _: &mut dyn Write) -> Result<()> {
        Ok(())
    }

    fn restore(&mut self, _: &mut dyn Read) -> Result<()> {
        Ok(())
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_spill_that_finds_the_disk_full_is_replayed_without_a_repeat() {
    let (probe, peer) = (Probe::default(), Peer::default());
    let running = probe.start(&peer, 1 << 30).await;
    running.submit(0..3).await.unwrap();
    probe.seen().failures = 2;
    running.submit(3..20).await.unwrap();
    running.insist(20..30).await;
    running.stop().await;
    assert_eq!(probe.seen().failures, 0);
    peer.gets(0..30).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn time_in_which_input_is_refused_is_not_waiting() {
    const OUTAGE: Duration = Duration::from_millis(300);
    let (probe, peer) = (Probe::default(), Peer::default());
    peer.state().is_down = true;
    let running = probe.start(&peer, 1).await;
    let start = Instant::now();
    assert_eq!(running.fill(0).await, (100, Retry::Backlog));
    let refused_after = start.elapsed();
    sleep(OUTAGE).await;
    peer.state().is_down = false;
    running.insist(100..101).await;
    sleep(OUTAGE).await;
    running.insist(101..102).await;
    running.stop().await;
    let [before, after, later] = probe.seen().waited[..] else { panic!("there were not three batches") };
    assert!(after - before <= refused_after);
    assert!(later - after >= OUTAGE);
}

#[tokio::test(flavor = "multi_thread")]
async fn time_in_which_the_source_is_cut_off_is_not_waiting() {
    const AWAY: Duration = Duration::from_millis(600);
    let probe = Probe::default();
    let running = probe.start(&Peer::default(), 1 << 30).await;
    running.insist(0..1).await;
    sleep(AWAY).await;
    running.insist(1..2).await;
    running.intakes[0].set_cut_off();
    sleep(AWAY).await;
    running.insist(2..3).await;
    running.stop().await;
    let [before, after, later] = probe.seen().waited[..] else { panic!("there were not three batches") };
    assert!(after - before >= AWAY, "a quiet time counts");
    assert!(later - after < AWAY, "the clock stood");
}

#[test]
fn a_transform_that_cannot_save_its_state_is_refused() {
    struct Forgetful;

    #[async_trait]
    impl Transform for Forgetful {
        async fn process(&mut self, _: Batch, _: Now, _: &mut dyn Output) -> Result<()> {
            Ok(())
        }
    }

    let build: Build = Arc::new(|_| Ok(Chain::new(vec![Box::new(Forgetful)])));
    let error = Journal::open(Arc::new(MemoryDisk::default()), super::plan(String::new(), build), &[]).err().unwrap();
    assert!(error.to_string().contains("cannot run with a journal"));
}
