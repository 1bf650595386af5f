//! Gathers where each vector register is written and read.

use bevy_ecs::entity::EntityHashSet;
use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;
use wavelift_components::target::{Opcode, OpcodeFlags, opcode};
use wavelift_components::{
    BlockId, Body, Instruction, Layout, Operand, Operands, Regions, Registers, VirtualReg, VirtualRegister,
};

use super::{Forks, Shape};
use crate::flow::FlowGraph;
use crate::lists::Lists;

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
    pub instruction: Entity,
    pub operand: u32,
    /// Where the value is needed. For a PHI, that is where its edge starts.
    pub block: BlockId,
    pub need: Need,
}

/// The definitions and reads of the vector registers, in blocks that can be reached. It is empty for
/// a function without forks.
#[derive(Resource, Clone, Debug, Default)]
pub struct VectorReads {
    /// By register: the block and the instruction that write it.
    pub(super) definitions: Vec<Option<(BlockId, Entity)>>,
    /// By register. Reads marked `undef` are left out.
    pub(super) reads: Lists<Read>,
}

/// The function's code.
#[derive(SystemParam)]
pub struct Code<'w, 's> {
    layout: Res<'w, Layout>,
    regions: Query<'w, 's, &'static Regions>,
    bodies: Query<'w, 's, &'static Body>,
    instructions: Query<'w, 's, (&'static Instruction, &'static Operands)>,
    operands: Query<'w, 's, &'static Operand>,
}

impl Code<'_, '_> {
    fn instructions_of(&self, block: BlockId) -> impl Iterator<Item = Entity> {
        let regions = self.regions.get(self.layout.entities[block.index()]).expect("a block has regions");
        self.bodies.iter_many(&regions.0).flatten().flat_map(|body| body.0.iter().copied())
    }

    fn decode(&self, instruction: Entity) -> (Opcode, &[Entity]) {
        let (instruction, operands) = self.instructions.get(instruction).expect("a body holds instructions");
        (instruction.opcode, &operands.0)
    }

    fn operand(&self, operand: Entity) -> Operand {
        *self.operands.get(operand).expect("an instruction holds operands")
    }
}

/// Makes the [`VectorReads`].
pub fn collect_reads(
    code: Code,
    (forks, graph, registers): (Res<Forks>, Res<FlowGraph>, Res<Registers>),
    classes: Query<&VirtualRegister>,
    mut commands: Commands,
) {
    if forks.all.is_empty() {
        return commands.insert_resource(VectorReads::default());
    }
    let mut is_splittable = vec![false; registers.count()];
    for register in &classes {
        // A `vreg_1` is a lane mask in waiting.
        is_splittable[register.id.index()] =
            register.class.bank().is_vector() && register.class.bits() > 1 && !register.is_whole_wave;
    }
    let mut found = Found { definitions: vec![None; registers.count()], ..Found::default() };
    for &block in graph.reverse_post_order() {
        for instruction in code.instructions_of(block) {
            found.add(&code, &forks, &is_splittable, block, instruction);
        }
    }
    found.reads.retain(|(_, read)| graph.rank(read.block).is_some());
    found.mark_whole_wave_reads(&code);
    let reads = Lists::grouped(registers.count(), found.reads.iter().map(|&(reg, read)| (reg.index(), read)));
    commands.insert_resource(VectorReads { definitions: found.definitions, reads });
}

#[derive(Default)]
struct Found {
    definitions: Vec<Option<(BlockId, Entity)>>,
    reads: Vec<(VirtualReg, Read)>,
    markers: Vec<Entity>,
}

impl Found {
    fn add(
        &mut self,
        code: &Code,
        forks: &Forks,
        is_splittable: &[bool],
        block: BlockId,
        instruction: Entity,
    ) {
        let (opcode, operands) = code.decode(instruction);
        if WHOLE_WAVE_MARKERS.contains(&opcode) {
            self.markers.push(instruction);
        }
        for (index, &operand) in operands.iter().enumerate() {
            let Some(register) = code.operand(operand).register() else { continue };
            let Some(reg) = register.virtual_reg().filter(|reg| is_splittable[reg.index()]) else { continue };
            if register.is_def() {
                self.definitions[reg.index()] = Some((block, instruction));
            } else if !register.is_undef() {
                let edge = || code.operand(*operands.get(index + 1)?).block();
                let (block, need) = match opcode {
                    Opcode::PHI => phi_need(forks, edge().unwrap_or(block), block),
                    _ if opcode.flags().contains(OpcodeFlags::DEBUG) => (block, Need::Nothing),
                    _ if LANE_ACCESSES.contains(&opcode) => (block, Need::AllLanes),
                    _ => (block, Need::ActiveLanes),
                };
                self.reads.push((reg, Read { instruction, operand: index as u32, block, need }));
            }
        }
    }

    /// Marks the reads of all vector code that feeds a whole-wave marker: LLVM will run it for all lanes.
    fn mark_whole_wave_reads(&mut self, code: &Code) {
        let mut whole_wave = EntityHashSet::new();
        while let Some(instruction) = self.markers.pop() {
            if whole_wave.insert(instruction) {
                let inputs =
                    code.decode(instruction).1.iter().filter_map(|&operand| code.operand(operand).register());
                let definitions = inputs.filter_map(|input| self.definitions[input.virtual_reg()?.index()]);
                self.markers.extend(definitions.map(|(_, definition)| definition));
            }
        }
        for (_, read) in self.reads.iter_mut().filter(|(_, read)| whole_wave.contains(&read.instruction)) {
            read.need = Need::AllLanes;
        }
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
