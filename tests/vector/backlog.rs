//! Backlogs and outages behind a real Vector that tails files, with the configurations of `integration/vector`.

use std::collections::BTreeSet;
use std::fs::{self, File};
use std::io::Write;
use std::ops::Range;
use std::path::PathBuf;
use std::thread::sleep;
use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use rustix::process::Signal;
use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::peer::{eventually, free_address};
use crate::process::{Process, Stage};
use crate::real::{examples, vector};

/// Lines a second.
const RATES: [i64; 3] = [20, 5, 1];
const TOTALS: &str = "[[transforms]]\ntype = 'top_k'\nk = 9\nsort_paths = ['.n']\naggregate_by = ['.host']\n\
    aggregates = { n = 'count' }\nwindow = { size = '1m', time_path = '.timestamp' }\n";

/// The shipped `reorder` with a Vector behind it, and beside that a stage that totals each minute.
struct Site {
    ports: [(String, String); 3],
    reorder: Process,
    receiver: Process,
    totals: Stage,
    start: Timestamp,
    /// The error of each host's clock, in seconds.
    slow_by: [i64; 3],
    written: Vec<Json>,
    was_killed: bool,
    /// It is dropped last, since a failure shows the logs in it.
    dir: TempDir,
}

fn example(file: &str, ports: &[(String, String)]) -> String {
    ports.iter().fold(fs::read_to_string(examples().join(file)).unwrap(), |text, (old, new)| text.replace(old, new))
}

impl Site {
    fn new() -> Site {
        let dir = TempDir::new().unwrap();
        let ports = ["6000", "6001", "9598"].map(|port| (format!("127.0.0.1:{port}"), free_address().to_string()));
        fs::write(dir.path().join("receiver.yaml"), example("receiver.yaml", &ports)).unwrap();
        let receiver = Process::spawn(vector().args(["--config", "receiver.yaml"]), dir.path(), "receiver");
        let reorder = Process::streamsort(dir.path(), "streamsort", &example("streamsort.toml", &ports));
        reorder.wait_for_log("listening");
        receiver.wait_for_log("Vector has started");
        Site {
            dir,
            ports,
            reorder,
            receiver,
            totals: Stage::start(TOTALS),
            start: Timestamp::now(),
            slow_by: [0; 3],
            written: Vec::new(),
            was_killed: false,
        }
    }

    fn machine(&self, machine: usize) -> PathBuf {
        let path = self.dir.path().join(machine.to_string());
        fs::create_dir_all(path.join("logs")).unwrap();
        path
    }

    /// Appends what each host logged in these seconds after the start. The hosts are spread over `machines`.
    fn write(&mut self, machines: usize, ending: &str, seconds: Range<i64>) {
        for (host, rate) in RATES.into_iter().enumerate() {
            let path = self.machine(host % machines).join(format!("logs/web-{host}.log{ending}"));
            let lines = (seconds.start * rate..seconds.end * rate).map(|line| {
                let time = self.start
                    + SignedDuration::from_millis(line * 1000 / rate + host as i64 - self.slow_by[host] * 1000);
                self.written.push(json!({"timestamp": time.to_string(), "host": format!("web-{host}")}));
                format!("{time} web-{host} GET /cart/{line} 200 and some more text to make a line of a usual length\n")
            });
            let lines: String = lines.collect();
            File::options().create(true).append(true).open(path).unwrap().write_all(lines.as_bytes()).unwrap();
        }
    }

    /// Writes each second's lines at its end.
    fn live(&mut self, machines: usize, seconds: Range<i64>) {
        for second in seconds {
            let left = Timestamp::now().duration_until(self.start + SignedDuration::from_secs(second + 1));
            sleep(Duration::try_from(left).unwrap_or_default());
            self.write(machines, "", second..second + 1);
        }
    }

    fn tail(&self, machine: usize) -> Process {
        let dir = self.machine(machine);
        let sink = json!({
            "type": "vector", "inputs": ["events"], "address": self.totals.address, "acknowledgements": true,
            "request": {"concurrency": 1},
        });
        fs::write(dir.join("files.yaml"), example("files.yaml", &self.ports)).unwrap();
        fs::write(dir.join("totals.json"), json!({"sinks": {"to_totals": sink}}).to_string()).unwrap();
        Process::spawn(vector().args(["--config", "files.yaml", "--config", "totals.json"]), &dir, "files")
    }

    fn check(mut self, senders: Vec<Process>) {
        let time = |event: &Json| event["timestamp"].as_str().unwrap().parse::<Timestamp>().unwrap();
        let mut wanted: Vec<Timestamp> = self.written.iter().map(time).collect();
        wanted.sort();
        // After a kill, the request that was on its way to the receiver comes again.
        let got = eventually("all events", || {
            let (mut got, mut seen) = (self.receiver.wait_for_lines(wanted.len()), BTreeSet::new());
            got.retain(|event| !self.was_killed || seen.insert(event.to_string()));
            Some(got).filter(|got| got.len() >= wanted.len())
        });
        let difference = got.iter().zip(&wanted).find(|(got, wanted)| time(got) != **wanted);
        assert_eq!((difference, got.len()), (None, wanted.len()));
        assert!(!self.reorder.log().contains("late"));
        drop(senders);

        self.totals.process.terminate();
        let lines: String = self.written.iter().map(|event| format!("{event}\n")).collect();
        fs::write(self.dir.path().join("all.jsonl"), lines).unwrap();
        let mut on_file =
            Process::streamsort(self.dir.path(), "file", &format!("[source]\npaths = ['all.jsonl']\n{TOTALS}"));
        assert!(on_file.wait().success());
        let rows = |process: &Process| {
            let row = |row: Json| json!([row["top_k"]["end"], row["host"], row["n"], row["top_k"]["late"]]).to_string();
            process.wait_for_lines(1).into_iter().map(row).collect::<BTreeSet<_>>()
        };
        assert_eq!(rows(&self.totals.process), rows(&on_file));
    }
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn a_real_backlog_of_ten_minutes() {
    let mut site = Site::new();
    site.write(1, "", -600..0);
    let senders = vec![site.tail(0)];
    site.live(1, 0..45);
    site.check(senders);
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn a_real_backlog_in_rotated_files() {
    let mut site = Site::new();
    for (ending, from) in [(".2", -600), (".1", -400), ("", -200)] {
        site.write(1, ending, from..from + 200);
    }
    let senders = vec![site.tail(0)];
    site.live(1, 0..20);
    site.check(senders);
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn a_real_backlog_with_a_pause() {
    let mut site = Site::new();
    site.write(1, "", -600..-300);
    let senders = vec![site.tail(0)];
    sleep(Duration::from_secs(12));
    site.write(1, "", -300..12);
    site.live(1, 12..30);
    site.check(senders);
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn a_real_vector_for_each_host_started_10_s_apart() {
    let mut site = Site::new();
    site.write(3, "", -600..0);
    let mut senders = Vec::new();
    for turn in 0..3 {
        senders.push(site.tail(2 - turn as usize));
        site.live(3, 10 * turn..10 * turn + 10);
    }
    site.live(3, 30..45);
    site.check(senders);
}

/// Three machines that have each sent for a while.
fn steady_fleet(site: &mut Site) -> Vec<Process> {
    site.live(3, 0..1);
    let senders = (0..3).map(|machine| site.tail(machine)).collect();
    site.live(3, 1..25);
    senders
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn real_senders_that_restart_in_turn_and_are_each_away_for_15_s() {
    let mut site = Site::new();
    let mut senders = steady_fleet(&mut site);
    for (machine, from) in [25, 45, 65].into_iter().enumerate() {
        senders[machine].terminate();
        site.live(3, from..from + 15);
        senders[machine] = site.tail(machine);
        site.live(3, from + 15..from + 20);
    }
    site.live(3, 85..95);
    site.check(senders);
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn a_real_sender_whose_clock_is_20_s_slow() {
    let mut site = Site::new();
    site.slow_by[1] = 20;
    let senders = steady_fleet(&mut site);
    site.live(3, 25..50);
    site.check(senders);
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn a_kill_under_three_real_senders() {
    let mut site = Site::new();
    let senders = steady_fleet(&mut site);
    site.reorder.signal(Signal::KILL);
    site.was_killed = true;
    site.live(3, 25..37);
    site.reorder = Process::streamsort(site.dir.path(), "streamsort", &example("streamsort.toml", &site.ports));
    site.live(3, 37..70);
    site.check(senders);
}
