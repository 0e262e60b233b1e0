//! The Fluvio source and sink.
//!
//! Fluvio's client finds the cluster and the leaders. Records travel as whole batches in its own request types, and not
//! through its consumer and producer: the consumer skips the rest of a batch that a fetch cuts short, and the producer
//! restamps each record.

#[cfg(feature = "fluvio")]
mod checkpoint;
#[cfg(feature = "fluvio")]
mod cluster;
#[cfg(feature = "fluvio")]
mod leader;
mod options;
#[cfg(feature = "fluvio")]
mod reader;
#[cfg(feature = "fluvio")]
mod sink;
#[cfg(feature = "fluvio")]
mod source;
#[cfg(feature = "fluvio")]
mod wire;

pub(crate) use options::{sink_type, source_type};
