//! The regions of a function whose vector registers are physical, in dense arrays.
//!
//! Registers and memories are all *cells* here, which instructions read and write. Addresses are not compared:
//! the scheduler has done that, and has put the accesses where they belong.

use std::ops::Range;

use bevy_ecs::prelude::*;
use wavelift_components::target::{
    Bank, Feature, Opcode, OpcodeFlags, OperandName, PhysReg, RegClass, Target,
};
use wavelift_components::{
    Annotations, BlockId, File, Instruction, InstructionId, MemoryFacts, Operand, OperandTable, Operands,
    ReadFunction, Reg, RegisterFlags, RegisterOperand, VirtualRegister,
};

use super::{Hint, Memories, Node, NodeId, PhysicalReference, Traits};
use crate::cost::{Half, Machine, Timing, Work};
use crate::lists::Lists;
use crate::uses::Named;

/// A vector register of 32 bits, a whole virtual register, or a memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cell(pub u32);

impl Cell {
    const FIRST_AGPR: u32 = 1024;
    const FIRST_MEMORY: u32 = Self::FIRST_AGPR + 256;
    /// Barriers write it, and what may not pass them reads it.
    pub const BARRIERS: Self = Self(Self::FIRST_MEMORY + Memories::COUNT as u32);
    /// The virtual registers follow.
    const FIRST_VIRTUAL: u32 = Self::BARRIERS.0 + 1;

    pub fn is_vector(self) -> bool {
        self.0 < Self::FIRST_MEMORY
    }
}

/// What an instruction does with some cells.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    Read,
    /// A matrix instruction's read of its accumulator.
    Accumulate,
    /// A read of more than two dwords that are to be stored.
    StoreWide,
    Write,
    /// A read or a write that only orders, and is not waited for.
    Observe,
    Alter,
}

impl Role {
    pub fn writes(self) -> bool {
        matches!(self, Self::Write | Self::Alter)
    }
}

/// Cells in a row that an instruction names.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Touch {
    pub first: Cell,
    pub count: u8,
    pub role: Role,
}

impl Touch {
    pub fn cells(self) -> Range<usize> {
        self.first.0 as usize..self.first.0 as usize + usize::from(self.count)
    }
}

/// A run of instructions that may move, and the pinned ones after it. Its [`NodeId`]s count from its first.
#[derive(Clone, Debug)]
pub(crate) struct AllocatedRegion {
    pub block: BlockId,
    /// Its part of the function's arrays.
    pub nodes: Range<usize>,
    pub movable: usize,
    pub hints: Vec<Hint>,
    pub halves: Vec<(NodeId, Half)>,
}

/// All instructions but debug ones, in the order of the layout.
#[derive(Default)]
pub(crate) struct AllocatedCode {
    pub regions: Vec<AllocatedRegion>,
    pub nodes: Vec<Node>,
    pub timings: Vec<Timing>,
    /// By node, reads first.
    pub touches: Lists<Touch>,
    /// The same for the physical registers that are no vectors.
    pub physical: Lists<PhysicalReference>,
    /// By node, the SGPRs of its virtual results.
    pub scalar_results: Vec<u8>,
    pub cell_count: usize,
    /// Each debug instruction, after the node that it follows.
    pub debug: Vec<(usize, InstructionId)>,
}

struct Gatherer<'w> {
    target: Target,
    machine: &'static Machine,
    classes: Vec<RegClass>,
    facts: &'w MemoryFacts,
    code: AllocatedCode,
}

impl AllocatedCode {
    pub fn of(world: &mut World) -> Self {
        let mut classes = vec![RegClass(0); world.register_count()];
        world.query::<&VirtualRegister>().iter(world).for_each(|it| classes[it.id.index()] = it.class);
        let mut heads = world.query::<(&Instruction, &Operands, &Annotations)>();
        let (heads, mut table, target) = (heads.query(world), OperandTable::of(world), world.target());
        let count = world.order().count();
        let code = Self {
            nodes: Vec::with_capacity(count),
            timings: Vec::with_capacity(count),
            touches: Lists::with_capacity(count, 4 * count),
            physical: Lists::with_capacity(count, count),
            cell_count: Cell::FIRST_VIRTUAL as usize + classes.len(),
            ..Self::default()
        };
        let mut gatherer =
            Gatherer { target, machine: Machine::of(target), classes, facts: world.resource(), code };
        for &block in world.blocks() {
            gatherer.begin_region(block);
            for id in world.order().of_block(block) {
                let entity = world.order().entity(id);
                let (&instruction, list, annotations) = heads.get(entity).expect("it is an instruction");
                let operands = table.get(list);
                let (named, accesses) = (operands.iter().map(|&it| Named::from(it)), annotations.accesses);
                let immediate = |index: usize| operands.get(index)?.immediate();
                let traits = Traits::of(instruction, named, immediate, &gatherer.facts[accesses], true);
                gatherer.add(Node { entity, id, opcode: instruction.opcode, traits, accesses }, operands);
            }
        }
        gatherer.code
    }
}

impl Gatherer<'_> {
    fn begin_region(&mut self, block: BlockId) {
        let (start, (hints, halves)) = (self.code.nodes.len(), Default::default());
        self.code.regions.push(AllocatedRegion { block, nodes: start..start, movable: 0, hints, halves });
    }

    fn bank(&self, reg: Reg) -> Bank {
        match reg {
            Reg::Virtual(reg) => self.classes[reg.index()].bank(),
            Reg::Physical(reg) => reg.bank(),
        }
    }

    #[inline]
    fn add(&mut self, node: Node, operands: &[Operand]) {
        let region = self.code.regions.last().expect("a region has begun");
        if node.opcode.flags().contains(OpcodeFlags::DEBUG) {
            let last = region.nodes.clone().last();
            return self.code.debug.extend(last.map(|last| (last, node.id)));
        }
        let is_pinned = node.traits.contains(Traits::PINNED);
        if region.movable < region.nodes.len() && !is_pinned {
            self.begin_region(region.block);
        }
        let (mut timing, half) = self.timing(node.opcode, operands);
        let region = self.code.regions.last_mut().expect("a region has begun");
        let own = NodeId::new(region.nodes.len());
        region.halves.extend(half.map(|half| (own, half)));
        if node.traits.intersects(Traits::MASK_HINT | Traits::GROUP_HINT) {
            region.hints.push(Hint::of(own, |index| operands.get(index)?.immediate()));
        }
        region.nodes.end += 1;
        region.movable += usize::from(!is_pinned);
        self.code.scalar_results.push(0);
        let registers =
            operands.iter().zip(0..).filter_map(|(operand, index)| Some((operand.register()?, index)));
        let accumulator = timing.is_matrix().then(|| node.opcode.operand_index(OperandName::Src2)).flatten();
        for (read, index) in registers.clone().filter(|(it, _)| it.reads_value()) {
            let role = match timing.work {
                _ if accumulator == Some(index.into()) => Role::Accumulate,
                Work::VectorMemory if read.physical_reg().is_some_and(|reg| reg.bits() > 64) => {
                    Role::StoreWide
                }
                _ => Role::Read,
            };
            self.add_register(read, index, role);
        }
        if node.traits.intersects(Traits::BARRIER | Traits::LOAD | Traits::STORE | Traits::FENCED) {
            self.add_memory(&node);
        }
        for (register, index) in registers {
            if register.is_def() {
                self.add_register(register, index, Role::Write);
            } else if register.flags.contains(RegisterFlags::KILL) {
                // It must stay the last read.
                self.add_register(RegisterOperand::write(register.reg), index, Role::Alter);
            }
        }
        if timing.work == Work::VectorMemory && self.target.has(Feature::Xnack) {
            let touches = self.code.touches.open();
            let is_read = |cell| touches.iter().any(|it| !it.role.writes() && it.cells().contains(&cell));
            timing.stands_alone =
                touches.iter().filter(|it| it.role == Role::Write).flat_map(|it| it.cells()).any(is_read);
        }
        self.code.touches.close();
        self.code.physical.close();
        self.code.nodes.push(node);
        self.code.timings.push(timing);
    }

    #[inline]
    fn timing(&self, opcode: Opcode, operands: &[Operand]) -> (Timing, Option<Half>) {
        let (target, is_vgpr) = (self.target, |reg| self.bank(reg) == Bank::Vgpr);
        let has_pairs = Half::is_possible(target);
        let (Opcode::COPY, &[Operand::Register(to), Operand::Register(from), ..]) = (opcode, operands) else {
            let half =
                has_pairs.then(|| Half::of(target, opcode, |index| operands.get(index).copied(), is_vgpr));
            return (self.machine.timing(target, opcode), half.flatten());
        };
        let file = |operand: RegisterOperand| match self.bank(operand.reg) {
            Bank::Vgpr => File::Vgpr,
            Bank::Agpr => File::Agpr,
            _ => File::Sgpr,
        };
        let bits = to.physical_reg().map_or(32, PhysReg::bits);
        let half = has_pairs && bits == 32 && is_vgpr(to.reg);
        (
            self.machine.timing_of_copy(target, file(to), file(from), bits.div_ceil(32)),
            half.then(|| Half::of_copy(target, to, Some(from).filter(|from| is_vgpr(from.reg)))),
        )
    }

    #[inline]
    fn add_register(&mut self, operand: RegisterOperand, index: u16, role: Role) {
        let (first, count) = match operand.reg {
            Reg::Virtual(reg) => {
                if role == Role::Write {
                    let added = self.classes[reg.index()].bits().div_ceil(32) as u8;
                    self.code
                        .scalar_results
                        .last_mut()
                        .into_iter()
                        .for_each(|sum| *sum = sum.saturating_add(added));
                }
                (Cell::FIRST_VIRTUAL + reg.0, 1)
            }
            Reg::Physical(reg) if reg == PhysReg::NONE || reg.is_exec() || reg.is_constant() => return,
            Reg::Physical(reg) => match (reg.bank(), reg.hardware_index()) {
                (Bank::Vgpr, Some(first)) => (first, reg.bits().div_ceil(32)),
                (Bank::Agpr, Some(first)) => (Cell::FIRST_AGPR + first, reg.bits().div_ceil(32)),
                _ => {
                    return self.code.physical.push(PhysicalReference {
                        reg,
                        operand: index,
                        flags: operand.flags,
                    });
                }
            },
        };
        self.code.touches.push(Touch { first: Cell(first), count: count as u8, role });
    }

    fn add_memory(&mut self, node: &Node) {
        let mut add = |cell, alters| {
            let role = if node.traits.contains(alters) { Role::Alter } else { Role::Observe };
            self.code.touches.push(Touch { first: Cell(cell), count: 1, role });
        };
        add(Cell::BARRIERS.0, Traits::BARRIER);
        let accesses =
            self.facts[node.accesses].iter().filter(|_| node.traits.intersects(Traits::LOAD | Traits::STORE));
        let touched: Memories = accesses.map(|access| Memories::of(access.address_space)).collect();
        let all = Memories::all().iter().zip(Cell::FIRST_MEMORY..);
        all.filter(|&(memory, _)| touched.contains(memory)).for_each(|(_, cell)| add(cell, Traits::STORE));
    }
}
