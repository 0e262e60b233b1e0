//! The checked options of `reorder`.

use std::time::Duration;

use super::sequence::Sequence;
use crate::event::{Number, Path};
use crate::key::Axis;
use crate::operator::senders::Tracking;
use crate::operator::unique::Unique;
use crate::progress::Kind;

/// A distance along the first key.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Range {
    pub axis: Axis,
    pub distance: Number,
}

#[derive(Clone, Debug)]
pub(crate) struct Settings {
    /// The first key, for messages.
    pub key_label: String,
    pub max_events: Option<usize>,
    /// With `late_target`, the most that the range can be.
    pub range: Option<Range>,
    pub max_hold: Option<Duration>,
    pub has_set_max_hold: bool,
    pub is_live: bool,
    pub expire_after: Option<Duration>,
    /// Whether the first key is a rising time that the machine's clock can be held against.
    pub follows_clock: bool,
    /// Set for `range = "auto"`.
    pub late_target: Option<f64>,
    /// `None` if senders are not followed.
    pub tracking: Option<Tracking>,
    /// Whether the source has merged its partitions by the keys.
    pub is_merged: bool,
    pub sequence: Option<Sequence>,
    pub max_jump: Option<Range>,
    /// The first key's path, for `on_late = "clamp"`.
    pub clamp: Option<Path>,
    pub unique: Option<Unique>,
    pub has_one_key: bool,
}

impl Settings {
    /// Whether `max_hold` is the default one, which yields to senders and to the turn of an event from a fast clock.
    pub(super) fn hold_yields(&self) -> bool {
        self.is_live && !self.has_set_max_hold && self.max_hold.is_some()
    }

    /// Whether there is a `watermark_by`.
    pub(super) fn has_named_senders(&self) -> bool {
        self.tracking.as_ref().is_some_and(|tracking| tracking.rules.kind == Kind::Named)
    }

    /// Whether the three bounds are all there is, so that events can take the fast path.
    pub(super) fn has_fast_path(&self) -> bool {
        self.late_target.is_none()
            && !self.has_named_senders()
            && self.sequence.is_none()
            && self.max_jump.is_none()
            && self.clamp.is_none()
            && self.unique.is_none()
    }
}
