use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use super::TARGETS;

fn check(name: &str, input: &[u8]) {
    (TARGETS.iter().find(|target| target.name == name).unwrap().check)(input);
}

#[test]
fn every_seed_passes() {
    TARGETS.iter().for_each(|target| target.seeds.iter().for_each(|seed| check(target.name, seed)));
}

#[test]
fn findings_pass() {
    // A stored automatic range far below zero.
    check("journal", b"\xf7\x3b\x02\x05\x09\xfc\x60\x00\xf8");
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 60, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn seeds_pass_with_bytes_moved_about(seed: Index, moves in prop::collection::vec(any::<(Index, Index)>(), 1..4)) {
        for target in TARGETS {
            let mut input = seed.get(target.seeds).to_vec();
            for (from, to) in &moves {
                *to.get_mut(&mut input) = *from.get(&input);
            }
            check(target.name, &input);
        }
    }
}
