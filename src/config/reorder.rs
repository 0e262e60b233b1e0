//! The options of `reorder`.

use std::time::Duration;

use super::node::Node;
use super::read::{self, Read};
use super::table::Table;
use super::{Context, keys};
use crate::event::Number;
use crate::key::{Axis, Key, KeyType, Nulls};
use crate::now::{Nanos, SECOND, duration};
use crate::operator::Fields;
use crate::operator::reorder::{Range, Settings};

pub(super) const MAX_FUTURE: Nanos = 3600 * SECOND;

pub(super) fn read(table: &Table<'_>, context: Context<'_>) -> (Fields, Settings) {
    let mut fields = keys::fields(table, context, false);
    fields.group_by = table.get("group_by", read::paths).unwrap_or_default();
    let range = table.get("range", distance).and_then(|(distance, is_time)| {
        Some(Range { axis: measure_along(fields.keys.first_mut()?, is_time, "range", table), distance })
    });
    let rising_time = range.is_some_and(|range| range.axis.is_time && !range.axis.descending);
    let follows_clock = rising_time && context.environment.has_clock;
    let max_future = context.timeout(table, "max_future", read::length, MAX_FUTURE);
    match fields.keys.first_mut() {
        Some(first) if follows_clock => first.max_future = max_future,
        Some(_) if max_future.is_some() && (range.is_some() || !table.has("range")) => {
            table.forbid(&["max_future"], "it needs an ascending first key and a range that is a duration");
        }
        _ => {}
    }
    let usual_hold = match range {
        Some(Range { axis: Axis { is_time: true, .. }, distance: Number::Int(range) }) => {
            duration((2 * range).max(2 * SECOND))
        }
        _ => Duration::from_secs(30),
    };
    let settings = Settings {
        max_events: table.get("max_events", read::count(0)),
        range,
        max_hold: context.timeout(table, "max_hold", read::duration, usual_hold),
        expire_after: context.timeout(table, "expire_after", read::duration, Duration::from_secs(600)),
        follows_clock,
    };
    let has_hold = table.node.member("max_hold").is_some_and(|node| read::or_off(read::duration)(node) != Ok(None));
    if !(table.has("range") || table.has("max_events") || has_hold) {
        table.faults.add(
            table.node.line,
            "",
            "reorder needs a bound on what it holds; set range (such as \"5s\"), max_events or max_hold",
        );
    }
    (fields, settings)
}

/// A distance along a key, and whether it is a duration.
fn distance(node: &Node) -> Read<(Number, bool)> {
    match read::number(node) {
        Ok(number) if number.as_f64() >= 0.0 => Ok((number, false)),
        Ok(number) => Err(format!("{number} is negative; for falling keys, set order = \"descending\"")),
        Err(_) => read::length(node)
            .map(|length| (Number::Int(length), true))
            .map_err(|message| format!("{message}, or a number")),
    }
}

/// Types the first key so that `option` can measure distances along it.
fn measure_along(key: &mut Key, is_time: bool, option: &str, table: &Table<'_>) -> Axis {
    let label = &key.label;
    match (key.kind, is_time) {
        (KeyType::Auto, true) => key.kind = KeyType::Timestamp,
        (KeyType::Auto, false) => key.kind = KeyType::Number,
        (KeyType::String, _) => table
            .refuse(option, format!("{label} is a string, and strings have no distance; use max_events or max_hold")),
        (KeyType::Timestamp, false) => {
            table.refuse(option, format!("{label} is a timestamp, so this needs a unit, like \"5s\""))
        }
        (KeyType::Timestamp, true) | (_, false) => {}
        (_, true) => table
            .refuse(option, format!("{label} is a number, so this must be a number too; or make the key a timestamp")),
    }
    key.nulls = Nulls::Error;
    Axis { is_time, descending: key.descending }
}
