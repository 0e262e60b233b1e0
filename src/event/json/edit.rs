//! Writes changed copies of JSON that has been checked already. The copies are compact.

use super::walk::{find, position};
use super::{compact, elements, members, write_string};
use crate::event::{Field, Path, Segment};

/// Where a field that exists already ends up when it is set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Placement {
    Last,
    InPlace,
}

/// A value that stands where a field must be added is kept under this name.
const DISPLACED: &[u8] = b"\"message\":";

/// Writes `json` with `value` at the place that `segments` name.
pub(crate) fn set(json: &[u8], segments: &[Segment], value: &[u8], placement: Placement, out: &mut Vec<u8>) {
    match segments {
        [] => out.extend_from_slice(value),
        [Segment::Name(name), rest @ ..] => {
            let old = find(json, &segments[..1]);
            let in_place = old.filter(|_| placement == Placement::InPlace || !rest.is_empty());
            let write_new = |out: &mut Vec<u8>| {
                write_string(name.as_bytes(), out);
                out.push(b':');
                set(old.unwrap_or(b"{}"), rest, value, placement, out);
                out.push(b',');
            };
            out.push(b'{');
            if !matches!(json.trim_ascii(), [b'{', ..] | b"null") {
                out.extend_from_slice(DISPLACED);
                compact(json, out);
                out.push(b',');
            }
            for member in members(json) {
                if *member.name != *name.as_bytes() {
                    out.extend_from_slice(member.spelling);
                    out.push(b':');
                    compact(member.value, out);
                    out.push(b',');
                } else if in_place.is_some_and(|old| std::ptr::eq(old, member.value)) {
                    write_new(out);
                }
            }
            if in_place.is_none() {
                write_new(out);
            }
            close(b'}', out);
        }
        [Segment::Index(index), rest @ ..] => {
            let mut items: Vec<&[u8]> = elements(json).collect();
            let target = position(*index, items.len()).unwrap_or(0);
            items.resize(items.len().max(target + 1), b"null");
            out.push(b'[');
            for (at, item) in items.into_iter().enumerate() {
                if at == target {
                    set(item, rest, value, placement, out);
                } else {
                    compact(item, out);
                }
                out.push(b',');
            }
            close(b']', out);
        }
    }
}

/// Writes the parts of `json` that `paths` name, in that order, nested as they were. Null fills the gaps of an array.
pub(crate) fn select(json: &[u8], paths: &[Path], out: &mut Vec<u8>) {
    let present: Vec<&[Segment]> =
        paths.iter().map(|path| &path.segments[..]).filter(|path| find(json, path).is_some()).collect();
    if present.is_empty() {
        out.extend_from_slice(b"{}");
    } else {
        select_present(json, &present, out);
    }
}

fn select_present(json: &[u8], paths: &[&[Segment]], out: &mut Vec<u8>) {
    let below = |wanted: &dyn Fn(&Segment) -> bool| -> Vec<&[Segment]> {
        paths
            .iter()
            .filter_map(|path| path.split_first())
            .filter(|(first, _)| wanted(first))
            .map(|(_, rest)| rest)
            .collect()
    };
    if paths.iter().any(|path| path.is_empty()) {
        compact(json, out);
    } else if json.trim_ascii_start().starts_with(b"[") {
        let items: Vec<&[u8]> = elements(json).collect();
        out.push(b'[');
        let mut end = out.len();
        for (at, item) in items.iter().enumerate() {
            let inner =
                below(&|first| matches!(first, Segment::Index(index) if position(*index, items.len()) == Some(at)));
            if inner.is_empty() {
                out.extend_from_slice(b"null");
            } else {
                select_present(item, &inner, out);
                end = out.len();
            }
            out.push(b',');
        }
        out.truncate(end);
        out.push(b']');
    } else {
        out.push(b'{');
        for (at, path) in paths.iter().enumerate() {
            let is_first_use = paths[..at].iter().all(|earlier| earlier[0] != path[0]);
            if let (true, Segment::Name(name), Some(value)) = (is_first_use, &path[0], find(json, &path[..1])) {
                write_string(name.as_bytes(), out);
                out.push(b':');
                select_present(value, &below(&|first| *first == path[0]), out);
                out.push(b',');
            }
        }
        close(b'}', out);
    }
}

/// Writes `json` with the members of each object in alphabetical order, as VRL has them.
pub(crate) fn alphabetical(json: &[u8], out: &mut Vec<u8>) {
    match json.first() {
        Some(b'{') => {
            out.push(b'{');
            for member in super::distinct_members(json) {
                out.extend_from_slice(member.spelling);
                out.push(b':');
                alphabetical(member.value, out);
                out.push(b',');
            }
            close(b'}', out);
        }
        Some(b'[') => {
            out.push(b'[');
            for element in elements(json) {
                alphabetical(element, out);
                out.push(b',');
            }
            close(b']', out);
        }
        _ => out.extend_from_slice(json),
    }
}

/// Writes a member of an object, and a comma, unless the field is missing.
pub(crate) fn write_member(name: &[u8], field: &Field<'_>, out: &mut Vec<u8>) {
    if *field != Field::Missing {
        write_string(name, out);
        out.push(b':');
        field.write_json(out);
        out.push(b',');
    }
}

/// Ends a container each of whose items was followed by a comma.
pub(crate) fn close(bracket: u8, out: &mut Vec<u8>) {
    out.pop_if(|last| *last == b',');
    out.push(bracket);
}
