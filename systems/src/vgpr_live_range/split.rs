//! Makes the PHIs, and renames the reads.
//!
//! Scopes are ranges of the dominator tree's pre-order, and nest. So one walk over a register's splits
//! and reads in that order, with a stack of open scopes, finds the innermost name for each.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use wavelift_components::target::Opcode;
use wavelift_components::{
    Annotations, BlockId, Operand, ReadFunction, RegisterFlags, RegisterOperand, VirtualReg,
};

use super::reads::Read;
use super::{Fork, Forks, Split, Splits, VectorReads};
use crate::edit::EditFunction;
use crate::flow::{Dominators, FlowGraph};

/// Carries out the [`Splits`]. It uses up the [`VectorReads`], which would be stale.
pub fn split_live_ranges(world: &mut World) {
    let reads = world.remove_resource::<VectorReads>().expect("the reads were collected");
    let mut splits = world.resource::<Splits>().0.clone();
    world.resource_scope(|world, forks: Mut<Forks>| {
        let scope = |split: &Split| &forks.all[split.fork].scope;
        splits.sort_unstable_by_key(|split| {
            (split.reg, scope(split).start, Reverse(scope(split).end), split.fork)
        });
        let mut phis = vec![Vec::new(); forks.all.len()];
        for splits in splits.chunk_by(|one, other| one.reg == other.reg) {
            split_register(world, &forks, splits, &reads.reads[splits[0].reg.index()], &mut phis);
        }
        for (fork, phis) in forks.all.iter().zip(phis).filter(|(_, phis)| !phis.is_empty()) {
            insert_phis(world, fork.block, phis);
        }
    });
}

/// A register's names in the scopes that are open, each with the end of its scope.
struct Names {
    original: VirtualReg,
    open: Vec<(u32, VirtualReg)>,
}

impl Names {
    /// The name at `place`, which is no earlier than any asked for before.
    fn at(&mut self, place: u32) -> VirtualReg {
        while self.open.pop_if(|(end, _)| *end <= place).is_some() {}
        self.open.last().map_or(self.original, |&(_, name)| name)
    }
}

fn split_register(
    world: &mut World,
    forks: &Forks,
    splits: &[Split],
    reads: &[Read],
    phis: &mut [Vec<Entity>],
) {
    let dominators = world.resource::<Dominators>();
    let mut reads: Vec<_> = reads.iter().map(|read| (dominators.subtree(read.block).start, read)).collect();
    reads.sort_by_key(|&(place, _)| place);
    let mut reads = reads.into_iter().peekable();
    let mut names = Names { original: splits[0].reg, open: Vec::new() };
    for split in splits {
        let fork = &forks.all[split.fork];
        while let Some((place, read)) = reads.next_if(|&(place, _)| place < fork.scope.start) {
            rename(world, read, names.at(place));
        }
        let (name, phi) = create_phi(world, fork, names.at(fork.scope.start));
        names.open.push((fork.scope.end, name));
        phis[split.fork].push(phi);
    }
    reads.for_each(|(place, read)| rename(world, read, names.at(place)));
}

fn create_phi(world: &mut World, fork: &Fork, input: VirtualReg) -> (VirtualReg, Entity) {
    let class = world.class_of(input);
    let (name, nothing) = (world.create_register(class), world.create_register(class));
    let mut operands = vec![RegisterOperand::write(name).into()];
    for &from in world.resource::<FlowGraph>().predecessors(fork.block) {
        let value = match from == fork.source {
            true => RegisterOperand::read(input),
            false => RegisterOperand::read(nothing).with(RegisterFlags::UNDEF),
        };
        operands.extend([value.into(), Operand::Block(from)]);
    }
    (name, world.create_instruction(Opcode::PHI, operands, Annotations::default()))
}

/// Kill flags go, since the ranges have changed. LLVM works them out again.
fn rename(world: &mut World, read: &Read, name: VirtualReg) {
    let index = read.operand as usize;
    let old = world.operand(read.instruction, index).and_then(|operand| operand.register());
    let old = old.expect("a read is a register operand").without(RegisterFlags::KILL);
    world.set_operand(read.instruction, index, RegisterOperand { reg: name.into(), ..old });
}

fn insert_phis(world: &mut World, block: BlockId, phis: Vec<Entity>) {
    let mut instructions: Vec<_> = world.instructions_of(block).collect();
    let place = instructions.iter().take_while(|&&entity| world.opcode(entity) == Opcode::PHI).count();
    instructions.splice(place..place, phis);
    world.set_instructions(block, instructions);
}
