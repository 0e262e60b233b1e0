//! Sums with no rounding until the end, so that the order of the terms, and so spilling, changes nothing.

use crate::event::Number;

#[derive(Clone, Debug, Default)]
pub(super) struct Sum {
    /// A term that would overflow this goes into `parts`.
    pub whole: i128,
    /// Doubles whose bits do not overlap, smallest first, that add up to the rest (Shewchuk, 1997).
    pub parts: Vec<f64>,
}

/// A rounded sum, and what the rounding lost.
fn add_exactly(a: f64, b: f64) -> (f64, f64) {
    let (large, small) = if a.abs() < b.abs() { (b, a) } else { (a, b) };
    let sum = large + small;
    (sum, if sum.is_finite() { small - (sum - large) } else { 0.0 })
}

impl Sum {
    pub fn add(&mut self, term: Number) {
        match term {
            Number::Int(term) => match self.whole.checked_add(term) {
                Some(whole) => self.whole = whole,
                None => self.add_as_doubles(term),
            },
            Number::Float(mut carry) => {
                self.parts.retain_mut(|part| {
                    (carry, *part) = add_exactly(carry, *part);
                    *part != 0.0
                });
                self.parts.push(carry);
            }
        }
    }

    fn add_as_doubles(&mut self, mut whole: i128) {
        while whole != 0 {
            self.add(Number::Float(whole as f64));
            whole = whole.saturating_sub(whole as f64 as i128);
        }
    }

    /// Exact if every term was whole, and else the nearest double.
    pub fn total(&self) -> Number {
        if self.parts.is_empty() {
            return Number::Int(self.whole);
        }
        let mut all = Sum { whole: 0, parts: self.parts.clone() };
        all.add_as_doubles(self.whole);
        let (mut total, mut lost) = (0.0, 0.0);
        while let Some(part) = all.parts.pop_if(|_| lost == 0.0) {
            (total, lost) = add_exactly(total, part);
        }
        // If exactly half a step was lost, the smaller parts decide the direction.
        let leans_on = all.parts.last().is_some_and(|next| next.signum() == lost.signum());
        let beyond = total + 2.0 * lost;
        let nearest = if leans_on && beyond - total == 2.0 * lost { beyond } else { total };
        // JSON has no infinity, and as a null the greatest total would rank last.
        Number::Float(nearest.clamp(f64::MIN, f64::MAX))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(terms: &[Number]) -> Number {
        let mut sum = Sum::default();
        terms.iter().for_each(|term| sum.add(*term));
        sum.total()
    }

    #[test]
    fn nothing_is_lost_on_the_way() {
        use Number::{Float, Int};
        assert_eq!(total(&[Float(1e308); 3]), Float(f64::MAX));
        assert_eq!(total(&[Float(0.1); 10]), Float(1.0));
        assert_eq!(total(&[Float(1e100), Float(0.5), Float(-1e100)]), Float(0.5));
        assert_eq!(total(&[Int(u64::MAX.into()), Int(2)]), Int((1 << 64) + 1));
        assert_eq!(total(&[Int((1 << 53) + 1), Float(1e-30)]), Float(((1u64 << 53) + 2) as f64));
        assert_eq!(total(&[Int((1 << 53) + 1), Float(-1e-30)]), Float((1u64 << 53) as f64));
    }
}
