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
use wavelift_components::{BlockId, InstructionFlags, Operand, RegisterFlags};

use super::editor::{Editor, edit};
use super::index::Node;
use super::special::{Effects, M0};
use crate::flow::{Dominators, FlowGraph};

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
type Writes = Vec<Vec<(Node, Contents)>>;

/// Removes repeated settings of `$m0`, and moves the others early.
pub fn merge_m0_initialisations(world: &mut World) {
    edit(world, |editor| {
        if !editor.index.all().any(|node| editor.setting(node).is_some()) {
            return;
        }
        editor.grant_steps();
        let graph = FlowGraph::of(editor.world);
        editor.remove_repeated_settings(&graph);
        if Hoister::new(editor, &graph).run(editor) {
            editor.remove_repeated_settings(&graph);
        }
        for (node, written) in editor.m0_writes(&graph).into_iter().flatten() {
            if written != Contents::Any {
                editor.move_up(node);
            }
        }
        editor.clear_m0_flags();
    });
}

impl Editor<'_> {
    /// The constant that an instruction puts in `$m0`, if it does nothing else.
    fn setting(&self, node: Node) -> Option<u32> {
        let is_move = self.is(node, opcode!("SI_INIT_M0")) || self.is(node, opcode!("S_MOV_B32"));
        let is_plain =
            is_move && self.index[node].effects == Effects::WRITES_M0 && self.index.slot_count(node) == 2;
        let is_free = || {
            !self
                .flags(node)
                .intersects(InstructionFlags::BUNDLED_WITH_PREVIOUS | InstructionFlags::BUNDLED_WITH_NEXT)
        };
        (is_plain && is_free())
            .then(|| self.operands(node).iter().find_map(Operand::immediate))?
            .map(|value| value as u32)
    }

    fn m0_writes(&self, graph: &FlowGraph) -> Writes {
        let of_block = |block| {
            let writes =
                self.index.forwards(block).filter(|&node| self.index[node].effects.intersects(M0.writes));
            writes.map(|node| (node, self.setting(node).map_or(Contents::Any, Contents::Only))).collect()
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
            for (node, written) in writes {
                if std::mem::replace(&mut known, written) == written && written != Contents::Any {
                    self.erase(node);
                }
            }
        }
    }

    fn writes_exec(&self, node: Node) -> bool {
        self.physical_operands(node).any(|(operand, reg)| operand.is_def() && reg.overlaps(PhysReg::EXEC))
    }

    fn stops_setting(&self, node: Node) -> bool {
        self.index[node].effects.intersects(M0.reads | M0.writes)
            || self.has(node, OpcodeFlags::TERMINATOR | OpcodeFlags::LABEL)
            || BOUNDARIES.contains(&self.opcode(node))
            || self.is(node, opcode!("SCHED_BARRIER")) && self.operand(node, 0) == Some(Operand::Immediate(0))
            || self.flags(node).contains(InstructionFlags::BUNDLED_WITH_PREVIOUS)
            || self.writes_exec(node)
    }

    fn move_up(&mut self, setting: Node) {
        let above = std::iter::successors(self.index.previous(setting), |&node| self.index.previous(node));
        if let Some(next) =
            above.take(self.tuning.m0_look_back).take_while(|&node| !self.stops_setting(node)).last()
        {
            self.index.lift(setting);
            self.index.place(setting, self.index[next].block, Some(next));
        }
    }

    /// A value may now be read after what was its last use, or though it was never read.
    fn clear_m0_flags(&mut self) {
        for node in self.index.all() {
            if self.index[node].is_erased
                || !self.index[node].effects.intersects(Effects::READS_M0 | Effects::WRITES_M0)
            {
                continue;
            }
            for (slot, operand) in self.operands(node).into_iter().enumerate() {
                if let Some(m0) = operand.register().filter(|register| register.reg == PhysReg::M0.into()) {
                    self.set_operand(node, slot, m0.without(RegisterFlags::KILL | RegisterFlags::DEAD));
                }
            }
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
    settings: BTreeMap<u32, Vec<Node>>,
}

impl<'g> Hoister<'g> {
    fn new(editor: &Editor, graph: &'g FlowGraph) -> Self {
        let writes = editor.m0_writes(graph);
        let mut settings = BTreeMap::<_, Vec<_>>::new();
        for block in graph.reverse_post_order() {
            if let Some(&(node, Contents::Only(value))) = writes[block.index()].first() {
                settings.entry(value).or_default().push(node);
            }
        }
        let written = writes
            .iter()
            .map(|writes| writes.iter().fold(Contents::None, |all, write| all.or(write.1)))
            .collect();
        let live_in = M0.liveness(editor.world, &editor.index).live_in;
        Self { graph, dominators: Dominators::of(graph), written, live_in, settings }
    }

    /// Returns whether anything moved.
    fn run(mut self, editor: &mut Editor) -> bool {
        let mut has_moved = false;
        for (value, settings) in std::mem::take(&mut self.settings) {
            settings.into_iter().reduce(|leader, next| {
                let is_merged = self.merge(editor, Contents::Only(value), leader, next).is_some();
                has_moved |= is_merged;
                if is_merged { leader } else { next }
            });
        }
        has_moved
    }

    /// Lets `leader` do the work of both settings, from the top of their common dominator.
    fn merge(&mut self, editor: &mut Editor, value: Contents, leader: Node, other: Node) -> Option<()> {
        let blocks = [leader, other].map(|node| editor.index[node].block);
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
                if !is_harmless(from) || !editor.pending.candidates.spend(1) {
                    return None;
                }
                open.push(from);
                between.push(from);
            }
        }
        between.into_iter().for_each(|block| self.live_in.set(block.index(), true));
        self.written[top.index()] = value;
        editor.erase(other);
        if top != blocks[0] {
            let is_prologue = |node| {
                editor.is(node, Opcode::PHI)
                    || !editor.has(node, OpcodeFlags::TERMINATOR) && editor.writes_exec(node)
            };
            let next = editor.index.forwards(top).find(|&node| !is_prologue(node));
            editor.index.lift(leader);
            editor.index.place(leader, top, next);
        }
        Some(())
    }
}
