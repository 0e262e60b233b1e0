//! `remap`: runs a VRL program on each event.

use super::keys::VRL_MEMORY;
use super::rewrite::Rewrite;
use crate::event::{Batch, Event, Problem};
use crate::key::{Program, Remapped};
use crate::options::{Node, Setting, Shape, option, read};
use crate::time::Nanos;
use crate::transform::{Budget, FORWARD_ERRORS, Policy, TransformType};

const REMAP: &[Setting] = &[
    option("source", Shape::Vrl, "The VRL program").required(),
    option("timezone", Shape::Text, "The zone of times that VRL reads with no offset, such as Europe/Vienna")
        .unless_set("UTC"),
    option("memory_limit", Shape::Size, "The most memory for one event as VRL values").default("1G"),
];

pub(crate) fn transform_type() -> TransformType {
    TransformType::declare(
        "remap",
        "Runs a VRL program on each event",
        &[REMAP, &[FORWARD_ERRORS]],
        |table, environment| {
            let (policy, limit) =
                (Policy::read(table, environment), Budget::limit(table).map_or(VRL_MEMORY, Budget::bytes));
            let program = |node: &Node| Program::compile(&read::text(node)?, environment.is_journaled, limit);
            let zone = table.get("timezone", |node| {
                let named = Some(read::zone(node)?).filter(|zone| zone.iana_name().is_some());
                named.ok_or_else(|| {
                    "VRL takes only the name of a zone; write it like \"Europe/Vienna\" or \"Etc/GMT-1\"".to_owned()
                })
            });
            let program =
                table.require("source", "'del(.debug)'", program).map(|program| program.in_zone(zone.as_ref()));
            program.map(Remap).map(|remap| remap.blueprint(policy))
        },
    )
}

#[derive(Clone)]
struct Remap(Program);

impl Rewrite for Remap {
    fn rewrite(&self, event: Event<'_>, wall: Nanos, _: &mut Vec<u8>, out: &mut Batch) -> Result<Remapped, Problem> {
        self.0.remap(event, wall, out)
    }
}
