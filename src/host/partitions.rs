//! The option `partitions`, of the sources that read a topic.

use crate::error::{Error, Result};
use crate::options::{Node, Parsed, Setting, Shape, Table, Value, option, read};

pub(super) const PARTITIONS: Setting =
    option("partitions", Shape::Counts, "The partitions that this worker takes").unless_set("all");

/// In rising order. `None` for all.
pub(super) fn read(table: &Table<'_>) -> Option<Vec<u32>> {
    table.get(PARTITIONS.name, numbers)
}

/// Those of a topic's `count` that a worker takes.
#[allow(dead_code, reason = "only hosts behind a feature have topics")]
pub(super) fn choose(listed: Option<&[u32]>, count: u32, topic: &str) -> Result<Vec<u32>> {
    match listed.and_then(<[u32]>::last).filter(|last| **last >= count) {
        Some(absent) => Err(Error::Failed(format!(
            "topic `{topic}` has no partition {absent}: it has {count}, numbered from 0; correct `partitions`"
        ))),
        None => Ok(listed.map_or_else(|| (0..count).collect(), Vec::from)),
    }
}

fn numbers(node: &Node) -> Parsed<Vec<u32>> {
    let number = |item| read::count(0)(item).ok().and_then(|number| u32::try_from(number).ok());
    let Some(mut numbers) = node.items().iter().map(number).collect::<Option<Vec<u32>>>() else {
        return Err("it must list the numbers of partitions, like [0, 1]".to_owned());
    };
    if !matches!(node.value, Value::List(_)) {
        return Err(format!("it is a list of partitions, not how many; for that one alone, write [{node}]"));
    }
    numbers.sort_unstable();
    match numbers.windows(2).find(|pair| pair[0] == pair[1]) {
        Some(pair) => Err(format!("{} is listed twice; remove one", pair[0])),
        None if numbers.is_empty() => Err("it is empty; list some partitions, or remove it to take all".to_owned()),
        None => Ok(numbers),
    }
}
