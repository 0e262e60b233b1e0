//! What a cluster says of its topics, and the care of the state topic.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use rdkafka::admin::{AdminClient, AdminOptions, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication};
use rdkafka::consumer::{BaseConsumer, Consumer};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use tokio::task::spawn_blocking;
use tokio::time::sleep;

use super::client::{self, ASKING, PATIENCE, Reports, cause};
use super::options::Topic;
use crate::error::{Error, Result};
use crate::runtime::grouped::{Attempt, Setback};
use crate::time::RateLimit;

/// Kafka's default for `max.message.bytes`, for a topic that does not tell its own.
const USUAL_RECORD_LIMIT: usize = 1 << 20;

/// Nothing expires by age. Entries go when they are trimmed, or where that is not allowed, by compaction.
const STATE_CONFIG: [(&str, &str); 4] = [
    ("cleanup.policy", "compact,delete"),
    ("retention.ms", "-1"),
    ("retention.bytes", "-1"),
    ("segment.bytes", "67108864"),
];

pub(super) struct Cluster {
    servers: String,
    /// An admin client reports no trouble with its connection, so this one asks first.
    scout: Arc<BaseConsumer<Reports>>,
    admin: AdminClient<Reports>,
}

#[derive(Clone, Copy)]
pub(super) struct Layout {
    pub partitions: u32,
    replicas: usize,
    /// That of its first partition.
    leader: i32,
}

/// What a writer must know of a topic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Output {
    partitions: u32,
    limit: usize,
}

impl Output {
    /// Checks that the topic has this partition, and gives the most bytes that it takes at once.
    pub fn limit(self, topic: &str, partition: u32) -> Result<usize> {
        if partition < self.partitions {
            return Ok(self.limit);
        }
        Err(Error::Failed(format!(
            "topic `{topic}` has too few partitions, with none numbered {partition}; give it as many as the source has"
        )))
    }
}

/// Tries until the cluster answers, and says so while it does not.
pub(super) async fn patiently<T, F: Future<Output = Attempt<T>>>(attempt: impl Fn() -> F) -> Result<T> {
    let mut outage = RateLimit::new(1, PATIENCE);
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(Setback::Fatal(error)) => return Err(error),
            Err(Setback::Passing(cause)) => outage.warn(|| format!("{cause}; trying again")),
        }
        sleep(Duration::from_millis(250)).await;
    }
}

impl Cluster {
    pub fn new(topic: &Topic) -> Result<Cluster> {
        Ok(Cluster {
            servers: topic.servers.clone(),
            scout: Arc::new(client::create(topic, &[], Reports::default())?),
            admin: client::create(topic, &[], Reports::default())?,
        })
    }

    /// `None` if there is no such topic.
    async fn find(&self, topic: &str) -> Attempt<Option<Layout>> {
        let (scout, name, servers) = (self.scout.clone(), topic.to_owned(), &self.servers);
        let asked = spawn_blocking(move || client::metadata(&scout, &name));
        let metadata = asked.await.map_err(|error| Error::Failed(error.to_string()))?.map_err(|error| {
            let (is_refused, cause) = (self.scout.context().is_login_refused(), self.scout.context().explain(&error));
            match is_refused {
                true => Setback::Fatal(Error::Failed(format!(
                    "Kafka refuses the login; check sasl.username and sasl.password in `librdkafka_options` ({cause})"
                ))),
                false => Setback::Passing(format!("cannot reach Kafka at {servers}: {cause}")),
            }
        })?;
        let Some(found) = metadata.topics().first() else { return Ok(None) };
        match (found.error().map(Code::from), found.partitions()) {
            (None, partitions @ [first, ..]) => Ok(Some(Layout {
                partitions: partitions.len() as u32,
                replicas: first.replicas().len(),
                leader: first.leader(),
            })),
            (Some(Code::UnknownTopicOrPartition), _) => Ok(None),
            (Some(Code::TopicAuthorizationFailed), _) => {
                Err(Error::Failed(format!("this user may not use topic `{topic}`; grant it in the cluster's ACLs"))
                    .into())
            }
            (code, _) => Err(Setback::Passing(format!(
                "topic `{topic}` is not ready: {}",
                code.unwrap_or(Code::LeaderNotAvailable)
            ))),
        }
    }

    pub async fn layout(&self, topic: &str) -> Attempt<Layout> {
        let missing = || format!("topic `{topic}` does not exist at {}; create it, or correct `topic`", self.servers);
        Ok(self.find(topic).await?.ok_or_else(|| Error::Failed(missing()))?)
    }

    pub async fn output(&self, topic: &str) -> Attempt<Output> {
        let layout = self.layout(topic).await?;
        Ok(Output { partitions: layout.partitions, limit: record_limit(&self.settings(topic, layout).await) })
    }

    /// Empty if the cluster does not tell.
    async fn settings(&self, topic: &str, layout: Layout) -> HashMap<String, String> {
        let options =
            AdminOptions::new().request_timeout(Some(ASKING)).broker_id(Some(layout.leader).filter(|id| *id >= 0));
        let described = self.admin.describe_configs([&ResourceSpecifier::Topic(topic)], &options).await;
        let entries = described.into_iter().flatten().flatten().flat_map(|resource| resource.entries);
        entries.filter_map(|entry| Some((entry.name, entry.value?))).collect()
    }

    /// Makes the state topic as wide as `like`, and checks that it forgets nothing. Gives its [`Output::limit`].
    pub async fn prepare_state(&self, topic: &str, like: Layout) -> Attempt<usize> {
        let options = AdminOptions::new().request_timeout(Some(PATIENCE)).operation_timeout(Some(PATIENCE));
        let made = match self.find(topic).await? {
            None => {
                let new = NewTopic::new(topic, like.partitions as i32, TopicReplication::Fixed(like.replicas as i32));
                let new = STATE_CONFIG.into_iter().fold(new, |new, (name, value)| new.set(name, value));
                self.admin.create_topics([&new], &options).await
            }
            Some(found) if found.partitions < like.partitions => {
                self.admin.create_partitions([&NewPartitions::new(topic, like.partitions as usize)], &options).await
            }
            Some(_) => Ok(Vec::new()),
        };
        let made =
            made.map_err(|error| Setback::Passing(format!("cannot create topic `{topic}`: {}", cause(&error))))?;
        // Another worker may have been first.
        let is_refusal = |code: &Code| !matches!(code, Code::TopicAlreadyExists | Code::InvalidPartitions);
        if let Some(code) = made.into_iter().filter_map(|result| Some(result.err()?.1)).find(is_refusal) {
            return Err(Setback::Fatal(Error::Failed(format!(
                "cannot create the state topic `{topic}`: {code}; create it with {} partitions and cleanup.policy=compact",
                like.partitions
            ))));
        }
        let started = Instant::now();
        let layout = loop {
            match self.find(topic).await?.filter(|found| found.partitions >= like.partitions) {
                Some(layout) => break layout,
                None if started.elapsed() > ASKING => {
                    return Err(Setback::Passing(format!("topic `{topic}` is not ready")));
                }
                None => sleep(Duration::from_millis(50)).await,
            }
        };
        let settings = self.settings(topic, layout).await;
        let is_limited = |name: &&str| settings.get(*name).is_some_and(|limit| limit != "-1");
        let deletes = settings.get("cleanup.policy").is_some_and(|policy| policy.contains("delete"));
        match ["retention.ms", "retention.bytes"].into_iter().find(is_limited).filter(|_| deletes) {
            Some(limit) => {
                Err(Error::Failed(format!("the state topic `{topic}` would lose held events; set its {limit} to -1"))
                    .into())
            }
            None => Ok(record_limit(&settings)),
        }
    }

    /// Deletes a partition's records before an offset, where that is allowed.
    pub async fn trim(&self, topic: &str, partition: u32, before: i64) -> Result<(), KafkaError> {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, partition as i32, Offset::Offset(before))?;
        self.admin.delete_records(&offsets, &AdminOptions::new()).await.map(drop)
    }
}

fn record_limit(settings: &HashMap<String, String>) -> usize {
    settings.get("max.message.bytes").and_then(|limit| limit.parse().ok()).unwrap_or(USUAL_RECORD_LIMIT)
}
