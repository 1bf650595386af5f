//! What became of a function's vector registers.

use bevy_ecs::prelude::*;

/// Who allocates the vector registers.
#[derive(Resource, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Allocation {
    /// They are all physical now.
    Done(Allocated),
    /// They are still virtual, and llc allocates them.
    LeftToLlc(Obstacle),
}

/// What an allocation takes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Allocated {
    /// One more than the highest VGPR that is named.
    pub vgprs: u32,
    /// The same for AGPRs.
    pub agprs: u32,
    /// The registers that are stored to scratch memory, counted at each store as llc counts them.
    pub spilled: u32,
}

/// Why a function is left to llc's allocator.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, thiserror::Error)]
pub enum Obstacle {
    /// Inactive lanes hold values too, which no live range shows.
    #[error("it has whole-wave or whole-quad code")]
    WholeWave,
    /// Nothing is known of what its operands must be.
    #[error("it has an unknown instruction")]
    UnknownInstruction,
    /// No spill or copy could stand next to the instruction.
    #[error("a bundle or a terminator names a virtual vector register")]
    NoPlaceForCopies,
    /// Registers are reached by an index, beyond those that operands name.
    #[error("it indexes registers")]
    IndexedRegisters,
    /// A register's class has no members in either vector file.
    #[error("a register's class names no vector file")]
    UnknownClass,
    /// llc may copy all lanes of a VGPR that holds spilled SGPRs to any AGPR that looks free. Lanes that are off
    /// could be holding a value there.
    #[error("it needs AGPRs, where llc may also park spilled SGPRs")]
    SharedAgprs,
    /// No amount of spilling was enough.
    #[error("its register limit leaves too little room")]
    NoRoom,
}
