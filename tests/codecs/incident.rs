//! `timeline`'s ways to search, to correct a clock and to write JSON.

use serde_json::{Value, json};

use crate::support::Folder;

const FAILURE: &str = "2024-05-01 12:00:05 ERROR checkout failed\njava.lang.IllegalStateException: order 77\n";

#[test]
fn a_search_keeps_whole_entries() {
    let folder = Folder::with("a.log", format!("2024-05-01 12:00:01 INFO order 78\n{FAILURE}"));
    for search in ["order 77$", "^java", "(?i)CHECKOUT"] {
        assert_eq!(folder.run_with("timeline a.log --grep", &[search]).clean(), FAILURE);
    }
    assert_eq!(folder.run("timeline a.log --grep 78 --grep 77 --level error").clean(), FAILURE);
    folder.run("timeline a.log --grep (").says(2, &["--grep", "unclosed group"]);
}

#[test]
fn a_level_is_read_where_its_log_has_it_and_not_from_the_message() {
    for [mild, grave] in [
        ["2024-05-01 12:00:01 INFO no ERROR so far", "2024-05-01 12:00:02 WARNING x"],
        [r#"{"ts":1714564801,"msg":"ERROR","level":"info"}"#, r#"{"ts":1714564802,"level":"Error"}"#],
        [r#"{"time":1714564801000,"level":30}"#, r#"{"time":1714564802000,"level":40}"#],
        ["time=2024-05-01T12:00:01Z level=debug msg=error", "time=2024-05-01T12:00:02Z level=warn"],
        ["2024/05/01 12:00:01 [notice] an error", "2024/05/01 12:00:02 [crit] x"],
        ["[Wed May 01 12:00:01 2024] [core:info] x", "[Wed May 01 12:00:02 2024] [core:error] x"],
        ["I0501 12:00:01.000000 1 a.go:1] ERROR", "E0501 12:00:02.000000 1 a.go:1] x"],
        [
            r#"{"ts":1714564801,"player":{"level":42},"level":"info"}"#,
            r#"{"ts":1714564802,"in":{"level":"debug"},"level":"error"}"#,
        ],
        ["May 01, 2024 12:00:01 PM Foo bar\nINFO: ok", "May 01, 2024 12:00:02 PM Foo bar\nSEVERE: broke"],
        ["<14>May  1 12:00:01 gw x", "<12>May  1 12:00:02 gw x"],
        ["2024-05-01T12:00:01Z info error count 0", "2024-05-01T12:00:02Z error x"],
    ] {
        assert_eq!(
            Folder::with("a.log", format!("{mild}\n{grave}\n")).run("timeline --level warn a.log").clean(),
            format!("{grave}\n")
        );
    }
    Folder::with("a.log", "2024-05-01 12:00:01 x\n").run("timeline --level warn a.log").says(0, &["no level"]);
}

#[test]
fn one_clock_is_corrected_and_entries_are_written_as_json() {
    let folder =
        Folder::with("app.log", "2024-05-01T12:01:31Z \"cause\"\n").and("db.log", FAILURE).and("notes.log", FAILURE);
    let output = folder.run("timeline --shift app*=-90s --exclude note* --json db.log app.log notes.log").clean();
    let wanted = [
        json!({"timestamp": "2024-05-01T12:00:01.000000Z", "file": "app.log", "line": 1, "message": "2024-05-01T12:01:31Z \"cause\""}),
        json!({"timestamp": "2024-05-01T12:00:05.000000Z", "file": "db.log", "line": 1, "message": FAILURE.trim_end()}),
    ];
    assert_eq!(output.lines().map(|line| serde_json::from_str(line).unwrap()).collect::<Vec<Value>>(), wanted);
}

#[test]
fn a_time_of_day_is_on_the_last_day_of_the_logs() {
    let lines =
        ["2024-04-30 12:00:00 a\n", "2024-04-30 23:55:00 b\n", "2024-05-01 00:05:00 c\n", "2024-05-01 12:00:00 d\n"];
    let folder = Folder::with("a.log", lines[..2].concat()).and("b.log", lines[2..].concat());
    assert_eq!(folder.run("timeline --since 11:00 --timezone Asia/Tokyo a.log b.log").clean(), lines[3]);
    assert_eq!(folder.run("timeline --since 23:50 --until 0:10 a.log b.log").clean(), lines[1..3].concat());
}

#[test]
fn the_records_of_a_collectors_file_are_entries() {
    let record = |second: u64| json!({"timeUnixNano": format!("171456480{second}000000000"), "body": {"stringValue": second.to_string()}});
    let request = json!({"resourceLogs": [{"scopeLogs": [{"logRecords": [record(7), record(3)]}]}]});
    let output =
        Folder::with("a.json", format!("{request}\n")).and("b.log", FAILURE).run("timeline a.json b.log").clean();
    let (first, last) = output.split_once(FAILURE).unwrap();
    assert_eq!([first, last].map(|line| serde_json::from_str::<Value>(line).unwrap()["body"].clone()), ["3", "7"]);
}
