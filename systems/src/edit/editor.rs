//! The editor, through which every change to a function goes.

use bevy_ecs::prelude::*;
use bevy_ecs::system::RunSystemOnce;
use smallvec::SmallVec;
use wavelift_components::target::RegClass;
use wavelift_components::{
    Annotations, Block, BlockId, Diagnostics, Instruction, InstructionId, InstructionOrder, Layout, Operand,
    OperandOf, Operands, Origin, PhysicalLiveIns, ReadFunction, RegisterFlags, RegisterName, RegisterOperand,
    Registers, Span, Successor, Successors, VirtualReg, VirtualRegister,
};

use super::index_uses;
use crate::changes::{Change, ChangeLog};
use crate::checkpoint::{change, change_resource, discard, note_spawned, spawn};
use crate::uses::{DefUse, Named, Use};

/// Edits a function by [`InstructionId`], and keeps the order, the index of uses and the log in step.
///
/// It takes those three out of the world until it is dropped, so that a pass with many edits and questions
/// looks none of them up. An erased instruction can be read until then.
pub struct Editor<'w> {
    world: &'w mut World,
    order: InstructionOrder,
    uses: DefUse,
    pub(super) log: ChangeLog,
    erased: Vec<Entity>,
}

impl Drop for Editor<'_> {
    fn drop(&mut self) {
        self.swap_tables();
        for instruction in self.erased.drain(..) {
            for operand in self.world.component::<Operands>(instruction).0.clone() {
                discard(self.world, operand);
            }
            discard(self.world, instruction);
        }
    }
}

impl<'w> Editor<'w> {
    /// An editor for the function in `world`. It indexes the uses if that has not been done.
    pub fn new(world: &'w mut World) -> Self {
        if !world.contains_resource::<DefUse>() {
            world.run_system_once(index_uses).expect("the world holds a function");
        }
        let (order, uses, log) = Default::default();
        let mut editor = Self { world, order, uses, log, erased: Vec::new() };
        editor.swap_tables();
        editor
    }

    fn swap_tables(&mut self) {
        std::mem::swap(&mut self.order, &mut self.world.resource_mut());
        std::mem::swap(&mut self.uses, &mut self.world.resource_mut());
        std::mem::swap(&mut self.log, &mut self.world.resource_mut());
    }

    /// Hands the whole world to `borrower`, to run analyses on the function as it now stands.
    pub fn lend<T>(&mut self, borrower: impl FnOnce(&mut World) -> T) -> T {
        self.swap_tables();
        let result = borrower(self.world);
        self.swap_tables();
        result
    }

    /// The world, but for the order and the uses.
    #[inline]
    pub fn world(&self) -> &World {
        self.world
    }

    /// The order of the instructions.
    #[inline]
    pub fn order(&self) -> &InstructionOrder {
        &self.order
    }

    /// The definitions and uses.
    #[inline]
    pub fn index(&self) -> &DefUse {
        &self.uses
    }

    /// The messages about the function.
    pub fn diagnostics(&mut self) -> &mut Diagnostics {
        self.world.resource_mut::<Diagnostics>().into_inner()
    }

    /// A component of an instruction.
    #[inline]
    pub fn component<T: Component>(&self, instruction: InstructionId) -> &T {
        self.world.component(self.order.entity(instruction))
    }

    /// An instruction's operand number `index`, if it has that many.
    #[inline]
    pub fn operand(&self, instruction: InstructionId, index: usize) -> Option<Operand> {
        match self.uses.operand(instruction, index)? {
            Named::Register(register) => Some(register.into()),
            _ => self.world.operand(self.order.entity(instruction), index),
        }
    }

    /// The same, if it is a register.
    #[inline]
    pub fn register(&self, instruction: InstructionId, index: usize) -> Option<RegisterOperand> {
        self.uses.operand(instruction, index)?.register()
    }

    /// All operands of an instruction.
    pub fn operands(&self, instruction: InstructionId) -> SmallVec<[Operand; 12]> {
        let Operands(entities) = self.component(instruction);
        let operand = |(named, &entity): (Named, &Entity)| {
            named.register().map_or_else(|| *self.world.component(entity), Operand::from)
        };
        self.uses.operands(instruction).zip(entities).map(operand).collect()
    }

    /// Adds a virtual register.
    pub fn create_register(&mut self, class: RegClass) -> VirtualReg {
        let id = VirtualReg(self.uses.register_count() as u32);
        let name = RegisterName::Number(self.world.resource::<Registers>().next_number);
        let register = VirtualRegister { id, class, name, low_level_type: Span::EMPTY, is_whole_wave: false };
        let entity = spawn(self.world, register);
        let mut registers = self.world.resource_mut::<Registers>();
        registers.entities.push(entity);
        registers.next_number += 1;
        self.uses.add_register(class);
        id
    }

    /// Changes a virtual register's class.
    pub fn set_class(&mut self, reg: VirtualReg, class: RegClass) {
        if self.uses.class(reg) != class {
            change::<VirtualRegister>(self.world, self.world.register_entity(reg)).class = class;
            self.index_class(reg, class);
        }
    }

    pub(super) fn index_class(&mut self, reg: VirtualReg, class: RegClass) {
        self.uses.set_class(reg, class);
        self.log.record(Change::Class(reg));
    }

    /// Adds an empty block after `previous`, or at the end.
    pub fn create_block(&mut self, previous: Option<BlockId>) -> BlockId {
        let layout = self.world.resource::<Layout>();
        let id = BlockId(layout.count() as u32);
        let block = Block { id, number: layout.next_number, label: Span::EMPTY };
        let entity =
            spawn(self.world, (block, Successors::default(), PhysicalLiveIns::default(), Origin::default()));
        let layout = change_resource::<Layout>(self.world);
        let before = previous.and_then(|previous| layout.order.iter().rposition(|&block| block == previous));
        layout.order.insert(before.map_or(layout.order.len(), |index| index + 1), id);
        layout.entities.push(entity);
        layout.next_number += 1;
        self.order.add_block();
        id
    }

    /// Replaces the edges that leave a block.
    pub fn set_successors(&mut self, block: BlockId, successors: impl IntoIterator<Item = Successor>) {
        change::<Successors>(self.world, self.world.block_entity(block)).0 = successors.into_iter().collect();
    }

    /// Creates an instruction with exactly these operands. It is in no block until it is placed.
    pub fn create(
        &mut self,
        instruction: Instruction,
        operands: &[Operand],
        annotations: Annotations,
    ) -> InstructionId {
        let id = InstructionId(self.order.count() as u32);
        let entity =
            spawn(self.world, (id, instruction, Operands::default(), annotations, Origin::default()));
        self.spawn_operands(entity, operands);
        self.uses.add(instruction.opcode, operands.iter().copied(), false);
        self.order.add(entity)
    }

    fn spawn_operands(&mut self, instruction: Entity, operands: &[Operand]) {
        let new: SmallVec<_> = self
            .world
            .spawn_batch(operands.iter().map(|&operand| (operand, OperandOf(instruction))))
            .collect();
        note_spawned(self.world, &new);
        for old in std::mem::replace(&mut change::<Operands>(self.world, instruction).0, new) {
            discard(self.world, old);
        }
    }

    /// Puts or moves an instruction before `next`, which is in `block`, or else to the end of `block`.
    pub fn place(&mut self, instruction: InstructionId, block: BlockId, next: Option<InstructionId>) {
        assert!(next != Some(instruction), "an instruction cannot stand before itself");
        self.lift(instruction);
        self.order.place(instruction, block, next);
        self.uses.set_listed(instruction, true);
        self.log.record(Change::Moved(instruction));
        self.log.record(Change::Block(block));
    }

    fn lift(&mut self, instruction: InstructionId) {
        if self.order.is_placed(instruction) {
            self.log.record(Change::Block(self.order.block(instruction)));
            self.order.lift(instruction);
        }
    }

    /// Deletes an instruction.
    pub fn erase(&mut self, instruction: InstructionId) {
        self.lift(instruction);
        self.uses.set_listed(instruction, false);
        self.log.record(Change::Moved(instruction));
        self.erased.push(self.order.entity(instruction));
    }

    /// Puts instructions that stand next to each other into the order of `run`.
    pub fn reorder(&mut self, run: &[InstructionId]) {
        self.reorder_region(run);
        run.first().into_iter().for_each(|&any| self.log.record(Change::Block(self.order.block(any))));
    }

    /// The same within a region, for a caller that tells the region itself. Unless debug instructions take
    /// part, the labels stay evenly spaced, and so the block needs no second look.
    pub(crate) fn reorder_region(&mut self, run: &[InstructionId]) {
        self.order.reorder(run, |instruction| self.log.record(Change::Reordered(instruction)));
        if let Some(&debug) = run.iter().find(|&&instruction| self.uses.is_debug(instruction)) {
            self.log.record(Change::Block(self.order.block(debug)));
        }
    }

    /// Changes an instruction's opcode or flags.
    pub fn set_instruction(&mut self, id: InstructionId, instruction: Instruction) {
        *change(self.world, self.order.entity(id)) = instruction;
        self.index_opcode(id, instruction);
    }

    pub(super) fn index_opcode(&mut self, id: InstructionId, instruction: Instruction) {
        self.uses.set_opcode(id, instruction.opcode);
        self.log.record(Change::Rewritten(id));
        // Regions pass over debug instructions, and it may have become one.
        self.log.record(Change::Block(self.order.block(id)));
    }

    /// Replaces one operand.
    pub fn set_operand(&mut self, instruction: InstructionId, index: usize, operand: impl Into<Operand>) {
        let operand = operand.into();
        if self.operand(instruction, index) != Some(operand) {
            self.write_operand(instruction, index, operand);
            self.log.record(Change::Rewritten(instruction));
        }
    }

    /// Replaces the flags of a register operand, where only what they say of liveness differs: `killed`,
    /// `dead`, or which partial write is `undef`. The instruction still counts as the same.
    pub fn set_liveness_flags(&mut self, instruction: InstructionId, index: usize, flags: RegisterFlags) {
        let old = self.register(instruction, index).expect("the operand is a register");
        if old.flags != flags {
            self.write_operand(instruction, index, RegisterOperand { flags, ..old }.into());
        }
    }

    /// Drops the `killed` flags of a register, as is needed when it comes to be read later than it was.
    pub fn clear_kills(&mut self, reg: VirtualReg) {
        if self.uses.take_kills(reg) {
            for Use { user, index } in self.uses.uses(reg).collect::<SmallVec<[_; 4]>>() {
                let read = self.register(user, index).expect("a use is a register");
                self.set_liveness_flags(user, index, read.flags - RegisterFlags::KILL);
            }
        }
    }

    fn write_operand(&mut self, instruction: InstructionId, index: usize, operand: Operand) {
        *change(self.world, self.component::<Operands>(instruction).0[index]) = operand;
        self.index_operand(instruction, index, operand.into());
    }

    pub(super) fn index_operand(&mut self, instruction: InstructionId, index: usize, named: Named) {
        self.note_loss(instruction, index);
        self.uses.set_operand(instruction, index, named);
    }

    /// Replaces all of an instruction's operands.
    pub fn set_operands(&mut self, instruction: InstructionId, operands: &[Operand]) {
        self.spawn_operands(self.order.entity(instruction), operands);
        self.index_operands(instruction, operands);
    }

    pub(super) fn index_operands(&mut self, instruction: InstructionId, operands: &[Operand]) {
        let count = self.uses.operands(instruction).len();
        (0..count).for_each(|index| self.note_loss(instruction, index));
        self.uses.set_operands(instruction, operands.iter().copied());
        self.log.record(Change::Rewritten(instruction));
    }

    /// Logs what an operand named, which no reader of the log could find once it is replaced.
    fn note_loss(&mut self, instruction: InstructionId, index: usize) {
        match self.uses.operand(instruction, index) {
            Some(Named::Register(old)) => self.log.record(Change::Register(old.reg)),
            Some(Named::Mask(_)) => self.log.invalidate(),
            _ => {}
        }
    }
}
