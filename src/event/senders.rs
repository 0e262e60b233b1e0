//! What is known of a stream's senders, for people to read: who is waited for, and why.

use crate::time::Nanos;

/// How a sender stands. The first three are waited for. They are listed from the worst.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum SenderState {
    /// The sender is steady, and has missed its turn.
    Silent,
    /// Its events are older than the delay, or its source has more of them.
    Behind,
    #[default]
    Steady,
    /// The sender is too far behind, and does not gain on the clock.
    GivenUp,
    /// The sender is current, but not regular enough for its silence to mean anything.
    Sporadic,
    /// The sender has been silent for `source_timeout`.
    Gone,
}

impl SenderState {
    pub const ALL: [SenderState; 6] = [
        SenderState::Silent,
        SenderState::Behind,
        SenderState::Steady,
        SenderState::GivenUp,
        SenderState::Sporadic,
        SenderState::Gone,
    ];

    pub fn is_awaited(self) -> bool {
        self <= SenderState::Steady
    }

    #[allow(dead_code, reason = "only the program shows it")]
    pub fn name(self) -> &'static str {
        ["silent", "behind", "steady", "given_up", "sporadic", "gone"][self as usize]
    }
}

/// Times are those of the machine's clock.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SenderStatus {
    pub name: String,
    pub state: SenderState,
    /// How far it has got, if the key is a time.
    pub position: Option<Nanos>,
    pub heard: Nanos,
    pub late: u64,
}

/// The sender that holds the output back.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Holder {
    pub name: String,
    /// Words that follow the name, such as "is silent".
    pub reason: &'static str,
    /// When it is no longer waited for, unless it speaks or gains.
    pub until: Option<Nanos>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct SenderReport {
    /// How many are in each [`SenderState`].
    pub by_state: [u64; SenderState::ALL.len()],
    /// The worst first.
    pub worst: Vec<SenderStatus>,
    pub holder: Option<Holder>,
}
