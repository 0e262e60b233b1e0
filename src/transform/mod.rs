//! The trait of a transform, how one is made from options, and the harness that makes one of an extractor and a machine.

mod budget;
mod chain;
mod environment;
mod error_record;
mod extract;
pub(crate) mod hints;
mod machine;
mod operator;
mod outbox;
mod policy;
mod stage;
mod tombstones;

use std::io::{Read, Write};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::event::{BadEvent, Batch, Counts, Event};
use crate::time::Now;

pub(crate) use budget::{Budget, MEMORY, Share};
pub use chain::Chain;
#[cfg(feature = "cli")]
pub(crate) use chain::Transfer;
pub use environment::Environment;
pub(crate) use environment::SenderKind;
pub(crate) use error_record::ErrorRecord;
pub(crate) use extract::{BatchCursor, Extract, Extracted, Skip, Unread};
pub(crate) use machine::{Input, MAX_BATCH_EVENTS, Machine, Progress};
pub(crate) use operator::{Lookahead, OnTombstone, Operator, extracted};
pub(crate) use outbox::Outbox;
pub use outbox::Port;
pub(crate) use policy::{ERROR_FATES, FORWARD_ERRORS, OnError, OnFalse, OnLate, Policy};
pub use stage::TransformType;
pub(crate) use stage::{Blueprint, Merging, Stage};

/// One stage of a pipeline. Build ours with [`from_toml`](crate::from_toml), or implement your own; only `process` is required.
///
/// The caller gives it batches in order, calls [`wake`](Transform::wake) when the [`deadline`](Transform::deadline) has
/// come, and ends with [`finish`](Transform::finish). Each call must be awaited to its end.
///
/// # What blocks
///
/// The built-in transforms await only their [`Output`]. In between they work on the caller's thread: they parse, and `sort` and
/// `top_k` also sort, and read and write their runs on disk, which can take seconds. [`State`](crate::State) and
/// [`Preparer::prepare`] block too. So give a transform a thread of its own, as the program does, where yours may block as well.
#[async_trait]
pub trait Transform: Send {
    /// Takes a batch, and sends whatever can leave now to `output`.
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()>;

    /// Sends what can leave because time has passed.
    async fn wake(&mut self, _now: Now, _output: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    /// Sends all that is held, at the end of input.
    async fn finish(&mut self, _now: Now, _output: &mut dyn Output) -> Result<()> {
        Ok(())
    }

    /// When it next wants waking, on the clock of [`Now::waited`].
    fn deadline(&self) -> Option<Duration> {
        None
    }

    /// Its name in messages.
    fn name(&self) -> &str {
        "transform"
    }

    /// The counts of each stage that it is made of.
    fn counts(&self) -> Vec<Counts> {
        Vec::new()
    }

    /// A way to do its parsing ahead of time, on other threads.
    fn preparer(&self) -> Option<Preparer> {
        None
    }

    /// Sets the part of its memory budget that this instance has, where several partitions draw on one budget.
    #[doc(hidden)]
    fn set_share(&mut self, _share: Share) {}

    /// Whether it has `snapshot` and `restore`. These three are how the runtime reaches a [`State`](crate::State).
    #[doc(hidden)]
    fn can_snapshot(&self) -> bool {
        false
    }

    /// Writes all its state. From the restored state, the same batches and [`Now`]s must always give the same output.
    #[doc(hidden)]
    fn snapshot(&mut self, _out: &mut dyn Write) -> Result<()> {
        Err(Error::Failed(format!("{} cannot write a snapshot", self.name())))
    }

    /// Replaces its state with a snapshot that was written under the same settings, and reads no further than its end.
    #[doc(hidden)]
    fn restore(&mut self, _input: &mut dyn Read) -> Result<()> {
        Err(Error::Failed(format!("{} cannot read a snapshot", self.name())))
    }
}

/// Where a transform sends events. It applies backpressure by making `send` wait.
#[async_trait]
pub trait Output: Send {
    /// Takes a batch for one of the outputs.
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()>;

    /// Takes an event that the transform cannot use. For a [`TransformType`], it is counted and warned of, and `on_error` says
    /// whether it is passed on, dropped, or made an error record. Elsewhere it is passed on.
    async fn reject(&mut self, event: Event<'_>, _cause: BadEvent) -> Result<()> {
        self.send(Port::Main, Batch::from_iter([event])).await
    }
}

/// Collects everything, in order.
#[async_trait]
impl Output for Vec<(Port, Batch)> {
    async fn send(&mut self, port: Port, batch: Batch) -> Result<()> {
        self.push((port, batch));
        Ok(())
    }
}

/// Does a transform's parsing on any thread. It only saves time: the result is the same without it.
#[derive(Clone)]
pub struct Preparer(pub(crate) Vec<Lookahead>);

impl Preparer {
    pub(crate) fn of(extractor: Arc<dyn Extract>) -> Preparer {
        Preparer(vec![Lookahead { extractor, budget: usize::MAX }])
    }

    /// Parses `batch`, and leaves the result in it for [`Transform::process`]. For an exact replay, give both the same `now`.
    pub fn prepare(&self, batch: &mut Batch, now: Now) {
        Lookahead::prepare(&self.0, batch, now.wall);
    }
}
