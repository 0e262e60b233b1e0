//! The options of a `kafka` source or sink. A build without the feature has them too, to say how to get it.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;

use crate::error::Result;
use crate::host::partitions::{self, PARTITIONS};
use crate::options::{Kind, Node, Parsed, Setting, Shape, Table, Value, option, read, variables};
use crate::runtime::grouped::{Group, GroupSettings};
use crate::runtime::{
    Feed, Listeners, Needs, Sink, SinkEntry, SinkSettings, SinkType, Source, SourceSettings, SourceType,
};

const WITHOUT_THE_FEATURE: &str = "this build has no Kafka; in the source directory, install one that does with \
                                   `cargo install --locked --path . --features kafka`";

const TOPIC: &[Setting] = &[
    option("topic", Shape::Text, "The topic's name").required(),
    option("bootstrap_servers", Shape::Text, "Some of the brokers, as HOST:PORT with commas between").required(),
    option(
        "librdkafka_options",
        Shape::Secrets,
        "Settings of the client, such as TLS and SASL; passwords reach no log",
    ),
];

const SOURCE: &[Setting] = &[
    option("group_id", Shape::Text, "The consumer group that shares the topic; with data_dir it only shows the lag"),
    option("state_topic", Shape::Text, "Where a group keeps its state; it is created if it is missing")
        .unless_set("streamsort-GROUP-TOPIC"),
    PARTITIONS,
    option("merge_partitions", Shape::Switch, "Put all partitions into one order").default("false"),
    option("auto_offset_reset", Shape::Choice(&["earliest", "latest"]), "Where the very first start begins to read")
        .default("earliest"),
];

/// Settings of the client that the promises rest on, or that have an option of their own.
const RESERVED: &[(&str, &str)] = &[
    ("bootstrap.servers", "set bootstrap_servers instead"),
    ("metadata.broker.list", "set bootstrap_servers instead"),
    ("group.id", "set group_id instead"),
    ("auto.offset.reset", "set auto_offset_reset instead"),
    ("enable.auto.commit", OURS),
    ("enable.idempotence", OURS),
    ("enable.partition.eof", OURS),
    ("isolation.level", OURS),
    ("transactional.id", OURS),
    ("delivery.report.only.error", OURS),
];
const OURS: &str = "streamsort sets it so that nothing is lost; remove it";

pub(crate) fn source_type() -> SourceType {
    SourceType {
        kind: Kind::new("kafka", "Reads a Kafka topic, each partition on its own or all merged", &[TOPIC, SOURCE]),
        is_journaled: true,
        read: Arc::new(|table| Arc::new(Consumer::read(table))),
    }
}

pub(crate) fn sink_type() -> SinkType {
    let help = "Writes to a Kafka topic, to the partition of the same number as the source's";
    SinkType::new("kafka", help, TOPIC, |table| Arc::new(Topic::read(table)))
}

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub(crate) struct Topic {
    pub name: String,
    /// In order and with commas between, so that two lists of the same brokers are equal.
    pub servers: String,
    pub client_options: BTreeMap<String, String>,
    /// What the cluster said when the first partition's sink was opened, if it answered.
    #[cfg(feature = "kafka")]
    pub(super) first_answer: tokio::sync::OnceCell<Option<super::cluster::Output>>,
}

impl Topic {
    fn read(table: &Table<'_>) -> Topic {
        if !cfg!(feature = "kafka") {
            table.refuse("type", WITHOUT_THE_FEATURE);
        }
        Topic {
            name: table.require("topic", "\"logs\"", topic_name).unwrap_or_default(),
            servers: table.require("bootstrap_servers", "\"127.0.0.1:9092\"", servers).unwrap_or_default(),
            client_options: table.get("librdkafka_options", client_options).unwrap_or_default(),
            #[cfg(feature = "kafka")]
            first_answer: Default::default(),
        }
    }

    pub fn of(sink: &dyn SinkSettings) -> Option<&Topic> {
        (sink as &dyn Any).downcast_ref()
    }
}

#[derive(Clone)]
#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub(crate) struct Consumer {
    pub topic: Topic,
    pub group_id: Option<String>,
    state_topic: Option<String>,
    /// `None` for all.
    pub partitions: Option<Vec<u32>>,
    pub merges: bool,
    pub starts_at_end: bool,
}

impl Consumer {
    fn read(table: &Table<'_>) -> Consumer {
        Consumer {
            topic: Topic::read(table),
            group_id: table.get("group_id", read::text),
            state_topic: table.get("state_topic", topic_name),
            partitions: partitions::read(table),
            merges: table.value("merge_partitions", read::switch),
            starts_at_end: table.word("auto_offset_reset") == Some("latest"),
        }
    }

    pub fn state_topic(&self) -> String {
        let usual = || format!("streamsort-{}-{}", self.group_id.as_deref().unwrap_or_default(), self.topic.name);
        self.state_topic.clone().unwrap_or_else(usual)
    }
}

#[async_trait]
impl SourceSettings for Consumer {
    async fn open(&self, _needs: Needs, _: &mut Listeners) -> Result<Box<dyn Source>> {
        #[cfg(feature = "kafka")]
        return Ok(Box::new(super::source::KafkaSource::connect(self, _needs).await?));
        #[cfg(not(feature = "kafka"))]
        Err(crate::error::Error::usage(WITHOUT_THE_FEATURE))
    }

    fn refuse_loop(&self, sink: &dyn SinkSettings) -> Option<(&'static str, &'static str)> {
        let is_own = |sink: &Topic| {
            !sink.name.is_empty() && (&sink.name, &sink.servers) == (&self.topic.name, &self.topic.servers)
        };
        Topic::of(sink)
            .is_some_and(is_own)
            .then_some(("topic", "it is the source's too, so the worker would read its own output; name another"))
    }

    fn merges_partitions(&self) -> bool {
        self.merges
    }

    fn group(&self) -> Option<&dyn GroupSettings> {
        Some(self)
    }
}

#[async_trait]
impl GroupSettings for Consumer {
    fn refuse(&self, sinks: &[SinkEntry]) -> Option<(&'static str, &'static str)> {
        let (state, topics) = (self.state_topic(), sinks.iter().map(|sink| Topic::of(&*sink.settings)));
        let is_here = |sink: Option<&Topic>| sink.is_some_and(|sink| sink.servers == self.topic.servers);
        Some(if self.group_id.is_none() {
            ("group_id", "the state needs a home; set this to keep it in Kafka, or data_dir to keep it on a disk")
        } else if self.partitions.is_some() {
            ("partitions", "a group shares them out itself; remove this, or set data_dir")
        } else if !topics.clone().all(is_here) {
            (
                "group_id",
                "a group writes only to kafka sinks with the same bootstrap_servers; for any other, set data_dir",
            )
        } else if !is_topic_name(&state) {
            ("group_id", "it cannot be part of a topic's name; choose another, or set state_topic")
        } else if topics.flatten().chain([&self.topic]).any(|topic| topic.name == state) {
            ("state_topic", "it is the source's or a sink's topic too; name another")
        } else {
            return None;
        })
    }

    async fn connect(&self, _needs: Needs, _sinks: &[SinkEntry]) -> Result<Arc<dyn Group>> {
        #[cfg(feature = "kafka")]
        return Ok(Arc::new(super::group::KafkaGroup::connect(self, _needs, _sinks).await?));
        #[cfg(not(feature = "kafka"))]
        Err(crate::error::Error::usage(WITHOUT_THE_FEATURE))
    }
}

#[async_trait]
impl SinkSettings for Topic {
    fn place(&self) -> Option<String> {
        Some(self.name.clone())
    }

    async fn open(&self, _feed: &Feed) -> Result<Box<dyn Sink>> {
        #[cfg(feature = "kafka")]
        return Ok(Box::new(super::sink::KafkaSink::open(self, _feed.partition.unwrap_or(0)).await?));
        #[cfg(not(feature = "kafka"))]
        Err(crate::error::Error::usage(WITHOUT_THE_FEATURE))
    }
}

fn is_topic_name(name: &str) -> bool {
    (1..250).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

fn topic_name(node: &Node) -> Parsed<String> {
    Some(read::text(node)?)
        .filter(|name| is_topic_name(name))
        .ok_or_else(|| format!("{node} is not a topic's name; Kafka takes up to 249 letters, digits, dots, _ and -"))
}

/// Takes a list too, and other separators than commas.
fn servers(node: &Node) -> Parsed<String> {
    let written = node.items().iter().map(read::text).collect::<Parsed<Vec<_>>>()?.join(",");
    let mut servers: Vec<&str> = written.split([',', ';', ' ', '\n']).filter(|server| !server.is_empty()).collect();
    let is_valid = |server: &&str| {
        let port =
            server.rsplit_once(':').and_then(|(host, port)| port.parse::<u16>().ok().filter(|_| !host.is_empty()));
        port.is_some() && !server.contains(['/', '@'])
    };
    if servers.is_empty() || !servers.iter().all(is_valid) {
        return Err(
            "it must be HOST:PORT, like \"kafka-1:9092,kafka-2:9092\"; TLS goes in librdkafka_options".to_owned()
        );
    }
    servers.sort_unstable();
    Ok(servers.join(","))
}

/// No message shows a value, since it may be a secret.
fn client_options(node: &Node) -> Parsed<BTreeMap<String, String>> {
    if !matches!(node.value, Value::Table(_)) {
        return Err("it must be a table, like { \"security.protocol\" = \"ssl\" }".to_owned());
    }
    let mut options = BTreeMap::new();
    flatten("", node, &mut options)?;
    for (name, value) in &options {
        if ["password", "secret", "jaas", "key.pem", "oauthbearer.config"].iter().any(|part| name.contains(part)) {
            variables::hide(value, "[a secret]");
        }
        if let Some((_, fix)) = RESERVED.iter().find(|(reserved, _)| reserved == name) {
            return Err(format!("{name} cannot be set here; {fix}"));
        }
    }
    #[cfg(feature = "kafka")]
    super::client::check(&options)?;
    Ok(options)
}

/// A name with dots and no quotes is a table in a table to TOML.
fn flatten(name: &str, node: &Node, options: &mut BTreeMap<String, String>) -> Parsed<()> {
    let value = match &node.value {
        Value::Table(members) => {
            return members
                .iter()
                .try_for_each(|(part, node)| flatten(&format!("{name}.{}", part.trim()), node, options));
        }
        Value::List(_) => return Err("its values cannot be lists; write one text with commas".to_owned()),
        Value::Text(text) => text.clone(),
        _ => node.to_string(),
    };
    options.insert(name.trim_start_matches('.').to_lowercase(), value);
    Ok(())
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
            (disk, "librdkafka_options = 'sasl.password=hunter2'", SINK, REORDER, "it must be a table"),
        ] {
            let problems = problems(top, &format!("{SOURCE}\n{more}"), sink, transform);
            assert!(problems.contains(expected) && !problems.contains("hunter2"), "{more}: {problems}");
        }
    }
}
