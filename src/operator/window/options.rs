//! A transform's `window`.

use std::sync::Arc;
use std::time::Duration;

use jiff::tz::TimeZone;

use super::{Grid, Timing};
use crate::error::{Error, Result};
use crate::key::Key;
use crate::operator::keys::{self, MAX_FUTURE};
use crate::operator::senders::{LEAST_CATCH_UP, SENDERS, SenderOptions, Tracking, USUAL_CATCH_UP, USUAL_TIMEOUT};
use crate::operator::{FieldReader, Fields, KEY};
use crate::options::{Kind, Setting, Shape, Table, Value, option, read};
use crate::progress::{self, Rules};
use crate::time::{Nanos, SECOND, duration, spell};
use crate::transform::{Environment, Merging, SenderKind, Stage};

/// The most windows that one event may be in.
const MAX_OVERLAP: Nanos = 10_000;
const USUAL_LATENESS: Nanos = 30 * SECOND;
/// How long the windows of one pipe wait for a backlog that does not gain on the clock.
const PIPE_TIMEOUT: Duration = Duration::from_secs(300);
const LEAST_IDLE_TIMEOUT: Nanos = 120 * SECOND;

pub(crate) fn kinds() -> Vec<Kind> {
    let events = option("size", Shape::Count, "Events in each window").required();
    vec![
        Kind::new("tumbling", "Windows of one size, end to end", &[&[WINDOW_SIZE], TIMING, SENDERS]),
        Kind::new("hopping", "Windows of one size that overlap; top_k only", &[&[WINDOW_SIZE, HOP], TIMING, SENDERS]),
        Kind::new(
            "snapshot",
            "From each start or end of an event to the next; top_k only",
            &[LIFETIME, TIMING, SENDERS],
        ),
        Kind::new("count", "A number of events; sort only", &[&[events]]),
    ]
}

pub(crate) const WINDOW: Setting =
    option("window", Shape::Typed(kinds), "How the stream is cut into windows").unless_set("the whole input");

const WINDOW_SIZE: Setting = option("size", Shape::Duration, "The length of a window").required();

const HOP: Setting = option("hop", Shape::Duration, "The time from one window's start to the next").required();

const LIFETIME: &[Setting] = &[
    option("end_path", Shape::Key(KEY), "The time at which an event's life ends"),
    option("duration", Shape::Duration, "How long each event lives, in place of end_path"),
];

const TIMING: &[Setting] = &[
    option("time_path", Shape::Key(KEY), "The time that puts an event in a window").unless_set("the time of arrival"),
    option("allowed_lateness", Shape::Duration, "How far behind the slowest sender windows stay open")
        .unless_set("30s; no limit for regular files"),
    option("idle_timeout", Shape::Timeout, "Close the open windows when live input has been quiet this long")
        .unless_set("size plus allowed_lateness, 2m at least"),
    MAX_FUTURE,
];

pub(crate) enum Window {
    None,
    Count(usize),
    Tumbling(Grid),
    Hopping(Grid),
    Snapshot(Option<Nanos>),
}

/// Reads the window, and adds its paths to `fields`. The timing is that for live input.
pub(crate) fn read(parent: &Table<'_>, fields: &mut Fields, environment: &Environment) -> (Window, Timing) {
    let Some(node) = parent.node.member("window") else {
        if environment.is_journaled {
            parent.refuse("window", "it is required, since this source never ends; for example, window = { type = \"tumbling\", size = \"1m\", time_path = \".timestamp\" }");
        }
        parent.forbid(
            &["max_future", "watermark_by", "catch_up", "source_timeout"],
            "it is for a window's time_path, and there is no window",
        );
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
    let kinds = kinds();
    let window = Table::typed(node, "window", &kinds, Some(implied), parent.faults).and_then(|(index, table)| {
        let kind = kinds[index].name;
        if kind == "count" {
            parent.forbid(&["watermark_by", "catch_up", "source_timeout"], "it is for a window's time_path; remove it");
            return Some((Window::Count(table.require("size", "1000", read::count(1))?), Timing::default()));
        }
        let max_future = environment.timeout(
            if table.has("max_future") { &table } else { parent },
            "max_future",
            read::length,
            None,
        );
        fields.time = time_key("time_path", &table, environment).map(|key| Key { max_future, ..key });
        fields.end = time_key("end_path", &table, environment).filter(|_| kind == "snapshot");
        let shape = shape(kind, &table, fields.time.as_ref().and_then(|key| key.time.zone.as_ref()));
        let size = match &shape {
            Some(Window::Tumbling(grid) | Window::Hopping(grid)) => grid.size,
            Some(Window::Snapshot(lifetime)) => lifetime.unwrap_or(0),
            _ => 0,
        };
        let has_set_max_future = table.has("max_future") || parent.has("max_future");
        if fields.time.is_none() {
            let waits = SENDERS.iter().map(|setting| setting.name).collect::<Vec<_>>();
            [&table, parent]
                .iter()
                .for_each(|table| table.forbid(&waits, "it needs a time_path; by arrival time, no sender is behind"));
        }
        let senders = SenderOptions::read(&[&table, parent], &[], environment);
        let timing = Timing { has_set_max_future, senders, ..timing(&table, size, environment) };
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

fn time_key(option: &str, table: &Table<'_>, environment: &Environment) -> Option<Key> {
    keys::time(table.node.member(option)?, option, table, environment)
}

fn timing(table: &Table<'_>, size: Nanos, environment: &Environment) -> Timing {
    let has_clock = environment.has_clock;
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
    let idle_timeout = environment.timeout(table, "idle_timeout", read::duration, Some(usual_timeout));
    Timing {
        lateness: Some(lateness),
        has_set_lateness: written.is_some(),
        idle_timeout,
        has_clock,
        ..Timing::default()
    }
}

/// The waits for senders. A window's delay is long, so a sender is steady well before it has passed.
fn rules(timing: &Timing, kind: progress::Kind, catch_up: Duration, timeout: Duration) -> Rules {
    let delay = duration(timing.lateness.unwrap_or(0));
    Rules { steady_after: delay.min(LEAST_CATCH_UP), ..timing.senders.rules(kind, delay, catch_up, timeout) }
}

fn tracking(timing: &Timing, environment: &Environment) -> Option<Tracking> {
    let (SenderOptions { catch_up, .. }, is_pipe) = (&timing.senders, environment.senders == SenderKind::Pipe);
    let is_named = timing.senders.are_named();
    let timeout = if is_pipe && !is_named { PIPE_TIMEOUT } else { USUAL_TIMEOUT };
    let usual = rules(timing, progress::Kind::Named, if is_named { LEAST_CATCH_UP } else { USUAL_CATCH_UP }, timeout);
    // In one pipe, a written `allowed_lateness` alone says what is late.
    let is_timed = !(is_pipe && timing.has_set_lateness && catch_up.is_none());
    timing.lateness.and(timing.senders.tracking(Rules { is_timed, ..usual }, &[], environment))
}

/// What a transform with a window reads, and its timing, once its input is known.
pub(crate) fn for_input(
    fields: &Fields,
    timing: &Timing,
    stage: &Stage,
    environment: &Environment,
) -> Result<(FieldReader, Timing)> {
    let (mut fields, mut timing) =
        if environment.live { (fields.clone(), timing.clone()) } else { for_files(fields, timing, stage)? };
    timing.tracking = tracking(&timing, environment);
    fields.senders = timing.tracking.as_ref().map(|tracking| tracking.naming.clone()).unwrap_or_default();
    Ok((FieldReader::new(&fields), timing))
}

fn for_files(fields: &Fields, timing: &Timing, stage: &Stage) -> Result<(Fields, Timing)> {
    let mut fields = fields.clone();
    // In a file, a date in the future is data, and has no stream to disturb.
    if let Some(time) = fields.time.as_mut().filter(|_| !timing.has_set_max_future) {
        time.max_future = None;
    }
    let timing = timing.clone().for_files().ok_or_else(|| {
        let fix = match stage.node.member("window").map_or(0, |window| window.line) {
            0 => "add --time-path, such as --time-path .timestamp".to_owned(),
            line => format!("give the window on line {line} a time_path, such as \".timestamp\""),
        };
        Error::usage(format!("{}: the window goes by arrival time, which regular files do not have; {fix}", stage.name))
    })?;
    Ok((fields, timing))
}

/// Partitions are merged by the window's time, if it has one. A quiet one is given up on before the windows go idle.
pub(crate) fn merging(fields: &Fields, timing: &Timing) -> Option<Merging> {
    let keys = Arc::new(FieldReader::new(&Fields { keys: vec![fields.time.clone()?], ..Fields::default() }));
    let timeout = timing.idle_timeout.map_or(USUAL_TIMEOUT, |idle| USUAL_TIMEOUT.min(idle / 2));
    let rules = rules(timing, progress::Kind::Inputs, LEAST_CATCH_UP.min(timeout), timeout);
    Some(Merging { keys, rules: Some(rules), most_files: 0 })
}

/// Whether the transform fails if no event has any of its keys, which it can only if nothing has left by then.
pub(crate) fn needs_keys(fields: &Fields, timing: &Timing, stage: &Stage, is_live: bool) -> bool {
    let waits_for_the_end =
        stage.node.member("window").is_none() || (!is_live && fields.time.is_some() && !timing.has_set_lateness);
    waits_for_the_end && !fields.has_set_leniency
}
