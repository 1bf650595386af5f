//! The VGPRs in whose lanes llc spills SGPRs.

use bevy_ecs::prelude::*;
use wavelift_components::ReadFunction;
use wavelift_components::target::{Bank, KernelAttributes, Limits, Opcode, PhysReg};

use crate::cost::Tuning;
use crate::uses::DefUse;

/// The most VGPRs that llc takes for the SGPRs that its allocator spills.
pub const MAX_SPILL_VGPRS: u32 = 10;
/// The SGPRs that a called function may have to save for its caller, with its return address and frame pointer.
const CALLEE_SAVED_SGPRS: u32 = 80;

/// How many VGPRs are sure to hold all SGPRs that llc spills, if the live tuples span `peak` at most.
pub fn vgprs_for_scalars(world: &World, peak: u32) -> u32 {
    let (attributes, wave_size) = (world.resource::<KernelAttributes>(), world.target().wave_size());
    let (tuning, peak) = (&world.resource::<Tuning>().spilling, peak as f32);
    let sgprs = world.resource::<Limits>().spill_limit().sgpr;
    let all = peak * tuning.slots_per_live_sgpr;
    let some = (peak - tuning.safe_share_of_sgprs * sgprs as f32).max(0.0) * tuning.slots_per_unsafe_sgpr;
    // Calls and inline assembly take registers of their own choosing, so any live scalar may have to make way.
    let uses = world.resource::<DefUse>();
    let is_numbered =
        |reg: &PhysReg| reg.bank() == Bank::Sgpr && reg.hardware_index().is_some_and(|index| index < sgprs);
    let mut writes = uses.physical_registers().filter(is_numbered).flat_map(|reg| uses.definitions(reg));
    let is_crowded = attributes.has_calls
        || uses.calls().next().is_some()
        || writes.any(|write| uses.opcode(write.instruction) == Opcode::INLINEASM);
    let slots = if is_crowded { all } else { all.min(some) };
    let saved = if attributes.is_entry { 0 } else { CALLEE_SAVED_SGPRS.min(sgprs.saturating_sub(30) + 4) };
    (slots.ceil() as u32).div_ceil(wave_size).min(MAX_SPILL_VGPRS) + saved.div_ceil(wave_size)
}
