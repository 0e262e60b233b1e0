//! `timeline --follow`: reads logs as they grow, rotate and appear.
//!
//! [`tracker`] knows which file holds which log. What the logs have is merged by time, which puts a backlog in order. No log is
//! waited for: one that has no more is at its end for now.

mod content;
mod growing;
#[cfg(test)]
mod tests;
mod tracker;

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};
use std::io;
use std::path::PathBuf;
use std::pin::pin;
use std::sync::{Arc, mpsc};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use notify::{EventKind, RecursiveMode, Watcher};

use self::growing::Growing;
use self::tracker::{Begun, Tracker};
use super::logs::find_logs;
use super::{FileSettings, Identity, InputPath};
use crate::codec::text::time_of;
use crate::codec::{Bytes, Frame, Framer, Inputs, Opened, Pace, Piece, Place};
use crate::error::{Error, Result};
use crate::event::Batch;
use crate::runtime::metrics::Flow;
use crate::runtime::{Intake, Listeners, Needs, Source, SourceSettings, Stop};
use crate::time::Nanos;

/// A file that has just grown is looked at again this soon, for its last entry to leave.
const SOON: Duration = Duration::from_millis(50);
/// Not every file system tells of changes, so all are looked at this often anyway.
const SELDOM: Duration = Duration::from_secs(5);
/// For this long after it grew, a log may still have an entry that waits for more of its lines.
const SETTLING: Duration = SOON.saturating_mul(4);

pub(crate) struct Follow {
    pub settings: FileSettings,
    /// Files, folders and globs.
    pub paths: Vec<PathBuf>,
    /// The file that the timeline is written to, which must not be read.
    pub output: Option<Identity>,
    pub is_excluded: Arc<super::Exclusion>,
}

#[async_trait]
impl SourceSettings for Follow {
    async fn open(&self, _: Needs, _: &mut Listeners) -> Result<Box<dyn Source>> {
        let (changed, changes) = mpsc::channel();
        let tell = changed.clone();
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let event = event.unwrap_or_default();
            match (event.kind, event.paths.into_iter().next()) {
                (EventKind::Access(_), _) => {}
                (EventKind::Modify(notify::event::ModifyKind::Data(_)), Some(path)) => {
                    drop(tell.send(Change::Written(path)))
                }
                _ => drop(tell.send(Change::Moved)),
            }
        })
        .map_err(|error| Error::Failed(format!("cannot watch files: {error}")))?;
        for path in &self.paths {
            // A glob, or a file that is yet to come, is watched from the nearest folder that exists.
            let whole = std::path::absolute(path).map_err(Error::io(format!("find {}", path.display())))?;
            let (depth, folder) =
                whole.ancestors().enumerate().find(|(_, folder)| folder.is_dir()).unwrap_or((0, &whole));
            if let Err(error) =
                watcher.watch(folder, if depth == 0 { RecursiveMode::Recursive } else { RecursiveMode::NonRecursive })
            {
                tracing::warn!(
                    "cannot watch {}: {error}; it is looked at every {} s",
                    folder.display(),
                    SELDOM.as_secs()
                );
            }
        }
        let first: Arc<[InputPath]> = find_logs(&self.paths, |error| tracing::warn!("left out: {error}"))
            .iter()
            .filter_map(|path| InputPath::find(path).ok())
            .collect();
        let inputs = Inputs {
            count: 1,
            max_event_size: self.settings.max_event_size,
            excerpts: Some(Box::new(first.clone())),
            ..Inputs::default()
        };
        let follower = Follower {
            settings: self.settings.clone(),
            tracker: Tracker::new(self.paths.clone(), self.output).excluding(self.is_excluded.clone()),
            inputs: Arc::new(inputs),
            flow: Arc::default(),
            logs: Vec::new(),
            numbers: first.iter().enumerate().map(|(number, path)| (path.name.clone(), number)).collect(),
            next_number: first.len(),
            scanned: None,
            is_stopping: false,
            changes,
        };
        Ok(Box::new(Following { follower, changed, _watcher: watcher }))
    }
}

enum Change {
    Written(PathBuf),
    /// A file came, went or has another name.
    Moved,
    Stop,
}

struct Following {
    follower: Follower,
    changed: mpsc::Sender<Change>,
    _watcher: notify::RecommendedWatcher,
}

#[async_trait]
impl Source for Following {
    fn inputs(&self) -> Arc<Inputs> {
        self.follower.inputs.clone()
    }

    async fn run(self: Box<Self>, mut intakes: Vec<Intake>, stop: Stop) -> Result<()> {
        let (Following { follower, changed, _watcher }, intake) = (*self, intakes.remove(0));
        let follower = Follower { flow: intake.flow.clone(), ..follower };
        let mut reading = pin!(intake.read(follower));
        if stop.unless(&mut reading).await.is_none() {
            changed.send(Change::Stop).ok();
            reading.await;
        }
        Ok(())
    }
}

/// One log that is being read.
struct Log {
    name: String,
    stream: Growing,
    framer: Box<dyn Framer>,
    /// The entries that have been read, from the one at `next` on.
    batch: Batch,
    next: usize,
    /// Whether it had nothing, and nothing in the making, when it was last asked.
    is_idle: bool,
    has_ended: bool,
}

impl Log {
    /// The time of its next entry, if it has one now.
    fn head(&mut self, flow: &Flow) -> Result<Option<Nanos>> {
        while self.next == self.batch.len() {
            (self.batch, self.next) = (Batch::new(), 0);
            if self.has_ended || (self.is_idle && self.stream.lock().is_unchanged()) {
                return Ok(None);
            }
            let offset = {
                let reading = self.stream.lock();
                Some(reading.trail.offset).filter(|_| !reading.is_fresh(SETTLING))
            };
            let frame = self.framer.read();
            self.framer.shrink();
            self.is_idle = frame.is_err() && offset == Some(self.stream.lock().trail.offset);
            match frame {
                Ok(Some(Frame::Events(piece))) => self.batch = (piece.cut)(),
                Ok(Some(Frame::Oversized(line))) => {
                    flow.discarded.add(1);
                    tracing::warn!(
                        "{}, line {line}: the entry is over max_event_size, and was skipped; raise that",
                        self.name
                    );
                }
                Ok(None) => self.has_ended = true,
                Err(error) if would_block(&error) => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(Some(time_of(self.batch.event(self.next)).unwrap_or(Nanos::MIN)))
    }
}

fn would_block(error: &Error) -> bool {
    matches!(error, Error::Io { source, .. } if source.kind() == io::ErrorKind::WouldBlock)
}

struct Follower {
    settings: FileSettings,
    tracker: Tracker,
    inputs: Arc<Inputs>,
    flow: Arc<Flow>,
    logs: Vec<Log>,
    /// The numbers of the files that were there at first, until each is begun.
    numbers: HashMap<String, usize>,
    next_number: usize,
    /// When files were last looked for. `None` if that is due.
    scanned: Option<Instant>,
    is_stopping: bool,
    changes: mpsc::Receiver<Change>,
}

impl Follower {
    fn scan(&mut self) {
        for Begun { input, stream } in self.tracker.scan() {
            let number = self.numbers.remove(&input.name).unwrap_or(self.next_number);
            self.next_number = self.next_number.max(number + 1);
            let place = Place::new(self.inputs.clone(), input.describe(number, self.settings.with_file));
            let opened = Opened::new(Bytes::Plain(Box::new(stream.clone())), Pace::Prompt, place);
            match opened.and_then(|opened| self.settings.codec(&input).decoder.clone().open(opened)) {
                Ok(mut framer) => {
                    framer.shrink();
                    let (name, batch) = (input.name, Batch::new());
                    self.logs.push(Log { name, stream, framer, batch, next: 0, is_idle: false, has_ended: false });
                }
                // It was truncated just now. Whichever file has the log then begins it again.
                Err(error) if would_block(&error) => stream.lock().release(),
                Err(error) => leave_out(&stream, &error),
            }
        }
        self.scanned = Some(Instant::now());
    }

    /// What the logs have now, in order of time, up to a full batch.
    fn merge(&mut self) -> Batch {
        let (mut out, mut heads) = (Batch::in_pool(Some(&self.inputs.blocks)), BinaryHeap::new());
        let head = |log: &mut Log, index: usize| {
            let head = log.head(&self.flow).unwrap_or_else(|error| {
                leave_out(&log.stream, &error);
                log.has_ended = true;
                None
            });
            head.map(|time| Reverse((time, index)))
        };
        heads.extend(self.logs.iter_mut().enumerate().filter_map(|(index, log)| head(log, index)));
        while let Some(Reverse((_, index))) = heads.pop().filter(|_| !out.is_full()) {
            let log = &mut self.logs[index];
            out.push(log.batch.event(log.next));
            log.next += 1;
            heads.extend(head(log, index));
        }
        self.logs.retain(|log| !log.has_ended);
        out
    }

    fn note(&mut self, change: Change) {
        match change {
            Change::Written(path) if self.scanned.is_some() && !self.tracker.is_passed_over(&path) => {}
            Change::Written(_) | Change::Moved => self.scanned = None,
            Change::Stop => {
                self.is_stopping = true;
                self.logs.iter().for_each(|log| log.stream.lock().has_ended = true);
            }
        }
    }
}

/// The tracker still knows the log, so it is not begun again for as long as its file holds it.
fn leave_out(stream: &Growing, error: &Error) {
    tracing::warn!("left out: {error}");
    stream.lock().has_ended = true;
}

impl Iterator for Follower {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        loop {
            while let Ok(change) = self.changes.try_recv() {
                self.note(change);
            }
            let is_due =
                |scanned: Instant| scanned.elapsed() >= if self.tracker.is_unsettled() { SOON } else { SELDOM };
            if !self.is_stopping && self.scanned.is_none_or(is_due) {
                self.scan();
            }
            let batch = self.merge();
            if !batch.is_empty() {
                return Some(Ok(batch.into()));
            } else if self.is_stopping {
                return None;
            }
            if self.tracker.is_unsettled() || self.logs.iter().any(|log| !log.is_idle) {
                // Changes are gathered meanwhile, so that a busy log does not cause a scan for each line.
                std::thread::sleep(SOON);
            } else if let Ok(change) = self.changes.recv_timeout(SELDOM) {
                self.note(change);
            }
        }
    }
}
