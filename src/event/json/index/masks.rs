//! The kinds of bytes as masks, in which bit `n` is about byte `n` of a chunk, and the rules that are checked on those alone.

use std::mem::replace;

use fearless_simd::prelude::*;
use fearless_simd::{u8x64, u64x4};

use crate::event::json::scan::escape_end;

pub(super) const CHUNK: usize = u64::BITS as usize;
/// How many chunks are worked on at once.
pub(super) const LANES: usize = 4;
const ODD_BITS: u64 = 0xaaaa_aaaa_aaaa_aaaa;

type Lanes = [u64; LANES];

/// The masks of a few chunks.
#[derive(Clone, Copy, Default)]
pub(super) struct Masks {
    // These are set by `classify`.
    /// Those that are not escaped.
    quotes: Lanes,
    pub backslashes: Lanes,
    opens: Lanes,
    closes: Lanes,
    /// After `check_sequence`, only those outside strings.
    pub colons: Lanes,
    commas: Lanes,
    spaces: Lanes,
    controls: Lanes,
    // These are set by `check_sequence`.
    /// From each opening quote up to its closing one, without that.
    pub strings: Lanes,
    /// Where a member or an element starts.
    pub items: Lanes,
    /// Where a number or a word starts.
    pub scalars: Lanes,
    /// Brackets, and the colons that may follow a wanted name.
    pub marks: Lanes,
}

/// Checks the escapes, and gives the number of control characters. The masks go on past the text, as if over line ends.
#[inline(always)]
pub(super) fn classify<S: Simd>(simd: S, text: &[u8], all: &mut Vec<Masks>) -> Option<usize> {
    let (whole, rest) = text.as_chunks::<{ LANES * CHUNK }>();
    let mut last = [b'\n'; LANES * CHUNK];
    last[..rest.len()].copy_from_slice(rest);
    all.resize(whole.len() + 1, Masks::default());
    let (mut carry, mut controls) = (0, 0);
    for (index, masks) in all.iter_mut().enumerate() {
        for (lane, chunk) in whole.get(index).unwrap_or(&last).as_chunks::<CHUNK>().0.iter().enumerate() {
            let bytes = u8x64::load_array_ref(simd, chunk);
            let (quotes, backslashes) = (bytes.simd_eq(b'"').to_bitmask(), bytes.simd_eq(b'\\').to_bitmask());
            let escaped = escaped(backslashes, &mut carry);
            (masks.quotes[lane], masks.backslashes[lane]) = (quotes & !escaped, backslashes);
            // One bit tells a square bracket from a curly one.
            masks.opens[lane] = (bytes | 0x20).simd_eq(b'{').to_bitmask();
            masks.closes[lane] = (bytes | 0x20).simd_eq(b'}').to_bitmask();
            masks.colons[lane] = bytes.simd_eq(b':').to_bitmask();
            masks.commas[lane] = bytes.simd_eq(b',').to_bitmask();
            masks.spaces[lane] = bytes.simd_eq(b' ').to_bitmask();
            masks.controls[lane] = bytes.simd_lt(b' ').to_bitmask();
            controls += masks.controls[lane].count_ones() as usize;
            if escaped & !quotes != 0 {
                check_escapes(text, (index * LANES + lane) * CHUNK, escaped & !quotes)?;
            }
        }
    }
    Some(controls - (last.len() - rest.len()))
}

#[inline(always)]
fn check_escapes(text: &[u8], start: usize, mut escaped: u64) -> Option<()> {
    while escaped != 0 {
        escape_end(text, start + escaped.trailing_zeros() as usize).ok()?;
        escaped &= escaped - 1;
    }
    Some(())
}

/// The bytes that a backslash escapes. `carry` is 1 if the first is, and is set for the next chunk.
#[inline(always)]
fn escaped(backslashes: u64, carry: &mut u64) -> u64 {
    // Every second one of a run escapes. A sum finds the runs that start on an odd bit, since its carry clears them.
    let runs = backslashes & !*carry;
    let odd_runs = runs & !runs.wrapping_add(runs & !(runs << 1) & ODD_BITS);
    following(runs & (odd_runs ^ !ODD_BITS), carry)
}

/// The bytes that follow those of `mask`. `carry` is the last bit of the mask before, and becomes that of this one.
#[inline(always)]
pub(super) fn following(mask: u64, carry: &mut u64) -> u64 {
    mask << 1 | replace(carry, mask >> 63)
}

#[inline(always)]
fn load<S: Simd>(simd: S, lanes: &Lanes) -> u64x4<S> {
    u64x4::load_array_ref(simd, lanes)
}

/// One kind of mask, as it was in the last few chunks.
#[derive(Clone, Copy)]
struct Earlier<S: Simd>(u64x4<S>);

impl<S: Simd> Earlier<S> {
    /// For each chunk of `masks`, the mask of the one before.
    #[inline(always)]
    fn chunks_before(&mut self, masks: u64x4<S>) -> u64x4<S> {
        replace(&mut self.0, masks).slide::<{ LANES - 1 }>(masks)
    }

    /// The bytes that follow those of `masks`.
    #[inline(always)]
    fn following(&mut self, masks: u64x4<S>) -> u64x4<S> {
        masks << 1 | self.chunks_before(masks) >> 63
    }
}

/// Checks that items and separators take turns. A wanted name has its colon one of `reaches` after its first quote.
#[inline(always)]
pub(super) fn check_sequence<S: Simd>(simd: S, all: &mut [Masks], reaches: &[u32]) -> bool {
    let none = u64x4::splat(simd, 0);
    let [mut commas_before, mut colons_before, mut comma_spaces_before, mut colon_spaces_before] = [Earlier(none); 4];
    let [mut openings_before, mut opens_before, mut scalars_before] = [Earlier(none); 3];
    // The text starts as if after a line end.
    let (mut controls_before, mut in_string, mut wrong) = (Earlier(!none), none, none);
    for masks in all {
        let (quotes, spaces, controls) =
            (load(simd, &masks.quotes), load(simd, &masks.spaces), load(simd, &masks.controls));
        // A byte is in a string if the quotes up to it are an odd number: in its chunk, and in all before.
        let mut strings = quotes;
        for shift in [1, 2, 4, 8, 16, 32] {
            strings ^= strings << shift;
        }
        let own = none - (strings >> 63);
        let pairs = own ^ none.slide::<3>(own);
        let so_far = pairs ^ none.slide::<2>(pairs) ^ in_string;
        (strings, in_string) = (strings ^ so_far ^ own, u64x4::splat(simd, so_far[LANES - 1]));

        let (openings, bare) = (quotes & strings, !(strings | quotes));
        let (opens, closes) = (load(simd, &masks.opens) & bare, load(simd, &masks.closes) & bare);
        let (colons, commas) = (load(simd, &masks.colons) & bare, load(simd, &masks.commas) & bare);
        let (after_comma, after_colon) = (commas_before.following(commas), colons_before.following(colons));
        let elements = after_comma & !spaces | comma_spaces_before.following(after_comma & spaces);
        let values = after_colon & !spaces | colon_spaces_before.following(after_colon & spaces);
        let scalar_bytes = bare & !(opens | closes | colons | commas | controls | (after_comma | after_colon) & spaces);
        let scalars = scalar_bytes & !scalars_before.following(scalar_bytes);
        let items = elements | opens_before.following(opens) & !closes;
        let events = controls_before.following(controls) & !controls;
        wrong |= (openings | opens | scalars) ^ (items | values | events);

        let (earlier_openings, mut named) = (openings_before.chunks_before(openings), none);
        for &reach in reaches {
            named |= openings << reach | earlier_openings >> (u64::BITS - reach);
        }
        (masks.strings, masks.items, masks.colons) = (strings.to_array(), items.to_array(), colons.to_array());
        (masks.scalars, masks.marks) = (scalars.to_array(), (opens | closes | colons & named).to_array());
    }
    wrong.to_array() == [0; LANES]
}
