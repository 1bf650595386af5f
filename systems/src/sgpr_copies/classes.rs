//! Questions about the classes and widths of registers.

use wavelift_components::target::{Bank, RegClass, SubReg, reg_class};
use wavelift_components::{InstructionId, Operand, Reg, RegisterOperand, VirtualReg};

use super::fixup::Fixup;

pub const VGPR_16: RegClass = reg_class!("vgpr_16");
pub const VGPR_32: RegClass = reg_class!("vgpr_32");
/// What `V_READFIRSTLANE_B32` writes.
pub const FIRST_LANE: RegClass = reg_class!("sreg_32_xm0");
/// A boolean for each lane. It counts as a vector class, but a later pass makes it a scalar mask.
pub const LANE_BOOLEAN: RegClass = reg_class!("vreg_1");

#[inline]
pub fn is_scalar(class: RegClass) -> bool {
    class.bank() == Bank::Sgpr
}

/// Whether the class is of real vector registers.
#[inline]
pub fn is_vector(class: RegClass) -> bool {
    class.bank().is_vector() && class != LANE_BOOLEAN
}

/// `count` dwords of a register operand, from dword `first` on.
pub fn dwords(register: RegisterOperand, first: u32, count: u32) -> Option<RegisterOperand> {
    let sub = register.sub.compose(SubReg::covering(32 * first, 32 * count)?)?;
    Some(match register.reg {
        Reg::Virtual(_) => register.part(sub),
        Reg::Physical(reg) => {
            RegisterOperand { reg: reg.sub_reg(sub)?.into(), sub: SubReg::NONE, ..register }
        }
    })
}

/// The operands of a `REG_SEQUENCE` that joins dwords.
pub fn in_sequence(parts: impl IntoIterator<Item = Operand>) -> impl Iterator<Item = Operand> {
    let index = |dword: u32| SubReg::covering(32 * dword, 32).expect("a register has at most 32 dwords");
    parts.into_iter().zip(0..).flat_map(move |(part, dword)| [part, Operand::SubRegIndex(index(dword))])
}

impl Fixup<'_> {
    /// The class of a whole register. Some physical registers have none.
    pub fn class_of(&self, reg: Reg) -> Option<RegClass> {
        match reg {
            Reg::Virtual(reg) => Some(self.class(reg)),
            Reg::Physical(reg) => reg.base_class(),
        }
    }

    /// The class of the whole register in an operand.
    #[inline]
    pub fn class_at(&self, instruction: InstructionId, index: usize) -> Option<RegClass> {
        match self.reg(instruction, index) {
            Some(reg) => Some(self.class(reg)),
            None => self.class_of(self.register(instruction, index)?.reg),
        }
    }

    /// The class of the part that an operand names.
    pub fn part_class(&self, register: RegisterOperand) -> Option<RegClass> {
        self.class_of(register.reg)?.sub_reg_class(register.sub)
    }

    /// The width of the part that an operand names.
    pub fn bits(&self, register: RegisterOperand) -> u32 {
        if register.sub.is_none() {
            self.class_of(register.reg).map_or(0, RegClass::bits)
        } else {
            register.sub.bits()
        }
    }

    pub fn holds_vector(&self, operand: Operand) -> bool {
        operand.register().and_then(|register| self.class_of(register.reg)).is_some_and(is_vector)
    }

    pub fn holds_scalar(&self, operand: Operand) -> bool {
        operand.register().and_then(|register| self.class_of(register.reg)).is_some_and(is_scalar)
    }

    /// The class for `bits` in `bank`. A scalar register is never narrower than a dword.
    pub fn class_in(&self, bank: Bank, bits: u32) -> RegClass {
        match (bank, bits) {
            (Bank::Sgpr, 32) => reg_class!("sgpr_32"),
            (Bank::Sgpr, ..32) => reg_class!("sreg_32"),
            (_, ..=1) => LANE_BOOLEAN,
            _ => self
                .target
                .class_for(bank, bits)
                .or(self.target.class_for(bank, bits.next_power_of_two()))
                .unwrap_or(VGPR_32),
        }
    }

    /// Narrows a register's class to lie within `class`, if there is such a class.
    pub fn constrain(&mut self, reg: VirtualReg, class: RegClass) -> bool {
        let common = self.class(reg).common_subclass(class);
        if let Some(common) = common.filter(|&common| common != self.class(reg)) {
            self.set_class(reg, common);
        }
        common.is_some()
    }

    /// Whether an operand may stand where `class` is wanted, after narrowing its class if need be.
    pub fn make_fit(&mut self, register: RegisterOperand, class: RegClass) -> bool {
        let fits = |part: Option<RegClass>| part.is_some_and(|part| class.has_subclass(part));
        match register.reg {
            Reg::Physical(reg) => class.contains(reg),
            Reg::Virtual(reg) if register.sub.is_none() => self.constrain(reg, class),
            Reg::Virtual(_) if fits(self.part_class(register)) => true,
            Reg::Virtual(reg) => {
                let in_vgprs = self.class_in(Bank::Vgpr, self.class(reg).bits());
                fits(in_vgprs.sub_reg_class(register.sub)) && self.constrain(reg, in_vgprs)
            }
        }
    }
}
