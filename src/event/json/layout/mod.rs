//! Reads events faster by expecting them to be laid out like one before.
//!
//! Most streams repeat the same names in the same order. A layout is the text between the values of one valid event. If
//! another event has that very text, with a valid value in each gap, it is valid too, and its fields are in the same
//! gaps. So names are compared a vector at a time, and never parsed or looked up.

mod follow;
mod simd_template;
mod template;

use fearless_simd::{Level, dispatch};

use self::follow::{Cursor, follow};
use self::simd_template::SimdTemplate;
use self::template::Template;
use crate::event::{Field, JSON, Selector, Span};

pub(crate) struct Layout<'s> {
    selector: &'s Selector,
    level: Level,
    template: Template<'s>,
    simd_template: SimdTemplate<'s>,
    cursors: Vec<Cursor>,
}

impl<'s> Layout<'s> {
    /// The most events that can be followed at once: a bit for each. Usual ones then stay in the nearest cache.
    pub const MOST_EVENTS: usize = u64::BITS as usize;

    /// `None` if the selector wants more than gaps can give.
    pub fn new(selector: &'s Selector, level: Level) -> Option<Layout<'s>> {
        selector.wants_only_members().then(|| Layout {
            selector,
            level,
            template: Template::default(),
            simd_template: SimdTemplate::new(dispatch!(level, simd => follow::width(simd))),
            cursors: Vec::new(),
        })
    }

    /// Gives a bit for each event that fits, and so is valid. `fields` has a row for each event, and comes as all missing.
    /// The row of an event that does not fit may then hold anything.
    pub fn follow<'a>(&mut self, text: &'a [u8], spans: &[Span], fields: &mut [Field<'a>]) -> u64 {
        let (chunks, width) = (self.simd_template.chunks(), self.selector.paths.len());
        if chunks.is_empty() {
            return 0;
        }
        self.cursors.clear();
        self.cursors.extend((0..).zip(spans).map(|(row, span)| Cursor { at: span.start, row }));
        let left = dispatch!(self.level, simd => follow(simd, chunks, text, &mut self.cursors, fields, width));
        left.iter().fold(0, |fitting, Cursor { at, row }| {
            let Span { start, len, origin } = spans[*row as usize];
            fitting | u64::from(*at == start + len && origin.encoding() == JSON) << row
        })
    }

    /// Makes room for a valid event that has this layout but for the lengths of its strings. False if it is no such event.
    pub fn loosen(&mut self, event: &[u8]) -> bool {
        let has_changed = self.template.loosen(event);
        if has_changed {
            self.simd_template.cut(&self.template);
        }
        has_changed
    }

    /// Starts afresh from a valid event.
    pub fn learn(&mut self, event: &[u8]) {
        self.template.trace(event, &self.selector.root);
        self.simd_template.cut(&self.template);
    }
}
