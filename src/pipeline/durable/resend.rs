//! Sending again what was kept as undeliverable.

use std::io::Write;
use std::sync::Arc;

use super::{DataDir, LaneId, Outlet};
use crate::error::{Error, Result};
use crate::pipeline::delivery::Courier;
use crate::pipeline::journal::undeliverable::{self, Keeper, Kept};
use crate::pipeline::journal::{self, Disk};
use crate::pipeline::metrics::Flow;

/// Sends each file of a lane to the sink that refused it, or else to the first on the same output, and then removes the file.
/// What is refused again goes to a new file. `flow` counts both.
pub(crate) async fn send(disk: &Arc<dyn Disk>, outlets: Vec<Outlet>, flow: &Arc<Flow>) -> Result<()> {
    let courier = |Outlet { id, sink, .. }| {
        (
            id.clone(),
            Courier::new(sink, id.name.clone(), Some(Keeper::new(disk.clone(), id)), flow.clone()).for_suspects(),
        )
    };
    let mut couriers: Vec<_> = outlets.into_iter().map(courier).collect();
    let mut stranded = Ok(());
    for name in undeliverable::list(&**disk)? {
        let mut kept = Kept::open(&**disk, &name)?;
        let same_output = couriers.iter_mut().filter(|(id, _)| id.port == kept.sink.port);
        let Some((_, courier)) = same_output.min_by_key(|(id, _)| !undeliverable::is_of(&name, id)) else {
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
                done +=
                    courier.carry((done..batch.len()).map(|index| batch.event(index)), std::future::pending()).await?;
            }
        }
        journal::remove(&**disk, &name)?;
    }
    stranded
}

/// The lanes that have undeliverable events.
pub(crate) fn lanes(data_dir: &DataDir) -> Result<Vec<(LaneId, Arc<dyn Disk>)>> {
    let mut found = Vec::new();
    for lane in data_dir.lanes()? {
        let disk = data_dir.lane(lane)?;
        if !undeliverable::list(&*disk)?.is_empty() {
            found.push((lane, disk));
        }
    }
    Ok(found)
}

/// Writes a lane's undeliverable events as lines, and leaves them where they are.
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
