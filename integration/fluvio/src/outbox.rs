//! Released records, cut into answers that the broker will pass on.

use std::collections::VecDeque;
use std::mem;

use streamsort::{Batch, Error, Output, Port, Result, async_trait};

use crate::protocol::Answer;
use crate::wire::{COUNT_SIZE, WireRecord};

/// Half of what a broker lets a module have.
const MAX_WAITING: usize = 512 << 20;

/// After an answer over the consumer's `max_bytes` the broker skips the rest of the backlog. So each call returns one
/// answer within that size, and the others wait for the calls that follow.
pub struct Outbox {
    max_bytes: usize,
    full: VecDeque<Answer>,
    waiting: usize,
    open: Answer,
}

impl Outbox {
    pub fn new(max_bytes: usize) -> Outbox {
        Outbox { max_bytes, full: VecDeque::new(), waiting: 0, open: Answer::reusing(Vec::new()) }
    }

    /// The oldest answer, which may be empty. `spare` is memory to write a later one in.
    pub fn take(&mut self, spare: Vec<u8>) -> Answer {
        let oldest = self.full.pop_front().inspect(|answer| self.waiting -= answer.size());
        oldest.unwrap_or_else(|| mem::replace(&mut self.open, Answer::reusing(spare)))
    }

    /// How many more calls it takes to return everything.
    pub fn answers_waiting(&self) -> usize {
        self.full.len() + usize::from(!self.open.is_empty())
    }

    fn make_room(&mut self, size: usize) -> Result<()> {
        let max_bytes = self.max_bytes;
        let advice = "raise `max_bytes` for both the module and the consumer";
        if COUNT_SIZE + size > max_bytes {
            return Err(Error::Failed(format!("a record of about {size} bytes does not fit in {max_bytes}; {advice}")));
        }
        if self.waiting > MAX_WAITING {
            return Err(Error::Failed(format!(
                "{}M of records are waiting to leave, because batches come in larger than {max_bytes} bytes; {advice}",
                MAX_WAITING >> 20
            )));
        }
        self.waiting += self.open.size();
        self.full.push_back(mem::replace(&mut self.open, Answer::reusing(Vec::with_capacity(max_bytes + 1))));
        Ok(())
    }
}

#[async_trait]
impl Output for Outbox {
    /// Only the main port is in use: a config that routes needs sinks, and is refused.
    async fn send(&mut self, _: Port, events: Batch) -> Result<()> {
        for event in events.iter() {
            let text = event.text();
            // The broker gives a module's records no time, whatever is written here.
            let entry = WireRecord { time_delta: 0, key: event.record().and_then(|record| record.key), value: &text };
            if self.open.size() + entry.size() > self.max_bytes {
                self.make_room(entry.size())?;
            }
            self.open.push(entry);
        }
        Ok(())
    }
}
