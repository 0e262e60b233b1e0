//! Who holds the stream back and why, in words and in figures.

use std::time::Duration;

use super::sender::{Absence, Sender, Standing, WORTH_TELLING};
use super::{ALL, Filed, Kind, NOWHERE, Senders, UNMET};
use crate::event::{Holder, SenderReport, SenderState, SenderStatus, excerpt};
use crate::key::group;
use crate::time::{Nanos, SECOND, nanos, spell};

const MOST_SHOWN: usize = 100;
/// The log takes only a few at a time, so no more are worded.
const MOST_NOTICES: usize = 8;

/// Why a sender is worth a line in the log.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Cause {
    Holding,
    Timeout,
    Stuck,
    Budget,
}

/// A line for the log.
pub(crate) struct Notice {
    pub scope: u32,
    /// The line is these two, with the name of the scope's group between them.
    pub who: String,
    pub what: String,
    /// Whether it says who is waited for. That is news only while events are held.
    pub is_wait: bool,
    /// Whether a wait that the user has asked for has ended. Others end in the usual run of things.
    pub is_warning: bool,
}

/// A sender's name as plain text. It is cut short if it is long.
fn sender_name(name: &[u8]) -> String {
    match name {
        [] => "the input".to_owned(),
        UNMET => "senders that have not been heard yet".to_owned(),
        _ => group::single_text(name).map_or_else(|| group::describe(name), |text| excerpt(&text)),
    }
}

fn subject(name: &[u8]) -> String {
    if name.is_empty() || name == UNMET { sender_name(name) } else { format!("sender {}", group::describe(name)) }
}

/// A length of time, to the second, or to the millisecond if it is short.
fn roughly(length: Nanos) -> String {
    let unit = if length >= 10 * SECOND { SECOND } else { SECOND / 1000 };
    spell(length.max(0) / unit * unit)
}

/// A round value for an option that is surely above `length`.
fn enough_for(length: Nanos) -> String {
    let unit = if length >= 60 * SECOND { 60 * SECOND } else { SECOND };
    spell(((length + length / 10) / unit + 1) * unit)
}

/// Where a sender stands among the worst. Those that have had late events come before the untroubled, and the longest unheard last.
pub(super) fn badness(sender: &Sender, Standing { state, position, .. }: Standing) -> (u8, Nanos) {
    match state {
        SenderState::Silent | SenderState::Behind => (0, position),
        SenderState::GivenUp => (1, position),
        SenderState::Steady => (2, -Nanos::from(sender.late)),
        _ => (if sender.late > 0 { 3 } else { 4 }, -nanos(sender.heard.waited)),
    }
}

impl Senders {
    pub(super) fn tell(&mut self, id: u32, cause: Cause) {
        self.given_up += u64::from(cause != Cause::Holding);
        if self.notices.len() >= MOST_NOTICES {
            return;
        }
        let (Filed { sender, scope, standing, .. }, timeout) = (&self.table[id], || spell(nanos(self.rules.timeout)));
        let what = match cause {
            Cause::Holding => {
                let at_most = self
                    .wait_left(id)
                    .map_or(String::new(), |left| format!(" for {} more at most", roughly(nanos(left))));
                match standing.state {
                    _ if self.name(id) == UNMET => format!("are waited for{at_most}, since others have started behind"),
                    SenderState::Silent => {
                        let silence = roughly(nanos(self.now.waited.saturating_sub(sender.heard.waited)));
                        format!("has been silent for {silence}, and the output waits for it{at_most}")
                    }
                    _ if sender.has_more => "has more to be read, and the output waits until that can be".to_owned(),
                    _ if at_most.is_empty() => format!(
                        "is {} behind, and the output waits for it; a sender that stays behind is given up on past source_timeout",
                        roughly(sender.lag)
                    ),
                    _ => format!(
                        "is {} behind, and the output waits for it{at_most}, unless it gains on the clock",
                        roughly(sender.lag)
                    ),
                }
            }
            Cause::Timeout => format!("is no longer waited for: it has been quiet for source_timeout ({})", timeout()),
            Cause::Stuck if sender.is_stuck(&self.rules) => {
                "is no longer waited for: its time stands still; check its clock".to_owned()
            }
            Cause::Stuck => format!(
                "is no longer waited for: it is {} behind, and does not gain; check its clock, or set source_timeout = \"{}\"",
                roughly(sender.heard.wall - sender.furthest),
                enough_for(sender.lag)
            ),
            Cause::Budget => {
                "is no longer waited for: the memory budget is full; raise memory_limit, or check watermark_by"
                    .to_owned()
            }
        };
        let is_warning = cause == Cause::Budget || (cause != Cause::Holding && self.rules.kind == Kind::Named);
        let notice =
            Notice { scope: *scope, who: subject(self.name(id)), what, is_wait: cause == Cause::Holding, is_warning };
        self.notices.push(notice);
    }

    /// How long a sender is still waited for if nothing changes. `None` if there is no end to that.
    fn wait_left(&self, id: u32) -> Option<Duration> {
        let Filed { sender, standing, .. } = &self.table[id];
        let until = match standing.state {
            _ if sender.has_more => None,
            SenderState::Behind | SenderState::Steady if self.name(id) != UNMET => sender.trial_ends_at(&self.rules),
            _ => Some(standing.awaited_until),
        };
        until.filter(|until| *until < Duration::MAX).map(|until| until.saturating_sub(self.now.waited))
    }

    /// Why the event that was noted last is late, and what would have helped, if its sender shows that. `position` is the event's, and
    /// `option` names the delay. `None` leaves it to the disorder within that sender.
    pub fn explain_late(&self, position: Nanos, option: &str) -> Option<String> {
        let (sender, rules) = (&self.table[self.last?].sender, &self.rules);
        if rules.kind == Kind::Pipe {
            return None;
        }
        let (age, timeout) =
            (self.now.wall.saturating_sub(position), |length| format!("source_timeout = \"{}\"", enough_for(length)));
        let is_behind = rules.is_timed && self.now.wall - sender.furthest > nanos(rules.delay);
        Some(match sender.absence {
            Absence::New if rules.is_timed => format!(
                "its sender is new, and began {} behind, when nothing showed that it would come; {option} = \"{}\" would have covered that",
                roughly(age),
                enough_for(age)
            ),
            Absence::New => "its sender is new, or was away for longer than source_timeout".to_owned(),
            Absence::Away { gap, was_awaited: true } if gap >= rules.timeout => {
                format!("its sender was away for {}; {} would have waited", roughly(nanos(gap)), timeout(nanos(gap)))
            }
            Absence::Away { gap, was_awaited: false } => format!(
                "its sender was silent for {}, and was not waited for, since it is not steady or hosts keep leaving; watermark_by waits for every sender",
                roughly(nanos(gap))
            ),
            _ if sender.is_given_up && sender.is_stuck(rules) => {
                "its sender's time stands still; check its clock".to_owned()
            }
            _ if sender.is_given_up && is_behind && rules.kind != Kind::Named => {
                format!(
                    "its sender is {} behind, and does not gain; check its clock, or set {}",
                    roughly(age),
                    timeout(age)
                )
            }
            _ if position >= sender.furthest && is_behind => format!(
                "its sender is {} behind, and later events left before it was waited for; check its clock, and any max_hold or max_events; \
                 {option} = \"{}\" would have covered that",
                roughly(age),
                enough_for(age)
            ),
            _ => return None,
        })
    }

    /// The words that name the sender of the event that was noted last, such as ` from "web-1"`.
    pub fn of_last(&self) -> String {
        self.last.map_or(String::new(), |id| group::from_sender(self.name(id)))
    }

    pub fn report(&self) -> SenderReport {
        let status = |&(_, id): &(_, u32)| {
            let Filed { sender, standing, .. } = &self.table[id];
            SenderStatus {
                name: sender_name(self.name(id)),
                state: standing.state,
                position: Some(standing.position).filter(|position| self.rules.is_timed && *position > NOWHERE),
                heard: sender.heard.wall,
                late: sender.late,
            }
        };
        let is_holding = |id: &u32| {
            let Filed { sender, standing, .. } = &self.table[*id];
            let lags = standing.state.is_awaited() && sender.lag >= nanos(WORTH_TELLING);
            standing.state < SenderState::Steady || lags || self.name(*id) == UNMET
        };
        let slowest = self.slowest_id(ALL).or(self.by_badness.first().map(|(_, id)| *id));
        let holder = slowest.filter(is_holding).map(|id| Holder {
            name: sender_name(self.name(id)),
            reason: match self.table[id].standing.state {
                _ if self.name(id) == UNMET => "may yet start behind",
                SenderState::Silent => "is silent",
                _ if self.table[id].sender.has_more => "has more to be read",
                _ => "is behind",
            },
            until: self.wait_left(id).map(|left| self.now.wall + nanos(left)),
        });
        let worst = self.by_badness.iter().take(MOST_SHOWN).map(status).collect();
        SenderReport { by_state: self.by_state, worst, holder }
    }
}
