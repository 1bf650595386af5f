//! The control flow that both functions share. Blocks go by their place in the layout.

use super::report::{Side, Violation};
use super::snapshot::Snapshot;
use super::traits::Traits;
use crate::flow::{Dominators, LoopId, Loops};
use crate::lists::Lists;

pub(super) struct Flow<'a> {
    code: &'a Snapshot,
    dominators: Dominators,
    loops: Loops,
    /// Whether each loop writes `$exec`.
    is_divergent: Vec<bool>,
    /// The reachable blocks in a pre-order of the dominator tree.
    pub order: Vec<u32>,
    /// For each block, its successors, and which of their incoming edges leads from it.
    pub exits: Lists<(u32, u32)>,
    /// The entry has one edge more than it has predecessors: its edge 0 is the function's start.
    pub edge_counts: Vec<u32>,
    /// Dominance frontiers.
    pub frontiers: Lists<u32>,
}

impl<'a> Flow<'a> {
    pub fn shared_by(before: &'a Snapshot, after: &Snapshot) -> Result<Self, Violation> {
        let differs = |position, message: String| Err(Violation { message, position, side: Side::After });
        if before.target != after.target {
            return differs(after.position, "the function is for another GPU than before".into());
        }
        let (old, new) = (before.blocks.len(), after.blocks.len());
        if old != new {
            return differs(after.position, format!("the function has {new} blocks, but had {old}"));
        }
        match (0..old).find(|&block| !successors(before, block).eq(successors(after, block))) {
            Some(block) => {
                let block = &after.blocks[block];
                differs(block.position, format!("bb.{} has other successors than before", block.number))
            }
            None => Ok(Self::of(before)),
        }
    }

    fn of(code: &'a Snapshot) -> Self {
        let dominators = Dominators::of(&code.graph);
        let loops = Loops::of(&code.graph, &dominators);
        let mut flow = Self {
            code,
            is_divergent: vec![false; loops.count()],
            dominators,
            loops,
            order: Vec::new(),
            exits: Lists::default(),
            edge_counts: (0..code.blocks.len()).map(|block| u32::from(block == 0)).collect(),
            frontiers: Lists::default(),
        };
        flow.number_edges();
        flow.walk_dominator_tree();
        flow.find_frontiers();
        flow.find_divergent_loops();
        flow
    }

    fn number_edges(&mut self) {
        for (block, facts) in self.code.blocks.iter().enumerate() {
            for next in successors(self.code, block).filter(|_| self.code.graph.rank(facts.id).is_some()) {
                self.exits.push((next, self.edge_counts[next as usize]));
                self.edge_counts[next as usize] += 1;
            }
            self.exits.close();
        }
    }

    fn walk_dominator_tree(&mut self) {
        let count = self.code.blocks.len();
        let links = (0..count as u32).filter_map(|block| Some((self.parent(block)? as usize, block)));
        let children = Lists::grouped(count, links);
        let mut pending = Vec::from_iter((count > 0).then_some(0));
        while let Some(block) = pending.pop() {
            self.order.push(block);
            pending.extend(children[block as usize].iter().rev());
        }
    }

    fn find_frontiers(&mut self) {
        let count = self.code.blocks.len();
        let mut pairs = Vec::new();
        let mut last_join = vec![u32::MAX; count];
        for &join in &self.order {
            for &from in self.code.graph.predecessors(self.code.blocks[join as usize].id) {
                let mut runner = self.code.graph.rank(from).map(|_| self.code.places[from.index()]);
                while let Some(block) = runner
                    && runner != self.parent(join)
                    && std::mem::replace(&mut last_join[block as usize], join) != join
                {
                    pairs.push((block as usize, join));
                    runner = self.parent(block);
                }
            }
        }
        self.frontiers = Lists::grouped(count, pairs.iter().copied());
    }

    fn find_divergent_loops(&mut self) {
        for step in self.code.steps.iter().filter(|step| step.is(Traits::WRITES_EXEC)) {
            for id in self.loops.around(self.code.blocks[step.block as usize].id) {
                if std::mem::replace(&mut self.is_divergent[id.index()], true) {
                    break;
                }
            }
        }
    }

    /// A block's immediate dominator.
    pub fn parent(&self, block: u32) -> Option<u32> {
        let parent = self.dominators.parent(self.code.blocks[block as usize].id)?;
        Some(self.code.places[parent.index()])
    }

    /// Whether every path to `block` passes `dominator` first, and the two differ.
    #[inline]
    pub fn precedes(&self, dominator: u32, block: u32) -> bool {
        let id = |block: u32| self.code.blocks[block as usize].id;
        dominator != block && self.dominators.dominates(id(dominator), id(block))
    }

    pub fn is_reducible(&self) -> bool {
        self.loops.is_reducible()
    }

    pub fn is_in_loop(&self, id: LoopId, block: u32) -> bool {
        self.loops.contains(id, self.code.blocks[block as usize].id)
    }

    /// The outermost divergent loop that holds `from` but not `to`.
    pub fn divergent_loop_left(&self, from: u32, to: u32) -> Option<LoopId> {
        let around = self.loops.around(self.code.blocks[from as usize].id);
        around.take_while(|&id| !self.is_in_loop(id, to)).last().filter(|id| self.is_divergent[id.index()])
    }
}

fn successors(code: &Snapshot, block: usize) -> impl Iterator<Item = u32> {
    code.graph.successors(code.blocks[block].id).iter().map(|next| code.places[next.index()])
}
