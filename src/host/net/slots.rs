//! Keeps the number of connections below the limit on descriptors, so that senders can never starve the journal of files.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};
use std::task::Waker;
use std::time::{Duration, Instant};

use futures_util::task::AtomicWaker;

use crate::runtime::Connection;

/// Each connection takes memory too.
const MOST: usize = 16_384;
/// A connection is never turned out this soon after it came or sent a request.
const LEAST_IDLE: Duration = Duration::from_secs(1);

/// One connection's place.
pub(crate) struct Slot {
    pub connection: Connection,
    /// Set by the first request for events, so that a health probe does not count as a sender.
    has_sent: AtomicBool,
    last_used: Mutex<Instant>,
    is_evicted: AtomicBool,
    reader: AtomicWaker,
}

impl Slot {
    pub fn note_request(&self) {
        self.has_sent.store(true, Ordering::Relaxed);
        *lock(&self.last_used) = Instant::now();
    }

    /// Whether the connection must close. If not, `reader` is woken when it must.
    pub fn is_evicted(&self, reader: &Waker) -> bool {
        self.reader.register(reader);
        self.is_evicted.load(Ordering::Acquire)
    }
}

pub(crate) struct Slots {
    pub limit: usize,
    /// Those that have ended are swept out at the limit.
    taken: Mutex<Vec<Weak<Slot>>>,
}

impl Slots {
    pub fn new(limit: usize) -> Slots {
        Slots { limit: limit.min(MOST), taken: Mutex::default() }
    }

    /// If none is free, turns out the connection that has been idle longest, and one that never sent events before any that did.
    pub fn take(&self, peer: SocketAddr) -> Option<Arc<Slot>> {
        let mut taken = lock(&self.taken);
        if taken.len() >= self.limit {
            taken.retain(|slot| slot.strong_count() > 0);
        }
        if taken.len() < self.limit {
            let slot = Arc::new(Slot {
                connection: Connection::to(peer),
                has_sent: AtomicBool::new(false),
                last_used: Mutex::new(Instant::now()),
                is_evicted: AtomicBool::new(false),
                reader: AtomicWaker::new(),
            });
            taken.push(Arc::downgrade(&slot));
            return Some(slot);
        }
        let slots = taken.iter().filter_map(Weak::upgrade).filter(|slot| !slot.is_evicted.load(Ordering::Acquire));
        let idlest = slots.min_by_key(|slot| (slot.has_sent.load(Ordering::Relaxed), *lock(&slot.last_used)));
        if let Some(slot) = idlest.filter(|slot| lock(&slot.last_used).elapsed() >= LEAST_IDLE) {
            slot.is_evicted.store(true, Ordering::Release);
            slot.reader.wake();
        }
        None
    }
}

fn lock<T>(value: &Mutex<T>) -> MutexGuard<'_, T> {
    value.lock().unwrap_or_else(PoisonError::into_inner)
}
