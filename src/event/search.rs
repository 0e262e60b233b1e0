//! Searches that usually end within a few bytes. They use the vectors that every processor of the target has, since a call
//! to code for wider ones would cost more than the search.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x16};

/// What a search looks for.
pub(crate) trait Wanted: Copy {
    /// A bit for each byte that is wanted.
    fn among<S: Simd, V: SimdInt<S, Element = u8>>(self, bytes: V) -> u64;
}

/// Any of these bytes.
impl<const N: usize> Wanted for [u8; N] {
    #[inline(always)]
    fn among<S: Simd, V: SimdInt<S, Element = u8>>(self, bytes: V) -> u64 {
        let mut found = bytes.simd_eq(self[0]);
        for byte in &self[1..] {
            found |= bytes.simd_eq(*byte);
        }
        found.to_bitmask()
    }
}

/// The first offset from `at` on whose byte is wanted, or the text's length.
#[inline(always)]
pub(crate) fn next_of(text: &[u8], mut at: usize, wanted: impl Wanted) -> usize {
    while let Some(chunk) = text.get(at..).and_then(<[u8]>::first_chunk) {
        match bits(chunk, wanted) {
            0 => at += 16,
            found => return at + found.trailing_zeros() as usize,
        }
    }
    let found = match text.last_chunk() {
        Some(chunk) => bits(chunk, wanted) >> (16 - text.len().saturating_sub(at)),
        None => bits(&std::array::from_fn(|index| text.get(at + index).copied().unwrap_or(0)), wanted),
    };
    text.len().min(at + found.trailing_zeros() as usize)
}

#[inline(always)]
fn bits(chunk: &[u8; 16], wanted: impl Wanted) -> u64 {
    dispatch!(const { Level::baseline() }, simd => wanted.among(u8x16::load_array_ref(simd, chunk)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_look_at_each_byte_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (len, rarity) in (0..50).flat_map(|len| [4, 200].map(|rarity| (len, rarity))) {
            let text: Vec<u8> = (0..len).map(|_| rng.u8(..rarity)).collect();
            for at in 0..len + 2 {
                for wanted in [[0, 1], [2, 3]] {
                    let first = (at..len).find(|at| wanted.contains(&text[*at])).unwrap_or(len);
                    assert_eq!(next_of(&text, at, wanted), first);
                }
            }
        }
    }
}
