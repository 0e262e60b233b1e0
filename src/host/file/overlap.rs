//! Outputs that would destroy an input, or each other.

use std::path::{Path, PathBuf};

use super::compression::EXTENSIONS;
use super::{FileSink, Identity, InputPath, Target};
use crate::error::{Error, Result};
use crate::runtime::SinkEntry;

/// `report` is one more file that will be written.
pub(crate) fn check_overlap(sinks: &[SinkEntry], report: Option<&PathBuf>, inputs: &[InputPath]) -> Result<()> {
    let mut targets = sinks.iter().filter_map(Target::of);
    let output =
        targets.clone().find_map(|target| if let Target::Replaced(path, _) = target { Some(path) } else { None });
    let is_input = |output: Option<Identity>| {
        output.is_some() && inputs.iter().any(|input| Identity::of(&input.metadata) == output)
    };
    let files = targets.clone().filter_map(|target| if let Target::File(path) = target { Some(path) } else { None });
    let is_archive =
        |path: &&PathBuf| path.extension().is_some_and(|extension| EXTENSIONS.iter().any(|known| extension == *known));
    if let Some(path) = files.clone().find(is_archive) {
        return Err(Error::usage(format!(
            "{} would not be compressed, as its name says; only -o is, so choose another name",
            path.display()
        )));
    }
    let place = |path: &Path| {
        let path = std::path::absolute(path).ok()?;
        Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
    };
    let mut earlier: Vec<&PathBuf> = output.into_iter().collect();
    for path in files.chain(report) {
        let is_same = |other: &&PathBuf| match Identity::at(path) {
            None => !path.exists() && place(path).is_some() && place(path) == place(other),
            known => known == Identity::at(other),
        };
        if is_input(Identity::at(path)) {
            return Err(Error::usage(format!(
                "{} is an input too, and writing it would destroy it; only -o may name an input",
                path.display()
            )));
        } else if earlier.iter().any(is_same) {
            return Err(Error::usage(format!("two outputs write to {}; give each its own file", path.display())));
        }
        earlier.push(path);
    }
    let writes_stdout = targets.any(|target| matches!(target, Target::Stdout));
    if writes_stdout && is_input(FileSink::stdout()?.identity()) {
        return Err(Error::usage(
            "standard output is one of the inputs; to replace a file, name it with -o".to_owned(),
        ));
    }
    Ok(())
}
