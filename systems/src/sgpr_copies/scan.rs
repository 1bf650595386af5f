//! Finds the vector-to-scalar copies, and deals at once with those that leave no choice.
//!
//! A vector input of a scalar PHI, `REG_SEQUENCE` or the like is such a copy in disguise, and is
//! made an explicit one.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, Opcode, OpcodeFlags, OperandName, opcode};
use wavelift_components::{InstructionId, Operand, Reg, RegisterOperand, VirtualReg};

use super::classes::{is_scalar, is_vector};
use super::fixup::{Fixup, Place, edit, reread, write};
use super::mapping::passes_through;
use crate::uses::Use;

/// Finds each copy from a vector to a scalar register, and the scalar chain that depends on it.
pub fn find_illegal_copies(world: &mut World) {
    edit(world, |fixup| {
        fixup.grant_steps();
        for instruction in fixup.input() {
            match fixup.opcode(instruction) {
                _ if fixup.is_erased(instruction) => {}
                Opcode::COPY => fixup.visit_copy(instruction),
                opcode if passes_through(opcode) => fixup.expose_copies(instruction),
                _ => {}
            }
        }
    });
}

impl Fixup<'_> {
    /// Whether an instruction is a `COPY` from a vector to a scalar register.
    pub fn is_illegal_copy(&self, instruction: InstructionId) -> bool {
        self.is(instruction, Opcode::COPY)
            && self.class_at(instruction, 0).is_some_and(is_scalar)
            && self.class_at(instruction, 1).is_some_and(is_vector)
    }

    fn visit_copy(&mut self, copy: InstructionId) {
        if self.is_copy_to_vector(copy) {
            // Each of these that goes early is one less to count against a scalar chain.
            self.try_keeping_scalar(copy);
        } else if self.is_illegal_copy(copy) && !self.copy_constant(copy) {
            let is_virtual = self.reg(copy, 0).is_some() && self.reg(copy, 1).is_some();
            if is_virtual && self.class_at(copy, 1).is_some_and(|class| class.bank() != Bank::Agpr) {
                self.add_candidate(copy);
            } else {
                self.pending.queue.push(copy);
                self.drain_queue();
            }
        }
    }

    fn expose_copies(&mut self, instruction: InstructionId) {
        if !self.class_at(instruction, 0).is_some_and(is_scalar) {
            return;
        }
        for index in 1..self.operand_count(instruction) {
            let Some(input) = self.reg(instruction, index).filter(|&reg| is_vector(self.class(reg))) else {
                continue;
            };
            let operand = self.register(instruction, index).expect("the operand is a register");
            if operand.is_implicit() {
                continue;
            }
            let found = Use { user: instruction, index };
            let at = self.before_use(found);
            // The halves of an SGPR cannot be named everywhere, so a half is copied alone.
            let is_half = operand.sub.bits() == 16;
            let source =
                if is_half { operand } else { RegisterOperand { sub: Default::default(), ..operand } };
            let scalar = self.create_register(self.class_in(Bank::Sgpr, self.bits(source)));
            if is_half {
                self.redirect(instruction, index, scalar)
            } else {
                self.replace_use(found, scalar)
            }
            match self.constant_in(source) {
                Some(constant) => {
                    self.move_constant(at, scalar.into(), constant);
                    self.erase_if_unused(input);
                }
                None => {
                    let copy = self.emit(at, Opcode::COPY, [write(scalar), reread(source.into())]);
                    self.add_candidate(copy);
                }
            }
        }
    }

    /// Turns a copy of a constant into a scalar move.
    fn copy_constant(&mut self, copy: InstructionId) -> bool {
        let (Some(result), Some(source)) = (self.register(copy, 0), self.register(copy, 1)) else {
            return false;
        };
        let (Some(constant), Some(reg)) = (self.constant_in(source), source.virtual_reg()) else {
            return false;
        };
        if self.bits(result) != self.bits(source).max(32) {
            return false;
        }
        match (result.reg, constant) {
            (Reg::Physical(_), _) => {
                self.move_constant(self.before(copy), result.reg, constant);
                self.erase(copy);
                self.erase_if_unused(reg);
            }
            (_, Operand::Immediate(_)) if self.bits(source) >= 32 => {
                let is_wide = self.bits(source) == 64;
                let opcode = if is_wide { opcode!("S_MOV_B64_IMM_PSEUDO") } else { opcode!("S_MOV_B32") };
                self.rewrite(copy, opcode, &[result.into(), constant]);
            }
            _ => return false,
        }
        true
    }

    /// The number, symbol or stack place that a plain move has put in all of `source`.
    pub fn constant_in(&self, source: RegisterOperand) -> Option<Operand> {
        let definition = self.index().definition(source.virtual_reg().filter(|_| source.sub.is_none())?)?;
        let opcode = self.opcode(definition);
        let is_set = |name| {
            opcode
                .operand_index(name)
                .is_some_and(|index| self.operand(definition, index) != Some(Operand::Immediate(0)))
        };
        if !opcode.flags().contains(OpcodeFlags::MOVE_IMMEDIATE) || is_set(OperandName::Src0Modifiers) {
            return None;
        }
        self.operand(definition, opcode.operand_index(OperandName::Src0)?)
            .filter(|value| value.register().is_none())
    }

    fn move_constant(&mut self, at: Place, result: Reg, constant: Operand) {
        let is_encodable = |value: i64| {
            opcode!("S_MOV_B64").operand_type(1).is_inline_constant(value) || (0..1 << 31).contains(&value)
        };
        let opcode = match self.bits(RegisterOperand::write(result)) {
            64 if constant.immediate().is_none_or(is_encodable) => opcode!("S_MOV_B64"),
            64 => opcode!("S_MOV_B64_IMM_PSEUDO"),
            _ => opcode!("S_MOV_B32"),
        };
        self.emit(at, opcode, [write(result), constant]);
    }

    /// Erases the move that defines a register which has lost its last use.
    pub fn erase_if_unused(&mut self, reg: VirtualReg) {
        if let Some(definition) =
            self.index().definition(reg).filter(|_| self.index().uses(reg).next().is_none())
        {
            self.erase(definition);
        }
    }
}
