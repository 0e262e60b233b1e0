//! Sending again what was kept as undeliverable.

use std::io::Write;
use std::sync::Arc;

use super::data_dir::DataDir;
use super::journal::undeliverable::{self, Kept};
use super::journal::{self, Disk};
use super::metrics::Flow;
use super::retry::RetryingSink;
use super::sink::OpenSink;
use super::{PartitionId, Pipeline, Request};
use crate::error::{Error, Result};
use crate::event::LoadEncoding;

/// Sends all that `data_dir` holds, and says how that went.
pub(crate) async fn send(pipeline: &Pipeline) -> Result<()> {
    let path = pipeline.data_dir()?;
    path.metadata().map_err(Error::io(format!("read {}", path.display())))?;
    let (data_dir, flow) = (DataDir::lock(path)?, Arc::<Flow>::default());
    for (partition, disk) in partitions(&data_dir)? {
        let sinks = pipeline.open_sinks(partition, &Arc::default(), None, true).await?;
        send_partition(&disk, sinks, &flow, pipeline.load_encoding).await?;
    }
    match (flow.events.get(), flow.discarded.get()) {
        (0, 0) => tracing::info!("{} holds no undeliverable events", path.display()),
        (sent, 0) => tracing::info!("events sent: {sent}; none are left"),
        (sent, refused) => {
            return Err(Error::Failed(format!(
                "events sent: {sent}; refused again and still kept: {refused}; --print shows them"
            )));
        }
    }
    Ok(())
}

/// Sends each file of a partition to the sink that refused it, or else to the only one on the same output, and then removes the file.
/// Among several it does not guess, since they may be different tenants'. What is refused again goes to a new file. `flow` counts both.
pub(super) async fn send_partition(
    disk: &Arc<dyn Disk>,
    sinks: Vec<OpenSink>,
    flow: &Arc<Flow>,
    load_encoding: LoadEncoding,
) -> Result<()> {
    let sink =
        |open: OpenSink| (open.id.clone(), RetryingSink::new(open, Some(disk.clone()), flow.clone()).for_suspects());
    let mut sinks: Vec<_> = sinks.into_iter().map(sink).collect();
    let mut stranded = Ok(());
    for name in undeliverable::list(&**disk)? {
        let mut kept = Kept::open(&**disk, &name)?;
        let mut candidates: Vec<_> = sinks.iter_mut().filter(|(id, _)| id.port == kept.sink.port).collect();
        if candidates.iter().any(|(id, _)| undeliverable::is_of(&name, id)) {
            candidates.retain(|(id, _)| undeliverable::is_of(&name, id));
        }
        let [(_, sink)] = &mut candidates[..] else {
            let (output, refuser) = (kept.sink.port.name(), &kept.sink.name);
            let fix = match candidates.len() {
                0 => format!("; add a [[sinks]] table with input = \"{output}\""),
                _ => format!(
                    " for {refuser}, which is none of its sinks now; resend with a copy of the configuration in which that \
                     output has only the sink that should get them"
                ),
            };
            stranded = Err(Error::Failed(format!("{} holds events of the {output} output{fix}", disk.place(&name))));
            continue;
        };
        while let Some(batch) = kept.next_batch(load_encoding)? {
            let mut done = 0;
            while done < batch.len() {
                done += sink.send(Request::of([&batch], done), std::future::pending()).await?;
            }
        }
        journal::remove(&**disk, &name)?;
    }
    stranded
}

/// The partitions that have undeliverable events.
fn partitions(data_dir: &DataDir) -> Result<Vec<(PartitionId, Arc<dyn Disk>)>> {
    let mut found = Vec::new();
    for partition in data_dir.partitions()? {
        let disk = data_dir.partition(partition)?;
        if !undeliverable::list(&*disk)?.is_empty() {
            found.push((partition, disk));
        }
    }
    Ok(found)
}

/// Writes the undeliverable events as lines of JSON, and leaves them where they are.
pub(crate) fn print(pipeline: &Pipeline, out: &mut dyn Write) -> Result<()> {
    for (_, disk) in partitions(&DataDir::unlocked(pipeline.data_dir()?))? {
        for name in undeliverable::list(&*disk)? {
            let mut kept = Kept::open(&*disk, &name)?;
            while let Some(batch) = kept.next_batch(pipeline.load_encoding)? {
                let written =
                    batch.iter().try_for_each(|event| out.write_all(&event.json()).and_then(|()| out.write_all(b"\n")));
                written.map_err(Error::io("write standard output"))?;
            }
        }
    }
    out.flush().map_err(Error::io("write standard output"))
}
