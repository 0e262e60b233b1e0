//! Splits a long hopping window into few blocks, most of which the next window has too.
//!
//! A window of a thousand hops would otherwise combine a thousand panes. Blocks are 4, 16, 64 hops long and so on, and start
//! at multiples of their length, so it has about fifteen parts, and each pane joins a block only a few times.

use std::ops::Range;

use crate::time::Nanos;

const FAN_OUT: Nanos = 4;
/// A window of fewer hops gains nothing from blocks.
const LEAST_HOPS: Nanos = 16;

/// A stretch of time, for the panes that start in it.
pub(super) enum Stretch {
    /// One that is worth combining once, and keeping.
    Block(Range<Nanos>),
    Panes(Range<Nanos>),
}

pub(super) fn are_used(size: Nanos, hop: Nanos) -> bool {
    size >= LEAST_HOPS * hop
}

/// Stretches that make up `window`, in order.
pub(super) fn split(window: Range<Nanos>, hop: Nanos) -> Vec<Stretch> {
    let (size, mut stretches) = (window.end - window.start, Vec::new());
    let longest = if are_used(size, hop) { hop * FAN_OUT.pow((size / hop).ilog(FAN_OUT)) } else { hop };
    cover(window, longest, hop, &mut stretches);
    stretches
}

fn cover(range: Range<Nanos>, length: Nanos, hop: Nanos, stretches: &mut Vec<Stretch>) {
    if length == hop || range.is_empty() {
        return stretches.push(Stretch::Panes(range));
    }
    let whole = (range.start + length - 1).div_euclid(length)..range.end.div_euclid(length);
    if whole.is_empty() {
        return cover(range, length / FAN_OUT, hop, stretches);
    }
    cover(range.start..whole.start * length, length / FAN_OUT, hop, stretches);
    stretches.extend(whole.clone().map(|number| Stretch::Block(number * length..(number + 1) * length)));
    cover(whole.end * length..range.end, length / FAN_OUT, hop, stretches);
}
