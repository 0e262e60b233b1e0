//! `filter`: keeps the events that meet a condition, with their bytes unchanged.

use super::{FieldReader, Fields, keys, rewrite};
use crate::event::Batch;
use crate::options::{Setting, Shape, option};
use crate::time::{Nanos, Years};
use crate::transform::hints::Watched;
use crate::transform::{Extract, Extracted, FORWARD_ERRORS, Policy, TransformType};

const CONDITION: Setting =
    option("condition", Shape::Vrl, "A VRL condition; events that fail it are left out").required();

const ON_FALSE: Setting = option(
    "on_false",
    Shape::Choice(&["drop", "route"]),
    "What becomes of an event that fails it; route sends it unchanged to the late output",
)
.default("drop");

pub(crate) fn transform_type() -> TransformType {
    let help = "Keeps the events that meet a VRL condition";
    TransformType::declare("filter", help, &[&[CONDITION, ON_FALSE, FORWARD_ERRORS]], |table, environment| {
        let policy = Policy::read(table, environment);
        let condition = table.require("condition", "'.status >= 500'", |node| keys::condition(node, environment))?;
        let fields = Fields { when: Some(condition), ..Fields::default() };
        Some(rewrite::blueprint(policy, move || Filter(FieldReader::new(&fields))))
    })
}

/// Reads the condition as other operators read `when`, and copies the events that it does not skip.
struct Filter(FieldReader);

impl Extract for Filter {
    fn extract(&self, batch: &Batch, wall: Nanos, years: &mut Years) -> Extracted {
        let mut out =
            Extracted { rewritten: Batch::in_pool(batch.pool.as_ref()), ..self.0.extract(batch, wall, years) };
        let mut skipped = out.skips.iter().map(|(index, _)| *index).peekable();
        for (index, event) in batch.iter().enumerate() {
            match skipped.next_if_eq(&index) {
                Some(_) => out.cuts.push(out.rewritten.len()),
                None => out.rewritten.push(event),
            }
        }
        out
    }

    fn watched(&self) -> Vec<Watched> {
        self.0.watched()
    }

    fn rewrites(&self) -> bool {
        true
    }
}
