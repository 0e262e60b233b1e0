//! The trait of a format whose events are not JSON.

use std::any::Any;
use std::borrow::Cow;
use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use super::cell::{Content, Decimal};
use super::{Event, Field, Path, Placement, Problem, Selector};
use crate::time::Nanos;

/// The numbers of the two encodings that need no [`Encoding`]: a line of JSON, and a [`Record`](super::Record).
pub(crate) const JSON: u8 = 0;
pub(crate) const RECORD: u8 = 1;

/// Makes an encoding again from its [number](Encoding::number) and what it [saved](Encoding::save).
pub(crate) type LoadEncoding = fn(u8, &[u8]) -> io::Result<Box<dyn Encoding>>;

/// Reads and edits events in their own bytes. A value of it holds what they share, such as a table's header.
///
/// An edit writes the changed event to `out` and returns true. By default it returns false, and the event becomes JSON.
pub(crate) trait Encoding: Any + Debug + Send + Sync {
    /// From 2 to 15. It is stored with each event, so it never changes.
    fn number(&self) -> u8;

    fn save(&self, _out: &mut Vec<u8>) -> io::Result<()> {
        Ok(())
    }

    /// The memory that it takes, if that grows with the input.
    fn footprint(&self) -> usize {
        0
    }

    /// The bytes of it that are part of this event, if they can be many beside the event's own.
    fn shared_size(&self, _event: Event<'_>) -> usize {
        0
    }

    /// One of its kind that holds nothing, if its events can hold their own copy of what they share.
    fn bare(&self) -> Option<Box<dyn Encoding>> {
        None
    }

    /// Writes an event as the [`bare`](Encoding::bare) encoding reads it.
    fn write_standalone(&self, _event: Event<'_>, _out: &mut Vec<u8>) {}

    /// The event's fields. Any bytes give valid JSON.
    fn json(&self, event: Event<'_>) -> Vec<u8>;

    /// The event as a file sink writes it.
    fn text<'a>(&self, event: Event<'a>) -> Cow<'a, [u8]> {
        self.json(event).into()
    }

    /// Checks the whole event, and sets each of `fields` to what the selector's path of the same index names.
    fn pick<'a>(&'a self, event: Event<'a>, selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem>;

    /// What made the event, as bytes that are equal for the same maker, if the format says.
    fn resource<'a>(&'a self, _event: Event<'a>) -> &'a [u8] {
        &[]
    }

    /// A name for the event's sender, if the format has a place for that other than `.host`.
    fn sender<'a>(&'a self, _event: Event<'a>) -> Option<Cow<'a, [u8]>> {
        None
    }

    /// Whether the event has a time outside its fields.
    fn has_own_time(&self, _event: Event<'_>) -> bool {
        false
    }

    /// If the event is a point of a delta metric, which adds to those before it: a hash of all its bytes.
    fn delta_hash(&self, _event: Event<'_>) -> Option<u128> {
        None
    }

    /// Whether its fields are cells: text with no type of its own.
    fn has_cells(&self) -> bool {
        false
    }

    /// How the cells at `path` are written, if they form a column of a table.
    fn column(&self, _path: &Path) -> Option<(Decimal, Content)> {
        None
    }

    /// Whether its events need a header above them in a file.
    fn has_header(&self) -> bool {
        false
    }

    fn set(
        &self,
        _event: Event<'_>,
        _path: &Path,
        _value: &Field<'_>,
        _placement: Placement,
        _out: &mut Vec<u8>,
    ) -> bool {
        false
    }

    fn select(&self, _event: Event<'_>, _paths: &[Path], _out: &mut Vec<u8>) -> bool {
        false
    }

    /// Its way to and from VRL, if that keeps more than JSON would.
    #[cfg(feature = "vrl")]
    fn trees(&self) -> Option<&dyn super::tree::Trees> {
        None
    }
}

/// Finds the time that a pipeline has ordered an event by, for a sink whose format has a place for that.
#[derive(Clone, Default)]
pub(crate) struct OrderedBy(pub Option<Arc<FindTime>>);

type FindTime = dyn Fn(Event<'_>) -> Option<Nanos> + Send + Sync;

impl OrderedBy {
    pub fn time_of(&self, event: Event<'_>) -> Option<Nanos> {
        self.0.as_ref()?(event)
    }
}
