//! Widths on GPUs with 16-bit VGPRs.
//!
//! A scalar 16-bit value lives in a 32-bit SGPR, and a vector one in half a VGPR. So when a value
//! changes bank, a user may need its low half, or the value with an undefined high half beside it.

use wavelift_components::target::{Feature, Opcode, SubReg, sub_reg};
use wavelift_components::{Operand, Reg, RegisterOperand, VirtualReg};

use super::classes::{VGPR_16, VGPR_32};
use super::fixup::{Fixup, Place, read, reread, write};
use crate::uses::Use;

pub const LOW: SubReg = sub_reg!("lo16");
pub const HIGH: SubReg = sub_reg!("hi16");

/// One half of a 32-bit register operand.
pub fn half(register: RegisterOperand, which: SubReg) -> RegisterOperand {
    match register.reg {
        Reg::Virtual(_) => register.part(register.sub.compose(which).unwrap_or(register.sub)),
        Reg::Physical(reg) => RegisterOperand { reg: reg.sub_reg(which).unwrap_or(reg).into(), ..register },
    }
}

impl Fixup<'_> {
    pub fn is_true16(&self) -> bool {
        self.target.has(Feature::RealTrue16)
    }

    pub fn widen(&mut self, at: Place, narrow: RegisterOperand) -> VirtualReg {
        let wide = self.create_register(VGPR_32);
        self.widen_into(at, wide, narrow);
        wide
    }

    pub fn widen_into(&mut self, at: Place, wide: VirtualReg, narrow: RegisterOperand) {
        let undefined = self.emit_value(at, VGPR_16, Opcode::IMPLICIT_DEF, []);
        let [low, high] = [LOW, HIGH].map(Operand::SubRegIndex);
        self.emit(at, Opcode::REG_SEQUENCE, [write(wide), reread(narrow.into()), low, read(undefined), high]);
    }

    pub fn narrow(&mut self, Use { user, index }: Use) {
        let wide = self.register(user, index).expect("a use is a register");
        self.set_operand(user, index, half(wide, LOW));
    }

    /// An operand as `bits` wide, if it is a vector value of the other small width.
    pub fn with_width(&mut self, at: Place, register: RegisterOperand, bits: u32) -> RegisterOperand {
        match (self.bits(register), bits) {
            _ if !self.holds_vector(register.into()) => register,
            (32, 16) => half(register, LOW),
            (16, 32) => RegisterOperand::read(self.widen(at, register)),
            _ => register,
        }
    }

    /// Fits a use in a PHI, `REG_SEQUENCE` or the like to the width that it stands for.
    pub fn fit_passed_width(&mut self, found @ Use { user, index }: Use) {
        if !self.is_true16() {
            return;
        }
        if self.is(user, Opcode::COPY) && self.reg(user, 0).is_some() {
            return self.fit_copied_width(user);
        }
        let (Some(register), Some(bits)) = (self.register(user, index), self.passed_bits(found)) else {
            return;
        };
        if self.bits(register) != bits && !register.is_implicit() {
            let at = self.before_use(found);
            let fitted = self.with_width(at, register, bits);
            self.set_operand(user, index, fitted);
        }
    }
}
