//! Real shippers before the `http` source, and a real ClickHouse behind the sink, with the files of `integration/http`.

use std::collections::HashSet;
use std::fs;
use std::io::Write;
use std::net::SocketAddr;
use std::path::Path;
use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::peer::{HttpClient, eventually, free_address};
use crate::process::{Process, STREAMSORT};

fn program(variable: &str) -> Command {
    Command::new(std::env::var_os(variable).unwrap_or_else(|| panic!("set {variable} to the program's path")))
}

fn example(name: &str, changes: &[(&str, &str)]) -> String {
    let text = fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("integration/http").join(name)).unwrap();
    changes.iter().fold(text, |text, (old, new)| {
        assert!(text.contains(old), "{old}");
        text.replace(old, new)
    })
}

const FILES: u64 = 4;
const BACKLOG: u64 = 40_000;
const LIVE: u64 = 4_000;

fn append(dir: &Path, n: u64, time: jiff::Timestamp) {
    let mut file = fs::File::options().append(true).create(true).open(dir.join(format!("{}.log", n % FILES))).unwrap();
    file.write_all(format!("{}\n", json!({"n": n, "timestamp": time.to_string()})).as_bytes()).unwrap();
}

/// A shipper reads a backlog from four files, which must come out in order. Then it follows them through twenty kills.
fn ship(start: impl FnOnce(&Path, SocketAddr) -> Process) {
    let (dir, address, began) = (TempDir::new().unwrap(), free_address(), jiff::Timestamp::now());
    (0..BACKLOG).for_each(|n| append(dir.path(), n, began - Duration::from_millis(10 * (BACKLOG - n))));
    let changes = [("127.0.0.1:8080", &*address.to_string()), ("type = \"stdout\"", "type = \"file\"\npath = \"out\"")];
    let config = example("streamsort.toml", &changes);
    let mut stage = Process::streamsort(dir.path(), "stage", &config);
    stage.wait_for_port(address);
    let _shipper = start(dir.path(), address);
    let firsts = |count: u64| {
        eventually("the events", || {
            sleep(Duration::from_millis(500));
            let (text, mut seen) = (fs::read_to_string(dir.path().join("out")).ok()?, HashSet::new());
            let numbers = text.lines().filter_map(|line| serde_json::from_str::<Json>(line).ok()?["n"].as_u64());
            Some(numbers.filter(|n| seen.insert(*n)).collect::<Vec<_>>()).filter(|got| got.len() as u64 >= count)
        })
    };
    assert!(firsts(BACKLOG).into_iter().eq(0..BACKLOG), "the backlog is out of order");
    assert!(!stage.log().contains("late"));
    for n in BACKLOG..BACKLOG + LIVE {
        append(dir.path(), n, jiff::Timestamp::now());
        sleep(Duration::from_millis(8));
        if n % (LIVE / 20) == 77 {
            drop(stage);
            stage = Process::streamsort(dir.path(), "stage", &config);
        }
    }
    assert_eq!(firsts(BACKLOG + LIVE).len() as u64, BACKLOG + LIVE);
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn vector_delivers_a_backlog_in_order_and_through_kills() {
    ship(|dir, address| {
        let config = json!({
            "data_dir": ".",
            "sources": {"in": {"type": "file", "include": [dir.join("*.log")]}},
            "transforms": {"parse": {"type": "remap", "inputs": ["in"], "source": ". = merge(., object!(parse_json!(.message)))"}},
            "sinks": {"out": {"type": "http", "inputs": ["parse"], "uri": format!("http://{address}"), "encoding": {"codec": "json"}}},
        });
        fs::write(dir.join("vector.json"), config.to_string()).unwrap();
        Process::spawn(program("VECTOR_BIN").args(["--config", "vector.json"]), dir, "vector")
    });
}

#[test]
#[ignore = "needs FLUENT_BIT_BIN"]
fn fluent_bit_delivers_a_backlog_in_order_and_through_kills() {
    ship(|dir, address| {
        let changes = [("8080", &*address.port().to_string()), ("/var/log/app", dir.to_str().unwrap())];
        fs::write(dir.join("fluent-bit.conf"), example("fluent-bit.conf", &changes)).unwrap();
        fs::write(dir.join("parsers.conf"), example("parsers.conf", &[])).unwrap();
        Process::spawn(program("FLUENT_BIT_BIN").args(["-c", "fluent-bit.conf"]), dir, "fluent-bit")
    });
}

fn clickhouse(dir: &Path, address: SocketAddr) -> Process {
    let (port, folder) = (address.port(), dir.display());
    let config = format!(
        "<yandex><logger><console>1</console><level>warning</level></logger><listen_host>127.0.0.1</listen_host>\
         <http_port>{port}</http_port><path>{folder}/db/</path><mark_cache_size>5368709120</mark_cache_size>\
         <profiles><default/></profiles><quotas><default/></quotas><users><default><password/>\
         <networks><ip>127.0.0.1</ip></networks><profile>default</profile><quota>default</quota></default></users></yandex>"
    );
    fs::write(dir.join("clickhouse.xml"), config).unwrap();
    let mut process = Process::spawn(program("CLICKHOUSE_BIN").arg("--config-file=clickhouse.xml"), dir, "clickhouse");
    process.wait_for_port(address);
    process
}

#[test]
#[ignore = "needs CLICKHOUSE_BIN"]
fn clickhouse_has_each_event_through_its_restart_and_past_a_bad_row() {
    const BAD: [u64; 2] = [1234, 4321];
    let (dir, source, store) = (TempDir::new().unwrap(), free_address(), free_address());
    let mut server = clickhouse(dir.path(), store);
    let ask = |query: &str| {
        let asked = Command::new("curl")
            .args(["-sSf", "--noproxy", "*", "--data-binary", query, &store.to_string()])
            .output()
            .unwrap();
        assert!(asked.status.success(), "{asked:?}");
        String::from_utf8(asked.stdout).unwrap()
    };
    ask("CREATE TABLE logs (timestamp DateTime, n UInt64, message String) ENGINE = MergeTree ORDER BY timestamp");
    let changes = [("127.0.0.1:8080", &*source.to_string()), ("127.0.0.1:8123", &*store.to_string())];
    let mut stage = Process::streamsort(dir.path(), "stage", &example("clickhouse.toml", &changes));
    stage.wait_for_port(source);
    let post = |numbers: std::ops::Range<u64>| {
        let timestamp = jiff::Timestamp::now().to_string();
        let row = |n| json!({"timestamp": timestamp, "n": if BAD.contains(&n) { json!("many") } else { json!(n) }, "other": 1});
        let body = serde_json::to_vec(&numbers.map(row).collect::<Vec<_>>()).unwrap();
        assert_eq!(HttpClient::new(source).post("/", "", &body).unwrap().0, 200);
    };
    let stored = |count: u64| {
        eventually("the rows", || {
            sleep(Duration::from_millis(300));
            (ask("SELECT count(), uniqExact(n) FROM logs") == format!("{count}\t{count}\n")).then_some(())
        })
    };
    post(0..2000);
    stored(1999);
    server.terminate();
    post(2000..6000);
    stage.wait_for_log("onnection");
    let _server = clickhouse(dir.path(), store);
    stored(5998);
    let kept =
        Command::new(STREAMSORT).args(["resend", "--print", "-c", "stage.toml"]).current_dir(&dir).output().unwrap();
    assert_eq!(String::from_utf8(kept.stdout).unwrap().matches("\"many\"").count(), BAD.len());
}
