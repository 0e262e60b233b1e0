//! `run` with a journaled source, and `resend`.

use std::io::BufWriter;
use std::path::Path;
use std::sync::Arc;

use super::{signals, usage};
use crate::config::{Config, Environment, SinkKind};
use crate::error::{Error, Result};
use crate::host;
use crate::pipeline::durable::{self, DataDir, LaneParts, resend};
use crate::pipeline::metrics::{self, Flow, Metrics};
use crate::pipeline::{Report, Stop};
use crate::transform::from_toml_in;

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

/// The figures of this process, served if the configuration asks for it.
pub(super) async fn start_metrics(config: &Config) -> Result<Arc<Metrics>> {
    let metrics = Arc::<Metrics>::default();
    if let Some(address) = &config.service.metrics_address {
        metrics::serve(address, metrics.clone()).await?;
    }
    Ok(metrics)
}

/// Runs until a signal or a failure, and fills in `report` either way.
pub(super) async fn run(config: &Config, mut environment: Environment, report: &mut Report) -> Result<()> {
    let (path, stop) = (data_dir(config)?, Stop::default());
    signals::watch(Some(stop.clone()), None)?;
    let data_dir = DataDir::lock(path)?;
    let metrics = start_metrics(config).await?;
    let (kind, source) = tokio::select! {
        source = host::durable::source(config) => source?,
        () = stop.requested() => return Ok(()),
    };
    let wanted = source.lanes();
    for lane in data_dir.lanes()?.into_iter().filter(|lane| !wanted.contains(lane)) {
        let unused = data_dir.lane_path(lane);
        tracing::warn!(
            "{} belongs to a source or partition that this run does not read; any events in it wait until one does",
            unused.display()
        );
    }
    let mut lanes = Vec::new();
    for lane in wanted {
        let outlets = host::durable::outlets(config, lane).await?;
        lanes.push(LaneParts { disk: data_dir.lane(lane)?, outlets, meters: metrics.add_lane(lane, kind) });
    }
    environment.lanes = lanes.len();
    environment.spill_dir = Some(path.to_owned());
    let build = Arc::new(move |transforms: &str| from_toml_in(transforms, &environment));
    let outcome =
        durable::run(source, lanes, &config.service.durability, config.transforms_as_text(), build, stop).await;
    *report = Report::of_lanes(metrics.counts());
    outcome
}

pub(super) async fn resend(config: &Config, only_prints: bool) -> Result<()> {
    let path = data_dir(config)?;
    if only_prints {
        let mut out = BufWriter::new(std::io::stdout());
        return resend::lanes(&DataDir::unlocked(path))?
            .iter()
            .try_for_each(|(_, disk)| resend::print(&**disk, &mut out));
    }
    path.metadata().map_err(Error::io(format!("read {}", path.display())))?;
    let (data_dir, flow) = (DataDir::lock(path)?, Arc::<Flow>::default());
    for (lane, disk) in resend::lanes(&data_dir)? {
        resend::send(&disk, host::durable::outlets(config, lane).await?, &flow).await?;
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
