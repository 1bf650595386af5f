//! A region in dense arrays.

use bevy_ecs::prelude::*;
use wavelift_components::target::{LaneMask, Opcode, PhysReg};
use wavelift_components::{AccessRange, BlockId, File, LaneUse, RegisterFlags, VirtualReg};

use super::{Address, Traits};
use crate::ids::index_type;
use crate::lists::Lists;

index_type! {
    /// An instruction of one region, other than a debug instruction, by its place when the region was gathered.
    pub NodeId
}

index_type! {
    /// A virtual register among those that one region names.
    pub LocalReg
}

/// An instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Node {
    /// Its entity.
    pub entity: Entity,
    /// Its opcode.
    pub opcode: Opcode,
    /// What schedulers need to know of it.
    pub traits: Traits,
    /// Its memory operands.
    pub accesses: AccessRange,
}

/// A read or a write of a virtual register. Reads that want no particular value are left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Reference {
    /// The lanes read or written.
    pub lanes: LaneMask,
    /// The register.
    pub local: LocalReg,
    /// The operand's index.
    pub operand: u16,
    /// The operand's flags when the region was gathered.
    pub flags: RegisterFlags,
}

impl Reference {
    /// Whether it writes.
    #[inline]
    pub fn is_def(&self) -> bool {
        self.flags.contains(RegisterFlags::DEF)
    }
}

/// A read or a write of a physical register. Reads of constants are left out, and so are reads of
/// `$exec`, which cannot change within a region.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PhysicalReference {
    /// The register.
    pub reg: PhysReg,
    /// The operand's index.
    pub operand: u16,
    /// The operand's flags when the region was gathered.
    pub flags: RegisterFlags,
}

impl PhysicalReference {
    /// Whether it writes.
    #[inline]
    pub fn is_def(&self) -> bool {
        self.flags.contains(RegisterFlags::DEF)
    }
}

/// A virtual register that a region names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct LocalRegister {
    /// The register.
    pub reg: VirtualReg,
    /// The file that it counts against.
    pub file: File,
    /// All its lanes.
    pub lanes: LaneMask,
    /// What the region does with them.
    pub usage: LaneUse,
}

/// A region in dense arrays, indexed by [`NodeId`] and [`LocalReg`].
///
/// It stays valid when the region is reordered through [`set_order`](super::set_order).
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub struct RegionCode {
    /// The instructions.
    pub nodes: Vec<Node>,
    /// How many of them may move. The pinned ones come last.
    pub movable: usize,
    /// All traits that any of them has.
    pub traits: Traits,
    /// Each one's virtual registers, reads first.
    pub references: Lists<Reference>,
    /// Each one's physical registers, reads first.
    pub physical: Lists<PhysicalReference>,
    /// The virtual registers named.
    pub registers: Vec<LocalRegister>,
    /// What PHIs read, with the block at whose end they read it.
    pub phi_inputs: Vec<(BlockId, VirtualReg, LaneMask)>,
    /// The addresses that are a base and an offset, in order.
    pub addresses: Vec<Address>,
    /// Debug instructions, each with the number of nodes before it.
    pub debug: Vec<(u32, Entity)>,
}

impl RegionCode {
    /// The instruction `node`.
    #[inline]
    pub fn node(&self, node: NodeId) -> &Node {
        &self.nodes[node.index()]
    }

    /// The debug instructions that come after exactly `count` nodes.
    pub fn debug_after(&self, count: u32) -> impl Iterator<Item = Entity> {
        let rest = &self.debug[self.debug.partition_point(|&(before, _)| before < count)..];
        rest.iter().take_while(move |&&(before, _)| before == count).map(|&(_, entity)| entity)
    }
}
