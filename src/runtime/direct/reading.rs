//! A source that is running, as the direct loop sees it.

use std::collections::VecDeque;
use std::sync::{Arc, PoisonError};

use tokio::task::JoinHandle;

use crate::error::{Error, Result};
use crate::event::{BLOCK_SIZE, Batch};
use crate::runtime::intake::{Arrival, Arrivals, Sender};
use crate::runtime::metrics::Flow;
use crate::runtime::permits::BytePermits;
use crate::runtime::readers::Readers;
use crate::runtime::{Intake, Source, Stop};
use crate::transform::{Environment, Preparer};

pub(crate) struct Reading {
    /// For each partition.
    arrivals: Vec<Arrivals>,
    /// Batches of the first partition that were looked at, and come again.
    pub put_back: VecDeque<Batch>,
    readers: Arc<Readers>,
    /// `None` once it has said how it ended.
    source: Option<JoinHandle<Result<()>>>,
    flow: Arc<Flow>,
}

impl Reading {
    pub fn start(
        source: Box<dyn Source>,
        preparer: Option<Preparer>,
        flow: Arc<Flow>,
        stop: Stop,
        environment: &Environment,
    ) -> Reading {
        let partitions = source.partitions().len();
        let (readers, blocks) =
            (Readers::new(partitions, environment), if partitions == 1 { environment.cores + 14 } else { 1 });
        let intake = |_| Intake::new(BytePermits::new(BLOCK_SIZE, blocks * BLOCK_SIZE), readers.clone(), flow.clone());
        let (intakes, arrivals) = (0..partitions).map(intake).unzip();
        let mut reading = Reading { arrivals, put_back: VecDeque::new(), readers, source: None, flow };
        reading.prepare_with(preparer);
        reading.source = Some(tokio::spawn(source.run(intakes, stop)));
        reading
    }

    /// Has the batches that are read from now on parsed as they are cut.
    pub(super) fn prepare_with(&mut self, preparer: Option<Preparer>) {
        *self.readers.preparer.write().unwrap_or_else(PoisonError::into_inner) = preparer;
    }

    /// `None` at the end of the partition. It may be cancelled without loss.
    pub async fn next(&mut self, partition: usize) -> Result<Option<Batch>> {
        if let Some(batch) = self.put_back.pop_front() {
            return Ok(Some(batch));
        }
        if let Some(Arrival { batch, sender, .. }) = self.arrivals[partition].recv().await.transpose()? {
            self.flow.events.add(batch.len() as u64);
            if let Sender::Waits { answer, .. } = sender {
                answer.send(Ok(())).ok();
            }
            return Ok(Some(batch));
        }
        let Some(source) = self.source.as_mut().filter(|_| self.arrivals.iter().all(Arrivals::is_closed)) else {
            return Ok(None);
        };
        let ended = source.await.unwrap_or_else(|error| Err(Error::Failed(error.to_string())));
        self.source = None;
        ended.map(|()| None)
    }
}
