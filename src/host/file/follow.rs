//! `timeline --follow`: reads logs as they grow, rotate and appear.
//!
//! A file is known by its inode, so a rename changes nothing. What the files have is merged by time, which puts a backlog in
//! order. No file is waited for: one that has no more is at its end for now.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap, HashSet};
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::pin::pin;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant};

use async_trait::async_trait;
use notify::{EventKind, RecursiveMode, Watcher};

use super::compression::{Compression, unpacked};
use super::growing::{Growing, Progress};
use super::logs::{find_logs, log_of};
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
/// How long a file that began like a truncated one is taken for its copy.
const COPY_PATIENCE: Duration = Duration::from_secs(60);

pub(crate) struct Follow {
    pub settings: FileSettings,
    /// Files, folders and globs.
    pub paths: Vec<PathBuf>,
    /// The file that the timeline is written to, which must not be read.
    pub output: Option<Identity>,
}

#[async_trait]
impl SourceSettings for Follow {
    async fn open(&self, _: Needs, _: &mut Listeners) -> Result<Box<dyn Source>> {
        let (changed, changes) = mpsc::channel();
        let tell = changed.clone();
        let mut watcher = notify::recommended_watcher(move |event: notify::Result<notify::Event>| {
            let kind = event.map_or(EventKind::Any, |event| event.kind);
            let is_write = matches!(kind, EventKind::Modify(notify::event::ModifyKind::Data(_)));
            if !kind.is_access() {
                tell.send(if is_write { Change::Written } else { Change::Moved }).ok();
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
            paths: self.paths.clone(),
            inputs: Arc::new(inputs),
            flow: Arc::default(),
            logs: Vec::new(),
            passed_over: self.output.into_iter().collect(),
            unbegun: HashSet::new(),
            truncated: Vec::new(),
            numbers: first.iter().enumerate().map(|(number, path)| (path.name.clone(), number)).collect(),
            next_number: first.len(),
            scanned: None,
            has_begun: false,
            is_stopping: false,
            changes,
        };
        Ok(Box::new(Following { follower, changed, _watcher: watcher }))
    }
}

enum Change {
    Written,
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

/// One file that is being read.
struct Log {
    path: PathBuf,
    identity: Identity,
    progress: Arc<Mutex<Progress>>,
    /// `None` once it has ended.
    framer: Option<Box<dyn Framer>>,
    /// The entries that have been read, from the one at `next` on.
    batch: Batch,
    next: usize,
}

impl Log {
    fn progress(&self) -> MutexGuard<'_, Progress> {
        self.progress.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The time of its next entry, if it has one now.
    fn head(&mut self, flow: &Flow) -> Result<Option<Nanos>> {
        while self.next == self.batch.len() {
            let Some(framer) = &mut self.framer else { return Ok(None) };
            match framer.read() {
                Ok(Some(Frame::Events(piece))) => (self.batch, self.next) = ((piece.cut)(), 0),
                Ok(Some(Frame::Oversized(line))) => {
                    flow.discarded.add(1);
                    tracing::warn!(
                        "{}, line {line}: the entry is over max_event_size, and was skipped; raise that",
                        self.path.display()
                    );
                }
                Ok(None) => self.framer = None,
                Err(Error::Io { source, .. }) if source.kind() == io::ErrorKind::WouldBlock => return Ok(None),
                Err(error) => return Err(error),
            }
        }
        Ok(Some(time_of(self.batch.event(self.next)).unwrap_or(Nanos::MIN)))
    }
}

struct Follower {
    settings: FileSettings,
    paths: Vec<PathBuf>,
    inputs: Arc<Inputs>,
    flow: Arc<Flow>,
    logs: Vec<Log>,
    /// Files that are not read any more, or never.
    passed_over: HashSet<Identity>,
    /// Files that cannot be begun yet: they are empty, or so far a copy of one that is being read.
    unbegun: HashSet<Identity>,
    /// Logs that were truncated, how far each had been read, and when. A copy may have the rest.
    truncated: Vec<(PathBuf, Progress, Instant)>,
    /// The numbers of the files that were there at first, until each is begun.
    numbers: HashMap<String, usize>,
    next_number: usize,
    /// When files were last looked for. `None` if that is due.
    scanned: Option<Instant>,
    has_begun: bool,
    is_stopping: bool,
    changes: mpsc::Receiver<Change>,
}

impl Follower {
    /// Begins the files that are new.
    fn scan(&mut self) {
        let found = find_logs(&self.paths, |_| {}).into_iter().filter_map(|path| Some((Identity::at(&path)?, path)));
        let found: Vec<(Identity, PathBuf)> = found.collect();
        let (present, read): (HashSet<_>, HashSet<_>) =
            (found.iter().map(|(identity, _)| *identity).collect(), self.logs.iter().map(|log| log.identity).collect());
        // The inode of a deleted file is used again.
        self.passed_over.retain(|identity| present.contains(identity));
        self.truncated.retain(|(_, _, since)| since.elapsed() < COPY_PATIENCE);
        self.unbegun.clear();
        for (identity, path) in found.into_iter().filter(|(identity, _)| !read.contains(identity)) {
            if !self.passed_over.contains(&identity)
                && let Err(error) = self.begin(identity, path)
            {
                tracing::warn!("left out: {error}");
                self.passed_over.insert(identity);
            }
        }
        (self.scanned, self.has_begun) = (Some(Instant::now()), true);
    }

    fn begin(&mut self, identity: Identity, path: PathBuf) -> Result<()> {
        let (input, failed) = (InputPath::find(&path)?, || Error::io(format!("read {}", path.display())));
        let (file, mut opened) =
            (File::open(&path).map_err(failed())?, input.open(None, self.flow.clone()).map_err(failed())?);
        let is_archive = Compression::of(&mut opened).map_err(failed())?.is_some();
        let is_copy = |original: &Path, progress: &Progress| {
            original != path && log_of(original) == log_of(&path) && progress.is_copied_in(&file)
        };
        let offset = self
            .truncated
            .iter()
            .find(|(original, progress, _)| is_copy(original, progress))
            .map_or(0, |(_, progress, _)| progress.offset);
        if is_archive && self.has_begun {
            // It is what a rotation has made of a file that was read.
            self.passed_over.insert(identity);
            return Ok(());
        } else if file.metadata().map_err(failed())?.len() <= offset
            || Identity::of(&input.metadata) != Some(identity)
            || (self.has_begun && self.logs.iter().any(|log| is_copy(&log.path, &log.progress())))
        {
            if offset > 0 { &mut self.passed_over } else { &mut self.unbegun }.insert(identity);
            return Ok(());
        }
        let progress = Arc::new(Mutex::new(Progress::at(offset)));
        let bytes = if is_archive {
            unpacked(opened).map_err(failed())?
        } else {
            Bytes::Plain(Box::new(Growing { file, progress: progress.clone() }))
        };
        let number = self.numbers.remove(&input.name).unwrap_or(self.next_number);
        self.next_number = self.next_number.max(number + 1);
        let place = Place::new(self.inputs.clone(), input.describe(number, self.settings.with_file));
        let framer = self.settings.codec(&input).decoder.clone().open(Opened::new(bytes, Pace::Prompt, place)?)?;
        self.passed_over.extend(is_archive.then_some(identity));
        self.logs.push(Log { path, identity, progress, framer: Some(framer), batch: Batch::new(), next: 0 });
        Ok(())
    }

    /// What the files have now, in order of time, up to a full batch.
    fn merge(&mut self) -> Batch {
        let (mut out, mut heads) = (Batch::in_pool(Some(&self.inputs.blocks)), BinaryHeap::new());
        let mut head = |logs: &mut [Log], index: usize| {
            let head = logs[index].head(&self.flow).unwrap_or_else(|error| {
                tracing::warn!("left out: {error}");
                self.passed_over.insert(logs[index].identity);
                logs[index].framer = None;
                None
            });
            head.map(|time| Reverse((time, index)))
        };
        heads.extend((0..self.logs.len()).filter_map(|index| head(&mut self.logs, index)));
        while let Some(Reverse((_, index))) = heads.pop().filter(|_| !out.is_full()) {
            let log = &mut self.logs[index];
            out.push(log.batch.event(log.next));
            log.next += 1;
            heads.extend(head(&mut self.logs, index));
        }
        for ended in self.logs.extract_if(.., |log| log.framer.is_none() && log.next == log.batch.len()) {
            let progress = ended.progress().clone();
            if progress.offset > 0 && !self.passed_over.contains(&ended.identity) {
                self.truncated.push((ended.path, progress, Instant::now()));
                self.scanned = None;
            }
        }
        out
    }

    fn note(&mut self, change: Change) {
        match change {
            Change::Written if self.unbegun.is_empty() => {}
            Change::Written | Change::Moved => self.scanned = None,
            Change::Stop => {
                self.is_stopping = true;
                self.logs.iter().for_each(|log| log.progress().stop());
            }
        }
    }
}

impl Iterator for Follower {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Result<Piece>> {
        loop {
            while let Ok(change) = self.changes.try_recv() {
                self.note(change);
            }
            if !self.is_stopping && self.scanned.is_none_or(|scanned| scanned.elapsed() >= SELDOM) {
                self.scan();
            }
            let batch = self.merge();
            if !batch.is_empty() {
                return Some(Ok(batch.into()));
            } else if self.is_stopping {
                return None;
            }
            let is_busy = self.scanned.is_none() || self.logs.iter().any(|log| log.progress().is_fresh(4 * SOON));
            if is_busy {
                // Changes are gathered meanwhile, so that a busy log does not cause a scan for each line.
                std::thread::sleep(SOON);
            } else if let Ok(change) = self.changes.recv_timeout(SELDOM) {
                self.note(change);
            }
        }
    }
}
