//! How far a partition has been read, and how to tell that it is still the log that was read.

/// The end of a batch that was read.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Mark {
    /// The offset after the batch.
    pub end: i64,
    pub crc: u32,
}

/// An offset alone does not say where to resume: a topic can be made anew, and a broker can lose the tail that it never
/// synced, and other records then get the same offsets. So there are marks to compare, dense near the end and sparse
/// further back, and reading resumes at the last one that the log still has.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Checkpoint {
    /// The offset to read next. `None` before the partition's first offset is known.
    pub next: Option<i64>,
    /// Oldest first.
    marks: Vec<Mark>,
}

const MARK_SIZE: usize = 12;

impl Checkpoint {
    pub fn last_mark(&self) -> Option<Mark> {
        self.marks.last().copied()
    }

    pub fn advance(&mut self, mark: Mark) {
        self.next = Some(mark.end);
        self.marks.push(mark);
        // A mark goes once its neighbours are nearer to each other than to the end, which leaves O(log n) of them.
        for index in (1..self.marks.len() - 1).rev() {
            let (before, after) = (self.marks[index - 1].end, self.marks[index + 1].end);
            if after - before <= mark.end - after {
                self.marks.remove(index);
            }
        }
    }

    /// Goes back to the mark before the last, or to wherever the partition starts.
    pub fn retreat(&mut self) {
        self.marks.pop();
        self.next = self.last_mark().map(|mark| mark.end);
    }

    pub fn restart_at(&mut self, offset: i64) {
        *self = Checkpoint { next: Some(offset), marks: Vec::new() };
    }

    /// The next offset or -1, then each mark's end and CRC, little-endian.
    pub fn to_bytes(&self) -> Vec<u8> {
        let mut bytes = self.next.unwrap_or(-1).to_le_bytes().to_vec();
        for mark in &self.marks {
            bytes.extend(mark.end.to_le_bytes());
            bytes.extend(mark.crc.to_le_bytes());
        }
        bytes
    }

    pub fn from_bytes(bytes: &[u8]) -> Option<Checkpoint> {
        let (next, marks) = bytes.split_first_chunk()?;
        let marks = marks.chunks(MARK_SIZE).map(|mark| {
            let (end, crc) = mark.split_first_chunk()?;
            Some(Mark { end: i64::from_le_bytes(*end), crc: u32::from_le_bytes(crc.try_into().ok()?) })
        });
        let next = Some(i64::from_le_bytes(*next)).filter(|next| *next >= 0);
        Some(Checkpoint { next, marks: marks.collect::<Option<_>>()? })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const STEP: i64 = 10;
    const END: i64 = 1_000_000;

    fn after_many_batches() -> Checkpoint {
        let mut checkpoint = Checkpoint::default();
        (1..=END / STEP).for_each(|batch| checkpoint.advance(Mark { end: batch * STEP, crc: batch as u32 }));
        checkpoint
    }

    #[test]
    fn it_stays_small_and_survives_the_journal() {
        let checkpoint = after_many_batches();
        let bytes = checkpoint.to_bytes();
        assert!(bytes.len() < 500, "{} bytes", bytes.len());
        assert_eq!(Checkpoint::from_bytes(&bytes), Some(checkpoint));
        assert_eq!(Checkpoint::from_bytes(&bytes[..bytes.len() - 1]), None);
        assert_eq!(Checkpoint::from_bytes(&Checkpoint::default().to_bytes()), Some(Checkpoint::default()));
    }

    #[test]
    fn a_lost_tail_repeats_no_more_than_its_own_length() {
        for lost in [STEP, 7 * STEP, 1000, 54_320, END / 2] {
            let mut checkpoint = after_many_batches();
            while checkpoint.next > Some(END - lost) {
                checkpoint.retreat();
            }
            let repeated = END - lost - checkpoint.next.unwrap();
            assert!(repeated <= lost, "{repeated} repeated for {lost} lost");
        }
    }
}
