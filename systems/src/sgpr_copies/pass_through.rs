//! Moves the instructions that only hand values on: copies, PHIs, `REG_SEQUENCE`s and the like.

use wavelift_components::target::{Bank, Opcode, OpcodeFlags, PhysReg, RegClass, SubReg, opcode};
use wavelift_components::{InstructionId, Operand, RegisterFlags, RegisterOperand, VirtualReg};

use super::classes::{LANE_BOOLEAN, VGPR_32, is_scalar, is_vector};
use super::fixup::{Fixup, Place, read, reread};
use crate::uses::Use;

impl Fixup<'_> {
    pub fn move_pass_through(&mut self, instruction: InstructionId) {
        let Some(class) = self.class_at(instruction, 0).filter(|&class| is_scalar(class)) else { return };
        let Some(result) = self.reg(instruction, 0) else { return self.feed_physical_result(instruction) };
        let class = self.class_in(Bank::Vgpr, class.bits());
        if self.is(instruction, Opcode::COPY) && self.bypass_copy(instruction, result, class) {
            return;
        }
        self.set_class(result, class);
        match self.opcode(instruction) {
            Opcode::COPY => self.fit_copied_width(instruction),
            Opcode::PHI => self.unify_phi_inputs(instruction),
            Opcode::REG_SEQUENCE => self.move_sequence_inputs(instruction),
            Opcode::INSERT_SUBREG => self.give_class(Use { user: instruction, index: 1 }, class),
            _ => {}
        }
        self.follow(result);
    }

    /// A physical SGPR cannot change its bank. `$m0` and a branch's condition are defined by the first lane.
    fn feed_physical_result(&mut self, instruction: InstructionId) {
        let is_before_branch =
            self.order().next(instruction).is_some_and(|next| self.has(next, OpcodeFlags::BRANCH));
        let takes_first_lane = match self.register(instruction, 0).and_then(|result| result.physical_reg()) {
            Some(PhysReg::M0 | PhysReg::SCC) => true,
            Some(PhysReg::VCC | PhysReg::VCC_LO) => is_before_branch,
            _ => false,
        };
        for found in (1..self.operand_count(instruction)).map(|index| Use { user: instruction, index }) {
            if !self.operand(instruction, found.index).is_some_and(|source| self.holds_vector(source)) {
                continue;
            }
            if takes_first_lane { self.read_first_lane(found) } else { self.pending.unproven.push(found) }
        }
    }

    /// Has the users of a copy read its source, if that can have the class that they need.
    fn bypass_copy(&mut self, copy: InstructionId, result: VirtualReg, class: RegClass) -> bool {
        let source = self.register(copy, 1).filter(|source| source.sub.is_none() && !source.is_undef());
        let Some(source) =
            source.and_then(|source| source.virtual_reg()).filter(|&reg| self.constrain(reg, class))
        else {
            return false;
        };
        self.erase(copy);
        self.replace_uses(result, source).into_iter().for_each(|found| self.follow_use(found));
        true
    }

    /// Gives all inputs of a vector PHI one class, so that its copies will be legal.
    pub fn unify_phi_inputs(&mut self, phi: InstructionId) {
        let Some(result) = self.class_at(phi, 0) else { return };
        let class =
            self.class_in(if result.bank() == Bank::Agpr { Bank::Agpr } else { Bank::Vgpr }, result.bits());
        for index in (1..self.operand_count(phi)).step_by(2) {
            self.give_class(Use { user: phi, index }, class);
        }
    }

    /// Later passes fold operands better when all parts of a vector tuple are VGPRs.
    fn move_sequence_inputs(&mut self, sequence: InstructionId) {
        for index in (1..self.operand_count(sequence)).step_by(2) {
            if let Some(input) = self.register(sequence, index) {
                let class = self.class_in(Bank::Vgpr, self.bits(input));
                self.give_class(Use { user: sequence, index }, class);
                self.fit_passed_width(Use { user: sequence, index });
            }
        }
    }

    /// Has a use read a register of exactly `class`, through a copy if need be.
    fn give_class(&mut self, found @ Use { user, index }: Use, class: RegClass) {
        let Some(reg) = self.reg(user, index).filter(|&reg| self.class(reg) != class) else { return };
        let input = self.register(user, index).expect("a use is a register");
        if self.part_class(input) == Some(class) {
            return;
        }
        let at = self.before_use(found);
        let copy = self.repeat_constant(at, input, class).unwrap_or_else(|| {
            // The mask keeps a copy from being moved to where other lanes are active.
            let mask = RegisterOperand::read(PhysReg::EXEC).with(RegisterFlags::IMPLICIT);
            let mask = self.is_defined(reg).then_some(mask.into());
            self.emit_value(at, class, Opcode::COPY, [reread(input.into())].into_iter().chain(mask))
        });
        self.redirect(user, index, copy);
    }

    /// Moves a constant into a new register in place of copying it, where that is no longer.
    fn repeat_constant(&mut self, at: Place, input: RegisterOperand, class: RegClass) -> Option<VirtualReg> {
        let (value, reg) = (self.constant_in(input)?.immediate()?, input.virtual_reg()?);
        let is_inline = opcode!("V_MOV_B32_e32").operand_type(1).is_inline_constant(value);
        let opcode = match (class.bank(), class.bits()) {
            _ if class == LANE_BOOLEAN || class.bits() != self.bits(input) => return None,
            (Bank::Vgpr, 32) if is_inline || self.real_uses(reg).nth(1).is_none() => opcode!("V_MOV_B32_e32"),
            (Bank::Vgpr, 64) => opcode!("V_MOV_B64_PSEUDO"),
            (Bank::Agpr, 32) if is_inline => opcode!("V_ACCVGPR_WRITE_B32_e64"),
            _ => return None,
        };
        Some(self.emit_value(at, class, opcode, [Operand::Immediate(value)]))
    }

    /// False if a register has no definition, or is a copy of an `IMPLICIT_DEF`.
    fn is_defined(&self, reg: VirtualReg) -> bool {
        let copied = |&instruction: &InstructionId| {
            self.is(instruction, Opcode::COPY).then(|| self.index().definition(self.reg(instruction, 1)?))?
        };
        let mut sources = std::iter::successors(self.index().definition(reg), copied)
            .take(self.tuning.copy_depth)
            .peekable();
        sources.peek().is_some() && sources.all(|instruction| !self.is(instruction, Opcode::IMPLICIT_DEF))
    }

    /// Turns a copy from 16 to 32 bits into a `REG_SEQUENCE`, and one the other way into a copy of the low half.
    pub fn fit_copied_width(&mut self, copy: InstructionId) {
        let (Some(result), Some(source)) = (self.reg(copy, 0), self.register(copy, 1)) else { return };
        if !is_vector(self.class(result)) || !self.holds_vector(source.into()) {
            return;
        }
        match (self.class(result).bits(), self.bits(source)) {
            (32, 16) if self.constrain(result, VGPR_32) => {
                self.widen_into(self.before(copy), result, source);
                self.erase(copy);
            }
            (32, 16) => {
                let wide = self.widen(self.before(copy), source);
                self.set_operand(copy, 1, read(wide));
            }
            (16, 32) => self.narrow(Use { user: copy, index: 1 }),
            _ => {}
        }
    }

    /// The width that a use in an instruction that hands values on stands for.
    pub fn passed_bits(&self, Use { user, index }: Use) -> Option<u32> {
        let index_at = |index| match self.operand(user, index)? {
            Operand::SubRegIndex(sub) => Some(sub.bits()),
            Operand::Immediate(id) => {
                usize::try_from(id).ok().filter(|&id| id < SubReg::COUNT).map(|id| SubReg(id as u16).bits())
            }
            _ => None,
        };
        match (self.opcode(user), index) {
            (Opcode::REG_SEQUENCE, _) | (Opcode::INSERT_SUBREG | Opcode::SUBREG_TO_REG, 2) => {
                index_at(index + 1)
            }
            (Opcode::EXTRACT_SUBREG, _) => None,
            _ => self.class_at(user, 0).map(RegClass::bits),
        }
    }
}
