//! Sorts events in memory, on several threads.
//!
//! An entry is one number: some bytes of the key above the event's handle. Sorting numbers is fast, and since handles
//! follow arrival, it is stable. The bytes are the first in which the keys differ at all, so a common prefix, or the
//! constant middle of a host name and a time, takes no room. Entries that still tie are sorted again, deeper in their keys.

use std::ops::Range;
use std::sync::Mutex;

use super::buffer::SortBuffer;
use crate::key::PREFIX_LEN;

pub(super) type SortEntry = u128;

pub(super) const HANDLE_BITS: u32 = 40;
/// How many bytes of a key fit in an entry, and how many are looked at to choose them.
const PACKED: usize = 11;
const VIEW: usize = 2 * PREFIX_LEN;
/// Fewer entries than this are not worth a thread.
const LEAST_SHARE: usize = 2048;
/// Up to this many ties are sorted by comparing their whole keys.
const FEW: usize = 12;

#[inline]
pub(super) fn handle(entry: SortEntry) -> u64 {
    entry as u64 % (1 << HANDLE_BITS)
}

/// `entries` come as bare handles.
pub(super) fn sort(entries: &mut [SortEntry], buffer: &SortBuffer, workers: usize) {
    let workers = workers.min(entries.len() / LEAST_SHARE).max(1);
    let Some(depth) = sort_from(entries, 0, buffer, workers) else { return };
    side_by_side(split_between_ties(entries, workers), |part| {
        // A stack, because keys can be long enough to overflow a recursion.
        let mut pending: Vec<(Range<usize>, usize)> = vec![(0..part.len(), depth)];
        while let Some((range, depth)) = pending.pop() {
            let Some(ties) = part[range.clone()].chunk_by_mut(is_tie).next() else { continue };
            let end = range.start + ties.len();
            pending.extend((end < range.end).then_some((end..range.end, depth)));
            if ties.len() <= FEW {
                ties.sort_by(|a, b| buffer.key(handle(*a)).cmp(buffer.key(handle(*b))));
            } else if let Some(deeper) = sort_from(ties, depth, buffer, 1) {
                pending.push((range.start..end, deeper));
            }
        }
    });
}

fn is_tie(a: &SortEntry, b: &SortEntry) -> bool {
    (a ^ b) >> HANDLE_BITS == 0
}

/// Sorts entries whose keys agree before `depth`. If ties may not be real, returns the depth to which they agree.
fn sort_from(entries: &mut [SortEntry], mut depth: usize, buffer: &SortBuffer, workers: usize) -> Option<usize> {
    let share = entries.len().div_ceil(workers).max(1);
    loop {
        let sample = view(*entries.first()?, depth, buffer).0;
        let (differences, longest) = side_by_side(entries.chunks(share).collect(), |part| {
            let views = part.iter().map(|entry| view(*entry, depth, buffer));
            views.map(|([a, b], len)| ([a ^ sample[0], b ^ sample[1]], len)).fold(([0, 0], 0), widest)
        })
        .into_iter()
        .fold(([0, 0], 0), widest);
        let differing: Vec<usize> = (0..VIEW).filter(|at| bytes_of(differences)[*at] != 0).collect();
        if differing.is_empty() {
            // Entries come in order of their handles, so equal keys are sorted already.
            depth = (longest > VIEW).then_some(depth + VIEW)?;
            continue;
        }
        // A place that is not needed repeats the first, which changes no order.
        let places: [usize; PACKED] = std::array::from_fn(|at| *differing.get(at).unwrap_or(&differing[0]) % VIEW);
        side_by_side(entries.chunks_mut(share).collect(), |part| {
            part.iter_mut().for_each(|entry| pack(entry, &places, depth, buffer))
        });
        side_by_side(partition(entries, workers), <[SortEntry]>::sort_unstable);
        return differing.get(PACKED).map(|unused| depth + unused).or((longest > VIEW).then_some(depth + VIEW));
    }
}

/// The next bytes of a key, and how many it has left.
type View = ([u128; 2], usize);

#[inline(always)]
fn view(entry: SortEntry, depth: usize, buffer: &SortBuffer) -> View {
    let (keys, index) = buffer.keys_of(handle(entry));
    let (first, len) = keys.prefix(index, depth);
    ([first, if len > PREFIX_LEN { keys.prefix(index, depth + PREFIX_LEN).0 } else { 0 }], len)
}

#[inline]
fn widest(a: View, b: View) -> View {
    ([a.0[0] | b.0[0], a.0[1] | b.0[1]], a.1.max(b.1))
}

#[inline]
fn bytes_of([first, second]: [u128; 2]) -> [u8; VIEW] {
    let mut bytes = [0; VIEW];
    bytes[..PREFIX_LEN].copy_from_slice(&first.to_be_bytes());
    bytes[PREFIX_LEN..].copy_from_slice(&second.to_be_bytes());
    bytes
}

#[inline]
fn pack(entry: &mut SortEntry, places: &[usize; PACKED], depth: usize, buffer: &SortBuffer) {
    let bytes = bytes_of(view(*entry, depth, buffer).0);
    let join = |places: &[usize]| places.iter().fold(0u64, |word, at| word << 8 | u64::from(bytes[at % VIEW]));
    *entry = u128::from(join(&places[..8])) << 64 | u128::from(join(&places[8..]) << HANDLE_BITS | handle(*entry));
}

/// Cuts entries into parts, each of which is wholly below the next.
fn partition(entries: &mut [SortEntry], parts: usize) -> Vec<&mut [SortEntry]> {
    let mut pieces = vec![(entries, parts)];
    while pieces.len() < parts {
        let halves = side_by_side(pieces, |(entries, parts)| {
            if parts == 1 {
                return vec![(entries, 1)];
            }
            let middle = entries.len() / parts * (parts / 2);
            entries.select_nth_unstable(middle);
            let (low, high) = entries.split_at_mut(middle);
            vec![(low, parts / 2), (high, parts - parts / 2)]
        });
        pieces = halves.into_iter().flatten().collect();
    }
    pieces.into_iter().map(|(entries, _)| entries).collect()
}

fn split_between_ties(mut entries: &mut [SortEntry], parts: usize) -> Vec<&mut [SortEntry]> {
    let share = entries.len().div_ceil(parts);
    let next = || {
        let last = *entries.get(share - 1).or(entries.last())?;
        entries.split_off_mut(..entries.partition_point(|entry| *entry <= last || is_tie(entry, &last)))
    };
    std::iter::from_fn(next).collect()
}

/// Does the work on each part, with a thread for each if threads can be had. The results come in any order.
fn side_by_side<P: Send, R: Send>(parts: Vec<P>, work: impl Fn(P) -> R + Sync) -> Vec<R> {
    if parts.len() <= 1 {
        return parts.into_iter().map(work).collect();
    }
    let (helpers, parts, results) = (parts.len() - 1, Mutex::new(parts), Mutex::new(Vec::new()));
    let run = || {
        while let Some(part) = parts.lock().ok().and_then(|mut parts| parts.pop()) {
            let result = work(part);
            results.lock().into_iter().zip([result]).for_each(|(mut results, result)| results.push(result));
        }
    };
    std::thread::scope(|scope| {
        (0..helpers).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, run)));
        run();
    });
    results.into_inner().unwrap_or_default()
}
