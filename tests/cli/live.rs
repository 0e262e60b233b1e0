//! Pipes and signals. Each test waits for what the program writes, never for a time.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, Stdio};

use rustix::process::{Pid, Signal, kill_process};

use crate::shell::{Shell, numbered};

struct Running(Child);

impl Running {
    /// Returns once the program has passed on a bad line that follows `input`, and so has read it all.
    fn start(shell: &Shell, arguments: &str, input: &str) -> Running {
        Running::start_line(shell, &format!("exec streamsort {arguments}"), input)
    }

    fn start_line(shell: &Shell, line: &str, input: &str) -> Running {
        let mut command = shell.command(line);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdin.as_mut().unwrap().write_all(format!("{input}mark\n").as_bytes()).unwrap();
        let mut warnings = BufReader::new(child.stderr.as_mut().unwrap()).lines();
        assert!(warnings.any(|warning| warning.unwrap().contains("mark")));
        Running(child)
    }

    fn expect(&mut self, wanted: &str) {
        let mut found = vec![0; wanted.len()];
        self.0.stdout.as_mut().unwrap().read_exact(&mut found).unwrap();
        assert_eq!(String::from_utf8(found).unwrap(), wanted);
    }

    /// Standard input is still open. Returns the exit status and the rest of the output.
    fn signal(mut self, signal: Signal) -> (Option<i32>, String) {
        kill_process(Pid::from_child(&self.0), signal).unwrap();
        let rest = std::io::read_to_string(self.0.stdout.take().unwrap()).unwrap();
        (self.0.wait().unwrap().code(), rest)
    }
}

#[test]
fn a_quiet_stream_gives_up_what_it_holds() {
    let mut running = Running::start(&Shell::new(), "reorder -k .n --max-hold 50ms --on-error drop", &numbered([2, 1]));
    running.expect(&numbered([1, 2]));
    assert_eq!(running.signal(Signal::INT), (Some(0), String::new()));
}

#[test]
fn sigterm_drains_in_order_with_what_was_already_in_the_pipe() {
    for arguments in
        ["reorder -k .n --range 100 --max-hold off --on-error drop", "sort -k .n --window 100 --on-error drop"]
    {
        let mut running = Running::start(&Shell::new(), arguments, &numbered([3, 1]));
        running.0.stdin.as_mut().unwrap().write_all(numbered([2]).as_bytes()).unwrap();
        assert_eq!(running.signal(Signal::TERM), (Some(0), numbered([1, 2, 3])));
    }
}

#[test]
fn a_sort_with_no_window_stops_at_once_and_leaves_no_file() {
    let shell = Shell::new();
    shell.write("out.jsonl", "old").ok("mkdir spill");
    let arguments = "sort -k .n --memory-limit 128K --spill-dir spill --on-error drop -o out.jsonl";
    for (signal, status) in [(Signal::TERM, Some(143)), (Signal::INT, Some(130)), (Signal::KILL, None)] {
        assert_eq!(Running::start(&shell, arguments, &numbered(0..20_000)).signal(signal).0, status);
        // Nothing can remove the draft of the output after a kill.
        assert_eq!(
            shell
                .ok(if status.is_some() { "find . -type f" } else { "find out.jsonl spill -type f" })
                .trim_start_matches("./"),
            "out.jsonl\n"
        );
        assert_eq!(shell.read("out.jsonl"), "old");
    }
}

#[test]
fn a_mistyped_path_is_warned_of_while_the_stream_is_open() {
    let mut running = Running::start(&Shell::new(), "reorder -k .nn --max-events 9", &numbered([1]));
    let mut warnings = BufReader::new(running.0.stderr.as_mut().unwrap()).lines();
    assert!(warnings.any(|warning| warning.unwrap().contains("no event has .nn")));
    assert_eq!(running.signal(Signal::TERM).0, Some(0));
}

#[test]
fn a_late_event_is_named_by_its_group_and_source() {
    let events = [9, 20, 1].map(|n| format!(r#"{{"n":{n},"app":"shop","host":"web-1"}}"#)).join("\n");
    let shell = Shell::new();
    shell.write("in.jsonl", &events);
    let messages = shell.ok("streamsort reorder -k .n --range 1 --group-by .app --watermark-by .host in.jsonl 2>&1");
    assert!(messages.contains(r#"a late event of group "shop" from "web-1" was passed on"#), "{messages}");
}

#[test]
fn a_hang_up_drains_a_run_that_has_no_file_to_reload() {
    let running =
        Running::start(&Shell::new(), "reorder -k .n --max-events 9 --max-hold off --on-error drop", &numbered([2, 1]));
    assert_eq!(running.signal(Signal::HUP), (Some(0), numbered([1, 2])));
}

#[test]
fn a_hang_up_does_nothing_under_nohup() {
    let line = "exec nohup streamsort reorder -k .n --max-events 1 --max-hold off --on-error drop";
    let mut running = Running::start_line(&Shell::new(), line, &numbered([1]));
    kill_process(Pid::from_child(&running.0), Signal::HUP).unwrap();
    for n in 1..20 {
        running.0.stdin.as_mut().unwrap().write_all(numbered([n + 1]).as_bytes()).unwrap();
        running.expect(&numbered([n]));
    }
    assert_eq!(running.signal(Signal::TERM), (Some(0), numbered([20])));
}

#[test]
fn a_hang_up_reloads_the_transforms_of_a_pipe_and_they_keep_what_they_hold() {
    let shell = Shell::new();
    let config = |most: u32| {
        format!(
            "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.n']\nmax_hold = 'off'\non_error = 'drop'\nmax_events = {most}"
        )
    };
    let mut running = Running::start(shell.write("c.toml", config(9)), "run -c c.toml", &numbered([4, 1, 5]));
    shell.write("c.toml", config(2));
    kill_process(Pid::from_child(&running.0), Signal::HUP).unwrap();
    assert!(
        BufReader::new(running.0.stderr.as_mut().unwrap()).lines().any(|line| line.unwrap().contains("was reloaded"))
    );
    running.0.stdin.as_mut().unwrap().write_all(numbered([3]).as_bytes()).unwrap();
    running.expect(&numbered([1]));
    assert_eq!(running.signal(Signal::TERM), (Some(0), numbered([3, 4, 5])));
}

#[test]
fn failing_on_a_bad_event_lets_the_held_ones_leave() {
    let outcome = Shell::new()
        .write("in", numbered([2, 1]) + "broken\n")
        .run("cat in | streamsort reorder -k .n --max-events 9 --on-error fail");
    assert_eq!((outcome.status, outcome.out), (1, numbered([1, 2])));
}

#[test]
#[cfg(target_os = "linux")]
fn a_sink_that_fails_costs_the_others_nothing() {
    let shell = Shell::new();
    let mut command = shell.command("exec streamsort reorder -k .n --max-events 3 --max-hold off --late-to /dev/full");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut input = child.stdin.take().unwrap();
    input.write_all(numbered([5, 6, 7, 8, 1]).as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), String::from_utf8(output.stdout).unwrap()), (Some(1), numbered(5..=8)));
}

#[test]
fn a_file_sink_does_not_run_into_half_a_line() {
    let shell = Shell::new();
    shell
        .write("late", "{\"half")
        .write("in", numbered([2, 1]))
        .ok("cat in | streamsort reorder -k .n --max-events 0 --late-to late");
    assert_eq!(shell.read("late"), format!("{{\"half\n{}", numbered([1])));
}

#[test]
fn windows_read_several_pipes_side_by_side() {
    let shell = Shell::new();
    let times = |seconds: &mut dyn Iterator<Item = usize>| {
        seconds.map(|n| format!("{{\"t\":{}}}\n", 1_700_000_000 + n)).collect::<String>()
    };
    shell.write("a", times(&mut (0..200).step_by(2))).write("b", times(&mut (1..200).step_by(2)));
    let command = "bash -c 'streamsort sort -k .t --window 10s --time-path .t --allowed-lateness 3s <(cat a) <(cat b)'";
    assert_eq!(shell.ok(command), times(&mut (0..200)));
}
