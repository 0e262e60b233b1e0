//! The state that few groups have: for `max_jump`, `unique` and `on_late = "clamp"`, and [`Waits`]. It is boxed, to keep groups small.

use super::repeats::Released;
use super::store::Handle;
use super::waits::Waits;
use crate::event::{Event, Field, OwnedEvent, Path, Placement};

/// What `max_jump` and `sequence_wrap` keep for a group.
#[derive(Debug, Default)]
pub(super) struct JumpState {
    /// The position of the furthest first key, even if it is ahead of the machine's clock.
    pub furthest: u128,
    /// An event that jumped. It is the group's latest, and is in the store but in no queue.
    pub aside: Option<Handle>,
    /// The name of its sender.
    pub aside_sender: Vec<u8>,
}

#[derive(Debug, Default)]
pub(super) struct OptionalState {
    pub jump: JumpState,
    /// For `clamp` and `unique`, a copy of the event that was released last. Copying each is cheaper than finding its key's spelling.
    pub last_released: OwnedEvent,
    pub released: Released,
    pub waits: Option<Box<Waits>>,
}

impl OptionalState {
    pub fn remember(&mut self, event: Event<'_>) {
        let mut bytes = std::mem::take(&mut self.last_released.bytes);
        event.bytes.clone_into(&mut bytes);
        bytes.shrink_to(4 * event.bytes.len());
        self.last_released = OwnedEvent { bytes, origin: event.origin, context: event.context.cloned() };
    }

    /// Shows `then` the late event with the first key of the last one released, and its own key in `clamped_from`.
    pub fn clamp(&self, late: Event<'_>, key: &Path, then: impl FnOnce(Event<'_>)) {
        let released = self.last_released.as_event();
        // Both were checked when they came.
        let [value, own] = [released, late].map(|event| event.field(key).unwrap_or(Field::Null));
        let (mut first, mut second) = (Vec::new(), Vec::new());
        let moved = late.with_field(key, &value, Placement::InPlace, &mut first);
        then(moved.with_field(&Path::field("clamped_from"), &own, Placement::Last, &mut second));
    }

    pub fn is_unused(&self) -> bool {
        self.jump.furthest == 0
            && self.jump.aside.is_none()
            && self.last_released.bytes.is_empty()
            && self.waits.is_none()
    }

    pub fn footprint(&self) -> usize {
        let waits = self.waits.as_ref().map_or(0, |waits| waits.footprint());
        size_of::<OptionalState>()
            + self.jump.aside_sender.capacity()
            + self.last_released.bytes.capacity()
            + self.released.footprint()
            + waits
    }
}
