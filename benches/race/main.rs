//! The benchmark. `cargo bench` races the peers that are installed; `cargo bench -- PART [WORD...]` runs another part,
//! or only the jobs whose names hold a word. The parts are `race`, `shapes`, `scale`, `cores`, `memory`, `growth`, `timeline`,
//! `journaled` and `latency`.
//!
//! `EVENTS` (default 2,000,000) and `RUNS` (default 3) set the size. `STREAMSORT` names another binary to measure.

mod chart;
mod data;
mod growth;
mod journaled;
mod latency;
mod measure;
mod memory;
#[path = "../../tests/otlp/proto.rs"]
mod otlp_proto;
#[path = "../../tests/vector/peer.rs"]
mod peer;
#[allow(dead_code)]
#[path = "../../tests/vector/process.rs"]
mod process;
#[path = "../../tests/vector/proto.rs"]
mod proto;
mod race;
mod scale;
mod shapes;
mod timeline;

use std::io;
use std::path::PathBuf;

pub struct Bench {
    pub program: String,
    pub events: u64,
    pub runs: usize,
    /// For the data, the output and spills.
    pub folder: PathBuf,
    words: Vec<String>,
}

impl Bench {
    pub fn wants(&self, job: &str) -> bool {
        self.words.is_empty() || self.words.iter().any(|word| job.contains(word))
    }
}

fn main() -> io::Result<()> {
    let setting = |name: &str| std::env::var(name).ok();
    let mut words = std::env::args().skip(1).filter(|word| !word.starts_with("--"));
    let (part, folder) = (words.next(), tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR"))?);
    let bench = Bench {
        program: setting("STREAMSORT").unwrap_or_else(|| env!("CARGO_BIN_EXE_streamsort").to_owned()),
        events: setting("EVENTS").map_or(Ok(2_000_000), |events| events.parse()).map_err(io::Error::other)?,
        runs: setting("RUNS").map_or(Ok(3), |runs| runs.parse()).map_err(io::Error::other)?,
        folder: folder.path().to_owned(),
        words: words.collect(),
    };
    match part.as_deref() {
        None | Some("race") => race::run(&bench),
        Some("shapes") => shapes::run(&bench),
        Some("scale") => scale::size(&bench),
        Some("cores") => scale::cores(&bench),
        Some("memory") => memory::run(&bench),
        Some("growth") => growth::run(&bench),
        Some("timeline") => timeline::run(&bench),
        Some("journaled") => journaled::run(&bench),
        Some("latency") => latency::run(&bench),
        Some(other) => Err(io::Error::other(format!(
            "there is no part {other}; use race, shapes, scale, cores, memory, growth, timeline, journaled or latency"
        ))),
    }
}
