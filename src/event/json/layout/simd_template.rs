//! A template, cut into chunks as wide as the processor's vectors. One chunk checks several names, and the steady strings
//! between them.

use std::ops::Range;

use super::template::{Filling, Gap, Template};

const WIDEST: usize = u64::BITS as usize;

pub(super) struct Chunk<'s> {
    pub text: [u8; WIDEST],
    /// A bit for each byte that must be as in `text`.
    pub fixed: u64,
    /// A bit for each byte that is inside a steady string.
    pub inside: u64,
    pub len: usize,
    /// What follows these bytes, or the steady string that ends with them.
    pub gap: Gap<'s>,
}

pub(super) struct SimdTemplate<'s> {
    width: usize,
    chunks: Vec<Chunk<'s>>,
}

impl<'s> SimdTemplate<'s> {
    pub fn new(width: usize) -> SimdTemplate<'s> {
        SimdTemplate { width: width.min(WIDEST), chunks: Vec::new() }
    }

    pub fn chunks(&self) -> &[Chunk<'s>] {
        &self.chunks
    }

    pub fn cut(&mut self, template: &Template<'s>) {
        self.chunks.clear();
        for (fixed, gap) in template.parts() {
            self.add(fixed.len(), |chunk, bits, part| {
                chunk.text[chunk.len..][..part.len()].copy_from_slice(&fixed[part]);
                chunk.fixed |= bits;
            });
            if let Filling::Steady(len) = gap.filling {
                self.add(len as usize, |chunk, bits, _| chunk.inside |= bits);
            }
            let ends_chunk = gap.slot.is_some() || !matches!(gap.filling, Filling::Steady(_));
            if let Some(last) = self.chunks.last_mut().filter(|_| ends_chunk) {
                last.gap = gap;
            }
        }
    }

    /// Takes room for `len` bytes. `mark` gets each chunk that some fall in, their bits there, and which of them they are.
    fn add(&mut self, len: usize, mut mark: impl FnMut(&mut Chunk<'s>, u64, Range<usize>)) {
        let mut done = 0;
        while done < len {
            match self.chunks.last_mut() {
                Some(chunk) if chunk.len < self.width && matches!(chunk.gap.filling, Filling::Nothing) => {
                    let taken = (len - done).min(self.width - chunk.len);
                    mark(chunk, u64::MAX >> (WIDEST - taken) << chunk.len, done..done + taken);
                    chunk.len += taken;
                    done += taken;
                }
                _ => self.chunks.push(Chunk { text: [0; WIDEST], fixed: 0, inside: 0, len: 0, gap: Gap::default() }),
            }
        }
    }
}
