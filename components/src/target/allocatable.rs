//! Which registers llc's allocator may hand out in a function.
//!
//! The attributes give a range of waves. The least sets how many registers a wave may have;
//! `amdgpu-num-sgpr` and `amdgpu-num-vgpr` may lower that; then llc keeps some for itself.

use super::hardware::AGPR_OFFSET_GRANULE;
use super::{CallingConvention, Feature, KernelAttributes, RegisterBudget, Release, Target};

const STACK_POINTER: u32 = 32;
const FRAME_POINTER: u32 = 33;

/// The least and most waves that llc aims for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct WaveRange {
    pub least: u32,
    pub most: u32,
}

/// Whether the function may set up `flat_scratch` itself, from SGPRs filled at launch.
fn initialises_flat_scratch(target: Target, attributes: &KernelAttributes) -> bool {
    let convention = attributes.calling_convention;
    let may_need = match target.release() < Release::Llvm21 {
        true => attributes.has_calls || attributes.has_stack,
        false => !attributes.no_flat_scratch_init,
    };
    let wanted = convention == CallingConvention::Kernel && may_need;
    convention.is_entry()
        && !target.has(Feature::ArchitectedFlatScratch)
        && (wanted || target.has(Feature::EnableFlatScratch))
}

/// Whether it does so. The allocator never gets those SGPRs, but only then do they count for occupancy.
pub(super) fn uses_flat_scratch(target: Target, attributes: &KernelAttributes) -> bool {
    let for_stack = attributes.has_stack && target.has(Feature::EnableFlatScratch);
    initialises_flat_scratch(target, attributes)
        && (attributes.has_flat_accesses || attributes.has_calls || for_stack)
}

pub(super) fn allocatable(target: Target, attributes: &KernelAttributes, waves: WaveRange) -> RegisterBudget {
    let vector = vector_limit(target, attributes, waves);
    let (vgpr, agpr) = if target.has_unified_vgprs() {
        split_unified_file(target, attributes, vector)
    } else if target.has_agprs() {
        // A copy between AGPRs goes through a VGPR, which llc keeps free.
        (vector.saturating_sub(1).min(attributes.agpr_copy_vgpr.unwrap_or(u32::MAX)), vector)
    } else {
        (vector, 0)
    };
    let sgprs = sgpr_limit(target, attributes, waves);
    let sgpr = (run(0, sgprs) & !kept_sgprs(target, attributes, sgprs)).count_ones();
    RegisterBudget { sgpr, vgpr, agpr, vector, unified: target.has_unified_vgprs() }
}

/// One more than the highest SGPR that the function may name.
fn sgpr_limit(target: Target, attributes: &KernelAttributes, waves: WaveRange) -> u32 {
    let special = target.special_sgprs(initialises_flat_scratch(target, attributes));
    let most = target.max_sgprs(waves.least);
    let requested = attributes
        .num_sgpr
        .filter(|&count| count > special)
        .map(|count| count.max(attributes.preloaded_sgprs))
        .filter(|count| (target.min_sgprs(waves.most)..=most).contains(count));
    (requested.unwrap_or(most) - special).min(target.addressable_sgprs(waves.least))
}

/// A set of `count` SGPRs from `first`.
fn run(first: u32, count: u32) -> u128 {
    ((1 << count) - 1) << first
}

/// The SGPRs that llc keeps from its allocator: for the stack, and to save `exec` around spills.
fn kept_sgprs(target: Target, attributes: &KernelAttributes, limit: u32) -> u128 {
    let highest = |count: u32| (limit / count).checked_sub(1).map_or(0, |slot| run(slot * count, count));
    let is_entry = attributes.is_entry || attributes.calling_convention.is_entry();
    let is_kernel = attributes.calling_convention == CallingConvention::Kernel;
    let scratch_descriptor = if target.has(Feature::EnableFlatScratch) {
        0
    } else if !is_entry || is_kernel && (attributes.has_stack || attributes.has_calls) {
        run(0, 4)
    } else {
        highest(4)
    };
    let frame_pointer = if is_entry { 0 } else { run(FRAME_POINTER, 1) };
    scratch_descriptor | run(STACK_POINTER, 1) | frame_pointer | highest(target.wave_size() / 32)
}

/// The most blocks of VGPRs that a wave can ask for.
const MAX_DYNAMIC_BLOCKS: u32 = 8;

fn vector_limit(target: Target, attributes: &KernelAttributes, waves: WaveRange) -> u32 {
    let mut most = target.max_vgprs(waves.least);
    if let Some(block) = attributes.dynamic_vgpr_block.filter(|_| target.generation() >= 12) {
        most = (most / block).min(MAX_DYNAMIC_BLOCKS) * block;
    }
    let requested = match attributes.num_vgpr {
        // In a unified file the attribute counts one half.
        Some(count) if count != most && target.has_unified_vgprs() => count.saturating_mul(2),
        count => count.unwrap_or(most),
    };
    let least = target.min_vgprs(waves.most);
    // Before LLVM 21, a request that is too low is ignored.
    let is_ignored = requested < least && target.release() < Release::Llvm21;
    if is_ignored { most } else { requested.max(least).min(most) }
}

/// The VGPRs and AGPRs in `total` registers. Without `amdgpu-agpr-alloc` each gets half.
fn split_unified_file(target: Target, attributes: &KernelAttributes, total: u32) -> (u32, u32) {
    let addressable = target.addressable_vgprs();
    let (least, most) = match attributes.agpr_alloc {
        None | Some((u32::MAX, _)) => (total / 2, total / 2),
        Some((least, most)) => {
            (least.min(addressable).next_multiple_of(AGPR_OFFSET_GRANULE), most.unwrap_or(u32::MAX))
        }
    };
    let vgprs = total.saturating_sub(least).min(addressable);
    (vgprs, (total - vgprs).min(most.max(least)))
}
