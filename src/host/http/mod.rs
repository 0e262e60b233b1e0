//! JSON over plain HTTP, as shippers and scripts post it, and as stores and webhooks take it.

mod options;
mod sink;
mod source;

pub(crate) use options::{sink_type, source_type};
