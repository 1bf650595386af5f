//! Operands.

use bevy_ecs::prelude::*;
use bitflags::bitflags;

use crate::target::{PhysReg, RegMask, SubReg};
use crate::{BlockId, Reg, Span, VirtualReg};

bitflags! {
    /// What an instruction does with a register operand.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct RegisterFlags: u16 {
        /// Written, not read.
        const DEF = 1;
        /// Not among the opcode's encoded operands.
        const IMPLICIT = 1 << 1;
        /// The value written is never read.
        const DEAD = 1 << 2;
        /// The last read of the value.
        const KILL = 1 << 3;
        /// On a read, any value will do. On a write of a sub-register, the other lanes lose their values.
        const UNDEF = 1 << 4;
        /// Reads a value written earlier in the same bundle.
        const INTERNAL = 1 << 5;
        /// Written before the instruction has read its inputs.
        const EARLY_CLOBBER = 1 << 6;
        /// Read for debug information only.
        const DEBUG = 1 << 7;
        /// A physical register that may be renamed.
        const RENAMABLE = 1 << 8;
    }
}

/// A register that an instruction reads or writes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct RegisterOperand {
    /// The register.
    pub reg: Reg,
    /// The part of it.
    pub sub: SubReg,
    /// What is done with it.
    pub flags: RegisterFlags,
    /// The written operand that must share this one's register, where the opcode does not say so itself.
    pub tied_to: Option<u8>,
}

impl RegisterOperand {
    /// A read of the whole register.
    pub fn read(reg: impl Into<Reg>) -> Self {
        Self { reg: reg.into(), sub: SubReg::NONE, flags: RegisterFlags::empty(), tied_to: None }
    }

    /// A write of the whole register.
    pub fn write(reg: impl Into<Reg>) -> Self {
        Self::read(reg).with(RegisterFlags::DEF)
    }

    /// The same with `flags` added.
    pub fn with(self, flags: RegisterFlags) -> Self {
        Self { flags: self.flags | flags, ..self }
    }

    /// The same with `flags` taken away.
    pub fn without(self, flags: RegisterFlags) -> Self {
        Self { flags: self.flags - flags, ..self }
    }

    /// The same for the sub-register `sub`.
    pub fn part(self, sub: SubReg) -> Self {
        Self { sub, ..self }
    }

    /// Whether the register is written.
    pub fn is_def(&self) -> bool {
        self.flags.contains(RegisterFlags::DEF)
    }

    /// Whether the operand is implicit.
    pub fn is_implicit(&self) -> bool {
        self.flags.contains(RegisterFlags::IMPLICIT)
    }

    /// Whether the operand carries the `undef` flag.
    pub fn is_undef(&self) -> bool {
        self.flags.contains(RegisterFlags::UNDEF)
    }

    /// Whether this is a read of a value that comes from outside the instruction or its bundle.
    pub fn reads_value(&self) -> bool {
        !self.flags.intersects(RegisterFlags::DEF | RegisterFlags::UNDEF | RegisterFlags::INTERNAL)
    }

    /// The register, if it is virtual.
    pub fn virtual_reg(&self) -> Option<VirtualReg> {
        match self.reg {
            Reg::Virtual(reg) => Some(reg),
            Reg::Physical(_) => None,
        }
    }

    /// The register, if it is physical and not `$noreg`.
    pub fn physical_reg(&self) -> Option<PhysReg> {
        match self.reg {
            Reg::Physical(reg) if reg != PhysReg::NONE => Some(reg),
            _ => None,
        }
    }
}

/// An operand.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[component(summary_tick)]
pub enum Operand {
    /// A register.
    Register(RegisterOperand),
    /// An integer.
    Immediate(i64),
    /// A branch target, or where a PHI's input comes from.
    Block(BlockId),
    /// A sub-register index, as in `REG_SEQUENCE`.
    SubRegIndex(SubReg),
    /// A stack slot.
    FrameIndex(Span),
    /// A global or an external symbol, with any target flags and offset.
    Symbol(Span),
    /// The registers that a call preserves; `None` for a custom mask, which is taken to preserve none.
    RegisterMask(Option<RegMask>, Span),
    /// Anything else, such as metadata or an assembly string.
    Other(Span),
}

impl Operand {
    /// The operand as a register, if it is one.
    pub fn register(&self) -> Option<RegisterOperand> {
        match self {
            Self::Register(register) => Some(*register),
            _ => None,
        }
    }

    /// The operand's value, if it is an integer.
    pub fn immediate(&self) -> Option<i64> {
        match self {
            Self::Immediate(value) => Some(*value),
            _ => None,
        }
    }

    /// The block that the operand names, if it names one.
    pub fn block(&self) -> Option<BlockId> {
        match self {
            Self::Block(block) => Some(*block),
            _ => None,
        }
    }
}

impl From<RegisterOperand> for Operand {
    fn from(register: RegisterOperand) -> Self {
        Self::Register(register)
    }
}

/// The instruction that an operand belongs to.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub struct OperandOf(pub Entity);
