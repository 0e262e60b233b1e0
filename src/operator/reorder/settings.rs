//! The checked options of `reorder`.

use std::time::Duration;

use super::sequence::Sequence;
use crate::event::{Number, Path};
use crate::key::Axis;
use crate::operator::unique::Unique;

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
    /// Whether `max_hold` is the default one, which yields to a group's waits.
    pub hold_yields: bool,
    /// How long to wait for the next event of a backlog, and for sources that `watermark_by` has not met.
    pub catch_up: Option<Duration>,
    pub has_set_catch_up: bool,
    /// Whether an event that is behind the clock holds back the others.
    pub catches_up: bool,
    pub expire_after: Option<Duration>,
    /// Whether the first key is a rising time that the machine's clock can be held against.
    pub follows_clock: bool,
    /// Set for `range = "auto"`.
    pub late_target: Option<f64>,
    /// Whether there is a `watermark_by`.
    pub has_sources: bool,
    /// Its paths, which tell whether the sources in a snapshot are still the ones to wait for.
    pub source_paths: String,
    /// Whether the source has merged its partitions by the keys.
    pub is_merged: bool,
    pub source_timeout: Option<Duration>,
    pub sequence: Option<Sequence>,
    pub max_jump: Option<Range>,
    /// The first key's path, for `on_late = "clamp"`.
    pub clamp: Option<Path>,
    pub unique: Option<Unique>,
    pub has_one_key: bool,
}

impl Settings {
    /// Waiting is not timed on regular files. One pipe has no parts that run at different speeds, unless we are told so.
    pub fn for_input(&self, is_live: bool, is_one_pipe: bool) -> Settings {
        Settings {
            hold_yields: self.hold_yields && is_live,
            catch_up: self.catch_up.filter(|_| is_live),
            catches_up: self.catches_up && is_live && (!is_one_pipe || self.has_set_catch_up),
            ..self.clone()
        }
    }

    /// Whether the three bounds are all there is, so that events can take the fast path.
    pub(super) fn has_fast_path(&self) -> bool {
        self.late_target.is_none()
            && !self.has_sources
            && self.sequence.is_none()
            && self.max_jump.is_none()
            && self.clamp.is_none()
            && self.unique.is_none()
    }
}
