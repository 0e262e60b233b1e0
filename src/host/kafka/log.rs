//! One partition of a group: its input, and a transactional producer for its outputs and its state.
//!
//! The producer's `transactional.id` belongs to the partition and not to the worker. So a claim shuts out the last owner and
//! aborts its transaction at once, whatever that owner or the group believes.

use std::cell::Cell;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::error::{KafkaError, KafkaResult, RDKafkaErrorCode as Code};
use rdkafka::producer::Producer;
use rdkafka::{Message, Offset};

use super::brokers::Brokers;
use super::client::{BROKER_TIMEOUT, cause, lock};
use super::input::{Assignment, Input};
use super::membership::Progress;
use super::reader::{self, Fetched, Reader};
use super::refusals::{self, Refusal, Refusals, Verdict};
use super::writer::{BATCH_FRAMING, Destination, Outgoing, Unwritten, Writer};
use crate::error::{Error, Result};
use crate::event::{Batch, Event};
use crate::runtime::grouped::{Attempt, Entries, Log, LogError, Reading};
use crate::runtime::metrics::Flow;
use crate::time::{RateLimit, wall_clock};
use crate::transform::{ErrorRecord, Port};

/// A checkpoint, or all that one step gives, must be written in this time. A broker allows 15 minutes by default.
const TRANSACTION_TIMEOUT_MS: &str = "600000";

/// What all partitions of a worker share.
pub(super) struct Shared {
    /// The brokers and options of the producers.
    pub producers: Brokers,
    pub state: String,
    /// The most bytes that the state topic takes at once.
    pub state_limit: usize,
    /// How many partitions the state had at the start.
    pub partitions: u32,
    pub progress: Progress,
}

/// What a partition has beside its log, from one claim to the next.
#[derive(Clone)]
pub(super) struct Claim {
    pub partition: u32,
    pub assignment: Assignment,
    pub outputs: Arc<[(Port, Destination)]>,
    pub refusals: Arc<Mutex<Refusals>>,
    pub flow: Arc<Flow>,
}

pub(super) struct KafkaLog {
    shared: Arc<Shared>,
    claim: Claim,
    input: Option<Input>,
    writer: Writer,
    is_in_transaction: bool,
    /// The topics that the producer has looked up.
    met: Vec<String>,
    /// The part of a refused batch that the last record was sent in.
    suspect_part: Cell<Option<usize>>,
    /// How many records the transaction has sent to the errors output for a refusal, and the words for the last.
    diverted: (u64, String),
    warnings: RateLimit,
}

impl KafkaLog {
    pub fn claim(shared: Arc<Shared>, claim: Claim) -> Attempt<KafkaLog> {
        let id = format!("{}-{}", shared.state, claim.partition);
        let settings = [("transactional.id", &id[..]), ("transaction.timeout.ms", TRANSACTION_TIMEOUT_MS)];
        let own_limits = [shared.state_limit, lock(&claim.refusals).batch_size + BATCH_FRAMING];
        let limits: Vec<usize> = claim.outputs.iter().map(|(_, to)| to.output.limit).chain(own_limits).collect();
        let writer = Writer::new(&shared.producers, Some(claim.partition), shared.partitions, &limits, &settings)?;
        let (diverted, warnings) = (Default::default(), RateLimit::new(3, BROKER_TIMEOUT));
        let log = KafkaLog {
            shared,
            claim,
            input: None,
            writer,
            is_in_transaction: false,
            met: Vec::new(),
            suspect_part: Cell::default(),
            diverted,
            warnings,
        };
        log.check(log.writer.producer.init_transactions(BROKER_TIMEOUT / 3)).map(|()| log)
    }

    /// Comes before each write to `topic`.
    fn begin(&mut self, topic: &str) -> Attempt<()> {
        // A producer that meets a topic in a transaction looks it up only at its next timer. It then keeps memory for each of the topic's
        // partitions, so this waits until it is needed.
        if !self.met.iter().any(|met| met == topic) {
            let found = self.writer.producer.client().fetch_metadata(Some(topic), BROKER_TIMEOUT / 6);
            found.map_err(|error| LogError::Passing(format!("cannot look up topic `{topic}`: {}", cause(&error))))?;
            self.met.push(topic.to_owned());
        }
        if !std::mem::replace(&mut self.is_in_transaction, true) {
            self.check(self.writer.producer.begin_transaction())?;
        }
        Ok(())
    }

    fn check(&self, outcome: KafkaResult<()>) -> Attempt<()> {
        let Err(KafkaError::Transaction(error)) = &outcome else { return self.written(self.writer.check(outcome)) };
        let fix = match error.code() {
            Code::TransactionalIdAuthorizationFailed
            | Code::TopicAuthorizationFailed
            | Code::ClusterAuthorizationFailed => "allow it in the cluster's ACLs",
            Code::InvalidTransactionTimeout => "lower transaction.timeout.ms in `librdkafka_options`",
            _ => return self.written(self.writer.check(outcome)),
        };
        Err(Error::Failed(format!("Kafka refuses a transaction: {}; {fix}", error.string())).into())
    }

    fn written(&self, outcome: Result<(), Unwritten>) -> Attempt<()> {
        outcome.map_err(|unwritten| match unwritten {
            Unwritten::Waiting(cause) | Unwritten::Failed(cause) => LogError::Passing(cause),
            Unwritten::Refused(cause) => {
                let (undelivered, _) = self.writer.undelivered();
                if undelivered.iter().any(|own| own.topic == self.shared.state && super::writer::refusal(own).is_some())
                {
                    return LogError::HeldUp(cause);
                }
                let refusals = &mut lock(&self.claim.refusals);
                self.claim.outputs.iter().for_each(|(_, to)| refusals.learn(to, &undelivered, self.writer.batch_size));
                LogError::Refused
            }
        })
    }

    /// Sends an event, unless its output has refused it before.
    fn offer(&self, to: &Destination, event: Event<'_>, part: usize) -> Attempt<Option<Refusal>> {
        let tag = refusals::tag(&to.topic, event).wrapping_add(part);
        let verdict = lock(&self.claim.refusals).judge(to, tag, event);
        let suspect_part = match verdict {
            Verdict::Refused(refusal) => return Ok(Some(refusal)),
            Verdict::Send(part) => part,
        };
        if self.suspect_part.replace(suspect_part) != suspect_part {
            self.written(self.writer.flush(BROKER_TIMEOUT))?;
        }
        self.written(self.writer.send(to, event, tag, BROKER_TIMEOUT)).map(|()| None)
    }

    /// Sends an event that the output `port` refuses to the errors output, in parts if it is too large for that too.
    #[cold]
    fn divert(&mut self, port: Port, event: Event<'_>, refusal: &Refusal) -> Attempt<()> {
        let hold_up = |cause: &str, more: &str| {
            lock(&self.claim.refusals).try_again();
            Err(LogError::HeldUp(format!("{}: {cause}{more}", event.place())))
        };
        let mut errors = self.claim.outputs.iter().filter(|(own, _)| *own == Port::Errors).peekable();
        if errors.peek().is_none() {
            return hold_up(&refusal.cause, ", or add a sink with input = \"errors\"");
        } else if port == Port::Errors && !refusal.is_too_large {
            return hold_up(&refusal.cause, "");
        }
        let error =
            ErrorRecord { category: "delivery", code: "refused", message: &refusal.cause, ..Default::default() };
        let (whole, wall) = (error.of(event, wall_clock()), wall_clock());
        for (_, to) in errors {
            let fits = port != Port::Errors && Writer::weigh(whole.as_event()) + BATCH_FRAMING <= to.output.limit;
            let parts = if fits { vec![whole.clone()] } else { error.in_parts(event, wall, to.output.limit / 2) };
            for (part, number) in parts.iter().zip(1..) {
                if let Some(again) = self.offer(to, part.as_event(), number)? {
                    return hold_up(&again.cause, "");
                }
            }
        }
        self.diverted = (self.diverted.0 + 1, format!("{}: {}", event.place(), refusal.cause));
        Ok(())
    }

    fn input(&mut self) -> Attempt<&mut Input> {
        Ok(self
            .input
            .as_mut()
            .ok_or_else(|| Error::Failed("the input was read before it was opened, which is a bug".to_owned()))?)
    }
}

impl Log for KafkaLog {
    fn place(&self) -> String {
        format!("the state in partition {} of topic `{}`", self.claim.partition, self.shared.state)
    }

    fn seek(&mut self, position: Option<&[u8]>) -> Attempt<()> {
        // A partition can have only one reader.
        self.input = None;
        self.input = Some(Input::open(&self.claim.assignment, position, &self.claim.flow)?);
        Ok(())
    }

    fn position(&self) -> Vec<u8> {
        self.input.as_ref().map_or(Vec::new(), |input| input.to_bytes(true))
    }

    fn read(&mut self, wait: Duration) -> Attempt<Reading> {
        let input = self.input()?;
        let batch = input.read(wait)?;
        Ok(match batch.is_empty() {
            false => Reading::Events { receipt: input.receipt(&batch).map_err(Error::io("encode a step"))?, batch },
            true if input.is_quiet() => Reading::Quiet,
            true => Reading::OutOfTouch,
        })
    }

    fn read_again(&mut self, receipt: &[u8]) -> Attempt<Option<Batch>> {
        self.input()?.read_again(receipt)
    }

    fn send(&mut self, port: Port, batch: &Batch) -> Attempt<u64> {
        let (outputs, before) = (self.claim.outputs.clone(), self.diverted.0);
        outputs.iter().try_for_each(|(_, to)| self.begin(&to.topic))?;
        for event in batch.iter() {
            for (_, to) in outputs.iter().filter(|(own, _)| *own == port) {
                if let Some(refusal) = self.offer(to, event, 0)? {
                    self.divert(port, event, &refusal)?;
                }
            }
        }
        Ok(self.diverted.0 - before)
    }

    fn put(&mut self, key: &str, entry: &[u8]) -> Attempt<()> {
        self.begin(&self.shared.clone().state)?;
        let record = Outgoing::with_opaque_to(&self.shared.state, 0).partition(self.claim.partition as i32);
        self.written(self.writer.enqueue(record.key(key.as_bytes()).payload(entry), BROKER_TIMEOUT))
    }

    fn commit(&mut self) -> Attempt<()> {
        self.written(self.writer.flush(BROKER_TIMEOUT))?;
        self.check(self.writer.producer.commit_transaction(BROKER_TIMEOUT))?;
        self.is_in_transaction = false;
        if let Some(input) = &self.input {
            lock(&self.shared.progress).extend(input.position.offsets());
            lock(&self.claim.refusals).forget_old();
        }
        if let (count @ 1.., last) = std::mem::take(&mut self.diverted) {
            self.claim.flow.errors.add(count);
            let others = if count > 1 { format!(", as were {} before it", count - 1) } else { String::new() };
            self.warnings.warn(|| format!("{last}; it was sent to the errors output{others}"));
        }
        Ok(())
    }

    fn state_offsets(&mut self) -> Attempt<Range<u64>> {
        let offsets =
            reader::offsets(&self.claim.assignment.fetcher.consumer, &self.shared.state, self.claim.partition)?;
        Ok(offsets.start as u64..offsets.end as u64)
    }

    fn entries(&mut self, from: Option<u64>) -> Attempt<Entries> {
        let from = from.map_or(Offset::Beginning, |offset| Offset::Offset(offset as i64));
        let (reader, place) = (
            Reader::open(&self.claim.assignment.fetcher.consumer, &self.shared.state, self.claim.partition, from)?,
            self.place(),
        );
        let next = move || loop {
            let mut entry = (0, Vec::new());
            match reader.fetch(BROKER_TIMEOUT, |record| {
                entry = (record.offset() as u64, record.payload().unwrap_or_default().to_vec())
            })? {
                Fetched::Record => return Ok(entry),
                Fetched::End => {}
                Fetched::Nothing => return Err(LogError::Passing(format!("{place} gives no entries"))),
                Fetched::OutOfRange => return Err(LogError::Passing(format!("{place} was trimmed while it was read"))),
            }
        };
        Ok(Box::new(std::iter::repeat_with(next)))
    }

    fn trim(&mut self, before: u64) {
        let (cluster, state) = (self.claim.assignment.fetcher.cluster.clone(), self.shared.state.clone());
        let partition = self.claim.partition;
        tokio::spawn(async move {
            if let Err(error) = cluster.trim(&state, partition, before as i64).await {
                tracing::debug!("topic `{state}` is left to compaction: {}", cause(&error));
            }
        });
    }
}
