//! `select`: keeps some fields of each event.

use super::rewrite::Rewrite;
use crate::event::{Batch, Event, Path, Problem};
use crate::key::Remapped;
use crate::options::{Node, Parsed, Setting, Shape, option, read};
use crate::time::Nanos;
use crate::transform::{FORWARD_ERRORS, Policy, TransformType};

const SELECT: &[Setting] = &[option("paths", Shape::Paths, "The fields to keep, in order").required()];

pub(crate) fn transform_type() -> TransformType {
    TransformType::declare(
        "select",
        "Keeps some fields of each event",
        &[SELECT, &[FORWARD_ERRORS]],
        |table, environment| {
            let policy = Policy::read(table, environment);
            Some(Select(table.require("paths", "[\".timestamp\", \".message\"]", kept_paths)?).blueprint(policy))
        },
    )
}

fn kept_paths(node: &Node) -> Parsed<Vec<Path>> {
    let paths = read::paths(node)?;
    match paths.iter().find(|path| path.metadata) {
        Some(path) => {
            Err(format!("{path} is metadata, which select leaves as it is; to copy it into the event, use remap"))
        }
        None if paths.is_empty() => Err("it is empty; name the fields to keep".to_owned()),
        None => Ok(paths),
    }
}

#[derive(Clone)]
struct Select(Vec<Path>);

impl Rewrite for Select {
    fn paths(&self) -> &[Path] {
        &self.0
    }

    fn rewrite(&self, event: Event<'_>, _: Nanos, scratch: &mut Vec<u8>, out: &mut Batch) -> Result<Remapped, Problem> {
        out.push(event.selected(&self.0, scratch));
        Ok(Remapped::Kept)
    }
}
