//! Workers that share a topic as a consumer group, and keep their state in Kafka.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::runtime::Handle;

use super::client::lock;
use super::cluster::{Cluster, patiently};
use super::fetcher::Fetcher;
use super::input::Assignment;
use super::log::{KafkaLog, Topics};
use super::membership::Membership;
use super::options::{Consumer, Topic};
use super::reader;
use crate::error::Result;
use crate::runtime::grouped::{Attempt, Change, Group, Log};
use crate::runtime::metrics::Flow;
use crate::runtime::{Needs, SinkEntry};

pub(super) struct KafkaGroup {
    topics: Arc<Topics>,
    /// It has all the partitions that there were at the start.
    whole: Assignment,
    /// `None` once the worker has left.
    membership: Mutex<Option<Membership>>,
    /// How many partitions the outputs and the state are known to have, and the most bytes that each takes at once.
    checked: Mutex<(u32, Vec<usize>)>,
}

impl KafkaGroup {
    pub async fn connect(settings: &Consumer, needs: Needs, sinks: &[SinkEntry]) -> Result<KafkaGroup> {
        let sinks = sinks.iter().filter_map(|sink| Some((sink.input, Topic::of(&*sink.settings)?)));
        // One producer writes all, so it has the options of all.
        let mut producer = settings.topic.clone();
        producer.client_options.extend(sinks.clone().flat_map(|(_, topic)| topic.client_options.clone()));
        let since = Instant::now();
        let topics = Arc::new(Topics {
            cluster: Cluster::new(&producer)?,
            producer,
            input: settings.topic.name.clone(),
            outputs: sinks.map(|(port, topic)| (port, topic.name.clone())).collect(),
            state: settings.state_topic(),
            progress: Mutex::new(BTreeMap::new()),
        });
        let (count, limits) = patiently(|| check(&topics, settings.merges)).await?;
        let fetcher = Fetcher::start(settings, count, since, settings.merges)?;
        // A partition that was added since the first start holds only what is new.
        let is_first_start = || async { Ok(reader::offsets(&fetcher.consumer, &topics.state, 0)?.end == 0) };
        let whole = Assignment {
            partitions: (0..count).collect(),
            merging: needs.merging.filter(|_| settings.merges),
            starts_at_end: settings.starts_at_end && patiently(is_first_start).await?,
            fetcher,
        };
        let membership = Mutex::new(Some(Membership::new(settings)?));
        Ok(KafkaGroup { topics, whole, membership, checked: Mutex::new((count, limits)) })
    }
}

/// Gives the number of the input's partitions, and the most bytes that each output and the state take at once.
async fn check(topics: &Topics, merges: bool) -> Attempt<(u32, Vec<usize>)> {
    let mut layout = topics.cluster.layout(&topics.input).await?;
    let (count, mut limits) = (layout.partitions, Vec::new());
    if merges {
        layout.partitions = 1;
    }
    for (_, output) in &topics.outputs {
        limits.push(topics.cluster.output(output).await?.limit(output, layout.partitions - 1)?);
    }
    limits.push(topics.cluster.prepare_state(&topics.state, layout).await?);
    Ok((count, limits))
}

impl Group for KafkaGroup {
    fn partitions(&self) -> usize {
        if self.whole.merging.is_some() { 1 } else { self.whole.partitions.len() }
    }

    /// A merge falls to the member that has partition 0, and the others stand by.
    fn next_change(&self, wait: Duration) -> Result<Option<Change>> {
        let Some(membership) = &mut *lock(&self.membership) else { return Ok(None) };
        let mut change = membership.next_change(wait, &self.topics.progress)?;
        if let Some(Change::Assigned(partitions) | Change::Revoked(partitions)) = &mut change {
            partitions.retain(|partition| self.whole.merging.is_none() || *partition == 0);
        }
        Ok(change)
    }

    fn claim(&self, partition: u32, flow: Arc<Flow>) -> Attempt<Box<dyn Log>> {
        let mut checked = lock(&self.checked);
        // The input has grown. This thread may be running a future already, so another runs the check.
        if partition >= checked.0 {
            let runtime = Handle::current();
            let again = std::thread::scope(|scope| scope.spawn(|| runtime.block_on(check(&self.topics, false))).join());
            *checked = again.unwrap_or_else(|panic| std::panic::resume_unwind(panic))?;
        }
        let limits = checked.1.clone();
        drop(checked);
        let assignment = match self.whole.merging {
            Some(_) => self.whole.clone(),
            // A partition that was added holds only what is new.
            None => Assignment {
                partitions: vec![partition],
                starts_at_end: self.whole.starts_at_end && self.whole.partitions.contains(&partition),
                ..self.whole.clone()
            },
        };
        Ok(Box::new(KafkaLog::claim(self.topics.clone(), assignment, partition, &limits, flow)?))
    }

    fn leave(&self) {
        let membership = lock(&self.membership).take();
        membership.into_iter().for_each(|membership| membership.leave(&self.topics.progress));
    }
}
