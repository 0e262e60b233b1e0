//! A batch on disk: where its events lie, their contexts, and then its block as it is in memory.

use std::io::{self, Read, Write};
use std::mem::take;

use super::binary::{Get, Put, damaged};
use super::{Batch, Context, Contexts, LoadEncoding, Origin, Span};

const SPAN_SIZE: usize = 16;

/// How many contexts are stored with these spans.
fn slots(spans: &[Span]) -> usize {
    spans.iter().map(|span| span.origin.slot()).max().unwrap_or(0)
}

impl Batch {
    /// All of the stored batch but the bytes of its block, which follow.
    pub(crate) fn index(&self) -> io::Result<Vec<u8>> {
        let mut index = Vec::with_capacity(self.len() * SPAN_SIZE + 64);
        index.put_len(self.len() * SPAN_SIZE)?;
        for span in &self.spans {
            index.put_u128(u128::from(span.start) | u128::from(span.len) << 32 | u128::from(span.origin.0) << 64)?;
        }
        self.contexts.all().iter().take(slots(&self.spans)).try_for_each(|context| context.save(&mut index))?;
        index.put_len(self.data.len()).map(|()| index)
    }

    pub(crate) fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        out.write_all(&self.index()?).and_then(|()| out.write_all(&self.data))
    }

    pub(crate) fn get(from: &mut dyn Read, load: LoadEncoding) -> io::Result<Batch> {
        let index = from.get_bytes()?;
        let spans = index.as_chunks::<SPAN_SIZE>().0.iter().map(|span| u128::from_le_bytes(*span));
        let mut spans: Vec<Span> = spans
            .map(|span| Span { start: span as u32, len: (span >> 32) as u32, origin: Origin((span >> 64) as u64) })
            .collect();
        let mut contexts = Contexts::default();
        for _ in 0..slots(&spans) {
            contexts.push(Context::load(from, load)?);
        }
        let data = from.get_bytes()?;
        for span in &mut spans {
            span.origin = contexts.check(span.origin, load)?;
            if u64::from(span.start) + u64::from(span.len) > data.len() as u64 {
                return Err(damaged("an event lies outside its batch"));
            }
        }
        Ok(Batch::from_spans(data, spans, contexts))
    }

    /// About how many bytes [`Batch::put`] writes.
    pub(crate) fn stored_size(&self) -> usize {
        self.data.len() + self.len() * SPAN_SIZE + self.contexts.shared_footprint()
    }

    /// Makes it as it would be if it were read back, so that a transform cannot tell it from its replay: it has no spare capacity,
    /// and its contexts are the shared ones.
    pub(crate) fn into_stored(mut self) -> io::Result<Batch> {
        self.data.shrink_to_fit();
        self.spans.shrink_to_fit();
        let mut contexts = Contexts::default();
        for context in self.contexts.all().iter().take(slots(&self.spans)) {
            contexts.push(context.shared()?);
        }
        Ok(Batch::from_spans(take(&mut self.data), take(&mut self.spans), contexts))
    }
}
