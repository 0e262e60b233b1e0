//! What has left the transforms and waits for a sink to confirm it.
//!
//! The events of each output are numbered from the journal's first day. They wait in memory, since the log can make them again,
//! and beyond a limit in files. A checkpoint holds those in memory and names the files.

use std::collections::VecDeque;
use std::io::{self, Read, Write};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::watch;

use super::disk::{self, Disk};
use super::file::{FIRST_FRAME, FrameFile};
use super::{PORTS, Plan, section};
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put, damaged};
use crate::event::{Batch, LoadEncoding};
use crate::transform::Port;

const PREFIX: &str = "outbox-";
/// The memory limit is this many files' worth.
const FILES_IN_MEMORY: usize = 8;

/// The events numbered `first..end`.
#[derive(Clone)]
pub(super) struct Parcel {
    pub first: u64,
    pub end: u64,
    pub bytes: u64,
    /// `None` if they are in a file.
    pub batch: Option<Arc<Batch>>,
}

impl Parcel {
    fn new(first: u64, batch: Batch) -> Parcel {
        Parcel {
            first,
            end: first + batch.len() as u64,
            bytes: batch.stored_size() as u64,
            batch: Some(Arc::new(batch)),
        }
    }

    fn memory(&self) -> usize {
        self.batch.as_ref().map_or(0, |batch| batch.footprint() + size_of::<Batch>() + 2 * size_of::<Parcel>())
    }

    fn file_name(&self, port: Port) -> String {
        format!("{PREFIX}{}-{}", port.name(), self.first)
    }

    pub fn put_all(out: &mut dyn Write, parcels: &[Parcel]) -> io::Result<()> {
        out.put_len(parcels.len())?;
        parcels.iter().try_for_each(|parcel| {
            out.put_u64(parcel.first)?;
            out.put_flag(parcel.batch.is_some())?;
            match &parcel.batch {
                Some(batch) => batch.put(out),
                None => out.put_u64(parcel.end).and_then(|()| out.put_u64(parcel.bytes)),
            }
        })
    }

    pub fn get_all(from: &mut dyn Read, load: LoadEncoding) -> io::Result<Vec<Parcel>> {
        let parcels = from.get_list(|from| {
            let first = from.get_count()?;
            match from.get_flag()? {
                true => Ok(Parcel::new(first, Batch::get(from, load)?)),
                false => Ok(Parcel { first, end: from.get_count()?, bytes: from.get_count()?, batch: None }),
            }
        })?;
        let is_sound = parcels.iter().all(|parcel| parcel.first < parcel.end && parcel.bytes < 1 << 36)
            && parcels.is_sorted_by(|a, b| a.end < b.end);
        if is_sound { Ok(parcels) } else { Err(damaged("the waiting events are out of order")) }
    }
}

/// One output as a checkpoint holds it.
#[derive(Default)]
pub(super) struct StoredOutput {
    /// The number of the next event.
    pub next: u64,
    pub parcels: Vec<Parcel>,
}

#[derive(Default)]
struct Queue {
    parcels: VecDeque<Parcel>,
    next: u64,
    /// By each sink of this output.
    confirmed: Vec<u64>,
    bytes: u64,
    filed_bytes: u64,
    memory: usize,
    /// Where the last file ends, and the memory of the parcels after it.
    filed_until: u64,
    tail_memory: usize,
}

impl Queue {
    fn confirmed_by_all(&self) -> u64 {
        self.confirmed.iter().copied().min().unwrap_or(0)
    }

    fn add(&mut self, parcel: Parcel) {
        self.bytes += parcel.bytes;
        self.memory += parcel.memory();
        self.tail_memory += parcel.memory();
        if parcel.batch.is_none() {
            self.filed_bytes += parcel.bytes;
            (self.filed_until, self.tail_memory) = (parcel.end, 0);
        }
        self.parcels.push_back(parcel);
    }

    fn subtract(&mut self, parcel: &Parcel) {
        self.bytes -= parcel.bytes;
        self.memory -= parcel.memory();
        if parcel.batch.is_none() {
            self.filed_bytes -= parcel.bytes;
        }
        if parcel.end > self.filed_until {
            self.tail_memory -= parcel.memory();
        }
    }
}

/// How much waits for the slowest sinks.
#[derive(Clone, Copy, Default)]
pub(crate) struct Backlog {
    pub events: u64,
    pub bytes: u64,
    /// The part of `bytes` that is in files.
    pub filed_bytes: u64,
    /// What the rest takes in memory, which is more than it would in a checkpoint.
    pub memory: u64,
    /// For each output, the numbers of the events that wait: the first, and the one after the last.
    pub spans: [(u64, u64); PORTS.len()],
}

pub(super) struct PendingOutput {
    disk: Arc<dyn Disk>,
    pub memory_limit: usize,
    load_encoding: LoadEncoding,
    queues: Mutex<[Queue; PORTS.len()]>,
    /// Tells the sinks of an output that there is more.
    bells: [watch::Sender<()>; PORTS.len()],
}

impl PendingOutput {
    /// Takes up a checkpoint's outputs, given each sink's count. Checks the files that are still needed, and removes the others.
    pub fn open(
        disk: Arc<dyn Disk>,
        plan: &Plan,
        stored: [StoredOutput; PORTS.len()],
        confirmed: &[(Port, u64)],
    ) -> Result<PendingOutput> {
        let pending = PendingOutput {
            disk,
            memory_limit: plan.pending_memory,
            load_encoding: plan.load_encoding,
            queues: Mutex::default(),
            bells: Default::default(),
        };
        let mut needless = disk::list(&*pending.disk)?;
        needless.retain(|name| name.starts_with(PREFIX));
        for (port, stored) in PORTS.into_iter().zip(stored) {
            let confirmed = confirmed.iter().filter(|(of, _)| *of == port).map(|(_, count)| *count).collect();
            let mut queue = Queue { next: stored.next, confirmed, ..Queue::default() };
            let confirmed = queue.confirmed_by_all();
            for parcel in stored.parcels.into_iter().filter(|parcel| parcel.end > confirmed) {
                if parcel.batch.is_none() {
                    pending.load(port, &parcel)?;
                    needless.retain(|name| *name != parcel.file_name(port));
                }
                queue.add(parcel);
            }
            pending.lock()[port as usize] = queue;
        }
        needless.iter().try_for_each(|name| disk::remove(&*pending.disk, name))?;
        Ok(pending)
    }

    fn lock(&self) -> MutexGuard<'_, [Queue; PORTS.len()]> {
        self.queues.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Adds the events numbered from `first`, unless this is a replay of some that are here already, or confirmed.
    pub fn push(&self, port: Port, first: u64, mut batch: Batch) -> Result<()> {
        let end = first + batch.len() as u64;
        if batch.is_empty() || end <= self.lock()[port as usize].next {
            return Ok(());
        }
        self.make_room(port)?;
        batch.prepared = None;
        batch.tighten();
        let queue = &mut self.lock()[port as usize];
        queue.next = end;
        if end > queue.confirmed_by_all() {
            queue.add(Parcel::new(first, batch));
        }
        // Sinks are otherwise told once a step is done, so that they get one large request and not many small ones.
        if queue.memory > self.memory_limit / FILES_IN_MEMORY {
            self.bells[port as usize].send_replace(());
        }
        Ok(())
    }

    /// Beyond the memory limit, moves the newest events to a file: the oldest are about to be sent.
    fn make_room(&self, port: Port) -> Result<()> {
        let file_size = self.memory_limit / FILES_IN_MEMORY;
        let newest: Vec<Parcel> = {
            let queues = &self.lock();
            let queue = &queues[port as usize];
            if queues.iter().map(|queue| queue.memory).sum::<usize>() < self.memory_limit
                || queue.tail_memory < file_size
            {
                return Ok(());
            }
            let mut size = 0;
            let start = queue.parcels.iter().rposition(|parcel| {
                size += parcel.memory();
                size >= file_size
            });
            queue.parcels.range(start.unwrap_or(0)..).cloned().collect()
        };
        let (Some(oldest), Some(last)) = (newest.first(), newest.last()) else { return Ok(()) };
        let filed = Parcel {
            first: oldest.first,
            end: last.end,
            bytes: newest.iter().map(|parcel| parcel.bytes).sum(),
            batch: None,
        };
        let name = filed.file_name(port);
        FrameFile::create(&*self.disk, &name, |file| {
            section::write(file, |out| Parcel::put_all(out, &newest).map_err(Error::io("write waiting events")))
        })?;
        let queue = &mut self.lock()[port as usize];
        if queue.confirmed_by_all() >= filed.end {
            return disk::remove(&*self.disk, &name);
        }
        while let Some(parcel) = queue.parcels.pop_back_if(|parcel| parcel.end >= oldest.end) {
            queue.subtract(&parcel);
        }
        queue.add(filed);
        Ok(())
    }

    pub fn ring(&self) {
        for (queue, bell) in self.lock().iter().zip(&self.bells) {
            if !queue.parcels.is_empty() {
                bell.send_replace(());
            }
        }
    }

    pub fn listen(&self, port: Port) -> watch::Receiver<()> {
        self.bells[port as usize].subscribe()
    }

    /// The parcels that end after the event numbered `from`, in memory, until they make `bytes`.
    pub fn take(&self, port: Port, from: u64, bytes: u64) -> Result<Vec<Parcel>> {
        let mut found = Vec::new();
        {
            let parcels = &self.lock()[port as usize].parcels;
            let mut total = 0;
            for parcel in parcels.range(parcels.partition_point(|parcel| parcel.end <= from)..) {
                if total >= bytes {
                    break;
                }
                total += parcel.bytes;
                found.push(parcel.clone());
            }
        }
        let mut taken = Vec::with_capacity(found.len());
        for parcel in found {
            match parcel.batch {
                Some(_) => taken.push(parcel),
                None => taken.extend(self.load(port, &parcel)?.into_iter().filter(|parcel| parcel.end > from)),
            }
        }
        Ok(taken)
    }

    fn load(&self, port: Port, filed: &Parcel) -> Result<Vec<Parcel>> {
        let file = FrameFile::open(&*self.disk, &filed.file_name(port))?;
        let (parcels, _) = section::read(&file, FIRST_FRAME, |from| {
            Parcel::get_all(from, self.load_encoding).map_err(Error::io("read waiting events"))
        })?;
        let is_whole = parcels.iter().all(|parcel| parcel.batch.is_some())
            && parcels.last().is_some_and(|last| last.end == filed.end);
        if is_whole { Ok(parcels) } else { Err(file.damaged("it does not hold the events that the journal expects")) }
    }

    /// Notes that the sink with this index among its output's has durably confirmed `count` events, and frees what no sink needs.
    pub fn confirm(&self, port: Port, sink: usize, count: u64) -> Result<()> {
        self.lock()[port as usize].confirmed[sink] = count;
        self.free(port)
    }

    /// Forgets the sinks of an output from this index on.
    pub fn retire(&self, port: Port, sink: usize) -> Result<()> {
        self.lock()[port as usize].confirmed.truncate(sink);
        self.free(port)
    }

    fn free(&self, port: Port) -> Result<()> {
        let mut done = Vec::new();
        {
            let queue = &mut self.lock()[port as usize];
            let confirmed = queue.confirmed_by_all();
            while let Some(parcel) = queue.parcels.pop_front_if(|parcel| parcel.end <= confirmed) {
                queue.subtract(&parcel);
                done.push(parcel);
            }
        }
        done.iter()
            .filter(|parcel| parcel.batch.is_none())
            .try_for_each(|parcel| disk::remove(&*self.disk, &parcel.file_name(port)))
    }

    /// Moves each output's numbering past all that a sink has confirmed. Gives the new numbers.
    pub fn catch_up(&self) -> [u64; PORTS.len()] {
        self.lock().each_mut().map(|queue| {
            queue.next = queue.confirmed.iter().copied().fold(queue.next, u64::max);
            queue.next
        })
    }

    pub fn stored(&self) -> [StoredOutput; PORTS.len()] {
        self.lock()
            .each_ref()
            .map(|queue| StoredOutput { next: queue.next, parcels: queue.parcels.iter().cloned().collect() })
    }

    pub fn backlog(&self) -> Backlog {
        let queues = self.lock();
        let events =
            queues.iter().map(|queue| queue.next.saturating_sub(queue.confirmed_by_all())).fold(0, u64::saturating_add);
        Backlog {
            events,
            spans: queues.each_ref().map(|queue| (queue.confirmed_by_all(), queue.next)),
            bytes: queues.iter().map(|queue| queue.bytes).sum(),
            memory: queues.iter().map(|queue| queue.memory as u64).sum(),
            filed_bytes: queues.iter().map(|queue| queue.filed_bytes).sum(),
        }
    }
}
