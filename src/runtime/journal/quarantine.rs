//! Finds an event that kills the process, as one does for which a program takes all memory.
//!
//! Such an event is in the log, so every replay would die of it too. A start leaves a note while it replays. One that finds
//! the note first tries each event on its own, on transforms that are thrown away, and notes which. An event at which two
//! starts in a row have died is left out. The note is never synced: only the process dies, and a lost note costs one more start.

use async_trait::async_trait;

use super::disk::Disk;
use super::file::{FIRST_FRAME, FrameFile};
use super::step::Step;
use crate::error::Result;
use crate::event::Batch;
use crate::event::binary::Get;
use crate::transform::{Output, Port, Transform};

const NOTE: &str = "replaying";

/// The offset of a step in the log, and the index of an event in it.
type Place = (u64, u64);

const NOWHERE: Place = (0, 0);

#[derive(Default)]
pub(super) struct Quarantine {
    note: Option<FrameFile>,
    /// Whether the last start died in its replay.
    pub is_wary: bool,
    /// The event at which it died, if it was trying them.
    suspect: Place,
    culprits: Vec<Place>,
}

impl Quarantine {
    pub fn open(disk: &dyn Disk) -> Quarantine {
        let read = || {
            let (note, mut payload) = (FrameFile::open(disk, NOTE).ok()?, Vec::new());
            note.read(FIRST_FRAME, &mut payload).ok()??;
            let places = (&payload[..]).get_list(|from| Ok((from.get_u64()?, from.get_u64()?))).ok()?;
            let [suspect, last, culprits @ ..] = &places[..] else { return None };
            let mut culprits = culprits.to_vec();
            culprits.extend(Some(*last).filter(|last| last == suspect && *last != NOWHERE));
            Some(Quarantine { note: Some(note), is_wary: true, suspect: *last, culprits })
        };
        read().unwrap_or_default()
    }

    pub fn has_culprits(&self) -> bool {
        !self.culprits.is_empty()
    }

    /// Notes that a replay is under way. A disk that is too full for the note must not stop the replay.
    pub fn begin(&mut self, disk: &dyn Disk) {
        if self.note.is_none() {
            self.note = FrameFile::create(disk, NOTE, |file| file.append(&[&self.encode(NOWHERE)])).ok();
        }
        self.mark(NOWHERE);
    }

    fn mark(&self, place: Place) {
        self.note.iter().for_each(|note| drop(note.write(FIRST_FRAME, &[&self.encode(place)])));
    }

    fn encode(&self, place: Place) -> Vec<u8> {
        let suspect = if self.culprits.contains(&self.suspect) { NOWHERE } else { self.suspect };
        let places = [&[suspect, place], &self.culprits[..]].concat();
        let numbers = places.iter().flat_map(|(offset, index)| [*offset, *index]);
        [places.len() as u64].into_iter().chain(numbers).flat_map(u64::to_le_bytes).collect()
    }

    /// Gives `scratch` each event of the step at `offset`. Only a death counts: the replay itself will meet any error.
    pub async fn try_each(&self, offset: u64, step: &Step, scratch: &mut dyn Transform) {
        for (event, index) in step.batches.iter().flat_map(Batch::iter).zip(0..) {
            if !self.culprits.contains(&(offset, index)) {
                self.mark((offset, index));
                drop(scratch.process([event].into_iter().collect(), step.now, &mut Discard).await);
            }
        }
    }

    /// Takes the culprits out of the step at `offset`, and gives them.
    pub fn sift(&self, offset: u64, step: &mut Step) -> Batch {
        let (mut taken, mut indexes) = (Batch::new(), 0..);
        for batch in step.batches.iter_mut().filter(|_| self.culprits.iter().any(|(of, _)| *of == offset)) {
            let mut rest = Batch::new();
            for (event, index) in batch.iter().zip(&mut indexes) {
                if self.culprits.contains(&(offset, index)) { &mut taken } else { &mut rest }.push(event);
            }
            *batch = rest;
        }
        taken
    }

    /// The log has been replayed, and holds no culprit any more.
    pub fn end(&mut self, disk: &dyn Disk) {
        if std::mem::take(self).note.is_some() {
            drop(disk.remove(NOTE).and_then(|()| disk.sync()));
        }
    }
}

struct Discard;

#[async_trait]
impl Output for Discard {
    async fn send(&mut self, _: Port, _: Batch) -> Result<()> {
        Ok(())
    }
}
