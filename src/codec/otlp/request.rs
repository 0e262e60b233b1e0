//! Requests to events, in place, and events to requests.

use super::edit::as_log;
use super::schema::{EARLIER_INSIDE, INSIDE, METRIC, Message, POINTS, REQUESTS, RESOURCES, Type};
use super::value::{MAX_DEPTH, check};
use super::{Block, NUMBER, OWN, Parts, Signal};
use crate::codec::wire::{self, Wire};
use crate::event::{Batch, Context, Contexts, Event, OrderedBy, Origin, Span};

/// A record can be two bytes, and takes more than that to hold. So their number is limited too, and that of scopes and metrics.
pub(super) const MAX_RECORDS: usize = 1_000_000;
const MAX_BLOCKS: usize = 100_000;
/// Each record may come to need a copy of its resource, scope and metric. This limits the work that one request can ask for.
const MAX_FULL_SIZE: usize = 2 << 30;
/// A block has about so many bytes of scopes and metrics, or as many as its resource has. So one held point keeps little else alive.
const BLOCK_ENTRIES: usize = 4 << 10;
/// The most that a field's tag and length take.
const FRAME: usize = 6;

/// Why a request is not taken.
#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    Malformed(String),
    TooMany(String),
}

/// The events of a request, which stay where they lie in its body.
pub(crate) fn read_request(body: Vec<u8>, signal: Signal) -> Result<Batch, Refusal> {
    read(body, signal, None)
}

/// `line` is the line of a file that the request was, if it was one.
pub(super) fn read(mut body: Vec<u8>, signal: Signal, line: Option<Event<'_>>) -> Result<Batch, Refusal> {
    let is_from_file = line.is_some();
    let share = |block: Block| {
        let context = Context::new(line.and_then(|line| line.file()).cloned(), Some(Box::new(block)));
        context.shared().unwrap_or(context)
    };
    check(&body, &REQUESTS[signal as usize], MAX_DEPTH).map_err(Refusal::Malformed)?;
    if !body.is_empty() && wire::single(&body, RESOURCES).is_none() {
        return Err(Refusal::Malformed("it has no field that OTLP knows".to_owned()));
    }
    let is_inside = |number| number == INSIDE || number == EARLIER_INSIDE;
    let without_inside = |message: &[u8]| wire::written(|out| wire::copy_except(message, is_inside, out));
    let (mut contexts, mut spans, mut indexes, mut blocks) = (Contexts::default(), Vec::new(), Vec::new(), 0);
    for resource in wire::repeated(&body, RESOURCES) {
        let mut block =
            Block { signal, is_from_file, resource: without_inside(resource), scopes: Vec::new(), entries: Vec::new() };
        let mut listed = 0;
        let inside = if wire::single(resource, INSIDE).is_some() { INSIDE } else { EARLIER_INSIDE };
        for scope in wire::repeated(resource, inside) {
            if inside == EARLIER_INSIDE {
                check(scope, scope_block(signal), MAX_DEPTH - 2).map_err(Refusal::Malformed)?;
            }
            // Each is what its records share, and the message and the field that list them.
            let metrics = wire::repeated(scope, INSIDE).filter(|_| signal == Signal::Metrics).filter_map(split_metric);
            let lists = metrics.chain((signal != Signal::Metrics).then(|| (Vec::new(), scope, INSIDE)));
            let (mut is_listed, mut bare_scope) = (false, None);
            for (metric, list, number) in
                lists.filter(|(_, list, number)| wire::repeated(list, *number).next().is_some())
            {
                let scope_size = block.scopes.last().map_or(0, Vec::len);
                if block.entries.len() == usize::from(OWN)
                    || listed > BLOCK_ENTRIES.max(block.resource.len() + 2 * scope_size)
                {
                    let next =
                        Block { resource: block.resource.clone(), scopes: Vec::new(), entries: Vec::new(), ..block };
                    contexts.push(share(std::mem::replace(&mut block, next)));
                    (is_listed, listed) = (false, 0);
                }
                if !std::mem::replace(&mut is_listed, true) {
                    let bare = bare_scope.get_or_insert_with(|| without_inside(scope));
                    listed += bare.len();
                    block.scopes.push(bare.clone());
                }
                let origin = Origin::new(NUMBER, 0).in_slot(contexts.all().len() + 1);
                for record in wire::repeated(list, number).take(MAX_RECORDS + 1 - spans.len()) {
                    // The index takes the place of the record's tag and length.
                    let start = record.as_ptr().addr() - body.as_ptr().addr() - 2;
                    spans.push(Span { start: start as u32, len: record.len() as u32 + 2, origin });
                    indexes.push(block.entries.len() as u16);
                }
                listed += metric.len() + size_of::<(usize, Vec<u8>)>();
                block.entries.push((block.scopes.len() - 1, metric));
                blocks += 1;
                if spans.len() > MAX_RECORDS || blocks > MAX_BLOCKS {
                    return Err(Refusal::TooMany(format!(
                        "it has over {MAX_RECORDS} records, or over {MAX_BLOCKS} scopes and metrics"
                    )));
                }
            }
        }
        if !block.entries.is_empty() {
            contexts.push(share(block));
        }
    }
    for (span, index) in spans.iter().zip(indexes) {
        body[span.start as usize..][..2].copy_from_slice(&index.to_le_bytes());
    }
    let batch = Batch::from_spans(body, spans, contexts);
    if !is_from_file && !batch.is_within(MAX_FULL_SIZE) {
        return Err(Refusal::TooMany(
            "its records are over 2 GiB, if each is counted with its resource and its scope".to_owned(),
        ));
    }
    Ok(batch)
}

/// The schema of a scope with its records.
fn scope_block(signal: Signal) -> &'static Message {
    [RESOURCES, INSIDE].into_iter().fold(&REQUESTS[signal as usize], |message, number| {
        match message.numbered(number).map(|member| member.kind) {
            Some(Type::Message(inner)) => inner,
            _ => message,
        }
    })
}

/// A metric without its points, and the message and the field that list those.
fn split_metric(metric: &[u8]) -> Option<(Vec<u8>, &[u8], u32)> {
    let is_data = |number| {
        METRIC.numbered(number).is_some_and(|member| matches!(member.kind, Type::Message(_)) && !member.is_repeated)
    };
    let (number, Wire::Bytes(data)) = wire::fields(metric).filter(|(number, _)| is_data(*number)).last()? else {
        return None;
    };
    let mut description = wire::written(|out| wire::copy_except(metric, is_data, out));
    wire::put_message(number, &mut description, |out| wire::copy_except(data, |number| number == POINTS, out));
    Some((description, data, POINTS))
}

fn log(record: &[u8]) -> Parts<'_> {
    Parts { signal: Signal::Logs, resource: &[], scope: &[], metric: &[], record }
}

/// Parts of one block lie in the same place, which spares comparing them.
#[inline]
fn is_same(one: &[u8], other: &[u8]) -> bool {
    std::ptr::eq(one, other) || one == other
}

/// Weighs the events of one request in turn. A resource, scope or metric counts when it differs from that of the event before.
#[derive(Default)]
pub(crate) struct Scales {
    signal: Option<Signal>,
    last: [Vec<u8>; 3],
}

impl Scales {
    /// What the event adds, or `None` if it is of another signal. An error says why it fits in no request of `limit` bytes.
    pub fn weigh(&mut self, event: Event<'_>, ordered_by: &OrderedBy, limit: usize) -> Result<Option<usize>, String> {
        let converted;
        let parts = match Parts::of(event) {
            Some(parts) => parts,
            None => {
                converted = as_log(event, ordered_by)?;
                log(&converted)
            }
        };
        let (shared, mut added) = ([parts.resource, parts.scope, parts.metric], parts.record.len() + FRAME);
        if added + shared.iter().map(|part| part.len() + 2 * FRAME).sum::<usize>() > limit {
            return Err(format!("it is over max_request_size ({limit} bytes); raise that, if the receiver takes more"));
        }
        let mut is_new = self.signal.is_none();
        for (part, last) in shared.into_iter().zip(&mut self.last) {
            is_new |= part != last;
            if is_new {
                added += part.len() + 2 * FRAME;
                part.clone_into(last);
            }
        }
        Ok((*self.signal.get_or_insert(parts.signal) == parts.signal).then_some(added))
    }
}

/// One request, for events of one signal that can be weighed. Neighbours that share a resource, a scope or a metric go under one.
pub(crate) fn write_request<'a>(events: impl Iterator<Item = Event<'a>>, ordered_by: &OrderedBy) -> (Signal, Vec<u8>) {
    let events: Vec<Result<Parts<'_>, Vec<u8>>> =
        events.map(|event| Parts::of(event).ok_or_else(|| as_log(event, ordered_by).unwrap_or_default())).collect();
    let all: Vec<Parts<'_>> =
        events.iter().map(|event| event.as_ref().map_or_else(|record| log(record), |parts| *parts)).collect();
    let mut out = Vec::with_capacity(all.iter().map(|parts| parts.record.len() + FRAME).sum());
    for of_resource in all.chunk_by(|a, b| is_same(a.resource, b.resource)) {
        wire::put_message(RESOURCES, &mut out, |out| {
            out.extend_from_slice(of_resource[0].resource);
            for of_scope in of_resource.chunk_by(|a, b| is_same(a.scope, b.scope)) {
                wire::put_message(INSIDE, out, |out| write_scope(of_scope, out));
            }
        });
    }
    (all.first().map_or(Signal::Logs, |first| first.signal), out)
}

fn write_scope(records: &[Parts<'_>], out: &mut Vec<u8>) {
    out.extend_from_slice(records[0].scope);
    for of_metric in records.chunk_by(|a, b| is_same(a.metric, b.metric)) {
        let Some((kind, _, data)) = of_metric[0].data() else {
            of_metric.iter().for_each(|parts| wire::put_bytes(INSIDE, parts.record, out));
            continue;
        };
        wire::put_message(INSIDE, out, |out| {
            wire::copy_except(of_metric[0].metric, |number| number == kind.number, out);
            wire::put_message(kind.number, out, |out| {
                of_metric.iter().for_each(|parts| wire::put_bytes(POINTS, parts.record, out));
                out.extend_from_slice(data);
            });
        });
    }
}
