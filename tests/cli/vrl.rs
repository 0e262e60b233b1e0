//! What VRL may and may not do to events.

#![cfg(feature = "vrl")]

use crate::shell::Shell;

#[test]
fn a_function_that_panics_costs_no_other_event() {
    let shell = Shell::new();
    shell.write("in", "{\"t\":2,\"a\":1}\n{\"t\":3,\"a\":1e30}\n{\"t\":1,\"a\":1}\n");
    let outcome = shell.run(r#"streamsort sort -k .t --when 'format_number!(.a) != ""' --on-error drop in"#);
    assert_eq!((outcome.status, &*outcome.out), (0, "{\"t\":1,\"a\":1}\n{\"t\":2,\"a\":1}\n"));
    assert!(outcome.err.contains("line 2") && !outcome.err.contains("panicked"), "{}", outcome.err);
}

#[test]
fn remap_keeps_the_digits_of_numbers_that_it_leaves_alone() {
    let shell = Shell::new();
    shell.write("c.toml", "transforms = [{ type = 'remap', source = '.x = 2.5' }]");
    shell.write("in", r#"{"a": [ 18446744073709551615, {"t": 1700000000.000000002 } ], "e": {}, "x": 1.5}"#);
    let out = shell.ok("streamsort run -c c.toml in");
    assert_eq!(out.trim(), r#"{"a":[18446744073709551615,{"t":1700000000.000000002}],"e":{},"x":2.5}"#);
}

#[test]
fn a_mistyped_path_in_a_condition_is_warned_of() {
    let outcome = Shell::new().run("streamsort sort -k .timestamp --when '.statsu == 500' samples/requests.jsonl");
    assert!(outcome.err.contains("no event has .statsu; did you mean .status?"), "{}", outcome.err);
}

#[test]
fn log_prints_at_its_level_and_rate() {
    let shell = Shell::new();
    let source = "log(\"each\", rate_limit_secs: 0); log(\"once\", level: \"warn\", rate_limit_secs: 600); log(\"fine\", level: \"debug\")";
    shell.write("c.toml", format!("transforms = [{{ type = 'remap', source = '{source}' }}]")).write("in", "{}\n{}\n");
    assert_eq!(shell.run("streamsort run -c c.toml in").err, "streamsort: each\nwarning: once\nstreamsort: each\n");
    assert_eq!(shell.run("streamsort run -c c.toml in --log-level warn").err, "warning: once\n");
}

#[test]
fn a_list_of_records_unpacks_into_events() {
    let shell = Shell::new();
    let records: Vec<String> = (0..20_000).map(|n| format!("{{\"z\":{n},\"a\":1.50}}")).collect();
    shell.write("c.toml", "transforms = [{ type = 'remap', source = '. = .Records' }]");
    shell.write("in", format!("{{\"Records\":[{}]}}", records.join(",")));
    let out = shell.ok("streamsort run -c c.toml in");
    let read = |line: &str| serde_json::from_str::<serde_json::Value>(line).unwrap();
    assert!(out.lines().map(read).eq(records.iter().map(|line| read(line))));
}

#[test]
fn filter_keeps_the_bytes_of_the_events_that_meet_its_condition() {
    let shell = Shell::new();
    let line = |n: u64| {
        if n.is_multiple_of(101) {
            format!("bad {n}\n")
        } else {
            format!("{{ \"n\": {n}, \"v\": {}.50 }}\n", n * n % 7)
        }
    };
    shell.write("c.toml", "[[transforms]]\ntype = 'filter'\ncondition = '.v == 2.5'");
    shell.write("in.jsonl", (1..30_000).map(line).collect::<String>()).write("in.csv", "n;v\r\n1;2,50\r\n2;3,5\r\n");
    let model: String = (1..30_000).filter(|n| n % 101 == 0 || n * n % 7 == 2).map(line).collect();
    assert!(shell.run("streamsort run -c c.toml in.jsonl").out == model);
    assert_eq!(shell.run("streamsort run -c c.toml in.csv -o out.csv && cat out.csv").out, "n;v\r\n1;2,50\r\n");
}

#[test]
fn vrl_has_a_timezone_and_the_hash_functions() {
    let shell = Shell::new();
    let source = r#"'.t = parse_timestamp!(.t, "%F %R"); .h = md5("a")'"#;
    shell.write("c.toml", format!("[[transforms]]\ntype = 'remap'\ntimezone = 'Asia/Tokyo'\nsource = {source}"));
    let out = shell.write("in", "{\"t\":\"2024-05-01 09:00\"}").run("streamsort run -c c.toml in").out;
    assert!(out.contains("2024-05-01T00:00:00Z") && out.contains("0cc175b9c0f1b6a831c399e269772661"), "{out}");
}

/// A condition and a group each turn off a short path, and change nothing else.
#[test]
fn top_k_gives_the_same_by_its_short_paths() {
    let (shell, mut rng) = (Shell::new(), fastrand::Rng::with_seed(1));
    let odd_values = ["null", "-0", "1e3", "123456789012345678901", "123456789012345678902", "\"x\"", "[]", "NaN"];
    let event = |n: usize| {
        let second = n / 400 + rng.usize(..4);
        let time = match rng.u8(..50) {
            0 => (1_714_564_800 + second).to_string(),
            _ => format!("\"2024-05-01T12:00:{second:02}Z\""),
        };
        let value = match rng.usize(..2000) {
            odd @ ..8 => odd_values[odd].to_owned(),
            usual => format!("{}.{}", usual as i32 / 4 - 100, usual % 2),
        };
        format!("{{\"t\":{time},\"v\":{value},\"g\":1,\"n\":{n}}}\n")
    };
    shell.write("in", (0..20_000).map(event).collect::<String>());
    for options in ["--allowed-lateness 1s --on-late forward", "--hop 2s --order ascending", "--ties dense"] {
        let rank = format!("streamsort top-k -n 3 -k .v --window 4s --time-path .t {options} in");
        let wanted = shell.ok(&format!("{rank} --when true --group-by .g"));
        assert!(wanted.lines().count() >= 36 && shell.ok(&rank) == wanted, "{options}");
    }
}
