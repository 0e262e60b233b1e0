//! A set of paths, arranged so that one pass over an event finds them all.

use super::{Path, Segment};

/// The names that paths share, as a tree.
#[derive(Debug, Default)]
pub(crate) struct Node {
    /// The path that ends here.
    pub slot: Option<usize>,
    /// Paths that go on from here with an index, and what is left of each.
    pub indexed: Vec<(usize, Vec<Segment>)>,
    pub children: Vec<(Box<[u8]>, Node)>,
    /// Every path that passes through here: a repeated name starts them afresh.
    pub below: Vec<usize>,
}

impl Node {
    #[inline]
    pub fn child(&self, name: &[u8]) -> Option<&Node> {
        self.children.iter().find(|(wanted, _)| **wanted == *name).map(|(_, child)| child)
    }

    fn insert(&mut self, slot: usize, segments: &[Segment]) {
        match segments {
            [] => self.slot = Some(slot),
            [Segment::Index(_), ..] => self.indexed.push((slot, segments.to_vec())),
            [Segment::Name(name), rest @ ..] => {
                self.below.push(slot);
                let known = self.children.iter().position(|(known, _)| **known == *name.as_bytes());
                let index = known.unwrap_or_else(|| {
                    self.children.push((name.as_bytes().into(), Node::default()));
                    self.children.len() - 1
                });
                self.children[index].1.insert(slot, rest);
            }
        }
    }
}

/// Distinct paths, each with a slot: its index among the fields that are picked.
#[derive(Debug, Default)]
pub(crate) struct Selector {
    pub paths: Vec<Path>,
    /// The paths into the event itself.
    pub root: Node,
    /// The slots of the paths into its metadata.
    pub metadata_slots: Vec<usize>,
    /// Those of `%file` and `%path`, which an event has from its source, whatever its encoding.
    pub file_slot: Option<usize>,
    pub path_slot: Option<usize>,
    /// How many paths into the event nobody has asked for. They are read where they can be, and make no event bad.
    pub optional_paths: usize,
}

impl Selector {
    pub fn new(paths: impl IntoIterator<Item = Path>) -> Selector {
        let mut selector = Selector::default();
        for path in paths {
            selector.add(&path);
        }
        selector
    }

    /// Whether each path starts with the name of a member of the event.
    pub fn wants_only_members(&self) -> bool {
        self.root.slot.is_none() && self.root.indexed.is_empty() && self.metadata_slots.is_empty()
    }

    /// Adds a path after all others. Returns its slot.
    pub fn add_optional(&mut self, path: &Path) -> usize {
        self.optional_paths += usize::from(!self.paths.contains(path));
        self.add(path)
    }

    /// Returns the path's slot.
    pub fn add(&mut self, path: &Path) -> usize {
        if let Some(slot) = self.paths.iter().position(|known| known == path) {
            return slot;
        }
        let slot = self.paths.len();
        self.paths.push(path.clone());
        if path.metadata {
            self.metadata_slots.push(slot);
        } else {
            self.root.insert(slot, &path.segments);
        }
        match path.metadata_name() {
            Some("file") => self.file_slot = Some(slot),
            Some("path") => self.path_slot = Some(slot),
            _ => {}
        }
        slot
    }
}
