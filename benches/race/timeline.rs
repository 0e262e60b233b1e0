//! `timeline` on a folder of logs in several formats, beside lnav and super_speedy_syslog_searcher (`s4`).

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};

use jiff::Timestamp;

use crate::Bench;
use crate::measure::ours;

const FILES: u64 = 500;
const FORMATS: [&str; 4] = [
    "%Y-%m-%d %H:%M:%S,%3f INFO [worker-3] shop.Orders - served the order",
    "%Y-%m-%dT%H:%M:%S%.6f+00:00 web-1 orders[812]: served the order",
    "192.0.2.7 - - [%d/%b/%Y:%H:%M:%S +0000] \"GET /orders HTTP/1.1\" 200 512 \"-\" \"curl\"",
    "%Y-%m-%dT%H:%M:%S%.3fZ info orders served the order",
];

/// Each file covers the same ten hours. One in five is compressed, and one entry in fifty has a stack trace.
fn write_logs(bench: &Bench) -> io::Result<u64> {
    fs::create_dir(bench.folder.join("logs"))?;
    let (mut random, each, mut bytes) = (fastrand::Rng::with_seed(1), bench.events / FILES, 0);
    for index in 0..FILES {
        let file = BufWriter::new(File::create(
            bench.folder.join(format!("logs/{index}.log{}", if index % 5 == 0 { ".gz" } else { "" })),
        )?);
        let mut out: Box<dyn Write> = if index % 5 == 0 {
            Box::new(flate2::write::GzEncoder::new(file, flate2::Compression::fast()))
        } else {
            Box::new(file)
        };
        let (mut text, step) = (String::new(), 36_000_000_000 / each.max(1));
        for entry in 0..each {
            let time = Timestamp::from_microsecond((1_714_521_600_000_000 + entry * step + random.u64(..step)) as i64)
                .map_err(io::Error::other)?;
            text += &format!(
                "{} {:032x} in {} ms\n",
                time.strftime(FORMATS[index as usize % 4]),
                random.u128(..),
                random.u32(..900)
            );
            text += &"\tat shop.Cart.add(Cart.java:88)\n".repeat(if index % 4 == 0 && entry % 50 == 7 { 9 } else { 0 });
        }
        out.write_all(text.as_bytes())?;
        bytes += text.len() as u64;
    }
    Ok(bytes)
}

pub fn run(bench: &Bench) -> io::Result<()> {
    println!(
        "{FILES} files, {} MB unpacked\n\n| Command | Seconds | Peak MiB | Lines |\n|---|---|---|---|",
        write_logs(bench)? / 1_000_000
    );
    let commands = [
        ("streamsort timeline", "true", format!("ulimit -n 256; {}", ours("timeline logs"))),
        (
            "streamsort timeline, ten minutes of it",
            "true",
            ours("timeline --since 2024-05-01T05:00 --until 2024-05-01T05:10 logs"),
        ),
        ("streamsort timeline, with a search", "true", ours("timeline --grep 'in 77 ms' logs")),
        ("lnav", "lnav -V", "HOME=$PWD exec lnav -n logs".to_owned()),
        ("s4", "s4 -V", "exec s4 --color never --tz-offset +00:00 logs".to_owned()),
    ];
    for (name, _, command) in commands.into_iter().filter(|(name, probe, _)| bench.wants(name) && bench.succeeds(probe))
    {
        let run = bench.medians(&[command])?[0];
        let lines = bench.shell("wc -l < out").output()?.stdout;
        println!("| {name} | {:.1} | {:.0} | {} |", run.seconds, run.peak_mib, String::from_utf8_lossy(&lines).trim());
    }
    Ok(())
}
