//! What must hold between any source and any sink.

use std::collections::HashSet;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::ops::Range;
use std::process::Command;
use std::thread::{scope, sleep};
use std::time::Duration;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::peer::{Trouble, eventually, free_address};
use crate::process::{Process, STREAMSORT};
use crate::{Receiver, Sender};

/// How many events the transform holds until the end.
const HELD: u64 = 20;

/// Each ten of them in reverse.
fn events(numbers: Range<u64>, padding: usize) -> Vec<Json> {
    numbers.map(|n| json!({"n": n / 10 * 10 + 9 - n % 10, "pad": "x".repeat(padding)})).collect()
}

fn insist(sender: &mut impl Sender, events: &[Json]) {
    eventually("the events to be taken", || sender.send(events).then_some(()));
}

struct Site<R> {
    receiver: R,
    metrics: SocketAddr,
    dir: TempDir,
}

impl<R: Receiver> Site<R> {
    fn new<S: Sender>() -> (S, Site<R>) {
        let dir = TempDir::new().unwrap();
        (S::start(), Site { receiver: R::start(dir.path()), metrics: free_address(), dir })
    }

    fn start<S: Sender>(&self, sender: &mut S) -> Process {
        let journal = if sender.is_journaled() { "max_journal = '1M'\non_shutdown = 'drain'" } else { "" };
        let order = format!(
            "sort_paths = ['{}']\nmax_events = {HELD}\nmax_hold = 'off'\nlenient_paths = false\non_error = 'drop'",
            S::KEY
        );
        let (source, sink, metrics) = (sender.config(), self.receiver.config(), self.metrics);
        let config = format!(
            "data_dir = 'data'\n{journal}\n{source}\n{sink}\n[metrics]\naddress = '{metrics}'\n[[transforms]]\ntype = 'reorder'\n{order}"
        );
        std::fs::write(self.dir.path().join("suite.toml"), config).unwrap();
        let mut command = Command::new(STREAMSORT);
        Process::spawn(command.args(["run", "-c", "suite.toml"]).stdin(sender.stdin()), self.dir.path(), "suite")
    }

    /// The sum of a metric over the components of one kind.
    fn metric(&self, name: &str, kind: &str) -> u64 {
        let mut page = String::new();
        let asked = TcpStream::connect(self.metrics)
            .and_then(|mut socket| socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n").map(|()| socket));
        asked.and_then(|mut socket| socket.read_to_string(&mut page)).ok();
        let series = page.lines().filter(|line| line.starts_with(name) && line.contains(&format!("kind=\"{kind}\"")));
        series.map(|line| line.rsplit(' ').next().unwrap().parse::<u64>().unwrap()).sum()
    }

    fn taken(&self) -> u64 {
        self.metric("component_received_events_total", "transform")
    }

    #[track_caller]
    fn receives(&mut self, expected: impl IntoIterator<Item = u64>) {
        let expected: Vec<u64> = expected.into_iter().collect();
        let got = eventually("the events", || Some(self.receiver.received()).filter(|got| got.len() >= expected.len()));
        assert_eq!(got, expected);
    }
}

pub fn order<S: Sender, R: Receiver>() {
    let (mut sender, mut site) = Site::<R>::new::<S>();
    let _process = site.start(&mut sender);
    (0..40).for_each(|request| insist(&mut sender, &events(request * 55..request * 55 + 55, 50)));
    site.receives(0..2200 - HELD);
}

/// While the receiver is down, the source stops taking events. Then all arrive.
pub fn backpressure<S: Sender, R: Receiver>() {
    const COUNT: u64 = 1600;
    let (mut sender, mut site) = Site::<R>::new::<S>();
    let _process = site.start(&mut sender);
    insist(&mut sender, &events(0..40, 0));
    site.receives(0..40 - HELD);
    // An answer that was lost with the receiver would make a repeat.
    eventually("the answer", || (site.metric("component_sent_events_total", "sink") == 40 - HELD).then_some(()));
    site.receiver.set_down(true);
    scope(|scope| {
        scope.spawn(|| {
            (4..COUNT / 10).for_each(|request| insist(&mut sender, &events(request * 10..request * 10 + 10, 40_000)))
        });
        let taken = eventually("the source to stand", || {
            let before = site.taken();
            sleep(Duration::from_secs(1));
            (before > 40 && before == site.taken()).then_some(before)
        });
        site.receiver.set_down(false);
        assert!(taken < COUNT, "nothing held the source back");
    });
    site.receives(0..COUNT - HELD);
}

pub fn bad_input<S: Sender, R: Receiver>() {
    let (mut sender, mut site) = Site::<R>::new::<S>();
    let _process = site.start(&mut sender);
    insist(&mut sender, &events(0..50, 0));
    sender.send_garbage();
    insist(&mut sender, &events(50..100, 0));
    site.receives(0..100 - HELD);
    eventually("the error to be counted", || {
        ["source", "transform"].into_iter().find(|kind| site.metric("component_errors_total", kind) > 0)
    });
}

/// An event that the receiver will never take is kept, and the others go on.
pub fn refusals<S: Sender, R: Receiver>() {
    let (mut sender, mut site) = Site::<R>::new::<S>();
    site.receiver.refuse_large_events();
    let _process = site.start(&mut sender);
    let mut sent = events(0..100, 0);
    // A sink may compress it.
    sent[35]["pad"] = String::from_iter((0..100_000).map(|_| fastrand::alphanumeric())).into();
    insist(&mut sender, &sent);
    site.receives((0..100 - HELD).filter(|n| *n != 34));
    let kept = Command::new(STREAMSORT)
        .args(["resend", "--print", "-c", "suite.toml"])
        .current_dir(&site.dir)
        .output()
        .unwrap();
    assert!(String::from_utf8(kept.stdout).unwrap().lines().map(|line| line.len() > 100_000).eq([true]));
}

/// Through each trouble, and with bad events in the backlog, every good event arrives once and in order.
pub fn troubles<S: Sender, R: Receiver>() {
    const BAD: [u64; 4] = [50, 133, 134, 290];
    let length = Duration::from_secs(if std::env::var_os("STREAMSORT_THOROUGH").is_some() { 60 } else { 1 });
    let endure = |trouble| {
        let (mut sender, mut site) = Site::<R>::new::<S>();
        let padding = site.receiver.refuse_some_events();
        let _process = site.start(&mut sender);
        insist(&mut sender, &events(0..40, 0));
        site.receives(0..40 - HELD);
        site.receiver.set_trouble(Some(trouble));
        let is_bad = |n: u64| BAD.contains(&n) && padding.is_some();
        for request in 1..10 {
            let mut sent = events(request * 40..request * 40 + 40, 50);
            sent.iter_mut()
                .filter(|event| is_bad(event["n"].as_u64().unwrap()))
                .for_each(|event| event["pad"] = padding.clone().into());
            insist(&mut sender, &sent);
            sleep(length / 9);
        }
        // A limit on bursts does not pass.
        site.receiver.set_trouble(Some(trouble).filter(|trouble| *trouble == Trouble::BurstLimit));
        site.receives((0..400 - HELD).filter(|n| !is_bad(*n)));
        assert_eq!(
            site.metric("streamsort_undeliverable_events", "source"),
            BAD.iter().filter(|n| is_bad(**n)).count() as u64
        );
    };
    scope(|scope| R::TROUBLES.iter().for_each(|trouble| _ = scope.spawn(|| endure(*trouble))));
}

/// SIGTERM lets what is held arrive.
pub fn stops<S: Sender, R: Receiver>() {
    let (mut sender, mut site) = Site::<R>::new::<S>();
    let mut process = site.start(&mut sender);
    insist(&mut sender, &events(0..100, 0));
    eventually("the events to be read", || (site.taken() == 100).then_some(()));
    process.terminate();
    site.receives(0..100);
}

/// Twenty `kill -9`s under load lose nothing. What comes twice has come in its turn the first time.
pub fn crashes<S: Sender, R: Receiver>() {
    const REQUESTS: u64 = 200;
    let (mut sender, mut site) = Site::<R>::new::<S>();
    let mut process = site.start(&mut sender);
    for request in 0..REQUESTS {
        let events = events(request * 50..request * 50 + 50, 200);
        // The last request is not cut off. Its repeat would push out some of the events that are to stay held.
        if request % 10 != 4 {
            insist(&mut sender, &events);
            continue;
        }
        let is_taken = scope(|scope| {
            let sending = scope.spawn(|| sender.send(&events));
            sleep(Duration::from_micros(request * 997 % 5000));
            drop(process);
            sending.join().unwrap()
        });
        process = site.start(&mut sender);
        if !is_taken {
            insist(&mut sender, &events);
        }
    }
    let firsts = eventually("the events", || {
        let (mut seen, mut got) = (HashSet::new(), site.receiver.received());
        got.retain(|n| seen.insert(*n));
        (got.len() as u64 >= REQUESTS * 50 - HELD).then_some(got)
    });
    assert_eq!(firsts.iter().zip(0..).find(|(got, expected)| *got != expected), None);
    assert_eq!(firsts.len() as u64, REQUESTS * 50 - HELD);
}
