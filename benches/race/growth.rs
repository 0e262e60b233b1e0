//! Jobs whose time or memory could grow faster than their input and output.

use std::fs;
use std::io;

use crate::Bench;
use crate::data::{self, Order, Request};
use crate::measure::{Figures, ours};

type Part = fn(&Bench) -> io::Result<()>;

pub fn run(bench: &Bench) -> io::Result<()> {
    println!("| Job | Result |\n|---|---|");
    let parts: [(&str, Part); 3] = [("unpack", unpack), ("hopping", hopping), ("merge", merge)];
    parts.iter().filter(|(name, _)| bench.wants(name)).try_for_each(|(_, part)| part(bench))
}

fn median(bench: &Bench, command: String) -> io::Result<Figures> {
    Ok(bench.medians(&[command])?[0])
}

fn unpack(bench: &Bench) -> io::Result<()> {
    for (name, records) in [("few", 16_000), ("many", 160_000)] {
        let record = |n: u32| format!(r#"{{"eventID":{n},"eventName":"GetObject","latency":{n}.5}}"#);
        let records: Vec<String> = (0..records).map(record).collect();
        fs::write(bench.folder.join(name), format!("{{\"Records\":[{}]}}\n", records.join(",")))?;
    }
    fs::write(bench.folder.join("unpack.toml"), "transforms = [{ type = 'remap', source = '. = .Records' }]")?;
    let [few, many] = ["few", "many"].map(|name| ours(&format!("run -c unpack.toml {name}")));
    if bench.succeeds("jq --version") {
        let ratio = bench.median_ratio(&few, "exec jq -c '.Records[]' few")?;
        println!("| `remap` unpacks 16,000 records from one event | {ratio:.2} times as long as `jq` |");
    }
    println!("| `remap` unpacks 160,000 | {:.1} times as long as 16,000 |", bench.median_ratio(&many, &few)?);
    Ok(())
}

fn hopping(bench: &Bench) -> io::Result<()> {
    // 1,000 s of events, so the long window gives twice the results of the short one.
    let spread = |request: &Request| {
        format!(
            r#"{{"time":{},"host":{},"millis":{}}}"#,
            1_735_689_600 + request.number / 500,
            request.host % 20,
            request.millis
        )
    };
    data::write(&bench.folder.join("in"), 500_000, Order::Jittered, spread)?;
    for (name, ranking) in [
        ("events", "-k .millis --group-by .host"),
        ("totals", "-k .total --aggregate-by .host --aggregates total=sum:.millis"),
    ] {
        let cpu = |size: u32| {
            let command = ours(&format!("top-k -n 10 {ranking} --window {size}s --hop 1s --time-path .time in"));
            median(bench, command).map(|run| run.cpu_seconds)
        };
        println!("| Top 10 {name} of 1,000 s, each second | {:.1} times the CPU of 10 s |", cpu(1000)? / cpu(10)?);
    }
    Ok(())
}

fn merge(bench: &Bench) -> io::Result<()> {
    for (files, lines) in [(2000, 1), (2000, 1000), (64, 30_000)] {
        let folder = tempfile::tempdir_in(&bench.folder)?;
        for file in 0..files {
            let line = |line: u32| format!("{{\"k\":{},\"text\":\"{:80}\"}}\n", line * files + file, "");
            fs::write(folder.path().join(file.to_string()), (0..lines).map(line).collect::<String>())?;
        }
        let run = median(bench, ours(&format!("merge -k .k '{}'/*", folder.path().display())))?;
        println!("| `merge` of {files} files, with {lines} lines each | {:.0} MiB at the peak |", run.peak_mib);
    }
    Ok(())
}
