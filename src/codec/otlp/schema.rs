//! The messages of OTLP, as far as they are known here. A field that is not listed is kept, and has no name.

use std::fmt;

/// How a field's value is written, and what it means.
#[derive(Clone, Copy, Debug)]
pub(super) enum Type {
    Text,
    /// Bytes that JSON has in base64.
    Bytes,
    /// Bytes that JSON has in hex.
    Id,
    Bool,
    /// A varint of 32 bits: a count, flags or an enum.
    Small,
    /// A signed varint of 32 bits, in zigzag.
    Zigzag,
    Signed,
    Unsigned,
    Fixed32,
    /// A count, or nanoseconds since the epoch.
    Fixed64,
    SignedFixed64,
    Double,
    Message(&'static Message),
}

#[derive(Debug)]
pub(super) struct Member {
    pub number: u32,
    pub name: &'static str,
    pub kind: Type,
    pub is_repeated: bool,
}

pub(super) struct Message(pub &'static [Member]);

/// Values nest without end, so only the names are shown.
impl fmt::Debug for Message {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_list().entries(self.0.iter().map(|member| member.name)).finish()
    }
}

impl Message {
    #[inline]
    pub fn numbered(&self, number: u32) -> Option<&'static Member> {
        self.0.iter().find(|member| member.number == number)
    }

    #[inline]
    pub fn named(&self, name: &[u8]) -> Option<&'static Member> {
        self.0.iter().find(|member| member.name.as_bytes() == name)
    }
}

impl Member {
    /// Whether a request's records are inside it.
    pub fn leads_to_records(&self) -> bool {
        const LISTS: [&str; 4] = ["log_records", "spans", "metrics", "data_points"];
        const KINDS: [&str; 5] = ["gauge", "sum", "histogram", "exponential_histogram", "summary"];
        let is_block = self.name.starts_with("resource_") || self.name.starts_with("scope_");
        matches!(self.kind, Type::Message(_)) && (is_block || LISTS.contains(&self.name) || KINDS.contains(&self.name))
    }
}

impl Type {
    pub fn is(self, message: &Message) -> bool {
        matches!(self, Type::Message(own) if std::ptr::eq(own, message))
    }
}

const fn one(number: u32, name: &'static str, kind: Type) -> Member {
    Member { number, name, kind, is_repeated: false }
}

const fn many(number: u32, name: &'static str, kind: Type) -> Member {
    Member { number, name, kind, is_repeated: true }
}

const fn attributes(number: u32) -> Member {
    many(number, "attributes", Type::Message(&ATTRIBUTE))
}

const fn dropped(number: u32) -> Member {
    one(number, "dropped_attributes_count", Type::Small)
}

/// In a request, and in each block, the number of the field that lists what is inside.
pub(super) const RESOURCES: u32 = 1;
pub(super) const INSIDE: u32 = 2;
/// The number under which senders of OTLP 0.15 to 0.18 may list a resource's scopes.
pub(super) const EARLIER_INSIDE: u32 = 1000;
/// In a block, the number of its resource or scope.
pub(super) const OWNER: u32 = 1;
/// In a gauge, a sum or the like, the number of its points.
pub(super) const POINTS: u32 = 1;

pub(super) static ANY: Message = Message(&[
    one(1, "string_value", Type::Text),
    one(2, "bool_value", Type::Bool),
    one(3, "int_value", Type::Signed),
    one(4, "double_value", Type::Double),
    one(5, "array_value", Type::Message(&ARRAY)),
    one(6, "kvlist_value", Type::Message(&MAP)),
    one(7, "bytes_value", Type::Bytes),
]);
pub(super) static ARRAY: Message = Message(&[many(1, "values", Type::Message(&ANY))]);
pub(super) static MAP: Message = Message(&[many(1, "values", Type::Message(&ATTRIBUTE))]);
pub(super) static ATTRIBUTE: Message = Message(&[one(1, "key", Type::Text), one(2, "value", Type::Message(&ANY))]);

static ENTITY: Message = Message(&[
    one(1, "schema_url", Type::Text),
    one(2, "type", Type::Text),
    many(3, "id_keys", Type::Text),
    many(4, "description_keys", Type::Text),
]);
pub(super) static RESOURCE: Message =
    Message(&[attributes(1), dropped(2), many(3, "entity_refs", Type::Message(&ENTITY))]);
pub(super) static SCOPE: Message =
    Message(&[one(1, "name", Type::Text), one(2, "version", Type::Text), attributes(3), dropped(4)]);

pub(super) static LOG: Message = Message(&[
    one(1, "time_unix_nano", Type::Fixed64),
    one(11, "observed_time_unix_nano", Type::Fixed64),
    one(2, "severity_number", Type::Small),
    one(3, "severity_text", Type::Text),
    one(5, "body", Type::Message(&ANY)),
    attributes(6),
    dropped(7),
    one(8, "flags", Type::Fixed32),
    one(9, "trace_id", Type::Id),
    one(10, "span_id", Type::Id),
    one(12, "event_name", Type::Text),
]);

static SPAN_EVENT: Message =
    Message(&[one(1, "time_unix_nano", Type::Fixed64), one(2, "name", Type::Text), attributes(3), dropped(4)]);
static LINK: Message = Message(&[
    one(1, "trace_id", Type::Id),
    one(2, "span_id", Type::Id),
    one(3, "trace_state", Type::Text),
    attributes(4),
    dropped(5),
    one(6, "flags", Type::Fixed32),
]);
static STATUS: Message = Message(&[one(2, "message", Type::Text), one(3, "code", Type::Small)]);
pub(super) static SPAN: Message = Message(&[
    one(1, "trace_id", Type::Id),
    one(2, "span_id", Type::Id),
    one(3, "trace_state", Type::Text),
    one(4, "parent_span_id", Type::Id),
    one(5, "name", Type::Text),
    one(6, "kind", Type::Small),
    one(7, "start_time_unix_nano", Type::Fixed64),
    one(8, "end_time_unix_nano", Type::Fixed64),
    attributes(9),
    dropped(10),
    many(11, "events", Type::Message(&SPAN_EVENT)),
    one(12, "dropped_events_count", Type::Small),
    many(13, "links", Type::Message(&LINK)),
    one(14, "dropped_links_count", Type::Small),
    one(15, "status", Type::Message(&STATUS)),
    one(16, "flags", Type::Fixed32),
]);

const START: Member = one(2, "start_time_unix_nano", Type::Fixed64);
const TIME: Member = one(3, "time_unix_nano", Type::Fixed64);
const COUNT: Member = one(4, "count", Type::Fixed64);
const SUM: Member = one(5, "sum", Type::Double);

static EXEMPLAR: Message = Message(&[
    one(2, "time_unix_nano", Type::Fixed64),
    one(3, "as_double", Type::Double),
    one(4, "span_id", Type::Id),
    one(5, "trace_id", Type::Id),
    one(6, "as_int", Type::SignedFixed64),
    many(7, "filtered_attributes", Type::Message(&ATTRIBUTE)),
]);
pub(super) static NUMBER_POINT: Message = Message(&[
    START,
    TIME,
    one(4, "as_double", Type::Double),
    many(5, "exemplars", Type::Message(&EXEMPLAR)),
    one(6, "as_int", Type::SignedFixed64),
    attributes(7),
    one(8, "flags", Type::Small),
]);
static HISTOGRAM_POINT: Message = Message(&[
    START,
    TIME,
    COUNT,
    SUM,
    many(6, "bucket_counts", Type::Fixed64),
    many(7, "explicit_bounds", Type::Double),
    many(8, "exemplars", Type::Message(&EXEMPLAR)),
    attributes(9),
    one(10, "flags", Type::Small),
    one(11, "min", Type::Double),
    one(12, "max", Type::Double),
]);
static BUCKETS: Message = Message(&[one(1, "offset", Type::Zigzag), many(2, "bucket_counts", Type::Unsigned)]);
static EXPONENTIAL_POINT: Message = Message(&[
    attributes(1),
    START,
    TIME,
    COUNT,
    SUM,
    one(6, "scale", Type::Zigzag),
    one(7, "zero_count", Type::Fixed64),
    one(8, "positive", Type::Message(&BUCKETS)),
    one(9, "negative", Type::Message(&BUCKETS)),
    one(10, "flags", Type::Small),
    many(11, "exemplars", Type::Message(&EXEMPLAR)),
    one(12, "min", Type::Double),
    one(13, "max", Type::Double),
    one(14, "zero_threshold", Type::Double),
]);
static QUANTILE: Message = Message(&[one(1, "quantile", Type::Double), one(2, "value", Type::Double)]);
static SUMMARY_POINT: Message = Message(&[
    START,
    TIME,
    COUNT,
    SUM,
    many(6, "quantile_values", Type::Message(&QUANTILE)),
    attributes(7),
    one(8, "flags", Type::Small),
]);

const fn points(point: &'static Message) -> Member {
    many(POINTS, "data_points", Type::Message(point))
}

const TEMPORALITY: Member = one(2, "aggregation_temporality", Type::Small);

pub(super) static METRIC: Message = Message(&[
    one(1, "name", Type::Text),
    one(2, "description", Type::Text),
    one(3, "unit", Type::Text),
    one(5, "gauge", Type::Message(&Message(&[points(&NUMBER_POINT)]))),
    one(7, "sum", Type::Message(&Message(&[points(&NUMBER_POINT), TEMPORALITY, one(3, "is_monotonic", Type::Bool)]))),
    one(9, "histogram", Type::Message(&Message(&[points(&HISTOGRAM_POINT), TEMPORALITY]))),
    one(10, "exponential_histogram", Type::Message(&Message(&[points(&EXPONENTIAL_POINT), TEMPORALITY]))),
    one(11, "summary", Type::Message(&Message(&[points(&SUMMARY_POINT)]))),
    many(12, "metadata", Type::Message(&ATTRIBUTE)),
]);

/// A request: blocks of one resource, in those blocks of one scope, and in those the records or metrics.
macro_rules! request {
    ($resources:literal, $scopes:literal, $items:literal, $item:ident) => {
        Message(&[many(
            RESOURCES,
            $resources,
            Type::Message(&Message(&[
                one(OWNER, "resource", Type::Message(&RESOURCE)),
                many(
                    INSIDE,
                    $scopes,
                    Type::Message(&Message(&[
                        one(OWNER, "scope", Type::Message(&SCOPE)),
                        many(INSIDE, $items, Type::Message(&$item)),
                        one(3, "schema_url", Type::Text),
                    ])),
                ),
                one(3, "schema_url", Type::Text),
            ])),
        )])
    };
}

/// In the order of [`Signal::ALL`](super::Signal::ALL).
pub(super) static REQUESTS: [Message; 3] = [
    request!("resource_logs", "scope_logs", "log_records", LOG),
    request!("resource_metrics", "scope_metrics", "metrics", METRIC),
    request!("resource_spans", "scope_spans", "spans", SPAN),
];
