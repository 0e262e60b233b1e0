//! The direct loop: source, transforms and sinks, joined by bounded queues, with no journal.

mod driver;
mod outlets;
mod reading;
mod reload;
mod side_by_side;

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use tokio::sync::mpsc;
use tokio::task::JoinSet;

use self::driver::Driver;
use self::outlets::{Outlets, Patience};
use self::side_by_side::SideBySide;
use super::clock::Clock;
use super::data_dir::DataDir;
use super::journal::undeliverable;
use super::metrics::{Meters, Metrics};
use super::sink::OpenSink;
use super::{Control, Interleaver, Listeners, Pipeline, Report, Source};
use crate::codec::Inputs;
use crate::error::{Error, Result};
use crate::operator::merge::Merger;
use crate::transform::{Chain, Environment, Merging, SenderKind, Transform};

pub(crate) use outlets::Watcher;
pub(crate) use reading::Reading;

/// A pipeline whose source is open and whose transforms are built. No output has been touched until [`Direct::open_sinks`].
pub(crate) struct Direct {
    pipeline: Pipeline,
    environment: Environment,
    source: Box<dyn Source>,
    chain: Chain,
    sinks: Vec<OpenSink>,
    /// A run with no journal needs it only for what a receiver will not take.
    data_dir: Option<DataDir>,
    _metrics_server: JoinSet<()>,
    pub inputs: Arc<Inputs>,
    pub meters: Arc<Meters>,
}

impl Direct {
    pub async fn new(pipeline: Pipeline, environment: Environment) -> Result<Direct> {
        let mut environment = pipeline.surround(&environment);
        let (metrics, listeners) = (Arc::<Metrics>::default(), &mut Listeners::default());
        let source = pipeline.open_source(listeners).await?;
        let inputs = source.inputs();
        environment.live = inputs.size.is_none() && source.is_live();
        let is_merged = source.partitions().len() > 1 || environment.merges_partitions;
        environment.senders = if is_merged { SenderKind::Merged } else { SenderKind::Pipe };
        let can_refuse = pipeline.sinks.iter().any(|sink| sink.settings.can_refuse());
        Ok(Direct {
            chain: Chain::of(&pipeline.stages, &environment)?,
            _metrics_server: pipeline.serve_metrics(&metrics, listeners).await?,
            data_dir: pipeline.service.data_dir.as_deref().filter(|_| can_refuse).map(DataDir::lock).transpose()?,
            meters: metrics.add_partition(None, pipeline.source.kind),
            sinks: Vec::new(),
            pipeline,
            environment,
            source,
            inputs,
        })
    }

    pub async fn open_sinks(&mut self) -> Result<()> {
        self.sinks = self.pipeline.open_sinks(None, &self.inputs, self.source.topic_partitions(), false).await?;
        Ok(())
    }

    /// Whether events leave while a live input is still coming. If so, those that are held leave at a stop or a failure.
    pub fn drains(&self) -> bool {
        self.environment.live && !self.pipeline.any_stage(|stage| stage.is_blocking)
    }

    /// Runs until the source ends or something fails, and fills in `report` either way.
    pub async fn run(mut self, control: Control, watcher: Option<Watcher>, report: &mut Report) -> Result<()> {
        let (Control { stop, abandon, reloads }, drains, meters) = (control, self.drains(), self.meters);
        let disk = self.data_dir.as_ref().map(|data_dir| data_dir.partition(None)).transpose()?;
        meters
            .kept_before
            .add(disk.as_ref().map_or(0, |disk| undeliverable::count(&**disk, self.pipeline.load_encoding)));
        let mut outlets = Outlets::start(self.sinks, disk, &meters, Clock::start(self.environment.live))?;
        let limit = Some((stop.clone(), meters.clone(), self.pipeline.service.durability.shutdown_timeout));
        (outlets.patience, outlets.watcher) = (Patience { limit, abandon: abandon.clone() }, watcher);

        let inputs = self.source.partitions().len();
        let (mut merger, mut side_by_side) = (None, None);
        match Merging::of_files(&self.pipeline.stages) {
            Some((stage, Merging { keys, rules: None, .. })) if inputs == self.inputs.count => {
                merger = Some(Merger::new(keys.clone(), self.pipeline.stages[stage].blueprint.policy, inputs))
            }
            Some((_, Merging { keys, rules: Some(rules), .. })) if inputs > 1 => {
                let (names, is_live): (Vec<_>, _) = self.source.input_names().into_iter().unzip();
                let interleaver = Interleaver::new(keys.clone(), *rules, names.into_iter(), meters.source.clone());
                side_by_side = Some(SideBySide { interleaver, is_live });
            }
            Some((_, Merging { most_files: most_files @ 1.., rules: Some(_), .. })) if self.inputs.count > 1 => {
                tracing::warn!(
                    "more than {most_files} files are read one after another; those that overlap in time give late events, so use sort for them"
                )
            }
            _ => {}
        }
        let preparer =
            merger.as_ref().map(Merger::preparer).or_else(|| driver::preparer(&self.chain, side_by_side.as_ref()));
        let reading = Reading::start(self.source, preparer, meters.source.clone(), stop.clone(), &self.environment);
        let mut driver =
            Driver { reading, side_by_side, outlets, meters: meters.clone(), is_live: self.environment.live };
        let (sender, successors) = mpsc::unbounded_channel();
        if let Some(reloads) = reloads {
            tokio::spawn(reload::watch(reloads, self.pipeline, self.environment, sender));
        }
        meters.set_up(true);
        let (outcome, counts) = match &mut merger {
            Some(merger) => (driver.merge(merger).await, vec![merger.counts()]),
            None => (driver.run(&mut self.chain, successors, drains).await, self.chain.counts()),
        };
        let outcome = driver.close(outcome, counts, report).await;
        report.rows_left_out = self.inputs.rows_left_out.load(Relaxed);
        outcome?;
        match (meters.undelivered(driver.outlets.sent), report.total_failure()) {
            (lost @ 1.., _) if abandon.is_requested() => Err(Error::Failed(format!(
                "{lost} events were not delivered, since a sink did not take them; the wait ended at `shutdown_timeout` or a second signal"
            ))),
            (_, Some(message)) if !stop.is_requested() => Err(Error::Failed(message)),
            _ => Ok(()),
        }
    }
}

/// Runs the rest of `reading` through a transform that passes nothing on.
pub(crate) async fn consume(
    mut reading: Reading,
    mut chain: Chain,
    meters: Arc<Meters>,
    is_live: bool,
) -> Result<Report> {
    reading.prepare_with(chain.preparer());
    let outlets = Outlets::start(Vec::new(), None, &meters, Clock::start(is_live))?;
    let (mut driver, mut report) =
        (Driver { reading, side_by_side: None, outlets, meters, is_live }, Report::default());
    let outcome = driver.run(&mut chain, mpsc::unbounded_channel().1, false).await;
    driver.close(outcome, chain.counts(), &mut report).await.map(|()| report)
}
