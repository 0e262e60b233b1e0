//! The wording of errors and warnings.

use insta::assert_snapshot;

use crate::shell::{Shell, numbered};

#[test]
fn a_bad_event_costs_no_other() {
    let shell = Shell::new();
    shell.write("in.jsonl", "{\"t\":\"2024-05-01T12:00:09Z\"}\npanic: \x1b[31mboom\n{\"t\":\"03/04/2024\"}\n{\"t\":tru}\n{}\n{\"t\":\"2024-05-01T12:00:08Z\"}\n{\"t\":\"2024-05-");
    shell.write("late.jsonl", numbered([1, 9, 20, 2, 3, 4, 5, 6]));
    assert_snapshot!(shell.transcript(&[
        "streamsort reorder -k .t --range 5s --errors-to errors.jsonl in.jsonl && cat errors.jsonl",
        "streamsort reorder -k .t --range 5s --on-error fail in.jsonl",
        "streamsort reorder -k .n --range 5 --on-late drop late.jsonl",
        "printf 'a\\nb\\n' | streamsort sort -k .t --on-error drop",
        "streamsort sort -k .n --max-event-size 7 late.jsonl",
        "cat late.jsonl | streamsort sort -k .n --max-event-size 7",
    ]));
}

#[test]
fn likely_mistakes_get_a_hint() {
    let shell = Shell::new();
    shell.write("in.jsonl", "{\"time\":2,\"id.host\":\"a\",\"size\":\"9\",\"v\":1,\"http\":{\"status\":200}}\n{\"size\":\"10\",\"v\":\"x\"}\n");
    let sort_by = |key: &str| format!("streamsort sort -k {key} in.jsonl > /dev/null");
    assert_snapshot!(shell.transcript(
        &[".tiem", ".id.host", ".status", ".zzz", ".size", ".v"].map(sort_by).each_ref().map(String::as_str)
    ));
}

#[test]
fn what_only_a_flag_can_say_is_translated_for_a_file() {
    let shell = Shell::new();
    shell.write(
        "c.toml",
        "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n:desc']\nrange = 5\nlate_to = 'a'\nerrors_to = 'b'",
    );
    let message = shell.run("streamsort validate -c c.toml").err;
    for fix in [r#"order = "descending""#, r#"on_late = "route""#, r#"input = "errors""#] {
        assert!(message.contains(fix), "{message}");
    }
}

#[test]
fn a_configuration_gets_all_its_problems_at_once() {
    let shell = Shell::new();
    shell.write(
        "many.toml",
        "[[transforms]]\ntype = \"reorder\"\nsort_paths = [\".a b\", \".t\", \"$t\"]\nnuls_last = true\nrange = \"5 parsecs\"\n\
         timezone = \"UTC\"\non_late = \"route\"\n\n[[transforms]]\ntype = \"topk\"\nsort_paths = [{ path = \".v\", type = \"numbr\" }]\n\
         window = { type = \"hopping\", size = \"1d\", hop = \"1ns\", time_path = \".t\" }\n",
    );
    shell.write("syntax.toml", "[[transforms]]\ntype = \"reorder\"\nrange = 5s\n");
    shell.write("vector.toml", "[transforms.order]\ntype = \"reorder\"\n");
    assert_snapshot!(shell.transcript(&[
        "streamsort validate -c many.toml",
        "streamsort validate -c syntax.toml",
        "streamsort validate -c vector.toml",
        "streamsort validate -c absent.toml",
        "streamsort reorder -k .t",
        "streamsort reorder -k .t:down --range 5s",
        "streamsort reorder -k .t --range 5s --on-late route",
        "streamsort sort -k .a -k .b --format %d.%m.%Y",
        "streamsort sort -k .t --timezone Mars/Olympus",
        "streamsort sort -k .t --window 1m samples/requests.jsonl",
        "streamsort top-k -k .v -n 1 --window 100",
        "streamsort top-k -k .size -n 1 --aggregate-by .path --aggregates hits=count",
    ]));
}

#[test]
#[cfg(target_os = "linux")]
fn a_failing_file_is_named() {
    let shell = Shell::new();
    shell.write("in.jsonl", numbered([2, 1])).write("big.jsonl", numbered(0..30_000));
    assert_snapshot!(shell.transcript(&[
        "streamsort sort -k .n in.jsonl absent.jsonl",
        "streamsort sort -k .n samples",
        "streamsort sort -k .n in.jsonl > /dev/full",
        "streamsort sort -k .n in.jsonl -o absent/out.jsonl",
        "streamsort sort -k .n in.jsonl --spill-dir absent",
        "trap '' XFSZ; ulimit -f 100; streamsort sort -k .n big.jsonl --memory-limit 128K --spill-dir . -o in.jsonl || cat in.jsonl",
        "streamsort sort -k .n in.jsonl --report in.jsonl",
        "streamsort sort -k .n in.jsonl >> in.jsonl",
        "streamsort merge -k .n big.jsonl in.jsonl > /dev/null",
    ]));
}

#[test]
fn a_first_line_has_the_cause_and_is_short() {
    let shell = Shell::new();
    shell.write("ahead.jsonl", "{\"t\":\"2999-01-01T00:00:00Z\"}\n").write("dates.csv", "day,n\n01/02/2024,1\n");
    shell.write("service.toml", "data_dir = 'dates.csv'\nsource = { type = 'vector', address = '127.0.0.1:0' }\ntransforms = [{ type = 'select', paths = ['.a'] }]");
    for (line, cause) in [
        ("reorder -k .timestamp --range 2s samples/requests.jsonl", "line 7: a late event"),
        ("reorder -k .timestamp --range 5 samples/requests.jsonl", "is a time, where a number is expected"),
        ("reorder -k .timestamp --range 5s --max-jump 1h samples/bad-clock.jsonl", "jumped by more than max_jump"),
        ("reorder -k .t --range 5s ahead.jsonl", "ahead of the clock"),
        ("reorder -k .timestamp --range 2s --on-late drop --late-to late samples/requests.jsonl", "gets no events"),
        ("sort -k .timestamp --format %d/%m/%Y samples/requests.jsonl", "does not fit its format"),
        ("sort -k .timestamp --codec text samples/app.log samples/access.log", "have no offset"),
        ("sort -k .day dates.csv", "the day or the month first"),
        ("sort -k samples/requests.jsonl", "it looks like a file"),
        ("sort -k .a --workers x --order up", "--order"),
        ("timeline samples/requests.jsonl samples/counters.jsonl", "no date and time"),
        ("run -c samples/requests.jsonl", "not valid TOML"),
        ("run -c service.toml", "cannot create the directory dates.csv"),
    ] {
        let messages = shell.run(&format!("streamsort {line}")).err;
        let first = messages.lines().next().unwrap_or_default();
        assert!(first.contains(cause) && first.chars().count() <= 120, "{line}\n{messages}");
    }
}
