//! The options of a `fluvio` source or sink. A build without the feature has them too, to say how to get it.

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;

use crate::error::Result;
use crate::host::partitions::{self, PARTITIONS};
use crate::options::read::{self, Address};
use crate::options::{Kind, Node, Parsed, Setting, Shape, Table, option};
use crate::runtime::{Feed, Listeners, Needs, Sink, SinkSettings, SinkType, Source, SourceSettings, SourceType};

const WITHOUT_THE_FEATURE: &str = "this build has no Fluvio; in the source directory, install one that does with \
                                   `cargo install --locked --path . --features fluvio`";

const TOPIC: &[Setting] = &[
    option("topic", Shape::Text, "The topic's name").required(),
    option("endpoint", Shape::Text, "The cluster's controller, as HOST:PORT")
        .unless_set("that of your Fluvio profile, with its TLS"),
];

pub(crate) fn source_type() -> SourceType {
    SourceType {
        kind: Kind::new("fluvio", "Reads a Fluvio topic, each partition on its own", &[TOPIC, &[PARTITIONS]]),
        is_journaled: true,
        read: Arc::new(|table| Arc::new(Consumer { topic: Topic::read(table), partitions: partitions::read(table) })),
    }
}

pub(crate) fn sink_type() -> SinkType {
    let help = "Writes to a Fluvio topic, to the partition of the same number as the source's";
    SinkType::new("fluvio", help, TOPIC, |table| Arc::new(Topic::read(table)))
}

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
    fn read(table: &Table<'_>) -> Topic {
        if !cfg!(feature = "fluvio") {
            table.refuse("type", WITHOUT_THE_FEATURE);
        }
        Topic {
            name: table.require("topic", "\"logs\"", name).unwrap_or_default(),
            endpoint: table.get("endpoint", endpoint),
        }
    }
}

#[async_trait]
impl SourceSettings for Consumer {
    async fn open(&self, _: Needs, _: &mut Listeners) -> Result<Box<dyn Source>> {
        #[cfg(feature = "fluvio")]
        return Ok(Box::new(super::source::FluvioSource::connect(self).await?));
        #[cfg(not(feature = "fluvio"))]
        Err(crate::error::Error::usage(WITHOUT_THE_FEATURE))
    }

    fn refuse_loop(&self, sink: &dyn SinkSettings) -> Option<(&'static str, &'static str)> {
        ((sink as &dyn Any).downcast_ref() == Some(&self.topic) && !self.topic.name.is_empty())
            .then_some(("topic", "it is the source's too, so the worker would read its own output; name another"))
    }
}

#[async_trait]
impl SinkSettings for Topic {
    fn place(&self) -> Option<String> {
        Some(self.name.clone())
    }

    fn tenant(&self) -> Vec<u8> {
        self.endpoint.clone().unwrap_or_default().into_bytes()
    }

    async fn open(&self, _feed: &Feed) -> Result<Box<dyn Sink>> {
        #[cfg(feature = "fluvio")]
        return Ok(Box::new(super::sink::FluvioSink::open(self, _feed.partition).await?));
        #[cfg(not(feature = "fluvio"))]
        Err(crate::error::Error::usage(WITHOUT_THE_FEATURE))
    }
}

fn name(node: &Node) -> Parsed<String> {
    let is_valid =
        |name: &String| name.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    Some(read::text(node)?)
        .filter(is_valid)
        .ok_or_else(|| format!("{node} is not a topic's name; Fluvio takes lower-case letters, digits and hyphens"))
}

fn endpoint(node: &Node) -> Parsed<String> {
    match read::address("", |_| false)(node) {
        Ok(Address { authority, is_https: None, .. }) => Ok(authority),
        _ => Err(format!("{node} is not HOST:PORT; write it like \"127.0.0.1:9003\"")),
    }
}

#[cfg(test)]
mod tests {
    use crate::{Environment, Registry};

    fn problems(source: &str, sink: &str) -> String {
        let text = format!(
            "data_dir = 'data'\n[source]\ntype = 'fluvio'\n{source}\n[[sinks]]\ntype = 'fluvio'\n{sink}\n\
             [[transforms]]\ntype = 'select'\npaths = ['.a']"
        );
        Registry::new()
            .parse(&text, "worker.toml", &Environment::default())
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
