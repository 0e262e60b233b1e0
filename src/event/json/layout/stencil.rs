//! An outline, cut into steps as wide as the processor's vectors. One step checks several names, and the steady strings
//! between them.

use std::ops::Range;

use super::outline::{Filling, Gap, Outline};

const WIDEST: usize = u64::BITS as usize;

pub(super) struct Step<'s> {
    pub text: [u8; WIDEST],
    /// A bit for each byte that must be as in `text`.
    pub fixed: u64,
    /// A bit for each byte that is inside a steady string.
    pub inside: u64,
    pub len: usize,
    /// What follows these bytes, or the steady string that ends with them.
    pub gap: Gap<'s>,
}

pub(super) struct Stencil<'s> {
    width: usize,
    steps: Vec<Step<'s>>,
}

impl<'s> Stencil<'s> {
    pub fn new(width: usize) -> Stencil<'s> {
        Stencil { width: width.min(WIDEST), steps: Vec::new() }
    }

    pub fn steps(&self) -> &[Step<'s>] {
        &self.steps
    }

    pub fn cut(&mut self, outline: &Outline<'s>) {
        self.steps.clear();
        for (fixed, gap) in outline.parts() {
            self.add(fixed.len(), |step, bits, part| {
                step.text[step.len..][..part.len()].copy_from_slice(&fixed[part]);
                step.fixed |= bits;
            });
            if let Filling::Steady(len) = gap.filling {
                self.add(len as usize, |step, bits, _| step.inside |= bits);
            }
            let ends_step = gap.slot.is_some() || !matches!(gap.filling, Filling::Steady(_));
            if let Some(last) = self.steps.last_mut().filter(|_| ends_step) {
                last.gap = gap;
            }
        }
    }

    /// Takes room for `len` bytes. `mark` gets each step that some fall in, their bits there, and which of them they are.
    fn add(&mut self, len: usize, mut mark: impl FnMut(&mut Step<'s>, u64, Range<usize>)) {
        let mut done = 0;
        while done < len {
            match self.steps.last_mut() {
                Some(step) if step.len < self.width && matches!(step.gap.filling, Filling::Nothing) => {
                    let taken = (len - done).min(self.width - step.len);
                    mark(step, u64::MAX >> (WIDEST - taken) << step.len, done..done + taken);
                    step.len += taken;
                    done += taken;
                }
                _ => self.steps.push(Step { text: [0; WIDEST], fixed: 0, inside: 0, len: 0, gap: Gap::default() }),
            }
        }
    }
}
