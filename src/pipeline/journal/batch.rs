//! A batch on disk: where its events lie, then its block as it is in memory.

use std::io::{self, Read, Write};

use crate::event::{Batch, Origin, Span};
use crate::state::{Get, Put, damaged};

const SPAN_SIZE: usize = 16;

/// All of a stored batch but the bytes of its block, which follow.
pub(super) fn index(batch: &Batch) -> Vec<u8> {
    let mut index = Vec::with_capacity(batch.len() * SPAN_SIZE + 16);
    index.extend(((batch.len() * SPAN_SIZE) as u64).to_le_bytes());
    for span in &batch.spans {
        index.extend(
            (u128::from(span.start) | u128::from(span.len) << 32 | u128::from(span.origin.0) << 64).to_le_bytes(),
        );
    }
    index.extend((batch.data.len() as u64).to_le_bytes());
    index
}

pub(super) fn put(out: &mut dyn Write, batch: &Batch) -> io::Result<()> {
    out.write_all(&index(batch))?;
    out.write_all(&batch.data)
}

pub(super) fn get(from: &mut dyn Read) -> io::Result<Batch> {
    let (index, data) = (from.get_bytes()?, from.get_bytes()?);
    let spans = index.as_chunks::<SPAN_SIZE>().0.iter().map(|span| u128::from_le_bytes(*span));
    let spans: Vec<Span> = spans
        .map(|span| Span { start: span as u32, len: (span >> 32) as u32, origin: Origin((span >> 64) as u64) })
        .collect();
    if spans.iter().any(|span| u64::from(span.start) + u64::from(span.len) > data.len() as u64) {
        return Err(damaged("an event lies outside its batch"));
    }
    Ok(Batch::from_spans(data, spans, None))
}

/// Strips a batch of all that the journal does not keep, spare capacity included, so that a transform cannot tell it from its replay.
pub(super) fn as_stored(mut batch: Batch) -> Batch {
    batch.data.shrink_to_fit();
    batch.spans.shrink_to_fit();
    Batch::from_spans(std::mem::take(&mut batch.data), std::mem::take(&mut batch.spans), None)
}

/// A count, then that many items. The count is not trusted with an allocation.
pub(super) fn get_list<T>(
    from: &mut dyn Read,
    mut item: impl FnMut(&mut dyn Read) -> io::Result<T>,
) -> io::Result<Vec<T>> {
    (0..from.get_u64()?).map(|_| item(from)).collect()
}

pub(super) fn put_optional_bytes(out: &mut dyn Write, bytes: Option<&[u8]>) -> io::Result<()> {
    out.put_flag(bytes.is_some())?;
    bytes.map_or(Ok(()), |bytes| out.put_bytes(bytes))
}

pub(super) fn get_optional_bytes(from: &mut dyn Read) -> io::Result<Option<Vec<u8>>> {
    from.get_flag()?.then(|| from.get_bytes()).transpose()
}

pub(super) fn get_text(from: &mut dyn Read) -> io::Result<String> {
    String::from_utf8(from.get_bytes()?).map_err(|_| damaged("a text is not UTF-8"))
}

/// A count of events or bytes, small enough that sums of them cannot overflow.
pub(super) fn get_count(from: &mut dyn Read) -> io::Result<u64> {
    Some(from.get_u64()?).filter(|count| *count < 1 << 62).ok_or_else(|| damaged("a count is out of range"))
}
