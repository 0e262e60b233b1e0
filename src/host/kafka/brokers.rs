//! The options that say how a cluster is reached.

use std::collections::BTreeMap;

use crate::options::{Node, Parsed, Setting, Shape, Table, Value, option, read, variables};

pub(super) const BROKERS: &[Setting] = &[
    option("bootstrap_servers", Shape::Text, "Some of the brokers, as HOST:PORT with commas between").required(),
    option(
        "librdkafka_options",
        Shape::Secrets,
        "Settings of the client, such as TLS and SASL; passwords reach no log",
    ),
];

pub(super) const WITHOUT_THE_FEATURE: &str = "this build has no Kafka; in the source directory, install one that does with \
                                   `cargo install --locked --path . --features kafka`";

/// Settings of the client that the promises rest on, or that have an option of their own.
const RESERVED: &[(&str, &str)] = &[
    ("bootstrap.servers", "set bootstrap_servers instead"),
    ("metadata.broker.list", "set bootstrap_servers instead"),
    ("group.id", "set group_id instead"),
    ("auto.offset.reset", "set auto_offset_reset instead"),
    ("partitioner", "set the sink's partition_by instead"),
    ("enable.auto.commit", OURS),
    ("enable.idempotence", OURS),
    ("enable.partition.eof", OURS),
    ("isolation.level", OURS),
    ("transactional.id", OURS),
    ("delivery.report.only.error", OURS),
];
const OURS: &str = "streamsort sets it so that nothing is lost; remove it";

#[derive(Clone, Debug)]
#[cfg_attr(not(feature = "kafka"), allow(dead_code))]
pub(crate) struct Brokers {
    /// In order and with commas between, so that two lists of the same brokers are equal.
    pub servers: String,
    pub client_options: BTreeMap<String, String>,
}

impl Brokers {
    pub(super) fn read(table: &Table<'_>) -> Brokers {
        if !cfg!(feature = "kafka") {
            table.refuse("type", WITHOUT_THE_FEATURE);
        }
        Brokers {
            servers: table.require("bootstrap_servers", "\"127.0.0.1:9092\"", servers).unwrap_or_default(),
            client_options: table.get("librdkafka_options", client_options).unwrap_or_default(),
        }
    }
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
    if options.get("group.protocol").is_some_and(|protocol| !protocol.eq_ignore_ascii_case("classic")) {
        return Err(
            "workers share a topic by the classic protocol, which all brokers have; remove group.protocol".to_owned()
        );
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
