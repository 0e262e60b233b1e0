//! The options of `reorder`.

use std::sync::Arc;
use std::time::Duration;

use super::{Range, Reorder, Sequence, Settings};
use crate::event::{Number, Path};
use crate::key::{Axis, Key, KeyType, Nulls};
use crate::operator::keys::{self, GROUP_BY, KEYS, MAX_FUTURE};
use crate::operator::senders::{LEAST_CATCH_UP, SENDERS, SenderOptions, Tracking, USUAL_CATCH_UP, USUAL_TIMEOUT};
use crate::operator::unique::{UNIQUE, Unique};
use crate::operator::{FieldReader, Fields};
use crate::options::{Node, Parsed, Setting, Shape, Table, option, read};
use crate::progress::{Kind, Rules};
use crate::time::duration;
use crate::transform::{
    Blueprint, Budget, Environment, FORWARD_ERRORS, MEMORY, Merging, OnTombstone, Policy, SenderKind, TransformType,
};

/// Each input that is read side by side takes up to a MiB beside the budget.
const MOST_INPUTS: usize = 64;
const EXPIRE_AFTER: Duration = Duration::from_secs(600);

const REORDER: &[Setting] = &[
    option(
        "range",
        Shape::Range,
        "Release an event once the first key has moved this far past it: 5s, a number, or auto",
    ),
    option("max_events", Shape::Count, "Hold at most this many events in each group"),
    option("max_hold", Shape::Timeout, "Hold an event at most this long by the clock")
        .unless_set("usually twice range"),
    GROUP_BY,
    UNIQUE,
    MAX_FUTURE,
    option("expire_after", Shape::Timeout, "Forget a group that has been empty this long")
        .unless_set("10m; off with sequence, unique, or any on_late but forward"),
    FORWARD_ERRORS,
    option(
        "on_late",
        Shape::Choice(&["forward", "route", "drop", "flag", "clamp"]),
        "What becomes of a late event; flag adds \"late\": true, and clamp gives it the last key released",
    )
    .default("forward"),
];

const HARD_TIME: &[Setting] = &[
    option("max_range", Shape::Distance, "Where an automatic range starts, and the most it can be").default("1m"),
    option("late_target", Shape::Share, "The share of late events that an automatic range aims at").default("0.001"),
    option("sequence", Shape::Switch, "The first key is a counter: wait only at gaps, and report them")
        .default("false"),
    option("sequence_start", Shape::Integer, "The counter's first value"),
    option(
        "sequence_wrap",
        Shape::Integer,
        "The number of values that the counter has; with 256 it goes on from 255 to 0",
    ),
    option(
        "max_jump",
        Shape::Distance,
        "An event this far from the rest is an outlier, unless the next one follows it",
    ),
];

pub(crate) fn transform_type() -> TransformType {
    let help = "Puts a nearly ordered stream back in order";
    TransformType::declare("reorder", help, &[KEYS, REORDER, SENDERS, HARD_TIME, MEMORY], |table, environment| {
        let ((fields, settings, senders), budget) = (read(table, environment), Budget::read(table));
        let (keys, rules) = (Arc::new(FieldReader::new(&fields)), Some(merging_rules(&settings, &senders)));
        let is_tight = (!fields.group_by.is_empty() || settings.is_merged) && budget.bytes() <= 128 << 20;
        Some(Blueprint {
            lineage: Some(format!("{} {:?}", fields.lineage(), settings.sequence.and_then(|sequence| sequence.wrap))),
            times: fields.times(),
            ordered_by: Some(fields.ordered_by()),
            merging: Some(Merging { keys, rules, most_files: MOST_INPUTS }),
            frees_much: is_tight,
            avoids_huge_pages: is_tight,
            ..Blueprint::new(Policy::read(table, environment), move |stage, environment| {
                let tracking = tracking(&settings, &senders, &fields.group_by, environment);
                let naming = tracking.as_ref().map(|tracking| tracking.naming.clone()).unwrap_or_default();
                let reader = FieldReader::new(&Fields { senders: naming, ..fields.clone() });
                let settings = Settings { tracking, is_live: environment.live, ..settings.clone() };
                let budget = budget.usable(environment);
                Ok(stage.operator(reader, Reorder::new(settings, budget), budget).on_tombstone(OnTombstone::Follow))
            })
        })
    })
}

/// The rules with the short `catch_up` that suits a topic, pipes and `watermark_by`.
fn quick_rules(settings: &Settings, senders: &SenderOptions, kind: Kind) -> Rules {
    let delay = as_duration(settings.range.filter(|_| settings.late_target.is_none()));
    // A merge moves on from a quiet partition after `source_timeout`, and the transform must be ready by then.
    let most = senders.timeout.filter(|_| settings.is_merged).unwrap_or(Duration::MAX);
    let catch_up = delay.unwrap_or_default().max(LEAST_CATCH_UP).min(most);
    Rules {
        is_timed: settings.follows_clock,
        ..senders.rules(kind, delay.unwrap_or(LEAST_CATCH_UP), catch_up, USUAL_TIMEOUT)
    }
}

fn merging_rules(settings: &Settings, senders: &SenderOptions) -> Rules {
    let rules = quick_rules(settings, senders, Kind::Inputs);
    match (rules.is_timed && !rules.catch_up.is_zero(), settings.is_merged) {
        (true, _) => rules,
        (false, true) => Rules::named(rules.timeout),
        (false, false) => Rules::named(rules.catch_up),
    }
}

fn tracking(
    settings: &Settings,
    senders: &SenderOptions,
    group_by: &[Path],
    environment: &Environment,
) -> Option<Tracking> {
    let quick = quick_rules(settings, senders, Kind::Named);
    let usual = match environment.senders {
        // One pipe has no files that run at different speeds, unless we are told so.
        SenderKind::Pipe if senders.catch_up.is_none() => Rules { is_timed: false, ..quick },
        _ if senders.are_named() => quick,
        SenderKind::Pipe => Rules { timeout: senders.timeout.unwrap_or(quick.catch_up * 2), ..quick },
        SenderKind::Hosts | SenderKind::Resources => {
            Rules { catch_up: senders.catch_up.unwrap_or(USUAL_CATCH_UP), ..quick }
        }
        SenderKind::Partition | SenderKind::Merged => quick,
    };
    senders.tracking(usual, group_by, environment)
}

fn read(table: &Table<'_>, environment: &Environment) -> (Fields, Settings, SenderOptions) {
    let mut fields = keys::fields(table, environment, false);
    fields.group_by = table.get("group_by", read::paths).unwrap_or_default();
    let senders = SenderOptions::read(&[table], &fields.group_by, environment);
    let has_sources = senders.are_named();
    if table.has("watermark_by") && !table.has("range") {
        table.refuse("watermark_by", "it says where range is measured from, and there is none; set range");
    }
    let is_auto = table.node.member("range").is_some_and(|node| read::is_word(node, "auto"));
    if !is_auto {
        table.forbid(&["max_range", "late_target"], "it is for range = \"auto\"; set that, or remove this");
    }
    // Each of these settles the first key's type, so that the later ones must agree with the earlier.
    let mut first = fields.keys.first_mut();
    let sequence = first.as_mut().and_then(|key| sequence(key, table));
    let range = first.as_mut().and_then(|key| if is_auto { max_range(key, table) } else { range(key, table) });
    let max_jump = first.as_mut().and_then(|key| measure(key, "max_jump", table.get("max_jump", positive)?, table));

    let rising_time = range.is_some_and(|range| range.axis.is_time && !range.axis.descending);
    let follows_clock = rising_time && environment.has_clock;
    let max_future = environment.timeout(table, "max_future", read::length, None);
    match first {
        Some(first) if follows_clock => first.max_future = max_future,
        Some(_) if max_future.is_some() && (range.is_some() || !table.has("range")) => {
            table.forbid(&["max_future"], "it needs an ascending first key and a range that is a duration");
        }
        _ => {}
    }
    let longest_silence = senders.timeout.filter(|timeout| *timeout < Duration::MAX).unwrap_or(USUAL_TIMEOUT);
    // Where a merged stream is followed as a sender, the default hold yields to the wait for it, and need not cover that too.
    let is_followed = follows_clock && senders.catch_up != Some(Duration::ZERO);
    let outlasts_silence = has_sources || (environment.merges_partitions && !is_followed);
    let usual_hold = Some(usual_hold(range, outlasts_silence.then_some(longest_silence)));
    if !rising_time && !has_sources && (range.is_some() || !table.has("range")) {
        let needs = "it needs an ascending first key and a range that is a duration, or watermark_by";
        if senders.catch_up.is_some_and(|wait| !wait.is_zero()) {
            table.forbid(&["catch_up"], needs);
        }
        if !environment.merges_partitions {
            table.forbid(&["source_timeout"], needs);
        }
    }
    // A group that has been forgotten cannot tell what is late, nor where its counter stood.
    let may_forget =
        sequence.is_none() && !table.has("unique") && table.word("on_late").is_none_or(|fate| fate == "forward");
    let expire_after = environment.timeout(table, "expire_after", read::duration, Some(EXPIRE_AFTER));
    let settings = Settings {
        key_label: fields.keys.first().map(|key| key.label.clone()).unwrap_or_default(),
        max_events: table.get("max_events", read::count(0)),
        range,
        max_hold: environment.timeout(table, "max_hold", read::duration, usual_hold),
        has_set_max_hold: table.has("max_hold"),
        is_live: environment.live,
        expire_after: expire_after.filter(|_| may_forget || table.has("expire_after")),
        follows_clock,
        late_target: is_auto.then(|| table.value("late_target", read::share)),
        tracking: None,
        is_merged: environment.merges_partitions,
        sequence,
        max_jump,
        unique: Unique::read(table, &fields),
        has_one_key: fields.keys.len() == 1,
        clamp: fields.keys.first().and_then(|key| clamped_path(key, table)),
    };
    let has_hold = table.node.member("max_hold").is_some_and(|node| read::or_off(read::duration)(node) != Ok(None));
    if !(table.has("range") || table.has("max_events") || has_hold) {
        let message = match sequence {
            Some(_) => "a sequence needs a bound that says when to give up on a gap; set max_hold, max_events or range",
            None => "reorder needs a bound on what it holds; set range (such as \"5s\"), max_events or max_hold",
        };
        table.faults.add(table.node.line, "", message);
    }
    (fields, settings, senders)
}

fn as_duration(range: Option<Range>) -> Option<Duration> {
    match range? {
        Range { axis: Axis { is_time: true, .. }, distance: Number::Int(range) } => Some(duration(range)),
        _ => None,
    }
}

/// Twice the longest wait that is meant to happen, so that `max_hold` cuts neither short.
fn usual_hold(range: Option<Range>, source_timeout: Option<Duration>) -> Duration {
    let for_range = as_duration(range).map(|range| 2 * range);
    match (for_range, source_timeout) {
        (_, Some(timeout)) => for_range.unwrap_or_default().max(2 * timeout),
        (Some(hold), None) => hold.max(Duration::from_secs(2)),
        (None, None) => Duration::from_secs(30),
    }
}

fn range(key: &mut Key, table: &Table<'_>) -> Option<Range> {
    let written = table.get("range", |node| match distance(node) {
        Err(message) if read::number(node).is_err() => Err(format!("{message}, or \"auto\"")),
        other => other,
    })?;
    measure(key, "range", written, table)
}

fn max_range(key: &mut Key, table: &Table<'_>) -> Option<Range> {
    if table.has("max_range") {
        return measure(key, "max_range", table.get("max_range", positive)?, table);
    }
    if matches!(key.kind, KeyType::Number | KeyType::Counter) {
        table.refuse("range", format!("{} is a number, so \"auto\" needs a max_range that is one too", key.label));
        return None;
    }
    measure(key, "range", table.default("max_range", positive)?, table)
}

/// A counter of 48 bits. It leaves the keys room to count the rounds.
const MOST_WRAP: i128 = 1 << 48;

fn sequence(key: &mut Key, table: &Table<'_>) -> Option<Sequence> {
    if !table.value("sequence", read::switch) {
        table.forbid(&["sequence_start", "sequence_wrap"], "it is for sequence = true; set that, or remove this");
        return None;
    }
    if !matches!(key.kind, KeyType::Auto | KeyType::Number) {
        table.refuse("sequence", format!("the first key must be a counter, but {} is not a number", key.label));
        return None;
    }
    (key.kind, key.nulls) = (KeyType::Counter, Nulls::Error);
    let start = table.get("sequence_start", |node| match read::number(node) {
        Ok(Number::Int(start)) => Ok(start),
        _ => Err(format!("{node} is not a whole number")),
    });
    let wrap = table.get("sequence_wrap", |node| match read::number(node) {
        Ok(Number::Int(wrap @ 3..=MOST_WRAP)) => Ok(wrap),
        _ => Err(format!("{node} is not a whole number from 3 to {MOST_WRAP}; for a counter of one byte, write 256")),
    });
    Some(Sequence { wrap, axis: Axis { is_time: false, descending: key.descending }, start })
}

/// Where `on_late = "clamp"` writes, if that is asked for.
fn clamped_path(key: &Key, table: &Table<'_>) -> Option<Path> {
    table.word("on_late").filter(|fate| *fate == "clamp")?;
    let path = key
        .path()
        .filter(|path| !matches!(path.metadata_name(), Some("file" | "key" | "offset" | "partition" | "path")))
        .filter(|path| !path.to_string().starts_with("%headers"));
    if path.is_none() {
        let message = format!("\"clamp\" changes the first key, and {} cannot be changed; use \"flag\"", key.label);
        table.refuse("on_late", message);
    }
    path.cloned()
}

/// A distance along a key, and whether it is a duration.
type Distance = (Number, bool);

fn distance(node: &Node) -> Parsed<Distance> {
    match read::number(node) {
        Ok(number) if number.as_f64() >= 0.0 => Ok((number, false)),
        Ok(number) => Err(format!("{number} is negative; for falling keys, set order = \"descending\"")),
        Err(_) => read::length(node)
            .map(|length| (Number::Int(length), true))
            .map_err(|message| format!("{message}, or a number")),
    }
}

fn positive(node: &Node) -> Parsed<Distance> {
    Some(distance(node)?).filter(|(distance, _)| distance.as_f64() > 0.0).ok_or("it must be more than zero".to_owned())
}

/// Types the first key so that `option` can measure distances along it.
fn measure(key: &mut Key, option: &str, (distance, is_time): Distance, table: &Table<'_>) -> Option<Range> {
    let label = &key.label;
    let fault = match (key.kind, is_time) {
        (KeyType::String | KeyType::Natural, _) => {
            Some(format!("{label} is a string, and strings have no distance; use max_events or max_hold"))
        }
        (KeyType::Timestamp, false) => Some(format!("{label} is a timestamp, so this needs a unit, like \"5s\"")),
        (KeyType::Counter, true) => {
            Some(format!("{label} is a counter, so this must be a number; to bound a wait in time, set max_hold"))
        }
        (KeyType::Number, true) => {
            Some(format!("{label} is a number, so this must be a number too; or make the key a timestamp"))
        }
        _ => None,
    };
    if let Some(fault) = fault {
        table.refuse(option, fault);
        return None;
    }
    if key.kind == KeyType::Auto {
        key.kind = if is_time { KeyType::Timestamp } else { KeyType::Number };
    }
    key.nulls = Nulls::Error;
    Some(Range { axis: Axis { is_time, descending: key.descending }, distance })
}
