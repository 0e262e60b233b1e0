//! Reads events of any shape faster, by checking the grammar of 64 bytes at a time.
//!
//! The scanner decides at every token what comes next, and in events of mixed shapes the processor guesses many of those
//! decisions wrong. Here each kind of byte is a mask of bits, and a rule such as "an item follows each comma" is one shift.
//! Only brackets, numbers and the wanted names are looked at one by one.
//!
//! It knows JSON as programs write it: objects, one to a line, with at most one space after a colon or a comma, and no escape in
//! a name. It accepts many events at once or none, and what it does not accept is left to the scanner.
//!
//! The passes are inlined by force, since only inlined code gets the instructions that were chosen at run time.

mod masks;

use fearless_simd::{Level, Simd, dispatch};

use self::masks::{CHUNK, LANES, Masks, check_sequence, classify, following};
use super::scan::{Scanner, short_number_end};
use crate::event::{BLOCK_SIZE, Field, JSON, Selector, Span};

/// What a name has beside its letters, up to its colon.
const QUOTES: usize = 2;
/// The most events at once.
const ROWS: usize = 64;
const USUAL_TEXT: usize = 32 << 10;

pub(crate) struct Index<'s> {
    selector: &'s Selector,
    level: Level,
    /// For each wanted name of the outermost object, how far its colon lies from its first quote.
    reaches: Vec<u32>,
    masks: Vec<Masks>,
    /// Room for the offsets of one kind of mask.
    offsets: Vec<u32>,
    /// For each chunk, a mask that flips at each bracket that leads from an object into an array, or back.
    turns: Vec<u64>,
    /// The marked colons that are in an outermost object, each with the row of its event.
    colons: Vec<(u32, u32)>,
}

impl<'s> Index<'s> {
    /// `None` if the selector wants more than members can give.
    pub fn new(selector: &'s Selector, level: Level) -> Option<Index<'s>> {
        let mut reaches: Vec<u32> =
            selector.root.children.iter().map(|(name, _)| (name.len() + QUOTES) as u32).collect();
        reaches.sort_unstable();
        reaches.dedup();
        let (masks, offsets, turns, colons) = Default::default();
        let index = Index { selector, level, reaches, masks, offsets, turns, colons };
        let is_plain = |name: &[u8]| name.len() + QUOTES < CHUNK && !name.contains(&b'"');
        (selector.wants_only_members() && selector.root.children.iter().all(|(name, _)| is_plain(name)))
            .then_some(index)
    }

    /// Says whether all the events are valid, and then has their fields in `fields`, which has a row for each and comes as all
    /// missing. Otherwise it may hold anything.
    pub fn pick<'a>(&mut self, block: &'a [u8], spans: &[Span], fields: &mut [Field<'a>]) -> bool {
        let Some((text, line_ends)) = lines(block, spans) else { return false };
        // Room of one size for all usual strides keeps an allocator from setting memory aside for each size.
        self.masks.reserve_exact((USUAL_TEXT / (LANES * CHUNK)).saturating_sub(self.masks.len()));
        self.offsets.reserve_exact((USUAL_TEXT / 2).saturating_sub(self.offsets.len()));
        let (level, onward) = (self.level, &block[spans[0].start as usize..]);
        // A function for each pass leaves it all the registers.
        dispatch!(level, simd => classify(simd, text, &mut self.masks)) == Some(line_ends)
            && dispatch!(level, simd => check_sequence(simd, &mut self.masks, &self.reaches))
            && dispatch!(level, simd => self.check_scalars(simd, onward)).is_some()
            && dispatch!(level, _simd => self.check_nesting(text, spans)).is_some()
            && dispatch!(level, _simd => self.check_names())
            && self.pick_members(text, fields)
    }

    /// `text` may go on beyond the events.
    #[inline(always)]
    fn check_scalars<S: Simd>(&mut self, simd: S, text: &[u8]) -> Option<()> {
        for &start in offsets::<2>(&self.masks, |masks| masks.scalars, &mut self.offsets)? {
            let end = match short_number_end(simd, text, start) {
                Some(end) => end as usize,
                None => Scanner::new(text, &mut []).value(start as usize, 0, None).ok()?,
            };
            text.get(end).filter(|next| (**next == b',') | (*next | 0x20 == b'}'))?;
        }
        Some(())
    }

    /// Checks that brackets match, and that each event is one object. No branch in it depends on the text.
    #[inline(always)]
    fn check_nesting(&mut self, text: &[u8], spans: &[Span]) -> Option<()> {
        const OUTSIDE: u64 = 1;
        let marks = offsets::<4>(&self.masks, |masks| masks.marks, &mut self.offsets)?;
        self.turns.clear();
        self.turns.resize(self.masks.len() * LANES, 0);
        self.colons.resize(marks.len(), (0, 0));
        let (turns, colons) = (&mut self.turns[..], &mut self.colons[..]);
        // Below its highest bit, the stack has one for each open bracket, the innermost lowest. That of an array is set.
        let (mut stack, mut deepest, mut mismatches) = (OUTSIDE, 0, 0);
        let (mut ends, mut row, mut found) = ([0; 2 * ROWS], 0, 0);
        for &at in marks {
            let byte = u64::from(*text.get(at as usize)?);
            // Of the five signs, bit 0 is set in brackets, bit 2 in those that close, and bit 5 in all but the square ones.
            let (closes, is_square, before) = (byte >> 2 & 1, !byte >> 5 & 1, stack);
            stack = (stack << (byte & 1 ^ closes) | is_square) >> closes;
            (deepest, mismatches) = (deepest | stack, mismatches | closes & (before ^ is_square));
            *turns.get_mut(at as usize / CHUNK)? ^= ((before ^ stack) & 1).wrapping_neg() << (at % u64::BITS);
            (*colons.get_mut(found)?, ends[row % (2 * ROWS)]) = ((at, row as u32), at);
            found += usize::from(stack | before == 2 * OUTSIDE);
            row += usize::from(stack <= OUTSIDE);
        }
        self.colons.truncate(found);
        let is_whole = |(span, end): (&Span, u32)| spans[0].start + end + 1 == span.start + span.len;
        (mismatches == 0
            && deepest >> 63 == 0
            && stack == OUTSIDE
            && row == spans.len()
            && spans.iter().zip(ends).all(is_whole))
        .then_some(())
    }

    /// Checks that each member starts with a name, and that the colons are just those after names.
    #[inline(always)]
    fn check_names(&self) -> bool {
        // To the stack, the outside of events is like an array.
        let (mut in_array, mut after_name, mut carry, mut wrong) = (1u64, 0, false, 0);
        for (Masks { items, strings, colons, backslashes, .. }, turns) in
            self.masks.iter().zip(self.turns.as_chunks::<LANES>().0)
        {
            for lane in 0..LANES {
                // An array that is open at the end of one chunk covers the next, up to its first turn.
                let arrays = turns[lane] ^ in_array.wrapping_neg();
                let (members, strings) = (items[lane] & !following(arrays, &mut in_array), strings[lane]);
                // Adding a bit at a string's start clears the string, and sets the bit of its closing quote.
                let sum;
                (sum, carry) = strings.carrying_add(members, carry);
                wrong |= members & !strings | backslashes[lane] & strings & !sum;
                wrong |= colons[lane] ^ following(sum & !strings, &mut after_name);
            }
        }
        wrong == 0
    }

    fn pick_members<'a>(&self, text: &'a [u8], fields: &mut [Field<'a>]) -> bool {
        let row_len = self.selector.paths.len();
        self.colons.iter().all(|&(colon, row)| {
            let (before, start) = (&text[..colon as usize - 1], colon as usize + 1);
            let is_named = |name: &[u8]| before.strip_suffix(name).is_some_and(|rest| rest.ends_with(b"\""));
            let Some((_, node)) = self.selector.root.children.iter().find(|(name, _)| is_named(name)) else {
                return true;
            };
            let start = start + usize::from(text.get(start) == Some(&b' '));
            Scanner::new(text, &mut fields[row as usize * row_len..]).wanted(start, 1, Some(node)).is_ok()
        })
    }
}

/// The text from the first event to the last, and the bytes of the line ends in it, if it has nothing else.
fn lines<'a>(block: &'a [u8], spans: &[Span]) -> Option<(&'a [u8], usize)> {
    let (start, mut line_ends) = (spans.first().filter(|_| spans.len() <= ROWS)?.start as usize, 0);
    let mut end = start;
    for span in spans {
        let gap = block.get(end..span.start as usize)?;
        if !matches!(gap, b"" | b"\n" | b"\r\n")
            || span.origin.encoding() != JSON
            || block.get(span.start as usize) != Some(&b'{')
        {
            return None;
        }
        (end, line_ends) = (span.start as usize + span.len as usize, line_ends + gap.len());
    }
    Some((block.get(start..end).filter(|text| text.len() <= 2 * BLOCK_SIZE)?, line_ends))
}

/// The offsets of the bits in one kind of mask. `None` if over half the bytes have one.
///
/// How many a chunk has is hard to predict, so they are written `AT_ONCE`, and those that are not real are overwritten.
#[inline(always)]
fn offsets<'r, const AT_ONCE: usize>(
    all: &[Masks],
    kind: impl Fn(&Masks) -> [u64; LANES],
    room: &'r mut Vec<u32>,
) -> Option<&'r [u32]> {
    room.resize(room.len().max(all.len() * LANES * CHUNK / 2), 0);
    let (room, mut len, mut start) = (&mut room[..], 0, 0);
    for masks in all {
        for mut mask in kind(masks) {
            let mut at = len;
            len += mask.count_ones() as usize;
            loop {
                for place in room.get_mut(at..at + AT_ONCE)? {
                    *place = start + mask.trailing_zeros();
                    mask &= mask.wrapping_sub(1);
                }
                at += AT_ONCE;
                if mask == 0 {
                    break;
                }
            }
            start += u64::BITS;
        }
    }
    room.get(..len)
}
