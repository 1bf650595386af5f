//! Emits vector instructions whose operands the encoding can hold.
//!
//! An operand must be of its slot's class and width. Besides VGPRs and inline constants, an
//! instruction reads only so many SGPRs and literals, over the constant bus. What does not fit is
//! commuted into a slot where it does, or else moved to a VGPR first.

use smallvec::{SmallVec, smallvec};
use wavelift_components::target::{
    Bank, Feature, Opcode, OpcodeFlags, OperandName, PhysReg, RegClass, SubReg, opcode, phys_reg,
};
use wavelift_components::{InstructionFlags, Operand, Reg, RegisterOperand, VirtualReg};

use super::classes::{VGPR_32, is_scalar};
use super::fixup::{Fixup, OperandList, Place, read, reread, write};
use super::mapping::for_generation;
use crate::uses::Use;

const SOURCES: [OperandName; 3] = [OperandName::Src0, OperandName::Src1, OperandName::Src2];

/// An opcode's explicit operands from its results and sources, with all modifiers off.
/// A list that is already complete is taken as it is.
pub fn lay_out(opcode: Opcode, results: &[Operand], sources: &[Operand]) -> OperandList {
    if results.len() + sources.len() == opcode.operand_count() {
        return results.iter().chain(sources).copied().collect();
    }
    let mut operands: OperandList = smallvec![Operand::Immediate(0); opcode.operand_count()];
    operands[..results.len()].copy_from_slice(results);
    for (name, &source) in SOURCES.into_iter().zip(sources) {
        operands[opcode.operand_index(name).expect("the vector form has the scalar one's sources")] = source;
    }
    operands
}

/// Whether an operand that is no register needs a literal in this slot.
pub fn is_literal(opcode: Opcode, index: usize, operand: Operand) -> bool {
    let kind = opcode.operand_type(index);
    operand.register().is_none()
        && kind.is_source()
        && !operand.immediate().is_some_and(|value| kind.is_inline_constant(value))
}

impl Fixup<'_> {
    /// Emits `opcode` into a new register, and returns that as a source.
    pub fn vector(&mut self, at: Place, opcode: Opcode, sources: &[Operand]) -> Operand {
        let result = self.create_register(VGPR_32);
        self.vector_into(at, result, opcode, sources);
        read(result)
    }

    /// Emits `opcode` into `result`, which gets the class that the opcode writes.
    pub fn vector_into(&mut self, at: Place, result: VirtualReg, opcode: Opcode, sources: &[Operand]) {
        let opcode = for_generation(self.target, opcode);
        self.emit_legal(at, opcode, lay_out(opcode, &[write(result)], sources));
    }

    /// Emits a vector comparison, and returns its mask.
    pub fn compare(&mut self, at: Place, opcode: Opcode, sources: &[Operand]) -> VirtualReg {
        let mask = self.create_register(self.target.wave_mask_class());
        self.emit_legal(at, opcode, lay_out(opcode, &[write(mask)], sources));
        mask
    }

    pub fn emit_legal(&mut self, at: Place, opcode: Opcode, mut operands: OperandList) {
        let written = self.target.operand_class(opcode, 0).filter(|&class| !is_scalar(class));
        if let (Some(class), Some(result)) =
            (written, operands[0].register().and_then(|result| result.virtual_reg()))
        {
            // Some pseudo-instructions do not ask for the alignment that the GPU needs.
            self.set_class(
                result,
                class.common_subclass(self.class_in(Bank::Vgpr, class.bits())).unwrap_or(class),
            );
        }
        let helpers = Place { flags: InstructionFlags::empty(), ..at };
        let opcode = self.commute_if_needed(opcode, &mut operands);
        for index in opcode.def_count()..operands.len() {
            if let Some(class) = self.target.operand_class(opcode, index) {
                operands[index] = self.in_class(helpers, operands[index], class);
            }
        }
        if opcode.flags().intersects(OpcodeFlags::VOP2 | OpcodeFlags::VOP3) {
            self.limit_constant_bus(helpers, opcode, &mut operands);
        }
        self.emit(at, opcode, operands);
    }

    /// The second source of the short encoding is a VGPR.
    fn commute_if_needed(&self, opcode: Opcode, operands: &mut [Operand]) -> Opcode {
        let (Some(first), Some(second)) =
            (opcode.operand_index(SOURCES[0]), opcode.operand_index(SOURCES[1]))
        else {
            return opcode;
        };
        let twin = opcode.commuted().unwrap_or(opcode);
        let helps = opcode.flags().contains(OpcodeFlags::VOP2 | OpcodeFlags::COMMUTABLE)
            // In `V_FMAMK_F32`, the constant between the two sources is the other factor.
            && second == first + 1
            && self.holds_vector(operands[first])
            && !self.holds_vector(operands[second])
            && self.target.supports(twin);
        if !helps {
            return opcode;
        }
        operands.swap(first, second);
        twin
    }

    /// `operand`, or a copy of it that fits a slot of `class`.
    fn in_class(&mut self, at: Place, operand: Operand, class: RegClass) -> Operand {
        let Some(register) = operand.register() else {
            return if class.bank().is_vector() {
                self.move_to_vgprs(at, operand, class.bits())
            } else {
                operand
            };
        };
        let register = self.with_width(at, register, class.bits());
        if self.make_fit(register, class) {
            register.into()
        } else if is_scalar(class) {
            read(self.emit_value(at, self.target.wave_mask_class(), Opcode::COPY, [register.into()]))
        } else {
            self.move_to_vgprs(at, register.into(), class.bits())
        }
    }

    /// Fits an operand of an instruction that stays, now that it holds a vector register.
    pub fn fit_operand(&mut self, Use { user, index }: Use, class: RegClass) {
        let old = self.register(user, index).expect("a use is a register");
        if self.bits(old) == class.bits() && self.make_fit(old, class) {
            return;
        }
        if let Some(new) = self.in_class(self.before(user), reread(old.into()), class).register() {
            self.set_operand(user, index, RegisterOperand { tied_to: old.tied_to, ..new });
        }
    }

    pub fn move_to_vgprs(&mut self, at: Place, operand: Operand, bits: u32) -> Operand {
        let opcode = match (operand, bits) {
            (Operand::Register(_), _) => Opcode::COPY,
            (_, 16) => opcode!("V_MOV_B16_t16_e64"),
            (_, 64) => opcode!("V_MOV_B64_PSEUDO"),
            _ => opcode!("V_MOV_B32_e32"),
        };
        let result = self.create_register(self.class_in(Bank::Vgpr, bits));
        self.emit(at, opcode, lay_out(opcode, &[write(result)], &[operand]));
        read(result)
    }

    /// What an operand reads over the constant bus, if it is a register that uses it.
    pub fn bus_register(&self, operand: Operand) -> Option<(Reg, SubReg)> {
        let register =
            operand.register().filter(|register| !register.is_def() && self.holds_scalar(operand))?;
        let uses_bus = match register.physical_reg() {
            Some(reg) if register.is_implicit() => {
                matches!(reg, PhysReg::VCC | PhysReg::VCC_LO | PhysReg::M0)
            }
            Some(reg) => reg != phys_reg!("sgpr_null") && reg != phys_reg!("sgpr_null64"),
            None => true,
        };
        uses_bus.then_some((register.reg, register.sub))
    }

    /// How many literals an opcode's encoding has room for.
    pub fn literal_limit(&self, opcode: Opcode) -> usize {
        usize::from(!opcode.flags().contains(OpcodeFlags::VOP3) || self.target.has(Feature::Vop3Literal))
    }

    fn limit_constant_bus(&mut self, at: Place, opcode: Opcode, operands: &mut [Operand]) {
        let indices: SmallVec<[_; 3]> =
            SOURCES.iter().filter_map(|&name| opcode.operand_index(name)).collect();
        let class_at = |fixup: &Self, index| fixup.target.operand_class(opcode, index);
        let on_bus: SmallVec<[_; 3]> =
            indices.iter().map(|&index| self.bus_register(operands[index])).collect();
        // A mask cannot give up its slot, and an SGPR that is read twice saves two moves.
        let mask = indices.iter().position(|&index| class_at(self, index).is_some_and(is_scalar));
        let repeated = (0..on_bus.len())
            .find(|&source| on_bus[source].is_some() && on_bus[source + 1..].contains(&on_bus[source]));
        let mut taken: SmallVec<[_; 3]> =
            mask.or(repeated).and_then(|source| on_bus[source]).into_iter().collect();
        let mut literals =
            (0..operands.len()).filter(|&index| opcode.operand_type(index).is_mandatory_literal()).count();
        for (index, register) in indices.into_iter().zip(on_bus) {
            let has_room = taken.len() + literals < self.target.constant_bus_limit(opcode) as usize;
            let bits = class_at(self, index).map_or(32, RegClass::bits);
            // A literal has 32 bits, and GPUs differ in how they extend it.
            let is_encodable =
                bits < 64 || operands[index].immediate().is_some_and(|value| (0..1 << 31).contains(&value));
            match register {
                Some(register) if taken.contains(&register) => {}
                Some(register) if has_room => taken.push(register),
                None if !is_literal(opcode, index, operands[index]) => {}
                None if has_room && is_encodable && literals < self.literal_limit(opcode) => literals += 1,
                _ => operands[index] = self.move_to_vgprs(at, operands[index], bits),
            }
        }
    }
}
