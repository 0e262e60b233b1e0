//! Finds all the line ends of a block in one pass. A search for each would cost more to start than to run.

use fearless_simd::prelude::*;
use fearless_simd::{Level, dispatch, u8x64};

const CHUNK: usize = 64;

/// The offset of each line feed of `text`, from `from` on.
pub(super) fn line_ends(text: &[u8], from: usize) -> Vec<u32> {
    dispatch!(Level::new(), simd => line_ends_with(simd, text, from))
}

#[inline(always)]
fn line_ends_with<S: Simd>(simd: S, text: &[u8], from: usize) -> Vec<u32> {
    let (chunks, rest) = text[from..].as_chunks::<CHUNK>();
    let (mut offsets, mut start) = (Vec::with_capacity(chunks.len() / 2 + 1), from as u32);
    for chunk in chunks {
        let mut found = u8x64::load_array_ref(simd, chunk).simd_eq(b'\n').to_bitmask();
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
    offsets.extend((start..).zip(rest).filter(|(_, byte)| **byte == b'\n').map(|(offset, _)| offset));
    offsets
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_what_a_look_at_each_byte_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        for (len, rarity) in (0..300).flat_map(|len| [1, 4, 100].map(|rarity| (len, rarity))) {
            let text: Vec<u8> = (0..len).map(|_| b'\n' + rng.u8(..rarity)).collect();
            let from = rng.usize(..=len / 4);
            let wanted: Vec<u32> = (from as u32..len as u32).filter(|at| text[*at as usize] == b'\n').collect();
            for level in crate::event::json::agreement::levels() {
                assert_eq!(dispatch!(level, simd => line_ends_with(simd, &text, from)), wanted);
            }
        }
    }
}
