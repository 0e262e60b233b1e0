//! What the engine and a module say to each other. Numbers are big-endian, and a string follows its 16-bit length.

use crate::wire::{COUNT_SIZE, WireRecord};

/// The first version of the protocol whose input ends with the batch's time.
const VERSION_WITH_TIMES: u32 = 22;

/// One stored batch.
#[derive(Clone, Copy, PartialEq)]
pub struct Input<'a> {
    pub base_offset: i64,
    pub time: i64,
    pub records: &'a [u8],
}

impl<'a> Input<'a> {
    pub fn read(bytes: &'a [u8], version: u32) -> Option<Input<'a>> {
        let (base_offset, rest) = bytes.split_first_chunk()?;
        let (len, rest) = rest.split_first_chunk()?;
        let (records, rest) = rest.split_at_checked(u32::from_be_bytes(*len) as usize)?;
        let time = if version >= VERSION_WITH_TIMES { i64::from_be_bytes(*rest.last_chunk()?) } else { -1 };
        Some(Input { base_offset: i64::from_be_bytes(*base_offset), time, records })
    }
}

/// The names and values given at the start.
pub fn read_params(bytes: &[u8]) -> Option<Vec<(&str, &str)>> {
    let (count, mut rest) = bytes.split_first_chunk()?;
    (0..u16::from_be_bytes(*count)).map(|_| Some((take_string(&mut rest)?, take_string(&mut rest)?))).collect()
}

/// The answer to a start that failed.
pub fn refusal(reason: &str) -> Vec<u8> {
    let mut bytes = Vec::new();
    put_message(reason, &mut bytes);
    bytes
}

/// The records of one call's answer.
pub struct Answer {
    bytes: Vec<u8>,
    count: u32,
}

/// Why the module has stopped, and at which batch.
pub struct Failure {
    pub reason: String,
    pub offset: i64,
}

impl Answer {
    /// An empty answer in the memory of an earlier one.
    pub fn reusing(mut bytes: Vec<u8>) -> Answer {
        bytes.clear();
        bytes.resize(COUNT_SIZE, 0);
        Answer { bytes, count: 0 }
    }

    /// What the broker compares with the consumer's `max_bytes`.
    pub fn size(&self) -> usize {
        self.bytes.len()
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn push(&mut self, entry: WireRecord<'_>) {
        entry.write(self.count, &mut self.bytes);
        self.count += 1;
    }

    pub fn seal(mut self, failure: Option<&Failure>) -> Vec<u8> {
        const KIND_ARRAY_MAP: u8 = 2;
        const NO_KEY_AND_NO_VALUE: [u8; 2] = [0, 0];
        self.bytes[..COUNT_SIZE].copy_from_slice(&self.count.to_be_bytes());
        self.bytes.push(failure.is_some().into());
        if let Some(failure) = failure {
            put_message(&failure.reason, &mut self.bytes);
            self.bytes.extend(failure.offset.to_be_bytes());
            self.bytes.push(KIND_ARRAY_MAP);
            self.bytes.extend(NO_KEY_AND_NO_VALUE);
        }
        self.bytes
    }
}

fn take_string<'a>(bytes: &mut &'a [u8]) -> Option<&'a str> {
    let (len, rest) = bytes.split_first_chunk()?;
    let (text, rest) = rest.split_at_checked(usize::try_from(i16::from_be_bytes(*len)).ok()?)?;
    *bytes = rest;
    str::from_utf8(text).ok()
}

fn put_message(text: &str, out: &mut Vec<u8>) {
    // The broker adds words of its own, and the whole must still fit a 16-bit length.
    const LONGEST: usize = 16 << 10;
    let text = format!("streamsort: {}", &text[..text.floor_char_boundary(LONGEST)]);
    out.extend((text.len() as u16).to_be_bytes());
    out.extend(text.as_bytes());
}
