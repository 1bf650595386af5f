//! Operands, from LLVM and back.

use wavelift::components::target::PhysReg;
use wavelift::components::{BlockId, Operand, Reg, RegisterFlags, RegisterOperand, VirtualReg};

use crate::dictionary::Dictionary;
use crate::failure::Failure;
use crate::interface::{OperandKind, RawOperand};
use crate::token;

pub fn import(raw: &RawOperand, dictionary: &mut Dictionary) -> Result<Operand, Failure> {
    let opaque = || token::span(raw.value as usize);
    let reg: Reg = match raw.kind {
        OperandKind::Virtual => VirtualReg(raw.value as u32).into(),
        OperandKind::Physical => dictionary.import::<PhysReg>(raw.value as u32)?.into(),
        OperandKind::Immediate => return Ok(Operand::Immediate(raw.value)),
        OperandKind::Block => return Ok(Operand::Block(BlockId(raw.value as u32))),
        OperandKind::SubRegIndex => return Ok(Operand::SubRegIndex(dictionary.import(raw.value as u32)?)),
        OperandKind::FrameIndex => return Ok(Operand::FrameIndex(opaque())),
        OperandKind::Symbol => return Ok(Operand::Symbol(opaque())),
        // A mask that we have no name for is a custom one.
        OperandKind::RegisterMask => {
            return Ok(Operand::RegisterMask(dictionary.import(raw.detail).ok(), opaque()));
        }
        OperandKind::Other | OperandKind::SpillSlot => return Ok(Operand::Other(opaque())),
    };
    let tied_to = raw.tie.checked_sub(1).map(u8::try_from).transpose();
    Ok(Operand::Register(RegisterOperand {
        reg,
        sub: dictionary.import(raw.detail)?,
        flags: RegisterFlags::from_bits_retain(raw.flags),
        tied_to: tied_to.map_err(|_| "an instruction has more than 256 tied results")?,
    }))
}

/// The operand for LLVM. An opaque one must be among the function's own.
pub fn export(
    operand: Operand,
    opaque_operands: usize,
    dictionary: &mut Dictionary,
) -> Result<RawOperand, Failure> {
    let plain = |kind, value| RawOperand { value, kind, detail: 0, flags: 0, tie: 0 };
    let opaque = |kind, span| {
        let index =
            token::index(span, opaque_operands).ok_or("a pass made an operand that exists only as text")?;
        Ok(plain(kind, index.into()))
    };
    match operand {
        Operand::Register(RegisterOperand { reg, sub, flags, tied_to }) => {
            let (kind, value) = match reg {
                Reg::Virtual(reg) => (OperandKind::Virtual, reg.0.into()),
                Reg::Physical(reg) => (OperandKind::Physical, dictionary.export(reg)?),
            };
            let tie = tied_to.map_or(0, |result| u16::from(result) + 1);
            Ok(RawOperand { value, kind, detail: dictionary.export(sub)?, flags: flags.bits(), tie })
        }
        Operand::Immediate(value) => Ok(plain(OperandKind::Immediate, value)),
        Operand::Block(block) => Ok(plain(OperandKind::Block, block.0.into())),
        Operand::SubRegIndex(sub) => Ok(plain(OperandKind::SubRegIndex, dictionary.export(sub)?)),
        Operand::FrameIndex(span) => opaque(OperandKind::FrameIndex, span),
        Operand::Symbol(span) => opaque(OperandKind::Symbol, span),
        Operand::RegisterMask(_, span) => opaque(OperandKind::RegisterMask, span),
        Operand::Other(span) => opaque(OperandKind::Other, span),
    }
}
