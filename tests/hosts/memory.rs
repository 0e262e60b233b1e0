//! Requests and connections that are made to take much memory. `STREAMSORT_SCALE` makes them so many times as large.

use std::io::Write;
use std::net::{SocketAddr, TcpStream};
use std::process::Command;
use std::thread::scope;

use serde_json::json;
use tempfile::TempDir;
use tonic::Code;

use crate::otlp_proto::{EXPORT, Log, request};
use crate::peer::{Client, HttpClient, eventually, free_address};
use crate::process::{PASS, Process, STREAMSORT};

const DISCARD: &str = "[[sinks]]\ntype = 'file'\npath = '/dev/null'\n";

fn scale() -> u64 {
    std::env::var("STREAMSORT_SCALE").map_or(1, |scale| scale.parse().unwrap())
}

struct Site {
    kind: &'static str,
    address: SocketAddr,
    dir: TempDir,
}

impl Site {
    fn new(kind: &'static str) -> Site {
        Site { kind, address: free_address(), dir: TempDir::new().unwrap() }
    }

    fn start(&self, top: &str, rest: &str) -> Process {
        let Site { kind, address, dir } = self;
        let config = format!("data_dir = 'data'\n{top}\n[source]\ntype = '{kind}'\naddress = '{address}'\n{rest}");
        let process = Process::streamsort(dir.path(), "stage", &config);
        process.wait_for_log("listening");
        process
    }

    /// Whether it was taken. If not, it was past a stated limit.
    fn export(&self, request: &[u8]) -> bool {
        let client = Client::new(self.address);
        eventually("an answer for good", || {
            match client.call(EXPORT, request.to_vec()).map_err(|status| status.code()) {
                Ok(_) => Some(true),
                Err(Code::ResourceExhausted) => Some(false),
                Err(_) => None,
            }
        })
    }
}

#[track_caller]
fn assert_peak(process: &mut Process, most: u64) {
    process.assert_running();
    println!("{}: {} MiB", std::thread::current().name().unwrap(), process.peak());
    assert!(process.peak() <= most, "{} MiB", process.peak());
}

fn logs(times: std::ops::Range<u64>) -> impl Iterator<Item = Log> {
    times.map(|n| Log { time: 1_714_521_600_000_000_000 + n, ..Log::default() })
}

/// A request with the same hundred resources of 1 KiB as any other, and one log of each.
fn many_resources(round: u64) -> Vec<u8> {
    let one =
        |n: u64| request(&json!({"host": n, "pad": "x".repeat(1000)}), logs(round * 100 + n..round * 100 + n + 1));
    (0..100).flat_map(one).collect()
}

#[test]
#[ignore = "takes long unless it is optimised"]
fn a_large_resource_is_not_copied_for_each_record() {
    let site = Site::new("otlp");
    let order = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.timestamp']\ngroup_by = ['.resource']\nrange = '1h'";
    let start = || site.start("", &format!("{order}\nmemory_limit = '100M'\n{DISCARD}"));
    let mut process = start();
    let is_taken = site.export(&request(&json!({"pad": "x".repeat(20 << 10)}), logs(0..50_000 * scale())));
    // Its records with their resource are over 2 GiB from the third size on.
    assert_eq!(is_taken, scale() < 3);
    assert!(site.export(&request(&json!({}), logs(0..1))));
    assert_peak(&mut process, 200);
    drop(process);
    assert_peak(&mut start(), 200);
}

#[test]
#[ignore = "takes long unless it is optimised"]
fn resources_are_kept_once_and_spill_with_their_events() {
    for are_distinct in [false, true] {
        let site = Site::new("otlp");
        let sort =
            "[[transforms]]\ntype = 'sort'\nsort_paths = ['.timestamp']\nwindow = { type = 'tumbling', size = '1d' }";
        let mut process = site.start("", &format!("{sort}\nmemory_limit = '32M'\n{DISCARD}"));
        let client = Client::new(site.address);
        for round in 0..1500 * scale() {
            let own = |n: u64| request(&json!({"id": round * 100 + n, "pad": "x".repeat(1000)}), logs(n..n + 1));
            client
                .call(EXPORT, if are_distinct { (0..100).flat_map(own).collect() } else { many_resources(round) })
                .unwrap();
        }
        assert_peak(&mut process, 140);
    }
}

#[test]
fn max_journal_counts_the_resources_of_what_waits() {
    let site = Site::new("otlp");
    let sink = format!("[[sinks]]\ntype = 'otlp'\naddress = '{}'", free_address());
    let _process = site.start("max_journal = '30M'", &format!("{PASS}{sink}"));
    let client = Client::new(site.address);
    let taken = (0..10_000).take_while(|round| client.call(EXPORT, many_resources(*round)).is_ok()).count();
    let used = Command::new("du").args(["-sm", "data"]).current_dir(&site.dir).output().unwrap().stdout;
    let used: u64 = String::from_utf8(used).unwrap().split('\t').next().unwrap().parse().unwrap();
    println!("{taken} requests in {used} MiB on disk");
    assert!((100..400).contains(&taken) && used <= 70, "{taken} requests, {used} MiB");
}

#[test]
fn a_connection_takes_only_what_it_has_sent() {
    let (site, files) = (Site::new("http"), rustix::process::getrlimit(rustix::process::Resource::Nofile));
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit { current: files.maximum, ..files },
    )
    .unwrap();
    let count = (1000 * scale()).min(files.maximum.unwrap_or(u64::MAX) / 4);
    let mut process = site.start("", &format!("{PASS}{DISCARD}"));
    let promise = |_| {
        let mut stream = TcpStream::connect(site.address).unwrap();
        write!(stream, "POST / HTTP/1.1\r\nhost: test\r\ncontent-length: 1048576\r\n\r\n{:100}", "").unwrap();
        stream
    };
    let rest = |_| {
        let mut client = HttpClient::new(site.address);
        assert_eq!(client.post("/", "", &vec![b' '; 500 << 10]).unwrap().0, 200);
        client
    };
    let stalled: Vec<_> = (0..count).map(promise).collect();
    rest(0);
    assert_peak(&mut process, 60 + count / 10);
    drop(stalled);
    let _idle: Vec<_> = (0..count).map(rest).collect();
    assert_peak(&mut process, 60 + count / 10);
}

#[test]
#[ignore = "takes long unless it is optimised"]
fn requests_of_empty_records_count_as_their_events_do() {
    let site = Site::new("otlp");
    let mut process = site.start("", &format!("{PASS}{DISCARD}"));
    let empty = request(&json!({}), (0..1_000_000).map(|_| Log::default()));
    // Some are told to come again, which here they need not.
    let send = || Client::new(site.address).call(EXPORT, empty.clone()).map_err(|status| status.code());
    let answers = scope(|scope| {
        let sending: Vec<_> = (0..32 * scale()).map(|_| scope.spawn(send)).collect();
        sending.into_iter().map(|thread| thread.join().unwrap()).collect::<Vec<_>>()
    });
    assert!(
        answers.contains(&Ok(Vec::new()))
            && answers.iter().all(|answer| matches!(answer, Ok(_) | Err(Code::Unavailable)))
    );
    assert_peak(&mut process, 550);
}

#[test]
#[ignore = "takes long unless it is optimised"]
fn a_file_of_many_hosts_and_metrics_is_read_within_the_budget() {
    let dir = TempDir::new().unwrap();
    let (input, mut writer) = std::io::pipe().unwrap();
    let mut command = Command::new(STREAMSORT);
    command.args(["top-k", "--codec", "otlp", "-n", "3", "-k", ".value", "--memory-limit", "32M"]).stdin(input);
    let mut process = Process::spawn(&mut command, dir.path(), "top");
    let metric = |n: u64| json!({"name": format!("metric_{n}"), "gauge": {"dataPoints": [{"asInt": n}]}});
    let metrics = json!((0..2000).map(metric).collect::<Vec<_>>()).to_string();
    for host in 0..250 * scale() {
        let resource = json!({"attributes": [{"key": "host.name", "value": {"stringValue": host.to_string()}}]});
        writeln!(
            writer,
            r#"{{"resourceMetrics":[{{"resource":{resource},"scopeMetrics":[{{"metrics":{metrics}}}]}}]}}"#
        )
        .unwrap();
    }
    assert_peak(&mut process, 100);
}
