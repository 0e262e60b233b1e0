//! Wrappers that take the figures of a pipeline that has no journal.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Flow, Meters};
use crate::error::Result;
use crate::event::Batch;
use crate::now::Now;
use crate::operator::Counts;
use crate::pipeline::Sink;
use crate::transform::{Output, Preparer, Transform};

pub(crate) struct MeteredTransform {
    inner: Box<dyn Transform>,
    meters: Arc<Meters>,
    /// How many events the source has skipped so far.
    skipped: Box<dyn Fn() -> u64 + Send>,
}

impl MeteredTransform {
    pub fn new(
        inner: Box<dyn Transform>,
        meters: Arc<Meters>,
        skipped: impl Fn() -> u64 + Send + 'static,
    ) -> MeteredTransform {
        meters.set_transforms(inner.counts());
        meters.set_up(true);
        MeteredTransform { inner, meters, skipped: Box::new(skipped) }
    }

    fn publish(&self, result: Result<()>) -> Result<()> {
        let discarded = &self.meters.source.discarded;
        discarded.add((self.skipped)().saturating_sub(discarded.get()));
        self.meters.set_transforms(self.inner.counts());
        result
    }
}

#[async_trait]
impl Transform for MeteredTransform {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        self.meters.source.events.add(batch.len() as u64);
        let result = self.inner.process(batch, now, output).await;
        self.publish(result)
    }

    async fn wake(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let result = self.inner.wake(now, output).await;
        self.publish(result)
    }

    async fn finish(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let result = self.inner.finish(now, output).await;
        self.publish(result)
    }

    fn deadline(&self) -> Option<Duration> {
        self.inner.deadline()
    }

    fn counts(&self) -> Vec<Counts> {
        self.inner.counts()
    }

    fn preparer(&self) -> Option<Preparer> {
        self.inner.preparer()
    }
}

pub(crate) struct MeteredSink<S>(pub S, pub Arc<Flow>);

#[async_trait]
impl<S: Sink> Sink for MeteredSink<S> {
    async fn write(&mut self, batch: Arc<Batch>) -> Result<()> {
        let events = batch.len() as u64;
        self.0.write(batch).await?;
        self.1.events.add(events);
        self.1.note_progress(Duration::ZERO);
        Ok(())
    }

    async fn close(&mut self, is_complete: bool) -> Result<()> {
        self.0.close(is_complete).await
    }
}
