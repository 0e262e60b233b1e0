//! Steps through JSON that has been checked already.

use std::borrow::Cow;

use super::scan::{skip_space, value_end};
use super::unescape;
use crate::event::Segment;

/// The names and values inside a container that opens with `open`, in turn.
fn tokens(container: &[u8], open: u8) -> impl Iterator<Item = &[u8]> {
    let container = container.trim_ascii_start();
    let mut at = if container.first() == Some(&open) { 0 } else { container.len() };
    std::iter::from_fn(move || {
        let start = skip_space(container, at + 1);
        let end = value_end(container, start)?;
        at = skip_space(container, end);
        Some(&container[start..end])
    })
}

/// The elements of an array; none for any other value.
pub(crate) fn elements(array: &[u8]) -> impl Iterator<Item = &[u8]> {
    tokens(array, b'[')
}

pub(crate) struct Member<'a> {
    pub name: Cow<'a, [u8]>,
    /// The name as written, with its quotes.
    pub spelling: &'a [u8],
    pub value: &'a [u8],
}

/// The members of an object, repeated names too; none for any other value.
pub(crate) fn members(object: &[u8]) -> impl Iterator<Item = Member<'_>> {
    let mut tokens = tokens(object, b'{');
    std::iter::from_fn(move || {
        let spelling = tokens.next()?;
        Some(Member { name: unescape(spelling.get(1..spelling.len() - 1)?), spelling, value: tokens.next()? })
    })
}

/// The members of an object, by name. Of a repeated name, the last counts.
pub(crate) fn distinct_members(object: &[u8]) -> Vec<Member<'_>> {
    let mut members: Vec<_> = members(object).collect();
    members.reverse();
    members.sort_by(|a, b| a.name.cmp(&b.name));
    members.dedup_by(|a, b| a.name == b.name);
    members
}

/// The position that an index names among `len` elements. It may lie past the end.
pub(crate) fn position(index: isize, len: usize) -> Option<usize> {
    if index < 0 { len.checked_add_signed(index) } else { Some(index as usize) }
}

pub(super) fn find<'a>(value: &'a [u8], segments: &[Segment]) -> Option<&'a [u8]> {
    segments.iter().try_fold(value, |value, segment| match segment {
        Segment::Name(name) => {
            members(value).filter(|member| *member.name == *name.as_bytes()).last().map(|member| member.value)
        }
        Segment::Index(index @ 0..) => elements(value).nth(*index as usize),
        Segment::Index(index) => elements(value).nth(position(*index, elements(value).count())?),
    })
}
