//! A function decoded for running: each instruction's operands as places, and what it does.

use bevy_ecs::prelude::*;
use wavelift::components::target::{Opcode, OpcodeFlags, OperandName, PhysReg};
use wavelift::components::{BlockId, Layout, Operand, ReadFunction, Reg, Text};

use super::access::Access;
use super::compute::Computation;
use super::control::Control;
use super::hashed::Hashed;
use super::moves::Move;
use super::registers::{Cells, Place, Source};
use super::semantics::base_name;

/// Operands that adjust an operation, and are absent from its short encoding.
pub const MODIFIERS: [OperandName; 9] = {
    use OperandName::*;
    [Src0Modifiers, Src1Modifiers, Src2Modifiers, Clamp, Omod, OpSel, OpSelHi, NegLo, NegHi]
};

/// A function that is ready to run.
pub struct Program<'w> {
    pub(super) world: &'w World,
    pub(super) wave_size: u32,
    pub(super) cells: Cells,
    pub(super) exec: Place,
    /// By [`BlockId`].
    pub(super) blocks: Vec<DecodedBlock>,
    pub(super) instruction_count: usize,
}

#[derive(Default)]
pub struct DecodedBlock {
    pub phis: Vec<Phi>,
    pub steps: Vec<Step>,
    /// The place of its first instruction in layout order.
    pub start: usize,
    /// Where control falls through to.
    pub next: Option<BlockId>,
}

pub struct Phi {
    pub result: Place,
    /// Where predecessors leave the value.
    pub incoming: Place,
    pub inputs: Vec<(Source, BlockId)>,
}

pub struct Step {
    pub entity: Entity,
    pub action: Action,
}

pub enum Action {
    Nothing,
    Move(Move),
    Control(Control),
    Compute(Computation),
    Access(Access),
    Hashed(Hashed),
}

/// An instruction's operands, while it is decoded.
pub struct Decoding<'w> {
    pub world: &'w World,
    pub entity: Entity,
    pub opcode: Opcode,
    pub name: &'static str,
    pub operands: Vec<Operand>,
    /// The registers written, explicit ones first.
    pub results: Vec<Place>,
    /// Each operand that is read, with its index. The implicit `$exec` is left out.
    pub sources: Vec<(usize, Source)>,
}

impl<'w> Decoding<'w> {
    fn new(world: &'w World, entity: Entity, cells: &mut Cells) -> Self {
        let (opcode, operands) = (world.opcode(entity), world.operands(entity).collect::<Vec<_>>());
        let (mut results, mut sources) = (Vec::new(), Vec::new());
        for (index, &operand) in operands.iter().enumerate() {
            match operand.register() {
                Some(register) if register.is_def() => results.push(cells.place(world, register)),
                Some(register)
                    if register.is_implicit()
                        && matches!(register.reg, Reg::Physical(PhysReg::EXEC | PhysReg::EXEC_LO)) => {}
                _ => sources.push((index, cells.source(world, operand))),
            }
        }
        let mut decoding =
            Self { world, entity, opcode, name: base_name(opcode), operands, results, sources };
        if decoding.has(OpcodeFlags::SPILL) {
            decoding.turn_spill_into_copy(cells);
        }
        decoding
    }

    fn turn_spill_into_copy(&mut self, cells: &mut Cells) {
        let [Operand::Register(register), Operand::FrameIndex(name), ..] = self.operands[..] else { return };
        let register = cells.place(self.world, register);
        if register.is_per_lane() {
            let name = &self.world.resource::<Text>()[name];
            let slot = cells.spill_slot(name, register.bits, self.world.target().wave_size());
            match self.results.is_empty() {
                true => self.results.push(slot),
                false => self.sources = vec![(1, Source::Register(slot))],
            }
            self.name = "COPY";
        }
    }

    pub fn has(&self, flags: OpcodeFlags) -> bool {
        self.opcode.flags().intersects(flags)
    }

    pub fn source(&self, position: usize) -> Option<Source> {
        self.sources.get(position).map(|(_, source)| source.clone())
    }

    pub fn named(&self, name: OperandName) -> Option<Source> {
        let wanted = self.opcode.operand_index(name)?;
        self.sources.iter().find(|(index, _)| *index == wanted).map(|(_, source)| source.clone())
    }

    /// A named immediate, or zero.
    pub fn immediate(&self, name: OperandName) -> i64 {
        self.opcode.operand_index(name).and_then(|index| self.operands.get(index)?.immediate()).unwrap_or(0)
    }

    pub fn is_modifier(&self, index: usize) -> bool {
        MODIFIERS.iter().any(|&name| self.opcode.operand_index(name) == Some(index))
    }

    /// Whether each lane does the work for itself.
    pub fn is_per_lane(&self) -> bool {
        !self.has(OpcodeFlags::SALU | OpcodeFlags::SMEM)
    }

    fn action(&self) -> Action {
        let is_marker = ["LIFETIME_", "ADJCALLSTACK", "SCHED_", "IGLP_OPT", "BUNDLE"];
        let is_empty_kill = self.opcode == Opcode::KILL && self.results.is_empty();
        if self.has(OpcodeFlags::DEBUG | OpcodeFlags::LABEL)
            || is_empty_kill
            || is_marker.iter().any(|name| self.name.starts_with(name))
        {
            return Action::Nothing;
        }
        (Move::decode(self).map(Action::Move))
            .or_else(|| Control::decode(self).map(Action::Control))
            .or_else(|| Computation::decode(self).map(Action::Compute))
            .or_else(|| Access::decode(self).map(Action::Access))
            .unwrap_or_else(|| Action::Hashed(Hashed::decode(self)))
    }

    fn phi(mut self, cells: &mut Cells) -> Phi {
        let result = self.results.swap_remove(0);
        let incoming = cells.allocate(result.kind, result.bits, self.world.target().wave_size());
        let input = |(index, source): (usize, Source)| Some((source, self.operands.get(index + 1)?.block()?));
        Phi { result, incoming, inputs: self.sources.into_iter().filter_map(input).collect() }
    }
}

impl<'w> Program<'w> {
    /// Decodes the function in `world`.
    pub fn of(world: &'w World) -> Self {
        let (mut cells, wave_size) = (Cells::default(), world.target().wave_size());
        let exec = cells.physical_place(PhysReg::EXEC, wave_size);
        let mut blocks = Vec::new();
        blocks.resize_with(world.resource::<Layout>().count(), DecodedBlock::default);
        let mut instruction_count = 0;
        for (position, &id) in world.blocks().iter().enumerate() {
            let block = &mut blocks[id.index()];
            block.start = instruction_count;
            block.next =
                world.blocks().get(position + 1).copied().filter(|_| !world.successors(id).is_empty());
            for entity in world.instructions_of(id) {
                let decoding = Decoding::new(world, entity, &mut cells);
                let is_phi = decoding.opcode == Opcode::PHI;
                let action = if is_phi { Action::Nothing } else { decoding.action() };
                block.steps.push(Step { entity, action });
                block.phis.extend(is_phi.then(|| decoding.phi(&mut cells)));
            }
            instruction_count += block.steps.len();
        }
        Self { world, wave_size, cells, exec, blocks, instruction_count }
    }

    /// How many instructions the function has.
    pub fn instruction_count(&self) -> usize {
        self.instruction_count
    }
}
