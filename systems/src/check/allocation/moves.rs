//! The instructions that an allocator may add, remove and rewrite. They only hand values on.

use wavelift_components::target::{Opcode, OpcodeFlags, opcode};

use super::places::vector_halves;
use crate::check::snapshot::{Kind, Snapshot, Step, StepOperand};

/// Each sets its first operand to its second.
const MOVES: [Opcode; 11] = [
    Opcode::COPY,
    opcode!("V_MOV_B32_e32"),
    opcode!("V_MOV_B32_e64"),
    opcode!("V_MOV_B64_e32"),
    opcode!("V_MOV_B64_e64"),
    opcode!("V_MOV_B64_PSEUDO"),
    opcode!("V_ACCVGPR_READ_B32_e64"),
    opcode!("V_ACCVGPR_WRITE_B32_e64"),
    opcode!("V_ACCVGPR_MOV_B32"),
    opcode!("AV_MOV_B32_IMM_PSEUDO"),
    opcode!("AV_MOV_B64_IMM_PSEUDO"),
];
/// It has modifiers on either side of its source.
const HALF_MOVE: Opcode = opcode!("V_MOV_B16_t16_e64");

/// What an instruction is to an allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Role {
    /// It must stay, in its place.
    Kept,
    /// A move that is not understood, such as a copy between widths. It must stay if its result is read.
    Opaque,
    /// From one vector register to another.
    Copy,
    /// Of a number or an address.
    Constant,
    /// From a scalar register to each lane.
    Broadcast,
    /// To the slot of this number.
    Spill(u32),
    Reload(u32),
    /// An `IMPLICIT_DEF`, or a `KILL` that only lengthens lives.
    Marker,
}

impl Role {
    pub fn of(code: &Snapshot, step: &Step) -> Self {
        let (opcode, slots) = (step.opcode(), code.slots_of(step));
        let Some(halves) = slots.first().and_then(vector_halves) else { return Self::Kept };
        let is_zero = |slot: &StepOperand| slot.number() == Some(0);
        let are_all = |is_write| slots.iter().all(|slot| slot.is_vector() && slot.is_write() == is_write);
        match slots {
            _ if opcode == Opcode::IMPLICIT_DEF && are_all(true) => Self::Marker,
            _ if opcode == Opcode::KILL && are_all(false) => Self::Marker,
            [to, from] if to.is_write() && MOVES.contains(&opcode) => Self::of_move(halves, from),
            [_, modifiers, from, select] if opcode == HALF_MOVE && is_zero(modifiers) && is_zero(select) => {
                Self::of_move(halves, from)
            }
            [register, slot, _, _] if is_spill(opcode) && slot.kind == Kind::Text => {
                match code.text[slot.span()].strip_prefix("%stack.").and_then(|number| number.parse().ok()) {
                    Some(number) if register.is_write() => Self::Reload(number),
                    Some(number) => Self::Spill(number),
                    None => Self::Kept,
                }
            }
            _ => Self::Kept,
        }
    }

    fn of_move(halves: u32, from: &StepOperand) -> Self {
        let scalar_halves = || from.physical().map_or(from.lanes.into(), |reg| reg.bits() / 16);
        match (from.kind, vector_halves(from)) {
            (Kind::Number | Kind::Text, _) if halves <= 4 => Self::Constant,
            (_, Some(source)) if source == halves && from.is_read() => Self::Copy,
            (_, None) if from.is_read() && scalar_halves() == halves => Self::Broadcast,
            _ => Self::Opaque,
        }
    }

    /// Whether it has a partner in the other function, if it is in both.
    #[inline]
    pub fn is_paired(self) -> bool {
        matches!(self, Self::Kept | Self::Opaque)
    }
}

/// Which operand of a copy, a constant or a broadcast is its source.
#[inline]
pub(super) fn source_index(step: &Step) -> usize {
    if step.opcode() == HALF_MOVE { 2 } else { 1 }
}

fn is_spill(opcode: Opcode) -> bool {
    opcode.flags().contains(OpcodeFlags::SPILL)
        && ["SI_SPILL_V", "SI_SPILL_A"].iter().any(|family| opcode.name().starts_with(family))
}
