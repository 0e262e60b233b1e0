//! Settings to the sources that are journaled, and to the sinks that confirm.

use super::file::ConfirmingFile;
use super::{Listeners, vector};
use crate::config::{Config, Sink, SinkKind, Source};
use crate::error::{Error, Result};
use crate::pipeline::durable::{Outlet, PartitionId};
use crate::pipeline::{ConfirmingSink, DurableSource, SinkId};

/// The source, and its `type`.
pub(crate) async fn source(
    config: &Config,
    listeners: &mut Listeners,
    earlier: &Listeners,
) -> Result<(&'static str, Box<dyn DurableSource>)> {
    match &config.source {
        #[cfg(feature = "fluvio")]
        Source::Fluvio(settings) => Ok(("fluvio", Box::new(super::fluvio::Source::connect(settings).await?))),
        #[cfg(not(feature = "fluvio"))]
        Source::Fluvio(_) => Err(Error::Failed(crate::config::fluvio::WITHOUT_THE_FEATURE.to_owned())),
        Source::File(_) => Err(Error::Failed("files are read without a journal".to_owned())),
        Source::Vector(settings) => Ok(("vector", Box::new(vector::Source::bind(settings, listeners, earlier).await?))),
    }
}

/// It succeeds while the sink's peer is down.
#[cfg_attr(not(feature = "fluvio"), expect(unused_variables))]
async fn sink(kind: &SinkKind, partition: PartitionId) -> Result<Box<dyn ConfirmingSink>> {
    Ok(match kind {
        SinkKind::Stdout => Box::new(ConfirmingFile::stdout()?),
        SinkKind::File(path) => Box::new(ConfirmingFile::open(path)?),
        SinkKind::Vector(settings) => Box::new(vector::Sink::new(settings)?),
        #[cfg(feature = "fluvio")]
        SinkKind::Fluvio(topic) => Box::new(super::fluvio::Sink::open(topic, partition).await?),
        #[cfg(not(feature = "fluvio"))]
        SinkKind::Fluvio(_) => return Err(Error::Failed(crate::config::fluvio::WITHOUT_THE_FEATURE.to_owned())),
    })
}

/// A sink's `type`, and its name in the journal, in messages and in metrics.
pub(crate) fn describe(sink: &Sink) -> (&'static str, String) {
    let (kind, name) = match &sink.kind {
        SinkKind::Stdout => ("stdout", "stdout".to_owned()),
        SinkKind::File(path) => ("file", format!("file {}", path.display())),
        SinkKind::Vector(settings) => ("vector", format!("vector {}", settings.address)),
        SinkKind::Fluvio(topic) => ("fluvio", format!("fluvio {}", topic.name)),
    };
    (kind, sink.place_as_written.as_ref().map_or(name, |place| format!("{kind} {place}")))
}

pub(crate) async fn outlet(settings: &Sink, partition: PartitionId) -> Result<Outlet> {
    let (kind, name) = describe(settings);
    Ok(Outlet { id: SinkId { port: settings.input, name }, kind, sink: sink(&settings.kind, partition).await? })
}

pub(crate) async fn outlets(config: &Config, partition: PartitionId) -> Result<Vec<Outlet>> {
    let mut outlets: Vec<Outlet> = Vec::new();
    for settings in &config.sinks {
        let outlet = outlet(settings, partition).await?;
        if outlets.iter().any(|earlier| earlier.id == outlet.id) {
            return Err(Error::Failed(format!(
                "two sinks of one output are both {}, so the journal cannot tell them apart; remove one",
                outlet.id.name
            )));
        }
        outlets.push(outlet);
    }
    Ok(outlets)
}
