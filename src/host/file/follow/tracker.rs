//! Which file holds which log, through whatever a rotator does.
//!
//! A log is known by its content, as a [`Trail`]. A file is only where a log is read at present: names move, inodes are used
//! again, and a log may be copied, compressed or put back. So there is one rule for each file that is not being read:
//!
//! - If it agrees with what was read of a log, it is a copy. When the log's own file has no more and the copy has, reading moves there.
//! - Otherwise it holds a new log, which is read from its start.

use std::collections::{HashMap, HashSet};
use std::fs::Metadata;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use super::content::{Content, Trail};
use super::growing::Growing;
use crate::host::file::logs::{Exclusion, find_logs, is_rotation_of, rotations_beside};
use crate::host::file::{Identity, InputPath};

/// How long a log that no file holds is remembered, in case a copy of it turns up.
const REMEMBERED_FOR: Duration = Duration::from_secs(600);
/// Two logs may have the same lines. So a copy under an unrelated name is a log of its own, unless it replaces its original this soon.
const REPLACEMENT_WAIT: Duration = Duration::from_secs(1);
/// An archive that is cut short is taken to be in the making, until it has not changed for this long.
const ARCHIVE_WAIT: Duration = Duration::from_secs(5);

/// How long a log that has lost its file in the middle of a line waits for another.
const LINE_WAIT: Duration = Duration::from_secs(5);

struct Log {
    /// The name that it was found under, and that which its file has now.
    first_path: PathBuf,
    path: PathBuf,
    stream: Growing,
    /// When a file last held it.
    last_seen: Instant,
}

/// What is known of a file that is not being read. It holds for as long as the file does not change.
struct Known {
    version: (u64, Option<SystemTime>),
    verdict: Verdict,
}

#[derive(Clone, Copy)]
enum Verdict {
    /// The file has nothing of this log that has not been read.
    Spent(u64),
    /// The file is an archive of this log, and not worth unpacking while the log has a file.
    Spare(u64),
    /// The file is still almost empty, or was not asked for.
    Nothing,
    /// The file is to be looked at again soon. The instant is that of the first look.
    Undecided(Instant),
    /// The file could not be read. The user has been warned, and it is tried again.
    Unreadable,
}

/// A log that is to be read from here on.
pub(super) struct Begun {
    pub input: InputPath,
    pub stream: Growing,
}

pub(super) struct Tracker {
    /// Files, folders and globs.
    paths: Vec<PathBuf>,
    /// The file that must not be read.
    output: Option<Identity>,
    is_excluded: Arc<Exclusion>,
    logs: HashMap<u64, Log>,
    next_log: u64,
    files: HashMap<Identity, Known>,
    /// How those rotations began that were there at first, and that `paths` leave out. `None` before the first scan.
    unwanted: Option<HashSet<Vec<u8>>>,
    begun: Vec<Begun>,
}

fn version(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    (metadata.len(), metadata.modified().ok())
}

impl Tracker {
    pub fn new(paths: Vec<PathBuf>, output: Option<Identity>) -> Tracker {
        let (logs, files, begun) = Default::default();
        Tracker { paths, output, is_excluded: Arc::new(|_| false), logs, next_log: 0, files, unwanted: None, begun }
    }

    pub fn excluding(self, is_excluded: Arc<Exclusion>) -> Tracker {
        Tracker { is_excluded, ..self }
    }

    /// Whether a file is undecided, or a log has lost its file, so that another scan is due though nothing changes.
    pub fn is_unsettled(&self) -> bool {
        let is_lost = |log: &Log| {
            let reading = log.stream.lock();
            !reading.has_file() && !reading.has_ended
        };
        self.files.values().any(|known| matches!(known.verdict, Verdict::Undecided(_)))
            || self.logs.values().any(is_lost)
    }

    /// Whether the file of this name was found and is not being read, so that a write to it calls for a scan.
    pub fn is_passed_over(&self, path: &Path) -> bool {
        Identity::at(path).is_some_and(|identity| self.files.contains_key(&identity))
    }

    /// Looks at every file. Gives the logs that are new, and those that had ended and go on after all.
    pub fn scan(&mut self) -> Vec<Begun> {
        let wanted = find_logs(&self.paths, |_| {});
        // A named log may be rotated before it has been read to its end, or at all.
        let beside = rotations_beside(&wanted);
        let found = beside.into_iter().map(|path| (path, false)).chain(wanted.into_iter().map(|path| (path, true)));
        let mut found: Vec<(PathBuf, bool)> = found.filter(|(path, _)| !(self.is_excluded)(path)).collect();
        let is_first = self.unwanted.is_none();
        if is_first {
            let unwanted = found.extract_if(.., |(_, is_wanted)| !*is_wanted);
            self.unwanted = Some(unwanted.filter_map(|(path, _)| Some(Content::open(&path).ok()?.head)).collect());
        }
        let open: HashMap<Identity, u64> =
            self.logs.iter().filter_map(|(id, log)| Some((log.stream.lock().check()?, *id))).collect();
        let (before, now) = (std::mem::take(&mut self.files), Instant::now());
        for (path, is_wanted) in found {
            let Ok(metadata) = path.metadata() else { continue };
            let Some(identity) = Identity::of(&metadata).filter(|identity| Some(*identity) != self.output) else {
                continue;
            };
            if let Some(log) = open.get(&identity).and_then(|id| self.logs.get_mut(id)) {
                log.path = path;
                continue;
            }
            let earlier = before.get(&identity);
            let standing = earlier.filter(|known| known.version == version(&metadata) && self.stands(known.verdict));
            let verdict = match standing {
                Some(known) => Some(known.verdict),
                None => self.examine(&path, identity, is_wanted, is_first, earlier.map(|known| known.verdict)),
            };
            if let Some(Verdict::Spent(id) | Verdict::Spare(id)) = verdict {
                self.logs.get_mut(&id).into_iter().for_each(|log| log.last_seen = now);
            }
            self.files.extend(verdict.map(|verdict| (identity, Known { version: version(&metadata), verdict })));
        }
        self.logs.retain(|_, log| {
            let mut reading = log.stream.lock();
            // The rest of a line may turn up in a copy, and would then be taken for a line of its own.
            let may_end = reading.trail.ends_line() || now.saturating_duration_since(log.last_seen) >= LINE_WAIT;
            if (!reading.has_file() && may_end) || (reading.has_ended && !reading.is_linked()) {
                reading.release();
            }
            log.last_seen = if reading.has_file() { now } else { log.last_seen };
            now.saturating_duration_since(log.last_seen) < REMEMBERED_FOR
        });
        std::mem::take(&mut self.begun)
    }

    fn stands(&self, verdict: Verdict) -> bool {
        match verdict {
            Verdict::Spent(_) | Verdict::Nothing => true,
            Verdict::Spare(id) => self.logs.get(&id).is_some_and(|log| log.stream.lock().is_linked()),
            Verdict::Undecided(_) | Verdict::Unreadable => false,
        }
    }

    /// `None` if the file is read from now on.
    fn examine(
        &mut self,
        path: &Path,
        identity: Identity,
        is_wanted: bool,
        is_first: bool,
        earlier: Option<Verdict>,
    ) -> Option<Verdict> {
        let since = if let Some(Verdict::Undecided(since)) = earlier { since } else { Instant::now() };
        let judged = Content::open(path).and_then(|file| match file {
            // A rotation has moved the name since it was listed.
            _ if Identity::of(&file.metadata) != Some(identity) => Ok(Some(Verdict::Undecided(since))),
            _ if !is_wanted && self.unwanted.as_ref().is_some_and(|heads| heads.contains(&file.head)) => {
                Ok(Some(Verdict::Nothing))
            }
            _ if file.is_too_short_to_tell() => Ok(Some(Verdict::Nothing)),
            // All files count at first, as they do without `--follow`, but for an archive that is still being made.
            _ if is_first && file.compression.is_some() && path.with_extension("").is_file() => {
                Ok(Some(Verdict::Undecided(since)))
            }
            _ if is_first => self.begin(path, file, 0),
            _ => self.judge(path, file, since),
        });
        judged.unwrap_or_else(|error| {
            if error.kind() == io::ErrorKind::NotFound {
                return Some(Verdict::Undecided(since));
            } else if !matches!(earlier, Some(Verdict::Unreadable)) {
                tracing::warn!("left out until it can be read: {}: {error}", path.display());
            }
            Some(Verdict::Unreadable)
        })
    }

    /// Applies the rule. `since` is when the file was first found undecided.
    fn judge(&mut self, path: &Path, file: Content, since: Instant) -> io::Result<Option<Verdict>> {
        let undecided = Ok(Some(Verdict::Undecided(since)));
        let is_archive = file.compression.is_some();
        let is_young = file.metadata.modified()?.elapsed().is_ok_and(|age| age < ARCHIVE_WAIT);
        if file.head.is_empty() && (is_young || file.goes_past(0).is_ok()) {
            return if is_young { undecided } else { Ok(Some(Verdict::Nothing)) };
        }
        let alike =
            self.logs.iter().filter(|(_, log)| !file.head.is_empty() && log.stream.lock().trail.begins_like(&file));
        let is_related = |log: &Log| log.path == path || is_rotation_of(path, &log.first_path);
        let mut alike: Vec<_> = alike.map(|(id, log)| (is_related(log), log.stream.lock().trail.offset, *id)).collect();
        alike.sort_unstable();
        for (is_related, offset, id) in alike.into_iter().rev() {
            let Some(log) = self.logs.get_mut(&id) else { continue };
            let mut reading = log.stream.lock();
            if !is_related && !is_archive {
                if reading.has_file() && since.elapsed() < REPLACEMENT_WAIT {
                    return undecided;
                }
                continue;
            } else if is_archive && reading.is_linked() {
                return Ok(Some(Verdict::Spare(id)));
            }
            // An archive that is as long as what was read has nothing else, so it need not be unpacked to be compared.
            let compared = file
                .goes_past(offset)
                .and_then(|has_more| Ok((has_more, (is_archive && !has_more) || reading.trail.goes_on_like(&file)?)));
            match compared {
                Err(_) if is_archive => return if is_young { undecided } else { Ok(Some(Verdict::Spent(id))) },
                Err(error) => return Err(error),
                Ok((_, false)) => continue,
                Ok((false, true)) => return Ok(Some(Verdict::Spent(id))),
                Ok((true, true)) if reading.has_more() && !reading.has_ended => return undecided,
                Ok((true, true)) => {}
            }
            // The file that it leaves is then one like any other, and may hold a log of its own.
            let left =
                reading.check().map(|left| (left, Known { version: (0, None), verdict: Verdict::Undecided(since) }));
            self.files.extend(left);
            path.clone_into(&mut log.path);
            if !reading.has_ended {
                return reading.move_to(file).map(|()| None);
            }
            let input = InputPath::found(path, file.metadata.clone());
            let stream = Growing::new(reading.trail.clone(), file)?;
            drop(reading);
            log.stream = stream.clone();
            self.begun.push(Begun { input, stream });
            return Ok(None);
        }
        if is_archive && is_young && file.goes_past(0).is_err() {
            return undecided;
        }
        let shared = self.shared_with_replaced(path, &file)?;
        self.begin(path, file, shared)
    }

    /// A copy that has replaced a log may lack the last lines of that, and have others. Gives where the lines of both end.
    fn shared_with_replaced(&self, path: &Path, file: &Content) -> io::Result<u64> {
        let mut shared = 0;
        for log in self.logs.values().filter(|log| log.path == path && file.compression.is_none()) {
            let reading = log.stream.lock();
            if reading.has_file() && !reading.is_linked() {
                shared = shared.max(reading.trail.parting_from(file)?.unwrap_or(0));
            }
        }
        Ok(shared)
    }

    fn begin(&mut self, path: &Path, file: Content, offset: u64) -> io::Result<Option<Verdict>> {
        let input = InputPath::found(path, file.metadata.clone());
        let (path, stream) = (path.to_owned(), Growing::new(Trail::new(&file, offset), file)?);
        let log = Log { first_path: path.clone(), path, stream: stream.clone(), last_seen: Instant::now() };
        self.logs.insert(self.next_log, log);
        self.next_log += 1;
        self.begun.push(Begun { input, stream });
        Ok(None)
    }
}
