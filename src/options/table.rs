//! Reads options from one table, and notes every problem rather than stop at the first.

use std::cell::RefCell;
use std::sync::Arc;

use super::{Catalog, Fallback, Kind, Node, Parsed, ROUTES, Setting, Shape, Value, normalize, read};
use crate::error::{ConfigError, Fault};

/// The problems found so far.
#[derive(Default)]
pub(crate) struct Faults {
    found: RefCell<Vec<Fault>>,
    /// All the options that exist, to tell where a misplaced one belongs.
    pub catalog: Arc<Catalog>,
}

impl Faults {
    pub fn new(catalog: &Arc<Catalog>) -> Faults {
        Faults { found: RefCell::default(), catalog: catalog.clone() }
    }

    pub fn add(&self, line: usize, option: &str, message: impl Into<String>) {
        self.found.borrow_mut().push(Fault { line, option: option.to_owned(), message: message.into() });
    }

    pub fn count(&self) -> usize {
        self.found.borrow().len()
    }

    /// The value, unless there was a problem.
    pub fn verdict<T>(self, file: &str, value: T) -> Result<T, ConfigError> {
        let mut faults = self.found.into_inner();
        faults.sort_by_key(|fault| fault.line);
        faults.dedup();
        if faults.is_empty() { Ok(value) } else { Err(ConfigError { file: file.to_owned(), faults }) }
    }
}

/// A table of a configuration, and the options that it may have.
pub(crate) struct Table<'a> {
    pub node: &'a Node,
    pub faults: &'a Faults,
    known: Vec<Setting>,
}

impl<'a> Table<'a> {
    /// Refuses names that are not `known`. `what` names the table in messages.
    pub fn new(node: &'a Node, what: &str, known: Vec<Setting>, faults: &'a Faults) -> Table<'a> {
        let table = Table { node, faults, known };
        let Value::Table(members) = &node.value else {
            faults.add(node.line, "", format!("{what} must be a table of options, not {node}"));
            return table;
        };
        for (at, (written, member)) in members.iter().enumerate() {
            let name = normalize(written);
            if table.setting(&name).is_none() {
                faults.add(member.line, written, table.unknown(&name, what));
            } else if members[..at].iter().any(|(earlier, _)| normalize(earlier) == name) {
                faults.add(member.line, written, "it is set twice; remove one");
            }
        }
        table
    }

    /// A table whose `type` picks one of `kinds`, and the index of that one.
    pub fn typed(
        node: &'a Node,
        what: &str,
        kinds: &[Kind],
        default: Option<&str>,
        faults: &'a Faults,
    ) -> Option<(usize, Table<'a>)> {
        let names = || kinds.iter().map(|kind| kind.name);
        let name = match (node.member("type"), default) {
            (Some(written), _) => {
                choose(written, names()).map_err(|message| faults.add(written.line, "type", message)).ok()?
            }
            (None, Some(default)) => default,
            (None, None) => {
                faults.add(node.line, "type", format!("a {what} needs one: {}", list(names())));
                return None;
            }
        };
        let index = names().position(|known| known == name)?;
        let article = if name.starts_with(['a', 'e', 'i', 'o']) { "an" } else { "a" };
        Some((index, Table::new(node, &format!("{article} {name} {what}"), kinds[index].settings.clone(), faults)))
    }

    /// The table under one of its options, if that is set. `what` names it in messages.
    pub fn inner(&self, name: &str, what: &str) -> Option<Table<'a>> {
        let Shape::Table(known) = self.setting(name)?.shape else { return None };
        Some(Table::new(self.node.member(name)?, what, known.to_vec(), self.faults))
    }

    fn setting(&self, name: &str) -> Option<&Setting> {
        self.known.iter().find(|setting| setting.name == name)
    }

    fn unknown(&self, name: &str, what: &str) -> String {
        let names = self.known.iter().map(|setting| setting.name);
        // These two flags stand for an option and a sink, so they are the ones that cannot be written as they are.
        if let Some((_, output, option)) = ROUTES.iter().find(|(flag, ..)| flag.replace('-', "_") == name) {
            return format!(
                "it is only a flag; set {option} = \"route\", and add a [[sinks]] table with input = \"{output}\""
            );
        }
        match (self.faults.catalog.home_of(name), nearest(name, names.clone())) {
            (Some(home), _) => format!("{what} has no such option; it belongs {home}"),
            (_, Some(near)) => format!("unknown option; did you mean {near}?"),
            _ => format!("unknown option; {what} takes {}", list(names)),
        }
    }

    pub fn has(&self, name: &str) -> bool {
        self.node.member(name).is_some()
    }

    /// `None` if the option is absent, or if `read` refuses it, which is noted.
    pub fn get<T>(&self, name: &str, read: impl FnOnce(&Node) -> Result<T, String>) -> Option<T> {
        debug_assert!(self.setting(name).is_some(), "{name} is not in the table of options");
        read(self.node.member(name)?).map_err(|message| self.refuse(name, message)).ok()
    }

    /// The option's default, if the table of options gives it as a value.
    pub fn default<T>(&self, name: &str, read: impl FnOnce(&Node) -> Parsed<T>) -> Option<T> {
        let Fallback::Value(text) = self.setting(name)?.fallback else { return None };
        let refuse = |message| self.refuse(name, format!("its default is wrong: {message}"));
        read(&Node::flag(Value::Text(text.to_owned()))).map_err(refuse).ok()
    }

    /// The value of an option that has a default.
    pub fn value<T: Default>(&self, name: &str, read: impl Fn(&Node) -> Parsed<T>) -> T {
        self.get(name, &read).or_else(|| self.default(name, &read)).unwrap_or_default()
    }

    /// What the option's word, or else its default, stands for among `meanings`.
    pub fn choice<T: Copy>(&self, name: &str, meanings: &[(&str, T)]) -> Option<T> {
        let word = self.word(name).map(str::to_owned).or_else(|| self.default(name, read::text))?;
        meanings.iter().find(|(known, _)| *known == word).map(|(_, meaning)| *meaning)
    }

    /// `example` is a value to show if the option is absent.
    pub fn require<T>(&self, name: &str, example: &str, read: impl FnOnce(&Node) -> Result<T, String>) -> Option<T> {
        if !self.has(name) {
            self.refuse(name, format!("it is required; for example, {name} = {example}"));
        }
        self.get(name, read)
    }

    /// The option's value among the choices that the table of options gives it.
    pub fn word(&self, name: &str) -> Option<&'static str> {
        let Shape::Choice(choices) = self.setting(name)?.shape else { return None };
        self.get(name, |node| choose(node, choices.iter().copied()))
    }

    /// Notes a problem at the option's line, or else at the table's.
    pub fn refuse(&self, name: &str, message: impl Into<String>) {
        self.faults.add(self.node.member(name).unwrap_or(self.node).line, name, message);
    }

    /// Notes a problem with each of `names` that is set.
    pub fn forbid(&self, names: &[&str], reason: &str) {
        names.iter().filter(|name| self.has(name)).for_each(|name| self.refuse(name, reason));
    }
}

pub(crate) fn choose<'c>(node: &Node, choices: impl Iterator<Item = &'c str> + Clone) -> Result<&'c str, String> {
    let written = match &node.value {
        Value::Text(text) => normalize(text),
        _ => node.to_string(),
    };
    let wanted = match written.as_str() {
        "asc" => "ascending",
        "desc" => "descending",
        "topk" => "top_k",
        other => other,
    };
    choices.clone().find(|choice| *choice == wanted).ok_or_else(|| match nearest(wanted, choices.clone()) {
        Some(near) => format!("{node} is not a choice; did you mean \"{near}\"?"),
        None => format!("{node} is not a choice; use {}", list(choices)),
    })
}

fn nearest<'c>(written: &str, names: impl Iterator<Item = &'c str>) -> Option<&'c str> {
    let scored = names.map(|name| (strsim::jaro_winkler(written, name), name));
    scored.filter(|(score, _)| *score > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, name)| name)
}

fn list<'c>(names: impl Iterator<Item = &'c str>) -> String {
    let names: Vec<&str> = names.collect();
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} or {last}", others.join(", ")),
        _ => names.concat(),
    }
}
