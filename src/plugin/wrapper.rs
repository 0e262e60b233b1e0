//! What stands around a transform from another crate while it runs.

use std::io::{Read, Write};
use std::time::Duration;

use async_trait::async_trait;

use super::{Budget, State};
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put};
use crate::event::{BadEvent, Batch, Counts, Event, loading, saving};
use crate::time::Now;
use crate::transform::{Environment, Outbox, Output, Port, Share, Stage, Transform};

/// Gives a transform its name, counts what passes through it, and keeps its state apart from that of its neighbours.
pub(super) struct Plugin<T> {
    inner: T,
    /// The outbox that keeps the counts, and deals with bad events.
    outbox: Outbox,
    budget: Option<Budget>,
    /// The size of the state when it was last saved. It stands for the memory of a transform that reports none.
    saved_bytes: u64,
    has_sink: [bool; Port::ALL.len()],
}

/// A plugin's way out. What it sends to an output that has no sink goes to the main one, as a built-in transform's does by default.
struct PluginOutput<'a> {
    output: &'a mut dyn Output,
    outbox: &'a mut Outbox,
    has_sink: [bool; Port::ALL.len()],
}

impl PluginOutput<'_> {
    /// Sends what has become of the events that were rejected.
    async fn flush(&mut self) -> Result<()> {
        self.outbox.flush();
        while let Some((port, batch)) = self.outbox.take() {
            self.output.send(port, batch).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Output for PluginOutput<'_> {
    async fn send(&mut self, mut port: Port, batch: Batch) -> Result<()> {
        self.flush().await?;
        if !self.has_sink[port as usize] && !batch.is_empty() {
            let output = std::mem::replace(&mut port, Port::Main).name();
            self.outbox.warn("unrouted", || {
                format!(
                    "nothing takes the {output} output, so its events are passed on with the others; \
                     add a [[sinks]] table with input = \"{output}\""
                )
            });
        }
        self.outbox.counts.emitted += if port == Port::Main { batch.len() as u64 } else { 0 };
        if batch.is_empty() { Ok(()) } else { self.output.send(port, batch).await }
    }

    async fn reject(&mut self, event: Event<'_>, BadEvent(problem): BadEvent) -> Result<()> {
        self.outbox.reject(event, &problem)?;
        if self.outbox.is_full() { self.flush().await } else { Ok(()) }
    }
}

impl<T> Plugin<T> {
    pub fn new(inner: T, budget: Option<Budget>, stage: &Stage, environment: &Environment) -> Plugin<T> {
        let outbox = Outbox::new(&stage.name, stage.kind, stage.blueprint.policy);
        Plugin { inner, outbox, budget, saved_bytes: 0, has_sink: environment.has_sink }
    }

    fn split<'a>(&'a mut self, now: Now, output: &'a mut dyn Output) -> (&'a mut T, PluginOutput<'a>) {
        self.outbox.wall = now.wall;
        (&mut self.inner, PluginOutput { output, outbox: &mut self.outbox, has_sink: self.has_sink })
    }
}

#[async_trait]
impl<T: Transform + State> Transform for Plugin<T> {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        self.outbox.receive(&batch);
        let (inner, mut output) = self.split(now, output);
        inner.process(batch, now, &mut output).await?;
        output.flush().await
    }

    async fn wake(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let (inner, mut output) = self.split(now, output);
        inner.wake(now, &mut output).await?;
        output.flush().await
    }

    async fn finish(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let (inner, mut output) = self.split(now, output);
        inner.finish(now, &mut output).await?;
        output.outbox.summarize();
        output.flush().await
    }

    fn deadline(&self) -> Option<Duration> {
        self.inner.deadline()
    }

    fn name(&self) -> &str {
        &self.outbox.counts.name
    }

    fn counts(&self) -> Vec<Counts> {
        let Counts { name, kind, received, emitted, errors, dropped, mut error_codes, first_error, .. } =
            self.outbox.counts.clone();
        let own = self.inner.counts().into_iter().next().unwrap_or_default();
        let (errors, dropped) = (errors + own.errors, dropped + own.dropped);
        own.error_codes.iter().for_each(|(code, count)| *error_codes.entry(code).or_default() += count);
        vec![Counts {
            placed: received.saturating_sub(own.bypassed).saturating_sub(own.late).saturating_sub(errors),
            held_bytes: if self.budget.is_some() { own.held_bytes } else { own.held_bytes.max(self.saved_bytes) },
            budget: self.budget.as_ref().map_or(own.budget, |budget| budget.whole as u64),
            name,
            kind,
            received,
            emitted,
            errors,
            dropped,
            error_codes,
            first_error,
            ..own
        }]
    }

    fn set_share(&mut self, share: Share) {
        self.budget.iter().for_each(|budget| budget.set_share(share));
        self.inner.set_share(share);
    }

    fn can_snapshot(&self) -> bool {
        true
    }

    fn snapshot(&mut self, out: &mut dyn Write) -> Result<()> {
        let mut state = Vec::new();
        self.inner.save(&mut state).map_err(Error::io(format!("save the state of {}", self.name())))?;
        self.saved_bytes = state.len() as u64;
        saving(|| out.put_bytes(&state))
    }

    fn restore(&mut self, input: &mut dyn Read) -> Result<()> {
        let state = loading(|| input.get_bytes())?;
        self.saved_bytes = state.len() as u64;
        self.inner.load(&mut &state[..]).map_err(Error::io(format!("load the state of {}", self.name())))
    }
}
