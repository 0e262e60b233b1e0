//! The state that few groups have: for `max_jump`, for `on_late = "clamp"`, and [`Waits`]. It is boxed, to keep groups small.

use super::store::Handle;
use super::waits::Waits;
use crate::event::{Event, Field, Origin, Path, Placement};

#[derive(Debug, Default)]
pub(super) struct OptionalState {
    /// The position of the furthest first key, even if it is ahead of the machine's clock.
    pub furthest: u128,
    /// An event that jumped. It is the group's latest, and is in the store but in no queue.
    pub aside: Option<Handle>,
    /// Its values of `watermark_by`.
    pub aside_label: Vec<u8>,
    /// A copy of the event that was released last. Copying each is cheaper than finding its key's spelling.
    pub released: Vec<u8>,
    pub released_origin: Origin,
    pub waits: Option<Box<Waits>>,
}

impl OptionalState {
    pub fn remember(&mut self, event: Event<'_>) {
        if self.released.capacity() > 4 * event.bytes.len() {
            self.released = Vec::new();
        }
        event.bytes.clone_into(&mut self.released);
        self.released_origin = event.origin;
    }

    /// Shows `then` the late event with the first key of the last one released, and its own key in `clamped_from`.
    pub fn clamp(&self, late: Event<'_>, key: &Path, then: impl FnOnce(Event<'_>)) {
        let released = Event { bytes: &self.released, origin: self.released_origin, inputs: late.inputs };
        // Both were checked when they came.
        let [value, own] = [released, late].map(|event| event.field(key).unwrap_or(Field::Null));
        let (mut first, mut second) = (Vec::new(), Vec::new());
        let moved = late.with_field(key, &value, Placement::InPlace, &mut first);
        then(moved.with_field(&Path::field("clamped_from"), &own, Placement::Last, &mut second));
    }

    pub fn is_unused(&self) -> bool {
        self.furthest == 0 && self.aside.is_none() && self.released.is_empty() && self.waits.is_none()
    }

    pub fn footprint(&self) -> usize {
        let waits = self.waits.as_ref().map_or(0, |waits| waits.footprint());
        size_of::<OptionalState>() + self.aside_label.capacity() + self.released.capacity() + waits
    }
}
