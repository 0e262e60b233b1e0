//! Runs a pipeline that has no journal.

use super::clock::Clock;
use super::outlets::Outlets;
use super::readers::Readers;
use super::{Report, Sink, Source};
use crate::config::Environment;
use crate::error::Result;
use crate::operator::Port;
use crate::transform::Transform;

pub(crate) struct Pipeline {
    pub source: Box<dyn Source>,
    pub transform: Box<dyn Transform>,
    pub sinks: Vec<(Port, Box<dyn Sink>)>,
}

/// Runs until the source ends or something fails, and fills in `report` either way. The transform works on this task.
pub(crate) async fn run(pipeline: Pipeline, environment: &Environment, report: &mut Report) -> Result<()> {
    let Pipeline { source, mut transform, sinks } = pipeline;
    let mut outlets = Outlets::start(sinks, Clock::new(environment.live))?;
    let readers = Readers::start(source, transform.preparer(), environment.cores)?;
    let outcome = drive(readers, &mut *transform, &mut outlets, environment.live).await;
    let closed = outlets.close(outcome.is_ok()).await;
    *report = Report::new(transform.counts(), outlets.emitted);
    outcome.and(closed)
}

async fn drive(
    mut readers: Readers,
    transform: &mut dyn Transform,
    outlets: &mut Outlets,
    is_live: bool,
) -> Result<()> {
    let ending = loop {
        tokio::select! {
            biased;
            batch = readers.next() => match batch {
                Some(Ok(batch)) => transform.process(batch, outlets.clock.now(), outlets).await?,
                // A stream cannot be read again, so what is held must leave even though the run fails.
                Some(Err(error)) if is_live => break Err(error),
                Some(Err(error)) => return Err(error),
                None => break Ok(()),
            },
            idled = outlets.idle(transform.deadline()) => idled?,
        }
        let now = outlets.clock.now();
        if is_live && transform.deadline().is_some_and(|deadline| deadline <= now.waited()) {
            transform.wake(now, outlets).await?;
        }
    };
    transform.finish(outlets.clock.now(), outlets).await.and(ending)
}
