//! The waits that senders get.

use std::time::Duration;

use crate::time::{Nanos, duration, nanos};

/// What a stream's senders are. That decides what their silence means.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Kind {
    /// The user has named them with `watermark_by`. Each is waited for until the timeout, whatever it does.
    Named,
    /// Programs on other machines. They pause in a backlog, go away and come back, or leave for good.
    Shippers,
    /// The partitions or pipes of a merge. Their source says when one has more, so a silence is no pause in a backlog. But a writer
    /// that is behind may go on.
    Inputs,
    /// The one stream that a merge makes of those. It stands still while the merge waits, so that wait is not begun again.
    Merged,
    /// One partition, which nothing else can overtake.
    Partition,
    /// One pipe. Only its backlog is waited for.
    Pipe,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Rules {
    pub kind: Kind,
    /// Whether positions are times that the machine's clock can be held against. If not, no sender is ever behind.
    pub is_timed: bool,
    /// `range`, or `allowed_lateness`. An older event is part of a backlog, and a longer gap is a silence.
    pub delay: Duration,
    /// How long a sender must have gone on to be steady.
    pub steady_after: Duration,
    /// The longest that an event of a backlog counts.
    pub catch_up: Duration,
    /// `source_timeout`. It is `Duration::MAX` if that is off.
    pub timeout: Duration,
}

/// The senders that nobody has met may fail to gain for this long, since a fleet takes time to start.
const LONGEST_START: Duration = Duration::from_secs(600);

/// When a sender that is behind is given up on.
pub(super) struct Limits {
    /// Up to this lag, it is current.
    pub current: Nanos,
    /// Up to this lag, it need not gain.
    pub tolerated: Nanos,
    /// How long it may take for each gain.
    pub allowance: Duration,
}

impl Rules {
    /// For a stream that has no clock, or whose keys are no times.
    pub fn named(timeout: Duration) -> Rules {
        let [delay, steady_after, catch_up] = [Duration::ZERO; 3];
        Rules { kind: Kind::Named, is_timed: false, delay, steady_after, catch_up, timeout }
    }

    /// How long an event of this age counts as its sender's position. The files of a backlog can lie far apart only if it is old.
    pub(super) fn hold_for(&self, age: Nanos) -> Duration {
        if self.is_timed && age > nanos(self.delay) { self.catch_up.min(duration(age / 4)) } else { Duration::ZERO }
    }

    pub(super) fn limits(&self) -> Limits {
        match self.kind {
            Kind::Named => {
                Limits { current: nanos(self.delay), tolerated: nanos(self.delay), allowance: self.catch_up }
            }
            _ => {
                let tolerated = nanos(self.timeout.max(self.delay).min(Duration::from_secs(u32::MAX.into())));
                Limits { current: (tolerated / 2).max(nanos(self.delay)), tolerated, allowance: self.timeout / 2 }
            }
        }
    }

    /// Those of the sender that stands for all that nobody has met.
    pub(super) fn for_unmet(self) -> Rules {
        Rules { kind: Kind::Pipe, timeout: self.timeout.max(LONGEST_START), ..self }
    }
}
