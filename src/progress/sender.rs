//! One sender: how far it has got, and whether it is waited for.

use std::io::{self, Read, Write};
use std::time::Duration;

use super::rules::{Kind, Limits, Rules};
use super::{Holds, NOWHERE};
use crate::event::SenderState;
use crate::event::binary::{Get, Put};
use crate::time::{Nanos, Now, duration, nanos};

const STEADY_REQUESTS: u64 = 8;
/// How long a sporadic sender must be steady before its silences are waited for again.
const PROBATION: Duration = Duration::from_secs(600);
/// A sender that pauses while it is behind is waited for this many times as long as it is behind, and the timeout at most. So one
/// request that was slow on its way holds nothing up for long.
const PAUSE_PER_LAG: u32 = 4;
/// A gain is at least the time allowed for it, divided by this. Less is taken for jitter.
const GAIN_DIVISOR: Nanos = 20;
/// A shorter gap is not shown as a silence, however short the delay is.
const LEAST_SILENCE: Duration = Duration::from_secs(2);
/// Whoever holds the output back for this long is named in the log.
pub(super) const WORTH_TELLING: Duration = Duration::from_secs(10);

/// The events of one sender that have come at one moment.
#[derive(Clone, Copy, Debug)]
pub(super) struct Request {
    /// The earliest of those that were not late, and the earliest of all.
    earliest_in_time: Option<Nanos>,
    earliest: Nanos,
    /// The latest that is not ahead of the clock, or else `NOWHERE`.
    latest: Nanos,
    late: u64,
}

impl Request {
    pub const EMPTY: Request = Request { earliest_in_time: None, earliest: Nanos::MAX, latest: NOWHERE, late: 0 };

    #[inline]
    pub fn add(&mut self, position: Nanos, is_late: bool, is_ahead: bool) {
        self.earliest = self.earliest.min(position);
        self.latest = if is_ahead { self.latest } else { self.latest.max(position) };
        match is_late {
            true => self.late += 1,
            false => self.earliest_in_time = Some(self.earliest_in_time.map_or(position, |own| own.min(position))),
        }
    }

    /// The part of it that others may precede.
    pub fn in_time(self) -> Option<Request> {
        self.earliest_in_time.map(|earliest| Request { earliest, latest: earliest, late: 0, ..self })
    }
}

/// Why a sender's events may be late, until it has sent a request in which none is.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Absence {
    #[default]
    New,
    None,
    /// The sender was silent for so long. If it `was_awaited`, that was past the timeout, or something else ended the wait.
    Away {
        gap: Duration,
        was_awaited: bool,
    },
}

/// The time in which a sender that is behind must gain on the clock.
#[derive(Clone, Copy, Debug)]
struct Trial {
    /// Its best position less the waiting clock. That rises only if it runs faster than the clock.
    lead: Nanos,
    /// Until then its first events still count, so that it cannot gain, and `lead` follows it down.
    settled_at: Duration,
    ends_at: Duration,
    /// A pause or an older file starts the trial afresh, but not again before `lead` has passed this.
    lead_at_restart: Nanos,
}

/// What follows from a sender's past at one moment.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Standing {
    pub state: SenderState,
    pub position: Nanos,
    /// When it is no longer waited for, if nothing more comes.
    pub awaited_until: Duration,
    /// When this next changes by itself.
    pub changes_at: Duration,
}

/// Durations that are moments are on the waiting clock.
#[derive(Debug)]
pub(super) struct Sender {
    pub furthest: Nanos,
    /// When `furthest` last rose.
    advanced_at: Duration,
    /// Its old events that still count.
    pub holds: Holds,
    pub heard: Now,
    /// How far its position was behind the clock then.
    pub lag: Nanos,
    /// Whether old events counted then.
    was_behind: bool,
    /// Since when it has had no silence that it could not explain, and its requests since.
    running_since: Duration,
    pub requests: u64,
    is_sporadic: bool,
    /// When a merged stream last went on with old events after a silence, and how long that was.
    resumed: (Duration, Duration),
    trial: Option<Trial>,
    pub is_given_up: bool,
    /// Whether its source says that it has more.
    pub has_more: bool,
    pub absence: Absence,
    pub late: u64,
    /// When the log is to name it, if it holds the output back then.
    pub tell_at: Option<Duration>,
}

impl Sender {
    pub fn new(now: Now) -> Sender {
        Sender {
            furthest: NOWHERE,
            holds: Holds::default(),
            heard: now,
            advanced_at: now.waited,
            lag: 0,
            was_behind: false,
            running_since: now.waited,
            requests: 0,
            is_sporadic: false,
            resumed: Default::default(),
            trial: None,
            is_given_up: false,
            has_more: false,
            absence: Absence::New,
            late: 0,
            tell_at: Some(now.waited + WORTH_TELLING),
        }
    }

    /// The earliest time that it has sent lately.
    fn position(&self) -> Nanos {
        self.holds.earliest().map_or(self.furthest, |held| held.min(self.furthest))
    }

    pub fn is_steady(&self, rules: &Rules) -> bool {
        let has_run = self.heard.waited.saturating_sub(self.running_since) >= rules.steady_after;
        has_run && self.requests >= STEADY_REQUESTS && !self.is_sporadic && rules.kind != Kind::Pipe
    }

    /// How long it had been silent before `now`, if that is longer than the delay.
    pub fn silence_before(&self, now: Now, rules: &Rules) -> Option<Duration> {
        Some(now.waited.saturating_sub(self.heard.waited)).filter(|gap| *gap > rules.delay && self.requests > 0)
    }

    /// Says whether it has come back from a silence with old events.
    pub fn hear(&mut self, request: Request, now: Now, rules: &Rules) -> bool {
        let (before, has_returned) = (self.position(), self.silence_before(now, rules).is_some());
        let has_old = rules.is_timed && now.wall.saturating_sub(request.earliest) > nanos(rules.delay);
        if let Some(gap) = self.silence_before(now, rules).filter(|_| has_old && rules.kind == Kind::Merged) {
            self.resumed = (now.waited, gap);
        }
        if has_returned && !(has_old && self.is_steady(rules)) {
            (self.running_since, self.requests, self.is_sporadic) = (now.waited, 0, true);
        }
        // The old events of one return may come a moment after its current ones.
        let running = now.waited.saturating_sub(self.running_since);
        self.is_sporadic &= running < PROBATION && !(has_old && running <= rules.delay);
        self.requests += u64::from(self.requests == 0 || now.waited != self.heard.waited);
        self.late += request.late;
        self.absence = if request.late == 0 { Absence::None } else { self.absence };
        let has_paused = now.wall - self.heard.wall > nanos(rules.delay);
        // A time from ahead of the clock stands only until the next request, so that one wild event does not stand for ever.
        let believed = if rules.is_timed { self.furthest.min(self.heard.wall) } else { self.furthest };
        self.furthest = believed.max(if request.latest == NOWHERE { request.earliest } else { request.latest });
        self.heard = now;
        self.advanced_at = if self.furthest > believed { now.waited } else { self.advanced_at };
        if rules.is_timed {
            self.holds.expire(now.waited);
            let age = request.earliest_in_time.map(|earliest| (earliest, now.wall - earliest));
            if let Some((earliest, hold)) =
                age.map(|(time, age)| (time, rules.hold_for(age))).filter(|(_, hold)| !hold.is_zero())
            {
                self.holds.add(earliest, now.waited + hold);
            }
            (self.lag, self.was_behind) = (now.wall - self.position(), self.holds.earliest().is_some());
            self.judge(age.map(|(_, age)| age), has_paused || self.position() < before, rules);
        }
        if self.lag < nanos(WORTH_TELLING) {
            self.tell_at = Some(now.waited + WORTH_TELLING.max(rules.delay));
        }
        has_returned && has_old
    }

    /// Whether it sends, and its time stands still. If its events are late as well, no wait would save one.
    pub fn is_stuck(&self, rules: &Rules) -> bool {
        !self.was_behind && self.heard.waited.saturating_sub(self.advanced_at) > rules.delay.max(LEAST_SILENCE)
    }

    /// Gives up on it, or takes it back. `age` is that of the earliest event that has just come in time, if one has.
    fn judge(&mut self, age: Option<Nanos>, is_set_back: bool, rules: &Rules) {
        let (Limits { current, tolerated, allowance }, now) = (rules.limits(), self.heard.waited);
        if age.is_none() && self.is_stuck(rules) {
            return self.is_given_up = true;
        } else if self.lag <= current {
            return (self.trial, self.is_given_up) = (None, false);
        }
        let Some(age) = age else { return self.is_given_up |= self.heard.wall - self.furthest > tolerated };
        let (lead, settling) = (self.position() - nanos(now), rules.hold_for(self.lag));
        let ends_at = now.saturating_add(allowance).saturating_add(settling * u32::from(self.lag > tolerated));
        let fresh = Trial { lead, settled_at: now + settling, ends_at, lead_at_restart: NOWHERE };
        let trial = self.trial.get_or_insert(fresh);
        if is_set_back && trial.lead > trial.lead_at_restart {
            *trial = Trial { lead_at_restart: trial.lead, ..fresh };
        } else if now <= trial.settled_at {
            trial.lead = trial.lead.min(lead);
        } else if lead - trial.lead > nanos(allowance.min(Duration::from_secs(3600))) / GAIN_DIVISOR {
            (trial.lead, trial.ends_at) = (lead, trial.ends_at.max(now.saturating_add(allowance)));
            self.is_given_up = false;
        }
        self.is_given_up |= now >= trial.ends_at && age > tolerated;
    }

    /// When it is given up on for being behind, unless it gains.
    pub fn trial_ends_at(&self, rules: &Rules) -> Option<Duration> {
        self.trial
            .filter(|_| self.lag > rules.limits().tolerated && rules.kind != Kind::Named)
            .map(|trial| trial.ends_at)
    }

    /// Whether its position is that of a backlog that it is working off.
    pub fn is_catching_up(&self) -> bool {
        self.holds.earliest().is_some() && !self.is_given_up
    }

    /// `hosts_leave` says that silence is not waited for in this fleet.
    pub fn stand(&mut self, now: Duration, rules: &Rules, hosts_leave: bool) -> Standing {
        // A shipper's old events count up to its last request, so that a pause in its backlog moves nothing.
        let holds_run = rules.kind != Kind::Shippers;
        if holds_run {
            self.holds.expire(now);
        }
        let wait = match rules.kind {
            Kind::Named => rules.timeout,
            _ if self.is_given_up => Duration::ZERO,
            _ if self.is_steady(rules) && !hosts_leave => rules.timeout,
            Kind::Shippers | Kind::Inputs | Kind::Merged if self.was_behind => {
                duration(self.lag).saturating_sub(rules.delay).saturating_mul(PAUSE_PER_LAG).min(rules.timeout)
            }
            _ => Duration::ZERO,
        };
        let (resumed_at, gap) = self.resumed;
        let is_resuming = self.heard.waited.saturating_sub(resumed_at) <= rules.delay.max(LEAST_SILENCE);
        let wait = if is_resuming { wait.min(rules.timeout.saturating_sub(gap)) } else { wait };
        let after = |wait| self.heard.waited.saturating_add(wait);
        let held_until = self.holds.last_end().filter(|_| holds_run && !self.is_given_up).unwrap_or_default();
        let awaited_until = if self.has_more { Duration::MAX } else { after(wait).max(held_until) };
        let (silent_at, gone_at) = (after(rules.delay.max(LEAST_SILENCE)), after(rules.timeout));
        let is_behind = self.lag > nanos(rules.delay);
        let (state, changes_at) = match () {
            () if self.has_more => (SenderState::Behind, Duration::MAX),
            () if now >= awaited_until && now >= gone_at => (SenderState::Gone, Duration::MAX),
            () if now >= awaited_until && self.is_given_up => (SenderState::GivenUp, gone_at),
            () if now >= awaited_until => (SenderState::Sporadic, gone_at),
            () if now >= silent_at && held_until <= now => (SenderState::Silent, awaited_until),
            () if now >= silent_at => (SenderState::Behind, awaited_until),
            () => (if is_behind { SenderState::Behind } else { SenderState::Steady }, awaited_until.min(silent_at)),
        };
        let hold_ends = self.holds.next_end().filter(|_| holds_run && state.is_awaited()).unwrap_or(Duration::MAX);
        let position = if self.is_given_up { self.furthest } else { self.position() };
        Standing { state, position, awaited_until, changes_at: changes_at.min(hold_ends) }
    }

    pub fn save(&self, out: &mut dyn Write) -> io::Result<()> {
        self.holds.save(out)?;
        [self.furthest, self.heard.wall, self.lag].into_iter().try_for_each(|time| out.put_i128(time))?;
        [self.heard.waited, self.running_since, self.advanced_at, self.resumed.0, self.resumed.1]
            .into_iter()
            .try_for_each(|at| out.put_duration(at))?;
        [self.requests, self.late].into_iter().try_for_each(|count| out.put_u64(count))?;
        let flags = [self.was_behind, self.is_sporadic, self.is_given_up, self.trial.is_some()];
        flags.into_iter().try_for_each(|flag| out.put_flag(flag))?;
        let Some(trial) = self.trial else { return Ok(()) };
        [trial.lead, trial.lead_at_restart].into_iter().try_for_each(|lead| out.put_i128(lead))?;
        [trial.settled_at, trial.ends_at].into_iter().try_for_each(|at| out.put_duration(at))
    }

    /// What only messages need is not stored.
    pub fn load(input: &mut dyn Read) -> io::Result<Sender> {
        let (holds, furthest, wall, lag) =
            (Holds::load(input)?, input.get_time()?, input.get_time()?, input.get_time()?);
        let heard = Now { wall, waited: input.get_duration()? };
        let trial = |input: &mut dyn Read| {
            let (lead, lead_at_restart) = (input.get_time()?, input.get_time()?);
            io::Result::Ok(Trial {
                lead,
                lead_at_restart,
                settled_at: input.get_duration()?,
                ends_at: input.get_duration()?,
            })
        };
        Ok(Sender {
            holds,
            furthest,
            lag,
            running_since: input.get_duration()?,
            advanced_at: input.get_duration()?,
            resumed: (input.get_duration()?, input.get_duration()?),
            requests: input.get_count()?,
            late: input.get_count()?,
            was_behind: input.get_flag()?,
            is_sporadic: input.get_flag()?,
            is_given_up: input.get_flag()?,
            trial: input.get_flag()?.then(|| trial(input)).transpose()?,
            absence: Absence::None,
            ..Sender::new(heard)
        })
    }
}
