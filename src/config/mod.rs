//! TOML, or flags, to checked settings. Every check is made here, before any input is read.

mod codec;
mod ends;
mod error;
pub(crate) mod fluvio;
#[cfg(not(target_family = "wasm"))]
mod inspect;
mod keys;
mod memory;
pub(crate) mod node;
pub(crate) mod options;
mod read;
mod reorder;
pub(crate) mod schema;
mod service;
mod sort;
mod stage;
mod table;
mod top_k;
mod variables;
pub(crate) mod vector;
mod window;

use std::path::{Path, PathBuf};

pub(crate) use codec::{Codec, Decoding};
pub(crate) use ends::{FileSource, Sink, SinkKind, Source};
pub use error::ConfigError;
#[cfg(not(target_family = "wasm"))]
pub(crate) use inspect::Inspection;
pub(crate) use memory::Budget;
pub(crate) use service::{Durability, OnShutdown, Service};
pub(crate) use stage::{Operation, Stage};
pub(crate) use variables::conceal;

use self::node::{Node, Value};
use self::table::{Faults, Table};
use crate::operator::{OnError, OnLate, Port};

/// What a transform may rely on where it runs.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Environment {
    /// Whether events come as they happen, which is the default. If not, they are a finite file, and windows wait for its end.
    pub live: bool,
    /// Whether [`Now`](crate::Now) tells the time. If not, timeouts are off, and a setting that needs one is refused.
    pub has_clock: bool,
    /// Whether runs can be spilled to disk.
    pub has_disk: bool,
    /// Whether the host takes the late and error outputs. If not, `"route"` is refused.
    pub can_route: bool,
    /// Where runs are spilled, whatever the settings say.
    pub spill_dir: Option<PathBuf>,
    /// How many threads a sort may use, unless its settings say.
    pub cores: usize,
    /// How many partitions run the same transforms in this process, and share their memory budgets.
    pub(crate) partitions: usize,
    /// Whether live input is a single pipe, whose events come in the order that one writer chose.
    pub(crate) is_one_pipe: bool,
}

impl Default for Environment {
    fn default() -> Environment {
        let is_native = !cfg!(target_family = "wasm");
        let cores = std::thread::available_parallelism().map_or(1, usize::from);
        Environment {
            live: true,
            has_clock: is_native,
            has_disk: is_native,
            can_route: true,
            spill_dir: None,
            cores,
            partitions: 1,
            is_one_pipe: false,
        }
    }
}

/// What the reading of one transform depends on.
#[derive(Clone, Copy)]
struct Context<'a> {
    environment: &'a Environment,
    /// Whether there is a journal, which replays events after a restart.
    durable: bool,
}

impl Context<'_> {
    /// An option that needs the clock, and can be `"off"`.
    fn timeout<T>(self, table: &Table<'_>, name: &str, read: impl Fn(&Node) -> read::Read<T>, default: T) -> Option<T> {
        let written = table.get(name, read::or_off(read));
        if self.environment.has_clock {
            return written.unwrap_or(Some(default));
        }
        if matches!(written, Some(Some(_))) {
            table.refuse(name, "it needs a clock, and there is none where this runs; remove it");
        }
        None
    }
}

/// A whole pipeline's checked settings.
#[derive(Clone, Debug)]
pub(crate) struct Config {
    pub source: Source,
    pub stages: Vec<Stage>,
    /// At least one takes the main output.
    pub sinks: Vec<Sink>,
    pub service: Service,
}

impl Config {
    pub fn load(file: &Path, environment: &Environment) -> Result<Config, ConfigError> {
        let name = file.display().to_string();
        let bytes = std::fs::read(file)
            .map_err(|error| ConfigError::new(crate::Error::io(format!("read {name}"))(error).to_string()))?;
        // This follows a byte order mark, so UTF-16 from Windows is read too.
        Config::parse(&encoding_rs::UTF_8.decode(&bytes).0, &name, environment)
    }

    /// `file` names the text in messages.
    pub fn parse(text: &str, file: &str, environment: &Environment) -> Result<Config, ConfigError> {
        Config::read(&syntax(text, file)?, file, environment)
    }

    pub fn read(written: &Node, file: &str, environment: &Environment) -> Result<Config, ConfigError> {
        let faults = Faults::default();
        let root = &variables::expand(written, &|name| std::env::var(name).ok(), &faults);
        // What a missing variable leaves behind would be refused a second time.
        faults.verdict(file, ())?;
        let faults = Faults::default();
        let top = Table::new(root, "the top of the file", &[options::TOP], &faults);
        let source = root.member("source").map_or(Some(Source::default()), |node| Source::read(node, &faults));
        let service = Service::read(&top, source.as_ref().map(Source::is_durable));
        let mut source = source.unwrap_or_default();
        let context = Context { environment, durable: source.is_durable() };
        let stages = stage::read_all(transforms(&top), context, &faults);
        if let Source::File(files) = &mut source {
            files.decoding.has_timezone = stages.iter().any(Stage::has_timezone);
        }
        let known_before = faults.count();
        let [listed, as_written] = [root, written].map(|root| root.member("sinks").map_or(&[][..], Node::items));
        let mut sinks: Vec<Sink> =
            listed.iter().zip(as_written).filter_map(|(node, written)| Sink::read(node, written, &faults)).collect();
        if faults.count() == known_before {
            check_routes(&stages, &sinks, &faults);
        }
        vector::check_loop(&source, &sinks, &faults);
        fluvio::check_loop(&source, &sinks, &faults);
        if sinks.iter().all(|sink| sink.input != Port::Main) {
            sinks.push(Sink { input: Port::Main, kind: SinkKind::Stdout, line: 0, place_as_written: None });
        }
        faults.verdict(file, Config { source, stages, sinks, service })
    }

    /// Whether it names files that can change while it stays the same.
    pub fn has_certificates(&self) -> bool {
        let has_tls = |sink: &Sink| matches!(&sink.kind, SinkKind::Vector(settings) if settings.tls.is_some());
        matches!(&self.source, Source::Vector(settings) if settings.tls.is_some()) || self.sinks.iter().any(has_tls)
    }

    /// All that is not a transform, to compare. Comments and spacing make no difference to it.
    pub fn ends_as_text(&self) -> String {
        let sinks: Vec<_> = self.sinks.iter().map(|sink| (sink.input, &sink.kind)).collect();
        format!("{:?}", (&self.source, sinks, &self.service))
    }

    /// The transforms alone, for [`parse_stages`]. Comments, spacing and the order of options make no difference to it.
    pub fn transforms_as_text(&self) -> String {
        let mut nodes: Vec<Node> = self.stages.iter().map(|stage| stage.node.clone()).collect();
        for node in &mut nodes {
            if let Value::Table(members) = &mut node.value {
                members.iter_mut().for_each(|(name, _)| *name = node::normalize(name));
                members.sort_by(|(a, _), (b, _)| a.cmp(b));
            }
        }
        format!("transforms = {}", Node::flag(Value::List(nodes)))
    }
}

/// Reads transforms with no source or sinks: a list of `[[transforms]]`, or the options of a single one.
pub(crate) fn parse_stages(text: &str, file: &str, environment: &Environment) -> Result<Vec<Stage>, ConfigError> {
    let (root, faults) = (syntax(text, file)?, Faults::default());
    let nodes = if root.member("type").is_some() {
        std::slice::from_ref(&root)
    } else {
        let top = Table::new(&root, "the top of the file", &[options::TOP], &faults);
        let others: Vec<&str> =
            options::TOP.iter().map(|setting| setting.name).filter(|name| *name != "transforms").collect();
        top.forbid(&others, "only [[transforms]] are taken here, since the host brings the events; remove it");
        transforms(&top)
    };
    let stages = stage::read_all(nodes, Context { environment, durable: false }, &faults);
    faults.verdict(file, stages)
}

fn syntax(text: &str, file: &str) -> Result<Node, ConfigError> {
    Node::parse(text.trim_start_matches('\u{feff}')).map_err(|(line, message)| ConfigError {
        file: file.to_owned(),
        faults: vec![error::Fault { line, option: String::new(), message }],
    })
}

fn transforms<'a>(top: &Table<'a>) -> &'a [Node] {
    let nodes = top.node.member("transforms").map_or(&[][..], Node::items);
    let is_table = |(_, node): &(String, Node)| matches!(node.value, Value::Table(_));
    match nodes {
        [] => top.refuse("transforms", "there are none; add a [[transforms]] table with a type, such as \"reorder\""),
        [Node { value: Value::Table(members), .. }] if !members.is_empty() && members.iter().all(is_table) => {
            top.refuse(
                "transforms",
                "they form a list, in order; start each with [[transforms]], and give it a name option if you like",
            );
            return &[];
        }
        _ => {}
    }
    nodes
}

fn check_routes(stages: &[Stage], sinks: &[Sink], faults: &Faults) {
    for stage in stages {
        let routes = [
            (stage.policy.on_late == OnLate::Route, "on_late", Port::Late, "late"),
            (stage.policy.on_error == OnError::Route, "on_error", Port::Errors, "errors"),
        ];
        for (_, option, _, name) in routes
            .into_iter()
            .filter(|(is_routed, _, port, _)| *is_routed && sinks.iter().all(|sink| sink.input != *port))
        {
            let line = stage.node.member(option).map_or(0, |node| node.line);
            let fix = match line {
                0 => format!("name a file for them with --{name}-to FILE"),
                _ => format!("add a [[sinks]] table with input = \"{name}\""),
            };
            faults.add(line, option, format!("events are routed to the {name} output, but nothing takes it; {fix}"));
        }
    }
    for (at, sink) in sinks.iter().enumerate() {
        let is_same = |earlier: &Sink| {
            earlier.kind == sink.kind && (earlier.input == sink.input || matches!(sink.kind, SinkKind::File(_)))
        };
        if sinks[..at].iter().any(is_same) {
            faults.add(sink.line, "", "two sinks write to the same place; give each its own");
        }
    }
}
