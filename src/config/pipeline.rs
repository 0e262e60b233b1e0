//! A whole configuration: its source, its transforms, its sinks, and how they fit together.

use std::fs::File;
use std::io;
use std::sync::{Arc, LazyLock};

use xxhash_rust::xxh3::{Xxh3, xxh3_64, xxh3_64_with_seed};

use super::{syntax, transforms};
use crate::error::{Error, Result};
use crate::options::{Catalog, Fallback, Faults, Node, Parsed, Setting, Shape, Table, Value, option, read, variables};
use crate::registry::{Registry, load_encoding};
use crate::runtime::service::{self, Service};
use crate::runtime::{Pipeline, SinkEntry, SinkType, SourceEntry, SourceType, has_sink};
use crate::transform::{Environment, Merging, Port, Stage};

const SOURCE: Setting = option("source", Shape::Section, "Where events come from")
    .unless_set("the files on the command line, else standard input");
const SINKS: Setting = option("sinks", Shape::Sections, "Where they go").unless_set("standard output");

/// A table with no options, which stands for the default source or sink.
static EMPTY: Node = Node { line: 0, value: Value::Table(Vec::new()) };

impl Registry {
    /// Adds the options of all that is not a transform.
    pub(super) fn with_ends(&self, mut catalog: Catalog) -> Catalog {
        catalog.top = [&[SOURCE], &catalog.top[..], &[SINKS], service::OPTIONS].concat();
        catalog.sections.push((SOURCE.name, self.sources.iter().map(|source| source.kind.clone()).collect()));
        catalog.sections.push((SINKS.name, self.sinks.iter().map(|sink| sink.kind.clone()).collect()));
        catalog
    }

    pub(crate) fn load(&self, file: &std::path::Path, environment: &Environment) -> Result<Pipeline> {
        let name = file.display().to_string();
        let bytes =
            std::fs::read(file).map_err(|error| Error::usage(Error::io(format!("read {name}"))(error).to_string()))?;
        // This follows a byte order mark, so UTF-16 from Windows is read too.
        self.parse(&encoding_rs::UTF_8.decode(&bytes).0, &name, environment)
    }

    /// `file` names the text in messages.
    pub(crate) fn parse(&self, text: &str, file: &str, environment: &Environment) -> Result<Pipeline> {
        self.pipeline(&syntax(text, file)?, file, environment)
    }

    pub(crate) fn pipeline(&self, written: &Node, file: &str, environment: &Environment) -> Result<Pipeline> {
        let faults = Faults::default();
        let root = &variables::expand(written, &|name| std::env::var(name).ok(), &faults);
        // What a missing variable leaves behind would be refused a second time.
        faults.verdict(file, ())?;
        let faults = Faults::new(&self.catalog());
        let top = Table::new(root, "the top of the file", faults.catalog.top.clone(), &faults);
        let source = self.source(root.member(SOURCE.name).unwrap_or(&EMPTY), &faults);
        let service = Service::read(&top, source.as_ref());
        let environment = Environment {
            is_journaled: source.as_ref().is_some_and(|source| source.is_journaled),
            has_data_dir: top.has("data_dir"),
            merges_partitions: source.as_ref().is_some_and(|source| source.settings.merges_partitions()),
            ..environment.clone()
        };
        let stages = self.stages(transforms(root, &faults), &environment, &faults);
        let sinks = self.sinks([root, written], source.as_ref(), &stages, &faults);
        if let Some(source) = &source {
            check_source(root, source, &stages, &sinks, &faults);
        }
        let Some(source) = faults.verdict(file, source)? else { return Err(Error::usage("there is no source")) };
        let outputs = Port::ALL.map(|port| has_sink(&sinks, port, &source.settings.signals()));
        let registry = self.clone();
        Ok(Pipeline {
            source,
            stages,
            sinks,
            service,
            ends: ends_as_text(root),
            parse: Arc::new(move |text, environment| registry.chain(text, environment)),
            load_encoding,
            version: self.version(environment.is_journaled, outputs)?,
        })
    }

    /// The name of this build. A plugin's sources are not known, so with one the whole program is hashed, if a journal needs that.
    /// Where a plugin's events go also depends on which `outputs` have a sink.
    fn version(&self, is_journaled: bool, outputs: [bool; Port::ALL.len()]) -> Result<String> {
        let ours = env!("STREAMSORT_BUILD");
        if !is_journaled || self.plugin_crates().next().is_none() {
            return Ok(ours.to_owned());
        }
        // The file may be replaced while the program runs, so it is read once.
        static PROGRAM: LazyLock<io::Result<u64>> = LazyLock::new(|| {
            let mut hasher = Xxh3::new();
            io::copy(&mut File::open(std::env::current_exe()?)?, &mut hasher).map(|_| hasher.digest())
        });
        let hash = PROGRAM.as_ref().map_err(|error| Error::io("read this program's own file")(error.kind().into()))?;
        Ok(format!("{ours}+{:016x}", xxh3_64_with_seed(&outputs.map(u8::from), *hash)))
    }

    pub(crate) fn source(&self, node: &Node, faults: &Faults) -> Option<SourceEntry> {
        let kinds = faults.catalog.kinds(SOURCE.name);
        let (index, table) = Table::typed(node, "source", kinds, kinds.first().map(|kind| kind.name), faults)?;
        let SourceType { kind, is_journaled, read } = &self.sources[index];
        let settings = read(&table);
        Some(SourceEntry { kind: kind.name, is_journaled: *is_journaled && !settings.has_end(), settings })
    }

    /// `written` is `node` with its variables still in it. A sink is named by those, since their values may be secrets.
    fn sink(
        &self,
        node: &Node,
        written: &Node,
        default: Option<&str>,
        signals: &[&'static str],
        faults: &Faults,
    ) -> Option<SinkEntry> {
        let (index, table) = Table::typed(node, "sink", faults.catalog.kinds(SINKS.name), default, faults)?;
        let SinkType { kind, read } = &self.sinks[index];
        let (input, settings) = (table.choice("input", &Port::ALL.map(|port| (port.name(), port)))?, read(&table));
        let place_option = kind.settings.iter().find(|setting| setting.fallback == Fallback::Required);
        let as_written = place_option.and_then(|option| read::text(written.member(option.name)?).ok());
        let place = as_written.filter(|place| place.contains("${")).or_else(|| settings.place());
        let name = place.map_or(kind.name.to_owned(), |place| format!("{} {place}", kind.name));
        let signals = table.get("signals", |node| read_signals(node, signals));
        Some(SinkEntry { kind: kind.name, name, input, signals, settings })
    }

    /// `roots` is the file with its variables filled in, and as it was written.
    fn sinks(
        &self,
        roots: [&Node; 2],
        source: Option<&SourceEntry>,
        stages: &[Stage],
        faults: &Faults,
    ) -> Vec<SinkEntry> {
        let (mut sinks, mut tables, known_before) = (Vec::<SinkEntry>::new(), Vec::new(), faults.count());
        let signals = source.map(|source| source.settings.signals()).unwrap_or_default();
        let [nodes, as_written] = roots.map(|root| root.member(SINKS.name).map_or(&[][..], Node::items));
        for (node, written) in nodes.iter().zip(as_written) {
            let known = faults.count();
            let Some(sink) = self.sink(node, written, None, &signals, faults) else { continue };
            let is_same = |earlier: &SinkEntry| {
                share_a_place(earlier, &sink, &signals) && earlier.settings.tenant() == sink.settings.tenant()
            };
            if faults.count() == known && sinks.iter().any(is_same) {
                faults.add(node.line, "", "two sinks write to the same place; give each its own");
            }
            if let Some((option, fix)) = source.and_then(|source| source.settings.refuse_loop(&*sink.settings)) {
                faults.add(node.line, option, fix);
            }
            sinks.push(sink);
            tables.push(written);
        }
        name_tenants(&mut sinks, &tables, &signals);
        if sinks.iter().all(|sink| sink.input != Port::Main) {
            sinks.extend(self.sink(&EMPTY, &EMPTY, self.sinks.first().map(|sink| sink.kind.name), &signals, faults));
        }
        if faults.count() == known_before {
            stages.iter().for_each(|stage| check_routes(stage, &sinks, &signals, faults));
        }
        sinks
    }
}

/// Whether two sinks would write the same events to one place, or any events to a place that cannot be shared.
fn share_a_place(one: &SinkEntry, other: &SinkEntry, signals: &[&str]) -> bool {
    (one.kind, one.settings.place()) == (other.kind, other.settings.place())
        && (one.input == other.input || !one.settings.can_be_shared())
        && (signals.is_empty() || signals.iter().any(|own| one.takes(Some(own)) && other.takes(Some(own))))
}

/// Gives sinks that share a place a name each, since the journal keeps one cursor for a name. The name ends in a hash of the sink's
/// table as it was written. So it stays the same when the sinks change places, or a secret in a variable is replaced.
fn name_tenants(sinks: &mut [SinkEntry], tables: &[&Node], signals: &[&str]) {
    for (index, table) in tables.iter().enumerate() {
        if sinks.iter().filter(|other| share_a_place(other, &sinks[index], signals)).count() > 1 {
            sinks[index].name += &format!(" #{:08x}", xxh3_64(table.canonical().to_string().as_bytes()) as u32);
        }
    }
}

/// Checks what the source asks of the rest.
fn check_source(root: &Node, source: &SourceEntry, stages: &[Stage], sinks: &[SinkEntry], faults: &Faults) {
    let table = root.member(SOURCE.name).unwrap_or(&EMPTY);
    let refuse = |option, fix| faults.add(table.member(option).unwrap_or(table).line, option, fix);
    if faults.count() > 0 {
        return;
    }
    if source.settings.needs_merge_key() && Merging::of(stages).is_none() {
        let fix = "it merges by the key of a reorder, or by a window's time_path; put one first, or behind a filter";
        refuse("merge_partitions", fix);
    }
    let group = source.settings.group().filter(|_| root.member("data_dir").is_none());
    if let Some((option, fix)) = group.and_then(|group| group.refuse(sinks)) {
        refuse(option, fix);
    }
}

/// Reads a sink's `signals`, which must be among the source's.
fn read_signals(node: &Node, known: &[&'static str]) -> Parsed<Vec<&'static str>> {
    let signal = |item: &Node| {
        let found = known.iter().find(|signal| read::is_word(item, signal)).copied();
        found.ok_or_else(|| format!("{item} is no signal; the source has {}", known.join(", ")))
    };
    match node.items() {
        _ if known.is_empty() => {
            Err("this source has no signals; remove it, and choose events with a filter".to_owned())
        }
        [] => Err(format!("it is empty; name some of {}", known.join(", "))),
        items => items.iter().map(signal).collect(),
    }
}

fn check_routes(stage: &Stage, sinks: &[SinkEntry], signals: &[&str], faults: &Faults) {
    for (option, port) in stage.blueprint.policy.routes().filter(|(_, port)| !has_sink(sinks, *port, signals)) {
        let (line, name) = (stage.node.member(option).map_or(0, |node| node.line), port.name());
        let fix = match line {
            0 => format!("name a file for them with --{name}-to FILE"),
            _ if has_sink(sinks, port, &[]) => "give its sink every signal that the main output has".to_owned(),
            _ => format!("add a [[sinks]] table with input = \"{name}\""),
        };
        faults.add(line, option, format!("events are routed to the {name} output, but nothing takes it; {fix}"));
    }
}

/// All but the transforms. Comments, spacing and the order of options make no difference to it.
fn ends_as_text(root: &Node) -> String {
    let Value::Table(members) = root.canonical().value else { return String::new() };
    let ends = members.iter().filter(|(name, _)| name != super::TRANSFORMS.name);
    ends.flat_map(|(name, node)| node.items().iter().map(move |item| format!("{name} = {}\n", item.canonical())))
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(sinks: &[&str]) -> Result<Vec<String>> {
        let sinks: String = sinks.iter().map(|sink| format!("[[sinks]]\n{}\n", sink.replace(';', "\n"))).collect();
        let text = format!("{sinks}[[transforms]]\ntype = 'select'\npaths = ['.a']");
        let pipeline = Registry::new().parse(&text, "test.toml", &Environment::default())?;
        Ok(pipeline.sinks.into_iter().map(|sink| sink.name).collect())
    }

    #[test]
    fn two_sinks_with_one_receiver_are_refused() {
        for sinks in [
            ["type = 'vector'; address = 'a:1'", "type = 'vector'; address = 'http://a:1'"],
            ["type = 'file'; path = 'a'", "type = 'file'; path = 'a'; input = 'late'"],
            ["type = 'http'; address = 'http://a/b'", "type = 'http'; address = 'http://a/b'; compression = 'gzip'"],
        ] {
            assert!(names(&sinks).unwrap_err().to_string().contains("two sinks write to the same place"), "{sinks:?}");
        }
    }

    #[test]
    fn tenants_of_one_address_have_a_name_each_in_any_order() {
        for sink in ["type = 'http'; address = 'http://a/b'", "type = 'otlp'; address = 'a:4317'"] {
            let [red, blue] = ["red", "blue"].map(|tenant| format!("{sink}; headers = {{ x-tenant = '{tenant}' }}"));
            let (forward, backward) = (names(&[&red, &blue]).unwrap(), names(&[&blue, &red]).unwrap());
            assert_ne!(forward[0], forward[1]);
            assert!(forward.iter().eq(backward.iter().rev()));
            assert!(!names(&[&red]).unwrap()[0].contains('#'));
        }
    }
}
