//! What a host implements so that workers need no disk: [`GroupSettings`] connect to a [`Group`], which claims [`Log`]s.

use std::ops::Range;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::event::Batch;
use crate::runtime::metrics::Flow;
use crate::runtime::{Needs, SinkEntry};
use crate::transform::Port;

/// Why a log did not do as it was asked. Either way it is of no more use.
#[derive(Debug, thiserror::Error)]
pub(crate) enum LogError {
    /// A new claim may succeed.
    #[error("{0}")]
    Passing(String),
    /// An output has refused a record. A new claim can be made at once, and will know what to do with it.
    #[error("a record was refused")]
    Refused,
    /// The partition cannot go on until somebody mends this. The others can.
    #[error("{0}")]
    HeldUp(String),
    #[error("{0}")]
    Fatal(Error),
}

pub(crate) type Attempt<T> = Result<T, LogError>;

impl From<Error> for LogError {
    fn from(error: Error) -> LogError {
        LogError::Fatal(error)
    }
}

#[async_trait]
pub(crate) trait GroupSettings: Send + Sync {
    /// Checks that a group can run with these sinks. If not, it gives the source's option at fault, and the fix.
    fn refuse(&self, sinks: &[SinkEntry]) -> Option<(&'static str, &'static str)>;

    /// Does all that can be refused, and does not join yet.
    async fn connect(&self, needs: Needs, sinks: &[SinkEntry]) -> Result<Arc<dyn Group>>;
}

/// A worker's place among those that share the partitions. Its methods block.
pub(crate) trait Group: Send + Sync {
    /// How many partitions one worker can come to have.
    fn partitions(&self) -> usize;

    /// The first call joins. Partitions that were revoked go to their next owner at the call after.
    fn next_change(&self, wait: Duration) -> Result<Option<Change>>;

    /// Takes back what earlier owners have not committed, and shuts them out. What the input loses is counted in `flow`.
    fn claim(&self, partition: u32, flow: Arc<Flow>) -> Attempt<Box<dyn Log>>;

    fn leave(&self);
}

pub(crate) enum Change {
    Assigned(Vec<u32>),
    Revoked(Vec<u32>),
}

/// One partition's input, outputs and state. What is sent and put takes effect at the next commit, all or none. Its methods block.
pub(crate) trait Log: Send {
    /// Where the state is, for messages.
    fn place(&self) -> String;

    /// Moves the input to an earlier [`Log::position`], or else to its start.
    fn seek(&mut self, position: Option<&[u8]>) -> Attempt<()>;

    fn position(&self) -> Vec<u8>;

    fn read(&mut self, wait: Duration) -> Attempt<Reading>;

    /// Reads what an earlier owner read from this position. `None` if the input no longer has it.
    fn read_again(&mut self, receipt: &[u8]) -> Attempt<Option<Batch>>;

    /// Gives the number of events that their output refuses, and that have gone to the errors output instead.
    fn send(&mut self, port: Port, batch: &Batch) -> Attempt<u64>;

    /// Adds an entry to the state. Earlier entries with the same key may then vanish.
    fn put(&mut self, key: &str, entry: &[u8]) -> Attempt<()>;

    fn commit(&mut self) -> Attempt<()>;

    /// The offsets that the state has. It starts above 0 only if entries have been removed, and no later entry will lie before its end.
    fn state_offsets(&mut self) -> Attempt<Range<u64>>;

    /// The committed entries with their offsets, from an offset or from the start. At the end it waits for more.
    fn entries(&mut self, from: Option<u64>) -> Attempt<Entries>;

    /// Says that the entries before this offset are needed no more.
    fn trim(&mut self, before: u64);
}

pub(crate) type Entries = Box<dyn Iterator<Item = Attempt<(u64, Vec<u8>)>> + Send>;

pub(crate) enum Reading {
    /// The `receipt` is for [`Log::read_again`].
    Events {
        batch: Batch,
        receipt: Vec<u8>,
    },
    Quiet,
    /// Nothing came, and it is not known whether there is anything.
    OutOfTouch,
}
