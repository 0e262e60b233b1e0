//! Names this build by a hash of its sources. A journal's log replays exactly only under the build that wrote it, and
//! the version alone does not tell two builds apart. `--version` also shows the target and the optional features.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::Path;
use std::{env, fs, io};

fn add(path: &Path, hasher: &mut DefaultHasher) -> io::Result<()> {
    if path.is_dir() {
        let mut entries = fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        entries.sort();
        entries.iter().try_for_each(|entry| add(entry, hasher))
    } else {
        fs::read(path).map(|contents| contents.hash(hasher))
    }
}

fn main() -> io::Result<()> {
    let mut hasher = DefaultHasher::new();
    for path in ["src", "Cargo.lock"].map(Path::new).into_iter().filter(|path| path.exists()) {
        println!("cargo::rerun-if-changed={}", path.display());
        add(path, &mut hasher)?;
    }
    let build = format!("{}+{:016x}", env!("CARGO_PKG_VERSION"), hasher.finish());
    let variable = |name: &str| env::var(name).unwrap_or_default();
    let features = variable("CARGO_CFG_FEATURE");
    let features = features.split(',').filter(|feature| !["cli", "default"].contains(feature));
    let target = variable("TARGET");
    let traits: Vec<&str> = [&target[..]].into_iter().chain(features).collect();
    println!("cargo::rustc-env=STREAMSORT_BUILD={build}");
    println!("cargo::rustc-env=STREAMSORT_VERSION={build} ({})", traits.join(", "));
    Ok(())
}
