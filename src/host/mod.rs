//! Adapters that bring events in and take them out.

pub(crate) mod file;
