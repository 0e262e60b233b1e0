//! Drives a transform with no runtime and no real clock.

use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use proptest::test_runner::{Config, RngSeed};
use serde_json::Value;
use streamsort::{Batch, Counts, Environment, Now, Port, Transform};

/// The machine's clock at the start of every test, in seconds since the epoch.
pub const START: u64 = 1_800_000_000;

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(20_260_101), failure_persistence: None, ..Config::default() }
}

fn ready<T>(future: impl Future<Output = T>) -> T {
    match std::pin::pin!(future).poll(&mut Context::from_waker(Waker::noop())) {
        Poll::Ready(value) => value,
        Poll::Pending => panic!("a built-in transform waited on a ready output"),
    }
}

pub struct Rig {
    toml: String,
    environment: Environment,
    transform: Box<dyn Transform>,
    output: Vec<(Port, Batch)>,
    pub waited: Duration,
    /// How far the machine's clock has moved while the waiting clock stood, in seconds.
    pub clock_shift: i64,
}

impl Rig {
    pub fn live(toml: &str) -> Rig {
        Rig::new(toml, true)
    }

    pub fn file(toml: &str) -> Rig {
        Rig::new(toml, false)
    }

    pub fn new(toml: &str, live: bool) -> Rig {
        let mut environment = Environment::default();
        environment.live = live;
        let transform = streamsort::from_toml_in(toml, &environment).unwrap_or_else(|error| panic!("{error}\n{toml}"));
        Rig {
            toml: toml.to_owned(),
            environment,
            transform,
            output: Vec::new(),
            waited: Duration::ZERO,
            clock_shift: 0,
        }
    }

    fn now(&self) -> Now {
        Now::new(
            SystemTime::UNIX_EPOCH + Duration::from_secs(START.saturating_add_signed(self.clock_shift)) + self.waited,
            self.waited,
        )
    }

    /// Sends the lines as one batch.
    pub fn send(&mut self, lines: &[impl AsRef<str>]) -> &mut Rig {
        let mut batch = Batch::new();
        lines.iter().for_each(|line| batch.push_json(line.as_ref()));
        self.send_batch(batch)
    }

    pub fn send_batch(&mut self, batch: Batch) -> &mut Rig {
        let now = self.now();
        ready(self.transform.process(batch, now, &mut self.output)).unwrap();
        self
    }

    /// Lets time pass, and wakes the transform at each deadline on the way.
    pub fn wait(&mut self, millis: u64) -> &mut Rig {
        let end = self.waited + Duration::from_millis(millis);
        while let Some(deadline) = self.transform.deadline().filter(|deadline| *deadline <= end) {
            self.waited = self.waited.max(deadline);
            let now = self.now();
            ready(self.transform.wake(now, &mut self.output)).unwrap();
            assert!(
                self.transform.deadline().is_none_or(|next| next > self.waited),
                "a wake-up left a deadline in the past"
            );
        }
        self.waited = end;
        self
    }

    pub fn finish(&mut self) -> &mut Rig {
        let now = self.now();
        ready(self.transform.finish(now, &mut self.output)).unwrap();
        self
    }

    /// Carries on with a new transform, restored from a snapshot. The counts start again.
    pub fn restart(&mut self) -> &mut Rig {
        let mut snapshot = Vec::new();
        self.transform.snapshot(&mut snapshot).unwrap();
        self.transform = streamsort::from_toml_in(&self.toml, &self.environment).unwrap();
        let mut unread = &snapshot[..];
        self.transform.restore(&mut unread).unwrap();
        assert!(unread.is_empty());
        self
    }

    /// All that has left through `port` so far.
    pub fn lines(&self, port: Port) -> Vec<String> {
        let batches = self.output.iter().filter(|(own, _)| *own == port).map(|(_, batch)| batch);
        batches.flat_map(Batch::iter).map(|event| String::from_utf8(event.text().into_owned()).unwrap()).collect()
    }

    /// The offset of each record that has left through `port`.
    pub fn offsets(&self, port: Port) -> Vec<usize> {
        let batches = self.output.iter().filter(|(own, _)| *own == port).flat_map(|(_, batch)| batch.iter());
        batches.map(|event| event.record().unwrap().offset.unwrap() as usize).collect()
    }

    pub fn values(&self, port: Port) -> Vec<Value> {
        self.lines(port).iter().map(|line| serde_json::from_str(line).unwrap()).collect()
    }

    /// How many events have left through the main output.
    pub fn emitted(&self) -> usize {
        self.output.iter().filter(|(port, _)| *port == Port::Main).map(|(_, batch)| batch.len()).sum()
    }

    /// The field `id` of each event that has left through `port`.
    pub fn ids(&self, port: Port) -> Vec<usize> {
        self.values(port).iter().map(|event| event["id"].as_u64().unwrap() as usize).collect()
    }

    pub fn counts(&self) -> Counts {
        self.transform.counts().remove(0)
    }
}
