//! The Fluvio source and sink.
//!
//! Fluvio's client finds the cluster and the leaders. Records travel as whole batches in its own request types, and not
//! through its consumer and producer: the consumer skips the rest of a batch that a fetch cuts short, and the producer
//! restamps each record.

mod checkpoint;
mod cluster;
mod leader;
mod reader;
mod sink;
mod source;
mod wire;

pub(crate) use sink::Sink;
pub(crate) use source::Source;
