//! `streamsort timeline`, and the layouts of real logs.

use std::io::{Read, Write};

use crate::support::{Folder, gzip, zstd};

fn at(second: u32, text: &str) -> String {
    format!("2024-05-01T12:00:{second:02}Z {text}\n")
}

/// Each entry of `log` is at second 1, 3, 5 and so on. Markers at the even seconds must fall between them.
#[track_caller]
fn interleaves(entries: &[&str]) {
    let marks: Vec<String> = (1..=entries.len() as u32).map(|index| at(2 * index, "mark")).collect();
    let folder = Folder::with("a.log", entries.concat())
        .changed_at("a.log", "2024-05-20T00:00Z")
        .and("marks.log", marks.concat());
    let wanted: String = entries.iter().zip(&marks).map(|(entry, mark)| format!("{entry}{mark}")).collect();
    assert_eq!(folder.run("timeline marks.log a.log").clean(), wanted);
}

#[test]
fn an_entry_starts_only_where_its_file_has_its_times() {
    interleaves(&[
        "2024-05-01 12:00:01,000 ERROR a\nValueError: '2019-03-03 00:00:00'\n",
        "2024-05-01 12:00:03,000 INFO b\n",
    ]);
    interleaves(&[
        "# Time: 2024-05-01T12:00:01.5Z\nSET timestamp=1714564790;\nSELECT '2020-01-01 00:00:00';\n",
        "# Time: 2024-05-01T12:00:03.5Z\nSET timestamp=1714564791;\nSELECT 2;\n",
    ]);
    interleaves(&[
        "{\"log\":\"at 2020-01-01T00:00:00Z\",\"time\":\"2024-05-01T12:00:01Z\"}\n",
        "{ \"__REALTIME_TIMESTAMP\" : \"1714564803000000\" }\n",
    ]);
    interleaves(&["app | {\"until\":1714564900,\"ts\":1714564801.5}\n", "app | {\"ts\":1714564803.5}\n"]);
    interleaves(&[
        "2024-05-01T12:00:01Z stderr P a\n2024-05-01T12:00:09Z stderr F b\n",
        "2024-05-01T12:00:03Z stdout F c\n",
    ]);
    interleaves(&[
        "#Date: 2024-05-01 12:00:09\n#Fields: date time\n2024-05-01 12:00:01 /a\n#Date: 2024-05-01 12:00:00\n",
        "2024-05-01 12:00:03 /b\n",
    ]);
    interleaves(&["type=LOGIN msg=audit(1714564801.250:7): a\n", "type=LOGIN msg=audit(1714564803.250:8): b\n"]);
    interleaves(&["I0501 12:00:01.000001 7 a.go:1] a\n", "F0501 12:00:03.000001 7 a.go:2] b\ngoroutine 1:\n"]);
    interleaves(&["\x1b[2m2024-05-01\x1b[0m \x1b[32m12:00:01\x1b[0m a\n", "20240501120003 b\n"]);
}

#[test]
fn dates_in_figures_are_read_if_the_file_leaves_one_reading_and_else_each_suggestion_works() {
    let log = format!("{}13/05/2024 00:00:00 c\n", "01/05/2024 12:00:01 a\n".repeat(5000));
    let out = Folder::with("a.log", log).and("b.log", at(0, "b")).run("timeline a.log b.log").clean();
    assert!(out.starts_with(&at(0, "b")));
    for (log, count) in [
        ("x [03/04/21 1:00:02 PM] b\nx [03/04/21 9:00:01 AM] a\n", 3),
        ("081109 203616 b\n081109 203615 a\n", 3),
        ("{\"at\":1714564803}\n{\"at\":1714564801}\n", 0),
    ] {
        let folder = Folder::with("a.log", log);
        let refused = folder.run("timeline a.log");
        let quoted = |flag: &str| {
            refused.messages.split(flag).skip(1).map(|rest| rest.split('\'').next().unwrap()).collect::<Vec<_>>()
        };
        let (pattern, formats) = (quoted("--pattern '")[0], quoted("--format '"));
        assert_eq!((refused.status, formats.len()), (1, count), "{}", refused.messages);
        for format in formats.iter().map(|format| vec!["--format", format]).chain((count == 0).then(Vec::new)) {
            let out = folder.run_with("timeline a.log", &[&["--pattern", pattern][..], &format].concat()).clean();
            assert!(out.lines().eq(log.lines().rev()), "{pattern} {format:?}");
        }
    }
}

#[test]
fn a_folder_is_read_whole_and_what_has_no_times_is_listed() {
    let (mut xz, mut bz) = (Vec::new(), Vec::new());
    liblzma::read::XzEncoder::new(at(1, "xz").as_bytes(), 1).read_to_end(&mut xz).unwrap();
    bzip2::read::BzEncoder::new(at(1, "bz").as_bytes(), Default::default()).read_to_end(&mut bz).unwrap();
    let folder = Folder::new();
    std::fs::create_dir_all(folder.path("logs/deep")).unwrap();
    let uptimes = "[    1.000] boot\n[    1.100] built Mon Feb  5 09:00:00 UTC 2024\n";
    let folder = folder
        .and("logs/a.log", at(1, "now"))
        .and("logs/a.log.1", gzip(at(1, "gz")))
        .and("logs/a.log.2.bz2", bz)
        .and("logs/a.log.10", xz);
    let folder = folder
        .and("logs/deep/b", zstd(at(0, "zst")))
        .and("logs/dmesg", uptimes)
        .and("logs/wtmp", b"\x07\0\0\0")
        .and("logs/empty", "");
    let wanted = [at(0, "zst"), at(1, "xz"), at(1, "bz"), at(1, "gz"), at(1, "now")].concat();
    assert_eq!(folder.run("timeline logs logs/a.log").says(0, &["logs/dmesg", "logs/wtmp"]), wanted);
    for _ in 0..2 {
        folder.run("timeline logs -o logs/out").says(0, &[]);
        assert_eq!(folder.read("logs/out"), wanted);
    }
    folder.run("timeline logs/dmesg logs/wtmp -o logs/out").says(1, &["no file has times"]);
    assert_eq!(folder.read("logs/out"), wanted);
    folder.run("timeline logs/absent").says(1, &["logs/absent", "check the path"]);
    assert_eq!(
        folder.run("sort --codec text -k .timestamp logs/a.log.1*").clean(),
        [at(1, "gz"), at(1, "xz")].concat()
    );
    assert_eq!(folder.pipe("sort -k .n", gzip("{\"n\":2}\n{\"n\":1}\n")).clean(), "{\"n\":1}\n{\"n\":2}\n");
}

#[test]
fn each_file_can_have_its_zone_and_its_format_and_a_span_is_kept() {
    let folder = Folder::with("desk.log", "2024-05-01 07:00:02 desk\n").and("odd.log", "at=01|05|24 12h00m03 odd\n");
    let folder = folder.and("utc.log", ["banner\n".to_owned(), at(1, "a"), at(4, "b")].concat());
    let options = [
        "--timezone",
        "desk*=America/Chicago",
        "--pattern",
        r"odd.log=^at=(?<timestamp>\S+ \S+)",
        "--format",
        "odd.log=%d|%m|%y %Hh%Mm%S",
    ];
    assert_eq!(
        folder
            .run_with("timeline --with-time --with-file --since 2024-05-01T12:00:02 --until 1714564804 .", &options)
            .clean(),
        "2024-05-01T12:00:02.000000Z ./desk.log: 2024-05-01 07:00:02 desk\n2024-05-01T12:00:03.000000Z ./odd.log: at=01|05|24 12h00m03 odd\n"
    );
    assert_eq!(folder.run("timeline --since 15m utc.log").clean(), "");
    folder.run("timeline --timezone dsk*=UTC desk.log").says(2, &["--timezone", "dsk*"]);
    folder.run("timeline --since soon desk.log").says(2, &["--since", "15m"]);
    folder.run("timeline --since 1m --until 1h desk.log").says(2, &["nothing would be kept"]);
}

#[test]
fn a_repeated_hour_keeps_its_order_from_block_to_block() {
    let line = |step: usize| format!("2024-11-03 01:{:02}:00 {step} {}\n", step / 50 % 60, "x".repeat(200));
    let log: String = (0..6000).map(line).collect();
    for command in ["timeline", "sort --codec text -k .timestamp"] {
        assert!(
            Folder::with("a.log", &log).run(&format!("{command} --timezone America/New_York a.log")).clean() == log,
            "{command}"
        );
    }
}

#[test]
fn reorder_reads_its_inputs_side_by_side_and_waits_for_the_slowest() {
    let entry = |n: usize| format!("{} {}\n\tat {n}\n", 1_714_564_800 + n, "x".repeat(100));
    let part = |first: usize| (first..30_000).step_by(3).map(entry).collect::<String>();
    let folder = Folder::with("a", part(0)).and("b", part(1)).and("c", part(2));
    let (command, wanted) =
        ("reorder --codec text -k .timestamp --range 1s", (0..30_000).map(entry).collect::<String>());
    assert!(folder.run(&format!("{command} a b c")).clean() == wanted);
    let mut child = folder.start(&format!("{command} --catch-up 1m a - c"), &[]);
    let (mut stdin, slow) = (child.stdin.take().unwrap(), part(1));
    std::thread::spawn(move || {
        std::thread::sleep(std::time::Duration::from_millis(500));
        stdin.write_all(slow.as_bytes())
    });
    assert!(crate::support::Outcome::of(child).clean() == wanted);
}
