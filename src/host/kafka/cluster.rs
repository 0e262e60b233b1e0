//! What a cluster says of its topics.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;
use std::time::Duration;

use rdkafka::admin::{AdminClient, AdminOptions, ConfigEntry, ResourceSpecifier};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::RDKafkaErrorCode as Code;
use rdkafka::metadata::MetadataTopic;
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::brokers::Brokers;
use super::client::{self, BROKER_TIMEOUT, QUERY_TIMEOUT, Reports};
use super::native;
use super::options::Subscription;
use super::reader::MILLISECOND;
use crate::error::{Error, Result};
use crate::runtime::grouped::{Attempt, LogError};
use crate::time::{Nanos, RateLimit};

/// Kafka's default for `max.message.bytes`, for a topic that does not tell its own.
const USUAL_RECORD_LIMIT: usize = 1 << 20;

pub(super) struct Cluster {
    servers: String,
    /// A consumer that only asks questions. It reads no record, so it may be told of offsets that are not committed. It asks
    /// before `admin` does, since an admin client reports no trouble with its connection.
    pub scout: Arc<BaseConsumer<Reports>>,
    pub admin: AdminClient<Reports>,
}

/// A topic's partitions and their replicas.
#[derive(Clone, Default)]
pub(super) struct Layout {
    pub partitions: u32,
    pub replicas: usize,
    /// The leader of the topic's first partition.
    leader: i32,
    /// The partitions that have replicas out of sync, each with the number that are in sync.
    pub degraded: Vec<(u32, usize)>,
    /// The topic's id, which is known only for a topic that is read.
    pub id: Option<u128>,
}

/// The topics that a source reads, by name.
pub(super) type Inputs = BTreeMap<String, Layout>;

/// The most partitions that one of the topics has.
pub(super) fn width(inputs: &Inputs) -> u32 {
    inputs.values().map(|layout| layout.partitions).max().unwrap_or(0)
}

/// What a writer must know of a topic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Output {
    pub partitions: u32,
    /// The most bytes that it takes at once.
    pub limit: usize,
    /// How far before and after the broker's clock a record's time may be.
    pub time_limits: (Nanos, Nanos),
}

/// A topic's settings, by name.
pub(super) struct Settings(pub HashMap<String, ConfigEntry>);

impl Settings {
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name)?.value.as_deref()
    }

    pub fn record_limit(settings: Option<&Settings>) -> usize {
        settings.and_then(|settings| settings.get("max.message.bytes")?.parse().ok()).unwrap_or(USUAL_RECORD_LIMIT)
    }
}

/// Tries until the cluster answers, and says so while it does not.
pub(super) async fn patiently<T, F: Future<Output = Attempt<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let mut outage = RateLimit::new(1, BROKER_TIMEOUT);
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(LogError::Fatal(error)) => return Err(error),
            Err(other) => outage.warn(|| format!("{other}; trying again")),
        }
        sleep(Duration::from_millis(250)).await;
    }
}

fn layout(topic: &MetadataTopic) -> Attempt<Option<Layout>> {
    match (topic.error().map(Code::from), topic.partitions(), topic.name()) {
        (None, partitions @ [first, ..], _) => {
            let degraded = partitions.iter().filter(|partition| partition.isr().len() < partition.replicas().len());
            Ok(Some(Layout {
                partitions: partitions.len() as u32,
                replicas: first.replicas().len(),
                leader: first.leader(),
                degraded: degraded.map(|partition| (partition.id() as u32, partition.isr().len())).collect(),
                id: None,
            }))
        }
        (Some(Code::UnknownTopicOrPartition), ..) => Ok(None),
        (Some(Code::TopicAuthorizationFailed), _, name) => {
            Err(Error::Failed(format!("this user may not use topic `{name}`; grant it in the cluster's ACLs")).into())
        }
        (code, _, name) => {
            Err(LogError::Passing(format!("topic `{name}` is not ready: {}", code.unwrap_or(Code::LeaderNotAvailable))))
        }
    }
}

impl Cluster {
    pub fn new(brokers: &Brokers) -> Result<Cluster> {
        Ok(Cluster {
            servers: brokers.servers.clone(),
            scout: Arc::new(client::create(brokers, &[("isolation.level", "read_uncommitted")], Reports::default())?),
            admin: client::create(brokers, &[], Reports::default())?,
        })
    }

    /// The one topic of this `name`, or else all. Of those, it gives the ones that are `wanted`.
    async fn describe(&self, name: Option<&str>, wanted: impl Fn(&str) -> bool) -> Attempt<Inputs> {
        let (scout, name, servers) = (self.scout.clone(), name.map(str::to_owned), &self.servers);
        let asked = spawn_blocking(move || {
            let metadata = scout.fetch_metadata(name.as_deref(), QUERY_TIMEOUT);
            client::take_reports(&scout);
            metadata
        });
        let metadata = asked.await.map_err(|error| Error::Failed(error.to_string()))?.map_err(|error| {
            let (is_refused, cause) = (self.scout.context().is_login_refused(), self.scout.context().explain(&error));
            match is_refused {
                true => LogError::Fatal(Error::Failed(format!(
                    "Kafka refuses the login; check sasl.username and sasl.password in `librdkafka_options` ({cause})"
                ))),
                false => LogError::Passing(format!("cannot reach Kafka at {servers}: {cause}")),
            }
        })?;
        let named = |topic: &MetadataTopic| Some(layout(topic).transpose()?.map(|own| (topic.name().to_owned(), own)));
        metadata.topics().iter().filter(|topic| wanted(topic.name())).filter_map(named).collect()
    }

    /// `None` if there is no such topic.
    pub async fn find(&self, topic: &str) -> Attempt<Option<Layout>> {
        Ok(self.describe(Some(topic), |_| true).await?.into_values().next())
    }

    async fn layout(&self, topic: &str) -> Attempt<Layout> {
        let missing = || format!("topic `{topic}` does not exist at {}; create it, or correct `topic`", self.servers);
        Ok(self.find(topic).await?.ok_or_else(|| Error::Failed(missing()))?)
    }

    /// Fails if a topic that is named is missing, or if none is found.
    pub async fn inputs(&self, topics: &Subscription) -> Attempt<Inputs> {
        let mut inputs = Inputs::new();
        for name in &topics.names {
            inputs.insert(name.clone(), self.layout(name).await?);
        }
        if !topics.patterns.is_empty() {
            inputs.extend(self.describe(None, |name| topics.has(name)).await?);
        }
        if inputs.is_empty() {
            let servers = &self.servers;
            return Err(
                Error::Failed(format!("no topic at {servers} matches `topics`; create one, or correct it")).into()
            );
        }
        let scout = self.scout.clone();
        let identified = spawn_blocking(move || {
            let ids = native::topic_ids(&scout, inputs.keys());
            inputs.iter_mut().for_each(|(name, layout)| layout.id = ids.get(name).copied());
            inputs
        });
        Ok(identified.await.map_err(|error| Error::Failed(error.to_string()))?)
    }

    pub async fn output(&self, topic: &str) -> Attempt<Output> {
        let layout = self.layout(topic).await?;
        let settings = self.settings(topic, &layout).await;
        let time_limit = |side: &str| {
            let limit =
                |side: &str| settings.as_ref()?.get(&format!("message.timestamp.{side}.max.ms"))?.parse::<Nanos>().ok();
            [side, "difference"]
                .into_iter()
                .filter_map(limit)
                .min()
                .unwrap_or(i64::MAX.into())
                .saturating_mul(MILLISECOND)
        };
        let (limit, time_limits) =
            (Settings::record_limit(settings.as_ref()), (time_limit("before"), time_limit("after")));
        Ok(Output { partitions: layout.partitions, limit, time_limits })
    }

    /// `None` if the cluster does not answer. They are empty if this user may not read them.
    pub async fn settings(&self, topic: &str, layout: &Layout) -> Option<Settings> {
        let options = AdminOptions::new()
            .request_timeout(Some(QUERY_TIMEOUT))
            .broker_id(Some(layout.leader).filter(|id| *id >= 0));
        let described = self.admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options).await.ok()?;
        let entries = described.into_iter().flatten().flat_map(|resource| resource.entries);
        Some(Settings(entries.map(|entry| (entry.name.clone(), entry)).collect()))
    }
}
