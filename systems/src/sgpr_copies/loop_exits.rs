//! Copies to vector registers that keep each lane's last value of a loop.
//!
//! Lanes leave a divergent loop in different turns, and only a VGPR remembers what a scalar was in each
//! lane's last. LLVM's operand folding reads the scalar in place of such a copy, unless the copy is
//! marked as depending on `$exec`.

use ahash::AHashSet;
use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, PhysReg, opcode};
use wavelift_components::{InstructionId, RegisterFlags, RegisterOperand};

use super::fixup::{Fixup, edit};
use super::mapping::passes_through;
use crate::analysis::Analyses;
use crate::flow::{LoopId, Loops};

/// Adds `implicit $exec` to each copy of a divergent loop's scalar that is read after the loop.
pub fn pin_loop_exit_copies(world: &mut World) {
    edit(world, |fixup| {
        let latches: Vec<_> =
            fixup.input().filter(|&instruction| fixup.is(instruction, opcode!("SI_LOOP"))).collect();
        if latches.is_empty() {
            return;
        }
        let loops = fixup.ask(Analyses::ControlFlow, |world| world.resource::<Loops>().clone());
        let divergent: AHashSet<LoopId> =
            latches.iter().filter_map(|&latch| loops.innermost(fixup.block(latch))).collect();
        fixup.grant_steps();
        for copy in fixup.order().ids() {
            if !fixup.is_copy_to_vector(copy) || fixup.operand_count(copy) > 2 {
                continue;
            }
            let source = fixup.reg(copy, 1).and_then(|reg| fixup.index().definition(reg));
            let varies_in = |id| source.is_none_or(|source| loops.contains(id, fixup.block(source)));
            let left = loops.around(fixup.block(copy)).find(|&id| divergent.contains(&id) && varies_in(id));
            let is_constant = fixup.register(copy, 1).and_then(|source| fixup.constant_in(source)).is_some();
            if left.is_some_and(|id| !is_constant && fixup.may_be_read_outside(copy, &loops, id)) {
                let mut operands = fixup.operands(copy);
                operands.push(RegisterOperand::read(PhysReg::EXEC).with(RegisterFlags::IMPLICIT).into());
                fixup.rewrite(copy, Opcode::COPY, &operands);
            }
        }
    });
}

impl Fixup<'_> {
    /// Whether a copy's result is read outside a loop, as it is or handed on. PHIs are not folded through.
    fn may_be_read_outside(&mut self, copy: InstructionId, loops: &Loops, id: LoopId) -> bool {
        let (mut open, mut seen) = (vec![copy], AHashSet::new());
        while let Some(instruction) = open.pop() {
            let mut steps = 1;
            for found in self.reg(instruction, 0).into_iter().flat_map(|reg| self.real_uses(reg)) {
                if !loops.contains(id, self.block(found.user)) {
                    return true;
                }
                let opcode = self.opcode(found.user);
                if passes_through(opcode) && opcode != Opcode::PHI && seen.insert(found.user) {
                    open.push(found.user);
                }
                steps += 1;
            }
            if !self.pending.candidates.spend(steps) {
                return true;
            }
        }
        false
    }
}
