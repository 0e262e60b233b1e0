use std::sync::{Arc, Weak};

use super::*;
use crate::event::Event;

const RUN_LEN: usize = 400;
const RUNS: usize = 20;

fn runs_of(keys: &[Vec<u8>], dir: &tempfile::TempDir, max_merge: usize) -> Runs {
    let disk = SpillSettings {
        dir: Some(dir.path().to_owned()),
        io_buffer: 300,
        max_merge,
        writes_behind: false,
        least_band: 1200,
    };
    let mut runs = Runs::new(&disk);
    for part in numbered(keys).chunks_mut(RUN_LEN) {
        part.sort();
        runs.add(0, &mut Counts::default(), |writer| {
            part.iter().try_for_each(|(key, bytes)| writer.push(&[key], Event::from_json(bytes)))
        })
        .unwrap();
    }
    runs
}

fn numbered(keys: &[Vec<u8>]) -> Vec<(Vec<u8>, Vec<u8>)> {
    keys.iter().cloned().zip((0u32..).map(|number| number.to_be_bytes().to_vec())).collect()
}

fn keys(mut number: impl FnMut(usize) -> usize, start: &[u8]) -> Vec<Vec<u8>> {
    (0..RUNS * RUN_LEN).map(|at| [start, &number(at).to_be_bytes()].concat()).collect()
}

/// Gives the records that leave by `through`, and calls `watch` before each.
fn drain(runs: &mut Runs, through: Nanos, mut watch: impl FnMut(usize)) -> Vec<(Vec<u8>, Vec<u8>)> {
    let (mut merge, mut records) = (runs.merge(through, usize::MAX, &mut Counts::default()).unwrap(), Vec::new());
    while let Some((key, event)) = merge.peek() {
        watch(records.len());
        records.push((key.to_vec(), event.bytes.to_vec()));
        merge.advance().unwrap();
    }
    runs.finish(merge);
    records
}

fn extents(runs: &Runs) -> Vec<(Weak<RunFile>, u64)> {
    runs.runs.iter().flat_map(|run| &run.extents).map(|extent| (Arc::downgrade(&extent.file), extent.len())).collect()
}

fn bytes_kept(extents: &[(Weak<RunFile>, u64)]) -> u64 {
    extents.iter().filter(|(file, _)| file.strong_count() > 0).map(|(_, len)| len).sum()
}

#[test]
fn a_merge_frees_the_disk_as_it_goes() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(1));
    let inputs = [
        (keys(|_| rng.usize(..), b""), 0.2),
        (keys(|at| at + rng.usize(..50), b""), 0.55),
        (keys(|_| rng.usize(..), &[7; 20]), 0.6),
    ];
    for (keys, most_spent) in inputs {
        let mut runs = runs_of(&keys, &dir, usize::MAX);
        let extents = extents(&runs);
        let all = bytes_kept(&extents) as f64;
        let merged = drain(&mut runs, Nanos::MAX, |done| {
            let (kept, left) = (bytes_kept(&extents) as f64 / all, 1.0 - done as f64 / keys.len() as f64);
            assert!(kept <= left + most_spent, "{kept} is kept with {left} to go");
        });
        assert_eq!((merged.len(), bytes_kept(&extents)), (keys.len(), 0));
    }
}

#[test]
fn bands_change_no_order_in_any_number_of_passes() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(2));
    let inputs =
        [keys(|_| rng.usize(..5), b""), keys(|at| !at, b""), keys(|at| at, b""), keys(|_| rng.usize(..), &[7; 300])];
    for (keys, max_merge) in inputs.iter().flat_map(|keys| [2, 7, usize::MAX].map(|most| (keys, most))) {
        let mut wanted = numbered(keys);
        wanted.sort();
        assert!(drain(&mut runs_of(keys, &dir, max_merge), Nanos::MAX, |_| {}) == wanted);
    }
}

#[test]
fn a_window_may_end_anywhere_in_a_band() {
    let (dir, mut rng) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(3));
    let keys: Vec<_> = (0..RUNS * RUN_LEN).map(|_| window_key(rng.i128(0..200)).to_vec()).collect();
    for max_merge in [3, usize::MAX] {
        let (mut runs, mut wanted) = (runs_of(&keys, &dir, max_merge), numbered(&keys));
        wanted.sort();
        for (end, window) in (0..).zip(wanted.chunk_by(|a, b| a.0 == b.0)) {
            assert!(drain(&mut runs, end, |_| {}) == window);
        }
        assert_eq!((runs.is_empty(), runs.extents), (true, 0));
    }
}

#[test]
fn few_files_are_open_whatever_the_keys() {
    let dir = tempfile::tempdir().unwrap();
    let (mut bands, mut extents) = (Bands::new(Some(dir.path().to_owned()), 1), Vec::new());
    for number in 0..60_000u32 {
        extents.push(bands.place(&number.to_be_bytes(), 1).unwrap());
        if number % 5000 == 4999 {
            bands.retire();
        }
    }
    extents.dedup_by(|a, b| Arc::ptr_eq(&a.file, &b.file));
    assert_eq!(extents.len(), 20);
}
