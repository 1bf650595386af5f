//! The rule by which one build of a module is kept among several.
//!
//! A build is out if any of its functions, beside plain llc's, has fewer waves, more VGPR spills or
//! more SGPR spills, or is estimated over a tenth slower without spilling fewer VGPRs. Of the rest,
//! plain llc's among them, the best has the fewest VGPR spills, then the most waves (multiplied over
//! the kernels), then the shortest estimated time. A tie goes to the earlier build.

use ahash::AHashMap;
use wavelift_systems::cost::Tuning;

use crate::stats::Allocation;

/// How much slower, by the estimate, a function may get for more waves or for another's gain.
const MAX_SLOWDOWN: f64 = 1.0 + Tuning::DEFAULT.builds.clear_change;

type Functions = [(String, Allocation)];

/// The index of the best of `builds`, or `None` if that is `plain`.
pub fn choose(plain: &Functions, builds: &[&Functions]) -> Option<usize> {
    let baseline: AHashMap<&str, &Allocation> =
        plain.iter().map(|(name, allocation)| (name.as_str(), allocation)).collect();
    let is_allowed = |build: &Functions| {
        build.len() == plain.len()
            && build.iter().all(|(name, new)| baseline.get(&**name).is_some_and(|old| is_no_worse(new, old)))
    };
    let allowed = builds.iter().enumerate().filter(|(_, build)| is_allowed(build));
    let ranked = allowed.map(|(index, build)| (Some(index), rank(build))).chain([(None, rank(plain))]);
    ranked.reduce(|best, next| if next.1 < best.1 { next } else { best })?.0
}

fn is_no_worse(new: &Allocation, old: &Allocation) -> bool {
    new.occupancy >= old.occupancy
        && new.vgpr_spills <= old.vgpr_spills
        && new.sgpr_spills <= old.sgpr_spills
        && (new.vgpr_spills < old.vgpr_spills || new.estimated_time() <= MAX_SLOWDOWN * old.estimated_time())
}

/// Lower is better.
fn rank(build: &Functions) -> (u64, i64, f64) {
    let allocations = || build.iter().map(|(_, allocation)| allocation);
    // Rounded logarithms add up to the same in any order.
    let log_waves = |waves: u32| (f64::from(waves.max(1)).ln() * 1e6).round() as i64;
    (
        allocations().map(|function| u64::from(function.vgpr_spills)).sum(),
        -allocations().filter_map(|function| function.occupancy).map(log_waves).sum::<i64>(),
        allocations().map(Allocation::estimated_time).sum(),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Kernels as `(waves, VGPR spills, SGPR spills, cycles)`.
    fn build(kernels: &[(u32, u32, u32, u64)]) -> Vec<(String, Allocation)> {
        let kernel = |(index, &(waves, vgpr_spills, sgpr_spills, issue_cycles))| {
            let rest = Allocation { occupancy: Some(waves), ..Allocation::default() };
            (format!("kernel{index}"), Allocation { vgpr_spills, sgpr_spills, issue_cycles, ..rest })
        };
        kernels.iter().enumerate().map(kernel).collect()
    }

    #[test]
    fn no_kernel_may_lose_for_the_gain_of_another() {
        let plain = build(&[(4, 50, 0, 100), (4, 0, 0, 100)]);
        for loser in [(3, 0, 0, 100), (4, 1, 0, 100), (4, 0, 1, 100), (8, 0, 0, 111)] {
            assert_eq!(choose(&plain, &[&build(&[(8, 0, 0, 50), loser])]), None, "{loser:?}");
        }
        assert_eq!(choose(&plain, &[&build(&[(8, 0, 0, 50)])]), None);
    }

    #[test]
    fn spills_come_before_waves_and_waves_before_time() {
        let builds = [(4, 2, 0, 90), (5, 2, 0, 105), (4, 1, 0, 130)].map(|kernel| build(&[kernel]));
        let builds = builds.each_ref().map(Vec::as_slice);
        for count in 1..=3 {
            assert_eq!(choose(&build(&[(4, 2, 0, 100)]), &builds[..count]), Some(count - 1));
        }
    }

    #[test]
    fn a_tie_goes_to_the_first_build_and_a_slower_one_loses() {
        let plain = build(&[(4, 0, 0, 100)]);
        assert_eq!(choose(&plain, &[&plain, &plain]), Some(0));
        assert_eq!(choose(&plain, &[&build(&[(4, 0, 0, 101)])]), None);
    }
}
