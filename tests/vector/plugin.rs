//! `examples/plugin`, as a user of it would run it.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use serde_json::{Value as Json, json};
use tempfile::TempDir;

use crate::peer::{Client, Server, eventually, free_address};
use crate::process::{Process, STREAMSORT, sink};
use crate::proto::{self, Log, Metadata, Value};
use crate::site::get;

const NUMBER: &str = "[[transforms]]\ntype = 'number'\nby = '.host'\n";

pub fn program() -> PathBuf {
    let program = Path::new(STREAMSORT).with_file_name("examples/plugin");
    assert!(program.exists(), "`cargo test` builds the example; for a single test, run `cargo build --examples` first");
    program
}

fn validate(config: &str) -> Output {
    let dir = TempDir::new().unwrap();
    std::fs::write(dir.path().join("p.toml"), config).unwrap();
    Command::new(program()).args(["validate", "-c", "p.toml"]).current_dir(&dir).output().unwrap()
}

#[test]
fn its_options_get_the_checks_and_the_schema_that_ours_get() {
    assert!(validate(NUMBER).status.success());
    for (config, wanted) in [
        (
            "[[transforms]]\ntype = 'numbr'".to_owned(),
            "line 2: type: \"numbr\" is not a choice; did you mean \"number\"?",
        ),
        ("[[transforms]]\ntype = 'number'".to_owned(), "line 1: by: it is required"),
        (format!("{NUMBER}max_group = 3"), "line 4: max_group: unknown option; did you mean max_groups?"),
        (format!("{NUMBER}max_groups = -3\nfield = 7"), "has 2 problems"),
        (format!("{NUMBER}field = '.host'"), "p.toml, line 4: field: it would overwrite `by`"),
        (format!("by = '.a'\n{NUMBER}"), "it belongs in [[transforms]] of type latest or number"),
    ] {
        let Output { status, stderr, .. } = validate(&config);
        let message = String::from_utf8(stderr).unwrap();
        assert!(status.code() == Some(2) && message.contains(wanted), "{message}");
    }
    let schema: Json = serde_json::from_slice(&Command::new(program()).arg("schema").output().unwrap().stdout).unwrap();
    let takes = |transform: Json| jsonschema::is_valid(&schema, &json!({"transforms": [transform]}));
    assert!(takes(json!({"type": "number", "by": ".host", "max_groups": 3})));
    assert!(!takes(json!({"type": "number"})) && !takes(json!({"type": "number", "by": ".a", "max_groups": "x"})));
}

#[test]
fn it_runs_between_vectors_and_keeps_its_state_through_kills() {
    const REQUESTS: u64 = 60;
    let (dir, source, metrics, server) = (TempDir::new().unwrap(), free_address(), free_address(), Server::start());
    let ends = format!(
        "[source]\ntype = 'vector'\naddress = '{source}'\n[metrics]\naddress = '{metrics}'\n{}",
        sink(server.address)
    );
    std::fs::write(dir.path().join("p.toml"), format!("data_dir = 'data'\n{ends}{NUMBER}")).unwrap();
    let start = || Process::spawn(Command::new(program()).args(["run", "-c", "p.toml"]), dir.path(), "plugin");
    let event = |id: u64| Log {
        metadata: Metadata::with_secret(json!({"from": id})),
        ..Log::new(json!({"id": id, "host": id % 3})).with("at", Value::time(1_700_000_000, 5))
    };
    let (client, mut process) = (Client::new(source), start());
    for request in 0..REQUESTS {
        let events: Vec<_> = (request * 10..request * 10 + 10).map(|id| event(id).event()).collect();
        eventually("an answer", || client.push(&events).ok());
        // One stop is orderly, so that the later kills replay from a saved state.
        if request == 15 {
            process.terminate();
        }
        if request % 10 == 5 {
            drop(process);
            process = start();
        }
    }
    let expected = (0..REQUESTS * 10).map(|id| event(id).with("number", json!(id / 3 + 1)));
    let got = eventually("every event", || {
        let (mut seen, mut events) = (BTreeSet::new(), server.events());
        events.retain(|event| seen.insert(event.clone()));
        (events.len() as u64 >= REQUESTS * 10).then_some(events)
    });
    let decoded = |event: &Vec<u8>| proto::decode(event);
    assert_eq!(
        got.iter().map(decoded).collect::<Vec<_>>(),
        expected.map(|log| decoded(&log.event())).collect::<Vec<_>>()
    );
    let figure = r#"component_type="number",name="groups"} 3"#;
    eventually(figure, || get(metrics, "/metrics").filter(|page| page.contains(figure)));
}

#[test]
fn the_latest_of_each_key_leaves_by_its_timer_after_a_stop_and_a_kill() {
    let (dir, source, server) = (TempDir::new().unwrap(), free_address(), Server::start());
    let start = |every: &str| {
        let latest = format!("[[transforms]]\ntype = 'latest'\nby = ['.k']\ntime_path = '.t'\nevery = '{every}'");
        let ends = format!("[source]\ntype = 'vector'\naddress = '{source}'\n{}", sink(server.address));
        std::fs::write(dir.path().join("p.toml"), format!("data_dir = 'data'\n{ends}{latest}")).unwrap();
        Process::spawn(Command::new(program()).args(["run", "-c", "p.toml"]), dir.path(), "plugin")
    };
    let client = Client::new(source);
    let push = |rows: &[(&str, i64)]| {
        let events: Vec<_> = rows.iter().map(|(k, t)| proto::log(json!({"k": k, "t": t}))).collect();
        eventually("an answer", || client.push(&events).ok());
    };
    let got = |count| {
        server.wait_for(count).iter().map(|event| proto::json(event)["t"].as_i64().unwrap()).collect::<Vec<_>>()
    };
    let mut process = start("1h");
    push(&[("a", 5), ("b", -7), ("a", 9)]);
    process.terminate();
    process = start("1h");
    push(&[("a", 8), ("c", 3), ("b", -8)]);
    drop(process);
    process = start("1h");
    push(&[("c", 4)]);
    process.terminate();
    assert!(server.events().is_empty());
    // A changed option finishes the old transform.
    let _process = start("200ms");
    assert_eq!(got(3), [-7, 4, 9]);
    push(&[("a", 2), ("a", 1)]);
    assert_eq!(got(4)[3..], [2]);
}

#[test]
fn the_latest_leave_early_to_keep_to_the_budget_and_a_bad_event_is_passed_on() {
    let dir = TempDir::new().unwrap();
    let lines = (0..20_000).map(|n| format!("{{\"k\":{},\"timestamp\":{n}}}\n", n % 5000));
    let mut lines: Vec<_> = lines.collect();
    lines.insert(1, "{\n".to_owned());
    std::fs::write(dir.path().join("in"), lines.concat()).unwrap();
    let lines_with = |limit: &str| {
        let config = format!("[[transforms]]\ntype = 'latest'\nby = ['.k']\nevery = '1h'\nmemory_limit = '{limit}'");
        std::fs::write(dir.path().join("p.toml"), config).unwrap();
        let ran = Command::new(program()).args(["run", "-c", "p.toml", "in"]).current_dir(&dir).output().unwrap();
        assert!(String::from_utf8_lossy(&ran.stderr).contains("in, line 2: "), "{ran:?}");
        ran.stdout.split(|byte| *byte == b'\n').count() - 1
    };
    assert_eq!([lines_with("100M"), lines_with("128K")], [5001, 20_001]);
}
