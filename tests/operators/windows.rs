//! When windows leave on live input, and where they lie in a time zone.

use std::collections::BTreeMap;

use proptest::prelude::*;
use serde_json::{Value, json};
use streamsort::Port;

use crate::shipper::{event, patterns, ship};
use crate::support::{Rig, START, seeded};

const TOTALS: &str =
    "type = 'top_k'\nk = 20\nsort_paths = ['.host']\naggregate_by = ['.host']\naggregates = { n = 'count' }";
const MINUTES: &str = "window = { size = '1m', time_path = '.t' }";

fn end(result: &Value) -> i64 {
    result["top_k"]["end"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap().as_second() - START as i64
}

/// The end of each result's window in seconds after the start, its host, its count, and whether it is late.
fn totals(rig: &Rig) -> Vec<(i64, u64, u64, bool)> {
    let number = |value: &Value| value.as_u64().unwrap();
    let total = |row: &Value| (end(row), number(&row["host"]), number(&row["n"]), row["top_k"]["late"] == true);
    rig.values(Port::Main).iter().map(total).collect()
}

#[test]
fn what_a_shipper_sends_gives_what_a_file_gives() {
    let best = "type = 'top_k'\nk = 2\nties = 'first'\nsort_paths = ['.v', '.t', '.host']";
    for toml in [
        format!("{TOTALS}\n{MINUTES}"),
        format!("{best}\nwindow = {{ size = '1m', hop = '20s', time_path = '.t' }}"),
        format!("type = 'sort'\nsort_paths = ['.v', '.t', '.host']\n{MINUTES}"),
    ] {
        for (name, shippers) in patterns() {
            let mut live = Rig::live(&toml);
            let sent = ship(shippers, &mut live);
            assert!(live.emitted() > 0 || name.contains("away"), "{name}: windows leave before the end");
            assert!(
                live.finish().lines(Port::Main) == Rig::file(&toml).send(&sent).finish().lines(Port::Main),
                "{name}: {toml}"
            );
        }
    }
}

#[test]
fn snapshot_windows_wait_for_a_backlog_too() {
    let toml = "type = 'top_k'\nk = 1\nsort_paths = ['.v', '.t', '.host']\nwindow = { type = 'snapshot', duration = '1s', time_path = '.t' }";
    let mut live = Rig::live(toml);
    let sent = ship(patterns().remove(0).1, &mut live);
    assert!(live.emitted() > 0);
    assert!(live.finish().lines(Port::Main) == Rig::file(toml).send(&sent).finish().lines(Port::Main));
}

#[test]
fn the_windows_of_a_current_stream_leave_30_s_after_their_end() {
    let mut rig = Rig::live(&format!("{TOTALS}\n{MINUTES}"));
    for second in 0..1000 {
        assert_eq!(rig.send(&[event(0, second * 1000)]).emitted() as i64, (second - 30).max(0) / 60, "at {second} s");
        rig.wait(1000);
    }
}

#[test]
fn a_host_that_lags_within_source_timeout_is_always_waited_for() {
    let mut rig = Rig::live(&format!("{TOTALS}\n{MINUTES}\nsource_timeout = '5m'"));
    (0..1500).for_each(|second| _ = rig.send(&[event(0, second * 1000), event(1, (second - 120) * 1000)]).wait(1000));
    assert!(rig.counts().late == 0 && totals(&rig).iter().all(|(_, _, count, _)| *count == 60));
    assert_eq!(totals(&rig).last().unwrap().0, 1320);
}

#[test]
fn a_frozen_clock_is_given_up_on_and_is_then_ranked_apart() {
    let mut rig = Rig::live(&format!("{TOTALS}\n{MINUTES}"));
    for second in 0..800 {
        rig.send(&[event(0, second * 1000), event(1, 0)]);
        assert_eq!(rig.emitted() > 0, second >= 90, "at {second} s");
        rig.wait(1000);
    }
    let of_frozen: Vec<_> = totals(rig.restart().wait(30_000)).into_iter().filter(|(_, host, ..)| *host == 1).collect();
    assert_eq!(of_frozen, [(60, 1, 91, false), (60, 1, 300, true), (60, 1, 300, true), (60, 1, 109, true)]);
    assert_eq!(totals(&rig).iter().filter(|(_, host, ..)| *host == 0).count(), 12);
}

#[test]
fn an_event_is_late_only_if_its_window_or_a_later_one_has_left() {
    let mut rig = Rig::live(&format!("{TOTALS}\n{MINUTES}"));
    rig.send(&[event(0, -500_000), event(0, 0)]).wait(60_000).send(&[event(1, -300_000), event(2, -600_000)]);
    assert_eq!(totals(rig.wait(60_000)), [(-480, 0, 1, false), (-540, 2, 1, true), (-240, 1, 1, false)]);
    assert!(rig.lines(Port::Main)[1].ends_with(r#"Z","late":true}}"#));
}

#[test]
fn allowed_lateness_alone_says_what_is_late_where_no_sender_is_waited_for() {
    let window = "window = { size = '1m', time_path = '.t', allowed_lateness = '30s', catch_up = 'off' }";
    let mut rig = Rig::live(&format!("{TOTALS}\n{window}"));
    rig.send(&[event(0, -500_000), event(0, 0), event(1, -300_000)]);
    assert_eq!((totals(&rig), rig.counts().dropped), (vec![(-480, 0, 1, false)], 1));
}

proptest! {
    #![proptest_config(seeded(64))]

    /// One shipper, whose old events count until its first request `catch_up` after them.
    #[test]
    fn live_windows_match_the_model(steps in prop::collection::vec((prop_oneof![0..30i64, 40..250i64], 0..14i64, any::<bool>()), 0..22)) {
        let mut rig = Rig::live(&format!("{TOTALS}\non_late = 'route'\nwindow = {{ size = '20s', time_path = '.t', idle_timeout = 'off', catch_up = '7s', source_timeout = 'off' }}"));
        // Each open window's count, and each old event with the moment until which it counts.
        let (mut open, mut left, mut late) = (BTreeMap::<i64, u64>::new(), Vec::<(i64, u64, u64, bool)>::new(), 0);
        let (mut now, mut furthest, mut old) = (0, i64::MIN, Vec::new());
        for (lag, pause, restarts) in steps {
            let (time, end) = (now - lag, (now - lag).div_euclid(20) * 20 + 20);
            if left.last().is_some_and(|last| end <= last.0) {
                late += 1;
            } else {
                *open.entry(end).or_default() += 1;
                furthest = furthest.max(time);
                old.extend((lag > 30).then_some((time, now + 7)));
            }
            rig.send(&[event(0, time * 1000)]);
            if restarts {
                rig.restart();
            }
            let position = old.iter().filter(|(_, until)| *until > now).map(|(time, _)| *time).fold(furthest, i64::min);
            while let Some(first) = open.first_entry().filter(|first| first.key() + 30 <= position) {
                left.push((*first.key(), 0, first.remove(), false));
            }
            now += pause;
            prop_assert_eq!(&totals(rig.wait(pause as u64 * 1000)), &left);
        }
        prop_assert_eq!(rig.lines(Port::Late).len(), late);
    }
}

#[test]
fn days_start_at_the_zones_midnight_and_may_have_23_or_25_hours() {
    for (first_day, hours) in [("2024-03-30", [24, 23, 24]), ("2024-10-26", [24, 25, 24])] {
        let start =
            first_day.parse::<jiff::civil::Date>().unwrap().in_tz("Europe/Berlin").unwrap().timestamp().as_second();
        let lines: Vec<String> = (0..hours.iter().sum::<i64>())
            .map(|hour| json!({"host": 0, "t": start + hour * 3600}).to_string())
            .collect();
        let counts = |shape: &str| {
            let mut rig = Rig::file(&format!(
                "{TOTALS}\nwindow = {{ {shape}, time_path = {{ path = '.t', timezone = 'Europe/Berlin' }} }}"
            ));
            let rows = rig.send(&lines).finish().values(Port::Main);
            assert_eq!(end(&rows[0]) + START as i64, start + 86_400);
            rows.iter().map(|row| row["n"].as_i64().unwrap()).collect::<Vec<_>>()
        };
        assert_eq!(counts("size = '1d'"), hours);
        assert_eq!(counts("size = '2d', hop = '1d'"), [24, 24 + hours[1], 24 + hours[1], 24]);
    }
}

#[test]
fn a_file_may_hold_dates_in_the_future() {
    let line = [event(0, 10 * 86_400_000)];
    assert_eq!(Rig::file(&format!("{TOTALS}\n{MINUTES}")).send(&line).finish().emitted(), 1);
    assert_eq!(Rig::file(&format!("{TOTALS}\nmax_future = '1h'\n{MINUTES}")).send(&line).counts().errors, 1);
}

#[test]
fn windows_by_arrival_follow_a_clock_that_is_put_back() {
    let mut rig = Rig::live(&format!("{TOTALS}\nwindow = {{ size = '1m' }}"));
    rig.wait(30_000).send(&[event(0, 0)]).clock_shift = -20;
    rig.send(&[event(0, 0)]).clock_shift = -3600;
    rig.send(&[event(1, 0)]).wait(30_000);
    assert_eq!(totals(&rig), [(60, 0, 2, false), (-3540, 1, 1, false)]);
}
