//! Options for a transform of one's own: how they are declared, and their values once they are checked.

use std::any::{Any, type_name};
use std::collections::BTreeMap;

use super::table::choose;
use super::{Fallback, Node, Parsed, Setting, Shape, Table, option, read};
use crate::error::{ConfigError, Error, Fault, Result};
use crate::event::Number;

/// Each constructor names the type that [`Options::get`] gives for it. `help` is a short sentence with no full stop.
impl Setting {
    /// A `String`.
    pub const fn text(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Text, help)
    }

    /// One of `choices`, which are in lower case, as a `String`.
    pub const fn choice(name: &'static str, choices: &'static [&'static str], help: &'static str) -> Setting {
        option(name, Shape::Choice(choices), help)
    }

    /// A `bool`.
    pub const fn switch(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Switch, help)
    }

    /// A whole number of 0 or more, as a `usize`.
    pub const fn count(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Count, help)
    }

    /// An `f64`.
    pub const fn number(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Number, help)
    }

    /// A size such as `"64K"`, as a `u64` of bytes.
    pub const fn size(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Size, help)
    }

    /// A [`Duration`](std::time::Duration), such as `"5s"`.
    pub const fn duration(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Duration, help)
    }

    /// A [`Path`](crate::Path).
    pub const fn path(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Path, help)
    }

    /// A `Vec` of distinct [`Path`](crate::Path)s.
    pub const fn paths(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Paths, help)
    }

    fn check(&self, node: &Node) -> Parsed<Checked> {
        fn checked<T: Any + Send + Sync>(value: Parsed<T>) -> Parsed<Checked> {
            Ok(Box::new(value?))
        }
        match self.shape {
            Shape::Text => checked(read::text(node)),
            Shape::Choice(choices) => checked(choose(node, choices.iter().copied()).map(str::to_owned)),
            Shape::Switch => checked(read::switch(node)),
            Shape::Count => checked(read::count(0)(node)),
            Shape::Number => checked(read::number(node).map(Number::as_f64)),
            Shape::Size => checked(read::size(node)),
            Shape::Duration => checked(read::duration(node)),
            Shape::Path => checked(read::path(node)),
            Shape::Paths => checked(read::paths(node)),
            built_in => Err(format!("{built_in:?} is read by its own component")),
        }
    }
}

type Checked = Box<dyn Any + Send + Sync>;

/// The options of one `[[transforms]]` table. Each has been checked against its [`Setting`], and has its default if it was left out.
pub struct Options {
    node: Node,
    values: BTreeMap<&'static str, Option<Checked>>,
}

impl Options {
    /// `None` if an option is wrong, which is noted in the table.
    pub(crate) fn read(table: &Table<'_>, settings: &[Setting]) -> Option<Options> {
        let known = table.faults.count();
        let value = |setting: &Setting| {
            let (name, check) = (setting.name, |node: &Node| setting.check(node));
            if setting.fallback == Fallback::Required && !table.has(name) {
                table.refuse(name, format!("it is required; add it. {}", setting.help));
            }
            (name, table.get(name, check).or_else(|| table.default(name, check)))
        };
        let options = Options { node: table.node.clone(), values: settings.iter().map(value).collect() };
        (table.faults.count() == known).then_some(options)
    }

    /// The value of an option that is required or has a default.
    ///
    /// # Errors
    ///
    /// If it has no value, or is not declared as a `T`.
    pub fn get<T: Any + Clone>(&self, name: &str) -> Result<T> {
        self.find(name)?.ok_or_else(|| self.refuse(name, "it is required; add it"))
    }

    /// The value of an option, if it has one.
    ///
    /// # Errors
    ///
    /// If it is not declared as a `T`.
    pub fn find<T: Any + Clone>(&self, name: &str) -> Result<Option<T>> {
        let misread = || {
            self.refuse(name, format!("the transform reads it as {}, but declares no such option", type_name::<T>()))
        };
        let value = self.values.get(name).ok_or_else(misread)?.as_deref();
        value.map(|value| value.downcast_ref().cloned().ok_or_else(misread)).transpose()
    }

    /// The error for a value that the transform cannot work with. It is shown at the option's line, so give the cause and the fix.
    pub fn refuse(&self, name: &str, message: impl Into<String>) -> Error {
        let line = self.node.member(name).unwrap_or(&self.node).line;
        let faults = vec![Fault { line, option: name.to_owned(), message: message.into() }];
        ConfigError { file: "the configuration".to_owned(), faults }.into()
    }
}
