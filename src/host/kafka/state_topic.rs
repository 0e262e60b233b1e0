//! The care of a group's state topic: it must forget nothing by itself, and be as safe as the input.

use std::time::{Duration, Instant};

use rdkafka::admin::{
    AdminOptions, AlterConfig, ConfigSource, NewPartitions, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::{Offset, TopicPartitionList};
use tokio::time::sleep;

use super::client::{BROKER_TIMEOUT, QUERY_TIMEOUT, cause};
use super::cluster::{Cluster, Inputs, Layout, Settings};
use crate::error::Error;
use crate::runtime::grouped::{Attempt, LogError};

/// Nothing expires by age. Entries go when they are trimmed, which needs `delete`, or where that is not allowed, by compaction.
const CLEANUP: [(&str, &str); 3] =
    [("cleanup.policy", "compact,delete"), ("retention.ms", "-1"), ("retention.bytes", "-1")];
const AS_ADVISED: &str = "cleanup.policy=compact,delete, retention.ms=-1 and retention.bytes=-1";

fn options() -> AdminOptions {
    AdminOptions::new().request_timeout(Some(BROKER_TIMEOUT)).operation_timeout(Some(BROKER_TIMEOUT))
}

impl Cluster {
    /// Makes the state topic, with as many replicas as the best kept of the `inputs`, or gives it as many `partitions` as it needs.
    pub async fn provide_state(&self, topic: &str, partitions: u32, inputs: &Inputs) -> Attempt<Layout> {
        let made = match (self.find(topic).await?, inputs.iter().max_by_key(|(_, layout)| layout.replicas)) {
            (Some(found), _) if found.partitions >= partitions => return Ok(found),
            (None, Some((input, like))) => {
                let settings = self.settings(input, like).await;
                let in_sync = settings.and_then(|own| own.get("min.insync.replicas")?.parse::<usize>().ok());
                // If the input does not tell, one replica may be away.
                let in_sync =
                    in_sync.unwrap_or(like.replicas.saturating_sub(1).min(2)).min(like.replicas).max(1).to_string();
                let more = [("segment.bytes", "67108864"), ("min.insync.replicas", &in_sync)];
                let new = NewTopic::new(topic, partitions as i32, TopicReplication::Fixed(like.replicas as i32));
                let new = CLEANUP.into_iter().chain(more).fold(new, |new, (name, value)| new.set(name, value));
                self.admin.create_topics([&new], &options()).await
            }
            _ => self.admin.create_partitions([&NewPartitions::new(topic, partitions as usize)], &options()).await,
        };
        let made =
            made.map_err(|error| LogError::Passing(format!("cannot create topic `{topic}`: {}", cause(&error))))?;
        // Another worker may have been first.
        let is_refusal = |code: &Code| !matches!(code, Code::TopicAlreadyExists | Code::InvalidPartitions);
        if let Some(code) = made.into_iter().filter_map(|result| Some(result.err()?.1)).find(is_refusal) {
            let fix = format!("give it {partitions} partitions, {AS_ADVISED}");
            return Err(
                Error::Failed(format!("cannot create or widen the state topic `{topic}`: {code}; {fix}")).into()
            );
        }
        let started = Instant::now();
        while started.elapsed() < QUERY_TIMEOUT {
            match self.find(topic).await?.filter(|found| found.partitions >= partitions) {
                Some(layout) => return Ok(layout),
                None => sleep(Duration::from_millis(50)).await,
            }
        }
        Err(LogError::Passing(format!("topic `{topic}` is not ready")))
    }

    /// Checks that the state topic forgets nothing, and lets it be trimmed. Gives the most bytes that it takes at once.
    pub async fn check_state(&self, topic: &str, layout: &Layout) -> Attempt<usize> {
        let (started, mut settings) = (Instant::now(), self.settings(topic, layout).await);
        // A broker that has not heard of a new topic yet tells no settings either.
        while settings.as_ref().is_some_and(|own| own.0.is_empty()) && started.elapsed() < QUERY_TIMEOUT {
            sleep(Duration::from_millis(200)).await;
            settings = self.settings(topic, layout).await;
        }
        let Some(settings) = settings else { return Ok(Settings::record_limit(None)) };
        let is_limited = |name: &&str| settings.get(name).is_some_and(|limit| limit != "-1");
        let limit = ["retention.ms", "retention.bytes"].into_iter().find(is_limited);
        match (settings.get("cleanup.policy").map(|policy| policy.contains("delete")), limit) {
            (Some(true), None) => {}
            (Some(true), Some(limit)) => {
                let message = format!("the state topic `{topic}` would lose held events; set its {limit} to -1");
                return Err(Error::Failed(message).into());
            }
            (Some(false), _) if self.allow_trimming(topic, &settings).await => {}
            (Some(false), _) => {
                tracing::warn!("the state topic `{topic}` cannot be trimmed, and will grow; give it {AS_ADVISED}")
            }
            (None, _) => tracing::warn!(
                "the settings of the state topic `{topic}` cannot be read; grant DescribeConfigs, or check that it has {AS_ADVISED}"
            ),
        }
        Ok(Settings::record_limit(Some(&settings)))
    }

    /// Says whether it could. The request replaces all of a topic's own settings, so the others are sent with it.
    async fn allow_trimming(&self, topic: &str, settings: &Settings) -> bool {
        let own = settings.0.values().filter(|entry| entry.source == ConfigSource::DynamicTopic);
        let all = own.filter_map(|entry| Some((&*entry.name, entry.value.as_deref()?))).chain(CLEANUP);
        let change = all
            .fold(AlterConfig::new(ResourceSpecifier::Topic(topic)), |change, (name, value)| change.set(name, value));
        self.admin.alter_configs([&change], &options()).await.is_ok_and(|results| results.iter().all(Result::is_ok))
    }

    /// Deletes a partition's records before an offset, where that is allowed.
    pub async fn trim(&self, topic: &str, partition: u32, before: i64) -> Result<(), KafkaError> {
        let mut offsets = TopicPartitionList::new();
        offsets.add_partition_offset(topic, partition as i32, Offset::Offset(before))?;
        self.admin.delete_records(&offsets, &AdminOptions::new()).await.map(drop)
    }
}
