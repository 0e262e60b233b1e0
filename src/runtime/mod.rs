//! Runs a [`Pipeline`]: it gives the transforms their input, their clock and their backpressure. It knows no host.
//!
//! There are three loops. [`direct`] is for input that can be read again, or cannot be asked for again: files and pipes.
//! [`journaled`] is for a source that is told when its events are safe. Any [`Source`] and any [`Sink`] fits either.
//! [`grouped`] is for workers with no disk, which share a log that holds their input, their output and their state.

mod clock;
mod control;
mod data_dir;
pub(crate) mod direct;
#[allow(dead_code, reason = "only a host behind a feature has groups")]
pub(crate) mod grouped;
mod intake;
mod interleave;
mod journal;
pub(crate) mod journaled;
mod listeners;
pub(crate) mod metrics;
mod permits;
mod pipeline;
mod readers;
mod replay;
mod report;
pub(crate) mod resend;
mod retry;
pub(crate) mod service;
mod shares;
mod sink;
mod source;
mod stop;
mod threads;

pub(crate) use control::{Control, Reloads};
pub(crate) use data_dir::PartitionId;
pub(crate) use intake::{Connection, Intake, Retry};
pub(crate) use interleave::{Interleaver, Supply};
#[cfg(any(test, streamsort_fuzzing))]
pub(crate) use journal::tests::check_journal;
pub(crate) use listeners::Listeners;
pub(crate) use pipeline::{Pipeline, SinkEntry, SourceEntry, has_sink};
pub(crate) use replay::REPLAY;
pub(crate) use report::Report;
pub(crate) use sink::{Delivery, Feed, Request, Sink, SinkSettings, SinkType, SourceTopic};
pub(crate) use source::{Needs, Source, SourceSettings, SourceType};
pub(crate) use stop::Stop;
