//! The options of a pipeline that runs as a service: its journal, its shutdown and its metrics.

use std::path::PathBuf;
use std::time::Duration;

use super::node::Node;
use super::options::METRICS;
use super::read::{self, Read};
use super::table::Table;

const MAX_JOURNAL: u64 = 1 << 30;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub(crate) struct Service {
    /// Always set if the source is durable.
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
    /// `is_durable` is `None` if the source could not be read.
    pub(super) fn read(top: &Table<'_>, is_durable: Option<bool>) -> Service {
        match is_durable {
            Some(true) if !top.has("data_dir") => top.faults.add(
                top.node.member("source").map_or(1, |source| source.line),
                "data_dir",
                "this source needs a directory for its journal; above the first table, add data_dir = \"/var/lib/streamsort\"",
            ),
            Some(false) => top.forbid(
                &["max_journal", "on_shutdown"],
                "it applies to the journal, which only a vector or fluvio source has; remove it",
            ),
            _ => {}
        }
        let max_journal = top.get("max_journal", |node| match read::size(node)? {
            0 => Err("it must be above 0, or no input could ever be taken".to_owned()),
            size => Ok(size),
        });
        let durability = Durability {
            max_journal: max_journal.unwrap_or(MAX_JOURNAL),
            on_shutdown: if top.word("on_shutdown") == Some("drain") { OnShutdown::Drain } else { OnShutdown::Keep },
            shutdown_timeout: top
                .get("shutdown_timeout", read::positive_length)
                .map_or(SHUTDOWN_TIMEOUT, crate::now::duration),
        };
        let metrics = top.node.member("metrics").map(|node| Table::new(node, "[metrics]", &[METRICS], top.faults));
        let metrics_address = metrics.and_then(|metrics| metrics.require("address", "\"127.0.0.1:9598\"", address));
        Service { data_dir: top.get("data_dir", read::file), durability, metrics_address }
    }
}

fn address(node: &Node) -> Read<String> {
    let text = read::text(node).unwrap_or_default();
    let address = text.trim().trim_start_matches("http://").trim_end_matches("/metrics").trim_end_matches('/');
    match address.rsplit_once(':') {
        Some((host, port)) if !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<u16>().is_ok() => {
            Ok(address.to_owned())
        }
        _ => Err(format!("{node} is not a host and a port; write it like \"127.0.0.1:9598\"")),
    }
}
