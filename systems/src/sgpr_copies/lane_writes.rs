//! `V_WRITELANE_B32` on GPUs whose constant bus carries one value.
//!
//! Its value and its lane are both scalar. One of them must be an inline constant, or the lane must
//! be in `$m0`, which does not count.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, PhysReg, opcode};
use wavelift_components::{InstructionId, Operand};

use super::classes::FIRST_LANE;
use super::fixup::{Fixup, edit, read, reread, write};
use crate::analysis::Analyses;
use crate::liveness::PhysicalRange;

const WRITE_LANE: Opcode = opcode!("V_WRITELANE_B32");
const VALUE: usize = 1;
const LANE: usize = 2;

/// Keeps each `V_WRITELANE_B32` within the constant bus.
pub fn fix_lane_writes(world: &mut World) {
    edit(world, |fixup| {
        if fixup.target.constant_bus_limit(WRITE_LANE) > 1 {
            return;
        }
        let writes: Vec<_> = fixup.input().filter(|&instruction| fixup.is(instruction, WRITE_LANE)).collect();
        if writes.is_empty() {
            return;
        }
        let is_m0_live: Vec<_> = fixup.ask(Analyses::PhysicalLiveness, |world| {
            let m0 = PhysicalRange::of(world, PhysReg::M0);
            writes.iter().map(|&instruction| m0.is_live_before(instruction)).collect()
        });
        writes
            .into_iter()
            .zip(is_m0_live)
            .for_each(|(instruction, is_m0_live)| fixup.fix_lane_write(instruction, is_m0_live));
    });
}

impl Fixup<'_> {
    fn fix_lane_write(&mut self, instruction: InstructionId, is_m0_live: bool) {
        let on_bus =
            |index| self.register(instruction, index).filter(|register| register.reg != PhysReg::M0.into());
        let (Some(value), Some(lane)) = (on_bus(VALUE), on_bus(LANE)) else { return };
        for (index, register) in [(VALUE, value), (LANE, lane)] {
            let constant = self.constant_in(register).and_then(|constant| constant.immediate());
            if let Some(value) =
                constant.filter(|&value| WRITE_LANE.operand_type(index).is_inline_constant(value))
            {
                return self.set_operand(instruction, index, Operand::Immediate(value));
            }
        }
        let at = self.before(instruction);
        if is_m0_live {
            let saved = self.emit_value(at, FIRST_LANE, Opcode::COPY, [read(PhysReg::M0)]);
            self.emit(self.after(instruction), Opcode::COPY, [write(PhysReg::M0), read(saved)]);
        }
        let copy = self.emit(at, Opcode::COPY, [write(PhysReg::M0), reread(lane.into())]);
        self.set_operand(instruction, LANE, read(PhysReg::M0));
        if self.is_illegal_copy(copy) {
            self.pending.queue.push(copy);
        }
    }
}
