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

/// What becomes of events that are not placed.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Policy {
    pub on_error: OnError,
    pub on_late: OnLate,
    pub forwards_bypassed: bool,
}

impl Default for Policy {
    fn default() -> Policy {
        Policy { on_error: OnError::Forward, on_late: OnLate::Forward, forwards_bypassed: true }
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
        let policy = Policy {
            on_error: table.choice("on_error", &errors).unwrap_or(OnError::Forward),
            on_late: table.choice("on_late", &late).unwrap_or(OnLate::Forward),
            forwards_bypassed: true,
        };
        if policy.on_error == OnError::Fail && environment.is_journaled {
            table.refuse(
                "on_error",
                "with a journal, \"fail\" would stop on the same event at every restart; use \"route\"",
            );
        }
        for (option, _) in policy.routes().filter(|_| !environment.can_route) {
            table.refuse(option, "there is only one output where this runs, so nothing can be routed; use \"forward\"");
        }
        policy
    }

    /// Each option that says `"route"`, and its output.
    pub fn routes(self) -> impl Iterator<Item = (&'static str, Port)> {
        let late = (self.on_late == OnLate::Route).then_some(("on_late", Port::Late));
        late.into_iter().chain((self.on_error == OnError::Route).then_some(("on_error", Port::Errors)))
    }
}
