//! Hands the check that `FUZZ_TARGET` names to libFuzzer. Start it with `fuzz/run`.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs};

use streamsort::fuzzing::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = env::var("FUZZ_TARGET").unwrap_or_default();
    let names: Vec<&str> = TARGETS.iter().map(|target| target.name).collect();
    TARGETS.iter().find(|target| target.name == name).unwrap_or_else(|| panic!("the targets are {names:?}"))
});

fn write_seeds() {
    let corpus = format!("corpus/{}", TARGET.name);
    fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in TARGET.seeds.iter().enumerate() {
        fs::write(format!("{corpus}/seed-{index}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: write_seeds(), |input: &[u8]| (TARGET.check)(input));
