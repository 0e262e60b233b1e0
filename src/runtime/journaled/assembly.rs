//! Opens a pipeline that has a journal, and runs it. A reload ends one run, and starts the next from its journal.

use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::task::{JoinSet, spawn_blocking};

use super::{PartitionParts, run_partitions};
use crate::error::{Error, Result};
use crate::runtime::data_dir::DataDir;
use crate::runtime::metrics::Metrics;
use crate::runtime::sink::OpenSink;
use crate::runtime::{Control, Listeners, PartitionId, Pipeline, Report, Source, Stop};
use crate::transform::{Chain, Environment};

/// A pipeline with all opened that can be refused, so that a reload fails before it has stopped anything.
struct Opened {
    pipeline: Pipeline,
    environment: Environment,
    source: Box<dyn Source>,
    sinks: Vec<(PartitionId, Vec<OpenSink>)>,
    listeners: Listeners,
    metrics_server: JoinSet<()>,
}

impl Opened {
    async fn new(
        pipeline: Pipeline,
        environment: Environment,
        metrics: Arc<Metrics>,
        mut listeners: Listeners,
    ) -> Result<Opened> {
        let metrics_server = pipeline.serve_metrics(&metrics, &mut listeners).await?;
        let source = pipeline.open_source(&mut listeners).await?;
        let (mut sinks, inputs, topic_partitions) = (Vec::new(), source.inputs(), source.topic_partitions());
        for partition in source.partitions() {
            sinks.push((partition, pipeline.open_sinks(partition, &inputs, topic_partitions, true).await?));
        }
        let spill_dir = Some(pipeline.data_dir()?.to_owned());
        let environment = Environment { partitions: sinks.len(), spill_dir, ..environment };
        Chain::of(&pipeline.stages, &environment)?;
        Ok(Opened { pipeline, environment, source, sinks, listeners: listeners.settled(), metrics_server })
    }
}

/// Runs until a stop or a failure, and fills in `report` either way.
pub(crate) async fn run(
    pipeline: Pipeline,
    environment: Environment,
    control: Control,
    report: &mut Report,
) -> Result<()> {
    let (data_dir, metrics) = (DataDir::lock(pipeline.data_dir()?)?, Arc::<Metrics>::default());
    let mut next = control
        .stop
        .unless(Opened::new(pipeline, environment, metrics.clone(), Listeners::default()))
        .await
        .transpose()?;
    while let Some(Opened { pipeline, environment, source, sinks, listeners, metrics_server: _server }) = next.take() {
        for partition in
            data_dir.partitions()?.into_iter().filter(|found| sinks.iter().all(|(wanted, _)| wanted != found))
        {
            tracing::warn!(
                "{} belongs to a source or partition that this run does not read; any events in it wait until one does",
                data_dir.partition_path(partition).display()
            );
        }
        metrics.clear();
        let parts = |(partition, sinks)| {
            let meters = metrics.add_partition(partition, pipeline.source.kind);
            pipeline.signal_of(partition).into_iter().for_each(|signal| _ = meters.signal.set(signal));
            Ok(PartitionParts { disk: data_dir.partition(partition)?, sinks, meters })
        };
        let partitions = sinks.into_iter().map(parts).collect::<Result<_>>()?;
        let (stop, reloading, plan) = (Stop::default(), Stop::default(), pipeline.plan(&environment));
        let running =
            run_partitions(source, partitions, &pipeline.service.durability, plan, stop.clone(), reloading.clone());
        let reopen = |next: Pipeline| {
            let is_needed = pipeline.needs_reload(&next);
            let opening = Opened::new(next, environment.clone(), metrics.clone(), listeners.next());
            // Opening a sink can block, as a named pipe does until it has a reader.
            let opened = spawn_blocking(|| is_needed?.then(|| Handle::current().block_on(opening)).transpose());
            async { opened.await.unwrap_or_else(|error| Err(Error::Failed(error.to_string()))) }
        };
        let stopping = async {
            next = control.stop_or_reload(reopen).await;
            if next.is_some() {
                reloading.request();
            }
            stop.request();
            std::future::pending().await
        };
        let outcome = tokio::select! {
            outcome = running => outcome,
            never = stopping => never,
        };
        *report = Report::of_partitions(metrics.counts());
        outcome?;
    }
    Ok(())
}
