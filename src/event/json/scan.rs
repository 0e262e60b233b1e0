//! Checks JSON text and picks fields from it, in one pass and with no tree.
//!
//! It follows RFC 8259, except that the bytes inside a string need not be UTF-8, and that `NaN`, `Infinity` and
//! `-Infinity` are numbers, since Python writes them so.

use std::num::NonZero;

use fearless_simd::prelude::*;
use fearless_simd::u8x16;

use super::{unescape, walk};
use crate::event::search::{Wanted, next_of};
use crate::event::selector::Node;
use crate::event::{Code, Field, Problem, Selector, excerpt};

pub(crate) const MAX_DEPTH: usize = 128;

/// The offset after what was read, or else of the byte that is wrong.
type Scanned = Result<usize, usize>;

/// Checks `text`, and sets each of `fields` to what the selector's path of the same index names.
#[inline]
pub(crate) fn pick<'a>(text: &'a [u8], selector: &Selector, fields: &mut [Field<'a>]) -> Result<(), Problem> {
    fields.fill_with(Field::default);
    let mut scanner = Scanner::new(text, fields);
    scanner.document(Some(&selector.root)).map_err(|at| explain(text, at, scanner.too_deep))
}

pub(crate) fn is_valid(text: &[u8]) -> bool {
    Scanner::new(text, &mut []).document(None).is_ok()
}

/// Where the value that starts at `at` ends, in text that is known to be valid.
pub(super) fn value_end(text: &[u8], at: usize) -> Option<usize> {
    Scanner::new(text, &mut []).value(at, 0, None).ok()
}

#[inline]
pub(super) fn skip_space(text: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\r' | b'\n') = text.get(at) {
        at += 1;
    }
    at
}

pub(super) struct Scanner<'a, 'f> {
    text: &'a [u8],
    fields: &'f mut [Field<'a>],
    /// The offset of the latest backslash, which tells whether a string needs unescaping.
    last_escape: usize,
    too_deep: bool,
}

impl<'a, 'f> Scanner<'a, 'f> {
    #[inline(always)]
    pub fn new(text: &'a [u8], fields: &'f mut [Field<'a>]) -> Scanner<'a, 'f> {
        Scanner { text, fields, last_escape: 0, too_deep: false }
    }

    #[inline]
    fn document(&mut self, root: Option<&Node>) -> Result<(), usize> {
        let end = self.wanted(skip_space(self.text, 0), 0, root)?;
        let end = skip_space(self.text, end);
        if end == self.text.len() { Ok(()) } else { Err(end) }
    }

    #[inline(always)]
    fn byte(&self, at: usize) -> u8 {
        self.text.get(at).copied().unwrap_or(0)
    }

    /// The offset of `byte`, which must come next but for white space.
    #[inline(always)]
    fn expect(&self, at: usize, byte: u8) -> Scanned {
        if self.byte(at) == byte {
            return Ok(at);
        }
        let at = skip_space(self.text, at);
        if self.byte(at) == byte { Ok(at) } else { Err(at) }
    }

    /// Reads a value, and keeps it if a path names it.
    #[inline(always)]
    pub fn wanted(&mut self, start: usize, depth: usize, node: Option<&Node>) -> Scanned {
        let Some(node) = node else { return self.value(start, depth, None) };
        if depth > 0 {
            node.below.iter().for_each(|&slot| self.fields[slot] = Field::Missing);
        }
        let end = self.value(start, depth, Some(node))?;
        let value = &self.text[start..end];
        if let Some(slot) = node.slot {
            self.keep(slot, start, end);
        }
        for (slot, rest) in &node.indexed {
            self.fields[*slot] = walk::find(value, rest).map_or(Field::Missing, |found| Field::from_json(found, true));
        }
        Ok(end)
    }

    /// Puts the value that has just been read in a slot.
    #[inline(always)]
    pub fn keep(&mut self, slot: usize, start: usize, end: usize) {
        match &self.text[start..end] {
            [b'"', inside @ .., _] if self.last_escape <= start => {
                put(&mut self.fields[slot], Field::Text(inside.into()))
            }
            value => self.fields[slot] = Field::from_json(value, true),
        }
    }

    #[inline(always)]
    pub fn value(&mut self, at: usize, depth: usize, node: Option<&Node>) -> Scanned {
        match self.byte(at) {
            b'"' => self.string(at + 1),
            b'-' | b'0'..=b'9' => self.number(at).or_else(|wrong| self.word(at, b"-Infinity").or(Err(wrong))),
            b'{' => self.object(at, depth + 1, node),
            b'[' => self.array(at, depth + 1),
            b't' => self.word(at, b"true"),
            b'f' => self.word(at, b"false"),
            b'n' => self.word(at, b"null"),
            b'N' => self.word(at, b"NaN"),
            b'I' => self.word(at, b"Infinity"),
            _ => Err(at),
        }
    }

    fn enter(&mut self, open: usize, depth: usize) -> Scanned {
        if depth > MAX_DEPTH {
            self.too_deep = true;
            return Err(open);
        }
        Ok(skip_space(self.text, open + 1))
    }

    fn object(&mut self, open: usize, depth: usize, node: Option<&Node>) -> Scanned {
        let mut at = self.enter(open, depth)?;
        if self.byte(at) == b'}' {
            return Ok(at + 1);
        }
        loop {
            let quote = self.expect(at, b'"')?;
            at = self.string(quote + 1)?;
            let child = node.and_then(|node| {
                let name = &self.text[quote + 1..at - 1];
                if self.last_escape > quote { node.child(&unescape(name)) } else { node.child(name) }
            });
            at = self.expect(at, b':')? + 1;
            if self.byte(at) <= b' ' {
                at = skip_space(self.text, at);
            }
            at = self.wanted(at, depth, child)?;
            match self.expect(at, b',') {
                Ok(comma) => at = comma + 1,
                Err(other) => return self.expect(other, b'}').map(|close| close + 1),
            }
        }
    }

    fn array(&mut self, open: usize, depth: usize) -> Scanned {
        let mut at = self.enter(open, depth)?;
        if self.byte(at) == b']' {
            return Ok(at + 1);
        }
        loop {
            at = self.value(at, depth, None)?;
            match self.expect(at, b',') {
                Ok(comma) => at = skip_space(self.text, comma + 1),
                Err(other) => return self.expect(other, b']').map(|close| close + 1),
            }
        }
    }

    /// Reads from just inside the opening quote.
    #[inline(always)]
    fn string(&mut self, mut at: usize) -> Scanned {
        loop {
            at = next_of(self.text, at, Special);
            match self.byte(at) {
                b'"' => return Ok(at + 1),
                b'\\' => {
                    self.last_escape = at;
                    at = escape_end(self.text, at + 1)?;
                }
                _ => return Err(at),
            }
        }
    }

    #[inline(always)]
    fn number(&self, mut at: usize) -> Scanned {
        at += usize::from(self.byte(at) == b'-');
        at = if self.byte(at) == b'0' { at + 1 } else { self.digits(at)? };
        if self.byte(at) == b'.' {
            at = self.digits(at + 1)?;
        }
        if self.byte(at) | 0x20 == b'e' {
            at += 1 + usize::from(matches!(self.byte(at + 1), b'+' | b'-'));
            at = self.digits(at)?;
        }
        Ok(at)
    }

    #[inline(always)]
    fn digits(&self, start: usize) -> Scanned {
        let end = next_of(self.text, start, NoDigit);
        if end > start { Ok(end) } else { Err(start) }
    }

    fn word(&self, at: usize, word: &[u8]) -> Scanned {
        if self.text[at..].starts_with(word) { Ok(at + word.len()) } else { Err(at) }
    }
}

/// An assignment would build the field on the stack, and then stall on copying it.
#[inline(always)]
pub(super) fn put<'a>(place: &mut Field<'a>, field: Field<'a>) {
    drop(std::mem::replace(place, field));
}

#[derive(Clone, Copy)]
struct NoDigit;

impl Wanted for NoDigit {
    #[inline(always)]
    fn among<S: Simd, V: SimdInt<S, Element = u8>>(self, bytes: V) -> u64 {
        (bytes - b'0').simd_gt(9).to_bitmask()
    }
}

/// A quote, a backslash or a control character.
#[derive(Clone, Copy)]
pub(super) struct Special;

impl Wanted for Special {
    /// Flipping one bit puts the quote just above the control characters.
    #[inline(always)]
    fn among<S: Simd, V: SimdInt<S, Element = u8>>(self, bytes: V) -> u64 {
        ((bytes ^ 2).simd_le(b' ') | bytes.simd_eq(b'\\')).to_bitmask()
    }
}

/// Reads an escape from just after its backslash.
#[inline(always)]
pub(super) fn escape_end(text: &[u8], at: usize) -> Scanned {
    match text.get(at) {
        Some(b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't') => Ok(at + 1),
        Some(b'u') => {
            (at + 1..at + 5).find(|digit| !text.get(*digit).is_some_and(u8::is_ascii_hexdigit)).map_or(Ok(at + 5), Err)
        }
        _ => Err(at),
    }
}

/// The end of a number that has no sign or exponent, and fits sixteen bytes. `None` says nothing about any other.
#[inline(always)]
pub(super) fn short_number_end<S: Simd>(simd: S, text: &[u8], at: u32) -> Option<u32> {
    let bytes = text.get(at as usize..at as usize + 16)?;
    let digits = !(NoDigit.among(u8x16::from_slice(simd, bytes)) as u16);
    let mut len = digits.trailing_ones();
    if len == 0 || (bytes[0] == b'0' && len > 1) {
        return None;
    }
    if *bytes.get(len as usize)? == b'.' {
        len += 1 + NonZero::new((digits >> len >> 1).trailing_ones())?.get();
    }
    (bytes.get(len as usize)? | 0x20 != b'e').then_some(at + len)
}

#[cold]
fn explain(text: &[u8], at: usize, too_deep: bool) -> Problem {
    let message = if too_deep {
        format!("the JSON nests more than {MAX_DEPTH} deep, which is the limit")
    } else if at >= text.len() {
        format!("the JSON is cut short after {} bytes; each event must be whole, on one line", text.len())
    } else if text.trim_ascii_start().starts_with(b"{") {
        format!("the line is not valid JSON from byte {}: {}", at + 1, excerpt(&text[at..]))
    } else {
        format!(
            "the line is not JSON: {}; if this is a file of plain logs or CSV, set codec to text or csv",
            excerpt(text)
        )
    };
    Problem::new(Code::InvalidJson, message)
}
