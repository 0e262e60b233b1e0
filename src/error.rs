//! Why a run stops.

use std::{fmt, io};

/// Stands for a line break in a logged message. A plain one is taken for a user's text, and escaped.
pub(crate) const LINE_BREAK: char = '\u{2028}';

/// A result whose error is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a transform could not be built, or a run could not go on.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The configuration was refused. No input has been read.
    #[error(transparent)]
    Config(#[from] ConfigError),
    /// A file, pipe or socket failed.
    #[error("cannot {doing}: {source}{}", advice(.doing, .source))]
    Io {
        /// What was being done, and to what: `write out.jsonl`.
        doing: String,
        /// What the system said.
        source: io::Error,
    },
    /// Any other failure, in words for the user.
    #[error("{0}")]
    Failed(String),
}

impl Error {
    /// For `map_err`: names what was being done when I/O failed.
    pub(crate) fn io(doing: impl Into<String>) -> impl FnOnce(io::Error) -> Error {
        |source| Error::Io { doing: doing.into(), source }
    }

    /// A mistake on the command line, or in a configuration as a whole.
    pub(crate) fn usage(message: impl Into<String>) -> Error {
        ConfigError::new(message.into()).into()
    }

    /// The message for a log, with [`LINE_BREAK`] for each line break of our own.
    pub(crate) fn for_log(&self) -> String {
        match self {
            Error::Config(error) => error.to_string().replace('\n', &LINE_BREAK.to_string()),
            other => other.to_string(),
        }
    }
}

/// Lets `?` work in the methods of [`State`](crate::State).
impl From<Error> for io::Error {
    fn from(error: Error) -> io::Error {
        match error {
            Error::Io { ref source, .. } => io::Error::new(source.kind(), error),
            Error::Config(_) | Error::Failed(_) => io::Error::other(error),
        }
    }
}

fn advice(doing: &str, error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => "; check the path",
        io::ErrorKind::PermissionDenied => "; check its permissions",
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free some space, or use another disk",
        io::ErrorKind::ReadOnlyFilesystem => {
            "; use another place, or under systemd add it to the unit's ReadWritePaths"
        }
        io::ErrorKind::AlreadyExists if doing.starts_with("create the directory") => "; a file has that name",
        io::ErrorKind::IsADirectory if doing.starts_with("write") => "; name a file",
        io::ErrorKind::IsADirectory => "; name the files in it, as in DIR/*",
        _ => "",
    }
}

/// Every problem that was found in a configuration, each with its place and its fix.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub struct ConfigError {
    pub(crate) file: String,
    pub(crate) faults: Vec<Fault>,
}

/// One problem in a configuration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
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
        for (index, Fault { line, option, message }) in self.faults.iter().enumerate() {
            if index > 0 {
                f.write_str("\n  ")?;
            }
            match (line, option.as_str()) {
                (0, "") => f.write_str(message)?,
                (0, "sort_paths" | "path" | "vrl") => write!(f, "-k: {message}")?,
                (0, "k") => write!(f, "-n: {message}")?,
                (0, _) => write!(f, "--{}: {message}", option.replace('_', "-"))?,
                (_, "") => write!(f, "{}, line {line}: {message}", self.file)?,
                _ => write!(f, "{}, line {line}: {option}: {message}", self.file)?,
            }
        }
        if self.faults.len() > 1 {
            write!(f, "\n  in all, the configuration has {} problems", self.faults.len())?;
        }
        Ok(())
    }
}
