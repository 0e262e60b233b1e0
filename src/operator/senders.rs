//! The options that say who a transform's senders are and how long it waits for them, and what follows from those for its input.

use std::time::Duration;

use crate::event::Path;
use crate::options::{Node, Setting, Shape, Table, option, read};
use crate::progress::{Kind, Rules};
use crate::transform::{Environment, SenderKind};

pub(super) const WATERMARK_BY: Setting =
    option("watermark_by", Shape::Paths, "The paths that name an event's sender; [] makes all events one sender's")
        .unless_set("its host, resource, partition or pipe");
const CATCH_UP: Setting =
    option("catch_up", Shape::Timeout, "The longest that an event of a backlog holds back the later ones")
        .unless_set("30s; in reorder, range or 5s for a topic, pipes and watermark_by, and off for one pipe");
const SOURCE_TIMEOUT: Setting = option(
    "source_timeout",
    Shape::Timeout,
    "Stop waiting for a sender that has been quiet this long, or stays this far behind",
)
.default("1m");

pub(super) const SENDERS: &[Setting] = &[WATERMARK_BY, CATCH_UP, SOURCE_TIMEOUT];
pub(super) const USUAL_CATCH_UP: Duration = Duration::from_secs(30);
pub(super) const USUAL_TIMEOUT: Duration = Duration::from_secs(60);
/// A topic's backlog comes so fast that a longer wait would fill any budget.
pub(super) const LEAST_CATCH_UP: Duration = Duration::from_secs(5);

/// How an event's sender is found.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Naming {
    /// All events are one sender's, or senders are not followed.
    #[default]
    None,
    Paths(Vec<Path>),
    /// As for [`SenderKind::Hosts`] and [`SenderKind::Resources`].
    Hosts,
    Resources,
}

impl Naming {
    /// Those of `watermark_by`.
    pub fn paths(&self) -> &[Path] {
        if let Naming::Paths(paths) = self { paths } else { &[] }
    }

    /// Whether `group_by` includes what names a sender, so that no group has events of two that it could tell apart.
    fn is_part_of(&self, group_by: &[Path]) -> bool {
        group_by.iter().map(Path::to_string).any(|path| match self {
            Naming::Hosts => {
                let in_metadata = |name| path.starts_with('%') && path.ends_with(name);
                [".host", ".tags.host", ".kubernetes.pod_node_name"].contains(&&*path)
                    || [".host", ".hostname", ".pod_node_name"].into_iter().any(in_metadata)
            }
            Naming::Resources => path == "%target" || path == ".resource" || path.starts_with(".resource."),
            Naming::None | Naming::Paths(_) => false,
        })
    }
}

/// The options, as far as they are written. A wait that is off is `Duration::ZERO` for `catch_up`, and `Duration::MAX` for the timeout.
#[derive(Clone, Debug, Default)]
pub(crate) struct SenderOptions {
    pub watermark_by: Option<Vec<Path>>,
    pub catch_up: Option<Duration>,
    pub timeout: Option<Duration>,
}

/// How a transform follows its senders.
#[derive(Clone, Debug)]
pub(crate) struct Tracking {
    pub rules: Rules,
    pub naming: Naming,
    /// Whether a sender holds back only the groups that it sends to.
    pub is_per_group: bool,
}

impl Tracking {
    /// What tells whether the senders in a snapshot are still the ones to wait for.
    pub fn lineage(tracking: Option<&Tracking>) -> String {
        match tracking {
            Some(Tracking { naming: Naming::Paths(paths), .. }) => paths.iter().map(Path::to_string).collect(),
            Some(Tracking { naming, is_per_group, .. }) => format!("{naming:?} {is_per_group}"),
            None => String::new(),
        }
    }
}

impl SenderOptions {
    /// Each option is read from the first of `tables` that has it.
    pub(super) fn read(tables: &[&Table<'_>], group_by: &[Path], environment: &Environment) -> SenderOptions {
        let table = |setting: Setting| tables.iter().copied().find(|table| table.has(setting.name));
        let wait = |setting: Setting, off: Duration| {
            Some(environment.timeout(table(setting)?, setting.name, read::duration, None).unwrap_or(off))
        };
        SenderOptions {
            watermark_by: table(WATERMARK_BY).and_then(|table| read_paths(table, group_by)),
            catch_up: wait(CATCH_UP, Duration::ZERO),
            timeout: wait(SOURCE_TIMEOUT, Duration::MAX),
        }
    }

    pub(super) fn are_named(&self) -> bool {
        self.watermark_by.as_ref().is_some_and(|paths| !paths.is_empty())
    }

    /// The rules for senders of this kind. `catch_up` and `timeout` are the defaults.
    pub(super) fn rules(&self, kind: Kind, delay: Duration, catch_up: Duration, timeout: Duration) -> Rules {
        let (catch_up, timeout) = (self.catch_up.unwrap_or(catch_up), self.timeout.unwrap_or(timeout));
        Rules { kind, is_timed: true, delay, steady_after: delay, catch_up, timeout }
    }

    /// `usual` are the rules for this input with the default waits. They are not timed unless the key is a rising time.
    pub(super) fn tracking(&self, usual: Rules, group_by: &[Path], environment: &Environment) -> Option<Tracking> {
        let has_clock = environment.live && environment.has_clock;
        if let Some(paths) = self.watermark_by.clone().filter(|paths| !paths.is_empty()) {
            let (catch_up, timeout) =
                if has_clock { (usual.catch_up, usual.timeout) } else { (Duration::ZERO, Duration::MAX) };
            let rules = Rules { kind: Kind::Named, is_timed: usual.is_timed && has_clock, catch_up, timeout, ..usual };
            return Some(Tracking { rules, naming: Naming::Paths(paths), is_per_group: true });
        }
        let (kind, naming) = match environment.senders {
            SenderKind::Hosts => (Kind::Shippers, Naming::Hosts),
            SenderKind::Resources => (Kind::Shippers, Naming::Resources),
            SenderKind::Partition => (Kind::Partition, Naming::None),
            SenderKind::Merged => (Kind::Merged, Naming::None),
            SenderKind::Pipe => (Kind::Pipe, Naming::None),
        };
        let naming = if self.watermark_by.is_some() { Naming::None } else { naming };
        // A merge moves on from a quiet input at the timeout, and what it has passed on must still be here then.
        let timeout = usual.timeout.saturating_add(if kind == Kind::Merged { usual.catch_up } else { Duration::ZERO });
        let is_wanted = !usual.catch_up.is_zero() || self.timeout.is_some();
        let (rules, is_per_group) = (Rules { kind, timeout, ..usual }, naming.is_part_of(group_by));
        (has_clock && usual.is_timed && is_wanted).then_some(Tracking { rules, naming, is_per_group })
    }
}

/// Reads `watermark_by`.
pub(super) fn read_paths(table: &Table<'_>, group_by: &[Path]) -> Option<Vec<Path>> {
    table.get(WATERMARK_BY.name, |node: &Node| match read::paths(node)? {
        paths if !paths.is_empty() && paths.iter().all(|path| group_by.contains(path)) => {
            Err("group_by has these paths too, so each group \
            would have one source; keep group_by to order each source apart, or this to merge them into one order"
                .to_owned())
        }
        paths => Ok(paths),
    })
}
