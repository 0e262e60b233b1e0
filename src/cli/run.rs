//! Runs a pipeline with the files that the command line names, under its signals.

use std::any::Any;
use std::io::{IsTerminal, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use clap::ArgMatches;

use super::messages;
use super::progress::Progress;
use super::signals::{self, Ending};
use crate::error::{Error, Result};
use crate::host::file::{
    FileSettings, InputPath, Lines, Shape, Spelling, Target, check_overlap, is_closed_stdout, open_output,
};
use crate::runtime::direct::Direct;
use crate::runtime::{Control, Pipeline, Reloads, Report, SinkEntry, SourceEntry, Stop, grouped, journaled};
use crate::transform::{Environment, Port};

pub(super) fn run(
    mut pipeline: Pipeline,
    reloads: Option<Reloads>,
    arguments: &ArgMatches,
    environment: Environment,
) -> Result<()> {
    let inputs = name_inputs(&mut pipeline.source, arguments)?;
    if inputs.is_none() && (arguments.contains_id("inputs") || output_path(arguments).is_some()) {
        return Err(Error::usage("this [source] takes no INPUT and no -o; to write a file, add a file sink"));
    }
    run_on(pipeline, &inputs.unwrap_or_default(), reloads, arguments, environment, || Ok(()))
}

/// Runs a pipeline whose source has been told of its `inputs`. `check` can fail the run before `-o` is put in place.
pub(super) fn run_on(
    mut pipeline: Pipeline,
    inputs: &[InputPath],
    reloads: Option<Reloads>,
    arguments: &ArgMatches,
    environment: Environment,
    check: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let (report_path, output) =
        (arguments.get_one::<PathBuf>("report"), name_output(&mut pipeline, inputs, arguments)?);
    check_overlap(&pipeline.sinks, report_path, inputs)?;
    let write_report = |text: &str| {
        let Some(path) = report_path else { return Ok(()) };
        let written = open_output(path, false).and_then(|mut file| file.write_all(text.as_bytes()));
        written.map_err(Error::io(format!("write {}", path.display())))
    };
    let (control, mut report) = (Control { reloads, ..Control::default() }, Report::default());
    let is_unthrottled = !pipeline.source.is_journaled || pipeline.source.settings.merges_partitions();
    if is_unthrottled && pipeline.any_stage(|stage| stage.frees_much) {
        mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 0);
    }
    // A service has threads for each partition and buffers for each connection. With huge pages, each would take megabytes.
    if pipeline.source.is_journaled || pipeline.any_stage(|stage| stage.avoids_huge_pages) {
        #[cfg(target_os = "linux")]
        let _ = rustix::thread::disable_transparent_huge_pages(true);
    }
    block_on(async {
        let outcome = if pipeline.source.is_journaled {
            write_report("")?;
            messages::show_times();
            signals::watch(&Ending { stop: Some(control.stop.clone()), abandon: None }, control.reloads.as_ref())?;
            match pipeline.group() {
                Some(_) => grouped::run(pipeline, environment, control, &mut report).await,
                None => journaled::run(pipeline, environment, control, &mut report).await,
            }
        } else {
            let has_other_main = pipeline.sinks.iter().any(|sink| sink.input == Port::Main && !is_stdout(sink));
            let mut direct = Direct::new(pipeline, environment).await?;
            write_report("")?;
            direct.open_sinks().await?;
            let if_drains = |stop: &Stop| direct.drains().then(|| stop.clone());
            signals::watch(
                &Ending { stop: if_drains(&control.stop), abandon: if_drains(&control.abandon) },
                control.reloads.as_ref(),
            )?;
            let progress =
                direct.inputs.size.and_then(|size| Progress::start(size, size, direct.meters.source.clone()));
            let watcher =
                progress.as_ref().map(|progress| progress.watcher(output.is_none() && std::io::stdout().is_terminal()));
            direct.run(control, watcher, &mut report).await.map_err(|error| {
                match has_other_main && is_closed_stdout(&error) {
                    true => Error::Failed(
                        "standard output was closed before the other outputs were complete; read it to its end"
                            .to_owned(),
                    ),
                    false => error,
                }
            })
        };
        outcome.and(write_report(&format!("{}\n", serde_json::json!(report))))?;
        check()?;
        signals::uninterrupted(|| output.map_or(Ok(()), |output| output.target.commit()))
    })
}

fn is_stdout(sink: &SinkEntry) -> bool {
    matches!(Target::of(sink), Some(Target::Stdout))
}

fn output_path(arguments: &ArgMatches) -> Option<&PathBuf> {
    let is_stdout =
        |path: &PathBuf| ["-", "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1"].iter().any(|name| path == *name);
    arguments.get_one("output").filter(|path| !is_stdout(path))
}

/// Puts `-o` in place of standard output.
fn name_output(pipeline: &mut Pipeline, inputs: &[InputPath], arguments: &ArgMatches) -> Result<Option<Arc<Lines>>> {
    let Some(path) = output_path(arguments) else { return Ok(None) };
    let (files, adds_fields) = (file_settings(&pipeline.source), pipeline.any_stage(|stage| stage.adds_fields));
    let codec = files.as_ref().zip(inputs.first()).map_or("", |(files, first)| files.codec_name(first));
    let spelling = Spelling::of(path, inputs.first(), codec, adds_fields)?;
    if let Some(mut files) = files {
        // No transform may go on to read cells that have become strings, nor another sink show them.
        let changing = pipeline.stages.iter().position(|stage| stage.blueprint.adds_fields);
        let is_unread =
            changing.is_none_or(|at| at + 1 == pipeline.stages.len() && pipeline.stages[at].kind != "remap");
        files.keeps_cells = matches!(spelling.shape, Shape::Table(_))
            && is_unread
            && pipeline.sinks.iter().all(|sink| sink.input != Port::Main || is_stdout(sink));
        files.keeps_style = spelling.shape == Shape::AsItCame && !adds_fields;
        pipeline.source.settings = Arc::new(files);
    }
    let output = Arc::new(Lines { target: Target::Replaced(path.clone(), Mutex::default()), write: None, spelling });
    pipeline.sinks.retain(|sink| sink.input != Port::Main || !is_stdout(sink));
    pipeline.sinks.insert(
        0,
        SinkEntry {
            kind: "file",
            name: "output".to_owned(),
            input: Port::Main,
            signals: None,
            settings: output.clone(),
        },
    );
    Ok(Some(output))
}

pub(super) fn file_settings(source: &SourceEntry) -> Option<FileSettings> {
    (&*source.settings as &dyn Any).downcast_ref().cloned()
}

/// Puts `INPUT` in place of the source's paths. `None` unless the source reads files.
pub(super) fn name_inputs(source: &mut SourceEntry, arguments: &ArgMatches) -> Result<Option<Vec<InputPath>>> {
    let Some(mut files) = file_settings(source) else { return Ok(None) };
    files.paths = arguments.get_many("inputs").map_or(files.paths, |paths| paths.cloned().collect());
    let inputs = InputPath::find_all(&files.paths)?;
    source.settings = Arc::new(files);
    Ok(Some(inputs))
}

pub(super) fn block_on(work: impl Future<Output = Result<()>>) -> Result<()> {
    let runtime =
        tokio::runtime::Builder::new_multi_thread().enable_all().build().map_err(Error::io("start the runtime"))?;
    let outcome = runtime.block_on(work);
    // Nothing that is still running matters, and a reader may be waiting on a quiet pipe.
    std::mem::forget(runtime);
    outcome
}
