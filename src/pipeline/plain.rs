//! Runs a pipeline that has no journal.

use super::clock::Clock;
use super::outlets::Outlets;
use super::readers::Readers;
use super::{Patience, Report, Sink, Source};
use crate::config::Environment;
use crate::error::Result;
use crate::operator::Port;
use crate::transform::Transform;

pub(crate) struct Pipeline {
    pub source: Box<dyn Source>,
    pub transform: Box<dyn Transform>,
    pub sinks: Vec<(Port, Box<dyn Sink>)>,
    /// Whether events leave while input is still coming. If so, those that are held leave even if the run fails.
    pub drains: bool,
    pub patience: Patience,
}

/// Runs until the source ends or something fails, and fills in `report` either way. The transform works on this task.
pub(crate) async fn run(pipeline: Pipeline, environment: &Environment, report: &mut Report) -> Result<()> {
    let Pipeline { source, mut transform, sinks, drains, patience } = pipeline;
    let mut outlets = Outlets::start(sinks, Clock::new(environment.live), patience)?;
    let readers = Readers::start(source, transform.preparer(), environment.cores)?;
    let outcome = drive(readers, &mut *transform, &mut outlets, environment.live, drains).await;
    let closed = outlets.close(outcome.is_ok()).await;
    *report = Report::new(transform.counts(), outlets.sent);
    outcome.and(closed)
}

async fn drive(
    mut readers: Readers,
    transform: &mut dyn Transform,
    outlets: &mut Outlets,
    is_live: bool,
    drains: bool,
) -> Result<()> {
    let ending = loop {
        let stepped = tokio::select! {
            biased;
            batch = readers.next() => match batch {
                Some(Ok(batch)) => transform.process(batch, outlets.clock.now(), outlets).await,
                // A stream cannot be read again, so what is held must leave even though the run fails.
                Some(Err(error)) if is_live => break Err(error),
                Some(Err(error)) => return Err(error),
                None => break Ok(()),
            },
            idled = outlets.idle(transform.deadline()) => idled,
        };
        let now = outlets.clock.now();
        let is_due = is_live && transform.deadline().is_some_and(|deadline| deadline <= now.waited());
        match if is_due && stepped.is_ok() { transform.wake(now, outlets).await } else { stepped } {
            Err(error) if drains => break Err(error),
            stepped => stepped?,
        }
    };
    let finished = transform.finish(outlets.clock.now(), outlets).await;
    ending.and(finished)
}
