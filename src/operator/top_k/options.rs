//! The options of `top_k`.

use std::mem::take;

use super::{Aggregate, Cut, Function, Settings, SnapshotTopK, Ties, TopK, Totalling, Windows};
use crate::event::{Path, Segment};
use crate::key::{Key, KeySource, KeyType};
use crate::operator::Fields;
use crate::operator::keys::{self, GROUP_BY, KEYS, MAX_FUTURE};
use crate::operator::senders::SENDERS;
use crate::operator::spilling::{self, SPILL};
use crate::operator::window::{self, WINDOW, Window};
use crate::options::{Node, Parsed, Setting, Shape, Table, Value, normalize, option, read};
use crate::transform::{
    Blueprint, Budget, ERROR_FATES, Environment, MEMORY, OnFalse, OnLate, OnTombstone, Policy, TransformType,
};

const TOP_K: &[Setting] = &[
    option("k", Shape::Count, "How many of the best to keep").required(),
    option(
        "ties",
        Shape::Choice(&["rank", "dense", "first"]),
        "rank keeps ties with the k-th; dense keeps the k best values; first keeps exactly k",
    )
    .default("rank"),
    GROUP_BY,
    WINDOW,
    MAX_FUTURE,
    option("aggregate_by", Shape::Paths, "Rank rows of totals, one for each value of these paths")
        .unless_set("one row in all"),
    option("aggregates", Shape::Aggregates, "The totals in each row: count, or the sum, min, max or mean of a path"),
    option("result_field", Shape::Path, "Where the rank and the window are written").default(".top_k"),
    option(
        "output_policy",
        Shape::Choice(&["clip_to_window_end", "point_align_to_window_end"]),
        "Give a result its window's start and end, or the end twice",
    )
    .default("clip_to_window_end"),
    option("on_error", ERROR_FATES, "What becomes of an event that cannot be read").default("drop"),
    option(
        "on_late",
        Shape::Choice(&["reopen", "forward", "route", "drop"]),
        "What becomes of a late event; reopen ranks those of a window among themselves",
    )
    .unless_set("reopen; drop with allowed_lateness or snapshot windows"),
];

pub(crate) fn transform_type() -> TransformType {
    let help = "Ranks the best events, or totals, of each window";
    TransformType::declare("top_k", help, &[KEYS, TOP_K, SENDERS, MEMORY, SPILL], |table, environment| {
        let ((fields, settings), budget) = (read(table, environment), Budget::read(table));
        let mut policy = Policy { on_false: OnFalse::Drop, ..Policy::read(table, environment) };
        if !table.has("on_late") {
            policy.on_late = if settings.reopens { OnLate::Reopen } else { OnLate::Drop };
        }
        let totals =
            settings.totals.as_ref().map(|totals| (&totals.paths, &totals.aggregates, totals.row_fields.lineage()));
        Some(Blueprint {
            lineage: Some(format!("{} {:?} {:?} {totals:?}", fields.lineage(), settings.windows, fields.label_by)),
            adds_fields: true,
            is_blocking: !table.has("window"),
            times: fields.times(),
            ordered_by: Some(fields.ordered_by()),
            merging: window::merging(&fields, &settings.timing),
            ..Blueprint::new(policy, move |stage, environment| {
                let (is_live, budget) = (environment.live, budget.usable(environment));
                let (reader, timing) = window::for_input(&fields, &settings.timing, stage, environment)?;
                let needs_keys = window::needs_keys(&fields, &timing, stage, is_live);
                let disk = spilling::prepare(&settings.disk, stage, environment, budget)?;
                let settings = Settings { timing, disk, is_live, ..settings.clone() };
                let operator = match settings.windows {
                    Windows::Snapshot(lifetime) => {
                        stage.operator(reader, SnapshotTopK::new(settings, lifetime, budget), budget)
                    }
                    Windows::None | Windows::Grid(_) => stage.operator(reader, TopK::new(settings, budget), budget),
                };
                Ok(operator.needing_keys(needs_keys).on_tombstone(OnTombstone::Reject))
            })
        })
    })
}

fn read(table: &Table<'_>, environment: &Environment) -> (Fields, Settings) {
    let mut fields = keys::fields(table, environment, true);
    fields.group_by = table.get("group_by", read::paths).unwrap_or_default();
    let (window, timing) = window::read(table, &mut fields, environment);
    let windows = match window {
        Window::None => Windows::None,
        Window::Tumbling(grid) | Window::Hopping(grid) => Windows::Grid(grid),
        Window::Snapshot(lifetime) => {
            table.forbid(&["aggregates"], "totals need tumbling or hopping windows, or none");
            Windows::Snapshot(lifetime)
        }
        Window::Count(_) => {
            table.refuse(
                "window",
                "top_k takes no count windows, since a result spans a time; use tumbling, hopping or snapshot",
            );
            Windows::None
        }
    };
    let is_grid = matches!(windows, Windows::Grid(_));
    let reopens = table.word("on_late").map_or(is_grid && !timing.has_set_lateness, |fate| fate == "reopen");
    if reopens && matches!(windows, Windows::Snapshot(_)) {
        table.refuse(
            "on_late",
            "snapshot windows cannot be reopened, since a late event would split them; use \"route\"",
        );
    }
    let ties = table.choice("ties", &[("rank", Ties::Rank), ("dense", Ties::Dense), ("first", Ties::First)]);
    let result_field = |node: &Node| match read::path(node)? {
        path if matches!(path.segments.first(), Some(Segment::Name(_))) => Ok(path),
        _ => Err("it must name a field, like \".top_k\"".to_owned()),
    };
    let result_field = table.get("result_field", result_field).unwrap_or_else(|| Path::field("top_k"));
    let settings = Settings {
        cut: Cut { k: table.require("k", "10", read::count(1)).unwrap_or(1), ties: ties.unwrap_or(Ties::Rank) },
        totals: totals(table, &mut fields, &result_field),
        result_field,
        aligns_to_end: table.word("output_policy") == Some("point_align_to_window_end"),
        windows,
        timing,
        disk: spilling::read(table, environment),
        is_live: true,
        reopens,
    };
    (fields, settings)
}

/// With aggregates, the keys are read from the rows, so they move out of `fields`.
fn totals(table: &Table<'_>, fields: &mut Fields, result_field: &Path) -> Option<Totalling> {
    if !table.has("aggregate_by") && !table.has("aggregates") {
        return None;
    }
    let labels = table.get("aggregate_by", read::paths).unwrap_or_default();
    let listed = table.require("aggregates", "{ hits = \"count\" }", aggregates)?;
    let in_row = |path: &Path| Path { metadata: false, ..path.clone() };
    let paths: Vec<Path> = fields.group_by.iter().chain(&labels).map(in_row).collect();
    let columns: Vec<Path> =
        paths.iter().cloned().chain(listed.iter().map(|(aggregate, _)| Path::field(&aggregate.name))).collect();
    check_row(table, &columns, &fields.keys, result_field);

    let row_fields = Fields {
        keys: take(&mut fields.keys),
        group_by: fields.group_by.iter().map(in_row).collect(),
        ..Fields::default()
    };
    let (aggregates, amounts): (Vec<_>, Vec<_>) = listed.into_iter().unzip();
    (fields.label_by, fields.amounts) = (labels, amounts.into_iter().flatten().collect());
    Some(Totalling { paths, aggregates, row_fields })
}

fn check_row(table: &Table<'_>, columns: &[Path], keys: &[Key], result_field: &Path) {
    let overlap = |a: &Path, b: &Path| a.segments.starts_with(&b.segments) || b.segments.starts_with(&a.segments);
    for (at, column) in columns.iter().enumerate() {
        if !matches!(column.segments.first(), Some(Segment::Name(_))) {
            table.refuse("aggregate_by", format!("{column} names no field, so a row has no place for it"));
        } else if let Some(other) = columns[..at].iter().chain([result_field]).find(|other| overlap(other, column)) {
            table.refuse("aggregates", format!("a row would have both {other} and {column}; rename or remove one"));
        }
    }
    for path in keys
        .iter()
        .filter_map(Key::path)
        .filter(|path| path.metadata || !columns.iter().any(|column| overlap(path, column)))
    {
        let names: Vec<String> = columns.iter().map(Path::to_string).collect();
        table.refuse(
            "sort_paths",
            format!("with aggregates, keys are read from the rows, which have {} but no {path}", names.join(", ")),
        );
    }
}

/// Each aggregate, with what it reads.
fn aggregates(node: &Node) -> Parsed<Vec<(Aggregate, Option<Key>)>> {
    let example = "write them like { hits = \"count\", bytes = { sum = \".size\" } }; there are also min, max and mean";
    let members = match &node.value {
        Value::Table(members) if !members.is_empty() => members,
        _ => return Err(format!("{node} names none; {example}")),
    };
    let read_one = |(name, how): &(String, Node)| {
        let named = |function| Aggregate { name: name.clone(), function };
        let (function, kind, path) = match &how.value {
            _ if read::is_word(how, "count") => return Ok((named(Function::Count), None)),
            Value::Table(members) if members.len() == 1 => match (normalize(&members[0].0).as_str(), &members[0].1) {
                ("sum", path) => (Function::Sum, KeyType::Number, path),
                ("mean" | "avg", path) => (Function::Mean, KeyType::Number, path),
                ("min", path) => (Function::Min, KeyType::Quantity, path),
                ("max", path) => (Function::Max, KeyType::Quantity, path),
                _ => return Err(format!("{name} is {how}, which is no aggregate; {example}")),
            },
            _ => return Err(format!("{name} is {how}, which is no aggregate; {example}")),
        };
        Ok((named(function), Some(Key::new(KeySource::Path(read::path(path)?), kind))))
    };
    members.iter().map(read_one).collect()
}
