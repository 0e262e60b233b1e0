//! `streamsort timeline`: a `sort` of plain logs, or with `--follow` a `reorder`, that needs no options.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::{Arg, ArgAction, ArgMatches, Command};
use jiff::tz::TimeZone;

use super::{commands, flags, run};
use crate::codec::text::{self, TextDecoder, Timeline};
use crate::error::{Error, Result};
use crate::host::file::{FileSink, Follow, Identity, InputPath, find_logs};
use crate::options::{Node, Parsed, read};
use crate::registry::Registry;
use crate::time::{DAY, Nanos, TimeReader, Years, wall_clock};
use crate::transform::Environment;

const EXAMPLES: [&str; 4] = [
    "timeline --with-file /var/log",
    "timeline --since 2024-05-01T12:00 --until 2024-05-01T12:10 logs",
    "timeline --timezone 'desktop*=America/Chicago' logs",
    "timeline --follow --since 10m app.log db/",
];

pub(super) fn command() -> Command {
    let value = |name: &'static str, value: &'static str, help: &'static str| {
        Arg::new(name).long(name).value_name(value).help(help)
    };
    let switch =
        |name: &'static str, help: &'static str| Arg::new(name).long(name).action(ArgAction::SetTrue).help(help);
    let for_files =
        |name, value_name, help| value(name, value_name, help).action(ArgAction::Append).allow_hyphen_values(true);
    let flags = [
        value("since", "TIME|DURATION", "Keep entries from this time on, or from this long ago"),
        value("until", "TIME|DURATION", "Keep entries before this time, or before this long ago"),
        switch("with-file", "Put the name of its file before each entry"),
        switch("with-time", "Put its time before each entry, in UTC or the --timezone that has no glob"),
        switch("follow", "Go on as the files grow, rotate and appear").short('f').conflicts_with("output"),
        value("range", "DURATION", "With --follow, how long an entry waits for earlier ones [default: 2s]")
            .requires("follow"),
        for_files(
            "timezone",
            "[GLOB=]ZONE",
            "The zone of times with no offset, in all files or those that match [default: UTC]",
        ),
        for_files(
            "pattern",
            "[GLOB=]REGEX",
            "A regular expression for the first line of an entry, with a group timestamp",
        ),
        for_files("format", "[GLOB=]FORMAT", "A strftime pattern for the times, such as %d/%m/%Y %H:%M"),
        value("memory_limit", "SIZE", "The memory budget; beyond it, sorted runs go to disk")
            .long("memory-limit")
            .default_value("64M"),
        value("spill_dir", "DIR", "Where sorted runs go beyond the memory budget [default: $TMPDIR, else /var/tmp]")
            .long("spill-dir")
            .conflicts_with("follow"),
        value("max_event_size", "SIZE", "The largest entry that is taken [default: 16M]").long("max-event-size"),
    ];
    let command = commands::with_examples(Command::new("timeline"), &EXAMPLES);
    commands::with_flags(command, flags.into_iter().chain(commands::ends()))
        .about("Make one timeline from log files and folders, whatever their formats")
        .mut_arg("inputs", |inputs| {
            inputs.value_name("PATH").num_args(1..).required(true).help("Files and folders; - is standard input")
        })
}

/// The values of a flag that may repeat, each for the files that its glob matches, or else for all.
struct ForFiles<T>(Vec<(Option<glob::Pattern>, T)>);

impl<T: Clone> ForFiles<T> {
    /// A value may hold `=` itself, so only what looks like a glob and matches one of the `files` is one. With `--follow`, files
    /// may be yet to come.
    fn read(
        flag: &str,
        arguments: &ArgMatches,
        files: &[PathBuf],
        read: fn(&Node) -> Parsed<T>,
    ) -> Result<ForFiles<T>> {
        let one = |written: &String| {
            let split = written.split_once('=').filter(|(glob, _)| !glob.contains(['^', '(', '\\', '%']));
            let glob =
                split.and_then(|(glob, value)| Some((glob::Pattern::new(glob).ok()?, value))).filter(|(glob, _)| {
                    files.iter().any(|file| matches(glob, file))
                        || (arguments.get_flag("follow") && glob.as_str().contains(['*', '?', '.', '/']))
                });
            if let (Some((unmatched, _)), None) =
                (split.filter(|(glob, _)| flag != "pattern" || glob.contains('*')), &glob)
            {
                return Err(Error::usage(format!(
                    "--{flag}: no file's name or path matches {unmatched}; check the glob"
                )));
            }
            let value = read(&flags::text(glob.as_ref().map_or(written, |(_, value)| value)));
            Ok((glob.map(|(glob, _)| glob), value.map_err(|cause| Error::usage(format!("--{flag}: {cause}")))?))
        };
        arguments.get_many::<String>(flag).into_iter().flatten().map(one).collect::<Result<_>>().map(ForFiles)
    }

    /// The value of the first glob that matches, or else the one with no glob.
    fn of(&self, file: Option<&str>) -> Option<T> {
        let own = self
            .0
            .iter()
            .find(|(glob, _)| glob.as_ref().zip(file).is_some_and(|(glob, file)| matches(glob, file.as_ref())));
        own.or_else(|| self.0.iter().rfind(|(glob, _)| glob.is_none())).map(|(_, value)| value.clone())
    }
}

/// Whether the glob matches the path, or an end of it.
fn matches(glob: &glob::Pattern, file: &std::path::Path) -> bool {
    (0..file.iter().count()).any(|skipped| glob.matches_path(&file.iter().skip(skipped).collect::<PathBuf>()))
}

fn bound(flag: &str, arguments: &ArgMatches, zone: Option<TimeZone>) -> Result<Option<Nanos>> {
    let Some(written) = arguments.get_one::<String>(flag) else { return Ok(None) };
    let (now, reader) = (wall_clock(), TimeReader { zone, ..TimeReader::default() });
    let ago = read::length(&flags::text(written.trim_end_matches(" ago"))).ok().filter(|_| !written.contains(':'));
    // A time of day alone or a small number would be in 1970.
    let time =
        || reader.text(written.as_bytes(), Years::default().dating(0, now)).filter(|time| time.abs() > 365 * DAY);
    ago.map(|ago| now - ago).or_else(time).map(Some).ok_or_else(|| {
        Error::usage(format!(
            "--{flag}: {written:?} is no date or duration; write it like 2024-05-01T12:00, 2024-05-01 or 15m"
        ))
    })
}

pub(super) fn run(arguments: &ArgMatches, environment: Environment) -> Result<()> {
    let (paths, follows): (Vec<PathBuf>, _) =
        (arguments.get_many("inputs").into_iter().flatten().cloned().collect(), arguments.get_flag("follow"));
    let mut files = find_logs(&paths, |error| {
        if !follows {
            tracing::warn!("left out: {error}")
        }
    });
    // The output may lie in a folder that is read. A file that cannot be read is left out, unless it was named.
    let outputs =
        [arguments.get_one::<PathBuf>("output").and_then(|path| Identity::at(path)), FileSink::stdout()?.identity()];
    files.retain(|file| {
        let is_output = Identity::at(file).is_some_and(|identity| outputs.contains(&Some(identity)));
        let readable = || {
            InputPath::find_all(std::slice::from_ref(file))
                .inspect_err(|error| tracing::warn!("left out: {error}"))
                .is_ok()
        };
        paths.contains(file) || (!is_output && (follows || readable()))
    });
    let zones = ForFiles::read("timezone", arguments, &files, read::zone)?;
    let (patterns, formats) = (
        ForFiles::read("pattern", arguments, &files, text::pattern)?,
        ForFiles::read("format", arguments, &files, read::format)?,
    );
    let span = bound("since", arguments, zones.of(None))?.unwrap_or(Nanos::MIN)
        ..bound("until", arguments, zones.of(None))?.unwrap_or(Nanos::MAX);
    if span.is_empty() {
        return Err(Error::usage("--until is not after --since, so nothing would be kept; check the two"));
    }
    let shown_zone = arguments.get_flag("with-time").then(|| zones.of(None).unwrap_or(TimeZone::UTC));
    let options = move |file: &str| {
        (patterns.of(Some(file)), TimeReader { zone: zones.of(Some(file)), format: formats.of(Some(file)), unit: None })
    };
    let decoder = TextDecoder::new(None, Some(Timeline { options: Box::new(options), span, shown_zone }));

    let mut pipeline = Registry::new().pipeline(&configuration(arguments), "", &environment)?;
    let no_times = || Error::Failed("no file has times that can be read; the warnings above say why".to_owned());
    let mut settings = run::file_settings(&pipeline.source).ok_or_else(no_times)?.for_logs(decoder.clone());
    let inputs = match (follows, files.is_empty()) {
        (true, _) => Vec::new(),
        (false, true) => {
            return Err(Error::Failed("there is no file to read in those folders; check the paths".to_owned()));
        }
        (false, false) => InputPath::find_all(&files)?,
    };
    settings.paths = files;
    pipeline.source.settings =
        if follows { Arc::new(Follow { settings, paths, output: outputs[1] }) } else { Arc::new(settings) };
    let check = || if follows || decoder.timed_inputs.load(Relaxed) > 0 { Ok(()) } else { Err(no_times()) };
    run::run_on(pipeline, &inputs, None, arguments, environment, check)
}

fn configuration(arguments: &ArgMatches) -> Node {
    let given = |name: &'static str| Some((name, arguments.get_one::<String>(name)?.as_str()));
    let table = |options: Vec<(&str, &str)>| {
        flags::table(options.into_iter().map(|(name, value)| (name.to_owned(), flags::text(value))).collect())
    };
    let mut transform = vec![("name", "timeline"), ("sort_paths", ".timestamp"), ("lenient_paths", "true")];
    transform.extend(given("memory_limit").into_iter().chain(given("spill_dir")));
    transform.extend(match arguments.get_flag("follow") {
        true => vec![("type", "reorder"), given("range").unwrap_or(("range", "2s")), ("max_future", "off")],
        false => vec![("type", "sort")],
    });
    let source =
        given("max_event_size").into_iter().chain(arguments.get_flag("with-file").then_some(("with_file", "true")));
    flags::table(vec![("source".to_owned(), table(source.collect())), ("transforms".to_owned(), table(transform))])
}
