//! Dominance among blocks that cannot be reached. They never run, but llc gives their values registers too.

use wavelift_components::BlockId;

use crate::flow::FlowGraph;
use crate::forest::Forest;
use crate::points::BlockOrder;

/// Each block without a predecessor, or with one that comes no earlier, starts a tree.
pub(super) struct UnreachableDominators<'w> {
    order: &'w BlockOrder,
    /// The rank of the first block that cannot be reached.
    first: u32,
    tree: Forest,
}

impl<'w> UnreachableDominators<'w> {
    pub fn of(graph: &FlowGraph, order: &'w BlockOrder) -> Self {
        let first = graph.reverse_post_order().len();
        let mut all = Self { order, first: first as u32, tree: Forest::default() };
        for &block in &order.blocks()[first..] {
            let earlier = |&from: &BlockId| all.node(from).filter(|&from| Some(from) < all.node(block));
            let predecessors = graph.predecessors(block).iter().map(earlier);
            let parent = predecessors.reduce(|one, other| all.tree.nearest_common(one?, other?)).flatten();
            all.tree.add(parent);
        }
        all
    }

    fn node(&self, block: BlockId) -> Option<u32> {
        self.order.rank(block).checked_sub(self.first)
    }

    #[inline]
    pub fn dominates(&self, dominator: BlockId, block: BlockId) -> bool {
        self.node(dominator).zip(self.node(block)).is_some_and(|(from, to)| self.tree.is_ancestor(from, to))
    }
}
