//! The Kafka source and sink, and the group of workers that keep their state in Kafka.

mod brokers;
mod options;

#[cfg(feature = "kafka")]
mod client;
#[cfg(feature = "kafka")]
mod cluster;
#[cfg(feature = "kafka")]
mod fetcher;
#[cfg(feature = "kafka")]
mod group;
#[cfg(feature = "kafka")]
mod input;
#[cfg(feature = "kafka")]
mod log;
#[cfg(feature = "kafka")]
mod membership;
#[cfg(feature = "kafka")]
mod merge;
#[cfg(feature = "kafka")]
mod native;
#[cfg(feature = "kafka")]
mod partition;
#[cfg(feature = "kafka")]
mod position;
#[cfg(feature = "kafka")]
mod reader;
#[cfg(feature = "kafka")]
mod refusals;
#[cfg(feature = "kafka")]
mod schema_registry;
#[cfg(feature = "kafka")]
mod sink;
#[cfg(feature = "kafka")]
mod source;
#[cfg(feature = "kafka")]
mod state_topic;
#[cfg(feature = "kafka")]
mod values;
#[cfg(feature = "kafka")]
mod writer;

pub(crate) use options::{sink_type, source_type};
