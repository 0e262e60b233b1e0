//! Runs `merge`, which reads each input at its own pace.

use std::sync::Arc;
use std::time::SystemTime;

use tokio::sync::Semaphore;
use tokio::task::{JoinError, JoinHandle, spawn_blocking};

use super::clock::Clock;
use super::outlets::Outlets;
use super::{Patience, Report, Sink, Source};
use crate::config::Environment;
use crate::error::{Error, Result};
use crate::now::since_epoch;
use crate::operator::Port;
use crate::operator::merge::{MergeState, Merger, Parsed, Parser};
use crate::transform::Output;

/// An input whose next batch is being read and parsed on another thread.
type Reading = JoinHandle<Result<(Box<dyn Source>, Parser, Result<Option<Parsed>>), JoinError>>;

/// Each thread takes memory of its own, so reads wait for one of the `turns`.
fn read_ahead(mut source: Box<dyn Source>, mut parser: Parser, turns: &Arc<Semaphore>) -> Reading {
    let turn = turns.clone().acquire_owned();
    let read = move || {
        let parsed =
            source.read().map(|piece| piece.map(|piece| parser.parse((piece.cut)(), since_epoch(SystemTime::now()))));
        (source, parser, parsed)
    };
    tokio::spawn(async move {
        let _turn = turn.await;
        spawn_blocking(read).await
    })
}

/// Fills in `report` whether it succeeds or fails.
pub(crate) async fn merge(
    sources: Vec<Box<dyn Source>>,
    mut merger: Merger,
    sinks: Vec<(Port, Box<dyn Sink>)>,
    environment: &Environment,
    patience: Patience,
    report: &mut Report,
) -> Result<()> {
    let mut outlets = Outlets::start(sinks, Clock::new(false), patience)?;
    // A quiet pipe keeps its turn, so each needs one.
    let turns = Arc::new(Semaphore::new(if environment.live { sources.len() } else { environment.cores }));
    let readings = sources.into_iter().map(|source| read_ahead(source, merger.parser(), &turns)).collect();
    let outcome = drive(readings, &turns, &mut merger, &mut outlets, environment.live).await;
    let closed = outlets.close(outcome.is_ok()).await;
    *report = Report::new(vec![merger.counts()], outlets.sent);
    outcome.and(closed)
}

async fn drive(
    mut readings: Vec<Reading>,
    turns: &Arc<Semaphore>,
    merger: &mut Merger,
    outlets: &mut Outlets,
    is_live: bool,
) -> Result<()> {
    loop {
        match merger.poll()? {
            MergeState::Output(port, batch) => outlets.send(port, batch).await?,
            MergeState::Done => return Ok(()),
            MergeState::Need(input) => {
                while let Some((port, batch)) = is_live.then(|| merger.flush()).flatten() {
                    outlets.send(port, batch).await?;
                }
                let stopped = |_| Error::Failed("a thread stopped while it was parsing".to_owned());
                let (source, parser, parsed) = (&mut readings[input]).await.flatten().map_err(stopped)?;
                merger.supply(parsed?, since_epoch(SystemTime::now()));
                readings[input] = read_ahead(source, parser, turns);
            }
        }
    }
}
