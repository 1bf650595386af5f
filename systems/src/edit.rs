//! Editing a function. Every edit keeps the links between entities right, marks its region stale,
//! and can be undone by a [`Checkpoint`](crate::checkpoint::Checkpoint).

use bevy_ecs::prelude::*;
use smallvec::smallvec;
use wavelift_components::target::{KernelAttributes, Opcode, PhysReg, RegClass, Target};
use wavelift_components::{
    Annotations, Block, BlockId, Body, Diagnostics, Function, InRegion, Instruction, Layout, MemoryFacts,
    Operand, OperandOf, Operands, Origin, PhysicalLiveIns, ReadFunction, Region, Regions, RegisterFlags,
    RegisterName, RegisterOperand, Registers, Span, Successor, Successors, Text, VirtualReg, VirtualRegister,
};

use crate::checkpoint::{change, change_resource, discard, spawn};
use crate::cost::Tuning;

/// Edits the function in a [`World`].
///
/// Placing or removing one instruction costs as much as its region is long. A pass with many edits
/// creates its instructions, and places them all with [`Self::set_instructions`] or [`Self::set_body`].
pub trait EditFunction {
    /// Makes a world that holds no function hold one without blocks.
    fn begin_function(&mut self, name: &str, target: Target, attributes: KernelAttributes);

    /// Adds a virtual register.
    fn create_register(&mut self, class: RegClass) -> VirtualReg;

    /// Changes a virtual register's class.
    fn set_class(&mut self, reg: VirtualReg, class: RegClass);

    /// Adds an empty block after `previous`, or at the end.
    fn create_block(&mut self, previous: Option<BlockId>) -> BlockId;

    /// Replaces the edges that leave a block.
    fn set_successors(&mut self, block: BlockId, successors: impl IntoIterator<Item = Successor>);

    /// Creates an instruction with exactly these operands. It is in no block until it is placed.
    fn create_instruction(
        &mut self,
        instruction: impl Into<Instruction>,
        operands: impl IntoIterator<Item = Operand>,
        annotations: Annotations,
    ) -> Entity;

    /// Appends an instruction to a block, with the explicit operands given and its opcode's implicit ones.
    fn append(
        &mut self,
        block: BlockId,
        opcode: Opcode,
        operands: impl IntoIterator<Item = Operand>,
    ) -> Entity;

    /// Places a created instruction just before another.
    fn insert_before(&mut self, next: Entity, instruction: Entity);

    /// Takes an instruction out of its region, and deletes it.
    fn remove(&mut self, instruction: Entity);

    /// Replaces a region's instructions. Those left out must be placed elsewhere or discarded.
    fn set_body(&mut self, region: Entity, instructions: Vec<Entity>);

    /// Replaces a block's instructions, which then form one region. Those left out must be placed
    /// elsewhere or discarded.
    fn set_instructions(&mut self, block: BlockId, instructions: Vec<Entity>);

    /// Deletes an instruction that the caller leaves out of its region's body.
    fn discard_instruction(&mut self, instruction: Entity);

    /// Changes an instruction's opcode or flags.
    fn set_instruction(&mut self, entity: Entity, instruction: Instruction);

    /// Replaces one operand.
    fn set_operand(&mut self, instruction: Entity, index: usize, operand: impl Into<Operand>);

    /// Replaces all of an instruction's operands.
    fn set_operands(&mut self, instruction: Entity, operands: impl IntoIterator<Item = Operand>);
}

impl EditFunction for World {
    fn begin_function(&mut self, name: &str, target: Target, attributes: KernelAttributes) {
        self.insert_resource(Function { name: name.to_owned(), ..Function::default() });
        self.insert_resource(target);
        self.insert_resource(attributes);
        self.insert_resource(Text::default());
        self.insert_resource(Layout::default());
        self.insert_resource(Registers::default());
        self.insert_resource(MemoryFacts::default());
        self.insert_resource(Diagnostics::default());
        self.insert_resource(Tuning::DEFAULT);
    }

    fn create_register(&mut self, class: RegClass) -> VirtualReg {
        let registers = self.resource::<Registers>();
        let id = VirtualReg(registers.count() as u32);
        let name = RegisterName::Number(registers.next_number);
        let register = VirtualRegister { id, class, name, low_level_type: Span::EMPTY, is_whole_wave: false };
        let entity = spawn(self, register);
        let mut registers = self.resource_mut::<Registers>();
        registers.entities.push(entity);
        registers.next_number += 1;
        id
    }

    fn set_class(&mut self, reg: VirtualReg, class: RegClass) {
        if self.class_of(reg) != class {
            change::<VirtualRegister>(self, self.register_entity(reg)).class = class;
        }
    }

    fn create_block(&mut self, previous: Option<BlockId>) -> BlockId {
        let layout = self.resource::<Layout>();
        let id = BlockId(layout.count() as u32);
        let block = Block { id, number: layout.next_number, label: Span::EMPTY };
        let region = spawn(self, (Region { block: id }, Body::default()));
        let edges = (Successors::default(), PhysicalLiveIns::default());
        let entity = spawn(self, (block, edges, Regions(smallvec![region]), Origin::default()));
        let layout = change_resource::<Layout>(self);
        let before = previous.and_then(|previous| layout.order.iter().rposition(|&block| block == previous));
        layout.order.insert(before.map_or(layout.order.len(), |index| index + 1), id);
        layout.entities.push(entity);
        layout.next_number += 1;
        id
    }

    fn set_successors(&mut self, block: BlockId, successors: impl IntoIterator<Item = Successor>) {
        change::<Successors>(self, self.block_entity(block)).0 = successors.into_iter().collect();
    }

    fn create_instruction(
        &mut self,
        instruction: impl Into<Instruction>,
        operands: impl IntoIterator<Item = Operand>,
        annotations: Annotations,
    ) -> Entity {
        let unplaced = InRegion(Entity::PLACEHOLDER);
        let entity =
            spawn(self, (instruction.into(), Operands::default(), annotations, Origin::default(), unplaced));
        self.set_operands(entity, operands);
        entity
    }

    fn append(
        &mut self,
        block: BlockId,
        opcode: Opcode,
        operands: impl IntoIterator<Item = Operand>,
    ) -> Entity {
        let operands = operands.into_iter().chain(implicit_operands(self.target(), opcode));
        let instruction = self.create_instruction(opcode, operands, Annotations::default());
        let region = *self.regions_of(block).last().expect("a block has a region");
        change::<Body>(self, region).0.push(instruction);
        change::<InRegion>(self, instruction).0 = region;
        instruction
    }

    fn insert_before(&mut self, next: Entity, instruction: Entity) {
        let region = self.region_of(next);
        let index = index_in_region(self, next);
        change::<Body>(self, region).0.insert(index, instruction);
        change::<InRegion>(self, instruction).0 = region;
    }

    fn remove(&mut self, instruction: Entity) {
        let index = index_in_region(self, instruction);
        change::<Body>(self, self.region_of(instruction)).0.remove(index);
        self.discard_instruction(instruction);
    }

    fn set_body(&mut self, region: Entity, instructions: Vec<Entity>) {
        for &instruction in &instructions {
            if self.region_of(instruction) != region {
                change::<InRegion>(self, instruction).0 = region;
            }
        }
        change::<Body>(self, region).0 = instructions;
    }

    fn set_instructions(&mut self, block: BlockId, instructions: Vec<Entity>) {
        if self.regions_of(block).len() > 1 {
            let merged = change::<Regions>(self, self.block_entity(block)).0.drain(1..).collect::<Vec<_>>();
            merged.into_iter().for_each(|region| discard(self, region));
        }
        self.set_body(self.regions_of(block)[0], instructions);
    }

    fn discard_instruction(&mut self, instruction: Entity) {
        for operand in self.component::<Operands>(instruction).0.clone() {
            discard(self, operand);
        }
        discard(self, instruction);
    }

    fn set_instruction(&mut self, entity: Entity, instruction: Instruction) {
        *change(self, entity) = instruction;
        mark_region_stale(self, entity);
    }

    fn set_operand(&mut self, instruction: Entity, index: usize, operand: impl Into<Operand>) {
        let (entity, operand) = (self.operand_entities(instruction)[index], operand.into());
        if *self.component::<Operand>(entity) != operand {
            *change(self, entity) = operand;
            mark_region_stale(self, instruction);
        }
    }

    fn set_operands(&mut self, instruction: Entity, operands: impl IntoIterator<Item = Operand>) {
        let new =
            operands.into_iter().map(|operand| spawn(self, (operand, OperandOf(instruction)))).collect();
        for old in std::mem::replace(&mut change::<Operands>(self, instruction).0, new) {
            discard(self, old);
        }
        mark_region_stale(self, instruction);
    }
}

/// The implicit operands that every instruction with this opcode has, results first.
pub fn implicit_operands(target: Target, opcode: Opcode) -> impl Iterator<Item = Operand> {
    // The tables name the 64-bit condition register, of which a wave of 32 uses the low half.
    let narrow =
        move |reg| if reg == PhysReg::VCC && target.wave_size() == 32 { PhysReg::VCC_LO } else { reg };
    let writes = opcode.implicit_defs().map(narrow).map(RegisterOperand::write);
    let reads = opcode.implicit_uses().map(narrow).map(RegisterOperand::read);
    writes.chain(reads).map(|register| register.with(RegisterFlags::IMPLICIT).into())
}

fn index_in_region(world: &World, instruction: Entity) -> usize {
    let body = world.body(world.region_of(instruction));
    body.iter().position(|&other| other == instruction).expect("an instruction is in its region's body")
}

fn mark_region_stale(world: &mut World, instruction: Entity) {
    let region = world.region_of(instruction);
    if world.get::<Body>(region).is_some() {
        change::<Body>(world, region);
    }
}
