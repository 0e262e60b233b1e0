//! Fleets of senders on the simulated clock, with seeded rates, outages and clocks. Times are milliseconds after the start.

use fastrand::Rng;
use streamsort::Port;

use crate::support::{Rig, START};

const REORDER: &str = "type = 'reorder'\nsort_paths = ['.t']\nrange = '5s'\non_late = 'route'";
const END: i64 = 240_000;
/// The delay of a calm stream: the range, a request, and the disorder within a sender.
const USUAL: i64 = 9000;

#[derive(Clone)]
struct Request {
    at: i64,
    host: String,
    times: Vec<i64>,
}

/// A sender's current events, in a request each second. `skew` is the error of its clock.
fn live(random: &mut Rng, host: &str, span: std::ops::Range<i64>, skew: i64) -> Vec<Request> {
    let (rate, first) = (random.usize(1..5), span.start + random.i64(0..1000));
    let request =
        |at| Request { at, host: host.to_owned(), times: (0..rate).map(|_| at + skew - random.i64(0..1500)).collect() };
    (first..span.end).step_by(1000).map(request).collect()
}

/// The sender keeps what falls in that time, and sends it when it is back.
fn away(mut requests: Vec<Request>, start: i64, length: i64) -> Vec<Request> {
    let kept = requests.iter_mut().filter(|request| request.at >= start);
    (0..).zip(kept).for_each(|(turn, request)| request.at = request.at.max(start + length + 2 * turn));
    requests
}

/// A shipper that starts ten minutes behind, and reads its files in turn. It pauses once on the way.
fn backlog(random: &mut Rng, host: &str, start: i64, files: usize, pause: i64) -> Vec<Request> {
    let mut files: Vec<(i64, i64)> = (0..files).map(|_| (-600_000, random.i64(200..1000))).collect();
    let (mut requests, mut at, pause_after) = (Vec::new(), start, random.usize(5..20));
    while at < END {
        let mut times = Vec::new();
        for (read, step) in &mut files {
            let count = ((at - *read) / *step).min(25);
            times.extend((1..=count).map(|line| *read + line * *step));
            *read += count * *step;
        }
        requests.push(Request { at, host: host.to_owned(), times });
        let is_behind = files.iter().any(|(read, _)| *read < at - 2000);
        at += if is_behind { 100 } else { 1000 } + if requests.len() == pause_after { pause } else { 0 };
    }
    requests
}

/// Each fleet's name, its requests, and the longest that an event may be held.
fn fleets(seed: u64) -> Vec<(&'static str, Vec<Request>, i64)> {
    let random = &mut Rng::with_seed(seed);
    let [two, third] =
        [[live(random, "a", 0..END, 0), live(random, "b", 0..END, 0)].concat(), live(random, "c", 0..END, 0)];
    let beside = |more: Vec<Request>| [two.clone(), more].concat();
    let (soon, length, skew) = (random.i64(15_000..40_000), random.i64(7000..50_000), random.i64(8000..50_000));
    let (apart, pause) = (random.i64(2000..14_000), random.i64(7000..40_000));
    let rolling =
        (0..3).flat_map(|n| away(live(random, &format!("r{n}"), 0..END, 0), soon + n * 18_000, 10_000)).collect();
    let staggered = (0..3).flat_map(|n| backlog(random, &format!("s{n}"), n * apart, 1, 0)).collect();
    let leaving = (12_000..END).step_by(7000).flat_map(|last| live(random, &format!("l{last}"), 0..last, 0)).collect();
    let all_away =
        (0..3).flat_map(|n| away(live(random, &format!("w{n}"), 0..END, 0), soon, 12_000 + n * apart)).collect();
    vec![
        ("steady", beside(third.clone()), USUAL),
        ("a quiet host", beside(third.iter().step_by(30).cloned().collect()), USUAL),
        ("one is away", beside(away(third, soon, length)), length + 20_000),
        ("a slow clock", beside(live(random, "c", 0..END, -skew)), skew + 2 * USUAL + 5000),
        ("one leaves for good", beside(live(random, "c", 0..soon, 0)), 60_000 + USUAL),
        ("hosts keep leaving", beside(leaving), 60_000 + USUAL),
        ("a rolling restart", rolling, 30_000),
        ("all return one by one", all_away, 60_000),
        ("a backlog with a pause", backlog(random, "a", 0, 3, pause), pause + 60_000),
        ("backlogs that start apart", staggered, 80_000),
    ]
}

fn lines(request: &Request) -> Vec<String> {
    let line =
        |time| format!(r#"{{"host":"{}","t":{},"at":{}}}"#, request.host, START as i64 * 1000 + time, request.at);
    request.times.iter().map(line).collect()
}

/// Plays the requests, and restores the transform from a snapshot now and then. Gives each moment, and how many events had left.
fn play(rig: &mut Rig, mut requests: Vec<Request>, restarts: bool) -> Vec<(i64, usize)> {
    requests.sort_by_key(|request| request.at);
    let step = |(number, request): (usize, &Request)| {
        rig.wait(request.at as u64 - rig.waited.as_millis() as u64).send(&lines(request));
        if restarts && number % 97 == 5 {
            rig.restart();
        }
        (request.at, rig.emitted())
    };
    requests.iter().enumerate().map(step).collect()
}

#[test]
fn no_event_of_a_fleet_is_late_or_held_for_long_and_a_restart_changes_nothing() {
    for seed in 0..8 {
        for (name, requests, longest) in fleets(seed) {
            let (mut rig, sent) = (Rig::live(REORDER), requests.iter().map(|request| request.times.len()).sum());
            let left = play(&mut rig, requests.clone(), true);
            let events = rig.finish().values(Port::Main);
            assert_eq!((rig.lines(Port::Late).len(), events.len()), (0, sent), "{name}, seed {seed}");
            assert!(events.is_sorted_by_key(|event| event["t"].as_i64()), "{name}, seed {seed}");
            // What was still held after a request had been held at least until then.
            let still_held = |(at, count): &(i64, usize)| Some(at - events.get(*count)?["at"].as_i64()?);
            let delay = left.iter().filter_map(still_held).max().unwrap();
            assert!(delay <= longest, "{name}, seed {seed}: {delay} ms");
            assert!(left == play(&mut Rig::live(REORDER), requests, false), "{name}, seed {seed}");
        }
    }
}

#[test]
fn the_windows_of_a_fleet_have_the_totals_of_a_file() {
    let totals =
        "type = 'top_k'\nk = 99\nsort_paths = ['.host']\naggregate_by = ['.host']\naggregates = { n = 'count' }";
    for seed in 0..4 {
        for (name, requests, _) in fleets(seed) {
            let toml = |lateness| format!("{totals}\nwindow = {{ size = '10s', time_path = '.t'{lateness} }}");
            let all: Vec<String> = requests.iter().flat_map(lines).collect();
            let expected = Rig::file(&toml("")).send(&all).finish().lines(Port::Main);
            for lateness in ["", ", allowed_lateness = '5s'"] {
                let mut rig = Rig::live(&toml(lateness));
                play(&mut rig, requests.clone(), true);
                assert!(
                    rig.emitted() * 2 > expected.len(),
                    "{name}{lateness}, seed {seed}: windows leave before the end"
                );
                assert!(rig.finish().lines(Port::Main) == expected, "{name}{lateness}, seed {seed}");
            }
        }
    }
}

/// Host `a` goes on, and `b` is away from 20 s to 50 s. Gives how many events were held just before its return, and how many were late.
fn outage_with(options: &str) -> (u64, usize) {
    let (random, mut rig) = (&mut Rng::with_seed(1), Rig::live(&format!("{REORDER}\n{options}")));
    let requests = [live(random, "a", 0..60_000, 0), away(live(random, "b", 0..60_000, 0), 20_000, 30_000)].concat();
    let (before, after) = requests.into_iter().partition(|request| request.at < 50_000);
    play(&mut rig, before, false);
    let held = rig.counts().held_events;
    play(&mut rig, after, false);
    (held, rig.lines(Port::Late).len())
}

#[test]
fn a_sender_holds_only_its_own_group_and_written_bounds_win() {
    let (held, late) = outage_with("");
    assert_eq!(late, 0);
    assert!(matches!(outage_with("group_by = ['.host']"), (own, 0) if own < held / 2));
    assert_eq!(outage_with("group_by = ['.absent']"), (held, 0));
    for bound in ["max_hold = '10s'", "max_events = 30", "source_timeout = '10s'", "watermark_by = []"] {
        assert!(matches!(outage_with(bound), (fewer, 1..) if fewer < held), "{bound}");
    }
}

#[test]
fn a_sender_whose_time_stands_still_and_is_late_anyway_holds_nothing_up() {
    let (random, mut rig) = (&mut Rng::with_seed(1), Rig::live(REORDER));
    let stuck = live(random, "c", 10_000..60_000, 0).into_iter().map(|request| Request { times: vec![0], ..request });
    let left = play(&mut rig, live(random, "a", 0..60_000, 0).into_iter().chain(stuck).collect(), true);
    let left_by = |moment: i64| left.iter().rfind(|(at, _)| *at <= moment).unwrap().1;
    assert!((10_000..58_000).step_by(2000).all(|moment| left_by(moment + 2000) > left_by(moment)));
}

#[test]
fn a_hundred_thousand_senders_that_come_and_go_stay_within_the_budget() {
    let mut rig = Rig::live(&format!("{REORDER}\nmemory_limit = '4M'"));
    for tick in 0..1000 {
        let request = |n| Request { at: tick * 100, host: format!("pod-{tick}-{n}"), times: vec![tick * 100] };
        rig.send(&(0..100).flat_map(|n| lines(&request(n))).collect::<Vec<_>>()).wait(100);
        assert!(rig.counts().held_bytes <= 4 << 20);
    }
    assert_eq!((rig.counts().forced_releases, rig.counts().late), (0, 0));
    assert_eq!(rig.finish().emitted(), 100_000);
}
