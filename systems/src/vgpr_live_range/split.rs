//! Makes the PHIs, and renames the reads.
//!
//! Scopes are ranges of the dominator tree's pre-order, and nest. So one walk over a register's splits
//! and reads in that order, with a stack of open scopes, finds the innermost name for each.

use std::cmp::Reverse;

use bevy_ecs::prelude::*;
use wavelift_components::target::Opcode;
use wavelift_components::{
    Annotations, BlockId, InstructionId, Operand, ReadFunction, RegisterFlags, RegisterOperand, VirtualReg,
};

use super::reads::Reads;
use super::{Fork, Forks, Split, Splits};
use crate::edit::{Editor, notice_edits};
use crate::flow::{Dominators, FlowGraph};
use crate::uses::Occurrence;

/// Carries out the [`Splits`].
pub fn split_live_ranges(world: &mut World) {
    let mut splits = world.resource::<Splits>().0.clone();
    if splits.is_empty() {
        return;
    }
    notice_edits(world);
    let forks = world.resource::<Forks>().clone();
    let scope = |split: &Split| &forks.all[split.fork].scope;
    splits
        .sort_unstable_by_key(|split| (split.reg, scope(split).start, Reverse(scope(split).end), split.fork));
    let (mut editor, mut phis) = (Editor::new(world), vec![Vec::new(); forks.all.len()]);
    for splits in splits.chunk_by(|one, other| one.reg == other.reg) {
        split_register(&mut editor, &forks, splits, &mut phis);
    }
    for (fork, phis) in forks.all.iter().zip(phis).filter(|(_, phis)| !phis.is_empty()) {
        log::debug!("{} registers are split at bb.{}", phis.len(), editor.world().block_number(fork.block));
        insert_phis(&mut editor, fork.block, phis);
    }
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

fn split_register(editor: &mut Editor, forks: &Forks, splits: &[Split], phis: &mut [Vec<InstructionId>]) {
    let (world, original) = (editor.world(), splits[0].reg);
    let (graph, whole_wave, dominators) =
        (world.resource(), world.resource(), world.resource::<Dominators>());
    let reads = Reads { order: editor.order(), uses: editor.index(), graph, forks, whole_wave }.of(original);
    let mut reads: Vec<_> =
        reads.map(|read| (dominators.subtree(read.block).start, read.occurrence)).collect();
    reads.sort_by_key(|&(place, _)| place);
    let mut reads = reads.into_iter().peekable();
    let mut names = Names { original, open: Vec::new() };
    for split in splits {
        let fork = &forks.all[split.fork];
        while let Some((place, read)) = reads.next_if(|&(place, _)| place < fork.scope.start) {
            rename(editor, read, names.at(place));
        }
        let (name, phi) = create_phi(editor, fork, names.at(fork.scope.start));
        names.open.push((fork.scope.end, name));
        phis[split.fork].push(phi);
    }
    reads.for_each(|(place, read)| rename(editor, read, names.at(place)));
}

fn create_phi(editor: &mut Editor, fork: &Fork, input: VirtualReg) -> (VirtualReg, InstructionId) {
    let class = editor.index().class(input);
    let (name, nothing) = (editor.create_register(class), editor.create_register(class));
    let mut operands = vec![RegisterOperand::write(name).into()];
    for &from in editor.world().resource::<FlowGraph>().predecessors(fork.block) {
        let value = match from == fork.source {
            true => RegisterOperand::read(input),
            false => RegisterOperand::read(nothing).with(RegisterFlags::UNDEF),
        };
        operands.extend([value.into(), Operand::Block(from)]);
    }
    (name, editor.create(Opcode::PHI.into(), &operands, Annotations::default()))
}

/// Kill flags go, since the ranges have changed. LLVM works them out again.
fn rename(editor: &mut Editor, read: Occurrence, name: VirtualReg) {
    let renamed = RegisterOperand { reg: name.into(), ..read.operand.without(RegisterFlags::KILL) };
    editor.set_operand(read.instruction, read.index, renamed);
}

fn insert_phis(editor: &mut Editor, block: BlockId, phis: Vec<InstructionId>) {
    let next = editor.order().of_block(block).find(|&id| editor.index().opcode(id) != Opcode::PHI);
    phis.into_iter().for_each(|phi| editor.place(phi, block, next));
}
