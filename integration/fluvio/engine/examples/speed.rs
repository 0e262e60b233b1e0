//! Times the module in the engine: `cargo run --example speed CONFIG < EVENTS.jsonl`.
//!
//! Only the engine's calls are timed, with its own copying of records in and out.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use streamsort_engine_tests::{Loaded, records};

/// What Fluvio's producer puts in a batch unless told otherwise.
const BATCH_SIZE: usize = 16 << 10;
const BROKERS_MEMORY_LIMIT: usize = 1 << 30;
const REPORT_EVERY: usize = 1_000_000;

fn main() -> Result<()> {
    let config = std::fs::read_to_string(std::env::args().nth(1).context("usage: CONFIG < EVENTS.jsonl")?)?;
    let mut module = Loaded::new(&[("config", &config)], BROKERS_MEMORY_LIMIT)?;
    let (mut batch, mut batch_size) = (Vec::new(), 0);
    let (mut bytes, mut released, mut spent) = (0, 0, Duration::ZERO);
    for (line, count) in std::io::stdin().lines().zip(1..) {
        let line = line?;
        batch_size += line.len();
        batch.push(line);
        if batch_size >= BATCH_SIZE || count % REPORT_EVERY == 0 {
            let input = module.batch(records(&std::mem::take(&mut batch)))?;
            let start = Instant::now();
            released += module.call(input)?.len();
            spent += start.elapsed();
            bytes += std::mem::take(&mut batch_size);
        }
        if count % REPORT_EVERY == 0 {
            let status = std::fs::read_to_string("/proc/self/status")?;
            let memory = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap_or_default().trim();
            let rate = bytes as f64 / spent.as_secs_f64() / 1e6;
            println!("{count} in, {released} out, {rate:.0} MB/s, {memory} in the process");
        }
    }
    Ok(())
}
