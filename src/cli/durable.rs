//! `run` with a journaled source, which a hang-up reloads, and `resend`.

use std::io::BufWriter;
use std::mem::discriminant;
use std::path::Path;
use std::sync::Arc;

use tokio::runtime::Handle;
use tokio::task::{JoinSet, spawn_blocking};

use super::{messages, reload, signals, usage};
use crate::config::{Config, Environment, SinkKind};
use crate::error::{Error, Result};
use crate::host::{self, Listeners};
use crate::pipeline::durable::{self, DataDir, Outlet, PartitionId, PartitionParts, resend};
use crate::pipeline::metrics::{self, Flow, Metrics};
use crate::pipeline::{DurableSource, Report, Stop};
use crate::transform::chain_from;

fn data_dir(config: &Config) -> Result<&Path> {
    config
        .service
        .data_dir
        .as_deref()
        .ok_or_else(|| usage("the configuration has no data_dir, so nothing is kept".to_owned()))
}

/// A run over files needs `data_dir` only for what a remote sink will not take.
pub(super) fn for_undeliverable(config: &Config) -> Result<Option<DataDir>> {
    let may_refuse = config.sinks.iter().any(|sink| !matches!(sink.kind, SinkKind::Stdout | SinkKind::File(_)));
    config.service.data_dir.as_deref().filter(|_| may_refuse).map(DataDir::lock).transpose()
}

/// Serves `metrics`, if the configuration asks for it, until what it gives is dropped.
pub(super) async fn serve_metrics(
    config: &Config,
    metrics: &Arc<Metrics>,
    listeners: &mut Listeners,
    earlier: &Listeners,
) -> Result<JoinSet<()>> {
    let Some(address) = &config.service.metrics_address else { return Ok(JoinSet::new()) };
    let listener = listeners.bind(address, earlier).await.map_err(|error| {
        Error::Failed(format!("cannot serve metrics on {address}: {error}; check `address` in [metrics]"))
    })?;
    Ok(metrics::serve(listener, metrics.clone()))
}

/// A configuration with all opened that can be refused, so that a reload fails before it has stopped anything.
struct Prepared {
    config: Config,
    environment: Environment,
    source: (&'static str, Box<dyn DurableSource>),
    outlets: Vec<(PartitionId, Vec<Outlet>)>,
    listeners: Arc<Listeners>,
    metrics_server: JoinSet<()>,
}

impl Prepared {
    async fn open(
        config: Config,
        environment: &Environment,
        metrics: &Arc<Metrics>,
        earlier: &Listeners,
    ) -> Result<Prepared> {
        let mut listeners = Listeners::default();
        let metrics_server = serve_metrics(&config, metrics, &mut listeners, earlier).await?;
        let source = host::durable::source(&config, &mut listeners, earlier).await?;
        let mut outlets = Vec::new();
        for partition in source.1.partitions() {
            outlets.push((partition, host::durable::outlets(&config, partition).await?));
        }
        let spill_dir = Some(data_dir(&config)?.to_owned());
        let environment = Environment { partitions: outlets.len(), spill_dir, ..environment.clone() };
        chain_from(&config.transforms_as_text(), &environment)?;
        Ok(Prepared { config, environment, source, outlets, listeners: Arc::new(listeners), metrics_server })
    }

    /// What `file` now says, unless that changes nothing.
    async fn reopen(
        file: &Path,
        config: &Config,
        environment: &Environment,
        metrics: &Arc<Metrics>,
        earlier: &Listeners,
    ) -> Result<Option<Prepared>> {
        let next = Config::load(file, environment)?;
        if next.service.data_dir != config.service.data_dir
            || discriminant(&next.source) != discriminant(&config.source)
        {
            return Err(Error::Failed("`data_dir` and the source's type change only at a restart".to_owned()));
        }
        let is_same =
            (next.ends_as_text(), next.transforms_as_text()) == (config.ends_as_text(), config.transforms_as_text());
        if is_same && !config.has_certificates() {
            return Ok(None);
        }
        Prepared::open(next, environment, metrics, earlier).await.map(Some)
    }
}

/// Runs until a signal or a failure, and fills in `report` either way. A reload ends one run, and starts the next from its journal.
pub(super) async fn run(config: &Config, file: &Path, environment: Environment, report: &mut Report) -> Result<()> {
    let (end, metrics, none) = (Stop::default(), Arc::<Metrics>::default(), Listeners::default());
    messages::show_times();
    let mut hangups = signals::watch_with_reloads(&signals::Ending { stop: Some(end.clone()), abandon: None })?;
    let data_dir = DataDir::lock(data_dir(config)?)?;
    let mut next = end.unless(Prepared::open(config.clone(), &environment, &metrics, &none)).await.transpose()?;
    while let Some(Prepared {
        config,
        environment,
        source: (kind, source),
        outlets,
        listeners,
        metrics_server: _server,
    }) = next.take()
    {
        for partition in
            data_dir.partitions()?.into_iter().filter(|partition| outlets.iter().all(|(wanted, _)| wanted != partition))
        {
            tracing::warn!(
                "{} belongs to a source or partition that this run does not read; any events in it wait until one does",
                data_dir.partition_path(partition).display()
            );
        }
        metrics.clear();
        let parts = |(partition, outlets)| {
            Ok(PartitionParts {
                disk: data_dir.partition(partition)?,
                outlets,
                meters: metrics.add_partition(partition, kind),
            })
        };
        let partitions = outlets.into_iter().map(parts).collect::<Result<_>>()?;
        let (stop, reloading, its_environment) = (Stop::default(), Stop::default(), environment.clone());
        let build = Arc::new(move |transforms: &str| chain_from(transforms, &its_environment));
        let (settings, transforms) = (&config.service.durability, config.transforms_as_text());
        let running = durable::run(source, partitions, settings, transforms, build, stop.clone(), reloading.clone());
        let successor = async {
            loop {
                hangups.recv().await;
                let (path, config, environment) = (file.to_owned(), config.clone(), environment.clone());
                let (metrics, listeners) = (metrics.clone(), listeners.clone());
                // Opening a sink can block, as a named pipe does until it has a reader.
                let reopening = spawn_blocking(move || {
                    Handle::current().block_on(Prepared::reopen(&path, &config, &environment, &metrics, &listeners))
                });
                let reopened = reopening.await.unwrap_or_else(|error| Err(Error::Failed(error.to_string())));
                if let Some(next) = reload::tell(file, reopened) {
                    return next;
                }
            }
        };
        let stopping = async {
            next = end.unless(successor).await;
            next.iter().for_each(|_| reloading.request());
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

pub(super) async fn resend(config: &Config, only_prints: bool) -> Result<()> {
    let path = data_dir(config)?;
    if only_prints {
        let mut out = BufWriter::new(std::io::stdout());
        return resend::partitions(&DataDir::unlocked(path))?
            .iter()
            .try_for_each(|(_, disk)| resend::print(&**disk, &mut out));
    }
    path.metadata().map_err(Error::io(format!("read {}", path.display())))?;
    let (data_dir, flow) = (DataDir::lock(path)?, Arc::<Flow>::default());
    for (partition, disk) in resend::partitions(&data_dir)? {
        resend::send(&disk, host::durable::outlets(config, partition).await?, &flow).await?;
    }
    match (flow.events.get(), flow.discarded.get()) {
        (0, 0) => tracing::info!("{} holds no undeliverable events", path.display()),
        (sent, 0) => tracing::info!("events sent: {sent}; none are left"),
        (sent, refused) => {
            return Err(Error::Failed(format!(
                "events sent: {sent}; refused again and still kept: {refused}; --print shows them"
            )));
        }
    }
    Ok(())
}
