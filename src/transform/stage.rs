//! From options to a transform: a [`TransformType`] reads a table into a [`Stage`], which builds any number of empty
//! transforms. A journal needs one at each recovery, and one for each partition.

use std::sync::Arc;

use super::{Environment, Extract, Machine, OnLate, Operator, Outbox, Policy, Transform};
use crate::error::Result;
use crate::event::{LoadEncoding, OrderedBy};
use crate::options::{Kind, Node, Setting, Shape, Table, option, read};
use crate::progress::Rules;
use crate::time::TimeReader;

const NAME: Setting =
    option("name", Shape::Text, "The transform's name in messages and metrics").unless_set("its type");

pub(crate) type Read = dyn Fn(&Table<'_>, &Environment) -> Option<Blueprint> + Send + Sync;
type Build = dyn Fn(&Stage, &Environment) -> Result<Box<dyn Transform>> + Send + Sync;

/// A `type` of `[[transforms]]`: its name, its options, and how it is built.
#[derive(Clone)]
pub struct TransformType {
    pub(crate) kind: Kind,
    pub(crate) read: Arc<Read>,
    /// The crate that it comes from, unless it is built in.
    pub(crate) plugin_crate: Option<&'static str>,
}

impl TransformType {
    /// `read` notes each problem in the table, and gives `None` if one leaves nothing to build.
    pub(crate) fn declare(
        name: &'static str,
        help: &'static str,
        settings: &[&[Setting]],
        read: impl Fn(&Table<'_>, &Environment) -> Option<Blueprint> + Send + Sync + 'static,
    ) -> TransformType {
        TransformType {
            kind: Kind::new(name, help, &[&settings.concat(), &[NAME]]),
            read: Arc::new(read),
            plugin_crate: None,
        }
    }

    pub(crate) fn read(
        &self,
        table: &Table<'_>,
        environment: &Environment,
        load_encoding: LoadEncoding,
    ) -> Option<Stage> {
        Some(Stage {
            name: table.get("name", read::text).unwrap_or_else(|| self.kind.name.to_owned()),
            kind: self.kind.name,
            node: table.node.clone(),
            blueprint: (self.read)(table, environment)?,
            load_encoding,
        })
    }
}

/// A transform's checked options: how to build it, and what a pipeline must know of it beforehand.
#[derive(Clone)]
pub(crate) struct Blueprint {
    pub build: Arc<Build>,
    pub policy: Policy,
    /// What its state depends on, if it has any. A transform with the same lineage can take that state over.
    pub lineage: Option<String>,
    /// Whether it adds or changes fields, which turns text and CSV into JSON.
    pub adds_fields: bool,
    /// Whether it gives nothing before the end of its input.
    pub is_blocking: bool,
    /// How times are written, if a key says.
    pub times: Option<TimeReader>,
    /// `None` if it orders nothing.
    pub ordered_by: Option<OrderedBy>,
    /// Whether it frees and takes so much memory that what an allocator keeps for reuse would raise the peak by a third.
    pub frees_much: bool,
    /// Whether its budget is so small, and so finely divided, that huge pages would take it over that. They make a large sort faster.
    pub avoids_huge_pages: bool,
    /// Of regular files with up to this many bytes in all, it holds the events' positions in place of the events.
    pub positions_up_to: u64,
    pub merging: Option<Merging>,
}

/// How several inputs are made one stream for this transform: always from the one that is furthest behind.
#[derive(Clone)]
#[allow(dead_code, reason = "only the program merges")]
pub(crate) struct Merging {
    /// What tells how far an input has got.
    pub keys: Arc<dyn Extract>,
    /// How long one that has nothing is waited for. `None` if each is sorted, so that they are merged without the transform.
    pub rules: Option<Rules>,
    /// Up to this many regular files are read side by side, and pipes always are. A topic's partitions are merged only if its source says so.
    pub most_files: usize,
}

#[allow(dead_code, reason = "only the program merges")]
impl Merging {
    /// The merging of the first stage that has one, unless an earlier stage can change the fields that it reads.
    pub fn of(stages: &[Stage]) -> Option<Merging> {
        let mut blueprints = stages.iter().map(|stage| &stage.blueprint);
        blueprints.find(|stage| stage.merging.is_some() || stage.adds_fields)?.merging.clone()
    }

    /// The merging of the first stage that keeps state, if it has one, and the number of stages before it. Those work on each
    /// file's events before they are merged.
    pub fn of_files(stages: &[Stage]) -> Option<(usize, &Merging)> {
        let first = stages.iter().position(|stage| stage.blueprint.lineage.is_some())?;
        stages[first].blueprint.merging.as_ref().map(|merging| (first, merging))
    }
}

impl Blueprint {
    pub fn new<T: Transform + 'static>(
        policy: Policy,
        build: impl Fn(&Stage, &Environment) -> Result<T> + Send + Sync + 'static,
    ) -> Blueprint {
        Blueprint {
            build: Arc::new(move |stage, environment| Ok(Box::new(build(stage, environment)?))),
            policy,
            lineage: None,
            adds_fields: matches!(policy.on_late, OnLate::Flag | OnLate::Clamp),
            is_blocking: false,
            times: None,
            ordered_by: None,
            frees_much: false,
            avoids_huge_pages: false,
            positions_up_to: 0,
            merging: None,
        }
    }
}

/// One `[[transforms]]` table, checked.
#[derive(Clone)]
pub(crate) struct Stage {
    pub name: String,
    pub kind: &'static str,
    /// As it was written.
    pub node: Node,
    pub blueprint: Blueprint,
    pub load_encoding: LoadEncoding,
}

impl Stage {
    /// Joins an operator's two halves.
    pub fn operator(
        &self,
        extractor: impl Extract + 'static,
        machine: impl Machine + 'static,
        budget: usize,
    ) -> Operator {
        let outbox = Outbox::new(&self.name, self.kind, self.blueprint.policy);
        Operator::new(extractor, machine, outbox, budget, self.load_encoding)
    }
}
