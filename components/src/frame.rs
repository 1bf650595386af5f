//! The stack frame and the calls, as far as a register allocator must know them.

use bevy_ecs::prelude::*;

use crate::Span;
use crate::target::PhysReg;

/// The function's stack objects.
#[derive(Resource, Clone, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The lowest `N` of `%stack.N` above those that the function came with.
    pub first_spill_slot: u32,
    /// The bytes a lane in each spill slot that has been added. They are numbered on from `first_spill_slot`.
    pub spill_slots: Vec<u32>,
    /// The register that a spill names as its base.
    pub stack_pointer: PhysReg,
}

impl Default for Frame {
    fn default() -> Self {
        Self { first_spill_slot: 0, spill_slots: Vec::new(), stack_pointer: crate::phys_reg!("sp_reg") }
    }
}

/// What the calls preserve whose masks have no name, as when llc has already seen the callee's code.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub struct CustomMasks(pub Vec<CustomMask>);

/// One such mask.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CustomMask {
    /// The text of its [`Operand::RegisterMask`](crate::Operand::RegisterMask).
    pub operand: Span,
    /// The 32-bit vector registers that survive the call.
    pub preserved: Vec<PhysReg>,
}

impl CustomMasks {
    /// The 32-bit vector registers that survive a call with this operand; none if it is not listed.
    pub fn preserved(&self, operand: Span) -> &[PhysReg] {
        self.0.iter().find(|mask| mask.operand == operand).map_or(&[], |mask| &mask.preserved)
    }
}
