//! The VGPRs in whose lanes llc spills SGPRs.

use bevy_ecs::prelude::*;
use wavelift_components::ReadFunction;
use wavelift_components::target::{KernelAttributes, Limits};

use crate::cost::Tuning;
use crate::uses::DefUse;

/// The most VGPRs that llc takes for the SGPRs that its allocator spills.
const MAX_SPILL_VGPRS: u32 = 10;
/// The SGPRs that a called function may have to save for its caller, with its return address and frame pointer.
const CALLEE_SAVED_SGPRS: u32 = 80;

/// How many VGPRs are sure to hold all SGPRs that llc spills, if the live tuples span `peak` at most.
pub fn vgprs_for_scalars(world: &World, peak: u32) -> u32 {
    let (attributes, wave_size) = (world.resource::<KernelAttributes>(), world.target().wave_size());
    let (tuning, peak) = (&world.resource::<Tuning>().spilling, peak as f32);
    let sgprs = world.resource::<Limits>().spill_limit().sgpr;
    let all = peak * tuning.slots_per_live_sgpr;
    let some = (peak - tuning.safe_share_of_sgprs * sgprs as f32).max(0.0) * tuning.slots_per_unsafe_sgpr;
    let has_calls = attributes.has_calls || world.resource::<DefUse>().calls().next().is_some();
    let slots = if has_calls { all } else { all.min(some) };
    let saved = if attributes.is_entry { 0 } else { CALLEE_SAVED_SGPRS.min(sgprs.saturating_sub(30) + 4) };
    (slots.ceil() as u32).div_ceil(wave_size).min(MAX_SPILL_VGPRS) + saved.div_ceil(wave_size)
}
