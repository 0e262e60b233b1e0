//! JSON events: checked and read in one pass, and edited as text, so that numbers and strings keep their spelling.

#[cfg(any(test, streamsort_fuzzing))]
pub(crate) mod agreement;
mod edit;
mod index;
mod layout;
mod scan;
mod text;
mod walk;

pub(crate) use edit::alphabetical;
pub(crate) use edit::{Placement, close, select, set, write_member};
pub(crate) use index::Index;
pub(crate) use layout::Layout;
pub(crate) use scan::{MAX_DEPTH, is_valid, pick};
pub(crate) use text::{compact, unescape, write_plain, write_string};
#[cfg(feature = "vrl")]
pub(crate) use walk::Member;
pub(crate) use walk::{distinct_members, elements, members, position};

#[cfg(test)]
mod tests;
