//! Dominators, by Cooper, Harvey and Kennedy's iteration over the reverse post-order.

use bevy_ecs::prelude::*;
use wavelift_components::BlockId;

use super::FlowGraph;
use crate::derived::Derived;

/// The dominator tree. A block that cannot be reached dominates nothing and is dominated by nothing.
#[derive(Resource, Clone, Debug, Default)]
pub struct Dominators {
    parents: Vec<Option<BlockId>>,
    /// Each block's subtree, as a range of pre-order numbers.
    subtrees: Vec<std::ops::Range<u32>>,
}

/// Keeps the [`Dominators`] up to date.
pub fn find_dominators(graph: Res<FlowGraph>, mut dominators: Derived<Dominators>) {
    dominators.update(&[graph.last_changed()], || Dominators::of(&graph));
}

impl Dominators {
    fn of(graph: &FlowGraph) -> Self {
        let order = graph.reverse_post_order();
        let parent_ranks = parent_ranks(graph);
        let mut sizes = vec![1; order.len()];
        for rank in (1..order.len()).rev() {
            sizes[parent_ranks[rank]] += sizes[rank];
        }
        let mut tree =
            Self { parents: vec![None; graph.block_count()], subtrees: vec![0..0; graph.block_count()] };
        let mut next_child = vec![0; order.len()];
        for (rank, block) in order.iter().enumerate() {
            let start = next_child[parent_ranks[rank]];
            next_child[parent_ranks[rank]] += sizes[rank];
            next_child[rank] = start + 1;
            tree.subtrees[block.index()] = start..start + sizes[rank];
            tree.parents[block.index()] = (rank > 0).then_some(order[parent_ranks[rank]]);
        }
        tree
    }

    /// A block's immediate dominator.
    pub fn parent(&self, block: BlockId) -> Option<BlockId> {
        self.parents[block.index()]
    }

    /// Whether every path from the entry to `block` passes `dominator`. A block dominates itself.
    #[inline]
    pub fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        let inner = &self.subtrees[block.index()];
        !inner.is_empty() && self.subtrees[dominator.index()].contains(&inner.start)
    }

    /// The blocks that a block dominates, itself first, as places in the tree's pre-order.
    pub fn subtree(&self, block: BlockId) -> std::ops::Range<u32> {
        self.subtrees[block.index()].clone()
    }

    /// The last block that dominates both.
    pub fn nearest_common(&self, first: BlockId, second: BlockId) -> Option<BlockId> {
        std::iter::successors(Some(first), |&block| self.parent(block))
            .find(|&block| self.dominates(block, second))
    }
}

/// The rank of each rank's immediate dominator. The entry is its own.
fn parent_ranks(graph: &FlowGraph) -> Vec<usize> {
    const UNSET: usize = usize::MAX;
    let order = graph.reverse_post_order();
    let mut parents = vec![UNSET; order.len()];
    let mut is_changing = parents.first_mut().map(|entry| *entry = 0).is_some();
    while std::mem::take(&mut is_changing) {
        for (rank, &block) in order.iter().enumerate().skip(1) {
            let ranks =
                graph.predecessors(block).iter().rev().filter_map(|&from| Some(graph.rank(from)? as usize));
            let common = ranks.filter(|&from| parents[from] != UNSET).reduce(|mut left, mut right| {
                while left != right {
                    (left, right) = (parents[left.max(right)], left.min(right));
                }
                left
            });
            let parent = common.expect("a predecessor comes earlier in the order");
            is_changing |= std::mem::replace(&mut parents[rank], parent) != parent;
        }
    }
    parents
}
