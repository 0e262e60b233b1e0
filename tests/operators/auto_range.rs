//! `range = "auto"`, on streams whose delays are drawn from a seeded generator.

use proptest::prelude::*;
use streamsort::Port;

use crate::support::{Rig, seeded};

/// Numbers in (0, 1].
struct Dice(u64);

impl Dice {
    fn roll(&mut self) -> f64 {
        self.0 = self.0.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        ((self.0 >> 33) + 1) as f64 / f64::from(1u32 << 31)
    }
}

/// Keys in order of arrival. One is made at every tenth tick, and `delay` says how many ticks it travels.
fn stream(len: usize, mut delay: impl FnMut(usize) -> f64) -> Vec<i64> {
    let mut events: Vec<(i64, i64)> = (0..len).map(|n| (10 * n as i64 + delay(n) as i64, 10 * n as i64)).collect();
    events.sort();
    events.into_iter().map(|(_, key)| key).collect()
}

fn rig(target: f64, max_range: i64) -> Rig {
    Rig::file(&format!(
        "type = 'reorder'\nsort_paths = ['.id']\nrange = 'auto'\nlate_target = {target}\nmax_range = {max_range}\non_late = 'route'"
    ))
}

fn send(rig: &mut Rig, keys: &[i64]) -> f64 {
    rig.send(&keys.iter().map(|key| format!(r#"{{"id":{key}}}"#)).collect::<Vec<_>>()).counts().range.unwrap()
}

fn late_share(rig: &Rig) -> f64 {
    rig.counts().late as f64 / rig.counts().received as f64
}

proptest! {
    #![proptest_config(seeded(12))]

    /// The model sorts the recent disorders for the least range that will do, and releases by the range that is reported.
    #[test]
    fn matches_the_model_across_restarts(seed in any::<u64>(), round in 4..40usize, scale in 20.0..900.0, cut in 1..90usize) {
        let mut dice = Dice(seed);
        let keys = stream(1000, |_| -dice.roll().ln() * scale);
        let (mut single, mut restarted) = (rig(1.0 / round as f64, 5000), rig(1.0 / round as f64, 5000));
        let (mut held, mut out, mut late, mut disorders) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        let (mut furthest, mut before, mut slack) = (0, 5000.0, Vec::new());
        for &key in &keys {
            let range = send(&mut single, &[key]);
            furthest = furthest.max(key);
            disorders.push((furthest - key).min(5000));
            if out.last() > Some(&key) { late.push(key as usize) } else { held.push(key) }
            held.sort();
            out.extend(held.extract_if(.., |key| (furthest - *key) as f64 > range));
            prop_assert_eq!(single.counts().held_events, held.len() as u64);
            prop_assert!(range <= 5000.0 && range >= before * (1.0 - 1.001 / round as f64), "it shrinks slowly");
            if disorders.len() % round == 0 {
                let mut recent = disorders[disorders.len().saturating_sub(8 * round)..].to_vec();
                recent.sort();
                let least = recent[recent.len() - recent.len() / round] as f64;
                prop_assert!(range >= least, "{} is under {}", range, least);
                slack.push(range / least.max(1.0));
            }
            before = range;
        }
        let mut settled = slack.split_off(slack.len() / 2);
        settled.sort_by(f64::total_cmp);
        prop_assert!(settled[settled.len() / 2] < 1.5, "it stays near the least: {:?}", settled);

        keys.chunks(cut).for_each(|batch| _ = send(restarted.restart(), batch));
        prop_assert_eq!(restarted.counts().range, Some(before));
        let out: Vec<usize> = out.into_iter().chain(held).map(|key| key as usize).collect();
        prop_assert_eq!((restarted.finish().ids(Port::Main), restarted.ids(Port::Late)), (out, late));
    }
}

#[test]
fn follows_a_delay_that_steps_up_tenfold_and_back() {
    let mut dice = Dice(1);
    let keys = stream(24_000, |n| dice.roll() * if (8000..16_000).contains(&n) { 2000.0 } else { 200.0 });
    let mut rig = rig(0.005, 600_000);
    let ranges: Vec<f64> = keys.chunks(7900).take(3).map(|phase| send(&mut rig, phase)).collect();
    for (range, delay) in ranges.iter().zip([200.0, 2000.0, 200.0]) {
        assert!((0.7 * delay..1.3 * delay).contains(range), "{ranges:?}");
    }
    assert!(late_share(&rig) <= 0.01, "{}", late_share(&rig));
}

#[test]
fn does_not_chase_a_heavy_tail() {
    let mut dice = Dice(2);
    let keys = stream(30_000, |_| 50.0 / dice.roll().powf(1.0 / 1.2));
    let mut rig = rig(0.005, 600_000);
    let mut ranges: Vec<f64> = keys.chunks(500).map(|batch| send(&mut rig, batch)).collect();
    ranges.sort_by(f64::total_cmp);
    let ideal = 50.0 / 0.005f64.powf(1.0 / 1.2);
    assert!(ranges[30] < 2.0 * ideal, "{} against {ideal}", ranges[30]);
    assert!((0.001..=0.01).contains(&late_share(&rig)), "{}", late_share(&rig));
}

/// A fifth of the events come in batches that are 40 rounds apart.
#[test]
fn learns_bursts_that_are_further_apart_than_it_remembers() {
    let keys = stream(40_000, |n| if n % 5 == 0 { 10.0 * (2000 - n % 2000) as f64 } else { 0.0 });
    let mut rig = rig(0.02, 600_000);
    send(&mut rig, &keys);
    assert!(late_share(&rig) <= 0.04, "{}", late_share(&rig));
}

#[test]
fn a_time_starts_at_a_minute_and_is_held_for_two() {
    let mut rig = Rig::live("type = 'reorder'\nsort_paths = ['.id']\nrange = 'auto'");
    assert_eq!(send(&mut rig, &[1_700_000_000]), 60.0);
    assert_eq!((rig.wait(119_999).counts().held_events, rig.wait(1).counts().held_events), (1, 0));
}
