//! Takes many events through a template, one chunk for all of them at a time. A chunk is then decoded once, and no event
//! waits for the search in another.
//!
//! Everything here is inlined by force, since only inlined code gets the instructions that were chosen at run time.
//! Offsets are 32 bits, which spares each load a check for overflow.

use fearless_simd::prelude::*;

use super::simd_template::Chunk;
use super::template::{Filling, Gap};
use crate::event::Field;
use crate::event::json::scan::{Scanner, Special, escape_end, put, short_number_end};
use crate::event::json::unescape;
use crate::event::search::Wanted;

/// How far one event has been read.
#[derive(Clone, Copy)]
pub(super) struct Cursor {
    pub at: u32,
    pub row: u32,
}

#[inline(always)]
pub(super) fn width<S: Simd>(_: S) -> usize {
    S::u8s::LEN
}

/// Returns the cursors that got through every chunk. `fields` has rows of `row_len`.
#[inline(always)]
pub(super) fn follow<'a, 'c, S: Simd>(
    simd: S,
    chunks: &[Chunk<'_>],
    text: &'a [u8],
    mut cursors: &'c mut [Cursor],
    fields: &mut [Field<'a>],
    row_len: usize,
) -> &'c [Cursor] {
    for &Chunk { text: ref expected, fixed, inside, len, gap } in chunks {
        let expected = S::u8s::from_slice(simd, &expected[..S::u8s::LEN]);
        advance(
            &mut cursors,
            #[inline(always)]
            |at, _| {
                let loaded = load(simd, text, at)?;
                let wrong = (fixed & !loaded.simd_eq(expected).to_bitmask()) | (inside & Special.among(loaded));
                (wrong == 0).then_some(at + len as u32)
            },
        );
        match (gap.filling, gap.slot) {
            (Filling::Nothing, _) | (Filling::Steady(_), None) => {}
            (Filling::Steady(len), Some(slot)) => advance(
                &mut cursors,
                #[inline(always)]
                |at, row| {
                    put(
                        &mut fields[row * row_len + slot],
                        Field::Text(text.get((at - len) as usize..at as usize)?.into()),
                    );
                    Some(at)
                },
            ),
            (Filling::Text, None) => advance(
                &mut cursors,
                #[inline(always)]
                |at, _| Some(string_end(simd, text, at)?.0),
            ),
            (Filling::Text, Some(slot)) => advance(
                &mut cursors,
                #[inline(always)]
                |at, row| {
                    let (end, is_escaped) = string_end(simd, text, at)?;
                    let inside = text.get(at as usize..end as usize)?;
                    put(
                        &mut fields[row * row_len + slot],
                        Field::Text(if is_escaped { unescape(inside) } else { inside.into() }),
                    );
                    Some(end)
                },
            ),
            (Filling::Value, slot) => advance(
                &mut cursors,
                #[inline(always)]
                |at, row| {
                    let Some(end) = short_number_end(simd, text, at) else {
                        return scan(gap, text, at, &mut fields[row * row_len..]);
                    };
                    if let Some(slot) = slot {
                        put(&mut fields[row * row_len + slot], Field::Number(text.get(at as usize..end as usize)?));
                    }
                    Some(end)
                },
            ),
            (Filling::Searched(_), _) => advance(
                &mut cursors,
                #[inline(always)]
                |at, row| scan(gap, text, at, &mut fields[row * row_len..]),
            ),
        }
    }
    cursors
}

/// Moves each cursor to where `read` says, given its offset and row. One that it refuses is left out from then on.
#[inline(always)]
fn advance(cursors: &mut &mut [Cursor], mut read: impl FnMut(u32, usize) -> Option<u32>) {
    let mut index = 0;
    while let Some(cursor) = cursors.get_mut(index) {
        if let Some(at) = read(cursor.at, cursor.row as usize) {
            cursor.at = at;
            index += 1;
        } else {
            std::hint::cold_path();
            cursors.swap(index, cursors.len() - 1);
            cursors.split_off_last_mut();
        }
    }
}

/// Reads any value in the gap, and returns its end.
#[inline(never)]
fn scan<'a>(gap: Gap<'_>, text: &'a [u8], start: u32, row: &mut [Field<'a>]) -> Option<u32> {
    let (mut scanner, start) = (Scanner::new(text, row), start as usize);
    if let Filling::Searched(node) = gap.filling {
        return Some(scanner.wanted(start, gap.depth, Some(node)).ok()? as u32);
    }
    let end = scanner.value(start, gap.depth, None).ok()?;
    gap.slot.inspect(|slot| scanner.keep(*slot, start, end));
    Some(end as u32)
}

#[inline(always)]
fn load<S: Simd>(simd: S, text: &[u8], at: u32) -> Option<S::u8s> {
    Some(S::u8s::from_slice(simd, text.get(at as usize..at as usize + S::u8s::LEN)?))
}

/// The first quote or control character of a string, and whether an escape came before it. The next chunk wants a quote.
#[inline(always)]
fn string_end<S: Simd>(simd: S, text: &[u8], mut at: u32) -> Option<(u32, bool)> {
    let mut is_escaped = false;
    loop {
        let found = Special.among(load(simd, text, at)?);
        if found == 0 {
            at += width(simd) as u32;
            continue;
        }
        at += found.trailing_zeros();
        if *text.get(at as usize)? != b'\\' {
            return Some((at, is_escaped));
        }
        (at, is_escaped) = (escape_end(text, at as usize + 1).ok()? as u32, true);
    }
}
