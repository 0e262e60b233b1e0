//! Adapters that bring events in and take them out. Each host has a folder, with its options.

pub(crate) mod descriptors;
pub(crate) mod file;
pub(crate) mod fluvio;
mod net;
pub(crate) mod otlp;
pub(crate) mod vector;
