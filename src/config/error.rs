//! What is wrong with a configuration.

use std::fmt;

/// Every problem that was found in a configuration, each with its place and its fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    pub(super) file: String,
    pub(super) faults: Vec<Fault>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Fault {
    /// 0 for the command line.
    pub line: usize,
    /// Empty if no one option is at fault.
    pub option: String,
    pub message: String,
}

impl ConfigError {
    /// A problem with the command line, or with a file as a whole.
    pub(crate) fn new(message: String) -> ConfigError {
        ConfigError { file: String::new(), faults: vec![Fault { line: 0, option: String::new(), message }] }
    }
}

impl fmt::Display for ConfigError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.faults.len() > 1 {
            write!(f, "the configuration has {} problems:", self.faults.len())?;
        }
        for Fault { line, option, message } in &self.faults {
            if self.faults.len() > 1 {
                f.write_str("\n  ")?;
            }
            match (line, option.as_str()) {
                (0, "") => f.write_str(message)?,
                (0, "sort_paths" | "path") => write!(f, "-k: {message}")?,
                (0, "k") => write!(f, "-n: {message}")?,
                (0, _) => write!(f, "--{}: {message}", option.replace('_', "-"))?,
                (_, "") => write!(f, "{}, line {line}: {message}", self.file)?,
                _ => write!(f, "{}, line {line}: {option}: {message}", self.file)?,
            }
        }
        Ok(())
    }
}
