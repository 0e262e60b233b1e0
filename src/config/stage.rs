//! One `[[transforms]]` table.

use super::memory::Budget;
use super::node::Node;
use super::options::TRANSFORMS;
use super::table::{Faults, Table};
use super::{Context, keys, read, reorder, sort, top_k};
use crate::key::{Key, Program};
use crate::operator::rewrite::Rewrite;
use crate::operator::{self, Fields, OnError, OnLate, Policy};

/// `select` and `remap` hold nothing. This only sets how large a batch they take at once.
const REWRITE_BUDGET: u64 = 16 << 20;

/// A transform's checked settings.
#[derive(Clone, Debug)]
pub(crate) struct Stage {
    pub name: String,
    pub kind: &'static str,
    pub policy: Policy,
    pub budget: Budget,
    pub operation: Operation,
    /// As it was written.
    pub node: Node,
}

#[derive(Clone, Debug)]
pub(crate) enum Operation {
    Reorder(Box<Fields>, Box<operator::reorder::Settings>),
    Sort(Box<Fields>, operator::sort::Settings),
    TopK(Box<Fields>, Box<operator::top_k::Settings>),
    Rewrite(Rewrite),
}

impl Stage {
    /// Whether it adds or changes fields, which turns text and CSV into JSON.
    pub fn adds_fields(&self) -> bool {
        matches!(self.kind, "select" | "remap" | "top_k")
            || !matches!(self.policy.on_late, OnLate::Forward | OnLate::Route | OnLate::Drop)
    }

    pub fn has_timezone(&self) -> bool {
        match &self.operation {
            Operation::Reorder(fields, _) | Operation::Sort(fields, _) | Operation::TopK(fields, _) => {
                fields.has_timezone()
            }
            Operation::Rewrite(_) => false,
        }
    }

    /// What its state depends on. A transform with the same lineage can take that state over, whatever else has changed.
    pub fn lineage(&self) -> Option<String> {
        let key = |key: &Key| format!("{:?}", (&key.label, key.kind, key.descending, key.nulls, &key.time));
        let read = |fields: &Fields| {
            let keys: Vec<String> =
                fields.keys.iter().chain(&fields.time).chain(&fields.end).chain(&fields.amounts).map(key).collect();
            format!("{keys:?} {:?}", fields.group_by)
        };
        let shape = match &self.operation {
            Operation::Reorder(fields, _) => read(fields),
            Operation::Sort(fields, settings) => format!("{} {:?}", read(fields), settings.windows),
            Operation::TopK(fields, settings) => {
                let totals = settings
                    .totals
                    .as_ref()
                    .map(|totals| (&totals.paths, &totals.aggregates, read(&totals.row_fields)));
                format!("{} {:?} {:?} {totals:?}", read(fields), settings.windows, fields.label_by)
            }
            Operation::Rewrite(_) => return None,
        };
        Some(format!("{} {shape}", self.kind))
    }

    /// Whether it fails if no event has any of its keys, which it can only if nothing has left by then.
    pub fn needs_keys(&self, is_live: bool) -> bool {
        let (fields, timing) = match &self.operation {
            Operation::Sort(fields, settings) => (fields, settings.timing),
            Operation::TopK(fields, settings) => (fields, settings.timing),
            Operation::Reorder(..) | Operation::Rewrite(_) => return false,
        };
        let waits_for_the_end = self.is_blocking() || (!is_live && fields.time.is_some() && !timing.has_set_lateness);
        waits_for_the_end && !fields.has_set_leniency
    }

    /// Whether it gives nothing before the end of its input.
    pub fn is_blocking(&self) -> bool {
        matches!(self.operation, Operation::Sort(..) | Operation::TopK(..)) && self.node.member("window").is_none()
    }
}

/// Reads the list of transforms, and gives each a name of its own.
pub(super) fn read_all(nodes: &[Node], context: Context<'_>, faults: &Faults) -> Vec<Stage> {
    let mut stages: Vec<Stage> = Vec::new();
    for (position, node) in (1..).zip(nodes) {
        let Some(mut stage) = read_one(node, context, faults) else { continue };
        match (stages.iter().any(|earlier| earlier.name == stage.name), node.member("name")) {
            (true, Some(name)) => {
                faults.add(name.line, "name", format!("an earlier transform is called {name} too; choose another"))
            }
            (true, None) => stage.name = format!("{}_{position}", stage.kind),
            (false, _) => {}
        }
        stages.push(stage);
    }
    stages
}

fn read_one(node: &Node, context: Context<'_>, faults: &Faults) -> Option<Stage> {
    let (kind, table) = Table::typed(node, "transform", TRANSFORMS, None, faults)?;
    let name = table.get("name", read::text).unwrap_or_else(|| kind.to_owned());
    let mut policy = policy(kind, &table, context);
    let operation = match kind {
        "select" => {
            Operation::Rewrite(Rewrite::Select(table.require("paths", "[\".timestamp\", \".message\"]", kept_paths)?))
        }
        "remap" => {
            let limit = Budget::limit(&table).map_or(keys::VRL_MEMORY, Budget::bytes);
            let program = |node: &Node| Program::compile(&read::text(node)?, context.durable, limit);
            Operation::Rewrite(Rewrite::Remap(table.require("source", "'del(.debug)'", program)?))
        }
        "sort" => {
            let (fields, settings) = sort::read(&table, context);
            Operation::Sort(Box::new(fields), settings)
        }
        "top_k" => {
            let (fields, settings) = top_k::read(&table, context);
            policy.on_late = if settings.reopens { OnLate::Reopen } else { policy.on_late };
            Operation::TopK(Box::new(fields), Box::new(settings))
        }
        _ => {
            let (fields, settings) = reorder::read(&table, context);
            Operation::Reorder(Box::new(fields), Box::new(settings))
        }
    };
    let budget =
        if matches!(operation, Operation::Rewrite(_)) { Budget::Bytes(REWRITE_BUDGET) } else { Budget::read(&table) };
    Some(Stage { name, kind, policy, budget, operation, node: node.clone() })
}

fn kept_paths(node: &Node) -> read::Read<Vec<crate::event::Path>> {
    let paths = read::paths(node)?;
    match paths.iter().find(|path| path.metadata) {
        Some(path) => {
            Err(format!("{path} is metadata, which select leaves as it is; to copy it into the event, use remap"))
        }
        None if paths.is_empty() => Err("it is empty; name the fields to keep".to_owned()),
        None => Ok(paths),
    }
}

fn policy(kind: &str, table: &Table<'_>, context: Context<'_>) -> Policy {
    let usual = if kind == "top_k" { "drop" } else { "forward" };
    let on_error = match table.word("on_error").unwrap_or(usual) {
        "route" => OnError::Route,
        "drop" => OnError::Drop,
        "fail" => OnError::Fail,
        _ => OnError::Forward,
    };
    if on_error == OnError::Fail && context.durable {
        table.refuse(
            "on_error",
            "with a journal, \"fail\" would stop on the same event at every restart; use \"route\"",
        );
    }
    let on_late = match table.word("on_late").unwrap_or(usual) {
        "route" => OnLate::Route,
        "drop" => OnLate::Drop,
        "flag" => OnLate::Flag,
        "clamp" => OnLate::Clamp,
        _ => OnLate::Forward,
    };
    if !context.environment.can_route {
        let routes = [("on_error", on_error == OnError::Route), ("on_late", on_late == OnLate::Route)];
        for (option, _) in routes.into_iter().filter(|(_, is_routed)| *is_routed) {
            table.refuse(option, "there is only one output where this runs, so nothing can be routed; use \"forward\"");
        }
    }
    Policy { on_error, on_late, forwards_bypassed: !matches!(kind, "top_k" | "remap") }
}
