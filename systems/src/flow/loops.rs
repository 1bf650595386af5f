//! Natural loops, found from the inside out by walking back from each edge to a dominator.

use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::BlockId;

use super::{Dominators, FlowGraph};
use crate::derived::Derived;
use crate::ids::index_type;

index_type! {
    /// A loop's index. A loop has a lower index than the loops around it.
    pub LoopId
}

/// A natural loop.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Loop {
    /// The block that every iteration begins with.
    pub header: BlockId,
    /// The loop around it.
    pub parent: Option<LoopId>,
    /// 1 for an outermost loop.
    pub depth: u32,
}

/// The function's loops.
#[derive(Resource, Clone, Debug, Default)]
pub struct Loops {
    loops: Vec<Loop>,
    /// Each loop with those inside it, as a range of pre-order numbers.
    subtrees: Vec<Range<u32>>,
    innermost: Vec<Option<LoopId>>,
    is_reducible: bool,
}

/// Keeps the [`Loops`] up to date.
pub fn find_loops(graph: Res<FlowGraph>, dominators: Res<Dominators>, mut loops: Derived<Loops>) {
    loops.update(&[dominators.last_changed()], || Loops::of(&graph, &dominators));
}

impl Loops {
    fn of(graph: &FlowGraph, dominators: &Dominators) -> Self {
        let mut found =
            Self { innermost: vec![None; graph.block_count()], is_reducible: true, ..Self::default() };
        let mut outermost = Outermost(Vec::new());
        for &header in graph.reverse_post_order().iter().rev() {
            let backward =
                graph.predecessors(header).iter().filter(|&&from| graph.rank(from) >= graph.rank(header));
            let (latches, others): (Vec<_>, Vec<_>) =
                backward.partition(|&&from| dominators.dominates(header, from));
            found.is_reducible &= others.is_empty();
            if !latches.is_empty() {
                found.add_loop(graph, header, latches, &mut outermost);
            }
        }
        found.number_nests();
        found
    }

    fn number_nests(&mut self) {
        let mut sizes = vec![1; self.count()];
        for (index, Loop { parent, .. }) in self.loops.iter().enumerate() {
            if let Some(parent) = parent {
                sizes[parent.index()] += sizes[index];
            }
        }
        let (mut next_outermost, mut next_inner) = (0, vec![0; self.count()]);
        self.subtrees = vec![0..0; self.count()];
        for (index, size) in sizes.into_iter().enumerate().rev() {
            let parent = self.loops[index].parent;
            self.loops[index].depth = parent.map_or(1, |parent| self[parent].depth + 1);
            let next = parent.map_or(&mut next_outermost, |parent| &mut next_inner[parent.index()]);
            let start = std::mem::replace(next, *next + size);
            (next_inner[index], self.subtrees[index]) = (start + 1, start..start + size);
        }
    }

    fn add_loop(
        &mut self,
        graph: &FlowGraph,
        header: BlockId,
        mut pending: Vec<BlockId>,
        outermost: &mut Outermost,
    ) {
        let id = LoopId(self.loops.len() as u32);
        self.loops.push(Loop { header, parent: None, depth: 0 });
        outermost.0.push(id);
        self.innermost[header.index()] = Some(id);
        while let Some(block) = pending.pop() {
            // An inner loop is adopted whole, and the walk goes on from its header.
            let entered_at = match self.innermost(block).map(|inner| outermost.around(inner)) {
                Some(nest) if nest == id => continue,
                Some(nest) => {
                    (self.loops[nest.index()].parent, outermost.0[nest.index()]) = (Some(id), id);
                    self[nest].header
                }
                None => {
                    self.innermost[block.index()] = Some(id);
                    block
                }
            };
            pending.extend(graph.predecessors(entered_at).iter().filter(|&&from| graph.rank(from).is_some()));
        }
    }

    /// How many loops there are.
    pub fn count(&self) -> usize {
        self.loops.len()
    }

    /// Whether every cycle of the graph is one of these loops.
    pub fn is_reducible(&self) -> bool {
        self.is_reducible
    }

    /// The innermost loop that holds a block.
    pub fn innermost(&self, block: BlockId) -> Option<LoopId> {
        self.innermost[block.index()]
    }

    /// The loops that hold a block, from the inside out.
    pub fn around(&self, block: BlockId) -> impl Iterator<Item = LoopId> + Clone {
        std::iter::successors(self.innermost(block), |&id| self[id].parent)
    }

    /// How many loops hold a block.
    pub fn depth(&self, block: BlockId) -> u32 {
        self.innermost(block).map_or(0, |id| self[id].depth)
    }

    /// Whether a loop, or one within it, holds a block.
    pub fn contains(&self, id: LoopId, block: BlockId) -> bool {
        let holds = |inner: LoopId| self.subtrees[id.index()].contains(&self.subtrees[inner.index()].start);
        self.innermost(block).is_some_and(holds)
    }
}

/// By loop, one around it, or itself while it is outermost. Each search halves the way for the next.
struct Outermost(Vec<LoopId>);

impl Outermost {
    fn around(&mut self, mut id: LoopId) -> LoopId {
        while self.0[id.index()] != id {
            self.0[id.index()] = self.0[self.0[id.index()].index()];
            id = self.0[id.index()];
        }
        id
    }
}

impl std::ops::Index<LoopId> for Loops {
    type Output = Loop;

    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id.index()]
    }
}
