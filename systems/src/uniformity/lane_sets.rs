//! Which lanes run each instruction, as a forest of sets that each include their children.
//!
//! `SI_IF`, `SI_ELSE` and the header of an `SI_LOOP` open a subset. `SI_ELSE` and `SI_END_CF` go back to the
//! set around it, if they name its mask. Within a set, lanes only ever go off. Whatever else may turn lanes
//! on begins a new tree, and so does a block whose edges disagree. Nothing is assumed of the graph's shape.

use std::ops::Range;

use wavelift_components::target::{Opcode, OpcodeFlags, OpcodeRoles, PhysReg, opcode};
use wavelift_components::{BlockId, InstructionId, InstructionOrder, VirtualReg};

use crate::flow::FlowGraph;
use crate::ids::index_type;
use crate::uses::{DefUse, Named, Use};

const IF: Opcode = opcode!("SI_IF");
const ELSE: Opcode = opcode!("SI_ELSE");
const LOOP: Opcode = opcode!("SI_LOOP");
const END: Opcode = opcode!("SI_END_CF");

index_type! {
    /// A set of lanes. It has a higher index than the set around it.
    pub LaneSet
}

/// The lanes at each place. They are `None` in a block that cannot be reached, and before an `SI_ELSE` or
/// `SI_END_CF` in its block: LLVM brings the waiting lanes back at the block's start if it can, and else later.
#[derive(Clone, Debug, Default)]
pub struct LaneSets {
    by_instruction: Vec<Option<LaneSet>>,
    /// By block, the lanes just before its terminators.
    at_ends: Vec<Option<LaneSet>>,
    /// Each set's subtree, as a range of pre-order numbers.
    subtrees: Vec<Range<u32>>,
}

impl LaneSets {
    /// A mask is followed through at most `copy_depth` copies.
    pub fn of(graph: &FlowGraph, order: &InstructionOrder, uses: &DefUse, copy_depth: usize) -> Self {
        let walk = |trusts_back_edges| {
            let lanes = Self {
                by_instruction: vec![None; order.count()],
                at_ends: vec![None; graph.block_count()],
                subtrees: Vec::new(),
            };
            Walk { graph, order, uses, copy_depth, subsets: Vec::new(), lanes }.run(trusts_back_edges)
        };
        walk(true).or_else(|| walk(false)).expect("the second walk assumes nothing")
    }

    pub fn at(&self, instruction: InstructionId) -> Option<LaneSet> {
        *self.by_instruction.get(instruction.index())?
    }

    pub fn at_end(&self, block: BlockId) -> Option<LaneSet> {
        *self.at_ends.get(block.index())?
    }

    pub fn of_read(&self, uses: &DefUse, Use { user, index }: Use) -> Option<LaneSet> {
        match (uses.opcode(user), uses.operand(user, index + 1)) {
            (Opcode::PHI, Some(Named::Block(from))) => self.at_end(from),
            _ => self.at(user),
        }
    }

    /// Whether the lanes at a place in `inner` were all active when the wave last passed a place in `outer`
    /// that dominates it.
    pub fn includes(&self, outer: Option<LaneSet>, inner: Option<LaneSet>) -> bool {
        outer.zip(inner).is_some_and(|(outer, inner)| {
            self.subtrees[outer.index()].contains(&self.subtrees[inner.index()].start)
        })
    }
}

/// How a set came from another.
#[derive(Clone, Copy)]
struct Subset {
    parent: LaneSet,
    /// The register that holds the lanes which wait meanwhile.
    waiting: VirtualReg,
}

struct Walk<'a> {
    graph: &'a FlowGraph,
    order: &'a InstructionOrder,
    uses: &'a DefUse,
    copy_depth: usize,
    /// By set; `None` for a root.
    subsets: Vec<Option<Subset>>,
    lanes: LaneSets,
}

impl Walk<'_> {
    /// Fails if a back edge was trusted to bring the lanes that its target has, and does not.
    fn run(mut self, trusts_back_edges: bool) -> Option<LaneSets> {
        let graph = self.graph;
        let mut entries = vec![None; graph.block_count()];
        let mut exits = entries.clone();
        let leaving = self.loop_masks();
        for &block in graph.reverse_post_order() {
            let predecessors = graph.predecessors(block).iter();
            let is_header = predecessors.clone().any(|&from| graph.rank(from) >= graph.rank(block));
            let mut arriving = predecessors.filter_map(|from| exits[from.index()]);
            let agreed = arriving.next().filter(|&first| arriving.all(|other| other == first));
            let mut lanes = agreed.filter(|_| trusts_back_edges || !is_header).unwrap_or_else(|| self.root());
            if let Some(waiting) = leaving[block.index()] {
                lanes = self.subset(lanes, Some(waiting));
            }
            entries[block.index()] = Some(lanes);
            let exit = Some(self.walk_block(block, lanes));
            exits[block.index()] = exit;
            let disagrees = |next: &BlockId| entries[next.index()].is_some() && entries[next.index()] != exit;
            if trusts_back_edges && graph.successors(block).iter().any(disagrees) {
                return None;
            }
        }
        self.lanes.subtrees = self.subtrees();
        Some(self.lanes)
    }

    /// By the header of a divergent loop, the mask of the lanes that have left.
    fn loop_masks(&self) -> Vec<Option<VirtualReg>> {
        let mut masks = vec![None; self.graph.block_count()];
        for id in self.order.ids().filter(|&id| self.uses.opcode(id) == LOOP && self.order.is_placed(id)) {
            if let Some(Named::Block(header)) = self.uses.operand(id, 1) {
                masks[header.index()] = self.mask(id, 0);
            }
        }
        masks
    }

    /// Returns the lanes on the block's edges.
    fn walk_block(&mut self, block: BlockId, mut lanes: LaneSet) -> LaneSet {
        let code = self.order.of_block(block);
        let mut last_rejoin = code.clone().rfind(|&id| matches!(self.uses.opcode(id), ELSE | END));
        let mut before_terminators = None;
        for id in code {
            let opcode = self.uses.opcode(id);
            let here = last_rejoin.is_none().then_some(lanes);
            self.lanes.by_instruction[id.index()] = here;
            last_rejoin.take_if(|last| *last == id);
            if opcode.flags().contains(OpcodeFlags::TERMINATOR) {
                before_terminators.get_or_insert(here);
            }
            lanes = match opcode {
                IF => self.subset(lanes, self.register(id, 0)),
                ELSE => {
                    let all = self.rejoin(lanes, self.mask(id, 1));
                    self.subset(all, self.register(id, 0))
                }
                END => self.rejoin(lanes, self.mask(id, 0)),
                _ if self.may_turn_lanes_on(id) => self.root(),
                _ => lanes,
            };
        }
        // The copies for PHIs stand before the terminators, and miss any lanes that those turn on.
        let at_end = before_terminators.unwrap_or(Some(lanes));
        let parent = self.subsets[lanes.index()].map(|subset| subset.parent);
        self.lanes.at_ends[block.index()] = at_end.filter(|&end| end == lanes || Some(end) == parent);
        lanes
    }

    fn may_turn_lanes_on(&self, id: InstructionId) -> bool {
        let opcode = self.uses.opcode(id);
        let written = self.uses.operands(id).filter_map(Named::register).filter(|operand| operand.is_def());
        let mut written = written.filter_map(|operand| operand.physical_reg()).chain(opcode.implicit_defs());
        opcode.is_unknown()
            || written.any(|reg| reg.overlaps(PhysReg::EXEC))
                && !opcode.roles().contains(OpcodeRoles::DROPS_LANES)
    }

    fn add(&mut self, subset: Option<Subset>) -> LaneSet {
        self.subsets.push(subset);
        LaneSet::new(self.subsets.len() - 1)
    }

    fn root(&mut self) -> LaneSet {
        self.add(None)
    }

    fn subset(&mut self, parent: LaneSet, waiting: Option<VirtualReg>) -> LaneSet {
        self.add(waiting.map(|waiting| Subset { parent, waiting }))
    }

    fn rejoin(&mut self, lanes: LaneSet, mask: Option<VirtualReg>) -> LaneSet {
        let closed = self.subsets[lanes.index()].filter(|subset| Some(subset.waiting) == mask);
        closed.map_or_else(|| self.root(), |subset| subset.parent)
    }

    fn register(&self, id: InstructionId, index: usize) -> Option<VirtualReg> {
        self.uses.operand(id, index)?.register().filter(|operand| operand.sub.is_none())?.virtual_reg()
    }

    /// The register that an operand is a copy of, also through PHIs that have no other input.
    fn mask(&self, id: InstructionId, index: usize) -> Option<VirtualReg> {
        let copied = |&reg: &VirtualReg| {
            let (copy, _) = self.uses.sole_definition(reg)?;
            let source = self.register(copy, 1)?;
            let mut inputs = (1..self.uses.operands(copy).len()).step_by(2);
            match self.uses.opcode(copy) {
                Opcode::COPY => Some(source),
                Opcode::PHI => {
                    inputs.all(|index| self.register(copy, index) == Some(source)).then_some(source)
                }
                _ => None,
            }
        };
        std::iter::successors(self.register(id, index), copied).take(self.copy_depth).last()
    }

    fn subtrees(&self) -> Vec<Range<u32>> {
        let mut sizes = vec![1; self.subsets.len()];
        for (index, subset) in self.subsets.iter().enumerate().rev() {
            if let Some(subset) = subset {
                sizes[subset.parent.index()] += sizes[index];
            }
        }
        let (mut next_root, mut next_child) = (0, vec![0; sizes.len()]);
        let number = |(index, subset): (usize, &Option<Subset>)| {
            let next = subset.map_or(&mut next_root, |subset| &mut next_child[subset.parent.index()]);
            let start = std::mem::replace(next, *next + sizes[index]);
            next_child[index] = start + 1;
            start..start + sizes[index]
        };
        self.subsets.iter().enumerate().map(number).collect()
    }
}
