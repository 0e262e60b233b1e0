//! `select` and `remap`. They keep no state, so all their work is extraction, and runs on all cores.

use std::io::{Read, Write};
use std::mem::take;
use std::time::Duration;

use super::extract::Skip;
use super::hints::{PRESENT, Watched};
use super::{Counts, Extract, Extracted, Input, Machine, Outbox, Progress};
use crate::error::Result;
use crate::event::{Batch, Field, Path, Selector};
use crate::key::time::Years;
use crate::key::{Program, Remapped};
use crate::now::{Nanos, Now};
use crate::state::Stored;

#[derive(Clone, Debug)]
pub(crate) enum Rewrite {
    Select(Vec<Path>),
    Remap(Program),
}

impl Rewrite {
    fn paths(&self) -> &[Path] {
        match self {
            Rewrite::Select(paths) => paths,
            Rewrite::Remap(_) => &[],
        }
    }
}

impl Extract for Rewrite {
    fn extract(&self, batch: &Batch, wall: Nanos, _: &mut Years) -> Extracted {
        let selector = Selector::new(self.paths().iter().cloned());
        let mut fields = vec![Field::Missing; selector.paths.len()];
        let mut out = Extracted {
            seen: vec![0; fields.len()],
            rewritten: Batch::in_pool(batch.pool.as_ref()),
            ..Extracted::default()
        };
        let mut scratch = Vec::new();
        for (index, event) in batch.iter().enumerate() {
            let outcome = event.pick(&selector, &mut fields).and_then(|()| match self {
                Rewrite::Remap(program) => program.remap(event, wall, &mut out.rewritten),
                Rewrite::Select(paths) => {
                    let present = out.seen.iter_mut().zip(&fields).filter(|(_, field)| **field != Field::Missing);
                    present.for_each(|(seen, _)| *seen = PRESENT);
                    out.rewritten.push(event.selected(paths, &mut scratch));
                    Ok(Remapped::Kept)
                }
            });
            let skip = match outcome {
                Ok(Remapped::Kept) => continue,
                Ok(Remapped::Dropped) => Skip::Bypass,
                Err(problem) => Skip::Bad(problem),
            };
            out.skips.push((index, skip));
            out.cuts.push(out.rewritten.len());
        }
        out
    }

    fn watched(&self) -> Vec<Watched> {
        self.paths().iter().cloned().map(|path| Watched::new(path, false)).collect()
    }

    fn rewrites(&self) -> bool {
        true
    }
}

/// Passes on rewritten events, with each bad event in its place among them.
#[derive(Default)]
pub(crate) struct Forwarder {
    pending: Option<(Batch, Extracted)>,
}

impl Machine for Forwarder {
    fn begin(&mut self, input: Input, _: Now) {
        if let Input::Events(batch, extracted) = input {
            self.pending = Some((batch, extracted));
        }
    }

    fn advance(&mut self, out: &mut Outbox) -> Result<Progress> {
        let Some((batch, mut extracted)) = self.pending.take() else { return Ok(Progress::Done) };
        let mut sent = 0;
        for ((index, skip), cut) in take(&mut extracted.skips).into_iter().zip(&extracted.cuts) {
            if matches!(skip, Skip::Bad(_)) {
                (sent..*cut).for_each(|made| out.emit(extracted.rewritten.event(made)));
                sent = *cut;
            }
            out.skip(batch.event(index), skip)?;
        }
        match sent {
            0 => out.emit_batch(extracted.rewritten),
            _ => extracted.rewritten.iter().skip(sent).for_each(|event| out.emit(event)),
        }
        Ok(Progress::Done)
    }

    fn deadline(&self) -> Option<Duration> {
        None
    }

    fn measure(&self, _: &mut Counts) {}

    fn save(&mut self, _: &mut dyn Write) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, _: &mut dyn Read, _: Stored) -> Result<()> {
        Ok(())
    }
}
