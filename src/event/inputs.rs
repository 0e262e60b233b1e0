//! What is known of the files that events come from.

use crate::now::Nanos;

/// The inputs of a run. An event's origin holds an index into them.
#[derive(Debug, Default)]
pub(crate) struct Inputs {
    pub files: Vec<InputFile>,
}

#[derive(Debug, Default)]
pub(crate) struct InputFile {
    pub name: String,
    /// The last change of a regular file, which dates times that have no year.
    pub modified: Option<Nanos>,
}
