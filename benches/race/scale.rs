//! How time follows the size of the input and the number of cores.

use std::{fs, io};

use crate::measure::{Figures, PLAIN_COPY, median, ours};
use crate::{Bench, data, race};

pub fn size(bench: &Bench) -> io::Result<()> {
    println!(
        "| Job | Time for ten times the events | Least and most | With the output discarded | For a plain copy | Peak MiB, before and after |\n{}|",
        "|---".repeat(6)
    );
    for job in race::jobs().into_iter().filter(|job| bench.wants(job.name)) {
        data::write(&bench.folder.join("usual"), bench.events, job.order, job.layout)?;
        data::write(&bench.folder.join("large"), 10 * bench.events, job.order, job.layout)?;
        let own = pairs(bench, &ours(job.arguments))?;
        let discarding = pairs(bench, &(ours(job.arguments) + " > /dev/null"))?;
        let copy = pairs(bench, PLAIN_COPY)?;
        let growth = |pair: &[Figures; 2]| pair[1].seconds / pair[0].seconds;
        let (least, most) =
            (own.iter().map(growth).fold(f64::MAX, f64::min), own.iter().map(growth).fold(0.0, f64::max));
        let [before, after] = [0, 1].map(|at| median(own.iter().map(|pair| pair[at].peak_mib)));
        let [own, discarding, copy] = [own, discarding, copy].map(|pairs| median(pairs.iter().map(growth)));
        println!(
            "| {} | {own:.1}x | {least:.1}x, {most:.1}x | {discarding:.1}x | {copy:.1}x | {before:.0}, {after:.0} |",
            job.name
        );
    }
    ["in", "usual", "large"].iter().for_each(|name| drop(fs::remove_file(bench.folder.join(name))));
    Ok(())
}

/// The two sizes take turns, which keeps the machine's drift out of their ratio. Each follows a run of its own size, as in
/// the race.
fn pairs(bench: &Bench, command: &str) -> io::Result<Vec<[Figures; 2]>> {
    let on = |input: &str| {
        let _ = fs::remove_file(bench.folder.join("in"));
        fs::hard_link(bench.folder.join(input), bench.folder.join("in"))?;
        bench.once(command).and_then(|_| bench.once(command))
    };
    (0..bench.runs.max(1)).map(|_| Ok([on("usual")?, on("large")?])).collect()
}

pub fn cores(bench: &Bench) -> io::Result<()> {
    println!("| Job | Speed-up from all cores |\n|---|---|");
    for job in race::jobs().into_iter().filter(|job| bench.wants(job.name)) {
        data::write(&bench.folder.join("in"), bench.events, job.order, job.layout)?;
        let command = ours(job.arguments);
        let on_one_core = command.replacen("exec", "exec taskset -c 0", 1);
        println!("| {} | {:.2}x |", job.name, bench.median_ratio(&on_one_core, &command)?);
    }
    Ok(())
}
