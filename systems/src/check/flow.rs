//! The control flow that both functions share. Blocks go by their place in the layout.

use std::cell::RefCell;
use std::cmp::Reverse;

use ahash::{AHashMap, AHashSet};

use super::graph::{Graph, Loop};
use super::report::{Side, Violation};
use super::snapshot::Snapshot;
use super::traits::Traits;
use crate::lists::Lists;

pub(super) struct Flow {
    pub graph: Graph,
    /// For each loop's header, whether the loop writes `$exec`.
    is_divergent: Vec<bool>,
    /// For each block, its successors, and which of their incoming edges leads from it.
    pub exits: Lists<(u32, u32)>,
    /// The entry has one edge more than it has predecessors: its edge 0 is the function's start.
    pub edge_counts: Vec<u32>,
    /// Dominance frontiers.
    pub frontiers: Lists<u32>,
    leads_to: RefCell<AHashMap<(u32, u32), bool>>,
}

impl Flow {
    pub fn shared_by(before: &Snapshot, after: &Snapshot) -> Result<Self, Violation> {
        Self::check_shape(before, after).map(|()| Self::of(before))
    }

    pub fn check_shape(before: &Snapshot, after: &Snapshot) -> Result<(), Violation> {
        let differs = |position, message: String| Err(Violation { message, position, side: Side::After });
        if before.target != after.target {
            return differs(after.position, "the function is for another GPU than before".into());
        }
        let (old, new) = (before.blocks.len(), after.blocks.len());
        if old != new {
            return differs(after.position, format!("the function has {new} blocks, but had {old}"));
        }
        match (0..old).find(|&block| before.successors[block] != after.successors[block]) {
            Some(block) => {
                let block = &after.blocks[block];
                differs(block.position, format!("bb.{} has other successors than before", block.number))
            }
            None => Ok(()),
        }
    }

    fn of(code: &Snapshot) -> Self {
        let count = code.blocks.len();
        let mut flow = Self {
            graph: Graph::of(&code.successors),
            is_divergent: vec![false; count],
            exits: Lists::default(),
            edge_counts: (0..count).map(|block| u32::from(block == 0)).collect(),
            frontiers: Lists::default(),
            leads_to: RefCell::default(),
        };
        flow.number_edges(code);
        flow.frontiers = flow.graph.frontiers();
        flow.find_divergent_loops(code);
        flow
    }

    fn number_edges(&mut self, code: &Snapshot) {
        for (successors, block) in code.successors.iter().zip(0..) {
            for &next in successors.iter().filter(|_| self.graph.dominates(0, block)) {
                self.exits.push((next, self.edge_counts[next as usize]));
                self.edge_counts[next as usize] += 1;
            }
            self.exits.close();
        }
    }

    fn find_divergent_loops(&mut self, code: &Snapshot) {
        for step in code.steps.iter().filter(|step| step.is(Traits::WRITES_EXEC)) {
            for id in self.graph.loops_around(step.block) {
                if std::mem::replace(&mut self.is_divergent[id.header as usize], true) {
                    break;
                }
            }
        }
    }

    /// Whether every path to `block` passes `dominator` first, and the two differ.
    #[inline]
    pub fn precedes(&self, dominator: u32, block: u32) -> bool {
        dominator != block && self.graph.dominates(dominator, block)
    }

    /// Whether every path from `from` comes to `to` before it comes to `from` again, or ends. Loops are taken to end.
    pub fn always_leads_to(&self, from: u32, to: u32) -> bool {
        let known = self.leads_to.borrow().get(&(from, to)).copied();
        let leads = known.unwrap_or_else(|| {
            let (mut seen, mut pending) =
                (AHashSet::from([from, to]), Vec::from_iter((from != to).then_some(from)));
            while let Some(block) = pending.pop() {
                let exits = &self.exits[block as usize];
                if exits.is_empty() || exits.iter().any(|&(next, _)| !self.precedes(from, next)) {
                    return false;
                }
                pending.extend(exits.iter().map(|&(next, _)| next).filter(|&next| seen.insert(next)));
            }
            true
        });
        self.leads_to.borrow_mut().insert((from, to), leads);
        leads && self.graph.dominates(from, to)
    }

    /// The reachable blocks in a reverse post-order, in which a loop's blocks come before those after it.
    pub fn forward_order(&self) -> Vec<u32> {
        let (mut order, mut is_seen) = (Vec::new(), vec![false; self.edge_counts.len()]);
        let mut pending = Vec::from_iter(self.graph.order.first().map(|&entry| (entry, false)));
        while let Some((block, is_finished)) = pending.pop() {
            if is_finished {
                order.push(block);
            } else if !std::mem::replace(&mut is_seen[block as usize], true) {
                pending.push((block, true));
                let first = pending.len();
                pending.extend(self.exits[block as usize].iter().map(|&(next, _)| (next, false)));
                pending[first..].sort_by_key(|&(next, _)| Reverse(self.graph.loops_around(next).count()));
            }
        }
        order.reverse();
        order
    }

    /// The outermost divergent loop that holds `from` but not `to`.
    pub fn divergent_loop_left(&self, from: u32, to: u32) -> Option<Loop> {
        let left = self.graph.loops_around(from).take_while(|&id| !self.graph.is_in_loop(id, to));
        left.last().filter(|id| self.is_divergent[id.header as usize])
    }
}
