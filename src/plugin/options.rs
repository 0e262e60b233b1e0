//! Options for a transform of one's own: how they are declared, and their values once they are checked.

use std::any::{Any, type_name};
use std::collections::BTreeMap;
use std::sync::Arc;

use super::{Budget, Keys, TimeKey};
use crate::error::{ConfigError, Error, Fault, Result};
use crate::event::Number;
use crate::operator::keys::{self, Inherited, KEY};
use crate::options::{Fallback, Node, Parsed, Setting, Shape, Table, choose, option, read};
use crate::transform::{Environment, MEMORY};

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

    /// [`Keys`], written as `sort_paths` is.
    pub const fn keys(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Keys(KEY), help)
    }

    /// A [`TimeKey`], written as a window's `time_path` is: a path, or a table with a `format`, a `unit` or a `timezone`.
    pub const fn time(name: &'static str, help: &'static str) -> Setting {
        option(name, Shape::Key(KEY), help)
    }

    /// `memory_limit` and `memory_percent`, which give [`Options::budget`]. A change of them keeps the transform's state.
    pub const BUDGET: &[Setting] = MEMORY;

    pub(super) fn is_of_budget(&self) -> bool {
        MEMORY.iter().any(|own| (own.name, own.help) == (self.name, self.help))
    }

    fn check(&self, node: &Node, table: &Table<'_>, environment: &Environment) -> Parsed<Checked> {
        fn checked<T: Any + Send + Sync>(value: Parsed<T>) -> Parsed<Checked> {
            Ok(Arc::new(value?))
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
            Shape::Keys(_) => {
                let inherited = Inherited { descending: false, nulls_greatest: Some(false), lenient: true };
                checked(Ok(Keys(keys::list(node, self.name, table, inherited, environment))))
            }
            // A key that cannot be read has been noted in the table.
            Shape::Key(_) => checked(Ok(TimeKey(keys::time(node, self.name, table, environment)))),
            built_in => Err(format!("{built_in:?} is read by its own component")),
        }
    }
}

type Checked = Arc<dyn Any + Send + Sync>;

/// The options of one `[[transforms]]` table. Each has been checked against its [`Setting`], and has its default if it was left out.
pub struct Options {
    node: Node,
    values: BTreeMap<&'static str, Option<Checked>>,
    pub(super) budget: Option<Budget>,
}

impl Options {
    /// `None` if an option is wrong, which is noted in the table.
    pub(super) fn read(table: &Table<'_>, settings: &[Setting], environment: &Environment) -> Option<Options> {
        let known = table.faults.count();
        let value = |setting: &Setting| {
            let (name, check) = (setting.name, |node: &Node| setting.check(node, table, environment));
            if setting.fallback == Fallback::Required && !table.has(name) {
                table.refuse(name, format!("it is required; add it. {}", setting.help));
            }
            (name, table.get(name, check).or_else(|| table.default(name, check)))
        };
        let values = settings.iter().filter(|setting| !setting.is_of_budget()).map(value).collect();
        let options = Options { node: table.node.clone(), values, budget: None };
        (table.faults.count() == known).then_some(options)
    }

    /// The same for one instance of the transform, since each has a share of its own.
    pub(super) fn with_budget(&self, budget: Option<Budget>) -> Options {
        Options { node: self.node.clone(), values: self.values.clone(), budget }
    }

    /// The memory that the transform may use.
    ///
    /// # Errors
    ///
    /// If [`Setting::BUDGET`] is not among its settings.
    pub fn budget(&self) -> Result<Budget> {
        let undeclared =
            || self.refuse("memory_limit", "the transform asks for a budget, but does not declare Setting::BUDGET");
        self.budget.clone().ok_or_else(undeclared)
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
