//! The spill slots that the allocator has added, which LLVM knows by their place among the new ones.

use bevy_ecs::prelude::*;
use wavelift::components::{
    AccessFlags, Annotations, Frame, MemoryFacts, MemoryObject, Operand, ReadFunction, Text,
};

use crate::interface::{NONE, OperandKind, RawOperand, RawSpill};

pub const NO_SPILL: RawSpill = RawSpill { slot: NONE, offset: 0, bytes: 0, is_store: false };

/// The place of `%stack.N`, if it is new.
fn place(world: &World, number: u32) -> Option<u32> {
    let frame = world.resource::<Frame>();
    number.checked_sub(frame.first_spill_slot).filter(|&place| (place as usize) < frame.spill_slots.len())
}

/// The operand for LLVM, if it names a new slot.
pub fn operand(world: &World, operand: Operand) -> Option<RawOperand> {
    let Operand::FrameIndex(text) = operand else { return None };
    let number = world.resource::<Text>()[text].strip_prefix("%stack.")?.parse().ok()?;
    let value = place(world, number)?.into();
    Some(RawOperand { value, kind: OperandKind::SpillSlot, detail: 0, flags: 0, tie: 0 })
}

/// An instruction's access to a new slot.
pub fn access(world: &World, instruction: Entity) -> Option<RawSpill> {
    let accesses = world.component::<Annotations>(instruction).accesses;
    let all = &world.resource::<MemoryFacts>().accesses;
    let [access] = &all[accesses.start as usize..accesses.end as usize] else { return None };
    let MemoryObject::StackSlot(number) = access.object else { return None };
    Some(RawSpill {
        slot: place(world, number)?,
        offset: access.offset.try_into().ok()?,
        bytes: access.size?,
        is_store: access.flags.contains(AccessFlags::STORE),
    })
}
