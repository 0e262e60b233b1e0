//! A partition's state as entries of a [`Log`]: a checkpoint in parts, then the steps since.
//!
//! Together they are a *generation*. Its entries are numbered from 0, and the number is the key, so each generation makes the
//! one before it obsolete. An entry is a format byte, a kind, the generation and the number, and then its payload.

use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufWriter, Read, Write};
use std::time::Duration;

use super::log::{Attempt, Entries, Log, LogError};
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put};
use crate::time::Now;
use crate::transform::Share;

const FORMAT: u8 = 1;
/// Well under the megabyte that a log usually takes at once.
const PART_SIZE: usize = 512 << 10;

#[derive(Clone, Copy, PartialEq)]
enum Kind {
    /// An owner's first entry. Its generation is a random number, by which the owner knows that it has read all before it.
    Claim,
    /// A part of a checkpoint. The last one is empty.
    Part,
    Step,
}

/// One entry of the log that holds the state.
struct StateRecord<'a> {
    kind: Kind,
    generation: u64,
    number: u64,
    payload: &'a [u8],
}

impl<'a> StateRecord<'a> {
    fn put(&self, log: &mut dyn Log) -> Attempt<()> {
        let key = if self.kind == Kind::Claim { "claim".to_owned() } else { self.number.to_string() };
        let head = [FORMAT, self.kind as u8];
        log.put(&key, &[&head[..], &self.generation.to_le_bytes(), &self.number.to_le_bytes(), self.payload].concat())
    }

    fn parse(mut bytes: &'a [u8]) -> Option<StateRecord<'a>> {
        let [FORMAT, kind] = bytes.get_array().ok()? else { return None };
        let kind = *[Kind::Claim, Kind::Part, Kind::Step].get(usize::from(kind))?;
        Some(StateRecord { kind, generation: bytes.get_u64().ok()?, number: bytes.get_count().ok()?, payload: bytes })
    }
}

/// What a checkpoint holds before the transforms' snapshot.
pub(super) struct Head {
    /// The build of streamsort that wrote it. Only the same one is sure to replay the steps exactly.
    pub version: String,
    pub transforms: String,
    pub waited: Duration,
    pub position: Vec<u8>,
}

impl Head {
    fn put(&self, out: &mut dyn Write) -> io::Result<()> {
        out.put_bytes(self.version.as_bytes())?;
        out.put_bytes(self.transforms.as_bytes())?;
        out.put_duration(self.waited)?;
        out.put_bytes(&self.position)
    }

    fn get(from: &mut dyn Read) -> io::Result<Head> {
        let (version, transforms) = (from.get_text()?, from.get_text()?);
        Ok(Head { version, transforms, waited: from.get_duration()?, position: from.get_bytes()? })
    }
}

/// The input's position in the first checkpoint among a state's `entries`, for a worker that does not own that state.
pub(crate) fn stored_position(entries: impl Iterator<Item = Attempt<Vec<u8>>>) -> Attempt<Option<Vec<u8>>> {
    let mut start = Vec::new();
    for bytes in entries {
        let bytes = bytes?;
        let Some(part) = StateRecord::parse(&bytes).filter(|entry| entry.kind == Kind::Part) else { continue };
        if part.number == 0 {
            start.clear();
        } else if start.is_empty() {
            continue;
        }
        start.extend_from_slice(part.payload);
        if let Ok(head) = Head::get(&mut &start[..]) {
            return Ok(Some(head.position));
        }
    }
    Ok(None)
}

/// All that the transforms were given at one moment. The events themselves stay in the input.
pub(super) struct Step {
    pub now: Now,
    /// Whether the transforms were woken, after the events.
    pub wakes: bool,
    pub receipt: Option<Vec<u8>>,
    /// A hash of the events, which shows whether the input still has them.
    pub digest: u64,
    /// The partition's share of the memory budgets from this step on.
    pub share: Share,
}

impl Step {
    fn to_bytes(&self) -> io::Result<Vec<u8>> {
        let mut out = Vec::new();
        out.put_i128(self.now.wall)?;
        out.put_duration(self.now.waited)?;
        out.put_flag(self.wakes)?;
        out.put_optional_bytes(self.receipt.as_deref())?;
        out.put_u64(self.digest)?;
        out.put_u64(self.share.0).map(|()| out)
    }

    fn get(from: &mut dyn Read) -> io::Result<Step> {
        let now = Now { wall: from.get_i128()?.clamp(i64::MIN.into(), u64::MAX.into()), waited: from.get_duration()? };
        let (wakes, receipt, digest) = (from.get_flag()?, from.get_optional_bytes()?, from.get_u64()?);
        // The first release wrote none.
        Ok(Step { now, wakes, receipt, digest, share: from.get_u64().map_or(Share::WHOLE, Share) })
    }
}

/// Where the current generation lies, and how far it has got.
#[derive(Clone, Copy, Default)]
pub(super) struct Generation {
    id: u64,
    /// Its first entry is at this offset, or soon after.
    start: u64,
    entries: u64,
}

impl Generation {
    /// Commits a claim, and reads up to it. Gives the last generation before it, if there is one, and its steps.
    pub fn find(log: &mut dyn Log) -> Attempt<Option<(Generation, Vec<Step>)>> {
        let claim = RandomState::new().hash_one(());
        StateRecord { kind: Kind::Claim, generation: claim, number: 0, payload: &[] }.put(log)?;
        log.commit()?;
        let (mut last, mut steps, mut is_whole) = (None::<Generation>, Vec::new(), true);
        for item in log.entries(None)? {
            let (offset, bytes) = item?;
            let entry = StateRecord::parse(&bytes)
                .ok_or_else(|| damaged(log, "it has an entry that this version does not know"))?;
            match (entry.kind, entry.number, &mut last) {
                (Kind::Claim, ..) if entry.generation == claim => {
                    // Entries are trimmed only before a checkpoint, so with none left something else has removed them.
                    if last.is_none() && log.state_offsets()?.start > 0 {
                        let fix = "turn its retention off, and start over with another `group_id` or `state_topic`";
                        return Err(Error::Failed(format!("{} has expired; {fix}", log.place())).into());
                    }
                    let found = last.map(|last| (last, steps));
                    return if is_whole { Ok(found) } else { Err(damaged(log, "some of its entries are gone").into()) };
                }
                (Kind::Claim, ..) => {}
                (Kind::Part, 0, _) => {
                    last = Some(Generation { id: entry.generation, start: offset, entries: 1 });
                    (steps, is_whole) = (Vec::new(), true);
                }
                (kind, number, Some(last)) if (entry.generation, number) == (last.id, last.entries) => {
                    last.entries += 1;
                    if kind == Kind::Step {
                        steps.push(Step::get(&mut &*entry.payload).map_err(|error| damaged(log, error))?);
                    }
                }
                // It is no harm if this is what remains of an older generation, since a whole one follows then.
                _ => is_whole = false,
            }
        }
        Err(LogError::Passing(format!("{} ended early", log.place())))
    }

    pub fn add(&mut self, step: &Step, log: &mut dyn Log) -> Attempt<()> {
        self.put(Kind::Step, &step.to_bytes().map_err(Error::io("encode a step"))?, log)
    }

    fn put(&mut self, kind: Kind, payload: &[u8], log: &mut dyn Log) -> Attempt<()> {
        self.entries += 1;
        StateRecord { kind, generation: self.id, number: self.entries - 1, payload }.put(log)
    }

    /// Commits a checkpoint, which begins the next generation.
    pub fn next(
        self,
        head: &Head,
        log: &mut dyn Log,
        snapshot: impl FnOnce(&mut dyn Write) -> Result<()>,
    ) -> Attempt<Generation> {
        let generation = Generation { id: self.id.wrapping_add(1), start: log.state_offsets()?.end, entries: 0 };
        let mut buffer = BufWriter::with_capacity(PART_SIZE, Parts { generation, log, log_error: None });
        let written =
            head.put(&mut buffer).map_err(Error::io("write a checkpoint")).and_then(|()| snapshot(&mut buffer));
        let flushed = written.and_then(|()| buffer.flush().map_err(Error::io("write a checkpoint")));
        let (Parts { mut generation, log, log_error }, _) = buffer.into_parts();
        log_error.map_or(flushed.map_err(LogError::Fatal), Err)?;
        generation.put(Kind::Part, &[], log)?;
        log.commit()?;
        log.trim(generation.start);
        Ok(generation)
    }

    /// Reads its checkpoint. `restore` must read all of the snapshot.
    pub fn load(self, log: &mut dyn Log, restore: impl FnOnce(&Head, &mut dyn Read) -> Result<()>) -> Attempt<Head> {
        let entries = log.entries(Some(self.start))?;
        let mut from = Checkpoint {
            entries,
            generation: self.id,
            parts: 0,
            part: io::Cursor::default(),
            has_ended: false,
            log_error: None,
        };
        let head = Head::get(&mut from).map_err(Error::io("read a checkpoint"));
        let restored = head.and_then(|head| restore(&head, &mut from).map(|()| head));
        let has_more = restored.is_ok() && from.read(&mut [0]).is_ok_and(|read| read > 0);
        match (from.log_error, restored) {
            (Some(log_error), _) => Err(log_error),
            (None, Err(error)) => Err(Error::Failed(format!("cannot load {}: {error}", log.place())).into()),
            (None, Ok(_)) if has_more => Err(damaged(log, "it holds more than this version expects").into()),
            (None, Ok(head)) => Ok(head),
        }
    }
}

fn damaged(log: &dyn Log, cause: impl std::fmt::Display) -> Error {
    Error::Failed(format!(
        "{} cannot be read: {cause}; use the streamsort that wrote it, or start over with another `group_id`",
        log.place()
    ))
}

/// Writes a checkpoint. An error of the log is set aside, since an `io::Error` cannot carry it through a transform.
struct Parts<'a> {
    generation: Generation,
    log: &'a mut dyn Log,
    log_error: Option<LogError>,
}

impl Write for Parts<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let part = &bytes[..bytes.len().min(PART_SIZE)];
        if !part.is_empty() {
            self.generation
                .put(Kind::Part, part, self.log)
                .map_err(|log_error| set_aside(&mut self.log_error, log_error))?;
        }
        Ok(part.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Reads what [`Parts`] wrote.
struct Checkpoint {
    entries: Entries,
    generation: u64,
    parts: u64,
    part: io::Cursor<Vec<u8>>,
    has_ended: bool,
    log_error: Option<LogError>,
}

impl Checkpoint {
    fn next_part(&mut self) -> Attempt<Vec<u8>> {
        for item in &mut self.entries {
            let (_, bytes) = item?;
            let own = StateRecord::parse(&bytes)
                .filter(|entry| entry.kind == Kind::Part && entry.generation == self.generation);
            match own {
                Some(entry) if entry.number == self.parts => {
                    self.parts += 1;
                    return Ok(entry.payload.to_vec());
                }
                Some(_) => break,
                None => {}
            }
        }
        Err(LogError::Passing("a newer checkpoint has replaced the one that was being read".to_owned()))
    }
}

impl Read for Checkpoint {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.part.position() == self.part.get_ref().len() as u64 && !self.has_ended {
            let part = self.next_part().map_err(|log_error| set_aside(&mut self.log_error, log_error))?;
            (self.has_ended, self.part) = (part.is_empty(), io::Cursor::new(part));
        }
        self.part.read(buffer)
    }
}

fn set_aside(place: &mut Option<LogError>, log_error: LogError) -> io::Error {
    place.get_or_insert(log_error);
    io::ErrorKind::Other.into()
}
