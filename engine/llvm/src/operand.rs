//! Operands, from LLVM and back.

use wavelift::components::target::{PhysReg, RegMask, SubReg};
use wavelift::components::{BlockId, Operand, Reg, RegisterFlags, RegisterOperand, VirtualReg};

use crate::interface::{OperandKind, RawOperand};
use crate::token;

pub fn import(raw: &RawOperand) -> Result<Operand, &'static str> {
    let opaque = || token::span(raw.value as usize);
    let register = |reg: Reg| {
        let tied_to = raw.tie.checked_sub(1).map(u8::try_from).transpose();
        Ok(Operand::Register(RegisterOperand {
            reg,
            sub: SubReg(raw.detail),
            flags: RegisterFlags::from_bits_retain(raw.flags),
            tied_to: tied_to.map_err(|_| "an instruction has more than 256 tied results")?,
        }))
    };
    Ok(match raw.kind {
        OperandKind::Virtual => return register(VirtualReg(raw.value as u32).into()),
        OperandKind::Physical => return register(PhysReg(raw.value as u16).into()),
        OperandKind::Immediate => Operand::Immediate(raw.value),
        OperandKind::Block => Operand::Block(BlockId(raw.value as u32)),
        OperandKind::SubRegIndex => Operand::SubRegIndex(SubReg(raw.value as u16)),
        OperandKind::FrameIndex => Operand::FrameIndex(opaque()),
        OperandKind::Symbol => Operand::Symbol(opaque()),
        OperandKind::RegisterMask => {
            let is_named = usize::from(raw.detail) < RegMask::COUNT;
            Operand::RegisterMask(is_named.then_some(RegMask(raw.detail)), opaque())
        }
        OperandKind::Other => Operand::Other(opaque()),
    })
}

/// The operand for LLVM, unless it is opaque and not among the function's own.
pub fn export(operand: Operand, opaque_operands: usize) -> Option<RawOperand> {
    let plain = |kind, value| RawOperand { value, kind, detail: 0, flags: 0, tie: 0 };
    let opaque = |kind, span| Some(plain(kind, token::index(span, opaque_operands)?.into()));
    match operand {
        Operand::Register(RegisterOperand { reg, sub, flags, tied_to }) => {
            let (kind, value) = match reg {
                Reg::Virtual(reg) => (OperandKind::Virtual, reg.0.into()),
                Reg::Physical(reg) => (OperandKind::Physical, reg.0.into()),
            };
            let tie = tied_to.map_or(0, |result| u16::from(result) + 1);
            Some(RawOperand { value, kind, detail: sub.0, flags: flags.bits(), tie })
        }
        Operand::Immediate(value) => Some(plain(OperandKind::Immediate, value)),
        Operand::Block(block) => Some(plain(OperandKind::Block, block.0.into())),
        Operand::SubRegIndex(sub) => Some(plain(OperandKind::SubRegIndex, sub.0.into())),
        Operand::FrameIndex(span) => opaque(OperandKind::FrameIndex, span),
        Operand::Symbol(span) => opaque(OperandKind::Symbol, span),
        Operand::RegisterMask(_, span) => opaque(OperandKind::RegisterMask, span),
        Operand::Other(span) => opaque(OperandKind::Other, span),
    }
}
