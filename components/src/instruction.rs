//! Instructions.

use bevy_ecs::prelude::*;
use bitflags::bitflags;
use smallvec::SmallVec;

use crate::target::Opcode;
use crate::{AccessRange, Span};

bitflags! {
    /// LLVM's instruction flags, with its bit values.
    #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
    pub struct InstructionFlags: u32 {
        /// Part of the prologue.
        const FRAME_SETUP = 1;
        /// Part of the epilogue.
        const FRAME_DESTROY = 1 << 1;
        /// In one bundle with the instruction before.
        const BUNDLED_WITH_PREVIOUS = 1 << 2;
        /// In one bundle with the instruction after.
        const BUNDLED_WITH_NEXT = 1 << 3;
        /// `nnan`
        const NO_NANS = 1 << 4;
        /// `ninf`
        const NO_INFINITIES = 1 << 5;
        /// `nsz`
        const NO_SIGNED_ZEROS = 1 << 6;
        /// `arcp`
        const ALLOW_RECIPROCAL = 1 << 7;
        /// `contract`
        const CONTRACT = 1 << 8;
        /// `afn`
        const APPROXIMATE_FUNCTIONS = 1 << 9;
        /// `reassoc`
        const REASSOCIATE = 1 << 10;
        /// `nuw`
        const NO_UNSIGNED_WRAP = 1 << 11;
        /// `nsw`
        const NO_SIGNED_WRAP = 1 << 12;
        /// `exact`
        const EXACT = 1 << 13;
        /// Raises no floating-point exception that the program could see.
        const NO_FP_EXCEPTION = 1 << 14;
        /// `nomerge`
        const NO_MERGE = 1 << 15;
        /// `unpredictable`
        const UNPREDICTABLE = 1 << 16;
        /// Not convergent, though its opcode is.
        const NO_CONVERGENT = 1 << 17;
        /// `nneg`
        const NON_NEGATIVE = 1 << 18;
        /// `disjoint`
        const DISJOINT = 1 << 19;
        /// `nusw`
        const NO_UNSIGNED_SIGNED_WRAP = 1 << 20;
        /// `samesign`
        const SAME_SIGN = 1 << 21;
        /// `inbounds`
        const IN_BOUNDS = 1 << 22;
    }
}

/// An instruction.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[component(summary_tick)]
pub struct Instruction {
    /// What it does.
    pub opcode: Opcode,
    /// How.
    pub flags: InstructionFlags,
}

impl Instruction {
    /// Whether it is part of a bundle.
    pub fn is_bundled(&self) -> bool {
        self.flags.intersects(InstructionFlags::BUNDLED_WITH_PREVIOUS | InstructionFlags::BUNDLED_WITH_NEXT)
    }
}

impl From<Opcode> for Instruction {
    fn from(opcode: Opcode) -> Self {
        Self { opcode, flags: InstructionFlags::empty() }
    }
}

/// An instruction's operand entities, in LLVM's order: results, inputs, implicit operands.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
#[component(summary_tick)]
pub struct Operands(pub SmallVec<[Entity; 11]>);

/// What follows an instruction's operands.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
#[component(summary_tick)]
pub struct Annotations {
    /// The debug location and the like, without a leading comma.
    pub trailer: Span,
    /// The memory operands as written, without the `::`.
    pub memory: Span,
    /// The memory operands as understood.
    pub accesses: AccessRange,
}

/// Where an instruction or a block's header came from.
#[derive(Component, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Origin {
    /// Its own text; empty if a pass made it.
    pub position: Span,
    /// The whole lines to write while it is unchanged, with the comments before them; empty if it
    /// must be printed afresh.
    pub lines: Span,
}
