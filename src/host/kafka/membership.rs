//! A worker's membership of its consumer group. It fetches nothing, so no slow partition can cost the membership.

use std::collections::{BTreeMap, VecDeque};
use std::mem::take;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use rdkafka::config::RDKafkaLogLevel;
use rdkafka::consumer::{BaseConsumer, CommitMode, Consumer as _, ConsumerContext, RebalanceProtocol};
use rdkafka::error::{KafkaError, RDKafkaErrorCode as Code};
use rdkafka::types::RDKafkaRespErr;
use rdkafka::{ClientContext, Offset, TopicPartitionList};

use super::client::{self, BROKER_TIMEOUT, Reports, cause, lock};
use super::options::Consumer;
use crate::error::{Error, Result};
use crate::runtime::grouped::Change;
use crate::time::RateLimit;

pub(super) const SHOW_PROGRESS_EVERY: Duration = Duration::from_secs(1);

const SETTINGS: &[(&str, &str)] = &[
    ("enable.auto.commit", "false"),
    // Only the partitions that move are stopped.
    ("partition.assignment.strategy", "cooperative-sticky"),
    // A member hears of a change at its next heartbeat.
    ("heartbeat.interval.ms", "500"),
    ("session.timeout.ms", "10000"),
    // A partition that is added would else be shared out after five minutes.
    ("topic.metadata.refresh.interval.ms", "2000"),
];

pub(super) struct Membership {
    consumer: BaseConsumer<Rebalances>,
    /// The topic whose partitions the group shares out. With several inputs that is the state topic, which is as wide as the widest.
    topic: String,
    has_joined: bool,
    /// Partitions that the group has asked back, and is still waiting for.
    revoked: Option<Vec<u32>>,
    shown: Instant,
    trouble: RateLimit,
}

/// Notes rebalances, so that they are answered outside librdkafka's callback.
#[derive(Default)]
struct Rebalances(Mutex<VecDeque<Change>>);

impl ClientContext for Rebalances {
    fn log(&self, level: RDKafkaLogLevel, facility: &str, message: &str) {
        Reports::default().log(level, facility, message);
    }
}

impl ConsumerContext for Rebalances {
    fn rebalance(&self, _: &BaseConsumer<Self>, kind: RDKafkaRespErr, list: &mut TopicPartitionList) {
        let partitions = list.elements().iter().map(|element| element.partition() as u32).collect();
        let is_assigned = kind == RDKafkaRespErr::RD_KAFKA_RESP_ERR__ASSIGN_PARTITIONS;
        lock(&self.0).push_back(if is_assigned { Change::Assigned(partitions) } else { Change::Revoked(partitions) });
    }
}

/// The input's offsets that are committed with the state, but not yet shown to the group, by topic and partition.
pub(super) type Progress = Mutex<BTreeMap<(String, u32), i64>>;

pub(super) fn offset_list(offsets: impl IntoIterator<Item = ((String, u32), i64)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for ((topic, partition), offset) in offsets {
        list.add_partition_offset(&topic, partition as i32, Offset::Offset(offset)).ok();
    }
    list
}

impl Membership {
    pub fn new(settings: &Consumer) -> Result<Membership> {
        let group = [("group.id", settings.group_id.as_deref().unwrap_or_default())];
        Ok(Membership {
            consumer: client::create(&settings.brokers, &[SETTINGS, &group].concat(), Rebalances::default())?,
            topic: settings.topics.only().map_or_else(|| settings.state_topic(), str::to_owned),
            has_joined: false,
            revoked: None,
            shown: Instant::now(),
            trouble: RateLimit::new(1, BROKER_TIMEOUT),
        })
    }

    /// `progress` is committed as the group's offsets. They only show the lag, and are never read back.
    pub fn next_change(&mut self, wait: Duration, progress: &Progress) -> Result<Option<Change>> {
        let failed =
            |error| Error::Failed(format!("cannot join the consumer group: {}; check `group_id`", cause(&error)));
        if !std::mem::replace(&mut self.has_joined, true) {
            self.consumer.subscribe(&[&self.topic]).map_err(failed)?;
        }
        if self.revoked.is_some() || self.shown.elapsed() >= SHOW_PROGRESS_EVERY {
            self.show(progress);
        }
        match self.turn(wait) {
            Err(
                error @ (KafkaError::MessageConsumptionFatal(_)
                | KafkaError::MessageConsumption(
                    Code::GroupAuthorizationFailed | Code::InvalidSessionTimeout | Code::InconsistentGroupProtocol,
                )),
            ) => Err(failed(error)),
            // The fetcher tells of a cluster that is away.
            Err(KafkaError::MessageConsumption(Code::BrokerTransportFailure | Code::AllBrokersDown)) => Ok(None),
            Err(error) => {
                self.trouble.warn(|| format!("the consumer group reports: {}; trying again", cause(&error)));
                Ok(None)
            }
            Ok(change) => Ok(change),
        }
    }

    fn turn(&mut self, wait: Duration) -> Result<Option<Change>, KafkaError> {
        let is_cooperative = matches!(self.consumer.rebalance_protocol(), RebalanceProtocol::Cooperative);
        match self.revoked.take() {
            Some(partitions) if is_cooperative => self.consumer.incremental_unassign(&self.at_end(&partitions))?,
            Some(_) => self.consumer.unassign()?,
            None => {}
        }
        self.consumer.poll(wait).transpose()?;
        let change = lock(&self.consumer.context().0).pop_front();
        match &change {
            Some(Change::Assigned(partitions)) => {
                let list = self.at_end(partitions);
                match self.consumer.rebalance_protocol() {
                    RebalanceProtocol::Cooperative => self.consumer.incremental_assign(&list)?,
                    _ => self.consumer.assign(&list)?,
                }
                self.consumer.pause(&list)?;
            }
            Some(Change::Revoked(partitions)) => self.revoked = Some(partitions.clone()),
            None => {}
        }
        Ok(change)
    }

    fn at_end(&self, partitions: &[u32]) -> TopicPartitionList {
        let mut list = offset_list(partitions.iter().map(|partition| ((self.topic.clone(), *partition), 0)));
        list.set_all_offsets(Offset::End).ok();
        list
    }

    fn show(&mut self, progress: &Progress) {
        let offsets = take(&mut *lock(progress));
        if !offsets.is_empty() {
            self.consumer.commit(&offset_list(offsets), CommitMode::Async).ok();
        }
        self.shown = Instant::now();
    }

    pub fn leave(mut self, progress: &Progress) {
        self.show(progress);
        // Closing revokes the partitions, and ends only once that has been answered.
        if self.consumer.close_queue().is_ok() {
            while !self.consumer.closed() {
                self.turn(Duration::from_millis(10)).ok();
            }
        }
    }
}
