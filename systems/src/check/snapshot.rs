//! A function as dense arrays, without its debug instructions and unreachable blocks.

use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::target::{Bank, Opcode, PhysReg, Target, opcode};
use wavelift_components::{
    AccessRange, Annotations, Block, Function, Instruction, InstructionFlags, Layout, MemoryAccess,
    MemoryFacts, Operand, OperandTable, Operands, Origin, ReadFunction, Reg, RegisterFlags, RegisterName,
    RegisterOperand, Span, Text, VirtualRegister,
};

use super::graph::Search;
use super::traits::Traits;
use crate::lists::Lists;

/// What an operand is, and so what its [`StepOperand::payload`] holds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum Kind {
    /// A virtual register with one value for the wave.
    Scalar,
    /// A virtual register with a value for each lane.
    Vector,
    Physical,
    /// A physical register whose value needs no following, such as `$noreg`.
    Inert,
    /// An integer, a sub-register index, or a block's place in the layout.
    Number,
    /// A span of the text.
    Text,
}

/// An operand. Lanes are 16-bit parts of a register here, as in a lane mask.
#[derive(Clone, Copy, Debug)]
pub(super) struct StepOperand {
    pub payload: u64,
    /// The instruction that it belongs to.
    pub step: u32,
    pub kind: Kind,
    pub flags: u8,
    pub first_lane: u8,
    pub lanes: u8,
}

impl StepOperand {
    #[inline]
    pub fn flags(&self) -> RegisterFlags {
        RegisterFlags::from_bits_retain(self.flags.into())
    }

    #[inline]
    pub fn has(&self, flag: RegisterFlags) -> bool {
        self.flags().contains(flag)
    }

    #[inline]
    pub fn is_virtual(&self) -> bool {
        matches!(self.kind, Kind::Scalar | Kind::Vector)
    }

    /// Whether it is a register with a value for each lane.
    pub fn is_vector(&self) -> bool {
        self.kind == Kind::Vector || self.physical().is_some_and(|reg| reg.bank().is_vector())
    }

    /// Whether it is a register whose value is followed.
    #[inline]
    pub fn is_followed(&self) -> bool {
        self.is_virtual() || self.kind == Kind::Physical
    }

    #[inline]
    pub fn is_read(&self) -> bool {
        self.is_followed() && !self.has(RegisterFlags::DEF)
    }

    #[inline]
    pub fn is_write(&self) -> bool {
        self.is_followed() && self.has(RegisterFlags::DEF)
    }

    #[inline]
    pub fn physical(&self) -> Option<PhysReg> {
        (self.kind == Kind::Physical).then_some(PhysReg(self.payload as u16))
    }

    pub fn number(&self) -> Option<i64> {
        (self.kind == Kind::Number).then_some(self.payload as i64)
    }

    pub fn span(&self) -> Span {
        Span { start: (self.payload >> 32) as u32, end: self.payload as u32 }
    }
}

/// An instruction.
#[derive(Clone, Copy, Debug)]
pub(super) struct Step {
    pub instruction: Instruction,
    pub traits: Traits,
    pub first_slot: u32,
    pub end_slot: u32,
    /// Its block's place in the layout.
    pub block: u32,
    /// Counts the blocks and boundaries before it. A boundary has an odd stretch to itself.
    pub stretch: u32,
    /// Counts the barriers before it.
    pub epoch: u32,
    pub is_tie_broken: bool,
    pub accesses: AccessRange,
    pub memory_text: Span,
    pub position: Span,
}

impl Step {
    #[inline]
    pub fn is(&self, any_of: Traits) -> bool {
        self.traits.intersects(any_of)
    }

    #[inline]
    pub fn opcode(&self) -> Opcode {
        self.instruction.opcode
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) struct RegisterFacts {
    pub name: RegisterName,
    pub lanes: u8,
    kind: Kind,
}

#[derive(Clone, Debug)]
pub(super) struct BlockFacts {
    pub number: u32,
    pub position: Span,
    pub steps: Range<usize>,
    /// The first and the last hold no boundary, and may be one.
    pub stretches: Range<u32>,
}

/// All that the checker needs of a function at one moment.
#[derive(Resource, Clone, Debug)]
pub struct Snapshot {
    pub(super) target: Target,
    pub(super) position: Span,
    pub(super) text: Text,
    pub(super) memory: MemoryFacts,
    /// For each place in the layout, the places that it leads to.
    pub(super) successors: Lists<u32>,
    /// In layout order.
    pub(super) blocks: Vec<BlockFacts>,
    /// Each block's place in the layout, by its id.
    pub(super) places: Vec<u32>,
    pub(super) registers: Vec<RegisterFacts>,
    pub(super) steps: Vec<Step>,
    pub(super) slots: Vec<StepOperand>,
    pub(super) stretch_count: u32,
    pub(super) has_whole_wave_code: bool,
    pub(super) first_misplaced: Option<u32>,
}

type InstructionData<'w> = (&'w Instruction, &'w Operands, &'w Annotations, &'w Origin);

impl Snapshot {
    /// The function in `world`, as it is now.
    pub fn of(world: &World) -> Self {
        let mut query = world.try_query::<InstructionData>();
        let instructions = query.as_mut().map(|query| query.query(world));
        let mut operands = OperandTable::of(world);
        let mut snapshot = Self::without_code(world);
        let count = instructions.as_ref().map_or(0, |query| query.iter().len());
        snapshot.steps.reserve(count);
        snapshot.slots.reserve(6 * count);
        let mut epoch = 0;
        let search = Search::of(&snapshot.successors);
        for (&id, place) in world.blocks().iter().zip(0..) {
            let start = snapshot.steps.len();
            for entity in search.reaches(place).then(|| world.instructions_of(id)).into_iter().flatten() {
                let data = instructions.as_ref().and_then(|query| query.get(entity).ok());
                let data = data.expect("a body holds instructions");
                snapshot.add_instruction(data, operands.get(data.1));
            }
            let first_stretch = snapshot.stretch_count;
            snapshot.number_block(start, &mut epoch);
            let (steps, stretches) = (start..snapshot.steps.len(), first_stretch..snapshot.stretch_count - 1);
            let entity = world.block_entity(id);
            let (number, position) = (world.component::<Block>(entity).number, world.position(entity));
            snapshot.blocks.push(BlockFacts { number, position, steps, stretches });
        }
        snapshot
    }

    fn without_code(world: &World) -> Self {
        let mut places = vec![0; world.resource::<Layout>().count()];
        world.blocks().iter().zip(0..).for_each(|(block, place)| places[block.index()] = place);
        let mut successors = Lists::default();
        for &block in world.blocks() {
            successors.push_list(world.successors(block).iter().map(|next| places[next.block.index()]));
        }
        let unused = RegisterFacts { name: RegisterName::Number(0), lanes: 1, kind: Kind::Scalar };
        let mut registers = vec![unused; world.register_count()];
        let mut has_whole_wave_code = false;
        let mut query = world.try_query::<&VirtualRegister>();
        for register in query.iter_mut().flat_map(|query| query.iter(world)) {
            let kind = if register.class.bank() == Bank::Sgpr { Kind::Scalar } else { Kind::Vector };
            let lanes = register.class.bits().div_ceil(16).clamp(1, 64) as u8;
            if let Some(facts) = registers.get_mut(register.id.index()) {
                *facts = RegisterFacts { name: register.name, lanes, kind };
            }
            has_whole_wave_code |= register.is_whole_wave;
        }
        Self {
            target: world.target(),
            position: world.resource::<Function>().position,
            text: world.resource::<Text>().clone(),
            memory: world.resource::<MemoryFacts>().clone(),
            successors,
            blocks: Vec::new(),
            places,
            registers,
            steps: Vec::new(),
            slots: Vec::new(),
            stretch_count: 0,
            has_whole_wave_code,
            first_misplaced: None,
        }
    }

    fn add_instruction(&mut self, data: InstructionData, operands: &[Operand]) {
        let (&instruction, _, annotations, origin) = data;
        let opcode = instruction.opcode;
        let mut traits = Traits::of(opcode);
        if traits.contains(Traits::DEBUG) {
            return;
        }
        let first_slot = self.slots.len();
        let mut is_tie_broken = false;
        for (index, operand) in operands.iter().enumerate() {
            let Operand::Register(register) = *operand else {
                self.add_constant(operand);
                continue;
            };
            traits |= self.add_register(opcode, register);
            if (traits.contains(Traits::HAS_TIE) || register.tied_to.is_some()) && !register.is_def() {
                let tie = register.tied_to.map(usize::from).or_else(|| opcode.tied_to(index));
                let result = tie.and_then(|tie| operands.get(tie)?.register());
                is_tie_broken |=
                    result.is_some_and(|tied| (tied.reg, tied.sub) != (register.reg, register.sub));
            }
        }
        let traits = self.refine(traits, instruction, first_slot, annotations.accesses);
        self.has_whole_wave_code |= traits.contains(Traits::WHOLE_WAVE);
        self.steps.push(Step {
            instruction,
            traits,
            first_slot: first_slot as u32,
            end_slot: self.slots.len() as u32,
            block: self.blocks.len() as u32,
            stretch: 0,
            epoch: 0,
            is_tie_broken,
            accesses: annotations.accesses,
            memory_text: annotations.memory,
            position: origin.position,
        });
    }

    /// Adds what an instruction's flags, immediates and memory operands say about it.
    fn refine(
        &self,
        mut traits: Traits,
        instruction: Instruction,
        first: usize,
        memory: AccessRange,
    ) -> Traits {
        let number = |index: usize| self.slots.get(first + index).and_then(StepOperand::number);
        if matches!(instruction.opcode, Opcode::INLINEASM | Opcode::INLINEASM_BR) {
            traits |= Traits::of_assembly(number(1).unwrap_or(!0));
        }
        if instruction.is_bundled() || instruction.opcode == opcode!("SCHED_BARRIER") && number(0) == Some(0)
        {
            traits |= Traits::BOUNDARY;
        }
        if instruction.flags.contains(InstructionFlags::NO_FP_EXCEPTION) {
            traits -= Traits::RAISES;
        }
        if traits.intersects(Traits::LOADS | Traits::STORES) {
            traits = traits.with_accesses(&self.memory[memory]);
        }
        traits
    }

    fn add_constant(&mut self, operand: &Operand) {
        let (kind, payload) = match *operand {
            Operand::Immediate(value) => (Kind::Number, value as u64),
            Operand::Block(block) => (Kind::Number, self.places[block.index()].into()),
            Operand::SubRegIndex(index) => (Kind::Number, index.0.into()),
            Operand::FrameIndex(span)
            | Operand::Symbol(span)
            | Operand::RegisterMask(_, span)
            | Operand::Other(span) => (Kind::Text, u64::from(span.start) << 32 | u64::from(span.end)),
            Operand::Register(_) => unreachable!("registers are added apart"),
        };
        let step = self.steps.len() as u32;
        self.slots.push(StepOperand { payload, step, kind, flags: 0, first_lane: 0, lanes: 0 });
    }

    /// Adds a register operand, and returns what it says about its instruction.
    #[inline]
    fn add_register(&mut self, opcode: Opcode, operand: RegisterOperand) -> Traits {
        let (step, flags) = (self.steps.len() as u32, operand.flags.bits() as u8);
        let mut slot = StepOperand { payload: 0, step, kind: Kind::Physical, flags, first_lane: 0, lanes: 0 };
        let mut traits = Traits::empty();
        match operand.reg {
            // A bundle's header only repeats what its members do.
            _ if opcode == Opcode::BUNDLE => return Traits::BOUNDARY,
            Reg::Virtual(reg) => {
                let facts = self.registers[reg.index()];
                (slot.kind, slot.payload, slot.lanes) = (facts.kind, reg.0.into(), facts.lanes);
                if !operand.sub.is_none() {
                    slot.first_lane = (operand.sub.bit_offset() / 16).min(63) as u8;
                    slot.lanes = ((operand.sub.bits() / 16) as u8).clamp(1, 64 - slot.first_lane);
                }
                traits.set(Traits::VECTOR, facts.kind == Kind::Vector);
            }
            // Stretches stand for the value of `$exec`.
            Reg::Physical(PhysReg::EXEC | PhysReg::EXEC_LO) if operand.is_implicit() && !operand.is_def() => {
                return Traits::VECTOR;
            }
            Reg::Physical(reg) => {
                (slot.payload, slot.lanes) = (reg.0.into(), reg.units().len() as u8);
                if reg == PhysReg::NONE || reg.is_constant() {
                    slot.kind = Kind::Inert;
                } else if operand.is_def() {
                    traits = traits_of_write(reg);
                }
                // LLVM pins the copy that saves `$exec` with a write that does not happen.
                if opcode == Opcode::COPY && operand.is_implicit() && traits.contains(Traits::WRITES_EXEC) {
                    slot.kind = Kind::Inert;
                }
            }
        }
        self.slots.push(slot);
        traits
    }

    /// Gives the steps from `start` on, which form a block, their stretches and epochs.
    fn number_block(&mut self, start: usize, epoch: &mut u32) {
        let (mut is_closed, mut is_in_bundle, mut is_indexing) = (false, false, false);
        for (step, index) in self.steps[start..].iter_mut().zip(start as u32..) {
            let is_boundary = u32::from(step.is(Traits::BOUNDARY));
            (step.stretch, step.epoch) = (self.stretch_count + is_boundary, *epoch);
            self.stretch_count += 2 * is_boundary;
            *epoch += u32::from(step.is(Traits::BARRIER));
            if is_closed && !step.is(Traits::TERMINATOR) || is_in_bundle && !step.instruction.is_bundled() {
                self.first_misplaced.get_or_insert(index);
            }
            step.traits.set(Traits::INDEXED, is_indexing && step.is(Traits::VECTOR));
            is_closed |= step.is(Traits::TERMINATOR);
            is_in_bundle = step.instruction.flags.contains(InstructionFlags::BUNDLED_WITH_NEXT);
            is_indexing =
                (is_indexing || step.is(Traits::STARTS_INDEXING)) && !step.is(Traits::ENDS_INDEXING);
        }
        self.stretch_count += 2;
    }

    #[inline]
    pub(super) fn step(&self, index: u32) -> &Step {
        &self.steps[index as usize]
    }

    #[inline]
    pub(super) fn slots_of(&self, step: &Step) -> &[StepOperand] {
        &self.slots[step.first_slot as usize..step.end_slot as usize]
    }

    pub(super) fn accesses_of(&self, step: &Step) -> &[MemoryAccess] {
        &self.memory[step.accesses]
    }
}

fn traits_of_write(reg: PhysReg) -> Traits {
    match reg {
        PhysReg::SCC | PhysReg::VCC | PhysReg::VCC_LO | PhysReg::VCC_HI => Traits::empty(),
        _ if reg.is_exec() => Traits::BOUNDARY | Traits::WRITES_EXEC,
        _ if reg.bank().is_vector() => Traits::WRITES_PHYSICAL | Traits::VECTOR,
        _ => Traits::WRITES_PHYSICAL,
    }
}
