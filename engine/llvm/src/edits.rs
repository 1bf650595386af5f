//! What LLVM must do to a machine function to make it the function in a world.
//!
//! Change ticks say which instructions and edges are no longer as they were loaded. An instruction's
//! position says which of LLVM's it is; one without is new.

use bevy_ecs::change_detection::Tick;
use bevy_ecs::prelude::*;
use wavelift::components::target::RegClass;
use wavelift::components::target::opcode;
use wavelift::components::{
    Annotations, BlockId, FormerOrder, Frame, Function, Instruction, InstructionFlags, Operand, OperandOf,
    OperandTable, Operands, Origin, PhysicalLiveIns, ReadFunction, Span, Successors, VirtualReg,
};
use wavelift::systems::schedule::ScheduleSummary;

use crate::dictionary::Dictionary;
use crate::failure::Failure;
use crate::interface::{
    BlockEdit, InstructionEdit, NONE, Range, RawEdits, RawFunction, RawLiveIn, RawOperand, RawSuccessor,
};
use crate::{operand, spill, token};

const BUNDLED: InstructionFlags =
    InstructionFlags::BUNDLED_WITH_PREVIOUS.union(InstructionFlags::BUNDLED_WITH_NEXT);

/// The arrays behind a [`RawEdits`].
#[derive(Default)]
pub struct Edits {
    classes: Vec<u16>,
    blocks: Vec<BlockEdit>,
    instructions: Vec<InstructionEdit>,
    operands: Vec<RawOperand>,
    bodies: Vec<u32>,
    removed: Vec<u32>,
    spill_slots: Vec<u32>,
    successors: Vec<RawSuccessor>,
    live_ins: Vec<RawLiveIn>,
    occupancy: Option<u32>,
    is_order_final: bool,
}

impl Edits {
    /// The edits since `function` was `loaded`, or why the bridge could not make them.
    pub fn since(
        loaded: Tick,
        function: &RawFunction,
        dictionary: &mut Dictionary,
        world: &mut World,
    ) -> Result<Self, Failure> {
        let is_changed = changed_instructions(loaded, function.instructions.len(), world);
        let mut reader = Reader {
            function,
            dictionary,
            world,
            operands: OperandTable::of(world),
            loaded,
            is_placed: vec![false; is_changed.len()],
            next_index: is_changed.len() as u32,
            is_changed,
            edits: Self::default(),
        };
        for &block in world.blocks() {
            reader.read_block(block)?;
        }
        let removed = reader.is_placed.iter().zip(0..).filter(|(is_placed, _)| !**is_placed);
        let removed: Vec<u32> = removed.map(|(_, index)| index).collect();
        if removed.iter().any(|&index| reader.bundling(index).intersects(BUNDLED)) {
            return Err("a pass removed part of a bundle".into());
        }
        let classes = (0..world.register_count() as u32)
            .map(|reg| reader.dictionary.export(world.class_of(VirtualReg(reg))));
        Ok(Self {
            classes: classes.collect::<Result<_, _>>()?,
            removed,
            spill_slots: world.resource::<Frame>().spill_slots.clone(),
            occupancy: world.resource::<Function>().occupancy.filter(|&waves| waves != function.occupancy),
            is_order_final: world.contains_resource::<FormerOrder>() || has_solved_groups(world),
            ..reader.edits
        })
    }

    /// Edits that give these registers of `function` new classes, and change nothing else.
    pub fn of_classes(
        function: &RawFunction,
        changes: &[(VirtualReg, RegClass)],
        dictionary: &mut Dictionary,
    ) -> Result<Self, Failure> {
        let mut classes: Vec<_> = function.registers.iter().map(|register| register.class).collect();
        for &(reg, class) in changes {
            classes[reg.index()] = dictionary.export(class)?;
        }
        Ok(Self { classes, ..Self::default() })
    }

    pub fn view(&self) -> RawEdits<'_> {
        RawEdits {
            classes: self.classes[..].into(),
            blocks: self.blocks[..].into(),
            instructions: self.instructions[..].into(),
            operands: self.operands[..].into(),
            bodies: self.bodies[..].into(),
            removed: self.removed[..].into(),
            spill_slots: self.spill_slots[..].into(),
            successors: self.successors[..].into(),
            live_ins: self.live_ins[..].into(),
            occupancy: self.occupancy.unwrap_or(NONE),
            is_order_final: self.is_order_final,
        }
    }
}

/// LLVM would solve such pipelines again after allocation, and may crash on them.
fn has_solved_groups(world: &World) -> bool {
    let is_group = |instruction| world.opcode(instruction) == opcode!("SCHED_GROUP_BARRIER");
    world.contains_resource::<ScheduleSummary>() && world.instructions().any(is_group)
}

/// For each of the `count` instructions that were loaded, whether its opcode, flags or operands are new.
fn changed_instructions(loaded: Tick, count: usize, world: &mut World) -> Vec<bool> {
    let mut is_changed = vec![false; count];
    let mut mark = |origin: &Origin| {
        if let Some(index) = token::index(origin.position, count) {
            is_changed[index as usize] = true;
        }
    };
    for (instruction, operands, origin) in
        world.query::<(Ref<Instruction>, Ref<Operands>, &Origin)>().iter(world)
    {
        if instruction.is_changed_after(loaded) || operands.is_changed_after(loaded) {
            mark(origin);
        }
    }
    let mut marked = None;
    for (operand, owner) in world.query::<(Ref<Operand>, &OperandOf)>().iter(world) {
        if operand.is_changed_after(loaded) && marked.replace(owner) != Some(owner) {
            mark(world.component(owner.0));
        }
    }
    is_changed
}

struct Reader<'a, 'host> {
    dictionary: &'a mut Dictionary<'host>,
    function: &'a RawFunction<'a>,
    world: &'a World,
    operands: OperandTable<'a>,
    loaded: Tick,
    is_changed: Vec<bool>,
    is_placed: Vec<bool>,
    next_index: u32,
    edits: Edits,
}

impl Reader<'_, '_> {
    fn read_block(&mut self, block: BlockId) -> Result<(), Failure> {
        let world = self.world;
        let body: Vec<u32> = world
            .instructions_of(block)
            .map(|entity| self.read_instruction(entity))
            .collect::<Result<_, _>>()?;
        let mut edit = BlockEdit { index: block.0, ..BlockEdit::default() };
        let old = self.function.blocks.get(block.index()).map(|raw| raw.instructions).unwrap_or_default();
        if !body.iter().copied().eq(old.start..old.end) {
            if !self.keeps_bundles(&body) {
                return Err("a pass took a bundle apart".into());
            }
            edit.has_new_body = true;
            edit.instructions = Range::append(&mut self.edits.bodies, body);
        }
        self.read_edges(block, &mut edit)?;
        self.edits.blocks.push(edit);
        Ok(())
    }

    fn read_edges(&mut self, block: BlockId, edit: &mut BlockEdit) -> Result<(), Failure> {
        let entity = self.world.entity(self.world.block_entity(block));
        let successors = entity.get_ref::<Successors>().expect("a block has successors");
        let live_ins = entity.get_ref::<PhysicalLiveIns>().expect("a block has live-ins");
        edit.has_new_edges =
            successors.is_changed_after(self.loaded) || live_ins.is_changed_after(self.loaded);
        if edit.has_new_edges {
            let edges = successors.0.iter();
            let edges =
                edges.map(|edge| RawSuccessor { block: edge.block.0, weight: edge.weight.unwrap_or(NONE) });
            edit.successors = Range::append(&mut self.edits.successors, edges);
            let live = live_ins.0.iter().map(|&(reg, lanes)| {
                self.dictionary.export(reg).map(|register| RawLiveIn { lanes: lanes.0, register })
            });
            edit.live_ins = Range::append(&mut self.edits.live_ins, live.collect::<Result<Vec<_>, _>>()?);
        }
        Ok(())
    }

    /// Returns the instruction's index, and notes an edit if it is new or has changed.
    fn read_instruction(&mut self, entity: Entity) -> Result<u32, Failure> {
        let original = |span: Span| token::index(span, self.is_placed.len());
        let Some(index) = original(self.world.position(entity)) else {
            let Annotations { trailer, memory, .. } = *self.world.component(entity);
            let (index, models) =
                (self.next_index, [trailer, memory].map(|span| original(span).unwrap_or(NONE)));
            self.next_index += 1;
            return self.note_edit(entity, index, models).map(|()| index);
        };
        if std::mem::replace(&mut self.is_placed[index as usize], true) {
            return Err("a pass put one instruction in two places".into());
        }
        if self.is_changed[index as usize] {
            self.note_edit(entity, index, [NONE; 2])?;
        }
        Ok(index)
    }

    fn note_edit(
        &mut self,
        entity: Entity,
        index: u32,
        [location_of, memory_of]: [u32; 2],
    ) -> Result<(), Failure> {
        let Instruction { opcode, flags } = *self.world.component(entity);
        if flags & BUNDLED != self.bundling(index) {
            return Err(format!("a pass changed the bundle of a {}", opcode.name()).into());
        }
        let start = self.edits.operands.len() as u32;
        for &each in self.operands.get(self.world.component(entity)) {
            self.edits.operands.push(match spill::operand(self.world, each) {
                Some(slot) => slot,
                None => operand::export(each, self.function.opaque_operands as usize, self.dictionary)?,
            });
        }
        self.edits.instructions.push(InstructionEdit {
            index,
            opcode: self.dictionary.export(opcode)?,
            flags: flags.bits(),
            location_of,
            memory_of,
            operands: Range { start, end: self.edits.operands.len() as u32 },
            spill: spill::access(self.world, entity).unwrap_or(spill::NO_SPILL),
        });
        Ok(())
    }

    /// How an instruction was bundled when it was loaded.
    fn bundling(&self, index: u32) -> InstructionFlags {
        let flags = self.function.instructions.get(index as usize).map_or(0, |raw| raw.flags);
        InstructionFlags::from_bits_retain(flags) & BUNDLED
    }

    /// LLVM moves a bundle as a whole.
    fn keeps_bundles(&self, body: &[u32]) -> bool {
        body.iter().enumerate().all(|(place, &index)| {
            !self.bundling(index).contains(InstructionFlags::BUNDLED_WITH_NEXT)
                || body.get(place + 1) == Some(&(index + 1))
        })
    }
}
