//! The options of a pipeline that runs as a service: its journal, its shutdown and its metrics.

use std::path::PathBuf;
use std::time::Duration;

use super::SourceEntry;
use crate::options::{Setting, Shape, Table, option, read};
use crate::time::duration;

pub(crate) const OPTIONS: &[Setting] = &[
    option(
        "data_dir",
        Shape::File,
        "The directory of the journal; required unless the source reads files or has a group_id",
    ),
    option("max_journal", Shape::Size, "Refuse input while this much waits for the slowest sink").default("1G"),
    option("on_shutdown", Shape::Choice(&["keep", "drain"]), "Keep what is held for the next start, or send it")
        .default("keep"),
    option("shutdown_timeout", Shape::Duration, "At a stop, the longest wait for a sink that makes no progress")
        .default("20s"),
    option("metrics", Shape::Table(METRICS), "Serve /metrics and /health"),
];

const METRICS: &[Setting] =
    &[option("address", Shape::Text, "The host and port to serve on, such as 127.0.0.1:9598").required()];

#[derive(Clone, Debug)]
pub(crate) struct Service {
    /// Always set if the run has a journal.
    pub data_dir: Option<PathBuf>,
    pub durability: Durability,
    /// `host:port`
    pub metrics_address: Option<String>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Durability {
    pub max_journal: u64,
    pub on_shutdown: OnShutdown,
    pub shutdown_timeout: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnShutdown {
    Keep,
    Drain,
}

impl Service {
    /// `source` is `None` if it could not be read.
    pub fn read(top: &Table<'_>, source: Option<&SourceEntry>) -> Service {
        match source {
            Some(SourceEntry { is_journaled: false, .. }) => top.forbid(
                &["max_journal", "on_shutdown"],
                "it applies to the journal, which a file source does not have, nor one with `until`; remove it",
            ),
            Some(source) if !top.has("data_dir") && source.settings.group().is_some() => top.forbid(
                &["max_journal", "on_shutdown"],
                "it applies to the journal, which a worker with no data_dir does not have; remove it",
            ),
            Some(_) if !top.has("data_dir") => top.faults.add(
                top.node.member("source").map_or(1, |source| source.line),
                "data_dir",
                "this source needs a directory for its journal; above the first table, add data_dir = \"/var/lib/streamsort\"",
            ),
            _ => {}
        }
        let max_journal = top.value("max_journal", |node| match read::size(node)? {
            0 => Err("it must be above 0, or no input could ever be taken".to_owned()),
            size => Ok(size),
        });
        let durability = Durability {
            max_journal,
            on_shutdown: if top.word("on_shutdown") == Some("drain") { OnShutdown::Drain } else { OnShutdown::Keep },
            shutdown_timeout: duration(top.value("shutdown_timeout", read::positive_length)),
        };
        let example = "\"127.0.0.1:9598\"";
        let metrics_address = top.inner("metrics", "[metrics]").and_then(|metrics| {
            let address = metrics.require("address", example, read::address(example, |path| path == "/metrics"))?;
            if address.is_https == Some(true) {
                metrics.refuse("address", "metrics are served without TLS; leave out https://");
            }
            Some(address.authority)
        });
        Service { data_dir: top.get("data_dir", read::file), durability, metrics_address }
    }
}
