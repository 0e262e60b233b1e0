//! A transform from another crate, made a type that a configuration can name.

use std::any::type_name;
use std::io::{self, Read, Write};
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::{Blueprint, Environment, Output, Policy, Port, Share, Stage, Transform, TransformType};
use crate::error::{Error, Result};
use crate::event::binary::{Get, Put};
use crate::event::{Batch, Counts, loading, saving};
use crate::options::{Node, Options, Setting, Table};
use crate::time::{Now, RateLimit};

/// State that lasts through a restart, a reload and a crash. Every [`TransformType`] must have it, so it cannot be forgotten;
/// one that holds nothing writes nothing.
///
/// A journal saves the state now and then, and after a crash replays the input since. So from a loaded state, the same batches
/// and [`Now`]s must always give the same output: read no clock, draw no random numbers, and send nothing in the order of a
/// `HashMap`. Both calls may block.
///
/// A transform that wraps another saves and loads that one too, as `self.inner.save(out)`.
pub trait State {
    /// Writes all of the state. [`Batch::write_to`] writes events that are held.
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
    /// A type called `name`, in lower case, whose tables may have `settings` beside `type` and `name`.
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
        let read = move |table: &Table<'_>, _: &Environment| {
            let (options, build) = (Options::read(table, &own)?, build.clone());
            match build(&options) {
                Ok(_) => {}
                Err(Error::Config(error)) => {
                    error.faults.into_iter().for_each(|fault| table.refuse(&fault.option, fault.message))
                }
                Err(error) => table.refuse("", error.to_string()),
            }
            let written: Vec<_> =
                own.iter().map(|setting| table.node.member(setting.name).map(Node::to_string)).collect();
            let build = move |stage: &Stage, environment: &Environment| {
                Ok(Plugin {
                    has_sink: environment.has_sink,
                    unrouted: RateLimit::default(),
                    inner: build(&options)?,
                    counts: Counts { name: stage.name.clone(), kind: stage.kind, ..Counts::default() },
                })
            };
            Some(Blueprint {
                lineage: Some(format!("{written:?}")),
                adds_fields: true,
                ..Blueprint::new(Policy::default(), build)
            })
        };
        let mut declared = TransformType::declare(name, help, &[settings], read);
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

/// Gives a transform its name, counts what passes through it, and keeps its state apart from that of its neighbours.
struct Plugin<T> {
    inner: T,
    /// `held_bytes` is the size of the state when it was last saved.
    counts: Counts,
    has_sink: [bool; Port::ALL.len()],
    unrouted: RateLimit,
}

/// A plugin's way out. What it sends to an output that has no sink goes to the main one, as a built-in transform's does by default.
struct PluginOutput<'a> {
    output: &'a mut dyn Output,
    counts: &'a mut Counts,
    has_sink: [bool; Port::ALL.len()],
    unrouted: &'a mut RateLimit,
}

#[async_trait]
impl Output for PluginOutput<'_> {
    async fn send(&mut self, mut port: Port, batch: Batch) -> Result<()> {
        if !self.has_sink[port as usize] && !batch.is_empty() {
            let (name, output) = (&self.counts.name, std::mem::replace(&mut port, Port::Main).name());
            self.unrouted.warn(|| {
                format!(
                    "{name}: nothing takes the {output} output, so its events are passed on with the others; \
                     add a [[sinks]] table with input = \"{output}\""
                )
            });
        }
        self.counts.emitted += if port == Port::Main { batch.len() as u64 } else { 0 };
        if batch.is_empty() { Ok(()) } else { self.output.send(port, batch).await }
    }
}

impl<T> Plugin<T> {
    fn split<'a>(&'a mut self, output: &'a mut dyn Output) -> (&'a mut T, PluginOutput<'a>) {
        let Plugin { inner, counts, has_sink, unrouted } = self;
        (inner, PluginOutput { output, counts, has_sink: *has_sink, unrouted })
    }
}

#[async_trait]
impl<T: Transform + State> Transform for Plugin<T> {
    async fn process(&mut self, batch: Batch, now: Now, output: &mut dyn Output) -> Result<()> {
        self.counts.received += batch.len() as u64;
        let (inner, mut output) = self.split(output);
        inner.process(batch, now, &mut output).await
    }

    async fn wake(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let (inner, mut output) = self.split(output);
        inner.wake(now, &mut output).await
    }

    async fn finish(&mut self, now: Now, output: &mut dyn Output) -> Result<()> {
        let (inner, mut output) = self.split(output);
        inner.finish(now, &mut output).await
    }

    fn deadline(&self) -> Option<Duration> {
        self.inner.deadline()
    }

    fn name(&self) -> &str {
        &self.counts.name
    }

    fn counts(&self) -> Vec<Counts> {
        let Counts { name, kind, received, emitted, held_bytes, .. } = self.counts.clone();
        let own = self.inner.counts().into_iter().next().unwrap_or_default();
        let placed = received.saturating_sub(own.bypassed).saturating_sub(own.late).saturating_sub(own.errors);
        vec![Counts { name, kind, received, placed, emitted, held_bytes: held_bytes.max(own.held_bytes), ..own }]
    }

    fn set_share(&mut self, share: Share) {
        self.inner.set_share(share);
    }

    fn can_snapshot(&self) -> bool {
        true
    }

    fn snapshot(&mut self, out: &mut dyn Write) -> Result<()> {
        let mut state = Vec::new();
        self.inner.save(&mut state).map_err(Error::io(format!("save the state of {}", self.name())))?;
        self.counts.held_bytes = state.len() as u64;
        saving(|| out.put_bytes(&state))
    }

    fn restore(&mut self, input: &mut dyn Read) -> Result<()> {
        let state = loading(|| input.get_bytes())?;
        self.counts.held_bytes = state.len() as u64;
        self.inner.load(&mut &state[..]).map_err(Error::io(format!("load the state of {}", self.name())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Finds every event late.
    struct Strict;

    #[async_trait]
    impl Transform for Strict {
        async fn process(&mut self, batch: Batch, _: Now, output: &mut dyn Output) -> Result<()> {
            output.send(Port::Late, batch).await
        }
    }

    impl State for Strict {
        fn save(&mut self, _: &mut dyn Write) -> io::Result<()> {
            Ok(())
        }

        fn load(&mut self, _: &mut dyn Read) -> io::Result<()> {
            Ok(())
        }
    }

    #[tokio::test]
    async fn events_for_an_output_with_no_sink_go_to_the_main_one() {
        let registry = crate::Registry::new().with(TransformType::new("strict", "", &[], |_| Ok(Strict)));
        for (has_sink, port) in [([true; 3], Port::Late), ([true, false, true], Port::Main)] {
            let environment = Environment { has_sink, ..Environment::default() };
            let mut chain = registry.chain("[[transforms]]\ntype = 'strict'", &environment).unwrap();
            let (mut batch, mut output) = (Batch::new(), Vec::<(Port, Batch)>::new());
            batch.push_json("{}");
            chain.process(batch, Now::default(), &mut output).await.unwrap();
            assert!(output.iter().map(|(port, batch)| (*port, batch.len())).eq([(port, 1)]));
        }
    }
}
