//! How soon a releasable event leaves a live stream, and what an idle process costs.

use std::io::{self, BufRead, BufReader, Write};
use std::process::Stdio;
use std::thread;
use std::time::{Duration, Instant};

use wait4::Wait4;

use crate::Bench;
use crate::measure::ours;

/// 50,000 events a second, for ten seconds.
const BURST: usize = 10;
const BURSTS_APART: Duration = Duration::from_micros(200);
const EVENTS: usize = 500_000;
/// Event `n` can leave once event `n + RANGE + 1` has been written.
const RANGE: usize = 1000;
const IDLE: Duration = Duration::from_secs(10);

pub fn run(bench: &Bench) -> io::Result<()> {
    let start = || {
        bench
            .shell(&ours(&format!("reorder -k .n --range {RANGE}")))
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
    };
    let mut child = start()?;
    let (mut input, output) = child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
    let reader = thread::spawn(|| {
        BufReader::new(output).lines().map(|line| line.map(|_| Instant::now())).collect::<io::Result<Vec<_>>>()
    });
    let (began, mut written) = (Instant::now(), Vec::new());
    for burst in 0..EVENTS / BURST {
        let lines: String =
            (burst * BURST..).take(BURST).map(|n| format!("{{\"n\":{n},\"text\":\"{:225}\"}}\n", "")).collect();
        thread::sleep((began + BURSTS_APART * burst as u32).saturating_duration_since(Instant::now()));
        written.push(Instant::now());
        input.write_all(lines.as_bytes())?;
    }
    drop(input);
    let left = reader.join().map_err(|_| io::ErrorKind::Other)??;
    child.wait()?;
    let mut delays: Vec<Duration> =
        left.iter().zip(RANGE + 1..EVENTS).map(|(left, cause)| *left - written[cause / BURST]).collect();
    delays.sort();
    let at = |share: f64| delays[(share * (delays.len() - 1) as f64) as usize].as_secs_f64() * 1000.0;
    println!(
        "Delay at 50,000 events a second: median {:.2} ms, 99th percentile {:.2} ms, greatest {:.2} ms",
        at(0.5),
        at(0.99),
        at(1.0)
    );

    for wait in [Duration::ZERO, IDLE] {
        let mut child = start()?;
        child.stdin.as_mut().ok_or(io::ErrorKind::BrokenPipe)?.write_all(b"{\"n\":1}\n")?;
        thread::sleep(wait);
        drop(child.stdin.take());
        let usage = child.wait4()?.rusage;
        println!("CPU of a run that holds one event for {wait:?}: {:.1?}", usage.utime + usage.stime);
    }
    Ok(())
}
