//! The stateful half of an operator. It is not async and reads no clock: the same inputs at the same [`Now`]s give the
//! same output.

use std::time::Duration;

use super::{Extracted, Outbox};
use crate::error::Result;
use crate::event::{Batch, Counts, SnapshotReader, SnapshotWriter};
use crate::time::Now;

/// A machine is given fewer events than this at a time, so that an index fits in 20 bits.
pub(crate) const MAX_BATCH_EVENTS: usize = 1 << 20;

/// What a machine is given.
#[expect(clippy::large_enum_variant, reason = "one is made for each batch, and never stored")]
pub(crate) enum Input {
    Events(Batch, Extracted),
    /// Time has passed.
    Wake,
    End,
}

/// How far a machine has come with its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Progress {
    /// The outbox is full. Empty it, and advance again.
    More,
    Done,
}

/// The stateful half of an operator. After `begin`, nothing but `advance` is called until that says [`Progress::Done`].
pub(crate) trait Machine: Send {
    fn begin(&mut self, input: Input, now: Now);

    fn advance(&mut self, out: &mut Outbox) -> Result<Progress>;

    /// Whether the machine's clock has been put back so far that it must end, and begin anew, before the next input.
    fn is_overtaken(&self, _now: Now) -> bool {
        false
    }

    /// When it next wants [`Input::Wake`], on the clock of [`Now::waited`].
    fn deadline(&self) -> Option<Duration>;

    /// Whether it holds anything. If not, its budget only sets the size of its batches.
    fn has_budget(&self) -> bool {
        true
    }

    /// Goes on under another budget from the next input, which may be a wake-up.
    fn set_budget(&mut self, _budget: usize) {}

    /// Fills in what is held at present.
    fn measure(&self, counts: &mut Counts);

    fn save(&mut self, out: &mut SnapshotWriter<'_>) -> Result<()>;

    /// Replaces the state with a saved one, and goes on under `budget`.
    fn load(&mut self, input: &mut SnapshotReader<'_>, budget: usize) -> Result<()>;
}
