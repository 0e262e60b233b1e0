//! Why a run stops.

use std::io;

use crate::config::ConfigError;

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
}

fn advice(doing: &str, error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::NotFound => "; check the path",
        io::ErrorKind::PermissionDenied => "; check its permissions",
        io::ErrorKind::StorageFull | io::ErrorKind::QuotaExceeded => "; free some space, or use another disk",
        io::ErrorKind::ReadOnlyFilesystem => {
            "; use another place, or under systemd add it to the unit's ReadWritePaths"
        }
        io::ErrorKind::IsADirectory if doing.starts_with("write") => "; name a file",
        io::ErrorKind::IsADirectory => "; name the files in it, as in DIR/*",
        _ => "",
    }
}
