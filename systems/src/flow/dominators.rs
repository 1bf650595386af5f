//! Dominators, by Lengauer and Tarjan's method with path compression, in O(edges × log blocks).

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

const NONE: usize = usize::MAX;

/// The rank of each rank's immediate dominator. The entry is its own.
fn parent_ranks(graph: &FlowGraph) -> Vec<usize> {
    let Search { blocks, numbers, parents } = Search::of(graph);
    let count = blocks.len();
    let mut forest = Forest {
        semidominators: (0..count).collect(),
        ancestors: vec![NONE; count],
        lowest: (0..count).collect(),
        path: Vec::new(),
    };
    // The blocks that each is the semidominator of, as linked lists.
    let (mut first_waiting, mut next_waiting) = (vec![NONE; count], vec![NONE; count]);
    // A block's immediate dominator, or an earlier block that has the same.
    let mut dominators = vec![0; count];
    for (number, &parent) in parents.iter().enumerate().skip(1).rev() {
        let mut semidominator = parent;
        for from in graph.predecessors(blocks[number]).iter().map(|from| numbers[from.index()]) {
            if from != NONE {
                let lowest = forest.lowest_above(from);
                semidominator = semidominator.min(forest.semidominators[lowest]);
            }
        }
        (forest.semidominators[number], forest.ancestors[number]) = (semidominator, parent);
        next_waiting[number] = std::mem::replace(&mut first_waiting[semidominator], number);
        let mut waiting = std::mem::replace(&mut first_waiting[parent], NONE);
        while waiting != NONE {
            let lowest = forest.lowest_above(waiting);
            dominators[waiting] = if forest.semidominators[lowest] < parent { lowest } else { parent };
            waiting = next_waiting[waiting];
        }
    }
    let rank = |number: usize| graph.rank(blocks[number]).expect("the search reached it") as usize;
    let mut ranks = vec![0; count];
    for number in 1..count {
        if dominators[number] != forest.semidominators[number] {
            dominators[number] = dominators[dominators[number]];
        }
        ranks[rank(number)] = rank(dominators[number]);
    }
    ranks
}

/// A depth-first search, which numbers the blocks as it first comes to them.
struct Search {
    blocks: Vec<BlockId>,
    numbers: Vec<usize>,
    parents: Vec<usize>,
}

impl Search {
    fn of(graph: &FlowGraph) -> Self {
        let mut search =
            Self { blocks: Vec::new(), numbers: vec![NONE; graph.block_count()], parents: Vec::new() };
        let mut open = Vec::from_iter(graph.reverse_post_order().first().map(|&entry| (entry, 0)));
        while let Some((block, parent)) = open.pop() {
            if search.numbers[block.index()] == NONE {
                let number = search.blocks.len();
                search.numbers[block.index()] = number;
                search.blocks.push(block);
                search.parents.push(parent);
                open.extend(graph.successors(block).iter().map(|&next| (next, number)));
            }
        }
        search
    }
}

/// The part of the search's tree that has been handled. All is by number.
struct Forest {
    semidominators: Vec<usize>,
    ancestors: Vec<usize>,
    /// The block with the lowest semidominator, from each block up to just below its ancestor.
    lowest: Vec<usize>,
    path: Vec<usize>,
}

impl Forest {
    /// The block with the lowest semidominator, from `number` up to just below its root.
    fn lowest_above(&mut self, number: usize) -> usize {
        let Self { semidominators, ancestors, lowest, path } = self;
        let mut at = number;
        while ancestors[at] != NONE && ancestors[ancestors[at]] != NONE {
            path.push(at);
            at = ancestors[at];
        }
        while let Some(at) = path.pop() {
            let above = ancestors[at];
            if semidominators[lowest[above]] < semidominators[lowest[at]] {
                lowest[at] = lowest[above];
            }
            ancestors[at] = ancestors[above];
        }
        lowest[number]
    }
}
