//! Virtual registers.

use bevy_ecs::prelude::*;

use crate::Span;
use crate::target::{PhysReg, RegClass};

/// A virtual register's dense index, whatever number or name it has in MIR.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct VirtualReg(pub u32);

impl VirtualReg {
    /// For indexing arrays of [`Registers::count`] entries.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A register that an operand names.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Reg {
    /// One that the register allocator has yet to place.
    Virtual(VirtualReg),
    /// A hardware register, or `$noreg`.
    Physical(PhysReg),
}

impl From<VirtualReg> for Reg {
    fn from(reg: VirtualReg) -> Self {
        Self::Virtual(reg)
    }
}

impl From<PhysReg> for Reg {
    fn from(reg: PhysReg) -> Self {
        Self::Physical(reg)
    }
}

/// How MIR spells a virtual register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegisterName {
    /// `%12`
    Number(u32),
    /// `%address`, without the sigil.
    Named(Span),
}

/// A virtual register.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
#[component(summary_tick)]
pub struct VirtualRegister {
    /// Its index.
    pub id: VirtualReg,
    /// The hardware registers that it may be given.
    pub class: RegClass,
    /// Its spelling.
    pub name: RegisterName,
    /// A type left over from instruction selection, such as `(s32)`.
    pub low_level_type: Span,
    /// Whether it holds values in inactive lanes too (LLVM's `WWM_REG`).
    pub is_whole_wave: bool,
}

/// The entity of each virtual register.
#[derive(Resource, Clone, Debug, Default)]
pub struct Registers {
    /// By [`VirtualReg`].
    pub entities: Vec<Entity>,
    /// The lowest MIR number above all that are taken.
    pub next_number: u32,
}

impl Registers {
    /// How many virtual registers there are.
    pub fn count(&self) -> usize {
        self.entities.len()
    }
}
