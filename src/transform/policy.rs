//! `on_error` and `on_late`: what becomes of events that an operator does not place.

use super::{Environment, Port};
use crate::options::{Setting, Shape, Table, option};

pub(crate) const ERROR_FATES: Shape = Shape::Choice(&["forward", "route", "drop", "fail"]);

pub(crate) const FORWARD_ERRORS: Setting =
    option("on_error", ERROR_FATES, "What becomes of an event that cannot be read").default("forward");

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnError {
    Forward,
    Route,
    Drop,
    Fail,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnLate {
    Forward,
    Flag,
    /// The machine has changed the event already.
    Clamp,
    /// The machine ranks it apart.
    Reopen,
    Route,
    Drop,
}

/// What becomes of an event that fails a condition.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum OnFalse {
    Forward,
    Route,
    Drop,
}

/// What becomes of events that are not placed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub on_error: OnError,
    pub on_late: OnLate,
    pub on_false: OnFalse,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy { on_error: OnError::Forward, on_late: OnLate::Forward, on_false: OnFalse::Forward }
    }
}

impl Policy {
    /// For a transform that has no `on_late`, or one with a default value.
    pub fn read(table: &Table<'_>, environment: &Environment) -> Policy {
        let errors = [
            ("forward", OnError::Forward),
            ("route", OnError::Route),
            ("drop", OnError::Drop),
            ("fail", OnError::Fail),
        ];
        let late = [
            ("forward", OnLate::Forward),
            ("route", OnLate::Route),
            ("drop", OnLate::Drop),
            ("flag", OnLate::Flag),
            ("clamp", OnLate::Clamp),
            ("reopen", OnLate::Reopen),
        ];
        let failing = [("drop", OnFalse::Drop), ("route", OnFalse::Route)];
        let policy = Policy {
            on_error: table.choice("on_error", &errors).unwrap_or(OnError::Forward),
            on_late: table.choice("on_late", &late).unwrap_or(OnLate::Forward),
            on_false: table.choice("on_false", &failing).unwrap_or(OnFalse::Forward),
        };
        if policy.on_error == OnError::Fail && environment.is_journaled {
            table.refuse(
                "on_error",
                "with a journal, \"fail\" would stop on the same event at every restart; use \"route\"",
            );
        }
        for (option, _) in policy.routes().filter(|_| !environment.can_route) {
            let other = if option == "on_false" { "drop" } else { "forward" };
            table.refuse(
                option,
                format!("there is only one output where this runs, so nothing can be routed; use \"{other}\""),
            );
        }
        policy
    }

    /// Each option that says `"route"`, and its output.
    pub fn routes(self) -> impl Iterator<Item = (&'static str, Port)> {
        let routes = [
            (self.on_late == OnLate::Route, "on_late", Port::Late),
            (self.on_false == OnFalse::Route, "on_false", Port::Late),
            (self.on_error == OnError::Route, "on_error", Port::Errors),
        ];
        routes.into_iter().filter_map(|(is_routed, option, port)| is_routed.then_some((option, port)))
    }
}
