//! Every option, once. The reader's checks, the flags, the schema and the tables of `docs/reference.md` come from here.

/// What an option's value looks like.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Switch,
    Count,
    /// A list of whole numbers.
    Counts,
    Number,
    Size,
    Duration,
    /// A duration, or `"off"`.
    Timeout,
    /// A duration between times, or a number between numbers.
    Distance,
    /// A [`Shape::Distance`], or `"auto"`.
    Range,
    /// A whole number, which may be negative.
    Integer,
    /// A number between 0 and 1, or a percentage in quotes.
    Share,
    Text,
    Vrl,
    File,
    Files,
    Path,
    Paths,
    Choice(&'static [&'static str]),
    /// A list of paths and tables of [`KEY`].
    Keys,
    /// A table of these.
    Table(&'static [Setting]),
    /// A path, or a table of [`KEY`].
    Key,
    /// A table of names, each `"count"` or a table such as `{ sum = ".size" }`.
    Aggregates,
    /// A table whose `type` picks one of these.
    Typed(&'static [Kind]),
    TypedList(&'static [Kind]),
}

#[derive(Debug)]
pub(crate) struct Setting {
    pub name: &'static str,
    pub shape: Shape,
    /// In words, or [`REQUIRED`]. Empty if there is none.
    pub default: &'static str,
    pub help: &'static str,
}

/// One `type` of transform, source, sink or window.
#[derive(Debug)]
pub(crate) struct Kind {
    pub name: &'static str,
    pub help: &'static str,
    pub settings: &'static [&'static [Setting]],
}

pub(crate) const fn option(name: &'static str, shape: Shape, default: &'static str, help: &'static str) -> Setting {
    Setting { name, shape, default, help }
}

use Shape::*;

pub(crate) const REQUIRED: &str = "required";

pub(crate) const TYPE: &[Setting] = &[option("type", Text, "", "Which kind this is")];

pub(crate) const TOP: &[Setting] = &[
    option("source", Typed(SOURCES), "the files on the command line, else standard input", "Where events come from"),
    option("transforms", TypedList(TRANSFORMS), REQUIRED, "What is done to them, in turn"),
    option("sinks", TypedList(SINKS), "standard output", "Where they go"),
    option("data_dir", File, "", "The directory of the journal; required with a vector or fluvio source"),
    option("max_journal", Size, "1G", "Refuse input while this much waits for the slowest sink"),
    option("on_shutdown", Choice(&["keep", "drain"]), "keep", "Keep what is held for the next start, or send it"),
    option("shutdown_timeout", Duration, "20s", "At a stop, the longest wait for a sink that makes no progress"),
    option("metrics", Table(METRICS), "", "Serve /metrics and /health"),
];

pub(crate) const METRICS: &[Setting] =
    &[option("address", Text, REQUIRED, "The host and port to serve on, such as 127.0.0.1:9598")];

pub(crate) const SOURCES: &[Kind] = &[
    Kind { name: "file", help: "Reads files or standard input", settings: &[TYPE, FILE_SOURCE, SOURCE] },
    Kind { name: "vector", help: "Receives from Vector's vector sink", settings: &[TYPE, super::vector::SOURCE] },
    super::fluvio::SOURCE_KIND,
];

pub(crate) const SOURCE: &[Setting] = &[option("max_event_size", Size, "16M", "The largest event that is taken")];

pub(crate) const FILE_SOURCE: &[Setting] = &[
    option("paths", Files, "standard input", "Files to read, one after another; - is standard input"),
    option(
        "codec",
        Choice(&["json", "text", "csv"]),
        "csv for .csv and .tsv files, else json",
        "How the input is written",
    ),
    option(
        "pattern",
        Text,
        "",
        "Text: a regular expression for the first line of an entry; its named groups become fields",
    ),
    option("delimiter", Text, "as the header shows", "CSV: the sign between cells, or tab"),
    option("header", Switch, "true", "CSV: whether a row names the columns; if not, they are .column_1 and so on"),
    option("decimal", Choice(&["point", "comma"]), "as the first rows show", "CSV: the decimal mark of numbers"),
    option("with_file", Switch, "false", "Put the name of its file on each event"),
];

pub(crate) const SINKS: &[Kind] = &[
    Kind { name: "stdout", help: "Writes lines to standard output", settings: &[TYPE, SINK] },
    Kind {
        name: "file",
        help: "Writes lines to a file",
        settings: &[TYPE, SINK, &[option("path", File, REQUIRED, "The file to write")]],
    },
    Kind { name: "vector", help: "Sends to Vector's vector source", settings: &[TYPE, SINK, super::vector::SINK] },
    super::fluvio::SINK_KIND,
];

pub(crate) const SINK: &[Setting] =
    &[option("input", Choice(&["main", "late", "errors"]), "main", "Which output it takes")];

pub(crate) const TRANSFORMS: &[Kind] = &[
    Kind {
        name: "reorder",
        help: "Puts a nearly ordered stream back in order",
        settings: &[TYPE, KEYS, REORDER, HARD_TIME, MEMORY, NAME],
    },
    Kind {
        name: "sort",
        help: "Sorts the whole input, or each window",
        settings: &[TYPE, KEYS, SORT, MEMORY, SPILL, NAME],
    },
    Kind {
        name: "top_k",
        help: "Ranks the best events, or totals, of each window",
        settings: &[TYPE, KEYS, TOP_K, MEMORY, SPILL, NAME],
    },
    Kind {
        name: "select",
        help: "Keeps some fields of each event",
        settings: &[TYPE, SELECT, &[FORWARD_ERRORS], NAME],
    },
    Kind { name: "remap", help: "Runs a VRL program on each event", settings: &[TYPE, REMAP, &[FORWARD_ERRORS], NAME] },
];

const NAME: &[Setting] = &[option("name", Text, "its type", "The transform's name in messages and metrics")];

const KEYS: &[Setting] = &[
    option("sort_paths", Keys, REQUIRED, "The keys, most significant first"),
    option(
        "order",
        Choice(&["ascending", "descending"]),
        "ascending; descending in top_k",
        "The direction of keys that have none of their own",
    ),
    option("nulls_last", Switch, "false", "Make null the greatest value rather than the least"),
    option("lenient_paths", Switch, "true", "Read a missing key as null rather than as an error"),
    option("when", Vrl, "", "A VRL condition; events that fail it are passed on at once, or left out of top_k"),
];

pub(crate) const KEY: &[Setting] = &[
    option("path", Path, "", "The field to read"),
    option("vrl", Vrl, "", "A VRL expression, in place of a path"),
    option("order", Choice(&["global", "ascending", "descending"]), "global", "This key's direction"),
    option("type", Choice(&["auto", "string", "number", "timestamp"]), "auto", "How values are compared"),
    option(
        "nulls",
        Choice(&["first", "last", "error"]),
        "as nulls_last says",
        "Where nulls go in the output, whatever the direction",
    ),
    option("unit", Choice(&["s", "ms", "us", "ns"]), "by size", "The unit of epoch numbers"),
    option("format", Text, "", "A strftime pattern for times, such as %d/%m/%Y %H:%M"),
    option("timezone", Text, "UTC", "The zone of times that have no offset, such as Europe/Vienna"),
];

const ERROR_FATES: Shape = Choice(&["forward", "route", "drop", "fail"]);
const FORWARD_ERRORS: Setting =
    option("on_error", ERROR_FATES, "forward", "What becomes of an event that cannot be read");

const MEMORY: &[Setting] = &[
    option(
        "memory_limit",
        Size,
        "",
        "The memory budget, from 128K to 16G; it wins over memory_percent, unless it is 0",
    ),
    option("memory_percent", Number, "10", "The budget as a share of the container's or machine's memory"),
];

const GROUP_BY: Setting = option("group_by", Paths, "", "Treat each value of these paths apart");
const MAX_FUTURE: Setting = option("max_future", Timeout, "1h", "How far ahead of the clock a time may be");

const CATCH_UP: Setting = option(
    "catch_up",
    Timeout,
    "range, 5s at least; off for files or one pipe",
    "How long an event of a backlog holds back the later ones",
);
const WATERMARK_BY: Setting =
    option("watermark_by", Paths, "", "The paths that name an event's source; range is measured from the slowest");

const REORDER: &[Setting] = &[
    option("range", Range, "", "Release an event once the first key has moved this far past it: 5s, a number, or auto"),
    option("max_events", Count, "", "Hold at most this many events in each group"),
    option(
        "max_hold",
        Timeout,
        "twice a duration range, max_range or source_timeout, 2s at least; else 30s",
        "Hold an event at most this long by the clock",
    ),
    CATCH_UP,
    GROUP_BY,
    MAX_FUTURE,
    option(
        "expire_after",
        Timeout,
        "10m; off with sequence, or any on_late but forward",
        "Forget a group that has been empty this long",
    ),
    FORWARD_ERRORS,
    option(
        "on_late",
        Choice(&["forward", "route", "drop", "flag", "clamp"]),
        "forward",
        "What becomes of a late event; flag adds \"late\": true, and clamp gives it the last key released",
    ),
];

/// The flags of `streamsort inspect`, beside those of its key and its source.
pub(crate) const INSPECT: &[Setting] = &[
    GROUP_BY,
    WATERMARK_BY,
    option("when", Vrl, "", "A VRL condition; events that fail it are left out"),
    option("order", Choice(&["ascending", "descending"]), "ascending", "The direction that the key should move in"),
    option("late_target", Share, "0.001", "Suggest the least range that leaves no more than this share late"),
    MAX_FUTURE,
    option("memory_limit", Size, "64M", "The memory for earlier keys, which keep the figures exact"),
];

pub(crate) const INSPECTION: &[&[Setting]] = &[TYPE, INSPECT, KEYS, MEMORY];

const HARD_TIME: &[Setting] = &[
    option("max_range", Distance, "1m", "Where an automatic range starts, and the most it can be"),
    option("late_target", Share, "0.001", "The share of late events that an automatic range aims at"),
    WATERMARK_BY,
    option("source_timeout", Timeout, "1m", "Stop waiting for a source that has been quiet this long"),
    option("sequence", Switch, "false", "The first key is a counter: wait only at gaps, and report them"),
    option("sequence_start", Integer, "", "The counter's first value"),
    option("max_jump", Distance, "", "An event this far from the rest is an outlier, unless the next one follows it"),
];

const WINDOW: Setting = option("window", Typed(WINDOWS), "the whole input", "How the stream is cut into windows");

const SORT: &[Setting] = &[
    WINDOW,
    MAX_FUTURE,
    option("workers", Count, "the cores", "How many threads sort"),
    FORWARD_ERRORS,
    option("on_late", Choice(&["forward", "route", "drop"]), "forward", "What becomes of a late event"),
];

const SPILL: &[Setting] = &[
    option("spill_dir", File, "$TMPDIR, else /var/tmp", "Where sorted runs go beyond the memory budget"),
    option("io_buffer", Size, "64K", "The buffer for each run that is merged"),
    option(
        "max_merge",
        Count,
        "0: the budget divided by io_buffer",
        "The most runs merged at once; more take several passes",
    ),
];

const TOP_K: &[Setting] = &[
    option("k", Count, REQUIRED, "How many of the best to keep"),
    option(
        "ties",
        Choice(&["rank", "dense", "first"]),
        "rank",
        "Keep all that rank within k, the k best values, or exactly k by arrival",
    ),
    GROUP_BY,
    WINDOW,
    MAX_FUTURE,
    option("aggregate_by", Paths, "", "Rank rows of totals, one for each value of these paths"),
    option("aggregates", Aggregates, "", "The totals in each row: count, or the sum, min, max or mean of a path"),
    option("result_field", Path, ".top_k", "Where the rank and the window are written"),
    option(
        "output_policy",
        Choice(&["clip_to_window_end", "point_align_to_window_end"]),
        "clip_to_window_end",
        "Give a result its window's start and end, or the end twice",
    ),
    option("on_error", ERROR_FATES, "drop", "What becomes of an event that cannot be read"),
    option(
        "on_late",
        Choice(&["reopen", "forward", "route", "drop"]),
        "reopen; drop with allowed_lateness or snapshot windows",
        "What becomes of a late event; reopen ranks those of a window among themselves",
    ),
];

pub(crate) const WINDOWS: &[Kind] = &[
    Kind { name: "tumbling", help: "Windows of one size, end to end", settings: &[TYPE, &[WINDOW_SIZE], TIMING] },
    Kind {
        name: "hopping",
        help: "Windows of one size that overlap; top_k only",
        settings: &[TYPE, &[WINDOW_SIZE, HOP], TIMING],
    },
    Kind {
        name: "snapshot",
        help: "From each start or end of an event to the next; top_k only",
        settings: &[TYPE, LIFETIME, TIMING],
    },
    Kind {
        name: "count",
        help: "A number of events; sort only",
        settings: &[TYPE, &[option("size", Count, REQUIRED, "Events in each window")]],
    },
];

const WINDOW_SIZE: Setting = option("size", Duration, REQUIRED, "The length of a window");
const HOP: Setting = option("hop", Duration, REQUIRED, "The time from one window's start to the next");

const LIFETIME: &[Setting] = &[
    option("end_path", Key, "", "The time at which an event's life ends"),
    option("duration", Duration, "", "How long each event lives, in place of end_path"),
];

const TIMING: &[Setting] = &[
    option("time_path", Key, "the time of arrival", "The time that puts an event in a window"),
    option(
        "allowed_lateness",
        Duration,
        "30s, and longer for a backlog; no limit for regular files",
        "How far behind the greatest time windows stay open",
    ),
    option(
        "idle_timeout",
        Timeout,
        "size plus allowed_lateness, 2m at least",
        "Close the open windows when live input has been quiet this long",
    ),
    MAX_FUTURE,
];

const SELECT: &[Setting] = &[option("paths", Paths, REQUIRED, "The fields to keep, in order")];
const REMAP: &[Setting] = &[
    option("source", Vrl, REQUIRED, "The VRL program"),
    option("memory_limit", Size, "1G", "The most memory for one event as VRL values"),
];

/// Where an option belongs, in words, for one that was put in the wrong table.
pub(crate) fn home_of(name: &str) -> Option<String> {
    let has = |settings: &[Setting]| settings.iter().any(|setting| setting.name == name);
    let among = |kinds: &[Kind], what: &str| {
        let names: Vec<&str> =
            kinds.iter().filter(|kind| kind.settings.iter().copied().any(has)).map(|kind| kind.name).collect();
        (!names.is_empty()).then(|| format!("in {what} of type {}", names.join(" or ")))
    };
    among(TRANSFORMS, "[[transforms]]")
        .or_else(|| {
            has(KEY).then(|| format!("in a key's table: sort_paths = [{{ path = \".timestamp\", {name} = ... }}]"))
        })
        .or_else(|| among(WINDOWS, "a window"))
        .or_else(|| among(SOURCES, "a [source]"))
        .or_else(|| among(SINKS, "[[sinks]]"))
        .or_else(|| has(TOP).then(|| "at the top of the file, above the first table".to_owned()))
}
