//! `streamsort inspect`: reads a sample or a stream, and says what range it needs.

mod chart;
mod guess;
mod json;
mod text;
mod words;

use std::fs::File;
use std::io::{self, IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Arg, ArgAction, ArgMatches, Command};

use super::progress::Progress;
use super::{commands, flags, run, signals};
use crate::error::{Error, Result};
use crate::host::file::{Identity, InputPath};
use crate::operator::inspect::{Findings, Inspection};
use crate::options::{Faults, Node};
use crate::registry::{Registry, load_encoding};
use crate::runtime::direct::{self, Reading};
use crate::runtime::metrics::Metrics;
use crate::runtime::{Listeners, Needs, Report, Stop};
use crate::transform::{Chain, Environment};

const EXAMPLES: [&str; 2] =
    ["inspect -k .timestamp app.jsonl", "inspect -k .timestamp --group-by .host --svg disorder.svg app.jsonl"];

pub(super) fn command() -> Command {
    let command = commands::with_examples(Command::new("inspect"), &EXAMPLES);
    let own = [
        Arg::new("json").long("json").action(ArgAction::SetTrue).help("Write the figures as one JSON object"),
        commands::file("svg", "Also draw the curve as a chart, in this file"),
        commands::inputs(),
    ];
    commands::with_flags(command, flags::of("inspect").into_iter().chain(own))
        .about("Measure how disordered a stream is, and what range it needs")
        .mut_args(|flag| match flag.get_long() {
            Some("key") => flag.help("The key: a time or a number. An inline TOML table works too"),
            _ => flag,
        })
}

/// All that the three forms of the answer are made from.
struct Answer {
    findings: Findings,
    report: Report,
    key_label: String,
    /// Whether plain numbers were taken for epoch times.
    is_guessed_epoch: bool,
    late_target: f64,
    /// The flags, as a `[source]` and a transform would hold them.
    source: Node,
    options: Node,
}

pub(super) async fn run(arguments: &ArgMatches, mut environment: Environment) -> Result<()> {
    let (source, options) = flags::inspection(arguments)?;
    let (registry, faults) = (Registry::new(), Faults::new(&Registry::new().catalog()));
    let read = (registry.source(&source, &faults), Inspection::read(&options, &environment, &faults));
    let (Some(mut files), inspection) = faults.verdict("", read)? else { return Ok(()) };
    let inputs = run::name_inputs(&mut files, arguments)?.unwrap_or_default();
    let chart = arguments.get_one::<PathBuf>("svg");
    chart.map_or(Ok(()), |path| check_chart_path(path, &inputs))?;

    let needs = Needs { times: inspection.times().unwrap_or_default(), ..Needs::default() };
    let (meters, stop) = (Metrics::default().add_partition(None, files.kind), Stop::default());
    let files = files.settings.open(needs, &mut Listeners::default()).await?;
    let size = files.inputs().size;
    environment.live = size.is_none();
    if environment.live && io::stderr().is_terminal() {
        tracing::info!("reading until the input ends; press Ctrl-C to get the answer sooner");
    }
    signals::watch(&signals::Ending { stop: environment.live.then(|| stop.clone()), abandon: None }, None)?;
    let progress = size.and_then(|size| Progress::start(size, u64::MAX, meters.source.clone()));
    let mut reading = Reading::start(files, None, meters.source.clone(), stop, &environment);
    let (guess, findings) = (guess::look_ahead(&mut reading, &inspection).await?, Arc::default());
    let transform = inspection.transform(
        guess != guess::Kind::Number,
        reading.put_back.front(),
        Arc::clone(&findings),
        load_encoding,
    );
    let report = direct::consume(reading, Chain::new(vec![Box::new(transform)]), meters, environment.live).await?;
    drop(progress);

    let findings = findings.get().filter(|findings| findings.disorder.events > 0).cloned();
    let findings = findings.ok_or_else(|| {
        Error::Failed(report.total_failure().unwrap_or_else(|| "there was no event to measure".to_owned()))
    })?;
    let answer = Answer {
        findings,
        report,
        key_label: inspection.key_label().to_owned(),
        is_guessed_epoch: guess == guess::Kind::Epoch,
        late_target: inspection.late_target,
        source,
        options,
    };
    let drawn = chart.map_or(Ok(()), |path| {
        std::fs::write(path, chart::draw(&answer)).map_err(Error::io(format!("write {}", path.display())))
    });
    let written = if arguments.get_flag("json") { json::write(&answer) } else { text::write(&answer) };
    drawn.and(io::stdout().write_all(written.as_bytes()).map_err(Error::io("write standard output")))
}

/// A stream cannot be read again, so a chart that cannot be written must show before it is.
fn check_chart_path(path: &Path, inputs: &[InputPath]) -> Result<()> {
    let identity = Identity::at(path);
    if identity.is_some() && inputs.iter().any(|input| Identity::of(&input.metadata) == identity) {
        return Err(Error::usage(format!("{} is an input too, and the chart would destroy it", path.display())));
    }
    let tried = match path.symlink_metadata() {
        Ok(_) => File::options().append(true).create(true).open(path).map(drop),
        Err(_) => File::create_new(path).and_then(|_| std::fs::remove_file(path)),
    };
    tried.map_err(Error::io(format!("write {}", path.display())))
}
