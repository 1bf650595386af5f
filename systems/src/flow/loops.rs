//! Natural loops, found from the inside out by walking back from each edge to a dominator.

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
            Self { loops: Vec::new(), innermost: vec![None; graph.block_count()], is_reducible: true };
        for &header in graph.reverse_post_order().iter().rev() {
            let backward =
                graph.predecessors(header).iter().filter(|&&from| graph.rank(from) >= graph.rank(header));
            let (latches, others): (Vec<_>, Vec<_>) =
                backward.partition(|&&from| dominators.dominates(header, from));
            found.is_reducible &= others.is_empty();
            if !latches.is_empty() {
                found.add_loop(graph, header, latches);
            }
        }
        for index in (0..found.loops.len()).rev() {
            found.loops[index].depth = found.loops[index].parent.map_or(1, |parent| found[parent].depth + 1);
        }
        found
    }

    fn add_loop(&mut self, graph: &FlowGraph, header: BlockId, mut pending: Vec<BlockId>) {
        let id = LoopId(self.loops.len() as u32);
        self.loops.push(Loop { header, parent: None, depth: 0 });
        self.innermost[header.index()] = Some(id);
        while let Some(block) = pending.pop() {
            // An inner loop is adopted whole, and the walk goes on from its header.
            let entered_at = match self.around(block).last() {
                Some(outermost) if outermost == id => continue,
                Some(outermost) => {
                    self.loops[outermost.index()].parent = Some(id);
                    self[outermost].header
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
        self.around(block).find(|&around| around >= id) == Some(id)
    }
}

impl std::ops::Index<LoopId> for Loops {
    type Output = Loop;

    fn index(&self, id: LoopId) -> &Loop {
        &self.loops[id.index()]
    }
}
