//! The guard: whether a build may take the place of the one that the compiler makes alone.
//!
//! It is a net for faults that nobody knows of yet, and so looks only at the two final assemblies.

use ahash::{AHashMap, AHashSet};
use wavelift_components::target::Target;
use wavelift_systems::cost::Tuning;

use super::assembly::FUNCTION_START;
use super::{AllocatorFault, Interface, read_allocations};
use crate::batch::Digest;
use crate::stats::Allocation;

/// How much of the estimated time is a clear gain, or a clear loss.
const CLEAR_CHANGE: f64 = Tuning::DEFAULT.builds.clear_change;

/// What the guard looks at in a build.
#[derive(Clone, Debug)]
pub struct Figures {
    /// How its kernels are launched.
    pub interface: Interface,
    /// What llc's allocator needed for each function.
    pub allocations: Vec<(String, Allocation)>,
    /// The functions that llc's allocator may have spoilt, each with a digest of its instructions.
    faults: AHashMap<String, (AllocatorFault, Digest)>,
    /// The functions that no launch can run.
    unreachable: AHashSet<String>,
}

/// Why the compiler's own build is kept.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
pub enum Objection {
    /// The two are not launched in the same way. That is a fault in the hand-off.
    #[error("wavelift's build is not launched as the plain one is: {0}")]
    Interface(String),
    /// A function of ours is worse.
    #[error("wavelift's build of `{function}` {loss}")]
    Worse {
        /// Its name.
        function: String,
        /// In what way, as the rest of a sentence.
        loss: String,
    },
}

impl Figures {
    /// Reads llc's assembly.
    pub fn of(assembly: &str, target: Target) -> Self {
        let allocations = read_allocations(assembly, target);
        let is_kernel = |allocation: &Allocation| allocation.occupancy.is_some();
        let mut unreachable = AHashSet::new();
        // Without kernels, the module is a library. With them, clang adds a callable twin of each OpenCL kernel.
        if allocations.iter().any(|(_, allocation)| is_kernel(allocation)) {
            unreachable
                .extend(allocations.iter().filter(|each| !is_kernel(&each.1)).map(|each| each.0.clone()));
        }
        if !unreachable.is_empty() {
            for symbol in assembly.lines().filter_map(symbol_whose_address_is_taken) {
                unreachable.remove(symbol);
            }
        }
        let faults = assembly.split(FUNCTION_START).skip(1).filter_map(fault_in).collect();
        Self { interface: Interface::of(assembly), allocations, faults, unreachable }
    }

    /// What llc's allocator has done wrong in a function, as far as that shows.
    pub fn fault(&self, function: &str) -> Option<AllocatorFault> {
        self.faults.get(function).map(|found| found.0)
    }

    /// Why this build must not take the place of `plain`, if there is a reason.
    pub fn objection(&self, plain: &Self) -> Option<Objection> {
        if let Some(difference) = self.interface.difference(&plain.interface) {
            return Some(Objection::Interface(difference));
        }
        self.losses(plain)
            .find_map(|(name, loss)| Some(Objection::Worse { function: name.clone(), loss: loss? }))
    }

    /// Whether `plain` is surely wrong in a function in which this build is not.
    pub(super) fn avoids_fault_of(&self, plain: &Self) -> bool {
        plain
            .faults
            .iter()
            .any(|(name, (fault, _))| *fault == AllocatorFault::BeforeJoin && self.fault(name).is_none())
    }

    /// What the guard has against each function. Another launch interface counts against all.
    pub(super) fn objections<'a>(&'a self, plain: &'a Self) -> impl Fn(&str) -> Option<Objection> + 'a {
        let interface = self.interface.difference(&plain.interface).map(Objection::Interface);
        let losses: AHashMap<_, _> =
            self.losses(plain).filter_map(|(name, loss)| Some((name.as_str(), loss?))).collect();
        move |function| {
            let worse =
                |loss: &String| Objection::Worse { function: function.to_owned(), loss: loss.clone() };
            interface.clone().or_else(|| losses.get(function).map(worse))
        }
    }

    /// The functions that are worse than in `plain`, if that is the only objection and others are not.
    pub(super) fn few_that_are_worse(&self, plain: &Self) -> Option<Vec<String>> {
        let (worse, fine): (Vec<_>, Vec<_>) = self.losses(plain).partition(|(_, loss)| loss.is_some());
        let is_mixed = !worse.is_empty() && !fine.is_empty() && self.interface == plain.interface;
        is_mixed.then(|| worse.into_iter().map(|(name, _)| name.clone()).collect())
    }

    /// Each function that may run, and in what way it is worse.
    fn losses<'a>(&'a self, plain: &'a Self) -> impl Iterator<Item = (&'a String, Option<String>)> {
        let baseline: AHashMap<_, _> = plain.allocations.iter().map(|(name, old)| (name, old)).collect();
        let reachable = self.allocations.iter().filter(|(name, _)| !self.unreachable.contains(name));
        reachable.map(move |(name, new)| {
            let loss = match (self.faults.get(name), plain.faults.get(name)) {
                // With a fault in both, the user has lived with the plain build's and not with ours.
                (Some(ours), theirs) if Some(ours) != theirs => Some(ours.0.to_string()),
                (None, Some((AllocatorFault::BeforeJoin, _))) => None,
                _ => baseline.get(name).and_then(|old| loss(new, old)),
            };
            (name, loss)
        })
    }
}

/// `text` begins with a function's name.
fn fault_in(text: &str) -> Option<(String, (AllocatorFault, Digest))> {
    let (name, rest) = text.split_once('\n')?;
    let body = rest.split("\n.Lfunc_end").next()?;
    let fault = AllocatorFault::find(body)?;
    // Labels are numbered by the function's place in the module.
    let code = body.lines().filter_map(|line| line.strip_prefix('\t')?.split([';', '.']).next());
    let code: Vec<_> = code.map(str::trim).filter(|line| !line.is_empty()).collect();
    Some((name.to_owned(), (fault, Digest::of(&code))))
}

/// The `f` of `s_add_u32 s4, s4, f@rel32@lo+4`, or of `.quad f`.
fn symbol_whose_address_is_taken(line: &str) -> Option<&str> {
    let code = line.split(';').next()?.trim();
    let in_instruction = || code.split_once('@').filter(|_| !code.starts_with('.'))?.0.rsplit(' ').next();
    let symbol = code.strip_prefix(".quad").or_else(in_instruction)?;
    Some(symbol.trim_matches(['\t', '"', '(']).trim_start_matches(".L"))
}

/// A spilled SGPR goes to a lane of a VGPR, so fewer trips to memory make up for as many of those.
fn loss(new: &Allocation, old: &Allocation) -> Option<String> {
    let spills = |each: &Allocation| u64::from(each.vgpr_spills) + u64::from(each.sgpr_spills);
    let time = new.estimated_time() / old.estimated_time().max(1.0);
    if new.vgpr_spills > old.vgpr_spills {
        Some(format!("spills {} VGPRs, not {}", new.vgpr_spills, old.vgpr_spills))
    } else if spills(new) > spills(old) {
        Some(format!("spills {} SGPRs, not {}", new.sgpr_spills, old.sgpr_spills))
    } else if new.vgpr_spills < old.vgpr_spills {
        None
    } else if let Some((new, old)) = new.occupancy.zip(old.occupancy)
        && new < old
        && time > 1.0 - CLEAR_CHANGE
    {
        Some(format!("runs {new} waves, not {old}, without a clear gain"))
    } else {
        (time > 1.0 + CLEAR_CHANGE).then(|| format!("is estimated {:.0}% slower", 100.0 * (time - 1.0)))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// From `(waves, VGPR spills, SGPR spills, cycles)`.
    fn kernel((waves, vgpr_spills, sgpr_spills, issue_cycles): (u32, u32, u32, u64)) -> Allocation {
        Allocation { occupancy: Some(waves), vgpr_spills, sgpr_spills, issue_cycles, ..Allocation::default() }
    }

    #[test]
    fn spills_may_not_rise_and_waves_fall_only_for_a_clear_gain() {
        let plain = kernel((4, 10, 5, 100));
        for fine in [(4, 10, 5, 110), (3, 10, 5, 90), (3, 9, 5, 120), (4, 0, 15, 100)] {
            assert_eq!(loss(&kernel(fine), &plain), None, "{fine:?}");
        }
        for (worse, cause) in [
            ((8, 11, 0, 50), "spills 11 VGPRs, not 10"),
            ((8, 0, 16, 50), "spills 16 SGPRs, not 5"),
            ((3, 10, 5, 91), "runs 3 waves, not 4, without a clear gain"),
            ((8, 10, 5, 111), "is estimated 11% slower"),
        ] {
            assert_eq!(loss(&kernel(worse), &plain).as_deref(), Some(cause));
        }
    }

    #[test]
    fn a_fault_of_the_allocator_outweighs_the_figures() {
        let build = |code: &str, waves: u32| {
            let text = format!(
                "; -- Begin function k\n\ts_cbranch_execz .LBB0_1\n.LBB0_1:\n{code}\n\ts_or_b64 exec, exec, vcc\n\
                 .Lfunc_end0:\n; Occupancy: {waves}\n"
            );
            Figures::of(&text, Target::new("gfx942", "").unwrap())
        };
        let [sound, spoilt, otherwise] = ["\ts_nop 0", "\tv_mov_b32 v0, v1", "\tv_mov_b32 v0, v2"];
        let objects = |ours, waves, plain| build(ours, waves).objection(&build(plain, 4)).is_some();
        assert!(objects(spoilt, 8, sound) && objects(spoilt, 8, otherwise) && !objects(spoilt, 4, spoilt));
        assert!(objects(sound, 2, sound) && !objects(sound, 2, spoilt));
    }

    #[test]
    fn a_function_counts_only_if_a_kernel_may_call_it() {
        let build = |call: &str, spill: &str| {
            let text = format!(
                "; -- Begin function f\n\t.type f,@function\n{spill}\n.Lfunc_end0:\n\
                 ; -- Begin function k\n{call}\n.Lfunc_end1:\n; Occupancy: 8\n"
            );
            Figures::of(&text, Target::new("gfx942", "").unwrap())
        };
        for (call, counts) in [("", false), ("\ts_add_u32 s4, s4, f@rel32@lo+4", true), ("\t.quad\tf", true)]
        {
            let spilling = build(call, "\tscratch_store_dword off, v1, s32 ; 4-byte Folded Spill");
            assert_eq!(spilling.objection(&build(call, "")).is_some(), counts, "{call}");
        }
    }
}
