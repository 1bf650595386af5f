//! The regions of a function, in the order of program points.

use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::{BlockId, InstructionId, InstructionOrder, ReadFunction};

use super::RegionCode;
use crate::ids::index_type;

index_type! {
    /// A region's place in the order of program points. It changes when an earlier region splits.
    pub RegionId
}

/// A stretch of one block's instructions.
#[derive(Component, Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The block.
    pub block: BlockId,
}

/// The regions by [`RegionId`]. Each block has at least one.
#[derive(Resource, Clone, Debug, Default, PartialEq, Eq)]
pub struct RegionMap {
    entities: Vec<Entity>,
    blocks: Vec<BlockId>,
    by_block: Vec<Range<u32>>,
}

impl RegionMap {
    pub(super) fn new(block_count: usize) -> Self {
        Self { by_block: vec![0..0; block_count], ..Self::default() }
    }

    /// Adds the regions of the next block.
    pub(super) fn push(&mut self, block: BlockId, regions: &[Entity]) {
        let first = self.entities.len() as u32;
        self.entities.extend_from_slice(regions);
        self.blocks.resize(self.entities.len(), block);
        self.by_block[block.index()] = first..self.entities.len() as u32;
    }

    /// How many regions there are.
    pub fn count(&self) -> usize {
        self.entities.len()
    }

    /// All regions, in order.
    pub fn ids(&self) -> impl DoubleEndedIterator<Item = RegionId> + ExactSizeIterator + Clone + use<> {
        (0..self.count() as u32).map(RegionId)
    }

    /// All regions' entities, in order.
    pub fn entities(&self) -> &[Entity] {
        &self.entities
    }

    /// A region's entity.
    pub fn entity(&self, region: RegionId) -> Entity {
        self.entities[region.index()]
    }

    /// The block that a region is part of.
    pub fn block(&self, region: RegionId) -> BlockId {
        self.blocks[region.index()]
    }

    /// A block's regions, in order. A block that is newer than the map has none.
    pub fn of_block(&self, block: BlockId) -> &[Entity] {
        self.by_block
            .get(block.index())
            .map_or(&[], |ids| &self.entities[ids.start as usize..ids.end as usize])
    }

    /// A block's first region.
    pub fn first_of(&self, block: BlockId) -> RegionId {
        RegionId(self.by_block[block.index()].start)
    }

    /// A block's last region.
    pub fn last_of(&self, block: BlockId) -> RegionId {
        RegionId(self.by_block[block.index()].end - 1)
    }
}

/// The region that holds an instruction, in a function whose regions are fresh.
pub fn region_of(world: &World, instruction: Entity) -> Entity {
    let (order, id) = (world.resource::<InstructionOrder>(), *world.component::<InstructionId>(instruction));
    let regions = world.resource::<RegionMap>().of_block(order.block(id));
    // Each region but a block's last ends with a pinned node, which keeps its place in every order.
    let ends_earlier = |&region: &Entity| {
        let last = world.component::<RegionCode>(region).nodes.last();
        last.is_some_and(|last| order.label(last.id) < order.label(id))
    };
    regions[regions[..regions.len() - 1].partition_point(ends_earlier)]
}
