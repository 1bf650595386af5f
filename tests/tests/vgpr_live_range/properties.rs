//! Generated nests compute the same before and after the pass.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wavelift::Pipeline;
use wavelift_tests::interpreter::{Inputs, agree, agree_on};
use wavelift_tests::mir::{kernel, load, optimise};

use crate::{nests, splits};

fn before_and_after(seed: u64) -> [String; 2] {
    let before = kernel("", &nests::generate(seed));
    let after = optimise(Pipeline::vgpr_live_ranges(), nests::gpu(seed), &before);
    [before, after]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn results_stay_the_same_for_any_lanes(seed: u64, lanes: u64, thinning: u64) {
        let [before, after] = before_and_after(seed).map(|mir| load(nests::gpu(seed), &mir));
        for exec in [u64::MAX, lanes | 1, lanes & thinning | 1 << 31] {
            let inputs = Inputs { step_limit: 2_000_000, ..Inputs::seeded(seed ^ exec).with_exec(exec) };
            prop_assert_eq!(agree_on(&before, &after, &inputs), Ok(()));
        }
    }
}

#[test]
fn a_second_run_changes_nothing() {
    for seed in 0..100 {
        let [_, once] = before_and_after(seed);
        assert_eq!(optimise(Pipeline::vgpr_live_ranges(), nests::gpu(seed), &once), once, "seed {seed}");
    }
}

/// The property above means something only if nests have splits on which their stores depend.
#[test]
fn splits_that_are_undefined_from_the_wrong_side_are_caught() {
    let (mut split_count, mut planted, mut caught) = (0, 0, 0);
    for seed in 0..60 {
        let [before, after] = before_and_after(seed);
        let spoil = |line: &str| match before.contains(line.trim()) || !line.contains(" PHI %") {
            true => format!("{line}\n"),
            false => line.replace("undef ", "").replace(" PHI %", " PHI undef %") + "\n",
        };
        let wrong: String = after.lines().map(spoil).collect();
        let [before, after, wrong] = [&before, &after, &wrong].map(|mir| load(nests::gpu(seed), mir));
        let count = splits(&before, &after).len();
        split_count += count;
        planted += usize::from(count > 0);
        caught += usize::from(agree(&before, &wrong, seed).is_err());
    }
    assert!(
        split_count > 300 && 10 * caught >= 9 * planted,
        "{split_count} splits; {caught} of {planted} caught"
    );
}
