//! `V_WRITELANE_B32` on GPUs whose constant bus carries one value.
//!
//! Its value and its lane are both scalar. One of them must be an inline constant, or the lane must
//! be in `$m0`, which does not count.

use bevy_ecs::prelude::*;
use wavelift_components::Operand;
use wavelift_components::target::{Opcode, PhysReg, opcode};

use super::classes::FIRST_LANE;
use super::editor::{Editor, edit, read, reread, write};
use super::index::Node;
use super::special::M0;

const WRITE_LANE: Opcode = opcode!("V_WRITELANE_B32");
const VALUE: usize = 1;
const LANE: usize = 2;

/// Keeps each `V_WRITELANE_B32` within the constant bus.
pub fn fix_lane_writes(world: &mut World) {
    edit(world, |editor| {
        let is_limited = editor.target.constant_bus_limit(WRITE_LANE) == 1;
        if !is_limited || !editor.index.input().any(|node| editor.is(node, WRITE_LANE)) {
            return;
        }
        let live_points = M0.live_points(editor.world, &editor.index);
        for node in editor.index.input() {
            if editor.is(node, WRITE_LANE) {
                editor.fix_lane_write(node, live_points[node.index()]);
            }
        }
    });
}

impl Editor<'_> {
    fn fix_lane_write(&mut self, node: Node, is_m0_live: bool) {
        let on_bus = |slot| self.register(node, slot).filter(|register| register.reg != PhysReg::M0.into());
        let (Some(value), Some(lane)) = (on_bus(VALUE), on_bus(LANE)) else { return };
        for (slot, register) in [(VALUE, value), (LANE, lane)] {
            let constant = self.constant_in(register).and_then(|constant| constant.immediate());
            if let Some(value) =
                constant.filter(|&value| WRITE_LANE.operand_type(slot).is_inline_constant(value))
            {
                return self.set_operand(node, slot, Operand::Immediate(value));
            }
        }
        let at = self.before(node);
        if is_m0_live {
            let saved = self.emit_value(at, FIRST_LANE, Opcode::COPY, [read(PhysReg::M0)]);
            self.emit(self.after(node), Opcode::COPY, [write(PhysReg::M0), read(saved)]);
        }
        let copy = self.emit(at, Opcode::COPY, [write(PhysReg::M0), reread(lane.into())]);
        self.set_operand(node, LANE, read(PhysReg::M0));
        if self.is_illegal_copy(copy) {
            self.pending.queue.push(copy);
        }
    }
}
