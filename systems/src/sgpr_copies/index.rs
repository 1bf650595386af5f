//! Where each virtual register is defined and used, and the order of each block as a linked list.
//!
//! Both take an edit in constant time. Uses are listed in the order in which they were made, as in
//! LLVM, because that order breaks ties when copies are scored.

use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, RegClass};
use wavelift_components::{
    BlockId, Instruction, Layout, Operand, Operands, ReadFunction, RegisterFlags, VirtualReg, VirtualRegister,
};

use super::special::Effects;

const NONE: u32 = u32::MAX;
/// In place of a link: the slot writes its register, and so is in no list.
const WRITTEN: u32 = u32::MAX - 1;

/// An instruction. Those of the input are numbered in program order, and new ones follow.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Node(u32);

impl Node {
    #[inline]
    pub fn index(self) -> usize {
        self.0 as usize
    }

    #[inline]
    fn at(link: u32) -> Option<Self> {
        (link != NONE).then_some(Self(link))
    }
}

/// An operand that reads a register.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Use {
    pub user: Node,
    pub slot: usize,
}

pub struct Entry {
    pub entity: Entity,
    pub opcode: Opcode,
    pub block: BlockId,
    pub effects: Effects,
    pub is_erased: bool,
    previous: u32,
    next: u32,
    first_slot: u32,
    slot_count: u32,
}

/// One operand, as a link in the list of its register's uses.
#[derive(Clone, Copy)]
struct Slot {
    owner: Node,
    reg: u32,
    previous: u32,
    next: u32,
}

#[derive(Clone, Copy)]
pub struct Value {
    pub class: RegClass,
    /// Whether some use may carry the `killed` flag.
    pub may_be_killed: bool,
    definition: u32,
    first_use: u32,
    last_use: u32,
}

#[derive(Clone, Copy)]
struct Ends {
    first: u32,
    last: u32,
    is_reordered: bool,
}

#[derive(Default)]
pub struct Index {
    entries: Vec<Entry>,
    slots: Vec<Slot>,
    values: Vec<Value>,
    blocks: Vec<Ends>,
    reordered: Vec<BlockId>,
    input_count: u32,
}

impl Index {
    pub fn of(world: &mut World) -> Self {
        let mut registers = world.query::<&VirtualRegister>();
        let mut instructions = world.query::<(&Instruction, &Operands)>();
        let mut operands = world.query::<&Operand>();
        let (instructions, operands) = (instructions.query(world), operands.query(world));
        let mut index = Self {
            entries: Vec::with_capacity(instructions.iter().len() * 5 / 4),
            slots: Vec::with_capacity(operands.iter().len() * 5 / 4),
            values: vec![Value::unused(RegClass(0)); world.register_count()],
            ..Self::default()
        };
        for register in registers.iter(world) {
            index.values[register.id.index()].class = register.class;
        }
        (0..world.resource::<Layout>().count()).for_each(|_| index.add_block());
        for &block in world.blocks() {
            for entity in world.instructions_of(block) {
                let (instruction, held) = instructions.get(entity).expect("a body holds instructions");
                let held = held.0.iter().map(|&operand| *operands.get(operand).expect("it is an operand"));
                let node = index.add(entity, instruction.opcode, held);
                index.place(node, block, None);
            }
        }
        index.take_reordered();
        index.input_count = index.entries.len() as u32;
        index
    }

    pub fn add_block(&mut self) {
        self.blocks.push(Ends { first: NONE, last: NONE, is_reordered: false });
    }

    pub fn add_register(&mut self, class: RegClass) {
        self.values.push(Value::unused(class));
    }

    /// Enters an instruction, which is then in no block.
    pub fn add(&mut self, entity: Entity, opcode: Opcode, operands: impl Iterator<Item = Operand>) -> Node {
        let node = Node(self.entries.len() as u32);
        let (first_slot, mut effects) = (self.slots.len() as u32, Effects::empty());
        for operand in operands {
            self.slots.push(Slot { owner: node, reg: NONE, previous: NONE, next: NONE });
            self.link(self.slots.len() as u32 - 1, operand);
            effects |= Effects::of(operand);
        }
        self.entries.push(Entry {
            entity,
            opcode,
            block: BlockId(0),
            effects,
            is_erased: false,
            previous: NONE,
            next: NONE,
            first_slot,
            slot_count: self.slots.len() as u32 - first_slot,
        });
        node
    }

    pub fn erase(&mut self, node: Node) {
        self.lift(node);
        let Entry { first_slot, slot_count, .. } = self[node];
        (first_slot..first_slot + slot_count).for_each(|slot| self.unlink(slot));
        self.entries[node.index()].is_erased = true;
    }

    /// Notes that an operand has been replaced. A use of the same register keeps its turn.
    pub fn update(&mut self, node: Node, slot: usize, operand: Operand) {
        let reg = operand.register().and_then(|register| register.virtual_reg());
        if reg != self.reg(node, slot) {
            let slot = self[node].first_slot + slot as u32;
            self.unlink(slot);
            self.link(slot, operand);
        }
        self.entries[node.index()].effects |= Effects::of(operand);
    }

    #[inline]
    fn link(&mut self, at: u32, operand: Operand) {
        let Some(register) = operand.register() else { return };
        let Some(reg) = register.virtual_reg() else { return };
        let (value, slot) = (&mut self.values[reg.index()], &mut self.slots[at as usize]);
        slot.reg = reg.0;
        if register.is_def() {
            (value.definition, slot.previous) = (slot.owner.0, WRITTEN);
            return;
        }
        value.may_be_killed |= register.flags.contains(RegisterFlags::KILL);
        (slot.previous, slot.next) = (value.last_use, NONE);
        match std::mem::replace(&mut value.last_use, at) {
            NONE => value.first_use = at,
            last => self.slots[last as usize].next = at,
        }
    }

    fn unlink(&mut self, at: u32) {
        let Slot { owner, reg, previous, next } = self.slots[at as usize];
        let Some(value) = self.values.get_mut(reg as usize) else { return };
        self.slots[at as usize].reg = NONE;
        match previous {
            WRITTEN if value.definition == owner.0 => return value.definition = NONE,
            WRITTEN => return,
            NONE => value.first_use = next,
            _ => self.slots[previous as usize].next = next,
        }
        match next {
            NONE => value.last_use = previous,
            _ => self.slots[next as usize].previous = previous,
        }
    }

    /// Puts an instruction that is in no block before `next`, or at the end of `block`.
    #[inline]
    pub fn place(&mut self, node: Node, block: BlockId, next: Option<Node>) {
        let previous = next.map_or(self.blocks[block.index()].last, |next| self[next].previous);
        self.entries[node.index()].block = block;
        self.join(block, previous, node.0);
        self.join(block, node.0, next.map_or(NONE, |next| next.0));
    }

    /// Takes an instruction out of its block.
    pub fn lift(&mut self, node: Node) {
        let Entry { block, previous, next, .. } = self[node];
        self.join(block, previous, next);
    }

    #[inline]
    fn join(&mut self, block: BlockId, first: u32, second: u32) {
        let ends = &mut self.blocks[block.index()];
        *self.entries.get_mut(first as usize).map_or(&mut ends.first, |entry| &mut entry.next) = second;
        *self.entries.get_mut(second as usize).map_or(&mut ends.last, |entry| &mut entry.previous) = first;
        if !std::mem::replace(&mut ends.is_reordered, true) {
            self.reordered.push(block);
        }
    }

    /// The blocks whose order has changed since the last call.
    pub fn take_reordered(&mut self) -> Vec<BlockId> {
        self.reordered.iter().for_each(|block| self.blocks[block.index()].is_reordered = false);
        std::mem::take(&mut self.reordered)
    }

    /// The instructions of the input, in its order. Some may have been erased.
    pub fn input(&self) -> impl ExactSizeIterator<Item = Node> + use<> {
        (0..self.input_count).map(Node)
    }

    /// Every instruction that there ever was.
    pub fn all(&self) -> impl ExactSizeIterator<Item = Node> + use<> {
        (0..self.entries.len() as u32).map(Node)
    }

    #[inline]
    pub fn next(&self, node: Node) -> Option<Node> {
        Node::at(self[node].next)
    }

    #[inline]
    pub fn previous(&self, node: Node) -> Option<Node> {
        Node::at(self[node].previous)
    }

    pub fn forwards(&self, block: BlockId) -> impl Iterator<Item = Node> {
        std::iter::successors(Node::at(self.blocks[block.index()].first), |&node| self.next(node))
    }

    pub fn backwards(&self, block: BlockId) -> impl Iterator<Item = Node> {
        std::iter::successors(Node::at(self.blocks[block.index()].last), |&node| self.previous(node))
    }

    #[inline]
    pub fn slot_count(&self, node: Node) -> usize {
        self[node].slot_count as usize
    }

    /// The virtual register in an operand, if there is such an operand and it holds one.
    #[inline]
    pub fn reg(&self, node: Node, slot: usize) -> Option<VirtualReg> {
        let entry = &self[node];
        let reg = self.slots[entry.first_slot as usize..][..entry.slot_count as usize].get(slot)?.reg;
        (reg != NONE).then_some(VirtualReg(reg))
    }

    #[inline]
    pub fn definition(&self, reg: VirtualReg) -> Option<Node> {
        Node::at(self.values[reg.index()].definition)
    }

    pub fn uses(&self, reg: VirtualReg) -> impl Iterator<Item = Use> {
        let mut at = self.values[reg.index()].first_use;
        std::iter::from_fn(move || {
            let slot = self.slots.get(at as usize)?;
            let position = std::mem::replace(&mut at, slot.next) - self[slot.owner].first_slot;
            Some(Use { user: slot.owner, slot: position as usize })
        })
    }

    #[inline]
    pub fn value(&self, reg: VirtualReg) -> &Value {
        &self.values[reg.index()]
    }

    pub fn value_mut(&mut self, reg: VirtualReg) -> &mut Value {
        &mut self.values[reg.index()]
    }
}

impl Value {
    fn unused(class: RegClass) -> Self {
        Self { class, may_be_killed: false, definition: NONE, first_use: NONE, last_use: NONE }
    }
}

impl std::ops::Index<Node> for Index {
    type Output = Entry;

    #[inline]
    fn index(&self, node: Node) -> &Entry {
        &self.entries[node.index()]
    }
}
