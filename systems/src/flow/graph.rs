//! The edges between blocks in both directions, and the order in which to visit blocks.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::{BlockId, Layout, Successors};

use crate::derived::Derived;
use crate::lists::Lists;

/// The control-flow graph.
#[derive(Resource, Clone, Debug, Default)]
pub struct FlowGraph {
    successors: Lists<BlockId>,
    predecessors: Lists<BlockId>,
    order: Vec<BlockId>,
    ranks: Vec<Option<u32>>,
}

/// Keeps the [`FlowGraph`] up to date with the blocks and their edges.
pub fn build_flow_graph(layout: Res<Layout>, edges: Query<Ref<Successors>>, mut graph: Derived<FlowGraph>) {
    if graph.is_stale(&[layout.last_changed()])
        || edges.iter().any(|edges| graph.is_stale(&[edges.last_changed()]))
    {
        graph.set(FlowGraph::of(&layout, &edges));
    }
}

impl FlowGraph {
    fn of(layout: &Layout, edges: &Query<Ref<Successors>>) -> Self {
        let count = layout.count();
        let mut successors = Lists::with_capacity(count, 2 * count);
        for &block in &layout.entities {
            let edges = edges.get(block).expect("a block has successors");
            successors.push_list(edges.0.iter().map(|successor| successor.block));
        }
        let edges = layout
            .order
            .iter()
            .flat_map(|&from| successors[from.index()].iter().map(move |to| (to.index(), from)));
        let predecessors = Lists::grouped(count, edges);
        let order = layout.order.first().map_or(Vec::new(), |&entry| reverse_post_order(&successors, entry));
        let mut ranks = vec![None; count];
        for (block, rank) in order.iter().zip(0..) {
            ranks[block.index()] = Some(rank);
        }
        Self { successors, predecessors, order, ranks }
    }

    /// How many blocks there are, reachable or not.
    pub fn block_count(&self) -> usize {
        self.ranks.len()
    }

    /// Where a block can lead.
    pub fn successors(&self, block: BlockId) -> &[BlockId] {
        &self.successors[block.index()]
    }

    /// What can lead to a block, in layout order.
    pub fn predecessors(&self, block: BlockId) -> &[BlockId] {
        &self.predecessors[block.index()]
    }

    /// The blocks that the entry can reach, in reverse post-order: each before its successors, but for loops.
    pub fn reverse_post_order(&self) -> &[BlockId] {
        &self.order
    }

    /// A block's place in [`Self::reverse_post_order`]; `None` if it cannot be reached.
    pub fn rank(&self, block: BlockId) -> Option<u32> {
        self.ranks[block.index()]
    }
}

fn reverse_post_order(successors: &Lists<BlockId>, entry: BlockId) -> Vec<BlockId> {
    let mut is_seen = bitvec![0; successors.len()];
    is_seen.set(entry.index(), true);
    let mut order = Vec::with_capacity(successors.len());
    let mut path = vec![(entry, successors[entry.index()].iter())];
    while let Some((block, rest)) = path.last_mut() {
        match rest.rfind(|next| !is_seen.replace(next.index(), true)) {
            Some(&next) => path.push((next, successors[next.index()].iter())),
            None => {
                order.push(*block);
                path.pop();
            }
        }
    }
    order.reverse();
    order
}
