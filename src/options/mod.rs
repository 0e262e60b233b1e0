//! The machinery of options. Each component declares its own once, and its checks, flags, schema and reference follow.

mod catalog;
mod node;
pub(crate) mod read;
mod schema;
mod table;
pub(crate) mod variables;

pub(crate) use catalog::Catalog;
pub(crate) use node::{Node, Value, normalize};
pub(crate) use read::Parsed;
pub(crate) use table::{Faults, Table, choose};

use std::iter::once;

/// A flag that names a file for an output, the output, and the option that routes to it.
pub(crate) const ROUTES: [(&str, &str, &str); 2] =
    [("late-to", "late", "on_late"), ("errors-to", "errors", "on_error")];

/// What an option's value looks like.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Shape {
    Switch,
    Count,
    /// A list of whole numbers.
    Counts,
    Number,
    Size,
    Duration,
    /// A duration, or `"off"`.
    Timeout,
    /// A duration between times, or a number between numbers.
    Distance,
    /// A [`Shape::Distance`], or `"auto"`.
    Range,
    /// A whole number, which may be negative.
    Integer,
    /// A number between 0 and 1, or a percentage in quotes.
    Share,
    Text,
    Vrl,
    File,
    Files,
    Path,
    Paths,
    Choice(&'static [&'static str]),
    /// A list of words, which its reader checks.
    Words,
    /// A path, or a table of these.
    Key(&'static [Setting]),
    /// A list of [`Shape::Key`]s.
    Keys(&'static [Setting]),
    /// A table of these.
    Table(&'static [Setting]),
    /// A table of names, each with a secret text.
    Secrets,
    /// A table of names, each `"count"` or a table such as `{ sum = ".size" }`.
    Aggregates,
    /// A table whose `type` picks one of these.
    Typed(fn() -> Vec<Kind>),
    /// A table whose `type` picks one of the kinds that the [`Catalog`] lists under the option's name.
    Section,
    /// A list of such tables.
    Sections,
}

/// What holds if an option is left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Fallback {
    Nothing,
    Required,
    /// A value, which is read just as a written one is.
    Value(&'static str),
    /// A description, where the value depends on other things.
    Words(&'static str),
}

/// One option of a component.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub(crate) name: &'static str,
    pub(crate) shape: Shape,
    pub(crate) fallback: Fallback,
    pub(crate) help: &'static str,
}

pub(crate) const fn option(name: &'static str, shape: Shape, help: &'static str) -> Setting {
    Setting { name, shape, fallback: Fallback::Nothing, help }
}

impl Setting {
    /// Makes it an error to leave the option out.
    pub const fn required(self) -> Setting {
        Setting { fallback: Fallback::Required, ..self }
    }

    /// Gives the option a default, written as its value would be: `"10"`, `"5s"`, `".host"`.
    pub const fn default(self, value: &'static str) -> Setting {
        Setting { fallback: Fallback::Value(value), ..self }
    }

    pub(crate) const fn unless_set(self, words: &'static str) -> Setting {
        Setting { fallback: Fallback::Words(words), ..self }
    }

    /// The default, for a reader.
    pub(crate) fn shown_default(&self) -> Option<&'static str> {
        match self.fallback {
            Fallback::Value(text) | Fallback::Words(text) => Some(text),
            Fallback::Nothing | Fallback::Required => None,
        }
    }
}

/// One `type` of transform, source, sink or window, and its options.
#[derive(Clone, Debug)]
pub(crate) struct Kind {
    pub name: &'static str,
    pub help: &'static str,
    pub settings: Vec<Setting>,
}

impl Kind {
    pub fn new(name: &'static str, help: &'static str, settings: &[&[Setting]]) -> Kind {
        let own = settings.iter().copied().flatten().copied();
        Kind { name, help, settings: once(option("type", Shape::Text, "Which kind this is")).chain(own).collect() }
    }
}
