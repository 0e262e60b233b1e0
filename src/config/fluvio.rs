//! The options of a `fluvio` source or sink.

use super::node::{Node, Value};
use super::options::{Kind, REQUIRED, SINK, Setting, Shape, TYPE, option};
use super::read::{self, Read};
use super::table::{Faults, Table};
use super::{Sink, SinkKind, Source};

pub(crate) const WITHOUT_THE_FEATURE: &str = "this build has no Fluvio; in the source directory, install one that does with \
                                   `cargo install --locked --path . --features fluvio`";

const TOPIC: &[Setting] = &[
    option("topic", Shape::Text, REQUIRED, "The topic's name"),
    option(
        "endpoint",
        Shape::Text,
        "that of your Fluvio profile, with its TLS",
        "The cluster's controller, as HOST:PORT",
    ),
];

pub(crate) const SOURCE_KIND: Kind = Kind {
    name: "fluvio",
    help: "Reads a Fluvio topic, each partition on its own",
    settings: &[TYPE, TOPIC, &[option("partitions", Shape::Counts, "all", "The partitions that this worker takes")]],
};

pub(crate) const SINK_KIND: Kind = Kind {
    name: "fluvio",
    help: "Writes to a Fluvio topic, to the partition of the same number as the source's",
    settings: &[TYPE, SINK, TOPIC],
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Topic {
    pub name: String,
    /// `None` for the user's profile.
    pub endpoint: Option<String>,
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "fluvio"), allow(dead_code))]
pub(crate) struct Consumer {
    pub topic: Topic,
    /// `None` for all.
    pub partitions: Option<Vec<u32>>,
}

impl Topic {
    pub(super) fn read(table: &Table<'_>) -> Topic {
        if !cfg!(feature = "fluvio") {
            table.refuse("type", WITHOUT_THE_FEATURE);
        }
        Topic {
            name: table.require("topic", "\"logs\"", name).unwrap_or_default(),
            endpoint: table.get("endpoint", endpoint),
        }
    }
}

impl Consumer {
    pub(super) fn read(table: &Table<'_>) -> Consumer {
        Consumer { topic: Topic::read(table), partitions: table.get("partitions", partitions) }
    }
}

pub(super) fn check_loop(source: &Source, sinks: &[Sink], faults: &Faults) {
    let Source::Fluvio(Consumer { topic, .. }) = source else { return };
    let is_same =
        |sink: &&Sink| matches!(&sink.kind, SinkKind::Fluvio(other) if other == topic && !topic.name.is_empty());
    for sink in sinks.iter().filter(is_same) {
        faults.add(sink.line, "topic", "it is the source's too, so the worker would read its own output; name another");
    }
}

fn name(node: &Node) -> Read<String> {
    let is_valid =
        |name: &String| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    Some(read::text(node)?)
        .filter(is_valid)
        .ok_or_else(|| format!("{node} is not a topic's name; Fluvio takes lower-case letters, digits and hyphens"))
}

fn endpoint(node: &Node) -> Read<String> {
    let is_valid = |text: &String| {
        text.rsplit_once(':')
            .is_some_and(|(host, port)| !host.is_empty() && !host.contains(['/', ' ']) && port.parse::<u16>().is_ok())
    };
    Some(read::text(node)?)
        .filter(is_valid)
        .ok_or_else(|| format!("{node} is not HOST:PORT; write it like \"127.0.0.1:9003\""))
}

fn partitions(node: &Node) -> Read<Vec<u32>> {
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

#[cfg(test)]
mod tests {
    use super::super::{Config, Environment};

    fn problems(source: &str, sink: &str) -> String {
        let text = format!(
            "data_dir = 'data'\n[source]\ntype = 'fluvio'\n{source}\n[[sinks]]\ntype = 'fluvio'\n{sink}\n\
             [[transforms]]\ntype = 'select'\npaths = ['.a']"
        );
        Config::parse(&text, "worker.toml", &Environment::default())
            .err()
            .map_or(String::new(), |error| error.to_string())
    }

    #[test]
    fn only_a_build_without_the_feature_says_how_to_get_it() {
        let problems = problems("topic = 'in'\npartitions = [2, 0]\nendpoint = '[::1]:9003'", "topic = 'out'");
        assert_eq!(problems.is_empty(), cfg!(feature = "fluvio"), "{problems}");
        assert_eq!(problems.contains("--features fluvio"), !cfg!(feature = "fluvio"));
    }

    #[test]
    fn mistakes_are_refused_with_the_fix() {
        for (source, expected) in [
            ("", "topic: it is required"),
            ("topic = 'My_Logs'", "lower-case letters"),
            ("topic = 'out'", "would read its own output"),
            (
                "topic = 'in'\nendpoint = 'http://fluvio:9003'",
                "line 5: endpoint: \"http://fluvio:9003\" is not HOST:PORT",
            ),
            ("topic = 'in'\nendpoint = 'fluvio'", "is not HOST:PORT"),
            ("topic = 'in'\npartitions = 4", "not how many"),
            ("topic = 'in'\npartitions = []", "it is empty"),
            ("topic = 'in'\npartitions = [1, 0, 1]", "1 is listed twice"),
            ("topic = 'in'\npartitions = [-1]", "like [0, 1]"),
            ("topic = 'in'\npartitions = '0-3'", "like [0, 1]"),
        ] {
            let problems = problems(source, "topic = 'out'");
            assert!(problems.contains(expected), "{source}: {problems}");
        }
    }
}
