//! Joins a configuration to its files, and runs it.

use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use clap::ArgMatches;

use super::overlap::check_overlap;
use super::progress::Progress;
use super::{durable, merge, reload, signals, usage};
use crate::config::{self, Config, Environment, FileSource, Operation, SinkKind, Source, Stage};
use crate::error::{Error, Result};
use crate::event::Inputs;
use crate::host::file::{FileSink, Files, InputPath, Replacement, is_closed_stdout, open_output};
use crate::host::{self, Listeners};
use crate::operator::Port;
use crate::operator::merge::Merger;
use crate::pipeline::durable::DataDir;
use crate::pipeline::metrics::{MeteredSink, MeteredTransform, Meters, Metrics};
use crate::pipeline::{self, Patience, Pipeline, Relay, Reloadable, Report, Sink, Stop, undeliverable};
use crate::transform::chain_of;

/// The files that the command line names.
pub(super) struct Ends {
    config: Option<PathBuf>,
    inputs: Vec<PathBuf>,
    pub output: Option<PathBuf>,
    pub report: Option<PathBuf>,
    /// Whether the inputs are each sorted, and read side by side.
    are_merged: bool,
}

impl Ends {
    /// Whether events leave while a live input is still coming.
    fn drains(&self, config: &Config, is_live: bool) -> bool {
        is_live && (self.are_merged || !config.stages.iter().any(Stage::is_blocking))
    }

    /// Whether `-o` gets the events as their file was saved, which it cannot once they have become JSON.
    fn keeps_style(&self, config: &Config) -> bool {
        self.output.is_some() && !config.stages.iter().any(Stage::adds_fields)
    }

    fn finish_report(&self, report: &Report) -> Result<()> {
        self.report.as_ref().map_or(Ok(()), |path| write_report(path, &format!("{}\n", serde_json::json!(report))))
    }
}

pub(super) fn run(command: &str, config: Config, arguments: &ArgMatches, environment: Environment) -> Result<()> {
    let is_stdout =
        |path: &PathBuf| ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == *name);
    let ends = Ends {
        config: arguments.try_get_one("config").ok().flatten().cloned(),
        inputs: arguments.get_many("inputs").into_iter().flatten().cloned().collect(),
        output: arguments.get_one::<PathBuf>("output").filter(|path| !is_stdout(path)).cloned(),
        report: arguments.get_one("report").cloned(),
        are_merged: command == "merge",
    };
    match &config.source {
        Source::File(source) => block_on(run_files(&config, source, &ends, environment)),
        _ => block_on(run_journaled(&config, &ends, environment)),
    }
}

pub(super) fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(Error::io("start the runtime"))?;
    let outcome = runtime.block_on(work);
    // Nothing that is still running matters, and a reader may be waiting on a quiet pipe.
    std::mem::forget(runtime);
    outcome
}

async fn run_journaled(config: &Config, ends: &Ends, environment: Environment) -> Result<()> {
    if !ends.inputs.is_empty() || ends.output.is_some() {
        return Err(usage("this [source] takes no INPUT and no -o; to write a file, add a file sink".to_owned()));
    }
    check_overlap(config, ends, &[])?;
    if let Some(path) = &ends.report {
        write_report(path, "")?;
    }
    let mut report = Report::default();
    let outcome = durable::run(config, &ends.config.clone().unwrap_or_default(), environment, &mut report).await;
    outcome.and(ends.finish_report(&report))
}

async fn run_files(config: &Config, source: &FileSource, ends: &Ends, mut environment: Environment) -> Result<()> {
    let inputs = InputPath::find_all(if ends.inputs.is_empty() { &source.paths } else { &ends.inputs })?;
    environment.live = inputs.iter().any(InputPath::is_live);
    environment.is_one_pipe = inputs.len() == 1;
    check_overlap(config, ends, &inputs)?;
    let as_sort = merge::as_sort(config, inputs.len()).filter(|_| ends.are_merged && !environment.live);
    let config = as_sort.as_ref().unwrap_or(config);
    if config.stages.iter().any(frees_much) {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    }
    let (transform, successors) = Reloadable::new(chain_of(&config.stages, &environment)?);
    if let Some(path) = &ends.report {
        write_report(path, "")?;
    }
    let metrics = Arc::<Metrics>::default();
    let _server = durable::serve_metrics(config, &metrics, &mut Listeners::default(), &Listeners::default()).await?;
    let (meters, data_dir) = (metrics.add_partition(None, "file"), durable::for_undeliverable(config)?);
    if let Some(data_dir) = &data_dir {
        meters.kept_before.add(undeliverable::count(&*data_dir.partition(None)?));
    }
    let size = inputs.iter().map(|input| input.metadata.len()).sum();
    let mut source = source.clone();
    source.decoding.keeps_style = ends.keeps_style(config);
    let (mut files, stop, abandon) = (Files::new(inputs, &source)?, Stop::default(), Stop::default());
    let (sinks, replacement) =
        open_sinks(config, ends, &files.inputs, environment.live, data_dir.as_ref(), &meters).await?;
    let drains = ends.drains(config, environment.live);
    if drains {
        files.end_on(stop.clone())?;
    }
    let patience = Patience {
        limit: Some((stop.clone(), meters.clone(), config.service.durability.shutdown_timeout)),
        abandon: abandon.clone(),
    };
    let ending = signals::Ending { stop: drains.then(|| stop.clone()), abandon: drains.then(|| abandon.clone()) };
    match ends.config.clone() {
        Some(file) => {
            let hangups = signals::watch_with_reloads(&ending)?;
            tokio::spawn(reload::transforms(hangups, file, config.clone(), environment.clone(), successors));
        }
        None => signals::watch(&ending)?,
    }

    let (tally, inputs, mut report) = (files.tally.clone(), files.inputs.clone(), Report::default());
    let skipped = tally.clone();
    let transform =
        Box::new(MeteredTransform::new(Box::new(transform), meters.clone(), move || skipped.oversized.load(Relaxed)));
    let read = tally.clone();
    let progress = (!environment.live).then(|| Progress::start(size, move || read.bytes.load(Relaxed))).flatten();
    let is_terminal = ends.output.is_none() && std::io::stdout().is_terminal();
    let watch = |(port, sink)| match &progress {
        Some(progress) if port == Port::Main => (port, progress.watch(sink, is_terminal)),
        _ => (port, sink),
    };
    let sinks = sinks.into_iter().map(watch).collect();
    let outcome = match &config.stages[..] {
        [Stage { operation: Operation::Sort(fields, _), policy, .. }] if ends.are_merged && as_sort.is_none() => {
            let sources: Vec<_> =
                files.split().into_iter().map(|file| Box::new(file) as Box<dyn pipeline::Source>).collect();
            let merger = Merger::new(fields, *policy, sources.len());
            pipeline::merge(sources, merger, sinks, &environment, patience, &mut report).await
        }
        _ => {
            pipeline::run(
                Pipeline { source: Box::new(files), transform, sinks, drains, patience },
                &environment,
                &mut report,
            )
            .await
        }
    };
    drop(progress);
    report.add_oversized(tally.oversized.load(Relaxed));
    report.rows_left_out = inputs.rows_left_out.load(Relaxed);
    let is_main_elsewhere = |sink: &config::Sink| sink.input == Port::Main && sink.kind != SinkKind::Stdout;
    let outcome = outcome.map_err(|error| {
        if is_closed_stdout(&error) && (ends.output.is_some() || config.sinks.iter().any(is_main_elsewhere)) {
            Error::Failed(
                "standard output was closed before the other outputs were complete; read it to its end".to_owned(),
            )
        } else {
            error
        }
    });
    outcome.and(ends.finish_report(&report))?;
    let lost = meters.undelivered(report.sent);
    if abandon.is_requested() && lost > 0 {
        return Err(Error::Failed(format!(
            "{lost} events were not delivered, since a sink did not take them before `shutdown_timeout` or a second signal"
        )));
    }
    match report.total_failure() {
        Some(message) if !stop.is_requested() => Err(Error::Failed(message)),
        _ => signals::uninterrupted(|| replacement.map_or(Ok(()), Replacement::commit)),
    }
}

/// Whether freed memory must go back to the system at once. It would else linger beside the next run of a sort, or the next
/// groups of a `reorder` at a small budget, and the peak would creep up by a third.
fn frees_much(stage: &Stage) -> bool {
    match &stage.operation {
        Operation::Sort(..) => true,
        Operation::Reorder(fields, _) => !fields.group_by.is_empty() && stage.budget.bytes() <= 128 << 20,
        _ => false,
    }
}

fn write_report(path: &Path, text: &str) -> Result<()> {
    open_output(path, false)
        .and_then(|mut file| file.write_all(text.as_bytes()))
        .map_err(Error::io(format!("write {}", path.display())))
}

type Sinks = Vec<(Port, Box<dyn Sink>)>;

/// `-o` takes the main output, in place of standard output.
async fn open_sinks(
    config: &Config,
    ends: &Ends,
    inputs: &Arc<Inputs>,
    is_live: bool,
    data_dir: Option<&DataDir>,
    meters: &Meters,
) -> Result<(Sinks, Option<Replacement>)> {
    let (mut sinks, mut replacement) = (Sinks::new(), None);
    let as_json = config.stages.iter().any(Stage::adds_fields);
    let on = |port, sink: FileSink| match port {
        Port::Main => sink.for_main(inputs, as_json),
        _ => sink,
    };
    if let Some(path) = &ends.output {
        let sink;
        (sink, replacement) = Replacement::begin(path)?;
        sinks.push((
            Port::Main,
            Box::new(MeteredSink(
                on(Port::Main, sink).keeping_style(ends.keeps_style(config)),
                meters.add_sink("output", "file", Port::Main),
            )),
        ));
    }
    for sink in &config.sinks {
        let (kind, name) = host::durable::describe(sink);
        let flow = || meters.add_sink(&name, kind, sink.input);
        let opened: Box<dyn Sink> = match &sink.kind {
            SinkKind::Stdout if sink.input == Port::Main && ends.output.is_some() => continue,
            SinkKind::Stdout => Box::new(MeteredSink(on(sink.input, FileSink::stdout()?), flow())),
            SinkKind::File(path) => Box::new(MeteredSink(on(sink.input, FileSink::open(path, is_live)?), flow())),
            _ => {
                let disk = data_dir.map(|data_dir| data_dir.partition(None)).transpose()?;
                Box::new(Relay::start(host::durable::outlet(sink, None).await?, disk, flow())?)
            }
        };
        sinks.push((sink.input, opened));
    }
    Ok((sinks, replacement))
}
