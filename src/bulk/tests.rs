use std::time::Duration;

use super::*;

const BLOCK: usize = 256 << 10;
const MIB: usize = 1 << 20;

/// The seconds that writing takes, and how many MiB go straight to the disk. `ms_per_mib` is given the MiB written so far.
fn simulate(mib: usize, ms_per_mib: impl Fn(Route, usize) -> f64) -> (f64, usize) {
    let (mut chooser, mut total, mut direct) = (Chooser::default(), Duration::ZERO, 0);
    for at in (0..mib * MIB).step_by(BLOCK) {
        let time = Duration::from_secs_f64(ms_per_mib(chooser.route, at / MIB) / 1e3) / (MIB / BLOCK) as u32;
        direct += if chooser.route == Route::Direct { BLOCK } else { 0 };
        total += time;
        chooser.record(BLOCK, time);
    }
    (total.as_secs_f64(), direct / MIB)
}

fn steady(cache: f64, direct: f64) -> impl Fn(Route, usize) -> f64 {
    move |route, _| if route == Route::Cache { cache } else { direct }
}

#[test]
fn a_quick_cache_is_never_left() {
    assert_eq!(simulate(10_000, steady(1.0, 0.1)).1, 0);
}

#[test]
fn writing_takes_little_longer_than_on_the_faster_route() {
    for (cache, direct) in [(4.0, 0.5), (2.0, 10.0), (2.0, 100.0), (50.0, 5.0), (3.0, 3.0)] {
        let best = 10.0 * f64::min(cache, direct);
        let (seconds, _) = simulate(10_000, steady(cache, direct));
        assert!(seconds < 1.1 * best, "{cache} and {direct}: {seconds} s against {best}");
    }
}

#[test]
fn the_cache_is_used_again_once_it_has_recovered() {
    let cost = |route, at| steady(if (1000..2000).contains(&at) { 4.0 } else { 0.3 }, 0.5)(route, at);
    assert!((900..2100).contains(&simulate(10_000, cost).1));
}

#[test]
fn a_disk_that_was_busy_is_soon_tried_again() {
    let (seconds, _) = simulate(2000, |route, at| steady(4.0, if at < 13 { 300.0 } else { 0.5 })(route, at));
    assert!(seconds < 2.0, "{seconds} s");
}

#[test]
fn every_byte_lands_in_its_place_by_any_route() {
    let mut rng = fastrand::Rng::with_seed(1);
    let source: Vec<u8> = std::iter::repeat_with(|| rng.u8(1..)).take(3 * STAGE_LEN).collect();
    let files = [(); 2].map(|()| Arc::new(tempfile::tempfile().unwrap()));
    let (mut models, mut writer, mut which) = ([Vec::new(), Vec::new()], BulkWriter::default(), 0);
    for _ in 0..100 {
        writer.chooser = Chooser::default();
        writer.chooser.route = if rng.u8(..5) == 0 { Route::Cache } else { Route::Direct };
        which ^= usize::from(rng.u8(..8) == 0);
        let model: &mut Vec<u8> = &mut models[which];
        if rng.u8(..8) == 0 {
            model.resize(model.len() + rng.usize(..2 * ALIGN), 0);
        }
        let to_boundary = ALIGN - model.len() % ALIGN;
        let lens = [1, 100, ALIGN, to_boundary, rng.usize(1..BLOCK), rng.usize(1..BLOCK), STAGE_LEN + rng.usize(..2)];
        let bytes = &source[rng.usize(..STAGE_LEN)..][..rng.choice(lens).unwrap()];
        writer.write(&files[which], model.len() as u64, bytes).unwrap();
        model.extend_from_slice(bytes);
        if rng.u8(..20) == 0 {
            writer.finish().unwrap();
        }
    }
    writer.finish().unwrap();
    for (file, model) in files.iter().zip(models) {
        let mut found = vec![0; file.metadata().unwrap().len() as usize];
        read_at(file, 0, &mut found).unwrap();
        assert!(found == model);
        assert_eq!(Arc::strong_count(file), 1);
    }
}

#[test]
fn a_failed_write_is_reported_even_if_it_had_waited() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let (read_only, mut writer) = (Arc::new(File::open(file.path()).unwrap()), BulkWriter::default());
    writer.chooser.route = Route::Direct;
    assert!(writer.write(&read_only, 0, b"line\n").and_then(|()| writer.finish()).is_err());
}
