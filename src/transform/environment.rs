//! The surroundings of a transform.

use std::path::PathBuf;

use super::Port;
use crate::options::{Node, Parsed, Table, read};

/// What the senders of a source's events are, unless `watermark_by` names them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[allow(dead_code, reason = "only the program has sources")]
pub(crate) enum SenderKind {
    /// An event's `.host`, or else the sender that its encoding or its connection names.
    Hosts,
    /// The sender that its encoding names.
    Resources,
    /// Each partition has transforms of its own, and is their one sender.
    Partition,
    /// The source merges several partitions or pipes, and waits for them itself.
    Merged,
    /// One pipe, whose events come in the order that one writer chose.
    Pipe,
}

/// What a transform may rely on where it runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Environment {
    /// Whether events come as they happen, which is the default. If not, they are a finite file, and windows wait for its end.
    pub live: bool,
    /// Whether [`Now`](crate::Now) tells the time. If not, timeouts are off, and a setting that needs one is refused.
    pub has_clock: bool,
    /// Whether runs can be spilled to disk.
    pub has_disk: bool,
    /// Whether the host takes the late and error outputs. If not, `"route"` is refused.
    pub can_route: bool,
    /// Where runs are spilled, whatever the settings say.
    pub spill_dir: Option<PathBuf>,
    /// How many threads a sort may use, unless its settings say.
    pub cores: usize,
    /// The share of a memory budget, beyond its first 32 MiB, that is left for what the allocator keeps beside the events.
    pub allocator_margin: f64,
    /// Whether events are replayed after a restart, from a journal or from a group's log.
    pub(crate) is_journaled: bool,
    pub(crate) has_data_dir: bool,
    /// How many partitions run the same transforms in this process, and share its cores.
    pub(crate) partitions: usize,
    pub(crate) senders: SenderKind,
    /// Whether the source merges its partitions, and waits up to `source_timeout` for one that is quiet.
    pub(crate) merges_partitions: bool,
    /// For each [`Port`], whether something takes what is sent there.
    pub(crate) has_sink: [bool; Port::ALL.len()],
}

impl Default for Environment {
    fn default() -> Environment {
        let is_native = !cfg!(target_family = "wasm");
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Environment {
            live: true,
            has_clock: is_native,
            has_disk: is_native,
            can_route: true,
            spill_dir: None,
            cores,
            allocator_margin: 0.25,
            is_journaled: false,
            has_data_dir: false,
            partitions: 1,
            senders: SenderKind::Hosts,
            merges_partitions: false,
            has_sink: [true; Port::ALL.len()],
        }
    }
}

impl Environment {
    /// Reads an option that needs the clock, and can be `"off"`. `usual` is its default, unless the option has a value for that.
    pub(crate) fn timeout<T>(
        &self,
        table: &Table<'_>,
        name: &str,
        read: impl Fn(&Node) -> Parsed<T>,
        usual: Option<T>,
    ) -> Option<T> {
        let written = table.get(name, read::or_off(&read));
        if self.has_clock {
            return written.unwrap_or_else(|| usual.or_else(|| table.default(name, &read)));
        }
        if matches!(written, Some(Some(_))) {
            table.refuse(name, "it needs a clock, and there is none where this runs; remove it");
        }
        None
    }
}
