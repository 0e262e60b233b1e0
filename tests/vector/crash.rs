//! Fifty `kill -9`s at random moments, under load, with a sink that comes and goes.

use std::collections::HashSet;
use std::net::SocketAddr;
use std::process::Command;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::peer::{Client, Server, eventually, free_address};
use crate::process::{Process, STREAMSORT, sink};
use crate::proto;

const KILLS: u64 = 50;
const REQUEST: u64 = 100;

/// A fixed random number for each `n`.
fn noise(n: u64) -> u64 {
    let mixed = (n + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ (mixed >> 31)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32
}

/// An event each millisecond, up to 300 ms out of order.
fn request(number: u64) -> Vec<Vec<u8>> {
    let event = |id: u64| json!({"id": id, "ts": 1_700_000_000_000 + id - noise(id) % 300, "host": id % 3, "v": noise(!id >> 1) % 1000, "pad": "x".repeat(150)});
    (number * REQUEST..(number + 1) * REQUEST).map(|id| proto::log(event(id))).collect()
}

struct Setup {
    dir: TempDir,
    source: SocketAddr,
    sink: SocketAddr,
}

impl Setup {
    fn new(transform: &str) -> Setup {
        let setup = Setup { dir: TempDir::new().unwrap(), source: free_address(), sink: free_address() };
        // A small `max_journal` makes checkpoints and refusals frequent.
        let top = "data_dir = 'data'\nmax_journal = '256K'\non_shutdown = 'drain'\nshutdown_timeout = '2m'";
        let config = format!(
            "{top}\n[source]\ntype = 'vector'\naddress = '{}'\n[[transforms]]\n{transform}\n{}",
            setup.source,
            sink(setup.sink)
        );
        std::fs::write(setup.dir.path().join("streamsort.toml"), config).unwrap();
        setup
    }

    fn start(&self) -> Process {
        Process::spawn(
            Command::new(STREAMSORT).args(["run", "-c", "streamsort.toml", "--report", "report.json"]),
            self.dir.path(),
            "streamsort",
        )
    }

    /// Sends requests without pause, each until it is answered, up to `limit`.
    fn load(&self, answered: &AtomicU64, limit: &AtomicU64) {
        let client = Client::new(self.source);
        while answered.load(Relaxed) < limit.load(Relaxed) {
            let request = request(answered.load(Relaxed));
            eventually("an answer", || client.push(&request).ok());
            answered.fetch_add(1, Relaxed);
        }
    }
}

/// Gives the report of the unbroken run that the output was compared with.
fn survives(transform: &str) -> Json {
    let (setup, answered, limit) = (Setup::new(transform), AtomicU64::new(0), AtomicU64::new(u64::MAX));
    let (mut server, mut requests, mut outages) = (Some(Server::start_at(setup.sink)), Vec::new(), 0);
    std::thread::scope(|scope| {
        let load = scope.spawn(|| setup.load(&answered, &limit));
        for kill in 0..KILLS {
            let (mut process, before) = (setup.start(), answered.load(Relaxed));
            if kill % 7 == 3 || kill % 7 == 5 {
                std::thread::sleep(Duration::from_micros(noise(kill + 100) % 60_000));
                match server.take() {
                    Some(server) => requests.extend(server.stop()),
                    None => server = Some(Server::start_at(setup.sink)),
                }
                outages += u64::from(server.is_none());
            }
            // One kill in five may come during recovery. The others wait until events flow, or are refused.
            if kill % 5 > 0 {
                eventually("some work", || {
                    process.assert_running();
                    (answered.load(Relaxed) > before + 2 || process.log().contains("max_journal")).then_some(())
                });
            }
            std::thread::sleep(Duration::from_micros(noise(kill) % 50_000));
            process.assert_running();
        }
        let (mut process, server) = (setup.start(), server.unwrap_or_else(|| Server::start_at(setup.sink)));
        limit.store((answered.load(Relaxed) + 2).max(100), Relaxed);
        load.join().unwrap();
        process.terminate();
        requests.extend(server.stop());
    });

    let unbroken = Setup::new(transform);
    let (mut process, server) = (unbroken.start(), Server::start_at(unbroken.sink));
    unbroken.load(&AtomicU64::new(0), &answered);
    process.terminate();
    let expected = server.events();
    let repeats = repeated_requests(&requests, &expected);
    println!(
        "{} events in, {} out, {KILLS} kills, {outages} outages, {repeats} requests repeated",
        answered.load(Relaxed) * REQUEST,
        expected.len()
    );
    assert!(repeats <= KILLS + outages);
    serde_json::from_slice(&std::fs::read(unbroken.dir.path().join("report.json")).unwrap()).unwrap()
}

/// Each request must go on where the others ended, or begin where the one unconfirmed request began.
fn repeated_requests(requests: &[Vec<Vec<u8>>], expected: &[Vec<u8>]) -> u64 {
    assert_eq!(expected.iter().collect::<HashSet<_>>().len(), expected.len());
    let (mut last_start, mut last_end, mut repeats) = (0, 0, 0);
    for request in requests {
        let start = [last_end, last_start].into_iter().find(|start| expected[*start..].starts_with(request));
        let start = start
            .unwrap_or_else(|| panic!("after {last_end} events, a request begins with {}", proto::json(&request[0])));
        repeats += u64::from(start < last_end);
        (last_start, last_end) = (start, start + request.len());
    }
    assert_eq!(last_end, expected.len());
    repeats
}

/// The timeouts are off, since two runs never agree on them.
#[test]
fn reorder_survives_with_an_automatic_range_sources_and_clamps() {
    let report = survives(
        "type = 'reorder'\nsort_paths = ['.ts']\nrange = 'auto'\nlate_target = 0.01\nwatermark_by = ['.host']\n\
         max_jump = '1m'\non_late = 'clamp'\nmax_hold = 'off'\nsource_timeout = 'off'\ncatch_up = 'off'",
    );
    assert!(report["late"].as_u64() > Some(0) && report["transforms"][0]["range"].as_f64() < Some(1.0), "{report}");
}

#[test]
fn reorder_survives_with_a_sequence_jumps_and_flags() {
    let report = survives(
        "type = 'reorder'\nsort_paths = ['.ts']\nsequence = true\nmax_events = 20\nmax_jump = 250\non_late = 'flag'\n\
         max_hold = 'off'",
    );
    let counts = &report["transforms"][0];
    let figures = [&counts["late"], &counts["gaps"], &counts["jumps"], &counts["error_codes"]["outlier"]];
    assert!(figures.iter().all(|figure| figure.as_u64() > Some(0)), "{report}");
}

#[test]
fn reorder_survives() {
    let report = survives(
        "type = 'reorder'\nsort_paths = ['.ts']\nrange = '1s'\ngroup_by = ['.host']\nmax_hold = 'off'\ncatch_up = 'off'",
    );
    assert_eq!((&report["emitted"], &report["late"]), (&report["received"], &json!(0)));
}

const WINDOW: &str =
    "window = { type = 'tumbling', size = '2s', time_path = '.ts', allowed_lateness = '1s', idle_timeout = 'off' }";

#[test]
fn a_windowed_sort_that_spills_survives() {
    let report = survives(&format!("type = 'sort'\nsort_paths = ['.v']\nmemory_limit = '128K'\n{WINDOW}"));
    assert_eq!(report["emitted"], report["received"]);
    assert!(report["spilled_runs"].as_u64() > Some(0));
}

#[test]
fn top_k_survives() {
    let report = survives(&format!("type = 'top_k'\nk = 20\nsort_paths = ['.v']\ngroup_by = ['.host']\n{WINDOW}"));
    assert!(report["emitted"].as_u64() > Some(200));
}
