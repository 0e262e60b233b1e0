//! The two ends of a pipeline: `[source]` and `[[sinks]]`.

use std::path::PathBuf;

use super::codec::Decoding;
use super::node::Node;
use super::options::{SINKS, SOURCES};
use super::table::{Faults, Table};
use super::{fluvio, read, vector};
use crate::operator::Port;

const MAX_EVENT_SIZE: usize = 16 << 20;

#[derive(Clone, Debug)]
pub(crate) enum Source {
    File(FileSource),
    Vector(vector::SourceSettings),
    Fluvio(fluvio::Consumer),
}

#[derive(Clone, Debug)]
pub(crate) struct FileSource {
    /// Empty, or `-`, for standard input.
    pub paths: Vec<PathBuf>,
    pub max_event_size: usize,
    pub decoding: Decoding,
}

#[derive(Clone, Debug)]
pub(crate) struct Sink {
    pub input: Port,
    pub kind: SinkKind,
    pub line: usize,
    /// Its path, address or topic before variables were filled in, if it has any.
    pub place_as_written: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum SinkKind {
    Stdout,
    File(PathBuf),
    Vector(vector::SinkSettings),
    Fluvio(fluvio::Topic),
}

impl Default for FileSource {
    fn default() -> FileSource {
        FileSource { paths: Vec::new(), max_event_size: MAX_EVENT_SIZE, decoding: Decoding::default() }
    }
}

impl Default for Source {
    fn default() -> Source {
        Source::File(FileSource::default())
    }
}

impl Source {
    pub(super) fn read(node: &Node, faults: &Faults) -> Option<Source> {
        let (kind, table) = Table::typed(node, "source", SOURCES, Some("file"), faults)?;
        if kind == "vector" {
            return Some(Source::Vector(vector::SourceSettings::read(&table)));
        }
        if kind == "fluvio" {
            return Some(Source::Fluvio(fluvio::Consumer::read(&table)));
        }
        let max_event_size = table.get("max_event_size", |node| match read::size(node)? {
            size @ 1..=0x4000_0000 => Ok(size as usize),
            _ => Err("it must be above 0, and 1G at most".to_owned()),
        });
        let paths = table.get("paths", |node| node.items().iter().map(read::file).collect()).unwrap_or_default();
        Some(Source::File(FileSource {
            paths,
            max_event_size: max_event_size.unwrap_or(MAX_EVENT_SIZE),
            decoding: Decoding::read(&table),
        }))
    }

    /// Whether its events are journaled.
    pub fn is_durable(&self) -> bool {
        !matches!(self, Source::File(_))
    }
}

impl Sink {
    /// `written` is `node` with its variables still in it.
    pub(super) fn read(node: &Node, written: &Node, faults: &Faults) -> Option<Sink> {
        let (kind, table) = Table::typed(node, "sink", SINKS, None, faults)?;
        let input = match table.word("input") {
            Some("late") => Port::Late,
            Some("errors") => Port::Errors,
            _ => Port::Main,
        };
        let kind = match kind {
            "fluvio" => SinkKind::Fluvio(fluvio::Topic::read(&table)),
            "file" => SinkKind::File(table.require("path", "\"sorted.jsonl\"", read::file)?),
            "vector" => SinkKind::Vector(vector::SinkSettings::read(&table)),
            _ => SinkKind::Stdout,
        };
        let place = ["path", "address", "topic"].into_iter().find_map(|name| read::text(written.member(name)?).ok());
        Some(Sink { input, kind, line: node.line, place_as_written: place.filter(|place| place.contains("${")) })
    }
}
