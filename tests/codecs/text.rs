use std::io::{BufRead, BufReader, Write};

use crate::support::{Folder, Outcome, gzip};

const SORT: &str = "sort --codec text -k .timestamp";

const WEB: [&str; 2] = [
    "10.0.0.1 - - [01/Jan/2024:00:59:58 +0100] \"GET / HTTP/1.1\" 200 5\n",
    "10.0.0.2 - - [31/Dec/2023:19:00:04 -0500] \"GET /a HTTP/1.1\" 500 0\n",
];
const JAVA: [&str; 2] = [
    "2023-12-31 23:59:57,100 INFO started\r\n",
    "2024-01-01 00:00:03,250 ERROR failed\r\njava.io.IOException: closed\r\n\tat a.B.c(B.java:12) 2020-01-01T00:00Z\r\n\r\nCaused by: x\r\n",
];
const SYSLOG: [&str; 2] = ["Dec 31 23:59:59 db cron[1]: old year\n", "Jan  1 00:00:01 db cron[2]: new year\n"];

fn three_logs() -> Folder {
    let folder = Folder::with("web.log", WEB.concat()).and("app.log.gz", gzip(JAVA.concat()));
    folder.and("syslog", SYSLOG.concat()).changed_at("syslog", "2024-03-01T00:00Z")
}

#[test]
fn logs_of_several_kinds_make_one_timeline() {
    let out = three_logs()
        .run(&format!("{SORT} web.log app.log.gz syslog"))
        .says(0, &["app.log.gz, syslog have no offset", "web.log"]);
    assert_eq!(out, [JAVA[0], WEB[0], SYSLOG[0], SYSLOG[1], JAVA[1], WEB[1]].concat());
}

#[test]
fn with_file_names_each_entry_once() {
    let out = three_logs().run(&format!("{SORT} --with-file app.log.gz syslog")).clean();
    assert_eq!(
        out,
        format!("app.log.gz: {}syslog: {}syslog: {}app.log.gz: {}", JAVA[0], SYSLOG[0], SYSLOG[1], JAVA[1])
    );
}

#[test]
fn a_timezone_moves_only_times_without_an_offset() {
    let out = three_logs().run(&format!("{SORT} --timezone=-01:00 syslog web.log")).clean();
    assert_eq!(out, [WEB[0], WEB[1], SYSLOG[0], SYSLOG[1]].concat());
}

#[test]
fn a_zone_that_gives_no_offset_is_warned_of_until_a_timezone_is_set() {
    for (time, zone) in [
        ("2024-05-01 12:00:00.250 CST", "Asia/Shanghai"),
        ("2024-05-01 1:00:00 PM BST", "Europe/London"),
        ("Wed May  1 12:00:00 IST 2024", "Asia/Kolkata"),
        ("May  1 12:00:00 CDT:", "America/Chicago"),
    ] {
        let folder = Folder::with("a.log", format!("{time} up\n"));
        folder.run(&format!("{SORT} a.log")).says(0, &["line 1", "taken as UTC", "--timezone"]);
        folder.run(&format!("{SORT} --timezone Asia/Tokyo a.log")).says(0, &["taken as Asia/Tokyo"]);
        folder.run(&format!("{SORT} --timezone {zone} a.log")).clean();
    }
    for rest in ["CEST up", "GET /", "ESTABLISHED", "due 13:00 CST"] {
        Folder::with("a.log", format!("2024-05-01 12:00:00 {rest}\n")).run(&format!("{SORT} a.log")).clean();
    }
}

#[test]
fn years_carry_over_from_block_to_block() {
    let line = |day: i64| {
        let date = jiff::civil::date(2021, 6, 1) + jiff::SignedDuration::from_hours(24 * day);
        format!("{} 12:00:00 host {day} {}\n", date.strftime("%b %e"), "x".repeat(1000))
    };
    let log: String = (0..900).map(line).collect();
    let folder = Folder::with("syslog", &log).changed_at("syslog", "2021-07-01T00:00Z");
    let out = folder.run("sort --codec text -k .timestamp:desc syslog").clean();
    assert!(out == (0..900).rev().map(line).collect::<String>());
}

#[test]
fn a_leap_day_in_the_wrong_year_is_warned_of() {
    let folder =
        Folder::with("syslog", "Feb 28 12:00:00 a\nFeb 29 12:00:00 b\n").changed_at("syslog", "2025-06-01T00:00Z");
    folder.run(&format!("{SORT} syslog")).says(0, &["line 2", "touch"]);
}

#[test]
fn a_year_comes_from_the_file_then_from_its_neighbours_then_from_its_date() {
    let copied = three_logs().changed_at("syslog", "2026-03-01T00:00Z");
    let out = copied
        .run(&format!("{SORT} --timezone UTC syslog web.log"))
        .says(0, &["syslog: the times have no year", "put in 2023", "touch"]);
    assert_eq!(out, [WEB[0], SYSLOG[0], SYSLOG[1], WEB[1]].concat());

    // A neighbour that runs for years is near, though its start is far.
    let long = format!("2019-12-31 23:59:58 a\n{}2026-01-01 00:00:00 b\n", "  filler\n".repeat(20_000));
    for (name, bytes) in [("long.log", long.clone().into_bytes()), ("long.log.gz", gzip(&long))] {
        let folder = Folder::with(name, bytes).and("syslog", SYSLOG.concat()).changed_at("syslog", "2026-03-01T00:00Z");
        assert!(
            folder
                .run(&format!("{SORT} syslog {name}"))
                .clean()
                .ends_with(&[SYSLOG[0], "2026-01-01 00:00:00 b\n", SYSLOG[1]].concat())
        );
    }
    for log in [
        "May  1 12:00:01 a\n2020-05-01 12:00:03 b\nMay  1 12:00:05 c\n",
        "Jan 10 12:00:00 a\nSep 10 12:00:00 b\n",
        "Mar 10 12:00:00 a\nFeb  1 12:00:00 b\n",
    ] {
        assert_eq!(
            Folder::with("syslog", log)
                .changed_at("syslog", "2026-03-01T00:00Z")
                .run(&format!("{SORT} syslog"))
                .says(0, &[]),
            log
        );
    }
}

#[test]
fn padded_levels_start_entries_and_exceptions_do_not() {
    let failure = "ERROR 2024-05-01 12:00:02 b\nio.jwt.ExpiredException: at 2020-01-01T00:00:00Z\nCaused by: 2020-01-02T00:00:00Z\n";
    let [first, last] = [" INFO 2024-05-01 12:00:01 a\n", " WARN 2024-05-01 12:00:03 c\n"];
    let out = Folder::with("a.log", [last, failure, first].concat()).run(&format!("{SORT} a.log")).clean();
    assert_eq!(out, [first, failure, last].concat());
}

#[test]
fn unknown_times_are_refused_with_a_hint() {
    let slashes = "24/05/01 12:00:02 b\n24/05/01 12:00:01 due 2030-01-01 00:00:00\n24/05/01 12:00:00 a\n";
    for log in ["no time\nat all\n", "03/04/2024 12:00:00 a\n", slashes] {
        let out = Folder::with("a.log", log).run(&format!("{SORT} a.log")).says(1, &["a.log", "pattern", "format"]);
        assert_eq!(out, "");
    }
    let late = format!("{}2024-05-01 12:00:00 a\n", "banner\n".repeat(1000));
    Folder::new().pipe(SORT, late).says(1, &["first 1000 lines", "pattern"]);
    assert_eq!(Folder::with("a.log", "\n \n").run(&format!("{SORT} a.log")).clean(), "");
}

#[test]
fn doubtful_lines_are_warned_of() {
    let known = "2024-05-01 12:00:00 a\n2024-05-01 12:00:01 b\n";
    for line in ["05/01/24 12:00:02 c", "Mai 01 12:00:02 c", "web-1 | 2024-05-01 12:00:09 c", "1714564809 c"] {
        let folder = Folder::with("a.log", format!("{known}{line}\n"));
        folder.run(&format!("{SORT} a.log")).says(0, &["line 3", "stays with the entry above", "pattern", "format"]);
    }
    for line in ["the token has expired at 2020-01-01T00:00:00Z", "from 00:11:22:33:44:55", "  12:00:02 deep"] {
        Folder::with("a.log", format!("{known}{line}\n")).run(&format!("{SORT} a.log")).clean();
    }
}

#[test]
fn a_pattern_says_where_entries_start_and_gives_fields() {
    let log = "[12.31 23:59] 010 b\nseen 2020-01-01T00:00Z\n[01.01 00:01] 9 c\n[12.31 23:58] 200 a\n";
    let (folder, pattern) = (Folder::with("a.log", log), r"^\[(?<timestamp>[^\]]+)\] (?<size>\d+)");
    let lines: Vec<&str> = log.split_inclusive('\n').collect();
    let by_time = folder.run_with("sort -k .timestamp a.log", &["--pattern", pattern, "--format", "%m.%d %H:%M"]);
    assert_eq!(by_time.clean(), [3, 0, 1, 2].map(|at| lines[at]).concat());
    let by_size = folder.run_with("sort -k .size a.log", &["--pattern", pattern]);
    assert_eq!(by_size.clean(), [2, 0, 1, 3].map(|at| lines[at]).concat());

    folder.run_with("sort -k .timestamp a.log", &["--pattern", pattern]).says(1, &["12.31 23:59", "format"]);
    folder.run("sort -k .timestamp a.log --pattern ^never").says(1, &["matches none"]);
    folder.run("sort -k .timestamp a.log --pattern (").says(2, &["--pattern", "unclosed group"]);
}

#[test]
fn a_transform_that_changes_fields_writes_json() {
    let config = r#"
        source = { pattern = '^(?<timestamp>.{15}) (?<host>\w+) (?<message>.*)', with_file = true }
        transforms = [{ type = "select", paths = [".timestamp", ".host", ".message", ".file"] }]"#;
    let folder = Folder::with("c.toml", config).and("syslog", "Jan  1 00:00:01 db oops\n  below\n");
    assert_eq!(
        folder.changed_at("syslog", "2024-03-01T00:00Z").run("run -c c.toml syslog").clean(),
        "{\"timestamp\":\"2024-01-01T00:00:01\",\"host\":\"db\",\"message\":\"oops\\n  below\",\"file\":\"syslog\"}\n"
    );
}

#[test]
fn a_quiet_stream_gives_up_its_last_entry_and_later_lines_keep_its_time() {
    let folder = Folder::new();
    let mut child = folder.start("reorder --codec text -k .timestamp --range 0s", &[]);
    let (mut stdin, mut stdout) = (child.stdin.take().unwrap(), BufReader::new(child.stdout.take().unwrap()));
    stdin.write_all(b"2024-05-01 12:00:00 a\n2024-05-01 12:00:01 b\n").unwrap();
    for (wanted, next) in [("2024-05-01 12:00:00 a\n", ""), ("2024-05-01 12:00:01 b\n", "  trace\n"), ("  trace\n", "")]
    {
        let mut line = String::new();
        stdout.read_line(&mut line).unwrap();
        assert_eq!(line, wanted);
        stdin.write_all(next.as_bytes()).unwrap();
    }
    drop(stdin);
    Outcome::of(child).clean();
    assert_eq!(stdout.lines().count(), 0);
}

#[test]
fn an_entry_over_the_limit_fails_a_file_and_is_skipped_in_a_stream() {
    for lines in [20, 200_000] {
        let log = format!(
            "2024-05-01 12:00:02 c\n2024-05-01 12:00:01 b\n{}2024-05-01 12:00:00 a\n",
            "  trace\n".repeat(lines)
        );
        let (folder, words) = (Folder::with("a.log", &log), ["line 2", "the entry is over max_event_size"]);
        folder.run(&format!("{SORT} --max-event-size 100 a.log")).says(1, &words);
        let out = folder.pipe(&format!("{SORT} --max-event-size 100"), log).says(0, &words);
        assert_eq!(out, "2024-05-01 12:00:00 a\n2024-05-01 12:00:02 c\n");
    }
}
