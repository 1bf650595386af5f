//! What instructions do to `$scc` and `$m0`.

use wavelift_components::InstructionId;
use wavelift_components::target::{PhysReg, phys_reg};

use super::fixup::Fixup;
use crate::uses::Named;

bitflags::bitflags! {
    #[derive(Clone, Copy, Debug, PartialEq, Eq)]
    pub struct Effects: u8 {
        const READS_SCC = 1;
        const WRITES_SCC = 1 << 1;
        const READS_M0 = 1 << 2;
        const WRITES_M0 = 1 << 3;
        /// A call, which leaves any value in both.
        const CLOBBERS = 1 << 4;
    }
}

impl Effects {
    #[inline]
    fn of(operand: Named) -> Self {
        const M0_LOW: PhysReg = phys_reg!("m0_lo16");
        let register = match operand {
            Named::Register(register) => register,
            Named::Mask(_) => return Self::CLOBBERS,
            Named::Block(_) | Named::Other => return Self::empty(),
        };
        let (reads, writes) = match register.physical_reg() {
            Some(PhysReg::SCC) => (Self::READS_SCC, Self::WRITES_SCC),
            Some(PhysReg::M0 | M0_LOW) => (Self::READS_M0, Self::WRITES_M0),
            _ => return Self::empty(),
        };
        match register.is_def() {
            true => writes,
            false if register.is_undef() => Self::empty(),
            false => reads,
        }
    }
}

impl Fixup<'_> {
    pub fn effects(&self, instruction: InstructionId) -> Effects {
        self.index().operands(instruction).map(Effects::of).collect()
    }
}
