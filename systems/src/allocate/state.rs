//! What the allocator's stages hand on to each other, beside the function itself.

use std::collections::BTreeSet;

use bevy_ecs::prelude::*;
use wavelift_components::{File, InstructionId, ReadFunction, VirtualReg};

use super::ranges::{Layout, Ranges};
use super::timeline::{Lanes, Timeline};
use crate::analysis::Analyses;
use crate::checkpoint::Checkpoint;

pub(super) struct State {
    pub timeline: Timeline,
    /// By virtual register, its place in the last assignment, if the next is to go on from that.
    pub former_places: Vec<Option<u32>>,
    /// The copies that split a range, in order.
    splits: BTreeSet<InstructionId>,
    lanes: Lanes,
    layouts: [Layout; 2],
    /// By virtual register, whether it stands for a slot of scratch memory.
    in_memory: Vec<bool>,
}

impl State {
    /// The state of a function whose analyses are all fresh.
    pub fn new(world: &World, layouts: [Layout; 2]) -> Self {
        let lanes = Lanes::of(world);
        Self {
            timeline: Timeline::of(world, &lanes),
            lanes,
            layouts,
            in_memory: Vec::new(),
            former_places: Vec::new(),
            splits: BTreeSet::new(),
        }
    }

    /// Catches up with edits.
    pub fn refresh(&mut self, world: &mut World) {
        Analyses::Liveness.refresh(world);
        self.timeline = Timeline::of(world, &self.lanes);
    }

    /// Undoes the edits since a checkpoint, and forgets the registers and copies that they made.
    pub fn roll_back(&mut self, world: &mut World, checkpoint: Checkpoint) {
        checkpoint.roll_back(world);
        self.in_memory.truncate(world.register_count());
        self.splits.retain(|copy| copy.index() < world.order().count());
        self.former_places.clear();
        self.refresh(world);
    }

    /// Marks a copy whose two sides are meant to lie apart.
    pub fn keep_apart(&mut self, copy: InstructionId) {
        self.splits.insert(copy);
    }

    pub fn is_split(&self, copy: InstructionId) -> bool {
        self.splits.contains(&copy)
    }

    pub fn layout(&self, file: File) -> Layout {
        self.layouts[usize::from(file == File::Agpr)]
    }

    /// The ranges that need a place in a file.
    pub fn ranges(&self, world: &World, file: File) -> Ranges {
        Ranges::of(world, &self.timeline, self.layout(file), |reg| !self.is_in_memory(reg))
    }

    #[inline]
    pub fn is_in_memory(&self, reg: VirtualReg) -> bool {
        self.in_memory.get(reg.index()) == Some(&true)
    }

    pub fn has_memory(&self) -> bool {
        self.in_memory.contains(&true)
    }

    pub fn set_in_memory(&mut self, reg: VirtualReg, is_in_memory: bool) {
        self.in_memory.resize(self.in_memory.len().max(reg.index() + 1), false);
        self.in_memory[reg.index()] = is_in_memory;
    }
}
