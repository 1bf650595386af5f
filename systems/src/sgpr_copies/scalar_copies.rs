//! Copies from scalar to vector registers that need not be made, or are better made in parts.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;
use wavelift_components::target::{Bank, Opcode, OpcodeFlags, OperandType, RegClass, SubReg, opcode};
use wavelift_components::{InstructionId, Reg, VirtualReg};

use super::classes::{is_scalar, is_vector};
use super::fixup::{Fixup, edit, read, reread, write};
use super::legalise::is_literal;
use crate::uses::Use;

/// LLVM numbers its target-independent opcodes first, and the target's in alphabetical order.
const FIRST_TARGET_OPCODE: Opcode = opcode!("ADJCALLSTACKDOWN");
const _: () = assert!(Opcode(FIRST_TARGET_OPCODE.0 - 1).flags().contains(OpcodeFlags::GENERIC));

/// Leaves a value in SGPRs when all users of its copy to VGPRs can read it there.
pub fn keep_copies_scalar(world: &mut World) {
    edit(world, |fixup| {
        fixup.grant_steps();
        for copy in fixup.input() {
            if fixup.is_copy_to_vector(copy) {
                fixup.try_keeping_scalar(copy);
            }
        }
    });
}

/// Builds a tuple in vector registers when its only use is a copy there, so that constants can fold into its parts.
pub fn fold_copies_into_sequences(world: &mut World) {
    edit(world, |fixup| {
        for sequence in fixup.input() {
            if fixup.is(sequence, Opcode::REG_SEQUENCE)
                && let Some((copy, result)) = fixup.sole_copy_to_vector(sequence)
            {
                fixup.fold_into_sequence(sequence, copy, result);
            }
        }
    });
}

impl Fixup<'_> {
    /// Whether an instruction is a `COPY` from a scalar to a vector register.
    pub fn is_copy_to_vector(&self, instruction: InstructionId) -> bool {
        self.is(instruction, Opcode::COPY)
            && self.class_at(instruction, 0).is_some_and(is_vector)
            && self.class_at(instruction, 1).is_some_and(is_scalar)
    }

    pub fn try_keeping_scalar(&mut self, copy: InstructionId) -> bool {
        let (Some(result), Some(_)) = (self.reg(copy, 0), self.reg(copy, 1)) else {
            return false;
        };
        let class = self.class_in(Bank::Sgpr, self.class(result).bits());
        let (block, mut steps) = (self.block(copy), 0);
        // In another block, the copy's lanes may hold values from different turns of a loop.
        let is_possible = self.pending.candidates.has_steps()
            && self.real_uses(result).inspect(|_| steps += 1).all(|found| {
                self.block(found.user) == block && self.takes_scalar(found, result, class)
            })
            // The halves of an SGPR are no operands.
            && self.register(copy, 1).is_some_and(|source| self.bits(source) > 16);
        self.pending.candidates.spend(steps);
        if is_possible {
            self.set_class(result, class);
        }
        is_possible
    }

    /// Whether a use of `reg` would be legal if `reg` had the scalar `class`.
    fn takes_scalar(&self, Use { user, index }: Use, reg: VirtualReg, class: RegClass) -> bool {
        let opcode = self.opcode(user);
        if opcode < FIRST_TARGET_OPCODE || index >= opcode.operand_count() {
            return false;
        }
        let fits = match self.target.operand_class(opcode, index) {
            Some(wanted) => wanted.has_subclass(class),
            None => opcode.operand_type(index) == OperandType::UNKNOWN,
        };
        // From gfx12 on, both halves of a packed instruction read the first SGPR of a pair.
        let is_misread = opcode.flags().contains(OpcodeFlags::VOP3P)
            && class.bits() == 64
            && self.target.generation() >= 12;
        fits && !is_misread
            && (opcode != opcode!("V_ACCVGPR_WRITE_B32_e64") || self.target.has_unified_vgprs())
            && self.register(user, index).is_some_and(|register| register.sub.is_none())
            && (!opcode.flags().contains(OpcodeFlags::VALU) || self.has_room_on_bus(user, reg))
    }

    fn has_room_on_bus(&self, user: InstructionId, reg: VirtualReg) -> bool {
        let opcode = self.opcode(user);
        let mut registers: SmallVec<[(Reg, SubReg); 4]> = smallvec::smallvec![(reg.into(), SubReg::NONE)];
        let mut literals = 0;
        for (index, operand) in self.operands(user).into_iter().enumerate() {
            registers.extend(self.bus_register(operand).filter(|register| !registers.contains(register)));
            literals += usize::from(is_literal(opcode, index, operand));
        }
        registers.len() + literals <= self.target.constant_bus_limit(opcode) as usize
    }

    fn sole_copy_to_vector(&self, sequence: InstructionId) -> Option<(InstructionId, VirtualReg)> {
        let tuple = self.reg(sequence, 0).filter(|&reg| is_scalar(self.class(reg)))?;
        let mut uses = self.index().uses(tuple);
        let copy =
            uses.next().filter(|found| uses.next().is_none() && self.is_copy_to_vector(found.user))?.user;
        let result = self.reg(copy, 0).filter(|&reg| self.class(reg).bits() == self.class(tuple).bits())?;
        Some((copy, result))
    }

    fn fold_into_sequence(&mut self, sequence: InstructionId, copy: InstructionId, result: VirtualReg) {
        if self.try_keeping_scalar(copy) {
            return;
        }
        let at = self.before(sequence);
        for index in (1..self.operand_count(sequence)).step_by(2) {
            let Some(input) = self.register(sequence, index) else { continue };
            let bits = self.passed_bits(Use { user: sequence, index }).unwrap_or(self.bits(input));
            let mut part =
                self.emit_value(at, self.class_in(Bank::Vgpr, bits), Opcode::COPY, [reread(input.into())]);
            if self.class(result).bank() == Bank::Agpr {
                let opcode = if bits == 32 { opcode!("V_ACCVGPR_WRITE_B32_e64") } else { Opcode::COPY };
                part = self.emit_value(at, self.class_in(Bank::Agpr, bits), opcode, [read(part)]);
            }
            self.redirect(sequence, index, part);
        }
        self.erase(copy);
        self.set_operand(sequence, 0, write(result));
    }
}
