//! A chain that can give way to another while a pipe feeds it.

use std::io::{BufReader, BufWriter, Seek, Write};
use std::sync::mpsc;
use std::time::Duration;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::event::Batch;
use crate::now::Now;
use crate::operator::Counts;
use crate::spill::usual_dir;
use crate::transform::{Chain, Output, Preparer, Transform};

/// A successor takes over at the next event or deadline.
pub(crate) struct Reloadable {
    chain: Chain,
    successors: mpsc::Receiver<Chain>,
    /// The readers go on preparing batches for the first chain.
    is_first: bool,
}

impl Reloadable {
    pub fn new(chain: Chain) -> (Reloadable, mpsc::Sender<Chain>) {
        let (sender, successors) = mpsc::channel();
        (Reloadable { chain, successors, is_first: true }, sender)
    }

    async fn catch_up(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let Some(next) = self.successors.try_iter().last() else { return Ok(()) };
        self.is_first = false;
        self.chain.hand_over(next, now, output, &mut transfer).await
    }
}

fn transfer(from: &mut dyn Transform, to: &mut dyn Transform) -> Result<()> {
    let failed = || Error::io(format!("keep a transform's state in {}", usual_dir().display()));
    let file = tempfile::tempfile_in(usual_dir()).map_err(failed())?;
    let mut out = BufWriter::new(&file);
    from.snapshot(&mut out)?;
    out.flush().and_then(|()| (&file).rewind()).map_err(failed())?;
    to.restore(&mut BufReader::new(&file))
}

#[async_trait]
impl Transform for Reloadable {
    async fn process(&mut self, mut batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        self.catch_up(now, output).await?;
        batch.prepared = batch.prepared.take().filter(|_| self.is_first);
        self.chain.process(batch, now, output).await
    }

    async fn wake(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        self.catch_up(now, output).await?;
        self.chain.wake(now, output).await
    }

    async fn finish(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        self.chain.finish(now, output).await
    }

    fn deadline(&self) -> Option<Duration> {
        self.chain.deadline()
    }

    fn counts(&self) -> Vec<Counts> {
        self.chain.counts()
    }

    fn preparer(&self) -> Option<Preparer> {
        self.chain.preparer()
    }
}
