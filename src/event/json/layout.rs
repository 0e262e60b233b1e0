//! Reads an event faster by expecting it to be laid out like the one before.
//!
//! Most streams repeat the same names in the same order. A layout is the text between the values of one valid event. If
//! another event has that very text, with a valid value in each gap, it is valid too, and its fields are in the same
//! gaps. So names are compared sixteen bytes at a time, and never parsed or looked up.

use wide::u8x16;

use super::scan::{Scanner, digits, escape_end, pick, skip_space, specials, value_end};
use super::unescape;
use crate::event::selector::Node;
use crate::event::{Field, Problem, Selector};

const WIDTH: usize = 16;
/// A match earns one credit, up to this, and a miss costs two. With none left, a batch is read the plain way.
const FULL_CREDIT: u32 = 32;

/// Some fixed text, and what follows it.
struct Step<'s> {
    text: u8x16,
    /// A bit for each byte past the text's end.
    unused: u32,
    len: u32,
    /// The length of the string in the gap, for as long as every event's has had it, and no escape.
    steady: Option<u32>,
    gap: Gap<'s>,
    depth: usize,
    /// The slot that wants the value in the gap.
    slot: Option<usize>,
}

#[derive(Clone, Copy)]
enum Gap<'s> {
    None,
    /// The inside of a string.
    Text,
    /// Any value that no path leads into.
    Value,
    /// A value that paths lead into in some other way than by one name each.
    Searched(&'s Node),
}

pub(crate) struct Layout<'s> {
    pub selector: &'s Selector,
    steps: Vec<Step<'s>>,
    /// The slots that no gap fills.
    absent: Vec<usize>,
    credit: u32,
    has_missed: bool,
}

impl<'s> Layout<'s> {
    /// For a batch of this many events. A few are not worth learning from.
    pub fn new(selector: &'s Selector, events: usize) -> Layout<'s> {
        let can_learn = events >= 8 && selector.root.slot.is_none() && selector.root.indexed.is_empty();
        Layout {
            selector,
            steps: Vec::new(),
            absent: Vec::new(),
            credit: if can_learn { FULL_CREDIT / 2 } else { 0 },
            has_missed: true,
        }
    }

    /// Does what [`pick`] does, for the event that is the first `len` bytes of `text`. The rest only makes wide loads safe.
    #[inline]
    pub fn pick<'a>(&mut self, text: &'a [u8], len: usize, fields: &mut [Field<'a>]) -> Result<(), Problem> {
        if self.credit > 0 && self.follow(text, fields) == Some(len) && !self.steps.is_empty() {
            (self.credit, self.has_missed) = (FULL_CREDIT.min(self.credit + 1), false);
            return Ok(());
        }
        let text = &text[..len];
        pick(text, self.selector, fields)?;
        self.credit = self.credit.saturating_sub(2);
        // One odd event does not unseat a layout.
        if std::mem::replace(&mut self.has_missed, true) && self.credit > 0 {
            self.learn(text, fields);
        }
        Ok(())
    }

    /// Where the event ends, if it has this layout. Offsets are 32 bits, which spares each load a check for overflow.
    #[inline(never)]
    fn follow<'a>(&mut self, text: &'a [u8], fields: &mut [Field<'a>]) -> Option<usize> {
        self.absent.iter().for_each(|slot| fields[*slot] = Field::Missing);
        let mut at = 0;
        for step in &mut self.steps {
            if load(text, at)?.simd_eq(step.text).to_bitmask() | step.unused != u32::MAX {
                return None;
            }
            let start = at + step.len;
            at = if let Gap::Text = step.gap {
                let (end, is_escaped) = match step.steady {
                    Some(len) if is_plain_string(text, start, len) => (start + len, false),
                    _ => {
                        step.steady = None;
                        string_end(text, start)?
                    }
                };
                if let Some(slot) = step.slot {
                    let inside = &text[start as usize..end as usize];
                    fields[slot] = Field::Text(if is_escaped { unescape(inside) } else { inside.into() });
                }
                end
            } else if let Gap::None = step.gap {
                start
            } else if let (Gap::Value, Some(end)) = (step.gap, short_number_end(text, start)) {
                if let Some(slot) = step.slot {
                    fields[slot] = Field::Number(&text[start as usize..end as usize]);
                }
                end
            } else {
                step.scan(text, start as usize, fields)? as u32
            };
        }
        Some(at as usize)
    }

    #[cold]
    fn learn(&mut self, text: &[u8], fields: &[Field<'_>]) {
        self.steps.clear();
        self.absent = (0..fields.len()).filter(|slot| fields[*slot] == Field::Missing).collect();
        let (open, mut fixed_from) = (skip_space(text, 0), 0);
        if text.get(open) == Some(&b'{') {
            self.learn_object(text, open, 1, Some(&self.selector.root), &mut fixed_from);
            self.add(&text[fixed_from..]);
        }
    }

    /// Adds a step for each value of the valid object at `open`. `fixed_from` is where the last gap ended.
    fn learn_object(
        &mut self,
        text: &[u8],
        open: usize,
        depth: usize,
        node: Option<&'s Node>,
        fixed_from: &mut usize,
    ) -> Option<()> {
        let (mut at, mut entered) = (open, Vec::new());
        while text[at] != b'}' {
            let name = skip_space(text, at + 1);
            let name_end = value_end(text, name)?;
            let start = skip_space(text, skip_space(text, name_end) + 1);
            let end = value_end(text, start)?;
            let child = node.and_then(|node| node.child(&unescape(&text[name + 1..name_end - 1])));
            // A repeated name must start its fields afresh, which only a search does.
            let is_repeat = child.is_some_and(|child| entered.contains(&std::ptr::from_ref(child)));
            entered.extend(child.map(std::ptr::from_ref));
            let slot = child.and_then(|child| child.slot);
            let has_paths_inside = child.is_some_and(|child| !child.below.is_empty() || !child.indexed.is_empty());
            let gap = match (text[start], child) {
                (b'{', _) if !is_repeat && slot.is_none() && child.is_none_or(|child| child.indexed.is_empty()) => {
                    self.learn_object(text, start, depth + 1, child, fixed_from);
                    None
                }
                (_, Some(node)) if has_paths_inside => Some((start..end, Gap::Searched(node))),
                (b'"', _) => Some((start + 1..end - 1, Gap::Text)),
                _ => Some((start..end, Gap::Value)),
            };
            if let Some((place, gap)) = gap {
                self.add(&text[*fixed_from..place.start]);
                if let Some(last) = self.steps.last_mut() {
                    (last.gap, last.depth, last.slot, last.steady) = (gap, depth, slot, Some(place.len() as u32));
                }
                *fixed_from = place.end;
            }
            at = skip_space(text, end);
        }
        Some(())
    }

    fn add(&mut self, fixed: &[u8]) {
        self.steps.extend(fixed.chunks(WIDTH).map(|chunk| Step {
            text: u8x16::from_array(std::array::from_fn(|at| chunk.get(at).copied().unwrap_or(0))),
            unused: u32::MAX << chunk.len(),
            len: chunk.len() as u32,
            steady: None,
            gap: Gap::None,
            depth: 0,
            slot: None,
        }));
    }
}

impl Step<'_> {
    /// Reads any value in the gap, and returns its end.
    #[inline(never)]
    fn scan<'a>(&self, text: &'a [u8], start: usize, fields: &mut [Field<'a>]) -> Option<usize> {
        let mut scanner = Scanner::new(text, fields);
        if let Gap::Searched(node) = self.gap {
            return scanner.wanted(start, self.depth, Some(node)).ok();
        }
        let end = scanner.value(start, self.depth, None).ok()?;
        self.slot.inspect(|slot| scanner.keep(*slot, start, end));
        Some(end)
    }
}

#[inline(always)]
fn load(text: &[u8], at: u32) -> Option<u8x16> {
    Some(u8x16::from_array(*text.get(at as usize..at as usize + WIDTH)?.as_array()?))
}

/// Whether a string has this length, and no escape. Checking a guess is faster than a search, whose result the next
/// step would have to wait for.
#[inline(always)]
fn is_plain_string(text: &[u8], mut at: u32, mut len: u32) -> bool {
    loop {
        let Some(loaded) = load(text, at) else { return false };
        let found = specials(loaded).to_bitmask();
        if len < WIDTH as u32 {
            return found & ((1 << len) - 1) == 0 && text[at as usize + len as usize] == b'"';
        }
        if found != 0 {
            return false;
        }
        (at, len) = (at + WIDTH as u32, len - WIDTH as u32);
    }
}

/// The first quote or control character of a string, and whether an escape came before it. The next step wants a quote.
#[inline(always)]
fn string_end(text: &[u8], mut at: u32) -> Option<(u32, bool)> {
    let mut is_escaped = false;
    loop {
        let found = specials(load(text, at)?).to_bitmask();
        if found == 0 {
            at += WIDTH as u32;
            continue;
        }
        at += found.trailing_zeros();
        if *text.get(at as usize)? != b'\\' {
            return Some((at, is_escaped));
        }
        (at, is_escaped) = (escape_end(text, at as usize + 1).ok()? as u32, true);
    }
}

/// The end of a number that has no sign or exponent, and fits one load. `None` says nothing about any other.
#[inline(always)]
fn short_number_end(text: &[u8], at: u32) -> Option<u32> {
    let loaded = load(text, at)?;
    let (bytes, digits) = (loaded.to_array(), digits(loaded).to_bitmask());
    let mut len = digits.trailing_ones();
    if len == 0 || (bytes[0] == b'0' && len > 1) {
        return None;
    }
    if *bytes.get(len as usize)? == b'.' {
        len += 1 + std::num::NonZero::new((digits >> (len + 1)).trailing_ones())?.get();
    }
    (bytes.get(len as usize)? | 0x20 != b'e').then_some(at + len)
}
