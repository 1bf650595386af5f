//! Copies to vector registers that keep each lane's last value of a loop.
//!
//! Lanes leave a divergent loop in different turns, and only a VGPR remembers what a scalar was in each
//! lane's last. LLVM's operand folding reads the scalar in place of such a copy, unless the copy is
//! marked as depending on `$exec`.

use ahash::AHashSet;
use bevy_ecs::prelude::*;
use wavelift_components::target::{Opcode, PhysReg, opcode};
use wavelift_components::{RegisterFlags, RegisterOperand};

use super::editor::{Editor, edit};
use super::index::Node;
use super::mapping::passes_through;
use crate::flow::{Dominators, FlowGraph, LoopId, Loops};

/// Adds `implicit $exec` to each copy of a divergent loop's scalar that is read after the loop.
pub fn pin_loop_exit_copies(world: &mut World) {
    edit(world, |editor| {
        let latches: Vec<_> =
            editor.index.input().filter(|&node| editor.is(node, opcode!("SI_LOOP"))).collect();
        if latches.is_empty() {
            return;
        }
        let graph = FlowGraph::of(editor.world);
        let loops = Loops::of(&graph, &Dominators::of(&graph));
        let divergent: AHashSet<LoopId> =
            latches.iter().filter_map(|&latch| loops.innermost(editor.index[latch].block)).collect();
        editor.grant_steps();
        for copy in editor.index.all() {
            if !editor.is_copy_to_vector(copy) || editor.index.slot_count(copy) > 2 {
                continue;
            }
            let source = editor.index.reg(copy, 1).and_then(|reg| editor.index.definition(reg));
            let varies_in = |id| source.is_none_or(|source| loops.contains(id, editor.index[source].block));
            let left =
                loops.around(editor.index[copy].block).find(|&id| divergent.contains(&id) && varies_in(id));
            let is_constant =
                editor.register(copy, 1).and_then(|source| editor.constant_in(source)).is_some();
            if left.is_some_and(|id| !is_constant && editor.may_be_read_outside(copy, &loops, id)) {
                let mut operands = editor.operands(copy);
                operands.push(RegisterOperand::read(PhysReg::EXEC).with(RegisterFlags::IMPLICIT).into());
                editor.rewrite(copy, Opcode::COPY, &operands);
            }
        }
    });
}

impl Editor<'_> {
    /// Whether a copy's result is read outside a loop, as it is or handed on. PHIs are not folded through.
    fn may_be_read_outside(&mut self, copy: Node, loops: &Loops, id: LoopId) -> bool {
        let (mut open, mut seen) = (vec![copy], AHashSet::new());
        while let Some(node) = open.pop() {
            let mut steps = 1;
            for found in self.index.reg(node, 0).into_iter().flat_map(|reg| self.real_uses(reg)) {
                if !loops.contains(id, self.index[found.user].block) {
                    return true;
                }
                let opcode = self.opcode(found.user);
                if passes_through(opcode) && opcode != Opcode::PHI && seen.insert(found.user) {
                    open.push(found.user);
                }
                steps += 1;
            }
            if !self.pending.candidates.spend(steps) {
                return true;
            }
        }
        false
    }
}
