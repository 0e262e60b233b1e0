//! `streamsort inspect`, against `reorder` itself and a naive count.

use std::io::Write;
use std::process::{Command, Output, Stdio};

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{Rig, seeded};

fn command(flags: &str) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_streamsort"));
    command.arg("inspect").args(flags.split(' ')).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command
}

fn run(flags: &str, lines: &[String]) -> Output {
    let mut file = tempfile::NamedTempFile::new().unwrap();
    lines.iter().for_each(|line| writeln!(file, "{line}").unwrap());
    command(flags).arg(file.path()).output().unwrap()
}

fn text(flags: &str, lines: &[String]) -> String {
    let output = run(flags, lines);
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

fn figures(flags: &str, lines: &[String]) -> Value {
    serde_json::from_str(&text(&format!("--json {flags}"), lines)).unwrap()
}

fn reorder(options: &str, range: &Value) -> Rig {
    Rig::file(&format!("type = 'reorder'\nsort_paths = ['.t']\ngroup_by = ['.g']\nrange = {range}\n{options}"))
}

fn lines_of(keys: impl IntoIterator<Item = impl Into<Value>>) -> Vec<String> {
    keys.into_iter().map(|key| json!({"t": key.into()}).to_string()).collect()
}

proptest! {
    #![proptest_config(seeded(16))]

    #[test]
    fn every_figure_is_what_reorder_gives(
        (kind, descending, groups, spread) in (0..3usize, any::<bool>(), 1..4u8, 1..400i64),
        parts in prop::collection::vec((0..12u8, 0..400i64), 1..64),
    ) {
        let items: Vec<(u8, i64)> = (0..).zip(parts).map(|(at, (group, jitter))| (group % groups, 7 * at - jitter % spread)).collect();
        let written = |key: i64| match (kind, if descending { -key } else { key }) {
            (0, key) => json!(key),
            (1, key) => json!(key as f64 * 0.1),
            (_, key) => json!(1_700_000_000_000 + key),
        };
        let lines: Vec<String> = items.iter().map(|(group, key)| json!({"g": group, "t": written(*key)}).to_string()).collect();
        let order = if descending { "descending" } else { "ascending" };
        let found = figures(&format!("-k .t --group-by .g --order {order}"), &lines);

        let behind = |at: usize| items[..at].iter().filter(|(group, _)| *group == items[at].0).map(|(_, key)| key - items[at].1).max();
        let disorders: Vec<i64> = (0..items.len()).filter_map(behind).filter(|behind| *behind > 0).collect();
        prop_assert_eq!((&found["events"], &found["out_of_order"]), (&json!(items.len()), &json!(disorders.len())));
        let greatest = disorders.into_iter().max().unwrap_or(0) as f64 * [1.0, 0.1, 0.001][kind];
        prop_assert!((found["max_disorder"].as_f64().unwrap() - greatest).abs() < 1e-9, "{}", found);

        let outcomes = found["ranges"].as_array().unwrap();
        prop_assert_eq!((&outcomes[outcomes.len() - 1]["late"], &found["exact"]), (&json!(0), &json!(true)));
        for outcome in outcomes {
            let mut rig = reorder(&format!("order = '{order}'\nmemory_limit = '1M'"), &outcome["range"]);
            let held: u64 = lines.iter().map(|line| rig.send(&[line]).counts().held_events).sum();
            prop_assert_eq!(&outcome["late"], &json!(rig.counts().late), "{}", outcome);
            prop_assert!((outcome["held"].as_f64().unwrap() - held as f64 / lines.len() as f64).abs() < 0.051, "{}", outcome);
        }
    }
}

/// The budget has room for about 2,500 keys.
#[test]
fn beyond_its_memory_it_stays_exact_or_says_so() {
    let lines = lines_of((0..12_000i64).map(|n| 1000 * n - n * 7919 % 50_021));
    let (small, large) = (figures("-k .t --memory-limit 128K", &lines), figures("-k .t", &lines));
    let late = |found: &Value| {
        found["ranges"].as_array().unwrap().iter().map(|outcome| outcome["late"].clone()).collect::<Vec<_>>()
    };
    assert_eq!((&small["exact"], late(&small)), (&json!(true), late(&large)));

    // The straggler's true successor lies just past a range, in a hole among the forgotten keys.
    let lines = lines_of((0..10).chain(3000..12_000).chain([50]));
    let (small, large) = (figures("-k .t --memory-limit 128K", &lines), figures("-k .t", &lines));
    assert_eq!((&small["exact"], &large["exact"]), (&json!(false), &json!(true)));
    let least_with_none_late = |found: &Value| found["ranges"].as_array().unwrap().last().unwrap().clone();
    assert_eq!(
        (&least_with_none_late(&small)["range"], &least_with_none_late(&large)["range"]),
        (&json!(15_000), &json!(10_000))
    );
    assert_eq!(least_with_none_late(&small)["holds_more"], true);

    let found = figures("-k .t --group-by .t --memory-limit 128K", &lines);
    assert_eq!((&found["exact"], &found["groups"]), (&json!(false), &json!(lines.len())));
}

#[test]
fn a_key_with_no_type_is_read_as_what_it_looks_like() {
    for (keys, flags, kind, disorder) in [
        (json!([1_700_000_002_500u64, 1_700_000_000_000u64]), "-k .t", "timestamp", json!(2.5)),
        (json!([1_700_000_002_500u64, 1_700_000_000_000u64]), "-k .t:number", "number", json!(2500)),
        (json!([null, "2024-05-01T12:00:03Z", "2024-05-01T12:00:01Z"]), "-k .t", "timestamp", json!(2)),
        (json!(["10", "7"]), "-k .t", "number", json!(3)),
        (json!([10, 7]), "-k .t --unit ms", "timestamp", json!(0.003)),
    ] {
        let found = figures(flags, &lines_of(keys.as_array().unwrap().clone()));
        assert_eq!((&found["type"], &found["max_disorder"]), (&json!(kind), &disorder), "{keys}");
    }
}

#[test]
fn the_configuration_that_it_prints_does_what_it_says() {
    let line =
        |n: u64| json!({"a \"b\"": format!("1.5.2024 12:{:02}:{:02}", n / 60, (n % 60) ^ 5), "g": n % 2}).to_string();
    let lines: Vec<String> = (0..300).filter(|n| (n % 60) ^ 5 < 60).map(line).collect();
    let mut file = tempfile::NamedTempFile::new().unwrap();
    file.write_all(lines.join("\n").as_bytes()).unwrap();
    let mut command = command("--group-by .g --late-target 30% --timezone Europe/Vienna");
    let output =
        command.args(["-k", r#"."a \"b\"""#, "--format", "%d.%m.%Y %H:%M:%S"]).arg(file.path()).output().unwrap();
    let printed = String::from_utf8(output.stdout).unwrap();
    let toml = &printed[printed.find("[[transforms]]").unwrap()..];
    let counts = Rig::file(toml).send(&lines).counts();
    assert!(counts.errors == 0 && toml.contains(&format!("# {} of {} late", counts.late, lines.len())), "{printed}");
}

#[test]
fn a_wild_key_is_pointed_out() {
    let printed = text("-k .t", &lines_of((0..50).chain([1_000_000]).chain(50..100)));
    assert!(printed.contains("line 51") && printed.contains("max_jump"), "{printed}");
}

#[test]
fn the_text_of_events_and_flags_stays_text() {
    let folder = tempfile::tempdir().unwrap();
    let chart = folder.path().join("chart.svg");
    let lines = [9, 5, 1].map(|key| json!({"<a>&\u{1b}": key, "g": "\u{1b}[2J\u{9b}\u{202e}\n"}).to_string());
    let printed = text(&format!("-k .\"<a>&\u{1b}\" --group-by .g --svg {}", chart.display()), &lines);
    let chart = std::fs::read_to_string(chart).unwrap();
    assert!(printed.contains("[2J") && chart.contains("&lt;a&gt;&amp;"), "{printed}{chart}");
    assert!(!(printed + &chart).contains(['\u{1b}', '\u{9b}', '\u{202e}']));
}

#[test]
fn a_signal_ends_a_live_stream_with_the_answer() {
    let mut child = command("-k .t:number --json").spawn().unwrap();
    let mut stdin = child.stdin.take().unwrap();
    // Far more than a pipe holds, so the program is reading by the time that this returns.
    let padding = format!("{}\n", " ".repeat(999)).repeat(4000);
    write!(stdin, "{}\n{padding}", lines_of([3, 2, 1]).join("\n")).unwrap();
    rustix::process::kill_process(rustix::process::Pid::from_child(&child), rustix::process::Signal::INT).unwrap();
    let output = child.wait_with_output().unwrap();
    let found: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!((output.status.code(), &found["out_of_order"]), (Some(0), &json!(2)));
}

#[test]
fn what_cannot_be_measured_is_refused_with_the_cause() {
    for (flags, keys, status, cause) in [
        ("-k .t:string", vec!["a"], 2, "strings have no distance"),
        ("-k .t -k .u", vec!["1"], 2, "one key"),
        ("-k .t", vec!["a"], 1, "cannot be read as a time"),
        ("-k .tt", vec!["1"], 1, ".tt is missing"),
        ("-k .t", vec![], 1, "no event"),
        ("-k .t --svg /no/such/folder/chart.svg", vec!["1"], 1, "chart.svg"),
    ] {
        let output = run(flags, &lines_of(keys));
        let messages = String::from_utf8_lossy(&output.stderr);
        assert!(output.status.code() == Some(status) && messages.contains(cause), "{flags}: {output:?}");
    }
}

#[test]
fn the_chart_in_the_docs_is_current() {
    let (root, folder) = (env!("CARGO_MANIFEST_DIR"), tempfile::tempdir().unwrap());
    let chart = folder.path().join("chart.svg");
    assert!(
        command("-k .timestamp --late-target 1% samples/fleet.jsonl --svg")
            .arg(&chart)
            .current_dir(root)
            .output()
            .unwrap()
            .status
            .success()
    );
    assert_eq!(
        std::fs::read_to_string(chart).unwrap(),
        std::fs::read_to_string(format!("{root}/docs/inspect.svg")).unwrap()
    );
}

#[test]
fn with_watermark_by_the_range_need_only_cover_one_source() {
    let line = |n: i64| json!({"from": n % 2, "t": (n ^ 4) - n % 2 * 500}).to_string();
    let lines: Vec<String> = (0..2000).map(line).collect();
    let found = figures("-k .t --watermark-by .from", &lines);
    for outcome in found["ranges"].as_array().unwrap() {
        let late = reorder("watermark_by = ['.from']", &outcome["range"]).send(&lines).counts().late;
        assert_eq!(outcome["late"], late, "{outcome}");
    }
    assert!(
        found["suggested_range"].as_u64() < Some(10)
            && figures("-k .t", &lines)["suggested_range"].as_u64() >= Some(500)
    );
    assert!(text("-k .t --watermark-by .from", &lines).contains("watermark_by = [\".from\"]"));
}
