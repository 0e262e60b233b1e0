//! A sort of large regular files holds the positions of their events, and reads each again on its way out.

use crate::shell::Shell;

const EVENTS: usize = 60_000;

fn event(n: usize) -> String {
    format!("{{\"n\":{n},\"pad\":\"{}\"}}\n", "x".repeat(100 + n % 200))
}

fn shuffled() -> String {
    (0..EVENTS).map(|n| event(n * 7919 % EVENTS)).collect()
}

fn sorted() -> String {
    (0..EVENTS).map(event).collect()
}

/// Does `change` once the first event has left. The full pipe holds the sort up until then.
fn sort_while(change: &str) -> String {
    format!("streamsort sort -k .n --memory-limit 1G in | {{ read -r first; {change}; echo \"$first\"; cat; }}")
}

#[test]
fn a_file_that_is_changed_or_cut_meanwhile_gives_an_error_and_no_wrong_event() {
    let (shell, sorted) = (Shell::new(), sorted());
    for change in [": > in", "truncate -s 3000001 in", "tr x y < in > other; cat other 1<> in"] {
        let outcome = shell.write("in", shuffled()).run(&sort_while(change));
        assert_eq!(outcome.status, 1, "{change}: {}", outcome.err);
        assert!(outcome.err.contains("in, line ") && outcome.err.contains("changed or cut"), "{}", outcome.err);
        assert!(sorted.starts_with(&outcome.out) && outcome.out.ends_with('\n'), "{change}");
    }
}

#[test]
fn a_file_may_grow_move_or_go_meanwhile() {
    let (shell, sorted) = (Shell::new(), sorted());
    for change in ["echo '{\"n\":-1}' >> in", "mv in in.1; : > in", "rm in"] {
        assert!(shell.write("in", shuffled()).ok(&sort_while(change)) == sorted, "{change}");
    }
}

#[test]
fn positions_hold_however_the_file_was_saved_and_opened() {
    let (shell, sorted) = (Shell::new(), sorted());
    let saved = format!("\u{feff}{}", shuffled().replace("x\"}\n{\"n\":1", "x\"}\r\n\r\n{\"n\":1").trim_end());
    for text in [saved, shuffled().replace('\n', "\r")] {
        assert!(shell.write("in", text).ok("streamsort sort -k .n --memory-limit 1G in") == sorted);
    }
    shell.write("in", format!("a title\n{}", shuffled()));
    assert!(shell.ok("{ read -r; streamsort sort -k .n --memory-limit 1G; } < in") == sorted);
    shell.write("in", shuffled());
    assert!(shell.ok("streamsort sort -k .n --memory-limit 1G --unique last in in") == sorted);
    assert!(shell.ok("streamsort sort -k .n --memory-limit 1G in -o in; cat in") == sorted);
}

#[test]
fn events_keep_their_lines_also_through_a_spill() {
    let shell = Shell::new();
    let small =
        |n: usize| if n == 299_993 { "{\"n\":[]}\n\n".to_owned() } else { format!("{{\"n\":{n},\"m\":{}}}\n", n % 9) };
    shell.write("in", (0..300_000).rev().map(small).collect::<String>().replace("\"n\":5,\"m\":5", "\"n\":5,\"m\":{}"));
    let sorts = |limit: &str| {
        let first = format!("{{ type = 'sort', sort_paths = ['.n'], memory_limit = '{limit}' }}");
        shell.write("two.toml", format!("transforms = [{first}, {{ type = 'sort', sort_paths = ['.m'] }}]"));
        let outcome = shell.run("streamsort run -c two.toml --report report.json in");
        assert!(
            outcome.err.contains("in, line 7: .n") && outcome.err.contains("in, line 299996: .m"),
            "{}",
            outcome.err
        );
        let report: serde_json::Value = serde_json::from_str(&shell.read("report.json")).unwrap();
        (outcome.out, report["spilled_runs"] != 0)
    };
    let ((whole, has_spilled), (in_runs, is_in_runs)) = (sorts("1G"), sorts("12M"));
    assert!(whole == in_runs && whole.lines().count() == 300_000);
    assert!(is_in_runs && !has_spilled);
}

#[test]
fn short_events_spill_about_as_seldom_as_from_a_pipe() {
    let shell = Shell::new();
    shell.write("in", "{\"n\":7}\n".repeat(1_040_000));
    let runs = |input: &str| {
        shell.ok(&format!("streamsort sort -k .n --memory-limit 16M --report report.json {input} | cmp - in"));
        let report: serde_json::Value = serde_json::from_str(&shell.read("report.json")).unwrap();
        report["spilled_runs"].as_u64().unwrap()
    };
    let (named, piped) = (runs("in"), runs("<(cat in)"));
    assert!(piped > 1 && named <= piped + piped / 2, "{named} against {piped}");
}
