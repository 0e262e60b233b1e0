//! The fast ways to pick fields, held against the plain one.

use fearless_simd::Level;

use super::Index;
use crate::event::{Batch, Field, Picker, Selector};

/// Each set of vector instructions that this processor has.
pub(crate) fn levels() -> Vec<Level> {
    let best = Level::new();
    #[cfg(target_arch = "x86_64")]
    let lesser =
        [best.as_sse2().map(Level::Sse2), best.as_sse4_2().map(Level::Sse4_2), best.as_avx2().map(Level::Avx2)];
    #[cfg(not(target_arch = "x86_64"))]
    let lesser = [None];
    lesser.into_iter().flatten().chain([best]).collect()
}

/// The events, and after them enough that the widest vector can be loaded anywhere in them.
pub(crate) fn padded_batch(events: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Batch {
    let mut batch = Batch::new();
    events.into_iter().for_each(|event| batch.push_json(event));
    batch.data.extend(b"1}]\"}".repeat(13));
    batch
}

pub(crate) fn check_picker(batch: &Batch, selector: &Selector) {
    for level in levels() {
        let (mut picker, mut count) = (Picker::new(batch, selector, level), 0);
        while let Some(stride) = picker.advance() {
            for index in stride {
                let (event, mut fields) = (batch.event(index), vec![Field::Missing; selector.paths.len()]);
                let wanted = event.pick(selector, &mut fields).ok().map(|()| &fields[..]);
                let found = picker.check(index).ok().map(|()| picker.row(index));
                assert_eq!((count, found), (index, wanted), "{level:?}: {}", event.bytes.escape_ascii());
                count += 1;
            }
        }
        assert_eq!(count, batch.len());
        check_index(batch, selector, level);
    }
}

/// Tries each event alone, and with the next, which moves that against the chunks. Gives how many were accepted alone.
pub(crate) fn check_index(batch: &Batch, selector: &Selector, level: Level) -> usize {
    let (Some(mut index), row_len) = (Index::new(selector, level), selector.paths.len()) else { return 0 };
    let mut accepts = |events: std::ops::Range<usize>| {
        let (mut found, mut wanted) = (vec![Field::Missing; events.len() * row_len], vec![Field::Missing; row_len]);
        let is_accepted = index.pick(&batch.data, &batch.spans[events.clone()], &mut found);
        for (row, event) in events.map(|at| batch.event(at)).enumerate().filter(|_| is_accepted) {
            let wanted = event.pick(selector, &mut wanted).ok().map(|()| &wanted[..]);
            assert_eq!(Some(&found[row * row_len..][..row_len]), wanted, "{level:?}: {}", event.bytes.escape_ascii());
        }
        is_accepted
    };
    (1..batch.len()).for_each(|second| _ = accepts(second - 1..second + 1));
    (0..batch.len()).filter(|at| accepts(*at..at + 1)).count()
}
