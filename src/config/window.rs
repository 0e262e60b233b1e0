//! A transform's `window`.

use std::time::Duration;

use jiff::tz::TimeZone;

use super::keys::{self, Inherited};
use super::node::Value;
use super::options::WINDOWS;
use super::reorder::MAX_FUTURE;
use super::table::Table;
use super::{Context, read};
use crate::key::{Key, KeyType, Nulls};
use crate::now::{Nanos, SECOND, duration, spell};
use crate::operator::Fields;
use crate::operator::window::{Grid, Timing};

/// The most windows that one event may be in.
const MAX_OVERLAP: Nanos = 10_000;
const USUAL_LATENESS: Nanos = 30 * SECOND;
const LEAST_IDLE_TIMEOUT: Nanos = 120 * SECOND;

pub(super) enum Window {
    None,
    Count(usize),
    Tumbling(Grid),
    Hopping(Grid),
    Snapshot(Option<Nanos>),
}

/// Reads the window, and adds its paths to `fields`. The timing is that for live input.
pub(super) fn read(parent: &Table<'_>, fields: &mut Fields, context: Context<'_>) -> (Window, Timing) {
    let Some(node) = parent.node.member("window") else {
        if context.durable {
            parent.refuse("window", "it is required, since this source never ends; for example, window = { type = \"tumbling\", size = \"1m\", time_path = \".timestamp\" }");
        }
        parent.forbid(&["max_future"], "it is for a window's time_path, and there is no window");
        return (Window::None, Timing::default());
    };
    if !matches!(node.value, Value::Table(_)) {
        parent.refuse(
            "window",
            format!("it must be a table, like {{ type = \"tumbling\", size = {node}, time_path = \".timestamp\" }}"),
        );
        return (Window::None, Timing::default());
    }
    let implied = if node.member("hop").is_some() { "hopping" } else { "tumbling" };
    let window = Table::typed(node, "window", WINDOWS, Some(implied), parent.faults).and_then(|(kind, table)| {
        if kind == "count" {
            return Some((Window::Count(table.require("size", "1000", read::count(1))?), Timing::default()));
        }
        let max_future = context.timeout(
            if table.has("max_future") { &table } else { parent },
            "max_future",
            read::length,
            MAX_FUTURE,
        );
        fields.time = time_key("time_path", &table, context).map(|key| Key { max_future, ..key });
        fields.end = time_key("end_path", &table, context).filter(|_| kind == "snapshot");
        let shape = shape(kind, &table, fields.time.as_ref().and_then(|key| key.time.zone.as_ref()));
        let size = match &shape {
            Some(Window::Tumbling(grid) | Window::Hopping(grid)) => grid.size,
            Some(Window::Snapshot(lifetime)) => lifetime.unwrap_or(0),
            _ => 0,
        };
        let has_set_max_future = table.has("max_future") || parent.has("max_future");
        let timing = Timing { has_set_max_future, ..timing(&table, size, context) };
        Some((shape?, timing))
    });
    window.unwrap_or((Window::None, Timing::default()))
}

fn shape(kind: &str, table: &Table<'_>, zone: Option<&TimeZone>) -> Option<Window> {
    let size = || table.require("size", "\"1m\"", read::positive_length);
    match kind {
        "tumbling" => size().map(|size| Window::Tumbling(Grid::new(size, size, zone))),
        "hopping" => {
            let (size, hop) = size().zip(table.require("hop", "\"10s\"", read::positive_length))?;
            if hop > size {
                table.refuse("hop", "it is longer than size, so some events would be in no window; shorten it");
            } else if size > hop * MAX_OVERLAP {
                let least = spell((size + MAX_OVERLAP - 1) / MAX_OVERLAP);
                table.refuse(
                    "hop",
                    format!(
                        "each event would be in {} windows, and the limit is {MAX_OVERLAP}; make it at least {least}",
                        (size + hop - 1) / hop
                    ),
                );
            }
            Some(Window::Hopping(Grid::new(size, hop, zone)))
        }
        _ if table.has("end_path") => {
            table.forbid(&["duration"], "an event ends at its end_path or after a duration, not both; remove one");
            if !table.has("time_path") {
                table.refuse("time_path", "it is required beside end_path; for example, time_path = \".start\"");
            }
            Some(Window::Snapshot(None))
        }
        _ => table
            .require("duration", "\"5m\", or else end_path = \".end\"", read::positive_length)
            .map(|lifetime| Window::Snapshot(Some(lifetime))),
    }
}

fn time_key(option: &str, table: &Table<'_>, context: Context<'_>) -> Option<Key> {
    let inherited = Inherited { descending: false, nulls_greatest: None, lenient: true };
    let key = keys::key(table.node.member(option)?, option, table, inherited, context)?;
    if !matches!(key.kind, KeyType::Auto | KeyType::Timestamp) {
        table.refuse(option, "it is always read as a timestamp; remove its type");
    }
    Some(Key { kind: KeyType::Timestamp, nulls: Nulls::Error, ..key })
}

fn timing(table: &Table<'_>, size: Nanos, context: Context<'_>) -> Timing {
    let has_clock = context.environment.has_clock;
    if !table.has("time_path") {
        table.forbid(
            &["allowed_lateness", "idle_timeout", "max_future"],
            "it needs a time_path; by arrival time, windows close by the clock",
        );
        if !has_clock {
            table.refuse("time_path", "it is required, since there is no clock to give arrival times where this runs");
        }
        return Timing { by_arrival: true, has_clock, ..Timing::default() };
    }
    let written = table.get("allowed_lateness", read::length);
    let lateness = written.unwrap_or(USUAL_LATENESS);
    let usual_timeout: Duration = duration((size + lateness).max(LEAST_IDLE_TIMEOUT));
    let idle_timeout = context.timeout(table, "idle_timeout", read::duration, usual_timeout);
    Timing {
        lateness: Some(lateness),
        has_set_lateness: written.is_some(),
        idle_timeout,
        has_clock,
        ..Timing::default()
    }
}
