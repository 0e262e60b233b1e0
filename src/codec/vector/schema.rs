//! The layout of Vector's messages, as of 0.57. A message is a list of fields, numbered from 1.

#[derive(Clone, Copy, Debug)]
pub(super) enum Type {
    Unsigned,
    Double,
    Text,
    Bytes,
    Enum(&'static [&'static str]),
    Time,
    Value,
    /// An entry of a map of values.
    Entry,
    Message(Message),
    // Lists. Those of numbers may be packed.
    Unsigneds,
    Signeds,
    Doubles,
    Texts,
    Messages(Message),
}

pub(super) type Message = &'static [(&'static str, Type)];

use Type::{Bytes, Double, Doubles, Entry, Enum, Messages, Signeds, Text, Texts, Time, Unsigned, Unsigneds, Value};

pub(super) const LOG: Message =
    &[("fields", Entry), ("value", Value), ("old_metadata", Value), ("metadata", Type::Message(METADATA))];

pub(super) const TRACE: Message = &[("fields", Entry), ("old_metadata", Value), ("metadata", Type::Message(METADATA))];

const METADATA: Message = &[
    ("value", Value),
    ("datadog_origin", Type::Message(&[("product", Unsigned), ("category", Unsigned), ("service", Unsigned)])),
    ("source_id", Text),
    ("source_type", Text),
    ("upstream_id", Type::Message(&[("component", Text), ("port", Text)])),
    ("secrets", Type::Message(&[("entries", Messages(TEXT_ENTRY))])),
    ("source_event_id", Bytes),
];

const TEXT_ENTRY: Message = &[("name", Text), ("value", Text)];

/// The kinds of value have the names that Vector gives them in JSON. Some have several layouts, of different ages.
pub(super) const METRIC: Message = &[
    ("name", Text),
    ("timestamp", Time),
    ("old_tags", Messages(TEXT_ENTRY)),
    ("kind", Enum(&["incremental", "absolute"])),
    ("counter", Type::Message(&[("value", Double)])),
    ("gauge", Type::Message(&[("value", Double)])),
    ("set", Type::Message(&[("values", Texts)])),
    ("distribution", Type::Message(&[("values", Doubles), ("sample_rates", Unsigneds), STATISTIC])),
    ("aggregated_histogram", Type::Message(&[("buckets", Doubles), ("counts", Unsigneds), COUNT, SUM])),
    ("aggregated_summary", Type::Message(&[("quantiles", Doubles), ("values", Doubles), COUNT, SUM])),
    ("namespace", Text),
    ("distribution", Type::Message(&[("samples", Messages(&[("value", Double), ("rate", Unsigned)])), STATISTIC])),
    HISTOGRAM,
    SUMMARY,
    ("sketch", Type::Message(&[("sketch", Type::Message(SKETCH))])),
    HISTOGRAM,
    SUMMARY,
    ("interval_ms", Unsigned),
    ("old_metadata", Value),
    ("tags", Messages(&[("name", Text), ("values", Type::Message(&[("values", Messages(&[("value", Text)]))]))])),
    ("metadata", Type::Message(METADATA)),
];

const COUNT: (&str, Type) = ("count", Unsigned);
const SUM: (&str, Type) = ("sum", Double);
const STATISTIC: (&str, Type) = ("statistic", Enum(&["histogram", "summary"]));
const HISTOGRAM: (&str, Type) =
    ("aggregated_histogram", Type::Message(&[("buckets", Messages(&[("upper_limit", Double), COUNT])), COUNT, SUM]));
const SUMMARY: (&str, Type) = (
    "aggregated_summary",
    Type::Message(&[("quantiles", Messages(&[("quantile", Double), ("value", Double)])), COUNT, SUM]),
);

pub(super) const SKETCH: Message =
    &[COUNT, ("min", Double), ("max", Double), SUM, ("avg", Double), ("k", Signeds), ("n", Unsigneds)];
pub(super) const SKETCH_KEYS: u32 = 6;
pub(super) const SKETCH_COUNTS: u32 = 7;
