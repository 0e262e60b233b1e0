//! Files and pipes.

mod bundle;
mod compression;
mod follow;
mod input;
mod logs;
mod mapping;
mod named;
mod options;
mod overlap;
mod replace;
mod sink;
mod source;
mod synced;

pub(crate) use bundle::open_bundles;
pub(crate) use follow::Follow;
pub(crate) use input::{Identity, InputPath};
pub(crate) use logs::{Exclusion, find_logs};
pub(crate) use named::{Shape, Spelling};
pub(crate) use options::{FileSettings, Lines, Target, sink_type, source_type, stdout_type};
pub(crate) use overlap::check_overlap;
pub(crate) use replace::Replacement;
pub(crate) use sink::{FileSink, is_closed_stdout, open_output};
