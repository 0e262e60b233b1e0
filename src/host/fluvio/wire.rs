//! The bytes of Fluvio's records, read and written in place. The SmartModule compiles this file too.

/// A record as it lies in a batch.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct WireRecord<'a> {
    /// Milliseconds after the batch's time.
    pub time_delta: i64,
    pub key: Option<&'a [u8]>,
    pub value: &'a [u8],
}

/// The size of the count before a batch's records.
pub const COUNT_SIZE: usize = 4;

/// Splits a count and that many records. `None` if the bytes are anything else.
pub fn entries(bytes: &[u8]) -> Option<Vec<WireRecord<'_>>> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    let count = u32::from_be_bytes(*count) as usize;
    let mut entries = Vec::with_capacity(count.min(rest.len() / 7));
    for _ in 0..count {
        let mut body = take_sized(&mut rest)?;
        let _attributes = body.split_off_first()?;
        let time_delta = take_varint(&mut body)?;
        let _offset_delta = take_varint(&mut body)?;
        let key = match body.split_off_first()? {
            0 => None,
            _ => Some(take_sized(&mut body)?),
        };
        entries.push(WireRecord { time_delta, key, value: take_sized(&mut body)? });
    }
    Some(entries)
}

impl WireRecord<'_> {
    /// An upper bound on what [`WireRecord::write`] appends.
    pub fn size(&self) -> usize {
        const FRAMING: usize = 28;
        FRAMING + self.key.map_or(0, <[u8]>::len) + self.value.len()
    }

    /// Appends the record at `index` of its batch. Fluvio's own writer garbles a time delta beyond 32 bits.
    pub fn write(&self, index: u32, out: &mut Vec<u8>) {
        const ATTRIBUTES: u8 = 0;
        const NO_HEADERS: u8 = 0;
        let sized = |bytes: &[u8]| varint_size(bytes.len() as i64) + bytes.len();
        let deltas = varint_size(self.time_delta) + varint_size(index.into());
        put_varint((3 + deltas + self.key.map_or(0, sized) + sized(self.value)) as i64, out);
        out.push(ATTRIBUTES);
        put_varint(self.time_delta, out);
        put_varint(index.into(), out);
        out.push(self.key.is_some().into());
        for bytes in self.key.into_iter().chain([self.value]) {
            put_varint(bytes.len() as i64, out);
            out.extend_from_slice(bytes);
        }
        out.push(NO_HEADERS);
    }

    /// Nanoseconds since the epoch, given the batch's time. As in Fluvio's consumer, a batch at or before 0 has none.
    pub fn time(&self, batch_time: i64) -> Option<i128> {
        (batch_time > 0).then(|| i128::from(batch_time.saturating_add(self.time_delta)) * MILLISECOND)
    }
}

/// In nanoseconds.
pub const MILLISECOND: i128 = 1_000_000;

fn take_sized<'a>(bytes: &mut &'a [u8]) -> Option<&'a [u8]> {
    let len = usize::try_from(take_varint(bytes)?).ok()?;
    bytes.split_off(..len)
}

fn take_varint(bytes: &mut &[u8]) -> Option<i64> {
    let mut zigzag = 0u64;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        zigzag |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64));
        }
    }
    None
}

fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

fn varint_size(value: i64) -> usize {
    (zigzag(value) | 1).ilog2() as usize / 7 + 1
}

fn put_varint(value: i64, out: &mut Vec<u8>) {
    let mut rest = zigzag(value);
    while rest >= 0x80 {
        out.push(rest as u8 | 0x80);
        rest >>= 7;
    }
    out.push(rest as u8);
}
