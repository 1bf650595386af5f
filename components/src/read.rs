//! Convenient reading of a function's world.

use bevy_ecs::prelude::*;
use bevy_ecs::system::SystemParam;

use crate::target::{Opcode, OperandName, RegClass, Target};
use crate::{
    Annotations, Block, BlockId, Instruction, InstructionId, InstructionOrder, Layout, MemoryAccess,
    MemoryFacts, Operand, Operands, Origin, Registers, Span, Successor, Successors, VirtualReg,
    VirtualRegister,
};

/// Walks the function in a [`World`].
///
/// Each call looks its component up afresh, so a loop over every operand is faster with a `Query`.
/// All methods panic if given an entity of the wrong kind.
pub trait ReadFunction {
    /// The component `T` of an entity that is known to have one.
    fn component<T: Component>(&self, entity: Entity) -> &T;

    /// The resource `T`.
    fn function_resource<T: Resource>(&self) -> &T;

    /// The GPU that the function is for.
    fn target(&self) -> Target {
        *self.function_resource::<Target>()
    }

    /// The blocks, in layout order.
    fn blocks(&self) -> &[BlockId] {
        &self.function_resource::<Layout>().order
    }

    /// A block's entity.
    fn block_entity(&self, block: BlockId) -> Entity {
        self.function_resource::<Layout>().entities[block.index()]
    }

    /// The `N` of a block's name, `bb.N`.
    fn block_number(&self, block: BlockId) -> u32 {
        self.component::<Block>(self.block_entity(block)).number
    }

    /// The edges that leave a block.
    fn successors(&self, block: BlockId) -> &[Successor] {
        &self.component::<Successors>(self.block_entity(block)).0
    }

    /// The order of the instructions, by their ids.
    fn order(&self) -> &InstructionOrder {
        self.function_resource()
    }

    /// A block's instructions, in order.
    fn instructions_of(&self, block: BlockId) -> impl DoubleEndedIterator<Item = Entity> {
        let order = self.order();
        order.of_block(block).map(|id| order.entity(id))
    }

    /// All instructions, in layout order.
    fn instructions(&self) -> impl DoubleEndedIterator<Item = Entity> {
        self.blocks().iter().flat_map(|&block| self.instructions_of(block))
    }

    /// The block that holds an instruction.
    fn block_of(&self, instruction: Entity) -> BlockId {
        self.order().block(*self.component(instruction))
    }

    /// An instruction's opcode.
    fn opcode(&self, instruction: Entity) -> Opcode {
        self.component::<Instruction>(instruction).opcode
    }

    /// An instruction's operand entities.
    fn operand_entities(&self, instruction: Entity) -> &[Entity] {
        &self.component::<Operands>(instruction).0
    }

    /// An instruction's operands.
    fn operands(&self, instruction: Entity) -> impl DoubleEndedIterator<Item = Operand> + ExactSizeIterator {
        self.operand_entities(instruction).iter().map(|&operand| *self.component::<Operand>(operand))
    }

    /// An instruction's operand number `index`, if it has that many.
    fn operand(&self, instruction: Entity, index: usize) -> Option<Operand> {
        self.operand_entities(instruction).get(index).map(|&operand| *self.component::<Operand>(operand))
    }

    /// An instruction's operand of that name, if it has one.
    fn named_operand(&self, instruction: Entity, name: OperandName) -> Option<Operand> {
        self.operand(instruction, self.opcode(instruction).operand_index(name)?)
    }

    /// An instruction's memory operands.
    fn memory_accesses(&self, instruction: Entity) -> &[MemoryAccess] {
        &self.function_resource::<MemoryFacts>()[self.component::<Annotations>(instruction).accesses]
    }

    /// Where an instruction stands in the source, for messages; empty if a pass made it.
    fn position(&self, instruction: Entity) -> Span {
        self.component::<Origin>(instruction).position
    }

    /// How many virtual registers there are.
    fn register_count(&self) -> usize {
        self.function_resource::<Registers>().count()
    }

    /// A virtual register's entity.
    fn register_entity(&self, reg: VirtualReg) -> Entity {
        self.function_resource::<Registers>().entities[reg.index()]
    }

    /// A virtual register.
    fn register(&self, reg: VirtualReg) -> &VirtualRegister {
        self.component(self.register_entity(reg))
    }

    /// A virtual register's class.
    fn class_of(&self, reg: VirtualReg) -> RegClass {
        self.register(reg).class
    }
}

impl ReadFunction for World {
    #[inline]
    #[track_caller]
    fn component<T: Component>(&self, entity: Entity) -> &T {
        match self.get(entity) {
            Some(component) => component,
            None => panic!("{entity} has no {}", std::any::type_name::<T>()),
        }
    }

    #[inline]
    #[track_caller]
    fn function_resource<T: Resource>(&self) -> &T {
        self.resource()
    }
}

/// Reads instructions by their ids, in a system that does not take the whole world.
#[derive(SystemParam)]
pub struct Instructions<'w, 's> {
    order: Res<'w, InstructionOrder>,
    heads: Query<'w, 's, (&'static Instruction, &'static Annotations)>,
    lists: Query<'w, 's, &'static Operands>,
    operands: Query<'w, 's, &'static Operand>,
}

impl Instructions<'_, '_> {
    /// Their order.
    #[inline]
    pub fn order(&self) -> &InstructionOrder {
        &self.order
    }

    /// An instruction, and what follows its operands.
    #[inline]
    pub fn get(&self, id: InstructionId) -> (Instruction, &Annotations) {
        let (instruction, annotations) =
            self.heads.get(self.order.entity(id)).expect("the instruction exists");
        (*instruction, annotations)
    }

    /// An instruction's opcode.
    #[inline]
    pub fn opcode(&self, id: InstructionId) -> Opcode {
        self.get(id).0.opcode
    }

    /// An instruction's operand number `index`, if it has that many.
    #[inline]
    pub fn operand(&self, id: InstructionId, index: usize) -> Option<Operand> {
        let Operands(list) = self.lists.get(self.order.entity(id)).expect("the instruction exists");
        Some(*self.operands.get(*list.get(index)?).expect("an instruction holds operands"))
    }
}
