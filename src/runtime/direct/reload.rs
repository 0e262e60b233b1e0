//! A reload without a journal. Files and pipes cannot be opened again, so only the transforms are replaced.

use std::fs::File;
use std::future::ready;
use std::io::{self, BufReader, BufWriter, Seek, Write};

use tokio::sync::mpsc;

use crate::error::{Error, Result};
use crate::runtime::{Pipeline, Reloads};
use crate::spill::usual_dir;
use crate::time::Now;
use crate::transform::{Chain, Environment, Output, Transform};

/// A chain that is to take over.
pub(super) struct Successor {
    chain: Chain,
    /// The state passes through it. It is made early, while a failure can still leave the run as it is.
    scratch: File,
}

impl Successor {
    pub async fn take_over(self, chain: &mut Chain, now: Now, output: &mut dyn Output) -> Result<()> {
        chain.hand_over(self.chain, now, output, &mut |from, to| transfer(&self.scratch, from, to)).await
    }
}

fn cannot_pass_state(source: io::Error) -> Error {
    Error::Io { doing: format!("keep a transform's state in {}", usual_dir().display()), source }
}

fn transfer(mut file: &File, from: &mut dyn Transform, to: &mut dyn Transform) -> Result<()> {
    file.rewind().map_err(cannot_pass_state)?;
    let mut out = BufWriter::new(file);
    from.snapshot(&mut out)?;
    out.flush().and_then(|()| file.rewind()).map_err(cannot_pass_state)?;
    to.restore(&mut BufReader::new(file))
}

/// Sends a successor for each reload that changes the transforms.
pub(super) async fn watch(
    reloads: Reloads,
    mut pipeline: Pipeline,
    environment: Environment,
    successors: mpsc::UnboundedSender<Successor>,
) {
    loop {
        // It is sent before the reload is announced, so that it gets every event that follows the message.
        let send = |(next, successor)| successors.send(successor).map(|()| next).ok();
        pipeline = reloads
            .next(|next| ready(successor_of(&pipeline, next, &environment).map(|found| found.and_then(send))))
            .await;
    }
}

fn successor_of(
    pipeline: &Pipeline,
    next: Pipeline,
    environment: &Environment,
) -> Result<Option<(Pipeline, Successor)>> {
    // These decide how the input is read and the output written.
    let frame = |of: &Pipeline| {
        (of.ends.clone(), of.any_stage(|stage| stage.is_blocking), of.any_stage(|stage| stage.adds_fields))
    };
    let is_same = next.transforms_as_text() == pipeline.transforms_as_text();
    if frame(&next) != frame(pipeline) || !(environment.live || is_same) {
        return Err(Error::Failed(
            "this change needs a new start; without a journal, only the transforms of a live input can change, and not the output's format".to_owned(),
        ));
    } else if is_same {
        return Ok(None);
    }
    let chain = Chain::of(&next.stages, environment)?;
    Ok(Some((next, Successor { chain, scratch: tempfile::tempfile_in(usual_dir()).map_err(cannot_pass_state)? })))
}
