//! `reorder` behind one shipper, whose files are behind the clock, or ahead of it.

use proptest::prelude::*;
use streamsort::Port;

use crate::shipper::{event, patterns, ship};
use crate::support::{Rig, START, seeded};

fn reorder(options: &str) -> Rig {
    Rig::live(&format!("type = 'reorder'\nsort_paths = ['.t']\nrange = '5s'\non_late = 'route'\n{options}"))
}

/// Of the events that have left, in milliseconds after the start.
fn times(rig: &Rig) -> Vec<i64> {
    rig.values(Port::Main).iter().map(|event| event["t"].as_i64().unwrap() - START as i64 * 1000).collect()
}

/// Sends what `events` gives for each second, and says how many had left after each.
fn each_second(rig: &mut Rig, seconds: i64, events: impl Fn(i64) -> Vec<String>) -> Vec<usize> {
    let second = |second| {
        let left = rig.send(&events(second * 1000)).emitted();
        rig.wait(1000);
        left
    };
    (0..seconds).map(second).collect()
}

#[test]
fn what_a_shipper_sends_after_a_start_or_an_outage_leaves_in_order() {
    for (name, shippers) in patterns() {
        let mut rig = reorder("");
        let sent = ship(shippers, &mut rig).len();
        assert!(rig.counts().held_events < 200, "{name}: it has caught up");
        let times = times(rig.finish());
        assert_eq!(times.len(), sent, "{name}");
        assert!(times.is_sorted(), "{name}");
    }
}

#[test]
fn without_catch_up_a_backlog_is_late() {
    let mut rig = reorder("catch_up = 'off'");
    ship(patterns().remove(0).1, &mut rig);
    assert!(rig.lines(Port::Late).len() > 10_000);
}

#[test]
fn a_current_stream_leaves_as_it_would_without_catch_up() {
    let current =
        |now: i64| (0..4).map(|host| event(host, now - (now / 1000 * 31 + host as i64 * 977) % 4900)).collect();
    let [with, without] = ["", "catch_up = 'off'"].map(|option| each_second(&mut reorder(option), 60, current));
    assert_eq!(with, without);
}

#[test]
fn files_that_stay_behind_or_stand_still_are_given_up_on_after_a_minute() {
    let laggards: [fn(i64) -> Vec<i64>; 4] = [
        |_| vec![-3_600_000],
        |now| vec![now - 200_000],
        |now| vec![now / 2 - 200_000],
        |now| vec![-900_000, now - 200_000, now - 150_000],
    ];
    for laggard in laggards {
        let events =
            |now: i64| [event(0, now)].into_iter().chain(laggard(now).into_iter().map(|time| event(1, time))).collect();
        let mut rig = reorder("");
        let left = each_second(&mut rig, 130, events);
        assert!(left[59] < 60 && left[61] > 100, "{left:?}");
        assert_eq!(times(&rig).last(), Some(&123_000));
        assert!(rig.counts().late >= 60);
    }
}

#[test]
fn a_stream_that_is_all_behind_is_delayed_by_a_quarter_of_its_age_at_most() {
    let behind = |now: i64| (0..10).map(|tenth| event(0, now - 60_000 + tenth * 100)).collect();
    let [with, without] = ["", "catch_up = 'off'"].map(|option| each_second(&mut reorder(option), 400, behind));
    assert!(with[15..].iter().zip(&without).all(|(with, earlier)| with + 10 >= *earlier), "{with:?}");
}

#[test]
fn a_frozen_clock_does_not_cost_a_backlog_its_order() {
    let mut rig = reorder("");
    let events = |now: i64| {
        let backlog = (0..10).map(|step| event(1, (now * 10 + step * 1000 - 300_000).min(now)));
        [event(0, now), event(2, -3_600_000)].into_iter().chain(backlog).collect()
    };
    each_second(&mut rig, 120, events);
    assert!(rig.values(Port::Late).iter().all(|event| event["host"] == 2));
    assert!(times(&rig).is_sorted() && times(&rig).last() == Some(&113_000));
}

#[test]
fn a_stream_that_loops_or_runs_backwards_stalls_the_rest_for_minutes_at_most() {
    let odd: [fn(i64) -> Vec<String>; 2] =
        [|_| (0..20).map(|step| event(1, step * 3000 - 600_000)).collect(), |now| vec![event(1, -60_000 - now * 10)]];
    for odd in odd {
        let mut rig = reorder("");
        each_second(&mut rig, 330, |now| [odd(now), vec![event(0, now)]].concat());
        assert_eq!(times(&rig).last(), Some(&323_000));
    }
}

#[test]
fn the_default_max_hold_yields_only_in_the_group_that_is_catching_up() {
    let events = |now: i64| match now {
        0 => vec![event(1, -600_000), event(1, 0), event(2, 0)],
        _ => vec![event(1, now * 3 - 600_000)],
    };
    for (option, current_left) in [("", 1), ("max_hold = '10s'", 2)] {
        let mut rig = reorder(&format!("group_by = ['.host']\n{option}"));
        each_second(&mut rig, 40, events);
        assert_eq!(times(&rig).iter().filter(|time| **time == 0).count(), current_left, "{option}");
        assert_eq!(rig.restart().wait(60_000).counts().held_events, 0);
    }
}

#[test]
fn a_backlog_beyond_the_budget_stays_within_it_and_loses_nothing() {
    for option in ["", "group_by = ['.v']"] {
        let mut rig = reorder(&format!("memory_limit = '128K'\n{option}"));
        for first in (0..20_000).step_by(500) {
            rig.send(&(first..first + 500).map(|n| event(0, n * 20 - 600_000)).collect::<Vec<_>>()).wait(10);
            assert!(rig.counts().held_bytes <= 128 << 10);
        }
        assert!(rig.counts().forced_releases > 0);
        assert_eq!(rig.finish().emitted(), 20_000);
    }
}

#[test]
fn a_clock_that_is_20_s_fast_has_its_events_wait_for_their_turn() {
    let mut rig = reorder("");
    each_second(&mut rig, 60, |now| vec![event(1, now + 20_000), event(0, now)]);
    assert_eq!(times(&rig).last(), Some(&53_000));
    assert!(times(&rig).is_sorted());
    assert_eq!((rig.counts().late, rig.counts().out_of_turn), (0, 0));

    let mut rig = reorder("max_hold = '10s'");
    each_second(&mut rig, 60, |now| vec![event(1, now + 20_000), event(0, now)]);
    assert_eq!((rig.counts().late, rig.counts().out_of_turn), (0, 51));
}

#[test]
fn watermark_by_waits_for_sources_that_it_has_not_met() {
    let mut rig = reorder("watermark_by = ['.host']\ngroup_by = ['.absent']");
    rig.send(&[event(0, -4000)]).wait(4000).restart().send(&[event(0, 4000)]).wait(999);
    assert_eq!(rig.emitted(), 0);
    assert_eq!(rig.wait(1).emitted(), 1);
}

/// The rule alone: an event leaves once the furthest, and each old event that counted at the last request, is `range` past it.
#[derive(Default)]
struct Model {
    held: Vec<i64>,
    /// The time of each event that was behind, and until when it counts.
    behind: Vec<(i64, i64)>,
    furthest: Option<i64>,
    out: Vec<i64>,
    late: usize,
}

impl Model {
    fn request(&mut self, times: &[i64], now: i64) {
        for &time in times {
            if self.out.last().is_some_and(|last| time < *last) {
                self.late += 1;
                continue;
            }
            self.held.insert(self.held.partition_point(|held| *held <= time), time);
            self.behind.extend((time < now - 5000).then_some((time, now + 5000)));
            self.furthest = self.furthest.max(Some(time));
        }
        let holds = self.behind.iter().filter(|(_, until)| *until > now).map(|(time, _)| *time);
        let floor = holds.chain(self.furthest).min().map_or(i64::MIN, |pace| pace - 5000);
        self.out.extend(self.held.drain(..self.held.partition_point(|held| *held < floor)));
    }
}

proptest! {
    #![proptest_config(seeded(64))]

    /// The parts lie hours apart, and gain on the clock with each event.
    #[test]
    fn parts_that_gain_match_the_model(steps in prop::collection::vec((0..4usize, 1..5usize, 0..6i64, any::<bool>()), 0..120)) {
        let (mut rig, mut model) = (reorder("max_hold = 'off'\ncatch_up = '5s'\nsource_timeout = 'off'"), Model::default());
        let (mut now, mut leads) = (0, [0, -3_600_000, -7_200_000, -10_800_000]);
        for (part, events, pause, restarts) in steps {
            let times = (0..events).map(|_| {
                leads[part] += if part > 0 { 900 } else { 0 };
                now + leads[part]
            });
            let times: Vec<i64> = times.collect();
            model.request(&times, now);
            rig.send(&times.iter().map(|time| event(part, *time)).collect::<Vec<_>>());
            if restarts {
                rig.restart();
            }
            now += pause * 500;
            prop_assert_eq!(&self::times(rig.wait(pause as u64 * 500)), &model.out);
        }
        prop_assert_eq!(rig.lines(Port::Late).len(), model.late);
    }
}
