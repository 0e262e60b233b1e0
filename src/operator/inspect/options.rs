//! The options of `streamsort inspect`.

use std::sync::{Arc, OnceLock};

use super::Findings;
use super::comparison::Comparison;
use crate::event::{Batch, Field, LoadEncoding, Path};
use crate::key::{Axis, KeyType, Nulls};
use crate::operator::keys::{self, GROUP_BY, KEYS, MAX_FUTURE};
use crate::operator::senders::{self, Naming};
use crate::operator::{FieldReader, Fields};
use crate::options::{Faults, Kind, Node, Setting, Shape, Table, option, read};
use crate::time::{Nanos, TimeReader};
use crate::transform::{Budget, Environment, OnError, OnFalse, OnLate, Operator, Outbox, Policy};

/// The flags of `streamsort inspect`, beside those of its key and its source.
pub(crate) const INSPECT: &[Setting] = &[
    GROUP_BY,
    option("watermark_by", Shape::Paths, "The paths that name an event's sender; range is measured from the slowest"),
    option("when", Shape::Vrl, "A VRL condition; events that fail it are left out"),
    option("order", Shape::Choice(&["ascending", "descending"]), "The direction that the key should move in")
        .default("ascending"),
    option("late_target", Shape::Share, "Suggest the least range that leaves no more than this share late")
        .default("0.001"),
    MAX_FUTURE,
    option("memory_limit", Shape::Size, "The memory for earlier keys, which keep the figures exact").default("64M"),
];

/// Where events often name their sender, the likeliest first.
const SENDER_PATHS: [&str; 16] = [
    ".host.name",
    ".host",
    ".hostname",
    ".kubernetes.pod_node_name",
    ".resource",
    "._HOSTNAME",
    ".agent.hostname",
    ".node",
    ".instance",
    ".server",
    ".sender",
    ".device",
    ".device_id",
    ".pod",
    ".source",
    ".region",
];

/// The checked options.
pub(crate) struct Inspection {
    pub late_target: f64,
    budget: usize,
    /// The fields to read, among which is exactly one key.
    fields: Fields,
    max_future: Option<Nanos>,
}

impl Inspection {
    pub fn read(options: &Node, environment: &Environment, faults: &Faults) -> Inspection {
        let table = Table::new(options, "inspect", Kind::new("inspect", "", &[INSPECT, KEYS]).settings, faults);
        let mut fields = keys::fields(&table, environment, false);
        fields.group_by = table.get("group_by", read::paths).unwrap_or_default();
        let watermark_by = senders::read_paths(&table, &fields.group_by).filter(|paths| !paths.is_empty());
        fields.senders = watermark_by.map_or(Naming::None, Naming::Paths);
        match &fields.keys[..] {
            [_, _, ..] => table.refuse("sort_paths", "a range is measured along one key; give only the first"),
            [key] if matches!(key.kind, KeyType::String | KeyType::Natural) => {
                table.refuse("sort_paths", "strings have no distance, so no range; give a time or a number");
            }
            _ => {}
        }
        let usual = || table.default("memory_limit", read::modest_size).unwrap_or_default();
        Inspection {
            late_target: table.value("late_target", read::share),
            budget: Budget::limit(&table).map_or_else(usual, Budget::bytes),
            fields,
            max_future: environment.timeout(&table, "max_future", read::length, None),
        }
    }

    pub fn times(&self) -> Option<TimeReader> {
        self.fields.times()
    }

    /// The first of the usual paths for a sender that most of the first events have, unless `group_by` keeps senders apart already.
    fn find_sender(&self, sample: Option<&Batch>) -> Option<Path> {
        let sample: Vec<_> = sample?.iter().take(100).collect();
        let is_common = |path: &Path| {
            let has_it =
                sample.iter().filter(|event| !matches!(event.field(path), Ok(Field::Missing | Field::Null) | Err(_)));
            2 * has_it.count() > sample.len()
        };
        let found = SENDER_PATHS.into_iter().filter_map(|path| Path::parse(path).ok()).find(is_common);
        found.filter(|path| !self.fields.group_by.contains(path))
    }

    /// A transform that passes nothing on, and fills `findings` at the end of its input. `sample` has the first events.
    pub fn transform(
        &self,
        is_time: bool,
        sample: Option<&Batch>,
        findings: Arc<OnceLock<Findings>>,
        load_encoding: LoadEncoding,
    ) -> Operator {
        let (mut fields, axis) = self.fields(is_time);
        let is_named = fields.senders != Naming::None;
        if !is_named && let Some(path) = self.find_sender(sample) {
            fields.senders = Naming::Paths(vec![path]);
        }
        let policy = Policy { on_error: OnError::Drop, on_late: OnLate::Drop, on_false: OnFalse::Drop };
        let machine = Comparison::new(axis, self.budget, fields.senders.paths().to_vec(), is_named, findings);
        Operator::new(
            FieldReader::new(&fields),
            machine,
            Outbox::new("inspect", "inspect", policy),
            self.budget,
            load_encoding,
        )
    }

    pub fn key_label(&self) -> &str {
        &self.fields.keys[0].label
    }

    /// `None` if the key has no type, and the events must tell.
    pub fn is_time(&self) -> Option<bool> {
        let key = &self.fields.keys[0];
        (key.kind != KeyType::Auto || key.time.zone.is_some()).then_some(key.kind != KeyType::Number)
    }

    /// What `reorder` reads with a range that is a duration, or else a number.
    pub fn fields(&self, is_time: bool) -> (Fields, Axis) {
        let mut fields = self.fields.clone();
        let key = &mut fields.keys[0];
        key.kind = if is_time { KeyType::Timestamp } else { KeyType::Number };
        key.nulls = Nulls::Error;
        key.max_future = self.max_future.filter(|_| is_time && !key.descending);
        let axis = Axis { is_time, descending: key.descending };
        (fields, axis)
    }
}
