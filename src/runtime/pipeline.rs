//! A whole configuration, checked and ready to be opened.

use std::sync::Arc;

use tokio::task::JoinSet;

use super::data_dir::DataDir;
use super::grouped::GroupSettings;
use super::journal::SinkId;
use super::metrics::{Metrics, serve};
use super::replay::Plan;
use super::service::Service;
use super::sink::OpenSink;
use super::{Feed, Listeners, Needs, PartitionId, SinkSettings, Source, SourceSettings, SourceTopic};
use crate::codec::Inputs;
use crate::error::{Error, Result};
use crate::event::{LoadEncoding, OrderedBy};
use crate::options::{Node, Value};
use crate::transform::{Blueprint, Chain, Environment, Merging, Port, Stage};

/// Builds empty transforms from their text, which may be that of an earlier start.
pub(crate) type Parse = Arc<dyn Fn(&str, &Environment) -> Result<Chain> + Send + Sync>;

#[derive(Clone)]
pub(crate) struct Pipeline {
    pub source: SourceEntry,
    pub stages: Vec<Stage>,
    /// At least one takes the main output.
    pub sinks: Vec<SinkEntry>,
    pub service: Service,
    /// All that is not a transform, as text to compare.
    pub ends: String,
    pub parse: Parse,
    pub load_encoding: LoadEncoding,
    /// Tells builds apart, since a journal's log replays exactly only under the one that wrote it.
    pub version: String,
}

/// The `[source]` table.
#[derive(Clone)]
pub(crate) struct SourceEntry {
    pub kind: &'static str,
    pub is_journaled: bool,
    pub settings: Arc<dyn SourceSettings>,
}

/// One `[[sinks]]` table.
#[derive(Clone)]
pub(crate) struct SinkEntry {
    pub kind: &'static str,
    /// Its name in the journal, in messages and in metrics.
    pub name: String,
    pub input: Port,
    /// The signals that it takes, unless it takes all.
    pub signals: Option<Vec<&'static str>>,
    pub settings: Arc<dyn SinkSettings>,
}

impl SinkEntry {
    /// `signal` is `None` for a source that has no signals.
    pub fn takes(&self, signal: Option<&str>) -> bool {
        self.signals.as_ref().zip(signal).is_none_or(|(own, signal)| own.contains(&signal))
    }
}

/// Whether a sink takes `port`, for each of the source's `signals` that is taken at all.
pub(crate) fn has_sink(sinks: &[SinkEntry], port: Port, signals: &[&str]) -> bool {
    let is_taken = |port, signal| sinks.iter().any(|sink| sink.input == port && sink.takes(signal));
    is_taken(port, None) && signals.iter().all(|own| is_taken(port, Some(own)) || !is_taken(Port::Main, Some(own)))
}

impl Pipeline {
    pub fn any_stage(&self, has: fn(&Blueprint) -> bool) -> bool {
        self.stages.iter().any(|stage| has(&stage.blueprint))
    }

    /// The transforms alone, as the journal stores them. Comments, spacing and the order of options make no difference.
    pub fn transforms_as_text(&self) -> String {
        let nodes = self.stages.iter().map(|stage| stage.node.canonical()).collect();
        format!("transforms = {}", Node::flag(Value::List(nodes)))
    }

    pub(super) fn has_certificates(&self) -> bool {
        self.source.settings.has_certificates() || self.sinks.iter().any(|sink| sink.settings.has_certificates())
    }

    pub(super) fn data_dir(&self) -> Result<&std::path::Path> {
        self.service
            .data_dir
            .as_deref()
            .ok_or_else(|| Error::usage("the configuration has no data_dir, so nothing is kept"))
    }

    /// The source's group, if the workers keep their state in its log and not on a disk.
    pub fn group(&self) -> Option<&dyn GroupSettings> {
        self.source.settings.group().filter(|_| self.service.data_dir.is_none())
    }

    /// The signal that a partition is, if the source has signals.
    pub(super) fn signal_of(&self, partition: PartitionId) -> Option<&'static str> {
        self.source.settings.signals().get(partition? as usize).copied()
    }

    pub(super) fn needs(&self) -> Needs {
        let is_taken =
            |signal: &&str| self.sinks.iter().any(|sink| sink.input == Port::Main && sink.takes(Some(signal)));
        Needs {
            times: self.stages.iter().find_map(|stage| stage.blueprint.times.clone()).unwrap_or_default(),
            is_blocking: self.any_stage(|stage| stage.is_blocking),
            side_by_side: Merging::of_files(&self.stages).map(|(_, merging)| merging.most_files),
            positions_up_to: self.stages.first().map_or(0, |stage| stage.blueprint.positions_up_to),
            signals: self.source.settings.signals().into_iter().filter(is_taken).collect(),
            merging: Merging::of(&self.stages),
        }
    }

    pub(super) async fn open_source(&self, listeners: &mut Listeners) -> Result<Box<dyn Source>> {
        self.source.settings.open(self.needs(), listeners).await
    }

    /// `environment`, with what the source and the sinks mean for the transforms.
    pub(super) fn surround(&self, environment: &Environment) -> Environment {
        let has_sink = Port::ALL.map(|port| has_sink(&self.sinks, port, &self.source.settings.signals()));
        Environment {
            merges_partitions: self.source.settings.merges_partitions(),
            senders: self.source.settings.senders(),
            has_sink,
            ..environment.clone()
        }
    }

    /// The limits are left for the run to set, which shares them among its partitions.
    pub(super) fn plan(&self, environment: &Environment) -> Plan {
        let parse = self.parse.clone();
        let environment = self.surround(environment);
        Plan {
            version: self.version.clone(),
            transforms: self.transforms_as_text(),
            cores: environment.cores / environment.partitions.max(1),
            build: Arc::new(move |transforms| parse(transforms, &environment)),
            load_encoding: self.load_encoding,
            pending_memory: 0,
            least_size: 0,
        }
    }

    /// Whether `next` differs from this in a way that a reload can follow.
    pub(super) fn needs_reload(&self, next: &Pipeline) -> Result<bool> {
        if next.service.data_dir != self.service.data_dir || next.source.kind != self.source.kind {
            return Err(Error::Failed("`data_dir` and the source's type change only at a restart".to_owned()));
        }
        Ok(next.ends != self.ends || next.transforms_as_text() != self.transforms_as_text() || next.has_certificates())
    }

    /// The time that the last transform with one goes by.
    fn ordered_by(&self) -> OrderedBy {
        let all: Vec<OrderedBy> =
            self.stages.iter().rev().filter_map(|stage| stage.blueprint.ordered_by.clone()).collect();
        OrderedBy(Some(Arc::new(move |event| all.iter().find_map(|stage| stage.time_of(event)))))
    }

    pub(super) async fn open_sinks(
        &self,
        partition: PartitionId,
        inputs: &Arc<Inputs>,
        topic_partitions: Option<u32>,
        is_journaled: bool,
    ) -> Result<Vec<OpenSink>> {
        let data_dir = self.service.data_dir.clone().filter(|_| is_journaled);
        let is_first_start = data_dir.as_ref().map_or(Ok(true), |path| DataDir::unlocked(path).is_unused())?;
        let source_topic = topic_partitions.map(|partitions| SourceTopic { partitions, is_first_start });

        let (mut sinks, adds_fields) = (Vec::<OpenSink>::new(), self.any_stage(|stage| stage.adds_fields));
        let signal = self.signal_of(partition);
        for SinkEntry { kind, name, input, settings, .. } in self.sinks.iter().filter(|sink| sink.takes(signal)) {
            let id = SinkId { port: *input, name: name.clone() };
            if is_journaled && sinks.iter().any(|earlier| earlier.id == id) {
                return Err(Error::Failed(format!(
                    "two sinks of one output are both {name}, so the journal cannot tell them apart; remove one"
                )));
            }
            let feed = Feed {
                partition,
                port: *input,
                is_journaled,
                data_dir: data_dir.clone(),
                source_topic,
                inputs: inputs.clone(),
                adds_fields,
                ordered_by: self.ordered_by(),
            };
            sinks.push(OpenSink { id, kind, sink: settings.open(&feed).await? });
        }
        Ok(sinks)
    }

    /// Serves `metrics`, if the configuration asks for it, until what it gives is dropped.
    pub(super) async fn serve_metrics(&self, metrics: &Arc<Metrics>, listeners: &mut Listeners) -> Result<JoinSet<()>> {
        let Some(address) = &self.service.metrics_address else { return Ok(JoinSet::new()) };
        let listener = listeners.bind(address).await.map_err(|error| {
            Error::Failed(format!("cannot serve metrics on {address}: {error}; check `address` in [metrics]"))
        })?;
        Ok(serve(listener, metrics.clone()))
    }
}
