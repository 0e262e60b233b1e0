//! Regular files in and out.

use serde_json::{Value, json};

use crate::shell::{Shell, numbered};

#[test]
fn a_closed_pipe_ends_the_run_quietly() {
    let outcome = Shell::new()
        .write("in.jsonl", numbered(0..200_000))
        .run("streamsort reorder -k .n --range 5 in.jsonl | head -1");
    assert_eq!((outcome.status, &*outcome.out, &*outcome.err), (0, "{\"n\":0}\n", ""));
}

#[test]
fn the_output_may_replace_an_input_and_keeps_its_permissions() {
    let shell = Shell::new();
    shell
        .write("in.jsonl", numbered([2, 1]))
        .ok("chmod 640 in.jsonl && ln -s in.jsonl link && streamsort sort -k .n in.jsonl -o link");
    assert_eq!(shell.read("in.jsonl"), numbered([1, 2]));
    assert_eq!(shell.ok("find . -type f -perm 640; find . -name '.stream*'"), "./in.jsonl\n");
}

#[test]
fn many_runs_need_few_open_files_and_leave_none_behind() {
    let shell = Shell::new();
    shell.write("in.jsonl", numbered((0..100_000).map(|number| number * 7919 % 100_000)));
    let sorted = shell.ok("mkdir spill; ulimit -n 32; streamsort sort -k .n --memory-limit 128K --spill-dir spill --report report.json in.jsonl");
    assert!(sorted == numbered(0..100_000));
    let report: Value = serde_json::from_str(&shell.read("report.json")).unwrap();
    assert!(report["spilled_runs"].as_u64().unwrap() > 32 && report["merge_passes"].as_u64().unwrap() > 5, "{report}");
    assert_eq!(shell.ok("ls -A spill"), "");
}

#[test]
fn merge_gives_ties_to_the_earlier_input() {
    let shell = Shell::new();
    let tagged =
        |tag: &str, step: usize| numbered((0..60_000).step_by(step)).replace('}', &format!(",\"from\":\"{tag}\"}}"));
    shell.write("a", tagged("a", 2)).write("b", "").write("c", tagged("c", 3)).write("d", tagged("d", 50_000));
    assert!(shell.ok("streamsort merge -k .n c b a <(cat d)") == shell.ok("streamsort sort -k .n c b a d"));
}

#[test]
fn the_report_accounts_for_every_event() {
    let shell = Shell::new();
    shell
        .write("in.jsonl", numbered([5, 9, 1]) + "oops\n")
        .ok("streamsort reorder -k .n --range 1 --on-late drop --report report.json in.jsonl");
    let report: Value = serde_json::from_str(&shell.read("report.json")).unwrap();
    let pick = |counts: &Value, names: &[&str]| json!(names.iter().map(|name| &counts[name]).collect::<Vec<_>>());
    assert_eq!(
        pick(&report, &["received", "emitted", "late", "errors", "spilled_runs", "merge_passes"]),
        json!([4, 3, 1, 1, 0, 0])
    );
    assert_eq!(
        pick(&report["transforms"][0], &["received", "placed", "bypassed", "late", "errors"]),
        json!([4, 2, 0, 1, 1])
    );
}

#[test]
fn flags_build_what_a_configuration_does() {
    let shell = Shell::new();
    shell.write("in.jsonl", "{\"t\":\"02.01.2024 00:30\",\"v\":\"10\"}\n{\"t\":\"02.01.2024 01:10\",\"v\":\"9\"}\n{\"t\":\"02.01.2024 01:20\",\"v\":\"8\"}\n");
    shell.write(
        "config.toml",
        "[[Transforms]]\r\nType = 'Top-K'\r\nk = 1\r\nsort-paths = { path = '.v', type = 'number', order = 'asc' }\r\n\
         window = { size = '1h', time_path = { path = '.t', format = '%d.%m.%Y %H:%M', timezone = 'Europe/Vienna' } }\r\n",
    );
    let by_flags = shell.ok("streamsort top-k -n 1 -k v:number:asc --window 1h --time-path t --format '%d.%m.%Y %H:%M' --timezone Europe/Vienna in.jsonl");
    assert_eq!(by_flags, shell.ok("streamsort run -c config.toml in.jsonl"));
    assert!(by_flags.ends_with(
        "\"v\":\"8\",\"top_k\":{\"rank\":1,\"start\":\"2024-01-02T00:00:00Z\",\"end\":\"2024-01-02T01:00:00Z\"}}\n"
    ));
}

#[test]
fn a_key_can_be_the_name_of_the_file() {
    let shell = Shell::new();
    assert_eq!(
        shell.write("a", numbered([1])).write("b", numbered([2])).ok("streamsort sort -k %file:desc a b"),
        numbered([2, 1])
    );
}

#[test]
#[cfg(feature = "vrl")]
fn remap_unpacks_drops_and_keeps_bad_lines_in_their_place() {
    let shell = Shell::new();
    shell.write("in.jsonl", "{\"all\":[{\"n\":1},{\"n\":2}]}\noops\n{\"skip\":true}\n{ \"n\": 3.0 }\n");
    shell.write(
        "config.toml",
        "[[transforms]]\ntype = 'remap'\nsource = '''\nif .skip == true { abort }\nif exists(.all) { . = .all }\n'''\n",
    );
    assert_eq!(shell.ok("streamsort run -c config.toml in.jsonl"), "{\"n\":1}\n{\"n\":2}\noops\n{ \"n\": 3.0 }\n");
}

#[test]
#[cfg(feature = "vrl")]
fn vrl_reaches_no_network_file_or_environment() {
    let shell = Shell::new();
    for call in [
        "get_env_var!(\"HOME\")",
        "get_hostname!()",
        "http_request!(\"x\")",
        "dns_lookup!(\"x\")",
        "reverse_dns!(\"x\")",
        "validate_json_schema!(\"x\", \"x\")",
        "parse_proto!(\"x\", \"x\", \"x\")",
    ] {
        shell.write("config.toml", format!("[[transforms]]\ntype = 'remap'\nsource = '.x = {call}'\n"));
        assert!(shell.run("streamsort validate -c config.toml").err.contains("undefined function"), "{call}");
    }
}

#[test]
fn a_first_line_that_only_begins_like_json_costs_no_other() {
    for first in ["[4711] starting\n", "{\"n\":9}{\"n\":8}\n"] {
        let input = format!("{first}{}{{\"n\":\"cut\n{}", numbered([2]), numbered([1]));
        let out = Shell::new().write("in.jsonl", input).ok("streamsort sort -k .n in.jsonl");
        assert_eq!(out, format!("{first}{{\"n\":\"cut\n{}", numbered([1, 2])));
    }
}

#[test]
fn outputs_that_are_a_standard_stream_share_it() {
    let shell = Shell::new();
    shell.write("in.jsonl", numbered([5, 9, 20, 1, 30]));
    for (ends, lines) in [
        ("--late-to /dev/stdout >> out", 6),
        ("--late-to out >> out", 6),
        ("--report /dev/stdout >> out", 7),
        ("-o /dev/stdout >> out", 6),
        ("--on-late drop --report /dev/stderr 2>> out", 4),
    ] {
        shell.write("out", "old\n").ok(&format!("streamsort reorder -k .n --range 1 in.jsonl {ends}"));
        let out = shell.read("out");
        assert!(out.starts_with("old\n") && out.lines().count() == lines, "{ends}: {out}");
    }
    let outcome = shell.run("mkdir d; streamsort reorder -k .n --range 1 in.jsonl --late-to d/../new -o new");
    assert!(outcome.status == 2 && outcome.err.contains("two outputs"), "{}", outcome.err);
}

#[test]
fn programs_that_share_an_output_file_keep_their_lines_whole_and_in_order() {
    let shell = Shell::new();
    shell.write("a", numbered((0..100_000).rev())).write("b", numbered((100_000..200_000).rev()));
    shell.ok("{ echo first; streamsort sort -k .n a & streamsort sort -k .n b; wait; echo last; } > out");
    let out = shell.read("out");
    let events = out.strip_prefix("first\n").unwrap().strip_suffix("last\n").unwrap().split_inclusive('\n');
    let (a, b): (Vec<_>, Vec<_>) = events.partition(|line| line.len() < numbered([100_000]).len());
    assert!(a.concat() == numbered(0..100_000) && b.concat() == numbered(100_000..200_000));
}

#[test]
fn a_closed_pipe_fails_a_run_whose_events_go_elsewhere() {
    let config = "transforms = [{ type = 'reorder', sort_paths = ['.n'], max_events = 1, on_late = 'route' }]
                  sinks = [{ type = 'stdout', input = 'late' }]";
    let shell = Shell::new();
    shell.write("c.toml", config).write("in.jsonl", numbered((0..400_000).rev()));
    let outcome = shell.run("streamsort run -c c.toml in.jsonl -o out | head -1");
    assert!(outcome.status == 1 && outcome.err.contains("standard output was closed"), "{}", outcome.err);
}

#[test]
fn padding_after_gzip_is_skipped_and_a_long_zstd_window_is_named() {
    let shell = Shell::new();
    shell.write("in", numbered([2, 1]));
    let padded = "{ gzip -c in; head -c 70000 /dev/zero; gzip -c in; head -c 9 /dev/zero; } > in.gz";
    assert_eq!(shell.ok(&format!("{padded}; streamsort sort -k .n in.gz")), numbered([1, 1, 2, 2]));
    // An empty frame whose header asks for a window of 2 GiB.
    let outcome =
        shell.write("long.zst", b"\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00").run("streamsort sort -k .n long.zst");
    assert!(outcome.status == 1 && outcome.err.contains("zstd -dc --long=31"), "{}", outcome.err);
}

#[test]
fn names_stay_text_for_terminals_and_spreadsheets() {
    let shell = Shell::new();
    assert_eq!(shell.write("=x.csv", "n\n1\n").ok("streamsort sort -k .n --with-file =x.csv"), "file,n\n./=x.csv,1\n");
    shell.write("in", "{\"n\":2,\"h\":\"a\u{9b}\u{202e}\"}\n{\"n\":1,\"h\":\"a\u{9b}\u{202e}\"}\n");
    let found = shell.ok("streamsort inspect -k .n --group-by .h --json in");
    assert!(found.contains("a\\u009b\\u202e"), "{found}");
}

#[test]
fn variables_are_read_after_the_toml_and_not_in_a_pattern() {
    let shell = Shell::new();
    let source = "[source]\npaths = ['${IN}']\ncodec = 'text'\npattern = '^(?<n>\\d)${1}'";
    let sink = "[[sinks]]\ntype = 'file'\npath = '${EMPTY:-out}$${x}'";
    shell.write("c.toml", format!("{source}\n[[transforms]]\ntype = 'sort'\nsort_paths = ['.n']\n{sink}"));
    shell.write("it's \"here\"", "2\n1\n").ok("EMPTY= IN=$(ls it*) streamsort run -c c.toml");
    assert_eq!(shell.read("out${x}"), "1\n2\n");
    let refused = shell.run("IN=hunter2 streamsort run -c c.toml");
    assert!(refused.err.contains("cannot read ${IN}") && !refused.err.contains("hunter2"), "{}", refused.err);
}
