//! A chain that can give way to another while a pipe feeds it.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Seek, Write};
use std::sync::mpsc;
use std::time::Duration;

use async_trait::async_trait;

use crate::error::{Error, Result};
use crate::event::Batch;
use crate::now::Now;
use crate::operator::Counts;
use crate::spill::usual_dir;
use crate::transform::{Chain, Output, Preparer, Transform};

/// It takes over at the next event or deadline.
pub(crate) struct Successor {
    chain: Chain,
    /// The state passes through it. It is made early, while a failure can still leave the run as it is.
    scratch: File,
}

impl Successor {
    pub fn new(chain: Chain) -> Result<Successor> {
        Ok(Successor { chain, scratch: tempfile::tempfile_in(usual_dir()).map_err(cannot_pass_state)? })
    }
}

fn cannot_pass_state(source: io::Error) -> Error {
    Error::Io { doing: format!("keep a transform's state in {}", usual_dir().display()), source }
}

pub(crate) struct Reloadable {
    chain: Chain,
    successors: mpsc::Receiver<Successor>,
    /// The readers go on preparing batches for the first chain.
    is_first: bool,
}

impl Reloadable {
    pub fn new(chain: Chain) -> (Reloadable, mpsc::Sender<Successor>) {
        let (sender, successors) = mpsc::channel();
        (Reloadable { chain, successors, is_first: true }, sender)
    }

    async fn catch_up(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let Some(next) = self.successors.try_iter().last() else { return Ok(()) };
        self.is_first = false;
        self.chain.hand_over(next.chain, now, output, &mut |from, to| transfer(&next.scratch, from, to)).await
    }
}

fn transfer(mut file: &File, from: &mut dyn Transform, to: &mut dyn Transform) -> Result<()> {
    file.rewind().map_err(cannot_pass_state)?;
    let mut out = BufWriter::new(file);
    from.snapshot(&mut out)?;
    out.flush().and_then(|()| file.rewind()).map_err(cannot_pass_state)?;
    to.restore(&mut BufReader::new(file))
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
