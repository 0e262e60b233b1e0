//! Finds all the line ends of a block in one pass. A search for each would cost more to start than to run.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

use crate::event::search::Wanted;

const CHUNK: usize = 64;

/// The offset of each byte of `text`, from `from` on, that is one of `wanted`.
pub(super) fn find_all<const N: usize>(text: &[u8], from: usize, wanted: [u8; N]) -> Vec<u32> {
    dispatch!(Level::new(), simd => find_all_with(simd, text, from, wanted))
}

#[inline(always)]
fn find_all_with<S: Simd, const N: usize>(simd: S, text: &[u8], from: usize, wanted: [u8; N]) -> Vec<u32> {
    let (chunks, rest) = text[from..].as_chunks::<CHUNK>();
    let (mut offsets, mut start) = (Vec::with_capacity(chunks.len() / 2 + 1), from as u32);
    for chunk in chunks {
        let mut found = wanted.among(u8x64::load_array_ref(simd, chunk));
        // Whether a chunk has any is hard to predict, so one is always written, and taken back if there was none.
        let len = offsets.len() + usize::from(found != 0);
        offsets.push(start + found.trailing_zeros());
        offsets.truncate(len);
        found &= found.wrapping_sub(1);
        while found != 0 {
            offsets.push(start + found.trailing_zeros());
            found &= found - 1;
        }
        start += CHUNK as u32;
    }
    offsets.extend((start..).zip(rest).filter(|(_, byte)| wanted.contains(byte)).map(|(offset, _)| offset));
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_look_at_each_byte_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (len, rarity) in (0..300).flat_map(|len| [2, 8, 200].map(|rarity| (len, rarity))) {
            let text: Vec<u8> = (0..len).map(|_| rng.u8(..rarity)).collect();
            let from = rng.usize(..=len / 4);
            let wanted: Vec<u32> = (from as u32..len as u32).filter(|at| text[*at as usize] < 2).collect();
            for level in crate::fuzzing::picking::levels() {
                assert_eq!(dispatch!(level, simd => find_all_with(simd, &text, from, [0, 1])), wanted);
            }
        }
    }
}
