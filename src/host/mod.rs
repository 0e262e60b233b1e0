//! Adapters that bring events in and take them out. Each host has a folder, with its options.

pub(crate) mod descriptors;
pub(crate) mod file;
pub(crate) mod fluvio;
pub(crate) mod http;
pub(crate) mod kafka;
mod net;
pub(crate) mod otlp;
mod partitions;
pub(crate) mod vector;
