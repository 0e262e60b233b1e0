//! Workers that share topics as a consumer group, and keep their state in Kafka.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use rdkafka::{Message, Offset};

use super::client::{BROKER_TIMEOUT, block_on, lock};
use super::cluster::{Cluster, Inputs, patiently, width};
use super::fetcher::Fetcher;
use super::input::Assignment;
use super::log::{Claim, KafkaLog, Shared};
use super::membership::Membership;
use super::options::{Consumer, Producer};
use super::position::{FirstStart, Position};
use super::reader::{Fetched, Reader};
use super::refusals::Refusals;
use super::writer::Destination;
use crate::error::{Error, Result};
use crate::runtime::grouped::{Attempt, Change, Group, Log, LogError, stored_position};
use crate::runtime::metrics::Flow;
use crate::runtime::{Needs, SinkEntry, SourceSettings};
use crate::time::RateLimit;
use crate::transform::Port;

/// Claims that come together share one look at the outputs.
const OUTPUTS_FRESH_FOR: Duration = Duration::from_secs(2);

type Outputs = Arc<[(Port, Destination)]>;

pub(super) struct KafkaGroup {
    shared: Arc<Shared>,
    /// What all partitions together are.
    whole: Assignment,
    /// `None` once the worker has left.
    membership: Mutex<Option<Membership>>,
    /// The outputs as they last were, and when that was.
    outputs: Mutex<(Outputs, Instant)>,
    /// How many partitions the state is known to have, and the limit on warnings that it needs more.
    state_width: Mutex<(u32, RateLimit)>,
    refusals: Mutex<BTreeMap<u32, Arc<Mutex<Refusals>>>>,
}

impl KafkaGroup {
    pub async fn connect(settings: &Consumer, needs: Needs, sinks: &[SinkEntry]) -> Result<KafkaGroup> {
        let sinks: Vec<_> =
            sinks.iter().filter_map(|sink| Some((sink.input, Producer::of(&*sink.settings)?))).collect();
        // One producer writes all, so it has the options of all.
        let mut producers = settings.brokers.clone();
        producers.client_options.extend(sinks.iter().flat_map(|(_, sink)| sink.brokers.client_options.clone()));
        let (since, cluster, state) = (Instant::now(), Arc::new(Cluster::new(&producers)?), settings.state_topic());
        let inputs = patiently(|| cluster.inputs(&settings.topics)).await?;
        let (partitions, mut first_start) = (if settings.merges { 1 } else { width(&inputs) }, FirstStart::of(&inputs));
        let mut outputs = Vec::new();
        for (port, Producer { topic, is_by_key, .. }) in &sinks {
            let output = patiently(|| cluster.output(topic)).await?;
            let differs = !settings.merges && output.partitions != partitions;
            first_start.keyed_outputs.extend(differs.then(|| topic.clone()));
            outputs
                .push((*port, Destination { topic: topic.clone(), output, is_by_key: is_by_key.unwrap_or(differs) }));
        }
        patiently(|| refuse_second_state(settings, &cluster, &inputs)).await?;
        let layout = patiently(|| cluster.provide_state(&state, partitions, &inputs)).await?;
        let state_limit = patiently(|| cluster.check_state(&state, &layout)).await?;
        let fetcher = Fetcher::start(settings, cluster, inputs, since)?;
        match patiently(|| async { stored_first_start(&fetcher, &state) }).await? {
            Some(stored) => first_start = stored,
            None => outputs.iter().try_for_each(|(_, to)| to.check(partitions - 1)).map_err(Error::Failed)?,
        }
        for ((_, to), (_, sink)) in outputs.iter_mut().zip(&sinks) {
            to.is_by_key = sink.is_by_key.unwrap_or(first_start.keyed_outputs.contains(&to.topic));
        }
        let merging = needs.merging.filter(|_| settings.merges_partitions());
        Ok(KafkaGroup {
            shared: Arc::new(Shared { producers, state, state_limit, partitions, progress: Mutex::default() }),
            whole: Assignment { fetcher, numbers: None, merging, first_start },
            membership: Mutex::new(Some(Membership::new(settings)?)),
            outputs: Mutex::new((outputs.into(), Instant::now())),
            state_width: Mutex::new((partitions, RateLimit::new(1, BROKER_TIMEOUT))),
            refusals: Mutex::default(),
        })
    }

    fn merges(&self) -> bool {
        self.whole.fetcher.settings.merges
    }

    /// Gives the state as many partitions as the input has come to have. Says whether it has this one.
    fn widen_state(&self, partition: u32) -> bool {
        let (fetcher, (known, warnings)) = (&self.whole.fetcher, &mut *lock(&self.state_width));
        let (inputs, wanted) = (fetcher.inputs(), fetcher.width().max(partition + 1));
        if wanted > *known && !self.merges() {
            match block_on(fetcher.cluster.provide_state(&self.shared.state, wanted, &inputs)) {
                Ok(layout) => *known = layout.partitions,
                Err(error) => warnings.warn(|| format!("{error}; until then, the input's new partitions wait")),
            }
        }
        partition < *known
    }

    /// The outputs' partitions and limits as they are now.
    fn outputs(&self) -> Attempt<Outputs> {
        let (outputs, looked) = &mut *lock(&self.outputs);
        if looked.elapsed() >= OUTPUTS_FRESH_FOR {
            let mut fresh = outputs.to_vec();
            for (_, to) in &mut fresh {
                let output = block_on(self.whole.fetcher.cluster.output(&to.topic));
                to.output = output.map_err(|error| LogError::Passing(error.to_string()))?;
            }
            (*outputs, *looked) = (fresh.into(), Instant::now());
        }
        Ok(outputs.clone())
    }
}

/// A group that has read one topic, and is now given several, would start over under another default name.
async fn refuse_second_state(settings: &Consumer, cluster: &Cluster, inputs: &Inputs) -> Attempt<()> {
    let own = settings.state_topic();
    if settings.has_set_state_topic() || settings.topics.only().is_some() || cluster.find(&own).await?.is_some() {
        return Ok(());
    }
    for earlier in inputs.keys().map(|topic| settings.usual_state_topic(Some(topic))) {
        if let Ok(Some(_)) = cluster.find(&earlier).await {
            let fix = format!("to go on from it, set state_topic = \"{earlier}\"; to start over, set it to \"{own}\"");
            return Err(Error::Failed(format!("this group has a state for one of the topics already; {fix}")).into());
        }
    }
    Ok(())
}

/// What the state's first partition says of the very first start, unless this is that.
fn stored_first_start(fetcher: &Fetcher, state: &str) -> Attempt<Option<FirstStart>> {
    let reader = Reader::open(&fetcher.consumer, state, 0, Offset::Beginning)?;
    let entries = std::iter::from_fn(|| {
        let mut entry = Vec::new();
        match reader.fetch(BROKER_TIMEOUT, |record| entry = record.payload().unwrap_or_default().to_vec()) {
            Ok(Fetched::Record) => Some(Ok(entry)),
            Ok(Fetched::End) => None,
            Ok(_) => Some(Err(LogError::Passing(format!("topic `{state}` gives no entries")))),
            Err(error) => Some(Err(error)),
        }
    });
    let position = stored_position(entries)?.map(|stored| Position::get(&mut &stored[..])).transpose()?;
    Ok(position.map(|position| position.first_start))
}

impl Group for KafkaGroup {
    fn partitions(&self) -> usize {
        self.shared.partitions as usize
    }

    /// A merge falls to the member that has partition 0, and the others stand by.
    fn next_change(&self, wait: Duration) -> Result<Option<Change>> {
        self.widen_state(0);
        let Some(membership) = &mut *lock(&self.membership) else { return Ok(None) };
        let mut change = membership.next_change(wait, &self.shared.progress)?;
        if let Some(Change::Assigned(partitions) | Change::Revoked(partitions)) = &mut change {
            partitions.retain(|partition| !self.merges() || *partition == 0);
        }
        Ok(change)
    }

    fn claim(&self, partition: u32, flow: Arc<Flow>) -> Attempt<Box<dyn Log>> {
        if !self.widen_state(partition) {
            return Err(LogError::HeldUp(format!("add partition {partition} to topic `{}`", self.shared.state)));
        }
        let outputs = self.outputs()?;
        outputs.iter().try_for_each(|(_, to)| to.check(partition)).map_err(LogError::HeldUp)?;
        let assignment = Assignment { numbers: (!self.merges()).then(|| vec![partition]), ..self.whole.clone() };
        let refusals = lock(&self.refusals).entry(partition).or_default().clone();
        Ok(Box::new(KafkaLog::claim(self.shared.clone(), Claim { partition, assignment, outputs, refusals, flow })?))
    }

    fn leave(&self) {
        let membership = lock(&self.membership).take();
        membership.into_iter().for_each(|membership| membership.leave(&self.shared.progress));
    }
}
