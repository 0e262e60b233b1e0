//! What transforms that keep no state share. All their work is extraction, so it runs on all cores.

use std::mem::take;
use std::time::Duration;

use crate::error::Result;
use crate::event::{Batch, Counts, Event, Field, Path, Problem, Selector, SnapshotReader, SnapshotWriter};
use crate::key::Remapped;
use crate::time::{Nanos, Now, Years};
use crate::transform::hints::{PRESENT, Watched};
use crate::transform::{Blueprint, Extract, Extracted, Input, Machine, OnFalse, Outbox, Policy, Progress, Skip};

/// The memory budget. These transforms hold nothing, so it only sets how large a batch they take at once.
const BUDGET: usize = 16 << 20;

/// A transform that turns each event into any number of others, whatever came before it.
pub(super) trait Rewrite: Clone + Send + Sync + 'static {
    /// The paths to warn of if no event has them.
    fn paths(&self) -> &[Path] {
        &[]
    }

    /// Pushes onto `out` what becomes of an event that has been checked.
    fn rewrite(
        &self,
        event: Event<'_>,
        wall: Nanos,
        scratch: &mut Vec<u8>,
        out: &mut Batch,
    ) -> Result<Remapped, Problem>;

    fn blueprint(self, policy: Policy) -> Blueprint {
        let policy = Policy { on_false: OnFalse::Drop, ..policy };
        Blueprint { adds_fields: true, ..blueprint(policy, move || Rewriter(self.clone())) }
    }
}

/// The blueprint of a transform that passes on what its extractor puts in [`Extracted::rewritten`].
pub(super) fn blueprint<E: Extract + 'static>(
    policy: Policy,
    extractor: impl Fn() -> E + Send + Sync + 'static,
) -> Blueprint {
    Blueprint::new(policy, move |stage, _| Ok(stage.operator(extractor(), Forwarder::default(), BUDGET)))
}

struct Rewriter<R>(R);

impl<R: Rewrite> Extract for Rewriter<R> {
    fn extract(&self, batch: &Batch, wall: Nanos, _: &mut Years) -> Extracted {
        let selector = Selector::new(self.0.paths().iter().cloned());
        let mut fields = vec![Field::Missing; selector.paths.len()];
        let mut out = Extracted {
            seen: vec![0; fields.len()],
            rewritten: Batch::in_pool(batch.pool.as_ref()),
            ..Extracted::default()
        };
        let mut scratch = Vec::new();
        for (index, event) in batch.iter().enumerate() {
            let outcome = event.pick(&selector, &mut fields).and_then(|()| {
                let present = out.seen.iter_mut().zip(&fields).filter(|(_, field)| **field != Field::Missing);
                present.for_each(|(seen, _)| *seen = PRESENT);
                self.0.rewrite(event, wall, &mut scratch, &mut out.rewritten)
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
        self.0.paths().iter().cloned().map(|path| Watched::new(path, false)).collect()
    }

    fn rewrites(&self) -> bool {
        true
    }
}

/// Passes on rewritten events, with each bad event in its place among them.
#[derive(Default)]
struct Forwarder {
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
            if !matches!(skip, Skip::Bypass) {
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

    fn has_budget(&self) -> bool {
        false
    }

    fn measure(&self, _: &mut Counts) {}

    fn save(&mut self, _: &mut SnapshotWriter<'_>) -> Result<()> {
        Ok(())
    }

    fn load(&mut self, _: &mut SnapshotReader<'_>, _: usize) -> Result<()> {
        Ok(())
    }
}
