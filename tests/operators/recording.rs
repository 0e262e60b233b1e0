//! Real telemetry: recording D-1 of the JR-DIGITAL out-of-order data set, as JSON lines in the file `UMTS_EVENTS`.

use std::process::Command;

use serde_json::{Value, json};

use crate::support::Rig;

fn path() -> String {
    std::env::var("UMTS_EVENTS").expect("UMTS_EVENTS must name the recording")
}

/// How many events are late, and the median number held.
fn replay(options: &str, stretch: i64) -> (u64, u64) {
    let time = |line: &str| serde_json::from_str::<Value>(line).unwrap()["detected"].as_i64().unwrap();
    let times: Vec<i64> = std::fs::read_to_string(path()).unwrap().lines().map(time).collect();
    let mut rig = Rig::file(&format!("type = 'reorder'\nsort_paths = ['.t']\n{options}"));
    let lines = times.iter().map(|time| json!({"t": times[0] + (time - times[0]) * stretch}).to_string());
    let mut held: Vec<u64> = lines.map(|line| rig.send(&[line]).counts().held_events).collect();
    held.sort();
    let figures = (rig.counts().late, held[held.len() / 2]);
    println!("{options:?}, stretched {stretch}x: {} late, median held {}", figures.0, figures.1);
    figures
}

#[test]
#[ignore = "needs UMTS_EVENTS"]
fn inspect_agrees_with_its_authors_and_with_reorder() {
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamsort"));
    let output = command.args(["inspect", "-k", ".detected", "--json", &path()]).output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((&found["out_of_order"], &found["max_disorder"]), (&json!(1544), &json!(4.544)));
    let outcomes = found["ranges"].as_array().unwrap();
    assert!(outcomes.len() > 10);
    for outcome in outcomes {
        assert_eq!(outcome["late"], replay(&format!("range = {}", outcome["range"]), 1).0);
    }
}

#[test]
#[ignore = "needs UMTS_EVENTS"]
fn an_automatic_range_leaves_few_late_and_holds_few() {
    for stretch in [1, 10] {
        let (late, held) = replay("range = 'auto'\nlate_target = 0.005", stretch);
        assert!(late <= 96 && held <= 20);
    }
}
