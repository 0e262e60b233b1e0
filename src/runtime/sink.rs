//! What a host implements to take events out: a [`SinkType`] reads options into [`SinkSettings`], which open a [`Sink`].

use std::any::Any;
use std::collections::VecDeque;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::PartitionId;
use super::journal::SinkId;
use crate::codec::Inputs;
use crate::error::{Error, Result};
use crate::event::{Batch, Event};
use crate::options::{Kind, Setting, Shape, Table, option};
use crate::transform::Port;

/// A `type` of `[[sinks]]`. Its first required option says where it writes, and is part of its name.
#[derive(Clone)]
pub(crate) struct SinkType {
    pub kind: Kind,
    /// Reads the sink's options, and notes each problem in the table.
    pub read: Arc<Read>,
}

type Read = dyn Fn(&Table<'_>) -> Arc<dyn SinkSettings> + Send + Sync;

const INPUT: Setting =
    option("input", Shape::Choice(&["main", "late", "errors"]), "Which output it takes").default("main");

const SIGNALS: Setting =
    option("signals", Shape::Words, "Which of the source's signals it takes: logs, metrics or traces")
        .unless_set("all");

impl SinkType {
    pub fn new(
        name: &'static str,
        help: &'static str,
        settings: &[Setting],
        read: impl Fn(&Table<'_>) -> Arc<dyn SinkSettings> + Send + Sync + 'static,
    ) -> SinkType {
        SinkType { kind: Kind::new(name, help, &[&[INPUT, SIGNALS], settings]), read: Arc::new(read) }
    }
}

/// A sink's checked options.
#[async_trait]
pub(crate) trait SinkSettings: Any + Send + Sync {
    /// The sink's path, address or topic, if it has one. The journal knows a sink by this and its type.
    fn place(&self) -> Option<String>;

    /// What tells two receivers with the same place apart, such as a topic's cluster or the headers that name a tenant. It may
    /// hold secrets.
    fn tenant(&self) -> Vec<u8> {
        Vec::new()
    }

    /// Opens the sink. That succeeds even while the receiver is down.
    async fn open(&self, feed: &Feed) -> Result<Box<dyn Sink>>;

    /// Whether its receiver can refuse events, which are then kept in `data_dir`.
    fn can_refuse(&self) -> bool {
        true
    }

    /// Whether the sinks of different outputs may write to its place.
    fn can_be_shared(&self) -> bool {
        true
    }

    /// Whether it names files that can change while the configuration stays the same.
    fn has_certificates(&self) -> bool {
        false
    }
}

/// Where a sink's events come from.
#[derive(Clone)]
pub(crate) struct Feed {
    #[allow(dead_code, reason = "only hosts behind a feature have partitions")]
    pub partition: PartitionId,
    pub port: Port,
    /// Whether a journal forgets what the sink confirms, so that this must survive a crash.
    pub is_journaled: bool,
    /// Where a sink may keep a file of its own, if there is a journal.
    #[allow(dead_code, reason = "only hosts behind a feature have partitions")]
    pub data_dir: Option<PathBuf>,
    #[allow(dead_code, reason = "only hosts behind a feature have partitions")]
    pub source_topic: Option<SourceTopic>,
    pub inputs: Arc<Inputs>,
    /// Whether a transform adds or changes fields.
    pub adds_fields: bool,
    pub ordered_by: crate::event::OrderedBy,
}

/// What a sink may know of a source that reads a topic's partitions apart.
#[derive(Clone, Copy)]
#[allow(dead_code, reason = "only hosts behind a feature have partitions")]
pub(crate) struct SourceTopic {
    pub partitions: u32,
    /// Whether no earlier run has left any state.
    pub is_first_start: bool,
}

/// Says what became of each request. It does no retrying, logging or counting of its own. It has a thread to itself, so it may block.
#[async_trait]
pub(crate) trait Sink: Send {
    /// The most that one request may weigh. A request has at least one event, whatever that weighs.
    fn capacity(&self) -> usize;

    /// Called before the events of a request are weighed, for a sink in which neighbours share something.
    fn begin_request(&mut self) {}

    /// At most what the event adds to a request, or why this sink can never take it.
    fn weigh(&mut self, event: Event<'_>) -> Result<usize, String> {
        Ok(event.bytes.len() + 1)
    }

    /// Whether it takes any event, in a request of any size. It is then given whole batches, which saves weighing each event.
    fn takes_all(&self) -> bool {
        false
    }

    /// One attempt at one request, which is never empty.
    async fn deliver(&mut self, request: &Request<'_>) -> Delivery;

    /// Follows the last request of a run that has no journal. The output is not complete if the run has failed.
    async fn close(&mut self, _is_complete: bool) -> Result<()> {
        Ok(())
    }
}

/// What became of a request: the kind of answer, and its words. What follows from each is for `runtime::retry` to say.
#[derive(Debug)]
pub(crate) enum Delivery {
    Confirmed,
    /// The receiver has taken the request, but left out this many events, and does not say which.
    Partial(usize, String),
    /// The receiver is away or busy. It may have asked for a pause.
    Unavailable(String, Duration),
    /// The answer says nothing of the events, and will stay the same until somebody mends an address or a token.
    Denied(String),
    /// The request is over a limit on the rate, which one of this size may always be. The receiver may have asked for a pause.
    Throttled(String, Duration),
    /// The receiver could not write some of it, or any. That is an outage, or an event that it can never write.
    Unwritten(String),
    /// The receiver blames the content. Its parts may be sent again.
    Invalid(String),
    /// None of it was taken, but a smaller request may be.
    TooLarge(String),
    /// For good, and none of it may be sent again, since some may have been taken.
    Rejected(String),
    /// The run cannot go on.
    Failed(Error),
}

impl Delivery {
    /// The receiver is away or busy, and has asked for no pause.
    pub fn retry(cause: String) -> Delivery {
        Delivery::Unavailable(cause, Duration::ZERO)
    }
}

/// A sink that is open, with its names.
pub(crate) struct OpenSink {
    pub id: SinkId,
    /// Its `type`.
    pub kind: &'static str,
    pub sink: Box<dyn Sink>,
}

/// Events in order, as stretches of the batches that hold them.
#[derive(Default)]
pub(crate) struct Request<'a> {
    parts: VecDeque<(&'a Batch, Range<usize>)>,
    len: usize,
}

impl<'a> Request<'a> {
    /// The events of `batches`, but for the first `skipped`.
    pub fn of(batches: impl IntoIterator<Item = &'a Batch>, mut skipped: usize) -> Request<'a> {
        let mut request = Request::default();
        for batch in batches {
            request.push(batch, skipped.min(batch.len())..batch.len());
            skipped = skipped.saturating_sub(batch.len());
        }
        request
    }

    pub fn push(&mut self, batch: &'a Batch, events: Range<usize>) {
        self.len += events.len();
        match self.parts.back_mut() {
            Some((last, known)) if std::ptr::eq(*last, batch) && known.end == events.start => known.end = events.end,
            _ => self.parts.extend((!events.is_empty()).then_some((batch, events))),
        }
    }

    /// The first stretch, which is never empty.
    pub fn first(&self) -> Option<(&'a Batch, Range<usize>)> {
        self.parts.front().cloned()
    }

    /// Takes off `count` events of the first stretch.
    pub fn advance(&mut self, count: usize) {
        self.len -= count;
        self.parts.pop_front_if(|(_, events)| {
            events.start += count;
            events.start == events.end
        });
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn events(&self) -> impl Iterator<Item = Event<'a>> + Send + '_ {
        self.parts.iter().flat_map(|(batch, events)| events.clone().map(|index| batch.event(index)))
    }

    /// The events as lines of text, if they lie in memory like that already.
    pub fn as_lines(&self) -> Option<&'a [u8]> {
        self.first().filter(|(batch, events)| events.len() == self.len && self.len == batch.len())?.0.as_lines()
    }
}
