//! Runs `merge`, which reads each input at its own pace.

use std::time::SystemTime;

use tokio::task::{JoinHandle, spawn_blocking};

use super::clock::Clock;
use super::outlets::Outlets;
use super::{Report, Sink, Source, Stop};
use crate::error::{Error, Result};
use crate::now::since_epoch;
use crate::operator::Port;
use crate::operator::merge::{Merger, Parsed, Parser, Step};
use crate::transform::Output;

/// An input whose next batch is being read and parsed on another thread.
type Reading = JoinHandle<(Box<dyn Source>, Parser, Result<Option<Parsed>>)>;

fn read_ahead(mut source: Box<dyn Source>, mut parser: Parser) -> Reading {
    spawn_blocking(move || {
        let parsed =
            source.read().map(|piece| piece.map(|piece| parser.parse((piece.cut)(), since_epoch(SystemTime::now()))));
        (source, parser, parsed)
    })
}

/// Fills in `report` whether it succeeds or fails.
pub(crate) async fn merge(
    sources: Vec<Box<dyn Source>>,
    mut merger: Merger,
    sinks: Vec<(Port, Box<dyn Sink>)>,
    is_live: bool,
    abandon: Stop,
    report: &mut Report,
) -> Result<()> {
    let mut outlets = Outlets::start(sinks, Clock::new(false), abandon)?;
    let readings = sources.into_iter().map(|source| read_ahead(source, merger.parser())).collect();
    let outcome = drive(readings, &mut merger, &mut outlets, is_live).await;
    let closed = outlets.close(outcome.is_ok()).await;
    *report = Report::new(vec![merger.counts()], outlets.sent);
    outcome.and(closed)
}

async fn drive(mut readings: Vec<Reading>, merger: &mut Merger, outlets: &mut Outlets, is_live: bool) -> Result<()> {
    loop {
        match merger.poll()? {
            Step::Output(port, batch) => outlets.send(port, batch).await?,
            Step::Done => return Ok(()),
            Step::Need(input) => {
                while let Some((port, batch)) = is_live.then(|| merger.flush()).flatten() {
                    outlets.send(port, batch).await?;
                }
                let stopped = |_| Error::Failed("a thread stopped while it was parsing".to_owned());
                let (source, parser, parsed) = (&mut readings[input]).await.map_err(stopped)?;
                merger.supply(parsed?, since_epoch(SystemTime::now()));
                readings[input] = read_ahead(source, parser);
            }
        }
    }
}
