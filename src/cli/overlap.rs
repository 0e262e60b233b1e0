//! Outputs that would destroy an input, or each other.

use std::path::{Path, PathBuf};

use super::run::Ends;
use super::usage;
use crate::config::{Config, SinkKind};
use crate::error::Result;
use crate::host::file::{FileSink, Identity, InputPath};
use crate::operator::Port;

pub(super) fn check_overlap(config: &Config, ends: &Ends, inputs: &[InputPath]) -> Result<()> {
    let is_input = |output: Option<Identity>| {
        output.is_some() && inputs.iter().any(|input| Identity::of(&input.metadata) == output)
    };
    let files =
        config.sinks.iter().filter_map(|sink| if let SinkKind::File(path) = &sink.kind { Some(path) } else { None });
    let is_archive =
        |path: &&PathBuf| path.extension().is_some_and(|extension| extension == "gz" || extension == "zst");
    if let Some(path) = ends.output.iter().chain(files.clone()).find(is_archive) {
        return Err(usage(format!(
            "{} would not be compressed, as its name says; choose another name, or pipe the output through gzip or zstd",
            path.display()
        )));
    }
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    let mut earlier: Vec<&PathBuf> = ends.output.iter().collect();
    for path in files.chain(&ends.report) {
        let is_same = |other: &&PathBuf| match Identity::at(path) {
            None => !path.exists() && place(path).is_some() && place(path) == place(other),
            known => known == Identity::at(other),
        };
        if is_input(Identity::at(path)) {
            return Err(usage(format!(
                "{} is an input too, and writing it would destroy it; only -o may name an input",
                path.display()
            )));
        } else if earlier.iter().any(is_same) {
            return Err(usage(format!("two outputs write to {}; give each its own file", path.display())));
        }
        earlier.push(path);
    }
    let writes_stdout = config
        .sinks
        .iter()
        .any(|sink| sink.kind == SinkKind::Stdout && (sink.input != Port::Main || ends.output.is_none()));
    if writes_stdout && is_input(FileSink::stdout()?.identity()) {
        return Err(usage("standard output is one of the inputs; to replace a file, name it with -o".to_owned()));
    }
    Ok(())
}
