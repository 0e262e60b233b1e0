//! Stands in for VRL in a build without it: no program compiles, so none ever runs.

use crate::event::{Batch, Event, Field, Problem, Selector};
use crate::time::Nanos;

#[derive(Clone, Debug)]
pub(crate) enum Program {}

#[derive(Debug)]
pub(crate) enum Expression {}

#[expect(dead_code)]
pub(crate) enum Remapped {
    Kept,
    Dropped,
}

impl Program {
    pub fn compile(_source: &str, _repeatable: bool, _limit: usize) -> Result<Program, String> {
        Err("this build has no VRL; use a build with the cargo feature `vrl`, which the default one has".to_owned())
    }

    pub fn in_zone(self, _: Option<&jiff::tz::TimeZone>) -> Program {
        self
    }

    pub fn is_running() -> bool {
        false
    }

    pub fn source(&self) -> &str {
        match *self {}
    }

    pub fn can_be_boolean(&self) -> bool {
        match *self {}
    }

    pub fn bind(&self, _: &mut Selector) -> Expression {
        match *self {}
    }

    pub fn remap(&self, _: Event<'_>, _: Nanos, _: &mut Batch) -> Result<Remapped, Problem> {
        match *self {}
    }
}

impl Expression {
    pub fn evaluate<T>(
        &self,
        _: Event<'_>,
        _: &[Field<'_>],
        _: Nanos,
        _: impl FnOnce(&Field<'_>) -> Result<T, Problem>,
    ) -> Result<T, Problem> {
        match *self {}
    }
}
