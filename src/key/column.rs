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
    /// Empty while all items are `width` long, as times and numbers are. That saves memory, and a cache miss.
    ends: Vec<u32>,
    width: usize,
    len: usize,
}

impl Column {
    pub fn with_capacity(bytes: usize) -> Column {
        Column { bytes: Vec::with_capacity(bytes), ..Column::default() }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    /// Ends the item being written.
    #[inline(always)]
    pub fn seal(&mut self) {
        self.len += 1;
        if !self.ends.is_empty() {
            self.ends.push(self.bytes.len() as u32);
        } else if self.bytes.len() != self.len * self.width {
            self.change_width();
        }
    }

    #[cold]
    fn change_width(&mut self) {
        if self.len == 1 {
            self.width = self.bytes.len();
        } else {
            self.ends =
                (1..self.len).map(|items| items * self.width).chain([self.bytes.len()]).map(|end| end as u32).collect();
        }
    }

    pub fn push(&mut self, item: &[u8]) {
        self.bytes.extend_from_slice(item);
        self.seal();
    }

    /// Adds the last item once more.
    pub fn repeat_last(&mut self) {
        let (start, end) = self.bounds(self.len.saturating_sub(1));
        self.bytes.extend_from_within(start..end);
        self.seal();
    }

    /// Makes item `index`, the last, an empty one, however much of it has been written.
    pub fn blank(&mut self, index: usize) {
        self.bytes.truncate(index.checked_sub(1).map_or(0, |last| self.bounds(last).1));
        self.ends.truncate(index);
        self.len = index;
        self.seal();
    }

    #[inline(always)]
    fn bounds(&self, index: usize) -> (usize, usize) {
        match self.ends.get(index) {
            Some(end) => (self.ends.get(index.wrapping_sub(1)).map_or(0, |start| *start as usize), *end as usize),
            None => (index * self.width, (index + 1) * self.width),
        }
    }

    /// A column that nothing was written to has only empty items.
    #[inline]
    pub fn get(&self, index: usize) -> &[u8] {
        let (start, end) = self.bounds(index);
        &self.bytes[start..end]
    }

    pub fn get_mut(&mut self, index: usize) -> &mut [u8] {
        let (start, end) = self.bounds(index);
        &mut self.bytes[start..end]
    }

    /// The [`prefix`] of what is left of an item after `skip` bytes, and how many bytes that is.
    #[inline(always)]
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
        if self.bytes.len() + self.ends.len() * size_of::<u32>() < self.footprint() / 8 * 7 {
            *self = self.clone();
        }
    }

    pub fn footprint(&self) -> usize {
        self.bytes.capacity() + self.ends.capacity() * size_of::<u32>()
    }
}
