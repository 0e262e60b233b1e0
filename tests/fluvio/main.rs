//! The worker and the SmartModule on a real Fluvio cluster. See `docs/fluvio.md` for how to run these.

mod cluster;
mod module;
mod ordering;
mod process;
mod trouble;

use fluvio::consumer::Record;

/// The transform that puts [`jittered`] events in order.
const REORDER: &str = "[[transforms]]\ntype = 'reorder'\nsort_paths = ['.t']\nrange = 5000\nmax_hold = 'off'";
/// Pushes every other event out of [`REORDER`], and stays there itself.
const FAR_AHEAD: &str = r#"{"t":9000000000}"#;

/// The same scattered number for the same index, on every run.
fn scatter(index: usize, below: usize) -> usize {
    ((index as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(29).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 32)
        as usize
        % below
}

/// Events whose `t` is up to 4,000 out of order. They are all different, and their text sorts as they should.
fn jittered(partition: u32, count: usize) -> Vec<String> {
    let event = |index| {
        let t = 1_000_000_000 + index * 10 + scatter(index * 4 + partition as usize, 4000);
        format!(r#"{{"t":{t},"n":{},"partition":{partition},"text":"{:60}"}}"#, 1_000_000_000 + index, "")
    };
    (0..count).map(event).collect()
}

fn sorted(mut events: Vec<String>) -> Vec<String> {
    events.sort();
    events
}

fn values(records: &[Record]) -> Vec<String> {
    records.iter().map(|record| String::from_utf8_lossy(record.value()).into_owned()).collect()
}

/// What the command line makes of the events, read from a file.
fn command_line(transforms: &str, events: &[String]) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    std::fs::write(dir.path().join("config.toml"), transforms).unwrap();
    std::fs::write(dir.path().join("events"), events.join("\n")).unwrap();
    let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_streamsort"));
    let output = command.args(["run", "-c", "config.toml", "events"]).current_dir(&dir).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap().lines().map(str::to_owned).collect()
}

/// The sum of the worker's series whose lines hold both words, or 0 while it does not answer.
fn metric(address: &str, name: &str, label: &str) -> u64 {
    use std::io::{Read, Write};
    let mut page = String::new();
    let _ = std::net::TcpStream::connect(address).and_then(|mut socket| {
        socket.write_all(b"GET /metrics HTTP/1.0\r\n\r\n")?;
        socket.read_to_string(&mut page)
    });
    let series = page.lines().filter(|line| line.contains(name) && line.contains(label));
    series.filter_map(|line| line.rsplit(' ').next()?.parse::<u64>().ok()).sum()
}
