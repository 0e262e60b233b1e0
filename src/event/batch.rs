//! Events side by side in one block of memory.

use std::any::Any;

use super::blocks::BLOCK_SIZE;
use super::record::{Attributes, Record};
use super::{BlockPool, Context, Contexts, Event, JSON, Origin, Positions, RECORD};

/// Where one event lies in its block.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Span {
    pub start: u32,
    pub len: u32,
    pub origin: Origin,
}

impl Span {
    #[inline]
    pub fn new(event: std::ops::Range<usize>, origin: Origin) -> Span {
        Span { start: event.start as u32, len: event.len() as u32, origin }
    }
}

/// A run of events, in order. A batch holds less than 4 GiB.
#[derive(Debug, Default)]
pub struct Batch {
    pub(crate) data: Vec<u8>,
    pub(crate) spans: Vec<Span>,
    pub(crate) contexts: Contexts,
    /// False if `data` is exactly the events' text, each with its line end, so that a sink can write it as it is.
    scattered: bool,
    /// What a transform worked out ahead of time, on another thread.
    pub(crate) prepared: Option<Box<dyn Any + Send + Sync>>,
    /// Where its events lie in their file, if the first transform has asked for that.
    pub(crate) positions: Option<Box<Positions>>,
    /// Where its block comes from, and goes back to.
    pub(crate) pool: Option<BlockPool>,
}

impl Batch {
    /// A batch with no events.
    pub fn new() -> Batch {
        Batch::default()
    }

    pub(crate) fn in_pool(pool: Option<&BlockPool>) -> Batch {
        let mut batch = Batch::new();
        batch.pool = pool.cloned();
        batch
    }

    pub(crate) fn with_capacity(events: usize, bytes: usize) -> Batch {
        let (data, spans) = (Vec::with_capacity(bytes), Vec::with_capacity(events));
        Batch {
            data,
            spans,
            contexts: Contexts::default(),
            scattered: false,
            prepared: None,
            positions: None,
            pool: None,
        }
    }

    /// A batch of the events that `spans` mark in `data`, which is not copied.
    pub(crate) fn from_spans(data: Vec<u8>, spans: Vec<Span>, contexts: Contexts) -> Batch {
        Batch { data, spans, contexts, scattered: true, prepared: None, positions: None, pool: None }
    }

    /// The number of events.
    pub fn len(&self) -> usize {
        self.spans.len()
    }

    /// Whether there are no events.
    pub fn is_empty(&self) -> bool {
        self.spans.is_empty()
    }

    /// The events, in order.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = Event<'_>> {
        (0..self.len()).map(|index| self.event(index))
    }

    /// Appends an event given as one line of JSON, without its line end. The transform that reads it checks it.
    pub fn push_json(&mut self, json: impl AsRef<[u8]>) {
        self.push(Event::from_json(json.as_ref()));
    }

    /// Appends a record. Transforms that change an event change its value, and keep its other parts.
    pub fn push_record(&mut self, record: Record<'_>) {
        self.push_with_attributes(record, None, None);
    }

    pub(crate) fn push_with_attributes(
        &mut self,
        record: Record<'_>,
        attributes: Option<Attributes<'_>>,
        context: Option<&Context>,
    ) {
        let parts = [record.key.unwrap_or_default(), record.value, attributes.unwrap_or_default().headers];
        let size = Record::FRAMING + parts.iter().map(|part| part.len()).sum::<usize>();
        if self.data.capacity() - self.data.len() < size {
            self.grow(size);
        }
        (self.prepared, self.positions) = (None, None);
        self.scattered = true;
        let start = self.data.len();
        record.write(attributes, &mut self.data);
        let len = (self.data.len() - start) as u32;
        let origin = self.contexts.admit(Event { bytes: &[], origin: Origin::new(RECORD, 0), context });
        self.spans.push(Span { start: start as u32, len, origin });
    }

    /// Appends a copy of an event.
    #[inline(always)]
    pub fn push(&mut self, event: Event<'_>) {
        if self.data.capacity() - self.data.len() <= event.bytes.len() {
            self.grow(event.bytes.len() + 1);
        }
        let origin = self.contexts.admit(event);
        (self.prepared, self.positions) = (None, None);
        self.scattered |= event.origin.encoding() != JSON;
        self.spans.push(Span { start: self.data.len() as u32, len: event.bytes.len() as u32, origin });
        self.data.extend_from_slice(event.bytes);
        self.data.push(b'\n');
    }

    /// Goes straight to a whole block once the batch is not tiny, which saves the copies of doubling.
    #[cold]
    fn grow(&mut self, more: usize) {
        let needed = self.data.len() + more;
        if (4096..BLOCK_SIZE).contains(&needed) {
            let mut block = self.pool.as_ref().map_or_else(|| Vec::with_capacity(BLOCK_SIZE), BlockPool::take);
            block.extend_from_slice(&self.data);
            self.data = block;
        } else {
            self.data.reserve(more);
        }
    }

    #[inline]
    pub(crate) fn event(&self, index: usize) -> Event<'_> {
        let span = self.spans[index];
        let bytes = &self.data[span.start as usize..][..span.len as usize];
        self.contexts.event(bytes, span.origin)
    }

    /// Whether the batch is as large as one should be. It leaves room, so that the last event seldom outgrows the block.
    /// Contexts count a little, so that a few small events cannot keep much memory alive in a queue.
    #[inline]
    pub(crate) fn is_full(&self) -> bool {
        self.data.len() + self.contexts.shared_footprint() / 4 >= BLOCK_SIZE - BLOCK_SIZE / 16
    }

    pub(crate) fn has_records(&self) -> bool {
        self.spans.iter().any(|span| span.origin.encoding() == RECORD)
    }

    /// The events as lines of text, if they lie in memory like that already.
    pub(crate) fn as_lines(&self) -> Option<&[u8]> {
        (!self.scattered).then_some(&self.data)
    }

    /// The memory that the batch keeps alive.
    pub(crate) fn footprint(&self) -> usize {
        self.own_footprint() + self.contexts.shared_footprint()
    }

    /// The part of that which it shares with no other batch.
    pub(crate) fn own_footprint(&self) -> usize {
        self.data.capacity() + self.spans.capacity() * size_of::<Span>() + self.contexts.own_footprint()
    }

    /// Whether the [full sizes](Event::full_size) of its events are within `limit` in all.
    pub(crate) fn is_within(&self, limit: usize) -> bool {
        let largest = self.contexts.all().iter().map(Context::footprint).max().unwrap_or(0);
        let add = |sum: usize, event: Event<'_>| Some(sum + event.full_size()).filter(|sum| *sum <= limit);
        self.data.len().saturating_add(largest.saturating_mul(self.len())) <= limit
            || self.iter().try_fold(0, add).is_some()
    }

    /// Gives back memory that is far more than the events need. It copies, since an allocator need not shrink in place.
    pub(crate) fn tighten(&mut self) {
        if self.data.len() < self.data.capacity() / 4 * 3 {
            let exact = self.data.clone();
            self.replace_block(exact);
        }
        if self.spans.len() < self.spans.capacity() / 4 * 3 {
            self.spans = self.spans.clone();
        }
    }

    fn replace_block(&mut self, block: Vec<u8>) {
        let old = std::mem::replace(&mut self.data, block);
        if let Some(pool) = &self.pool {
            pool.recycle(old);
        }
    }
}

impl Drop for Batch {
    fn drop(&mut self) {
        self.replace_block(Vec::new());
    }
}

impl<'a> FromIterator<Event<'a>> for Batch {
    fn from_iter<I: IntoIterator<Item = Event<'a>>>(events: I) -> Batch {
        let mut batch = Batch::new();
        events.into_iter().for_each(|event| batch.push(event));
        batch
    }
}
