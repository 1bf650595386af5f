//! What each read of a vector register asks of it.

use bevy_ecs::prelude::*;
use bitvec::prelude::*;
use wavelift_components::target::{Opcode, opcode};
use wavelift_components::{BlockId, InstructionId, InstructionOrder, VirtualReg, VirtualRegister};

use super::{Forks, Shape};
use crate::edit::Indexer;
use crate::flow::FlowGraph;
use crate::uses::{DefUse, Named, Occurrence};

/// These read inactive lanes, of whatever their input was computed from.
const WHOLE_WAVE_MARKERS: [Opcode; 2] = [opcode!("STRICT_WWM"), opcode!("STRICT_WQM")];
/// These read inactive lanes of their own inputs.
const LANE_ACCESSES: [Opcode; 2] = [opcode!("V_READLANE_B32"), opcode!("V_WRITELANE_B32")];

/// What a read asks of a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// Nothing: it serves debug information.
    Nothing,
    /// The active lanes.
    ActiveLanes,
    /// The lanes that pass through this fork's block without working, for a PHI.
    Passing(BlockId),
    /// Inactive lanes too.
    AllLanes,
}

/// One operand that reads a register.
#[derive(Clone, Copy, Debug)]
pub struct Read {
    pub occurrence: Occurrence,
    /// Where the value is needed. For a PHI, that is where its edge starts.
    pub block: BlockId,
    pub need: Need,
}

/// The vector code that feeds a whole-wave marker, by instruction. LLVM will run it for all lanes.
#[derive(Resource, Clone, Debug, Default)]
pub struct WholeWaveCode(BitVec);

/// Indexes the uses if the function has a fork. Most have none, and so nothing to split.
pub fn index_uses_if_forked(forks: Res<Forks>, mut indexer: Indexer) {
    if !forks.all.is_empty() {
        indexer.run();
    }
}

/// Makes the [`WholeWaveCode`].
pub fn find_whole_wave_code(
    (order, graph, uses): (Res<InstructionOrder>, Res<FlowGraph>, Option<Res<DefUse>>),
    mut commands: Commands,
) {
    let Some(uses) = uses else { return commands.insert_resource(WholeWaveCode::default()) };
    let is_reached = |&id: &InstructionId| order.is_placed(id) && graph.rank(order.block(id)).is_some();
    let mut open: Vec<_> =
        order.ids().filter(|&id| WHOLE_WAVE_MARKERS.contains(&uses.opcode(id))).filter(is_reached).collect();
    let mut found = bitvec![0; order.count()];
    while let Some(instruction) = open.pop() {
        if !found.replace(instruction.index(), true) {
            let inputs = uses.operands(instruction).filter_map(|named| named.register()?.virtual_reg());
            let vectors = inputs.filter(|&reg| is_vector(&uses, reg));
            open.extend(vectors.filter_map(|reg| uses.definition(reg)).filter(is_reached));
        }
    }
    commands.insert_resource(WholeWaveCode(found));
}

/// A `vreg_1` is a lane mask in waiting.
fn is_vector(uses: &DefUse, reg: VirtualReg) -> bool {
    uses.class(reg).bank().is_vector() && uses.class(reg).bits() > 1
}

/// The index of uses, as this pass sees it.
#[derive(Clone, Copy)]
pub(super) struct Reads<'a> {
    pub order: &'a InstructionOrder,
    pub uses: &'a DefUse,
    pub graph: &'a FlowGraph,
    pub forks: &'a Forks,
    pub whole_wave: &'a WholeWaveCode,
}

impl Reads<'_> {
    /// The block that defines a register, if it may be split and some read may lie beyond that block.
    pub fn home(self, register: &VirtualRegister) -> Option<BlockId> {
        let is_splittable = is_vector(self.uses, register.id) && !register.is_whole_wave;
        let home = self.order.block(self.uses.definition(register.id).filter(|_| is_splittable)?);
        let is_beyond = |user| self.order.block(user) != home || self.uses.opcode(user) == Opcode::PHI;
        self.uses.reads(register.id).any(|read| is_beyond(read.instruction)).then_some(home)
    }

    /// The reads of a register in blocks that can be reached, but for those marked `undef`.
    pub fn of(self, reg: VirtualReg) -> impl Iterator<Item = Read> {
        self.uses
            .reads(reg)
            .filter(|read| !read.operand.is_undef())
            .filter_map(move |read| self.classify(read))
    }

    #[inline]
    fn classify(self, occurrence @ Occurrence { instruction, index, .. }: Occurrence) -> Option<Read> {
        let (own_block, opcode) = (self.order.block(instruction), self.uses.opcode(instruction));
        let (block, need) = match (opcode, self.uses.operand(instruction, index + 1)) {
            (Opcode::PHI, Some(Named::Block(from))) => phi_need(self.forks, from, own_block),
            _ if self.uses.is_debug(instruction) => (own_block, Need::Nothing),
            _ if LANE_ACCESSES.contains(&opcode) => (own_block, Need::AllLanes),
            _ => (own_block, Need::ActiveLanes),
        };
        let is_whole_wave = self.whole_wave.0.get(instruction.index()).is_some_and(|bit| *bit);
        let need = if is_whole_wave { Need::AllLanes } else { need };
        self.graph.rank(own_block).and(self.graph.rank(block)).map(|_| Read { occurrence, block, need })
    }
}

/// Where a PHI in `to` needs its input from `from`, and for which lanes.
fn phi_need(forks: &Forks, from: BlockId, to: BlockId) -> (BlockId, Need) {
    match (forks.at(from), forks.at(to)) {
        // Only the else lanes go on to use the copy at the end of the flow block.
        (Some((_, fork)), _) if fork.shape == (Shape::IfElse { otherwise: to }) => (to, Need::ActiveLanes),
        (_, Some((_, fork))) if from != fork.source => (from, Need::Passing(to)),
        _ => (from, Need::ActiveLanes),
    }
}
