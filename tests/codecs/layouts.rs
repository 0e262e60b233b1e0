//! Layouts that belong to a writer, and logs whose times lack a year or a date.

use crate::support::Folder;

/// The entries of a log that was last changed on 2024-05-01, each after its time in UTC.
fn timed(log: &str) -> Folder {
    Folder::with("a.log", log).changed_at("a.log", "2024-05-01T12:30Z")
}

/// Checks the times of the entries, in the order in which they leave, and which lines of the log they have.
#[track_caller]
fn reads(lines: &[&str], wanted: &[(&str, &[usize])]) {
    let output = timed(&(lines.join("\n") + "\n")).run("timeline --with-time a.log").clean();
    let entry = |(time, own): &(&str, &[usize])| {
        let time = if time.len() < 10 { format!("2024-05-01T12:00:{time}") } else { (*time).to_owned() };
        let text: Vec<&str> = own.iter().map(|at| lines[*at]).collect();
        format!("{:.6} {}\n", format!("{time}Z").parse::<jiff::Timestamp>().unwrap(), text.join("\n"))
    };
    assert_eq!(output, wanted.iter().map(entry).collect::<String>());
}

#[test]
fn each_writer_has_its_own_layout_and_its_own_entries() {
    let own = [
        (0, "2024-05-01 12:00:05,000 ERROR failed"),
        (1, "7:M 01 May 2024 12:00:01.000 * Ready"),
        (0, "\tat shop.Cart.pay(Cart.java:12)"),
        (2, r#"{"level":30,"time":1714564803000}"#),
        (3, "I0501 12:00:04.000000 1 a.go:1] up"),
        (0, "Caused by: expired 2019-01-01 00:00:00"),
        (4, "12:00:02 tick"),
    ];
    for form in [
        "web-N  | ",
        "\x1b[32mweb-N |\x1b[0m ",
        "web-N-7d4b app ",
        "[pod/web-N/app] ",
        "webN.log:",
        "webN.log:12:",
        "job-171456480N-x | ",
    ] {
        let lines = own.map(|(writer, text)| form.replace('N', &writer.to_string()) + text);
        reads(
            &lines.each_ref().map(String::as_str),
            &[("01", &[1]), ("02", &[6]), ("03", &[3]), ("04", &[4]), ("05", &[0, 2, 5])],
        );
    }
}

#[test]
fn woven_entries_stay_whole_in_a_long_log_and_a_late_writer_is_learnt() {
    let time = |n: usize| format!("12:{:02}:{:02}.{:03}", n / 60_000, n / 1000 % 60, n % 1000);
    let (mut log, mut wanted) = (String::new(), String::new());
    for n in (0..30_000).step_by(2) {
        let [head, trace] = [format!("a-1 | 2024-05-01 {} failed\n", time(n)), format!("a-1 | \tat line {n}\n")];
        let other = if n < 20_000 { String::new() } else { format!("b-1 | 7:M 01 May 2024 {} saved\n", time(n + 1)) };
        log.extend([&*head, &other, &trace]);
        wanted.extend([head, trace, other]);
    }
    assert!(timed(&log).run("timeline a.log").clean() == wanted);
}

#[test]
fn a_partial_line_is_ended_by_its_own_stream() {
    let lines =
        ["2024-05-01T12:00:01Z stdout P a", "2024-05-01T12:00:02Z stderr F b", "2024-05-01T12:00:03Z stdout F c"];
    reads(&lines, &[("01", &[0, 2]), ("02", &[1])]);
}

#[test]
fn a_time_is_found_in_its_place_however_the_line_begins() {
    for lines in [
        [r"C:\Long Name Here\b.exe|2024-05-01 12:00:02", r"C:\a.exe|2024-05-01 12:00:01"],
        ["1412345678\tkim\t2024-05-01 12:00:02", "1412345678\tkim\t2024-05-01 12:00:01"],
        ["a.log.2024-04-30_03:00:01 2024-05-01 12:00:02 x", "b.log.2024-04-29_03:00:01 2024-05-01 12:00:01 x"],
        [
            r#"{"at":{"epochSecond":1714564802,"nanoOfSecond":0}}"#,
            r#"{"at":{"epochSecond":1714564801,"nanoOfSecond":0}}"#,
        ],
        ["20240501-12:0:2:0|x", "20240501-12:0:1:0|x"],
        ["12:00:02 - INFO: x", "12:00:01 - INFO: x"],
    ] {
        reads(&lines, &[("01", &[1]), ("02", &[0])]);
    }
    reads(&[r#"{"t0":{"seconds":1714564801,"nanos":5000}}"#], &[("01.000005", &[0])]);
}

#[test]
fn what_a_time_lacks_comes_from_the_opening_lines_and_then_from_the_file() {
    reads(
        &["Log file created at: 2019/07/18 06:07:40", "I0718 06:07:41.000000 1 a.cc:1] x"],
        &[("2019-07-18T06:07:41", &[0]), ("2019-07-18T06:07:41", &[1])],
    );
    reads(&["built 2019-01-01", "May  1 12:00:01 gw x"], &[("01", &[0]), ("01", &[1])]);
    let night = ["Started on 2020-02-28", "23:59:59 a", "00:00:01 b"];
    reads(&night, &[("2020-02-28T23:59:59", &[0]), ("2020-02-28T23:59:59", &[1]), ("2020-02-29T00:00:01", &[2])]);
    reads(&night[1..], &[("2024-04-30T23:59:59", &[0]), ("2024-05-01T00:00:01", &[1])]);
}

#[test]
fn a_time_of_day_beside_a_date_that_cannot_be_read_is_refused_and_no_pattern_is_made_up() {
    for line in ["août 19 11:08:37 host x\n", "11:08:37 19/08/2024 x\n", "2024年8月19日 11:08:37 x\n"] {
        let outcome = timed(&line.repeat(2)).run("timeline a.log");
        assert!(outcome.status == 1 && !outcome.messages.contains("--pattern '"), "{line}{}", outcome.messages);
    }
}

#[test]
fn one_old_line_starts_no_new_year() {
    let lines = [
        "May  1 12:00:01 a",
        "Jan 10 09:00:00 old",
        "May  1 12:00:02 b",
        "Nov 10 09:00:00 older",
        "May  1 12:00:03 c",
        "Jan 11 09:00:00 last",
    ];
    reads(
        &lines,
        &[
            ("2023-11-10T09:00:00", &[3]),
            ("2024-01-10T09:00:00", &[1]),
            ("2024-01-11T09:00:00", &[5]),
            ("01", &[0]),
            ("02", &[2]),
            ("03", &[4]),
        ],
    );
}

#[test]
fn a_log_that_runs_newest_first_keeps_its_ties_in_their_true_order() {
    let line = |n: usize| format!("2024-05-01 12:{:02}:{:02} entry {n}\n", n / 7 / 60, n / 7 % 60);
    let log: String = (0..21_000).rev().map(line).collect();
    assert!(timed(&log).run("timeline a.log").clean() == (0..21_000).map(line).collect::<String>());
}

#[test]
fn a_clock_that_was_set_back_gets_a_warning_and_one_slow_line_does_not() {
    let log = |minutes: [u32; 4]| minutes.map(|minute| format!("2024-05-01 11:{minute:02}:00 x\n")).concat();
    timed(&log([49, 50, 17, 18])).run("timeline a.log").says(0, &["line 3", "33m", "--shift"]);
    timed(&log([49, 50, 17, 51])).run("timeline a.log").clean();
}

#[test]
fn zones_mean_the_same_in_an_option_as_in_a_line() {
    for (zone, hour) in
        [("UTC+2", 10), ("gmt-5", 17), ("Etc/GMT+5", 17), ("Japan", 3), ("US/Eastern", 16), ("EST5EDT", 16)]
    {
        let output =
            timed("2024-05-01 12:00:00 x\n").run(&format!("timeline --json --timezone a.log={zone} a.log")).clean();
        assert!(output.contains(&format!("T{hour:02}:00:00")), "{zone}: {output}");
        let [own, after] =
            [format!("2024-05-01 12:00:00 {}", zone.replace("gmt", "GMT")), format!("2024-05-01T{hour:02}:00:01Z")];
        let [before, own, after] =
            [format!("2024-05-01T{:02}:59:59Z", hour - 1), own, after].map(|time| format!("{{\"t\":\"{time}\"}}\n"));
        assert_eq!(
            Folder::new().pipe("sort -k .t:timestamp", [&*after, &own, &before].concat()).clean(),
            [before, own, after].concat()
        );
    }
}

#[test]
fn the_lines_that_stern_and_grep_add_change_no_layout() {
    let stern = [
        "+ web-0 › app",
        "shop web-0 app 2024-05-01T12:00:05Z ERROR a",
        "shop db-0 postgres 2024-05-01 12:00:01.000 UTC [1] LOG:  x",
        "shop web-0 app   at foo",
    ];
    reads(&stern, &[("01", &[0]), ("01", &[2]), ("05", &[1, 3])]);
    for [found, around] in [[":", "-"], [":7:", "-8-"]] {
        let lines = [
            format!("a-1.log{around}2024-05-01T12:00:01Z INFO before"),
            format!("a-1.log{found}2024-05-01T12:00:02Z ERROR a"),
            format!("a-1.log{around}2024-05-01T12:00:07Z INFO after"),
            "--".to_owned(),
            format!("b.log{found}2024-05-01 12:00:03 ERROR c"),
        ];
        reads(&lines.each_ref().map(String::as_str), &[("01", &[0]), ("02", &[1]), ("03", &[4]), ("07", &[2, 3])]);
    }
}

#[test]
fn an_access_log_may_lie_between_a_servers_other_lines() {
    let lines = [
        "2024/05/01 12:00:02 [notice] up",
        "192.0.2.1 - - [01/May/2024:12:00:01 +0000] \"GET /\"",
        "2024/05/01 12:00:03 [error] x",
    ];
    reads(&lines, &[("01", &[1]), ("02", &[0]), ("03", &[2])]);
}

#[test]
fn a_log_that_runs_newest_first_goes_back_through_days_and_years() {
    reads(
        &["12:00:01 c", "08:00:00 b", "01:00:00 a"],
        &[("2024-05-01T01:00:00", &[2]), ("2024-05-01T08:00:00", &[1]), ("01", &[0])],
    );
    let lines = ["May  1 12:00:01 c", "Mar  1 12:00:00 b", "Jan  1 12:00:00 a"];
    reads(&lines, &[("2024-01-01T12:00:00", &[2]), ("2024-03-01T12:00:00", &[1]), ("01", &[0])]);
}
