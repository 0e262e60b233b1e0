//! A template: one valid event, taken apart into fixed text and the gaps that its values leave.

use std::ops::Range;

use crate::event::json::scan::{skip_space, value_end};
use crate::event::json::unescape;
use crate::event::selector::Node;

#[derive(Clone, Copy, Default)]
pub(super) enum Filling<'s> {
    #[default]
    Nothing,
    /// The inside of a string that has had this length in every event, and no escape.
    Steady(u32),
    /// The inside of any string.
    Text,
    /// Any value that no path leads into.
    Value,
    /// A value that paths lead into in some other way than by one name each.
    Searched(&'s Node),
}

#[derive(Clone, Copy, Default)]
pub(super) struct Gap<'s> {
    pub filling: Filling<'s>,
    pub depth: usize,
    /// The slot that wants the value.
    pub slot: Option<usize>,
}

#[derive(Default)]
pub(super) struct Template<'s> {
    event: Vec<u8>,
    parts: Vec<Part<'s>>,
}

/// A piece of fixed text, and the gap after it.
struct Part<'s> {
    fixed: Range<usize>,
    gap: Gap<'s>,
    gap_end: usize,
}

impl<'s> Template<'s> {
    pub fn parts(&self) -> impl Iterator<Item = (&[u8], Gap<'s>)> {
        self.parts.iter().map(|part| (&self.event[part.fixed.clone()], part.gap))
    }

    /// Starts afresh from a valid event. Only an object has parts.
    pub fn trace(&mut self, text: &[u8], root: &'s Node) {
        self.parts.clear();
        let open = skip_space(text, 0);
        if text.get(open) == Some(&b'{') {
            text.clone_into(&mut self.event);
            self.trace_object(text, open, 1, Some(root));
            self.add(text.len()..text.len(), Gap::default());
        }
    }

    fn trace_object(&mut self, text: &[u8], open: usize, depth: usize, node: Option<&'s Node>) -> Option<()> {
        let (mut at, mut entered) = (open, Vec::new());
        while text[at] != b'}' {
            let name = skip_space(text, at + 1);
            let name_end = value_end(text, name)?;
            let start = skip_space(text, skip_space(text, name_end) + 1);
            let end = value_end(text, start)?;
            let child = node.and_then(|node| node.child(&unescape(&text[name + 1..name_end - 1])));
            // A repeated name must start its fields afresh, which only a search does.
            let is_repeat = child.is_some_and(|child| entered.contains(&std::ptr::from_ref(child)));
            entered.extend(child.filter(|_| !is_repeat).map(std::ptr::from_ref));
            let slot = child.and_then(|child| child.slot);
            let has_paths_inside = child.is_some_and(|child| !child.below.is_empty() || !child.indexed.is_empty());
            let gap = |filling| Gap { filling, depth, slot };
            match (text[start], child) {
                (b'{', _) if !is_repeat && slot.is_none() && child.is_none_or(|child| child.indexed.is_empty()) => {
                    self.trace_object(text, start, depth + 1, child);
                }
                (_, Some(node)) if has_paths_inside => self.add(start..end, gap(Filling::Searched(node))),
                (b'"', _) => self.add(start + 1..end - 1, gap(string_filling(&text[start + 1..end - 1]))),
                _ => self.add(start..end, gap(Filling::Value)),
            }
            at = skip_space(text, end);
        }
        Some(())
    }

    fn add(&mut self, place: Range<usize>, gap: Gap<'s>) {
        let start = self.parts.last().map_or(0, |last| last.gap_end);
        self.parts.push(Part { fixed: start..place.start, gap, gap_end: place.end });
    }

    /// Stops taking for steady the strings that differ in this valid event. False if there are none.
    pub fn loosen(&mut self, text: &[u8]) -> bool {
        let (mut at, mut has_changed) = (0, false);
        for Part { fixed, gap, .. } in &mut self.parts {
            if !text[at..].starts_with(&self.event[fixed.clone()]) {
                break;
            }
            let start = at + fixed.len();
            let quotes = usize::from(matches!(gap.filling, Filling::Steady(_) | Filling::Text));
            let Some(end) = value_end(text, start - quotes) else { break };
            at = end - quotes;
            if matches!(gap.filling, Filling::Steady(len) if len as usize != at - start || text[start..at].contains(&b'\\'))
            {
                (gap.filling, has_changed) = (Filling::Text, true);
            }
        }
        has_changed
    }
}

fn string_filling(inside: &[u8]) -> Filling<'static> {
    if inside.contains(&b'\\') { Filling::Text } else { Filling::Steady(inside.len() as u32) }
}
