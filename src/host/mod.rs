//! Adapters that bring events in and take them out.

pub(crate) mod descriptors;
pub(crate) mod durable;
pub(crate) mod file;
#[cfg(feature = "fluvio")]
mod fluvio;
mod vector;

mod listeners;

pub(crate) use listeners::Listeners;
