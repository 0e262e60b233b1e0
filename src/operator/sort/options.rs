//! The options of `sort`.

use super::{Settings, Sort, Windows};
use crate::operator::Fields;
use crate::operator::keys::{self, KEYS, MAX_FUTURE};
use crate::operator::senders::SENDERS;
use crate::operator::spilling::{self, SPILL};
use crate::operator::unique::{UNIQUE, Unique};
use crate::operator::window::{self, WINDOW, Window};
use crate::options::{Setting, Shape, Table, option, read};
use crate::transform::{Blueprint, Budget, Environment, FORWARD_ERRORS, MEMORY, OnTombstone, Policy, TransformType};

const MAX_WORKERS: usize = 1024;

const SORT: &[Setting] = &[
    WINDOW,
    UNIQUE,
    MAX_FUTURE,
    option("workers", Shape::Count, "How many threads sort").unless_set("the cores"),
    FORWARD_ERRORS,
    option("on_late", Shape::Choice(&["forward", "route", "drop"]), "What becomes of a late event").default("forward"),
];

pub(crate) const OPTIONS: &[&[Setting]] = &[KEYS, SORT, SENDERS, MEMORY, SPILL];

pub(crate) fn transform_type() -> TransformType {
    TransformType::declare("sort", "Sorts the whole input, or each window", OPTIONS, |table, environment| {
        let (fields, settings) = read(table, environment);
        Some(blueprint(fields, settings, Policy::read(table, environment), Budget::read(table)))
    })
}

pub(crate) fn blueprint(fields: Fields, settings: Settings, policy: Policy, budget: Budget) -> Blueprint {
    let is_blocking = matches!(settings.windows, Windows::None);
    Blueprint {
        lineage: Some(format!("{} {:?}", fields.lineage(), settings.windows)),
        is_blocking,
        times: fields.times(),
        ordered_by: Some(fields.ordered_by()),
        merging: window::merging(&fields, &settings.timing),
        frees_much: true,
        // A sort that spills uses its blocks again, and so gains nothing from positions.
        positions_up_to: if is_blocking { budget.bytes() as u64 / 2 } else { 0 },
        ..Blueprint::new(policy, move |stage, environment| {
            let (reader, timing) = window::for_input(&fields, &settings.timing, stage, environment)?;
            let needs_keys = window::needs_keys(&fields, &timing, stage, environment.live);
            let budget = budget.usable(environment);
            let disk = spilling::prepare(&settings.disk, stage, environment, budget)?;
            let operator =
                stage.operator(reader, Sort::new(Settings { timing, disk, ..settings.clone() }, budget), budget);
            Ok(operator.needing_keys(needs_keys).on_tombstone(OnTombstone::Follow))
        })
    }
}

pub(crate) fn read(table: &Table<'_>, environment: &Environment) -> (Fields, Settings) {
    let mut fields = keys::fields(table, environment, false);
    let (window, timing) = window::read(table, &mut fields, environment);
    let windows = match window {
        Window::None => Windows::None,
        Window::Count(size) => Windows::Count(size),
        Window::Tumbling(grid) => Windows::Tumbling(grid),
        Window::Hopping(_) | Window::Snapshot(_) => {
            table.refuse(
                "window",
                "sort takes tumbling and count windows; hopping and snapshot ones would repeat events",
            );
            Windows::None
        }
    };
    let workers = table.get("workers", read::count(0)).filter(|workers| *workers > 0);
    if workers.is_some_and(|workers| workers > MAX_WORKERS) {
        table.refuse("workers", format!("the limit is {MAX_WORKERS}; more than the machine has cores gains nothing"));
    }
    let workers = workers.unwrap_or(environment.cores.max(1));
    let unique = Unique::read(table, &fields);
    (
        fields,
        Settings { windows, timing, disk: spilling::read(table, environment), workers, unique, checks_order: false },
    )
}
