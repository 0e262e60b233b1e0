//! Operators: each is a stateless extractor, which may run on any thread, and a plain state machine.
//!
//! Nothing here is async or reads a clock. The same inputs at the same [`Now`]s give the same output.

mod catch_up;
mod counts;
pub(crate) mod extract;
mod fields;
mod group_table;
mod hints;
pub(crate) mod inspect;
pub(crate) mod merge;
mod outbox;
pub(crate) mod reorder;
pub(crate) mod rewrite;
mod running;
pub(crate) mod sort;
pub(crate) mod top_k;
pub(crate) mod window;

use std::io::{Read, Write};
use std::time::Duration;

pub use counts::Counts;
pub(crate) use counts::Histogram;
pub(crate) use extract::{BatchCursor, Extract, Extracted};
pub(crate) use fields::{FieldReader, Fields};
pub(crate) use group_table::GroupTable;
pub use outbox::Port;
pub(crate) use outbox::{OnError, OnLate, Outbox, Policy};
pub(crate) use running::{Lookahead, Operator};

use crate::error::Result;
use crate::event::Batch;
use crate::now::Now;
use crate::state::Stored;

/// A machine is given fewer events than this at a time, so that an index fits in 20 bits.
pub(crate) const MAX_BATCH_EVENTS: usize = 1 << 20;

#[expect(clippy::large_enum_variant, reason = "one is made for each batch, and never stored")]
pub(crate) enum Input {
    Events(Batch, Extracted),
    /// Time has passed.
    Wake,
    End,
}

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

    /// Fills in what is held at present.
    fn measure(&self, counts: &mut Counts);

    fn save(&mut self, out: &mut dyn Write) -> Result<()>;

    /// Replaces the state with a saved one.
    fn load(&mut self, input: &mut dyn Read, stored: Stored) -> Result<()>;
}
