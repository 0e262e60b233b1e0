//! Many short byte strings in one allocation.

/// How many bytes of a key are kept beside its index. A time or a number fits whole.
pub(crate) const PREFIX_LEN: usize = 16;

/// The first bytes of a key, padded with zeros, as a number that compares as they do.
#[inline]
pub(crate) fn prefix(key: &[u8]) -> u128 {
    let mut bytes = [0; PREFIX_LEN];
    let len = key.len().min(PREFIX_LEN);
    bytes[..len].copy_from_slice(&key[..len]);
    u128::from_be_bytes(bytes)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    /// The item being written goes straight onto the end.
    pub bytes: Vec<u8>,
    ends: Vec<u32>,
}

impl Column {
    pub fn with_capacity(items: usize, bytes: usize) -> Column {
        Column { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(items) }
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Ends the item being written.
    #[inline]
    pub fn seal(&mut self) {
        self.ends.push(self.bytes.len() as u32);
    }

    pub fn push(&mut self, item: &[u8]) {
        self.bytes.extend_from_slice(item);
        self.seal();
    }

    /// Makes item `index`, the last, an empty one, however much of it has been written.
    pub fn blank(&mut self, index: usize) {
        self.ends.truncate(index);
        self.bytes.truncate(self.ends.last().map_or(0, |end| *end as usize));
        self.seal();
    }

    #[inline]
    fn bounds(&self, index: usize) -> (usize, usize) {
        let start = self.ends.get(index.wrapping_sub(1)).map_or(0, |end| *end as usize);
        (start, self.ends.get(index).map_or(start, |end| *end as usize))
    }

    /// A column that nothing was written to has only empty items.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let (start, end) = self.bounds(index);
        &self.bytes[start..end]
    }

    /// The [`prefix`] of what is left of an item after `skip` bytes, and how many bytes that is.
    #[inline]
    pub fn prefix(&self, index: usize, skip: usize) -> (u128, usize) {
        let (start, end) = self.bounds(index);
        let start = (start + skip).min(end);
        let len = end - start;
        // One wide load and a mask beat a copy of variable length.
        match self.bytes[start..].first_chunk::<PREFIX_LEN>() {
            Some(chunk) if len < PREFIX_LEN => (u128::from_be_bytes(*chunk) & !(u128::MAX >> (8 * len)), len),
            Some(chunk) => (u128::from_be_bytes(*chunk), len),
            None => (prefix(&self.bytes[start..end]), len),
        }
    }

    /// Gives back room that is far more than the items need.
    pub fn tighten(&mut self) {
        if self.bytes.len() < self.bytes.capacity() / 4 * 3 {
            *self = self.clone();
        }
    }

    pub fn footprint(&self) -> usize {
        self.bytes.capacity() + self.ends.capacity() * size_of::<u32>()
    }
}
