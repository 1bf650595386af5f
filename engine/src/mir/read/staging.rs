//! A function in flat vectors, between parsing and spawning.

use std::ops::Range;

use bevy_ecs::prelude::*;
use smallvec::smallvec;
use wavelift_components::target::OpcodeFlags;
use wavelift_components::{
    Annotations, Block, Body, InRegion, Instruction, Layout, MemoryFacts, Operand, OperandOf, Operands,
    Origin, PhysicalLiveIns, Region, Regions, Registers, Successors, VirtualRegister,
};

pub(super) struct StagedInstruction {
    pub instruction: Instruction,
    pub operands: Range<usize>,
    pub annotations: Annotations,
    pub origin: Origin,
    pub block: usize,
}

pub(super) struct StagedBlock {
    pub block: Block,
    pub origin: Origin,
    /// `None` until they are inferred, if the text lists none.
    pub successors: Option<Successors>,
    pub live_ins: PhysicalLiveIns,
    pub instructions: Range<usize>,
}

#[derive(Default)]
pub(super) struct Staging {
    pub blocks: Vec<StagedBlock>,
    pub instructions: Vec<StagedInstruction>,
    pub operands: Vec<Operand>,
    pub memory: MemoryFacts,
}

impl Staging {
    pub fn has_calls(&self) -> bool {
        self.instructions.iter().any(|staged| staged.instruction.opcode.flags().contains(OpcodeFlags::CALL))
    }

    pub fn has_flat_accesses(&self) -> bool {
        let mut flags = self.instructions.iter().map(|staged| staged.instruction.opcode.flags());
        flags.any(|flags| flags.contains(OpcodeFlags::FLAT) && !flags.contains(OpcodeFlags::FLAT_GLOBAL))
    }

    pub fn spawn(self, world: &mut World, registers: Vec<VirtualRegister>, next_register_number: u32) {
        let entities = world.spawn_batch(registers).collect();
        world.insert_resource(Registers { entities, next_number: next_register_number });

        let regions = self.blocks.iter().map(|staged| (Region { block: staged.block.id }, Body::default()));
        let regions: Vec<Entity> = world.spawn_batch(regions).collect();
        let instructions = self.spawn_instructions(world, &regions);
        for (staged, &region) in self.blocks.iter().zip(&regions) {
            world.entity_mut(region).insert(Body(instructions[staged.instructions.clone()].to_vec()));
        }

        let order = self.blocks.iter().map(|staged| staged.block.id).collect();
        let next_number = self.blocks.iter().map(|staged| staged.block.number + 1).max().unwrap_or(0);
        let blocks = self.blocks.into_iter().zip(regions).map(|(staged, region)| {
            let successors = staged.successors.unwrap_or_default();
            (staged.block, staged.origin, successors, staged.live_ins, Regions(smallvec![region]))
        });
        let entities = world.spawn_batch(blocks).collect();
        world.insert_resource(Layout { entities, order, next_number });
        world.insert_resource(self.memory);
    }

    fn spawn_instructions(&self, world: &mut World, regions: &[Entity]) -> Vec<Entity> {
        // Instructions and operands point at each other, so the first spawned are linked afterwards.
        let bundles = self.instructions.iter().map(|staged| {
            let region = InRegion(regions[staged.block]);
            (staged.instruction, Operands::default(), staged.annotations, staged.origin, region)
        });
        let instructions: Vec<Entity> = world.spawn_batch(bundles).collect();
        let mut owner = 0;
        let bundles = self.operands.iter().enumerate().map(|(index, &operand)| {
            while self.instructions[owner].operands.end <= index {
                owner += 1;
            }
            (operand, OperandOf(instructions[owner]))
        });
        let operands: Vec<Entity> = world.spawn_batch(bundles).collect();
        let mut lists = world.query::<&mut Operands>();
        let mut lists = lists.query_mut(world);
        for (staged, &instruction) in self.instructions.iter().zip(&instructions) {
            let mut list = lists.get_mut(instruction).expect("the instruction was just spawned");
            list.0.extend_from_slice(&operands[staged.operands.clone()]);
        }
        instructions
    }
}
