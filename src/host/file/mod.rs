//! Files and pipes.

#[cfg(any(test, streamsort_fuzzing))]
mod checks;
mod confirming;
mod documents;
mod entries;
mod framer;
mod input;
mod line_ends;
mod lines;
mod replace;
mod rows;
mod sink;
mod source;
mod stream;

#[cfg(any(test, streamsort_fuzzing))]
pub(crate) use checks::{check_csv, check_documents, check_text};
pub(crate) use confirming::ConfirmingFile;
pub(crate) use input::{Identity, InputPath};
pub(crate) use replace::Replacement;
pub(crate) use sink::{FileSink, is_closed_stdout, open_output};
pub(crate) use source::Files;
