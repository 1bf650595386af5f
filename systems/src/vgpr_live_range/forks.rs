//! Finds the places where lanes part ways. Control flow of any other shape is left alone.

use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, OpcodeFlags, opcode};
use wavelift_components::{BlockId, InstructionId, Instructions, Reg};

use crate::flow::{Dominators, FlowGraph};

const ELSE: Opcode = opcode!("SI_ELSE");
const WATERFALL_LOOP: Opcode = opcode!("SI_WATERFALL_LOOP");

/// A function that has none of these terminators has no [`Fork`].
pub const FORK_TERMINATORS: [Opcode; 2] = [ELSE, WATERFALL_LOOP];

/// A block that some lanes enter to do their work, and others only to pass through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fork {
    /// Where the PHIs go: the flow block, or the loop's header.
    pub block: BlockId,
    /// The predecessor from which the working lanes come.
    pub source: BlockId,
    /// The block that ends with their work done: the flow block, or the loop's last block.
    pub last: BlockId,
    /// Where all lanes meet again.
    pub end: BlockId,
    /// The blocks in which the work is done, as places in the dominator tree's pre-order.
    pub scope: Range<u32>,
    /// What kind it is.
    pub shape: Shape,
}

/// The kinds of [`Fork`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// A divergent if/else.
    IfElse {
        /// The first block of the else side.
        otherwise: BlockId,
    },
    /// A loop that serves some lanes in each turn, and each lane once.
    Waterfall,
}

/// The function's forks.
#[derive(Resource, Clone, Debug, Default)]
pub struct Forks {
    /// In reverse post-order of the blocks that start them.
    pub all: Vec<Fork>,
    /// For each block, the fork whose [`Fork::block`] it is.
    at_block: Vec<Option<u32>>,
}

impl Forks {
    /// The fork whose PHIs go in `block`, with its index.
    pub fn at(&self, block: BlockId) -> Option<(usize, &Fork)> {
        let index = self.at_block[block.index()]? as usize;
        Some((index, &self.all[index]))
    }
}

/// Makes the [`Forks`].
pub fn find_forks(
    instructions: Instructions,
    graph: Res<FlowGraph>,
    dominators: Res<Dominators>,
    mut commands: Commands,
) {
    let finder = Finder { instructions: &instructions, graph: &graph, dominators: &dominators };
    let mut forks = Forks { all: Vec::new(), at_block: vec![None; graph.block_count()] };
    for &block in finder.graph.reverse_post_order() {
        if let Some(fork) = finder.if_else(block).or_else(|| finder.waterfall(block)) {
            forks.at_block[fork.block.index()] = Some(forks.all.len() as u32);
            forks.all.push(fork);
        }
    }
    commands.insert_resource(forks);
}

struct Finder<'a, 'w, 's> {
    instructions: &'a Instructions<'w, 's>,
    graph: &'a FlowGraph,
    dominators: &'a Dominators,
}

impl Finder<'_, '_, '_> {
    fn if_else(&self, source: BlockId) -> Option<Fork> {
        let branch = self.terminator(source, opcode!("SI_IF"))?;
        let flow = self.instructions.operand(branch, 2)?.block()?;
        let inversion = self.terminator(flow, ELSE)?;
        let end = self.instructions.operand(inversion, 2)?.block()?;
        let otherwise = self.other_successor(flow, end)?;
        self.other_successor(source, flow)?;
        let is_from_else = |&from: &BlockId| from == flow || self.dominators.dominates(otherwise, from);
        let is_regular = self.register(branch, 0)? == self.register(inversion, 1)?
            && self.dominators.parent(flow) == Some(source)
            && self.dominators.parent(end) == Some(flow)
            && self.entered_from(flow).all(|from| !self.dominators.dominates(flow, from))
            && self.dominators.parent(otherwise) == Some(flow)
            && self.entered_from(otherwise).all(|from| is_from_else(&from));
        let scope = self.dominators.subtree(otherwise);
        is_regular.then_some(Fork {
            block: flow,
            source,
            last: flow,
            end,
            scope,
            shape: Shape::IfElse { otherwise },
        })
    }

    /// The loop that ends with `last`, if it is one chain of blocks.
    fn waterfall(&self, last: BlockId) -> Option<Fork> {
        let branch = self.terminator(last, WATERFALL_LOOP)?;
        let header = self.instructions.operand(branch, 0)?.block()?;
        let end = self.other_successor(last, header)?;
        let source = other_of(self.graph.predecessors(header), last)?;
        let mut block = last;
        while block != header {
            let &[previous] = self.graph.predecessors(block) else { return None };
            block = (self.graph.successors(previous).len() == 1).then_some(previous)?;
        }
        // A lane must be done when it reaches the back edge, so it must leave the mask only after
        // the PHIs' copies, which go before the terminators.
        let retirements = [opcode!("S_XOR_B32_term"), opcode!("S_XOR_B64_term")];
        retirements.into_iter().find_map(|opcode| self.terminator(last, opcode))?;
        let scope = self.dominators.subtree(header).start..self.dominators.subtree(last).start + 1;
        Some(Fork { block: header, source, last, end, scope, shape: Shape::Waterfall })
    }

    fn terminator(&self, block: BlockId, wanted: Opcode) -> Option<InstructionId> {
        let may_follow = OpcodeFlags::TERMINATOR | OpcodeFlags::DEBUG;
        let last =
            self.instructions.order().of_block(block).rev().map(|id| (id, self.instructions.opcode(id)));
        let mut terminators = last.take_while(|(_, opcode)| opcode.flags().intersects(may_follow));
        terminators.find_map(|(id, opcode)| (opcode == wanted).then_some(id))
    }

    fn register(&self, instruction: InstructionId, operand: usize) -> Option<Reg> {
        Some(self.instructions.operand(instruction, operand)?.register()?.reg)
    }

    fn other_successor(&self, block: BlockId, known: BlockId) -> Option<BlockId> {
        other_of(self.graph.successors(block), known)
    }

    fn entered_from(&self, block: BlockId) -> impl Iterator<Item = BlockId> {
        self.graph.predecessors(block).iter().copied().filter(|&from| self.graph.rank(from).is_some())
    }
}

/// The other one of exactly two blocks.
fn other_of(blocks: &[BlockId], known: BlockId) -> Option<BlockId> {
    match *blocks {
        [first, second] if (first == known) != (second == known) => {
            Some(if first == known { second } else { first })
        }
        _ => None,
    }
}
