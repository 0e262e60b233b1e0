//! Settings to the sources that are journaled, and to the sinks that confirm.

use super::file::ConfirmingFile;
use super::vector;
use crate::config::{Config, Sink, SinkKind, Source};
use crate::error::{Error, Result};
use crate::pipeline::durable::{LaneId, Outlet};
use crate::pipeline::{ConfirmingSink, DurableSource, SinkId};

/// The source, and its `type`.
pub(crate) async fn source(config: &Config) -> Result<(&'static str, Box<dyn DurableSource>)> {
    match &config.source {
        Source::File(_) => Err(Error::Failed("files are read without a journal".to_owned())),
        Source::Vector(settings) => Ok(("vector", Box::new(vector::Source::bind(settings).await?))),
    }
}

/// It succeeds while the sink's peer is down.
async fn sink(kind: &SinkKind, _lane: LaneId) -> Result<Box<dyn ConfirmingSink>> {
    Ok(match kind {
        SinkKind::Stdout => Box::new(ConfirmingFile::stdout()?),
        SinkKind::File(path) => Box::new(ConfirmingFile::open(path)?),
        SinkKind::Vector(settings) => Box::new(vector::Sink::new(settings)?),
    })
}

/// A sink's `type`, and its name in the journal, in messages and in metrics.
pub(crate) fn describe(kind: &SinkKind) -> (&'static str, String) {
    match kind {
        SinkKind::Stdout => ("stdout", "stdout".to_owned()),
        SinkKind::File(path) => ("file", format!("file {}", path.display())),
        SinkKind::Vector(settings) => ("vector", format!("vector {}", settings.address)),
    }
}

pub(crate) async fn outlet(settings: &Sink, lane: LaneId) -> Result<Outlet> {
    let (kind, name) = describe(&settings.kind);
    Ok(Outlet { id: SinkId { port: settings.input, name }, kind, sink: sink(&settings.kind, lane).await? })
}

pub(crate) async fn outlets(config: &Config, lane: LaneId) -> Result<Vec<Outlet>> {
    let mut outlets: Vec<Outlet> = Vec::new();
    for settings in &config.sinks {
        let outlet = outlet(settings, lane).await?;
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
