//! A transform from another crate, made a type that a configuration can name.

mod budget;
mod options;
mod reader;
#[cfg(test)]
mod tests;
mod wrapper;

use std::any::type_name;
use std::io::{self, Read, Write};
use std::sync::Arc;

use crate::error::{Error, Result};
use crate::options::{Node, Setting, Table};
use crate::transform::{self, Blueprint, Environment, FORWARD_ERRORS, Policy, Stage, Transform, TransformType};
use wrapper::Plugin;

pub use budget::Budget;
pub use options::Options;
pub use reader::{Keys, Reader, Row, TimeKey};

/// State that lasts through a restart, a reload and a crash. Every [`TransformType`] must have it, so it cannot be forgotten;
/// one that holds nothing writes nothing.
///
/// A journal saves the state now and then, and after a crash replays the input since. So from a loaded state, the same batches
/// and [`Now`](crate::Now)s must always give the same output: read no clock, draw no random numbers, and send nothing in the order of a
/// `HashMap`. Both calls may block.
///
/// A transform that wraps another saves and loads that one too, as `self.inner.save(out)`.
pub trait State {
    /// Writes all of the state. [`Batch::write_to`](crate::Batch::write_to) writes events that are held.
    fn save(&mut self, out: &mut dyn Write) -> io::Result<()>;

    /// Replaces the state with one that was saved under the same options, perhaps by an earlier build.
    fn load(&mut self, input: &mut dyn Read) -> io::Result<()>;
}

impl State for Box<dyn Transform> {
    fn save(&mut self, out: &mut dyn Write) -> io::Result<()> {
        Ok(self.snapshot(out)?)
    }

    fn load(&mut self, input: &mut dyn Read) -> io::Result<()> {
        Ok(self.restore(input)?)
    }
}

impl TransformType {
    /// A type called `name`, in lower case, whose tables may have `settings` beside `type`, `name` and `on_error`.
    ///
    /// `build` makes an empty transform. It is called when a configuration is checked, and again for each partition and each
    /// recovery. When an option changes, the old transform is finished and a new one starts.
    pub fn new<T: Transform + State + 'static>(
        name: &'static str,
        help: &'static str,
        settings: &[Setting],
        build: impl Fn(&Options) -> Result<T> + Send + Sync + 'static,
    ) -> TransformType {
        let (build, own) = (Arc::new(build), settings.to_vec());
        // An `on_error` that it declares itself is its own to read.
        let has_policy = settings.iter().all(|setting| setting.name != FORWARD_ERRORS.name);
        let read = move |table: &Table<'_>, environment: &Environment| {
            let (options, build) = (Options::read(table, &own, environment)?, build.clone());
            let budget = own.iter().any(Setting::is_of_budget).then(|| transform::Budget::read(table));
            let instance = move |environment: &Environment| {
                options.with_budget(budget.map(|budget| Budget::new(budget.usable(environment))))
            };
            match build(&instance(environment)) {
                Ok(_) => {}
                Err(Error::Config(error)) => {
                    error.faults.into_iter().for_each(|fault| table.refuse(&fault.option, fault.message))
                }
                Err(error) => table.refuse("", error.to_string()),
            }
            let lasting = own.iter().filter(|setting| !setting.is_of_budget());
            let written: Vec<_> = lasting.map(|setting| table.node.member(setting.name).map(Node::to_string)).collect();
            let build = move |stage: &Stage, environment: &Environment| {
                let options = instance(environment);
                Ok(Plugin::new(build(&options)?, options.budget, stage, environment))
            };
            let on_error = if has_policy { Policy::read(table, environment) } else { Policy::default() }.on_error;
            Some(Blueprint {
                lineage: Some(format!("{written:?}")),
                adds_fields: true,
                ..Blueprint::new(Policy { on_error, ..Policy::default() }, build)
            })
        };
        let common: &[Setting] = if has_policy { &[FORWARD_ERRORS] } else { &[] };
        let mut declared = TransformType::declare(name, help, &[settings, common], read);
        declared.plugin_crate = type_name::<T>().split("::").next();
        declared
    }

    /// Says that its transforms change no event. Text and CSV then leave as they came, and not as JSON.
    pub fn keeping_events(self) -> TransformType {
        let read = self.read;
        let keeping = move |table: &Table<'_>, environment: &Environment| {
            Some(Blueprint { adds_fields: false, ..read(table, environment)? })
        };
        TransformType { read: Arc::new(keeping), ..self }
    }
}
