//! Merges and hoists the instructions that set `$m0` to a constant.
//!
//! Instruction selection sets `$m0` before each instruction that reads it. A forward data flow finds
//! the settings that change nothing. Equal settings on different paths move to their common
//! dominator when nothing else writes `$m0` on the way. What is left moves up in its block, away
//! from its reader. A call counts as a write of an unknown value.

use std::collections::BTreeMap;

use bevy_ecs::prelude::*;
use bitvec::vec::BitVec;
use wavelift_components::target::{Opcode, OpcodeFlags, PhysReg, opcode};
use wavelift_components::{BlockId, InstructionFlags, InstructionId, Operand, ProgramPoint, RegisterFlags};

use super::fixup::{Fixup, edit};
use super::special::Effects;
use crate::analysis::Analyses;
use crate::flow::{Dominators, FlowGraph};
use crate::liveness::PhysicalRange;

const CHANGES_M0: Effects = Effects::WRITES_M0.union(Effects::CLOBBERS);

/// Besides terminators, labels and writes of `$exec`, nothing is moved across these.
const BOUNDARIES: [Opcode; 8] = [
    Opcode::PHI,
    Opcode::INLINEASM_BR,
    opcode!("S_SETREG_B32"),
    opcode!("S_SETREG_IMM32_B32"),
    opcode!("S_SETPRIO"),
    opcode!("S_SET_GPR_IDX_ON"),
    opcode!("S_SET_GPR_IDX_MODE"),
    opcode!("S_SET_GPR_IDX_OFF"),
];

/// What is known of the values that `$m0` may have, or may be given.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Contents {
    None,
    Only(u32),
    Any,
}

impl Contents {
    fn or(self, other: Self) -> Self {
        match (self, other) {
            (Self::None, only) | (only, Self::None) => only,
            _ if self == other => self,
            _ => Self::Any,
        }
    }
}

/// Each block's writes of `$m0`, in order.
type Writes = Vec<Vec<(InstructionId, Contents)>>;

/// Removes repeated settings of `$m0`, and moves the others early.
pub fn merge_m0_initialisations(world: &mut World) {
    edit(world, |fixup| {
        if !fixup.index().definitions(PhysReg::M0).any(|def| fixup.setting(def.instruction).is_some()) {
            return;
        }
        fixup.grant_steps();
        let graph = fixup.ask(Analyses::ControlFlow, |world| world.resource::<FlowGraph>().clone());
        fixup.remove_repeated_settings(&graph);
        if Hoister::new(fixup, &graph).run(fixup) {
            fixup.remove_repeated_settings(&graph);
        }
        for (instruction, written) in fixup.m0_writes(&graph).into_iter().flatten() {
            if written != Contents::Any {
                fixup.move_up(instruction);
            }
        }
        fixup.clear_m0_flags();
    });
}

impl Fixup<'_> {
    /// The constant that an instruction puts in `$m0`, if it does nothing else.
    fn setting(&self, instruction: InstructionId) -> Option<u32> {
        let is_move =
            self.is(instruction, opcode!("SI_INIT_M0")) || self.is(instruction, opcode!("S_MOV_B32"));
        let is_plain = is_move
            && self.effects(instruction) == Effects::WRITES_M0
            && self.operand_count(instruction) == 2;
        let is_free = || {
            !self
                .flags(instruction)
                .intersects(InstructionFlags::BUNDLED_WITH_PREVIOUS | InstructionFlags::BUNDLED_WITH_NEXT)
        };
        (is_plain && is_free())
            .then(|| self.operands(instruction).iter().find_map(Operand::immediate))?
            .map(|value| value as u32)
    }

    fn m0_writes(&self, graph: &FlowGraph) -> Writes {
        let of_block = |block| {
            let writes = self
                .order()
                .of_block(block)
                .filter(|&instruction| self.effects(instruction).intersects(CHANGES_M0));
            writes
                .map(|instruction| {
                    (instruction, self.setting(instruction).map_or(Contents::Any, Contents::Only))
                })
                .collect()
        };
        (0..graph.block_count() as u32).map(BlockId).map(of_block).collect()
    }

    fn remove_repeated_settings(&mut self, graph: &FlowGraph) {
        let writes = self.m0_writes(graph);
        let mut on_entry = vec![Contents::None; graph.block_count()];
        let mut open: Vec<_> =
            graph.reverse_post_order().first().map(|&entry| (entry, Contents::Any)).into_iter().collect();
        while let Some((block, arriving)) = open.pop() {
            let known = on_entry[block.index()].or(arriving);
            if std::mem::replace(&mut on_entry[block.index()], known) != known {
                let leaving = writes[block.index()].last().map_or(known, |write| write.1);
                open.extend(graph.successors(block).iter().map(|&next| (next, leaving)));
            }
        }
        for (writes, mut known) in writes.into_iter().zip(on_entry) {
            for (instruction, written) in writes {
                if std::mem::replace(&mut known, written) == written && written != Contents::Any {
                    self.erase(instruction);
                }
            }
        }
    }

    fn writes_exec(&self, instruction: InstructionId) -> bool {
        self.physical_operands(instruction)
            .any(|(operand, reg)| operand.is_def() && reg.overlaps(PhysReg::EXEC))
    }

    fn stops_setting(&self, instruction: InstructionId) -> bool {
        self.effects(instruction).intersects(Effects::READS_M0 | CHANGES_M0)
            || self.has(instruction, OpcodeFlags::TERMINATOR | OpcodeFlags::LABEL)
            || BOUNDARIES.contains(&self.opcode(instruction))
            || self.is(instruction, opcode!("SCHED_BARRIER"))
                && self.operand(instruction, 0) == Some(Operand::Immediate(0))
            || self.flags(instruction).contains(InstructionFlags::BUNDLED_WITH_PREVIOUS)
            || self.writes_exec(instruction)
    }

    fn move_up(&mut self, setting: InstructionId) {
        let above = std::iter::successors(self.order().previous(setting), |&instruction| {
            self.order().previous(instruction)
        });
        if let Some(next) = above
            .take(self.tuning.m0_look_back)
            .take_while(|&instruction| !self.stops_setting(instruction))
            .last()
        {
            let block = self.block(next);
            self.place(setting, block, Some(next));
        }
    }

    /// A value may now be read after what was its last use, or though it was never read.
    fn clear_m0_flags(&mut self) {
        for named in self.index().occurrences(PhysReg::M0).collect::<Vec<_>>() {
            let flags = named.operand.flags - RegisterFlags::KILL - RegisterFlags::DEAD;
            self.set_liveness_flags(named.instruction, named.index, flags);
        }
    }
}

struct Hoister<'g> {
    graph: &'g FlowGraph,
    dominators: Dominators,
    /// By block, all that it writes to `$m0`.
    written: Vec<Contents>,
    live_in: BitVec,
    /// By value, the settings that are the first write in their block.
    settings: BTreeMap<u32, Vec<InstructionId>>,
}

impl<'g> Hoister<'g> {
    fn new(fixup: &mut Fixup, graph: &'g FlowGraph) -> Self {
        let writes = fixup.m0_writes(graph);
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        for block in graph.reverse_post_order() {
            if let Some(&(instruction, Contents::Only(value))) = writes[block.index()].first() {
                settings.entry(value).or_default().push(instruction);
            }
        }
        let written = writes
            .iter()
            .map(|writes| writes.iter().fold(Contents::None, |all, write| all.or(write.1)))
            .collect();
        let (dominators, live_in) = fixup.ask(Analyses::PhysicalLiveness, |world| {
            let (m0, blocks) =
                (PhysicalRange::of(world, PhysReg::M0), (0..graph.block_count() as u32).map(BlockId));
            (
                world.resource::<Dominators>().clone(),
                blocks.map(|block| m0.is_live_at(ProgramPoint::Entry(block))).collect(),
            )
        });
        Self { graph, dominators, written, live_in, settings }
    }

    /// Returns whether anything moved.
    fn run(mut self, fixup: &mut Fixup) -> bool {
        let mut has_moved = false;
        for (value, settings) in std::mem::take(&mut self.settings) {
            settings.into_iter().reduce(|leader, next| {
                let is_merged = self.merge(fixup, Contents::Only(value), leader, next).is_some();
                has_moved |= is_merged;
                if is_merged { leader } else { next }
            });
        }
        has_moved
    }

    /// Lets `leader` do the work of both settings, from the top of their common dominator.
    fn merge(
        &mut self,
        fixup: &mut Fixup,
        value: Contents,
        leader: InstructionId,
        other: InstructionId,
    ) -> Option<()> {
        let blocks = [leader, other].map(|instruction| fixup.block(instruction));
        let top = self.dominators.nearest_common(blocks[0], blocks[1])?;
        let is_harmless = |block: BlockId| self.written[block.index()].or(value) == value;
        if top != blocks[0] && self.live_in[top.index()] || !is_harmless(top) {
            return None;
        }
        let starts = blocks.into_iter().filter(|&block| block != top);
        let mut between: Vec<_> = starts.clone().collect();
        let (mut seen, mut open) = (ahash::AHashSet::new(), between.clone());
        while let Some(block) = open.pop() {
            for &from in
                self.graph.predecessors(block).iter().filter(|&&from| from != top && seen.insert(from))
            {
                if !is_harmless(from) || !fixup.pending.candidates.spend(1) {
                    return None;
                }
                open.push(from);
                between.push(from);
            }
        }
        between.into_iter().for_each(|block| self.live_in.set(block.index(), true));
        self.written[top.index()] = value;
        fixup.erase(other);
        if top != blocks[0] {
            let is_prologue = |instruction| {
                fixup.is(instruction, Opcode::PHI)
                    || !fixup.has(instruction, OpcodeFlags::TERMINATOR) && fixup.writes_exec(instruction)
            };
            let next = fixup.order().of_block(top).find(|&instruction| !is_prologue(instruction));
            fixup.place(leader, top, next);
        }
        Some(())
    }
}
