//! `streamsort timeline`: a `sort` of plain logs, or with `--follow` a `reorder`, that needs no options.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::{Arg, ArgAction, ArgMatches, Command};
use jiff::tz::TimeZone;
use regex::bytes::{Regex, RegexBuilder};

use super::{commands, flags, run};
use crate::codec::text::{self, FileOptions, Level, Shown, TextDecoder, Timeline};
use crate::error::{Error, Result};
use crate::host::file::{Exclusion, FileSink, Follow, Identity, InputPath, find_logs, open_bundles};
use crate::options::{Node, Parsed, read};
use crate::registry::Registry;
use crate::spill::usual_dir;
use crate::time::zone::offset_in;
use crate::time::{DAY, Nanos, SECOND, TimeReader, time_of_day, wall_clock};
use crate::transform::Environment;

const EXAMPLES: [&str; 6] = [
    "timeline --with-file /var/log",
    "timeline --level warn --grep 'order 77' bundle.tar.gz",
    "timeline --shift 'app.log=-90s' --exclude 'audit*' --json logs",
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
        value(
            "since",
            "TIME|DURATION",
            "Keep entries from this time on, or from this long ago; 09:50 is on the logs' last day",
        ),
        value("until", "TIME|DURATION", "Keep entries before this time, or before this long ago"),
        for_files("grep", "REGEX", "Keep the entries that match, with all their lines"),
        value(
            "level",
            "LEVEL",
            "Keep entries of this level or worse: trace, debug, info, notice, warn, error or fatal",
        ),
        for_files("exclude", "GLOB", "Leave out the files and folders that match"),
        for_files("shift", "[GLOB=]DURATION", "Correct a clock by adding this to its times, such as -90s"),
        switch("json", "Write timestamp, file, line and message for each entry"),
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
            inputs
                .value_name("PATH")
                .num_args(1..)
                .required(true)
                .help("Files, folders, and tar or zip archives; - is standard input")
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
fn matches(glob: &glob::Pattern, file: &Path) -> bool {
    (0..file.iter().count()).any(|skipped| glob.matches_path(&file.iter().skip(skipped).collect::<PathBuf>()))
}

/// A length of time with a sign.
fn shift(node: &Node) -> Parsed<Nanos> {
    let written = read::text(node)?;
    let (sign, length) = written.strip_prefix('-').map_or((1, written.trim_start_matches('+')), |length| (-1, length));
    Ok(sign * read::length(&flags::text(length))?)
}

fn search(written: &str) -> Result<Regex> {
    RegexBuilder::new(written).multi_line(true).crlf(true).build().map_err(|error| {
        let problem = text::describe_regex_error(&error);
        Error::usage(format!("--grep: {problem}; put a backslash before a sign that stands for itself"))
    })
}

fn level(written: &String) -> Result<Level> {
    let unknown =
        || format!("--level: {written:?} is no level; write trace, debug, info, notice, warn, error or fatal");
    Level::named(written.as_bytes()).ok_or_else(|| Error::usage(unknown()))
}

/// Whether `--exclude` matches a file, or a folder that it is in.
fn exclusion(arguments: &ArgMatches) -> Result<Arc<Exclusion>> {
    let glob = |written: &String| {
        let refuse =
            |error: glob::PatternError| Error::usage(format!("--exclude: {written:?} is no glob: {}", error.msg));
        glob::Pattern::new(written.trim_end_matches('/')).map_err(refuse)
    };
    let globs = arguments.get_many("exclude").into_iter().flatten().map(glob).collect::<Result<Vec<_>>>()?;
    Ok(Arc::new(move |file| globs.iter().any(|glob| file.ancestors().any(|path| matches(glob, path)))))
}

/// A time of day is on the day of `last_time`.
fn bound(
    flag: &str,
    arguments: &ArgMatches,
    zone: Option<TimeZone>,
    last_time: impl Fn() -> Nanos,
) -> Result<Option<Nanos>> {
    let Some(written) = arguments.get_one::<String>(flag) else { return Ok(None) };
    if let Some(clock) = time_of_day(written.as_bytes()) {
        let (last, zone) = (last_time(), zone.unwrap_or(TimeZone::UTC));
        let offset = jiff::Timestamp::from_nanosecond(last).map_or(0, |last| zone.to_offset(last).seconds());
        let local = (last + Nanos::from(offset) * SECOND).div_euclid(DAY) * DAY + clock;
        return Ok(offset_in(&zone, (local / SECOND) as i64).map(|offset| local - Nanos::from(offset) * SECOND));
    }
    read::moment(&flags::text(written), zone).map(Some).map_err(|_| {
        Error::usage(format!(
            "--{flag}: {written:?} is no date or duration; write it like 2024-05-01T12:00, 2024-05-01, 12:00 or 15m"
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
    let is_excluded = exclusion(arguments)?;
    files.retain(|file| !is_excluded(file));
    files.retain(|file| {
        let is_output = Identity::at(file).is_some_and(|identity| outputs.contains(&Some(identity)));
        let readable = || {
            InputPath::find_all(std::slice::from_ref(file))
                .inspect_err(|error| tracing::warn!("left out: {error}"))
                .is_ok()
        };
        paths.contains(file) || (!is_output && (follows || readable()))
    });
    let mut inputs = Vec::new();
    if !follows {
        let dir = arguments.get_one::<String>("spill_dir").map_or_else(usual_dir, PathBuf::from);
        inputs =
            if files.is_empty() { inputs } else { open_bundles(InputPath::find_all(&files)?, &dir, &*is_excluded)? };
        files = inputs.iter().map(|input| PathBuf::from(&input.name)).collect();
    }
    let followed =
        files.iter().filter(|_| follows).filter_map(|file| InputPath::find_all(std::slice::from_ref(file)).ok());
    let present: Vec<InputPath> = followed.flatten().chain(inputs.iter().cloned()).collect();
    let decoder = TextDecoder::new(None, Some(timeline(arguments, &files, &present)?));

    let mut pipeline = Registry::new().pipeline(&configuration(arguments), "", &environment)?;
    let no_times = || Error::Failed("no file has times that can be read; the warnings above say why".to_owned());
    let mut settings = run::file_settings(&pipeline.source).ok_or_else(no_times)?.for_logs(decoder.clone());
    if inputs.is_empty() && !follows {
        return Err(Error::Failed("there is no file to read in those folders; check the paths".to_owned()));
    }
    (settings.paths, settings.found) = (files, (!follows).then(|| inputs.clone().into()));
    pipeline.source.settings = if follows {
        Arc::new(Follow { settings, paths, output: outputs[1], is_excluded })
    } else {
        Arc::new(settings)
    };
    let check = || if follows || decoder.timed_inputs.load(Relaxed) > 0 { Ok(()) } else { Err(no_times()) };
    run::run_on(pipeline, &inputs, None, arguments, environment, check)
}

fn timeline(arguments: &ArgMatches, files: &[PathBuf], inputs: &[InputPath]) -> Result<Timeline> {
    let (zones, shifts) =
        (ForFiles::read("timezone", arguments, files, read::zone)?, ForFiles::read("shift", arguments, files, shift)?);
    let patterns = ForFiles::read("pattern", arguments, files, text::pattern)?;
    let formats = ForFiles::read("format", arguments, files, read::format)?;
    let (zone, as_json) = (zones.of(None), arguments.get_flag("json"));
    let options = move |file: &str| FileOptions {
        pattern: patterns.of(Some(file)),
        times: TimeReader { zone: zones.of(Some(file)), format: formats.of(Some(file)), unit: None },
        shift: shifts.of(Some(file)).unwrap_or(0),
    };
    let shown_zone = (as_json || arguments.get_flag("with-time")).then(|| zone.clone().unwrap_or(TimeZone::UTC));
    let timeline = Timeline {
        options: Arc::new(options),
        span: Nanos::MIN..Nanos::MAX,
        searches: arguments
            .get_many::<String>("grep")
            .into_iter()
            .flatten()
            .map(|own| search(own))
            .collect::<Result<_>>()?,
        least_level: arguments.get_one("level").map(level).transpose()?,
        shown: Shown { zone: shown_zone, as_json },
    };
    let of_input = |input: &InputPath| timeline.last_time(input.describe(0, false), input.ends()?);
    let last_time = std::cell::LazyCell::new(|| inputs.iter().filter_map(of_input).max().unwrap_or_else(wall_clock));
    let [since, until] = ["since", "until"].map(|flag| bound(flag, arguments, zone.clone(), || *last_time));
    let mut span = since?.unwrap_or(Nanos::MIN)..until?.unwrap_or(Nanos::MAX);
    let is_clock =
        |flag| arguments.get_one::<String>(flag).is_some_and(|written| time_of_day(written.as_bytes()).is_some());
    // From 23:50 until 00:10 is the night before.
    if is_clock("since") && is_clock("until") && span.start - span.end > DAY / 2 {
        span.start -= DAY;
    }
    if span.is_empty() {
        return Err(Error::usage("--until is not after --since, so nothing would be kept; check the two"));
    }
    Ok(Timeline { span, ..timeline.clone() })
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
