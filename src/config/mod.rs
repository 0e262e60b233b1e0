//! TOML to transforms, or to a whole pipeline, through a [`Registry`]. Every check is made here, before any input is read.

#[cfg(feature = "cli")]
mod pipeline;

use std::sync::Arc;

use crate::error::{ConfigError, Fault, Result};
use crate::options::{Catalog, Faults, Node, Setting, Shape, Table, Value, normalize, option};
use crate::registry::{Registry, load_encoding};
use crate::transform::{Chain, Environment, Stage, Transform};

const TRANSFORMS: Setting = option("transforms", Shape::Sections, "What is done to them, in turn").required();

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
    Registry::new().from_toml(toml, environment)
}

impl Registry {
    /// Like [`from_toml_in`], with the types of this registry.
    pub fn from_toml(&self, toml: &str, environment: &Environment) -> Result<Box<dyn Transform>> {
        Ok(Box::new(self.chain(toml, environment)?))
    }

    pub(crate) fn chain(&self, toml: &str, environment: &Environment) -> Result<Chain> {
        let (file, catalog) = ("the configuration", self.catalog());
        let (root, faults) = (syntax(toml, file)?, Faults::new(&catalog));
        let nodes = if root.member("type").is_some() {
            std::slice::from_ref(&root)
        } else {
            let Value::Table(members) = &root.value else { return Ok(Chain::default()) };
            for (name, node) in members.iter().filter(|(name, _)| normalize(name) != TRANSFORMS.name) {
                let home = catalog.home_of(&normalize(name)).filter(|home| home.contains(TRANSFORMS.name));
                let usual = "only [[transforms]] are taken here, since the host brings the events; remove it";
                faults.add(node.line, name, home.map_or(usual.to_owned(), |home| format!("it belongs {home}")));
            }
            transforms(&root, &faults)
        };
        let stages = self.stages(nodes, environment, &faults);
        Chain::of(&faults.verdict(file, stages)?, environment)
    }

    /// Every option that a configuration can have.
    pub(crate) fn catalog(&self) -> Arc<Catalog> {
        let kinds = self.transforms.iter().map(|transform| transform.kind.clone()).collect();
        let catalog = Catalog { top: vec![TRANSFORMS], sections: vec![(TRANSFORMS.name, kinds)] };
        #[cfg(feature = "cli")]
        let catalog = self.with_ends(catalog);
        Arc::new(catalog)
    }

    /// Reads the list of transforms, and gives each a name of its own.
    fn stages(&self, nodes: &[Node], environment: &Environment, faults: &Faults) -> Vec<Stage> {
        let mut stages: Vec<Stage> = Vec::new();
        for (position, node) in (1..).zip(nodes) {
            let typed = Table::typed(node, "transform", faults.catalog.kinds(TRANSFORMS.name), None, faults);
            let read =
                |(index, table): (usize, Table<'_>)| self.transforms[index].read(&table, environment, load_encoding);
            let Some(mut stage) = typed.and_then(read) else { continue };
            match (stages.iter().any(|earlier| earlier.name == stage.name), node.member("name")) {
                (true, Some(name)) => {
                    faults.add(name.line, "name", format!("an earlier transform is called {name} too; choose another"))
                }
                (true, None) => stage.name = format!("{}_{position}", stage.kind),
                (false, _) => {}
            }
            stages.push(stage);
        }
        stages
    }
}

fn syntax(text: &str, file: &str) -> Result<Node, ConfigError> {
    Node::parse(text.trim_start_matches('\u{feff}')).map_err(|(line, message)| ConfigError {
        file: file.to_owned(),
        faults: vec![Fault { line, option: String::new(), message }],
    })
}

fn transforms<'a>(root: &'a Node, faults: &Faults) -> &'a [Node] {
    let written = root.member(TRANSFORMS.name);
    let refuse = |message: &str| faults.add(written.unwrap_or(root).line, TRANSFORMS.name, message);
    let nodes = written.map_or(&[][..], Node::items);
    let is_table = |(_, node): &(String, Node)| matches!(node.value, Value::Table(_));
    match nodes {
        [] => refuse("there are none; add a [[transforms]] table with a type, such as \"reorder\""),
        [Node { value: Value::Table(members), .. }] if !members.is_empty() && members.iter().all(is_table) => {
            refuse("they form a list, in order; start each with [[transforms]], and give it a name option if you like");
            return &[];
        }
        _ => {}
    }
    nodes
}
