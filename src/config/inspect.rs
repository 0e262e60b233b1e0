//! The options of `streamsort inspect`.

use super::memory::Budget;
use super::node::Node;
use super::options::INSPECTION;
use super::reorder::{LATE_TARGET, MAX_FUTURE, share, source_paths};
use super::table::{Faults, Table};
use super::{ConfigError, Context, Environment, FileSource, Source, keys, read};
use crate::key::{Axis, KeyType, Nulls};
use crate::now::Nanos;
use crate::operator::Fields;

/// About a million keys.
const BUDGET: usize = 64 << 20;

pub(crate) struct Inspection {
    pub source: FileSource,
    pub late_target: f64,
    pub budget: usize,
    /// It has one key.
    fields: Fields,
    max_future: Option<Nanos>,
}

impl Inspection {
    pub fn read(source: &Node, options: &Node, environment: &Environment) -> Result<Inspection, ConfigError> {
        let (faults, context) = (Faults::default(), Context { environment, durable: false });
        let mut source = match Source::read(source, &faults) {
            Some(Source::File(source)) => source,
            _ => FileSource::default(),
        };
        let table = Table::new(options, "inspect", INSPECTION, &faults);
        let mut fields = keys::fields(&table, context, false);
        fields.group_by = table.get("group_by", read::paths).unwrap_or_default();
        fields.label_by = source_paths(&table, &fields.group_by);
        source.decoding.has_timezone = fields.has_timezone();
        match &fields.keys[..] {
            [_, _, ..] => table.refuse("sort_paths", "a range is measured along one key; give only the first"),
            [key] if key.kind == KeyType::String => {
                table.refuse("sort_paths", "strings have no distance, so no range; give a time or a number");
            }
            _ => {}
        }
        let inspection = Inspection {
            source,
            late_target: table.get("late_target", share).unwrap_or(LATE_TARGET),
            budget: match Budget::read(&table) {
                Budget::Percent(_) => BUDGET,
                limit => limit.bytes(),
            },
            fields,
            max_future: context.timeout(&table, "max_future", read::length, MAX_FUTURE),
        };
        faults.verdict("", inspection)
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
