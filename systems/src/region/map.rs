//! The regions of a function in one order, and the edges between them.

use std::ops::Range;

use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use wavelift_components::{BlockId, ReadFunction, RegionId};

use crate::flow::{FlowGraph, Loops};
use crate::lists::Lists;

/// The regions by [`RegionId`]. Those that cannot be reached come last.
#[derive(Resource, Clone, Debug, Default)]
pub struct RegionMap {
    entities: Vec<Entity>,
    blocks: Vec<BlockId>,
    by_block: Vec<Range<u32>>,
    predecessors: Lists<RegionId>,
    successors: Lists<RegionId>,
    graph_tick: Tick,
}

impl RegionMap {
    pub(super) fn of(world: &World) -> Self {
        let graph = world.resource_ref::<FlowGraph>();
        let mut map = Self {
            by_block: vec![0..0; graph.block_count()],
            graph_tick: graph.last_changed(),
            ..Self::default()
        };
        for block in block_order(world, &graph, world.resource()) {
            let first = map.entities.len() as u32;
            map.entities.extend(world.regions_of(block));
            map.blocks.resize(map.entities.len(), block);
            map.by_block[block.index()] = first..map.entities.len() as u32;
        }
        let mut successors = Lists::with_capacity(map.count(), map.count());
        for (region, &block) in map.ids().zip(&map.blocks) {
            if region == map.last_of(block) {
                successors.push_list(graph.successors(block).iter().map(|&next| map.first_of(next)));
            } else {
                successors.push_list([RegionId(region.0 + 1)]);
            }
        }
        let edges = successors
            .iter()
            .zip(map.ids())
            .flat_map(|(list, from)| list.iter().map(move |to| (to.index(), from)));
        map.predecessors = Lists::grouped(map.count(), edges);
        Self { successors, ..map }
    }

    /// Whether the blocks and their regions are still those that were numbered.
    pub(super) fn is_current(&self, world: &World) -> bool {
        let has_its_regions = |&block: &BlockId| {
            let ids = self.by_block.get(block.index());
            ids.is_some_and(|ids| {
                self.entities[ids.start as usize..ids.end as usize] == *world.regions_of(block)
            })
        };
        world.resource_ref::<FlowGraph>().last_changed() == self.graph_tick
            && world.blocks().iter().all(has_its_regions)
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

    /// A block's first region.
    pub fn first_of(&self, block: BlockId) -> RegionId {
        RegionId(self.by_block[block.index()].start)
    }

    /// A block's last region.
    pub fn last_of(&self, block: BlockId) -> RegionId {
        RegionId(self.by_block[block.index()].end - 1)
    }

    /// The regions that can run just before this one.
    #[inline]
    pub fn predecessors(&self, region: RegionId) -> &[RegionId] {
        &self.predecessors[region.index()]
    }

    /// The regions that can run just after this one.
    #[inline]
    pub fn successors(&self, region: RegionId) -> &[RegionId] {
        &self.successors[region.index()]
    }
}

/// The reverse post-order, with each loop's blocks drawn together at its header.
fn block_order(world: &World, graph: &FlowGraph, loops: &Loops) -> Vec<BlockId> {
    let mut order = graph.reverse_post_order().to_vec();
    order.sort_by_cached_key(|&block| {
        let mut ranks: Vec<_> = loops.around(block).map(|id| graph.rank(loops[id].header)).collect();
        ranks.reverse();
        ranks.push(graph.rank(block));
        ranks
    });
    order.extend(world.blocks().iter().filter(|&&block| graph.rank(block).is_none()));
    order
}
