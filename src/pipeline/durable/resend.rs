//! Sending again what was kept as undeliverable.

use std::io::Write;
use std::sync::Arc;

use super::{DataDir, Outlet, PartitionId};
use crate::error::{Error, Result};
use crate::pipeline::delivery::RetryingSink;
use crate::pipeline::journal::undeliverable::{self, DeadLetterWriter, Kept};
use crate::pipeline::journal::{self, Disk};
use crate::pipeline::metrics::Flow;

/// Sends each file of a partition to the sink that refused it, or else to the first on the same output, and then removes the file.
/// What is refused again goes to a new file. `flow` counts both.
pub(crate) async fn send(disk: &Arc<dyn Disk>, outlets: Vec<Outlet>, flow: &Arc<Flow>) -> Result<()> {
    let sink = |Outlet { id, sink, .. }| {
        (
            id.clone(),
            RetryingSink::new(sink, id.name.clone(), Some(DeadLetterWriter::new(disk.clone(), id)), flow.clone())
                .for_suspects(),
        )
    };
    let mut sinks: Vec<_> = outlets.into_iter().map(sink).collect();
    let mut stranded = Ok(());
    for name in undeliverable::list(&**disk)? {
        let mut kept = Kept::open(&**disk, &name)?;
        let same_output = sinks.iter_mut().filter(|(id, _)| id.port == kept.sink.port);
        let Some((_, sink)) = same_output.min_by_key(|(id, _)| !undeliverable::is_of(&name, id)) else {
            let output = kept.sink.port.name();
            stranded = Err(Error::Failed(format!(
                "{} holds events of the {output} output; add a [[sinks]] table with input = \"{output}\"",
                disk.place(&name)
            )));
            continue;
        };
        while let Some(batch) = kept.next_batch()? {
            let mut done = 0;
            while done < batch.len() {
                done += sink.send((done..batch.len()).map(|index| batch.event(index)), std::future::pending()).await?;
            }
        }
        journal::remove(&**disk, &name)?;
    }
    stranded
}

/// The partitions that have undeliverable events.
pub(crate) fn partitions(data_dir: &DataDir) -> Result<Vec<(PartitionId, Arc<dyn Disk>)>> {
    let mut found = Vec::new();
    for partition in data_dir.partitions()? {
        let disk = data_dir.partition(partition)?;
        if !undeliverable::list(&*disk)?.is_empty() {
            found.push((partition, disk));
        }
    }
    Ok(found)
}

/// Writes a partition's undeliverable events as lines, and leaves them where they are.
pub(crate) fn print(disk: &dyn Disk, out: &mut dyn Write) -> Result<()> {
    for name in undeliverable::list(disk)? {
        let mut kept = Kept::open(disk, &name)?;
        while let Some(batch) = kept.next_batch()? {
            let written =
                batch.iter().try_for_each(|event| out.write_all(&event.text()).and_then(|()| out.write_all(b"\n")));
            written.map_err(Error::io("write standard output"))?;
        }
    }
    out.flush().map_err(Error::io("write standard output"))
}
