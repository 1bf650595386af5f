//! Blocks.

use bevy_ecs::prelude::*;
use smallvec::SmallVec;

use crate::Span;
use crate::target::{LaneMask, PhysReg};

/// A block's dense index, whatever number it has in MIR.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct BlockId(pub u32);

impl BlockId {
    /// For indexing arrays of [`Layout::count`] entries.
    pub const fn index(self) -> usize {
        self.0 as usize
    }
}

/// A basic block.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    /// Its index.
    pub id: BlockId,
    /// The `7` of `bb.7`.
    pub number: u32,
    /// What stands between the number and the colon: the IR block's name, and attributes.
    pub label: Span,
}

/// An edge of the control-flow graph.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Successor {
    /// Where it leads.
    pub block: BlockId,
    /// Its weight among the block's edges, if known. LLVM's weights add up to `0x8000_0000`.
    pub weight: Option<u32>,
}

impl From<BlockId> for Successor {
    fn from(block: BlockId) -> Self {
        Self { block, weight: None }
    }
}

/// The edges that leave a block.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
pub struct Successors(pub SmallVec<[Successor; 2]>);

/// The physical registers that hold values when a block is entered.
#[derive(Component, Clone, Debug, Default, PartialEq, Eq)]
#[component(summary_tick)]
pub struct PhysicalLiveIns(pub Vec<(PhysReg, LaneMask)>);

/// The function's blocks.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub struct Layout {
    /// The entity of each block, by [`BlockId`].
    pub entities: Vec<Entity>,
    /// The blocks as they lie in the code. The first is the entry.
    pub order: Vec<BlockId>,
    /// The lowest MIR number above all that are taken.
    pub next_number: u32,
}

impl Layout {
    /// How many blocks there are.
    pub fn count(&self) -> usize {
        self.entities.len()
    }
}
