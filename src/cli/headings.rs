//! The groups in which `--help` shows a command's flags.

use clap::Arg;

/// Each heading, with its flags in order. The first is what most runs need. A flag that is not listed goes under [`OTHERS`].
const HEADINGS: &[(&str, &[&str])] = &[
    (
        "Common options",
        &[
            "config",
            "k",
            "key",
            "since",
            "until",
            "grep",
            "level",
            "exclude",
            "follow",
            "range",
            "window",
            "time-path",
            "hop",
            "group-by",
            "with-file",
            "with-time",
            "memory-limit",
            "output",
            "json",
            "svg",
            "print",
        ],
    ),
    (
        "Keys and times",
        &["order", "nulls-last", "lenient-paths", "when", "unique", "timezone", "shift", "format", "unit", "precision"],
    ),
    (
        "Waiting",
        &[
            "max-events",
            "max-hold",
            "max-range",
            "late-target",
            "catch-up",
            "watermark-by",
            "source-timeout",
            "sequence",
            "sequence-start",
            "sequence-wrap",
            "expire-after",
            "allowed-lateness",
            "idle-timeout",
        ],
    ),
    ("Ranking", &["ties", "aggregate-by", "aggregates", "result-field", "output-policy"]),
    ("Late and bad events", &["on-late", "late-to", "on-error", "errors-to", "max-future", "max-jump"]),
    ("Input", &["codec", "pattern", "delimiter", "header", "no-header", "decimal", "max-event-size"]),
    ("Memory and disk", &["memory-percent", "spill-dir", "workers", "io-buffer", "max-merge"]),
];

pub(super) const OTHERS: &str = "Other options";

/// The flags under their headings, in the order of those.
pub(super) fn arranged(flags: impl IntoIterator<Item = Arg>) -> Vec<Arg> {
    let listed = || HEADINGS.iter().flat_map(|(heading, names)| names.iter().map(move |name| (*heading, *name)));
    let place = |flag: &Arg| listed().enumerate().find(|(_, (_, name))| flag.get_long() == Some(name));
    let mut flags: Vec<Arg> = flags.into_iter().collect();
    flags.sort_by_key(|flag| place(flag).map_or(usize::MAX, |(at, _)| at));
    let with_heading = |flag: Arg| match place(&flag) {
        _ if flag.is_positional() => flag,
        place => flag.help_heading(place.map_or(OTHERS, |(_, (heading, _))| heading)),
    };
    flags.into_iter().map(with_heading).collect()
}
