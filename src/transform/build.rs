//! Settings to transforms.

use std::io::{Read, Write};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use async_trait::async_trait;

use super::{Chain, Output, Preparer, Transform};
use crate::config::{self, ConfigError, Environment, Operation, Stage};
use crate::error::Result;
use crate::event::Batch;
use crate::key::Axis;
use crate::now::Now;
use crate::operator::inspect::{Findings, Inspect};
use crate::operator::reorder::Reorder;
use crate::operator::rewrite::Forwarder;
use crate::operator::sort::{self, Sort};
use crate::operator::top_k::{self, SnapshotTopK, TopK};
use crate::operator::window::Timing;
use crate::operator::{Counts, FieldReader, Fields, OnError, OnLate, Operator, Outbox, Policy};
use crate::spill::SpillSettings;

/// Builds a transform for a live stream, from the options of one or from a list of `[[transforms]]`.
///
/// # Errors
///
/// [`Error::Config`](crate::Error::Config), with every problem in the text.
pub fn from_toml(toml: &str) -> Result<Box<dyn Transform>> {
    from_toml_in(toml, &Environment::default())
}

/// Like [`from_toml`], for another [`Environment`].
pub fn from_toml_in(toml: &str, environment: &Environment) -> Result<Box<dyn Transform>> {
    Ok(Box::new(chain_from(toml, environment)?))
}

pub(crate) fn chain_from(toml: &str, environment: &Environment) -> Result<Chain> {
    chain_of(&config::parse_stages(toml, "the configuration", environment)?, environment)
}

/// A new, empty chain.
pub(crate) fn chain_of(stages: &[Stage], environment: &Environment) -> Result<Chain> {
    let built = stages.iter().map(|stage| Ok(Box::new(BuiltIn(operator(stage, environment)?)) as Box<dyn Transform>));
    Ok(Chain::new(built.collect::<Result<_>>()?).with_lineages(stages.iter().map(Stage::lineage).collect()))
}

fn operator(stage: &Stage, environment: &Environment) -> Result<Operator> {
    let (outbox, budget) =
        (Outbox::new(&stage.name, stage.kind, stage.policy), stage.budget.bytes_for_one_of(environment.partitions));
    let timing = |timing: Timing| {
        if environment.live { Ok(timing) } else { timing.for_files().ok_or_else(|| needs_time_path(stage)) }
    };
    let reader = |fields: &Fields, timing: Timing| {
        let mut fields = fields.clone();
        // In a file, a date in the future is data, and has no stream to disturb.
        if let Some(time) = fields.time.as_mut().filter(|_| !environment.live && !timing.has_set_max_future) {
            time.max_future = None;
        }
        FieldReader::new(&fields)
    };
    let disk = |disk: &SpillSettings| {
        disk.prepared(environment.spill_dir.as_ref(), stage.node.member("spill_dir").is_some(), budget)
    };
    let operator = match &stage.operation {
        Operation::Reorder(fields, settings) => {
            let settings = settings.for_input(environment.live, environment.is_one_pipe);
            Operator::new(FieldReader::new(fields), Reorder::new(settings, budget), outbox, budget)
        }
        Operation::Sort(fields, settings) => {
            let settings =
                sort::Settings { timing: timing(settings.timing)?, disk: disk(&settings.disk)?, ..settings.clone() };
            Operator::new(reader(fields, settings.timing), Sort::new(settings, budget), outbox, budget)
        }
        Operation::TopK(fields, settings) => {
            let (reader, mut settings) = (reader(fields, settings.timing), (**settings).clone());
            (settings.timing, settings.disk, settings.is_live) =
                (timing(settings.timing)?, disk(&settings.disk)?, environment.live);
            match settings.windows {
                top_k::Windows::Snapshot(lifetime) => {
                    Operator::new(reader, SnapshotTopK::new(settings, lifetime, budget), outbox, budget)
                }
                _ => Operator::new(reader, TopK::new(settings, budget), outbox, budget),
            }
        }
        Operation::Rewrite(rewrite) => Operator::new(rewrite.clone(), Forwarder::default(), outbox, budget),
    };
    Ok(operator.needing_keys(stage.needs_keys(environment.live)))
}

/// A transform that passes nothing on, and fills `findings` at the end of its input.
pub(crate) fn inspector(
    fields: &Fields,
    axis: Axis,
    budget: usize,
    findings: Arc<OnceLock<Findings>>,
) -> Box<dyn Transform> {
    let policy = Policy { on_error: OnError::Drop, on_late: OnLate::Drop, forwards_bypassed: false };
    let (machine, outbox) = (Inspect::new(axis, budget, findings), Outbox::new("inspect", "inspect", policy));
    Box::new(BuiltIn(Operator::new(FieldReader::new(fields), machine, outbox, budget)))
}

fn needs_time_path(stage: &Stage) -> ConfigError {
    let fix = match stage.node.member("window").map_or(0, |window| window.line) {
        0 => "add --time-path, such as --time-path .timestamp".to_owned(),
        line => format!("give the window on line {line} a time_path, such as \".timestamp\""),
    };
    ConfigError::new(format!("{}: the window goes by arrival time, which regular files do not have; {fix}", stage.name))
}

struct BuiltIn(Operator);

impl BuiltIn {
    async fn drain(&mut self, output: &mut dyn Output) -> Result<()> {
        while let Some((port, batch)) = self.0.poll()? {
            output.send(port, batch).await?;
        }
        Ok(())
    }
}

#[async_trait]
impl Transform for BuiltIn {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        self.0.accept(batch, now);
        self.drain(output).await
    }

    async fn wake(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        self.0.wake(now);
        self.drain(output).await
    }

    async fn finish(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        self.0.end(now);
        self.drain(output).await
    }

    fn deadline(&self) -> Option<Duration> {
        self.0.deadline()
    }

    fn name(&self) -> &str {
        self.0.name()
    }

    fn counts(&self) -> Vec<Counts> {
        vec![self.0.counts()]
    }

    fn preparer(&self) -> Option<Preparer> {
        Some(Preparer(vec![self.0.lookahead()]))
    }

    fn can_snapshot(&self) -> bool {
        true
    }

    fn snapshot(&mut self, out: &mut dyn Write) -> Result<()> {
        self.0.save(out)
    }

    fn restore(&mut self, input: &mut dyn Read) -> Result<()> {
        self.0.load(input)
    }
}
