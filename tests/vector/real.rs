//! With Vector itself, which `VECTOR_BIN` names: `cargo test --test vector real -- --ignored`.

use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::peer::{Client, free_address};
use crate::process::{PASS, Process, STREAMSORT, Stage, reorder, sink, wait_for_lines};
use crate::proto::{self, Log, Metadata, Metric, Value};
use crate::protocol::never_deliverable;
use crate::tls::Authority;

pub fn vector() -> Command {
    let mut command = Command::new(std::env::var_os("VECTOR_BIN").expect("set VECTOR_BIN to the path of Vector"));
    let mut path = vec![Path::new(STREAMSORT).parent().unwrap().to_owned()];
    path.extend(std::env::split_paths(&std::env::var_os("PATH").unwrap()));
    command.env("PATH", std::env::join_paths(path).unwrap()).stdin(Stdio::null());
    command
}

/// YAML, or JSON, which is YAML too.
pub fn start(dir: &Path, name: &str, config: &str, input: Stdio) -> Process {
    let file = format!("{name}.yaml");
    fs::write(dir.join(&file), config).unwrap();
    Process::spawn(vector().args(["--config", &file]).stdin(input), dir, name)
}

/// Prints what it receives. `view` is VRL that brings into the event what should be seen.
fn receiver(dir: &Path, mut source: Json, view: &str) -> (Process, SocketAddr) {
    let address = free_address();
    (source["type"], source["address"]) = (json!("vector"), json!(address));
    let encoding = json!({"codec": "json", "metric_tag_values": "full"});
    let config = json!({
        "sources": {"in": source},
        "transforms": {"view": {"type": "remap", "inputs": ["in"], "source": view}},
        "sinks": {"out": {"type": "console", "inputs": ["view"], "encoding": encoding, "acknowledgements": true}},
    });
    let mut process = start(dir, &format!("receiver-{}", address.port()), &config.to_string(), Stdio::null());
    process.wait_for_port(address);
    (process, address)
}

/// Sends the same events to each of `sinks`, and returns once all have them.
fn send(dir: &Path, lines: &[Json], mut source: Json, shape: &str, sinks: Vec<Json>) {
    fs::write(dir.join("in.jsonl"), lines.iter().map(|line| format!("{line}\n")).collect::<String>()).unwrap();
    source["type"] = json!("stdin");
    let sinks = sinks.into_iter().enumerate().map(|(at, mut sink)| {
        (sink["type"], sink["inputs"], sink["request"]) =
            (json!("vector"), json!(["shape"]), json!({"concurrency": 1}));
        (format!("out{at}"), sink)
    });
    let config = json!({
        "sources": {"in": source},
        "transforms": {"shape": {"type": "remap", "inputs": ["in"], "source": shape}},
        "sinks": sinks.collect::<Json>(),
    });
    assert!(
        start(dir, "sender", &config.to_string(), fs::File::open(dir.join("in.jsonl")).unwrap().into())
            .wait()
            .success()
    );
}

/// What comes out of a direct link, and what comes out with streamsort, ordering by `key`, in between.
fn both_ways(lines: &[Json], source: Json, shape: &str, key: &str, view: &str) -> [Vec<Json>; 3] {
    let dir = TempDir::new().unwrap();
    let receiving = json!({"log_namespace": source["log_namespace"] == true});
    let [(direct, direct_at), (behind, behind_at)] = [(); 2].map(|()| receiver(dir.path(), receiving.clone(), view));
    let mut stage = Stage::start(&format!("{}{}[[sinks]]\ntype = 'stdout'", reorder(key), sink(behind_at)));
    let sinks = vec![json!({"address": direct_at}), json!({"address": stage.address, "compression": "zstd"})];
    send(dir.path(), lines, source, shape, sinks);
    stage.process.terminate();
    [&direct, &behind, &stage.process].map(|process| process.wait_for_lines(lines.len()))
}

/// 0 to 2,999, each up to 99 places from its own.
fn disordered() -> impl Iterator<Item = i64> {
    (0..3000).map(|n| n / 100 * 100 + n * 37 % 100)
}

const NANOS_APART: &str = "from_unix_timestamp!(1700000000000000000 + int!(.n), \"nanoseconds\")";

#[test]
#[ignore = "needs VECTOR_BIN"]
fn logs_arrive_in_order_and_else_as_over_a_direct_link() {
    let lines: Vec<Json> = disordered()
        .map(|n| json!({"n": n, "f": 1.0, "text": "é\"\n", "deep": {"list": [null, true, -1, {}]}}))
        .collect();
    let shape = format!(".timestamp = {NANOS_APART}; %origin = {{\"n\": .n}}; set_secret(\"key\", \"hidden\")");
    let view = ".seen = [%, get_secret(\"key\"), is_timestamp(.timestamp)]";
    let [mut direct, behind, printed] =
        both_ways(&lines, json!({"decoding": {"codec": "json"}}), &shape, ".timestamp", view);
    assert_eq!(behind[1]["seen"], json!([{"origin": {"n": 1}}, "hidden", true]));
    assert_eq!(behind[1]["timestamp"], "2023-11-14T22:13:20.000000001Z");
    direct.sort_by_key(|log| log["n"].as_i64());
    assert!(behind == direct);
    direct.iter_mut().for_each(|log| drop(log.as_object_mut().unwrap().remove("seen")));
    assert!(printed == direct, "our JSON is Vector's");
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn namespaced_logs_are_ordered_by_their_metadata() {
    let lines: Vec<Json> = disordered().map(|n| json!({"n": n})).collect();
    let source = json!({"decoding": {"codec": "json"}, "log_namespace": true});
    let shape = format!("%event_time = {NANOS_APART}; . = \"line \" + to_string!(.n)");
    let [mut direct, behind, printed] =
        both_ways(&lines, source, &shape, "%event_time", ". = {\"body\": ., \"at\": %event_time, \"stdin\": %stdin}");
    direct.sort_by_key(|log| log["body"].as_str().unwrap()[5..].parse::<i64>().unwrap());
    assert!(behind == direct);
    assert!(printed.iter().eq(direct.iter().map(|log| &log["body"])));
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn metrics_of_every_kind_and_traces_arrive_as_over_a_direct_link() {
    let sketch =
        json!({"bins": {"k": [-5, 1338], "n": [1, 2]}, "count": 3, "min": 0.5, "max": 1.0, "sum": 2.5, "avg": 0.75});
    let values = [
        ("counter", json!({"value": 0.0})),
        ("gauge", json!({"value": -1.5})),
        ("set", json!({"values": ["a"]})),
        ("distribution", json!({"samples": [{"value": 1.5, "rate": 2}], "statistic": "summary"})),
        (
            "aggregated_histogram",
            json!({"buckets": [{"upper_limit": 1.0, "count": 2}, {"upper_limit": "inf", "count": 0}], "count": 2, "sum": 1.0}),
        ),
        ("aggregated_summary", json!({"quantiles": [{"quantile": 0.5, "value": 3.0}], "count": 1, "sum": 3.0})),
        ("sketch", json!({"sketch": {"AgentDDSketch": sketch}})),
    ];
    let metrics = values.iter().enumerate().map(|(at, (kind, value))| {
        let (time, tags) = (format!("2024-01-01T00:00:00.00000000{}Z", 9 - at), json!({"host": "a", "role": ["web", "db"]}));
        json!({"metric": {"name": kind, "namespace": "app", "timestamp": time, "interval_ms": 10, "kind": "incremental", "tags": tags, *kind: value}})
    });
    let lines: Vec<Json> =
        metrics.chain([json!({"trace": {"timestamp": "2023-01-01T00:00:00Z", "spans": [{"id": 1}]}})]).collect();
    let [mut direct, behind, printed] = both_ways(
        &lines,
        json!({"decoding": {"codec": "native_json"}}),
        "%seen = true; if exists(.name) { .tags.bare = null }",
        ".timestamp",
        "assert!(%seen == true)",
    );
    direct.sort_by_key(|event| event["timestamp"].to_string());
    assert_eq!(behind, direct);
    assert_eq!(printed, direct, "our JSON is Vector's");
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn vector_reads_the_events_that_we_change_or_make() {
    let dir = TempDir::new().unwrap();
    let (behind, address) = receiver(
        dir.path(),
        json!({}),
        ".tags.seen = encode_json([%top_k.rank, get_secret(\"api_key\"), is_timestamp(.timestamp)])",
    );
    let top = "[[transforms]]\ntype = 'remap'\nsource = '.tags.n = \"1\"'\n[[transforms]]\ntype = 'top_k'\nk = 2\nsort_paths = ['.value']\n\
        window = { type = 'tumbling', size = '1m', time_path = '.timestamp' }\n";
    let mut stage = Stage::start(&format!("{top}{}", sink(address)));
    let metric = Metric { metadata: Metadata::with_secret(json!({})), ..Metric::gauge("load", 2.0, 5) };
    let log = Log { metadata: Metadata::with_secret(json!({})), ..Log::new(json!({"value": 1})) }
        .with("timestamp", Value::time(5, 0));
    Client::new(stage.address).push(&[log.event(), metric.event()]).unwrap();
    stage.process.terminate();
    let mut got = behind.wait_for_lines(2);
    got.sort_by_key(|event| event.get("gauge").is_none());
    assert_eq!(got[0]["tags"], json!({"n": "1", "seen": json!([1, proto::SECRET, true]).to_string()}));
    assert_eq!(got[1]["tags"], json!({"n": "1", "seen": json!([null, proto::SECRET, true]).to_string()}));
    assert_eq!(got[1]["top_k"]["rank"], 2);

    fs::write(dir.path().join("in.jsonl"), "{\"n\":1.5}\n").unwrap();
    assert!(
        Process::streamsort(dir.path(), "file", &format!("[source]\npaths = ['in.jsonl']\n{PASS}{}", sink(address)))
            .wait()
            .success()
    );
    assert_eq!(behind.wait_for_lines(3)[2]["n"], 1.5);
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn the_options_for_hard_time_give_what_they_give_on_a_file() {
    let event = |n: i64| {
        let wild = if n == 700 { 500_000 } else { 0 };
        let time = jiff::Timestamp::from_millisecond(1_700_000_000_001 + n * 100 + wild).unwrap();
        json!({"n": n, "site": n % 3, "timestamp": format!("{time:.3}")})
    };
    let lines: Vec<Json> = disordered().filter(|n| *n != 2000).map(event).collect();
    let reorder = "type = 'reorder'\nmax_hold = 'off'\ncatch_up = 'off'\nsort_paths";
    let totals = "type = 'top_k'\nk = 2\naggregate_by = ['.site']\naggregates = { total = { sum = '.n' } }\n\
        sort_paths = ['.total']\nwindow = { type = 'tumbling', size = '1m', time_path = '.timestamp', allowed_lateness = '1h' }";
    for (transform, sign) in [
        (format!("{reorder} = ['.timestamp']\nrange = 'auto'\nmax_jump = '1m'"), "n"),
        (
            format!("{reorder} = ['.timestamp']\nrange = '1s'\nwatermark_by = ['.site']\non_late = 'clamp'"),
            "clamped_from",
        ),
        (format!("{reorder} = ['.n']\nsequence = true\nmax_events = 50\non_late = 'flag'"), "late"),
        (totals.to_owned(), "total"),
    ] {
        let (dir, transform) = (TempDir::new().unwrap(), format!("[[transforms]]\n{transform}\n"));
        let (mut behind, address) = receiver(dir.path(), json!({}), "del(.host); del(.source_type)");
        let mut stage = Stage::start(&format!("{transform}{}", sink(address)));
        let shape = ".timestamp = parse_timestamp!(.timestamp, \"%+\")";
        send(
            dir.path(),
            &lines,
            json!({"decoding": {"codec": "json"}}),
            shape,
            vec![json!({"address": stage.address})],
        );
        stage.process.terminate();
        behind.terminate();

        let mut on_file =
            Process::streamsort(dir.path(), "file", &format!("[source]\npaths = ['in.jsonl']\n{transform}"));
        assert!(on_file.wait().success());
        let mut wanted = on_file.wait_for_lines(1);
        assert!(wanted.iter().any(|event| event.get(sign).is_some()), "{transform}");
        for row in wanted.iter_mut().filter(|event| event.get("top_k").is_some()) {
            row["timestamp"] = row["top_k"]["end"].clone();
        }
        assert!(behind.wait_for_lines(1) == wanted, "{transform}");
    }
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn what_we_hold_back_is_what_vector_refuses() {
    let dir = TempDir::new().unwrap();
    let (behind, address) = receiver(dir.path(), json!({}), "true");
    let holding = |value: Value| Log::default().with("a", value).event();
    let mut refused: Vec<_> = never_deliverable().into_iter().map(|(event, _)| event).collect();
    refused.extend(
        [proto::nested(32, Value::time(1, 0)), Value::time(8_210_266_876_800, 0), Value::time(-8_334_601_228_801, 0)]
            .map(holding),
    );
    let taken = [
        proto::nested(32, json!(1).into()),
        Value::time(8_210_266_876_799, 0),
        Value::time(-8_334_601_228_800, 0),
        Value::time(59, 1_500_000_000),
    ]
    .map(holding);
    for event in &refused {
        assert!(Client::new(address).push(std::slice::from_ref(event)).is_err());
    }
    let mut stage = Stage::start(&format!("{PASS}{}", sink(address)));
    Client::new(stage.address).push(&[&refused[..], &taken].concat()).unwrap();
    stage.process.terminate();
    assert_eq!(behind.wait_for_lines(taken.len()).len(), taken.len());
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn tls_with_client_certificates_and_gzip_on_the_way() {
    let (dir, authority) = (TempDir::new().unwrap(), Authority::new());
    let [crt, key, ca] = ["end.crt", "end.key", "ca.crt"].map(|name| authority.path(name));
    let tls = json!({"enabled": true, "verify_certificate": true, "crt_file": crt, "key_file": key, "ca_file": ca});
    let (behind, address) = receiver(dir.path(), json!({"tls": tls}), "true");
    let stage = Stage::start(&format!("{0}{PASS}{1}{0}", authority.option(), sink(address)));
    let sinks = vec![json!({"address": stage.address, "tls": tls, "compression": "gzip"})];
    send(dir.path(), &[json!({"n": 7})], json!({"decoding": {"codec": "json"}}), "true", sinks);
    assert_eq!(behind.wait_for_lines(1)[0]["n"], 7);
}

pub fn examples() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("integration/vector")
}

/// Runs files of `integration/vector` as they are, but for their ports.
fn run_examples(dir: &Path, files: &[&str]) -> Vec<Process> {
    let ports = ["6000", "6001", "6002", "9598"].map(|port| (format!("127.0.0.1:{port}"), free_address().to_string()));
    let processes = files.iter().map(|file| {
        let config = fs::read_to_string(examples().join(file)).unwrap();
        let config = ports.iter().fold(config, |config, (old, new)| config.replace(old, new));
        match file.rsplit('/').next().unwrap().split_once('.').unwrap() {
            (name, "toml") => Process::streamsort(dir, name, &config),
            (name, _) => start(dir, name, &config, Stdio::null()),
        }
    });
    processes.collect()
}

fn assert_ordered<'a>(events: impl Iterator<Item = &'a Json>) {
    let times: Vec<jiff::Timestamp> =
        events.map(|event| event["timestamp"].as_str().unwrap().parse().unwrap()).collect();
    assert!(times.len() > 1 && times.is_sorted(), "{times:?}");
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn the_examples_give_ordered_events() {
    for files in [
        &["receiver.yaml", "streamsort.toml", "sender.yaml"][..],
        &["both-ends.yaml", "streamsort.toml"],
        &["exec.yaml"],
    ] {
        let dir = TempDir::new().unwrap();
        let mut processes = run_examples(dir.path(), files);
        assert_ordered(processes[0].wait_for_lines(40).iter());
        if files == ["exec.yaml"] {
            processes[0].terminate();
            assert!(!processes[0].log().contains("Failed to gracefully shut down"), "its last batch was lost");
        }
    }
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn two_instances_share_the_hosts_and_order_each() {
    let dir = TempDir::new().unwrap();
    let mut processes =
        run_examples(dir.path(), &["receiver.yaml", "scale-out/a.toml", "scale-out/b.toml", "scale-out/sender.yaml"]);
    let hosts = ["web-0", "web-1", "web-2", "web-3"];
    let events = processes[0].wait_for_lines(100);
    for host in hosts {
        assert_ordered(events.iter().filter(|event| event["host"] == host));
    }
    // With one instance gone, some hosts go on and the others wait.
    processes[2].terminate();
    let output = dir.path().join("receiver.out");
    let before = wait_for_lines(&output, 1).len();
    let after = wait_for_lines(&output, before + 40).split_off(before + 10);
    assert!(hosts.iter().any(|host| after.iter().all(|event| event["host"] != *host)));
}

#[test]
#[ignore = "needs VECTOR_BIN"]
fn vector_validates_each_example() {
    for file in ["files.yaml", "sender.yaml", "receiver.yaml", "both-ends.yaml", "exec.yaml", "scale-out/sender.yaml"] {
        let dir = TempDir::new().unwrap();
        fs::write(dir.path().join("global.yaml"), "data_dir: .").unwrap();
        let mut process = Process::spawn(
            vector().args(["validate", "global.yaml"]).arg(examples().join(file)),
            dir.path(),
            "validate",
        );
        assert!(process.wait().success(), "{file}: {}", fs::read_to_string(dir.path().join("validate.out")).unwrap());
    }
}
