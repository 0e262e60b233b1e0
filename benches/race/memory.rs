//! Peak memory on the inputs that strain a budget most.

use std::io;

use crate::Bench;
use crate::data::{self, Layout, Order, Request};
use crate::measure::ours;

struct Strain {
    name: &'static str,
    /// Times the usual number of events.
    size: u64,
    order: Order,
    layout: Layout,
    arguments: &'static str,
}

fn own_group(request: &Request) -> String {
    format!(r#"{{"time":"{}","host":"n{}"}}"#, request.time, request.number)
}

/// One event in 500 has a group to itself, and so is held to the end.
fn pinning(request: &Request) -> String {
    let group = if request.number.is_multiple_of(500) { request.number } else { 0 };
    format!(r#"{{"group":{group},{}}}"#, request.members().join(","))
}

pub fn run(bench: &Bench) -> io::Result<()> {
    let strain = |name, size, order, layout: Layout, arguments| Strain { name, size, order, layout, arguments };
    let strains = [
        strain(
            "reorder, a group for each event",
            5,
            Order::Jittered,
            own_group,
            "reorder -k .time --range 5s --group-by .host",
        ),
        strain(
            "reorder, one event in 500 held to the end",
            5,
            Order::Jittered,
            pinning,
            "reorder -k .time --max-events 10 --group-by .group",
        ),
        strain("sort, with 64 open files at most", 10, Order::Shuffled, Request::json, "sort -k .time"),
        strain(
            "top-k of totals, a row for each event",
            5,
            Order::Jittered,
            own_group,
            "top-k -n 3 --ties first -k .hits --aggregate-by .host --aggregates hits=count",
        ),
    ];
    println!("| Job, with a budget of 100 MiB | Events in | Events out | Peak MiB |\n{}|", "|---".repeat(4));
    for strain in strains.iter().filter(|strain| bench.wants(strain.name)) {
        let events = strain.size * bench.events;
        data::write(&bench.folder.join("in"), events, strain.order, strain.layout)?;
        let run = bench.once(&format!("ulimit -n 64; {} --memory-limit 100M in", ours(strain.arguments)))?;
        let lines = String::from_utf8_lossy(&bench.shell("wc -l < out").output()?.stdout).trim().to_owned();
        println!("| {} | {events} | {lines} | {:.0} |", strain.name, run.peak_mib);
    }
    Ok(())
}
