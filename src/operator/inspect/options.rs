//! The options of `streamsort inspect`.

use std::sync::{Arc, OnceLock};

use super::{Findings, Inspect};
use crate::event::LoadEncoding;
use crate::key::{Axis, KeyType, Nulls};
use crate::operator::keys::{self, GROUP_BY, KEYS, MAX_FUTURE, WATERMARK_BY};
use crate::operator::{FieldReader, Fields};
use crate::options::{Faults, Kind, Node, Setting, Shape, Table, option, read};
use crate::time::{Nanos, TimeReader};
use crate::transform::{Budget, Environment, OnError, OnFalse, OnLate, Operator, Outbox, Policy};

/// The flags of `streamsort inspect`, beside those of its key and its source.
pub(crate) const INSPECT: &[Setting] = &[
    GROUP_BY,
    WATERMARK_BY,
    option("when", Shape::Vrl, "A VRL condition; events that fail it are left out"),
    option("order", Shape::Choice(&["ascending", "descending"]), "The direction that the key should move in")
        .default("ascending"),
    option("late_target", Shape::Share, "Suggest the least range that leaves no more than this share late")
        .default("0.001"),
    MAX_FUTURE,
    option("memory_limit", Shape::Size, "The memory for earlier keys, which keep the figures exact").default("64M"),
];

/// The checked options.
pub(crate) struct Inspection {
    pub late_target: f64,
    budget: usize,
    /// It has one key.
    fields: Fields,
    max_future: Option<Nanos>,
}

impl Inspection {
    pub fn read(options: &Node, environment: &Environment, faults: &Faults) -> Inspection {
        let table = Table::new(options, "inspect", Kind::new("inspect", "", &[INSPECT, KEYS]).settings, faults);
        let mut fields = keys::fields(&table, environment, false);
        fields.group_by = table.get("group_by", read::paths).unwrap_or_default();
        fields.label_by = keys::source_paths(&table, &fields.group_by);
        match &fields.keys[..] {
            [_, _, ..] => table.refuse("sort_paths", "a range is measured along one key; give only the first"),
            [key] if key.kind == KeyType::String => {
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

    /// A transform that passes nothing on, and fills `findings` at the end of its input.
    pub fn transform(&self, is_time: bool, findings: Arc<OnceLock<Findings>>, load_encoding: LoadEncoding) -> Operator {
        let (fields, axis) = self.fields(is_time);
        let policy = Policy { on_error: OnError::Drop, on_late: OnLate::Drop, on_false: OnFalse::Drop };
        let (machine, outbox) = (Inspect::new(axis, self.budget, findings), Outbox::new("inspect", "inspect", policy));
        Operator::new(FieldReader::new(&fields), machine, outbox, self.budget, load_encoding)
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
