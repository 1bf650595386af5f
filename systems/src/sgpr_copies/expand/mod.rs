//! Scalar instructions that take more than one vector instruction.

pub mod arithmetic;
pub mod bitwise;
pub mod fields;
pub mod packs;

use smallvec::SmallVec;
use wavelift_components::target::{Bank, Opcode};
use wavelift_components::{InstructionId, Operand, VirtualReg};

pub use bitwise::Bitwise;
pub use packs::Half;

use super::classes::{dwords, in_sequence};
use super::fixup::{Fixup, Place, read, write};

/// Success, or why an instruction cannot be expanded.
pub type Outcome = Result<(), &'static str>;

/// A scalar instruction that is being replaced.
pub struct Scalar {
    pub instruction: InstructionId,
    pub opcode: Opcode,
    /// Just before it.
    pub at: Place,
    /// The register that the vector code must write.
    pub result: VirtualReg,
    pub sources: SmallVec<[Operand; 4]>,
}

impl Scalar {
    /// The place for one vector instruction that does the same, and so keeps flags such as `nsw`.
    pub fn with_flags(&self, fixup: &Fixup) -> Place {
        Place { flags: fixup.flags(self.instruction), ..self.at }
    }
}

const fn constant(value: i64) -> Operand {
    Operand::Immediate(value)
}

impl Fixup<'_> {
    /// Dword 0 or 1 of a 64-bit source, in its own bank unless `bank` names another.
    fn dword(
        &mut self,
        at: Place,
        source: Operand,
        dword: u32,
        bank: Option<Bank>,
    ) -> Result<Operand, &'static str> {
        const NO_PARTS: &str = "a 64-bit source cannot be split";
        match source {
            Operand::Immediate(value) => Ok(constant(((value >> (32 * dword)) as i32).into())),
            Operand::Register(register) => {
                let part = dwords(register, dword, 1).ok_or(NO_PARTS)?;
                if part.physical_reg().is_some() {
                    return Ok(part.into());
                }
                let own_class = dwords(register, 0, 1).and_then(|low| self.part_class(low));
                let class = bank.map(|bank| self.class_in(bank, 32)).or(own_class).ok_or(NO_PARTS)?;
                Ok(read(self.emit_value(at, class, Opcode::COPY, [part.into()])))
            }
            _ => Err(NO_PARTS),
        }
    }

    /// Both dwords of an instruction's first source.
    fn dwords_of_source(&mut self, scalar: &Scalar) -> Result<[Operand; 2], &'static str> {
        Ok([
            self.dword(scalar.at, scalar.sources[0], 0, None)?,
            self.dword(scalar.at, scalar.sources[0], 1, None)?,
        ])
    }

    /// Writes a 64-bit result.
    fn join(&mut self, scalar: &Scalar, low: Operand, high: Operand) {
        self.set_class(scalar.result, self.class_in(Bank::Vgpr, 64));
        self.emit(
            scalar.at,
            Opcode::REG_SEQUENCE,
            [write(scalar.result)].into_iter().chain(in_sequence([low, high])),
        );
    }
}
