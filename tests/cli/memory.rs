//! Commands keep to their budget and 48 MiB, whatever the shape of the input.

use std::process::Stdio;

use wait4::Wait4;

use crate::shell::{Shell, numbered};

/// Runs a line that must succeed, and gives the peak in MiB of its largest process.
fn peak(shell: &Shell, line: &str) -> u64 {
    let child = shell.command(line).stderr(Stdio::null()).spawn().unwrap();
    let used = child.wait4().unwrap();
    assert!(used.status.success(), "{line}");
    used.rusage.maxrss >> 20
}

#[test]
fn files_that_are_too_many_to_read_side_by_side_merge_all_the_same() {
    let shell = Shell::new();
    for n in 0..600 {
        shell.write(&format!("{n}.j"), numbered([n, n + 600]));
    }
    assert!(peak(&shell, "ulimit -n 64; streamsort merge -k .n *.j > out") < 64 + 48);
    assert_eq!(shell.read("out"), numbered(0..1200));
    let outcome = shell.write("77.j", numbered([5, 4])).run("streamsort merge -k .n *.j");
    assert!(outcome.status == 1 && outcome.err.contains("77.j, line 2: the event is out of order"), "{}", outcome.err);
}

#[test]
fn snapshot_windows_of_many_groups_give_the_same_under_a_small_budget() {
    let shell = Shell::new();
    let event = |n: u64| format!("{{\"t\":{},\"g\":{},\"v\":{}}}\n", 1_700_000_000 + n / 1000, n % 15_000, n * 7 % 11);
    shell.write("in", (0..30_000).map(event).collect::<String>());
    let rank =
        "streamsort top-k -n 1 -k .v --group-by .g --window '{type=\"snapshot\", duration=\"20s\", time_path=\".t\"}'";
    let wanted = shell.ok(&format!("{rank} in"));
    assert!(wanted.lines().count() >= 30_000);
    for line in [format!("{rank} --memory-limit 1M in"), format!("cat in | {rank} --memory-limit 1M")] {
        assert!(shell.ok(&line) == wanted, "{line}");
    }
}

#[cfg(feature = "vrl")]
#[test]
fn remap_reads_only_what_it_needs_of_a_large_event_and_refuses_one_beyond_its_budget() {
    let shell = Shell::new();
    shell.write("in", format!("{{\"a\":[{}{{}}]}}\n{{\"a\":[]}}\n", "{\"b\":1},".repeat(500_000)));
    shell.write("set.toml", "transforms = [{ type = 'remap', source = '.z = 1' }]");
    assert!(peak(&shell, "streamsort run -c set.toml in > out") < 100);
    assert_eq!(shell.read("out").matches(",\"z\":1}\n").count(), 2);
    shell.write(
        "all.toml",
        "transforms = [{ type = 'remap', source = '.z = length!(.a)', memory_limit = '20M', on_error = 'drop' }]",
    );
    let outcome = shell.run("streamsort run -c all.toml in");
    assert!(outcome.out == "{\"a\":[],\"z\":0}\n" && outcome.err.contains("memory_limit"), "{}", outcome.err);
}

#[test]
fn spills_avoid_a_tmp_that_may_be_in_memory() {
    let shell = Shell::new();
    shell.write("in", numbered(0..100_000));
    let outcome = shell.run("unset TMPDIR; trap '' XFSZ; ulimit -f 1; streamsort sort -k .n --memory-limit 1M in");
    assert!(outcome.err.contains("spill_dir /var/tmp"), "{}", outcome.err);
}
