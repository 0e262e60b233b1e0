//! The options of a `kafka` source or sink. A build without the feature has them too, to say how to get it.
#![cfg_attr(not(feature = "kafka"), allow(dead_code))]

use std::any::Any;
use std::sync::Arc;

use async_trait::async_trait;
use regex::Regex;

use super::brokers::{BROKERS, Brokers};
use crate::codec::text;
use crate::error::Result;
use crate::host::net::http::Endpoint;
use crate::host::net::peer::TLS;
use crate::host::partitions::{self, PARTITIONS};
use crate::options::{Kind, Node, Parsed, Setting, Shape, Table, option, read};
use crate::runtime::grouped::{Group, GroupSettings};
use crate::runtime::{
    Feed, Listeners, Needs, Sink, SinkEntry, SinkSettings, SinkType, Source, SourceSettings, SourceType,
};
use crate::time::Nanos;

const TOPICS: &[Setting] = &[
    option("topic", Shape::Text, "The topic's name; give this or topics"),
    option("topics", Shape::Words, "Several names, or a regular expression that starts with ^"),
];

const SOURCE: &[Setting] = &[
    option("group_id", Shape::Text, "The consumer group that shares the topic; with data_dir it only shows the lag"),
    option("state_topic", Shape::Text, "Where a group keeps its state; it is created if it is missing")
        .unless_set("streamsort-GROUP-TOPIC, or streamsort-GROUP for several topics"),
    PARTITIONS,
    option("merge_partitions", Shape::Switch, "Put all partitions into one order").default("false"),
    option("auto_offset_reset", Shape::Choice(&["earliest", "latest"]), "Where the very first start begins to read")
        .default("earliest"),
    option("since", Shape::Text, "The very first start begins at this time, or this long ago"),
    option("until", Shape::Text, "Read only the records before this time, and then end; no state is kept"),
    option("codec", Shape::Choice(&["json", "text"]), "How paths read a value").default("json"),
    option("pattern", Shape::Text, "Text: a regular expression whose named groups become fields"),
    option(
        "schema_registry",
        Shape::Text,
        "The URL of the registry for Avro, Protobuf and JSON Schema; it may hold USER:PASSWORD@",
    ),
    option(
        "schema_registry_tls",
        Shape::Table(TLS),
        "The authority that an https registry must come from, and a certificate for it",
    )
    .unless_set("the system's authorities"),
];

const SINK: &[Setting] = &[option(
    "partition_by",
    Shape::Choice(&["source", "key"]),
    "Write to the partition of the same number as the source's, or place keys as Java's client does",
)
.unless_set("key if a new state finds another number of partitions and does not merge, else source")];

pub(crate) fn source_type() -> SourceType {
    let help = "Reads Kafka topics, each partition on its own or all merged";
    SourceType {
        kind: Kind::new("kafka", help, &[TOPICS, BROKERS, SOURCE]),
        is_journaled: true,
        read: Arc::new(|table| Arc::new(Consumer::read(table))),
    }
}

pub(crate) fn sink_type() -> SinkType {
    let settings = [&[option("topic", Shape::Text, "The topic's name").required()], BROKERS, SINK].concat();
    SinkType::new("kafka", "Writes to a Kafka topic", &settings, |table| {
        Arc::new(Producer {
            topic: table.require("topic", "\"logs\"", topic_name).unwrap_or_default(),
            brokers: Brokers::read(table),
            is_by_key: table.choice("partition_by", &[("source", false), ("key", true)]),
            #[cfg(feature = "kafka")]
            first_answer: Default::default(),
        })
    })
}

/// A sink's options.
#[derive(Clone, Debug)]
pub(crate) struct Producer {
    pub topic: String,
    pub brokers: Brokers,
    /// `partition_by`, if it is written.
    pub is_by_key: Option<bool>,
    /// What the cluster said when the first partition's sink was opened, if it answered.
    #[cfg(feature = "kafka")]
    pub(super) first_answer: tokio::sync::OnceCell<Option<super::cluster::Output>>,
}

impl Producer {
    pub fn of(sink: &dyn SinkSettings) -> Option<&Producer> {
        (sink as &dyn Any).downcast_ref()
    }
}

/// The topics that a source reads.
#[derive(Clone, Default)]
pub(crate) struct Subscription {
    pub names: Vec<String>,
    pub patterns: Vec<Regex>,
    /// A pattern never takes this one, nor the cluster's own topics, nor the state of another group.
    state_topic: Option<String>,
}

impl Subscription {
    fn read(table: &Table<'_>) -> Subscription {
        let mut all = Subscription { state_topic: table.get("state_topic", topic_name), ..Subscription::default() };
        if !table.has("topics") {
            all.names.extend(table.require("topic", "\"logs\"", topic_name));
            return all;
        }
        table.forbid(&["topic"], "topics is set too; put this name into that list");
        table.get("topics", |node| {
            for item in node.items() {
                match read::text(item)? {
                    text if text.starts_with('^') => {
                        all.patterns.push(Regex::new(&text).map_err(|error| text::describe_regex_error(&error))?)
                    }
                    text => {
                        let mut names = text.split([',', ';', ' ']).filter(|name| !name.is_empty());
                        let fix = |cause| format!("{cause}, and a regular expression starts with ^");
                        names.try_for_each(|name| checked_name(name).map(|name| all.names.push(name))).map_err(fix)?
                    }
                }
            }
            let is_empty = all.names.is_empty() && all.patterns.is_empty();
            if is_empty { Err("it is empty; name some topics".to_owned()) } else { Ok(()) }
        });
        all.names.sort_unstable();
        all.names.dedup();
        all
    }

    /// The topic, if there can be only one.
    pub fn only(&self) -> Option<&str> {
        if let ([name], []) = (&self.names[..], &self.patterns[..]) { Some(name) } else { None }
    }

    pub fn has(&self, topic: &str) -> bool {
        let is_hidden =
            topic.starts_with("__") || topic.starts_with("streamsort-") || self.state_topic.as_deref() == Some(topic);
        self.names.iter().any(|name| name == topic)
            || (!is_hidden && self.patterns.iter().any(|pattern| pattern.is_match(topic)))
    }
}

/// Where the very first start begins to read.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Start {
    Earliest,
    Latest,
    Since(Nanos),
}

/// How paths read a value.
#[derive(Clone)]
pub(crate) enum Codec {
    Json,
    /// With the text of its pattern, which is empty if there is none.
    Text(String),
    Schemas(Endpoint),
}

/// A source's options.
#[derive(Clone)]
pub(crate) struct Consumer {
    pub topics: Subscription,
    pub brokers: Brokers,
    pub group_id: Option<String>,
    /// `None` for all.
    pub partitions: Option<Vec<u32>>,
    pub merges: bool,
    pub start: Start,
    pub until: Option<Nanos>,
    pub codec: Codec,
}

impl Consumer {
    fn read(table: &Table<'_>) -> Consumer {
        let [since, until] = ["since", "until"].map(|name| table.get(name, |node| read::moment(node, None)));
        if since.zip(until).is_some_and(|(since, until)| until <= since) {
            table.refuse("until", "it is not after since, so nothing would be read; check the two");
        }
        let start = match (since, table.word("auto_offset_reset")) {
            (None, Some("latest")) => Start::Latest,
            (since, _) => since.map_or(Start::Earliest, Start::Since),
        };
        Consumer {
            topics: Subscription::read(table),
            brokers: Brokers::read(table),
            group_id: table.get("group_id", read::text).filter(|_| until.is_none()),
            partitions: partitions::read(table),
            merges: table.value("merge_partitions", read::switch),
            codec: read_codec(table),
            start,
            until,
        }
    }

    pub fn has_set_state_topic(&self) -> bool {
        self.topics.state_topic.is_some()
    }

    pub fn state_topic(&self) -> String {
        self.topics.state_topic.clone().unwrap_or_else(|| self.usual_state_topic(self.topics.only()))
    }

    /// The default, for a group that reads only `topic`, or else several.
    pub fn usual_state_topic(&self, topic: Option<&str>) -> String {
        let parts = ["streamsort", self.group_id.as_deref().unwrap_or_default()].into_iter().chain(topic);
        parts.collect::<Vec<_>>().join("-")
    }
}

fn read_codec(table: &Table<'_>) -> Codec {
    if table.has("schema_registry") {
        if table.word("codec") == Some("text") || table.has("pattern") {
            table.refuse("schema_registry", "a value with a schema is not text; remove this, or codec and pattern");
        }
        return Codec::Schemas(Endpoint::read(
            table,
            "schema_registry",
            "schema_registry_tls",
            "\"http://127.0.0.1:8081\"",
        ));
    }
    table.forbid(&["schema_registry_tls"], "it needs schema_registry");
    match table.get("pattern", text::pattern) {
        None if table.word("codec") != Some("text") => Codec::Json,
        pattern => Codec::Text(pattern.map(|pattern| pattern.as_str().to_owned()).unwrap_or_default()),
    }
}

#[async_trait]
impl SourceSettings for Consumer {
    async fn open(&self, _needs: Needs, _: &mut Listeners) -> Result<Box<dyn Source>> {
        #[cfg(feature = "kafka")]
        return Ok(Box::new(super::source::KafkaSource::connect(self, _needs).await?));
        #[cfg(not(feature = "kafka"))]
        Err(crate::error::Error::usage(super::brokers::WITHOUT_THE_FEATURE))
    }

    fn refuse_loop(&self, sink: &dyn SinkSettings) -> Option<(&'static str, &'static str)> {
        let is_own = |sink: &Producer| self.topics.has(&sink.topic) && sink.brokers.servers == self.brokers.servers;
        Producer::of(sink)
            .is_some_and(is_own)
            .then_some(("topic", "it is the source's too, so the worker would read its own output; name another"))
    }

    fn merges_partitions(&self) -> bool {
        self.merges || self.until.is_some() || self.topics.only().is_none()
    }

    fn needs_merge_key(&self) -> bool {
        self.merges && self.until.is_none()
    }

    fn has_end(&self) -> bool {
        self.until.is_some()
    }

    fn has_certificates(&self) -> bool {
        matches!(&self.codec, Codec::Schemas(registry) if registry.client.tls.is_some())
    }

    fn group(&self) -> Option<&dyn GroupSettings> {
        self.until.is_none().then_some(self)
    }
}

#[async_trait]
impl GroupSettings for Consumer {
    fn refuse(&self, sinks: &[SinkEntry]) -> Option<(&'static str, &'static str)> {
        let (state, outputs) = (self.state_topic(), sinks.iter().map(|sink| Producer::of(&*sink.settings)));
        let is_here = |sink: Option<&Producer>| sink.is_some_and(|sink| sink.brokers.servers == self.brokers.servers);
        Some(if self.group_id.is_none() {
            ("group_id", "the state needs a home; set this to keep it in Kafka, or data_dir to keep it on a disk")
        } else if self.partitions.is_some() {
            ("partitions", "a group shares them out itself; remove this, or set data_dir")
        } else if !outputs.clone().all(is_here) {
            (
                "group_id",
                "a group writes only to kafka sinks with the same bootstrap_servers; for any other, set data_dir",
            )
        } else if checked_name(&state).is_err() {
            ("group_id", "it cannot be part of a topic's name; choose another, or set state_topic")
        } else if self.topics.has(&state) || outputs.flatten().any(|sink| sink.topic == state) {
            ("state_topic", "it is the source's or a sink's topic too; name another")
        } else {
            return None;
        })
    }

    async fn connect(&self, _needs: Needs, _sinks: &[SinkEntry]) -> Result<Arc<dyn Group>> {
        #[cfg(feature = "kafka")]
        return Ok(Arc::new(super::group::KafkaGroup::connect(self, _needs, _sinks).await?));
        #[cfg(not(feature = "kafka"))]
        Err(crate::error::Error::usage(super::brokers::WITHOUT_THE_FEATURE))
    }
}

#[async_trait]
impl SinkSettings for Producer {
    fn place(&self) -> Option<String> {
        Some(self.topic.clone())
    }

    fn tenant(&self) -> Vec<u8> {
        self.brokers.servers.clone().into_bytes()
    }

    async fn open(&self, _feed: &Feed) -> Result<Box<dyn Sink>> {
        #[cfg(feature = "kafka")]
        return Ok(Box::new(super::sink::KafkaSink::open(self, _feed).await?));
        #[cfg(not(feature = "kafka"))]
        Err(crate::error::Error::usage(super::brokers::WITHOUT_THE_FEATURE))
    }
}

fn checked_name(name: &str) -> Parsed<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match (1..250).contains(&name.len()) && name.bytes().all(is_allowed) {
        true => Ok(name.to_owned()),
        false => Err(format!("{name:?} is not a topic's name; Kafka takes up to 249 letters, digits, dots, _ and -")),
    }
}

fn topic_name(node: &Node) -> Parsed<String> {
    checked_name(&read::text(node)?)
}

#[cfg(test)]
mod tests {
    use crate::{Environment, Registry};

    const REORDER: &str = "type = 'reorder'\nsort_paths = ['.ts']\nrange = '5s'";

    fn problems(top: &str, source: &str, sink: &str, transform: &str) -> String {
        let text = format!("{top}\n[source]\ntype = 'kafka'\n{source}\n[[sinks]]\n{sink}\n[[transforms]]\n{transform}");
        let parsed = Registry::new().parse(&text, "worker.toml", &Environment::default());
        parsed.err().map_or(String::new(), |error| error.to_string())
    }

    const SINK: &str = "type = 'kafka'\ntopic = 'out'\nbootstrap_servers = ['b:9092', 'a:9092']";
    const SOURCE: &str = "topic = 'in'\nbootstrap_servers = 'a:9092, b:9092'";

    #[test]
    fn only_a_build_without_the_feature_says_how_to_get_it() {
        let source = format!("{SOURCE}\ngroup_id = 'g'\nmerge_partitions = true\nlibrdkafka_options.linger.ms = 7");
        let problems = problems("", &source, SINK, &format!("{REORDER}\nsource_timeout = '9s'"));
        assert_eq!(problems.is_empty(), cfg!(feature = "kafka"), "{problems}");
        assert_eq!(problems.contains("--features kafka"), !cfg!(feature = "kafka"));
    }

    #[test]
    #[cfg(feature = "kafka")]
    fn a_group_can_say_where_to_spill() {
        let sort = "type = 'sort'\nsort_paths = ['.n']\nspill_dir = '.'\nwindow = { type = 'count', size = 9 }";
        assert_eq!(problems("", &format!("{SOURCE}\ngroup_id = 'g'"), SINK, sort), "");
    }

    #[test]
    #[cfg(feature = "kafka")]
    fn mistakes_are_refused_with_the_fix_and_without_the_password() {
        let (disk, file) = ("data_dir = 'data'", "type = 'file'\npath = 'out.jsonl'");
        for (top, more, sink, transform, expected) in [
            ("", "", SINK, REORDER, "set this to keep it in Kafka, or data_dir"),
            ("", "group_id = 'g'", file, REORDER, "for any other, set data_dir"),
            ("", "group_id = 'g'", &SINK.replace("a:9092", "c:9092"), REORDER, "the same bootstrap_servers"),
            ("", "group_id = 'g'\npartitions = [1]", SINK, REORDER, "a group shares them out itself"),
            ("", "group_id = 'a/b'", SINK, REORDER, "or set state_topic"),
            ("", "group_id = 'g'\nstate_topic = 'out'", SINK, REORDER, "a sink's topic too"),
            ("on_shutdown = 'drain'", "group_id = 'g'", SINK, REORDER, "a worker with no data_dir"),
            (disk, "", &SINK.replace("'out'", "'in'"), REORDER, "would read its own output"),
            (disk, "", &SINK.replace("'out'", "'o t'"), REORDER, "is not a topic's name"),
            (disk, "", &SINK.replace("a:9092", "ssl://u:hunter2@a:9092"), REORDER, "it must be HOST:PORT"),
            (disk, "merge_partitions = true", SINK, "type = 'select'\npaths = ['.a']", "the key of a reorder"),
            (disk, "librdkafka_options.'enable.idempotence' = false", SINK, REORDER, "so that nothing is lost"),
            (disk, "librdkafka_options.'sasl.pasword' = 'hunter2'", SINK, REORDER, "sasl.pasword"),
            (disk, "librdkafka_options.'sasl.password' = hunter2", SINK, REORDER, "not valid TOML"),
            (disk, "librdkafka_options.'group.protocol' = 'consumer'", SINK, REORDER, "remove group.protocol"),
            (disk, "librdkafka_options.partitioner = 'murmur2'", SINK, REORDER, "partition_by instead"),
            (disk, "topics = ['a']", SINK, REORDER, "put this name into that list"),
            (disk, "since = '1h'\nuntil = '2h'", SINK, REORDER, "not after since"),
            (disk, "since = 'noon'", SINK, REORDER, "is no date or duration"),
            (disk, "schema_registry = 'http://u:hunter2@a b'", SINK, REORDER, "is not a host and a port"),
            (disk, "librdkafka_options = 'sasl.password=hunter2'", SINK, REORDER, "it must be a table"),
        ] {
            let problems = problems(top, &format!("{SOURCE}\n{more}"), sink, transform);
            assert!(problems.contains(expected) && !problems.contains("hunter2"), "{more}: {problems}");
        }
    }
}
